//! Keeps a search's trials from being chosen early, since each that is in flight is a score that the next must do without.
//!
//! The split treats placeholders as pending tasks. That gives a search its jobs, and says which slots are about to be free.

use super::problem::PlacementProblem;
use super::{Decisions, JobArray, TaskGroup};
use crate::engine::state::StepRef;
use crate::record::Attempt;

/// A search runs in at least so many rounds. With fewer, it gains little over a random sample.
const FEWEST_ROUNDS: f64 = 8.0;
const MOST_ROUNDS: f64 = 25.0;
/// A small search runs so many trials at once all the same, since its first trials are random anyway.
const LEAST_TRIALS_AT_ONCE: u32 = 4;
/// Beyond the tasks that run at once, one in so many more may wait in jobs for a slot that is about to be free.
const RUNNING_PER_WAITING: u32 = 4;

/// How many tasks a search runs at once by default. `None` for any other step.
///
/// Where the wait for a job is long beside a trial, a narrower search with more rounds ends little later, and finds more.
pub fn width(problem: &PlacementProblem<'_>) -> Option<u32> {
    let trials = problem.step().step.plan()?.trials()?;
    let rounds_in_wait = problem
        .estimates()
        .iter()
        .map(|it| if it.feeds_jobs() && it.knows_run_time { it.pool.delay(1) / it.run_time / 2.0 } else { 0.0 });
    let rounds = rounds_in_wait.fold(MOST_ROUNDS, f64::min).max(FEWEST_ROUNDS);
    let at_once = (f64::from(trials.search.budget) / rounds).ceil() as u32;
    Some(at_once.max(LEAST_TRIALS_AT_ONCE) * trials.tasks_per_trial())
}

/// Cuts the tasks that jobs get down to those that they are about to start.
pub fn fix_late(problem: &PlacementProblem<'_>, group: &TaskGroup, width: u32, decisions: &mut Decisions) {
    let step = problem.step();
    if !group.is_main || step.plan().is_none_or(|plan| plan.fixed_tasks() == plan.tasks.count()) {
        return;
    }

    // Idle slots come first. Then, as far as there is room, come those that are expected to be free soon.
    let mut soon = Vec::new();
    let mut in_flight: u64 = step.shards.live_jobs().map(|it| u64::from(it.job.tasks().held_count())).sum();
    for (job, tasks) in &mut decisions.refills {
        let it = step.shards.get(&job.shard).map(|shard| shard.job(job.number));
        let idle = it.map_or(0, |it| it.slots().saturating_sub(it.job.tasks().held_count()).into()).min(*tasks);
        let may_wait = it.map_or(0, |it| u64::from(it.slots()).saturating_sub(it.job.tasks().waiting_count()));
        soon.push((*tasks - idle).min(may_wait));
        in_flight += idle;
        *tasks = idle;
    }
    let mut room = u64::from(width + width / RUNNING_PER_WAITING).saturating_sub(in_flight);
    for ((_, tasks), soon) in decisions.refills.iter_mut().zip(soon) {
        *tasks += soon.min(room);
        room -= soon.min(room);
    }
    decisions.refills.retain(|(_, tasks)| *tasks > 0);

    // A job that can be fed gets its trials when it has started. It is submitted only with tasks that are to be tried again.
    let mut again = step.ledger().to_retry().len();
    for array in decisions.new_jobs.iter_mut().filter(|array| array.is_fed) {
        for tasks in &mut array.pack_sizes {
            *tasks = again.min(*tasks).min(array.slots.into());
            again -= *tasks;
        }
    }
}

/// The sizes of those of an array's packs that can be filled from the tasks that are `ready`. The other jobs of a search wait
/// for its next trials.
pub fn packs_to_fill<'a>(step: StepRef<'_>, array: &'a JobArray, ready: impl Iterator<Item = Attempt>) -> &'a [u64] {
    let sizes = &array.pack_sizes;
    if array.is_fed || step.plan().is_none_or(|plan| plan.fixed_tasks() == plan.tasks.count()) {
        return sizes;
    }
    let ready = ready.take(sizes.iter().sum::<u64>() as usize).count() as u64;
    let totals = sizes.iter().scan(0, |total, size| {
        *total += size;
        Some(*total)
    });
    &sizes[..totals.take_while(|total| *total <= ready).count()]
}
