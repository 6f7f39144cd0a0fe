//! What placement sees of a pool's fleet, and what it asks of it.

use super::eligibility::{Target, usable_sites};
use super::estimate::PoolEstimate;
use super::prices;
use super::problem::{CandidateKind, PlacementProblem};
use crate::api::WorkerPolicy;
use crate::engine::costs::Funds;
use crate::engine::fleets::{Demand, Worker};
use crate::engine::pools::{Pool, Shape};
use crate::engine::state::StepRef;
use crate::names::PoolName;
use crate::record::Hire;
use crate::time::{Span, Time};

/// Work that waits for a worker is counted in jobs that last this share of a boot, so that no VM starts for less.
const SHORTEST_JOB_IN_BOOTS: f64 = 0.25;
/// The other pools get this share of a boot to answer, and to show a run time, before a VM starts on a guess.
const HEAD_START_IN_BOOTS: f64 = 0.5;

/// The workers that a step could have later.
#[derive(Debug, Clone, Default)]
pub struct WorkerOffer {
    /// In how long each worker would join: first those that are awaited, and then those that could be started.
    pub joins: Vec<Span>,
    /// How many of them have been asked for.
    awaited: u32,
    pub boot: Span,
    /// How long each job waits for a VM of its own. Zero unless the policy is `WorkerPerJob`.
    pub boot_per_job: Span,
    /// How many tasks count as one job for the scaling policy.
    tasks_per_job: u64,
}

fn is_worker_per_job(pool: &Pool) -> bool {
    pool.worker_policy() == Some(WorkerPolicy::WorkerPerJob)
}

/// Whether a worker may run a step's jobs. One that a Sweep has to itself runs no others.
fn serves(worker: &Worker, step: StepRef<'_>) -> bool {
    worker.record().owner().is_none_or(|owner| owner == step.id().sweep())
}

/// One target for each worker that can be sent a job of the step now.
pub(super) fn targets(step: StepRef<'_>, pool: &Pool, shape: Shape, now: Time) -> Vec<Target> {
    let Some(fleet) = step.state.fleets.get(pool.name()) else { return Vec::new() };
    let usage = step.state.fleet_usage(pool.name());
    let usable: Vec<_> = usable_sites(step, pool).collect();
    let mut unbound = usage.unbound().iter().copied().peekable();
    let mut targets = Vec::new();
    for (name, worker) in fleet.workers().filter(|(_, worker)| worker.is_staying() && serves(worker, step)) {
        let Some(info) = worker.info() else { continue };
        let own = usage.of(name);
        // A job that may start on any of several workers is counted on the first that has room for it.
        let mut used = own.resources.unwrap_or(shape.per_slot.times(0));
        while let Some(request) = unbound.next_if(|request| pool.params().free_slots(info, *request, used) > 0) {
            used = used + request;
        }
        let mut free_slots = pool.params().free_slots(info, shape.per_slot, used);
        if is_worker_per_job(pool) {
            let one_job = shape.slots_per_job.min(step.policy().tasks_per_job.unwrap_or(u32::MAX));
            free_slots = if own.is_held || worker.record().used { 0 } else { free_slots.min(one_job) };
        }
        let time_left = prices::time_left_on(step, pool, std::slice::from_ref(name), now);
        if time_left.is_some_and(|time| !prices::has_room_for_a_task(step, time)) {
            free_slots = 0;
        }
        if let Some(&site) = usable.iter().find(|site| pool.has_scheduler() || ***site == name.as_site())
            && !step.nodes().avoids_worker(name)
        {
            targets.push(Target { site: site.clone(), workers: vec![name.clone()], machines: Vec::new(), free_slots });
        }
    }
    targets
}

/// The workers that the pool of `estimate` could have later. `all` are the estimates of all the step's open pools.
pub(super) fn offer(estimate: &PoolEstimate<'_>, all: &[PoolEstimate<'_>], now: Time) -> Option<WorkerOffer> {
    let (step, pool) = (estimate.step, estimate.pool);
    let (scaling, fleet) = (pool.scaling()?, step.state.fleets.get(pool.name())?);
    let boot = fleet.boot_time();
    let rounds = ((SHORTEST_JOB_IN_BOOTS * boot / estimate.run_time) as u64).max(1);
    let tasks_per_job = step.policy().tasks_per_job.map_or(u64::from(estimate.slots_per_job()) * rounds, u64::from);

    let awaited = fleet.workers().filter(|(_, worker)| worker.is_awaited() && serves(worker, step));
    let mut joins: Vec<_> = awaited.map(|(_, worker)| worker.expected_wait(boot, now)).collect();
    let awaited = joins.len() as u32;
    if !others_have_a_head_start(estimate, all, HEAD_START_IN_BOOTS * boot, now) {
        // The policy is asked as if the pool got all of the tasks, so the split counts on no VM that would never start.
        let contenders = step.state.steps().filter(|other| other.wants_work() && pool.is_selected_by(other.policy()));
        let jobs = step.ledger().unstarted().div_ceil(tasks_per_job) + contenders.count().saturating_sub(1) as u64;
        let jobs = u32::try_from(jobs).unwrap_or(u32::MAX);
        let starts = if estimate.is_used_sparingly() {
            fleet.room(scaling, now)
        } else {
            fleet.would_start(scaling, &step.state.fleet_usage(pool.name()), jobs, now)
        };
        joins.extend((0..starts).map(|_| boot));
    }
    let boot_per_job = if is_worker_per_job(pool) { boot } else { Span::ZERO };
    Some(WorkerOffer { joins, awaited, boot, boot_per_job, tasks_per_job })
}

/// Whether no VM should start yet, because a pool is about to answer for the first time, or to show how long tasks take.
fn others_have_a_head_start(
    estimate: &PoolEstimate<'_>,
    all: &[PoolEstimate<'_>],
    head_start: Span,
    now: Time,
) -> bool {
    let step = estimate.step;
    let is_being_reached = |pool: &Pool| step.state.is_connecting(pool) && now - pool.edited_at() < head_start;
    if step.selected_pools().any(is_being_reached) {
        return true;
    }
    if estimate.knows_run_time {
        return false;
    }
    match step.began() {
        Some(first_submission) => now - first_submission < head_start,
        None => all.iter().any(|other| other.free_slots() > 0),
    }
}

/// What a step wants of a pool's fleet.
pub enum FleetOrder {
    /// Workers by the pool's policy, which all Sweeps share.
    Shared(Demand),
    /// Its Sweep's own workers, and so many more.
    Own(Hire, u32),
}

/// What the split of a solved problem asks of each pool with workers.
pub(super) fn orders(problem: &PlacementProblem<'_>) -> Vec<(PoolName, FleetOrder)> {
    let mut orders = Vec::new();
    let mut money = Funds::of(problem.step().state, problem.step().sweep, problem.now()).free;
    for (index, estimate) in problem.estimates().iter().enumerate() {
        let (Some(offer), Some(scaling)) = (&estimate.workers, estimate.pool.scaling()) else { continue };
        let tasks: u64 = problem.used_lanes().filter(|used| used.pool == index).map(|used| used.tasks).sum();
        let after_boot =
            problem.candidates().iter().filter(|it| it.pool == index && matches!(it.kind, CandidateKind::AfterBoot));
        let slots_used = after_boot.map(|it| problem.share(it).min(it.slots.into())).filter(|slots| *slots > 0);
        let workers = if is_worker_per_job(estimate.pool) {
            slots_used.count() as f64
        } else {
            slots_used.sum::<u64>() as f64 / f64::from(estimate.slots_of_new_worker())
        };
        let mut demand =
            Demand { jobs: u32::try_from(tasks.div_ceil(offer.tasks_per_job)).unwrap_or(u32::MAX), workers };
        if let Some(backoff) = estimate.pool.health().backoff(problem.step().id()) {
            demand = demand.during_backoff(backoff, scaling.rule.idle_timeout, problem.now());
        }
        if !estimate.is_used_sparingly() {
            orders.push((estimate.name().clone(), FleetOrder::Shared(demand)));
        } else if tasks > 0 {
            let wanted = (demand.workers.ceil() as u32).saturating_sub(offer.awaited);
            let (hire, workers) = prices::hire(problem, estimate, wanted, money);
            money -= hire.lease.map_or(0.0, |lease| f64::from(workers) * hire.rate * lease.as_secs());
            orders.push((estimate.name().clone(), FleetOrder::Own(hire, workers)));
        }
    }
    orders
}
