//! `sweepgrid drive`, through which the Python package runs a Sweep that it goes on editing.
//!
//! The manifests are applied at the start, and again at each line on stdin. Each line on stdout is a [`Progress`], and the
//! last may be an error. The end of stdin cancels whatever still runs, so nothing outlives a Python that is killed.

use std::io::BufRead;
use std::time::Duration;

use anyhow::{Context, bail};
use kube::api::DeleteParams;
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use super::output::print_text;
use super::session::{Purpose, Session};
use super::temporary_sweep::OPERATOR_TIMEOUT;
use super::watch::run_status;
use super::{Signals, apply, cluster, describe, manifest, run};
use crate::api::{Phase, SearchStatus, Sweep, TaskCounts};
use crate::status::SweepSummary;
use crate::store::Location;

/// The time between two reads of a Sweep in a cluster.
const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: manifest::Args,
    /// The store for results. Without it, the Sweep is applied to the cluster.
    #[arg(long, value_name = "STORE")]
    store: Option<Location>,
    /// Show no progress on stderr.
    #[arg(long)]
    quiet: bool,
    #[command(flatten)]
    cluster: cluster::Args,
}

#[derive(Default, Clone, PartialEq, Serialize)]
struct Progress {
    /// How many lines of stdin the rest takes into account.
    edits: u64,
    namespace: String,
    tasks: TaskCounts,
    search: Option<SearchStatus>,
    ended: bool,
    failure: Option<String>,
}

impl Progress {
    fn update(&mut self, new: Self) -> anyhow::Result<()> {
        if *self != new {
            print_text(&format!("{}\n", json!(new)))?;
            *self = new;
        }
        Ok(())
    }
}

/// Yields for each line of stdin. A thread reads them, since a read that tokio has begun would hold up our exit.
fn edits() -> mpsc::UnboundedReceiver<()> {
    let (sender, receiver) = mpsc::unbounded_channel();
    std::thread::spawn(move || std::io::stdin().lock().lines().map_while(Result::ok).try_for_each(|_| sender.send(())));
    receiver
}

/// Works until stdin ends, or until the session is interrupted.
async fn follow(session: &mut Session, args: &Args, location: &Location, last: &mut Progress) -> anyhow::Result<()> {
    let (mut lines, mut edits) = (edits(), 0);
    let (observer, mut views) = watch::channel(SweepSummary::default());
    session.observer = Some(observer);
    let namespace = last.namespace.clone();
    loop {
        let of = |view: &SweepSummary, ended, failure| {
            let namespace = namespace.clone();
            Progress { edits, namespace, tasks: view.tasks, search: view.search.clone(), ended, failure }
        };
        let mut has_ended = false;
        let line = loop {
            tokio::select! {
                biased;
                ended = async { if has_ended { session.idle().await } else { session.work().await } } => {
                    let (view, failure) = ended.context("interrupted")?;
                    has_ended = true;
                    last.update(of(&view, true, failure))?;
                }
                line = lines.recv() => break line,
                error = async {
                    while views.changed().await.is_ok() {
                        last.update(of(&views.borrow_and_update(), false, None))?;
                    }
                    std::future::pending().await
                }, if !has_ended => return error,
            }
        };
        let Some(()) = line else { return Ok(()) };
        let mut manifests = args.files.read()?;
        run::settle_pools(&mut manifests, run::work_dir(location)?)?;
        run::send_inputs(&manifests, session.store()).await?;
        session.apply(manifests.sweep.spec, Purpose::Run);
        views.mark_unchanged();
        edits += 1;
    }
}

async fn with_store(args: &Args, location: &Location) -> anyhow::Result<()> {
    let mut manifests = args.files.read()?;
    let (_, mut session) = run::start(&mut manifests, location, None, None).await?;
    if args.quiet {
        session.display.hide();
    }
    let mut last = Progress { namespace: manifests.namespace, ..Progress::default() };
    let outcome = follow(&mut session, args, location, &mut last).await;
    session.end(!last.ended).await?.finish(&[]);
    outcome
}

async fn delete(sweeps: &Api<Sweep>, sweep: &Sweep) -> anyhow::Result<()> {
    let (name, uid) = (sweep.name_any(), sweep.uid().unwrap_or_default());
    sweeps.delete(&name, &DeleteParams::default()).await.with_context(|| format!("cannot delete the Sweep {name}"))?;
    let deleted = await_condition(sweeps.clone(), &name, conditions::is_deleted(&uid));
    let deleted = tokio::time::timeout(OPERATOR_TIMEOUT, deleted).await;
    deleted.with_context(|| format!("the Sweep {name} is still being deleted; is an operator running?"))??;
    Ok(())
}

/// Works until stdin ends. `ours` is the Sweep as it was last applied or read.
async fn follow_in_cluster(args: &Args, client: &Client, ours: &mut Option<Sweep>) -> anyhow::Result<()> {
    let (mut lines, mut last, mut display) = (edits(), Progress::default(), super::progress::Display::new());
    if args.quiet {
        display.hide();
    }
    for edits in 0.. {
        let (manifests, data) = args.files.read_to_apply(client.default_namespace())?;
        let wanted = manifests.sweep.as_ref().context("the files hold no Sweep")?;
        let (namespace, name) = (&manifests.namespace, &*wanted.name);
        let sweeps = Api::<Sweep>::namespaced(client.clone(), namespace);
        if edits == 0
            && let Some(earlier) = sweeps.get_opt(name).await.context("cannot read the Sweep")?
        {
            // A Sweep that is made anew reuses the results of the last, and gives its failed tasks new attempts.
            if run_status(&earlier, Default::default()).over {
                delete(&sweeps, &earlier).await?;
            } else if earlier.spec != wanted.spec {
                bail!("another Sweep {name} is running in the namespace {namespace}; delete it, or give another name");
            }
        }
        let applied = apply::put_all(client, &manifests, data).await?.context("the files hold no Sweep")?;
        let version = |sweep: &Sweep| (sweep.uid(), sweep.metadata.generation);
        *ours = Some(applied.clone());
        let (since, mut line) = (tokio::time::Instant::now(), None);
        let mut last_heard = since;
        // The last read comes after the caller has read its results, and so shows that they were those of its own spec.
        loop {
            match sweeps.get_opt(name).await {
                Ok(Some(sweep)) if version(&sweep) == version(&applied) => {
                    last_heard = tokio::time::Instant::now();
                    if sweep.status.is_none() && since.elapsed() > OPERATOR_TIMEOUT {
                        *ours = None;
                        sweeps.delete(name, &DeleteParams::default()).await?;
                        bail!("no operator has seen the Sweep {name}; is one running for the namespace {namespace}?");
                    }
                    let status = run_status(&sweep, Default::default());
                    display.show_status(&status);
                    let failure = (status.over && status.phase != Phase::Succeeded).then_some(status.message);
                    let (namespace, tasks, search, ended) =
                        (namespace.clone(), status.tasks, status.search, status.over);
                    last.update(Progress { edits, namespace, tasks, search, ended, failure })?;
                    *ours = Some(sweep);
                }
                Ok(_) => {
                    *ours = None;
                    bail!("something else has edited or deleted the Sweep {name}");
                }
                Err(error) if line.is_some() || last_heard.elapsed() > OPERATOR_TIMEOUT => {
                    *ours = None;
                    return Err(error).context("cannot read the Sweep, which goes on; make the same call again");
                }
                Err(_) => {}
            }
            match line {
                Some(Some(())) => break,
                Some(None) => {
                    display.finish(&[]);
                    return Ok(());
                }
                None => line = tokio::time::timeout(POLL_INTERVAL, lines.recv()).await.ok(),
            }
        }
    }
    Ok(())
}

async fn with_operator(args: &Args) -> anyhow::Result<()> {
    let (client, mut signals, mut ours) = (args.cluster.connect().await?, Signals::new()?, None);
    let outcome = tokio::select! {
        outcome = follow_in_cluster(args, &client, &mut ours) => outcome,
        () = signals.next() => Err(anyhow::anyhow!("interrupted")),
    };
    if let Some(sweep) = ours.filter(|sweep| !run_status(sweep, Default::default()).over) {
        delete(&Api::namespaced(client, &sweep.namespace().unwrap_or_default()), &sweep).await?;
    }
    outcome
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let outcome = match &args.store {
        Some(location) => with_store(&args, location).await,
        None => with_operator(&args).await,
    };
    if let Err(error) = outcome {
        print_text(&format!("{}\n", json!({"error": describe(&error).trim_start_matches("error: ")})))?;
    }
    Ok(())
}
