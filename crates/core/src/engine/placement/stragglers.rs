//! Gives a task that is running late a second copy, where its Sweep allows duplicates.

use std::collections::BTreeMap;

use super::estimate::PoolEstimate;
use super::problem::PlacementProblem;
use super::timing::running_tasks;
use super::{JobArray, Snapshot};
use crate::engine::state::StepRef;
use crate::engine::sweeps::TaskState;
use crate::names::PoolName;
use crate::record::Attempt;
use crate::space::TaskKey;
use crate::time::Span;

/// A task is late once it has run for so many times the usual.
const LATE: f64 = 1.5;
/// A late task is copied if it is expected to need this share of the copy's time, since an overrun is often far longer.
const WORTH_COPYING: f64 = 0.5;
const MOST_COPIES_AT_ONCE: usize = 32;

/// Each late task, with how much longer it is expected to take, the longest first.
fn late_tasks(problem: &PlacementProblem<'_>) -> Vec<(TaskKey, Span)> {
    let (step, now) = (problem.step(), problem.now());
    // An input that was there for the first copy may since have to be made again.
    let can_be_copied = |task| {
        step.ledger().copies(task) == 1
            && step.inputs(task).is_complete()
            && matches!(step.ledger().state(task), Some(TaskState::Running | TaskState::Queued))
    };
    let late_after = LATE * problem.shortest_run_time();
    let mut late = Vec::new();
    for it in step.own_shards().flat_map(|shard| shard.live_jobs()) {
        let pool = problem.estimates().iter().position(|estimate| *estimate.name() == it.intent().pool);
        let is_unreachable = step.state.sites.get(&it.intent().site).is_some_and(|site| !site.is_open());
        let running: BTreeMap<_, _> = running_tasks(step, it, now).map(|task| (task.position, task)).collect();
        for (position, task) in it.job.tasks().held() {
            let remaining = match (pool, running.get(&position)) {
                // An outage is expected to last as long again.
                _ if is_unreachable => now - it.job.last_read().unwrap_or(it.intent().at),
                (Some(pool), Some(running)) if now - running.run.started > late_after * running.size => {
                    problem.timing().remaining(pool, it.job, running) / running.size
                }
                _ => continue,
            };
            if can_be_copied(task) {
                late.push((task, remaining));
            }
        }
    }
    late.sort_by(|(_, a), (_, b)| b.total_cmp(a));
    late
}

/// Jobs of one task each, on the pool where a copy would end soonest, for as many late tasks as that pool has room for.
pub fn copies_of_stragglers(
    snapshot: Snapshot<'_>,
    step: StepRef<'_>,
    open: &[PoolName],
) -> Option<(JobArray, Vec<Vec<Attempt>>)> {
    let problem = PlacementProblem::new(snapshot, step, open, None);
    let parallel_room = step.parallel_room(step.policy().max_parallel).unwrap_or(u32::MAX);
    let room =
        |it: &PoolEstimate<'_>| it.free_slots().min(it.free_jobs()).min(parallel_room).min(it.pool.largest_array());
    let copy_ends = |it: &PoolEstimate<'_>| it.new_job_wait(0) + it.run_time;
    let able = problem.estimates().iter().filter(|it| {
        it.knows_run_time
            && !it.is_used_sparingly()
            && it.free_submitters() > 0
            && it.pool.health().backoff(step.id()).is_none()
            && room(it) > 0
    });
    let best = able.min_by(|a, b| copy_ends(a).total_cmp(&copy_ends(b)))?;

    let threshold = WORTH_COPYING * copy_ends(best);
    let worth_it = late_tasks(&problem).into_iter().filter(|(_, remaining)| *remaining > threshold);
    let copies = worth_it.take((room(best) as usize).min(MOST_COPIES_AT_ONCE));
    let packs: Vec<_> = copies.map(|(task, _)| vec![step.next_attempt(task, best.name(), best.run_time)]).collect();
    let array = JobArray {
        pool: best.name().clone(),
        slots: 1,
        pack_sizes: vec![1; packs.len()],
        is_fed: false,
        may_widen: false,
        expected_work: Some(best.run_time),
        jobs_to_follow: 0,
    };
    Some((array, packs))
}
