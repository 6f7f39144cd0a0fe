//! Builds the results table: a row for each task, in the order of the steps and of their points.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use roaring::RoaringBitmap;
use serde::Serialize;
use serde_json::value::to_raw_value;

use super::patterns;
use crate::api::SweepSpec;
use crate::names::{PoolName, SweepName};
use crate::record::{Edition, Outcome, PoolSetups, Verdict};
use crate::reuse::{Basis, Reruns};
use crate::space::{Inputs, Invalid, Plan, StepGraph, TaskKey, Tasks};
use crate::store::{
    BestOutcomes, Cell, Definition, Download, Error, Expanded, Expansion, NamespaceStore, ResultColumns, block_in_place,
};
use crate::wire::layout::Artifact;

const STEP_COLUMN: &str = "sweep_step";
const OUR_COLUMNS: [&str; 11] = [
    "sweep_state",
    "sweep_pool",
    "sweep_attempts",
    "sweep_exit_code",
    "sweep_wait_seconds",
    "sweep_run_seconds",
    "sweep_task",
    "sweep_job",
    "sweep_node",
    "sweep_cpu_seconds",
    "sweep_peak_memory_bytes",
];

/// The image column and the left-out column come last. Each is there only if some row has a value in it.
const IMAGE_COLUMN: &str = "sweep_image";
const LEFT_OUT_COLUMN: &str = "sweep_left_out";

/// A Sweep as the user's files describe it, which is used instead of the stored definition.
pub struct Given {
    pub spec: SweepSpec,
    pub inputs: Inputs,
    pub pools: PoolSetups,
}

/// What only a running engine knows.
#[derive(Debug, Default)]
pub struct Live {
    /// The tasks that are in jobs, each with whether it has started, and with its pool.
    pub held: HashMap<TaskKey, (bool, PoolName)>,
    /// Whether failures have stopped the Sweep.
    pub stopped: bool,
    /// The engine's own graph, if the Sweep has no steps. Using it saves a second copy of the tasks' keys.
    pub graph: Option<(StepGraph, Basis)>,
}

/// The rows of one step.
struct StepRows {
    plan: Arc<Plan>,
    edition: Edition,
    best_outcomes: BestOutcomes,
    skipped: RoaringBitmap,
}

pub struct Table {
    steps: Vec<StepRows>,
    parameters: Vec<String>,
    results: ResultColumns,
    /// A sentence for each pattern that has found nothing in the stdout of some successes.
    pub unmatched: Vec<String>,
    is_workflow: bool,
    has_step_column: bool,
    has_images: bool,
    has_left_out: bool,
    live: Live,
}

fn cell(value: impl Serialize) -> Cell {
    to_raw_value(&value).ok()
}

impl Table {
    /// Reads a Sweep's table, or only the rows of one `step`. The points come from `given` if there is one, and
    /// otherwise from the stored Sweep. Returns `None` if the store has never had a valid Sweep of this name.
    pub async fn read(
        store: &NamespaceStore,
        sweep: &SweepName,
        given: Option<Given>,
        step: Option<&str>,
        live: Live,
    ) -> Result<Option<Self>, Error> {
        let Some(mut table) = Self::read_outcomes(store, sweep, given, step, live).await? else { return Ok(None) };
        for StepRows { plan, edition, best_outcomes, .. } in &mut table.steps {
            let unmatched = patterns::apply(store, &sweep.step(&plan.step), plan, *edition, best_outcomes).await?;
            table.unmatched.extend(unmatched);
        }
        block_in_place(|| table.find_result_columns())?;
        Ok(Some(table))
    }

    fn find_result_columns(&mut self) -> Result<(), Error> {
        for StepRows { plan, best_outcomes, .. } in &self.steps {
            self.results.add(&plan.patterns.iter().map(|pattern| (pattern.name.clone(), Box::default())).collect());
            for entry in best_outcomes.of(&best_outcomes.with_results) {
                let (_, outcome) = entry?;
                self.results.add(&outcome.result);
            }
        }
        Ok(())
    }

    /// Reads a table that lacks the columns of the tasks' results, which spares reading any log.
    pub async fn read_outcomes(
        store: &NamespaceStore,
        sweep: &SweepName,
        given: Option<Given>,
        step: Option<&str>,
        mut live: Live,
    ) -> Result<Option<Self>, Error> {
        if let Some((graph, mut basis)) = live.graph.take() {
            Arc::make_mut(&mut basis.rules).keeps_reopened = true;
            let mut best_outcomes = Vec::new();
            for plan in graph.plans() {
                best_outcomes.push(BestOutcomes::read(store, &sweep.main_step(), plan, &basis, &[]).await?);
            }
            return block_in_place(|| Self::new(graph, vec![basis], best_outcomes, step, live).map(Some));
        }

        let Some(stored) = store.definition(sweep).await? else { return Ok(None) };
        let is_given = given.is_some();
        let as_stored = || Given { spec: stored.spec.clone(), inputs: Inputs::default(), pools: PoolSetups::new() };
        let Given { spec, inputs: given_inputs, pools } = given.unwrap_or_else(as_stored);
        let mut inputs = stored.inputs.clone();
        inputs.extend(given_inputs);
        inputs.lenient = true;
        let definition = Definition::new(stored.uid.clone(), spec, inputs, None);
        let expansion =
            Expansion { records: store, sweep, earlier: Some(&stored), read_all: true, uploads: &mut BTreeSet::new() };
        let Expanded { graph, bases, best_outcomes, .. } = match expansion.run_on(definition, &pools).await? {
            Ok(expanded) => expanded,
            Err(invalid) if is_given => return Err(Error::Given(invalid)),
            Err(invalid) => {
                let path = store.path(&["sweeps", sweep, "definition"]);
                return Err(Error::Damaged { path, why: invalid.to_string() });
            }
        };
        block_in_place(|| Self::new(graph, bases, best_outcomes, step, live).map(Some))
    }

    fn new(
        graph: StepGraph,
        bases: Vec<Basis>,
        best_outcomes: Vec<BestOutcomes>,
        only_step: Option<&str>,
        live: Live,
    ) -> Result<Self, Error> {
        let names: Vec<_> = graph.steps.iter().map(|step| &*step.name).collect();
        if let Some(name) = only_step
            && !names.contains(&name)
        {
            let problem = format!("no step {name:?}; there are: {}", names.join(", "));
            return Err(Error::Given(Invalid::new("--step", problem)));
        }
        let mut steps = Vec::new();
        for ((step, basis), best_outcomes) in graph.steps.into_iter().zip(bases).zip(best_outcomes) {
            if only_step.is_none_or(|name| name == step.name)
                && let Ok(plan) = step.plan
            {
                steps.push(StepRows { plan, edition: basis.edition, best_outcomes, skipped: step.skipped });
            }
        }
        let parameters: IndexSet<_> = steps.iter().flat_map(|step| &step.plan.space.names).cloned().collect();
        Ok(Self {
            parameters: parameters.into_iter().collect(),
            results: ResultColumns::default(),
            unmatched: Vec::new(),
            is_workflow: graph.is_workflow,
            has_step_column: graph.is_workflow && only_step.is_none(),
            has_images: steps.iter().any(|step| !step.best_outcomes.with_image.is_empty()),
            has_left_out: steps.iter().any(|step| !step.best_outcomes.with_left_out.is_empty()),
            steps,
            live,
        })
    }

    /// How many rows say Succeeded and have all their files in the store.
    pub async fn count_intact_successes(&self, store: &NamespaceStore, sweep: &SweepName) -> Result<u64, Error> {
        let mut whole = 0;
        for StepRows { plan, best_outcomes, .. } in &self.steps {
            let step = sweep.step(&plan.step);
            let mut audit = store.audit(&step, false).await?;
            for success in best_outcomes.of(&best_outcomes.with_artifacts) {
                let (_, success) = success?;
                audit.check(&success).await?;
            }
            whole += best_outcomes.succeeded.len().saturating_sub(audit.faults());
        }
        Ok(whole)
    }

    /// Counts the rows that have had a success which no longer counts.
    pub fn reruns(&self) -> Reruns {
        self.steps.iter().map(|step| step.best_outcomes.reruns()).sum()
    }

    /// The names of the parameters, which are the first columns.
    pub fn parameters(&self) -> &[String] {
        &self.parameters
    }

    /// The names of all columns: the parameters, then the tasks' results, then our own `sweep_` columns.
    pub fn columns(&self) -> Vec<String> {
        let mut ours = Vec::new();
        ours.extend(self.has_step_column.then_some(STEP_COLUMN));
        ours.extend(OUR_COLUMNS);
        ours.extend(self.has_images.then_some(IMAGE_COLUMN));
        ours.extend(self.has_left_out.then_some(LEFT_OUT_COLUMN));
        let results = self.results.header(&self.parameters, &ours);
        self.parameters.iter().cloned().chain(results).chain(ours.into_iter().map(String::from)).collect()
    }

    /// Whether the table has the column that tells the steps apart.
    pub fn has_step_column(&self) -> bool {
        self.has_step_column
    }

    /// Each task, as the index of its step and its index in that step.
    fn tasks(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let counts: Vec<_> = self.steps.iter().map(|step| step.plan.tasks.count()).collect();
        counts.into_iter().enumerate().flat_map(|(step, count)| (0..count).map(move |index| (step, index)))
    }

    /// Each step's name and tasks, in the order of the rows.
    pub(super) fn steps(&self) -> Vec<(String, Arc<Tasks>)> {
        self.steps.iter().map(|step| (step.plan.step.clone(), Arc::clone(&step.plan.tasks))).collect()
    }

    /// Each step's plan, and the best outcomes of its tasks.
    pub fn outcomes(&self) -> impl Iterator<Item = (&Arc<Plan>, &BestOutcomes)> {
        self.steps.iter().map(|step| (&step.plan, &step.best_outcomes))
    }

    fn read_row(&self, (step, index): (usize, u32)) -> Result<Vec<Cell>, Error> {
        let step = &self.steps[step];
        Ok(self.row(step, index, step.best_outcomes.get(index)?.as_ref()))
    }

    pub fn rows(&self) -> impl Iterator<Item = Result<Vec<Cell>, Error>> {
        self.tasks().map(|task| self.read_row(task))
    }

    pub fn into_rows(self) -> impl Iterator<Item = Result<Vec<Cell>, Error>> {
        self.tasks().map(move |task| self.read_row(task))
    }

    /// The files of each task's success, or else of its last attempt. A task that has had no attempt is left out.
    pub fn into_downloads(self) -> impl Iterator<Item = Result<Download, Error>> {
        self.tasks().filter_map(move |(step, index)| {
            let StepRows { plan, best_outcomes, .. } = &self.steps[step];
            let download = |outcome: Outcome| {
                let values = plan.space.point(index).into_iter().map(String::from);
                Download {
                    task: outcome.task,
                    step: self.is_workflow.then(|| plan.step.clone()),
                    point: plan.space.names.iter().cloned().zip(values).collect(),
                    succeeded: outcome.verdict == Verdict::Succeeded,
                    archive: outcome.artifact(Artifact::Outputs).or_else(|| outcome.artifact(Artifact::Files)),
                    left_out: outcome.left_out().map(String::from),
                }
            };
            best_outcomes.get(index).map(|outcome| outcome.map(download)).transpose()
        })
    }

    /// The cells of one task, in the order of [`Self::columns`]. `last` is the task's success, or else its last
    /// attempt.
    fn row(&self, step: &StepRows, index: u32, last: Option<&Outcome>) -> Vec<Cell> {
        let StepRows { plan, edition, skipped, best_outcomes, .. } = step;
        let key = plan.tasks.key(index);
        let done = last.filter(|last| last.verdict == Verdict::Succeeded || edition.gives_up(last));
        let (state, pool) = match (done, self.live.held.get(&key)) {
            (Some(done), _) if edition.gives_up(done) => ("Failed", Some(&done.pool)),
            (Some(done), _) => ("Succeeded", Some(&done.pool)),
            (None, Some((true, pool))) => ("Running", Some(pool)),
            (None, Some((false, pool))) => ("Queued", Some(pool)),
            (None, None) if self.live.stopped || skipped.contains(index) => ("Skipped", None),
            (None, None) => ("Pending", None),
        };
        let point = plan.space.point(index);
        let value = |name| cell(&point[plan.space.names.iter().position(|own| own == name)?]);
        let mut row: Vec<_> = self.parameters.iter().map(value).collect();
        row.extend(self.results.cells(done.map(|done| &done.result)));
        row.extend(self.has_step_column.then(|| cell(&plan.step)));
        row.extend([
            cell(state),
            pool.and_then(cell),
            cell(best_outcomes.attempts(index, last) + u32::from(state == "Running")),
            done.and_then(|done| cell(done.exit_code?)),
            done.and_then(|done| cell(done.waited)),
            done.and_then(|done| cell(done.ran)),
            cell(key),
            done.and_then(|done| cell(done.job_id.as_ref()?)),
            done.filter(|done| !done.node.is_empty()).and_then(|done| cell(&done.node)),
            done.and_then(|done| cell(done.cpu_time?)),
            done.and_then(|done| cell(done.peak_memory?)),
        ]);
        row.extend(self.has_images.then(|| cell(&done?.image.as_ref()?.digest)));
        row.extend(self.has_left_out.then(|| cell(done?.left_out()?)));
        row
    }
}
