//! Reads rows whose cells are separated by runs of spaces. Unlike in CSV, an empty cell leaves no mark, so each cell
//! records the span of characters that it covers.

use super::rows::{Cell, Flaw, Row, line_end_length, quoted_part};

pub struct Aligned<'a> {
    rest: &'a str,
    /// If true, only a tab or at least two spaces separate cells, and a single space between two words is part of a
    /// cell.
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

    /// Reads the next row into `row`, and returns the row's text with its line end. Returns `None` at the end of the
    /// file.
    pub fn read(&mut self, row: &mut Row) -> Option<&'a str> {
        if self.rest.is_empty() {
            return None;
        }
        let start = self.rest;
        let mut column = 0;
        loop {
            let next = self.rest.trim_start_matches([' ', '\t']);
            column += self.rest.len() - next.len();
            self.rest = next;
            if next.is_empty() || next.starts_with(['\r', '\n']) {
                break;
            }
            let (text, length) = self.cell(row);
            let span = column..column + next[..length].chars().count();
            column = span.end;
            self.rest = &next[length..];
            row.add(Cell { text, quoted: next.starts_with('"'), span });
        }
        self.rest = &self.rest[line_end_length(self.rest)..];
        Some(&start[..start.len() - self.rest.len()])
    }
}
