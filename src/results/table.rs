//! The results table: a row for each task, in the order of the steps and of their points.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use roaring::RoaringBitmap;
use serde::Serialize;
use serde_json::value::to_raw_value;

use crate::api::SweepSpec;
use crate::names::{PoolName, SweepName};
use crate::record::{Edition, Outcome, PoolSetups, Verdict};
use crate::reuse::{Basis, Reruns};
use crate::space::{ConfigMaps, Invalid, Plan, Step, StepGraph, TaskKey, Tasks};
use crate::store::{
    Cell, Definition, Download, Ends, Error, Expanded, Expansion, NamespaceStore, ResultColumns, block_in_place,
};
use crate::wire::layout::Artifact;

const STEP_COLUMN: &str = "sweep_step";
const OUR_COLUMNS: [&str; 7] = [
    "sweep_state",
    "sweep_pool",
    "sweep_attempts",
    "sweep_exit_code",
    "sweep_wait_seconds",
    "sweep_run_seconds",
    "sweep_task",
];

/// These follow the others, each only if some row has something in it.
const IMAGE_COLUMN: &str = "sweep_image";
const LEFT_OUT_COLUMN: &str = "sweep_left_out";

/// What a user's files say of a Sweep, in the place of what the store does.
pub struct Given {
    pub spec: SweepSpec,
    pub config_maps: ConfigMaps,
    pub pools: PoolSetups,
}

/// What only a running engine knows.
#[derive(Debug, Default)]
pub struct Live {
    /// The tasks in jobs, each with whether it has started, and where.
    pub held: HashMap<TaskKey, (bool, PoolName)>,
    /// Failures have stopped the Sweep.
    pub stopped: bool,
    /// Of a Sweep that has no steps, and so needs no second copy of its keys.
    pub graph: Option<(StepGraph, Basis)>,
}

/// The rows of one step.
struct Part {
    plan: Arc<Plan>,
    edition: Edition,
    ends: Ends,
    skipped: RoaringBitmap,
}

pub struct Table {
    parts: Vec<Part>,
    parameters: Vec<String>,
    results: ResultColumns,
    is_workflow: bool,
    /// It has the column that tells the steps apart.
    mixed: bool,
    has_images: bool,
    has_left_out: bool,
    live: Live,
}

fn cell(value: impl Serialize) -> Cell {
    to_raw_value(&value).ok()
}

impl NamespaceStore {
    /// `None` if the store has never had a valid Sweep of this name.
    /// The points are those of `given`, and otherwise the stored Sweep's.
    pub async fn table(
        &self,
        sweep: &SweepName,
        given: Option<Given>,
        step: Option<&str>,
        mut live: Live,
    ) -> Result<Option<Table>, Error> {
        if let Some((graph, basis)) = live.graph.take() {
            let mut ends = Vec::new();
            for plan in graph.plans() {
                ends.push(Ends::read(self, &sweep.main_step(), plan, &basis, &[]).await?);
            }
            return block_in_place(|| Table::new(graph, vec![basis], ends, step, live).map(Some));
        }
        let Some(stored) = self.definition(sweep).await? else { return Ok(None) };
        let damaged = |why: String| Error::Damaged { path: self.path(&["sweeps", sweep, "definition"]), why };
        let (is_given, mut inputs) = (given.is_some(), stored.inputs.clone());
        let as_stored =
            || Given { spec: stored.spec.clone(), config_maps: ConfigMaps::new(), pools: PoolSetups::new() };
        let Given { spec, config_maps, pools } = given.unwrap_or_else(as_stored);
        inputs.config_maps.extend(config_maps);
        inputs.lenient = true;
        let expansion =
            Expansion { records: self, sweep, earlier: Some(&stored), read_all: true, uploads: &mut BTreeSet::new() };
        let expanded = expansion.run_on(Definition::new(stored.uid.clone(), spec, inputs, None), &pools).await?;
        let Expanded { graph, bases, ends, .. } =
            expanded.map_err(|invalid| if is_given { Error::Given(invalid) } else { damaged(invalid.to_string()) })?;
        block_in_place(|| Table::new(graph, bases, ends, step, live).map(Some))
    }
}

impl Table {
    fn new(
        graph: StepGraph,
        bases: Vec<Basis>,
        ends: Vec<Ends>,
        only: Option<&str>,
        live: Live,
    ) -> Result<Self, Error> {
        let names: Vec<_> = graph.steps.iter().map(|step| &*step.name).collect();
        if let Some(unknown) = only.filter(|only| !names.contains(only)) {
            let problem = format!("no step {unknown:?}; there are: {}", names.join(", "));
            return Err(Error::Given(Invalid::new("--step", problem)));
        }
        let part = |((step, Basis { edition, .. }), ends): ((Step, Basis), Ends)| {
            let plan = step.plan.ok().filter(|_| only.is_none_or(|only| only == step.name))?;
            Some(Part { plan, edition, ends, skipped: step.skipped })
        };
        let parts: Vec<_> = graph.steps.into_iter().zip(bases).zip(ends).filter_map(part).collect();
        let parameters: IndexSet<_> = parts.iter().flat_map(|part| &part.plan.space.names).cloned().collect();
        let mut results = ResultColumns::default();
        for end in parts.iter().flat_map(|part| part.ends.of(&part.ends.with_results)) {
            results.add(&end?.1.result);
        }
        let (is_workflow, parameters) = (graph.is_workflow, parameters.into_iter().collect());
        let has_images = parts.iter().any(|part| !part.ends.with_image.is_empty());
        let has_left_out = parts.iter().any(|part| !part.ends.with_left_out.is_empty());
        let mixed = is_workflow && only.is_none();
        Ok(Self { parts, parameters, results, is_workflow, mixed, has_images, has_left_out, live })
    }

    /// How many rows say Succeeded, and have their files in the store.
    pub async fn whole_successes(&self, store: &NamespaceStore, sweep: &SweepName) -> Result<u64, Error> {
        let mut whole = 0;
        for Part { plan, ends, .. } in &self.parts {
            let step = sweep.step(&plan.step);
            let mut audit = store.audit(&step, false).await?;
            for success in ends.of(&ends.with_artifacts) {
                audit.check(&success?.1).await?;
            }
            whole += ends.succeeded.len().saturating_sub(audit.faults());
        }
        Ok(whole)
    }

    /// The rows that have had a success which no longer counts.
    pub fn reruns(&self) -> Reruns {
        self.parts.iter().map(|part| part.ends.reruns()).sum()
    }

    /// The names of the first columns.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    pub fn columns(&self) -> Vec<String> {
        let mut ours: Vec<_> = self.mixed.then_some(STEP_COLUMN).into_iter().chain(OUR_COLUMNS).collect();
        ours.extend(self.has_images.then_some(IMAGE_COLUMN));
        ours.extend(self.has_left_out.then_some(LEFT_OUT_COLUMN));
        let results = self.results.header(&self.parameters, &ours);
        self.parameters.iter().cloned().chain(results).chain(ours.into_iter().map(String::from)).collect()
    }

    /// Whether it has the column that tells the steps apart.
    pub fn is_mixed(&self) -> bool {
        self.mixed
    }

    /// Each task, as its step's place and its index.
    fn tasks(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let counts: Vec<_> = self.parts.iter().map(|part| part.plan.tasks.count()).collect();
        counts.into_iter().enumerate().flat_map(|(part, count)| (0..count).map(move |index| (part, index)))
    }

    /// Each step's name and tasks, in the order of the rows.
    pub(super) fn steps(&self) -> Vec<(String, Arc<Tasks>)> {
        self.parts.iter().map(|part| (part.plan.step.clone(), Arc::clone(&part.plan.tasks))).collect()
    }

    pub fn into_rows(self) -> impl Iterator<Item = Result<Vec<Cell>, Error>> {
        self.tasks().map(move |(part, index)| {
            let part = &self.parts[part];
            Ok(self.row(part, index, part.ends.get(index)?.as_ref()))
        })
    }

    /// The files of each task's success, or else of its last attempt, if it has had one.
    pub fn into_downloads(self) -> impl Iterator<Item = Result<Download, Error>> {
        self.tasks().filter_map(move |(part, index)| {
            let Part { plan, ends, .. } = &self.parts[part];
            let download = |outcome: Outcome| {
                let (space, step) = (&plan.space, self.is_workflow.then(|| plan.step.clone()));
                Download {
                    step,
                    point: space.names.iter().cloned().zip(space.point(index).into_iter().map(String::from)).collect(),
                    succeeded: outcome.verdict == Verdict::Succeeded,
                    archive: outcome.artifact(Artifact::Outputs).or_else(|| outcome.artifact(Artifact::Files)),
                    left_out: outcome.left_out().map(String::from),
                }
            };
            ends.get(index).map(|end| end.map(download)).transpose()
        })
    }

    fn row(&self, Part { plan, edition, skipped, .. }: &Part, index: u32, last: Option<&Outcome>) -> Vec<Cell> {
        let key = plan.tasks.key(index);
        let done = last.filter(|last| last.verdict == Verdict::Succeeded || edition.gives_up(last));
        let (state, pool) = match (done, self.live.held.get(&key)) {
            (Some(done), _) => (if edition.gives_up(done) { "Failed" } else { "Succeeded" }, Some(&done.pool)),
            (None, Some((running, pool))) => (if *running { "Running" } else { "Queued" }, Some(pool)),
            (None, None) => (if self.live.stopped || skipped.contains(index) { "Skipped" } else { "Pending" }, None),
        };
        let point = plan.space.point(index);
        let value = |name| cell(&point[plan.space.names.iter().position(|own| own == name)?]);
        let mut row: Vec<_> = self.parameters.iter().map(value).collect();
        row.extend(self.results.cells(done.map(|done| &done.result)));
        row.extend(self.mixed.then(|| cell(&plan.step)));
        row.extend([
            cell(state),
            pool.and_then(cell),
            cell(last.map_or(0, |last| last.attempt) + u32::from(state == "Running")),
            done.and_then(|done| cell(done.exit_code?)),
            done.and_then(|done| cell(done.waited)),
            done.and_then(|done| cell(done.ran)),
            cell(key),
        ]);
        row.extend(self.has_images.then(|| cell(&done?.image.as_ref()?.digest)));
        row.extend(self.has_left_out.then(|| cell(done?.left_out()?)));
        row
    }
}
