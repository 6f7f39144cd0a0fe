//! Makes sure that with `-o json`, stdout gets exactly one JSON value, however the command ends.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::{Mutex, PoisonError};

use serde_json::json;

/// How much of the value has been written.
#[derive(Clone, Copy)]
pub(super) enum Written {
    Nothing,
    ArrayStart,
    SomeRows,
    All,
}

/// This state is global, because a process has one stdout and an error may end a command anywhere.
static WRITTEN: Mutex<Written> = Mutex::new(Written::Nothing);

pub(super) fn note(written: Written) {
    *WRITTEN.lock().unwrap_or_else(PoisonError::into_inner) = written;
}

/// Whether the arguments ask for JSON. They are not parsed, so this also works for an invalid command line.
pub fn is_asked_for(args: &[OsString]) -> bool {
    let flags = args.split(|arg| arg == "--").next().unwrap_or_default();
    flags.windows(2).any(|pair| (pair[0] == "-o" || pair[0] == "--output") && pair[1] == "json")
        || flags.iter().any(|arg| arg == "-ojson" || arg == "-o=json" || arg == "--output=json")
}

fn ending(written: Written, error: Option<&str>) -> String {
    // No parameter or result is named `sweep_error`, so a table that was cut short cannot pass for a whole one.
    let last_row = json!({"sweep_error": error});
    match (written, error) {
        (Written::Nothing, Some(error)) => format!("{}\n", json!({"error": error})),
        (Written::Nothing, None) => "[]\n".into(),
        (Written::ArrayStart, _) => format!("\n  {last_row}\n]\n"),
        (Written::SomeRows, _) => format!(",\n  {last_row}\n]\n"),
        (Written::All, _) => String::new(),
    }
}

/// Writes what is missing of the value, once the command has ended.
pub fn conclude(error: Option<&str>) {
    let written = *WRITTEN.lock().unwrap_or_else(PoisonError::into_inner);
    let _ = io::stdout().write_all(ending(written, error).as_bytes());
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn a_table_that_is_cut_short_is_closed_and_its_last_row_says_why() {
        for (written, start, expected) in [
            (Written::ArrayStart, "[", json!([{"sweep_error": "gone"}])),
            (Written::SomeRows, "[\n  {\"a\": 1}", json!([{"a": 1}, {"sweep_error": "gone"}])),
            (Written::All, "[]", json!([])),
        ] {
            let text = start.to_string() + &ending(written, Some("gone"));
            assert_eq!(serde_json::from_str::<Value>(&text).unwrap(), expected);
        }
    }
}
