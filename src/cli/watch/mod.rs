//! `sweepgrid watch`.

mod frame;
mod screen;

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};
use screen::Screen;
use serde_json::json;

use super::output::{Style, print_json};
use super::store_args;
use crate::api::{BackendPool, Phase, Sweep, WorkerCounts};
use crate::dispatch::{RunStatus, retry_request};
use crate::time::Time;

/// As often as a status changes.
const LOOK_EVERY: Duration = Duration::from_secs(1);
/// For a `run` that was started at the same moment.
const START: Duration = Duration::from_secs(5);
const LISTING: Duration = Duration::from_secs(5);
/// For so long the API server may fail to answer, or a `run` to show that it lives.
const SILENCE: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// With json, progress goes to stderr, and stdout gets how the Sweep ended.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    place: store_args::Args,
}

fn has_ended(phase: Phase) -> bool {
    matches!(phase, Phase::Succeeded | Phase::Failed | Phase::Invalid)
}

fn run_status(sweep: &Sweep, workers: BTreeMap<String, WorkerCounts>) -> RunStatus {
    let status = sweep.status.clone().unwrap_or_default();
    let retry = retry_request(sweep);
    // The end of an earlier spec is not the end of this one.
    let current = status.observed_generation == sweep.metadata.generation && status.observed_retry == retry;
    let ready = status.conditions.iter().find(|condition| condition.type_ == "Ready");
    let (phase, message) = match status.phase.zip(ready).filter(|_| current) {
        Some((phase @ (Phase::Running | Phase::Succeeded), _)) => (phase, String::new()),
        Some((phase, ready)) => (phase, ready.message.clone()),
        None => (Phase::Pending, "waiting for the operator".into()),
    };
    RunStatus {
        phase,
        message,
        tasks: status.tasks.unwrap_or_default(),
        steps: status.steps,
        pools: status.pools,
        workers,
        failures: if current { status.failures } else { Vec::new() },
        finish: status.estimated_completion_time.map(|time| Time::from_secs(time.0.as_second() as f64)),
        over: has_ended(phase),
        beat: 0,
    }
}

/// Whoever cannot list the pools sees no workers.
async fn workers(pools: &Api<BackendPool>) -> BTreeMap<String, WorkerCounts> {
    let listed = tokio::time::timeout(LISTING, pools.list(&ListParams::default())).await;
    let pools = listed.into_iter().flatten().flatten();
    pools.filter_map(|pool| Some((pool.name_any(), pool.status?.workers?))).collect()
}

/// It asks again and again, since an open watch would outlast the right to read the Sweep.
async fn in_cluster(Args { name, output, place }: Args) -> anyhow::Result<RunStatus> {
    let (sweeps, mut sweep) = place.in_cluster(name).await?;
    let pools = Api::namespaced(Client::from(sweeps.clone()), &sweep.namespace().unwrap_or_default());
    let (name, mut heard) = (sweep.name_any(), Instant::now());
    let mut screen = Screen::new(&name, output);
    loop {
        let run_status = run_status(&sweep, workers(&pools).await);
        screen.show(&run_status);
        if run_status.over {
            return Ok(run_status);
        }
        tokio::time::sleep(LOOK_EVERY).await;
        match tokio::time::timeout(SILENCE, sweeps.get_opt(&name)).await.context("the API server does not answer")? {
            Ok(Some(now)) if now.uid() == sweep.uid() => (sweep, heard) = (now, Instant::now()),
            Ok(_) => bail!("Sweep {name} was deleted"),
            Err(kube::Error::Api(status)) if status.code < 500 => bail!("cannot read the Sweep: {}", status.message),
            Err(error) if heard.elapsed() > SILENCE => return Err(error).context("cannot read the Sweep"),
            Err(_) => {}
        }
    }
}

async fn in_store(Args { name, output, place }: Args) -> anyhow::Result<RunStatus> {
    let stored = place.in_store(name).await?;
    let (store, sweep) = (stored.store.namespace(&stored.namespace), &stored.name);
    let (mut screen, mut beat, mut heard) = (Screen::new(sweep, output), None, Instant::now());
    // A `run` that was started together with us has yet to remove the last one's.
    if store.run_status::<RunStatus>(sweep).await?.is_some_and(|run_status| run_status.over) {
        tokio::time::sleep(2 * LOOK_EVERY).await;
    }
    loop {
        match store.run_status::<RunStatus>(sweep).await? {
            Some(run_status) if beat.replace(run_status.beat) != Some(run_status.beat) => {
                heard = Instant::now();
                screen.show(&run_status);
                if run_status.over {
                    return Ok(run_status);
                }
            }
            Some(_) if heard.elapsed() > SILENCE => bail!("its run seems to have been killed; run it again to resume"),
            None if heard.elapsed() > START && store.definition(sweep).await?.is_none() => bail!(stored.missing()),
            None if heard.elapsed() > SILENCE => {
                bail!("no run has worked on Sweep {sweep} in this store; an operator's Sweep is watched in its cluster")
            }
            _ => {}
        }
        tokio::time::sleep(LOOK_EVERY / 4).await;
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let output = args.output;
    let RunStatus { phase, message, tasks, steps, pools, failures, .. } =
        if args.place.is_offline() { in_store(args).await } else { in_cluster(args).await }?;
    if output == Style::Json {
        print_json(&json!({
            "phase": phase, "message": message, "tasks": tasks, "steps": steps, "pools": pools, "failures": failures,
        }))?;
    }
    match phase {
        Phase::Succeeded => Ok(()),
        _ if has_ended(phase) || !message.is_empty() => bail!(message),
        _ => bail!("its run was interrupted; run it again to resume"),
    }
}
