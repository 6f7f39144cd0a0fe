//! Reads a table, however a person or a program saved it. A table that is ambiguous, or whose rows differ in length, is
//! refused with the number of the line at fault.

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

/// The limit on the size of all the tables of a spec together. The same limit applies separately to all the tables that
/// its steps write. Tables are held in memory, and are stored with each definition of the Sweep.
pub const MOST_BYTES: u64 = 32 << 20;

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {problem}")]
struct LineError {
    line: usize,
    problem: String,
}

impl LineError {
    fn new(line: usize, problem: impl ToString) -> Self {
        Self { line, problem: problem.to_string() }
    }
}

/// A table's column names and rows.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sheet {
    pub names: Vec<String>,
    /// The text of every cell, end to end.
    text: String,
    /// The offset in `text` at which each cell starts, followed by the end of the last cell.
    bounds: Vec<u32>,
    /// The line of the file on which each row starts.
    lines: Vec<u32>,
    /// A warning about the first cell that starts or ends with a space, and has no quotes to show that the space is
    /// meant.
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
    /// Reads a table that must have at least one row. `table` gives the options, such as the delimiter, but not the
    /// content.
    pub fn read(bytes: &[u8], table: &Table) -> Result<Self, String> {
        let (sheet, line) = Self::read_any(bytes, table)?;
        if sheet.count() == 0 {
            return Err(format!(
                "line {line}: no row follows the header; add a row, or give columns if this line is not a header"
            ));
        }
        Ok(sheet)
    }

    /// Reads a table that may have no rows. Also returns the line of the header.
    pub fn read_any(bytes: &[u8], table: &Table) -> Result<(Self, usize), String> {
        check_size(bytes.len() as u64)?;
        let delimiter = table.delimiter.as_deref();
        let columns = table.columns.as_deref();
        let encoding = table.encoding.as_deref().map(encoding_named).transpose()?;
        let text = decode_table(bytes, encoding, "table.encoding")?;
        let hint = layout::hint(&text);
        let layout = match delimiter.map(str::as_bytes).or(hint.as_ref().map(std::slice::from_ref)) {
            None => detect::detect(&text, columns),
            Some(&[byte]) => detect::given(&text, byte, columns),
            Some(_) => return Err("delimiter is not one ASCII character; give one such as \",\"".into()),
        };
        let layout = layout.map_err(|error| error.to_string())?;
        let names = layout.names.iter().flatten().cloned().collect();
        let mut sheet = Self { names, text: String::new(), bounds: vec![0], lines: Vec::new(), warning: None };
        for row in Rows::new(&text, layout.delimiter).skip(usize::from(hint.is_some()) + layout.skip) {
            for cell in layout.cells(&row).map_err(|error| error.to_string())? {
                sheet.text.push_str(cell);
                sheet.bounds.push(sheet.text.len() as u32);
            }
            let is_spaced = |cell: &&rows::Cell| !cell.quoted && cell.is_filled() && cell.text.trim() != cell.text;
            if sheet.warning.is_none()
                && let Some(cell) = row.cells.iter().find(is_spaced)
            {
                let line = row.line;
                let start = cell.text.chars().take(40).collect::<String>();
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
        let (index, kind) = if units::first_row_has_units(self) {
            (0, "units")
        } else if let Some(index) = totals::find(self) {
            (index, "totals")
        } else {
            return Ok(());
        };
        let line = self.line(index);
        let cells = self.row(index).collect::<Vec<_>>().join(", ");
        let cells: String = cells.chars().take(80).collect();
        Err(format!(
            "line {line}: {cells:?} looks like a row of {kind}; remove it, or set allRows: true on the table if it is a point"
        ))
    }

    fn cell(&self, index: u32, column: usize) -> &str {
        let position = index as usize * self.names.len() + column;
        &self.text[self.bounds[position] as usize..self.bounds[position + 1] as usize]
    }

    pub fn count(&self) -> u32 {
        self.lines.len() as u32
    }

    /// The cells of the row `index`, in the order of `names`.
    pub fn row(&self, index: u32) -> impl Iterator<Item = &str> {
        let bounds = &self.bounds[index as usize * self.names.len()..][..=self.names.len()];
        bounds.windows(2).map(|cell| &self.text[cell[0] as usize..cell[1] as usize])
    }

    pub fn line(&self, index: u32) -> u32 {
        self.lines[index as usize]
    }
}
