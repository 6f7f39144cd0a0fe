//! Builds the results table: a row for each task, in the order of the steps and of their points.

mod updating;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use indexmap::IndexSet;
use roaring::RoaringBitmap;
use serde::Serialize;
use serde_json::value::to_raw_value;

use super::patterns;
use crate::api::{SearchStatus, SweepSpec};
use crate::names::{PoolName, SweepName};
use crate::record::{Outcome, PoolSetups, Verdict};
use crate::reuse::{Basis, Reruns};
use crate::search::Scoreboard;
use crate::space::{Inputs, Invalid, Plan, StepGraph, TaskKey, Trials};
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

const TRIAL_COLUMN: &str = "sweep_trial";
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
    basis: Basis,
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
    /// `None` unless the Sweep is a search.
    scores: Option<Scoreboard>,
    live: Live,
}

fn cell(value: impl Serialize) -> Cell {
    to_raw_value(&value).ok()
}

fn scores(StepRows { plan, best_outcomes, .. }: &StepRows) -> Result<Option<Scoreboard>, Error> {
    let Some(mut scores) = Scoreboard::of(plan) else { return Ok(None) };
    for end in best_outcomes.of(&best_outcomes.succeeded | &best_outcomes.failed) {
        let (index, outcome) = end?;
        scores.add(plan, index, &outcome);
    }
    Ok(Some(scores))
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
        for StepRows { plan, basis, best_outcomes, .. } in &mut table.steps {
            let (step, all) = (sweep.step(&plan.step), best_outcomes.succeeded.clone());
            let unmatched = patterns::apply(store, &step, plan, basis.edition, best_outcomes, &all).await?;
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
        mut live: Live,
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
                steps.push(StepRows { plan, basis, best_outcomes, skipped: step.skipped });
            }
        }
        let scores = steps.first().map(scores).transpose()?.flatten();
        live.stopped |= scores.as_ref().is_some_and(Scoreboard::has_reached_goal);
        let parameters: IndexSet<_> = steps.iter().flat_map(|step| &step.plan.space.names).cloned().collect();
        Ok(Self {
            parameters: parameters.into_iter().collect(),
            results: ResultColumns::default(),
            unmatched: Vec::new(),
            is_workflow: graph.is_workflow,
            has_step_column: graph.is_workflow && only_step.is_none(),
            has_images: steps.iter().any(|step| !step.best_outcomes.with_image.is_empty()),
            has_left_out: steps.iter().any(|step| !step.best_outcomes.with_left_out.is_empty()),
            scores,
            steps,
            live,
        })
    }

    /// How many rows say Succeeded or Pruned, and have all their files in the store.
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

    /// The trials of a search, and how they stand.
    pub fn search(&self) -> Option<(&Trials, &Scoreboard)> {
        self.steps.first()?.plan.trials().zip(self.scores.as_ref())
    }

    pub fn search_status(&self) -> Option<SearchStatus> {
        self.search().map(|(trials, scores)| scores.status(trials))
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
        ours.extend(self.scores.as_ref().map(|_| TRIAL_COLUMN));
        ours.extend(self.has_images.then_some(IMAGE_COLUMN));
        ours.extend(self.has_left_out.then_some(LEFT_OUT_COLUMN));
        let results = self.results.header(&self.parameters, &ours);
        self.parameters.iter().cloned().chain(results).chain(ours.into_iter().map(String::from)).collect()
    }

    /// How many of the columns after the parameters are results.
    pub fn result_count(&self) -> usize {
        self.results.cells(None).count()
    }

    /// Whether the table has the column that tells the steps apart.
    pub fn has_step_column(&self) -> bool {
        self.has_step_column
    }

    /// Each task, as the index of its step and its index in that step.
    fn tasks(&self) -> impl Iterator<Item = (usize, u32)> + use<> {
        let counts: Vec<_> = self.steps.iter().map(|step| step.plan.fixed_tasks()).collect();
        counts.into_iter().enumerate().flat_map(|(step, count)| (0..count).map(move |index| (step, index)))
    }

    /// Each step's plan, and the best outcomes of its tasks.
    pub fn outcomes(&self) -> impl Iterator<Item = (&Arc<Plan>, &BestOutcomes)> {
        self.steps.iter().map(|step| (&step.plan, &step.best_outcomes))
    }

    /// How many tasks of each step are in each state. The placeholders of a search count too.
    pub fn state_counts(&self) -> Vec<(String, BTreeMap<&'static str, u64>)> {
        let of_step = |StepRows { plan, best_outcomes, skipped, .. }: &StepRows| {
            let BestOutcomes { succeeded, pruned, failed, .. } = best_outcomes;
            let mut all = RoaringBitmap::new();
            all.insert_range(0..plan.tasks.count());
            let mut left = all.clone();
            let mut take = |tasks: &RoaringBitmap| {
                let before = left.len();
                left -= tasks;
                before - left.len()
            };
            let held = |started: bool| {
                let tasks = self.live.held.iter().filter(|(_, held)| held.0 == started);
                tasks.filter_map(|(task, _)| plan.tasks.index(*task)).collect()
            };
            let counts = [
                ("Failed", take(failed)),
                ("Pruned", take(pruned)),
                ("Succeeded", take(succeeded)),
                ("Running", take(&held(true))),
                ("Queued", take(&held(false))),
                ("Skipped", take(if self.live.stopped { &all } else { skipped })),
                ("Pending", left.len()),
            ];
            (plan.step.clone(), counts.into_iter().filter(|(_, count)| *count > 0).collect())
        };
        self.steps.iter().map(of_step).collect()
    }

    /// The row of a task, which is given as the index of its step and its index in that step.
    pub fn read_row(&self, (step, index): (usize, u32)) -> Result<Vec<Cell>, Error> {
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
        let StepRows { plan, basis: Basis { edition, .. }, skipped, best_outcomes } = step;
        let key = plan.tasks.key(index);
        let done = last.filter(|last| last.verdict == Verdict::Succeeded || edition.gives_up(last));
        let (state, pool) = match (done, self.live.held.get(&key)) {
            (Some(done), _) if edition.gives_up(done) => ("Failed", Some(&done.pool)),
            (Some(done), _) if done.pruned => ("Pruned", Some(&done.pool)),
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
        row.extend(plan.trials().map(|trials| cell(trials.fixed[trials.of_task(index)].number)));
        row.extend(self.has_images.then(|| cell(&done?.image.as_ref()?.digest)));
        row.extend(self.has_left_out.then(|| cell(done?.left_out()?)));
        row
    }
}
