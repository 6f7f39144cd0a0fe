//! Limits the paid candidates of a Sweep that has a deadline or a budget to the tasks that are worth paying for.
//!
//! With a deadline, those are the tasks that the free pools would not end in time. With a budget, they are as many as it pays
//! for. They go to the cheapest candidates, and of those to the jobs and workers that exist, each until the time aimed at.

use std::cmp::{Ordering, Reverse};
use std::collections::BTreeMap;

use super::prices::{idle_part_of_lease, slot_rate};
use super::problem::{Candidate, CandidateKind, PlacementProblem};
use super::timing::running_tasks;
use crate::engine::costs::Funds;
use crate::engine::shards::JobInShard;
use crate::engine::sweeps::TaskState;
use crate::model::{Lane, split};
use crate::names::WorkerName;
use crate::time::Span;

/// The plan aims to end this share of the time that is left before the deadline. That shrinks as the end gets surer.
const MARGIN_OF_TIME_LEFT: f64 = 0.05;
/// It also keeps this share of the whole time to spare.
const MARGIN_OF_WHOLE: f64 = 0.02;
/// Run times count as even if the longest of a round is at most this multiple of their mean.
const EVEN_RUN_TIMES: f64 = 1.6;
/// While a free queue stands still, nothing is paid for as long as paid ones could do without them in this share of their time.
const WAIT_AND_SEE: f64 = 0.4;
/// A queue that stands still is no longer counted on when the paid jobs would need this share of their time to do without it.
const LAST_MOMENT: f64 = 0.7;
/// The paid tasks are hurried if the paid pools would need this share of the time aimed at to do all tasks alone.
const TIGHT: f64 = 0.85;
/// They are then planned to end in this share of that time.
const HURRIED: f64 = 0.5;
/// The free pools get this share of the time to the deadline to answer, before anything is paid for.
const SHARE_FOR_AN_ANSWER: f64 = 0.02;
/// While no run time is known, the free pools get this share of the time to the deadline to show one.
const SHARE_FOR_A_FIRST_RESULT: f64 = 0.1;
/// Until a task has ended, the oldest is taken to be half done when it has run for this share of the time to the deadline.
const SHARE_FOR_HALF_A_TASK: f64 = 0.06;
/// It is never taken to need more than so many times as long again.
const MOST_TIMES_AGAIN: f64 = 4.0;
const CPUS_OF_A_SMALL_VM: f64 = 2.0;
/// Without a deadline, tasks that have run for this long are known to be long ones.
const LONG_ENOUGH_TO_TELL: Span = Span::from_secs(300.0);

/// What [`limit_paid_work`] has decided, beside the limits.
#[derive(Default)]
pub struct PaidWork {
    /// The time aimed at, if paid jobs that have not been asked for yet could still end the step by then.
    pub aim: Option<Span>,
    /// Whether the free queues that stand still are no longer counted on.
    pub gives_up_on_queues: bool,
}

fn is_paid(problem: &PlacementProblem<'_>, candidate: &Candidate<'_>) -> bool {
    problem.estimate_of(candidate).pool.params().is_paid()
}

/// What one more task costs in a job. A pool with workers and no price is dearer than any other.
fn cost_of_task(problem: &PlacementProblem<'_>, candidate: &Candidate<'_>) -> f64 {
    let estimate = problem.estimate_of(candidate);
    let has_no_price = estimate.pool.params().price.is_none();
    if has_no_price { f64::INFINITY } else { slot_rate(estimate) * candidate.run_time.as_secs() }
}

/// What a job costs before its first task, with its share of a new VM.
fn cost_to_start(problem: &PlacementProblem<'_>, candidate: &Candidate<'_>) -> f64 {
    let estimate = problem.estimate_of(candidate);
    let is_after_boot = matches!(candidate.kind, CandidateKind::AfterBoot);
    let unused = if is_after_boot { idle_part_of_lease(problem.step(), estimate.pool) } else { Span::ZERO };
    slot_rate(estimate) * f64::from(candidate.slots) * unused.as_secs()
}

/// What the tasks that are running will still cost.
fn cost_of_running_tasks(problem: &PlacementProblem<'_>) -> f64 {
    let paid = problem.candidates().iter().filter(|it| is_paid(problem, it));
    let cost = |it: &Candidate<'_>| {
        let left = it.job().into_iter().flat_map(|job| problem.remaining_run_times(it.pool, job));
        slot_rate(problem.estimate_of(it)) * left.sum::<Span>().as_secs()
    };
    paid.map(cost).sum()
}

/// What the split of a solved problem will cost.
pub fn cost(problem: &PlacementProblem<'_>) -> f64 {
    let of_lanes = problem
        .used_lanes()
        .map(|used| slot_rate(&problem.estimates()[used.pool]) * used.tasks as f64 * used.lane.run_time.as_secs());
    let of_starts = problem.candidates().iter().filter(|it| problem.share(it) > 0).map(|it| cost_to_start(problem, it));
    of_lanes.chain(of_starts).sum::<f64>() + cost_of_running_tasks(problem)
}

/// The share of the time that is left which the step's own tasks may take. Tasks that wait for their inputs need the rest.
fn own_share(problem: &PlacementProblem<'_>) -> f64 {
    let (step, usual) = (problem.step(), problem.shortest_run_time());
    let own = (step.ledger().unstarted() + step.ledger().count(TaskState::Running)).max(1) as f64 * usual;
    let later = step.sweep.steps().map(|other| {
        let run_time = other.ledger().run_times().mean().or(other.policy().expected).unwrap_or(usual);
        let blocked = other.ledger().count(TaskState::Blocked);
        // However few they are, they take a round of their own.
        (blocked as f64 * run_time, if blocked > 0 { run_time } else { Span::ZERO })
    });
    let (work, rounds) = later.fold((Span::ZERO, Span::ZERO), |sum, more| (sum.0 + more.0, sum.1 + more.1));
    let time_left = step.sweep.deadline().map_or(Span::FOREVER, |deadline| deadline - problem.now());
    (own / (own + work)).min(1.0 - rounds / time_left.max(rounds + usual))
}

/// In how long the step's last task is to end, if the Sweep has a deadline.
fn time_aimed_at(problem: &PlacementProblem<'_>, whole: Span) -> Option<Span> {
    let left = problem.step().sweep.deadline()? - problem.now();
    let slots: u64 = problem.candidates().iter().filter(|it| it.job().is_some()).map(|it| u64::from(it.slots)).sum();
    let longest = problem.run_times().longest_of(slots);
    // Half of all steps end with a longer task than that, and the wider run times vary, the longer it can be.
    let tail = (longest * (longest / EVEN_RUN_TIMES).max(1.0).sqrt() - 1.0) * problem.shortest_run_time();
    let margin = MARGIN_OF_TIME_LEFT * left + MARGIN_OF_WHOLE * whole + problem.longest_lookahead();
    Some(((left - margin) * own_share(problem) - tail).max(Span::ZERO))
}

/// How many tasks a candidate can be counted on to end in `time`. A kind of VM of which none has joined yet may be small.
fn sure_to_do(problem: &PlacementProblem<'_>, candidate: &Candidate<'_>, time: Span) -> f64 {
    let estimate = problem.estimate_of(candidate);
    let tasks: f64 = problem.lanes_with_successors(candidate).iter().map(|lane| lane.done_by(time) as f64).sum();
    let guessed_cpus = estimate.shape.slots_per_worker * estimate.shape.per_slot.cpu;
    if estimate.shape.guesses_worker_size {
        tasks * (CPUS_OF_A_SMALL_VM / f64::from(guessed_cpus)).min(1.0)
    } else {
        tasks
    }
}

/// How many of so many `tasks` to pay for, so that all end in `time`, and whether that gives up on the free queues that
/// stand still.
fn tasks_to_pay_for(problem: &PlacementProblem<'_>, tasks: u64, time: Span) -> (u64, bool) {
    let beyond = |is_counted: &dyn Fn(&Candidate<'_>) -> bool| {
        let free = problem.candidates().iter().filter(|it| !is_paid(problem, it) && is_counted(it));
        let lanes = free.flat_map(|it| problem.lanes_with_successors(it));
        lanes.map(|lane| lane.done_by(time)).fold(tasks, u64::saturating_sub)
    };
    let stands_still = |it: &Candidate<'_>| problem.estimate_of(it).standstill() > Span::ZERO;
    if !problem.candidates().iter().any(|it| !is_paid(problem, it) && stands_still(it)) {
        return (beyond(&|_| true), false);
    }
    let paid = || problem.candidates().iter().filter(|it| is_paid(problem, it));
    let strain =
        beyond(&|it| it.is_started()) as f64 / paid().map(|it| sure_to_do(problem, it, time)).sum::<f64>().max(1.0);
    let step = problem.step();
    let is_paying = paid().any(|it| it.job().is_some())
        || step.state.fleets.paid_by(step.id().sweep()).any(|(_, worker)| worker.is_staying());
    // A queue that is given up stays so until it moves, or the paid jobs would work and stand idle in turn.
    if step.history().has_given_up_on_queues() || strain >= if is_paying { WAIT_AND_SEE } else { LAST_MOMENT } {
        (beyond(&|it| it.is_started() || !stands_still(it)), true)
    } else if strain < WAIT_AND_SEE {
        (0, false)
    } else {
        (beyond(&|_| true), false)
    }
}

/// In how long to end the `paid_tasks` that are to be paid for, out of all `tasks`. If the paid pools could hardly make up for
/// a free pool that fails, they do their part early, which costs little more and keeps them free for that. After half of
/// the `whole` time, further VMs would not be worth their boots.
fn time_for_paid_tasks(problem: &PlacementProblem<'_>, tasks: u64, paid_tasks: u64, aim: Span, whole: Span) -> Span {
    let paid = problem.candidates().iter().filter(|it| is_paid(problem, it));
    let lanes: Vec<Lane> = paid.flat_map(|it| problem.lanes_with_successors(it)).copied().collect();
    let is_early = problem.step().sweep.deadline().is_some_and(|deadline| deadline - problem.now() > whole / 2.0);
    if is_early && split(&lanes, tasks).finish > TIGHT * aim {
        split(&lanes, paid_tasks).finish.max(HURRIED * aim).min(aim)
    } else {
        aim
    }
}

/// Whether the step has had no job yet, and a free pool is about to answer.
fn awaits_a_free_pool(problem: &PlacementProblem<'_>, whole: Span) -> bool {
    let step = problem.step();
    step.began().is_none()
        && step.sweep.account().started().is_some_and(|since| problem.now() - since < SHARE_FOR_AN_ANSWER * whole)
        && step.selected_pools().any(|pool| !pool.params().is_paid() && step.state.is_connecting(pool))
}

/// For how long the step's oldest running task has run, if any runs. A job that shows no journal counts as a task.
fn oldest_task(problem: &PlacementProblem<'_>) -> Option<Span> {
    let (step, now) = (problem.step(), problem.now());
    let age = |it: JobInShard<'_>| {
        let unseen = it.job.began().filter(|_| !it.job.is_open() && !it.job.is_finished()).map(|began| now - began);
        running_tasks(step, it, now).map(|task| now - task.run.started).reduce(Span::max).or(unseen)
    };
    step.shards.live_jobs().filter_map(age).reduce(Span::max)
}

/// How many tasks to pay for while there is nothing to plan with, or `None` once there is. While no run time is known, one paid
/// job runs a round of tasks to show one, unless free jobs are about to.
fn tasks_to_try(problem: &PlacementProblem<'_>, whole: Option<Span>) -> Option<u64> {
    if whole.is_some_and(|whole| awaits_a_free_pool(problem, whole)) {
        return Some(0);
    }
    if problem.run_times().is_informed() {
        return None;
    }
    if let Some(oldest) = oldest_task(problem) {
        return (whole.is_none() && oldest < LONG_ENOUGH_TO_TELL).then_some(0);
    }
    let (step, now) = (problem.step(), problem.now());
    let patience = whole.map_or(LONG_ENOUGH_TO_TELL, |whole| SHARE_FOR_A_FIRST_RESULT * whole);
    let has_waited = step.began().into_iter().chain(step.sweep.account().started()).any(|since| now - since > patience);
    let may_be_free = step.selected_pools().any(|pool| !pool.params().is_paid() && pool.could_serve(step.policy()));
    let first_paid = problem.candidates().iter().find(|it| is_paid(problem, it));
    Some(first_paid.filter(|_| has_waited || !may_be_free).map_or(0, |it| it.slots.into()))
}

/// The candidates' lanes assume long tasks until one has ended. Returns how many times shorter the tasks may yet turn out
/// to be, so that nothing is paid for on that guess alone.
fn benefit_of_the_doubt(problem: &PlacementProblem<'_>, whole: Span) -> f64 {
    let Some(oldest) = oldest_task(problem).filter(|_| !problem.run_times().is_informed()) else { return 1.0 };
    // At first the oldest task is taken to be about to end. The more of the time it takes up, the more a wrong hope would cost.
    let assumed = oldest * (1.0 + (oldest / (SHARE_FOR_HALF_A_TASK * whole)).powi(2).min(MOST_TIMES_AGAIN));
    (problem.shortest_run_time() / assumed.max(Span::from_secs(1.0))).max(1.0)
}

/// Sorts the indexes of paid candidates. The jobs of one VM stay together, and the fullest VMs come first, so that what is not
/// needed is whole VMs.
fn sort_cheapest_first(problem: &PlacementProblem<'_>, paid: &mut [usize]) {
    let mut slots_on = BTreeMap::<&[WorkerName], u32>::new();
    for (candidate, it) in problem.candidates().iter().filter_map(|it| Some((it, it.job()?))) {
        *slots_on.entry(&it.intent().workers).or_default() += candidate.slots;
    }
    let rank = |index: &usize| {
        let candidate = &problem.candidates()[*index];
        let estimate = problem.estimate_of(candidate);
        let workers = candidate.job().map(|it| &it.intent().workers[..]);
        let fullness = workers.map(|workers| slots_on[workers]);
        let cost = slot_rate(estimate) * estimate.run_time.as_secs();
        (estimate.pool.params().price.is_none(), cost, Reverse(fullness), workers)
    };
    paid.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(Ordering::Equal));
}

/// Limits the paid candidates of a problem that is about to be solved for so many `tasks`.
pub fn limit_paid_work(problem: &mut PlacementProblem<'_>, tasks: u64) -> PaidWork {
    let (sweep, candidates) = (problem.step().sweep, problem.candidates());
    let mut paid: Vec<_> = (0..candidates.len()).filter(|index| is_paid(problem, &candidates[*index])).collect();
    if !sweep.terms().minds_prices() || paid.is_empty() {
        return PaidWork::default();
    }
    let whole = sweep.deadline().zip(sweep.account().started()).map(|(deadline, started)| deadline - started);
    let lanes: Vec<_> = problem.lanes().map(|(_, lane)| *lane).collect();
    let soonest = split(&lanes, tasks).finish;
    let doubt = whole.map_or(1.0, |whole| benefit_of_the_doubt(problem, whole));
    let aim = time_aimed_at(problem, whole.unwrap_or(Span::ZERO)).map(|aim| doubt * aim).filter(|aim| *aim > soonest);
    let trial = tasks_to_try(problem, whole);
    let (mut left, time, gives_up_on_queues) = match aim.zip(whole).filter(|_| trial.is_none()) {
        Some((aim, whole)) => {
            let (paid_tasks, gives_up) = tasks_to_pay_for(problem, tasks, aim);
            (paid_tasks, time_for_paid_tasks(problem, tasks, paid_tasks, aim, whole), gives_up)
        }
        None => (trial.unwrap_or(tasks), soonest, problem.step().history().has_given_up_on_queues()),
    };

    sort_cheapest_first(problem, &mut paid);
    let mut money = Funds::of(problem.step().state, sweep, problem.now()).unspent - cost_of_running_tasks(problem);
    let mut allowed = Vec::new();
    for (turn, index) in paid.into_iter().enumerate() {
        let candidate = &candidates[index];
        let lanes = problem.lanes_with_successors(candidate).iter();
        let mut count = lanes.map(|lane| lane.done_by(time)).fold(0, u64::saturating_add).min(left);
        if turn == 0 && trial.is_some() {
            count = left;
        } else if count > 0 && money.is_finite() {
            // Leases and walltimes keep to the budget, so what is paid for already is used, and so is the last of the money.
            money -= cost_to_start(problem, candidate);
            let affordable = (money / cost_of_task(problem, candidate)) as u64;
            let at_least = if turn == 0 || candidate.job().is_some() { candidate.slots.into() } else { 0 };
            count = count.min(affordable.max(at_least));
            money -= count as f64 * cost_of_task(problem, candidate);
        }
        left -= count;
        allowed.push((index, count));
    }
    for (index, count) in allowed {
        problem.limit(index, count);
    }
    PaidWork { aim: aim.filter(|_| left == 0 && money >= 0.0).map(|aim| aim / doubt), gives_up_on_queues }
}
