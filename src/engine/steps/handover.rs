//! What the tasks of a step take from earlier ones, and what it costs to bring that to a pool.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::engine::ledger::State;
use crate::engine::sweep::Sweep;
use crate::engine::{ArchiveRef, Engine, Intent, Outcome, PoolName, SweepName};
use crate::space::{Plan, TaskKey};

/// Each with the index of its task.
type Successes = Vec<(u32, Arc<Outcome>)>;

/// Of the tasks that have not started, so many stand for all.
const SAMPLE: usize = 64;
/// A larger group is judged by its first inputs.
const INPUTS_SEEN: usize = 64;

/// What the tasks of a submission take from the store, apart from uploads.
#[derive(Debug, Default)]
pub struct Handover {
    /// For each earlier step, the successes in each group that is needed, with their indexes.
    pub inputs: Vec<BTreeMap<u32, Successes>>,
    /// Each with its size.
    pub checkpoints: BTreeMap<TaskKey, (ArchiveRef, u64)>,
}

impl Engine {
    /// The bytes of a task's inputs from each earlier step: its place and the group, and the pool that has kept them.
    fn holdings(&self, root: &SweepName, plan: &Plan, index: u32) -> Vec<((usize, u32), Option<&PoolName>, u64)> {
        let holding = |(place, need): (usize, &crate::space::Need)| {
            let (ledger, group) = (&self.sweeps[&root.step(&need.earlier.step)].ledger, need.group(index));
            let (inputs, seen) = (need.inputs(group), need.inputs(group).len().min(INPUTS_SEEN));
            let yields = || inputs[..seen].iter().filter_map(|input| ledger.yields.get(input));
            let bytes: u64 = yields().filter_map(|outcome| outcome.outputs).map(|outputs| outputs.bytes).sum();
            // What is gathered is sent as one, and what an earlier run made has long been removed.
            let kept = !need.gathers && inputs.first().is_some_and(|input| ledger.state_at(*input) == State::Succeeded);
            let keeps = |pool: &&PoolName| self.pools.get(*pool).is_some_and(|pool| pool.keeps_outputs());
            let pool = yields().next().filter(|_| kept).map(|outcome| &outcome.pool).filter(keeps);
            ((place, group), pool, bytes / seen.max(1) as u64 * inputs.len() as u64)
        };
        plan.needs.iter().enumerate().map(holding).collect()
    }

    pub(super) fn home_of(&self, root: &SweepName, plan: &Plan, index: u32) -> Option<PoolName> {
        let kept = self.holdings(root, plan, index).into_iter().filter_map(|(_, pool, bytes)| Some((bytes, pool?)));
        kept.filter(|(bytes, _)| *bytes > 0).max().map(|(_, pool)| pool.clone())
    }

    /// About how many bytes of inputs each pool lacks for one task.
    pub(in crate::engine) fn lacking(&self, sweep: &Sweep, pools: &[PoolName]) -> Vec<u64> {
        let Some((plan, root)) = sweep.plan.as_ref().filter(|plan| !plan.needs.is_empty()).zip(sweep.root.as_ref())
        else {
            return vec![0; pools.len()];
        };
        let waiting = sweep.jobs().flat_map(|(.., job)| job.waiting.iter().map(|place| job.attempt(*place).task));
        let waiting = waiting.filter_map(|task| plan.tasks.index(task));
        let tasks: Vec<_> = sweep.ledger.fresh.iter().chain(&sweep.ledger.again).chain(waiting).take(SAMPLE).collect();
        let holdings: BTreeSet<_> = tasks.iter().flat_map(|index| self.holdings(root, plan, *index)).collect();
        let lacks = |pool| holdings.iter().filter(move |(_, home, _)| *home != Some(pool)).map(|(.., bytes)| bytes);
        pools.iter().map(|pool| lacks(pool).sum::<u64>() / tasks.len().max(1) as u64).collect()
    }

    pub(in crate::engine) fn handover(
        &self,
        plan: &Plan,
        Intent { sweep: step, pool, packs, .. }: &Intent,
    ) -> Handover {
        let tasks = || packs.iter().flatten().map(|attempt| attempt.task);
        let indexes = || tasks().filter_map(|task| plan.tasks.index(task));
        let of_need = |need: &crate::space::Need| {
            let yields = &self.sweeps[&step.root().step(&need.earlier.step)].ledger.yields;
            let inputs =
                |group| need.inputs(group).iter().filter_map(|input| Some((*input, Arc::clone(yields.get(input)?))));
            let groups: BTreeSet<_> = indexes().map(|index| need.group(index)).collect();
            groups.into_iter().map(|group| (group, inputs(group).collect())).collect()
        };
        let (own, pool) = (&self.sweeps[step], &self.pools[pool]);
        let checkpoints = tasks().filter_map(|task| Some((task, own.stored_checkpoint(task, pool)?))).collect();
        Handover { inputs: plan.needs.iter().map(of_need).collect(), checkpoints }
    }

    /// Whether a later step takes the outputs of this one singly, so that a site should keep what it has made.
    pub(in crate::engine) fn is_taken_singly(&self, step: &SweepName) -> bool {
        let later = self.steps(&step.root()).filter_map(|(_, later)| later.plan.as_ref());
        later.flat_map(|plan| &plan.needs).any(|need| !need.gathers && need.earlier.step == step.step_name())
    }
}
