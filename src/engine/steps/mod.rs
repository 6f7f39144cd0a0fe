//! The steps of a Sweep. Each is run as a Sweep of its own, and here they are told what they share.

mod gate;
mod handover;
mod limits;
mod view;

use std::sync::Arc;

pub use gate::Gate;
pub use handover::Handover;

use super::site_files::Supply;
use super::sweep::{Sweep, SweepStance};
use super::{Causes, Edition, Engine, FaultKind, Lineage, Outcome, SweepName, Time};
use crate::space::{Flow, Plan};

/// What the engine keeps of a Sweep's flow.
#[derive(Debug, Default)]
pub struct Workflow {
    flow: Flow,
    /// Its steps, each after those that it needs.
    order: Vec<SweepName>,
    /// The gates follow from ledgers that have since been read anew.
    stale: bool,
    /// Outcomes that were stored meanwhile, of steps with inputs. They can be judged when the earlier steps have been read.
    unjudged: Vec<(SweepName, Vec<Outcome>)>,
}

/// What decides the meaning of a step's stored outcomes.
#[derive(Debug, Clone, Default)]
pub struct Basis {
    pub edition: Edition,
    pub causes: Arc<Causes>,
}

impl Sweep {
    /// `inputs_change` says that an earlier step's successes may no longer be those that the ledger has judged by.
    fn set_plan(
        &mut self,
        plan: Option<Arc<Plan>>,
        Basis { edition, causes }: Basis,
        needed: bool,
        inputs_change: bool,
    ) {
        let tasks = |plan: &Option<Arc<Plan>>| plan.as_ref().map(|plan| Arc::clone(&plan.tasks)).unwrap_or_default();
        let same_tasks =
            edition == self.edition && tasks(&plan) == tasks(&self.plan) && needed == self.ledger.is_needed();
        let same_causes = plan.as_ref().is_none_or(|plan| self.ledger.stands_under(plan, &causes)) && !inputs_change;
        if !same_tasks || !same_causes {
            self.ledger.reset(tasks(&plan), edition, needed);
            (self.loaded, self.first_launch, self.forecast) = Default::default();
            self.supplies.retain(|_, supply| *supply != Supply::Done);
            self.nodes.start_over();
        }
        self.ledger.set_causes(causes);
        (self.plan, self.edition, self.gate, self.lineage) = (plan, edition, None, None);
    }
}

impl Engine {
    /// A Sweep's own name comes first, whether or not it has a step `main`. Steps that an edit has dropped are among them.
    pub(super) fn steps<'a>(
        &'a self,
        root: &SweepName,
    ) -> impl Iterator<Item = (&'a SweepName, &'a Sweep)> + Clone + use<'a> {
        let (first, own) = (root.step(""), self.sweeps.get_key_value(root));
        own.into_iter().chain(self.sweeps.range(first.clone()..).take_while(move |(name, _)| name.starts_with(&*first)))
    }

    fn each_step(&mut self, root: &SweepName, mut change: impl FnMut(&mut Sweep)) {
        self.sweeps.entry(root.clone()).or_default();
        for name in self.steps(root).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.sweeps.entry(name).and_modify(&mut change);
        }
    }

    pub fn set_stance(&mut self, name: &SweepName, stance: SweepStance) {
        let mut changed = false;
        self.each_step(name, |step| changed |= std::mem::replace(&mut step.stance, stance) != stance);
        self.placed.take_if(|_| changed);
    }

    pub fn secrets_changed(&mut self, name: &SweepName, now: Time) {
        self.each_step(name, |step| step.secrets_changed = Some(now));
        self.placed = None;
    }

    /// Returns the steps that now wait for their stored outcomes: [`Self::recall`] for each in that order, and then
    /// [`Self::recalled`].
    pub fn set_flow(&mut self, root: &SweepName, flow: Option<Flow>, bases: &[Basis]) -> Vec<SweepName> {
        let stance = self.sweeps.entry(root.clone()).or_default().stance;
        let (sound, flow) = (flow.as_ref().is_some_and(|flow| flow.flaw.is_none()), flow.unwrap_or_default());
        let order: Vec<_> = flow.steps.iter().map(|step| root.step(&step.name)).collect();
        order.iter().for_each(|step| self.sweeps.entry(step.clone()).or_default().stance = stance);
        let dropped: Vec<_> =
            self.steps(root).map(|(name, _)| name.clone()).filter(|name| !order.contains(name)).collect();
        let (mut unread, mut changing) = (Vec::new(), Vec::new());
        for name in order.iter().chain(&dropped) {
            let place = order.iter().position(|known| known == name);
            let plan = place.and_then(|place| flow.steps[place].plan.clone().ok());
            let needed = flow.plans().flat_map(|later| &later.needs).any(|need| need.earlier.step == name.step_name());
            let inputs_change =
                plan.iter().flat_map(|plan| &plan.needs).any(|need| changing.contains(&&*need.earlier.step));
            let Some(step) = self.sweeps.get_mut(name) else { continue };
            // The tasks that it had may be among those that it gets when its table has been written again.
            step.awaits_table = plan.is_none() && place.is_some() && flow.steps.iter().any(|step| step.unread);
            (step.root, step.dropped) = (Some(root.clone()), sound && plan.is_none() && !step.awaits_table);
            step.policy = place.map(|place| flow.steps[place].policy.clone()).unwrap_or_default();
            let basis = place.and_then(|place| bases.get(place).cloned()).unwrap_or_default();
            step.set_plan(plan, basis, needed, inputs_change);
            step.loaded |= step.plan.is_none();
            if std::mem::take(&mut step.ledger.replaced) || !step.loaded {
                changing.push(name.step_name());
            }
            if !step.loaded {
                unread.push(name.clone());
                self.forget_failed_files(name);
            }
        }
        let unjudged = self.workflows.remove(root).map(|old| old.unjudged).unwrap_or_default();
        self.workflows.insert(root.clone(), Workflow { flow, order, stale: true, unjudged });
        if unread.is_empty() {
            self.recalled(root);
        }
        self.placed = None;
        unread
    }

    /// As [`Self::set_flow`] returns them, all steps with tasks. Their ledgers stay, and take in what could not be read.
    pub fn read_again(&mut self, root: &SweepName) -> Vec<SweepName> {
        self.each_step(root, |step| step.lineage = None);
        let Some(workflow) = self.workflows.get_mut(root) else { return Vec::new() };
        workflow.stale = true;
        workflow.flow.plans().map(|plan| root.step(&plan.step)).collect()
    }

    /// What could not be staged for a step may be an upload that has been replaced, or an output that is made again.
    fn forget_failed_files(&mut self, step: &SweepName) {
        for pool in self.pools.values_mut() {
            if pool.backoffs.get(step).is_some_and(|backoff| backoff.fault.kind == FaultKind::FilesFailed) {
                pool.backoffs.remove(step);
                pool.trouble.take_if(|fault| fault.kind == FaultKind::FilesFailed);
            }
        }
    }

    /// The inputs that a step's tasks would be given, as far as the ledgers of the earlier steps have them.
    fn lineage(&self, step: &SweepName) -> Option<Lineage> {
        let plan = self.sweeps.get(step)?.plan.as_ref()?;
        let mut lineage = Lineage::new(plan);
        for (place, need) in plan.needs.iter().enumerate() {
            for (index, success) in &self.sweeps[&step.root().step(&need.earlier.step)].ledger.yields {
                lineage.add(plan, place, *index, success);
            }
        }
        Some(lineage)
    }

    pub fn recall(&mut self, name: &SweepName, outcomes: &[Outcome]) {
        let lineage = self.sweeps.get(name).filter(|step| step.lineage.is_none()).and_then(|_| self.lineage(name));
        if let Some(step) = self.sweeps.get_mut(name) {
            step.lineage = step.lineage.take().or(lineage);
            outcomes.iter().for_each(|outcome| step.apply(outcome));
        }
    }

    pub fn recalled(&mut self, name: &SweepName) {
        self.each_step(name, |step| {
            // Later steps were read after one that was read anew, and so have met only its final successes.
            step.ledger.replaced &= step.loaded;
            step.loaded = true;
            step.find_outdated();
        });
        self.placed = None;
        self.open_gates(name, true);
        let unjudged = self.workflows.get_mut(name).map(|workflow| std::mem::take(&mut workflow.unjudged));
        for (step, outcomes) in unjudged.into_iter().flatten() {
            self.stored(&step, outcomes);
        }
        self.each_step(name, |step| step.ledger.count_reruns());
        self.judge_failures(name);
    }

    pub(super) fn stored(&mut self, name: &SweepName, outcomes: Vec<Outcome>) {
        let (root, Some(step)) = (name.root(), self.sweeps.get_mut(name)) else { return };
        let has_inputs = step.plan.as_ref().is_some_and(|plan| !plan.needs.is_empty());
        if let Some(workflow) = self.workflows.get_mut(&root).filter(|workflow| workflow.stale && has_inputs) {
            return workflow.unjudged.push((name.clone(), outcomes));
        }
        step.stored(&outcomes);
        self.open_gates(&root, false);
        if outcomes.iter().any(|outcome| outcome.gave_up) {
            self.judge_failures(&root);
        }
    }

    /// Whether all of the Sweep's jobs are being polled.
    pub fn follows(&self, name: &SweepName) -> bool {
        self.steps(name).all(|(_, step)| step.loaded || step.shards.is_empty())
    }

    /// The flow of a Sweep that is no workflow, and its basis.
    pub fn lone_step(&self, name: &SweepName) -> Option<(Flow, Basis)> {
        let flow = self
            .workflows
            .get(name)
            .map(|workflow| &workflow.flow)
            .filter(|flow| !flow.is_workflow && flow.plans().next().is_some())?;
        let step = self.sweeps.get(name)?;
        Some((flow.clone(), Basis { edition: step.edition, causes: Arc::clone(step.ledger.causes()) }))
    }

    /// Whether nothing of the Sweep is in flight, at a site or to the store.
    pub fn is_idle(&self, name: &SweepName) -> bool {
        self.steps(name).all(|(_, step)| step.shards.is_empty())
    }

    /// Drops a Sweep that is idle.
    pub fn forget(&mut self, name: &SweepName) {
        for step in self.steps(name).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            self.sweeps.remove(&step);
            self.pools.values_mut().for_each(|pool| _ = pool.backoffs.remove(&step));
        }
        self.workflows.remove(name);
    }

    /// Whether a step has yet to write a table, so that the Sweep has tasks that are not known.
    pub(super) fn is_unfolding(&self, name: &SweepName) -> bool {
        self.workflows.get(name).is_some_and(|workflow| workflow.flow.steps.iter().any(|step| step.unread))
    }

    /// Whether its flow should be made again: a table has been written, a task waits only for inputs that it tolerates
    /// the failure of, or a success that later tasks may have taken has given way to another.
    pub fn can_unfold(&self, name: &SweepName) -> bool {
        let Some(workflow) = self.workflows.get(name).filter(|workflow| !workflow.stale) else { return false };
        let mut steps = workflow.flow.steps.iter().zip(&workflow.order).map(|(step, name)| (step, &self.sweeps[name]));
        steps.any(|(step, sweep)| {
            (step.unread && sweep.ledger.has_ended())
                || sweep.ledger.replaced
                || sweep.gate.as_ref().is_some_and(|gate| gate.outdated)
        })
    }
}
