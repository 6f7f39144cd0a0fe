//! Drains the workers that must go, takes their jobs away, ends their VMs, and forgets those that are gone.

use super::Fleet;
use crate::engine::fleets::usage::{WorkerUsage, worker_of};
use crate::engine::fleets::{FleetEffect, FleetUsage, Worker};
use crate::engine::pools::{Pool, PoolMode};
use crate::engine::shards::Shard;
use crate::engine::sites::Sites;
use crate::names::WorkerName;
use crate::reason::{Loss, WorkerReason};
use crate::time::{Span, Time};

/// When a pool is deleted, its jobs get this long to report what they have done before their VMs end.
const GRACE_AT_DELETION: Span = Span::from_secs(45.0);
/// A worker that a step avoids is replaced when it has been idle for this long.
const IDLE_WHILE_AVOIDED: Span = Span::from_secs(300.0);
/// The record is saved at most this often only to keep the times of the workers' last jobs fresh.
const SHORTEST_REFRESH: Span = Span::from_secs(30.0);

/// What is known of one worker from outside its fleet.
struct Circumstances {
    usage: WorkerUsage,
    /// Whether a step with tasks to place keeps off the worker.
    is_avoided: bool,
    /// Whether the worker is a site that has been silent for so long that its jobs are given up.
    has_hung: bool,
}

/// Why a worker must go, whatever the load. `pool` is `None` if it has been removed.
fn reason_to_drain(worker: &Worker, known: &Circumstances, pool: Option<&Pool>, now: Time) -> Option<WorkerReason> {
    let Some(pool) = pool.filter(|pool| !pool.mode().is_leaving()) else { return Some(WorkerReason::PoolBeingDeleted) };
    let Some(scaling) = pool.scaling() else {
        // After a restart the last valid spec is not known, and a slip in the new one must end no work.
        return match pool.mode() {
            PoolMode::Hold(_) if known.usage.is_held => None,
            PoolMode::Hold(_) => Some(WorkerReason::PoolInvalid),
            _ => Some(WorkerReason::PoolHasNoWorkers),
        };
    };
    let idle = now - worker.record().active;
    if scaling.template_hash != worker.record().template_hash {
        Some(WorkerReason::PoolEdited)
    } else if known.has_hung {
        Some(WorkerReason::Silent)
    } else if known.usage.is_held || !worker.has_joined() {
        None
    } else if worker.is_silent_for(scaling.boot_timeout, now) {
        Some(WorkerReason::Silent)
    } else if known.is_avoided && idle >= IDLE_WHILE_AVOIDED.min(scaling.rule.idle_timeout) {
        Some(WorkerReason::WorkFails)
    } else {
        None
    }
}

impl Fleet {
    /// Drains the workers that must go, ends those that are drained, and forgets those that are gone. `avoided` are
    /// the workers that a step with tasks to place keeps off.
    pub fn retire_workers(
        &mut self,
        pool: Option<&Pool>,
        sites: &Sites,
        usage: &FleetUsage,
        avoided: &[WorkerName],
        now: Time,
    ) -> Vec<FleetEffect> {
        let pool_is_leaving = pool.is_none_or(|pool| pool.mode().is_leaving());
        let hung_after = pool.and_then(Pool::scaling).map(|scaling| scaling.boot_timeout + scaling.rule.idle_timeout);
        let mut effects = Vec::new();
        for (name, worker) in &mut self.workers {
            let is_site = sites.contains(&name.as_site());
            let known = Circumstances {
                usage: usage.of(name),
                is_avoided: avoided.contains(name),
                // With no scheduler, nothing else would ever end the jobs of a machine that has hung.
                has_hung: is_site && hung_after.is_some_and(|span| worker.is_silent_for(span, now)),
            };
            if let Some(reason) = reason_to_drain(worker, &known, pool, now) {
                self.is_unsaved |= worker.drain(&reason, now);
            }
            let is_drained = worker.record().leaving.as_ref().is_some_and(|leaving| {
                !known.usage.is_held || known.has_hung || (pool_is_leaving && now - leaving.since >= GRACE_AT_DELETION)
            });
            if is_drained && !worker.is_unlisted_but_alive() {
                self.is_unsaved |= worker.finish_draining();
            }
            if worker.is_ending() && worker.record().sent.is_none() {
                worker.assume_gone();
            }
            // The tasks on a site are freed only when they have certainly ended.
            if is_site && (worker.is_off() || (worker.is_ending() && !known.usage.is_held)) {
                effects.push(FleetEffect::AbandonSite(name.as_site()));
            }
            self.is_unsaved |= worker.note_usage(known.usage, now);
        }
        for (name, worker) in self.workers.extract_if(.., |name, it| it.is_gone() && !sites.contains(&name.as_site())) {
            self.record.add_past(worker.record(), now);
            self.is_unsaved = true;
            effects.push(FleetEffect::ForgetSite(name.as_site()));
        }
        // A restart must not take a worker for much idler than it is.
        if let Some(scaling) = pool.and_then(Pool::scaling) {
            let last_active =
                self.workers.values().map(|it| it.record().active).fold(Time::LONG_AGO, Time::max).min(now);
            self.is_unsaved |= last_active - self.last_saved > (scaling.rule.idle_timeout / 4.0).max(SHORTEST_REFRESH);
        }
        effects
    }

    /// Takes jobs away from the workers that are leaving or gone. `shards` are all those of the fleet's pool.
    pub fn evacuate<'a>(&mut self, pool: Option<&Pool>, shards: impl Iterator<Item = &'a Shard>) -> Vec<FleetEffect> {
        let can_reach_running_jobs = pool.is_none_or(|pool| pool.capabilities().journal.is_live());
        let is_leaving = |name: &WorkerName| !self.workers.get(name).is_some_and(Worker::is_staying);
        let mut effects = Vec::new();
        let jobs = shards.filter(|shard| !shard.intent().workers.is_empty()).flat_map(Shard::jobs);
        for it in jobs.filter(|it| !it.job.is_finished()) {
            if !it.intent().minds_prices {
                let given = it.job.tasks().last_given_at().unwrap_or(it.intent().at);
                self.record.submitted = self.record.submitted.max(given);
            }
            let own_worker = worker_of(it);
            let must_leave = own_worker.map_or_else(|| it.intent().workers.iter().any(is_leaving), is_leaving);
            if must_leave && (can_reach_running_jobs || !it.job.has_begun()) {
                effects.push(FleetEffect::WithdrawJob(it.to_ref()));
            }
            let Some(name) = own_worker.filter(|_| it.job.has_begun()) else { continue };
            let worker = self.workers.get(name);
            if worker.is_none_or(Worker::is_off) {
                let why = worker.and_then(|worker| worker.record().leaving.as_ref()).map(|leaving| leaving.why.clone());
                let loss = Loss::Worker { worker: name.clone(), reason: WorkerReason::Recorded(why) };
                effects.push(FleetEffect::KillJob(it.to_ref(), loss));
            }
        }
        effects
    }
}
