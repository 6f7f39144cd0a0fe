//! One step of a Sweep: its tasks, their ledger, and what has been learnt from running them.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::checkpoints::Checkpoints;
use super::gate::Gate;
use super::history::PlacementHistory;
use super::node_health::NodeHealth;
use super::searching::Searching;
use super::site_files::FilesAtSites;
use super::{Ledger, TaskState, verdict};
use crate::names::{JobId, PoolName, SiteId, StepId};
use crate::reason::Note;
use crate::record::{Attempt, Edition, Image, Outcome, Verdict};
use crate::reuse::{Basis, InputSet, Lineage};
use crate::search::Scoreboard;
use crate::space::{Plan, Policy, TaskKey};
use crate::time::Span;

/// Whether the Sweep's spec still has a step.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Presence {
    /// The spec has the step, or is too flawed to tell.
    #[default]
    Current,
    /// The step has no tasks until an earlier step has written its table. Its jobs go on meanwhile.
    AwaitsTable,
    /// The spec has no such step now, or none with tasks. Its jobs are cancelled.
    Dropped,
}

/// What a step is, as of the latest expansion of its Sweep.
pub struct Definition {
    pub plan: Option<Arc<Plan>>,
    pub policy: Policy,
    pub presence: Presence,
    pub basis: Basis,
    /// Whether a later step takes this step's outputs.
    pub is_needed: bool,
    /// Whether the successes of an earlier step may no longer be those by which this step's ledger has judged.
    pub inputs_change: bool,
}

#[derive(Debug, Default)]
pub struct Step {
    id: StepId,
    /// `None` while the step's tasks are not known.
    plan: Option<Arc<Plan>>,
    policy: Policy,
    presence: Presence,
    ledger: Ledger,
    /// Whether the ledger has every stored outcome. Until then a new outcome cannot be judged, so jobs are not polled.
    is_loaded: bool,
    /// Which tasks their inputs allow to start. `None` until the earlier steps have been loaded.
    gate: Option<Gate>,
    /// The inputs of each task. `None` until the earlier steps have been loaded.
    lineage: Option<Lineage>,
    /// For each image id, the version that the step's successes ran in. All later attempts must run in it too.
    images: BTreeMap<u32, Image>,
    nodes: NodeHealth,
    files: FilesAtSites,
    history: PlacementHistory,
    searching: Searching,
    /// How many journals have been damaged, and the job and pool of the first.
    damaged_journals: Option<(u32, JobId, PoolName)>,
}

impl Step {
    pub fn new(id: StepId) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn id(&self) -> &StepId {
        &self.id
    }

    pub fn plan(&self) -> Option<&Arc<Plan>> {
        self.plan.as_ref()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn edition(&self) -> Edition {
        self.ledger.edition()
    }

    pub fn basis(&self) -> Basis {
        Basis { edition: self.edition(), rules: Arc::clone(self.ledger.rules()) }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn ledger_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }

    pub fn nodes(&self) -> &NodeHealth {
        &self.nodes
    }

    pub fn nodes_mut(&mut self) -> &mut NodeHealth {
        &mut self.nodes
    }

    pub fn files(&self) -> &FilesAtSites {
        &self.files
    }

    pub fn files_mut(&mut self) -> &mut FilesAtSites {
        &mut self.files
    }

    pub fn history(&self) -> &PlacementHistory {
        &self.history
    }

    pub fn history_mut(&mut self) -> &mut PlacementHistory {
        &mut self.history
    }

    pub fn searching(&self) -> &Searching {
        &self.searching
    }

    pub fn searching_mut(&mut self) -> &mut Searching {
        &mut self.searching
    }

    pub fn checkpoints(&self, task: TaskKey) -> Checkpoints<'_> {
        Checkpoints::new(self, task)
    }

    pub fn is_loaded(&self) -> bool {
        self.is_loaded
    }

    /// Whether the ledger knows which of the step's tasks are left to run.
    pub fn is_ready(&self) -> bool {
        self.is_loaded && self.gate.is_some() && !self.searching.needs_reloading()
    }

    pub fn is_dropped(&self) -> bool {
        self.presence == Presence::Dropped
    }

    pub fn is_current(&self) -> bool {
        self.presence == Presence::Current
    }

    pub fn has_succeeded(&self) -> bool {
        let successes = self.ledger.count(TaskState::Succeeded) + self.ledger.count(TaskState::Reused);
        let unwanted = if self.searching.is_exhausted() { self.ledger.count(TaskState::Skipped) } else { 0 };
        let is_complete = successes + unwanted == self.ledger.total()
            || self.ledger.scores().is_some_and(Scoreboard::has_reached_goal);
        self.is_loaded && (self.is_dropped() || (self.plan.is_some() && is_complete))
    }

    /// Whether an edit has removed a task that a job holds. Without a plan we cannot tell, and so say no.
    pub fn has_dropped(&self, task: TaskKey) -> bool {
        self.plan.is_some() && !self.ledger.has_task(task)
    }

    /// How often a task may be retried. Without a plan no task is given up, since an edit may bring the tasks back.
    pub fn retries(&self) -> u32 {
        if self.plan.is_some() { self.policy.retries } else { u32::MAX }
    }

    /// How often a task may go on from its checkpoint. Without a plan there is no limit, as for [`Self::retries`].
    pub fn resumes(&self) -> u32 {
        if self.plan.is_some() { self.policy.max_resumes() } else { u32::MAX }
    }

    /// Whether all tasks share stored files, which must be staged at a site before any job goes there.
    pub fn has_common_files(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.common_items().next().is_some())
    }

    /// Whether a site has the files that all tasks need, and none of the step's files are being removed there.
    pub fn is_staged_at(&self, site: &SiteId) -> bool {
        !self.files.is_tidying(site) && (!self.has_common_files() || self.files.is_staged(site))
    }

    /// The successes of earlier steps that a task would be given now.
    pub fn inputs(&self, task: TaskKey) -> InputSet {
        let (Some(plan), Some(lineage)) = (&self.plan, &self.lineage) else { return InputSet::default() };
        if plan.needs.is_empty() {
            return InputSet::default();
        }
        plan.tasks.index(task).map(|index| lineage.of(plan, index)).unwrap_or_default()
    }

    /// The indexes of the tasks whose inputs are mostly at a pool's sites already.
    pub fn tasks_at_home_in(&self, pool: &PoolName) -> Option<&RoaringBitmap> {
        self.gate.as_ref()?.at_home_in(pool)
    }

    /// The next attempt at a task. It needs the usual `run_time`, or twice what it had when a walltime cut it off.
    pub fn next_attempt(&self, task: TaskKey, pool: &PoolName, run_time: Span) -> Attempt {
        let cuts = self.ledger.failed_attempts(task).filter(|attempt| attempt.verdict == Verdict::OutOfTime);
        Attempt {
            task,
            number: self.ledger.next_attempt(task),
            needs: cuts.map(|cut| 2.0 * cut.ran).fold(run_time, Span::max),
            inputs: self.inputs(task).digest(),
            site_data: self.plan.as_ref().and_then(|plan| plan.site_stamp(pool, task)),
        }
    }

    /// Whether a task cannot be sent to a running job. That is so if a walltime has cut it off, since it then needs the
    /// whole walltime of a new job, if its checkpoint has to be staged or is on one machine of several, and if it must be
    /// kept apart from other tasks.
    pub fn needs_new_job(&self, task: TaskKey) -> bool {
        self.ledger.failed_attempts(task).any(|attempt| attempt.verdict == Verdict::OutOfTime)
            || self.checkpoints(task).need_a_new_job()
            || self.most_slots(task).is_some()
    }

    /// The most slots that a task's next job may have, if the task may be what has killed its earlier jobs.
    pub fn most_slots(&self, task: TaskKey) -> Option<u32> {
        verdict::most_slots(self.ledger.failed_attempts(task))
    }

    /// The version of an image that a new job is to run, as far as a success has fixed that.
    pub fn image(&self, id: u32) -> Image {
        self.images.get(&id).cloned().unwrap_or(Image { id, digest: String::new(), pullable: false })
    }

    /// The first success in an image fixes its version. Returns the version that is fixed.
    pub fn fix_image(&mut self, image: &Image) -> &Image {
        self.images.entry(image.id).or_insert_with(|| image.clone())
    }

    pub fn note_damaged_journal(&mut self, job: JobId, pool: &PoolName) {
        let (count, ..) = self.damaged_journals.get_or_insert((0, job, pool.clone()));
        *count += 1;
    }

    pub fn notes(&self) -> Vec<Note> {
        let journals = self.damaged_journals.clone();
        let journals =
            journals.map(|(count, first_job, first_pool)| Note::DamagedJournals { count, first_job, first_pool });
        let moves = self.ledger.timings().moves();
        let moves = (moves.count() > 0).then(|| Note::Moved { attempts: moves.count(), ran: moves.total() });
        self.search_notes().into_iter().chain(self.ledger.left_out()).chain(journals).chain(moves).collect()
    }

    fn search_notes(&self) -> Vec<Note> {
        let search = self.plan.as_ref().and_then(|plan| plan.search());
        let Some((search, scores)) = search.zip(self.ledger.scores()) else { return Vec::new() };
        let no_score =
            scores.lacking_the_score().map(|(_, given)| Note::NoScore { column: search.column.clone(), given });
        let no_progress = scores.lacks_progress().then(|| Note::NoProgress { column: search.column.clone() });
        [no_score, no_progress, self.searching.is_exhausted().then_some(Note::NoFurtherTrial)]
            .into_iter()
            .flatten()
            .collect()
    }

    /// Takes the plan that a proposal has made from the step's own. Returns false if the step has had another since.
    pub(super) fn add_trials(&mut self, plan: &Arc<Plan>) -> bool {
        let Some(old) = self.plan.clone().filter(|old| old.is_of_same_expansion(plan)) else {
            self.searching.end_proposing(false, true);
            return false;
        };
        let new_tasks = old.fixed_tasks()..plan.fixed_tasks();
        if new_tasks.is_empty() {
            for placeholder in plan.fixed_tasks()..plan.tasks.count() {
                self.ledger.admit(placeholder, TaskState::Skipped);
            }
        }
        let have_outcomes = self.ledger.fix_tasks(Arc::clone(&plan.tasks), new_tasks.clone());
        self.searching.end_proposing(new_tasks.is_empty(), have_outcomes);
        self.plan = Some(Arc::clone(plan));
        true
    }

    /// Takes a new definition, and starts the ledger over if that may judge any stored outcome differently. Returns whether
    /// the step's successes may now differ from those that later steps have taken.
    pub(super) fn redefine(&mut self, definition: Definition) -> bool {
        let Definition { plan, policy, presence, basis, is_needed, inputs_change } = definition;
        let tasks = |plan: &Option<Arc<Plan>>| plan.as_ref().map(|plan| Arc::clone(&plan.tasks)).unwrap_or_default();
        let same_tasks = basis.edition == self.edition()
            && tasks(&plan) == tasks(&self.plan)
            && is_needed == self.ledger.is_needed();
        let same_judgement =
            plan.as_ref().is_none_or(|plan| self.ledger.would_judge_alike(plan, &basis.rules)) && !inputs_change;
        let watches_alike = plan.as_ref().zip(self.plan.as_ref()).is_none_or(|(new, old)| new.watches_alike(old));
        if !same_tasks || !same_judgement || !watches_alike {
            self.ledger.reset(tasks(&plan), basis.edition, is_needed);
            self.ledger.keep_scores(plan.as_deref().and_then(Scoreboard::of));
            self.is_loaded = false;
            self.history.start_over();
            self.files.forget_all_staged();
            self.nodes.start_over();
        }
        self.ledger.set_rules(basis.rules);
        self.is_loaded &= !self.searching.restart();
        self.is_loaded |= plan.is_none();
        self.plan = plan;
        self.policy = policy;
        self.presence = presence;
        self.gate = None;
        self.lineage = None;
        self.ledger.take_replaced() || !self.is_loaded
    }

    pub(super) fn has_lineage(&self) -> bool {
        self.lineage.is_some()
    }

    pub(super) fn forget_lineage(&mut self) {
        self.lineage = None;
    }

    /// `lineage` is given only with the first outcomes, when the step has none.
    pub(super) fn load_outcomes(&mut self, lineage: Option<Lineage>, outcomes: &[Outcome]) {
        if lineage.is_some() {
            self.lineage = lineage;
        }
        for outcome in outcomes {
            self.apply(outcome);
        }
    }

    pub(super) fn finish_loading(&mut self) {
        if !self.is_loaded {
            // Later steps were loaded after this one, and so have met only its final successes.
            self.ledger.take_replaced();
        }
        self.is_loaded = true;
    }

    /// Only an outcome that is in the store frees its task, so the ledger never knows more than a restart would.
    pub(super) fn apply_stored(&mut self, outcomes: &[Outcome]) {
        for outcome in outcomes {
            self.apply(outcome);
            self.ledger.release_started(outcome.task);
        }
    }

    fn apply(&mut self, outcome: &Outcome) {
        if let Some(image) = &outcome.image {
            self.fix_image(image);
        }
        if let Some(plan) = &self.plan {
            self.ledger.apply(plan, outcome, self.inputs(outcome.task));
        }
    }

    /// Lends out the gate and the lineage, so that they can be updated from the ledgers of the Sweep's other steps.
    pub(super) fn take_gate(&mut self, plan: &Plan, from_scratch: bool) -> (Gate, Lineage) {
        let gate = self.gate.take().filter(|_| !from_scratch);
        let lineage = self.lineage.take().filter(|_| !from_scratch);
        (gate.unwrap_or_else(|| Gate::new(plan)), lineage.unwrap_or_else(|| Lineage::new(plan)))
    }

    /// Takes back what [`Self::take_gate`] lent out, with what the gate now says of some tasks.
    pub(super) fn put_gate(&mut self, gate: Gate, lineage: Lineage, admissions: Vec<(u32, TaskState)>) {
        for (index, state) in admissions {
            self.ledger.admit(index, state);
        }
        self.gate = Some(gate);
        self.lineage = Some(lineage);
    }

    /// Whether the keys of this step's tasks, or of later ones, no longer match the inputs that they would get, or are new to
    /// its ledger although the store knows them.
    pub(super) fn needs_new_keys(&self) -> bool {
        self.searching.needs_reloading()
            || self.ledger.has_replaced_a_success()
            || self.gate.as_ref().is_some_and(Gate::has_outdated_keys)
    }
}
