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
use super::{Edition, Engine, Outcome, SweepName, Time};
use crate::space::{Flow, Plan};

/// What the engine keeps of a Sweep's flow.
#[derive(Debug, Default)]
pub struct Workflow {
    flow: Flow,
    /// Its steps, each after those that it needs.
    order: Vec<SweepName>,
    /// The gates follow from ledgers that have since been read anew.
    stale: bool,
}

impl Sweep {
    fn set_plan(&mut self, plan: Option<Arc<Plan>>, edition: Edition, needed: bool) {
        let tasks = |plan: &Option<Arc<Plan>>| plan.as_ref().map(|plan| Arc::clone(&plan.tasks)).unwrap_or_default();
        if edition != self.edition || tasks(&plan) != tasks(&self.plan) || needed != self.ledger.is_needed() {
            self.ledger.reset(tasks(&plan), edition, needed);
            (self.loaded, self.first_launch, self.forecast) = Default::default();
            self.supplies.retain(|_, supply| *supply == Supply::Underway);
            self.nodes.start_over();
        }
        (self.plan, self.edition, self.gate) = (plan, edition, None);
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

    /// Returns the steps that now wait for their stored outcomes: [`Self::recall`] for each, then [`Self::recalled`].
    pub fn set_flow(&mut self, name: &SweepName, flow: Option<Flow>, editions: &[Edition]) -> Vec<SweepName> {
        let stance = self.sweeps.entry(name.clone()).or_default().stance;
        let (sound, flow) = (flow.as_ref().is_some_and(|flow| flow.flaw.is_none()), flow.unwrap_or_default());
        let order: Vec<_> = flow.steps.iter().map(|step| name.step(&step.name)).collect();
        order.iter().for_each(|step| self.sweeps.entry(step.clone()).or_default().stance = stance);
        let mut unread = Vec::new();
        for name in self.steps(name).map(|(name, _)| name.clone()).collect::<Vec<_>>() {
            let place = order.iter().position(|known| *known == name);
            let plan = place.and_then(|place| flow.steps[place].plan.clone().ok());
            let needed = flow.plans().flat_map(|later| &later.needs).any(|need| need.earlier.step == name.step_name());
            let Some(step) = self.sweeps.get_mut(&name) else { continue };
            // The tasks that it had may be among those that it gets when its table has been written again.
            step.awaits_table = plan.is_none() && place.is_some() && flow.steps.iter().any(|step| step.unread);
            (step.root, step.dropped) = (Some(name.root()), sound && plan.is_none() && !step.awaits_table);
            step.policy = place.map(|place| flow.steps[place].policy.clone()).unwrap_or_default();
            step.set_plan(plan, place.and_then(|place| editions.get(place).copied()).unwrap_or_default(), needed);
            step.loaded |= step.plan.is_none();
            unread.extend((!step.loaded).then_some(name));
        }
        self.workflows.insert(name.clone(), Workflow { flow, order, stale: true });
        if unread.is_empty() {
            self.recalled(name);
        }
        self.placed = None;
        unread
    }

    pub fn recall(&mut self, step: &SweepName, outcomes: &[Outcome]) {
        if let Some(step) = self.sweeps.get_mut(step) {
            outcomes.iter().for_each(|outcome| step.ledger.apply(outcome));
        }
    }

    pub fn recalled(&mut self, name: &SweepName) {
        self.each_step(name, |step| {
            step.loaded = true;
            step.find_outdated();
        });
        self.placed = None;
        self.open_gates(name, true);
        self.judge_failures(name);
    }

    /// Whether all of the Sweep's jobs are being polled.
    pub fn follows(&self, name: &SweepName) -> bool {
        self.steps(name).all(|(_, step)| step.loaded || step.shards.is_empty())
    }

    /// The flow of a Sweep that is no workflow, and its edition.
    pub fn lone_step(&self, name: &SweepName) -> Option<(Flow, Edition)> {
        let flow = self
            .workflows
            .get(name)
            .map(|workflow| &workflow.flow)
            .filter(|flow| !flow.is_workflow && flow.plans().next().is_some())?;
        Some((flow.clone(), self.sweeps.get(name)?.edition))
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

    /// Whether its flow should be made again: a table has been written, or a task waits only for inputs that it tolerates
    /// the failure of.
    pub fn can_unfold(&self, name: &SweepName) -> bool {
        let Some(workflow) = self.workflows.get(name).filter(|workflow| !workflow.stale) else { return false };
        let mut steps = workflow.flow.steps.iter().zip(&workflow.order).map(|(step, name)| (step, &self.sweeps[name]));
        steps.any(|(step, sweep)| {
            (step.unread && sweep.ledger.has_ended()) || sweep.gate.as_ref().is_some_and(|gate| gate.outdated)
        })
    }
}
