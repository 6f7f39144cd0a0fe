//! The operator's processes, one after another. One that has lost its Lease may live on beside the next.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::bucket::Client;
use super::cloud::Cloud;
use super::site::Manager;
use super::world::{Caller, Leader, World};
use crate::api::Workers;
use crate::backend::{ConnectParams, JobManager};
use crate::cloud::{Allowed, Owner, Provider};
use crate::dispatch::connector::Connector;
use crate::dispatch::{self, Context, Handle};
use crate::fault::Fault;
use crate::remote::SecretData;
use crate::store::Store;
use crate::time::Time;

pub const NAMESPACE: &str = "lab";
const EPOCH: f64 = 1e9;

struct Surroundings {
    caller: Caller,
    skew: f64,
}

/// From the end of its name.
fn pool(name: &str) -> usize {
    name.rsplit('p').next().unwrap().parse().unwrap()
}

impl Connector for Surroundings {
    fn manager(&self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        let (caller, site, store) = (self.caller.clone(), way.site.clone(), way.store.clone());
        Ok(Arc::new(Manager { caller, site, pool: pool(&way.endpoint.pool), store }))
    }

    fn provider(&self, _: &Workers, owner: Owner, _: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
        Ok(Arc::new(Cloud { caller: self.caller.clone(), pool: pool(&owner.pool) }))
    }

    fn unix_time(&self) -> Time {
        Time::from_secs(EPOCH + self.caller.world.state().now + self.skew)
    }
}

pub struct Process {
    pub handle: Handle,
    pub store: Store,
    task: JoinHandle<()>,
}

impl Process {
    pub fn start(world: &World) -> Self {
        let mut state = world.state();
        let (life, jumps) = (state.leader.life + 1, state.weather.jumps);
        let skew = if state.chance(jumps) { 3600.0 * (state.dice.f64() - 0.5) } else { 0.0 };
        state.judge().say(format_args!("leader {life} starts, with its clock {skew:.0} s off"));
        let caller = Caller { world: world.clone(), life };
        let store = Store::on(Client(caller.clone()));
        let context = Context {
            connector: Arc::new(Surroundings { caller, skew }),
            writes_per_merge: state.dice.u32(2..12),
            snapshot_gap: Duration::from_secs_f64(10.0 * state.dice.f64()),
            ..Context::new(store.clone(), Allowed::ALL, None)
        };
        state.leader = Leader { life, lease_guard: context.lease_guard.clone(), fell: None };
        drop(state);
        let (handle, running) = dispatch::start(context, NAMESPACE);
        Self { handle, store, task: tokio::spawn(running) }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.task.abort();
    }
}
