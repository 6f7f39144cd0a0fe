//! Carries out the engine's calls for its workers.

use super::{SimEvent, Simulation};
use crate::engine::{FleetCall, FleetEvent};
use crate::names::{PoolName, SiteId};

impl Simulation {
    /// Returns the answer, or `None` for a call that has none.
    pub(super) fn call_cloud(&mut self, caller_is_alive: bool, name: &PoolName, call: FleetCall) -> Option<FleetEvent> {
        let pool = self.pool_of_site(&SiteId::from(&**name));
        let now = self.now;
        Some(match call {
            FleetCall::Save(record) => {
                if caller_is_alive {
                    self.fleet_records.insert(name.clone(), record);
                }
                FleetEvent::Saved
            }
            FleetCall::Launch { worker, life, .. } => {
                let (cpus, vms) = self.pools[pool].vms.unwrap_or_default();
                let launched = self.clouds.launch(pool, cpus, vms, worker.clone(), now);
                let powers_off_at = life.map_or(f64::INFINITY, |life| now + life.as_secs());
                self.events.add(launched.interrupted_at.min(powers_off_at), SimEvent::Interrupt(launched.vm));
                FleetEvent::Launched { worker, launch: launched.answer }
            }
            FleetCall::List { cloud, asked } => {
                FleetEvent::Listed { cloud, asked, instances: Ok(self.clouds.list(pool, now)) }
            }
            FleetCall::Terminate { cloud, ids } => {
                for id in &ids {
                    if let Some(vm) = self.clouds.find(id, now) {
                        self.runners.observer.cut_off += self.end_vm(vm);
                    }
                }
                FleetEvent::Terminated { cloud, ids, result: Ok(()) }
            }
            FleetCall::Attach { .. } => return None,
            FleetCall::Count { site, workers } => {
                let joined = self.reach(&site).map(|_| self.clouds.joined_workers(workers, now));
                FleetEvent::Counted { joined, site }
            }
            FleetCall::Leave { cloud, .. } => FleetEvent::Left { cloud },
        })
    }

    /// Ends a VM and its jobs, and returns how many tasks were running on it.
    pub(super) fn end_vm(&mut self, vm: usize) -> usize {
        let jobs = self.clouds.end(vm, self.now);
        let running = jobs.iter().map(|job| self.runners.running(*job)).sum();
        for job in jobs {
            self.runners.kill(job, self.now);
        }
        running
    }

    /// Whether every pool is down to its `min` of VMs.
    pub(super) fn fleets_are_at_rest(&self) -> bool {
        let least = |pool: usize| self.pools[pool].params.workers.as_ref().map_or(0, |scaling| scaling.rule.min);
        (0..self.pools.len()).all(|pool| self.clouds.bill(pool, self.now).left <= least(pool) as usize)
    }
}
