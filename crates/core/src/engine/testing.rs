//! Small values for the unit tests of the engine's parts.

use std::sync::Arc;

use serde_json::{Value, json};

use super::pools::{Allocation, Capabilities, Pool, PoolMode, PoolParams};
use crate::names::SweepName;
use crate::record::{Attempt, Intent, Outcome, Verdict};
use crate::space::{Inputs, Plan, Resources, StepGraph, TaskKey};
use crate::time::{Span, Time};

pub fn at(seconds: f64) -> Time {
    Time::from_secs(seconds)
}

pub fn secs(seconds: f64) -> Span {
    Span::from_secs(seconds)
}

/// The steps of a Sweep with so many points. `spec` gives its other fields.
pub fn graph(points: u32, mut spec: Value) -> StepGraph {
    spec["parameters"] = json!([{"name": "i", "range": {"from": 1, "to": points}}]);
    StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap()
}

pub fn plan(tasks: u32) -> Arc<Plan> {
    Arc::clone(graph(tasks, json!({"task": {"script": "true"}})).plans().next().unwrap())
}

pub fn attempt(task: TaskKey) -> Attempt {
    Attempt { task, number: 1, needs: Span::ZERO, inputs: None, site_data: None }
}

/// First attempts at the made-up tasks with these numbers.
pub fn attempts(tasks: std::ops::Range<u32>) -> Vec<Attempt> {
    tasks.map(|task| attempt(task.to_string().parse().unwrap())).collect()
}

/// The end of a first attempt on the pool "p", in the shard of [`intent`].
pub fn outcome(task: TaskKey, verdict: Verdict) -> Outcome {
    Outcome { task, attempt: 1, verdict, pool: "p".into(), shard: "shard".into(), ..Outcome::default() }
}

/// A shard of the Sweep "s" on the pool "p", whose jobs have two slots each and can be fed.
pub fn intent(packs: Vec<Vec<Attempt>>) -> Intent {
    Intent {
        shard: "shard".into(),
        step: SweepName::from("s").main_step(),
        pool: "p".into(),
        site: "site".into(),
        edition: 0,
        revision: 0,
        setup: None,
        image: None,
        scripts: None,
        class: None,
        at: at(0.0),
        asked: at(0.0),
        linger: secs(60.0),
        jobs_before: 0,
        slots: 2,
        per_slot: Resources::default(),
        least_cpus: None,
        machines: Vec::new(),
        may_widen: false,
        avoid: Vec::new(),
        workers: Vec::new(),
        walltime: None,
        rate: None,
        billed_cpus: None,
        minds_prices: false,
        packs,
    }
}

/// The settings of a pool with a scheduler, at the site "site".
pub fn params() -> PoolParams {
    let capabilities = Capabilities { allocation: Allocation::Scheduler, ..Capabilities::default() };
    PoolParams { capabilities, mode: PoolMode::Serve(vec!["site".into()]), ..PoolParams::default() }
}

pub fn pool(params: PoolParams) -> Pool {
    Pool::new("p".into(), params, None, at(0.0))
}
