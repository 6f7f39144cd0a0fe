//! Reads the benchmark's suites, and makes a case of each kind of work in each world of a suite.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, anyhow};
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::Selection;
use crate::cli::output::time;
use crate::cli::{job_log, manifest, simulate};
use crate::sim::{Effect, RunTime, Scenario, Work};
use crate::space::{Inputs, StepGraph};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Suite {
    worlds: Vec<String>,
    work: Vec<String>,
    /// Whether the real bags of tasks are run too.
    #[serde(default)]
    bags: bool,
    /// Overrides the worlds' own `cpuBound`.
    cpu_bound: Option<bool>,
    /// A pool without which each case is run once more.
    without: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Drawn {
    /// The number of tasks, where they have no `parameters`.
    tasks: Option<usize>,
    parameters: Option<Value>,
    run_time: RunTime,
    #[serde(default)]
    follows: Vec<Effect>,
}

/// A kind of work, with what a user would write of it in a Sweep.
#[derive(Clone)]
pub struct Workload {
    work: Work,
    parameters: Value,
    /// The run time that the user expects, in seconds.
    usual: f64,
}

pub struct Case {
    pub suite: String,
    pub world: String,
    pub work: String,
    pub workload: Workload,
    pub scenario: Scenario,
    pub without: Option<String>,
}

fn numbered(tasks: usize) -> Value {
    json!([{"name": "i", "range": {"from": 1, "to": tasks}}])
}

fn graph(parameters: &Value, task: &Value, placement: &Value) -> anyhow::Result<StepGraph> {
    let spec = json!({"parameters": parameters, "task": task, "placement": placement});
    Ok(StepGraph::new(&serde_json::from_value(spec)?, &Inputs::default())?)
}

impl Workload {
    fn drawn(Drawn { tasks, parameters, run_time, follows }: Drawn) -> anyhow::Result<Self> {
        let parameters = parameters.or(tasks.map(numbered)).context("give tasks or parameters")?;
        let graph = graph(&parameters, &json!({"script": "true"}), &json!({}))?;
        let space = &graph.plans().next().context("there is no task")?.space;
        Ok(Self { work: Work::of_points(space, run_time, &follows)?, parameters, usual: run_time.median.0 })
    }

    fn bag(times: Vec<f64>) -> Self {
        let usual = times.iter().sum::<f64>() / times.len() as f64;
        Self { parameters: numbered(times.len()), work: Work::Bag(times), usual }
    }

    /// The Sweep of this work. If it is `hinted`, it has an `expectedDuration`.
    pub fn sweep(&self, hinted: bool, placement: &Value) -> anyhow::Result<Arc<StepGraph>> {
        let task = json!({"script": "true", "expectedDuration": hinted.then(|| time(self.usual))});
        graph(&self.parameters, &task, placement).map(Arc::new)
    }
}

fn read<T: DeserializeOwned>(file: &Path) -> anyhow::Result<IndexMap<String, T>> {
    let document = manifest::document(file).map_err(|problem| anyhow!("{}: {problem}", file.display()))?;
    Ok(manifest::own_format("", document)?)
}

fn bags(args: &Selection) -> anyhow::Result<IndexMap<String, Workload>> {
    let mut bags = IndexMap::<String, Vec<f64>>::new();
    if let Some(file) = &args.bags {
        for row in csv::Reader::from_path(file).with_context(|| file.display().to_string())?.into_deserialize() {
            let (bag, _, seconds): (String, String, f64) = row?;
            bags.entry(bag).or_default().push(seconds);
        }
    }
    Ok(bags.into_iter().map(|(name, times)| (name, Workload::bag(times))).collect())
}

/// `suites` is the name of the file that lists them.
pub fn all(args: &Selection, suites: &str) -> anyhow::Result<Vec<Case>> {
    let bags = bags(args)?;
    let mut workloads = bags.clone();
    for (name, drawn) in read(&args.dir.join("work.yaml"))? {
        let workload = Workload::drawn(drawn).with_context(|| name.clone())?;
        workloads.insert(name, workload);
    }
    let log = args.log.as_ref().map(|path| job_log::read(path, None)).transpose()?.unwrap_or_default();
    let mut cases = Vec::new();
    for (name, suite) in read::<Suite>(&args.dir.join(suites))? {
        for world in &suite.worlds {
            let filenames = vec![args.dir.join(format!("worlds/{world}.yaml"))];
            let manifests = manifest::Args { filenames, sweep: None, namespace: None }.read_pools()?;
            if log.is_empty() && simulate::replays_log(&manifests) {
                stderr_line!("the world {world} is left out, because it needs --log");
                continue;
            }
            let works = suite.work.iter().chain(bags.keys().filter(|_| suite.bags));
            for work in works.filter(|work| args.selects(&format!("{name}/{world}/{work}"))) {
                let workload = workloads.get(work).with_context(|| format!("there is no work {work}"))?.clone();
                let mut scenario = simulate::scenario(&manifests, workload.work.clone(), &log)?;
                scenario.world.cpu_bound = suite.cpu_bound.or(scenario.world.cpu_bound);
                let (suite, without) = (name.clone(), suite.without.clone());
                cases.push(Case { suite, world: world.clone(), work: work.clone(), workload, scenario, without });
            }
        }
    }
    Ok(cases)
}
