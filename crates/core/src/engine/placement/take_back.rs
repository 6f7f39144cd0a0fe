//! Takes unstarted tasks back from jobs that would end them late, and lets go of jobs that are of no more use.

use super::eligibility::suited_pools;
use super::estimate::PoolEstimate;
use super::problem::{Candidate, CandidateKind, PlacementProblem};
use crate::api::Objective;
use crate::engine::shards::{JobInShard, JobRef};
use crate::model::split;
use crate::names::PoolName;
use crate::reason::JobReason;
use crate::space::TaskKey;
use crate::time::Span;

/// What it costs at least to move a task to another job.
const MOVE_COST: Span = Span::from_secs(1.0);
/// A new job costs the site more than a message does. So a job that cannot be fed gives tasks back only if it would be late
/// by this share of the time to the finish.
const LATE_SHARE: f64 = 0.2;
/// A pool counts as slow beside one whose tasks are so many times quicker.
const SLOWER: f64 = 1.5;
/// An idle job that has no share is kept for this long, in case the split changes.
const KEEP_IDLE: Span = Span::from_secs(20.0);
/// But for no more than this share of the time for which its step has run, since a centre bills it.
const KEEP_IDLE_SHARE: f64 = 0.03;
/// Two steps can each keep seeing room in what the other has just given up, and so never let a job start. After so many
/// queued jobs have been withdrawn with none starting, only overdue ones are.
const MOST_RESHUFFLES: u32 = 32;

/// Tasks that a job could take now if more were pending.
#[derive(Debug, Clone, Copy)]
pub struct Shortfall {
    pub tasks: u64,
    /// When the job would end the first of them.
    pub end: Span,
    /// How long each takes there.
    pub run_time: Span,
}

impl Shortfall {
    /// Each shortfall once for each of its tasks, the one that would end soonest first.
    pub fn each_task(shortfalls: &[Self]) -> impl Iterator<Item = Self> + use<> {
        let mut shortfalls: Vec<_> = shortfalls.iter().copied().filter(|shortfall| shortfall.tasks > 0).collect();
        shortfalls.sort_by(|a, b| a.end.total_cmp(&b.end));
        shortfalls.into_iter().flat_map(|shortfall| std::iter::repeat_n(shortfall, shortfall.tasks as usize))
    }
}

/// A job that has more waiting tasks than its share.
struct Donor {
    job: JobRef,
    /// How many tasks it would give back. A queued job can give back only all.
    tasks: u64,
    /// When it would end its last task, less what it costs to move one.
    end: Span,
}

/// For each candidate so far, how many of its waiting tasks could be taken back to run in another job.
pub fn movable_tasks(problem: &PlacementProblem<'_>) -> Vec<u64> {
    let pools = problem.pool_names();
    let movable =
        |it: &Candidate<'_>| it.job().map_or(0, |job| movable_in(problem, problem.estimate_of(it), job, &pools));
    problem.candidates().iter().map(movable).collect()
}

fn movable_in(
    problem: &PlacementProblem<'_>,
    estimate: &PoolEstimate<'_>,
    it: JobInShard<'_>,
    pools: &[PoolName],
) -> u64 {
    let (step, job) = (problem.step(), it.job);
    if job.is_suspended() || (job.has_begun() && !estimate.pool.capabilities().journal.is_live()) {
        return 0;
    }
    // A pack whose size the user or the objective has fixed would only be made again, unless its pool has let it down.
    let is_stuck = job.is_queued() && estimate.wait_of(it).is_overdue;
    let has_fixed_size = step.policy().tasks_per_job.is_some() || step.policy().objective == Objective::MeanOverhead;
    let is_better = |other: &PoolEstimate<'_>| {
        other.name() != estimate.name()
            && !other.usage.has_overdue_job()
            && (is_stuck || SLOWER * other.run_time < estimate.run_time)
    };
    if has_fixed_size && !problem.estimates().iter().any(is_better) {
        return 0;
    }
    let waiting = job.tasks().waiting_count();
    let may_have_bound_tasks = step.policy().duplicates || step.ledger().has_failed_attempts();
    if step.has_fresh_tasks() || !may_have_bound_tasks {
        return waiting;
    }
    // A task that suits only this job would come straight back. One that merely prefers it leaves if the job is stuck.
    let suits_another = |task| {
        let suited = suited_pools(step, task, pools, problem.now());
        (suited.len() == pools.len() && !step.needs_new_job(task))
            || (is_stuck && suited.iter().any(|pool| pool != estimate.name()))
    };
    let can_leave = |task: &TaskKey| {
        step.ledger().copies(*task) == 1 && (!step.ledger().has_history(*task) || suits_another(*task))
    };
    let from_the_end = job.tasks().waiting().rev().take_while(can_leave).count() as u64;
    if job.is_queued() && from_the_end < waiting { 0 } else { from_the_end }
}

fn donor(problem: &PlacementProblem<'_>, candidate: &Candidate<'_>, movable: u64) -> Option<Donor> {
    let (estimate, it) = (problem.estimate_of(candidate), candidate.job()?);
    let (waiting, share) = (it.job.tasks().waiting_count(), problem.share(candidate));
    if movable <= share || !it.shard.is_watched() {
        return None;
    }
    let would_lose_its_place = it.job.is_queued() && !it.job.is_open();
    if would_lose_its_place {
        let is_restless = problem.step().history().reshuffles() >= MOST_RESHUFFLES && !estimate.wait_of(it).is_overdue;
        if share * 2 > waiting || is_restless {
            return None;
        }
    }
    let alone = split(problem.lanes_of(candidate), waiting);
    let end = if alone.shares.iter().sum::<u64>() < waiting { Span::FOREVER } else { alone.finish };
    // A queued job's tasks are ours as soon as we win its claim. A running job has to answer first.
    let answer_time = if it.job.is_queued() { Span::ZERO } else { estimate.pool.reaction_time() };
    let new_job_cost = if it.intent().linger > Span::ZERO { Span::ZERO } else { LATE_SHARE * problem.finish() };
    let tasks = if it.job.is_queued() { waiting } else { movable - share };
    Some(Donor { job: it.to_ref(), tasks, end: end - (MOVE_COST + answer_time + new_job_cost) })
}

/// The jobs that are to give tasks back, with how many. The job that would end latest gives to the shortfall that would end
/// soonest. `already_recalled` tasks are on their way back, and cover the first shortfalls.
pub fn recalls(
    problem: &PlacementProblem<'_>,
    movable: &[u64],
    shortfalls: &[Shortfall],
    already_recalled: u64,
) -> Vec<(JobRef, u64)> {
    if shortfalls.iter().map(|shortfall| shortfall.tasks).sum::<u64>() <= already_recalled {
        return Vec::new();
    }
    let ends_elsewhere = Shortfall::each_task(shortfalls).map(|shortfall| shortfall.end);
    let mut ends_elsewhere = ends_elsewhere.skip(already_recalled as usize).peekable();

    let candidates = problem.candidates().iter().zip(movable);
    let mut donors: Vec<_> =
        candidates.filter_map(|(candidate, movable)| donor(problem, candidate, *movable)).collect();
    donors.sort_by(|a, b| b.end.total_cmp(&a.end));

    let last_start = problem.last_start();
    let mut recalls = Vec::new();
    for donor in donors {
        if ends_elsewhere.peek().is_none_or(|end| donor.end <= end.max(last_start)) {
            break;
        }
        ends_elsewhere.nth(donor.tasks as usize - 1);
        recalls.push((donor.job, donor.tasks));
    }
    recalls
}

/// The queued jobs that are late and hold a task which is larger than the next to start, each with all of its waiting tasks.
/// Such a task would otherwise be taken back only at the end, and start last. One that was cut off counts as larger, since
/// long tasks are the likeliest to be.
pub fn with_large_tasks(problem: &PlacementProblem<'_>, movable: &[u64]) -> Vec<(JobRef, u64)> {
    let (ledger, timings) = (problem.step().ledger(), problem.step().ledger().timings());
    let Some((plan, next)) = problem.step().plan().cloned().zip(ledger.fresh_in_order().next()) else {
        return Vec::new();
    };
    let is_larger = |task| {
        let by_size = || plan.tasks.index(task).is_some_and(|index| timings.size(index) > timings.size(next));
        ledger.has_history(task) || (timings.knows_sizes() && by_size())
    };
    let recall = |(candidate, movable): (&Candidate<'_>, &u64)| {
        let it = candidate.job().filter(|it| it.job.is_queued() && it.job.is_open() && it.shard.is_watched())?;
        let wait = problem.estimate_of(candidate).wait_of(it);
        let is_late = wait.waited > wait.expected + problem.longest_lookahead() || wait.expected > candidate.run_time;
        (*movable > 0 && is_late && it.job.tasks().waiting().any(is_larger)).then(|| (it.to_ref(), *movable))
    };
    problem.candidates().iter().zip(movable).filter_map(recall).collect()
}

/// The jobs to withdraw because they are of no more use. `parallel_room` is what `maxParallel` leaves.
pub fn useless_jobs(problem: &PlacementProblem<'_>, parallel_room: Option<u32>) -> Vec<(JobRef, JobReason)> {
    // With `maxParallel` used up, a job on a slow or stuck pool keeps the step from these pools.
    let is_alternative = |it: &&PoolEstimate<'_>| {
        parallel_room == Some(0)
            && !it.usage.has_overdue_job()
            && it.pool.health().fault().is_none()
            && it.free_slots() > 0
    };
    let alternatives: Vec<_> = problem.estimates().iter().filter(is_alternative).collect();
    let withdrawal = |it: &Candidate<'_>| {
        let reason = reason_to_let_go(problem, it, &alternatives)?;
        Some((it.job()?.to_ref(), reason))
    };
    problem.candidates().iter().filter_map(withdrawal).collect()
}

fn time_to_keep_idle(problem: &PlacementProblem<'_>, estimate: &PoolEstimate<'_>) -> Span {
    let age = problem.step().began().map_or(Span::ZERO, |began| problem.now() - began);
    let wanted = if estimate.is_used_sparingly() { Span::ZERO } else { KEEP_IDLE.min(KEEP_IDLE_SHARE * age) };
    let may_get_tasks = problem.step().ledger().unstarted() > 0 || problem.step().history().wants_moves(problem.now());
    if may_get_tasks { wanted.max(estimate.lookahead()) } else { wanted }
}

fn reason_to_let_go(
    problem: &PlacementProblem<'_>,
    candidate: &Candidate<'_>,
    alternatives: &[&PoolEstimate<'_>],
) -> Option<JobReason> {
    let estimate = problem.estimate_of(candidate);
    match candidate.kind {
        CandidateKind::Started(it) if it.job.is_open() => {
            let is_faster = |other: &&PoolEstimate<'_>| {
                SLOWER * other.run_time < estimate.run_time && 2.0 * other.new_job_wait(0) < problem.finish()
            };
            let has_no_work = it.job.tasks().held_count() == 0 && problem.share(candidate) == 0;
            if it.job.tasks().waiting_count() == 0 && estimate.time_to_start_tasks(it) < Span::ZERO {
                Some(JobReason::WalltimeSpent)
            } else if has_no_work && problem.now() - it.job.last_active() > time_to_keep_idle(problem, estimate) {
                Some(JobReason::Idle)
            } else if estimate.knows_run_time && alternatives.iter().any(is_faster) {
                Some(JobReason::BetterPool)
            } else {
                None
            }
        }
        CandidateKind::Queued(it) if !it.job.is_withdrawn() => {
            let wait = estimate.wait_of(it);
            let is_sooner =
                |other: &&PoolEstimate<'_>| other.name() != estimate.name() && other.new_job_wait(0) < wait.waited;
            let is_wanted =
                problem.step().ledger().unstarted() > 0 || problem.step().history().wants_moves(problem.now());
            if !is_wanted && it.job.tasks().held_count() == 0 && problem.share(candidate) == 0 {
                return Some(JobReason::AllTasksStarted);
            }
            (wait.is_overdue && alternatives.iter().any(is_sooner)).then_some(JobReason::BetterPool)
        }
        _ => None,
    }
}
