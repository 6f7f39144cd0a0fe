//! One way to read a file as a table: a delimiter, a header, and the checks that each row must pass.

use std::ops::Range;

use super::rows::{Cell, Delimiter, Row, Rows};
use super::{LineError, header};
use crate::space::value::LONGEST;

/// How many rows are looked at to choose a layout. The later rows must then fit that layout.
const ROWS_LOOKED_AT: usize = 500;
const LONGEST_NAME: usize = 63;

pub struct Layout {
    pub delimiter: Delimiter,
    /// The line of the header, or of the first row if the file has no header.
    pub line: usize,
    /// How many rows come before the first point.
    pub skip: usize,
    /// The name of each column. A column with no name must be empty in every row.
    pub names: Vec<Option<String>>,
    header: Vec<Cell>,
}

pub fn first_rows(text: &str, delimiter: Delimiter) -> Vec<Row> {
    // Excel's `sep=;` line is not a row of the table.
    Rows::new(text, delimiter).skip(usize::from(hint(text).is_some())).take(ROWS_LOOKED_AT).collect()
}

/// The delimiter that a first line such as `sep=;` gives.
pub fn hint(text: &str) -> Option<u8> {
    match text.split(['\r', '\n']).next()?.trim_matches('"').as_bytes() {
        [b's' | b'S', b'e' | b'E', b'p' | b'P', b'=', byte, rest @ ..] if rest.iter().all(|other| other == byte) => {
            Some(*byte).filter(|byte| !byte.is_ascii_alphanumeric())
        }
        _ => None,
    }
}

/// Turns a header cell into a parameter name. Each run of characters that a name cannot have becomes one `_`.
fn identifier(header: &str) -> String {
    let mut name = String::from(if header.starts_with(|c: char| c.is_ascii_digit()) { "_" } else { "" });
    let mut in_run = false;
    for c in header.chars() {
        let is_allowed = c.is_ascii_alphanumeric() || c == '_';
        if is_allowed {
            name.push(c);
        } else if !in_run {
            name.push('_');
        }
        in_run = !is_allowed;
    }
    name
}

fn names(header: &[Cell]) -> Result<Vec<Option<String>>, String> {
    let mut names = Vec::new();
    for (cell, column) in header.iter().zip(1..) {
        // A space before a quote keeps it from opening the cell.
        let text = cell.text.trim().trim_matches('"').trim();
        let name = Some(identifier(text)).filter(|name| !name.is_empty());
        if cell.is_number() {
            return Err(format!(
                "column {column} is headed by the number {text:.40}; rename it, or give columns if the file has no header"
            ));
        } else if let Some(long) = name.as_ref().map(String::len).filter(|length| *length > LONGEST_NAME) {
            return Err(format!(
                "the name of column {column} has {long} characters, and the limit is {LONGEST_NAME}; shorten it"
            ));
        } else if let Some(earlier) = name.as_ref().and_then(|_| names.iter().position(|other| *other == name)) {
            let earlier = earlier + 1;
            let name = name.unwrap_or_default();
            return Err(format!("columns {earlier} and {column} are both named {name:?}; rename one"));
        }
        names.push(name);
    }
    while names.last() == Some(&None) {
        names.pop();
    }
    if names.is_empty() { Err("names no column; write a header".into()) } else { Ok(names) }
}

impl Layout {
    /// `rows` are the first rows of the file, and must not be empty. `delimiter_given` is true if the user gave the
    /// delimiter.
    pub fn new(
        rows: &[Row],
        delimiter: Delimiter,
        columns: Option<&[String]>,
        delimiter_given: bool,
    ) -> Result<Self, LineError> {
        if let Some(columns) = columns {
            let is_note = |row: &&Row| {
                let mark = row.cells[0].text.trim();
                row.is_comment() && (mark == "#" || mark.starts_with("# ") || row.cells.len() < columns.len())
            };
            let skip = rows.iter().take_while(is_note).count();
            let line = rows.get(skip).map_or(1, |row| row.line);
            let names = columns.iter().cloned().map(Some).collect();
            return Ok(Self { delimiter, line, skip, names, header: Vec::new() });
        }
        let at = header::find(rows, delimiter, delimiter_given)?;
        let row = &rows[at];
        let mut header = rows[at].cells.clone();
        if let Some(flaw) = row.flaw {
            return Err(LineError::new(row.line, flaw));
        }
        // A lone # heads a column of row numbers, unless the header is one cell too wide for that.
        let lone = header[0].text.trim() == "#";
        if lone && delimiter.is_blank() && rows.get(at + 1).is_some_and(|next| next.cells.len() < header.len()) {
            header.remove(0);
        } else if row.is_comment() && !lone {
            header[0].text = header[0].text.trim().trim_start_matches('#').to_string();
        }
        let drawn = |row: &Row| row.is_rule() && row.cells.iter().any(|cell| cell.text.trim().len() > 2);
        let skip = at + 1 + usize::from(rows.get(at + 1).is_some_and(drawn));
        let names = names(&header).map_err(|problem| LineError::new(row.line, problem))?;
        Ok(Self { delimiter, line: row.line, skip, names, header })
    }

    /// Assigns the cells of a short row to aligned columns, where an empty cell is only a gap. Returns `None` unless
    /// every cell stands clearly under one header cell.
    fn by_position<'r>(&self, row: &'r Row) -> Option<Vec<&'r str>> {
        let mut cells = vec![""; self.header.len()];
        for Cell { text, span, .. } in &row.cells {
            let near = |head: &Range<usize>| span.start < head.end + 2 && head.start < span.end + 2;
            let mut heads = self.header.iter().enumerate().filter(|(_, head)| near(&head.span));
            let (column, head) = heads.next()?;
            let is_near_two_headers = heads.next().is_some();
            let is_aligned = head.span.start == span.start || head.span.end == span.end;
            if is_near_two_headers || !is_aligned || !cells[column].is_empty() {
                return None;
            }
            cells[column] = text;
        }
        Some(cells)
    }

    /// Checks a row against the layout, and returns its cells in the columns that have names.
    pub fn cells<'r>(&self, row: &'r Row) -> Result<Vec<&'r str>, LineError> {
        let width = self.names.len();
        let refuse = |problem: String| LineError::new(row.line, problem);
        if let Some(flaw) = row.flaw {
            return Err(LineError::new(row.line, flaw));
        }
        let ragged = |count: usize, remedy: &str| {
            let against = match self.header.is_empty() {
                true => format!("columns names {width}"),
                false => format!("the header on line {} has {width}", self.line),
            };
            refuse(format!("has {count} cell{}, and {against}; {remedy}", if count == 1 { "" } else { "s" }))
        };
        let cells = if row.cells.len() < width {
            let placed = if self.delimiter == Delimiter::Gap { self.by_position(row) } else { None };
            placed.ok_or_else(|| ragged(row.cells.len(), "give every cell, and write an empty one as \"\""))?
        } else if row.width() > width.max(self.header.len()) {
            return Err(ragged(row.width(), &format!("quote a cell that holds {}, or set delimiter", self.delimiter)));
        } else {
            row.cells.iter().map(|cell| &*cell.text).collect()
        };
        let mut named = Vec::with_capacity(width);
        for (position, cell) in cells.into_iter().enumerate() {
            let column = position + 1;
            let length = cell.len();
            match self.names.get(position).and_then(Option::as_ref) {
                Some(name) if length > LONGEST => {
                    let problem =
                        format!("{name} is {length} bytes long, and the limit is {LONGEST}; pass a path instead");
                    return Err(refuse(problem));
                }
                Some(_) => named.push(cell),
                None if cell.trim().is_empty() => {}
                None => {
                    let line = self.line;
                    let remedy = "name it, or remove it";
                    return Err(refuse(format!(
                        "column {column} holds {cell:.40?}, and has no name on line {line}; {remedy}"
                    )));
                }
            }
        }
        // A single cell may equal its column's name by chance, so that alone does not make the row a repeated header.
        let is_name = |(cell, name): (&&str, &String)| identifier(cell.trim_start_matches('\u{feff}').trim()) == *name;
        if (named.len() > 1 || (self.header.is_empty() && row.line == self.line))
            && named.iter().zip(self.names.iter().flatten()).all(is_name)
        {
            let remedy = if self.header.is_empty() { "remove it, or leave out columns" } else { "remove it" };
            return Err(refuse(format!("repeats the names of the columns; {remedy}")));
        }
        Ok(named)
    }
}
