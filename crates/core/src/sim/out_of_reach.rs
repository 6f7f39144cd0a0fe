//! Simulates jobs that share no files with their frontend, as HTCondor's do. They have no inbox, and their journals come
//! only at their ends.

use super::cluster::Status;
use super::runner::{Runners, millis};
use super::truth::AttemptObserver;
use crate::engine::{JobMessages, JobObservation, SchedulerState};
use crate::wire::call::{Claim, Take};
use crate::wire::inbox::JobMessage;
use crate::wire::journal::Entry;

/// Such a job can only be removed, which happens if it is cancelled or still queued.
pub fn send<W: AttemptObserver + Default>(runners: &mut Runners<W>, to_job: &JobMessages, now: f64) {
    let Some(job) = to_job.id.as_ref().and_then(|id| id.parse::<usize>().ok()) else { return };
    let is_queued = runners.cluster.jobs[job].status == Status::Queued;
    if to_job.take == Take::Job && (is_queued || to_job.messages.contains(&JobMessage::Cancel)) {
        runners.kill(job, now);
    }
}

/// Reduces the whole truth about a job to what the queue and the event log show. The journal comes back only if
/// the job ends by itself.
pub fn as_shown(whole: JobObservation, is_silent: bool, node: String, began: f64) -> JobObservation {
    let has_run = whole.claim == Claim::Runner;
    let has_journal = whole.cursor.offset > 0 || whole.entries.last() == Some(&Entry::Finish);
    let (scheduler, claim) = match whole.scheduler {
        SchedulerState::Ended if has_journal => return whole,
        SchedulerState::Ended => (SchedulerState::Ended, if has_run { Claim::Runner } else { Claim::Revoked }),
        _ if is_silent => (SchedulerState::Unlisted, Claim::Runner),
        _ => (SchedulerState::Alive, whole.claim),
    };
    JobObservation {
        started_ms: has_run.then_some(millis(began)),
        node,
        ..JobObservation::new(whole.cursor, scheduler, claim)
    }
}
