//! Finds a file's delimiter, by trying each candidate on the file's first rows.

use super::LineError;
use super::layout::{Layout, first_rows};
use super::rows::{Cell, Delimiter, Row};

/// The result of reading the first rows of a file with one delimiter.
struct Trial {
    rows: Vec<Row>,
    /// The line of the header, if a header was found.
    line: Option<usize>,
    outcome: Result<Layout, LineError>,
}

/// Whether the header and every row have a space beside each delimiter. Such spaces are not part of any cell.
fn is_padded(rows: &[Row]) -> bool {
    let spaced = |pair: &[Cell]| {
        pair[0].text.ends_with(' ') || pair[1].text.starts_with(' ') || pair.iter().any(|cell| cell.text.is_empty())
    };
    let has_space = |row: &Row| row.cells.iter().any(|cell| !cell.quoted && cell.text.trim() != cell.text);
    if rows.first().is_none_or(|header| header.cells.len() < 2) {
        return false;
    }
    let rows = rows.iter().filter(|row| row.cells.len() > 1 && !row.is_rule());
    rows.clone().filter(|row| has_space(row)).count() > 1 && rows.clone().all(|row| row.cells.windows(2).all(spaced))
}

impl Trial {
    fn new(text: &str, delimiter: Delimiter, columns: Option<&[String]>, delimiter_given: bool) -> Self {
        let rows = first_rows(text, delimiter);
        let layout = match rows.is_empty() {
            true => Err(LineError::new(1, "is empty; give a header and at least one row")),
            false => Layout::new(&rows, delimiter, columns, delimiter_given),
        };
        let from = layout.as_ref().map_or(0, |layout| rows.partition_point(|row| row.line < layout.line));
        if let Delimiter::Char(byte) = delimiter
            && !delimiter_given
            && is_padded(&rows[from..])
        {
            return Self::new(text, Delimiter::Padded(byte), columns, delimiter_given);
        }
        let line = layout.as_ref().ok().map(|layout| layout.line);
        let outcome = layout.and_then(|layout| {
            for row in &rows[layout.skip..] {
                layout.cells(row)?;
            }
            Ok(layout)
        });
        Self { rows, line, outcome }
    }

    /// Whether the delimiter seems to separate columns, and does not merely occur inside a few cells.
    fn applies(&self) -> bool {
        let cut = |row: &Row| row.cells.len() > 1;
        let first = self.rows.iter().find(|row| !row.is_comment());
        first.is_some_and(|row| row.filled() > 1)
            || self.rows.iter().filter(|row| cut(row)).count() * 2 > self.rows.len()
            || self.outcome.as_ref().is_ok_and(|layout| layout.names.len() > 1)
    }

    fn header(&self) -> Option<&Row> {
        self.rows.iter().find(|row| Some(row.line) == self.line)
    }

    fn body(&self) -> &[Row] {
        self.outcome.as_ref().map_or(&[], |layout| &self.rows[layout.skip..])
    }

    fn has_columns(&self) -> bool {
        self.outcome.as_ref().is_ok_and(|layout| layout.names.len() > 1) && !self.body().is_empty()
    }

    fn is_full(&self) -> bool {
        let full = |layout: &Layout| self.body().iter().all(|row| row.cells.len() == layout.names.len());
        self.has_columns() && self.outcome.as_ref().is_ok_and(full)
    }
}

/// Tries the file as aligned columns. Wide gaps are preferred as the delimiter, so that a cell may hold single spaces.
fn aligned(text: &str, columns: Option<&[String]>, delimiter_given: bool) -> Trial {
    let gaps = Trial::new(text, Delimiter::Gap, columns, delimiter_given);
    let spaces = Trial::new(text, Delimiter::Space, columns, delimiter_given);
    let spaces_fit = spaces.is_full() && (!gaps.is_full() || spaces.line < gaps.line && !gaps.applies());
    if spaces_fit || !gaps.applies() { spaces } else { gaps }
}

/// The layout of a file whose delimiter the user or the file itself has given.
pub fn given(text: &str, byte: u8, columns: Option<&[String]>) -> Result<Layout, LineError> {
    let trial = if byte == b' ' {
        aligned(text, columns, true)
    } else {
        Trial::new(text, Delimiter::Char(byte), columns, true)
    };
    trial.outcome
}

/// Chooses the successful trial whose header comes first. Two successful trials with the header on the same line are an
/// error. If all trials failed, returns the error of the trial that got furthest.
fn best(mut trials: Vec<Trial>) -> Option<Result<Layout, LineError>> {
    trials.sort_by_key(|trial| trial.line);
    let mut sound =
        trials.iter().enumerate().filter_map(|(position, trial)| Some((position, trial.outcome.as_ref().ok()?)));
    let position = match (sound.next(), sound.next()) {
        (Some((_, one)), Some((_, other))) if one.line == other.line && !other.delimiter.is_blank() => {
            let problem = format!("may be parted by {} or by {}; set delimiter", one.delimiter, other.delimiter);
            return Some(Err(LineError::new(one.line, problem)));
        }
        // A failed trial wins if it found a header in what this layout takes for a title, and its rows fit that header
        // beyond this layout's own header. The file then most likely has the failed trial's layout, and a bad row.
        (Some((position, layout)), _) => {
            let outlasts = |trial: &Trial| {
                trial.header().is_some_and(|header| header.line < layout.line && header.filled() > 1)
                    && trial.outcome.as_ref().is_err_and(|error| error.line > layout.line)
            };
            trials.iter().position(outlasts).unwrap_or(position)
        }
        (None, _) => {
            let reached = |position: &usize| trials[*position].outcome.as_ref().err().map(|error| error.line);
            (0..trials.len()).rev().max_by_key(reached)?
        }
    };
    Some(trials.swap_remove(position).outcome)
}

pub fn detect(text: &str, columns: Option<&[String]>) -> Result<Layout, LineError> {
    let trial = |byte| Trial::new(text, Delimiter::Char(byte), columns, false);
    let mut trials: Vec<_> = Delimiter::USUAL.into_iter().map(trial).filter(Trial::applies).collect();
    let spaced = aligned(text, columns, false);
    let has_gaps = first_rows(text, Delimiter::Gap).iter().any(|row| row.cells.len() > 1 && !row.is_comment());
    let every = |test: fn(&Cell) -> bool, rows: &[Row]| rows.iter().all(|row| row.cells.iter().all(test));
    let plain = has_gaps || columns.is_some() || every(|cell| cell.is_number(), spaced.body());
    let plain = plain || every(|cell| cell.quoted || cell.is_number(), &spaced.rows);
    let delimited = |cell: &Cell| cell.text.ends_with(Delimiter::USUAL.map(char::from));
    // With tabs, or with spaces after commas, a ragged row must not pass for an aligned one.
    let rival = text.contains('\t') || spaced.header().is_some_and(|row| row.cells.iter().any(delimited));
    if spaced.has_columns() && !plain && trials.is_empty() && spaced.line == spaced.rows.first().map(|row| row.line) {
        let problem = "may be one column, or several separated by spaces; set delimiter to \",\" for one, or to \" \"";
        return Err(LineError::new(spaced.line.unwrap_or(1), problem));
    }
    let ragged =
        spaced.outcome.is_err() && trials.is_empty() && Trial::new(text, Delimiter::Gap, columns, false).applies();
    if ragged || (spaced.has_columns() && plain && (!rival || trials.is_empty())) {
        trials.push(spaced);
    }
    best(trials).unwrap_or_else(|| trial(b',').outcome)
}
