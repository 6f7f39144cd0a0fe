//! Splits a text into rows and cells, with any kind of delimiter.

use std::fmt;
use std::ops::Range;

use super::aligned::Aligned;
use super::delimited::Delimited;
use super::encoding::count_line_ends;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delimiter {
    /// An ASCII character.
    Char(u8),
    /// An ASCII character, with spaces around it that belong to no cell.
    Padded(u8),
    /// Any run of spaces and tabs.
    Space,
    /// A tab, or two spaces or more.
    Gap,
}

impl Delimiter {
    /// The characters that are tried when the user gives no delimiter.
    pub const USUAL: [u8; 4] = *b",;\t|";

    pub fn of(byte: u8) -> Self {
        if byte == b' ' { Self::Space } else { Self::Char(byte) }
    }

    pub fn is_blank(self) -> bool {
        matches!(self, Self::Space | Self::Gap)
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Char(byte) | Self::Padded(byte) => write!(f, "{:?}", char::from(*byte).to_string()),
            Self::Space | Self::Gap => f.write_str("\" \""),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Cell {
    pub text: String,
    pub quoted: bool,
    /// The characters of the row that the cell covers. It is set only for aligned columns.
    pub span: Range<usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Flaw {
    #[error("a quote opens and never closes; close it, and write a quote inside a quoted cell twice")]
    Unclosed,
    #[error("text follows a closing quote; quote the whole cell, and write each quote inside it twice")]
    AfterQuote,
    #[error("has over {MOST_CELLS} cells, which is the limit; remove columns")]
    TooWide,
}

/// The most cells in a row. Empty cells beyond this limit are dropped, since a spreadsheet may save thousands of them.
const MOST_CELLS: usize = 1024;

#[derive(Debug, Clone)]
pub struct Row {
    /// The line on which the row starts, counted from 1.
    pub line: usize,
    pub cells: Vec<Cell>,
    pub after_blank: bool,
    pub flaw: Option<Flaw>,
}

/// What stands between the quote that starts a text and the quote that closes it, as it is written.
pub(super) fn quoted_part(text: &str) -> Option<&str> {
    let inner = text.strip_prefix('"')?;
    let mut from = 0;
    loop {
        let quote = from + inner[from..].find('"')?;
        if !inner[quote + 1..].starts_with('"') {
            return Some(&inner[..quote]);
        }
        from = quote + 2;
    }
}

/// The length of the line end that starts a text, or 0 if the text is empty.
pub(super) fn line_end_length(text: &str) -> usize {
    if text.starts_with("\r\n") { 2 } else { text.len().min(1) }
}

enum Reader<'a> {
    Delimited(Box<Delimited<'a>>),
    Aligned(Aligned<'a>),
}

/// An iterator over the rows of a text, which skips blank rows.
pub struct Rows<'a> {
    reader: Reader<'a>,
    line: usize,
}

impl<'a> Rows<'a> {
    pub fn new(text: &'a str, delimiter: Delimiter) -> Self {
        let reader = match delimiter {
            Delimiter::Char(byte) => Reader::Delimited(Delimited::new(text, byte, false).into()),
            Delimiter::Padded(byte) => Reader::Delimited(Delimited::new(text, byte, true).into()),
            Delimiter::Space => Reader::Aligned(Aligned::new(text, false)),
            Delimiter::Gap => Reader::Aligned(Aligned::new(text, true)),
        };
        Self { reader, line: 1 }
    }
}

impl Iterator for Rows<'_> {
    type Item = Row;

    fn next(&mut self) -> Option<Row> {
        let mut after_blank = false;
        loop {
            let mut row = Row { line: self.line, cells: Vec::new(), after_blank, flaw: None };
            let written = match &mut self.reader {
                Reader::Delimited(reader) => reader.read(&mut row)?,
                Reader::Aligned(reader) => reader.read(&mut row)?,
            };
            self.line += count_line_ends(written);
            // A program that converted the file's line ends also converted those inside quoted cells, so undo that.
            if let Some(ending) = ["\r\n", "\r"].into_iter().find(|ending| written.ends_with(ending)) {
                for cell in row.cells.iter_mut().filter(|cell| cell.text.contains(ending)) {
                    cell.text = cell.text.replace(ending, "\n");
                }
            }
            if row.flaw.is_some() || row.cells.iter().any(Cell::is_filled) {
                return Some(row);
            }
            after_blank = true;
        }
    }
}

/// Whether a text is a number, with either a decimal point or a decimal comma.
pub(super) fn is_number(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.trim().replace(',', ".").parse::<f64>().is_ok()
}

impl Cell {
    pub fn is_filled(&self) -> bool {
        !self.text.trim().is_empty()
    }

    pub fn is_number(&self) -> bool {
        is_number(&self.text)
    }
}

impl Row {
    pub(super) fn add(&mut self, cell: Cell) {
        if self.cells.len() < MOST_CELLS {
            self.cells.push(cell);
        } else if !cell.text.is_empty() {
            self.flaw = Some(Flaw::TooWide);
        }
    }

    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| cell.is_filled()).count()
    }

    /// The number of cells, not counting the empty cells at the end of the row.
    pub fn width(&self) -> usize {
        self.cells.iter().rposition(Cell::is_filled).map_or(0, |last| last + 1)
    }

    pub fn has_number(&self) -> bool {
        self.cells.iter().any(Cell::is_number)
    }

    /// Whether the row starts with `#`. A spreadsheet's error value, such as `#N/A` or `#VALUE!`, does not start a
    /// comment.
    pub fn is_comment(&self) -> bool {
        let is_error = |text: &str| text == "#N/A" || (!text.contains(' ') && text.ends_with(['!', '?']));
        self.cells.first().map(|cell| cell.text.trim()).is_some_and(|text| text.starts_with('#') && !is_error(text))
    }

    /// Whether the row is a line that is drawn under a header, such as `-----`.
    pub fn is_rule(&self) -> bool {
        self.cells.iter().all(|cell| cell.text.chars().all(|c| "-=+: ".contains(c)))
    }
}
