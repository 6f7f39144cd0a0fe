//! Finds a version such as 3.10 in a list of values, which as a number would become 3.1.
//!
//! A number such as 0.10 or 2.50 is written the same way, so the parameter's name or the other values must give it away.

/// The words that, as part of a parameter's name, show that its values are versions.
const VERSIONED: &str = "version versions ver python py python3 ruby perl php golang rust julia cuda gcc ubuntu alpine \
                         kubernetes k8s numpy scipy torch pytorch tensorflow";
/// A value with a higher minor part, such as 9.80 beside 9.81, is more likely a measurement than a version.
const HIGHEST_LIKELY_MINOR: u32 = 30;

/// A value of a list, as it is written.
pub struct Spelling {
    pub text: String,
    /// The value is read as a number, and has no quotes and no tag such as `!!float`.
    pub is_bare_number: bool,
    pub line: usize,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Version {
    major: u32,
    minor: u32,
}

fn parts(text: &str) -> Option<Vec<u32>> {
    text.split('.').map(|part| part.parse().ok()).collect()
}

fn version(text: &str) -> Option<Version> {
    match parts(text)?[..] {
        [major, minor] => Some(Version { major, minor }),
        _ => None,
    }
}

fn is_versioned(name: &str) -> bool {
    let is_known = |part: &str| VERSIONED.split_whitespace().any(|word| word.eq_ignore_ascii_case(part));
    name.ends_with("Version") || name.split('_').any(is_known)
}

/// Whether the other values suggest that `suspect`, whose minor part is 10, 20 or the like, is a version.
fn neighbours_suggest_version(suspect: Version, list: &[Spelling]) -> bool {
    let all: Vec<_> = list.iter().filter_map(|value| version(&value.text)).collect();
    let has = |minor| all.contains(&Version { minor, ..suspect });
    // Whoever writes 1.05 or 1.00 pads numbers to one width.
    let is_padded =
        |value: &Spelling| value.text.split_once('.').is_some_and(|(_, rest)| rest.len() > 1 && rest.starts_with('0'));
    if list.iter().any(is_padded) || suspect.minor > HIGHEST_LIKELY_MINOR {
        return false;
    } else if suspect.major == 0 {
        return suspect.minor == 10 && has(9) && has(11);
    }
    let in_version_order = all.is_sorted() || all.iter().rev().is_sorted();
    let suggests_version = |other: &Version| match (other.major == suspect.major, other.minor) {
        // 3.9 or 3.12 beside 3.10, but not the next step of 0.05.
        (true, minor) if minor != 5 && (1..5).contains(&minor.abs_diff(suspect.minor)) => true,
        (true, minor) if minor * 10 == suspect.minor => true,
        (true, 1..=9) => in_version_order,
        // 2.7 beside 3.10.
        (false, minor) => other.major > 0 && minor < 10 && minor % 5 != 0,
        _ => false,
    };
    all.iter().any(suggests_version) || list.iter().any(|value| !value.is_bare_number && version(&value.text).is_some())
}

/// Returns the index of the first version that would lose its last zero. `name` is the parameter's name.
pub fn find(name: &str, list: &[Spelling]) -> Option<usize> {
    let has_three_parts = |value: &Spelling| parts(&value.text).is_some_and(|parts| parts.len() == 3);
    let is_certain = is_versioned(name) || list.iter().any(has_three_parts);
    let losing = list.iter().enumerate().filter(|(_, value)| value.is_bare_number && value.text.ends_with('0'));
    let losing = losing.filter_map(|(index, value)| Some((index, version(&value.text)?)));
    // Each test of a suspect reads the whole list, so only the first few are tested. No list of versions is long.
    let mut first = losing.take(20);
    let found =
        first.find(|(_, suspect)| is_certain || (suspect.minor > 0 && neighbours_suggest_version(*suspect, list)));
    found.map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use crate::cli::manifest::yaml::documents;

    fn refusal(name: &str, values: &str) -> Option<String> {
        let yaml = format!("{{values: [{values}], name: {name}}}");
        documents(yaml.as_bytes()).unwrap().pop().unwrap().misread_version.map(|invalid| invalid.to_string())
    }

    #[test]
    fn a_version_that_would_lose_its_zero_must_be_quoted() {
        for (name, values, start) in [
            ("x", "3.10, 3.11", "values[0]: 3.10 on line 1"),
            ("x", "3.8, 3.10, 3.12", "values[1]: 3.10"),
            ("x", "3.12, 3.10", "values[1]: 3.10"),
            ("x", "2.7, 3.10", "values[1]: 3.10"),
            ("x", "3.1, 3.10", "values[1]: 3.10"),
            ("x", "1.19, 1.20, 1.21", "values[1]: 1.20"),
            ("x", "0.9, 0.10, 0.11", "values[1]: 0.10"),
            ("x", "'3.9', 3.10", "values[1]: 3.10"),
            ("x", "4.0, 4.1.2", "values[0]: 4.0"),
            ("python", "3.10", "values[0]: 3.10"),
            ("ubuntu", "22.04, 22.10", "values[1]: 22.10"),
            ("libVersion", "0.10, 0.20", "values[0]: 0.10"),
        ] {
            assert!(refusal(name, values).is_some_and(|words| words.starts_with(start)), "{name}: {values}");
        }
    }

    #[test]
    fn plain_numbers_and_quoted_versions_are_read() {
        for values in [
            "0.10",
            "0.10, 0.11, 0.12",
            "0.05, 0.10, 0.5",
            "0.5, 0.10",
            "1.10, 1.20, 1.30",
            "1.05, 1.10, 1.11",
            "1.10, 1.15, 1.20",
            "1.10, 1.25, 1.5",
            "1.0, 1.5, 2.50",
            "9.80, 9.81",
            "10, 100, 1e10",
            "'3.10', 3.11",
            "!!float 3.10, 3.11",
        ] {
            assert_eq!(refusal("conversion_rate", values), None, "{values}");
        }
        assert_eq!(refusal("python", "3.9, '3.10', 3.11"), None);
    }
}
