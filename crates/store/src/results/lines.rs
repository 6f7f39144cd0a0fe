//! Makes a line of CSV or of JSON from a row of a table.

use std::io;

use indexmap::IndexMap;

use crate::store::{Cell, plain};

/// What is done to the fields of a CSV file, beyond quoting.
#[derive(Clone, Copy)]
pub enum Escape {
    Nothing,
    Formulas,
}

/// Puts an apostrophe before text that starts like a formula, which a spreadsheet would otherwise run.
fn escape_formula(text: String) -> String {
    let is_formula = text.starts_with(['\t', '\r', '\n'])
        || text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']);
    if is_formula && text.parse::<f64>().is_err() { format!("'{text}") } else { text }
}

/// The line is returned, and not written to a stream, since the csv crate would hide a closed pipe inside its own error.
fn csv_line(fields: impl Iterator<Item = String>, escape: Escape) -> io::Result<Vec<u8>> {
    let mut line = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    match escape {
        Escape::Nothing => line.write_record(fields)?,
        Escape::Formulas => line.write_record(fields.map(escape_formula))?,
    }
    line.into_inner().map_err(csv::IntoInnerError::into_error)
}

pub fn csv_header(columns: Vec<String>, escape: Escape) -> io::Result<Vec<u8>> {
    csv_line(columns.into_iter(), escape)
}

pub fn csv_row(cells: &[Cell], escape: Escape) -> io::Result<Vec<u8>> {
    csv_line(cells.iter().map(plain), escape)
}

/// A JSON object, with no line end.
pub fn json_row(columns: &[String], cells: &[Cell]) -> serde_json::Result<String> {
    serde_json::to_string(&columns.iter().zip(cells).collect::<IndexMap<_, _>>())
}
