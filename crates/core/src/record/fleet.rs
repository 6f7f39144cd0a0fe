//! What is stored of a pool's VMs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::names::{CloudId, InstanceId, SweepName, WorkerName};
use crate::time::{Span, Time};

/// A fleet's record is written whole at each change, so it must stay small.
const MOST_PAST_VMS: usize = 1000;

/// A worker is in this record before its VM is asked for, and stays until the cloud has shown that the VM is gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetRecord {
    pub workers: BTreeMap<WorkerName, WorkerRecord>,
    /// The latest times from a VM's launch until it joined.
    pub boots: Vec<Span>,
    /// The summed lifetimes of the VMs that are gone.
    #[serde(rename = "seconds")]
    pub past_lifetime: Span,
    /// The latest of the VMs that are gone.
    #[serde(default)]
    pub past: Vec<VmLife>,
    /// The template's hash, the CPUs and the bytes of memory of the last worker that joined.
    pub size: Option<(u64, u32, u64)>,
    /// When work was last sent to a worker, or a worker last started or joined.
    pub submitted: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct WorkerRecord {
    pub cloud: CloudId,
    /// A hash of what the VM is made from.
    #[serde(rename = "make")]
    pub template_hash: u64,
    /// When we decided to start the worker.
    pub asked: Time,
    /// When the last launch was sent, or answered.
    pub sent: Option<Time>,
    pub instance: Option<InstanceId>,
    pub address: Option<String>,
    pub joined: Option<Time>,
    /// When the worker last had a job, or else when it joined or was asked for.
    pub active: Time,
    /// Whether a job has ever begun on the worker.
    pub used: bool,
    pub leaving: Option<Leaving>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub hire: Option<Hire>,
}

/// The Sweep that a worker was started for, which pays for its whole life.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Hire {
    pub sweep: SweepName,
    /// The price for each second.
    pub rate: f64,
    /// Whether the worker serves that Sweep alone, and stops as soon as the Sweep has no use for it.
    pub is_exclusive: bool,
    /// For how long after it was asked for the VM is paid for at most. It powers itself off in time.
    pub lease: Option<Span>,
}

/// Set once a worker is to take no more work.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Leaving {
    pub why: String,
    pub since: Time,
    /// Whether the VM is to be terminated now. Until then, its jobs may finish.
    pub ending: bool,
}

/// When one VM came and went, for the report.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct VmLife {
    pub asked: Time,
    pub joined: Option<Time>,
    /// When the VM was told to take no more work.
    pub leaving: Option<Time>,
    pub gone: Option<Time>,
}

impl Hire {
    /// How long before the end of its lease a VM is shut down.
    pub const SHUTDOWN: Span = Span::from_secs(60.0);
}

impl WorkerRecord {
    /// The Sweep that has the worker to itself, if one has.
    pub fn owner(&self) -> Option<&SweepName> {
        self.hire.as_ref().filter(|hire| hire.is_exclusive).map(|hire| &hire.sweep)
    }

    pub fn is_paid_by(&self, sweep: &SweepName) -> bool {
        self.hire.as_ref().is_some_and(|hire| hire.sweep == *sweep)
    }

    /// When the VM must be shut down, if it has a lease.
    pub fn powers_off_at(&self) -> Option<Time> {
        Some(self.asked + self.hire.as_ref()?.lease? - Hire::SHUTDOWN)
    }

    /// `None` for a worker that has had no VM.
    fn life(&self, gone: Option<Time>) -> Option<VmLife> {
        let leaving = self.leaving.as_ref().map(|leaving| leaving.since);
        self.instance.as_ref().map(|_| VmLife { asked: self.asked, joined: self.joined, leaving, gone })
    }

    /// How long the worker's VM has existed.
    pub fn lifetime(&self, now: Time) -> Span {
        if self.instance.is_some() { (now - self.asked).max(Span::ZERO) } else { Span::ZERO }
    }
}

impl FleetRecord {
    /// Adds a worker that has gone to the fleet's history.
    pub fn add_past(&mut self, worker: &WorkerRecord, now: Time) {
        self.past_lifetime += worker.lifetime(now);
        self.past.extend(worker.life(Some(now)));
        self.past.drain(..self.past.len().saturating_sub(MOST_PAST_VMS));
    }

    pub fn lives(&self) -> impl Iterator<Item = VmLife> {
        self.past.iter().copied().chain(self.workers.values().filter_map(|worker| worker.life(None)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_latest_vms_are_remembered_and_no_worker_that_had_none() {
        let mut fleet = FleetRecord::default();
        for asked in (0..1200).map(|second| Time::from_secs(second.into())) {
            let with_vm = WorkerRecord { asked, instance: Some("vm".into()), ..WorkerRecord::default() };
            fleet.add_past(&with_vm, asked + Span::from_secs(5.0));
            fleet.add_past(&WorkerRecord { asked, ..WorkerRecord::default() }, asked);
        }
        let lives: Vec<_> = fleet.lives().collect();
        assert_eq!((lives.len(), lives[0].asked.as_secs()), (1000, 200.0));
        assert_eq!((lives[0].gone, fleet.past_lifetime.as_secs()), (Some(Time::from_secs(205.0)), 6000.0));
    }
}
