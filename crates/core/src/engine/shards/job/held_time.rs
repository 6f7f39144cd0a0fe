//! Works out for how long a job has had its CPUs, which is what a paid job is charged for.

use super::liveness::Listing;
use super::{CANCEL_GRACE, Job, JobState};
use crate::time::{Span, Time};

impl Job {
    pub fn has_launched(&self) -> bool {
        self.launched.is_some()
    }

    pub fn note_launch(&mut self, at: Time) {
        self.launched.get_or_insert(at);
    }

    /// The job's own times are lost, or cannot be believed. So it counts as having its CPUs from when we last saw it
    /// wait, until we see it end. `file_lag` is how long its start may have stayed hidden.
    pub fn distrust_times(&mut self, submitted: Time, file_lag: Span) {
        self.has_unknown_times = true;
        if self.is_queued() {
            self.note_launch(self.last_read.map_or(submitted, |read| (read - file_lag).max(submitted)));
        }
    }

    /// Whether the job has its CPUs, or may yet get them. One that is withdrawn in `setup` or `prepare` keeps them until the
    /// scheduler has removed it.
    pub fn may_hold_cpus(&self) -> bool {
        !self.is_finished() || (!self.has_begun() && self.is_live())
    }

    /// For how long polls have shown the job to be in its `setup` or `prepare`, which not every pool ends at the walltime.
    pub fn time_seen_preparing(&self) -> Span {
        let is_preparing = self.is_queued() && self.listing == Listing::Listed && !self.has_unknown_times;
        self.launched
            .zip(self.last_read)
            .filter(|_| is_preparing)
            .map_or(Span::ZERO, |(launched, read)| read - launched)
    }

    /// For how long the job has had its CPUs. We may learn of an end long after it, but a job that has no task waits for
    /// one only for as long as `linger`.
    pub fn time_held(&self, linger: Span, now: Time) -> Span {
        let Some(from) = self.launched.or(self.began()) else { return Span::ZERO };
        let until = match self.state {
            JobState::Finished { at, .. } if self.has_unknown_times => at,
            JobState::Finished { began: Some(_), at } => at.min(self.last_end + linger + CANCEL_GRACE),
            JobState::Finished { began: None, at } if !self.is_live() => {
                self.ended_at().or(self.last_read).unwrap_or(at)
            }
            _ => now,
        };
        (until - from).max(Span::ZERO)
    }
}
