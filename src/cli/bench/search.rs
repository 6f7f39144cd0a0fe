//! Our side of the benchmark of searches, which hack/bench.d/search.py drives with a line of JSON for each request.

use std::borrow::Cow;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use anyhow::Context;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cli::output::print_text;
use crate::cli::{manifest, simulate};
use crate::search::{Standing, propose};
use crate::sim::{Contest, Scenario, Work};
use crate::space::{Inputs, Plan, StepGraph};

/// The worlds whose pools have queues.
const WORLDS: [&str; 4] = ["paper", "busy", "busy-small", "centres"];
const PROPOSALS_TO_TIME: u32 = 20;

#[derive(clap::Args)]
pub struct Args {
    /// The folder that has the worlds.
    dir: PathBuf,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Case {
    dimensions: usize,
    trials: u32,
    in_flight: usize,
    seed: u64,
    /// A method of `sample`, to be measured in place of the search.
    sample: Option<String>,
    #[serde(default)]
    world: String,
    goal: Option<f64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Request {
    Worlds {},
    /// The best score, with results that come back in order.
    Best(Case),
    /// The order of events and the time of a search with a job for each trial.
    JobForEach(Case),
    /// When the engine reaches the goal, if it does.
    TimeTo(Case),
    /// The seconds that it takes to add a trial to so many that have ended.
    CpuTime(Case),
}

/// Asks the script for the objective's value.
fn evaluate(values: &[Cow<'_, str>]) -> f64 {
    let _ = print_text(&format!("{{\"evaluate\":[{}]}}\n", values.join(",")));
    let mut line = String::new();
    let _ = std::io::stdin().read_line(&mut line);
    line.trim().parse().unwrap_or(f64::NAN)
}

impl Case {
    fn graph(&self, more_trials: u32) -> anyhow::Result<StepGraph> {
        let ranges: Vec<_> =
            (0..self.dimensions).map(|at| json!({"name": format!("x{at}"), "from": -5, "to": 5})).collect();
        let (trials, seed) = (self.trials + more_trials, self.seed);
        let mut spec = json!({"task": {"script": "true"}, "maxParallel": self.in_flight});
        match &self.sample {
            Some(method) => {
                spec["parameters"] =
                    json!([{"sample": {"method": method, "count": trials, "seed": seed, "ranges": ranges}}]);
            }
            None => {
                spec["search"] =
                    json!({"minimize": "y", "trials": trials, "seed": seed, "ranges": ranges, "goal": self.goal})
            }
        }
        Ok(StepGraph::new(&serde_json::from_value(spec)?, &Inputs::default())?)
    }

    fn plan(&self, more_trials: u32) -> anyhow::Result<Plan> {
        Ok(Plan::clone(self.graph(more_trials)?.plans().next().context("there is no task")?))
    }

    /// Trials take three minutes, give or take a half.
    fn scenario(&self, dir: &Path) -> anyhow::Result<Scenario> {
        let filenames = vec![dir.join(format!("worlds/{}.yaml", self.world))];
        let manifests = manifest::Args { filenames, sweep: None, namespace: None }.read_pools()?;
        let run_time = serde_json::from_value(json!({"median": "3m", "sigma": 0.5}))?;
        Ok(simulate::scenario(&manifests, Work::Drawn { tasks: 400, run_time }, &[])?)
    }
}

fn extended(plan: &Plan, standings: &[Standing], count: u32) -> Plan {
    plan.with_trials(plan.trials().map(|trials| propose(trials, standings, count)).unwrap_or_default())
}

fn best(case: &Case) -> anyhow::Result<f64> {
    let (mut plan, mut standings, mut scores) = (case.plan(0)?, Vec::new(), Vec::new());
    for trial in 0..case.trials {
        if let Some(ended) = (trial as usize).checked_sub(case.in_flight) {
            standings[ended] = Standing::Scored(scores[ended]);
        }
        plan = extended(&plan, &standings, 1);
        standings.push(Standing::Open);
        scores.push(evaluate(&plan.space.point(trial)));
    }
    Ok(scores.into_iter().fold(f64::INFINITY, f64::min))
}

fn cpu_time(case: &Case) -> anyhow::Result<f64> {
    let mut plan = case.plan(PROPOSALS_TO_TIME)?;
    while plan.fixed_tasks() < case.trials {
        plan = extended(&plan, &[], 100);
    }
    let mut standings: Vec<_> =
        (0..case.trials).map(|trial| Standing::Scored(evaluate(&plan.space.point(trial)))).collect();
    let began = Instant::now();
    for trial in case.trials..case.trials + PROPOSALS_TO_TIME {
        plan = extended(&plan, &standings, 1);
        standings.push(Standing::Scored(evaluate(&plan.space.point(trial))));
    }
    Ok(began.elapsed().as_secs_f64() / f64::from(PROPOSALS_TO_TIME))
}

fn answer(request: Request, dir: &Path) -> anyhow::Result<Value> {
    Ok(match request {
        Request::Worlds {} => json!(WORLDS),
        Request::Best(case) => json!(best(&case)?),
        Request::CpuTime(case) => json!(cpu_time(&case)?),
        Request::JobForEach(case) => {
            json!(
                Contest::new(&case.scenario(dir)?, [case.seed].into_iter())
                    .job_for_each(case.trials as usize, case.in_flight)
            )
        }
        Request::TimeTo(case) => {
            let summary =
                Contest::new(&case.scenario(dir)?, [case.seed].into_iter()).search(&Arc::new(case.graph(0)?), evaluate);
            let ending = &summary.sweeps[0];
            json!(ending.last.filter(|_| ending.view.search.as_ref().is_some_and(|search| search.goal_reached)))
        }
    })
}

pub fn run(Args { dir }: &Args) -> anyhow::Result<()> {
    loop {
        let mut line = String::new();
        if std::io::stdin().read_line(&mut line)? == 0 {
            return Ok(());
        }
        print_text(&format!("{}\n", json!({"answer": answer(serde_json::from_str(&line)?, dir)?})))?;
    }
}
