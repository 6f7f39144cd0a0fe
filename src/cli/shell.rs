//! `sweepgrid shell`.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::pin::pin;

use anyhow::{Context, bail};
use futures::TryStreamExt;

use super::operator_client::NamespaceClient;
use super::output::harmless;
use super::results::{Choice, Chosen};
use super::store_args::{self, Source};
use super::{BadInput, Signals};
use crate::backend::RUNNERS;
use crate::kit::{self, KitPiece};
use crate::results::{Live, Table};
use crate::wire::archive::stays_inside;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    #[command(flatten)]
    choice: Choice,
    /// Take only a task that has failed.
    #[arg(long)]
    failed: bool,
    #[command(flatten)]
    store_args: store_args::Args,
}

fn append(dir: &Path, (name, bytes): KitPiece) -> anyhow::Result<()> {
    if !stays_inside(name.as_bytes()) {
        bail!("{name:?} is no name of a task's file");
    }
    let path = dir.join(name);
    let file = File::options().append(true).create(true).mode(0o700).open(&path);
    file.and_then(|mut file| file.write_all(&bytes.0)).with_context(|| path.display().to_string())
}

/// Writes the files from which the runner sets the task up.
async fn fetch(args: &Args, source: &Source, task: &Chosen, dir: &Path) -> anyhow::Result<()> {
    match source {
        Source::Store(store, sweep, _) => {
            let table = Table::read_outcomes(store, sweep, None, None, Live::default()).await?;
            let mut pieces =
                pin!(kit::of_task(store.clone(), sweep, &table.context("the Sweep has gone")?, task.task).await?);
            while let Some(piece) = pieces.try_next().await? {
                append(dir, piece)?;
            }
        }
        Source::Operator(_) => {
            let (client, namespace) = args.store_args.connect().await?;
            let operator = NamespaceClient::new(client, &namespace).await?;
            let mut lines = operator.lines(&format!("/sweeps/{}/kits/{}", source.name(), task.task)).await?;
            while let Some(line) = lines.next().await? {
                append(dir, serde_json::from_slice(line)?)?;
            }
        }
    }
    Ok(())
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let runner = RUNNERS.first().filter(|_| cfg!(target_os = "linux")).context("tasks run only on Linux")?;
    let source = args.store_args.sweep_as_run(args.name.clone(), args.choice.step.as_deref()).await?;
    let chosen = args.choice.of(&source, |state| !args.failed || state == "Failed").await?;
    let task = chosen.first().ok_or_else(|| BadInput("no task fits the given --where, --failed and --step".into()))?;
    let among = if chosen.len() > 1 { format!(", the first of {} that fit", chosen.len()) } else { String::new() };
    stderr_line!("setting up {}{among}", harmless(&task.title));

    let dir = tempfile::Builder::new().prefix("sweepgrid-shell-").tempdir()?;
    fetch(&args, &source, task, dir.path()).await?;
    append(dir.path(), (runner.file.clone(), k8s_openapi::ByteString(runner.bytes.into())))?;
    // Ctrl-C is meant for what runs in the shell, and must not end this process before it has removed the directory.
    let _signals = Signals::new()?;
    let status =
        tokio::process::Command::new(dir.path().join(&runner.file)).arg("shell").arg(dir.path()).status().await;
    let status = status.context("cannot start the runner; if TMPDIR is mounted noexec, set it to another directory")?;
    // At a terminal, the status is only that of the last command that was typed.
    if !status.success() && !std::io::stdin().is_terminal() {
        bail!("the shell ended with {status}");
    }
    Ok(())
}
