//! Small helpers for the text of messages.

use std::sync::LazyLock;

use regex::Regex;

/// How much of a line of stderr tells one cause of failure from another.
pub const LINE_CHARS: usize = 200;

/// Cuts a text to at most `most` characters, and marks the cut.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}

/// Formats a count with its noun, such as `1 file` or `3 files`.
pub fn counted(count: impl std::fmt::Display, noun: &str) -> String {
    let count = count.to_string();
    if count == "1" { format!("1 {noun}") } else { format!("{count} {noun}s") }
}

/// Matches what differs between tasks that fail alike: a word that starts with a digit, or a hash.
static FIGURES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\b[0-9a-f]{16,}\b|[0-9](\.?[0-9a-fx])*\b|[0-9]+").ok());

/// The start of a text, with `#` in place of its figures.
pub fn without_figures(text: &str) -> String {
    let text = clip(text, LINE_CHARS);
    FIGURES.as_ref().map_or(text.clone(), |figures| figures.replace_all(&text, "#").into())
}

/// What tasks that fail alike have in common: the message, and the last line of stderr but for its figures.
pub fn cause_of_failure(message: &str, stderr: &str) -> String {
    format!("{message}\n{}", without_figures(stderr.trim_end().lines().last().unwrap_or_default().trim()))
}
