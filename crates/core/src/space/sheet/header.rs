//! Tells a header from the title and the comments above it.

use super::LineError;
use super::rows::{Cell, Delimiter, Row};

/// The most rows that a title and notes may take above the header.
pub const MOST_ROWS_ABOVE: usize = 30;

/// Whether the row `at` has no number, and one of its cells stands above a column of numbers.
fn heads_numbers(rows: &[Row], at: usize) -> bool {
    let Some((row, below)) = rows.get(at..).and_then(<[_]>::split_first) else { return false };
    let numeric = |column: usize| {
        let cells = below.iter().filter(|row| !row.is_rule()).filter_map(|row| row.cells.get(column));
        let mut cells = cells.filter(|cell| cell.is_filled()).peekable();
        cells.peek().is_some() && cells.all(Cell::is_number)
    };
    !row.has_number() && row.cells.iter().enumerate().any(|(column, cell)| cell.is_filled() && numeric(column))
}

fn words(row: &Row) -> usize {
    row.cells.iter().map(|cell| cell.text.split_whitespace().count()).sum()
}

/// Whether every delimiter in the row is followed by a space, as the commas of a sentence are.
fn is_spaced(row: &Row) -> bool {
    row.filled() > 1 && row.cells[1..row.width()].iter().all(|cell| cell.text.starts_with(' '))
}

fn is_prose(row: &Row) -> bool {
    is_spaced(row) && words(row) > row.filled()
}

fn ambiguous_header(row: &Row, next: &Row) -> LineError {
    let remedy = "remove a title, or set delimiter to say that this line is the header";
    LineError::new(row.line, format!("may be the header, or a title above the header on line {}; {remedy}", next.line))
}

/// The index of the first row that can be the header, after any comments. That may be the last comment, because some
/// programs write the header as a comment.
fn past_comments(rows: &[Row], delimiter: Delimiter, delimiter_given: bool) -> Result<usize, LineError> {
    let first = rows.iter().take_while(|row| row.is_comment()).count();
    let (Some(last), Some(next)) = (first.checked_sub(1).map(|last| &rows[last]), rows.get(first)) else {
        return Ok(if first == rows.len() { 0 } else { first });
    };
    let mark = last.cells[0].text.trim();
    let width = last.width() - usize::from(delimiter.is_blank() && mark == "#");
    if width < next.width() || width > next.cells.len() || heads_numbers(rows, first) {
        Ok(first)
    } else if next.has_number() || (width > 1 && !mark.starts_with("# ") && !delimiter.is_blank()) {
        Ok(first - 1)
    } else if width == 1 || next.after_blank || (is_prose(last) && !is_spaced(next)) {
        Ok(first)
    } else if delimiter_given {
        Ok(first - 1)
    } else {
        Err(ambiguous_header(last, next))
    }
}

/// The index of the first row that is as wide as the table, if the rows above that row can only be notes.
fn past_notes(rows: &[Row], delimiter: Delimiter) -> Option<usize> {
    let body = &rows[rows.len() / 2..];
    let least = body.iter().map(Row::width).max()?;
    let most = body.iter().map(|row| row.cells.len()).max()?;
    let fits = |row: &Row| row.filled() > 1 && (least..=most).contains(&row.width()) && !row.is_comment();
    let at = rows[..rows.len() - 1].iter().take(MOST_ROWS_ABOVE).position(fits)?;
    let notes = &rows[..at];
    let header = &rows[at];
    let apart = header.after_blank;
    let heads = heads_numbers(rows, at);
    let padded = |note: &Row| note.cells.len() == header.cells.len();
    let start = |row: &Row| row.cells.iter().position(Cell::is_filled);
    let is_note = |note: &Row| match note.filled() {
        _ if note.is_comment() => true,
        1 => start(note) <= start(header),
        _ if note.cells[0].is_number() => false,
        _ => is_prose(note) || apart || (heads && (padded(note) || delimiter == Delimiter::Space)),
    };
    // Rows that do not read as a title may be the start of a table of one column.
    let reads_as_title = notes.iter().all(|note| words(note) > note.filled() || padded(note)) || at == 1;
    let commas_in_text = is_spaced(header) && is_spaced(&rows[at + 1]);
    let sure = apart || heads || (reads_as_title && !commas_in_text && delimiter != Delimiter::Space);
    (at > 0 && sure && !header.has_number() && notes.iter().all(is_note)).then_some(at)
}

/// The index of the header among the first rows of a file. If two rows could be the header, that is an error, unless
/// the user gave the delimiter: then the earlier row is the header.
pub fn find(rows: &[Row], delimiter: Delimiter, delimiter_given: bool) -> Result<usize, LineError> {
    let first = past_comments(rows, delimiter, delimiter_given)?;
    let rows = &rows[first..];
    let [row, next, _, ..] = rows else { return Ok(first) };
    if let Some(at) = past_notes(rows, delimiter) {
        return Ok(first + at);
    }
    // The remaining case is a title that is just as wide as the table. Two signs of a title are enough to skip the row,
    // and a single sign is ambiguous.
    let apart = next.after_blank && !rows[2].after_blank;
    let heads = heads_numbers(rows, 1);
    let (signs, suspect) = if next.has_number() || next.is_rule() || row.is_comment() {
        (0, false)
    } else if rows.iter().all(|row| row.filled() == 1) {
        let long = words(row) > 2 && words(next) == 1 && next.cells.iter().all(|cell| !cell.text.contains(['/', '.']));
        ([apart, heads, long].into_iter().filter(|sign| *sign).count(), words(row) > 1 || (apart && heads))
    } else {
        (usize::from(apart) + usize::from(is_prose(row) && !is_spaced(next)), heads)
    };
    match signs {
        2.. if suspect => Ok(first + 1),
        1 if suspect && !delimiter_given => Err(ambiguous_header(row, next)),
        _ => Ok(first),
    }
}
