//! Reads the jobs' journals, and now and then asks the scheduler about the jobs.
//!
//! A query may wait long for its turn, or for a controller that is away. So it runs as a task of its own, and its answer
//! goes with whichever poll comes next. That keeps the rule that a journal is never older than the scheduler's answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use super::commands::Commands;
use super::{Frontend, parse_reply};
use crate::backend::agent::Paths;
use crate::backend::faults::unexpected;
use crate::backend::job_script::job_fault;
use crate::backend::scheduler::{JobStatus, Scheduler};
use crate::engine::{JobCursor, JobObservation, PollResult, Query, SchedulerReason, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::names::JobId;
use crate::wire::call::{Claim, Inspection, Reply, Request};
use crate::wire::journal;
use crate::wire::layout::JobFile;

/// A poll waits this long for the answer to the query that it has started.
const QUERY_WAIT: Duration = Duration::from_secs(2);
const LAUNCH_BYTES: u64 = 32;

type Statuses = HashMap<JobId, JobStatus>;

/// The scheduler's answer to one query.
pub(super) struct Listing {
    /// The jobs that we knew of when we asked. The answer says nothing of a job that was submitted later.
    asked: HashSet<JobId>,
    statuses: Result<Statuses, Fault>,
    /// `None` if no job needed an explanation, or the scheduler gave none.
    explanation: Option<Explanation>,
}

/// Why some jobs have ended badly, and the new ids of those that the scheduler has resubmitted.
struct Explanation {
    reasons: HashMap<JobId, SchedulerReason>,
    new_ids: HashMap<JobId, JobId>,
}

async fn explain(scheduler: &dyn Scheduler, commands: &Commands, ids: &[JobId]) -> Option<Explanation> {
    let argv = scheduler.explain_command(ids).filter(|_| !ids.is_empty())?;
    let parse = |text: &str| {
        Ok(Explanation { reasons: scheduler.parse_reasons(text), new_ids: scheduler.parse_resubmissions(text) })
    };
    parse_reply(&argv, commands.run(&argv).await.ok()?, parse).ok()
}

impl Frontend {
    /// Starts a query if one is `wanted` and none is under way, and returns the answer to a query if one has come.
    async fn listing(&self, paths: &Paths, cursors: &[JobCursor], wanted: bool) -> Option<Listing> {
        let mut queries = self.queries.lock().await;
        if !wanted || !queries.is_empty() {
            return queries.try_join_next()?.ok();
        }
        let ids: Vec<_> = cursors.iter().filter_map(|cursor| self.current_id(cursor)).collect();
        let argv = self.scheduler.status_command(paths, &ids);
        let unended = cursors.iter().filter(|cursor| !cursor.ended);
        let mut failed: Vec<_> = unended.filter_map(|cursor| self.current_id(cursor)).collect();
        let scheduler = self.scheduler;
        let commands = Arc::clone(&self.commands);
        queries.spawn(async move {
            let reply = commands.run(&argv).await;
            let statuses = reply.and_then(|reply| parse_reply(&argv, reply, |text| scheduler.parse_states(&ids, text)));
            failed.retain(|id| statuses.as_ref().is_ok_and(|all| all.get(id).is_some_and(|it| it.needs_explanation)));
            let explanation = explain(scheduler, &commands, &failed).await;
            Listing { asked: ids.into_iter().collect(), statuses, explanation }
        });
        tokio::time::timeout(QUERY_WAIT, queries.join_next()).await.ok()??.ok()
    }

    /// Returns the observations, and the status of each job that the scheduler has just listed.
    pub async fn observe(&self, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<(PollResult, Statuses), Fault> {
        let paths = self.agent.paths().await?;
        let mut listing = self.listing(&paths, &cursors, ask_scheduler).await;
        let explanation = listing.as_mut().and_then(|listing| listing.explanation.take());
        let (query, asked, mut statuses) = match listing {
            Some(Listing { asked, statuses: Ok(statuses), .. }) => (Query::Answered, asked, statuses),
            Some(Listing { statuses: Err(fault), .. }) if fault.kind == FaultKind::SchedulerFailed => {
                (Query::Failed(fault), HashSet::new(), Statuses::new())
            }
            // If the connection has failed, so will the next call. If not, it was the scheduler that gave no answer.
            Some(Listing { statuses: Err(fault), .. }) => {
                let fault = Fault::new(FaultKind::SchedulerFailed, format!("the queue cannot be listed: {fault}"));
                (Query::Failed(fault), HashSet::new(), Statuses::new())
            }
            None => (Query::NoAnswer, HashSet::new(), Statuses::new()),
        };
        statuses.retain(|id, _| asked.contains(id));

        let inspect = |cursor: &JobCursor| Request::Inspect {
            shard: cursor.shard.to_string(),
            job: cursor.job,
            offset: cursor.offset,
        };
        let read_launch = |cursor: &JobCursor| Request::Read {
            shard: cursor.shard.to_string(),
            file: JobFile::Launch.of(cursor.job),
            offset: 0,
            most: LAUNCH_BYTES,
        };
        // The launches are read last, so that a job whose journal has begun is seen to have launched.
        let launches = cursors.iter().filter(|cursor| cursor.wants_launch).map(read_launch);
        let requests: Vec<_> = cursors.iter().map(inspect).chain(launches).chain([Request::Facts]).collect();
        let mut replies = self.agent.call(&requests).await?;
        let site_now_ms = match replies.pop() {
            Some(Reply::Facts { now_ms, .. }) => now_ms,
            other => return Err(unexpected(other)),
        };
        let mut launches = replies.split_off(cursors.len().min(replies.len())).into_iter();
        let mut jobs = Vec::new();
        for (cursor, reply) in cursors.into_iter().zip(replies) {
            let Reply::Inspected(inspection) = reply else { return Err(unexpected(Some(reply))) };
            let id = self.current_id(&cursor);
            let status = match &id {
                Some(id) if !asked.contains(id) => SchedulerState::NotAsked.into(),
                id => id.as_ref().and_then(|id| statuses.get(id).cloned()).unwrap_or(SchedulerState::Unlisted.into()),
            };
            let needs_explanation = status.needs_explanation && !cursor.ended;
            let mut job = observation(&paths, cursor, status, inspection);
            if job.cursor.wants_launch {
                job.launched_ms = launches.next().and_then(launch_time);
            }
            if let Some(id) = id.filter(|_| needs_explanation) {
                job.reason = explanation.as_ref().and_then(|it| it.reasons.get(&id).cloned());
                if job.scheduler == SchedulerState::Ended {
                    self.resubmissions.follow(&mut job, explanation.as_ref().map(|it| &it.new_ids));
                } else if let Some((fault, reason)) = job.fault.as_mut().zip(job.reason.take()) {
                    fault.message = format!("{}: {}", fault.message, reason.words);
                }
            }
            jobs.push(job);
        }
        Ok((PollResult { site_now_ms, jobs, query }, statuses))
    }
}

/// Reads a job's [`JobFile::Launch`], which is whole once it ends in a newline.
fn launch_time(reply: Reply) -> Option<u64> {
    let Reply::Bytes(bytes) = reply else { return None };
    str::from_utf8(&bytes).ok()?.strip_suffix('\n')?.parse::<u64>().ok()?.checked_mul(1000)
}

/// Combines what the scheduler says of a job with what the job's files say.
fn observation(paths: &Paths, cursor: JobCursor, mut status: JobStatus, inspection: Inspection) -> JobObservation {
    let Inspection { claim, journal, more, fault: printed, node } = inspection;
    if claim == Claim::Runner && status.state == SchedulerState::Alive {
        // The job has begun since the scheduler said why it waits.
        status = SchedulerState::Alive.into();
    }
    let (entries, bytes_read) = journal::read(&journal, cursor.ended);
    let offset = cursor.offset + bytes_read as u64;
    let shard_dir = paths.shard(&cursor.shard) + "/";
    let fault = job_fault(&printed.replace(&shard_dir, "")).or(status.fault);
    let base = JobObservation::new(cursor, status.state, claim);
    JobObservation { offset, entries, more, fault, reason: status.reason, node, ..base }
}
