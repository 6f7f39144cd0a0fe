//! `sweepgrid logs`.

use std::io::{self, IsTerminal, Write};
use std::pin::pin;

use anyhow::{Context, anyhow, bail};
use futures::TryStreamExt;
use serde_json::json;
use serde_json::value::to_raw_value;

use super::output::{Format, Printer, Style, harmless, plain};
use super::results::{Condition, Filter};
use super::store_args::{self, RecordsLocation};
use crate::names::SweepName;
use crate::record::Verdict;
use crate::results::logs::{self, Asked, Attempts, Printed, Query};
use crate::space::MAIN;
use crate::store::{Cell, Records};
use crate::text::clip;
use crate::text::counted;

const TASKS_PER_QUERY: usize = 50_000;
const VALUE_CHARS: usize = 60;
const JSON_FIELDS: [&str; 8] = ["step", "task", "attempt", "pool", "outcome", "message", "stdout", "stderr"];

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Stream {
    Stdout,
    Stderr,
}

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// Show only the tasks whose row in `results` meets this condition, such as zeta=0.5, 'loss>10' or sweep_pool=oar.
    /// If you repeat the flag, all conditions must hold, except that several = conditions on one column are
    /// alternatives.
    #[arg(long = "where", value_name = "CONDITION")]
    conditions: Vec<Condition>,
    /// Show only the tasks that have failed, with no retry left.
    #[arg(long)]
    failed: bool,
    /// Show only the tasks of this step.
    #[arg(long, value_name = "STEP")]
    step: Option<String>,
    /// Which attempt to show: a number from 1, "last" or "all". If the task has succeeded, "last" is the attempt whose
    /// result is in the table.
    #[arg(long, value_name = "N", default_value = "last", value_parser = attempts)]
    attempt: Attempts,
    /// Show only this stream. Default: an attempt's stdout, and then its stderr.
    #[arg(long, value_name = "STREAM")]
    stream: Option<Stream>,
    /// With json, print an array with an object for each attempt. Bytes that are not UTF-8 are then replaced.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

fn attempts(text: &str) -> Result<Attempts, &'static str> {
    match (text, text.parse()) {
        ("last", _) => Ok(Attempts::Last),
        ("all", _) => Ok(Attempts::All),
        (_, Ok(number @ 1..)) => Ok(Attempts::Number(number)),
        _ => Err("give a number from 1, last or all"),
    }
}

/// Collects the tasks that the flags select, from the rows of the results table.
struct Selection {
    /// The conditions of `--where`.
    where_filter: Filter,
    /// The condition of `--failed`, if that flag is given.
    failed_filter: Filter,
    columns: Vec<String>,
    /// How many of the first columns are parameters.
    parameters: usize,
    /// The step of all the rows. It is empty if the table has a `sweep_step` column instead.
    step: String,
    /// Each selected task, with the title that is printed above its output.
    tasks: Vec<(Asked, String)>,
}

impl Selection {
    fn consider(&mut self, row: Vec<Cell>) -> anyhow::Result<()> {
        if !self.where_filter.matches(&row) || !self.failed_filter.matches(&row) {
            return Ok(());
        }
        let builtin = |name| self.columns.iter().rposition(|column| column == name).map(|index| plain(&row[index]));
        // With --step the table has no such column, and a result may have that name.
        let step = builtin("sweep_step").filter(|_| self.step.is_empty());
        let point = self.columns.iter().zip(&row).take(self.parameters).filter(|(_, value)| value.is_some());
        let point = point.map(|(name, value)| format!("{name}={}", clip(&plain(value), VALUE_CHARS)));
        let title: Vec<_> = step.iter().map(|step| format!("step {step}")).chain(point).collect();
        let task = builtin("sweep_task").context("the results table has no sweep_task column")?.parse()?;
        let succeeded = builtin("sweep_state").is_some_and(|state| state == "Succeeded");
        let success = builtin("sweep_attempts").filter(|_| succeeded).and_then(|attempt| attempt.parse().ok());
        self.tasks.push((Asked { step: step.unwrap_or_else(|| self.step.clone()), task, success }, title.join(" ")));
        Ok(())
    }
}

fn heading(title: &str, Printed { attempt, pool, verdict, message, gap, .. }: &Printed) -> String {
    let how = match verdict {
        None if gap.is_some() => "is in a job",
        None => "is running",
        Some(Verdict::Succeeded) => "succeeded",
        Some(Verdict::Failed) => "failed",
        Some(Verdict::Lost) => "was lost",
        Some(Verdict::OutOfTime) => "ran out of walltime",
        Some(Verdict::Cancelled) => "was cancelled",
    };
    let parts = [title, &format!("attempt {attempt} {how} on {pool}"), message];
    harmless(&format!("==> {} <==", parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join(": ")))
}

/// Writes a task's output to stdout: byte for byte, or with control characters escaped if stdout is a terminal.
fn write(bytes: &[u8]) -> io::Result<()> {
    let mut out = io::stdout().lock();
    if !out.is_terminal() {
        return out.write_all(bytes);
    }
    let line = |line: &str| line.split('\t').map(harmless).collect::<Vec<_>>().join("\t");
    let lines: Vec<_> = String::from_utf8_lossy(bytes).replace("\r\n", "\n").split(['\n', '\r']).map(line).collect();
    out.write_all(lines.join("\n").as_bytes())
}

/// Prints the output of attempts.
struct LogPrinter<'a> {
    records: &'a dyn Records,
    sweep: SweepName,
    only: Option<Stream>,
    /// Only one attempt is printed, so its heading goes to stderr and stdout holds nothing but its output.
    single: bool,
    shown: u64,
    json: Option<Printer>,
}

impl LogPrinter<'_> {
    /// Passes one stream of an attempt to `take`, a few megabytes at a time. Returns the stream's last byte.
    async fn read(
        &self,
        step: &str,
        printed: &Printed,
        stream: Stream,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> anyhow::Result<Option<u8>> {
        if self.only.is_some_and(|only| only != stream) {
            return Ok(None);
        }
        let Some((archive, size)) = &printed.whole[stream as usize] else {
            let inline = match stream {
                Stream::Stdout => &printed.stdout.0,
                Stream::Stderr => &printed.stderr.0,
            };
            take(inline)?;
            return Ok(inline.last().copied());
        };
        let step = self.sweep.step(step);
        let mut offset = 0;
        let mut last = None;
        while offset < *size {
            let bytes = self.records.archive(&step, archive, offset).await;
            let bytes = bytes.with_context(|| format!("the log cannot be read past its first {offset} bytes"))?;
            take(&bytes)?;
            offset += bytes.len() as u64;
            last = bytes.last().copied();
        }
        Ok(last)
    }

    async fn json_row(&self, asked: &Asked, printed: &Printed) -> anyhow::Result<Vec<Cell>> {
        let Printed { attempt, pool, verdict, message, .. } = printed;
        let head = [json!(asked.step), json!(asked.task), json!(attempt), json!(pool), json!(verdict), json!(message)];
        let mut row = head.iter().map(|value| to_raw_value(value).map(Some)).collect::<Result<Vec<_>, _>>()?;
        for stream in [Stream::Stdout, Stream::Stderr] {
            let mut bytes = Vec::new();
            self.read(&asked.step, printed, stream, |more| bytes.write_all(more)).await?;
            row.push(Some(to_raw_value(&String::from_utf8_lossy(&bytes))?));
        }
        Ok(row)
    }

    async fn show(&mut self, tasks: &[(Asked, String)], printed: Printed) -> anyhow::Result<()> {
        let (asked, title) = tasks.get(printed.task_index).context("no such task was asked for")?;
        self.shown += 1;
        if let Some(gap) = &printed.gap {
            stderr_line!("warning: output may be missing, since {}", harmless(gap));
        }
        if let Some(mut json) = self.json.take() {
            json.row(&self.json_row(asked, &printed).await?)?;
            self.json = Some(json);
            return Ok(());
        }
        if self.single {
            stderr_line!("{}", heading(title, &printed));
        } else {
            writeln!(io::stdout(), "{}", heading(title, &printed))?;
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            let last = self.read(&asked.step, &printed, stream, write).await?;
            if !self.single && last.is_some_and(|last| last != b'\n') {
                write(b"\n")?;
            }
        }
        Ok(io::stdout().flush()?)
    }
}

impl Args {
    async fn select(&self) -> anyhow::Result<(Selection, RecordsLocation)> {
        let start = |columns: Vec<String>, info: store_args::ColumnInfo| {
            let mut failed = Vec::new();
            if self.failed {
                failed.push("sweep_state=Failed".parse().map_err(|why: String| anyhow!(why))?);
            }
            let where_filter = Filter::new(self.conditions.clone(), &columns)?;
            let failed_filter = Filter::new(failed, &columns)?;
            let step = if info.mixed { String::new() } else { self.step.clone().unwrap_or(MAIN.into()) };
            Ok(Selection { where_filter, failed_filter, columns, parameters: info.parameters, step, tasks: Vec::new() })
        };
        let source = self.store_args.sweep(self.name.clone(), self.step.as_deref()).await?;
        source.rows(self.step.as_deref(), start, Selection::consider).await
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (Selection { tasks, .. }, location) = args.select().await?;
    let (records, sweep): (&dyn Records, _) = match &location {
        RecordsLocation::Store(store, sweep) => (store, sweep.clone()),
        RecordsLocation::Operator(operator) => (&**operator, args.name.as_deref().unwrap_or_default().into()),
    };
    let single = tasks.len() == 1 && args.attempt != Attempts::All;
    let json = (args.output == Style::Json).then(|| Printer::new(Format::Json, JSON_FIELDS.map(String::from).into()));
    let mut printer = LogPrinter { records, sweep, only: args.stream, single, shown: 0, json: json.transpose()? };
    for tasks in tasks.chunks(TASKS_PER_QUERY) {
        let query = Query { tasks: tasks.iter().map(|(task, _)| task.clone()).collect(), attempts: args.attempt };
        match &location {
            RecordsLocation::Store(store, sweep) => {
                let sites = logs::sites_of_run(store, sweep, args.store_args.secrets()).await?;
                let mut found = pin!(logs::find(store.clone(), sweep, sites, query).await?);
                while let Some(batch) = found.try_next().await? {
                    for printed in batch {
                        printer.show(tasks, printed).await?;
                    }
                }
            }
            RecordsLocation::Operator(operator) => {
                let mut lines = operator.ask("/logs", serde_json::to_vec(&query)?.into()).await?;
                while let Some(line) = lines.next().await? {
                    let printed = serde_json::from_slice::<Result<_, String>>(line)?.map_err(|why| anyhow!(why))?;
                    printer.show(tasks, printed).await?;
                }
            }
        }
    }
    match (tasks.len(), printer.shown, args.attempt) {
        (0, ..) if args.failed && args.conditions.is_empty() => stderr_line!("no task has failed"),
        (0, ..) => bail!("no task fits the given --where, --failed and --step"),
        (count, 0, Attempts::Number(number)) => {
            bail!("there is no output of attempt {number} for the {} selected", counted(count, "task"))
        }
        (count, 0, _) => stderr_line!("there is no output yet for the {} selected", counted(count, "task")),
        _ => {}
    }
    if let Some(json) = printer.json {
        json.finish()?;
    }
    Ok(())
}
