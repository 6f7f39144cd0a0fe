//! Reads a table, however a person or a program saved it. What is ambiguous or ragged is refused, with its line.

mod aligned;
mod delimited;
mod detect;
mod encoding;
mod header;
mod layout;
mod rows;
#[cfg(test)]
mod tests;
mod totals;
mod units;

pub use encoding::{decode, decode_table, encoding_named};
pub use header::MOST_ROWS_ABOVE;
pub use rows::{Delimiter, Flaw, Row, Rows};

use crate::api::Table;

/// Of all the tables of a spec together, and again of all that its steps write. They are held in memory, and stored with each definition.
pub const MOST_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
struct Trouble {
    line: usize,
    problem: String,
}

impl Trouble {
    fn new(line: usize, problem: impl ToString) -> Self {
        Self { line, problem: problem.to_string() }
    }
}

/// A table's names and rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sheet {
    pub names: Vec<String>,
    /// Every cell, end to end.
    text: String,
    /// Where each cell starts, and where the last ends.
    bounds: Vec<u32>,
    /// On which each row starts.
    lines: Vec<u32>,
    /// About the first cell that has a space at an end, and no quotes to show that it is meant.
    pub warning: Option<String>,
}

pub fn check_size(bytes: u64) -> Result<(), String> {
    if bytes > MOST_BYTES {
        let limit = format!("the limit is {MOST_BYTES} ({} MiB)", MOST_BYTES >> 20);
        return Err(format!("the Sweep's tables have {bytes} bytes, and {limit}; drop columns, or use several Sweeps"));
    }
    Ok(())
}

impl Sheet {
    /// `table` says how to read the bytes, wherever they came from.
    pub fn read(bytes: &[u8], table: &Table) -> Result<Self, String> {
        let (sheet, line) = Self::read_any(bytes, table)?;
        let bare = || format!("line {line}: no row follows it; add one, or give columns if it is no header");
        (sheet.count() > 0).then_some(sheet).ok_or_else(bare)
    }

    /// It may have no rows. Also returns the header's line.
    pub fn read_any(bytes: &[u8], table: &Table) -> Result<(Self, usize), String> {
        check_size(bytes.len() as u64)?;
        let (delimiter, columns) = (table.delimiter.as_deref(), table.columns.as_deref());
        let encoding = table.encoding.as_deref().map(encoding_named).transpose()?;
        let text = decode_table(bytes, encoding, "table.encoding")?;
        let hint = layout::hint(&text);
        let layout = match delimiter.map(str::as_bytes).or(hint.as_ref().map(std::slice::from_ref)) {
            None => detect::detect(&text, columns),
            Some(&[byte]) => detect::given(&text, byte, columns),
            Some(_) => return Err("delimiter is not one ASCII character; give one such as \",\"".into()),
        };
        let layout = layout.map_err(|trouble| trouble.to_string())?;
        let names = layout.names.iter().flatten().cloned().collect();
        let mut sheet = Self { names, text: String::new(), bounds: vec![0], lines: Vec::new(), warning: None };
        for row in Rows::new(&text, layout.delimiter).skip(usize::from(hint.is_some()) + layout.skip) {
            for cell in layout.cells(&row).map_err(|trouble| trouble.to_string())? {
                sheet.text.push_str(cell);
                sheet.bounds.push(sheet.text.len() as u32);
            }
            let is_spaced = |cell: &&rows::Cell| !cell.quoted && cell.is_filled() && cell.text.trim() != cell.text;
            if sheet.warning.is_none()
                && let Some(cell) = row.cells.iter().find(is_spaced)
            {
                let (line, start) = (row.line, cell.text.chars().take(40).collect::<String>());
                sheet.warning = Some(format!(
                    "line {line}: the cell {start:?} keeps the space at its start or end; remove that, or quote the cell"
                ));
            }
            sheet.lines.push(row.line as u32);
        }
        if table.all_rows != Some(true) {
            sheet.check_rows_are_points()?;
        }
        Ok((sheet, layout.line))
    }

    fn check_rows_are_points(&self) -> Result<(), String> {
        let found =
            if units::first_row_has_units(self) { Some((0, "units")) } else { totals::find(self).zip(Some("totals")) };
        let Some((index, kind)) = found else { return Ok(()) };
        let (line, cells) = (self.line(index), self.row(index).collect::<Vec<_>>().join(", "));
        let cells: String = cells.chars().take(80).collect();
        Err(format!(
            "line {line}: {cells:?} looks like a row of {kind}; remove it, or set allRows: true on the table if it is a point"
        ))
    }

    fn cell(&self, index: u32, column: usize) -> &str {
        let place = index as usize * self.names.len() + column;
        &self.text[self.bounds[place] as usize..self.bounds[place + 1] as usize]
    }

    pub fn count(&self) -> u32 {
        self.lines.len() as u32
    }

    /// In the order of `names`.
    pub fn row(&self, index: u32) -> impl Iterator<Item = &str> {
        let bounds = &self.bounds[index as usize * self.names.len()..][..=self.names.len()];
        bounds.windows(2).map(|cell| &self.text[cell[0] as usize..cell[1] as usize])
    }

    pub fn line(&self, index: u32) -> u32 {
        self.lines[index as usize]
    }
}
