//! What the engine asks of the world, and what it is told.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::fleets::{FleetCall, FleetEvent};
use super::pools::Grant;
use crate::fault::Fault;
use crate::model::{Learner, Transfer};
use crate::names::{JobId, PoolName, ShardName, SiteId, StepId, SweepName};
use crate::reason::JobReason;
use crate::record::{ArchiveRef, Attempt, Feed, Intent, KeptBytes, Outcome, Spending, Success, Verdict};
use crate::search::Standing;
use crate::space::{Plan, TaskKey};
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::Entry;

/// Something that the engine wants done. Each action must be answered by the event that its comment names.
#[derive(Debug)]
pub enum Action {
    /// Reach a site and stage the runner there. Remove the files of all shards but `keep`, and the checkpoints of all
    /// steps but `steps`. Answered by [`Event::Opened`].
    Open { site: SiteId, keep: Vec<ShardName>, steps: Vec<StepId> },
    /// Spend a while on staging the files that all tasks of a step need. Answered by [`Event::Staged`].
    Stage { site: SiteId, step: StepId, plan: Arc<Plan> },
    /// Store the intent, stage its jobs' files, and submit the jobs. Answered by [`Event::Submitted`].
    Submit(SubmitRequest),
    /// Make sure that the shard can no longer be submitted, and find the jobs that it has. Answered by
    /// [`Event::Found`].
    LookUp(Arc<Intent>),
    /// Store more tasks for running jobs, which are sent afterwards. Answered by [`Event::FeedStored`].
    StoreFeed { intent: Arc<Intent>, feed: Feed },
    /// Deliver messages to jobs. Answered by [`Event::Sent`].
    Send { site: SiteId, messages: Vec<JobMessages> },
    /// Read the journals of these jobs. With `ask_scheduler`, first ask the scheduler about them. Answered by
    /// [`Event::Polled`].
    Poll { site: SiteId, cursors: Vec<JobCursor>, ask_scheduler: bool },
    /// Have the scheduler remove these jobs. Answered by [`Event::Cancelled`].
    Cancel { site: SiteId, ids: Vec<JobId> },
    /// Bring the artifacts of these attempts into the store. Remove those in `discard`, each given with its size, from
    /// the store and the site. With `keep`, the site holds on to the outputs for a later step. Answered by
    /// [`Event::Collected`].
    Collect { intent: Arc<Intent>, outcomes: Vec<Outcome>, keep: bool, discard: Vec<(ArchiveRef, u64)> },
    /// Choose so many more trials of a search from the standings of those that it has, and store them. Answered by
    /// [`Event::Proposed`].
    Propose { step: StepId, plan: Arc<Plan>, standings: Vec<Standing>, count: u32 },
    /// Answered by [`Event::OutcomesStored`].
    StoreOutcomes { step: StepId, outcomes: Vec<Outcome> },
    /// Store the logs of these jobs and remove the shard's files, unless its site is `abandoned`. Then delete its intent.
    /// Answered by [`Event::Retired`].
    Retire { intent: Arc<Intent>, logs: Vec<JobLog>, abandoned: bool },
    /// Remove the checkpoints of these steps, and the outputs that they kept for later steps. Answered by
    /// [`Event::Tidied`].
    Tidy { site: SiteId, steps: Vec<StepId> },
    /// Remove all that the pool has at a site. Answered by [`Event::Left`].
    Leave(SiteId),
    /// Forget a site, and tell the user which shards and jobs stay there. Answered by [`Event::Left`].
    Abandon { site: SiteId, shards: Vec<(ShardName, Vec<JobId>)> },
    /// Answered by [`Event::ModelSaved`].
    SaveModel { pool: PoolName, learner: Learner },
    /// Answered by [`Event::SpendingSaved`].
    SaveSpending { sweep: SweepName, spending: Spending },
    /// A call that concerns a pool's VMs. Answered by [`Event::Fleet`].
    Fleet { pool: PoolName, call: FleetCall },
}

/// The answer to an [`Action`].
#[derive(Debug)]
pub enum Event {
    Opened {
        site: SiteId,
        info: Result<SiteInfo, Fault>,
    },
    Staged {
        site: SiteId,
        step: StepId,
        plan: Arc<Plan>,
        staging: Transfer,
        /// Whether all of the files are at the site now.
        done: Result<bool, Fault>,
    },
    Submitted {
        intent: Arc<Intent>,
        submission: Submission,
        staging: Transfer,
    },
    Found {
        intent: Arc<Intent>,
        /// For each job of the shard, its id if the scheduler has it.
        ids: Result<Vec<Option<JobId>>, Fault>,
    },
    FeedStored {
        intent: Arc<Intent>,
    },
    Sent {
        site: SiteId,
        messages: Vec<JobMessages>,
        /// For each job, who holds its claim, or `None` if its messages could not be delivered.
        claims: Result<Vec<Option<Claim>>, Fault>,
    },
    Polled {
        site: SiteId,
        result: Result<PollResult, Fault>,
    },
    Cancelled {
        site: SiteId,
        result: Result<(), Fault>,
    },
    Collected {
        intent: Arc<Intent>,
        collected: Collected,
    },
    OutcomesStored {
        step: StepId,
        outcomes: Vec<Outcome>,
    },
    Proposed {
        step: StepId,
        /// The plan with the new trials. It has none if no further point was found.
        plan: Arc<Plan>,
    },
    Retired {
        intent: Arc<Intent>,
        result: Result<(), Fault>,
    },
    Tidied {
        site: SiteId,
        steps: Vec<StepId>,
        result: Result<(), Fault>,
    },
    Left {
        site: SiteId,
        result: Result<(), Fault>,
    },
    ModelSaved {
        pool: PoolName,
    },
    SpendingSaved {
        sweep: SweepName,
    },
    Fleet {
        pool: PoolName,
        event: FleetEvent,
    },
}

impl Event {
    /// Whether the event may change what should be placed where.
    pub(super) fn affects_placement(&self) -> bool {
        let changed = |job: &JobObservation| {
            let is_as_before = matches!(job.scheduler, SchedulerState::Alive | SchedulerState::NotAsked);
            !is_as_before || job.fault.is_some() || job.has_more_than_heartbeats()
        };
        match self {
            Self::Polled { result: Ok(result), .. } => result.jobs.iter().any(changed),
            Self::Sent { messages, claims: Ok(_), .. } => messages.iter().any(|job| job.take != Take::Nothing),
            Self::OutcomesStored { outcomes, .. } => outcomes.iter().any(|it| it.verdict != Verdict::Succeeded),
            Self::Fleet { event, .. } => matches!(event, FleetEvent::Launched { .. } | FleetEvent::Listed { .. }),
            Self::Collected { .. } | Self::FeedStored { .. } | Self::ModelSaved { .. } | Self::Cancelled { .. } => {
                false
            }
            _ => true,
        }
    }
}

/// What opening a site shows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SiteInfo {
    /// The CPUs of the machine that was reached.
    pub cpus: u32,
    /// The bytes of memory of the machine that was reached, or 0 if that is not known.
    pub memory: u64,
    /// The most jobs that the scheduler takes in one submission.
    pub largest_array: Option<u32>,
    /// How many submissions may be under way beside the first, each on a frontend of its own.
    pub further_submitters: u32,
}

/// All that it takes to submit a shard.
#[derive(Debug)]
pub struct SubmitRequest {
    pub intent: Arc<Intent>,
    pub plan: Arc<Plan>,
    pub inputs: StoredInputs,
    /// How many more bytes of extras the Sweep may keep.
    pub room: KeptBytes,
    /// A calibration stages so many more bytes with the shard, to measure the speed of staging.
    pub padding_bytes: u64,
}

/// Successes of one step, each with the index of its task.
pub type Successes = Vec<(u32, Success)>;

/// What the tasks of a shard take from the store, apart from uploads.
#[derive(Debug, Default)]
pub struct StoredInputs {
    /// For each earlier step that the tasks need, the successes in each group that they take.
    pub successes: Vec<BTreeMap<u32, Successes>>,
    /// The checkpoint that a task goes on from, and its size.
    pub checkpoints: BTreeMap<TaskKey, (ArchiveRef, u64)>,
}

/// What became of a submission.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Submission {
    /// The scheduler has the jobs, under these ids.
    Accepted(Vec<JobId>),
    /// The submission failed before the scheduler was asked, so there is certainly no job.
    NotSent(Fault),
    /// The scheduler has reported a refusal. No look-up follows, but the jobs' claims are revoked before their tasks are free.
    Refused(Fault),
    /// The scheduler has refused the jobs for their number, with these words.
    TooMany(String),
    /// The scheduler has refused the jobs because they ask for too few CPUs.
    TooSmall(Fault),
    /// Nothing was submitted, because each job would get this, which is far more than it asks for.
    WouldGet(Grant),
    /// The answer was lost, so the jobs may exist. The shard must be looked up before its tasks go anywhere else.
    Unknown(Fault),
}

/// What we have to tell one job. Delivering it twice changes nothing.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobMessages {
    pub step: StepId,
    pub shard: ShardName,
    /// The job's number in its shard.
    pub job: u32,
    pub id: Option<JobId>,
    /// What to claim back from the job if it has not started yet.
    pub take: Take,
    pub messages: Vec<JobMessage>,
    /// Why the job is to take no more tasks, if it is not.
    pub reason: Option<JobReason>,
}

/// A job to poll, and how far its journal has been read.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobCursor {
    pub step: StepId,
    pub shard: ShardName,
    /// The job's number in its shard.
    pub job: u32,
    pub id: Option<JobId>,
    /// How many bytes of the journal we have.
    pub offset: u64,
    /// Whether the scheduler has already said that the job has ended, so that its journal will not grow.
    pub ended: bool,
    /// Whether the job is paid for, and [`JobObservation::launched_ms`] is still to be learnt.
    pub wants_launch: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct PollResult {
    /// The time by the site's clock, which is also the clock of its journals.
    pub site_now_ms: u64,
    pub jobs: Vec<JobObservation>,
    pub query: Query,
}

/// What a poll has heard from the scheduler.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Query {
    /// The scheduler was not asked, or its answer will come with a later poll.
    NoAnswer,
    Answered,
    Failed(Fault),
}

/// What one poll saw of one job. The scheduler is asked first, so the journal is never older than its answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobObservation {
    pub cursor: JobCursor,
    pub scheduler: SchedulerState,
    pub claim: Claim,
    /// The journal's entries since the cursor.
    pub entries: Vec<Entry>,
    /// Where in the journal those entries end.
    pub offset: u64,
    /// Whether the journal has more than one call carries.
    pub more: bool,
    /// Why the job has failed outside of any task, or can never start.
    pub fault: Option<Fault>,
    pub reason: Option<SchedulerReason>,
    /// When the job started, by the site's clock. Only a job manager whose journals come at a job's end gives this.
    pub started_ms: Option<u64>,
    /// When the job got its CPUs, by the site's clock. `setup` and `prepare` run between this and the journal's first entry.
    pub launched_ms: Option<u64>,
    /// The node where the job failed or started, if the scheduler says so. Otherwise the journal names the node.
    pub node: String,
}

impl JobObservation {
    /// An observation with nothing new in the job's journal.
    pub fn new(cursor: JobCursor, scheduler: SchedulerState, claim: Claim) -> Self {
        Self {
            offset: cursor.offset,
            cursor,
            scheduler,
            claim,
            entries: Vec::new(),
            more: false,
            fault: None,
            reason: None,
            started_ms: None,
            launched_ms: None,
            node: String::new(),
        }
    }

    /// The times at which the job and its tasks are said to have started.
    pub(super) fn times_ms(&self) -> impl Iterator<Item = u64> {
        let of_entries = self.entries.iter().filter_map(|entry| match entry {
            Entry::Begin { at_ms, .. } | Entry::Start { at_ms, .. } => Some(*at_ms),
            _ => None,
        });
        of_entries.chain(self.launched_ms).chain(self.started_ms)
    }

    /// Whether the journal has grown since an earlier poll, and is still unfinished. One that is copied back at its job's end
    /// comes whole.
    pub(super) fn shows_a_growing_journal(&self) -> bool {
        let is_alive = matches!(self.scheduler, SchedulerState::Alive | SchedulerState::NotAsked) && !self.cursor.ended;
        is_alive
            && self.cursor.offset > 0
            && !self.more
            && self.entries.last().is_some_and(|last| *last != Entry::Finish)
    }

    pub(super) fn has_more_than_heartbeats(&self) -> bool {
        self.entries.iter().any(|entry| *entry != Entry::Heartbeat)
    }
}

/// What the scheduler says of a job.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SchedulerState {
    /// The job is queued or running.
    Alive,
    /// The scheduler has stopped the job's processes, and will let them go on later.
    Suspended,
    /// The scheduler has lost touch with the job's machine, and cannot tell whether the job still runs.
    CutOff,
    Ended,
    /// The scheduler does not mention the job. That alone proves nothing.
    Unlisted,
    /// This poll has no word from the scheduler.
    NotAsked,
}

/// The scheduler's own words on why a job waits, or why it ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchedulerReason {
    pub words: String,
    pub cause: Cause,
}

/// What a scheduler's words come down to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cause {
    Unknown,
    /// The job took more memory than it had asked for.
    Memory,
    Walltime,
    /// The site ended the job for reasons of its own, such as a preemption or a failed node.
    Site,
    /// The job cannot start, because it asks for fewer CPUs than the site allows.
    TooSmall,
}

impl<T: Into<String>> From<T> for SchedulerReason {
    fn from(words: T) -> Self {
        Self { words: words.into(), cause: Cause::Unknown }
    }
}

/// How far the collection of some attempts' artifacts has got.
#[derive(Debug, Default)]
pub struct Collected {
    /// The outcomes that can be stored now.
    pub done: Vec<Outcome>,
    /// The outcomes whose artifacts are still at the site.
    pub left: Vec<Outcome>,
    /// Why some are left.
    pub fault: Option<Fault>,
}

/// A job whose log is to be stored.
#[derive(Debug)]
pub struct JobLog {
    /// The job's number in its shard.
    pub job: u32,
    /// The attempts that were running when the job ended. What they printed is not in its log.
    pub cut_off: Vec<Attempt>,
}
