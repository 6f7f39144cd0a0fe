//! Gives jobs all of a step's pending tasks at once, before the process that would feed them ends.

use super::eligibility::obstacle;
use super::estimate::MOST_TASKS_PER_PACK;
use super::problem::PlacementProblem;
use super::{Decisions, TaskGroup};
use crate::engine::pools::Pool;

/// Shares the group's tasks among the running jobs and the new ones of the `usual` decisions, by their slots.
pub fn all_pending(problem: &PlacementProblem<'_>, group: &TaskGroup, usual: Decisions) -> Decisions {
    let step = problem.step();
    // A pool that is a moment behind the others would get nothing.
    let is_coming = |pool: &Pool| {
        let awaits_files = pool.sites().iter().any(|site| step.files().staging_since(site).is_some());
        obstacle(step, pool).is_none() && (step.state.is_connecting(pool) || awaits_files)
    };
    if step.selected_pools().any(is_coming) {
        return Decisions::default();
    }
    let started = problem.candidates().iter().filter(|it| it.is_started()).filter_map(|it| it.job());
    let running: Vec<_> = started.filter(|it| it.job.is_open()).collect();
    let mut decisions =
        Decisions { refills: Vec::new(), recalls: Vec::new(), moves: Vec::new(), withdrawals: Vec::new(), ..usual };
    let new_slots = decisions
        .new_jobs
        .iter()
        .map(|it| (it.pack_sizes.len() as u64 + it.jobs_to_follow as u64) * u64::from(it.slots));
    let mut slots_left = new_slots.chain(running.iter().map(|it| u64::from(it.slots()))).sum::<u64>();
    let mut tasks_left = group.pending;
    let mut share = |slots: u32| {
        let tasks = (tasks_left * u64::from(slots)).div_ceil(slots_left).min(MOST_TASKS_PER_PACK);
        tasks_left -= tasks;
        slots_left -= u64::from(slots);
        tasks
    };
    for it in running {
        let tasks = share(it.slots());
        if tasks > 0 && !it.shard.is_storing_feed() {
            decisions.refills.push((it.to_ref(), tasks));
        }
    }
    if step.policy().tasks_per_job.is_some() {
        return decisions;
    }
    for array in &mut decisions.new_jobs {
        array.pack_sizes.fill_with(|| share(array.slots));
        let rounds = array.pack_sizes.iter().max().map_or(0, |tasks| tasks.div_ceil(array.slots.into()));
        let run_time = decisions.timing.get(&array.pool).and_then(|it| it.run_time).or(step.policy().timeout);
        array.expected_work = run_time.map(|run_time| run_time * rounds as f64);
        array.is_fed = false;
    }
    decisions
}
