//! The benchmark of workflows: section 6 of Glatard, Montagnat and Pennec, with each kind of parallelism.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::cli::manifest::{self, Manifests};
use crate::cli::output::{aligned, print_text, time};
use crate::cli::simulate;
use crate::sim::{Contest, RunTime, Work, geometric_mean};
use crate::space::{Inputs, StepGraph};

/// The six jobs of an image pair, each with those that it needs.
const SERVICES: [(&str, &[&str]); 6] = [
    ("crest-lines", &[]),
    ("crest-match", &["crest-lines"]),
    ("pf-match", &["crest-match"]),
    ("pf-register", &["pf-match"]),
    ("yasmina", &["crest-match"]),
    ("baladin", &["crest-match"]),
];

#[derive(clap::Args)]
pub struct Args {
    /// The directory with worlds/paper.yaml.
    dir: PathBuf,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u64).range(1..))]
    seeds: u64,
}

/// The kinds of parallelism that a run may use, as the paper names them.
#[derive(Clone, Copy)]
struct Parallelism {
    /// A step may run several tasks at once.
    data: bool,
    /// A step may start before the steps that it needs have ended for every pair.
    service: bool,
}

/// Returns the geometric mean, over the seeds, of the time to the last result.
fn measure<S>(
    manifests: &Manifests<S>,
    pool: &str,
    pairs: u32,
    Parallelism { data, service }: Parallelism,
    seeds: u64,
) -> anyhow::Result<f64> {
    let step = |(name, after): (&str, &[&str])| -> Value {
        json!({"name": name, "script": name, "after": after, "maxParallel": (!data).then_some(1)})
    };
    let spec = json!({
        "parameters": [{"name": "pair", "range": {"from": 1, "to": pairs}}],
        "steps": SERVICES.map(step),
        "stepDefaults": {"retries": 3, "expectedDuration": "3m"},
        "pools": [pool],
        "placement": {"pipelining": service, "waitTimeout": "3000s", "tasksPerJob": 1},
    });
    let graph = Arc::new(StepGraph::new(&serde_json::from_value(spec)?, &Inputs::default())?);
    let run_time: RunTime = serde_json::from_value(json!({"median": "3m", "sigma": 0.1}))?;
    let work = Work::Steps(SERVICES.map(|_| Work::Drawn { tasks: pairs, run_time }).into());
    let mut scenario = simulate::scenario(manifests, work, &[])?;
    scenario.pools.retain(|known| *known.name == *pool);
    let runs = Contest::new(&scenario, 0..seeds).cold(&graph);
    let sound =
        runs.iter().all(|run| run.truth.repeats == 0 && run.sweeps[0].view.tasks.succeeded == i64::from(6 * pairs));
    anyhow::ensure!(sound, "{pool}, {pairs} pairs: a task ran twice, or never");
    Ok(geometric_mean(runs.iter().map(|run| run.sweeps[0].last.unwrap_or(f64::INFINITY))))
}

pub fn run(args: &Args) -> anyhow::Result<()> {
    let files = manifest::Args { filenames: vec![args.dir.join("worlds/paper.yaml")], sweep: None, namespace: None };
    let manifests = files.read_pools()?;
    let mut rows = Vec::new();
    for (pool, pairs) in ["sophia", "egee"].into_iter().flat_map(|pool| [12, 66, 126].map(|pairs| (pool, pairs))) {
        let with = |kinds| measure(&manifests, pool, pairs, kinds, args.seeds);
        let service = with(Parallelism { data: false, service: true })?;
        let data = with(Parallelism { data: true, service: false })?;
        let both = with(Parallelism { data: true, service: true })?;
        let [of_data, of_service] = [service / both, data / both].map(|speed_up| format!("{speed_up:.2}"));
        let [service, data, both] = [service, data, both].map(|seconds| time(seconds.round()));
        rows.push([pool.into(), pairs.to_string(), service, data, both, of_data, of_service]);
    }
    let header = ["POOL", "PAIRS", "SERVICE", "DATA", "BOTH", "SPEED-UP BY DATA", "BY SERVICE"];
    Ok(print_text(&aligned(header, rows))?)
}
