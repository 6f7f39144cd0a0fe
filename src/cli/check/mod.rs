//! `sweepgrid check`. It is a Sweep of one task, so it takes the very path that real work will.

mod steps;

use std::time::Duration;

use anyhow::{Context, bail};
use kube::runtime::wait::await_condition;
use serde_json::json;
use steps::{Finding, QUEUED, is_of_a_machine, steps};

use super::output::{Style, aligned, report};
use super::session::{Purpose, Session};
use super::temporary_sweep::{Failed, PATIENCE, TemporarySweep};
use super::{BadInput, store_args};
use crate::api::{self, BackendPool, BackendPoolSpec, CHECK_ANNOTATION, SweepSpec};
use crate::engine::PoolView;
use crate::fault::Fault;
use crate::space::StepGraph;
use crate::status::Progress;
use crate::store::Store;

/// For a `kubernetes` pool that has no image of its own.
const SMALL_IMAGE: &str = "busybox:stable";
/// A pool's status follows its Sweep's within this time.
const STATUS_LAG: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// The BackendPool.
    pool: String,
    /// Run the job's task in this container image.
    #[arg(long)]
    image: Option<String>,
    /// How long to wait for the job.
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    timeout: Duration,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    place: store_args::Args,
}

fn duration(text: &str) -> Result<Duration, String> {
    api::Duration(text.into()).seconds().map(Duration::from_secs_f64)
}

impl Args {
    fn sweep(&self, pool: &BackendPoolSpec) -> anyhow::Result<SweepSpec> {
        let imageless = pool.kubernetes.as_ref().is_some_and(|kubernetes| kubernetes.image.is_none());
        let image = self.image.as_deref().or(imageless.then_some(SMALL_IMAGE));
        let spec = serde_json::from_value(json!({
            "parameters": [{"name": "check", "values": [fastrand::u32(..)]}],
            "task": {"script": "true", "expectedDuration": "0.1s", "retries": 0, "image": image},
            "pools": [self.pool], "placement": {"tasksPerJob": 1}, "onDelete": "DeleteResults",
        }))?;
        StepGraph::check(&spec).map_err(|invalid| BadInput(invalid.to_string()))?;
        Ok(spec)
    }

    fn name(&self) -> String {
        format!("check-{:.200}", self.pool).trim_end_matches(['-', '.']).into()
    }

    fn late(&self, connected: bool, waiting: Option<String>) -> Finding {
        let why = waiting.map(|why| format!(" ({why})")).unwrap_or_default();
        let time = api::Duration::from_seconds(self.timeout.as_secs_f64());
        let (reason, what) = if connected { (QUEUED, "no job ran") } else { ("Unreachable", "the site was not ready") };
        (reason.into(), format!("{what} within {time}{why}; if it is only slow, give a longer --timeout"))
    }
}

/// With no fault at the pool, either the Sweep does not fit it or its task has failed.
fn otherwise(Failed { why, unplaced }: Failed) -> Finding {
    (if unplaced { "Unfit".into() } else { String::new() }, why)
}

fn found(view: &PoolView, own: bool) -> Option<Finding> {
    let finding = |fault: &Fault| (format!("{:?}", fault.kind), fault.message.clone());
    view.sites.iter().find_map(|(_, fault)| fault.as_ref()).or(view.fault.as_ref().filter(|_| own)).map(finding)
}

async fn offline(args: &Args) -> anyhow::Result<(BackendPoolSpec, Option<Finding>)> {
    let ((manifests, pool), name) = (args.place.files(None).read_pool(&args.pool)?, args.pool.as_str().into());
    let (spec, store) = (args.sweep(&pool.spec)?, Store::create(&args.place.store.clone().unwrap_or_default()).await?);
    let mut session = Session::start(&store, args.name().into(), &manifests).await?;
    session.apply(spec, Purpose::Check);
    let ended = tokio::time::timeout(args.timeout, session.work()).await;
    let view = session.snapshot().pools.get(&name).map(|pool| pool.view.clone()).context("the pool is gone")?;
    session.end(false).await?;
    let finding = match ended {
        Err(_) => found(&view, true).or_else(|| Some(args.late(view.connected, view.wait_reason))),
        Ok(ended) => {
            let (sweep, failure) = ended.context("interrupted")?;
            let task = sweep
                .failures
                .first()
                .map(|failure| format!("its task {}: {}", failure.message, failure.stderr.trim()));
            let unplaced = task.is_none() && matches!(sweep.progress, Progress::Waiting(_));
            found(&view, failure.is_some()).or(task.or(failure).map(|why| otherwise(Failed { why, unplaced })))
        }
    };
    Ok((pool.spec, finding))
}

fn ready(pool: Option<&BackendPool>) -> Option<(bool, Finding)> {
    let ready = pool?.status.as_ref()?.conditions.iter().find(|condition| condition.type_ == "Ready")?;
    Some((ready.status == "True", (ready.reason.clone(), ready.message.clone())))
}

async fn in_cluster(args: &Args) -> anyhow::Result<(BackendPoolSpec, Option<Finding>)> {
    let (temporary_sweep, pool) = TemporarySweep::new(args.place.connect().await?, &args.pool, args.name()).await?;
    let wait = async |limit, test: &(dyn Fn(&(bool, Finding)) -> bool + Sync)| {
        let shown = await_condition(temporary_sweep.pools.clone(), &args.pool, |pool: Option<&BackendPool>| {
            ready(pool).is_some_and(|ready| test(&ready))
        });
        ready(tokio::time::timeout(limit, shown).await.ok()?.ok()?.as_ref())
    };
    let work = async {
        let Ok(outcome) = tokio::time::timeout(args.timeout, temporary_sweep.outcome(Some(1))).await else {
            let pool = temporary_sweep.pools.get(&args.pool).await?;
            let connected = ready(Some(&pool)).is_some_and(|(_, (reason, _))| reason != "Connecting");
            return Ok(Some(args.late(connected, pool.status.and_then(|status| status.wait_reason))));
        };
        Ok(match outcome? {
            // A pool of hosts works, though some of them do not.
            Ok(()) => wait(PATIENCE, &|(_, (reason, _))| reason != "Connecting")
                .await
                .filter(|(_, (reason, _))| pool.spec.hosts.is_some() && is_of_a_machine(reason))
                .map(|(_, finding)| finding),
            Err(failed) => {
                let same = |(_, (_, message)): &(bool, Finding)| {
                    failed.why.contains(&message[..message.floor_char_boundary(100)])
                };
                Some(wait(STATUS_LAG, &same).await.map_or_else(|| otherwise(failed), |(_, finding)| finding))
            }
        })
    };
    let finding = temporary_sweep.run(args.sweep(&pool.spec)?, CHECK_ANNOTATION, work).await?;
    Ok((pool.spec, finding))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    stderr_line!("This submits one short job to pool {}, and removes it.", args.pool);
    let (pool, finding) = if args.place.is_offline() { offline(&args).await } else { in_cluster(&args).await }?;
    let steps = steps(&pool, finding.as_ref());
    let table = aligned(["STEP", "RESULT"], steps.iter().map(|step| [step.step.into(), step.result.into()]));
    report(args.output, &json!({"pool": args.pool, "ok": finding.is_none(), "steps": steps}), &table)?;
    match steps.iter().find_map(|step| Some((step.step, step.message.as_ref()?, step.remedy?))) {
        Some((step, message, remedy)) => bail!("{step}: {message}\n{remedy}"),
        None => Ok(()),
    }
}
