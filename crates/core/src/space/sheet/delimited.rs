//! Reads rows whose cells are separated by one character, with the csv crate.
//!
//! The csv crate accepts any quoting, and skips empty lines. So each record is also traced in the original text, to
//! find its line number and to notice a broken quote.

use std::borrow::Cow;
use std::io::{self, Read};

use super::rows::{Cell, Flaw, Row, line_end_length, quoted_part};

/// The csv crate holds 8 bytes for each cell of a record, so a record of nothing but delimiters must be cut short.
const MOST_DELIMITERS_IN_ROW: usize = 1 << 20;

struct Source<'a> {
    text: Cow<'a, str>,
    read: usize,
    delimiter: u8,
    delimiters_in_row: usize,
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = (&self.text.as_bytes()[self.read..]).read(buffer)?;
        self.read += count;
        self.delimiters_in_row += buffer[..count].iter().filter(|byte| **byte == self.delimiter).count();
        if self.delimiters_in_row > MOST_DELIMITERS_IN_ROW {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        Ok(count)
    }
}

pub struct Delimited<'a> {
    /// Reads the text after an added empty line, without which the csv crate would drop a BOM that is part of the text.
    reader: csv::Reader<io::Chain<&'static [u8], Source<'a>>>,
    record: csv::StringRecord,
    padded: bool,
    /// Where the next row starts in the text.
    offset: usize,
}

/// Removes the spaces before each cell, because the csv crate recognises a quote only directly after a delimiter.
fn without_spaces_before_cells(text: &str, delimiter: u8) -> String {
    let mut kept = String::with_capacity(text.len());
    let mut rest = text;
    while !rest.is_empty() {
        rest = rest.trim_start_matches(' ');
        let quoted = quoted_part(rest).map_or(0, |inner| inner.len() + 2);
        let end = rest[quoted..].find([char::from(delimiter), '\r', '\n']).map_or(rest.len(), |at| quoted + at + 1);
        kept.push_str(&rest[..end]);
        rest = &rest[end..];
    }
    kept
}

impl<'a> Delimited<'a> {
    /// If `padded`, the spaces around a delimiter belong to no cell.
    pub fn new(text: &'a str, delimiter: u8, padded: bool) -> Self {
        let text = if padded { without_spaces_before_cells(text, delimiter).into() } else { text.into() };
        let source = b"\n".chain(Source { text, read: 0, delimiter, delimiters_in_row: 0 });
        let reader =
            csv::ReaderBuilder::new().delimiter(delimiter).has_headers(false).flexible(true).from_reader(source);
        Self { reader, record: csv::StringRecord::new(), padded, offset: 0 }
    }

    /// Reads the next row into `row`, and returns the row's text with its line end. Returns `None` at the end of the
    /// file.
    pub fn read(&mut self, row: &mut Row) -> Option<&str> {
        let start = self.offset;
        let source = self.reader.get_mut().get_mut().1;
        source.delimiters_in_row = 0;
        let is_empty_line = source.text[start..].chars().next().map(|first| matches!(first, '\r' | '\n'))?;
        let outcome = if is_empty_line { Ok(false) } else { self.reader.read_record(&mut self.record) };
        let text = &self.reader.get_ref().get_ref().1.text;
        match outcome {
            Ok(true) => {
                for (position, field) in self.record.iter().enumerate() {
                    self.offset += usize::from(position > 0);
                    self.offset += add_cell(row, field, &text[self.offset..], self.padded);
                }
            }
            Ok(false) => {}
            Err(_) => {
                row.flaw = Some(Flaw::TooWide);
                self.offset = text.len();
            }
        }
        self.offset += line_end_length(&text[self.offset..]);
        Some(&text[start..self.offset])
    }
}

/// Adds a cell to `row`. `written` is the file's text from the start of the cell, and `field` is the cell as the csv
/// crate parsed it. Returns how many bytes of `written` the cell takes.
fn add_cell(row: &mut Row, field: &str, written: &str, padded: bool) -> usize {
    let quoted = written.starts_with('"');
    let (text, length) = match quoted_part(written) {
        Some(inner) => {
            let (inside, after) = field.split_at(inner.len() - inner.matches("\"\"").count());
            let is_sound = after.trim_matches(' ').is_empty();
            if !is_sound {
                row.flaw.get_or_insert(Flaw::AfterQuote);
            }
            (if is_sound { inside } else { field }, inner.len() + 2 + after.len())
        }
        None if quoted => {
            row.flaw = Some(Flaw::Unclosed);
            (field, written.len())
        }
        None if padded => (field.trim_end_matches(' '), field.len()),
        None => (field, field.len()),
    };
    row.add(Cell { text: text.into(), quoted, span: 0..0 });
    length
}
