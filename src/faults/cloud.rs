//! Simulates the clouds of the pools that have workers.

use async_trait::async_trait;

use super::world::{Call, CallFailure, Caller, State};
use crate::cloud::Provider;
use crate::engine::{Instance, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};

/// The `max` of every pool that has workers.
pub const MOST_WORKERS: usize = 2;

impl State {
    pub fn end_vm(&mut self, id: &InstanceId) {
        if let Some(vm) = self.clouds.find(id, self.now) {
            self.power_off(vm);
        }
    }

    /// Ends a VM and its jobs. If the VM is a site, its files are lost too.
    pub fn power_off(&mut self, vm: usize) {
        for job in self.clouds.end(vm, self.now) {
            self.runners.kill(job, self.now);
        }
        let is_off = |site: &str| self.clouds.is_off(site, self.now);
        self.sites.by_id.retain(|site, _| !is_off(site));
        let jobs = (0..self.runners.cluster.jobs.len())
            .filter(|job| self.clouds.worker_of_job(*job).is_some_and(|worker| is_off(worker)));
        self.runners.observer.wiped(&jobs.collect::<Vec<_>>());
    }

    fn launch(&mut self, pool: usize, worker: WorkerName, life: Option<f64>) -> Launch {
        if self.clouds.pool_of_worker(&worker).is_some() {
            self.checker().report_violation(3, format_args!("worker {worker} gets a second VM"));
        }
        let launched = self.clouds.launch(pool, 4, self.sites.pools[pool].vms, worker.clone(), self.now);
        if self.clouds.bill(pool, self.now).left > MOST_WORKERS {
            self.checker().report_violation(6, format_args!("with {worker}, there are too many VMs"));
        }
        if let Some(life) = life {
            self.power_offs.add(self.now + life, launched.vm);
        }
        launched.answer
    }
}

pub struct SimProvider {
    pub caller: Caller,
    pub pool: usize,
}

fn failed(_: CallFailure) -> Fault {
    Fault::new(FaultKind::CloudFailed, "the cloud does not answer")
}

/// After how many seconds the watchdog in this user data powers its VM off.
fn life_in(user_data: &[u8]) -> Option<f64> {
    String::from_utf8_lossy(user_data).split_once(" life=")?.1.lines().next()?.parse().ok()
}

#[async_trait]
impl Provider for SimProvider {
    async fn launch(&self, worker: &WorkerName, user_data: &[u8]) -> Launch {
        let life = life_in(user_data);
        let what = format!("launch {worker}");
        let pool = self.pool;
        let worker = worker.clone();
        // The call's delay and the VM's listing lag together stay within the lag that the real provider declares.
        let launch = self.caller.call(Call::Remote, what, move |state| state.launch(pool, worker, life)).await;
        launch.unwrap_or_else(|failure| Launch::Unknown(failed(failure)))
    }

    async fn list(&self) -> Result<Vec<Instance>, Fault> {
        let pool = self.pool;
        self.caller
            .call(Call::Listing, "list VMs".into(), move |state| state.clouds.list(pool, state.now))
            .await
            .map_err(failed)
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<(), Fault> {
        let what = format!("terminate {ids:?}");
        let ids = ids.to_vec();
        let terminate = move |state: &mut State| {
            for id in &ids {
                state.end_vm(id);
            }
        };
        self.caller.call(Call::Remote, what, terminate).await.map_err(failed)
    }
}
