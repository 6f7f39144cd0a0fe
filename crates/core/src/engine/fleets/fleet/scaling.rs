//! Adds and drains workers, by the pool's policy and what placement has asked for.

use super::{Fleet, GUESSED_BOOT};
use crate::engine::fleets::cloud::Cloud;
use crate::engine::fleets::policy::{self, FleetLoad, WorkerLoad};
use crate::engine::fleets::{FleetEffect, FleetUsage, Worker};
use crate::engine::pools::{Pool, PoolMode, Scaling, StepBackoff};
use crate::names::{SweepName, WorkerName};
use crate::reason::WorkerReason;
use crate::record::{Hire, WorkerRecord};
use crate::time::{Span, Time};

/// A worker stops only when it has not been needed for this long. A task that is to run again is for a moment neither in a
/// job nor pending.
const STOP_DELAY: Span = Span::from_secs(4.0);

/// What placement wants of a fleet.
#[derive(Debug, Clone, Copy, Default)]
pub struct Demand {
    /// How many jobs' worth of tasks the fleet is to start.
    pub jobs: u32,
    /// How many more workers would join in time to help. A fraction stands for a worker that would be partly used.
    pub workers: f64,
}

impl Demand {
    /// What is left of a step's demand while its jobs keep failing in the pool: one worker, and none during a long pause.
    pub fn during_backoff(self, backoff: &StepBackoff, idle_timeout: Span, now: Time) -> Self {
        if backoff.earlier_failures == 0 {
            self
        } else if backoff.until - now > idle_timeout.max(GUESSED_BOOT) {
            Self::default()
        } else {
            Self { jobs: self.jobs.min(1), workers: self.workers.min(1.0) }
        }
    }
}

impl Fleet {
    pub(in crate::engine::fleets) fn clear_demand(&mut self) {
        self.demand = Demand::default();
        self.payer = None;
        self.hirers.clear();
    }

    pub fn add_demand(&mut self, sweep: &SweepName, more: Demand) {
        if more.workers > 0.0 {
            self.payer.get_or_insert_with(|| sweep.clone());
        }
        self.demand.jobs = self.demand.jobs.saturating_add(more.jobs);
        self.demand.workers += more.workers;
    }

    /// The workers that the policy counts.
    fn staying(&self) -> impl Iterator<Item = (&WorkerName, &Worker)> {
        self.workers().filter(|(_, worker)| worker.is_staying() && worker.record().owner().is_none())
    }

    /// What the policy is told when `wanted_jobs` have yet to begin. Its workers are those of [`Self::staying`], in order.
    fn load(&self, usage: &FleetUsage, wanted_jobs: u32, now: Time) -> FleetLoad {
        let mut workers = Vec::new();
        let mut submitted = usage.unbound().len() as u32;
        let mut begun = 0;
        for (name, worker) in self.staying() {
            let usage = usage.of(name);
            submitted += usage.jobs;
            begun += if usage.has_begun_job { usage.jobs } else { 0 };
            workers.push(WorkerLoad {
                jobs: usage.jobs,
                idle: now - worker.record().active,
                used: worker.record().used,
            });
        }
        // The tasks of the jobs that have not begun are among those that are wanted.
        let jobs = submitted.max(begun.saturating_add(wanted_jobs));
        FleetLoad { jobs, workers, since_last_job: now - self.record.submitted }
    }

    /// How many workers may start now: none until every cloud has shown its strays, and one at a time after a failure.
    pub(super) fn start_limit(&self, scaling: &Scaling, now: Time) -> u32 {
        let all_tried = self.clouds.values().all(Cloud::has_been_tried);
        let works = self.clouds.get(&scaling.cloud).is_some_and(|cloud| cloud.is_working() && cloud.fault().is_none());
        if !all_tried || !works || matches!(self.user_data, Some(Err(_))) {
            return 0;
        }
        let Some(failure) = &self.start_failure else { return u32::MAX };
        let one_is_booting = self.workers.values().any(|worker| worker.is_staying() && !worker.has_joined());
        u32::from(now >= failure.retry_at && !one_is_booting)
    }

    /// How many workers the fleet would start now if placement wanted so many jobs of it.
    pub fn would_start(&self, scaling: &Scaling, usage: &FleetUsage, wanted_jobs: u32, now: Time) -> u32 {
        let lasting = self.workers.values().filter(|worker| !worker.is_ending()).count() as u32;
        let by_policy = policy::workers_to_start(&scaling.rule, &self.load(usage, wanted_jobs, now));
        by_policy.min(scaling.rule.max.saturating_sub(lasting)).min(self.start_limit(scaling, now))
    }

    /// Drains the workers that the policy no longer wants, and adds those that it wants and that would help. None is added
    /// unless `is_reachable`, which says that jobs could be submitted to them.
    pub fn scale(
        &mut self,
        pool: &Pool,
        is_reachable: bool,
        usage: &FleetUsage,
        random: &mut fastrand::Rng,
        now: Time,
    ) -> Vec<FleetEffect> {
        let Some(scaling) = pool.scaling() else { return Vec::new() };
        let mut rule = scaling.rule;
        if matches!(pool.mode(), PoolMode::Suspend(_)) {
            rule.min = 0;
        }
        let mut load = self.load(usage, self.demand.jobs, now);
        let mut names: Vec<_> = self.staying().map(|(name, _)| name.clone()).collect();
        let mut effects = Vec::from_iter(self.dismiss(usage, now).then_some(FleetEffect::PlaceAgain));

        // The delay starts over when all workers are needed again. The longer grace after a restart stays.
        if self.may_stop_at.is_some_and(|at| at <= now + STOP_DELAY) && policy::worker_to_stop(&rule, &load).is_none() {
            self.may_stop_at = None;
        }
        while let Some((index, reason)) = policy::worker_to_stop(&rule, &load) {
            if reason == WorkerReason::NotNeeded && now < *self.may_stop_at.get_or_insert(now + STOP_DELAY) {
                break;
            }
            load.workers.remove(index);
            if let Some(worker) = self.workers.get_mut(&names.remove(index)) {
                worker.drain(&reason, now);
            }
            self.is_unsaved = true;
            effects.push(FleetEffect::PlaceAgain);
        }

        if is_reachable && matches!(pool.mode(), PoolMode::Serve(_)) {
            let awaited = self.staying().filter(|(_, worker)| worker.is_awaited()).count() as u32;
            let helpful = (self.demand.workers.ceil() as u32).saturating_sub(awaited);
            let below_min = rule.min.saturating_sub(names.len() as u32);
            let wanted = policy::workers_to_start(&rule, &load).min(helpful.max(below_min));
            let hire = self.payer.clone().zip(pool.params().price);
            let hire =
                hire.map(|(sweep, price)| Hire { sweep, rate: price.per_worker, is_exclusive: false, lease: None });
            for started in 0..wanted.min(self.room(scaling, now)) {
                self.add_worker(scaling, hire.clone().filter(|_| started >= below_min), random, now);
            }
        }
        effects
    }

    pub(super) fn add_worker(&mut self, scaling: &Scaling, hire: Option<Hire>, random: &mut fastrand::Rng, now: Time) {
        let record = WorkerRecord {
            cloud: scaling.cloud.clone(),
            template_hash: scaling.template_hash,
            asked: now,
            active: now,
            hire,
            ..WorkerRecord::default()
        };
        self.workers.insert(WorkerName::random(&self.pool, random), Worker::new(record));
        self.record.submitted = now;
        self.is_unsaved = true;
    }
}
