//! Lets a task start when its inputs have succeeded, and skips it when one of them never will.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;

use super::inputs::EarlierSteps;
use super::{Ledger, TaskState};
use crate::names::PoolName;
use crate::reuse::Lineage;
use crate::space::{Need, Plan, Tally};

/// How far the inputs from one earlier step are.
#[derive(Debug, Default)]
struct NeedProgress {
    succeeded: Tally,
    /// The inputs that have failed or been skipped.
    failed: Tally,
    /// Whether every task waits for the whole of the earlier step, and that has not ended yet.
    behind_barrier: bool,
}

impl NeedProgress {
    /// Counts the earlier step's tasks that have `ended`, and adds to `affected` the tasks that may now start or be skipped.
    fn take_in(&mut self, need: &Need, earlier: &Ledger, ended: &RoaringBitmap, affected: &mut RoaringBitmap) {
        for index in ended {
            let Some(group) = need.group_of_input(index) else { continue };
            let succeeded = earlier.has_succeeded_at(index);
            if succeeded {
                self.succeeded.add(need, group);
            } else {
                self.failed.add(need, group);
            }
            let failed = self.failed.count(need, group);
            let is_first_failure = !succeeded && failed == 1;
            if is_first_failure || self.succeeded.lacking(need, group) == failed {
                affected.extend(need.takers(group));
            }
        }
    }
}

#[derive(Debug)]
pub struct Gate {
    /// One for each of the step's `Plan::needs`.
    needs: Vec<NeedProgress>,
    /// For each pool, the tasks whose inputs are mostly at its sites already.
    homes: BTreeMap<PoolName, RoaringBitmap>,
    /// Whether a task has all the inputs that it will ever get, while its key still covers inputs that have failed.
    has_outdated_keys: bool,
}

impl Gate {
    pub fn new(plan: &Plan) -> Self {
        let progress = |_| NeedProgress { behind_barrier: plan.policy.barrier, ..NeedProgress::default() };
        Self { needs: plan.needs.iter().map(progress).collect(), homes: BTreeMap::new(), has_outdated_keys: false }
    }

    pub fn at_home_in(&self, pool: &PoolName) -> Option<&RoaringBitmap> {
        self.homes.get(pool)
    }

    pub fn has_outdated_keys(&self) -> bool {
        self.has_outdated_keys
    }

    /// Takes in the tasks that have newly `ended` in each earlier step, by step name, and adds their successes to the
    /// lineage. Returns the indexes of the tasks that this may affect.
    pub fn take_in(
        &mut self,
        plan: &Plan,
        earlier: &EarlierSteps<'_>,
        ended: &BTreeMap<String, RoaringBitmap>,
        lineage: &mut Lineage,
    ) -> RoaringBitmap {
        let mut affected = RoaringBitmap::new();
        for (number, ((need, ledger), progress)) in earlier.iter().zip(&mut self.needs).enumerate() {
            let ended = &ended[&need.earlier.step];
            progress.take_in(need, ledger, ended, &mut affected);
            for index in ended {
                if let Some(success) = ledger.success_at(index) {
                    lineage.add(plan, number, index, success);
                }
            }
            if progress.behind_barrier && ledger.has_ended() {
                progress.behind_barrier = false;
                affected.insert_range(0..plan.tasks.count());
            }
        }
        affected
    }

    /// Says of each of these tasks what its inputs allow: `Pending`, `Blocked` or `Skipped`.
    pub fn admit(
        &mut self,
        plan: &Plan,
        tasks: &RoaringBitmap,
        home_pool: impl Fn(u32) -> Option<PoolName>,
    ) -> Vec<(u32, TaskState)> {
        let mut admissions = Vec::new();
        for index in tasks {
            let state = self.allowed_state(plan, index);
            if state == TaskState::Pending
                && let Some(pool) = home_pool(index)
            {
                self.homes.entry(pool).or_default().insert(index);
            }
            admissions.push((index, state));
        }
        admissions
    }

    fn allowed_state(&mut self, plan: &Plan, index: u32) -> TaskState {
        let mut all_ended = true;
        let mut all_succeeded = true;
        for (need, progress) in plan.needs.iter().zip(&self.needs) {
            let group = need.group(index);
            let (missing, failed) = (progress.succeeded.lacking(need, group), progress.failed.count(need, group));
            if failed > 0 && !need.tolerant {
                return TaskState::Skipped;
            }
            all_ended &= !progress.behind_barrier && missing == failed;
            all_succeeded &= missing == 0;
        }
        self.has_outdated_keys |= all_ended && !all_succeeded;
        if all_ended && all_succeeded { TaskState::Pending } else { TaskState::Blocked }
    }
}
