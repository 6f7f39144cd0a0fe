//! Sorts a step's pending tasks into groups that suit the same jobs. Each group is planned by itself.

use std::collections::BTreeMap;

use super::eligibility::suited_pools;
use crate::engine::state::StepRef;
use crate::names::PoolName;
use crate::time::Time;

pub struct TaskGroup {
    /// The pools that suit the tasks.
    pub pools: Vec<PoolName>,
    /// Whether the tasks cannot be sent to a running job.
    pub new_jobs_only: bool,
    /// The most slots that a job for the tasks may have, if one of them may be what has killed their earlier jobs.
    pub most_slots: Option<u32>,
    pub pending: u64,
    /// Whether this is the group of the tasks that can go anywhere. It also takes in the tasks that wait in the step's jobs.
    pub is_main: bool,
}

/// The main group comes last. While any fresh task is pending it is the only one, and tasks to retry ride along with those.
pub fn task_groups(step: StepRef<'_>, open: &[PoolName], now: Time) -> Vec<TaskGroup> {
    let mut special = BTreeMap::<_, u64>::new();
    if let Some(plan) = step.plan()
        && !step.has_fresh_tasks()
    {
        for task in
            step.ledger().to_retry().iter().filter(|index| step.includes(*index)).map(|index| plan.tasks.key(index))
        {
            let needs = (suited_pools(step, task, open, now), step.needs_new_job(task), step.most_slots(task));
            *special.entry(needs).or_default() += 1;
        }
    }
    special.remove(&(open.to_vec(), false, None));
    let pending = step.pending() - special.values().sum::<u64>();

    let mut groups = Vec::new();
    for ((pools, new_jobs_only, most_slots), pending) in special {
        groups.push(TaskGroup { pools, new_jobs_only, most_slots, pending, is_main: false });
    }
    groups.push(TaskGroup { pools: open.to_vec(), new_jobs_only: false, most_slots: None, pending, is_main: true });
    groups
}
