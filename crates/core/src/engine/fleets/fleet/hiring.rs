//! The workers that a Sweep with a deadline or a budget has to itself. The pool's policy does not know of them.

use super::Fleet;
use crate::engine::fleets::{FleetUsage, Worker};
use crate::engine::pools::Scaling;
use crate::names::SweepName;
use crate::reason::WorkerReason;
use crate::record::Hire;
use crate::time::{Span, Time};

/// A Sweep's workers stop when its plan has had nothing for the pool for this long.
const UNWANTED: Span = Span::from_secs(5.0);
/// One of them stops sooner if it has had no job for this long.
const IDLE: Span = Span::from_secs(20.0);

impl Fleet {
    /// How many more workers could be asked for now.
    pub fn room(&self, scaling: &Scaling, now: Time) -> u32 {
        scaling.rule.max.saturating_sub(self.vms()).min(self.start_limit(scaling, now))
    }

    /// Notes that a Sweep's plan has work for the pool, and adds so many workers for it alone.
    pub fn hire(&mut self, hire: &Hire, workers: u32, scaling: &Scaling, random: &mut fastrand::Rng, now: Time) {
        self.hirers.insert(hire.sweep.clone());
        for _ in 0..workers.min(self.room(scaling, now)) {
            self.add_worker(scaling, Some(hire.clone()), random, now);
        }
    }

    /// Drains the hired workers that are of no more use, and ends those whose leases are over. Returns whether any was.
    pub(super) fn dismiss(&mut self, usage: &FleetUsage, now: Time) -> bool {
        let mut any_goes = false;
        // A worker that has had no job yet is kept for as long as it would take to get another.
        let first_job_wait = self.boot_time().max(2.0 * IDLE);
        for (name, worker) in &mut self.workers {
            let Some(owner) = worker.record().owner() else { continue };
            let patience = if worker.record().used { IDLE } else { first_job_wait };
            let is_idle = worker.has_joined() && now - worker.record().active > patience;
            let is_unwanted = worker.note_wanted(self.hirers.contains(owner), now) > UNWANTED;
            if worker.record().powers_off_at().is_some_and(|end| now >= end) {
                any_goes |= worker.end(&WorkerReason::LeaseEnded, now);
            } else if !usage.of(name).is_held && (is_idle || is_unwanted) {
                any_goes |= worker.drain(&WorkerReason::NotNeeded, now);
            }
        }
        self.is_unsaved |= any_goes;
        any_goes
    }

    pub(in crate::engine::fleets) fn end_workers_paid_by(&mut self, sweep: &SweepName, now: Time) {
        for worker in self.workers.values_mut().filter(|worker| worker.record().is_paid_by(sweep)) {
            self.is_unsaved |= Worker::end(worker, &WorkerReason::BudgetSpent, now);
        }
    }
}
