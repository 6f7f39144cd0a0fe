//! Carries out the engine's calls for its workers.

use super::{Simulation, Step};
use crate::engine::{FleetCall, FleetEvent};
use crate::names::PoolName;

impl Simulation {
    /// Nothing for a call that has no answer.
    pub(super) fn call_cloud(&mut self, alive: bool, name: &PoolName, call: FleetCall) -> Option<FleetEvent> {
        let (pool, now) = (self.pool(&(&**name).into()), self.now);
        Some(match call {
            FleetCall::Save(roster) => {
                self.rosters.extend(alive.then(|| (name.clone(), roster)));
                FleetEvent::Saved
            }
            FleetCall::Launch { worker, .. } => {
                let (launch, vm, taken) =
                    self.clouds.launch(pool, self.pools[pool].vms.unwrap_or_default(), worker.clone(), now);
                self.agenda.add(taken, Step::Interrupt(vm));
                FleetEvent::Launched { worker, launch }
            }
            FleetCall::List { cloud, asked } => {
                FleetEvent::Listed { cloud, asked, instances: Ok(self.clouds.list(pool, now)) }
            }
            FleetCall::Terminate { cloud, ids } => {
                for vm in ids.iter().filter_map(|id| self.clouds.find(id, now)).collect::<Vec<_>>() {
                    self.nodes.truth.cut_off += self.end_vm(vm);
                }
                FleetEvent::Terminated { cloud, ids, result: Ok(()) }
            }
            FleetCall::Attach { .. } => return None,
            FleetCall::Count { site, workers } => {
                let joined = workers.into_iter().filter_map(|name| Some((self.clouds.worker(&name, now)?.1?, name)));
                let joined = joined.map(|(facts, name)| (name, facts)).collect();
                FleetEvent::Counted { joined: self.reach(&site).map(|_| joined), site }
            }
            FleetCall::Leave { cloud, .. } => FleetEvent::Left { cloud },
        })
    }

    /// Returns how many tasks were running on it.
    pub(super) fn end_vm(&mut self, vm: usize) -> usize {
        let jobs = self.clouds.end(vm, self.now);
        let running = jobs.iter().map(|job| self.nodes.running(*job)).sum();
        jobs.into_iter().for_each(|job| self.nodes.kill(job, self.now));
        running
    }

    /// No pool has more VMs than its `min`.
    pub(super) fn fleets_are_at_rest(&self) -> bool {
        let least = |pool: usize| self.pools[pool].params.workers.as_ref().map_or(0, |scaling| scaling.rule.min);
        (0..self.pools.len()).all(|pool| self.clouds.bill(pool, self.now).left <= least(pool) as usize)
    }
}
