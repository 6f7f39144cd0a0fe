//! Takes in what a poll has seen of one job, and tells its step and its pool what follows from that.

mod outcomes;

use std::ops::Range;
use std::sync::Arc;

use crate::engine::pools::{Capabilities, Memory, Milestone, Pool};
use crate::engine::protocol::{Cause, JobObservation, SchedulerReason, SchedulerState};
use crate::engine::shards::{Job, JobRef, Liveness, Shard};
use crate::engine::state::State;
use crate::engine::sweeps::{Node, Step};
use crate::fault::{Fault, FaultKind};
use crate::reason::{AttemptReason, JobReason, Loss, PoolProblem};
use crate::record::Intent;
use crate::time::{Span, Time};
use crate::wire::call::Claim;
use crate::wire::journal::{End, Ending, Entry};

/// One job, with all that news of it can change.
pub struct Observer<'a> {
    step: &'a mut Step,
    shard: &'a mut Shard,
    /// `None` if the job's pool has been removed.
    pool: Option<&'a mut Pool>,
    intent: Arc<Intent>,
    /// The job's number in its shard.
    number: usize,
    /// The longest walltime that any of the step's pools allows.
    longest_walltime: Span,
    /// Whether the step may have other nodes than this job's.
    has_other_nodes: bool,
    /// Whether the job has values of Secrets that have changed since, and that nobody masks any more in what it prints.
    has_old_secrets: bool,
    now: Time,
}

/// A node's clock is wrong if it has a job do something this long before it was submitted, or in the future.
const CLOCK_TOLERANCE: Span = Span::from_secs(2.0);

/// Ends all jobs of a shard for us, when it is certain that they will do no more.
pub fn finish_all_jobs(state: &mut State, intent: &Intent, now: Time) {
    for number in 0..intent.packs.len() {
        let job = JobRef { step: intent.step.clone(), shard: intent.shard.clone(), number };
        if let Some(mut observer) = Observer::new(state, &job, now) {
            observer.finish();
        }
    }
}

impl<'a> Observer<'a> {
    /// `None` if the job is no longer in flight.
    pub fn new(state: &'a mut State, job: &JobRef, now: Time) -> Option<Self> {
        let shard = state.shards.of_mut(&job.step).get_mut(&job.shard)?;
        let intent = Arc::clone(shard.intent());
        let has_old_secrets = state.sweeps.get(job.step.sweep())?.secrets_changed_since(intent.at);
        let step = state.sweeps.step_mut(&job.step)?;
        let mut longest_walltime = Span::ZERO;
        let mut has_other_nodes = false;
        for pool in state.pools.selected_by(step.policy()).filter(|pool| pool.could_serve(step.policy())) {
            longest_walltime = longest_walltime.max(pool.params().walltime.unwrap_or(Span::FOREVER));
            has_other_nodes |= pool.has_scheduler() || pool.sites().iter().any(|site| *site != intent.site);
        }
        let pool = state.pools.get_mut(&intent.pool);
        Some(Self {
            step,
            shard,
            pool,
            intent,
            number: job.number,
            longest_walltime,
            has_other_nodes,
            has_old_secrets,
            now,
        })
    }

    pub fn job(&mut self) -> &mut Job {
        self.shard.job_mut(self.number)
    }

    fn capabilities(&self) -> Capabilities {
        self.pool.as_ref().map(|pool| pool.capabilities()).unwrap_or_default()
    }

    /// The job's pool, unless it has been edited since the job was made. The job then says nothing of its health.
    fn unedited_pool(&mut self) -> Option<&mut Pool> {
        self.pool.as_deref_mut().filter(|pool| pool.is_unedited_since(self.intent.at))
    }

    /// Takes in a poll that was `asked` then, and answered at `site_now_ms` by the site's clock.
    pub fn observe(mut self, mut seen: JobObservation, site_now_ms: u64, asked: Time) {
        if let Some(pool) = self.pool.as_mut().filter(|pool| pool.params().revision == self.intent.revision)
            && seen.shows_a_growing_journal()
        {
            pool.note_growing_journal();
        }
        let (now, submitted, capabilities) = (self.now, self.intent.at, self.capabilities());
        // Where journals can be followed, a job that has none yet is still in its `setup`, however long it has had its node.
        if capabilities.journal.is_live() && seen.scheduler == SchedulerState::Alive && seen.started_ms.is_some() {
            (seen.launched_ms, seen.claim) = (seen.started_ms.take(), Claim::Nobody);
        }
        let by_site_clock = |at_ms: u64| now - Span::from_secs((site_now_ms as f64 - at_ms as f64) / 1000.0);
        let our_time = |at_ms: u64| by_site_clock(at_ms).min(now).max(submitted);
        let possible = (submitted - CLOCK_TOLERANCE - (now - asked))..=(now + CLOCK_TOLERANCE);
        if seen.claim == Claim::PackMissing || seen.times_ms().any(|at_ms| !possible.contains(&by_site_clock(at_ms))) {
            self.job().distrust_times(submitted, capabilities.file_lag);
        }
        // A user who sets `pollInterval` has the scheduler asked at that interval, and nothing is presumed.
        if seen.scheduler == SchedulerState::NotAsked
            && self.pool.as_ref().is_some_and(|pool| pool.params().poll_interval.is_none())
        {
            self.job().presume_ended(now);
        }
        self.job().note_poll(&seen, capabilities.journal, now);
        if let Some(launched_ms) = seen.launched_ms {
            self.job().note_launch(our_time(launched_ms));
        }
        if let Some(started_ms) = seen.started_ms {
            self.begin(our_time(started_ms), &seen.node);
        }
        if let Some(reason) = seen.reason.clone().filter(|_| seen.scheduler == SchedulerState::Ended) {
            self.job().note_end_reason(reason);
        }
        let mut entries = std::mem::take(&mut seen.entries);
        self.job().note_kills(&entries);
        if capabilities.has_scheduler() && capabilities.journal.is_live() {
            entries = self.job().entries_to_read(entries, now);
        }
        for entry in entries {
            self.read(entry, our_time);
        }
        if let Some(fault) = seen.fault.take() {
            let asked = self.intent.request().cpu;
            let is_too_small = seen.reason.as_ref().is_some_and(|reason| reason.cause == Cause::TooSmall);
            let next_will_be_larger =
                is_too_small && self.unedited_pool().is_some_and(|it| it.ask_for_more_than(asked));
            if next_will_be_larger || self.has_old_secrets {
                self.job().note_fault();
            }
            self.job_failed(fault, &seen.node);
        }
        if let Some(reason) = seen.reason.take().filter(|_| seen.scheduler != SchedulerState::CutOff) {
            self.note_scheduler_reason(seen.scheduler, reason);
        }
        self.note_claim(seen.claim);
        if self.job().is_finished() {
            return;
        }
        match self.job().check_liveness(&seen, capabilities, asked, now) {
            Liveness::Unchanged => {}
            Liveness::Ended => self.finish(),
            Liveness::NeverStarted => {
                // Only winning the job's claim, which the withdrawal does, proves that it will start nothing.
                self.job().withdraw(JobReason::NeverStarted);
                self.note_vanished_job();
            }
            Liveness::Hung => {
                self.job().withdraw(JobReason::Silent);
                self.job().kill_after_grace(now);
            }
        }
    }

    /// Frees the tasks that we have won back by claiming the job before its runner did.
    pub fn note_claim(&mut self, claim: Claim) {
        match claim {
            Claim::Revoked => self.finish(),
            Claim::Emptied => self.release(0..self.intent.packs[self.number].len() as u32),
            Claim::Nobody | Claim::Runner | Claim::PackMissing => {}
        }
    }

    fn read(&mut self, entry: Entry, our_time: impl Fn(u64) -> Time) {
        if self.job().is_finished() {
            return;
        }
        match entry {
            Entry::Begin { at_ms, node } => {
                self.begin(our_time(at_ms), &node);
                self.record_progress(Milestone::JobBegan);
            }
            Entry::Size { cpus, slots } => self.note_size(cpus, slots),
            Entry::Paused { total_ms } => {
                self.shard.job_mut(self.number).note_pause(Span::from_millis(total_ms), self.now)
            }
            Entry::Pace { rate, at_ms } => {
                let rate = f64::from(rate.max(1));
                self.job().note_pace(our_time(at_ms), rate);
                self.step.history_mut().note_rate(&self.intent.pool, rate);
            }
            Entry::Start { task, at_ms } => self.start(task, our_time(at_ms)),
            Entry::End(end) => {
                self.start(end.task, self.now);
                self.end_attempt(&self.explained(end));
            }
            Entry::Rung { task, step, score } => {
                if self.job().tasks().running_since(task).is_some() {
                    let task = self.job().tasks().attempt(task).task;
                    self.with_scores(task, |scores, _, index| scores.note_rung(index, step, &score));
                }
            }
            Entry::Close(positions) => self.release(positions),
            Entry::Image { digest, pullable } => self.job().set_image(digest, pullable),
            Entry::Damaged => {
                if self.job().note_damage() {
                    let id = self.job().id().cloned().unwrap_or_default();
                    self.step.note_damaged_journal(id, &self.intent.pool);
                }
            }
            Entry::Kill(_) | Entry::Heartbeat => {}
            Entry::Finish => self.finish(),
        }
    }

    /// The job's runner has started. Its pool learns the delay from that.
    fn begin(&mut self, began: Time, node: &str) {
        self.job().set_node(node);
        if !self.job().is_queued() {
            return;
        }
        let (now, delay) = (self.now, self.shard.delay_sample(self.number, began));
        self.job().begin(began, now);
        self.job().set_delay(delay);
        self.step.history_mut().note_job_began();
        if let Some(pool) = &mut self.pool {
            pool.queue_mut().note_job_began((self.intent.at, self.number), delay, self.step.policy().wait_timeout);
        }
    }

    /// The job has said what it was given on its first node. Its pool learns from that whether the site gives more than is asked for.
    fn note_size(&mut self, cpus: Option<u32>, slots: u32) {
        let nodes = self.intent.per_slot.nodes();
        self.job().set_size(cpus.map(|cpus| cpus.saturating_mul(nodes)), slots);
        let (asked, revision, now) = (self.intent.request().per_node(), self.intent.revision, self.now);
        let Some((given, pool)) = cpus.zip(self.pool.as_mut()) else { return };
        // CPUs that come with a request for memory or GPUs say nothing of other jobs.
        let asked_only_cpus =
            asked.gpu == 0 && (asked.memory == 0 || matches!(pool.params().memory, Memory::PerCpu(_)));
        if asked_only_cpus && pool.may_give_more() && pool.params().revision == revision {
            pool.rules_mut().note_given(asked.cpu, given, now);
        }
    }

    /// The task at `position` has started, and so have all before it.
    fn start(&mut self, position: u32, at: Time) {
        let slots = self.shard.job(self.number).slots();
        for task in self.shard.job_mut(self.number).start_through(position, slots, at) {
            self.step.ledger_mut().start(task, &self.intent.pool);
        }
    }

    /// The unstarted tasks at these positions are known never to start in this job, and so are pending again.
    fn release(&mut self, positions: Range<u32>) {
        for task in self.job().give_back(positions) {
            self.step.ledger_mut().release_unstarted(task);
        }
    }

    /// The job runs nothing and never will: the attempts that were running are lost, and its other tasks are free.
    fn finish(&mut self) {
        let now = self.now;
        // Without a journal, any of the job's tasks may have run, unless the job is known to have failed before them.
        if let Some(began) = self.job().began()
            && !self.capabilities().journal.is_live()
            && !self.job().has_fault()
        {
            self.start(u32::MAX, began);
        }
        let (ending, problem) = self.why_attempts_were_cut_off();
        let ended = self.job().ended_at().unwrap_or(now);
        self.job().note_cut_off();
        let is_lost = ending == Ending::Interrupted && !self.job().is_cancelled();
        if is_lost
            && self.job().tasks().running().len() > 0
            && let Some(pool) = &mut self.pool
        {
            pool.queue_mut().note_lost_job();
        }
        for (position, started) in self.job().tasks().running().collect::<Vec<_>>() {
            let end = End::bare(position, ending, (ended - started).as_millis());
            self.end_attempt(&End { problem: problem.clone(), ..end });
        }
        self.release(0..u32::MAX);
        self.job().finish(now);
    }

    /// A runner that is told to end does not learn why. This adds what the scheduler has said.
    fn explained(&self, end: End) -> End {
        let job = self.shard.job(self.number).job;
        let Some(reason) = job.end_reason().filter(|_| job.is_unexplained(&end)) else { return end };
        // A scheduler may count the walltime from long before the runner's start.
        if reason.cause == Cause::Walltime {
            return End { ending: Ending::Walltime, ..end };
        }
        if reason.cause == Cause::Memory && job.tasks().first_round().len() == 1 {
            return End { ending: Ending::OutOfMemory, ..end };
        }
        End { problem: AttemptReason::JobEnded { scheduler_said: Some(reason.words.clone()) }.to_string(), ..end }
    }

    /// The ending and the problem that the journal would have given for the attempts that were running at the job's end.
    fn why_attempts_were_cut_off(&self) -> (Ending, String) {
        let job = self.shard.job(self.number).job;
        // A scheduler that is quicker than the runner's own deadline leaves no word in the journal.
        let lifetime = job.walltime_start().zip(job.ended_at()).map(|(began, ended)| ended - began);
        let cause = job.end_cause();
        let ran_out_of_time = cause == Cause::Walltime
            || lifetime.zip(self.intent.walltime).is_some_and(|(lifetime, walltime)| lifetime >= walltime);
        // Of several tasks, nobody knows which one took the memory.
        let ran_out_of_memory = cause == Cause::Memory && job.tasks().running().len() == 1;
        let ending = if job.is_cancelled() {
            Ending::Interrupted
        } else if ran_out_of_memory {
            Ending::OutOfMemory
        } else if ran_out_of_time {
            Ending::Walltime
        } else {
            Ending::Interrupted
        };
        let problem = if job.journal_is_damaged() {
            AttemptReason::JournalDamaged
        } else {
            AttemptReason::JobEnded { scheduler_said: job.end_reason().map(|reason| reason.words.clone()) }
        };
        (ending, problem.to_string())
    }

    /// The job has failed outside of its tasks, or can never start. `node` is empty unless the fault may be that node's alone.
    fn job_failed(&mut self, fault: Fault, node: &str) {
        if !self.job().has_begun() {
            self.job().withdraw(JobReason::FailedBeforeStart);
        }
        if fault.kind == FaultKind::CannotStart && !self.intent.avoid.is_empty() {
            // The nodes that we excluded may be all that there are, which is no fault of the pool.
            self.job().note_fault();
            self.step.nodes_mut().stop_avoiding(&self.intent.site);
        } else if fault.kind.is_of_one_step() {
            self.record_fault(fault, "");
        } else {
            self.record_fault(fault, node);
        }
    }

    /// Tells the pool why the job waits, or why it has ended under its tasks.
    fn note_scheduler_reason(&mut self, scheduler: SchedulerState, reason: SchedulerReason) {
        let job = self.shard.job_mut(self.number);
        if scheduler == SchedulerState::Alive && job.is_queued() {
            if let Some(pool) = &mut self.pool {
                pool.queue_mut().set_wait_reason(reason.words);
            }
            return;
        }
        let scheduler_said = job.note_end_reason(reason).words.clone();
        if let Some(pool) = &mut self.pool
            && job.is_a_loss()
        {
            pool.health_mut().note_loss(Loss::Job { job: job.id().cloned().unwrap_or_default(), scheduler_said });
        }
    }

    /// The job has left the queue without starting the runner.
    fn note_vanished_job(&mut self) {
        let Some(job) = self.job().id().cloned() else { return };
        if !self.shard.note_vanished_job() {
            return;
        }
        if self.unedited_pool().is_some_and(|pool| pool.health_mut().note_vanished_job()) {
            let scheduler_said = self.job().end_reason().map(|reason| reason.words.clone());
            self.record_fault(PoolProblem::JobsNeverStart { job, scheduler_said }.into(), "");
        }
    }

    /// Counts the job's first fault against its pool. `node` is empty unless the fault may be that node's alone.
    fn record_fault(&mut self, fault: Fault, node: &str) {
        if !self.job().note_fault() {
            return;
        }
        let Some(pool) = self.pool.as_deref_mut().filter(|pool| pool.is_unedited_since(self.intent.at)) else { return };
        let retry_at = pool.record_fault(&self.intent.step, fault, self.now);
        if !node.is_empty() {
            let node = Node { site: self.intent.site.clone(), name: node.into() };
            self.step.nodes_mut().avoid_after_job_failure(node, pool.sites(), pool.most_avoided_nodes(), retry_at);
        }
    }

    fn record_progress(&mut self, milestone: Milestone) {
        let step = self.intent.step.clone();
        if let Some(pool) = self.unedited_pool() {
            pool.health_mut().record_progress(&step, milestone);
        }
    }
}
