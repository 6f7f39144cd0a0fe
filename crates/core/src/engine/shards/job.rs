//! One job in flight.
//!
//! Three things about a job change independently, and each is an enum: how far its runner has got ([`JobState`]), what its
//! scheduler says ([`Listing`]), and what we have asked of it ([`JobRequest`]). A scheduler can report an end before the
//! journal shows it, and a journal can finish while the scheduler still lists the job.

mod held_time;
mod liveness;

use std::collections::BTreeSet;
use std::ops::Range;

use liveness::Listing;
pub use liveness::Liveness;

use super::job_tasks::JobTasks;
use crate::engine::protocol::{Cause, SchedulerReason};
use crate::model::{PaceLog, Sample};
use crate::names::JobId;
use crate::reason::JobReason;
use crate::record::Attempt;
use crate::space::TaskKey;
use crate::time::{Span, Time};
use crate::wire::call::Take;
use crate::wire::inbox::JobMessage;
use crate::wire::journal::Entry;

/// A runner gets this long to end its tasks and its journal before the scheduler is asked to kill it.
const CANCEL_GRACE: Span = Span::from_secs(15.0);
/// A job whose runner has finished gets this long to leave the scheduler. A removal is repeated at the same interval.
const EXIT_GRACE: Span = Span::from_secs(60.0);

/// How far a job's runner has got.
#[derive(Debug, Clone, Copy, PartialEq)]
enum JobState {
    Queued,
    Running {
        began: Time,
    },
    /// No task of the job runs, and none can start. `began` is `None` if the runner never started.
    Finished {
        began: Option<Time>,
        at: Time,
    },
}

/// What we have asked of a job. A request only ever moves down this list.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum JobRequest {
    /// Run your tasks, and wait for more.
    Open,
    /// Run the tasks that you have, and then end.
    Closed(JobReason),
    /// Start no more tasks, and end when the running ones have.
    Withdrawn(JobReason),
    /// Kill the running tasks, and end.
    Cancelled(JobReason),
}

/// Whether the scheduler is to kill a job that has not finished.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kill {
    No,
    AfterGrace { since: Time },
    AtOnce,
}

#[derive(Debug)]
pub struct Job {
    id: Option<JobId>,
    state: JobState,
    listing: Listing,
    request: JobRequest,
    tasks: JobTasks,
    /// When the job got its CPUs, if it is paid for and we have learnt that.
    launched: Option<Time>,
    /// Whether the job's journal is gone, or has given a time that cannot be right.
    has_unknown_times: bool,
    /// When the job last began, ended a task, or was given one.
    last_active: Time,
    /// When the job began or its latest task ended, by its journal.
    last_end: Time,
    /// Whether an edit has dropped some of the tasks that the job holds.
    is_outdated: bool,

    /// Whether we want the tasks of the job's pack back, while the job keeps its place in the queue.
    pack_recalled: bool,
    /// The most that a delivered message has claimed back.
    claimed: Take,
    /// The messages that have not been delivered yet.
    outbox: Vec<JobMessage>,
    /// The positions of the tasks that we have asked the runner to kill.
    killed: BTreeSet<u32>,
    /// Those of them that are to start again somewhere quicker.
    moved: BTreeSet<u32>,
    kill: Kill,
    /// When we last asked the scheduler to remove the job.
    removal_asked: Option<Time>,

    /// How many bytes of the journal we have.
    journal_offset: u64,
    /// When the journal was last read to its end.
    last_read: Option<Time>,
    /// When the job last showed a sign of life.
    last_heard: Option<Time>,
    why_unreachable: Option<String>,
    journal_is_damaged: bool,
    /// The entries that wait for the scheduler to say why the job is ending, and since when.
    held_entries: Option<(Vec<Entry>, Time)>,

    /// Empty until the job has begun.
    node: String,
    /// The digest of the image that the job runs, and whether a registry can be asked for it by that.
    image: Option<(String, bool)>,
    /// How many tasks the job runs at once, once its journal has said so.
    slots: Option<u32>,
    /// The CPUs that the scheduler has given the job, if its journal has said so.
    given_cpus: Option<u32>,
    /// For how long the job has been suspended in all.
    paused: Span,
    pace: PaceLog,
    /// What the job's start has shown of its pool's delay.
    delay: Option<Sample>,
    /// The scheduler's first words on why the job ended.
    end_reason: Option<SchedulerReason>,
    /// The attempts that were running when the job ended without a word.
    cut_off: Vec<Attempt>,
    has_lost_an_attempt: bool,
    /// Whether the job has had a fault of its own. That counts against its pool only once.
    has_fault: bool,
}

impl Job {
    pub(super) fn new(pack: &[Attempt], can_be_fed: bool, now: Time) -> Self {
        let mut tasks = JobTasks::default();
        tasks.give(pack, now);
        Self {
            id: None,
            state: JobState::Queued,
            listing: Listing::Listed,
            request: if can_be_fed { JobRequest::Open } else { JobRequest::Closed(JobReason::PackIsFixed) },
            tasks,
            launched: None,
            has_unknown_times: false,
            last_active: now,
            last_end: now,
            is_outdated: false,
            pack_recalled: false,
            claimed: Take::Nothing,
            outbox: Vec::new(),
            killed: BTreeSet::new(),
            moved: BTreeSet::new(),
            kill: Kill::No,
            removal_asked: None,
            journal_offset: 0,
            last_read: None,
            last_heard: None,
            why_unreachable: None,
            journal_is_damaged: false,
            held_entries: None,
            node: String::new(),
            image: None,
            slots: None,
            given_cpus: None,
            paused: Span::ZERO,
            pace: PaceLog::default(),
            delay: None,
            end_reason: None,
            cut_off: Vec::new(),
            has_lost_an_attempt: false,
            has_fault: false,
        }
    }

    pub fn id(&self) -> Option<&JobId> {
        self.id.as_ref()
    }

    pub(super) fn set_id(&mut self, id: Option<JobId>) {
        self.id = id;
    }

    /// Stops following the job, and returns its id if it may still be alive.
    pub(super) fn disown(&mut self) -> Option<JobId> {
        self.id.take().filter(|_| self.ended_at().is_none())
    }

    // How far the job has got.

    pub fn is_queued(&self) -> bool {
        self.state == JobState::Queued
    }

    pub fn began(&self) -> Option<Time> {
        match self.state {
            JobState::Queued => None,
            JobState::Running { began } => Some(began),
            JobState::Finished { began, .. } => began,
        }
    }

    pub fn has_begun(&self) -> bool {
        self.began().is_some()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.state, JobState::Finished { .. })
    }

    /// The runner of a queued job has started.
    pub fn begin(&mut self, began: Time, now: Time) {
        self.state = JobState::Running { began };
        self.last_end = began;
        self.last_active = now;
    }

    /// The job runs no task, and never will.
    pub fn finish(&mut self, now: Time) {
        if !self.is_finished() {
            self.state = JobState::Finished { began: self.began(), at: now };
        }
    }

    pub fn note_task_end(&mut self, at: Time) {
        self.last_end = self.last_end.max(at);
    }

    // Its tasks.

    pub fn tasks(&self) -> &JobTasks {
        &self.tasks
    }

    pub fn last_active(&self) -> Time {
        self.last_active
    }

    pub(super) fn give(&mut self, attempts: &[Attempt], now: Time) -> Range<u32> {
        self.last_active = now;
        self.tasks.give(attempts, now)
    }

    /// Marks the task at `position` as running, and returns the tasks that this starts. Tasks start in order, so all before
    /// it have started too, even if their lines in the journal were damaged.
    pub fn start_through(&mut self, position: u32, slots: u32, at: Time) -> Vec<TaskKey> {
        let mut started = Vec::new();
        for position in self.tasks.take_unstarted(0..position.saturating_add(1)) {
            self.tasks.start(position, slots, at);
            started.push(self.tasks.attempt(position).task);
        }
        started
    }

    /// Returns when the task started, or `None` if it was not running.
    pub fn end_task(&mut self, position: u32, now: Time) -> Option<Time> {
        let started = self.tasks.end(position)?;
        self.last_active = now;
        Some(started)
    }

    /// Removes and returns the unstarted tasks at these positions, which the job is known never to start. A range up to
    /// `u32::MAX` also means that the job takes no more tasks.
    pub fn give_back(&mut self, positions: Range<u32>) -> Vec<TaskKey> {
        if positions.end == u32::MAX {
            self.stop_feeding();
        }
        self.tasks.take_unstarted(positions).into_iter().map(|position| self.tasks.attempt(position).task).collect()
    }

    pub fn is_outdated(&self) -> bool {
        self.is_outdated
    }

    /// Notes whether the job holds any task that an edit has dropped.
    pub fn check_tasks(&mut self, is_dropped: impl Fn(TaskKey) -> bool) {
        self.is_outdated = self.tasks.held().any(|(_, task)| is_dropped(task));
    }

    // What we ask of it.

    /// Whether the job can be given more tasks.
    pub fn is_open(&self) -> bool {
        self.request == JobRequest::Open
    }

    /// Whether the job is to start no more tasks. That is also true of a cancelled job.
    pub fn is_withdrawn(&self) -> bool {
        matches!(self.request, JobRequest::Withdrawn(_) | JobRequest::Cancelled(_))
    }

    pub fn is_cancelled(&self) -> bool {
        matches!(self.request, JobRequest::Cancelled(_))
    }

    /// Why the job is not open.
    pub fn reason(&self) -> Option<JobReason> {
        match self.request {
            JobRequest::Open => None,
            JobRequest::Closed(reason) | JobRequest::Withdrawn(reason) | JobRequest::Cancelled(reason) => Some(reason),
        }
    }

    /// Closes a job that is ending by itself, and so needs no message.
    fn stop_feeding(&mut self) {
        if self.is_open() {
            self.request = JobRequest::Closed(JobReason::Ended);
        }
    }

    /// Has the job end when it has run the tasks that it has. A job that has not begun and has no task is withdrawn.
    pub fn close(&mut self, reason: JobReason) {
        if !self.has_begun() && self.tasks.waiting_count() == 0 {
            self.withdraw(reason);
        } else if self.is_open() {
            self.request = JobRequest::Closed(reason);
            self.outbox.push(JobMessage::Skip(self.tasks.given_count()..u32::MAX));
        }
    }

    /// Has the job start no more tasks. They stay held until we have won the job's claim, or its runner has given them back.
    pub fn withdraw(&mut self, reason: JobReason) {
        if !self.is_withdrawn() {
            self.request = JobRequest::Withdrawn(reason);
            self.tasks.recall_from(0);
            self.outbox.push(JobMessage::Skip(0..u32::MAX));
        }
    }

    /// Has the runner kill its tasks and end. If it does not, the scheduler is asked to kill it.
    pub fn cancel(&mut self, reason: JobReason, now: Time) {
        self.withdraw(reason);
        if !self.is_cancelled() {
            self.request = JobRequest::Cancelled(reason);
            self.outbox.push(JobMessage::Cancel);
        }
        self.kill_after_grace(now);
    }

    /// Asks back the last `count` waiting tasks. A job that has not begun gives back all of its tasks, and keeps its place
    /// in the queue only if it can be fed.
    pub fn recall(&mut self, count: u64) {
        let keep = if self.has_begun() {
            self.tasks.waiting_count().saturating_sub(count)
        } else if self.is_open() {
            self.pack_recalled = true;
            0
        } else {
            return self.withdraw(JobReason::TasksMoved);
        };
        if let Some(position) = self.tasks.waiting_position(keep as usize) {
            self.recall_from(position);
        }
    }

    pub(super) fn recall_from(&mut self, position: u32) {
        self.tasks.recall_from(position);
        self.outbox.push(JobMessage::Skip(position..self.tasks.given_count()));
    }

    /// Has the runner kill those of its running tasks that `which` picks.
    pub fn kill_tasks(&mut self, which: impl Fn(TaskKey) -> bool) {
        self.end_tasks(which, JobMessage::Kill);
    }

    /// Has the runner stop those of its running tasks early that `which` picks.
    pub fn prune_tasks(&mut self, which: impl Fn(TaskKey) -> bool) {
        self.end_tasks(which, JobMessage::Prune);
    }

    fn end_tasks(&mut self, which: impl Fn(TaskKey) -> bool, message: fn(u32) -> JobMessage) {
        for (position, _) in self.tasks.running() {
            if which(self.tasks.attempt(position).task) && self.killed.insert(position) {
                self.outbox.push(message(position));
            }
        }
    }

    /// Has the runner kill the task at `position`. The task is free for another job only once its end is in the store.
    pub fn move_task(&mut self, position: u32) {
        if self.killed.insert(position) {
            self.moved.insert(position);
            self.outbox.push(JobMessage::Kill(position));
        }
    }

    /// Learns from the journal of the kills that were asked for before a restart.
    pub fn note_kills(&mut self, entries: &[Entry]) {
        self.killed
            .extend(entries.iter().filter_map(|entry| if let Entry::Kill(task) = entry { Some(task) } else { None }));
    }

    pub fn has_moved(&self, position: u32) -> bool {
        self.moved.contains(&position)
    }

    /// How many of the tasks that we have asked to move are still running.
    pub fn moving_count(&self) -> u64 {
        self.moved.iter().filter(|position| self.tasks.running_since(**position).is_some()).count() as u64
    }

    /// Whether we have asked for the end of the task at `position`.
    pub fn has_killed(&self, position: u32) -> bool {
        self.is_cancelled() || self.killed.contains(&position)
    }

    // Messages.

    pub(super) fn queue_message(&mut self, message: JobMessage) {
        self.outbox.push(message);
    }

    pub fn outbox(&self) -> &[JobMessage] {
        &self.outbox
    }

    /// What we want to claim back from the job if its runner has not started.
    pub fn wanted_back(&self) -> Take {
        if self.is_withdrawn() {
            Take::Job
        } else if self.pack_recalled {
            Take::Tasks
        } else {
            Take::Nothing
        }
    }

    pub fn has_messages(&self) -> bool {
        !self.is_finished() && (self.wanted_back() > self.claimed || !self.outbox.is_empty())
    }

    /// The first `count` messages of the outbox have been delivered, together with a claim for `take`.
    pub fn messages_delivered(&mut self, count: usize, take: Take) {
        self.outbox.drain(..count);
        self.claimed = take;
    }

    // Removal by the scheduler.

    pub fn kill_after_grace(&mut self, now: Time) {
        if self.kill == Kill::No {
            self.kill = Kill::AfterGrace { since: now };
        }
    }

    pub fn kill_at_once(&mut self) {
        self.kill = Kill::AtOnce;
    }

    /// Returns whether the scheduler is to be asked now to remove the job, and notes that it will be.
    pub fn start_removal(&mut self, now: Time) -> bool {
        let is_overdue = match (self.state, self.kill) {
            (JobState::Finished { began: None, .. }, _) => true,
            (JobState::Finished { at, .. }, _) => now - at >= EXIT_GRACE,
            (_, Kill::AtOnce) => true,
            (_, Kill::AfterGrace { since }) => now - since >= CANCEL_GRACE,
            (_, Kill::No) => false,
        };
        let is_due =
            is_overdue && self.ended_at().is_none() && self.removal_asked.is_none_or(|asked| now - asked >= EXIT_GRACE);
        if is_due {
            self.removal_asked = Some(now);
        }
        is_due
    }

    /// A removal has failed, and may not have reached this job.
    pub fn forget_removal(&mut self) {
        self.removal_asked = None;
    }

    // What its journal and its scheduler have said.

    pub fn node(&self) -> &str {
        &self.node
    }

    pub fn set_node(&mut self, node: &str) {
        if !node.is_empty() {
            self.node = node.into();
        }
    }

    /// The digest of the image that the job runs, and whether a registry can be asked for it by that.
    pub fn image(&self) -> Option<&(String, bool)> {
        self.image.as_ref()
    }

    pub fn set_image(&mut self, digest: String, pullable: bool) {
        self.image = Some((digest, pullable));
    }

    pub(super) fn slots(&self) -> Option<u32> {
        self.slots
    }

    pub fn given_cpus(&self) -> Option<u32> {
        self.given_cpus
    }

    pub fn set_size(&mut self, cpus: Option<u32>, slots: u32) {
        self.given_cpus = cpus;
        self.slots = Some(slots.max(1));
    }

    /// When the job's walltime began to count, as if it had never been suspended.
    pub fn walltime_start(&self) -> Option<Time> {
        self.began().map(|began| began + self.paused)
    }

    /// The job has been suspended for `total` in all. The pause is no part of its running tasks' time.
    pub fn note_pause(&mut self, total: Span, now: Time) {
        self.tasks.postpone_starts((total - self.paused).max(Span::ZERO), now);
        self.paused = total;
    }

    pub fn pace(&self) -> &PaceLog {
        &self.pace
    }

    pub fn note_pace(&mut self, since: Time, rate: f64) {
        self.pace.note(since, rate);
    }

    pub fn delay(&self) -> Option<Sample> {
        self.delay
    }

    pub fn set_delay(&mut self, delay: Sample) {
        self.delay = Some(delay);
    }

    pub fn journal_is_damaged(&self) -> bool {
        self.journal_is_damaged
    }

    /// Returns whether this is the first damage in the job's journal.
    pub fn note_damage(&mut self) -> bool {
        !std::mem::replace(&mut self.journal_is_damaged, true)
    }

    pub fn end_reason(&self) -> Option<&SchedulerReason> {
        self.end_reason.as_ref()
    }

    pub fn end_cause(&self) -> Cause {
        self.end_reason().map_or(Cause::Unknown, |reason| reason.cause)
    }

    /// Keeps the first reason that is given, which is the most telling: an evicted pod is later only known to be gone.
    pub fn note_end_reason(&mut self, reason: SchedulerReason) -> &SchedulerReason {
        self.end_reason.get_or_insert(reason)
    }

    pub fn note_lost_attempt(&mut self) {
        self.has_lost_an_attempt = true;
    }

    /// Whether the job's end has cost work, although we had not asked for that end.
    pub fn is_a_loss(&self) -> bool {
        (self.has_lost_an_attempt || !self.is_finished()) && !self.is_cancelled() && self.removal_asked.is_none()
    }

    /// Notes that the running attempts were cut off, so that what they printed is fetched from the site later.
    pub fn note_cut_off(&mut self) {
        self.cut_off.extend(self.tasks.running().map(|(position, _)| self.tasks.attempt(position)));
    }

    pub(super) fn cut_off(&self) -> &[Attempt] {
        &self.cut_off
    }

    pub fn has_fault(&self) -> bool {
        self.has_fault
    }

    /// Returns whether this is the job's first fault.
    pub fn note_fault(&mut self) -> bool {
        !std::mem::replace(&mut self.has_fault, true)
    }
}

#[cfg(test)]
mod tests;
