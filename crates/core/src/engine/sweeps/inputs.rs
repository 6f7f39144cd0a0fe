//! What the tasks of a step take from earlier steps, and which pools have that already.

use std::collections::{BTreeMap, BTreeSet};

use super::{Ledger, TaskState};
use crate::engine::protocol::Successes;
use crate::names::PoolName;
use crate::record::Success;
use crate::reuse::Lineage;
use crate::space::{Need, Plan};

/// The size of a larger group of inputs is estimated from its first so many.
const INPUTS_MEASURED: usize = 64;

/// The earlier steps that one step needs, each with its ledger, in the order of the step's `Plan::needs`.
pub struct EarlierSteps<'a>(Vec<(&'a Need, &'a Ledger)>);

/// The inputs that a group of tasks takes from one earlier step.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct InputGroup<'a> {
    need: usize,
    group: u32,
    /// The pool whose site still has these inputs.
    kept_at: Option<&'a PoolName>,
    bytes: u64,
}

impl<'a> EarlierSteps<'a> {
    pub(super) fn new(needs: Vec<(&'a Need, &'a Ledger)>) -> Self {
        Self(needs)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (&'a Need, &'a Ledger)> {
        self.0.iter().copied()
    }

    /// The inputs of the task at `index`. `keeps_outputs` says whether a pool's sites have files of their own.
    fn groups(&self, index: u32, keeps_outputs: &impl Fn(&PoolName) -> bool) -> Vec<InputGroup<'a>> {
        let mut groups = Vec::new();
        for (number, (need, ledger)) in self.iter().enumerate() {
            let group = need.group(index);
            let inputs = need.inputs(group);
            let measured = inputs.clone().take(INPUTS_MEASURED);
            let successes = || measured.clone().filter_map(|input| ledger.success_at(input));
            let bytes: u64 = successes().map(Success::outputs_bytes).sum();
            // Gathered inputs are sent as one archive, and what an earlier run made has long been removed from its site.
            let is_kept = !need.gathers
                && inputs.clone().next().is_some_and(|input| ledger.state_at(input) == TaskState::Succeeded);
            let kept_at =
                successes().next().map(|success| &success.origin.pool).filter(|pool| is_kept && keeps_outputs(pool));
            let bytes = bytes / measured.len().max(1) as u64 * inputs.len() as u64;
            groups.push(InputGroup { need: number, group, kept_at, bytes });
        }
        groups
    }

    /// The pool that has the largest of a task's inputs.
    pub(super) fn home_pool(&self, index: u32, keeps_outputs: &impl Fn(&PoolName) -> bool) -> Option<PoolName> {
        let groups = self.groups(index, keeps_outputs).into_iter().filter(|group| group.bytes > 0);
        groups.filter_map(|group| Some((group.bytes, group.kept_at?))).max().map(|(_, pool)| pool.clone())
    }

    /// For each of `pools`, about how many bytes of inputs it lacks for one task, going by the tasks at these indexes.
    pub fn missing_bytes(
        &self,
        tasks: &[u32],
        pools: &[PoolName],
        keeps_outputs: &impl Fn(&PoolName) -> bool,
    ) -> Vec<u64> {
        let groups: BTreeSet<_> = tasks.iter().flat_map(|index| self.groups(*index, keeps_outputs)).collect();
        let missing = |pool| groups.iter().filter(move |group| group.kept_at != Some(pool)).map(|group| group.bytes);
        pools.iter().map(|pool| missing(pool).sum::<u64>() / tasks.len().max(1) as u64).collect()
    }

    /// For each earlier step, the successes in each group that the tasks at these indexes take.
    pub fn successes_for(&self, tasks: &[u32]) -> Vec<BTreeMap<u32, Successes>> {
        let of_step = |(need, ledger): (&Need, &Ledger)| {
            let success = |input: u32| Some((input, ledger.success_at(input)?.clone()));
            let groups: BTreeSet<_> = tasks.iter().map(|index| need.group(*index)).collect();
            groups.into_iter().map(|group| (group, need.inputs(group).filter_map(success).collect())).collect()
        };
        self.iter().map(of_step).collect()
    }
}

/// The inputs that a step's tasks would be given, as far as the ledgers of the earlier steps have them.
pub(super) fn lineage(plan: &Plan, earlier: &EarlierSteps<'_>) -> Lineage {
    let mut lineage = Lineage::new(plan);
    for (need, (_, ledger)) in earlier.iter().enumerate() {
        for (index, success) in ledger.successes() {
            lineage.add(plan, need, index, success);
        }
    }
    lineage
}
