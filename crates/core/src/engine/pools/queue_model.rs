//! What is known of how a pool's queue treats our jobs.

use super::Usage;
use crate::model::{Learner, Line, Sample, Speed, Transfer};
use crate::time::{Span, Time};

/// A wait that ended without a start. If it were not remembered, a pool whose jobs we took back would look idle and fast.
#[derive(Debug, Clone, Copy)]
struct Stall {
    waited: Span,
    noted_at: Time,
}

/// More jobs than one shard takes, which go as several shards one after another.
#[derive(Debug, Clone, Copy)]
struct Burst {
    /// When the jobs were first wanted.
    since: Time,
    jobs_left: usize,
}

/// Orders our jobs as they were submitted: by the time of their shard, and then by their number in it.
pub type QueuePosition = (Time, usize);

#[derive(Debug)]
pub struct QueueModel {
    learner: Learner,
    is_unsaved: bool,
    is_saving: bool,
    stall: Option<Stall>,
    /// Whether a job has been cut off since one last began. The site may then be in trouble.
    has_lost_a_job: bool,
    /// The times at which jobs were withdrawn for their `waitTimeout`, since a job last began within it.
    timeouts: Vec<Time>,
    /// The last job, in the order of submission, that has begun.
    latest_begun: QueuePosition,
    burst: Option<Burst>,
    /// Whether a submission has been answered since the burst was last checked.
    just_submitted: bool,
    /// The present time from the answer to one poll to that of the next. `None` while the pool is not being polled.
    poll_period: Option<Span>,
    /// What the scheduler has last said of why a job waits.
    wait_reason: Option<String>,
}

impl QueueModel {
    pub(super) fn new(learner: Learner) -> Self {
        Self {
            learner,
            is_unsaved: false,
            is_saving: false,
            stall: None,
            has_lost_a_job: false,
            timeouts: Vec::new(),
            latest_begun: (Time::LONG_AGO, 0),
            burst: None,
            just_submitted: false,
            poll_period: None,
            wait_reason: None,
        }
    }

    pub fn learner(&self) -> &Learner {
        &self.learner
    }

    /// The interquartile range of the delays around the model.
    pub fn spread(&self) -> Span {
        Span::from_secs(self.learner.iqr)
    }

    /// How many CPUs we had when further jobs of ours stopped starting.
    pub fn width(&self) -> Option<u32> {
        self.learner.width
    }

    /// Starts learning anew if the user has given other figures to start from.
    pub(super) fn set_prior(&mut self, prior: Line) {
        if prior != self.learner.prior {
            self.learner = Learner { speed: self.learner.speed, ..Learner::new(prior) };
        }
    }

    /// Drops the delays that have been measured so far, for a calibration.
    pub fn forget_samples(&mut self, now: Time) {
        self.learner.forget_before(now.as_secs());
    }

    pub(super) fn start_saving(&mut self) -> Option<Learner> {
        if !self.is_unsaved || self.is_saving {
            return None;
        }
        self.is_unsaved = false;
        self.is_saving = true;
        Some(self.learner.clone())
    }

    pub(super) fn saved(&mut self) {
        self.is_saving = false;
    }

    pub fn note_speed(&mut self, speed: Speed) {
        if self.learner.speed.is_none_or(|known| known.is_outdated_by(speed)) {
            self.learner.speed = Some(speed);
            self.is_unsaved = true;
        }
    }

    pub fn note_staging(&mut self, staging: Transfer) {
        self.learner.record_transfer(staging);
    }

    /// Learns from the start of a job. `wait_timeout` is that of the job's step.
    pub fn note_job_began(&mut self, position: QueuePosition, delay: Sample, wait_timeout: Option<Span>) {
        let (submitted, _) = position;
        if self.stall.is_some_and(|stall| stall.noted_at <= submitted) {
            self.stall = None;
        }
        self.has_lost_a_job = false;
        self.learner.learn(delay);
        self.is_unsaved = true;
        if wait_timeout.is_some_and(|timeout| Span::from_secs(delay.overhead) < timeout) {
            self.timeouts.clear();
        }
        if self.latest_begun < position {
            self.latest_begun = position;
        }
    }

    pub fn note_lost_job(&mut self) {
        self.has_lost_a_job = true;
    }

    pub fn has_lost_a_job(&self) -> bool {
        self.has_lost_a_job
    }

    /// Whether a job that was submitted after the one at `position` has begun.
    pub fn has_overtaken(&self, position: QueuePosition) -> bool {
        self.latest_begun > position
    }

    /// Learns from the jobs that are still waiting, before each placement.
    pub fn note_usage(&mut self, usage: &Usage, now: Time) {
        let known = self.learner.width;
        let width = if !usage.has_overdue_job() {
            known.filter(|width| *width >= usage.running_cpus)
        } else if usage.running_cpus == 0 {
            self.note_stall(usage.longest_overdue, now);
            known
        } else if usage.steps > 1 {
            // CPUs that one step has given up for another may go to other users. That must not make it give up more.
            known.max(Some(usage.running_cpus))
        } else {
            Some(usage.running_cpus)
        };
        self.learner.width = width;
        self.is_unsaved |= width != known;
        if usage.cpus == usage.running_cpus {
            self.wait_reason = None;
        }
        if self.burst.is_some() && usage.submissions == 0 {
            // If the rest of the burst were still wanted, the placement after its last shard would have sent it.
            if !self.just_submitted {
                self.burst = None;
            }
            self.just_submitted = false;
        }
    }

    pub fn note_stall(&mut self, waited: Span, now: Time) {
        self.stall = Some(Stall { waited, noted_at: now });
    }

    pub(super) fn forget_stall(&mut self) {
        self.stall = None;
    }

    /// How long the queue has lately stood still. A stall counts as evidence for four times as long as it lasted.
    pub fn stalled_for(&self, now: Time) -> Option<Span> {
        self.stall.filter(|stall| now < stall.noted_at + 4.0 * stall.waited).map(|stall| stall.waited)
    }

    /// How long a job that was `submitted` then may wait. The timeout doubles each time that it is reached in a row, or one
    /// that is shorter than the pool's delay would let no job start.
    pub fn stretched_timeout(&self, wait_timeout: Span, submitted: Time) -> Span {
        wait_timeout * 2_f64.powi(self.timeouts.iter().filter(|at| **at <= submitted).count() as i32)
    }

    /// A job that was `submitted` then has reached its timeout. Jobs that waited together count once.
    pub fn note_timeout(&mut self, submitted: Time, now: Time) {
        if self.timeouts.last().is_none_or(|last| *last <= submitted) {
            self.timeouts.push(now);
        }
    }

    /// For how long the jobs of the present burst have been wanted.
    pub fn burst_age(&self, now: Time) -> Span {
        self.burst.map_or(Span::ZERO, |burst| now - burst.since)
    }

    /// A shard of `jobs` is being submitted, and `more` jobs are wanted after it. Returns when its jobs were first wanted.
    pub fn note_shard(&mut self, jobs: usize, more: usize, now: Time) -> Time {
        let Burst { since, jobs_left } = self.burst.unwrap_or(Burst { since: now, jobs_left: jobs + more });
        let jobs_left = jobs_left.saturating_sub(jobs).min(more);
        self.burst = (jobs_left > 0).then_some(Burst { since, jobs_left });
        since
    }

    pub fn note_submitted(&mut self, staging: Transfer) {
        self.note_staging(staging);
        self.just_submitted = true;
    }

    pub fn poll_period(&self) -> Option<Span> {
        self.poll_period
    }

    pub fn set_poll_period(&mut self, period: Option<Span>) {
        self.poll_period = period;
    }

    pub fn wait_reason(&self) -> Option<&str> {
        self.wait_reason.as_deref()
    }

    pub fn set_wait_reason(&mut self, words: String) {
        self.wait_reason = Some(words);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::{at, secs};

    fn model() -> QueueModel {
        QueueModel::new(Learner::default())
    }

    #[test]
    fn a_queue_that_stood_still_is_remembered_for_a_while_or_until_a_later_job_starts() {
        let mut queue = model();
        queue.note_usage(&Usage { longest_overdue: secs(100.0), ..Usage::default() }, at(100.0));
        assert_eq!([499.0, 500.0].map(|now| queue.stalled_for(at(now))), [Some(secs(100.0)), None]);
        queue.note_job_began((at(101.0), 0), Sample { submitted: 101.0, n: 1, overhead: 1.0, submission: 0.0 }, None);
        assert_eq!(queue.stalled_for(at(102.0)), None);
    }

    #[test]
    fn the_width_is_what_we_held_when_jobs_stopped_starting_until_we_get_more() {
        let mut queue = model();
        queue.note_usage(&Usage { longest_overdue: secs(60.0), running_cpus: 40, ..Usage::default() }, at(0.0));
        queue.note_usage(&Usage { running_cpus: 10, ..Usage::default() }, at(1.0));
        assert_eq!(queue.start_saving().unwrap().width, Some(40));
        queue.note_usage(&Usage { running_cpus: 41, ..Usage::default() }, at(2.0));
        assert_eq!((queue.width(), queue.start_saving()), (None, None));
    }

    #[test]
    fn a_wait_timeout_doubles_once_for_jobs_that_waited_together() {
        let mut queue = model();
        queue.note_timeout(at(0.0), at(10.0));
        queue.note_timeout(at(1.0), at(11.0));
        assert_eq!(
            [5.0, 12.0].map(|submitted| queue.stretched_timeout(secs(10.0), at(submitted))),
            [secs(10.0), secs(20.0)]
        );
    }

    #[test]
    fn the_shards_of_a_burst_count_their_wait_from_its_start() {
        let mut queue = model();
        let asked = [(8, 12, 0.0), (8, 4, 5.0), (4, 0, 9.0), (1, 0, 30.0)]
            .map(|(jobs, more, now)| queue.note_shard(jobs, more, at(now)));
        assert_eq!(asked, [0.0, 0.0, 0.0, 30.0].map(at));
    }
}
