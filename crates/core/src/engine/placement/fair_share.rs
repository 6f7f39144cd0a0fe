//! Divides each pool between the steps that want it. Sweeps share a pool equally, and a Sweep's steps share its part.

use std::collections::BTreeMap;

use super::Snapshot;
use super::estimate::PoolEstimate;
use super::problem::PlacementProblem;
use super::queues::slots_taken;
use crate::engine::pools::{Allocation, Pool, Shape};
use crate::engine::shards::{JobInShard, JobRef, Shard};
use crate::engine::state::StepRef;
use crate::names::{PoolName, SiteId, StepId, SweepName};
use crate::time::{Span, Time};

/// While no run time is known, schedulers wait this long for a machine that starts tasks at once to show one.
const HEAD_START: Span = Span::from_secs(1.0);
/// A pool gets this long to answer for the first time, or to take a step's files, before slower pools take its work.
const FIRST_CONTACT: Span = Span::from_secs(3.0);
/// When a pool's CPUs do not divide evenly between the steps, a job keeps the odd ones for at least this long.
const TURN: Span = Span::from_secs(60.0);

/// What a step may add on one pool.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowance {
    /// The slots that the step may take now.
    pub free_slots: u32,
    pub most_jobs: usize,
    /// The further slots of its fair share, which other steps hold.
    pub owed_slots: u32,
}

#[derive(Debug, Clone, Default)]
pub struct FairShare {
    /// For each pool, the Sweeps with unstarted tasks for it, and how many of each Sweep's steps have such tasks.
    contenders: BTreeMap<PoolName, BTreeMap<SweepName, u32>>,
    /// For each pool, the steps that are owed CPUs, and how many.
    owed: BTreeMap<PoolName, BTreeMap<StepId, u32>>,
}

/// How many slots there are to share: what the limits allow, or fewer if the site has given us fewer.
fn slots_to_share(pool: &Pool, shape: Shape) -> u32 {
    shape.present_slots.min(pool.queue().width().map_or(u32::MAX, |cpus| cpus.div_ceil(shape.per_slot.cpu)))
}

impl FairShare {
    /// Counts a step with unstarted tasks among those that share a pool.
    pub fn add_contender(&mut self, pool: &PoolName, step: &StepId) {
        *self.contenders.entry(pool.clone()).or_default().entry(step.sweep().clone()).or_default() += 1;
    }

    /// Whether any pool is wanted by more than one step.
    pub fn is_contested(&self) -> bool {
        self.contenders.values().any(|sweeps| sweeps.values().sum::<u32>() > 1)
    }

    /// The rule for what no step has wanted of its share: any step may take all of it, except on a pool where one is owed.
    pub fn for_leftovers(&self) -> Self {
        Self { contenders: BTreeMap::new(), owed: self.owed.clone() }
    }

    pub fn note_owed(&mut self, pool: &PoolName, step: &StepId, cpus: u32) {
        self.owed.entry(pool.clone()).or_default().insert(step.clone(), cpus);
    }

    /// A step's share of a pool is one in so many.
    fn divisor(&self, pool: &PoolName, step: &StepId) -> u32 {
        self.contenders
            .get(pool)
            .map_or(1, |sweeps| sweeps.len() as u32 * sweeps.get(step.sweep()).copied().unwrap_or(1))
    }

    /// What the problem's step may add on each of its pools.
    pub(super) fn allowances(&self, problem: &PlacementProblem<'_>) -> Vec<Allowance> {
        let awaited = delay_of_awaited_pools(problem.step(), problem.now());
        let allowance = |estimate: &PoolEstimate<'_>| {
            let waits_for_a_quicker_pool = awaited < estimate.pool.delay(1);
            if waits_for_a_quicker_pool { Allowance::default() } else { self.allowance(problem, estimate) }
        };
        problem.estimates().iter().map(allowance).collect()
    }

    fn allowance(&self, problem: &PlacementProblem<'_>, estimate: &PoolEstimate<'_>) -> Allowance {
        let (step, pool) = (problem.step(), estimate.pool);
        let held: u32 = estimate.jobs().map(|job| slots_taken(pool, job)).sum();
        let divisor = self.divisor(pool.name(), step.id());
        let held = if divisor > 1 { held + held_by_other_classes(estimate) } else { held };
        let shared = if divisor > 1 { slots_to_share(pool, estimate.shape) } else { estimate.shape.slots };
        let room = if self.owed.contains_key(pool.name()) { 0 } else { estimate.free_slots() };
        let free_slots = room.min(shared.div_ceil(divisor).saturating_sub(held));

        if let Some(backoff) = pool.health().backoff(step.id()) {
            // A pool that has failed this step gets one job at a time.
            let may_try = problem.now() >= backoff.until && estimate.jobs().all(|it| !it.job.is_queued());
            return Allowance { free_slots, most_jobs: usize::from(may_try), owed_slots: 0 };
        }
        if !estimate.knows_run_time && pool.has_scheduler() && machine_is_about_to_show_run_time(problem) {
            return Allowance::default();
        }
        let mut owed_slots = 0;
        if divisor > 1 && shared > 0 {
            // A job that is queued behind our own running jobs is no part of the step's share.
            let stuck = estimate.jobs().filter(|it| it.job.is_queued() && estimate.usage.is_saturated());
            let stuck: u32 = stuck.map(|it| it.slots()).sum();
            owed_slots = (shared / divisor).max(1).saturating_sub(held.saturating_sub(stuck) + free_slots);
        }
        Allowance { free_slots, most_jobs: usize::MAX, owed_slots }
    }
}

/// What the step's other classes of tasks take of a pool, in slots of this class.
fn held_by_other_classes(estimate: &PoolEstimate<'_>) -> u32 {
    let Some(class) = estimate.step.class else { return 0 };
    let is_other = |it: &JobInShard<'_>| it.intent().pool == *estimate.name() && it.intent().class != Some(class.id);
    let cpus = |it: JobInShard<'_>| slots_taken(estimate.pool, it) * it.intent().per_slot.cpu;
    estimate.step.shards.live_jobs().filter(is_other).map(cpus).sum::<u32>() / estimate.shape.per_slot.cpu
}

/// Whether the step's first tasks are about to go to a pool without a scheduler, or have just gone to one.
fn machine_is_about_to_show_run_time(problem: &PlacementProblem<'_>) -> bool {
    match problem.step().history().first_submission() {
        Some((at, allocation)) => allocation == Allocation::Machines && problem.now() - at < HEAD_START,
        None => problem.estimates().iter().any(|it| !it.pool.has_scheduler() && it.free_slots() > 0),
    }
}

/// The least delay of the step's pools that are being reached for the first time, or are being sent its files before it has
/// any job. Slower pools wait for those.
fn delay_of_awaited_pools(step: StepRef<'_>, now: Time) -> Span {
    let is_being_reached = |pool: &Pool| now - pool.edited_at() < FIRST_CONTACT && step.state.is_connecting(pool);
    let has_just_begun_staging =
        |site: &SiteId| step.files().staging_since(site).is_some_and(|at| now - at < FIRST_CONTACT);
    let is_being_staged = |pool: &Pool| step.shards.is_empty() && pool.sites().iter().any(has_just_begun_staging);
    let awaited = step.selected_pools().filter(|pool| is_being_reached(pool) || is_being_staged(pool));
    awaited.map(|pool| pool.delay(1)).fold(Span::FOREVER, Span::min)
}

/// The jobs to withdraw so that, with those that are ending anyway, the CPUs come free that steps are owed. Their running
/// tasks finish.
pub fn jobs_to_preempt(snapshot: Snapshot<'_>, shares: &FairShare) -> Vec<JobRef> {
    let mut preempted = Vec::new();
    for (name, creditors) in &shares.owed {
        let Some((pool, usage)) = snapshot.state.pools.get(name).zip(snapshot.usage.get(name)) else { continue };
        let mut owed = creditors.values().sum::<u32>().saturating_sub(usage.closing_cpus);
        let slots = |jobs: &[JobInShard<'_>]| jobs.iter().map(|it| it.slots()).sum::<u32>();

        // The step that holds most gives first.
        let others = snapshot.state.steps().filter(|step| !creditors.contains_key(step.id()));
        let mut holders: Vec<_> = others.map(|step| (step, open_jobs(step, name))).collect();
        holders.sort_by_key(|(_, jobs)| std::cmp::Reverse(slots(jobs)));
        for (step, jobs) in holders.into_iter().filter(|(_, jobs)| !jobs.is_empty()) {
            let shape = pool.shape(step.policy()).unwrap_or_default();
            let divisor = shares.divisor(name, step.id());
            let share = slots_to_share(pool, shape) / divisor;
            // A step may take its share rounded up at any time, so below that it would only take the job again.
            let rounded_up = slots_to_share(pool, shape).div_ceil(divisor);
            let mut held = slots(&jobs);
            for it in jobs {
                let has_had_its_turn = it.job.began().is_some_and(|began| snapshot.now - began >= TURN);
                if owed > 0 && held > share && (held > rounded_up || has_had_its_turn) {
                    preempted.push(it.to_ref());
                    held -= it.slots();
                    // On a saturated pool a queued job frees no CPU. It must go all the same, as it is ahead in the queue.
                    if it.job.has_begun() || !usage.is_saturated() {
                        owed = owed.saturating_sub(it.slots() * shape.per_slot.cpu);
                    }
                }
            }
        }
    }
    preempted
}

/// A step's jobs on a pool that can be given more tasks, with the queued ones first.
fn open_jobs<'a>(step: StepRef<'a>, pool: &PoolName) -> Vec<JobInShard<'a>> {
    let shards = step.shards.iter().filter(|shard| shard.intent().pool == *pool);
    let mut jobs: Vec<_> = shards.flat_map(Shard::jobs).filter(|it| it.job.is_open()).collect();
    jobs.sort_by_key(|it| it.job.has_begun());
    jobs
}
