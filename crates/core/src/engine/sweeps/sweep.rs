//! One Sweep: what is wanted of it, its steps, and what passes from one step to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::account::Account;
use super::inputs::{self, EarlierSteps};
use super::step::{Definition, Presence};
use super::{Ledger, Step, TaskState};
use crate::names::{PoolName, StepId, SweepName};
use crate::reason::StopReason;
use crate::record::Outcome;
use crate::reuse::{Basis, Lineage};
use crate::space::{Deadline, FailureLimit, Need, Plan, StepGraph, Terms};
use crate::time::Time;

/// With no `maxFailures`, a Sweep stops if so many tasks fail before any succeeds.
const EARLY_FAILURES: u64 = 20;
/// A search stops if so many tasks succeed without its score, and none with it.
const SUCCESSES_WITHOUT_SCORE: u64 = 10;

/// What is wanted of a Sweep.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SweepMode {
    Run,
    /// Run, and give jobs all the tasks now, because nobody will be there to give them more.
    HandOut,
    /// Withdraw the tasks that are queued, and let running tasks finish.
    Suspend,
    /// Place nothing new, and let what is in flight go on.
    #[default]
    Hold,
    /// Cancel its jobs, but keep its checkpoints, since it may be run again.
    Interrupt,
    /// Cancel its jobs, and remove its files from the sites.
    Cancel,
}

#[derive(Debug)]
pub struct Sweep {
    name: SweepName,
    mode: SweepMode,
    /// The steps as the spec defines them. Empty until the spec has been expanded.
    graph: StepGraph,
    /// The steps of `graph`, and any that an edit has dropped, which may still have jobs. The step `main` is always among
    /// them: it stands for the Sweep until that has been expanded, and has no tasks if the spec has no such step.
    steps: BTreeMap<StepId, Step>,
    /// Whether stored outcomes are being read into the ledgers, so that the steps' gates are out of date.
    is_loading: bool,
    /// Outcomes of steps with inputs that were stored during loading. They can be judged only afterwards.
    unjudged: Vec<(StepId, Vec<Outcome>)>,
    stopped: Option<StopReason>,
    /// When the values of the Sweep's Secrets last changed. Jobs from before then have the old values.
    secrets_changed: Option<Time>,
    /// Set if the Sweep calibrates a pool: how many more bytes each submission stages.
    calibration_padding: Option<u64>,
    has_begun_calibrating: bool,
    account: Account,
}

impl Sweep {
    pub fn new(name: SweepName) -> Self {
        Self {
            steps: BTreeMap::from([(name.main_step(), Step::new(name.main_step()))]),
            name,
            mode: SweepMode::default(),
            graph: StepGraph::default(),
            is_loading: false,
            unjudged: Vec::new(),
            stopped: None,
            secrets_changed: None,
            calibration_padding: None,
            has_begun_calibrating: false,
            account: Account::default(),
        }
    }

    pub fn mode(&self) -> SweepMode {
        self.mode
    }

    /// Returns whether the mode has changed.
    pub fn set_mode(&mut self, mode: SweepMode) -> bool {
        std::mem::replace(&mut self.mode, mode) != mode
    }

    pub fn stopped(&self) -> Option<StopReason> {
        self.stopped
    }

    pub fn is_running(&self) -> bool {
        matches!(self.mode, SweepMode::Run | SweepMode::HandOut) && self.stopped.is_none()
    }

    pub fn note_secrets_changed(&mut self, now: Time) {
        self.secrets_changed = Some(now);
    }

    pub fn secrets_changed_since(&self, time: Time) -> bool {
        self.secrets_changed.is_some_and(|changed| time < changed)
    }

    pub fn set_calibration(&mut self, padding_bytes: Option<u64>) {
        self.calibration_padding = padding_bytes;
    }

    pub fn calibration_padding(&self) -> Option<u64> {
        self.calibration_padding
    }

    /// Returns true once, at the first submission of a Sweep that calibrates.
    pub fn begin_calibrating(&mut self) -> bool {
        self.calibration_padding.is_some() && !std::mem::replace(&mut self.has_begun_calibrating, true)
    }

    pub fn name(&self) -> &SweepName {
        &self.name
    }

    pub fn account(&self) -> &Account {
        &self.account
    }

    pub fn account_mut(&mut self) -> &mut Account {
        &mut self.account
    }

    pub fn terms(&self) -> Terms {
        self.graph.steps.first().map(|step| step.policy.terms).unwrap_or_default()
    }

    pub fn deadline(&self) -> Option<Time> {
        match self.terms().deadline? {
            Deadline::At(time) => Some(time),
            Deadline::AfterStart(span) => Some(self.account.started()? + span),
        }
    }

    /// Whether all tasks are known to have ended, or never to start.
    pub fn has_ended(&self) -> bool {
        let all_have_ended = self.steps().all(|step| step.is_loaded() && step.ledger().has_ended());
        self.stopped.is_some() || (all_have_ended && !self.has_unknown_tasks() && self.graph.plans().next().is_some())
    }

    /// What the Sweep is expected to have spent at its end.
    pub fn forecast_cost(&self) -> Option<f64> {
        let unfinished = self.steps().filter(|step| !step.ledger().has_ended() && self.stopped.is_none());
        let further =
            |step: &Step| step.history().forecast().cost.filter(|_| step.ledger().count(TaskState::Blocked) == 0);
        let in_all = self.account.spent() + unfinished.map(further).sum::<Option<f64>>()?;
        Some(in_all.min(self.terms().budget.unwrap_or(f64::INFINITY)).max(self.account.spent()))
    }

    pub fn graph(&self) -> &StepGraph {
        &self.graph
    }

    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.steps.values()
    }

    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step> {
        self.steps.values_mut()
    }

    pub fn step(&self, id: &StepId) -> Option<&Step> {
        self.steps.get(id)
    }

    pub fn step_mut(&mut self, id: &StepId) -> Option<&mut Step> {
        self.steps.get_mut(id)
    }

    pub fn step_or_add(&mut self, id: &StepId) -> &mut Step {
        self.steps.entry(id.clone()).or_insert_with(|| Step::new(id.clone()))
    }

    /// The ids of the steps that the spec has now, each after the steps that it needs.
    fn defined_steps(&self) -> Vec<StepId> {
        self.graph.steps.iter().map(|step| self.name.step(&step.name)).collect()
    }

    /// The ids of the steps that the spec has now in their order, followed by the ids of all others.
    pub fn steps_in_order(&self) -> Vec<StepId> {
        let mut ids = self.defined_steps();
        let others: Vec<_> = self.steps.keys().filter(|id| !ids.contains(id)).cloned().collect();
        ids.extend(others);
        ids
    }

    /// Takes the Sweep's steps as they have been expanded, with a basis for each. Returns the steps whose ledgers have
    /// started over, and so need their stored outcomes.
    pub fn set_steps(&mut self, graph: Option<StepGraph>, bases: &[Basis]) -> Vec<StepId> {
        let is_valid = graph.as_ref().is_some_and(|graph| graph.flaw.is_none());
        self.graph = graph.unwrap_or_default();
        self.is_loading = true;
        let mut to_load = Vec::new();
        let mut changing: Vec<StepId> = Vec::new();
        for (index, id) in self.steps_in_order().into_iter().enumerate() {
            let defined = self.graph.steps.get(index);
            let plan = defined.and_then(|step| step.plan.clone().ok());
            let presence = match (&plan, defined) {
                (Some(_), _) => Presence::Current,
                // Its old tasks may be among those that it gets when the table has been written again.
                (None, Some(_)) if self.has_unknown_tasks() => Presence::AwaitsTable,
                (None, _) if is_valid => Presence::Dropped,
                (None, _) => Presence::Current,
            };
            let is_changing = |need: &Need| changing.iter().any(|step| step.name() == need.earlier.step);
            let definition = Definition {
                inputs_change: plan.iter().flat_map(|plan| &plan.needs).any(is_changing),
                plan,
                presence,
                policy: defined.map(|step| step.policy.clone()).unwrap_or_default(),
                basis: defined.and(bases.get(index)).cloned().unwrap_or_default(),
                is_needed: self.needs_of(&id).next().is_some(),
            };
            let step = self.step_or_add(&id);
            if step.redefine(definition) {
                changing.push(id.clone());
            }
            if !step.is_loaded() {
                to_load.push(id);
            }
        }
        to_load
    }

    /// How later steps take the outputs of this one.
    fn needs_of(&self, step: &StepId) -> impl Iterator<Item = &Need> {
        self.graph.plans().flat_map(|later| &later.needs).filter(move |need| need.earlier.step == step.name())
    }

    /// Whether a later step takes this one's outputs task by task, so that a site should keep those that it has made.
    pub fn is_taken_singly(&self, step: &StepId) -> bool {
        self.needs_of(step).any(|need| !need.gathers)
    }

    /// Returns all steps that have tasks. Their ledgers stay as they are.
    pub fn start_rereading(&mut self) -> Vec<StepId> {
        for step in self.steps.values_mut() {
            step.forget_lineage();
        }
        self.is_loading = true;
        self.graph.plans().map(|plan| self.name.step(&plan.step)).collect()
    }

    pub fn earlier_steps<'a>(&'a self, plan: &'a Plan) -> EarlierSteps<'a> {
        let ledger_of = |need: &'a Need| (need, self.steps[&self.name.step(&need.earlier.step)].ledger());
        EarlierSteps::new(plan.needs.iter().map(ledger_of).collect())
    }

    /// Reads stored outcomes into a step's ledger. The steps that it needs must have been read before.
    pub fn load_outcomes(&mut self, id: &StepId, outcomes: &[Outcome]) {
        let Some(step) = self.steps.get(id) else { return };
        let plan = step.plan().filter(|_| !step.has_lineage());
        let lineage: Option<Lineage> = plan.map(|plan| inputs::lineage(plan, &self.earlier_steps(plan)));
        self.step_or_add(id).load_outcomes(lineage, outcomes);
    }

    /// Marks every step as loaded, and works out anew which tasks their inputs allow to start. Returns the outcomes that
    /// were set aside meanwhile, to be applied before [`Self::count_after_loading`].
    pub fn finish_loading(&mut self, keeps_outputs: &impl Fn(&PoolName) -> bool) -> Vec<(StepId, Vec<Outcome>)> {
        for step in self.steps.values_mut() {
            step.finish_loading();
        }
        self.is_loading = false;
        self.update_gates(true, keeps_outputs);
        std::mem::take(&mut self.unjudged)
    }

    pub fn count_after_loading(&mut self) {
        for step in self.steps.values_mut() {
            step.ledger_mut().count_reruns();
        }
        self.stopped = self.reason_to_stop();
    }

    /// Whether newly stored outcomes of a step must be set aside, because its inputs are still being loaded.
    pub fn cannot_judge(&self, id: &StepId) -> bool {
        self.is_loading && self.step(id).and_then(Step::plan).is_some_and(|plan| !plan.needs.is_empty())
    }

    pub fn set_aside(&mut self, id: StepId, outcomes: Vec<Outcome>) {
        self.unjudged.push((id, outcomes));
    }

    /// Applies outcomes that have just been stored. Returns whether that has released or skipped tasks of later steps.
    pub fn apply_stored(
        &mut self,
        id: &StepId,
        outcomes: &[Outcome],
        keeps_outputs: &impl Fn(&PoolName) -> bool,
    ) -> bool {
        self.step_or_add(id).apply_stored(outcomes);
        let affects_later_steps = !self.is_loading && self.update_gates(false, keeps_outputs);
        if outcomes.iter().any(|outcome| outcome.gave_up) || self.steps[id].ledger().scores().is_some() {
            self.stopped = self.reason_to_stop();
        }
        affects_later_steps
    }

    /// Tells each step which of its inputs have ended since the last call, or with `from_scratch`, ever. Returns whether
    /// any task was affected.
    fn update_gates(&mut self, from_scratch: bool, keeps_outputs: &impl Fn(&PoolName) -> bool) -> bool {
        let order = self.defined_steps();
        // A copy that succeeds after its task was given up undoes a skip, which only starting from scratch shows.
        let from_scratch = from_scratch || order.iter().any(|id| self.steps[id].ledger().has_reversed_an_end());
        let mut ended = BTreeMap::<String, RoaringBitmap>::new();
        let mut any_affected = false;
        for id in order {
            let step = self.step_or_add(&id);
            let Some(plan) = step.plan().map(Arc::clone) else { continue };
            let recheck_all = from_scratch && (!plan.needs.is_empty() || step.ledger().holds_tasks_back());
            let (mut gate, mut lineage) = step.take_gate(&plan, from_scratch);

            let earlier = self.earlier_steps(&plan);
            let mut affected = gate.take_in(&plan, &earlier, &ended, &mut lineage);
            if recheck_all {
                affected.insert_range(0..plan.tasks.count());
            }
            let admissions = gate.admit(&plan, &affected, |index| earlier.home_pool(index, keeps_outputs));
            any_affected |= !admissions.is_empty();

            let step = self.step_or_add(&id);
            step.put_gate(gate, lineage, admissions);
            ended.insert(id.name().into(), step.ledger_mut().take_ended(from_scratch));
        }
        any_affected
    }

    /// Takes the plan of a search that has got more trials.
    pub fn add_trials(&mut self, id: &StepId, plan: Arc<Plan>) {
        if self.step_or_add(id).add_trials(&plan)
            && let Some(defined) = self.graph.steps.iter_mut().find(|defined| defined.name == id.name())
        {
            defined.plan = Ok(plan);
        }
    }

    /// Whether failures have reached a limit that stops the whole Sweep, or its search has no reason to go on.
    fn reason_to_stop(&self) -> Option<StopReason> {
        let ledgers = || self.steps().map(Step::ledger);
        if let Some(scores) = ledgers().find_map(Ledger::scores) {
            if scores.has_reached_goal() {
                return Some(StopReason::GoalReached);
            } else if scores.lacking_the_score().is_some_and(|(successes, _)| successes >= SUCCESSES_WITHOUT_SCORE) {
                return Some(StopReason::NoScore);
            }
        }
        let count = |state| ledgers().map(|ledger| ledger.count(state)).sum::<u64>();
        let failed = count(TaskState::Failed);
        let total = ledgers().map(Ledger::total).sum();
        let limit = self.steps().find_map(Step::plan)?.policy.failure_limit;
        if failed == 0 || (matches!(limit, FailureLimit::Percent(_)) && self.has_unknown_tasks()) {
            return None;
        }
        if let Some(allowed) = limit.most(total) {
            return (failed > allowed).then_some(StopReason::OverMaxFailures { failed, allowed });
        }
        if failed + count(TaskState::Skipped) == total && !self.has_unknown_tasks() {
            return Some(StopReason::EveryTaskFailed);
        }
        let first_success = ledgers().filter_map(Ledger::first_success).min_by(Time::total_cmp);
        let early = || ledgers().map(|ledger| ledger.failures_before(first_success)).sum::<u64>();
        (failed >= EARLY_FAILURES && early() >= EARLY_FAILURES)
            .then_some(StopReason::FirstTasksFailed { count: EARLY_FAILURES })
    }

    pub fn has_succeeded(&self) -> bool {
        self.steps().all(Step::has_succeeded) && !self.has_unknown_tasks() && !self.graph.is_partial
    }

    /// Whether a step has yet to write the table from which later steps take their parameters.
    pub fn has_unknown_tasks(&self) -> bool {
        self.graph.steps.iter().any(|step| step.unread)
    }

    /// Whether the spec should be expanded again. That is so when a step has written its table, when a task waits only
    /// for failed inputs that it tolerates, and when a success that later tasks may have taken has been replaced.
    pub fn needs_expansion(&self) -> bool {
        let needs_it = |defined: &crate::space::Step| {
            let step = &self.steps[&self.name.step(&defined.name)];
            (defined.unread && step.ledger().has_ended()) || step.needs_new_keys()
        };
        !self.is_loading && self.graph.steps.iter().any(needs_it)
    }

    /// The steps and the basis of a Sweep that has a single `task`.
    pub fn single_step(&self) -> Option<(StepGraph, Basis)> {
        if self.graph.is_workflow || self.graph.plans().next().is_none() {
            return None;
        }
        Some((self.graph.clone(), self.step(&self.name.main_step())?.basis()))
    }
}

#[cfg(test)]
mod tests;
