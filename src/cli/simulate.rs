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
use crate::sim::{Bill, Contest, Effect, Given, RIVALS, RunTime, Scenario, Seconds, Work};
use crate::space::sheet::encoding_named;
use crate::space::{Deadline, Invalid, Plan, StepGraph};
use crate::status::{Progress, to_digits};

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
    /// The seed of the simulation's random numbers.
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Also simulate the rival placement rules, such as round robin, each with its best settings.
    #[arg(long)]
    compare: bool,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
}

/// Builds the simulator's scenario from the pools and the World of the manifests.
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
    scenario.map_err(bad_world)
}

fn bad_world(invalid: Invalid) -> BadInput {
    BadInput(format!("World: {invalid}"))
}

fn effects(manifests: &Manifests) -> &[Effect] {
    manifests.world.as_ref().map_or(&[], |world| &world.run_time_follows)
}

/// Whether any pool of the manifests' World replays a log of other users' jobs.
pub(super) fn replays_log<S>(manifests: &Manifests<S>) -> bool {
    manifests.world.iter().flat_map(|world| world.pools.values()).any(|site| site.replay.is_some())
}

/// Refuses a Sweep that the simulator cannot run.
fn check_supported(graph: &StepGraph, manifests: &Manifests) -> Result<(), BadInput> {
    if let Some(step) = graph.steps.iter().find(|step| step.unread) {
        return Err(BadInput(format!(
            "step {} writes a table, but a simulation runs no command; give the table as csv",
            step.name
        )));
    }
    let parameters: Vec<_> = graph.plans().flat_map(|plan| &plan.space.names).map(String::as_str).collect();
    Work::check_effects(effects(manifests), &parameters).map_err(bad_world)?;
    if graph.plans().any(|plan| matches!(plan.policy.terms.deadline, Some(Deadline::At(_)))) {
        return Err(BadInput("spec.placement.deadline: a simulation has no date; give a duration, such as 6h".into()));
    }
    let tolerates_failures = graph.plans().flat_map(|plan| &plan.needs).any(|need| need.tolerant);
    if tolerates_failures && manifests.world.as_ref().is_some_and(|world| world.failures.is_some()) {
        return Err(BadInput(
            "World: spec.failures: cannot be simulated together with tolerateFailures; remove one".into(),
        ));
    }
    Ok(())
}

/// Returns the number of a step's tasks and their run time. The World's run time overrides the Sweep's own estimate.
fn step_work(plan: &Plan, manifests: &Manifests) -> Result<Work, BadInput> {
    let hinted = plan.policy.expected.map(|expected| RunTime { median: Seconds(expected.as_secs()), sigma: None });
    let Some(run_time) = manifests.world.as_ref().and_then(|world| world.run_time).or(hinted) else {
        let unknown = "no run time is given; set the Sweep's spec.task.expectedDuration, or a World's spec.runTime";
        return Err(BadInput(unknown.into()));
    };
    Work::of_points(&plan.space, run_time, effects(manifests)).map_err(bad_world)
}

/// Reads the manifests and the log. The scenario has only the pools that the Sweep can use.
fn prepare(args: &Args) -> anyhow::Result<(Arc<StepGraph>, Scenario)> {
    let mut manifests = args.files.read()?;
    super::run::settle_pools(&mut manifests, "/".into())?;
    let graph = Arc::new(StepGraph::new(&manifests.sweep.spec, &manifests.inputs())?);
    check_supported(&graph, &manifests)?;
    let work = Work::Steps(graph.plans().map(|plan| step_work(plan, &manifests)).collect::<Result<_, _>>()?);
    if args.log.is_some() && !replays_log(&manifests) {
        bail!(BadInput("--log: no pool replays it; add `replay` to a pool of the World".into()));
    }
    let log = match &args.log {
        Some(path) => job_log::read(path, args.encoding)?,
        None => Vec::new(),
    };
    let mut scenario = scenario(&manifests, work, &log)?;
    scenario.pools.retain(|pool| {
        graph.plans().any(|plan| plan.policy.selects(&pool.name, pool.params.explicit_only)) && !pool.suspended
    });
    if scenario.pools.is_empty() {
        bail!(BadInput("every pool is suspended or explicitOnly; name one in spec.pools".into()));
    }
    if args.compare && (graph.steps.len() > 1 || scenario.pools.iter().any(|pool| pool.vms.is_some())) {
        bail!(BadInput("--compare: the rival rules cannot simulate steps or workers; leave those out".into()));
    }
    Ok((graph, scenario))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let (graph, scenario) = prepare(args)?;
    let contest = Contest::new(&scenario, [args.seed].into_iter());
    let summary = contest.cold(&graph).remove(0);
    let view = &summary.sweeps[0].view;
    let last = summary.sweeps[0].last;
    let pools = scenario.pools.iter().zip(&summary.usage).map(|(pool, (jobs, _, cpus))| {
        let share = view.pools.iter().find(|share| share.name == *pool.name).cloned().unwrap_or_default();
        (share, *jobs, *cpus)
    });
    let pools: Vec<_> = pools.collect();
    let rivals: Vec<_> = if args.compare { RIVALS.into_iter().zip(contest.rivals()).collect() } else { Vec::new() };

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
        view.tasks.with_result(),
        view.tasks.total,
        summary.truth.starts
    );
    let bills = scenario.pools.iter().zip(&summary.bills).filter(|(pool, _)| pool.vms.is_some());
    for (pool, bill) in bills.clone() {
        let Bill { launches, most_at_once, hours, .. } = bill;
        text += &format!(
            "Pool {} started {launches} VMs, at most {most_at_once} at once, for {hours:.2} hours.\n\n",
            pool.name
        );
    }
    if view.spending.is_some() {
        text += &format!("The pools with a price charged {}.\n\n", to_digits(summary.cost, 3));
    }
    let times =
        [("sweepgrid", last)].into_iter().chain(rivals.iter().map(|(name, setting)| (*name, setting.finished())));
    // The lower bound is for doing all of the work, so it says nothing about a run in which tasks failed.
    let bound = (view.tasks.with_result() == view.tasks.total).then(|| contest.bound());
    let times = times.chain(bound.map(|bound| ("lower bound", Some(bound))));
    text +=
        &aligned(["RULE", "LAST RESULT"], times.map(|(name, last)| [name.into(), last.map_or("never".into(), time)]));
    let pools_json = pools.iter().map(
        |(share, jobs, cpus)| json!({"name": share.name, "tasks": share.succeeded, "jobs": jobs, "mostCpus": cpus}),
    );
    let workers_json = bills.map(|(pool, bill)| {
    json!({"pool": pool.name, "started": bill.launches, "most": bill.most_at_once, "hours": bill.hours})
    });
    let rivals_json = rivals.iter().map(|(name, setting)| json!({"name": name, "seconds": setting.finished()}));
    let json = json!({
        "seconds": last,
        "lowerBoundSeconds": bound,
        "tasks": view.tasks,
        "attempts": summary.truth.starts,
        "cost": summary.cost,
        "cpuHoursHeld": summary.cpu_hours_held,
        "cpuHoursUseful": summary.cpu_hours_useful,
        "pools": pools_json.collect::<Vec<_>>(),
        "workers": workers_json.collect::<Vec<_>>(),
        "rivals": rivals_json.collect::<Vec<_>>(),
    });
    report(args.output, &json, &text)?;
    match &view.progress {
        Progress::Ended => Ok(()),
        Progress::Stopped(why) => bail!("the Sweep stops, since {why}"),
        Progress::Waiting(why) => bail!("no pool can run the Sweep: {why}"),
        _ => bail!("the Sweep does not end within 60 days"),
    }
}
