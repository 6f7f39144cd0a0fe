//! The benchmark of workers: each policy on each kind of load, by time and by VM-hours.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::anyhow;
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::json;

use crate::api::WorkerPolicy::{QueuePerWorker, SharedQueue, WorkerPerJob};
use crate::cli::output::{aligned, print_text, time};
use crate::cli::{manifest, simulate};
use crate::sim::{Contest, RunTime, Seconds, Work, geometric_mean};
use crate::space::{Inputs, StepGraph};

#[derive(clap::Args)]
pub struct Args {
    /// The directory with cloud.yaml and loads.yaml.
    dir: PathBuf,
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
}

/// A series of identical Sweeps, which start one after another.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Load {
    sweeps: u32,
    every: Option<Seconds>,
    tasks: u32,
    run_time: RunTime,
}

/// Returns each Sweep of a load, with its start time in seconds.
fn plans(load: &Load) -> anyhow::Result<Vec<(Arc<StepGraph>, f64)>> {
    let plan = |number: u32| {
        let task = json!({"script": format!("sweep {number}")});
        let spec = json!({"parameters": [{"name": "i", "range": {"from": 1, "to": load.tasks}}], "task": task});
        let plan = StepGraph::new(&serde_json::from_value(spec)?, &Inputs::default())?;
        Ok((Arc::new(plan), f64::from(number) * load.every.map_or(0.0, |every| every.0)))
    };
    (0..load.sweeps).map(plan).collect()
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let file = args.dir.join("loads.yaml");
    let loads = manifest::document(&file).map_err(|problem| anyhow!("{}: {problem}", file.display()))?;
    let loads: IndexMap<String, Load> = manifest::own_format("", loads)?;
    let files = manifest::Args { filenames: vec![args.dir.join("cloud.yaml")], sweep: None, namespace: None };
    let mut manifests = files.read_pools()?;
    let mut rows = Vec::new();
    for (name, load) in &loads {
        for policy in [SharedQueue, QueuePerWorker, WorkerPerJob] {
            for workers in manifests.pools.values_mut().filter_map(|pool| pool.spec.workers.as_mut()) {
                workers.policy = Some(policy);
            }
            let scenario =
                simulate::scenario(&manifests, Work::Drawn { tasks: load.tasks, run_time: load.run_time }, &[])?;
            let runs = Contest::new(&scenario, 0..args.seeds).stream(&plans(load)?);
            let sound = runs.iter().all(|run| run.truth.repeats + (run.truth.cut_off + run.bills[0].left) as u64 == 0);
            anyhow::ensure!(sound, "{name}: a task ran twice or was cut off, or a VM was left");
            let lasts = runs.iter().flat_map(|run| &run.sweeps).map(|sweep| sweep.last.unwrap_or(f64::INFINITY));
            rows.push([
                name.clone(),
                format!("{policy:?}"),
                time(geometric_mean(lasts).round()),
                format!("{:.1}", geometric_mean(runs.iter().map(|run| run.bills[0].hours))),
                format!("{:.0}", geometric_mean(runs.iter().map(|run| run.bills[0].launches as f64))),
            ]);
        }
    }
    Ok(print_text(&aligned(["LOAD", "POLICY", "TIME", "VM-HOURS", "LAUNCHES"], rows))?)
}
