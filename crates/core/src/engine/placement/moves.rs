//! Moves running tasks from a pool or a node that has proved slow, where the step ends sooner if they start again elsewhere.
//!
//! A move is decided as late as it can be. The task first counts as one more to place, so that jobs are kept or asked for.
//! Its attempt is ended only when a slot is about to stand idle for want of a task. Until then it may still end by itself.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use super::problem::{Candidate, PlacementProblem};
use super::take_back::Shortfall;
use super::timing::running_tasks;
use crate::engine::shards::{JobInShard, JobRef};
use crate::model::Lane;
use crate::space::TaskKey;
use crate::time::Span;

/// A task is moved only to where like tasks take less than this share of their time in its present job.
const QUICKER: f64 = 1.0 / 1.4;
/// The move must save this share of the task's time until its end.
const LEAST_GAIN: f64 = 0.1;
/// It must also save this, beside the time that it takes to end an attempt and see that.
const LEAST_GAIN_IN_TIME: Span = Span::from_secs(2.0);
/// However pools change, a task gets to its end.
const MOST_MOVES: usize = 3;
/// No task is moved that would end in less than this share of the time which a task needs that cannot be moved.
const SHARE_OF_LONGEST: f64 = 0.5;
/// A task that is so many times the size of those that are left, and that will be among the last to end, waits for no idle slot.
const LARGE: f64 = 2.0;

/// A running task that had better start again elsewhere.
pub struct Mover {
    pub task: TaskKey,
    job: JobRef,
    position: u32,
    /// In how long the task must end elsewhere, for a move to be worth it.
    must_end_in: Span,
    /// In how long it would end if it stayed.
    stays_for: Span,
    /// As a multiple of the size of the unstarted tasks.
    size: f64,
    /// How long a task of the size of the unstarted ones takes in its job.
    run_time: Span,
    /// Whether the task is to go ahead of those that have not started.
    is_urgent: bool,
}

impl Mover {
    fn gains_in(&self, ready: Span, run_time: Span) -> bool {
        run_time < QUICKER * self.run_time && ready + self.size * run_time < self.must_end_in
    }
}

fn can_be_reached(problem: &PlacementProblem<'_>, candidate: &Candidate<'_>, it: JobInShard<'_>) -> bool {
    problem.estimate_of(candidate).pool.capabilities().journal.is_live()
        && it.shard.is_watched()
        && it.job.ended_at().is_none()
        && !it.job.is_suspended()
        && !it.job.has_fallen_silent()
}

/// A checkpoint may not be usable elsewhere, and a task that has one would then lose more than its attempt.
fn may_move(problem: &PlacementProblem<'_>, task: TaskKey) -> bool {
    let step = problem.step();
    step.ledger().copies(task) == 1
        && step.ledger().moves(task).count() < MOST_MOVES
        && step.checkpoints(task).latest().is_none()
}

/// How many tasks run in jobs that are clearly slower than another job, or than a new one would be.
pub fn most_tasks(problem: &PlacementProblem<'_>) -> u64 {
    if !problem.step().policy().moves_slow_tasks {
        return 0;
    }
    let (timing, pools) = (problem.timing(), 0..problem.estimates().len());
    let in_new_jobs = pools.map(|pool| timing.proven_run_time(pool, None, timing.unstarted_size()));
    let in_jobs: Vec<_> = problem.candidates().iter().map(|it| (problem.proven_run_time(it), it.job())).collect();
    let quickest = in_new_jobs.chain(in_jobs.iter().map(|(run_time, _)| *run_time)).fold(Span::FOREVER, Span::min);
    let slow = in_jobs.iter().filter(|(run_time, _)| quickest < QUICKER * *run_time).filter_map(|(_, job)| *job);
    slow.map(|it| it.job.tasks().running().len() as u64).sum()
}

/// The running tasks of the jobs that are clearly slower than the quickest, and the longest time that any other task needs.
fn on_slow_jobs(problem: &PlacementProblem<'_>, quickest: Span) -> (Vec<Mover>, Span) {
    let (timing, mut movers, mut longest_other) = (problem.timing(), Vec::new(), Span::ZERO);
    for (candidate, it) in problem.candidates().iter().filter_map(|candidate| Some((candidate, candidate.job()?))) {
        let run_time = problem.proven_run_time(candidate);
        let is_slow = quickest < QUICKER * run_time && can_be_reached(problem, candidate, it);
        let cost = LEAST_GAIN_IN_TIME + problem.estimate_of(candidate).pool.reaction_time();
        for task in running_tasks(problem.step(), it, problem.now()).filter(|task| !it.job.has_killed(task.position)) {
            if is_slow && may_move(problem, task.key) {
                let (stays_for, size) = timing.if_long(candidate.pool, it.job, &task);
                let (must_end_in, size) = (stays_for * (1.0 - LEAST_GAIN) - cost, size / timing.unstarted_size());
                let (job, position) = (it.to_ref(), task.position);
                movers.push(Mover {
                    task: task.key,
                    job,
                    position,
                    must_end_in,
                    stays_for,
                    size,
                    run_time,
                    is_urgent: false,
                });
            } else {
                longest_other = longest_other.max(timing.remaining(candidate.pool, it.job, &task));
            }
        }
    }
    movers.sort_by(|a, b| b.stays_for.total_cmp(&a.stays_for));
    (movers, longest_other)
}

/// The tasks to move by the split of a solved problem, the one that would end latest first.
pub fn wanted(problem: &PlacementProblem<'_>) -> Vec<Mover> {
    let quickest = problem.candidates().iter().map(|it| problem.proven_run_time(it)).fold(Span::FOREVER, Span::min);
    let (slow, longest_other) = on_slow_jobs(problem, quickest);

    // Each mover in turn is offered the slot that would end one more task soonest.
    let mut lanes: Vec<(Lane, u64)> = problem.proven_lanes().filter(|(lane, _)| lane.ready.is_finite()).collect();
    let next_end = |(lane, tasks): (Lane, u64)| (tasks < lane.most).then(|| Reverse(lane.end(tasks + 1).as_millis()));
    let mut soonest: BinaryHeap<_> = (0..lanes.len()).filter_map(|at| Some((next_end(lanes[at])?, at))).collect();
    let mut finish = problem.finish().max(SHARE_OF_LONGEST * longest_other);
    let mut movers = Vec::new();
    for mover in slow {
        let Some(&(_, at)) = soonest.peek().filter(|_| mover.stays_for > finish) else { break };
        let (lane, tasks) = lanes[at];
        // A large task would go first, and put off a usual one.
        let end = lane.end(tasks + 1);
        let ready = (end - mover.size * lane.run_time).max(lane.ready);
        if mover.gains_in(ready, lane.run_time) {
            soonest.pop();
            lanes[at].1 += mover.size.round().max(1.0) as u64;
            soonest.extend(next_end(lanes[at]).map(|end| (end, at)));
            finish = finish.max(end);
            let is_urgent = mover.size >= LARGE && mover.size * lane.run_time > problem.finish() / 2.0;
            movers.push(Mover { is_urgent: is_urgent && tasks > 0, ..mover });
        }
    }
    movers
}

/// The attempts to end now, each as its job and its position there. The first `covered` tasks of the `shortfalls` are on their
/// way already.
pub fn due(movers: Vec<Mover>, shortfalls: &[Shortfall], covered: u64) -> Vec<(JobRef, u32)> {
    let mut slots = Shortfall::each_task(shortfalls).skip(covered as usize).peekable();
    let is_due = |mover: &Mover| {
        slots.next_if(|slot| mover.gains_in(slot.end - slot.run_time, slot.run_time)).is_some() || mover.is_urgent
    };
    movers.into_iter().filter(is_due).map(|mover| (mover.job, mover.position)).collect()
}
