//! When a step is expected to end, going by the split of its tasks.

use std::collections::HashSet;

use super::moves::Mover;
use super::problem::PlacementProblem;
use super::thrift;
use super::timing::running_tasks;
use crate::engine::sweeps::{Forecast, PoolForecast};
use crate::model::{Lane, median, split};
use crate::time::Span;

/// A new finish replaces the old only if it differs by this share of the time left, so that a status does not flicker.
const LEAST_CHANGE_SHARE: f64 = 0.03;
const LEAST_CHANGE: Span = Span::from_secs(2.0);

/// The `movers` are among the split's tasks, so the ends that they would have where they are do not count. With an
/// `aim`, the step will pay for ending by then, even if the split has no paid job yet.
pub fn revise(old: &Forecast, problem: &PlacementProblem<'_>, movers: &[Mover], aim: Option<Span>) -> Forecast {
    let mut tasks = vec![0; problem.estimates().len()];
    for used in problem.used_lanes() {
        tasks[used.pool] += used.tasks;
    }
    let all_are_placed = !tasks.is_empty() && tasks.iter().sum::<u64>() >= problem.step().ledger().pending();
    let is_limited = problem.step().sweep.terms().budget.is_some() && !problem.candidates().is_empty();
    let is_beyond_budget = is_limited && problem.run_times().is_informed() && !all_are_placed;
    let mut forecast = Forecast { is_beyond_budget, ..Forecast::default() };
    if problem.run_times().is_informed() && all_are_placed {
        let late_by = aim.map_or(Span::ZERO, |aim| (problem.finish() - aim).max(Span::ZERO));
        let left = (time_left(problem, movers) - late_by).max(end_of_running_tasks(problem, movers));
        forecast.cost = Some(thrift::cost(problem));
        let finish = problem.now() + left;
        let close_enough =
            old.finish.filter(|old| (finish - *old).abs() < (LEAST_CHANGE_SHARE * left).max(LEAST_CHANGE));
        forecast.finish = close_enough.or(Some(finish));
    }
    for (estimate, tasks) in problem.estimates().iter().zip(tasks) {
        let pool = PoolForecast {
            tasks,
            wait: estimate.new_job_wait(0),
            boot: estimate.workers.as_ref().map(|offer| offer.boot),
            run_time: estimate.knows_run_time.then_some(estimate.run_time),
        };
        forecast.pools.insert(estimate.name().clone(), pool);
    }
    forecast
}

/// A step ends with the longest of its last tasks, and we learn of that at the next poll.
fn time_left(problem: &PlacementProblem<'_>, movers: &[Mover]) -> Span {
    let reaction = problem.estimates().iter().map(|it| it.pool.reaction_time()).fold(Span::FOREVER, Span::min);
    end_of_running_tasks(problem, movers).max(end_of_unstarted_tasks(problem)) + reaction / 2.0
}

fn end_of_running_tasks(problem: &PlacementProblem<'_>, movers: &[Mover]) -> Span {
    let moving: HashSet<_> = movers.iter().map(|mover| mover.task).collect();
    let mut running = Vec::new();
    for (candidate, it) in problem.candidates().iter().filter_map(|candidate| Some((candidate, candidate.job()?))) {
        let tasks = running_tasks(problem.step(), it, problem.now());
        let staying = tasks.filter(|task| !moving.contains(&task.key) && !it.job.has_killed(task.position));
        running.extend(staying.map(|task| (candidate.pool, it.job, task)));
    }
    let (timing, longest) = (problem.timing(), problem.run_times().longest_of(running.len() as u64));
    let if_longest = running
        .iter()
        .map(|(pool, job, task)| task.run.started + timing.run_time(*pool, Some(job), longest * task.size));
    let typical = Span::from_secs(median(if_longest.map(|end| (end - problem.now()).as_secs())));
    running.iter().map(|(pool, job, task)| timing.remaining(*pool, job, task)).fold(typical, Span::max)
}

fn end_of_unstarted_tasks(problem: &PlacementProblem<'_>) -> Span {
    let (finish, lanes) = credible_split(problem);
    let mut last_round = 0;
    let mut last_round_time = Span::ZERO;
    for (lane, share) in lanes.into_iter().filter(|(lane, share)| lane.end(*share) > finish - lane.run_time) {
        let tasks = share.min(lane.slots.into());
        last_round += tasks;
        last_round_time += tasks as f64 * lane.run_time;
    }
    let tail = (problem.run_times().longest_of(last_round) - 1.0) * (last_round_time / last_round.max(1) as f64);

    // A pack of a given size is not split, however many CPUs are free.
    let pack = problem.step().policy().tasks_per_job.map_or(0, u64::from).min(problem.step().ledger().pending());
    let one_pack = problem.used_lanes().map(|used| used.lane.end(pack)).min_by(Span::total_cmp).unwrap_or(Span::ZERO);
    finish.max(one_pack).max(problem.pinned_finish()) + tail
}

/// The finish, and each lane with its share, if those queues never move that are overdue and have started nothing of ours.
fn credible_split(problem: &PlacementProblem<'_>) -> (Span, Vec<(Lane, u64)>) {
    let is_moving = |pool: usize| {
        let usage = problem.estimates()[pool].usage;
        !usage.has_overdue_job() || usage.running_cpus > 0
    };
    let some_move = problem.used_lanes().any(|used| is_moving(used.pool));
    let some_stand = problem.used_lanes().any(|used| !is_moving(used.pool));
    if !(some_move && some_stand) {
        return (problem.finish(), problem.used_lanes().map(|used| (*used.lane, used.tasks)).collect());
    }
    let lanes: Vec<_> = problem.lanes().filter(|(pool, _)| is_moving(*pool)).map(|(_, lane)| *lane).collect();
    let best = split(&lanes, problem.used_lanes().map(|used| used.tasks).sum());
    (best.finish, lanes.into_iter().zip(best.shares).collect())
}
