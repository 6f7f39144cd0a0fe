//! The results table: a row for each task, in the order of the steps and of their points.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use roaring::RoaringBitmap;
use serde::Serialize;
use serde_json::value::{RawValue, to_raw_value};

use super::columns::ResultColumns;
use super::{ArchiveRef, Definition, Download, Ends, Error, Shelf, Unfold, Unfolded, laborious};
use crate::api::SweepSpec;
use crate::engine::{Edition, Outcome, PoolName, SweepName, Verdict};
use crate::space::{ConfigMaps, Flow, Invalid, Plan, Step, TaskKey, Tasks};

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

/// JSON text, or nothing.
pub type Cell = Option<Box<RawValue>>;

/// What only a running engine knows.
#[derive(Debug, Default)]
pub struct Live {
    /// The tasks in jobs, each with whether it has started, and where.
    pub held: HashMap<TaskKey, (bool, PoolName)>,
    /// Failures have stopped the Sweep.
    pub stopped: bool,
    /// Of a Sweep that has no steps, and so needs no second copy of its keys.
    pub flow: Option<(Flow, Edition)>,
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
    live: Live,
}

fn cell(value: impl Serialize) -> Cell {
    to_raw_value(&value).ok()
}

impl Shelf {
    /// `None` if the store has never had a valid Sweep of this name.
    /// The points are those of `given`, a spec with its ConfigMaps, and otherwise the stored Sweep's.
    pub async fn table(
        &self,
        sweep: &SweepName,
        given: Option<(SweepSpec, ConfigMaps)>,
        step: Option<&str>,
        mut live: Live,
    ) -> Result<Option<Table>, Error> {
        if let Some((flow, edition)) = live.flow.take() {
            let tasks = flow.plans().next().map(|plan| Arc::clone(&plan.tasks)).unwrap_or_default();
            let ends = Ends::read(self, sweep, &tasks, edition).await?;
            return laborious(|| Table::new(flow, vec![edition], vec![ends], step, live).map(Some));
        }
        let Some(stored) = self.definition(sweep).await? else { return Ok(None) };
        let damaged = |why: String| Error::Damaged { path: self.path(&["sweeps", sweep, "definition"]), why };
        let (is_given, mut inputs) = (given.is_some(), stored.inputs.clone());
        let (spec, config_maps) = given.unwrap_or_else(|| (stored.spec.clone(), ConfigMaps::new()));
        inputs.config_maps.extend(config_maps);
        inputs.lenient = true;
        let unfold =
            Unfold { records: self, sweep, earlier: Some(&stored), read_all: true, uploads: &mut BTreeSet::new() };
        let unfolded = unfold.run(Definition::new(stored.uid.clone(), spec, inputs, None)).await?;
        let Unfolded { flow, editions, ends, .. } =
            unfolded.map_err(|invalid| if is_given { Error::Given(invalid) } else { damaged(invalid.to_string()) })?;
        laborious(|| Table::new(flow, editions, ends, step, live).map(Some))
    }
}

impl Table {
    fn new(flow: Flow, editions: Vec<Edition>, ends: Vec<Ends>, only: Option<&str>, live: Live) -> Result<Self, Error> {
        let names: Vec<_> = flow.steps.iter().map(|step| &*step.name).collect();
        if let Some(unknown) = only.filter(|only| !names.contains(only)) {
            let problem = format!("no step {unknown:?}; there are: {}", names.join(", "));
            return Err(Error::Given(Invalid::new("--step", problem)));
        }
        let part = |((step, edition), ends): ((Step, Edition), Ends)| {
            let plan = step.plan.ok().filter(|_| only.is_none_or(|only| only == step.name))?;
            Some(Part { plan, edition, ends, skipped: step.skipped })
        };
        let parts: Vec<_> = flow.steps.into_iter().zip(editions).zip(ends).filter_map(part).collect();
        let parameters: IndexSet<_> = parts.iter().flat_map(|part| &part.plan.space.names).cloned().collect();
        let mut results = ResultColumns::default();
        for end in parts.iter().flat_map(|part| part.ends.of(&part.ends.with_results)) {
            results.add(&end?.1.result);
        }
        let (is_workflow, parameters) = (flow.is_workflow, parameters.into_iter().collect());
        Ok(Self { parts, parameters, results, is_workflow, mixed: is_workflow && only.is_none(), live })
    }

    /// The names of the first columns.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    pub fn columns(&self) -> Vec<String> {
        let ours: Vec<_> = self.mixed.then_some(STEP_COLUMN).into_iter().chain(OUR_COLUMNS).collect();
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

    /// The outputs of each task's success, or else of its last attempt if that failed.
    pub fn into_downloads(self) -> impl Iterator<Item = Result<Download, Error>> {
        self.tasks().filter_map(move |(part, index)| {
            let Part { plan, ends, .. } = &self.parts[part];
            let download = |outcome: Outcome| {
                let ((archive, bytes), space) = (ArchiveRef::of(&outcome)?, &plan.space);
                let point = space.names.iter().cloned().zip(space.point(index).into_iter().map(String::from)).collect();
                let step = self.is_workflow.then(|| plan.step.clone());
                Some(Download { step, point, succeeded: outcome.verdict == Verdict::Succeeded, archive, bytes })
            };
            ends.get(index).map(|end| download(end?)).transpose()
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
        row
    }
}
