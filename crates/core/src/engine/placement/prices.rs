//! What a step's work costs on one pool, and what a budget allows it to ask for.

use super::JobArray;
use super::estimate::PoolEstimate;
use super::problem::PlacementProblem;
use crate::engine::costs::{Funds, PAID_BEYOND_WALLTIME};
use crate::engine::pools::{Pool, Shape};
use crate::engine::state::StepRef;
use crate::names::WorkerName;
use crate::reason::Obstacle;
use crate::record::Hire;
use crate::time::{Span, Time};

/// No job and no VM is paid for that would have less than this for its tasks.
const SHORTEST_WORK: Span = Span::from_secs(30.0);
/// A job has room for a task if it has this multiple of the usual run time.
const ROOM_FOR_A_TASK: f64 = 1.3;
/// A lease, or a walltime that a budget must cover, is so many times what the plan needs if the budget allows that.
const CAUTION: f64 = 2.0;
/// It is longer still if this share of the free money pays for that. So an ample budget cuts off no long task or `prepare`.
const SHARE_TO_SPARE: f64 = 0.1;
const LONGEST: Span = Span::from_secs(86_400.0);

/// The least time that a job must have for its tasks. After a task has been cut off, a job must do better.
fn shortest_work(step: StepRef<'_>) -> Span {
    let timings = step.ledger().timings();
    let usual = timings.successes().mean().or(step.policy().expected).unwrap_or(Span::ZERO);
    (ROOM_FOR_A_TASK * usual.max(2.0 * timings.failures().longest())).max(SHORTEST_WORK)
}

/// The time for which a VM is paid and does no work: until its first job has begun, and while it shuts down.
pub(super) fn idle_part_of_lease(step: StepRef<'_>, pool: &Pool) -> Span {
    step.state.fleets.get(pool.name()).map_or(Span::ZERO, |it| it.boot_time()) + pool.delay(1) + Hire::SHUTDOWN
}

/// What one job of a single slot costs at least, together with a VM for it.
fn least_cost(step: StepRef<'_>, pool: &Pool, shape: Shape) -> f64 {
    let (price, work) = (pool.params().price.unwrap_or_default(), shortest_work(step));
    let cpus = shape.per_slot.cpu.max(pool.rules().least_billed());
    let of_job = price.per_cpu * f64::from(cpus) * (work + PAID_BEYOND_WALLTIME).as_secs();
    let rate_of_worker = price.per_worker + price.per_cpu * f64::from(shape.slots_per_worker * shape.per_slot.cpu);
    of_job + rate_of_worker * (work + idle_part_of_lease(step, pool)).as_secs()
}

/// Why a Sweep's budget keeps it from a pool.
pub(super) fn obstacle(step: StepRef<'_>, pool: &Pool, shape: Shape) -> Option<Obstacle> {
    let budget = step.sweep.terms().budget.filter(|_| pool.params().is_paid())?;
    if pool.params().price.is_none() {
        return Some(Obstacle::NoPrice);
    }
    let mut workers = step.state.fleets.get(pool.name()).into_iter().flat_map(|fleet| fleet.workers());
    let has_paid_already = step.shards.live_jobs().any(|it| it.intent().pool == *pool.name())
        || workers.any(|(_, worker)| worker.is_staying() && worker.record().is_paid_by(step.id().sweep()));
    let is_spent = budget - step.sweep.account().spent() < least_cost(step, pool, shape);
    (is_spent && !has_paid_already && step.ledger().unstarted() > 0).then_some(Obstacle::BudgetSpent(budget))
}

/// What one slot costs for each second.
pub(super) fn slot_rate(estimate: &PoolEstimate<'_>) -> f64 {
    let price = estimate.pool.params().price.unwrap_or_default();
    price.per_cpu * f64::from(estimate.shape.per_slot.cpu)
        + price.per_worker / f64::from(estimate.slots_of_new_worker())
}

/// What each CPU of a job on these workers costs for each second. A job pays a share of a worker that its Sweep has not hired.
pub fn cpu_rate(step: StepRef<'_>, pool: &Pool, workers: &[WorkerName]) -> Option<f64> {
    let price = pool.params().price?;
    let all = step.state.fleets.get(pool.name()).into_iter().flat_map(|fleet| fleet.workers());
    let of_others =
        all.filter(|(name, worker)| workers.contains(name) && !worker.record().is_paid_by(step.id().sweep()));
    let fewest_cpus = of_others.filter_map(|(_, worker)| worker.info()).map(|info| info.cpus.max(1)).min();
    Some(price.per_cpu + fewest_cpus.map_or(0.0, |cpus| price.per_worker / f64::from(cpus))).filter(|rate| *rate > 0.0)
}

/// For how long a job can work on a worker, before that powers itself off.
pub(super) fn time_left_on(step: StepRef<'_>, pool: &Pool, workers: &[WorkerName], now: Time) -> Option<Span> {
    let named = step.state.fleets.get(pool.name())?.workers().filter(|(name, _)| workers.contains(name));
    let end = named.filter_map(|(_, worker)| worker.record().powers_off_at()).reduce(Time::min)?;
    Some(end - now - pool.delay(1))
}

pub(super) fn has_room_for_a_task(step: StepRef<'_>, time: Span) -> bool {
    ROOM_FOR_A_TASK * time >= shortest_work(step)
}

/// Shares `money` among at most `wanted` things that each cost `rate` for each second. Returns how many to take, and for how
/// long each: for at least `needed` if the money allows, and for no less than `shortest`.
fn afford(money: f64, rate: f64, wanted: u32, shortest: Span, needed: Span) -> (u32, Span) {
    let seconds = if rate > 0.0 { money.max(0.0) / rate } else { f64::INFINITY };
    let count = wanted.min((seconds / shortest.as_secs() + 1e-9) as u32);
    let each = Span::from_secs(seconds / f64::from(count.max(1)));
    (count, each.min(needed.max(shortest).max((SHARE_TO_SPARE * each).min(LONGEST))))
}

/// How many of so many workers a step can hire, and on what terms. `money` is what may be set aside for them.
pub(super) fn hire(
    problem: &PlacementProblem<'_>,
    estimate: &PoolEstimate<'_>,
    wanted: u32,
    money: f64,
) -> (Hire, u32) {
    let (step, price) = (problem.step(), estimate.pool.params().price.unwrap_or_default());
    let idle = idle_part_of_lease(step, estimate.pool);
    let longest_task = step.ledger().run_times().longest().max(estimate.run_time);
    let work = if estimate.knows_run_time { CAUTION * (problem.finish() + longest_task) } else { LONGEST };
    // The worker's jobs must be paid from the same money.
    let rate =
        price.per_worker + price.per_cpu * f64::from(estimate.slots_of_new_worker() * estimate.shape.per_slot.cpu);
    let (workers, lease) = afford(money, rate, wanted, idle + shortest_work(step), idle + work);
    let lease = step.sweep.terms().budget.filter(|_| price.per_worker > 0.0).map(|_| lease);
    (Hire { sweep: step.id().sweep().clone(), rate: price.per_worker, is_exclusive: true, lease }, workers)
}

/// How many of a new shard's jobs the budget allows, and with what walltime. Each costs `rate` for each second, and would
/// otherwise ask for the `usual` walltime.
pub fn within_budget(
    step: StepRef<'_>,
    array: &JobArray,
    jobs: usize,
    rate: f64,
    usual: Option<Span>,
    now: Time,
) -> (usize, Option<Span>) {
    if step.sweep.terms().budget.is_none() || rate == 0.0 {
        return (jobs, usual);
    }
    let shortest = shortest_work(step);
    let needed = array.expected_work.map(|work| CAUTION * (work + step.ledger().run_times().longest().max(shortest)));
    let longest = needed.into_iter().chain(usual).fold(LONGEST, Span::min);
    let money = Funds::of(step.state, step.sweep, now).free;
    let wanted = (jobs + array.jobs_to_follow) as u32;
    let (count, paid) = afford(money, rate, wanted, shortest + PAID_BEYOND_WALLTIME, longest + PAID_BEYOND_WALLTIME);
    let walltime = (paid - PAID_BEYOND_WALLTIME).min(usual.unwrap_or(Span::FOREVER));
    (jobs.min(count as usize), Some(Span::from_secs(walltime.as_secs().floor())))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::secs;

    #[test]
    fn less_money_first_shortens_the_leases_and_then_makes_them_fewer() {
        let bought = [2e4, 2000.0, 500.0, 99.0, -5.0].map(|money| afford(money, 2.0, 10, secs(50.0), secs(300.0)));
        assert_eq!(bought.map(|(count, _)| count), [10, 10, 5, 0, 0]);
        assert_eq!([bought[0].1, bought[1].1, bought[2].1], [secs(300.0), secs(100.0), secs(50.0)]);
        assert_eq!(afford(1e6, 2.0, 10, secs(50.0), secs(300.0)), (10, secs(5000.0)));
    }
}
