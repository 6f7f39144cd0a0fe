//! The VMs of each pool that has `workers`. Work waits with us until a worker has joined, so a boot is never part of a job's
//! wait. A fleet reads pools, sites and shards, and changes none of them: it returns a [`FleetEffect`] for that.

mod cloud;
mod fleet;
mod policy;
mod protocol;
mod usage;
mod worker;

use std::collections::BTreeMap;

pub use fleet::{Demand, Fleet};
pub use protocol::{FleetCall, FleetEffect, FleetEvent, Instance, Launch, Power};
pub use usage::FleetUsage;
pub use worker::Worker;

use crate::names::{PoolName, SweepName, WorkerName};
use crate::time::Time;

/// A fleet outlives its pool for as long as it has a VM.
#[derive(Debug, Default)]
pub struct Fleets {
    by_pool: BTreeMap<PoolName, Fleet>,
}

impl Fleets {
    pub fn get(&self, pool: &PoolName) -> Option<&Fleet> {
        self.by_pool.get(pool)
    }

    pub fn get_mut(&mut self, pool: &PoolName) -> Option<&mut Fleet> {
        self.by_pool.get_mut(pool)
    }

    pub fn get_or_add(&mut self, pool: PoolName) -> &mut Fleet {
        self.by_pool.entry(pool.clone()).or_insert_with(|| Fleet::new(pool))
    }

    /// The pools whose fleets have a cloud, or something to save.
    pub fn active(&self) -> Vec<PoolName> {
        self.by_pool.iter().filter(|(_, fleet)| fleet.is_active()).map(|(pool, _)| pool.clone()).collect()
    }

    pub fn clear_demand(&mut self) {
        for fleet in self.by_pool.values_mut() {
            fleet.clear_demand();
        }
    }

    pub fn paid_by<'a>(&'a self, sweep: &'a SweepName) -> impl Iterator<Item = (&'a WorkerName, &'a Worker)> {
        self.by_pool.values().flat_map(Fleet::workers).filter(|(_, worker)| worker.record().is_paid_by(sweep))
    }

    pub fn end_workers_paid_by(&mut self, sweep: &SweepName, now: Time) {
        for fleet in self.by_pool.values_mut() {
            fleet.end_workers_paid_by(sweep, now);
        }
    }

    pub fn delete_worker(&mut self, name: &WorkerName, now: Time) {
        for fleet in self.by_pool.values_mut() {
            fleet.delete_worker(name, now);
        }
    }
}
