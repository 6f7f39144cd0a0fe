//! Starts the operator's processes, connected to the simulated world. A process that has lost its Lease may keep
//! running beside the next.

use std::sync::Arc;
use std::time::Duration;

use tokio::task::JoinHandle;

use super::bucket::BucketClient;
use super::cloud::SimProvider;
use super::manager::SimManager;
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
/// The Unix time at which a trial starts.
const EPOCH: f64 = 1e9;

struct SimConnector {
    caller: Caller,
    /// How many seconds this process's clock is ahead.
    skew: f64,
}

/// Reads a pool's number from the end of its name.
fn pool_number(name: &str) -> usize {
    name.rsplit('p').next().unwrap().parse().unwrap()
}

impl Connector for SimConnector {
    fn manager(&self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(SimManager {
            caller: self.caller.clone(),
            site: params.site.clone(),
            pool: pool_number(&params.endpoint.pool),
            store: params.store.clone(),
        }))
    }

    fn provider(&self, _: &Workers, owner: Owner, _: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
        Ok(Arc::new(SimProvider { caller: self.caller.clone(), pool: pool_number(&owner.pool) }))
    }

    fn unix_time(&self) -> Time {
        Time::from_secs(EPOCH + self.caller.world.state().now + self.skew)
    }
}

/// A running operator. Dropping it kills it.
pub struct Process {
    pub handle: Handle,
    pub store: Store,
    task: JoinHandle<()>,
}

impl Process {
    /// Starts a process and makes it the leader.
    pub fn start(world: &World) -> Self {
        let mut state = world.state();
        let incarnation = state.leader.incarnation + 1;
        let clock_jumps = state.fault_rates.clock_jumps;
        let skew = if state.chance(clock_jumps) { 3600.0 * (state.random.f64() - 0.5) } else { 0.0 };
        state.checker().log(format_args!("leader {incarnation} starts, with its clock {skew:.0} s off"));
        let caller = Caller { world: world.clone(), incarnation };
        let store = Store::on(BucketClient(caller.clone()));
        let context = Context {
            connector: Arc::new(SimConnector { caller, skew }),
            writes_per_merge: state.random.u32(2..12),
            snapshot_gap: Duration::from_secs_f64(10.0 * state.random.f64()),
            ..Context::new(store.clone(), Allowed::ALL, None)
        };
        let clock_was_set_back = state.leader.clock_was_set_back || (incarnation > 1 && skew < state.leader.skew);
        let lease_guard = context.lease_guard.clone();
        state.leader = Leader { incarnation, lease_guard, crashed_at: None, skew, clock_was_set_back };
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
