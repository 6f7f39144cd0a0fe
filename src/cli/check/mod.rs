//! `sweepgrid check`. A check is a Sweep of one task, so it goes through the same code as real work.

mod job;
mod steps;

use std::time::Duration;

use anyhow::{Context, bail};
use kube::runtime::wait::await_condition;
use serde_json::json;
use steps::{Finding, QUEUED, is_machine_fault, steps};

use super::output::{Style, aligned, report};
use super::session::{Purpose, Session};
use super::temporary_sweep::{Failed, OPERATOR_TIMEOUT, TemporarySweep};
use super::{BadInput, store_args};
use crate::api::{self, BackendPool, BackendPoolSpec, CHECK_ANNOTATION, SweepSpec};
use crate::engine::PoolView;
use crate::space::StepGraph;
use crate::status::Progress;
use crate::store::Store;

/// A pool's status follows its Sweep's within this time.
const STATUS_LAG: Duration = Duration::from_secs(8);

#[derive(clap::Args)]
pub struct Args {
    /// The name of the BackendPool.
    pool: String,
    /// Run the job's task in this container image.
    #[arg(long)]
    image: Option<String>,
    /// How long to wait for the job.
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    timeout: Duration,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

fn duration(text: &str) -> Result<Duration, String> {
    api::Duration(text.into()).seconds().map(Duration::from_secs_f64)
}

impl Args {
    fn sweep(&self, pool: &BackendPoolSpec, given: &[SweepSpec]) -> anyhow::Result<SweepSpec> {
        let spec = serde_json::from_value(job::spec(&self.pool, pool, given, self.image.as_deref()))?;
        StepGraph::check(&spec).map_err(|invalid| BadInput(invalid.to_string()))?;
        Ok(spec)
    }

    fn name(&self) -> String {
        format!("check-{:.200}", self.pool).trim_end_matches(['-', '.']).into()
    }

    /// Describes a check that has run out of time.
    fn late(&self, connected: bool, waiting: Option<String>) -> Finding {
        let why = waiting.map(|why| format!(" ({why})")).unwrap_or_default();
        let time = api::Duration::from_seconds(self.timeout.as_secs_f64());
        let (reason, what) = if connected { (QUEUED, "no job ran") } else { ("Unreachable", "the site was not ready") };
        let message = format!("{what} within {time}{why}; if it is only slow, give a longer --timeout");
        Finding { reason: reason.into(), message }
    }
}

/// Describes a failure when the pool has no fault: either the Sweep does not fit the pool, or its task has failed.
fn sweep_finding(Failed { why, unplaced }: Failed) -> Finding {
    Finding { reason: if unplaced { "Unfit".into() } else { String::new() }, message: why }
}

/// Returns the first fault of a pool's sites, or else, with `include_pool`, the fault of the pool itself.
fn pool_finding(view: &PoolView, include_pool: bool) -> Option<Finding> {
    let site_fault = view.sites.iter().find_map(|(_, fault)| fault.as_ref());
    let fault = site_fault.or(view.fault.as_ref().filter(|_| include_pool))?;
    Some(Finding { reason: format!("{:?}", fault.kind), message: fault.message.clone() })
}

async fn offline(args: &Args) -> anyhow::Result<(BackendPoolSpec, Option<Finding>)> {
    let (manifests, pool) = args.store_args.files(None).read_pool(&args.pool)?;
    let name = args.pool.as_str().into();
    if manifests.sweep.is_empty() {
        stderr_line!(
            "It is shaped as for tasks that ask for memory. To try your own tasks' needs, add their Sweep with -f."
        );
    }
    let spec = args.sweep(&pool.spec, &manifests.sweep)?;
    let store = Store::create(&args.store_args.store.clone().unwrap_or_default()).await?;
    let mut session = Session::start(&store, args.name().into(), &manifests).await?;
    session.apply(spec, Purpose::Check);
    let ended = tokio::time::timeout(args.timeout, session.work()).await;
    let view = session.snapshot().pools.get(&name).map(|pool| pool.view.clone()).context("the pool is gone")?;
    session.end(false).await?;
    let finding = match ended {
        Err(_) => pool_finding(&view, true).or_else(|| Some(args.late(view.connected, view.wait_reason))),
        Ok(ended) => {
            let (sweep, failure) = ended.context("interrupted")?;
            let task = sweep
                .failures
                .first()
                .map(|failure| format!("its task {}: {}", failure.message, failure.stderr.trim()));
            let unplaced = task.is_none() && matches!(sweep.progress, Progress::Waiting(_));
            pool_finding(&view, failure.is_some()).or_else(|| {
                let why = task.or(failure)?;
                Some(sweep_finding(Failed { why, unplaced }))
            })
        }
    };
    Ok((pool.spec, finding))
}

/// Returns the reason and the message of a pool's `Ready` condition, whether or not the pool is ready.
fn readiness(pool: Option<&BackendPool>) -> Option<Finding> {
    let ready = pool?.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == "Ready")?;
    Some(Finding { reason: ready.reason.clone(), message: ready.message.clone() })
}

async fn in_cluster(args: &Args) -> anyhow::Result<(BackendPoolSpec, Option<Finding>)> {
    let (temporary_sweep, pool) =
        TemporarySweep::new(args.store_args.connect().await?, &args.pool, args.name()).await?;
    // Waits until the pool's `Ready` condition passes a test, and gives `None` if it does not within the limit.
    let wait_for_pool = async |limit, test: &(dyn Fn(&Finding) -> bool + Sync)| {
        let passed = await_condition(temporary_sweep.pools.clone(), &args.pool, |pool: Option<&BackendPool>| {
            readiness(pool).is_some_and(|ready| test(&ready))
        });
        let pool = tokio::time::timeout(limit, passed).await.ok()?.ok()?;
        readiness(pool.as_ref())
    };
    let work = async {
        let Ok(outcome) = tokio::time::timeout(args.timeout, temporary_sweep.outcome(Some(1))).await else {
            let pool = temporary_sweep.pools.get(&args.pool).await?;
            let connected = readiness(Some(&pool)).is_some_and(|ready| ready.reason != "Connecting");
            return Ok(Some(args.late(connected, pool.status.and_then(|status| status.wait_reason))));
        };
        Ok(match outcome? {
            Ok(()) => {
                // A `hosts` pool can run the task even though some of its hosts have faults.
                let ready = wait_for_pool(OPERATOR_TIMEOUT, &|ready| ready.reason != "Connecting").await;
                ready.filter(|ready| pool.spec.hosts.is_some() && is_machine_fault(&ready.reason))
            }
            Err(failed) => {
                // If the Sweep's message quotes the pool's, then the pool's reason tells which step failed.
                let is_quoted = |Finding { message, .. }: &Finding| {
                    failed.why.contains(&message[..message.floor_char_boundary(100)])
                };
                let ready = wait_for_pool(STATUS_LAG, &is_quoted).await;
                Some(ready.unwrap_or_else(|| sweep_finding(failed)))
            }
        })
    };
    let spec = args.sweep(&pool.spec, &[])?;
    // The operator would otherwise judge the Sweep by the pool as it was before its last edit.
    let is_seen = |now: Option<&BackendPool>| {
        now.is_none_or(|now| now.status.as_ref().is_some_and(|it| it.observed_generation >= pool.metadata.generation))
    };
    tokio::time::timeout(OPERATOR_TIMEOUT, await_condition(temporary_sweep.pools.clone(), &args.pool, is_seen))
        .await
        .context("no operator has seen the pool; is an operator running?")??;
    let finding = temporary_sweep.run(spec, CHECK_ANNOTATION, work).await?;
    Ok((pool.spec, finding))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    stderr_line!("This submits one short job to pool {}, and removes it.", args.pool);
    let (pool, finding) = if args.store_args.is_offline() { offline(&args).await } else { in_cluster(&args).await }?;
    let steps = steps(&pool, finding.as_ref());
    let table = aligned(["STEP", "RESULT"], steps.iter().map(|step| [step.step.into(), step.result.into()]));
    report(args.output, &json!({"pool": args.pool, "ok": finding.is_none(), "steps": steps}), &table)?;
    match steps.iter().find_map(|step| Some((step.step, step.message.as_ref()?, step.remedy?))) {
        Some((step, message, remedy)) => bail!("{step}: {message}\n{remedy}"),
        None => Ok(()),
    }
}
