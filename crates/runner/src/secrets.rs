//! Finds the values of a task's Secrets in what it has written, and masks them in what it prints.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;

use memchr::memmem;

use crate::spellings::{json_unescaped, spellings};
use crate::wire::job_spec::JobSpec;
use crate::wire::mask::{MASK, lines_to_mask};

const READ_AT_ONCE: u64 = 1 << 20;

#[derive(Default)]
pub struct Secrets {
    /// Each way in which a value may be written, with the name of its Secret.
    spellings: BTreeMap<Vec<u8>, String>,
    /// Each spelling of a value, and each of its lines. A line alone is masked, but fails no attempt.
    masked: Vec<Vec<u8>>,
}

impl Secrets {
    pub fn of(job_spec: &JobSpec) -> Self {
        let value = |variable: &String| {
            let given = job_spec.secrets.iter().find(|(name, _)| name == variable).map(|(_, value)| value.clone());
            given.or_else(|| std::env::var_os(variable).map(OsStringExt::into_vec))
        };
        Self::new(job_spec.secret_names.iter().filter_map(|(variable, name)| Some((name.clone(), value(variable)?))))
    }

    fn new(values: impl Iterator<Item = (String, Vec<u8>)>) -> Self {
        let mut secrets = Self::default();
        for (name, value) in values {
            secrets.spellings.extend(spellings(&value).into_iter().map(|spelling| (spelling, name.clone())));
            secrets.masked.extend(lines_to_mask(&value).map(Vec::from));
        }
        secrets.masked.extend(secrets.spellings.keys().cloned());
        secrets.masked.sort();
        secrets.masked.dedup();
        secrets
    }

    /// The name of a Secret whose value is among these bytes.
    pub fn held_by(&self, bytes: &[u8]) -> Option<&str> {
        self.spellings.iter().find(|(spelling, _)| memmem::find(bytes, spelling).is_some()).map(|(_, name)| &**name)
    }

    /// The name of a Secret whose value is in a result, where JSON may spell any character as an escape.
    pub fn held_by_result(&self, result: &[u8]) -> Option<&str> {
        if self.spellings.is_empty() {
            return None;
        }
        self.held_by(result).or_else(|| self.held_by(json_unescaped(&String::from_utf8_lossy(result)).as_bytes()))
    }

    pub fn are_in_file(&self, path: &Path) -> io::Result<bool> {
        let Some(longest) = self.spellings.keys().map(Vec::len).max() else { return Ok(false) };
        let (file, mut window) = (File::open(path)?, Vec::new());
        while (&file).take(READ_AT_ONCE).read_to_end(&mut window)? > 0 {
            if self.held_by(&window).is_some() {
                return Ok(true);
            }
            window.drain(..window.len().saturating_sub(longest));
        }
        Ok(false)
    }

    pub fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&Masker::new(self).pass(text.as_bytes(), true)).into_owned()
    }
}

/// Masks a stream that comes in pieces, between any two of which a value may be split.
pub struct Masker<'a> {
    masked: &'a [Vec<u8>],
    /// The end of what has come, which may be the start of a value.
    held: Vec<u8>,
    /// How many of the held bytes belong to a value that has been masked already.
    covered: usize,
}

impl<'a> Masker<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { masked: &secrets.masked, held: Vec::new(), covered: 0 }
    }

    pub fn has_work(&self) -> bool {
        !self.masked.is_empty()
    }

    /// Where the longest end of the held bytes starts that more bytes could turn into a value.
    fn undecided_from(&self) -> usize {
        let held = &self.held;
        let start_of = |value: &Vec<u8>| {
            ((held.len() + 1).saturating_sub(value.len())..held.len()).find(|at| value.starts_with(&held[*at..]))
        };
        self.masked.iter().filter_map(start_of).min().unwrap_or(held.len())
    }

    /// Returns what can be shown now. With `last`, that is everything.
    pub fn pass(&mut self, bytes: &[u8], last: bool) -> Vec<u8> {
        self.held.extend(bytes);
        let decided = if last { self.held.len() } else { self.undecided_from() };
        let mut found = Vec::new();
        for value in self.masked {
            let mut from = 0;
            while let Some(start) =
                memmem::find(&self.held[from..], value).map(|at| from + at).filter(|at| *at < decided)
            {
                found.push((start, start + value.len()));
                from = start + 1;
            }
        }
        found.sort_unstable();
        let (mut shown, mut at) = (Vec::new(), self.covered);
        for (start, end) in found {
            if start >= at {
                shown.extend(&self.held[at..start]);
                shown.extend(MASK.as_bytes());
            }
            at = at.max(end);
        }
        shown.extend(&self.held[at.min(decided)..decided]);
        self.covered = at.saturating_sub(decided);
        self.held.drain(..decided);
        shown
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        Secrets::new(values.iter().map(|value| ("keys".into(), value.as_bytes().into())))
    }

    #[test]
    fn a_value_is_masked_wherever_the_reads_split_it() {
        let secrets = secrets(&["abcdefgh", "fgh12345\n", "short"]);
        let text = b"x abcdefgh12345 y abcdefg short abcdefghabcdefgh fgh12345";
        for size in 1..=text.len() {
            let mut masker = Masker::new(&secrets);
            let mut shown: Vec<u8> = text.chunks(size).flat_map(|piece| masker.pass(piece, false)).collect();
            shown.extend(masker.pass(&[], true));
            assert_eq!(String::from_utf8(shown).unwrap(), "x *** y abcdefg short ****** ***", "{size}");
        }
    }

    #[test]
    fn a_value_is_known_as_shells_and_json_spell_it_and_by_its_lines() {
        let secrets = secrets(&["it's \"é\" again", "first line\nsecond line"]);
        for text in [r#"it'\''s "é" again"#, r#"it's \"\u00e9\" again"#, r"first line\nsecond line"] {
            assert_eq!((secrets.mask(text), secrets.held_by(text.as_bytes())), ("***".into(), Some("keys")));
        }
        assert_eq!((secrets.mask("a second line"), secrets.held_by(b"a second line")), ("a ***".into(), None));
    }

    #[test]
    fn a_value_is_known_as_php_go_and_bash_with_no_locale_spell_it() {
        let secrets = secrets(&["made/up&pä$word'"]);
        let json = [r"made\/up&p\u00e4$word'", r"made/up\u0026pä$word'"];
        for text in json.into_iter().chain([r"made/up&p\303\244$word\'", r"made/up&pä\$word'"]) {
            assert_eq!(secrets.mask(text), "***", "{text}");
        }
        assert_eq!(secrets.held_by_result(br#"{"a": "\u006Dade\/up\u0026p\u00E4$word\u0027"}"#), Some("keys"));
        assert_eq!(secrets.held_by_result(br#"{"a": "\u006 \ud83d \"#), None);
    }

    #[test]
    fn a_value_is_found_in_a_file_across_two_reads() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, " ".repeat(READ_AT_ONCE as usize - 3) + "abcdefgh").unwrap();
        assert!(secrets(&["abcdefgh"]).are_in_file(file.path()).unwrap());
        assert!(!secrets(&["abcdefgX"]).are_in_file(file.path()).unwrap());
    }
}
