//! Reads a table with the columns submit, start and end, as a spreadsheet, a script or `sacct` saves it.

use super::timestamp::{Conventions, parse_timestamp};
use super::{id, ruled, steps};
use crate::model::LoggedJob;
use crate::space::sheet::{Delimiter, Flaw, MOST_ROWS_ABOVE, Row, Rows};

/// The names that a header may give to each column that is read. The first three columns are required.
const NAMES: [&[&str]; 6] = [
    &["submit", "submitted", "submission"],
    &["start", "started", "starting", "begin"],
    &["end", "ended", "stop", "finish", "finished", "completion"],
    &["user", "owner"],
    &["partition"],
    &["jobid", "jobidraw"],
];
// The indices of the columns in `NAMES`.
const SUBMIT: usize = 0;
const START: usize = 1;
const END: usize = 2;
const USER: usize = 3;
const PARTITION: usize = 4;
const JOB_ID: usize = 5;
/// What may follow a name in a header, as in `submit_time`.
const ENDINGS: [&str; 7] = ["", "time", "at", "date", "s", "times", "seconds"];
/// What a cell may hold for a time that is not known.
const ABSENT: [&str; 9] = ["", "-", "-1", "na", "n/a", "nan", "none", "null", "unknown"];
/// The years 2000 to 2100, as a spreadsheet counts days.
const DAY_NUMBERS: std::ops::Range<f64> = 36_526.0..73_051.0;

struct Layout {
    delimiter: u8,
    /// How many rows come before the first job.
    skip: usize,
    width: usize,
    /// For each entry of [`NAMES`], the index of its column in the table, if the table has it.
    columns: [Option<usize>; 6],
}

/// Returns the rows of a table, without the rule under its header.
fn rows(text: &str, delimiter: u8) -> impl Iterator<Item = Row> {
    Rows::new(text, Delimiter::of(delimiter)).filter(|row| !row.is_rule())
}

fn cells(row: &Row, delimiter: u8) -> Vec<&str> {
    let cells = row.cells.iter().map(|cell| cell.text.trim().trim_matches('"').trim());
    cells.filter(|cell| delimiter != b' ' || *cell != "(s)").collect()
}

fn header(text: &str, delimiter: u8) -> Option<Layout> {
    rows(text, delimiter).take(MOST_ROWS_ABOVE).enumerate().find_map(|(index, row)| {
        let cells = cells(&row, delimiter);
        let words: Vec<String> =
            cells.iter().map(|cell| cell.to_lowercase().chars().filter(|c| c.is_alphanumeric()).collect()).collect();
        let named = |names: &[&str], ending| {
            words.iter().position(|word| word.strip_suffix(ending).is_some_and(|stem| names.contains(&stem)))
        };
        let columns = NAMES.map(|names| ENDINGS.into_iter().find_map(|ending| named(names, ending)));
        columns[..3].iter().all(Option::is_some).then_some(Layout {
            delimiter,
            skip: index + 1,
            width: cells.len(),
            columns,
        })
    })
}

/// Returns the layout of a table with no header, whose first row must be exactly three timestamps.
fn headless(text: &str, delimiter: u8) -> Option<Layout> {
    let row = rows(text, delimiter).find(|row| !row.is_comment())?;
    let time = |cell: &str| {
        [true, false].into_iter().find_map(|day_first| parse_timestamp(cell, Conventions { delimiter, day_first }))
    };
    let times =
        cells(&row, delimiter).into_iter().filter(|cell| !cell.is_empty()).map(time).collect::<Option<Vec<_>>>()?;
    (times.len() == 3).then_some(Layout {
        delimiter,
        skip: 0,
        width: 3,
        columns: [Some(0), Some(1), Some(2), None, None, None],
    })
}

fn job(layout: &Layout, day_first: bool, row: &Row) -> Result<LoggedJob, String> {
    // A stray quote in a job's name does no harm, unless it swallows the rows below.
    if let Some(flaw) = row.flaw.filter(|flaw| *flaw != Flaw::AfterQuote) {
        return Err(flaw.to_string());
    }
    let cells = cells(row, layout.delimiter);
    let needed = layout.columns[..3].iter().flatten().max().map_or(0, |last| last + 1);
    if cells.len() < needed || cells.iter().skip(layout.width).any(|cell| !cell.is_empty()) {
        return Err(format!("has {} cells, and the table has {} columns", cells.len(), layout.width));
    }
    let cell = |column: usize| layout.columns[column].and_then(|index| cells.get(index)).map_or("", |cell| *cell);
    let time = |column: usize| {
        let text = cell(column);
        let name = NAMES[column][0];
        let bad = || format!("{name} is {text:.40?}; write seconds, or a time like 2026-01-31 12:00:00");
        if column != SUBMIT && ABSENT.contains(&&*text.to_lowercase()) {
            Ok(None)
        } else {
            parse_timestamp(text, Conventions { delimiter: layout.delimiter, day_first }).ok_or_else(bad).map(Some)
        }
    };
    let submit = time(SUBMIT)?.unwrap_or_default();
    // OAR gives 0 for a time that has not come.
    let [start, end] = [time(START)?, time(END)?].map(|time| time.filter(|time| *time != 0.0 || submit <= 0.0));
    let started = start.is_some();
    let end = end.unwrap_or(f64::INFINITY);
    match start.unwrap_or(end) {
        start if start < submit => {
            Err("starts before it was submitted; start must be a point in time, not the wait".into())
        }
        start if end < start => Err("ends before it starts; end must be a point in time, not the run time".into()),
        start => {
            Ok(LoggedJob { submit, start, end, started, cpus: 1, user: id(cell(USER)), partition: id(cell(PARTITION)) })
        }
    }
}

/// Reads the jobs, and leaves out Slurm's job steps. An error comes with its line number.
fn read_rows(text: &str, layout: &Layout, day_first: bool) -> Result<Vec<LoggedJob>, (usize, String)> {
    let body = || rows(text, layout.delimiter).skip(layout.skip).filter(|row| !row.is_comment());
    let id_of = |row: &Row| Some(cells(row, layout.delimiter).get(layout.columns[JOB_ID]?)?.to_string());
    let mut ids = steps::Ids::default();
    if layout.columns[JOB_ID].is_some() {
        for id in body().filter_map(|row| id_of(&row)) {
            ids.add(&id);
        }
    }
    let mut jobs = Vec::new();
    for row in body() {
        let id = id_of(&row);
        if row.flaw != Some(Flaw::Unclosed) && id.as_ref().is_some_and(|id| ids.is_step(id)) {
            continue;
        }
        let found = job(layout, day_first, &row).map_err(|problem| (row.line, problem))?;
        let has_whole_id = id.is_some_and(|id| !id.ends_with('+'));
        if has_whole_id || !jobs.last().is_some_and(|last| steps::is_step_of(&found, last)) {
            jobs.push(found);
        }
    }
    Ok(jobs)
}

pub fn jobs(text: &str) -> Result<Vec<LoggedJob>, String> {
    if text.trim().is_empty() {
        return Err("is empty".into());
    }
    let tabbed = ruled::with_tabs(text).filter(|tabbed| header(tabbed, b'\t').is_some());
    let text = tabbed.as_deref().unwrap_or(text);
    let layout = [header, headless]
        .into_iter()
        .find_map(|find| Delimiter::USUAL.into_iter().chain([b' ']).find_map(|delimiter| find(text, delimiter)));
    let layout = layout.ok_or("has no header that names the columns submit, start and end, and is not an SWF log")?;
    let read = |day_first| read_rows(text, &layout, day_first);
    // Dates with slashes are read in both orders: with the day first, and with the month first.
    let jobs = match (read(true), text.contains('/').then(|| read(false))) {
        (Ok(one), Some(Ok(other))) if !same_but_shifted(&one, &other) => {
            return Err("has dates that may give the day or the month first; write them like 2026-01-31".into());
        }
        (Ok(jobs), _) | (_, Some(Ok(jobs))) => jobs,
        (Err(one), other) => {
            // The order that got further into the file is more likely to be the right one.
            let (line, problem) = other.and_then(Result::err).into_iter().fold(one, Ord::max);
            return Err(format!("line {line}: {problem}"));
        }
    };
    if layout.columns[JOB_ID].is_none() && steps::seem_to_be_among(&jobs) {
        return Err(
            "seems to list each job's steps, and has no column that tells them from jobs; use sacct -X, or add \
                    JobID to its --format"
                .into(),
        );
    }
    let in_days =
        |job: &LoggedJob| DAY_NUMBERS.contains(&job.submit) && (job.end - job.submit < 1.0 || job.end.is_infinite());
    if !jobs.is_empty() && jobs.iter().all(in_days) {
        return Err(
            "has times that look like a spreadsheet's day numbers; format those cells as dates with seconds".into()
        );
    }
    Ok(jobs)
}

/// Whether two readings of a log have the same times, relative to their first submission.
fn same_but_shifted(one: &[LoggedJob], other: &[LoggedJob]) -> bool {
    let times = |jobs: &[LoggedJob]| -> Vec<_> {
        jobs.iter()
            .map(|job| [job.submit, job.start, job.end].map(|time| ((time - jobs[0].submit) * 1000.0).round()))
            .collect()
    };
    times(one) == times(other)
}
