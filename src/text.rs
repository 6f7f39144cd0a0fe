//! Keeps other programs' words short enough to show.

/// Cuts a text to at most `most` characters, and marks the cut.
pub fn clip(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.into(),
    }
}
