//! `sweepgrid logs`.

mod follow;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal, Write};
use std::pin::pin;

use anyhow::{Context, anyhow, bail};
use futures::TryStreamExt;
use indexmap::IndexSet;
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::operator_client::step_query;
use super::output::{Format, Printer, Style, harmless, print_json};
use super::results::{Choice, Chosen};
use super::store_args::{self, Source};
use crate::logs::{self, Asked, Attempts, Printed, Query, Sites};
use crate::names::SweepName;
use crate::record::Verdict;
use crate::remote::SecretData;
use crate::store::{Cell, Records};
use crate::text::counted;

const TASKS_PER_QUERY: usize = 50_000;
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
    #[command(flatten)]
    choice: Choice,
    /// Show only the tasks that have failed, with no retry left.
    #[arg(long)]
    failed: bool,
    /// Go on printing as the tasks write, until they have ended.
    #[arg(long, conflicts_with_all = ["attempt", "output"])]
    follow: bool,
    /// Show what the `prepare` script last printed on each pool, in place of the tasks' output.
    #[arg(long, conflicts_with_all = ["conditions", "min", "max", "failed", "follow", "attempt", "stream"])]
    prepare: bool,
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

fn describe(task: &Chosen, Printed { attempt, pool, verdict, message, gap, is_logged, .. }: &Printed) -> String {
    let how = match verdict {
        None if gap.is_some() => "is in a job",
        None if *is_logged => "has ended",
        None => "is running",
        Some(Verdict::Succeeded) if task.state == "Pruned" => "was stopped early",
        Some(Verdict::Succeeded) => "succeeded",
        Some(Verdict::Failed) => "failed",
        Some(Verdict::Lost) => "was lost",
        Some(Verdict::OutOfTime) => "ran out of walltime",
        Some(Verdict::Cancelled) => "was cancelled",
    };
    let parts = [&task.title, &format!("attempt {attempt} {how} on {pool}"), message];
    parts.into_iter().filter(|part| !part.is_empty()).map(String::as_str).collect::<Vec<_>>().join(": ")
}

fn heading(task: &Chosen, printed: &Printed) -> String {
    harmless(&format!("==> {} <==", describe(task, printed)))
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
    /// Passes one stream of an attempt to `take`, a few megabytes at a time. Returns the stream's last byte. Of a long
    /// stream that the store has whole, the bytes before `offset` are left out.
    async fn read(
        &self,
        step: &str,
        printed: &Printed,
        stream: Stream,
        mut offset: u64,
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

    async fn json_row(&self, asked: &Chosen, printed: &Printed) -> anyhow::Result<Vec<Cell>> {
        let Printed { attempt, pool, verdict, message, .. } = printed;
        let head = [json!(asked.step), json!(asked.task), json!(attempt), json!(pool), json!(verdict), json!(message)];
        let mut row = head.iter().map(|value| to_raw_value(value).map(Some)).collect::<Result<Vec<_>, _>>()?;
        for stream in [Stream::Stdout, Stream::Stderr] {
            let mut bytes = Vec::new();
            self.read(&asked.step, printed, stream, 0, |more| bytes.write_all(more)).await?;
            row.push(Some(to_raw_value(&String::from_utf8_lossy(&bytes))?));
        }
        Ok(row)
    }

    async fn show(&mut self, asked: &Chosen, printed: Printed) -> anyhow::Result<()> {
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
            stderr_line!("{}", heading(asked, &printed));
        } else {
            writeln!(io::stdout(), "{}", heading(asked, &printed))?;
        }
        for stream in [Stream::Stdout, Stream::Stderr] {
            let last = self.read(&asked.step, &printed, stream, 0, write).await?;
            if !self.single && last.is_some_and(|last| last != b'\n') {
                write(b"\n")?;
            }
        }
        Ok(io::stdout().flush()?)
    }
}

/// Reads what tasks have printed, from a store and its sites or through an operator.
pub(super) struct Finder<'a> {
    source: &'a Source,
    secrets: &'a BTreeMap<String, SecretData>,
    /// The logins, which are kept from one query to the next.
    sites: Sites,
}

impl<'a> Finder<'a> {
    pub(super) fn new(source: &'a Source, secrets: &'a BTreeMap<String, SecretData>) -> Self {
        Self { source, secrets, sites: Sites::new() }
    }

    /// How a task's last attempt has gone, and both ends of what it has printed. `null` if the task has had no attempt.
    pub(super) async fn last_attempt(&mut self, task: Chosen) -> anyhow::Result<Value> {
        let mut found = Value::Null;
        let keep = async |task: &Chosen, printed: Printed| {
            let [stdout, stderr] = [&printed.stdout, &printed.stderr].map(|bytes| String::from_utf8_lossy(&bytes.0));
            found = json!({"how": describe(task, &printed), "gap": printed.gap, "stdout": stdout, "stderr": stderr});
            Ok(())
        };
        self.find(&[task], Attempts::Last, keep).await?;
        Ok(found)
    }

    /// Passes each wanted attempt of these tasks to `each`, with its task.
    async fn find(
        &mut self,
        tasks: &[Chosen],
        attempts: Attempts,
        mut each: impl AsyncFnMut(&Chosen, Printed) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let ask = |it: &Chosen| Asked {
            step: it.step.clone(),
            task: it.task,
            success: it.has_result().then_some(it.attempts),
        };
        for tasks in tasks.chunks(TASKS_PER_QUERY) {
            let query = Query { tasks: tasks.iter().map(ask).collect(), attempts };
            let task_of = |printed: &Printed| tasks.get(printed.task_index).context("no such task was asked for");
            match self.source {
                Source::Store(store, sweep, _) => {
                    for (id, site) in logs::sites_of_run(store, sweep, self.secrets).await? {
                        self.sites.entry(id).or_insert(site);
                    }
                    let mut found = pin!(logs::find(store.clone(), sweep, self.sites.clone(), query).await?);
                    while let Some(batch) = found.try_next().await? {
                        for printed in batch {
                            each(task_of(&printed)?, printed).await?;
                        }
                    }
                }
                Source::Operator(operator) => {
                    let mut lines = operator.ask("/logs", serde_json::to_vec(&query)?.into()).await?;
                    while let Some(line) = lines.next().await? {
                        let printed = serde_json::from_slice::<Result<_, String>>(line)?.map_err(|why| anyhow!(why))?;
                        each(task_of(&printed)?, printed).await?;
                    }
                }
            }
        }
        Ok(())
    }
}

/// Prints what the `prepare` script of each of these steps last printed on each pool.
async fn show_prepare(source: &Source, steps: IndexSet<&str>, style: Style) -> anyhow::Result<()> {
    let mut all = Vec::new();
    for step in steps {
        let logs: Vec<(String, String)> = match source {
            Source::Store(store, sweep, _) => store.prepare_logs(&sweep.step(step)).await?,
            Source::Operator(it) => {
                serde_json::from_slice(&it.get(&format!("/prepare{}", step_query(Some(step)))).await?)?
            }
        };
        all.extend(logs.into_iter().map(|(pool, log)| (step, pool, log)));
    }
    if all.is_empty() {
        bail!("no prepare script has left a log yet; it is stored when the job that ran the script has ended");
    } else if style == Style::Json {
        let objects = all.iter().map(|(step, pool, log)| json!({"step": step, "pool": pool, "log": log}));
        return Ok(print_json(&objects.collect::<Vec<_>>())?);
    }
    for (step, pool, log) in all {
        write(format!("==> prepare of step {step} on {pool} <==\n{}\n", log.trim_end()).as_bytes())?;
    }
    Ok(())
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let source = args.store_args.sweep_as_run(args.name.clone(), args.choice.step.as_deref()).await?;
    let tasks = args.choice.of(&source, |state| !args.failed || state == "Failed").await?;
    if args.prepare {
        return show_prepare(&source, tasks.iter().map(|task| &*task.step).collect(), args.output).await;
    }
    let single = tasks.len() == 1 && args.attempt != Attempts::All;
    let json = (args.output == Style::Json).then(|| Printer::new(Format::Json, JSON_FIELDS.map(String::from).into()));
    let (records, sweep) = (source.records(), source.name());
    let mut printer = LogPrinter { records, sweep, only: args.stream, single, shown: 0, json: json.transpose()? };
    let mut finder = Finder::new(&source, args.store_args.secrets());
    if args.follow && !tasks.is_empty() {
        return follow::until_ended(finder, printer, tasks).await;
    }
    finder.find(&tasks, args.attempt, async |task, printed| printer.show(task, printed).await).await?;
    match (tasks.len(), printer.shown, args.attempt) {
        (0, ..) if args.failed && !args.choice.has_conditions() => stderr_line!("no task has failed"),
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
