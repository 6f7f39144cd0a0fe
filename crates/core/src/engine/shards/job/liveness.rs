//! Works out from a job's polls whether it is alive. A journal that stands still and a scheduler that omits a job each
//! prove nothing alone.

use super::{Job, JobState};
use crate::engine::pools::{Capabilities, Journal};
use crate::engine::protocol::{JobObservation, SchedulerState};
use crate::time::{Span, Time};
use crate::wire::call::Claim;
use crate::wire::journal::{End, Ending, Entry, HEARTBEAT_SECONDS, heartbeat_interval};

/// A runner whose journal stands still for this long is taken to hang.
const HUNG_AFTER: Span = Span::from_secs(15.0 * HEARTBEAT_SECONDS as f64);
/// A job that the scheduler no longer lists, and whose journal stands still for this long, is taken to have ended.
const ENDED_AFTER: Span = Span::from_secs(3.0 * HEARTBEAT_SECONDS as f64);

/// After so many missed heartbeats, it is worth asking the scheduler before its turn.
const MISSED_BEATS: f64 = 3.0;

/// The longest that the ends of attempts wait for the scheduler to say why it has ended their job.
const EXPLANATION_WAIT: Span = Span::from_secs(40.0);

/// What the scheduler says of a job.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Listing {
    Listed,
    /// The job does no work that we can count on, and has not ended.
    Suspended,
    /// The scheduler has not mentioned the job in so many polls in a row.
    Missing {
        polls: u32,
    },
    /// The scheduler has said, first at this time, that the job has ended.
    Ended {
        at: Time,
    },
}

/// What to conclude of an unfinished job after a poll.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Liveness {
    /// The job may be alive, or we are already taking it back.
    Unchanged,
    /// The scheduler does not have the job, and its runner has not claimed it.
    NeverStarted,
    /// The job has ended, and its journal will say no more.
    Ended,
    /// The runner has claimed the job, and shows no sign of life.
    Hung,
}

impl Job {
    /// When the scheduler first said that the job had ended.
    pub fn ended_at(&self) -> Option<Time> {
        match self.listing {
            Listing::Ended { at } => Some(at),
            Listing::Listed | Listing::Suspended | Listing::Missing { .. } => None,
        }
    }

    /// Whether the scheduler no longer has the job, or never had it. One listing without the job is not enough.
    fn has_left_scheduler(&self) -> bool {
        self.id.is_none() || matches!(self.listing, Listing::Ended { .. } | Listing::Missing { polls: 2.. })
    }

    pub fn is_suspended(&self) -> bool {
        self.listing == Listing::Suspended
    }

    /// If the job's machine is cut off, what the scheduler says of that, and how the user can give the machine up.
    pub fn why_unreachable(&self) -> Option<&str> {
        self.why_unreachable.as_deref()
    }

    /// Whether the job has probably left the scheduler, and only a query can confirm that.
    pub fn awaits_scheduler(&self) -> bool {
        let is_probably_gone = self.removal_asked.is_some()
            || self.held_entries.is_some()
            || matches!(self.listing, Listing::Missing { .. });
        is_probably_gone && !self.has_left_scheduler()
    }

    /// Whether a running job has missed a few heartbeats. The scheduler may know that it has been killed.
    pub fn has_fallen_silent(&self) -> bool {
        let (JobState::Running { began }, Some(heard), Some(read)) = (self.state, self.last_heard, self.last_read)
        else {
            return false;
        };
        let beat = Span::from_secs(heartbeat_interval((read - began).as_secs()));
        self.listing == Listing::Listed && read - heard > MISSED_BEATS * beat
    }

    /// Takes a job to have ended whose runner had finished by an earlier poll. It is not worth a query, since the job ends
    /// with its runner.
    pub fn presume_ended(&mut self, now: Time) {
        let runner_has_finished = matches!(self.state, JobState::Finished { began: Some(_), .. });
        if runner_has_finished && self.listing == Listing::Listed && self.removal_asked.is_none() {
            self.listing = Listing::Ended { at: now };
        }
    }

    /// Whether the job counts against its pool's limits.
    pub fn is_live(&self) -> bool {
        !self.is_finished() || !self.has_left_scheduler()
    }

    pub fn journal_offset(&self) -> u64 {
        self.journal_offset
    }

    /// When the journal was last read to its end. Nothing is known of the job after that time.
    pub fn last_read(&self) -> Option<Time> {
        self.last_read
    }

    /// Whether we wait for an answer from the job, so that it should be polled soon.
    pub fn awaits_answer(&self) -> bool {
        let is_ending = self.ended_at().is_some() || self.held_entries.is_some();
        self.is_cancelled()
            || self.tasks.recalled_count() + self.moving_count() > 0
            || (is_ending && !self.is_finished())
    }

    /// Whether an attempt was cut off by a signal to its job, which neither we nor the runner know the reason for.
    pub fn is_unexplained(&self, end: &End) -> bool {
        end.ending == Ending::Interrupted && end.problem.is_empty() && !self.has_killed(end.task)
    }

    /// Takes the `new` entries of the journal, and returns those that can be judged now. From an unexplained end on, entries
    /// are held until the scheduler has spoken: after a preemption no task is to blame, and after a lack of memory one is.
    pub fn entries_to_read(&mut self, new: Vec<Entry>, now: Time) -> Vec<Entry> {
        let (mut entries, since) = self.held_entries.take().unwrap_or((Vec::new(), now));
        entries.extend(new);
        let will_hear_more = self.end_reason.is_none() && !self.has_left_scheduler() && now - since < EXPLANATION_WAIT;
        let is_unexplained = |entry: &Entry| matches!(entry, Entry::End(end) if self.is_unexplained(end));
        if will_hear_more && let Some(first) = entries.iter().position(is_unexplained) {
            self.held_entries = Some((entries.split_off(first), since));
            self.stop_feeding();
        }
        entries
    }

    /// Notes what the scheduler has said, and how far the journal has been read. The caller reads the entries.
    pub fn note_poll(&mut self, seen: &JobObservation, journal: Journal, now: Time) {
        let missed_polls = if let Listing::Missing { polls } = self.listing { polls } else { 0 };
        // Without a live journal, the scheduler's word is the only sign of life. Silence counts from when that stops.
        let scheduler_vouches = match seen.scheduler {
            SchedulerState::Alive => seen.started_ms.is_some(),
            SchedulerState::Unlisted => missed_polls == 0,
            SchedulerState::Suspended | SchedulerState::CutOff | SchedulerState::Ended | SchedulerState::NotAsked => {
                false
            }
        };
        let has_written = seen.offset > self.journal_offset || seen.more;
        if has_written
            || matches!(seen.scheduler, SchedulerState::Suspended | SchedulerState::CutOff)
            || (!journal.is_live() && scheduler_vouches)
            || (seen.claim == Claim::Runner && self.last_heard.is_none())
        {
            self.last_heard = Some(now);
        }
        if seen.scheduler != SchedulerState::NotAsked {
            let reason = seen.reason.as_ref().filter(|_| seen.scheduler == SchedulerState::CutOff);
            self.why_unreachable = reason.map(|reason| reason.words.clone());
        }
        self.journal_offset = seen.offset;
        if !seen.more {
            self.last_read = Some(now);
        }
        self.listing = match (self.listing, seen.scheduler) {
            (Listing::Ended { at }, _) => Listing::Ended { at },
            (_, SchedulerState::Ended) => Listing::Ended { at: now },
            (_, SchedulerState::Unlisted) => Listing::Missing { polls: missed_polls + 1 },
            (_, SchedulerState::Alive) => Listing::Listed,
            (_, SchedulerState::Suspended | SchedulerState::CutOff) => Listing::Suspended,
            (Listing::Suspended, SchedulerState::NotAsked) if has_written => Listing::Listed,
            (listing, SchedulerState::NotAsked) => listing,
        };
    }

    /// Judges an unfinished job once a poll's entries have been read. `asked` is when that poll was sent: an answer that was
    /// long on its way shows nothing of the time since.
    pub fn check_liveness(&mut self, seen: &JobObservation, pool: Capabilities, asked: Time, now: Time) -> Liveness {
        let ended_at = self.ended_at();
        if ended_at.is_some() {
            self.stop_feeding();
        }
        // A job without a live journal cannot hear that it is cancelled, and runs until the scheduler is asked to remove it.
        if !pool.journal.is_live() && self.is_cancelled() && self.removal_asked.is_none() && ended_at.is_none() {
            self.last_heard = Some(now);
        }
        let patience = match pool.journal {
            // A cancelled job is not given the whole lease, or its Sweep's deletion would wait that long.
            Journal::AtExit { lease } if !self.is_cancelled() => lease,
            _ => ENDED_AFTER,
        };
        let silence = self.last_heard.map_or(Span::FOREVER, |heard| asked - heard);
        let has_vanished = self.has_left_scheduler() && ended_at.is_none() && silence > patience + pool.file_lag;
        let is_read_to_the_end =
            seen.cursor.ended && !seen.more && ended_at.is_some_and(|ended| asked - ended >= pool.file_lag);
        match seen.claim {
            Claim::Nobody | Claim::Emptied if self.has_left_scheduler() && !self.is_withdrawn() => {
                Liveness::NeverStarted
            }
            Claim::Nobody | Claim::Emptied | Claim::Revoked => Liveness::Unchanged,
            Claim::Runner | Claim::PackMissing if is_read_to_the_end || has_vanished => Liveness::Ended,
            Claim::Runner if silence <= HUNG_AFTER.max(patience) => Liveness::Unchanged,
            // Only the scheduler can say that a silent job is not merely suspended.
            Claim::Runner if seen.scheduler == SchedulerState::NotAsked => Liveness::Unchanged,
            Claim::Runner | Claim::PackMissing => Liveness::Hung,
        }
    }
}
