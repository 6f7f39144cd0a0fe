//! Reads rows whose cells runs of spaces part. That is no CSV: a cell is known by its position, and so has a span.

use super::rows::{Cell, Flaw, Row, line_end_length, quoted_part};

pub struct Aligned<'a> {
    rest: &'a str,
    /// A single space between two words is part of a cell.
    wide_gaps: bool,
}

impl<'a> Aligned<'a> {
    pub fn new(text: &'a str, wide_gaps: bool) -> Self {
        Self { rest: text, wide_gaps }
    }

    fn until_gap(&self, text: &'a str) -> &'a str {
        let is_gap = |at: &usize| match &text.as_bytes()[*at..] {
            [b'\t' | b'\r' | b'\n', ..] | [b' '] | [b' ', b' ' | b'\t' | b'\r' | b'\n', ..] => true,
            [b' ', ..] => !self.wide_gaps,
            _ => false,
        };
        &text[..(0..text.len()).find(is_gap).unwrap_or(text.len())]
    }

    /// The text of the next cell, and how many bytes it takes in the file.
    fn cell(&self, row: &mut Row) -> (String, usize) {
        if let Some(inner) = quoted_part(self.rest) {
            let after = self.until_gap(&self.rest[inner.len() + 2..]);
            if !after.is_empty() {
                row.flaw.get_or_insert(Flaw::AfterQuote);
            }
            (inner.replace("\"\"", "\"") + after, inner.len() + 2 + after.len())
        } else if let Some(unclosed) = self.rest.strip_prefix('"') {
            row.flaw = Some(Flaw::Unclosed);
            (unclosed.replace("\"\"", "\""), self.rest.len())
        } else {
            let text = self.until_gap(self.rest);
            (text.into(), text.len())
        }
    }

    /// Fills a row, and returns its text with its line end. There is none at the end of the file.
    pub fn read(&mut self, row: &mut Row) -> Option<&'a str> {
        let (start, mut column) = (Some(self.rest).filter(|rest| !rest.is_empty())?, 0);
        loop {
            let next = self.rest.trim_start_matches([' ', '\t']);
            column += self.rest.len() - next.len();
            self.rest = next;
            if next.is_empty() || next.starts_with(['\r', '\n']) {
                break;
            }
            let (text, length) = self.cell(row);
            let span = column..column + next[..length].chars().count();
            (column, self.rest) = (span.end, &next[length..]);
            row.add(Cell { text, quoted: next.starts_with('"'), span });
        }
        self.rest = &self.rest[line_end_length(self.rest)..];
        Some(&start[..start.len() - self.rest.len()])
    }
}
