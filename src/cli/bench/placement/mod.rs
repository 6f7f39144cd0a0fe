//! The placement benchmark: kinds of work in several worlds, against every rival.

pub mod cases;
mod plot;
mod tables;

use std::io;
use std::path::PathBuf;

use anyhow::Context;
use cases::Case;
use serde_json::json;

use super::on_all_cores;
use crate::sim::{Contest, Setting, Summary, geometric_mean};

/// Which cases to run, and on which seeds.
#[derive(clap::Args)]
pub struct Selection {
    /// The directory with suites.yaml, work.yaml and worlds/.
    dir: PathBuf,
    /// The LPC-EGEE 2004 log. Without it, the world that replays it is left out.
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// A CSV of real run times, with the columns bag, task and run_s. Without it, the bags are left out.
    #[arg(long, value_name = "FILE")]
    bags: Option<PathBuf>,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
    #[arg(long, default_value_t = 1000)]
    first_seed: u64,
    /// Only the cases whose SUITE/WORLD/WORK holds this text. May be repeated.
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,
    /// Leave out the cases whose SUITE/WORLD/WORK holds this text. May be repeated.
    #[arg(long, value_name = "TEXT")]
    except: Vec<String>,
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    selection: Selection,
    /// The Sweeps' `placement`, as JSON.
    #[arg(long, value_name = "JSON", default_value_t = json!({}), value_parser = |text: &str| text.parse::<serde_json::Value>())]
    placement: serde_json::Value,
    /// Write the ratios of the first suite as an SVG.
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
}

impl Selection {
    pub fn seeds(&self) -> std::ops::Range<u64> {
        self.first_seed..self.first_seed + self.seeds
    }

    fn selects(&self, case: &str) -> bool {
        let is_held = |text: &String| case.contains(text);
        (self.only.is_empty() || self.only.iter().any(is_held)) && !self.except.iter().any(is_held)
    }
}

/// The measurements of one kind of work in one world. Each figure is a geometric mean over the seeds.
struct Measured {
    suite: String,
    world: String,
    work: String,
    bound: f64,
    rivals: [Setting; 4],
    /// The engine's time when it has measured the pools before, and the Sweep gives its expected run time.
    warm: f64,
    /// The engine's time when it has neither measurements nor an expected run time.
    cold: f64,
    /// The warm and the cold time without the pool that the suite names.
    without: Option<[f64; 2]>,
    /// The CPU-hours that jobs held for each one in which a task ran that succeeded, warm and cold together.
    held: f64,
    /// The errors of the forecasts made a quarter of the way through: first of the warm runs, then of the cold runs. A
    /// run with no forecast has `f64::MAX`.
    forecast_errors: [Vec<f64>; 2],
}

impl Measured {
    fn best(&self) -> f64 {
        self.rivals.iter().map(|rival| rival.time).fold(f64::INFINITY, f64::min)
    }
}

fn measure(args: &Args, case: Case) -> anyhow::Result<Measured> {
    let Case { suite, world, work, workload, mut scenario, without } = case;
    let seeds = args.selection.seeds();
    let (hinted, unhinted) = (workload.sweep(true, &args.placement)?, workload.sweep(false, &args.placement)?);
    let warm_and_cold =
        |contest: &Contest<'_>| [contest.warm(&hinted, &contest.models(&hinted)), contest.cold(&unhinted)];

    let contest = Contest::new(&scenario, seeds.clone());
    let runs = warm_and_cold(&contest);
    let may_repeat = hinted.plans().any(|plan| plan.policy.duplicates);
    anyhow::ensure!(
        runs.iter().flatten().all(|run| (may_repeat || run.truth.repeats == 0) && run.leftovers == 0),
        "{world}/{work}: a task ran twice, or a job was left"
    );
    let error = |run: &Summary| run.sweeps[0].forecast_error(0.25).unwrap_or(f64::MAX);
    let forecast_errors = runs.each_ref().map(|runs| runs.iter().map(error).collect());
    let held = geometric_mean(runs.iter().flatten().map(|run| run.cpu_hours_held / run.cpu_hours_useful));
    let [warm, cold] = runs.map(|runs| contest.time(&runs));
    let (bound, rivals) = (contest.bound(), contest.rivals());

    let without = without.map(|name| {
        scenario.pools.retain(|pool| *pool.name != name);
        let contest = Contest::new(&scenario, seeds);
        warm_and_cold(&contest).map(|runs| contest.time(&runs))
    });
    Ok(Measured { suite, world, work, bound, rivals, warm, cold, without, held, forecast_errors })
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let measured = on_all_cores(cases::all(&args.selection, "suites.yaml")?, |case| measure(args, case))?;
    tables::print(&mut io::stdout(), &measured)?;
    if let Some((file, suite)) = args.plot.as_ref().zip(measured.chunk_by(|a, b| a.suite == b.suite).next()) {
        std::fs::write(file, plot::svg(suite)).with_context(|| file.display().to_string())?;
    }
    Ok(())
}
