//! One submission in flight, from its intent until its files and its intent have been removed.

use std::sync::Arc;

use super::{Job, JobInShard};
use crate::engine::protocol::JobLog;
use crate::fault::{Fault, FaultKind};
use crate::model::{Sample, Transfer};
use crate::names::JobId;
use crate::record::{Attempt, Feed, Intent, KeptBytes, Outcome};
use crate::space::Plan;
use crate::time::{Span, Time};
use crate::wire::inbox::JobMessage;

/// A call for a shard that failed although its site is open is made again after this long.
const RETRY: Span = Span::from_secs(10.0);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ShardState {
    Submitting,
    /// The scheduler may or may not have the jobs: the answer was lost, or we have restarted. The tasks stay held.
    InDoubt,
    /// We are sealing the shard, and finding out which of its jobs the scheduler has.
    LookingUp,
    /// The jobs are being polled.
    Watched,
    /// The logs are being stored, and the files and the intent removed.
    Retiring,
}

#[derive(Debug)]
pub struct Shard {
    intent: Arc<Intent>,
    state: ShardState,
    jobs: Vec<Job>,
    /// How many feeds the shard has had.
    feeds: u32,
    /// The messages of a feed that is not in the store yet, each with its job's number.
    unstored_feed: Vec<(usize, JobMessage)>,
    /// The part of the time until the scheduler had the jobs that was due to the size of their files.
    staging_time: Span,
    /// The rest of the time until the scheduler had the jobs.
    submission_time: Span,
    /// How many outcomes have been read from the journals, and are not in the store yet.
    unstored_outcomes: usize,
    /// The outcomes whose artifacts are still at the site, apart from those being collected.
    uncollected: Vec<Outcome>,
    /// Set while artifacts are being collected: how large their extras are.
    collecting: Option<KeptBytes>,
    /// Why the last call for the shard failed, and when to try again.
    stuck: Option<(Fault, Time)>,
    /// Whether one of the jobs has left the queue without starting the runner.
    has_vanished_job: bool,
}

impl Shard {
    pub fn submitting(intent: Arc<Intent>) -> Self {
        let can_be_fed = intent.linger > Span::ZERO;
        Self {
            jobs: intent.packs.iter().map(|pack| Job::new(pack, can_be_fed, intent.at)).collect(),
            intent,
            state: ShardState::Submitting,
            feeds: 0,
            unstored_feed: Vec::new(),
            staging_time: Span::ZERO,
            submission_time: Span::ZERO,
            unstored_outcomes: 0,
            uncollected: Vec::new(),
            collecting: None,
            stuck: None,
            has_vanished_job: false,
        }
    }

    /// A shard as the store has it after a restart.
    pub fn restored(intent: Arc<Intent>, feeds: &[Feed]) -> Self {
        let mut shard = Self { state: ShardState::InDoubt, ..Self::submitting(intent) };
        for feed in feeds {
            shard.feeds = feed.number + 1;
            for (number, first_position, attempts) in &feed.packs {
                if let Some(job) = shard.jobs.get_mut(*number as usize)
                    && job.tasks().given_count() == *first_position
                {
                    job.give(attempts, feed.at);
                }
            }
        }
        for (job, pack) in shard.jobs.iter_mut().zip(&shard.intent.packs) {
            // A stored feed may never have been sent. Asking for its tasks back settles the matter either way.
            if job.tasks().given_count() > pack.len() as u32 {
                job.recall_from(pack.len() as u32);
            }
        }
        shard
    }

    pub fn intent(&self) -> &Arc<Intent> {
        &self.intent
    }

    pub fn state(&self) -> ShardState {
        self.state
    }

    pub fn is_watched(&self) -> bool {
        self.state == ShardState::Watched
    }

    // Jobs.

    pub fn job(&self, number: usize) -> JobInShard<'_> {
        JobInShard { shard: self, number, job: &self.jobs[number] }
    }

    pub fn job_mut(&mut self, number: usize) -> &mut Job {
        &mut self.jobs[number]
    }

    pub fn jobs(&self) -> impl Iterator<Item = JobInShard<'_>> {
        self.jobs.iter().enumerate().map(|(number, job)| JobInShard { shard: self, number, job })
    }

    pub fn jobs_mut(&mut self) -> impl Iterator<Item = &mut Job> {
        self.jobs.iter_mut()
    }

    /// The jobs that count against the pool's limits.
    pub fn live_jobs(&self) -> impl Iterator<Item = JobInShard<'_>> {
        self.jobs().filter(|it| it.job.is_live())
    }

    pub fn has_live_jobs(&self) -> bool {
        self.jobs.iter().any(Job::is_live)
    }

    /// How long the jobs have been waiting to start, without the time that the size of their files took.
    pub fn waited(&self, now: Time) -> Span {
        now - self.intent.asked - self.staging_time
    }

    /// What the start of a job at `began` shows of its pool's delay.
    pub fn delay_sample(&self, job: usize, began: Time) -> Sample {
        Sample {
            submitted: self.intent.at.as_secs(),
            n: self.intent.load_of(job),
            overhead: self.waited(began).max(Span::ZERO).as_secs(),
            submission: self.submission_time.as_secs(),
        }
    }

    /// Returns whether this is the shard's first job to leave the queue without starting.
    pub fn note_vanished_job(&mut self) -> bool {
        !std::mem::replace(&mut self.has_vanished_job, true)
    }

    // From submission to retirement.

    pub fn note_submission_time(&mut self, staging: Transfer, now: Time) {
        self.staging_time = Span::from_secs(staging.bulk_seconds());
        self.submission_time = self.waited(now);
    }

    /// Starts polling the jobs. One with no id is polled too, since its tasks are free only once we have won its claim.
    pub fn watch(&mut self, ids: Vec<Option<JobId>>) {
        self.state = ShardState::Watched;
        self.stuck = None;
        for (job, id) in self.jobs.iter_mut().zip(ids) {
            job.set_id(id);
        }
    }

    pub fn put_in_doubt(&mut self) {
        self.state = ShardState::InDoubt;
    }

    pub fn start_look_up(&mut self) {
        self.state = ShardState::LookingUp;
    }

    /// Returns the jobs whose logs are to be stored.
    pub fn start_retiring(&mut self) -> Vec<JobLog> {
        self.state = ShardState::Retiring;
        let with_logs = self.jobs().filter(|it| it.job.has_begun() || it.job.has_fault());
        with_logs.map(|it| JobLog { job: it.number as u32, cut_off: it.job.cut_off().to_vec() }).collect()
    }

    /// A look-up, a collection or the retirement has failed, and is to be tried again. After a fault that closes the site,
    /// that is as soon as the site is open again.
    pub fn call_failed(&mut self, fault: &Fault, now: Time) {
        self.state = if self.state == ShardState::LookingUp { ShardState::InDoubt } else { ShardState::Watched };
        let site_stays_open = !fault.closes_site() || fault.kind == FaultKind::SchedulerFailed;
        self.stuck = site_stays_open.then(|| (fault.clone(), now + RETRY));
    }

    /// Why the last call for the shard failed, although its site is open.
    pub fn stuck_on(&self) -> Option<&Fault> {
        self.stuck.as_ref().map(|(fault, _)| fault)
    }

    pub fn may_call(&self, now: Time) -> bool {
        self.stuck.as_ref().is_none_or(|(_, retry_at)| now >= *retry_at)
    }

    /// Stops following the jobs, because their site is abandoned. Returns the ids of those that may still be alive.
    pub fn disown_jobs(&mut self) -> Vec<JobId> {
        self.state = ShardState::Watched;
        self.jobs.iter_mut().filter_map(Job::disown).collect()
    }

    /// Whether nothing is left but to retire the shard.
    pub fn is_done(&self) -> bool {
        self.unstored_outcomes == 0 && self.unstored_feed.is_empty() && !self.has_live_jobs()
    }

    // Feeds.

    /// Whether a feed is being stored. A shard takes one feed at a time, so that feeds are stored in order.
    pub fn is_storing_feed(&self) -> bool {
        !self.unstored_feed.is_empty()
    }

    /// Gives a job more tasks, which are sent when their feed has been stored. Returns the position of the first.
    pub fn add_to_feed(&mut self, job: usize, attempts: &[Attempt], plan: &Plan, now: Time) -> u32 {
        let positions = self.jobs[job].give(attempts, now);
        for (position, attempt) in positions.clone().zip(attempts) {
            self.unstored_feed.push((job, JobMessage::Task { position, task: attempt.packed(plan) }));
        }
        positions.start
    }

    pub fn next_feed_number(&mut self) -> u32 {
        self.feeds += 1;
        self.feeds - 1
    }

    /// Only a feed that is in the store is sent, so a restart knows of every task that a job may have.
    pub fn feed_stored(&mut self) {
        for (job, message) in std::mem::take(&mut self.unstored_feed) {
            self.jobs[job].queue_message(message);
        }
    }

    // Outcomes.

    /// Counts an outcome that has been read from a journal. The shard stays until that outcome is in the store.
    pub fn expect_outcome(&mut self) {
        self.unstored_outcomes += 1;
    }

    pub(super) fn outcome_stored(&mut self) {
        self.unstored_outcomes -= 1;
    }

    pub(super) fn waits_only_for_outcomes(&self) -> bool {
        self.unstored_outcomes > 0 && !self.has_live_jobs()
    }

    pub fn uncollected(&self) -> &[Outcome] {
        &self.uncollected
    }

    pub(super) fn await_collection(&mut self, outcome: Outcome) {
        self.uncollected.push(outcome);
    }

    /// Whether artifacts wait at the site, and no collection is under way.
    pub fn needs_collecting(&self) -> bool {
        !self.uncollected.is_empty() && self.collecting.is_none()
    }

    pub fn take_uncollected(&mut self, most: usize) -> Vec<Outcome> {
        self.uncollected.drain(..self.uncollected.len().min(most)).collect()
    }

    pub fn start_collecting(&mut self, outcomes: &[Outcome]) {
        self.collecting = Some(KeptBytes::of(outcomes));
    }

    pub(super) fn extras_being_collected(&self) -> Option<KeptBytes> {
        self.collecting
    }

    /// A collection has returned. The outcomes whose artifacts are `left` at the site go first in the next.
    pub fn end_collecting(&mut self, left: Vec<Outcome>) {
        self.uncollected.splice(..0, left);
        self.collecting = None;
        self.stuck = None;
    }
}
