//! HTCondor, through its access point. Its file transfer carries everything, so no filesystem is shared.
//!
//! A job has no claim to race for. It is ours to take back for as long as the queue says that it has never started.

mod census;
mod commands;
mod events;

use async_trait::async_trait;
pub use commands::HtCondor;
use events::History;

use super::faults::unexpected;
use super::frontend::{Frontend, read};
use super::{Bundle, JobManager, SiteFiles};
use crate::engine::{JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission};
use crate::fault::Fault;
use crate::model::Transfer;
use crate::names::{JobId, ShardName, WorkerName};
use crate::record::Intent;
use crate::wire::call::{Claim, Reply, Request, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::layout::JobFile;

/// Of an event log. The queue has the last word if the end is beyond it.
const MOST_EVENT_BYTES: u64 = 1 << 20;

struct Broker(Frontend);

impl Broker {
    /// From each job's event log, which outlives it in the queue and costs the scheduler nothing.
    async fn histories(&self, jobs: impl Iterator<Item = (&ShardName, u32)>) -> Result<Vec<History>, Fault> {
        let request = |(shard, job): (&ShardName, u32)| Request::Read {
            shard: shard.to_string(),
            file: JobFile::Events.of(job),
            offset: 0,
            most: MOST_EVENT_BYTES,
        };
        let requests: Vec<_> = jobs.map(request).collect();
        let replies = if requests.is_empty() { Vec::new() } else { self.0.agent.call(&requests).await? };
        let history = |reply| match reply {
            Reply::Bytes(log) => Ok(History::read(&String::from_utf8_lossy(&log))),
            other => Err(unexpected(Some(other))),
        };
        replies.into_iter().map(history).collect()
    }
}

#[async_trait]
impl JobManager for Broker {
    async fn reach(&self) -> Result<(), Fault> {
        self.0.reach().await
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        self.0.prepare(keep).await
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        self.0.submit(bundle).await
    }

    /// A job that has left the queue is found in its log, which is read second.
    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        let mut queued = self.0.look_up(intent).await?.into_iter();
        let jobs: Vec<_> = (0..intent.packs.len() as u32).map(|job| (&intent.shard, job)).collect();
        let histories = self.histories(jobs.into_iter()).await?;
        Ok(histories.into_iter().map(|history| queued.next().flatten().or(history.id)).collect())
    }

    /// Only a poll shows whether a job was removed in time. One that runs cannot be told anything, only removed.
    async fn send(&self, mail: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let (mut doomed, mut if_unstarted) = (Vec::new(), Vec::new());
        for JobMessages { id, messages, .. } in mail.iter().filter(|mail| mail.take == Take::Job) {
            if messages.contains(&JobMessage::Cancel) { &mut doomed } else { &mut if_unstarted }.extend(id.clone());
        }
        let mut told = true;
        if !(doomed.is_empty() && if_unstarted.is_empty()) {
            told = commands::reached_the_queue(self.0.ask(&commands::remove(&doomed, &if_unstarted)).await?);
        }
        Ok(vec![told.then_some(Claim::Nobody); mail.len()])
    }

    async fn poll(&self, cursors: Vec<JobCursor>) -> Result<PollResult, Fault> {
        let (mut report, states) = self.0.survey(cursors).await?;
        let (mut left, mut spent) = (Vec::<&mut JobObservation>::new(), Vec::new());
        for seen in &mut report.jobs {
            match seen.cursor.id.as_ref().and_then(|id| states.get(id)) {
                Some(state) if seen.claim != Claim::Missing => {
                    // Files come back one by one, and the journal must not be read before the outputs that it names.
                    if seen.scheduler == SchedulerState::Alive {
                        (seen.entries, seen.offset, seen.more) = (Vec::new(), seen.cursor.offset, false);
                    }
                    spent.extend(seen.cursor.id.clone().filter(|_| state.spent));
                    seen.claim = if state.started.is_some() { Claim::Runner } else { Claim::Nobody };
                    if let Some((at_ms, node)) = state.started.clone().filter(|_| !state.spent) {
                        (seen.started_ms, seen.node) = (Some(at_ms), node);
                    }
                }
                Some(_) => {}
                None => left.push(seen),
            }
        }
        let jobs: Vec<_> = left.iter().map(|seen| (&seen.cursor.shard, seen.cursor.job)).collect();
        let histories = self.histories(jobs.into_iter()).await?;
        for (seen, history) in left.into_iter().zip(histories) {
            // With no id it was never queued, and its shard is sealed.
            let over = history.over || seen.cursor.id.is_none();
            seen.scheduler = if over { SchedulerState::Ended } else { SchedulerState::Unlisted };
            let unstarted = over && !history.ran && seen.offset == 0 && seen.fault.is_none();
            seen.claim = if unstarted { Claim::Revoked } else { Claim::Runner };
            seen.started_ms = (history.ran && seen.offset == 0).then_some(report.site_now_ms);
            seen.fault = seen.fault.take().or_else(|| history.fault());
            seen.reason = history.cause;
        }
        if !spent.is_empty() {
            self.0.cancel(&spent).await?;
        }
        Ok(report)
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        self.0.cancel(ids).await
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        self.0.remove(shard).await
    }

    async fn census(&self, workers: &[WorkerName]) -> Result<Vec<(WorkerName, SiteInfo)>, Fault> {
        let argv = census::query(workers);
        read(&argv, self.0.ask(&argv).await?, census::read)
    }

    async fn leave(&self, keep_checkpoints: bool) -> Result<(), Fault> {
        self.0.leave(keep_checkpoints).await
    }

    fn site_files(&self) -> Option<&SiteFiles> {
        self.0.site_files()
    }
}
