//! What a fleet asks of its cloud and of the rest of the engine, and what it is told.

use crate::engine::pools::ReadyWorkers;
use crate::engine::protocol::SiteInfo;
use crate::engine::shards::JobRef;
use crate::fault::Fault;
use crate::names::{CloudId, InstanceId, SiteId, WorkerName};
use crate::reason::Loss;
use crate::record::FleetRecord;
use crate::time::{Span, Time};

/// Each call must be answered by the event that its comment names.
#[derive(Debug)]
pub enum FleetCall {
    /// Answered by [`FleetEvent::Saved`].
    Save(FleetRecord),
    /// Start a VM, tagged with the worker's name. With a `life`, it powers itself off after that long. Answered by
    /// [`FleetEvent::Launched`].
    Launch { cloud: CloudId, worker: WorkerName, life: Option<Span> },
    /// List the pool's VMs, and if that works, store how the cloud is reached. Answered by [`FleetEvent::Listed`].
    List { cloud: CloudId, asked: Time },
    /// Answered by [`FleetEvent::Terminated`].
    Terminate { cloud: CloudId, ids: Vec<InstanceId> },
    /// Learn the address of a worker that is a site. This has no answer, and comes before any other action at that site.
    Attach { worker: WorkerName, address: String },
    /// Ask a scheduler which of these workers it has. For a worker that is a site, this only keeps the login alive. Answered
    /// by [`FleetEvent::Counted`].
    Count { site: SiteId, workers: Vec<WorkerName> },
    /// Forget a cloud, and tell the user which VMs may stay there. Answered by [`FleetEvent::Left`].
    Leave { cloud: CloudId, abandoned: Vec<String> },
}

#[derive(Debug)]
pub enum FleetEvent {
    Saved,
    Launched { worker: WorkerName, launch: Launch },
    Listed { cloud: CloudId, asked: Time, instances: Result<Vec<Instance>, Fault> },
    Terminated { cloud: CloudId, ids: Vec<InstanceId>, result: Result<(), Fault> },
    Counted { site: SiteId, joined: Result<Vec<(WorkerName, SiteInfo)>, Fault> },
    Left { cloud: CloudId },
}

/// What a fleet wants done outside of itself. The engine's cycle carries it out.
#[derive(Debug)]
pub enum FleetEffect {
    Call(FleetCall),
    WakeBy(Time),
    /// The workers that can take jobs have changed, so work should be placed again.
    PlaceAgain,

    SetReadyWorkers(ReadyWorkers),
    NoteLoss(Loss),

    /// A worker has an address, and becomes a site.
    AddSite(SiteId),
    /// Cut the site's backoff short.
    RetrySiteBy(SiteId, Time),
    CloseSite(SiteId, Fault),
    /// The site's VM is off or going, so its tasks are free to run elsewhere.
    AbandonSite(SiteId),
    /// The site's VM is gone, so the pool no longer has its CPUs.
    ForgetSite(SiteId),

    /// The job's worker is leaving.
    WithdrawJob(JobRef),
    /// The job's worker is off. A scheduler would wait long for it to come back, so the job is removed at once.
    KillJob(JobRef, Loss),
}

/// A VM as its cloud lists it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    pub id: InstanceId,
    /// The worker that the VM's tag names.
    pub worker: WorkerName,
    pub power: Power,
    pub address: Option<String>,
    /// Why the VM is not on, in the cloud's own words.
    pub reason: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Power {
    /// The VM is starting, running or paused.
    On,
    /// The VM is going off, and a task may still be running on it.
    Ending,
    /// The VM runs nothing, and something of it is left to terminate, such as a disk.
    Off,
    Gone,
}

/// What became of a request for a VM.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Launch {
    Accepted(InstanceId),
    /// This call has certainly made no VM.
    Refused(Fault),
    /// The answer was lost, so a VM may exist. It must be looked for before the launch is sent again.
    Unknown(Fault),
}
