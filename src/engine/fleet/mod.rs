//! The VMs of a pool. Work waits with us until a worker has joined, so no boot is ever part of a job's wait.

mod calls;
mod joining;
mod listing;
mod lives;
mod offer;
mod policy;
mod protocol;
mod scaling;
mod view;
mod worker;

use std::collections::{BTreeMap, BTreeSet};

pub use lives::Life;
pub use offer::{Demand, Offer};
pub use policy::Rule;
pub use protocol::{Call, Instance, Launch, News, Power};
use serde::{Deserialize, Serialize};
pub use view::FleetView;
use worker::{Record, Worker};

use super::{CloudId, Engine, Facts, Fault, InstanceId, Intent, PoolName, SiteId, Time, WorkerName};
use crate::model::median;

/// Until a boot has been timed.
const BOOT_GUESS: f64 = 60.0;
/// After a restart, workers get so long to answer, and Sweeps to show that they need them.
const SECOND_LOOK: f64 = 30.0;
/// The first and the longest pause after workers have failed to start.
const PAUSE: (f64, f64) = (10.0, 1800.0);

/// A pool's `workers`. Times are in seconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Scaling {
    pub rule: Rule,
    pub boot_timeout: f64,
    pub cloud: CloudId,
    /// A hash of what a VM is made from. Workers of another make are replaced.
    pub make: u64,
    /// Of a worker, until one has joined.
    pub cpus: u32,
}

/// What is stored of a fleet. A worker is in it before its VM is asked for, and until the cloud has shown it gone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Roster {
    workers: BTreeMap<WorkerName, Record>,
    /// The latest times from a launch to a join.
    boots: Vec<f64>,
    /// For how long the VMs that are gone have existed.
    seconds: f64,
    /// The latest of them.
    #[serde(default)]
    past: Vec<Life>,
    /// The make, CPUs and memory of the last worker that joined.
    size: Option<(u64, u32, u64)>,
    /// When work was last sent to a worker, or one started or joined.
    submitted: Time,
}

/// What its pool knows of a fleet.
#[derive(Debug, Clone, Default)]
pub struct Crew {
    /// With no scheduler, each worker that has joined is a site.
    pub sites: Vec<SiteId>,
    pub ready: u32,
    pub size: Option<Facts>,
}

/// One place that may have VMs of a pool. When the pool is edited, the old one lives on until it has none.
#[derive(Debug, Default)]
struct Cloud {
    /// For how long after a launch a listing may lack its VM.
    lag: f64,
    listing: bool,
    ending: bool,
    /// When the last listing that was answered, or failed, was asked for.
    listed: Option<Time>,
    /// A listing has succeeded since the way to it was last set, and no call has failed since.
    sound: bool,
    fault: Option<Fault>,
    failures: i32,
    /// VMs with our tags that are no worker's, each with whether it is still to be terminated.
    strays: BTreeMap<InstanceId, bool>,
    /// The VMs that we gave up on.
    abandoned: Vec<String>,
}

#[derive(Debug, Default)]
pub struct Fleet {
    /// Without its workers.
    roster: Roster,
    workers: BTreeMap<WorkerName, Worker>,
    clouds: BTreeMap<CloudId, Cloud>,
    unsaved: bool,
    /// The workers in the write that is under way.
    saving: Option<BTreeSet<WorkerName>>,
    saved_at: Time,
    /// Why workers do not start, how many times in a row they have not, and when to try again.
    trouble: Option<(Fault, i32, Time)>,
    /// When a worker that is needless may stop.
    stop_at: Option<Time>,
    /// A hash of the template that new workers get, or why they cannot have it.
    user_data: Option<Result<blake3::Hash, Fault>>,
    /// The sites that are being asked who has joined, and when each last was.
    census: BTreeMap<SiteId, (bool, Time)>,
    pub demand: Demand,
}

impl Fleet {
    pub fn boot_time(&self) -> f64 {
        if self.roster.boots.is_empty() { BOOT_GUESS } else { median(self.roster.boots.iter().copied()) }
    }

    /// Launches that fail together count as one failure.
    fn failed(&mut self, fault: Fault, now: Time) {
        let count = self.trouble.as_ref().map_or(0, |(_, count, until)| count + i32::from(now >= *until));
        self.trouble = Some((fault, count, now + (PAUSE.0 * 2_f64.powi(count)).min(PAUSE.1)));
    }

    /// What has failed may work now.
    pub fn pardon(&mut self) {
        self.trouble = None;
    }

    /// Its pool has been edited. The next worker may be larger than the last, and only one that starts can show it.
    pub fn edited(&mut self) {
        self.pardon();
        self.roster.size.take_if(|_| self.workers.is_empty());
    }

    /// Why workers do not start.
    fn trouble(&self) -> Option<&Fault> {
        let unfit = self.user_data.as_ref().and_then(|user_data| user_data.as_ref().err());
        unfit.or(self.trouble.as_ref().map(|(fault, ..)| fault))
    }

    /// With all that may be running.
    fn vms(&self) -> u32 {
        (self.workers.len() + self.clouds.values().map(|cloud| cloud.strays.len()).sum::<usize>()) as u32
    }
}

impl Engine {
    pub fn restore_fleet(&mut self, pool: PoolName, mut roster: Roster, now: Time) {
        roster.submitted = roster.submitted.min(now);
        let workers = std::mem::take(&mut roster.workers);
        let workers = workers.into_iter().map(|(name, record)| (name, Worker::restored(record, now))).collect();
        let fleet = self.fleets.entry(pool).or_default();
        (fleet.roster, fleet.workers, fleet.stop_at) = (roster, workers, Some(now + SECOND_LOOK));
        for worker in fleet.workers.values() {
            fleet.clouds.entry(worker.record.cloud.clone()).or_default();
        }
    }

    /// Adds a cloud, or has it listed again because the way to it has changed.
    pub fn set_cloud(&mut self, id: CloudId, pool: PoolName, lag: f64) {
        let fleet = self.fleets.entry(pool).or_default();
        let cloud = fleet.clouds.entry(id).or_default();
        (cloud.lag, cloud.listed, cloud.sound, cloud.fault, cloud.failures) = (lag, None, false, None, 0);
        fleet.pardon();
    }

    /// A new template may mend what has failed. The workers that have joined stay.
    pub fn set_user_data(&mut self, pool: &PoolName, user_data: Option<Result<blake3::Hash, Fault>>) {
        if let Some(fleet) = self.fleets.get_mut(pool).filter(|fleet| fleet.user_data != user_data) {
            (fleet.user_data, fleet.trouble) = (user_data, None);
        }
    }

    /// Drains a worker, and ends its VM.
    pub fn dismiss(&mut self, name: &WorkerName, now: Time) {
        for fleet in self.fleets.values_mut() {
            fleet.unsaved |= fleet.workers.get_mut(name).is_some_and(|worker| worker.drain("it was deleted", now));
        }
    }

    /// Whether a site is a worker's own, and so goes with it.
    pub(super) fn is_worker(&self, site: &SiteId) -> bool {
        let fleet = self.sites.get(site).and_then(|site| self.fleets.get(&site.pool));
        fleet.is_some_and(|fleet| fleet.workers.contains_key(&WorkerName::from(&**site)))
    }

    /// For a site that its fleet does not know: whether it was a worker, and no VM is left that could be that worker's.
    pub(super) fn has_lost_its_vm(&self, intent: &Intent) -> bool {
        let mut clouds = self.fleets.get(&intent.pool).into_iter().flat_map(|fleet| fleet.clouds.values());
        intent.workers.iter().any(|worker| **worker == *intent.site)
            && clouds.all(|cloud| cloud.sound && cloud.strays.is_empty())
    }

    pub(super) fn hear(&mut self, pool: &PoolName, news: News, now: Time) {
        let Some(fleet) = self.fleets.get_mut(pool) else { return };
        match news {
            News::Saved => fleet.saved(),
            News::Launched { worker, launch } => fleet.launched(&worker, launch, now),
            News::Listed { cloud, asked, instances } => {
                let loss = fleet.listed(&cloud, asked, instances, now);
                self.pools.entry(pool.clone()).and_modify(|pool| pool.last_loss = loss.or(pool.last_loss.take()));
            }
            News::Terminated { cloud, ids, result } => fleet.terminated(&cloud, &ids, result, now),
            News::Counted { site, joined } => self.counted(pool, &site, joined, now),
            News::Left { cloud } => fleet.left(&cloud),
        }
    }

    /// Before work is placed: sees who is there.
    pub(super) fn muster_fleets(&mut self, now: Time) {
        for pool in self.fleets_at_work() {
            self.watch_joins(&pool, now);
            self.clear_workers(&pool, now);
        }
    }

    /// After it: starts and stops workers for what it has asked.
    pub(super) fn drive_fleets(&mut self, now: Time) {
        for pool in self.fleets_at_work() {
            self.scale(&pool, now);
            self.call_clouds(&pool, now);
        }
    }

    fn fleets_at_work(&self) -> Vec<PoolName> {
        let at_work = self.fleets.iter().filter(|(_, fleet)| !fleet.clouds.is_empty() || fleet.unsaved);
        at_work.map(|(pool, _)| pool.clone()).collect()
    }
}
