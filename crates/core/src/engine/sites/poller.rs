//! When a site is polled next: often while things happen or an end is near, and seldom while all is quiet.
//!
//! Reading journals costs a scheduler nothing, so only some polls also query it.

use crate::engine::pools::PoolParams;
use crate::time::{Span, Time};

/// While nothing happens, the time between polls grows to this share of how long it has been quiet.
const QUIET_SHARE: f64 = 0.1;
/// The longest time between polls while we wait for a job's answer.
const HURRIED_POLL: Span = Span::from_secs(2.0);
/// Polls are never further apart than this share of the time for which a step has run, unless they would then be closer than
/// the next two allow. So waiting for polls costs a short Sweep as little as a long one.
const SHARE_OF_AGE: f64 = 0.02;
const QUICKEST_POLL: Span = Span::from_secs(0.5);
/// A poll reads a file for each job, which must not become a burden on the frontend.
const POLL_GAP_PER_JOB: Span = Span::from_secs(0.002);
/// Urgent queries may come so many turns early. Later queries then wait longer, so the mean rate stays the same.
const EARLY_QUERIES: f64 = 2.0;

/// What the live jobs at a site ask of its next poll.
#[derive(Debug, Clone, Copy)]
pub struct PollNeed {
    /// Whether we wait for the answer of any job.
    pub hurry: bool,
    /// Whether we wait for the scheduler to confirm that a job has gone.
    pub awaits_scheduler: bool,
    /// Whether a job has stopped writing its journal.
    pub has_silent_job: bool,
    pub jobs: u32,
    /// For how long the youngest step with a job there has had jobs.
    pub youngest_step: Span,
    /// The time between the last poll and the nearest forecast end of a step.
    pub to_nearest_end: Span,
}

impl PollNeed {
    /// The need of a site with no job.
    pub const NONE: Self = Self {
        hurry: false,
        awaits_scheduler: false,
        has_silent_job: false,
        jobs: 0,
        youngest_step: Span::FOREVER,
        to_nearest_end: Span::FOREVER,
    };
}

#[derive(Debug)]
pub struct Poller {
    /// When the poll that is under way was sent.
    asked_at: Option<Time>,
    answered_at: Time,
    /// How long the last poll took, including its wait for the frontend.
    last_duration: Span,
    /// When a job was last submitted, sent a message, or seen to change.
    last_activity: Time,
    /// Whether the last poll left some journal unread.
    is_behind: bool,
    /// When the next query of the scheduler has its turn.
    query_at: Time,
}

impl Default for Poller {
    fn default() -> Self {
        Self {
            asked_at: None,
            answered_at: Time::LONG_AGO,
            last_duration: Span::ZERO,
            last_activity: Time::LONG_AGO,
            is_behind: false,
            query_at: Time::LONG_AGO,
        }
    }
}

impl Poller {
    pub fn is_polling(&self) -> bool {
        self.asked_at.is_some()
    }

    pub fn answered_at(&self) -> Time {
        self.answered_at
    }

    /// How long after the last answer the next poll is due. `pool` is `None` if the site's pool has been removed.
    pub fn interval(&self, pool: Option<&PoolParams>, need: PollNeed) -> Span {
        let Some(pool) = pool else { return HURRIED_POLL };
        if self.is_behind {
            return Span::ZERO;
        }
        let quiet = self.answered_at - self.last_activity;
        let adapted = (quiet * QUIET_SHARE).min(need.to_nearest_end / 3.0);
        let adapted = adapted.max(pool.capabilities.shortest_poll).min(pool.capabilities.longest_poll);
        let usual = pool.poll_interval.unwrap_or(adapted.min(Self::interval_by_age(pool, need)));
        if need.hurry { usual.min(HURRIED_POLL) } else { usual }
    }

    /// Only polls that need not query the scheduler come sooner for a young step.
    fn interval_by_age(pool: &PoolParams, need: PollNeed) -> Span {
        if !pool.capabilities.journal.is_live() {
            return Span::FOREVER;
        }
        let is_cheap = pool.capabilities.query_interval > Span::ZERO || !pool.capabilities.has_scheduler();
        let quickest = if is_cheap { QUICKEST_POLL } else { pool.capabilities.shortest_poll };
        (need.youngest_step * SHARE_OF_AGE).max(quickest).max(f64::from(need.jobs) * POLL_GAP_PER_JOB)
    }

    /// The time from one answer to the next, while polls are `interval` apart and none is behind.
    pub fn period(&self, pool: &PoolParams, need: PollNeed, interval: Span) -> Span {
        let shortest = pool.capabilities.shortest_poll;
        let by_age = if pool.poll_interval.is_none() { Self::interval_by_age(pool, need) } else { shortest };
        interval.max(shortest.min(by_age)) + self.last_duration
    }

    /// A poll is being sent. Returns whether it is to query the scheduler.
    pub fn start(&mut self, pool: Option<&PoolParams>, need: PollNeed, now: Time) -> bool {
        self.asked_at = Some(now);
        let Some(pool) = pool.filter(|pool| pool.capabilities.query_interval > Span::ZERO) else { return true };
        let interval = pool.poll_interval.unwrap_or(pool.capabilities.query_interval);
        let turns_early = if need.awaits_scheduler { EARLY_QUERIES } else { 0.0 };
        // A silent job may hold tasks, so one turn is kept for it.
        let turns_early = if need.has_silent_job { EARLY_QUERIES + 1.0 } else { turns_early };
        let is_due = now + turns_early * interval >= self.query_at;
        if is_due {
            self.query_at = self.query_at.max(now) + interval;
        }
        is_due
    }

    /// The poll has returned. Returns when it was sent.
    pub fn end(&mut self, now: Time) -> Time {
        let asked = self.asked_at.take().unwrap_or(now);
        self.last_duration = now - asked;
        self.answered_at = now;
        asked
    }

    pub fn set_behind(&mut self, is_behind: bool) {
        self.is_behind = is_behind;
    }

    pub fn note_activity(&mut self, now: Time) {
        self.last_activity = now;
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::{at, params, secs};

    #[test]
    fn polls_thin_out_in_quiet_times_and_thicken_near_an_end_or_for_an_answer() {
        let mut pool = params();
        pool.capabilities.shortest_poll = secs(1.0);
        pool.capabilities.longest_poll = secs(30.0);
        let interval = |quiet, hurry, to_nearest_end| {
            let mut poller = Poller::default();
            poller.note_activity(at(0.0));
            poller.end(at(quiet));
            poller.interval(Some(&pool), PollNeed { hurry, to_nearest_end, ..PollNeed::NONE }).as_secs()
        };
        assert_eq!([1.0, 100.0, 1000.0].map(|quiet| interval(quiet, false, Span::FOREVER)), [1.0, 10.0, 30.0]);
        assert_eq!([interval(1000.0, false, secs(12.0)), interval(1000.0, true, Span::FOREVER)], [4.0, 2.0]);
    }

    #[test]
    fn a_young_step_is_polled_sooner_unless_it_has_many_jobs_or_the_user_has_set_an_interval() {
        let mut pool = params();
        (pool.capabilities.shortest_poll, pool.capabilities.longest_poll) = (secs(2.0), secs(30.0));
        pool.capabilities.query_interval = secs(30.0);
        let interval = |pool: &PoolParams, age, jobs| {
            Poller::default()
                .interval(Some(pool), PollNeed { youngest_step: secs(age), jobs, ..PollNeed::NONE })
                .as_secs()
        };
        assert_eq!([5.0, 50.0, 9000.0].map(|age| interval(&pool, age, 10)), [0.5, 1.0, 2.0]);
        assert_eq!(interval(&pool, 5.0, 500), 1.0);
        assert_eq!(interval(&PoolParams { poll_interval: Some(secs(9.0)), ..pool }, 5.0, 10), 9.0);
    }

    #[test]
    fn a_scheduler_is_asked_twice_a_minute_however_urgent_it_is() {
        let mut pool = params();
        pool.capabilities.query_interval = secs(30.0);
        let queries = |awaits_scheduler| {
            let (mut poller, need) = (Poller::default(), PollNeed { hurry: true, awaits_scheduler, ..PollNeed::NONE });
            (0..100).step_by(2).filter(|now| poller.start(Some(&pool), need, at(f64::from(*now)))).collect::<Vec<_>>()
        };
        assert_eq!([queries(false), queries(true)], [vec![0, 30, 60, 90], vec![0, 2, 4, 30, 60, 90]]);
    }
}
