//! Asks a CE about its jobs, and reads their journals.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use futures::{StreamExt, TryStreamExt, stream};

use super::site::{Site, TRANSFERS_AT_ONCE};
use crate::backend::job_script::job_fault;
use crate::engine::{Cause, JobCursor, JobObservation, PollResult, Query, SchedulerReason, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::time::Time;
use crate::wire::call::{Claim, JOURNAL_BUDGET};
use crate::wire::journal;
use crate::wire::layout::JobFile;

/// A live job may be listed as `WIPED` for a moment, and one that has really been wiped is not listed.
const ENDED: [&str; 3] = ["FINISHED", "FAILED", "KILLED"];
/// The states of a job that has not been to the batch system yet, and so has no journal.
const WAITING: [&str; 5] = ["ACCEPTING", "ACCEPTED", "PREPARING", "PREPARED", "SUBMITTING"];
/// Each job may read so much of its journal in one poll, however many jobs there are. It holds the longest entry.
const LEAST_JOURNAL_BYTES: usize = 256 << 10;
/// A CE that cannot read its own disk answers as if the jobs did not exist. For so long, we take them to run all the same.
const LONGEST_OUTAGE: Duration = Duration::from_secs(600);
/// How long a runner may outlive a job that ARC has killed, which it may list as failed. See `arc.sh`.
const KILL_LAG: Duration = Duration::from_secs(8);
const FAULT_TAIL: u64 = 1000;
/// How ARC's words start for a job that has failed in the batch system, and how they say that a job was killed.
const BATCH_SYSTEM_ERROR: &str = "LRMS error";
const KILLED: &str = "canceled";

/// What the CE has said in this poll.
struct Listing {
    states: HashMap<String, String>,
    /// The jobs that are known to have left the batch system's queue and begun to run.
    running: HashSet<String>,
}

fn end_reason(words: &str) -> SchedulerReason {
    let says = |phrase| words.to_lowercase().contains(phrase);
    let cause = match () {
        () if says("wall time") || says("walltime") || says("time limit") => Cause::Walltime,
        () if says("memory") || says("vmem") => Cause::Memory,
        () => Cause::Unknown,
    };
    SchedulerReason { words: format!("ARC says: {words}"), cause }
}

/// Only `status` tells a job that runs from one that is queued. It follows by a minute or more, and so serves nothing else.
async fn list(site: &Site, without_journal: &[&str]) -> Result<Listing, Fault> {
    let states = site.client.states().await?;
    let is_in_batch_system = |id: &&str| states.get(*id).is_some_and(|state| state == "RUNNING");
    let ids: Vec<_> = without_journal.iter().copied().filter(is_in_batch_system).collect();
    let running = site.client.act("status", &ids).await?.into_iter().filter(|job| job.state == "RUNNING");
    Ok(Listing { running: running.map(|job| job.id).collect(), states })
}

/// What a job has printed if it failed outside of its tasks, and on which node.
async fn own_fault(site: &Site, id: &str) -> Result<Option<(Fault, String)>, Fault> {
    let (fault, console) = (JobFile::Fault.of(0), JobFile::Console.of(0));
    if site.client.size(id, &fault).await?.is_none() {
        return Ok(None);
    }
    let node = site.client.read(id, &fault, 0, FAULT_TAIL).await?;
    let from = site.client.size(id, &console).await?.unwrap_or(0).saturating_sub(FAULT_TAIL);
    let printed = site.client.read(id, &console, from, FAULT_TAIL).await?;
    Ok(job_fault(&String::from_utf8_lossy(&printed)).map(|fault| (fault, String::from_utf8_lossy(&node).trim().into())))
}

/// Adds why a job has ended, and whether it can have run any task.
async fn explain_end(site: &Site, id: &str, job: &mut JobObservation, now_ms: u64) -> Result<(), Fault> {
    let has_journal = job.offset > 0;
    if has_journal && job.cursor.ended {
        return Ok(());
    }
    let failure = site.client.diagnose(id, "failed").await?;
    job.reason = failure.as_deref().map(end_reason);
    if let Some((fault, node)) = own_fault(site, id).await? {
        (job.fault, job.node) = (Some(fault), node);
    }
    if has_journal {
        return Ok(());
    }
    job.claim = Claim::Revoked;
    match failure {
        _ if job.fault.is_some() => {}
        Some(words) if words.contains(KILLED) => {}
        Some(words) if words.starts_with(BATCH_SYSTEM_ERROR) => {
            (job.claim, job.started_ms) = (Claim::Runner, Some(now_ms))
        }
        words => {
            let words = words.unwrap_or("it has left no journal".into());
            job.fault =
                Some(Fault::new(FaultKind::JobsFail, format!("a job has ended before its runner began: {words}")));
        }
    }
    Ok(())
}

struct Poll<'a> {
    site: &'a Site,
    listing: Option<Listing>,
    journal_bytes: u64,
    now_ms: u64,
}

impl Poll<'_> {
    /// For how long the listings have given a job this state.
    async fn age(&self, id: &str, state: Option<&str>) -> Duration {
        let mut states = self.site.states.lock().await;
        if states.get(id).is_none_or(|(known, _)| known.as_deref() != state) {
            states.insert(id.into(), (state.map(String::from), Instant::now()));
        }
        states[id].1.elapsed()
    }

    async fn observe(&self, cursor: JobCursor) -> Result<JobObservation, Fault> {
        // A job with no id has never had its script, and cannot start.
        let Some(our_id) = cursor.id.clone() else {
            return Ok(JobObservation::new(cursor, SchedulerState::Ended, Claim::Revoked));
        };
        let id = self.site.arc_id(&our_id).await?;
        let state = self.listing.as_ref().map(|listing| listing.states.get(id).map(String::as_str));
        let age = if let Some(state) = state { self.age(id, state).await } else { Duration::ZERO };
        let scheduler = match state {
            None if cursor.ended => SchedulerState::Ended,
            None => SchedulerState::NotAsked,
            Some(None) if cursor.ended || age > LONGEST_OUTAGE => SchedulerState::Unlisted,
            Some(None) => SchedulerState::Suspended,
            Some(Some("KILLED" | "FAILED")) if !cursor.ended && age < KILL_LAG => SchedulerState::Alive,
            Some(Some(state)) if ENDED.contains(&state) => SchedulerState::Ended,
            Some(Some(_)) => SchedulerState::Alive,
        };
        let mut job = JobObservation::new(cursor, scheduler, Claim::Nobody);
        if let Some(state) = state.flatten().filter(|state| WAITING.contains(state)) {
            job.reason = Some(format!("ARC has it as {state}").into());
            return Ok(job);
        }
        let bytes = self.site.client.read(id, &JobFile::Journal.of(0), job.offset, self.journal_bytes).await?;
        job.more = bytes.len() as u64 == self.journal_bytes;
        let (entries, bytes_read) = journal::read(&bytes, job.cursor.ended);
        (job.entries, job.offset) = (entries, job.offset + bytes_read as u64);
        if job.offset > 0 || scheduler == SchedulerState::Unlisted {
            job.claim = Claim::Runner;
        } else if self.listing.as_ref().is_some_and(|listing| listing.running.contains(id)) {
            (job.claim, job.started_ms) = (Claim::Runner, Some(self.now_ms));
        }
        if scheduler == SchedulerState::Ended {
            explain_end(self.site, id, &mut job, self.now_ms).await?;
        }
        Ok(job)
    }
}

pub async fn poll(site: &Site, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault> {
    let mut without_journal = Vec::new();
    for id in cursors.iter().filter(|cursor| cursor.offset == 0).filter_map(|cursor| cursor.id.as_ref()) {
        without_journal.push(site.arc_id(id).await?);
    }
    let listing = if ask_scheduler { Some(list(site, &without_journal).await?) } else { None };
    let query = if ask_scheduler { Query::Answered } else { Query::NoAnswer };
    // A CE does not tell its time, so ours stands for that of its nodes.
    let now_ms = || (Time::of(SystemTime::now()).as_secs() * 1000.0) as u64;
    let journal_bytes = (JOURNAL_BUDGET / cursors.len().max(1)).max(LEAST_JOURNAL_BYTES) as u64;
    let poll = Poll { site, listing, journal_bytes, now_ms: now_ms() };
    let observations: Vec<_> = cursors.into_iter().map(|cursor| poll.observe(cursor)).collect();
    let jobs = stream::iter(observations).buffered(TRANSFERS_AT_ONCE).try_collect().await?;
    Ok(PollResult { site_now_ms: now_ms(), jobs, query })
}
