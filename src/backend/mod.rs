//! Job managers: the systems that queue and run our jobs.
//!
//! Two traits connect a job manager to the rest of sweepgrid. A [`Kind`] checks a pool's spec and tells the engine what
//! the job manager can do. A [`JobManager`] is a connection to one site, and submits, polls and cancels jobs there.
//!
//! Most job managers are driven by commands on a login node, which we call the frontend. For these,
//! [`frontend::Frontend`] implements `JobManager`: it logs in, stages files and reads journals. All that it needs is a
//! [`scheduler::Scheduler`], which builds the command lines and parses their output.
//!
//! Other systems implement `JobManager` themselves. `htcondor` wraps a `Frontend`, because its jobs share no files with
//! the frontend. `kubernetes` and `arc` use no shell at all.
//!
//! `docs/internals/architecture.md` lists the files that a new job manager touches.

mod agent;
mod arc;
mod bundle;
mod delta;
mod faults;
mod frontend;
#[cfg(test)]
mod fuzz;
mod grid_engine;
mod htcondor;
mod job_script;
mod kubernetes;
mod machine;
mod oar;
mod pbs;
mod resubmissions;
mod runners;
mod scheduler;
mod settings;
mod site_files;
mod slurm;
mod workers;

use std::sync::Arc;

use async_trait::async_trait;
pub use bundle::{Bundle, job_for_shell};
pub use job_script::PREPARE_LOG;
pub use kubernetes::{Relay, shard_path};
pub use runners::{RUNNERS, runner_with_checksum};
pub use settings::{Settings, check, secrets};
pub use site_files::SiteFiles;

use crate::api::BackendPoolSpec;
use crate::engine::{Capabilities, JobCursor, JobMessages, PollResult, PoolParams, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, WorkerName};
use crate::record::Intent;
use crate::remote::{CallRate, Frontends, Logins, SecretData};
use crate::space::Invalid;
use crate::store::{Endpoint, NamespaceStore, Service};
use crate::wire::call::Claim;

/// Every job manager.
const KINDS: [&dyn Kind; 9] = [
    &oar::Oar,
    &slurm::Slurm,
    &grid_engine::GridEngine,
    &pbs::Pbs,
    &htcondor::HtCondor,
    &arc::ArcCe,
    &kubernetes::Kubernetes,
    &machine::HOSTS,
    &machine::LOCAL,
];

/// One kind of job manager. `check` is called only with a spec that names this kind.
trait Kind: Sync {
    /// The name of this job manager's field in a pool's spec. Endpoints store the name, so it must never change.
    fn name(&self) -> &'static str;
    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool;
    fn capabilities(&self) -> Capabilities;
    /// Why a pool of this kind cannot have `workers`, or `None` if it can. The text follows `spec.NAME` in an error.
    fn refuses_workers(&self) -> Option<&'static str> {
        Some("has no way for us to take in a new VM, bind jobs to it and drain it")
    }
    /// Why a pool of this kind cannot have `ssh.moreHosts`, or `None` if it can.
    fn refuses_more_hosts(&self) -> Option<&'static str> {
        None
    }
    /// Which of the schedulers behind the login the pool names, if it names one.
    fn cluster(&self, _spec: &BackendPoolSpec) -> Option<String> {
        None
    }
    /// The web service that takes the pool's jobs, if no login does.
    fn service(&self, _spec: &BackendPoolSpec) -> Option<Service> {
        None
    }
    /// Checks this job manager's part of the spec, and sets the parameters that follow from it.
    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid>;
    /// Makes the job manager of one site, which contacts the site only when one of its methods is called.
    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault>;
}

/// A site's job manager, or why none could be made.
pub type Manager = Result<Arc<dyn JobManager>, Fault>;

/// Everything that is needed to reach a site.
pub struct ConnectParams<'a> {
    pub site: &'a SiteId,
    pub endpoint: &'a Endpoint,
    /// The contents of the Secret that the endpoint names, if it names one that exists.
    pub secret: Option<&'a SecretData>,
    pub frontends: &'a Frontends,
    pub logins: &'a Logins,
    /// The pool's limit on the rate of calls to its scheduler.
    pub call_rate: Arc<CallRate>,
    pub store: &'a NamespaceStore,
    /// The relay through which pods report. Only the operator has one.
    pub relay: Option<&'a Arc<Relay>>,
}

/// What stays at a site for a later `run`.
#[derive(Debug, Clone, Default)]
pub struct Keep {
    pub checkpoints: bool,
    /// The names of items, such as a project's folder and what `prepare` has built.
    pub items: Vec<String>,
}

/// A connection to one site. An error never means that something is absent, only that its state is unknown.
#[async_trait]
pub trait JobManager: Send + Sync {
    /// Logs in, and changes nothing.
    async fn reach(&self) -> Result<(), Fault>;
    /// Makes the site ready for jobs, and removes every shard that is not in `keep`.
    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault>;
    /// Stages a shard's files and submits its jobs. This is called at most once for a shard. The [`Transfer`] says how
    /// many bytes were staged, and how long that took.
    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer);
    /// Finds the jobs of a shard whose submission got no clear answer, and makes sure that a submission which is still
    /// on its way cannot run any task. Returns the ids by job number, with `None` or no entry for a job that is not
    /// found. A manager whose ids follow from the shard may report all jobs as found, and rely on their claims.
    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault>;
    /// Delivers each job's messages. Returns who has claimed each job, or `None` where the delivery failed.
    async fn send(&self, jobs: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault>;
    /// Reports on every job, with as many scheduler calls for a thousand jobs as for one. Unless `ask_scheduler` is
    /// set, a job manager whose capabilities have a `query_interval` only reads the jobs' files.
    async fn poll(&self, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault>;
    /// Asks the scheduler to end these jobs. Only a later poll shows whether they have ended.
    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault>;
    /// Removes all that a finished shard has at the site.
    async fn remove(&self, shard: &ShardName) -> Result<(), Fault>;
    /// Returns those of these workers that have joined the scheduler, with their sizes. A job manager that has no
    /// scheduler to ask only keeps the login alive.
    async fn census(&self, _workers: &[WorkerName]) -> Result<Vec<(WorkerName, SiteInfo)>, Fault> {
        self.reach().await.map(|()| Vec::new())
    }
    /// Removes all that the pool has at the site, but for what is to stay.
    async fn leave(&self, keep: &Keep) -> Result<(), Fault>;
    /// Access to the site's files, or `None` if the site's jobs reach the store by themselves.
    fn site_files(&self) -> Option<&dyn SiteFiles>;
}

/// Makes the job manager that a site's endpoint names.
pub fn manager(params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
    let name = &params.endpoint.manager;
    let unknown = || Fault::new(FaultKind::SchedulerFailed, format!("this release has no job manager {name:?}"));
    KINDS.into_iter().find(|kind| kind.name() == name).ok_or_else(unknown)?.connect(params)
}
