//! What the engine asks of the world, and what it is told.

use std::sync::Arc;

use super::{
    ArchiveRef, Attempt, Call, Feed, Handover, Intent, JobId, KeptBytes, News, Outcome, PoolName, ShardName, SiteId,
    SweepName, Verdict,
};
use crate::model::{Learner, Transfer};
use crate::space::Plan;
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::Letter;
use crate::wire::journal::Entry;

/// What went wrong at a pool. Its name is the reason of the pool's condition.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FaultKind {
    Unreachable,
    LoginRefused,
    HostKeyRejected,
    BadSecret,
    WorkDirFailed,
    RunnerFailed,
    SchedulerFailed,
    /// The site answers, and a file there cannot be read or written.
    FilesFailed,
    SubmissionRefused,
    /// The scheduler has taken a job that it can never start.
    CannotStart,
    SetupFailed,
    /// The runner works on the frontend, and not on a node.
    WrongRunner,
    JobsFail,
    DiskFull,
    /// A call to a cloud has failed, or was not answered.
    CloudFailed,
    /// The cloud does not accept the credentials, or they do not allow the call.
    CredentialsRefused,
    /// The cloud will not start a VM: a bad image, a quota, or no capacity.
    LaunchRefused,
    /// VMs start, and do not join.
    BootFailed,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    pub kind: FaultKind,
    /// In the site's own words, where it gave any.
    pub message: String,
}

impl Fault {
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// Whether nothing can be done at the site until it has been opened again.
    pub fn closes_site(&self) -> bool {
        use FaultKind::*;
        !matches!(
            self.kind,
            FilesFailed | SubmissionRefused | CannotStart | SetupFailed | WrongRunner | JobsFail | DiskFull
        )
    }

    /// For work that can wait for another try, while the site stays open.
    pub fn bear(self) -> Result<(), Self> {
        if self.closes_site() { Err(self) } else { Ok(()) }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Submission {
    /// With an id for each job.
    Accepted(Vec<JobId>),
    /// It failed before the scheduler was asked.
    NotSent(Fault),
    Refused(Fault),
    /// Jobs may exist. The shard must be looked up.
    Unknown(Fault),
}

/// A job to look at.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Watch {
    pub sweep: SweepName,
    pub shard: ShardName,
    pub job: u32,
    pub id: Option<JobId>,
    /// How much of its journal we have.
    pub offset: u64,
    /// The job has ended, so its journal will not grow.
    pub ended: bool,
}

/// What we have to tell a job. Delivering it twice changes nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mail {
    pub sweep: SweepName,
    pub shard: ShardName,
    pub job: u32,
    pub id: Option<JobId>,
    pub take: Take,
    pub letters: Vec<Letter>,
}

/// What the scheduler says of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Standing {
    /// Queued or running.
    Alive,
    Ended,
    /// It says nothing, which alone proves nothing.
    Unlisted,
}

/// What the scheduler says of why a job waits, or of why it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Cause {
    pub words: String,
    pub out_of_memory: bool,
}

impl<T: Into<String>> From<T> for Cause {
    fn from(words: T) -> Self {
        Self { words: words.into(), out_of_memory: false }
    }
}

/// What opening a site shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Facts {
    /// Of the machine that was reached.
    pub cpus: u32,
    /// In bytes, or 0 if it is not known.
    pub memory: u64,
    /// The most jobs in one submission.
    pub largest_array: Option<u32>,
}

/// A job as it was seen. The scheduler is asked first, so the journal is never older than the standing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sighting {
    pub watch: Watch,
    pub standing: Standing,
    pub claim: Claim,
    pub entries: Vec<Entry>,
    /// Where in the journal the entries end.
    pub offset: u64,
    /// There is more journal than one call carries.
    pub more: bool,
    /// Why it has failed outside of any task, or can never start.
    pub fault: Option<Fault>,
    pub cause: Option<Cause>,
    /// When it started by the site's clock, from a scheduler whose jobs' journals come only at their end.
    pub started_ms: Option<u64>,
    /// Where it failed or started, if that is known. The journal names it otherwise.
    pub node: String,
}

impl Sighting {
    /// With nothing new in its journal.
    pub fn new(watch: Watch, standing: Standing, claim: Claim) -> Self {
        let (offset, entries, node) = (watch.offset, Vec::new(), String::new());
        Self { watch, standing, claim, entries, offset, more: false, fault: None, cause: None, started_ms: None, node }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Report {
    /// The site's clock, by which its journals are read.
    pub site_now_ms: u64,
    pub sightings: Vec<Sighting>,
}

/// A job whose log is to be kept.
#[derive(Debug)]
pub struct JobLog {
    /// Its number in its shard.
    pub job: u32,
    /// The attempts that were running when it ended. Their output is not in its log.
    pub cut_off: Vec<Attempt>,
}

/// Each action is answered by the event that is named with it.
#[derive(Debug)]
pub enum Action {
    /// Reach a site, stage the runner, and remove all shards and checkpoints but those named. `Opened`.
    Open { site: SiteId, keep: Vec<ShardName>, sweeps: Vec<SweepName> },
    /// Go on for a while with staging the items that all of a plan's tasks need. `Supplied`.
    Supply { site: SiteId, sweep: SweepName, plan: Arc<Plan> },
    /// Bring the artifacts of these attempts into the store, and remove those to `discard` from there and from the site.
    /// With `keep`, the site holds on to the outputs for a later step. `Collected`.
    Collect { intent: Arc<Intent>, outcomes: Vec<Outcome>, keep: bool, discard: Vec<(ArchiveRef, u64)> },
    /// Remove the checkpoints of these steps, and what they handed on. `Tidied`.
    Tidy { site: SiteId, sweeps: Vec<SweepName> },
    /// Store the intent, then stage it with so many bytes more, and submit it. `room` is for its extras. `Launched`.
    Launch { intent: Arc<Intent>, plan: Arc<Plan>, inputs: Handover, room: KeptBytes, ballast: u64 },
    /// Store the feed. `Fed`.
    Feed { intent: Arc<Intent>, feed: Feed },
    /// `Posted`.
    Post { site: SiteId, mail: Vec<Mail> },
    /// Make sure that the shard can no longer be submitted, and find the jobs that it has. `Found`.
    LookUp(Arc<Intent>),
    /// `Polled`.
    Poll { site: SiteId, watches: Vec<Watch> },
    /// `Cancelled`.
    Cancel { site: SiteId, ids: Vec<JobId> },
    /// `Stored`.
    Store { sweep: SweepName, outcomes: Vec<Outcome> },
    /// `ModelSaved`.
    SaveModel { pool: PoolName, learner: Learner },
    /// Keep the logs of these jobs and remove the shard's files, unless it is abandoned; then its intent. `Retired`.
    Retire { intent: Arc<Intent>, logs: Vec<JobLog>, abandoned: bool },
    /// Remove what the pool has at a site. `Left`.
    Leave(SiteId),
    /// Forget a site, and tell the user which shards and jobs stay there. `Left`.
    Abandon { site: SiteId, shards: Vec<(ShardName, Vec<JobId>)> },
    /// Something for a pool's workers. `Fleet`.
    Fleet { pool: PoolName, call: Call },
}

#[derive(Debug)]
pub enum Event {
    Opened {
        site: SiteId,
        facts: Result<Facts, Fault>,
    },
    /// With whether all is there now.
    Supplied {
        site: SiteId,
        sweep: SweepName,
        plan: Arc<Plan>,
        staging: Transfer,
        done: Result<bool, Fault>,
    },
    /// With the outcomes whose outputs are still at the site, and why.
    Collected {
        intent: Arc<Intent>,
        outcomes: Vec<Outcome>,
        left: Vec<Outcome>,
        fault: Option<Fault>,
    },
    Tidied {
        site: SiteId,
        sweeps: Vec<SweepName>,
        result: Result<(), Fault>,
    },
    Launched {
        intent: Arc<Intent>,
        submission: Submission,
        staging: Transfer,
    },
    Fed {
        intent: Arc<Intent>,
    },
    /// With who has each job, unless its mail could not be delivered.
    Posted {
        site: SiteId,
        mail: Vec<Mail>,
        claims: Result<Vec<Option<Claim>>, Fault>,
    },
    Found {
        intent: Arc<Intent>,
        ids: Result<Vec<Option<JobId>>, Fault>,
    },
    Polled {
        site: SiteId,
        report: Result<Report, Fault>,
    },
    Cancelled {
        site: SiteId,
        result: Result<(), Fault>,
    },
    Stored {
        sweep: SweepName,
        outcomes: Vec<Outcome>,
    },
    ModelSaved {
        pool: PoolName,
    },
    Retired {
        intent: Arc<Intent>,
        result: Result<(), Fault>,
    },
    Left {
        site: SiteId,
        result: Result<(), Fault>,
    },
    Fleet {
        pool: PoolName,
        news: News,
    },
}

impl Event {
    /// Whether it may change what should be placed where.
    pub(super) fn is_news(&self) -> bool {
        let changed = |seen: &Sighting| {
            seen.standing != Standing::Alive
                || seen.fault.is_some()
                || seen.entries.iter().any(|entry| *entry != Entry::Heartbeat)
        };
        match self {
            Self::Polled { report: Ok(report), .. } => report.sightings.iter().any(changed),
            Self::Posted { mail, claims: Ok(_), .. } => mail.iter().any(|mail| mail.take != Take::Nothing),
            Self::Stored { outcomes, .. } => outcomes.iter().any(|outcome| outcome.verdict != Verdict::Succeeded),
            Self::Fleet { news, .. } => matches!(news, News::Launched { .. } | News::Listed { .. }),
            Self::Collected { .. } | Self::Fed { .. } | Self::ModelSaved { .. } | Self::Cancelled { .. } => false,
            _ => true,
        }
    }
}
