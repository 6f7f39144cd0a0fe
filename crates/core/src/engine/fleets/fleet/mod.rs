//! One pool's fleet. The files beside this one follow a worker's life: scaling, calls to the cloud, joining and retiring.

mod calls;
mod hiring;
mod joining;
mod retiring;
mod scaling;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

pub use scaling::Demand;

use super::Worker;
use super::cloud::Cloud;
use crate::backoff::Backoff;
use crate::fault::{Fault, FaultKind};
use crate::model::median;
use crate::names::{CloudId, PoolName, SiteId, SweepName, WorkerName};
use crate::reason::WorkerReason;
use crate::record::FleetRecord;
use crate::time::{Span, Time};

/// How long a boot is taken to last until one has been timed.
const GUESSED_BOOT: Span = Span::from_secs(60.0);
/// After a restart, workers get this long to answer, and Sweeps get this long to show that they need them.
pub(super) const GRACE_AFTER_RESTART: Span = Span::from_secs(30.0);
const LAUNCH_BACKOFF: Backoff = Backoff::from_secs(10.0, 1800.0);

/// Why workers do not start, and when to try again.
#[derive(Debug)]
struct StartFailure {
    fault: Fault,
    earlier_failures: u32,
    retry_at: Time,
}

/// Asking one site which workers have joined.
#[derive(Debug, Clone, Copy)]
struct Census {
    is_under_way: bool,
    last_asked: Time,
}

#[derive(Debug, Default)]
pub struct Fleet {
    pool: PoolName,
    /// The stored record, without its workers. Their records are in `workers`.
    record: FleetRecord,
    workers: BTreeMap<WorkerName, Worker>,
    clouds: BTreeMap<CloudId, Cloud>,
    is_unsaved: bool,
    /// Set while the record is being written: the workers that are in that write.
    saving: Option<BTreeSet<WorkerName>>,
    last_saved: Time,
    start_failure: Option<StartFailure>,
    /// When a worker that is no longer needed may stop.
    may_stop_at: Option<Time>,
    /// A hash of the user data that new workers get, or why they can get none.
    user_data: Option<Result<blake3::Hash, Fault>>,
    censuses: BTreeMap<SiteId, Census>,
    /// What the latest placement has asked of the fleet.
    demand: Demand,
    /// The first Sweep that has asked for more workers in it, and so pays for those.
    payer: Option<SweepName>,
    /// The Sweeps that have work for workers of their own in it.
    hirers: BTreeSet<SweepName>,
}

impl Fleet {
    pub(super) fn new(pool: PoolName) -> Self {
        Self { pool, ..Self::default() }
    }

    pub fn restore(&mut self, mut record: FleetRecord, now: Time) {
        record.submitted = record.submitted.min(now);
        self.workers.clear();
        for (name, worker) in std::mem::take(&mut record.workers) {
            self.clouds.entry(worker.cloud.clone()).or_default();
            self.workers.insert(name, Worker::restored(worker, now));
        }
        self.record = record;
        self.may_stop_at = Some(now + GRACE_AFTER_RESTART);
    }

    /// Adds a cloud, or has it listed again because its address or credentials have changed.
    pub fn set_cloud(&mut self, id: CloudId, listing_lag: Span) {
        self.clouds.entry(id).or_default().reset(listing_lag);
        self.reset_backoff();
    }

    /// New user data may mend what has failed. The workers that have joined stay.
    pub fn set_user_data(&mut self, user_data: Option<Result<blake3::Hash, Fault>>) {
        if self.user_data != user_data {
            self.user_data = user_data;
            self.reset_backoff();
        }
    }

    pub fn reset_backoff(&mut self) {
        self.start_failure = None;
    }

    /// The next worker of an edited pool may be larger than the last, and only one that starts can show that.
    pub fn pool_edited(&mut self) {
        self.reset_backoff();
        if self.workers.is_empty() {
            self.record.size = None;
        }
    }

    pub(super) fn delete_worker(&mut self, name: &WorkerName, now: Time) {
        if let Some(worker) = self.workers.get_mut(name) {
            self.is_unsaved |= worker.drain(&WorkerReason::Deleted, now);
        }
    }

    /// Pauses the starting of workers. Those that fail together count as one failure.
    fn note_start_failure(&mut self, fault: Fault, now: Time) {
        let last = self.start_failure.as_ref();
        let earlier_failures = last.map_or(0, |last| last.earlier_failures + u32::from(now >= last.retry_at));
        let retry_at = now + LAUNCH_BACKOFF.pause(earlier_failures);
        self.start_failure = Some(StartFailure { fault, earlier_failures, retry_at });
    }

    fn last_start_failure(&self) -> Option<FaultKind> {
        self.start_failure.as_ref().map(|failure| failure.fault.kind)
    }

    pub(super) fn is_active(&self) -> bool {
        self.has_clouds() || self.is_unsaved
    }

    pub fn has_clouds(&self) -> bool {
        !self.clouds.is_empty()
    }

    /// Whether a cloud has answered.
    pub fn is_connected(&self) -> bool {
        self.clouds.values().any(Cloud::is_working)
    }

    /// Whether every cloud has shown that it has no VM of ours but those of the workers.
    pub fn knows_all_vms(&self) -> bool {
        self.clouds.values().all(|cloud| cloud.is_working() && cloud.strays() == 0)
    }

    pub fn has_worker(&self, name: &WorkerName) -> bool {
        self.workers.contains_key(name)
    }

    pub fn workers(&self) -> impl Iterator<Item = (&WorkerName, &Worker)> {
        self.workers.iter()
    }

    /// How many VMs may be running, strays included.
    pub fn vms(&self) -> u32 {
        (self.workers.len() + self.clouds.values().map(Cloud::strays).sum::<usize>()) as u32
    }

    /// The summed lifetimes of the VMs that are gone.
    pub fn past_lifetime(&self) -> Span {
        self.record.past_lifetime
    }

    pub fn measured_boot_time(&self) -> Option<Span> {
        let boots = self.record.boots.iter().map(|boot| boot.as_secs());
        (!self.record.boots.is_empty()).then(|| Span::from_secs(median(boots)))
    }

    pub fn boot_time(&self) -> Span {
        self.measured_boot_time().unwrap_or(GUESSED_BOOT)
    }

    /// Why a cloud cannot be asked.
    pub fn outage(&self) -> Option<&Fault> {
        self.clouds.values().find_map(Cloud::fault)
    }

    /// Why workers do not start.
    pub fn start_fault(&self) -> Option<&Fault> {
        let bad_user_data = self.user_data.as_ref().and_then(|user_data| user_data.as_ref().err());
        bad_user_data.or(self.start_failure.as_ref().map(|failure| &failure.fault))
    }

    /// Why the fleet has no worker, and gets none.
    pub fn blocking_fault(&self) -> Option<&Fault> {
        let fault = self.outage().or(self.start_fault())?;
        // After a failed boot, another worker that is booting is no sign of health.
        let may_join = |worker: &Worker| {
            worker.is_staying() && worker.record().instance.is_some() && fault.kind != FaultKind::BootFailed
        };
        let has_hope = self.workers.values().any(|worker| worker.is_ready() || may_join(worker));
        (!has_hope).then_some(fault)
    }
}
