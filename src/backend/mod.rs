//! Job managers: the systems that queue and run our jobs.

mod agent;
mod bundle;
mod copies;
mod faults;
mod frontend;
#[cfg(test)]
mod fuzz;
mod htcondor;
mod job_script;
mod kubernetes;
mod machine;
mod oar;
mod scheduler;
mod settings;
mod site_files;
mod slurm;
mod workers;

use std::sync::Arc;

pub use agent::RUNNER;
use async_trait::async_trait;
pub use bundle::Bundle;
pub use kubernetes::{RUNNER_PATH, Relay, shard_path};
pub use settings::{Settings, check, secrets};
pub use site_files::SiteFiles;

use crate::api::BackendPoolSpec;
use crate::engine::{Capabilities, JobCursor, JobMessages, PollResult, PoolParams, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, WorkerName};
use crate::record::Intent;
use crate::remote::{Frontends, Pace, SecretData};
use crate::space::Invalid;
use crate::store::{Endpoint, NamespaceStore};
use crate::wire::call::Claim;

/// Every job manager. A new one is a file, and a line here.
const KINDS: [&dyn Kind; 6] =
    [&oar::Oar, &slurm::Slurm, &htcondor::HtCondor, &kubernetes::Kubernetes, &machine::HOSTS, &machine::LOCAL];

/// One kind of job manager.
trait Kind: Sync {
    /// Its field in a pool's spec.
    fn name(&self) -> &'static str;
    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool;
    fn capabilities(&self) -> Capabilities;
    /// Why it cannot have `workers`.
    fn refuses_workers(&self) -> Option<&'static str> {
        Some("has no way for us to take in a new VM, bind jobs to it and drain it")
    }
    /// Checks its part of a spec, and sets what follows from that.
    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid>;
    /// It does nothing until it is called.
    fn connect(&'static self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault>;
}

/// A site's job manager, or why none could be made.
pub type Manager = Result<Arc<dyn JobManager>, Fault>;

/// All that it takes to reach a site.
pub struct ConnectParams<'a> {
    pub site: &'a SiteId,
    pub endpoint: &'a Endpoint,
    pub secret: Option<&'a SecretData>,
    pub frontends: &'a Frontends,
    pub pace: Arc<Pace>,
    pub store: &'a NamespaceStore,
    /// Only the operator has one.
    pub relay: Option<&'a Arc<Relay>>,
}

/// One site. An error never means that something is absent, only that we do not know.
#[async_trait]
pub trait JobManager: Send + Sync {
    /// Logs in, and changes nothing.
    async fn reach(&self) -> Result<(), Fault>;
    /// Makes the site ready for jobs, and removes every shard but those to keep.
    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault>;
    /// Called at most once for a shard. Also says how its staging went.
    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer);
    /// Makes sure that no job of the shard runs a task later, and returns the id of each that exists.
    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault>;
    /// Delivers each job's mail. Says who has the job, unless that delivery failed.
    async fn send(&self, mail: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault>;
    /// Reports on every job, with as many scheduler calls for a thousand as for one.
    async fn poll(&self, cursors: Vec<JobCursor>) -> Result<PollResult, Fault>;
    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault>;
    async fn remove(&self, shard: &ShardName) -> Result<(), Fault>;
    /// Which of these workers the scheduler has, and their sizes. With none, it only keeps the login alive.
    async fn census(&self, _workers: &[WorkerName]) -> Result<Vec<(WorkerName, SiteInfo)>, Fault> {
        self.reach().await.map(|()| Vec::new())
    }
    /// Removes all that the pool has at the site, but perhaps for the checkpoints that a later `run` may want.
    async fn leave(&self, keep_checkpoints: bool) -> Result<(), Fault>;
    /// The site's files, unless its jobs reach the store by themselves.
    fn site_files(&self) -> Option<&SiteFiles>;
}

pub fn manager(way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
    let name = &way.endpoint.manager;
    let unknown = || Fault::new(FaultKind::SchedulerFailed, format!("this release has no job manager {name:?}"));
    KINDS.into_iter().find(|kind| kind.name() == name).ok_or_else(unknown)?.connect(way)
}
