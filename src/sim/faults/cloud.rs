//! The clouds of the pools that have workers.

use async_trait::async_trait;

use super::world::{Call, Caller, Miss, State};
use crate::cloud::Provider;
use crate::engine::{Instance, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};

pub const MOST_WORKERS: usize = 2;

impl State {
    /// Its jobs go with it, and if it is a site, its files.
    pub fn end_vm(&mut self, id: &InstanceId) {
        let Some(vm) = self.clouds.find(id, self.now) else { return };
        self.clouds.end(vm, self.now).into_iter().for_each(|job| self.nodes.kill(job, self.now));
        let off = |site: &str| self.clouds.is_off(site, self.now);
        self.sites.places.retain(|site, _| !off(site));
        let jobs =
            (0..self.nodes.cluster.jobs.len()).filter(|job| self.clouds.home(*job).is_some_and(|home| off(home)));
        self.nodes.truth.wiped(&jobs.collect::<Vec<_>>());
    }

    fn launch(&mut self, pool: usize, worker: WorkerName) -> Launch {
        if self.clouds.worker(&worker, self.now).is_some() {
            self.judge().broken(3, format_args!("worker {worker} gets a second VM"));
        }
        let (launch, ..) = self.clouds.launch(pool, (4, self.sites.pools[pool].vms), worker.clone(), self.now);
        if self.clouds.bill(pool, self.now).left > MOST_WORKERS {
            self.judge().broken(6, format_args!("with {worker}, there are too many VMs"));
        }
        launch
    }
}

pub struct Cloud {
    pub caller: Caller,
    pub pool: usize,
}

fn failed(_: Miss) -> Fault {
    Fault::new(FaultKind::CloudFailed, "the cloud does not answer")
}

#[async_trait]
impl Provider for Cloud {
    async fn launch(&self, worker: &WorkerName, _: &[u8]) -> Launch {
        let (what, pool, worker) = (format!("launch {worker}"), self.pool, worker.clone());
        // Its listing's lag comes on top, and the two together are within what the provider says.
        let launch = self.caller.call(Call::Far, what, move |state| state.launch(pool, worker)).await;
        launch.unwrap_or_else(|miss| Launch::Unknown(failed(miss)))
    }

    async fn list(&self) -> Result<Vec<Instance>, Fault> {
        let pool = self.pool;
        self.caller
            .call(Call::Listing, "list VMs".into(), move |state| state.clouds.list(pool, state.now))
            .await
            .map_err(failed)
    }

    async fn terminate(&self, ids: &[InstanceId]) -> Result<(), Fault> {
        let (what, ids) = (format!("terminate {ids:?}"), ids.to_vec());
        self.caller.call(Call::Far, what, move |state| ids.iter().for_each(|id| state.end_vm(id))).await.map_err(failed)
    }
}
