//! `sweepgrid plan`.

mod sources;
mod split;
mod work;

use std::path::PathBuf;

use serde_json::json;
use sources::UsablePool;
use split::Split;

use super::output::{Style, aligned, report, time};
use super::{BadInput, cluster};
use crate::api::Objective;
use crate::model::Phases;
use crate::reason::describe_reruns;
use crate::store::{Expanded, Location};

#[derive(clap::Args)]
#[command(mut_group("cluster", |group| group.requires("live")))]
pub struct Args {
    /// A YAML or JSON file of BackendPools and perhaps a Sweep, a directory of them, or - for stdin. May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required_unless_present = "live")]
    filenames: Vec<PathBuf>,
    /// The name of the Sweep to use, if the files hold several.
    #[arg(long, value_name = "NAME")]
    sweep: Option<String>,
    /// The namespace. Default: that of the manifests, or else that of the kubeconfig.
    #[arg(short, long)]
    namespace: Option<String>,
    /// Split this many tasks, with one task in each job, and consider only the pools' overhead. No Sweep is needed.
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    tasks: Option<u32>,
    /// What to aim for: FinishSoonest or MeanOverhead. Default: the Sweep's, or else FinishSoonest.
    #[arg(long, value_parser = objective)]
    objective: Option<Objective>,
    /// Use the cluster's pools as they have been measured, and leave out the tasks that already have a result.
    #[arg(long)]
    live: bool,
    /// Use the models and results that `run` and `calibrate` have left in this store.
    #[arg(long, value_name = "STORE", conflicts_with = "live")]
    store: Option<Location>,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    cluster: cluster::Args,
}

fn objective(text: &str) -> Result<Objective, &'static str> {
    match text.to_lowercase().replace(['-', '_'], "").as_str() {
        "finishsoonest" => Ok(Objective::FinishSoonest),
        "meanoverhead" => Ok(Objective::MeanOverhead),
        _ => Err("write FinishSoonest or MeanOverhead"),
    }
}

/// Compares every pair of pools, as table 2 of Glatard, Montagnat and Pennec does. The larger pool of a pair, which is
/// the one with less delay per job, comes first.
fn pairs(pools: &[UsablePool]) -> Vec<(&UsablePool, &UsablePool, Phases)> {
    let mut pools: Vec<_> = pools.iter().collect();
    pools.sort_by(|a, b| a.line().per_job.total_cmp(&b.line().per_job).then(b.line().base.total_cmp(&a.line().base)));
    let pairs =
        (1..).zip(&pools).flat_map(|(after, larger)| pools[after..].iter().map(move |smaller| (*larger, *smaller)));
    pairs.map(|(larger, smaller)| (larger, smaller, Phases::new(larger.line(), smaller.line()))).collect()
}

fn text(pools: &[UsablePool], split: &Split) -> String {
    let row = |(pool, share): (&UsablePool, &split::Share)| {
        let line = pool.line();
        let overhead = if share.tasks > 0 { time(share.overhead) } else { "-".into() };
        [pool.name.to_string(), time(line.per_job), time(line.base), share.tasks.to_string(), overhead]
    };
    let mut text = aligned(["POOL", "PER-JOB", "BASE", "TASKS", "OVERHEAD"], pools.iter().zip(&split.shares).map(row));
    text += &match (split.finish, split.mean_overhead) {
        (Some(finish), _) => format!("\nThe last task ends in about {}.\n", time(finish)),
        (None, Some(mean)) => {
            format!(
                "\nThis split considers only overhead, with {} in each job. The mean overhead is {}.\n",
                split.describe_job_size(),
                time(mean)
            )
        }
        (None, None) => String::new(),
    };
    text += &split.cost.map(|cost| format!("That costs about {cost}.\n")).unwrap_or_default();
    text += &split.lateness.map(|lateness| format!("Note that {lateness}.\n")).unwrap_or_default();
    if split.reused > 0 {
        text += &format!("{} tasks have a result already.\n", split.reused);
    }
    if !split.choices.is_empty() {
        let rows = split.choices.iter().map(|choice| [time(choice.seconds.round()), choice.cost.to_string()]);
        text += &format!("\n{}", aligned(["ENDS IN", "COST"], rows));
    }
    let jobs = |jobs: Option<f64>| jobs.map_or("never".into(), |jobs| format!("{jobs:.0}"));
    let pair = |(larger, smaller, phases): (&UsablePool, &UsablePool, Phases)| {
        let share = format!("{:.0}%", 100.0 * phases.delta_infinity);
        [larger.name.to_string(), smaller.name.to_string(), jobs(phases.n0), jobs(phases.n_half), share]
    };
    if pools.len() > 1 {
        text += &format!("\n{}", aligned(["LARGER", "SMALLER", "n0", "n½", "δ∞"], pairs(pools).into_iter().map(pair)));
        text += "In each pair, the larger pool is the one whose delay grows less with each job.\n\
                 It gets none of n0 jobs or fewer, half of n½ jobs, and the share δ∞ of very many jobs.";
    }
    text
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let sources = sources::gather(&args).await?;
    let first = sources.sweep.as_ref().and_then(|sweep| sweep.graph.plans().next());
    let objective = args.objective.or(first.map(|plan| plan.policy.objective)).unwrap_or_default();
    let steps = sources.sweep.as_ref().filter(|_| args.tasks.is_none()).map(work::work).unwrap_or_default();
    let sum = |count: fn(&work::StepWork) -> Option<u64>| steps.iter().filter_map(count).sum();
    let split = match (args.tasks, &sources.sweep) {
        (Some(tasks), _) => split::by_overhead(&sources.pools, objective, tasks.into(), 1),
        // When a step ends depends on the others, which only `simulate` can tell.
        (None, Some(sweep)) if sweep.graph.is_workflow => Split {
            reused: sum(|step| step.reused),
            ..split::by_overhead(&sources.pools, objective, sum(|step| step.run), 1)
        },
        (None, Some(sweep)) => split::of_sweep(&sources, sweep)?,
        (None, None) => return Err(BadInput("the files hold no Sweep; add one, or give --tasks".into()).into()),
    };
    let pool = |(pool, share): (&UsablePool, &split::Share)| {
        let line = pool.line();
        let overhead = (share.tasks > 0).then_some(share.overhead);
        json!({
            "name": pool.name, "tasks": share.tasks,
            "perJob": line.per_job, "base": line.base, "overheadSeconds": overhead,
        })
    };
    let pair = |(larger, smaller, phases): (&UsablePool, &UsablePool, Phases)| {
        let [n0, half] = [phases.n0, phases.n_half].map(|jobs| jobs.map(|jobs| jobs.round() as u64));
        json!({
            "larger": larger.name, "smaller": smaller.name,
            "n0": n0, "nHalf": half, "deltaInfinity": phases.delta_infinity,
        })
    };
    let reruns = sources.sweep.as_ref().filter(|_| args.tasks.is_none()).map(Expanded::reruns).unwrap_or_default();
    let why = describe_reruns(&reruns, "would run again");
    let json = json!({
        "objective": objective,
        "pools": sources.pools.iter().zip(&split.shares).map(pool).collect::<Vec<_>>(),
        "pairs": pairs(&sources.pools).into_iter().map(pair).collect::<Vec<_>>(),
        "steps": steps,
        "reused": split.reused,
        "runAgain": reruns.total(),
        "runAgainReason": why,
        "finishSeconds": split.finish,
        "cost": split.cost,
        "timeAgainstCost": split.choices,
        "meanOverheadSeconds": split.mean_overhead,
    });
    let mut printed = if steps.is_empty() { String::new() } else { work::text(&steps) };
    if let Some(why) = why {
        printed += &format!("{why}.\n\n");
    }
    printed += &text(&sources.pools, &split);
    Ok(report(args.output, &json, &printed)?)
}
