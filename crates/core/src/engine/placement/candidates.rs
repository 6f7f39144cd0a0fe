//! Turns the jobs that a step has, and those that it could get, into the lanes of its [`PlacementProblem`].

use super::estimate::PoolEstimate;
use super::fair_share::Allowance;
use super::problem::{CandidateKind, PlacementProblem};
use crate::engine::shards::JobInShard;
use crate::model::Lane;
use crate::time::Span;

/// Keeps a rounding error from costing a job the last task that just fits in its walltime.
const ROUNDING: Span = Span::from_secs(1e-6);

/// A job that could be submitted.
struct PossibleJob<'a> {
    pool: usize,
    kind: CandidateKind<'a>,
    lane: Lane,
}

impl<'a> PlacementProblem<'a> {
    /// Adds the step's live jobs. Those at a site that cannot be reached are left out: they keep what they have.
    pub fn add_existing_jobs(&mut self) {
        let sites = &self.step().state.sites;
        for pool in 0..self.estimates().len() {
            let jobs: Vec<_> = self.estimates()[pool].jobs().filter(|it| sites.is_open(&it.intent().site)).collect();
            for it in jobs {
                if it.job.is_queued() {
                    self.add_queued_job(pool, it);
                } else {
                    self.add_started_job(pool, it);
                }
            }
        }
    }

    /// Adds a candidate that is one lane: from `ready` on, it runs at most `most` tasks.
    fn add_single_lane(&mut self, pool: usize, kind: CandidateKind<'a>, ready: Span, slots: u32, most: u64) {
        let lane = Lane { most, ..Lane::new(ready, slots, self.run_time_in(pool, kind)) };
        let end = if most == u64::MAX || !ready.is_finite() { Span::FOREVER } else { lane.end(most) };
        self.add(pool, kind, slots, [lane], end);
    }

    fn add_queued_job(&mut self, pool: usize, it: JobInShard<'a>) {
        let (estimate, slots) = (&self.estimates()[pool], it.intent().slots);
        let waits_for_our_own = estimate.usage.is_saturated() && !estimate.wait_of(it).is_overtaken;
        let ready = if waits_for_our_own { Span::FOREVER } else { estimate.remaining_wait(it) };
        let most = if it.job.is_open() { estimate.max_tasks_per_job(slots) } else { it.job.tasks().waiting_count() };
        self.add_single_lane(pool, CandidateKind::Queued(it), ready, slots, most);
    }

    fn add_started_job(&mut self, pool: usize, it: JobInShard<'a>) {
        let (estimate, job, slots) = (&self.estimates()[pool], it.job, it.slots());
        let kind = CandidateKind::Started(it);
        let run_time = self.run_time_in(pool, kind);
        let busy: Vec<_> = self.remaining_run_times(pool, it).collect();
        let is_out_of_sight = !estimate.pool.capabilities().journal.is_live() && !job.is_finished();

        if job.is_suspended() {
            // Nobody knows when the job will go on.
            self.add(pool, kind, slots, [], Span::FOREVER);
        } else if let Some(began) = job.began().filter(|_| is_out_of_sight) {
            // The job runs all of its tasks. If it is late by some time, it is expected to take as long again.
            let end = (began + f64::from(job.tasks().held_count().div_ceil(slots)) * run_time - self.now()).abs();
            self.note_pinned(end);
            self.add(pool, kind, slots, [], end);
        } else if job.is_open() {
            // Each busy slot is a lane of its own, and the idle slots share one.
            let time_left = estimate.time_to_start_tasks(it);
            let idle_slots = slots.saturating_sub(busy.len() as u32);
            let idle = (idle_slots > 0).then(|| Lane::new(Span::ZERO, idle_slots, run_time));
            let lanes = idle.into_iter().chain(busy.into_iter().map(|ready| Lane::new(ready, 1, run_time)));
            let within_walltime = |lane: Lane| Lane { most: lane.started_by(time_left + ROUNDING), ..lane };
            self.add(pool, kind, slots, lanes.map(within_walltime), time_left.max(Span::ZERO) + run_time);
        } else if job.tasks().waiting_count() > 0 {
            let ready = busy.into_iter().sum::<Span>() / f64::from(slots);
            self.add_single_lane(pool, kind, ready, slots, job.tasks().waiting_count());
        } else {
            self.add(pool, kind, slots, [], busy.into_iter().fold(Span::ZERO, Span::max));
        }
    }

    /// Adds the jobs that could be submitted for so many `tasks`, given an allowance for each pool. `recall_time` is how long
    /// it takes to get tasks back for them, and `parallel_room` is what `maxParallel` leaves.
    pub fn add_new_jobs(
        &mut self,
        allowances: &[Allowance],
        recall_time: Span,
        parallel_room: Option<u32>,
        tasks: u64,
    ) {
        // Where taking tasks back costs a job its place, a new job must not look better than it will once it is queued.
        let recalls_cost_a_place = self.estimates().iter().any(|estimate| !estimate.feeds_jobs());
        let mut possible = Vec::new();
        for (pool, (estimate, allowance)) in self.estimates().iter().zip(allowances).enumerate() {
            let least_wait = if recalls_cost_a_place { estimate.least_new_job_wait() } else { Span::ZERO };
            for (ahead, (kind, slots, delay)) in (0..).zip(possible_jobs(estimate, *allowance, tasks)) {
                let ready = estimate.new_job_wait(ahead).max(least_wait) + recall_time + delay;
                possible.push(PossibleJob { pool, kind, lane: Lane::new(ready, slots, estimate.run_time) });
            }
        }
        if let Some(room) = parallel_room {
            keep_the_best(&mut possible, room, tasks);
        }

        let mut slots_on_pool = vec![0; self.estimates().len()];
        for candidate in self.candidates() {
            slots_on_pool[candidate.pool] += candidate.slots;
        }
        for PossibleJob { pool, kind, lane } in possible {
            let estimate = &self.estimates()[pool];
            // Beyond the width that a pool last showed, the split counts on no job. Such a job may be submitted as a spare.
            let is_beyond_width = estimate.feeds_jobs()
                && parallel_room.is_none()
                && matches!(kind, CandidateKind::New)
                && estimate.known_width().is_some_and(|width| slots_on_pool[pool] >= width);
            slots_on_pool[pool] += lane.slots;
            let ready = if is_beyond_width { Span::FOREVER } else { lane.ready };
            self.add_single_lane(pool, kind, ready, lane.slots, estimate.max_tasks_per_job(lane.slots));
        }
    }
}

/// The jobs that one pool could take, in the order in which they would be submitted. Each has its kind, its slots, and how
/// long it is until it could be submitted.
fn possible_jobs(
    estimate: &PoolEstimate<'_>,
    allowance: Allowance,
    tasks: u64,
) -> Vec<(CandidateKind<'static>, u32, Span)> {
    let most_jobs = (estimate.free_jobs() as usize).min(allowance.most_jobs);
    let per_job = estimate.slots_per_job();
    let job_sizes = |slots: u32| {
        (0..slots).step_by(per_job as usize).map(move |before| per_job.min(slots - before)).take(tasks as usize)
    };

    // A job cannot span machines, so the free slots of each are cut into jobs by themselves.
    let mut free_spaces = Vec::new();
    if let Some(machines) = &estimate.machines {
        let mut allowed = allowance.free_slots;
        for machine in machines {
            let slots = machine.free_slots.min(allowed);
            allowed -= slots;
            free_spaces.push(slots);
        }
    } else {
        free_spaces.push(allowance.free_slots);
    }
    let now = free_spaces
        .into_iter()
        .flat_map(job_sizes)
        .take(most_jobs)
        .map(|slots| (CandidateKind::New, slots, Span::ZERO));

    let owed =
        job_sizes(allowance.owed_slots).map(|slots| (CandidateKind::AfterPreemption, slots, estimate.lookahead()));

    let mut after_boot = Vec::new();
    let mut beyond_machines = estimate.shape.free_slots(&estimate.usage).saturating_sub(estimate.free_slots());
    for joins_in in estimate.workers.iter().flat_map(|offer| &offer.joins) {
        let slots = estimate.slots_of_new_worker().min(beyond_machines);
        beyond_machines -= slots;
        after_boot.extend(job_sizes(slots).map(|slots| (CandidateKind::AfterBoot, slots, *joins_in)));
    }
    after_boot.truncate(most_jobs);

    now.chain(owed).chain(after_boot).collect()
}

/// Keeps jobs with `room` slots in all, preferring those that would end their part of the `tasks` soonest.
fn keep_the_best(jobs: &mut Vec<PossibleJob<'_>>, mut room: u32, tasks: u64) {
    let rounds = tasks.div_ceil(room.max(1).into());
    let end = |job: &PossibleJob<'_>| job.lane.end(rounds * u64::from(job.lane.slots));
    jobs.sort_by(|a, b| end(a).total_cmp(&end(b)));
    for job in jobs.iter_mut() {
        job.lane.slots = job.lane.slots.min(room);
        room -= job.lane.slots;
    }
    jobs.retain(|job| job.lane.slots > 0);
}
