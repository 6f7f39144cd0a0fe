//! Runs jobs on HTCondor, through its access point. HTCondor transfers all of a job's files, so no filesystem is
//! shared.
//!
//! Without shared files, a job has no claim that we and its runner could race for. We can take a job back for as long
//! as the queue says that it has never started.

mod census;
mod commands;
mod events;

use async_trait::async_trait;
pub use commands::HtCondor;
use events::History;

use super::faults::unexpected;
use super::frontend::{Frontend, parse_reply};
use super::scheduler::JobStatus;
use super::{Bundle, JobManager, Keep, SiteFiles};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
use crate::fault::Fault;
use crate::model::Transfer;
use crate::names::{JobId, ShardName, WorkerName};
use crate::record::Intent;
use crate::wire::call::{Claim, Reply, Request, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::layout::JobFile;

/// How much of an event log is read. If the job's end lies beyond that, only the queue says whether the job is over.
const MOST_EVENT_BYTES: u64 = 1 << 20;

/// The job manager of one HTCondor site. It overrides those parts of a [`Frontend`] that rely on shared files.
struct AccessPoint {
    frontend: Frontend,
}

/// Files come back one by one, and the journal must not be read before the outputs that it names.
fn leave_journal_unread(observation: &mut JobObservation) {
    observation.entries = Vec::new();
    observation.offset = observation.cursor.offset;
    observation.more = false;
}

/// Corrects the observation of a job that is in the queue, from what the queue says.
fn correct_from_queue(observation: &mut JobObservation, status: &JobStatus) {
    if observation.scheduler != SchedulerState::Ended {
        leave_journal_unread(observation);
    }
    observation.claim = if status.started.is_some() { Claim::Runner } else { Claim::Nobody };
    if !status.requeued
        && let Some((started_ms, node)) = &status.started
    {
        observation.started_ms = Some(*started_ms);
        observation.node.clone_from(node);
    }
}

/// Corrects the observation of a job that is not in the queue, or that the queue was not asked about, from the job's
/// event log.
fn correct_from_history(observation: &mut JobObservation, history: History, site_now_ms: u64) {
    if observation.scheduler == SchedulerState::NotAsked && !history.over {
        leave_journal_unread(observation);
        if observation.claim != Claim::PackMissing {
            observation.claim = if history.ran { Claim::Runner } else { Claim::Nobody };
        }
        observation.started_ms = history.ran.then_some(site_now_ms);
        return;
    }
    // A job with no id was never queued, and its shard is sealed.
    let is_over = history.over || observation.cursor.id.is_none();
    observation.scheduler = if is_over { SchedulerState::Ended } else { SchedulerState::Unlisted };
    let has_no_journal = observation.offset == 0;
    let never_started = is_over && !history.ran && has_no_journal && observation.fault.is_none();
    observation.claim = if never_started { Claim::Revoked } else { Claim::Runner };
    observation.started_ms = (history.ran && has_no_journal).then_some(site_now_ms);
    if observation.fault.is_none() {
        observation.fault = history.fault();
    }
    observation.reason = history.reason;
}

impl AccessPoint {
    /// Reads each job's event log. The log outlasts the job's time in the queue, and costs the scheduler nothing to
    /// read.
    async fn histories(&self, jobs: impl Iterator<Item = (&ShardName, u32)>) -> Result<Vec<History>, Fault> {
        let request = |(shard, job): (&ShardName, u32)| Request::Read {
            shard: shard.to_string(),
            file: JobFile::Events.of(job),
            offset: 0,
            most: MOST_EVENT_BYTES,
        };
        let requests: Vec<_> = jobs.map(request).collect();
        let replies = if requests.is_empty() { Vec::new() } else { self.frontend.agent.call(&requests).await? };
        let history = |reply| match reply {
            Reply::Bytes(log) => Ok(History::read(&String::from_utf8_lossy(&log))),
            other => Err(unexpected(Some(other))),
        };
        replies.into_iter().map(history).collect()
    }
}

#[async_trait]
impl JobManager for AccessPoint {
    async fn reach(&self) -> Result<(), Fault> {
        self.frontend.reach().await
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        self.frontend.prepare(keep).await
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        self.frontend.submit(bundle).await
    }

    /// A job that has left the queue is found in its event log, so the logs are read after the queue.
    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        let mut queued = self.frontend.look_up(intent).await?.into_iter();
        let jobs: Vec<_> = (0..intent.packs.len() as u32).map(|job| (&intent.shard, job)).collect();
        let histories = self.histories(jobs.into_iter()).await?;
        Ok(histories.into_iter().map(|history| queued.next().flatten().or(history.id)).collect())
    }

    /// A running job cannot be sent messages, only removed. Only a poll shows whether a job was removed before it
    /// started.
    async fn send(&self, jobs: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let mut in_any_state = Vec::new();
        let mut if_unstarted = Vec::new();
        for job in jobs.iter().filter(|job| job.take == Take::Job) {
            let Some(id) = job.id.clone() else { continue };
            if job.messages.contains(&JobMessage::Cancel) {
                in_any_state.push(id);
            } else {
                if_unstarted.push(id);
            }
        }
        let mut delivered = true;
        if !in_any_state.is_empty() || !if_unstarted.is_empty() {
            let reply = self.frontend.run_command(&commands::remove(&in_any_state, &if_unstarted)).await?;
            delivered = commands::reached_the_queue(reply);
        }
        Ok(vec![delivered.then_some(Claim::Nobody); jobs.len()])
    }

    async fn poll(&self, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault> {
        let (mut result, statuses) = self.frontend.observe(cursors, ask_scheduler).await?;
        let mut not_in_queue: Vec<&mut JobObservation> = Vec::new();
        let mut requeued = Vec::new();
        for observation in &mut result.jobs {
            match observation.cursor.id.as_ref().and_then(|id| statuses.get(id)) {
                Some(status) if observation.claim != Claim::PackMissing => {
                    correct_from_queue(observation, status);
                    if status.requeued {
                        requeued.extend(observation.cursor.id.clone());
                    }
                }
                Some(_) => {}
                None => not_in_queue.push(observation),
            }
        }
        let jobs: Vec<_> = not_in_queue.iter().map(|job| (&job.cursor.shard, job.cursor.job)).collect();
        let histories = self.histories(jobs.into_iter()).await?;
        for (observation, history) in not_in_queue.into_iter().zip(histories) {
            correct_from_history(observation, history, result.site_now_ms);
        }
        if !requeued.is_empty() {
            self.frontend.cancel(&requeued).await?;
        }
        Ok(result)
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        self.frontend.cancel(ids).await
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        self.frontend.remove(shard).await
    }

    async fn census(&self, workers: &[WorkerName]) -> Result<Vec<(WorkerName, SiteInfo)>, Fault> {
        let argv = census::command(workers);
        parse_reply(&argv, self.frontend.run_command(&argv).await?, census::parse)
    }

    async fn leave(&self, keep: &Keep) -> Result<(), Fault> {
        self.frontend.leave(keep).await
    }

    fn site_files(&self) -> Option<&dyn SiteFiles> {
        self.frontend.site_files()
    }
}
