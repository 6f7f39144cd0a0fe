//! `sweepgrid download`.

mod folder;
mod record;

use std::collections::{BTreeSet, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, bail};
use folder::{Folder, Tally, folder_of};
use futures::{StreamExt, stream};
use indicatif::HumanBytes;
pub use record::RECORDS;
use record::Record;
use serde_json::json;

use super::meter::Meter;
use super::operator_client::step_query;
use super::output::{Style, harmless, report_outcome};
use super::results::Choice;
use super::store_args::{self, Source};
use crate::names::SweepName;
use crate::space::MAIN;
use crate::store::{Download, Error, Records};
use crate::text::counted;

const TASKS_AT_ONCE: usize = 8;
/// At most this many warnings of one kind are printed.
const MOST_WARNINGS: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// The folder in which each task gets a folder, such as zeta=0.5/seed=1. Default: a folder named after the Sweep.
    #[arg(short, long, value_name = "DIR")]
    dir: Option<PathBuf>,
    #[command(flatten)]
    choice: Choice,
    /// Fetch what failed tasks left, instead of the outputs of those that succeeded.
    #[arg(long)]
    failed: bool,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

/// The folders and files that downloads have put below `root`.
pub fn downloaded_paths(root: &Path) -> Vec<PathBuf> {
    let records = fs::read_dir(root.join(RECORDS)).into_iter().flatten().flatten();
    let mut paths = Vec::new();
    for folder in records.filter_map(|record| Record::folder_at(&record.path())) {
        match Record::read(root, &folder).filter(|_| folder.as_os_str().is_empty()) {
            // The one task of a Sweep with no parameters has its files in the root itself.
            Some(record) => paths.extend((0..record.members.len()).map(|member| record.path(member))),
            None => paths.push(root.join(folder)),
        }
    }
    paths
}

/// The tasks that the flags select, and that either have files or had some in an earlier download.
struct Selection {
    name: SweepName,
    root: PathBuf,
    records: Box<dyn Records>,
    downloads: Vec<Download>,
    /// How many tasks have files, but were not selected.
    others: u64,
    /// The records of folders that an earlier download filled, for tasks that no longer have a success.
    outdated: Vec<Record>,
}

async fn select(args: &Args) -> anyhow::Result<Selection> {
    let step = args.choice.step.as_deref();
    let source = args.store_args.sweep(args.name.clone(), step).await?;
    let name = source.name();
    let mut chosen = None;
    if args.choice.has_conditions() {
        let tasks = args.choice.of(&source, |_| true).await?;
        chosen = Some(tasks.into_iter().map(|chosen| chosen.task).collect::<HashSet<_>>());
    }
    let root = args.dir.clone().unwrap_or_else(|| name.to_string().into());
    let mut downloads = Vec::new();
    let mut others = 0;
    let mut outdated = Vec::new();
    let mut consider = |download: Download| {
        let has_files = download.archive.is_some() || download.left_out.is_some();
        let covered = chosen.as_ref().is_none_or(|chosen| chosen.contains(&download.task));
        let folder = folder_of(&download);
        if covered && download.succeeded != args.failed {
            if has_files || Record::path_of(&root, &folder).exists() {
                downloads.push(download);
            }
            return Ok(());
        }
        others += u64::from(has_files);
        if covered && !download.succeeded {
            let current = download.archive.as_ref().map(|(archive, _)| archive);
            outdated.extend(Record::read(&root, &folder).filter(|record| Some(record.archive()) != current));
        }
        anyhow::Ok(())
    };
    let records: Box<dyn Records> = match source {
        Source::Store(store, _, table) => {
            for download in table.into_downloads() {
                consider(download?)?;
            }
            Box::new(store)
        }
        Source::Operator(operator) => {
            let path = format!("/outputs{}", step_query(step));
            operator.lines(&path, |line| consider(serde_json::from_slice(line)?)).await?;
            operator
        }
    };
    Ok(Selection { name, root, records, downloads, others, outdated })
}

/// Removes what an earlier download put in a task's folder, if there was such a download.
fn clear_folder(root: &Path, folder: &Path) -> std::io::Result<()> {
    match Record::read(root, folder) {
        Some(record) => record.clear(),
        None => Ok(()),
    }
}

/// Clears what an earlier download put above or within these folders, when the Sweep had other parameters.
fn clear_overlapping(root: &Path, folders: &BTreeSet<PathBuf>) -> anyhow::Result<()> {
    for record in fs::read_dir(root.join(RECORDS)).into_iter().flatten().flatten().map(|entry| entry.path()) {
        // A file with an extension is an output that is still being fetched.
        if record.extension().is_some() {
            continue;
        }
        let Some(other) = Record::folder_at(&record) else { continue };
        let within = other.ancestors().any(|above| folders.contains(above));
        let above = folders.range(other.clone()..).next().is_some_and(|folder| folder.starts_with(&other));
        if (within || above) && !folders.contains(&other) {
            clear_folder(root, &other)?;
            let _ = root.join(&other).ancestors().take_while(|folder| *folder != root).try_for_each(fs::remove_dir);
        }
    }
    Ok(())
}

fn warn(lines: &[String]) {
    for line in lines.iter().take(MOST_WARNINGS) {
        stderr_line!("warning: {}", harmless(line));
    }
    if lines.len() > MOST_WARNINGS {
        stderr_line!("warning: {} more warnings of this kind are not shown", lines.len() - MOST_WARNINGS);
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let Selection { name, root, records, downloads, others, outdated } = select(&args).await?;
    match (downloads.len(), others) {
        (0, 0) => bail!("no task of Sweep {name} has left any file yet"),
        (0, _) => {
            bail!("files exist for {}, but none of them fits the given --where and --failed", counted(others, "task"))
        }
        _ => {}
    }
    if !outdated.is_empty() {
        stderr_line!(
            "removing the files that were downloaded earlier for {} whose success is no longer in the results",
            counted(outdated.len(), "task")
        );
        outdated.into_iter().try_for_each(Record::clear).with_context(|| root.display().to_string())?;
    }
    clear_overlapping(&root, &downloads.iter().map(folder_of).collect()).with_context(|| root.display().to_string())?;
    let size = downloads.iter().filter_map(|download| download.archive.as_ref()).map(|(_, size)| size).sum();
    let meter = Meter::new(size);
    let fill = async |download: &Download| {
        let step = name.step(download.step.as_deref().unwrap_or(MAIN));
        let folder = folder_of(download);
        let Some(archive) = &download.archive else {
            clear_folder(&root, &folder)?;
            return Ok(Tally::default());
        };
        let fetch = async |offset| Ok(records.archive(&step, &archive.0, offset).await?);
        Folder::new(&root, folder, archive, fetch).fill(&meter).await
    };
    let mut filled = stream::iter(&downloads).map(fill).buffer_unordered(TASKS_AT_ONCE);
    let mut all = Tally::default();
    let mut damaged = Vec::new();
    while let Some(tally) = filled.next().await {
        match tally {
            Ok(tally) => {
                all.fetched += tally.fetched;
                all.moved_aside.extend(tally.moved_aside);
            }
            // Each damaged output must be read to be reported, so that one more run repairs them all.
            Err(error) if matches!(error.downcast_ref(), Some(Error::Artifact(_))) => damaged.push(error),
            Err(error) => return Err(error.context("the download stopped; run it again to resume")),
        }
    }
    drop(filled);
    drop(meter);
    let left_out = |download: &Download| {
        Some(format!("{}: left out: {}", root.join(folder_of(download)).display(), download.left_out.as_ref()?))
    };
    let left_out: Vec<_> = downloads.iter().filter_map(left_out).collect();
    warn(&left_out);
    let moved =
        |path: &PathBuf| format!("a file of yours had the path of an output, so it was renamed to {}", path.display());
    warn(&all.moved_aside.iter().map(moved).collect::<Vec<_>>());
    let count = damaged.len();
    if let Some(first) = damaged.into_iter().next() {
        let tasks = counted(count, "task");
        return Err(first.context(format!("the outputs of {tasks} cannot be read, but all others were fetched")));
    }
    let dir = root.display().to_string();
    let tasks = downloads.len();
    let line = format!(
        "{dir} has the files of {} ({}); {} of new data was fetched",
        counted(tasks, "task"),
        HumanBytes(size),
        HumanBytes(all.fetched)
    );
    let moved_aside: Vec<_> = all.moved_aside.iter().map(|path| path.to_string_lossy()).collect();
    let json = json!({
        "dir": dir, "tasks": tasks, "bytes": size, "fetchedBytes": all.fetched,
        "leftOut": left_out, "movedAside": moved_aside,
    });
    Ok(report_outcome(args.output, &json, &line)?)
}
