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

use super::output::{Style, print_json, words};
use super::store_args;
use crate::api::{BackendPool, Phase, Sweep, WorkerCounts};
use crate::dispatch::{RunStatus, retry_request};
use crate::time::Time;

/// The time between two reads of the status, which changes no more often than this.
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// How long to wait for the Sweep to appear in the store, in case its `run` was started at the same moment.
const START_TIMEOUT: Duration = Duration::from_secs(5);
/// How long to wait for the list of pools.
const LIST_TIMEOUT: Duration = Duration::from_secs(5);
/// For how long the API server may fail to answer, or a `run` may fail to update its status.
const SILENCE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// With json, progress goes to stderr, and stdout gets how the Sweep ended.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

fn has_ended(phase: Phase) -> bool {
    matches!(phase, Phase::Succeeded | Phase::Failed | Phase::Invalid)
}

pub(super) fn run_status(sweep: &Sweep, workers: BTreeMap<String, WorkerCounts>) -> RunStatus {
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
        search: status.search,
        steps: status.steps,
        pools: status.pools,
        workers,
        failures: if current { status.failures } else { Vec::new() },
        finish: status.estimated_completion_time.map(|time| Time::from_secs(time.0.as_second() as f64)),
        deadline: status.deadline.map(|time| Time::from_secs(time.0.as_second() as f64)),
        spending: status.spending,
        over: has_ended(phase),
        beat: 0,
    }
}

/// Returns the counts of each pool's workers, or nothing if the pools cannot be listed.
async fn workers(pools: &Api<BackendPool>) -> BTreeMap<String, WorkerCounts> {
    let listed = tokio::time::timeout(LIST_TIMEOUT, pools.list(&ListParams::default())).await;
    let Ok(Ok(pools)) = listed else { return BTreeMap::new() };
    pools.into_iter().filter_map(|pool| Some((pool.name_any(), pool.status?.workers?))).collect()
}

/// Polls the Sweep until it ends. A Kubernetes watch is not used, since it would outlast the right to read the Sweep.
async fn in_cluster(Args { name, output, store_args }: Args) -> anyhow::Result<RunStatus> {
    let (sweeps, mut sweep) = store_args.in_cluster(name).await?;
    let pools = Api::namespaced(Client::from(sweeps.clone()), &sweep.namespace().unwrap_or_default());
    let name = sweep.name_any();
    let mut last_heard = Instant::now();
    let mut screen = Screen::new(&name, output);
    loop {
        let run_status = run_status(&sweep, workers(&pools).await);
        screen.show(&run_status);
        if run_status.over {
            return Ok(run_status);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        match tokio::time::timeout(SILENCE_TIMEOUT, sweeps.get_opt(&name))
            .await
            .context("the API server does not answer")?
        {
            Ok(Some(latest)) if latest.uid() == sweep.uid() => {
                sweep = latest;
                last_heard = Instant::now();
            }
            Ok(_) => bail!("Sweep {name} was deleted"),
            Err(kube::Error::Api(status)) if status.code < 500 => bail!("cannot read the Sweep: {}", status.message),
            Err(error) if last_heard.elapsed() > SILENCE_TIMEOUT => return Err(error).context("cannot read the Sweep"),
            Err(_) => {}
        }
    }
}

async fn in_store(Args { name, output, store_args }: Args) -> anyhow::Result<RunStatus> {
    let stored = store_args.in_store(name).await?;
    let store = stored.store.namespace(&stored.namespace);
    let sweep = &stored.name;
    let mut screen = Screen::new(sweep, output);
    let mut last_beat = None;
    let mut last_heard = Instant::now();
    // A `run` that was started together with this command may not have removed the previous run's status yet.
    if store.run_status::<RunStatus>(sweep).await?.is_some_and(|run_status| run_status.over) {
        tokio::time::sleep(2 * POLL_INTERVAL).await;
    }
    loop {
        match store.run_status::<RunStatus>(sweep).await? {
            Some(run_status) if last_beat != Some(run_status.beat) => {
                last_beat = Some(run_status.beat);
                last_heard = Instant::now();
                screen.show(&run_status);
                if run_status.over {
                    return Ok(run_status);
                }
            }
            Some(_) if last_heard.elapsed() > SILENCE_TIMEOUT => {
                bail!("the `sweepgrid run` of this Sweep seems to have been killed; run it again to resume")
            }
            None if last_heard.elapsed() > START_TIMEOUT && store.definition(sweep).await?.is_none() => {
                bail!(stored.missing())
            }
            None if last_heard.elapsed() > SILENCE_TIMEOUT => {
                bail!(
                    "no `sweepgrid run` has worked on Sweep {sweep} in this store; to watch an operator's Sweep, \
                       leave out --store and -f"
                )
            }
            _ => {}
        }
        tokio::time::sleep(POLL_INTERVAL / 4).await;
    }
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let output = args.output;
    let given: Vec<_> = args.name.iter().cloned().chain(args.store_args.flags()).collect();
    let RunStatus { phase, message, tasks, search, steps, pools, failures, .. } =
        if args.store_args.is_offline() { in_store(args).await } else { in_cluster(args).await }?;
    words::failures(&failures, &given.join(" ")).iter().for_each(|line| stderr_line!("{line}"));
    if output == Style::Json {
        print_json(&json!({
            "phase": phase, "message": message, "tasks": tasks, "steps": steps, "pools": pools, "failures": failures,
            "search": search,
        }))?;
    }
    match phase {
        Phase::Succeeded => Ok(()),
        _ if has_ended(phase) || !message.is_empty() => bail!(message),
        _ => bail!("the `sweepgrid run` of this Sweep has detached or was interrupted; run it again to resume"),
    }
}
