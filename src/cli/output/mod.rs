//! Writes to stdout: a table, a row at a time, or a short report.

mod columns;
pub mod json;
pub mod words;

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};

use columns::StreamedTable;
pub use columns::{aligned, harmless};
use json::Written;

use crate::api::SweepSpec;
use crate::results::Table;
use crate::results::lines::{Escape, csv_header, csv_row, json_row};
use crate::store::Cell;
pub use crate::store::plain;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns, for people to read. Long cells are shortened.
    Table,
    /// CSV with a header line.
    Csv,
    /// One JSON array, with an object for each row.
    Json,
    /// One JSON object on each line.
    Jsonl,
}

impl Format {
    pub fn for_stdout() -> Self {
        if io::stdout().is_terminal() { Self::Table } else { Self::Csv }
    }
}

/// Prints a table on stdout, a row at a time.
pub struct Printer {
    out: BufWriter<Stdout>,
    format: Format,
    columns: Vec<String>,
    rows: u64,
    table: StreamedTable,
    escape: Escape,
}

impl Printer {
    /// Starts a table whose CSV is exact, and so can be read back as a table of parameters.
    pub fn new(format: Format, columns: Vec<String>) -> io::Result<Self> {
        Self::start(format, columns, Escape::Nothing)
    }

    /// Starts a table of text that tasks have written. Its CSV is safe to open in a spreadsheet.
    pub fn of_results(format: Format, columns: Vec<String>) -> io::Result<Self> {
        Self::start(format, columns, Escape::Formulas)
    }

    fn start(format: Format, columns: Vec<String>, escape: Escape) -> io::Result<Self> {
        let out = BufWriter::new(io::stdout());
        let mut printer =
            Self { out, format, columns: columns.clone(), rows: 0, table: StreamedTable::default(), escape };
        match format {
            Format::Table => printer.table.row(&mut printer.out, columns.into_iter())?,
            Format::Csv => printer.out.write_all(&csv_header(columns, escape)?)?,
            Format::Json => {
                json::note(Written::ArrayStart);
                printer.out.write_all(b"[")?;
            }
            Format::Jsonl => {}
        }
        Ok(printer)
    }

    pub fn row(&mut self, cells: &[Cell]) -> io::Result<()> {
        self.rows += 1;
        let object = || json_row(&self.columns, cells);
        match self.format {
            Format::Table => self.table.row(&mut self.out, cells.iter().map(plain)),
            Format::Csv => self.out.write_all(&csv_row(cells, self.escape)?),
            Format::Json => {
                let object = object()?;
                json::note(Written::SomeRows);
                write!(self.out, "{}\n  {object}", if self.rows > 1 { "," } else { "" })
            }
            Format::Jsonl => writeln!(self.out, "{}", object()?),
        }
    }

    pub fn finish(mut self) -> io::Result<()> {
        if self.format == Format::Json {
            json::note(Written::All);
            self.out.write_all(b"\n]\n")?;
        }
        self.table.flush(&mut self.out)?;
        self.out.flush()?;
        if !self.table.hidden.is_empty() {
            stderr_line!("the terminal has no room for {}; use -o csv to see them", self.table.hidden.join(", "));
        }
        Ok(())
    }
}

pub fn print_table(format: Format, table: &Table) -> anyhow::Result<()> {
    let mut printer = Printer::of_results(format, table.columns())?;
    for row in table.rows() {
        printer.row(&row?)?;
    }
    Ok(printer.finish()?)
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Style {
    /// Text, for people to read.
    Text,
    /// One JSON value. Times are in seconds.
    Json,
}

/// Prints text on stdout. A closed pipe is ignored, because that error would hide the command's own outcome.
pub fn print_text(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{}", text.trim_end()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

pub fn print_json(value: &impl serde::Serialize) -> io::Result<()> {
    let text = serde_json::to_string_pretty(value)?;
    json::note(Written::All);
    print_text(&text)
}

pub fn report(style: Style, json: &impl serde::Serialize, text: &str) -> io::Result<()> {
    match style {
        Style::Text => print_text(text),
        Style::Json => print_json(json),
    }
}

/// Like [`report`], for a command whose main product is not its output, such as `upload`. The line goes to stderr.
pub fn report_outcome(style: Style, json: &impl serde::Serialize, line: &str) -> io::Result<()> {
    stderr_line!("{line}");
    if style == Style::Json { print_json(json) } else { Ok(()) }
}

/// Formats a number of seconds as a duration, such as `3m54s`.
pub fn time(seconds: f64) -> String {
    crate::api::Duration::from_seconds(seconds).0
}

/// Whether a user is there to answer a question.
pub fn can_ask() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// Asks a question on the terminal. Any answer but yes is no.
pub fn ask(question: &str) -> io::Result<bool> {
    write!(io::stderr(), "{question} [y/N] ")?;
    let mut answer = String::new();
    io::stdin().read_line(&mut answer)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

/// A Sweep as a manifest that a user can keep.
pub fn yaml_of_sweep(metadata: &impl serde::Serialize, spec: &SweepSpec) -> anyhow::Result<String> {
    #[derive(serde::Serialize)]
    #[serde(rename_all = "camelCase")]
    struct Manifest<'a, M> {
        api_version: &'a str,
        kind: &'a str,
        metadata: M,
        spec: &'a SweepSpec,
    }
    Ok(serde_saphyr::to_string(&Manifest { api_version: "sweepgrid.dev/v1alpha1", kind: "Sweep", metadata, spec })?)
}
