//! `sweepgrid simulate`.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::bail;
use encoding_rs::Encoding;
use serde_json::json;

use super::manifest::{self, Manifests};
use super::output::{Style, aligned, report, time};
use super::{BadInput, job_log};
use crate::cloud::Allowed;
use crate::model::LoggedJob;
use crate::names::PoolName;
use crate::sim::{Bill, Contest, Given, RIVALS, RunTime, Scenario, Seconds, Work};
use crate::space::sheet::encoding_named;
use crate::space::{Plan, StepGraph};
use crate::status::Progress;

#[derive(clap::Args)]
pub struct Args {
    /// Beside the Sweep and its pools, the files may hold a World, which says what the pools are really like.
    #[command(flatten)]
    files: manifest::Args,
    /// The SWF log from which a World's pools replay other users' jobs.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// The encoding of a log that is neither UTF-8 nor marked by a BOM, such as windows-1252.
    #[arg(long, value_name = "NAME", value_parser = encoding_named, requires = "log")]
    encoding: Option<&'static Encoding>,
    /// Decides all that is left to chance.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also run the rival rules, each with its best settings.
    #[arg(long)]
    compare: bool,
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
}

pub(super) fn scenario<S>(manifests: &Manifests<S>, work: Work, log: &[LoggedJob]) -> Result<Scenario, BadInput> {
    let given = |(name, pool): (&PoolName, &crate::api::BackendPool)| {
        let settings = crate::backend::check(name, &pool.spec, Allowed::ALL)?;
        let suspended = pool.spec.suspend == Some(true);
        Ok(Given {
            name: name.clone(),
            params: settings.params,
            suspended,
            calls_per_minute: settings.calls_per_minute,
        })
    };
    let pools = manifests.pools.iter().map(given).collect::<Result<_, _>>();
    let scenario = pools.and_then(|pools| Scenario::new(pools, manifests.world.clone().unwrap_or_default(), work, log));
    scenario.map_err(|invalid| BadInput(format!("World: {invalid}")))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let mut manifests = args.files.read()?;
    super::run::settle_pools(&mut manifests, "/".into())?;
    let plan = Arc::new(StepGraph::new(&manifests.sweep.spec, &manifests.inputs())?);
    if let Some(step) = plan.steps.iter().find(|step| step.unread) {
        bail!(BadInput(format!(
            "step {} writes a table, and nothing is really run here; give the table as csv",
            step.name
        )));
    } else if plan.plans().flat_map(|plan| &plan.needs).any(|need| need.tolerant)
        && manifests.world.iter().any(|world| world.failures.is_some())
    {
        bail!(BadInput("World: spec.failures: cannot be simulated together with tolerateFailures; remove one".into()));
    }
    let work = |plan: &Arc<Plan>| {
        let hinted = plan.policy.expected.map(|expected| RunTime { median: Seconds(expected.as_secs()), sigma: None });
        let unknown = "no run time is given; set the Sweep's spec.task.expectedDuration, or a World's spec.runTime";
        let run_time = manifests.world.as_ref().and_then(|world| world.run_time).or(hinted);
        run_time.map(|run_time| Work::Drawn { tasks: plan.tasks.count(), run_time }).ok_or(BadInput(unknown.into()))
    };
    let work = Work::Steps(plan.plans().map(work).collect::<Result<_, _>>()?);
    if args.log.is_some()
        && manifests.world.iter().flat_map(|world| world.pools.values()).all(|site| site.replay.is_none())
    {
        bail!(BadInput("--log: no pool replays it; add `replay` to a pool of the World".into()));
    }
    let log = args.log.as_deref().map(|log| job_log::read(log, args.encoding)).transpose()?.unwrap_or_default();
    let mut scenario = scenario(&manifests, work, &log)?;
    scenario.pools.retain(|pool| {
        plan.plans().any(|plan| plan.policy.selects(&pool.name, pool.params.explicit_only)) && !pool.suspended
    });
    if scenario.pools.is_empty() {
        bail!(BadInput("every pool is suspended or explicitOnly; name one in spec.pools".into()));
    }

    if args.compare && (plan.steps.len() > 1 || scenario.pools.iter().any(|pool| pool.vms.is_some())) {
        bail!(BadInput("--compare: the rival rules know neither steps nor workers; leave those out".into()));
    }

    let contest = Contest::new(&scenario, [args.seed].into_iter());
    let summary = contest.cold(&plan).remove(0);
    let (view, last) = (&summary.sweeps[0].view, summary.sweeps[0].last);
    let pools = scenario.pools.iter().zip(&summary.usage).map(|(pool, (jobs, _, cpus))| {
        let share = view.pools.iter().find(|share| share.name == *pool.name).cloned().unwrap_or_default();
        (share, *jobs, *cpus)
    });
    let pools: Vec<_> = pools.collect();
    let rivals: Vec<_> = args.compare.then(|| RIVALS.into_iter().zip(contest.rivals())).into_iter().flatten().collect();

    let mut text = aligned(
        ["POOL", "TASKS", "JOBS", "MOST CPUS", "WHY"],
        pools.iter().map(|(share, jobs, cpus)| {
            [
                share.name.clone(),
                share.succeeded.to_string(),
                jobs.to_string(),
                cpus.to_string(),
                share.reason.clone().unwrap_or_default(),
            ]
        }),
    );
    text += &format!(
        "\n{} of {} tasks succeeded, in {} attempts.\n\n",
        view.tasks.succeeded, view.tasks.total, summary.truth.starts
    );
    let bills = scenario.pools.iter().zip(&summary.bills).filter(|(pool, _)| pool.vms.is_some());
    for (pool, bill) in bills.clone() {
        let Bill { launches, most_at_once, hours, .. } = bill;
        text += &format!(
            "Pool {} started {launches} VMs, at most {most_at_once} at once, for {hours:.2} hours.\n\n",
            pool.name
        );
    }
    let times =
        [("sweepgrid", last)].into_iter().chain(rivals.iter().map(|(name, setting)| (*name, setting.finished())));
    // The bound is on doing all of the work.
    let bound = (view.tasks.succeeded == view.tasks.total).then(|| contest.bound());
    let times = times.chain(bound.map(|bound| ("lower bound", Some(bound))));
    text +=
        &aligned(["RULE", "LAST RESULT"], times.map(|(name, last)| [name.into(), last.map_or("never".into(), time)]));
    let json = json!({
        "seconds": last,
        "lowerBoundSeconds": bound,
        "tasks": view.tasks,
        "attempts": summary.truth.starts,
        "pools": pools.iter().map(|(share, jobs, cpus)| json!({"name": share.name, "tasks": share.succeeded, "jobs": jobs, "mostCpus": cpus})).collect::<Vec<_>>(),
        "workers": bills.map(|(pool, bill)| json!({"pool": pool.name, "started": bill.launches, "most": bill.most_at_once, "hours": bill.hours})).collect::<Vec<_>>(),
        "rivals": rivals.iter().map(|(name, setting)| json!({"name": name, "seconds": setting.finished()})).collect::<Vec<_>>(),
    });
    report(args.output, &json, &text)?;
    match &view.progress {
        Progress::Ended => Ok(()),
        Progress::Stopped(why) => bail!("the Sweep stops, since {why}"),
        Progress::Waiting(why) => bail!("no pool can run the Sweep: {why}"),
        _ => bail!("the Sweep does not end within 60 days"),
    }
}
