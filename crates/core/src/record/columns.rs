//! Reads what a task wrote to `SWEEP_RESULT`: a JSON object, or `name=value` lines.

use indexmap::IndexMap;
use serde_json::value::{RawValue, to_raw_value};

use crate::wire::journal::RESULT_LIMIT;

const MOST_COLUMNS: usize = 1000;

/// A task's own columns. Each value is kept as the JSON text that the task wrote, so no number is rounded.
pub type Columns = IndexMap<String, Box<RawValue>>;

/// The error completes a sentence that starts with `SWEEP_RESULT`.
pub fn parse(bytes: &[u8]) -> Result<Columns, String> {
    if bytes.len() > RESULT_LIMIT {
        return Err(format!("is over {RESULT_LIMIT} bytes; write large data to a file of its own"));
    }
    let text = std::str::from_utf8(bytes).map_err(|_| "is not UTF-8 text")?.trim_start_matches('\u{feff}');
    let columns = if text.trim_start().starts_with('{') { object(text) } else { lines(text) }?;
    if columns.len() > MOST_COLUMNS {
        return Err(format!(
            "has {} columns, and the limit is {MOST_COLUMNS}; write the rest to an output",
            columns.len()
        ));
    }
    Ok(columns)
}

fn object(text: &str) -> Result<Columns, String> {
    serde_json::from_str(&tidy(text)).map_err(|error| format!("is not one JSON object: {error}"))
}

/// Puts JSON on one line, and quotes the words that Python writes for floats that JSON lacks.
fn tidy(json: &str) -> String {
    let (mut tidy, mut rest, mut in_string, mut escaped) = (String::new(), json, false, false);
    while let Some(c) = rest.chars().next() {
        if let Some(word) = ["NaN", "Infinity", "-Infinity"].iter().find(|word| !in_string && rest.starts_with(**word))
        {
            tidy.extend(["\"", word, "\""]);
            rest = &rest[word.len()..];
            continue;
        }
        tidy.push(if !in_string && c.is_ascii_whitespace() { ' ' } else { c });
        in_string ^= c == '"' && !escaped;
        escaped = in_string && c == '\\' && !escaped;
        rest = &rest[c.len_utf8()..];
    }
    tidy
}

/// A text as a number if it is written as one, and otherwise as a string.
pub fn cell(value: &str) -> Box<RawValue> {
    let looks_numeric = value.starts_with(|c: char| c == '-' || c.is_ascii_digit()) && value == value.trim();
    let number = looks_numeric.then(|| RawValue::from_string(value.into()).ok()).flatten();
    number.or_else(|| to_raw_value(value).ok()).unwrap_or_default()
}

fn lines(text: &str) -> Result<Columns, String> {
    let column = |(index, line): (usize, &str)| {
        let Some((name, value)) = line.split_once('=').filter(|(name, _)| !name.trim().is_empty()) else {
            return Err(format!("has no name=value on line {}; write such lines, or one JSON object", index + 1));
        };
        // Spaces around the sign are layout only if they are on both sides.
        let value = if name.ends_with([' ', '\t']) { value.trim() } else { value };
        Ok((name.trim().to_string(), cell(value)))
    };
    text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()).map(column).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn json(text: &str) -> String {
        serde_json::to_string(&parse(text.as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn lines_keep_their_order_and_spelling() {
        let text = "\u{feff}z=1.10\r\n\nid=007\nnote= a=b \nloss = 1e-3\nempty=\n";
        assert_eq!(json(text), r#"{"z":1.10,"id":"007","note":" a=b ","loss":1e-3,"empty":""}"#);
        assert_eq!(json(""), "{}");
    }

    #[test]
    fn json_stays_exact_and_pythons_nan_is_read() {
        let text = "{\"n\": 123456789012345678901234567890,\n \"x\": [NaN,\n-Infinity], \"s\": \"NaN \\\" NaN\"}";
        assert_eq!(json(text), r#"{"n":123456789012345678901234567890,"x":["NaN", "-Infinity"],"s":"NaN \" NaN"}"#);
    }

    #[test]
    fn anything_else_is_refused_with_its_cause() {
        let cases: [(&[u8], &str); 5] = [
            (b"a=1\n42", "line 2"),
            (b"{\"a\":1}\n{}", "one JSON object"),
            (b"[1]", "line 1"),
            (b"a=\xff", "UTF-8"),
            (&[b'a'; 65_537], "over 65536"),
        ];
        for (bytes, cause) in cases {
            assert!(parse(bytes).unwrap_err().contains(cause), "{cause}");
        }
    }

    #[test]
    fn a_fuzzed_result_is_refused_or_comes_back_from_one_line_of_json() {
        let samples = ["a=1.10\nb = text\nc=-1e3\n", r#"{"n": 1e9, "x": [NaN, {"y": -Infinity}], "s": "q \" \u00e9"}"#];
        crate::fuzz::each(&samples, 1, |bytes, _| {
            let Ok(line) = parse(bytes).map(|columns| serde_json::to_string(&columns).unwrap()) else { return };
            assert!(!line.contains('\n'));
            assert_eq!(serde_json::to_string(&serde_json::from_str::<Columns>(&line).unwrap()).unwrap(), line);
        });
    }
}
