//! Lays out tables in aligned columns, for people to read.

use std::io::{self, Write};

use console::{Alignment, measure_text_width, pad_str, truncate_str};

/// The gap between the columns of a short table, as kubectl prints it.
const SHORT_TABLE_GAP: &str = "   ";
/// The gap between the columns of a streamed table, which may have many of them.
const STREAMED_GAP: &str = "  ";
/// A streamed table holds back this many rows, to choose the widths of its columns.
const FIRST_ROWS: usize = 1000;
const WIDEST_CELL: usize = 48;
/// The columns after this column are hidden if the terminal is too narrow for them.
const LAST_NEEDED: &str = "sweep_state";

/// Escapes control characters, so that a task's text can neither break a line nor steer the terminal.
pub fn harmless(text: &str) -> String {
    text.chars().map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() }).collect()
}

struct Column {
    width: usize,
    alignment: Alignment,
}

/// Returns a left-aligned column for each cell of the first row, just wide enough for all the rows.
fn fit_columns(rows: &[Vec<String>]) -> Vec<Column> {
    let column = |index: usize| {
        let width = rows.iter().map(|row| measure_text_width(&row[index])).max().unwrap_or(0);
        Column { width, alignment: Alignment::Left }
    };
    (0..rows.first().map_or(0, Vec::len)).map(column).collect()
}

/// Formats a row as a line, without the cells that have no column. A cell that does not fit widens its column.
fn format_row(row: &[String], columns: &mut [Column], gap: &str) -> String {
    let mut cells = Vec::new();
    for (cell, column) in row.iter().zip(columns) {
        column.width = column.width.max(measure_text_width(cell));
        cells.push(pad_str(cell, column.width, column.alignment, None));
    }
    format!("{}\n", cells.join(gap).trim_end())
}

/// Formats a short table with left-aligned columns, as kubectl prints one.
pub fn aligned<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> String {
    let mut all_rows = vec![Vec::from(header.map(String::from))];
    all_rows.extend(rows.into_iter().map(Vec::from));
    let mut columns = fit_columns(&all_rows);
    all_rows.iter().map(|row| format_row(row, &mut columns, SHORT_TABLE_GAP)).collect()
}

/// A table that is written as its rows arrive. The first rows decide the widths, and a later row can only widen them.
#[derive(Default)]
pub struct StreamedTable {
    /// The rows that have not been written yet. The header is the first row of a table.
    held: Vec<Vec<String>>,
    /// The columns that are shown. The list is empty until their widths have been chosen.
    columns: Vec<Column>,
    /// The names of the columns that did not fit on the terminal.
    pub hidden: Vec<String>,
}

impl StreamedTable {
    /// Adds a row. The first row is the header.
    pub fn row(&mut self, out: &mut impl Write, cells: impl Iterator<Item = String>) -> io::Result<()> {
        let fit = |text: String| {
            if measure_text_width(&text) > WIDEST_CELL { truncate_str(&text, WIDEST_CELL, "…").into() } else { text }
        };
        self.held.push(cells.map(|cell| fit(harmless(&cell))).collect());
        if self.columns.is_empty() && self.held.len() <= FIRST_ROWS { Ok(()) } else { self.flush(out) }
    }

    fn lay_out(&mut self) {
        let Some((header, rows)) = self.held.split_first() else { return };
        self.columns = fit_columns(&self.held);
        for (index, column) in self.columns.iter_mut().enumerate() {
            if rows.iter().all(|row| row[index].is_empty() || row[index].parse::<f64>().is_ok()) {
                column.alignment = Alignment::Right;
            }
        }
        let gap = STREAMED_GAP.len();
        let room = console::Term::stdout().size_checked().map_or(usize::MAX, |(_, width)| usize::from(width) + gap);
        let total_width = |columns: &[Column]| columns.iter().map(|column| column.width + gap).sum::<usize>();
        let needed = header.iter().rposition(|name| name == LAST_NEEDED).map_or(header.len(), |last| last + 1);
        while self.columns.len() > needed && total_width(&self.columns) > room {
            self.columns.pop();
        }
        self.hidden = header[self.columns.len()..].to_vec();
    }

    pub fn flush(&mut self, out: &mut impl Write) -> io::Result<()> {
        if self.columns.is_empty() {
            self.lay_out();
        }
        for row in self.held.drain(..) {
            out.write_all(format_row(&row, &mut self.columns, STREAMED_GAP).as_bytes())?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_table_is_left_aligned_with_no_trailing_spaces() {
        let rows = [["egee", "686", ""], ["grenoble", "3", "82%"]].map(|row| row.map(String::from));
        assert_eq!(aligned(["POOL", "n½", "δ∞"], rows), "POOL       n½    δ∞\negee       686\ngrenoble   3     82%\n");
    }

    #[test]
    fn rows_are_written_once_the_widths_are_known() {
        let (mut columns, mut out) = (StreamedTable::default(), Vec::new());
        for row in 0..=FIRST_ROWS + 1 {
            columns.row(&mut out, [row.to_string(), "字".repeat(row % 2 + 1), "end".into()].into_iter()).unwrap();
        }
        let widths: Vec<_> = String::from_utf8(out).unwrap().lines().map(measure_text_width).collect();
        assert_eq!(widths, [15; FIRST_ROWS + 2]);
    }
}
