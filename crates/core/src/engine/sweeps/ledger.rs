//! The state of each task of a step. It follows from the stored outcomes, in whatever order they are applied, and from
//! which tasks jobs hold now.

mod failures;
mod order;
mod states;
mod successes;
#[cfg(test)]
mod tests;
mod timings;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use failures::Failures;
use roaring::RoaringBitmap;
pub use states::TaskState;
use states::TaskStates;
use successes::Successes;
use timings::Timings;

use crate::model::{Runs, Sizes, spread};
use crate::names::PoolName;
use crate::reason::Note;
use crate::record::{Attempt, Edition, JobDeath, KeptBytes, Outcome, Setup, Success, Verdict};
use crate::reuse::{InputSet, Reruns, ReuseRules, StaleTasks};
use crate::search::Scoreboard;
use crate::space::{Plan, TaskKey, Tasks};
use crate::time::{Span, Time};

/// The jobs that hold one task. There can be two: after a restart, one that has let the task go and one that has it now,
/// or the jobs of a straggler and of its copy.
#[derive(Debug, Clone)]
struct Hold {
    jobs: u32,
    /// How many of those jobs have started the task.
    running: u32,
    highest_attempt: u32,
    pool: PoolName,
}

/// An attempt that did not succeed, or whose success no longer counts.
#[derive(Debug, Clone)]
pub struct FailedAttempt {
    pub number: u32,
    pub verdict: Verdict,
    pub pool: PoolName,
    pub ran: Span,
    /// The job's walltime, if the attempt had all of it and still did not finish.
    pub outran: Option<Span>,
    pub job_death: Option<JobDeath>,
    /// Whether the attempt was cut off after it had got further in its checkpoint.
    pub resumable: bool,
    /// Whether we ended the attempt in order to start its task somewhere quicker.
    pub moved: bool,
    /// The attempt's whole outcome, if it got further in its checkpoint.
    checkpoint: Option<Arc<Outcome>>,
    /// Whether the attempt no longer counts against its task.
    forgiven: bool,
    /// When the task was given up, if it was with this attempt.
    gave_up: Option<Time>,
}

#[derive(Debug, Default)]
pub struct Ledger {
    tasks: Arc<Tasks>,
    edition: Edition,
    rules: Arc<ReuseRules>,
    states: TaskStates,
    holds: HashMap<TaskKey, Hold>,
    /// Of the tasks that have no success which counts.
    failed_attempts: HashMap<TaskKey, Vec<FailedAttempt>>,
    failures: Failures,

    /// The tasks that wait for their inputs. Any of them may have a result all the same.
    blocked: RoaringBitmap,
    /// The tasks with an input that will never come. Any of them may have a result all the same.
    skipped: RoaringBitmap,
    /// The success that counts for each task. It is kept only if a later step or a search needs it.
    successes: Successes,
    /// Whether one of `successes` has given way to another, which later tasks may not have taken.
    has_replaced_a_success: bool,

    /// `None` unless the step is a search.
    scores: Option<Scoreboard>,
    /// In a search, the tasks that have outcomes and that no trial has. A later trial may have the same values.
    other_tasks: HashSet<TaskKey>,

    /// For each pool, every setup that a success there has had.
    setups_met: BTreeMap<PoolName, Vec<Option<Setup>>>,
    stale: StaleTasks,
    /// The tasks that had to run again when the stored outcomes had been loaded.
    reruns: Reruns,

    timings: Timings,
    first_success: Option<Time>,
    /// The extras of all attempts, apart from successes that no longer count.
    kept: KeptBytes,
    /// How many successes have had something left out.
    left_out_count: u64,
    /// The lowest index of such a success, and what it lacks.
    first_left_out: Option<(u32, String)>,
}

impl Ledger {
    /// Starts over for a new edition. What jobs hold is kept, and the stored outcomes must be applied again. `is_needed`
    /// says that a later step takes this step's outputs.
    pub(super) fn reset(&mut self, tasks: Arc<Tasks>, edition: Edition, is_needed: bool) {
        let states = TaskStates::new(tasks.count(), is_needed);
        let successes = Successes::new(if is_needed { tasks.count() } else { 0 });
        *self = Self { tasks, edition, states, successes, holds: std::mem::take(&mut self.holds), ..Self::default() };
        for task in self.holds.keys().copied().collect::<Vec<_>>() {
            self.refresh(task);
        }
    }

    /// Has a ledger that has just been reset keep the scores of a search.
    pub(super) fn keep_scores(&mut self, scores: Option<Scoreboard>) {
        if scores.is_some() {
            self.successes = Successes::new(self.tasks.count());
        }
        self.scores = scores;
    }

    pub fn scores(&self) -> Option<&Scoreboard> {
        self.scores.as_ref()
    }

    pub fn scores_mut(&mut self) -> Option<&mut Scoreboard> {
        self.scores.as_mut()
    }

    /// Takes the keys of a search whose placeholders at these indexes have got their values. Returns whether the ledger has
    /// passed over outcomes of any of them.
    pub(super) fn fix_tasks(&mut self, tasks: Arc<Tasks>, fixed: Range<u32>) -> bool {
        self.tasks = tasks;
        let mut have_outcomes = false;
        for index in fixed {
            have_outcomes |= self.other_tasks.remove(&self.tasks.key(index));
            self.refresh(self.tasks.key(index));
        }
        have_outcomes
    }

    pub(super) fn edition(&self) -> Edition {
        self.edition
    }

    pub fn rules(&self) -> &Arc<ReuseRules> {
        &self.rules
    }

    /// Whether other rules would judge every success that the ledger has met in the same way.
    pub(super) fn would_judge_alike(&self, plan: &Plan, other: &ReuseRules) -> bool {
        let judge = |rules: &ReuseRules, pool, setup| {
            (rules.changed_setup(plan, pool, setup), rules.setups.difference(plan, pool, setup))
        };
        let alike = |pool, setup| judge(&self.rules, pool, setup) == judge(other, pool, setup);
        self.rules.damaged == other.damaged
            && self.setups_met.iter().all(|(pool, setups)| setups.iter().all(|setup| alike(pool, *setup)))
    }

    /// The ledger must just have been reset, or the rules must judge alike.
    pub(super) fn set_rules(&mut self, rules: Arc<ReuseRules>) {
        self.rules = rules;
    }

    // Counts.

    pub fn total(&self) -> u64 {
        self.tasks.count().into()
    }

    pub fn count(&self, state: TaskState) -> u64 {
        self.states.count(state)
    }

    pub fn count_on(&self, pool: &PoolName, state: TaskState) -> u64 {
        self.states.count_on(pool, state)
    }

    pub fn pending(&self) -> u64 {
        self.count(TaskState::Pending)
    }

    pub fn pending_among(&self, tasks: &RoaringBitmap) -> u64 {
        tasks.intersection_len(self.fresh()) + tasks.intersection_len(self.to_retry())
    }

    /// How many tasks are pending, or in a job and not yet running.
    pub fn unstarted(&self) -> u64 {
        self.pending() + self.count(TaskState::Queued)
    }

    pub fn has_ended(&self) -> bool {
        use TaskState::{Blocked, Pending, Queued, Running};
        [Pending, Blocked, Queued, Running].iter().all(|state| self.count(*state) == 0)
    }

    /// The pools that have had tasks of the step, in the order in which they first did.
    pub fn pools(&self) -> impl Iterator<Item = &PoolName> {
        self.states.pools()
    }

    pub fn has_any_success(&self) -> bool {
        self.run_times().count() > 0
    }

    pub fn first_success(&self) -> Option<Time> {
        self.first_success
    }

    /// How long the successes have run.
    pub fn run_times(&self) -> &Runs {
        self.timings.successes()
    }

    pub fn timings(&self) -> &Timings {
        &self.timings
    }

    pub fn kept(&self) -> KeptBytes {
        self.kept
    }

    pub(super) fn left_out(&self) -> Option<Note> {
        let (_, first) = self.first_left_out.clone()?;
        Some(Note::LeftOut { tasks: self.left_out_count, first })
    }

    pub fn reruns(&self) -> &Reruns {
        &self.reruns
    }

    pub(super) fn count_reruns(&mut self) {
        self.reruns = self.stale.reruns(|index| !self.state_at(index).has_ended());
    }

    pub fn failures(&self) -> &Failures {
        &self.failures
    }

    /// How many tasks had failed for good before `time`, or with `None`, have by now.
    pub(super) fn failures_before(&self, time: Option<Time>) -> u64 {
        let early = |at: Time| time.is_none_or(|time| at < time);
        let failed_early = |task: &&TaskKey| self.failed_attempts(**task).any(|it| it.gave_up.is_some_and(early));
        self.failed_attempts.keys().filter(failed_early).count() as u64
    }

    // Single tasks.

    pub fn has_task(&self, task: TaskKey) -> bool {
        self.tasks.index(task).is_some()
    }

    pub fn state(&self, task: TaskKey) -> Option<TaskState> {
        self.tasks.index(task).map(|index| self.state_at(index))
    }

    pub(super) fn state_at(&self, index: u32) -> TaskState {
        self.states.get(index)
    }

    pub fn has_succeeded(&self, task: TaskKey) -> bool {
        self.state(task).is_some_and(TaskState::has_succeeded)
    }

    pub(super) fn has_succeeded_at(&self, index: u32) -> bool {
        self.state_at(index).has_succeeded()
    }

    /// The indexes of the pending tasks that have no failed attempt and no checkpoint.
    pub fn fresh(&self) -> &RoaringBitmap {
        self.states.fresh()
    }

    /// The same tasks, in the order in which they are to start.
    pub fn fresh_in_order(&self) -> Box<dyn DoubleEndedIterator<Item = u32> + '_> {
        match self.states.order() {
            Some(order) => Box::new(order.fresh()),
            None => Box::new(self.fresh().iter()),
        }
    }

    pub fn has_own_order(&self) -> bool {
        self.states.order().is_some()
    }

    /// Has the tasks start in an order in which the first few are a fair sample of all.
    pub fn spread_tasks(&mut self) {
        self.states.set_order(spread(self.tasks.count()));
    }

    /// Takes a prediction of the tasks' sizes. Tasks that were spread then start with the largest.
    pub fn set_sizes(&mut self, Sizes { expected, priority }: Sizes) {
        self.timings.set_sizes(expected, self.states.successes());
        if self.has_own_order() {
            let mut tasks = spread(self.tasks.count());
            tasks.sort_by(|a, b| priority[*b as usize].total_cmp(&priority[*a as usize]));
            self.states.set_order(tasks);
        }
    }

    /// The indexes of the pending tasks that have a failed attempt or a checkpoint, and so may suit only some pools.
    pub fn to_retry(&self) -> &RoaringBitmap {
        self.states.to_retry()
    }

    fn all_failed_attempts(&self, task: TaskKey) -> &[FailedAttempt] {
        self.failed_attempts.get(&task).map_or(&[], Vec::as_slice)
    }

    /// The number of a task's latest attempt whose success no longer counts.
    pub fn last_stale_success(&self, task: TaskKey) -> Option<u32> {
        let stale = self.all_failed_attempts(task).iter().filter(|attempt| attempt.verdict == Verdict::Succeeded);
        stale.map(|attempt| attempt.number).max()
    }

    /// The failed attempts that count against a task now. A task whose success has gone stale has its retries anew.
    pub fn failed_attempts(&self, task: TaskKey) -> impl Iterator<Item = &FailedAttempt> {
        let since = self.last_stale_success(task);
        let counts = move |attempt: &&FailedAttempt| Some(attempt.number) > since || attempt.gave_up.is_some();
        self.all_failed_attempts(task).iter().filter(|attempt| !attempt.forgiven).filter(counts)
    }

    pub fn has_failed_attempts(&self) -> bool {
        !self.failed_attempts.is_empty()
    }

    /// The attempts that got further in a task's checkpoint, in their order. A success has removed those before it.
    pub(super) fn checkpoints(&self, task: TaskKey) -> Vec<&Arc<Outcome>> {
        let since = self.last_stale_success(task);
        let made = self.all_failed_attempts(task).iter().filter_map(|attempt| attempt.checkpoint.as_ref());
        let mut made: Vec<_> = made.filter(|made| Some(made.attempt) > since).collect();
        made.sort_by_key(|made| made.attempt);
        made
    }

    /// The attempts at a task that we have moved away.
    pub fn moves(&self, task: TaskKey) -> impl Iterator<Item = &FailedAttempt> {
        self.all_failed_attempts(task).iter().filter(|attempt| attempt.moved)
    }

    /// Whether a task has a failed attempt, a moved one or a checkpoint. Each has a say in when and where it goes.
    pub fn has_history(&self, task: TaskKey) -> bool {
        self.failed_attempts(task).chain(self.moves(task)).next().is_some() || !self.checkpoints(task).is_empty()
    }

    pub(super) fn next_attempt(&self, task: TaskKey) -> u32 {
        let held = self.holds.get(&task).map(|hold| hold.highest_attempt);
        self.all_failed_attempts(task).iter().map(|attempt| attempt.number).chain(held).max().unwrap_or(0) + 1
    }

    /// Whether the end of this attempt would tell the ledger nothing new.
    pub fn knows(&self, task: TaskKey, attempt: u32, succeeded: bool) -> bool {
        let same = |it: &FailedAttempt| it.number == attempt && (!succeeded || it.verdict == Verdict::Succeeded);
        self.has_succeeded(task) || self.all_failed_attempts(task).iter().any(same)
    }

    // What jobs hold.

    /// The tasks that jobs hold, each with whether it has started, and on which pool.
    pub fn held(&self) -> impl Iterator<Item = (TaskKey, bool, &PoolName)> {
        self.holds.iter().map(|(&task, hold)| (task, hold.running > 0, &hold.pool))
    }

    /// How many jobs hold a task.
    pub fn copies(&self, task: TaskKey) -> u32 {
        self.holds.get(&task).map_or(0, |hold| hold.jobs)
    }

    /// A job has been given an attempt. Its task is not pending again until every job that holds it has released it.
    pub fn hold(&mut self, attempt: Attempt, pool: &PoolName) {
        let unheld = || Hold { jobs: 0, running: 0, highest_attempt: 0, pool: pool.clone() };
        let hold = self.holds.entry(attempt.task).or_insert_with(unheld);
        hold.jobs += 1;
        hold.highest_attempt = hold.highest_attempt.max(attempt.number);
        self.refresh(attempt.task);
    }

    pub fn start(&mut self, task: TaskKey, pool: &PoolName) {
        if let Some(hold) = self.holds.get_mut(&task) {
            hold.running += 1;
            hold.pool = pool.clone();
        }
        self.refresh(task);
    }

    /// A job lets go of a task that it had started, and whose end is in the store.
    pub fn release_started(&mut self, task: TaskKey) {
        self.release(task, 1);
    }

    /// A job lets go of a task that it is known never to start.
    pub fn release_unstarted(&mut self, task: TaskKey) {
        self.release(task, 0);
    }

    fn release(&mut self, task: TaskKey, running: u32) {
        match self.holds.get_mut(&task) {
            Some(hold) if hold.jobs > 1 => {
                hold.jobs -= 1;
                hold.running -= running;
            }
            _ => {
                self.holds.remove(&task);
            }
        }
        self.refresh(task);
    }

    // What passes between steps.

    /// Whether a later step takes this step's outputs.
    pub fn is_needed(&self) -> bool {
        self.states.tracks_ends()
    }

    pub(super) fn success_at(&self, index: u32) -> Option<&Success> {
        self.successes.get(index)
    }

    pub(super) fn successes(&self) -> impl Iterator<Item = (u32, &Success)> {
        self.successes.iter()
    }

    pub fn has_replaced_a_success(&self) -> bool {
        self.has_replaced_a_success
    }

    /// Returns [`Self::has_replaced_a_success`], and clears it.
    pub(super) fn take_replaced(&mut self) -> bool {
        std::mem::take(&mut self.has_replaced_a_success)
    }

    /// Whether a task has come to another end than the one that [`Self::take_ended`] reported.
    pub(super) fn has_reversed_an_end(&self) -> bool {
        self.states.has_reversed_an_end()
    }

    /// The indexes of the tasks that have ended since the last call, or with `all`, ever.
    pub(super) fn take_ended(&mut self, all: bool) -> RoaringBitmap {
        self.states.take_ended(all)
    }

    pub(super) fn holds_tasks_back(&self) -> bool {
        !self.blocked.is_empty() || !self.skipped.is_empty()
    }

    /// Records what a task's inputs allow: `Pending`, `Blocked` or `Skipped`.
    pub(super) fn admit(&mut self, index: u32, allowed: TaskState) {
        for (tasks, state) in [(&mut self.blocked, TaskState::Blocked), (&mut self.skipped, TaskState::Skipped)] {
            if allowed == state {
                tasks.insert(index);
            } else {
                tasks.remove(index);
            }
        }
        self.refresh(self.tasks.key(index));
    }

    // Outcomes.

    /// Takes in a stored outcome. Applying one twice changes nothing. `inputs` are those that its task would get now.
    pub(super) fn apply(&mut self, plan: &Plan, outcome: &Outcome, inputs: InputSet) {
        let Some(index) = self.tasks.index(outcome.task) else {
            self.other_tasks.extend(self.scores.as_ref().map(|_| outcome.task));
            return;
        };
        if let Some(scores) = &mut self.scores {
            scores.forget_anticipated(index);
        }
        if outcome.verdict != Verdict::Succeeded {
            return self.apply_failure(plan, index, outcome);
        }
        if !self.setups_met.get(&outcome.pool).is_some_and(|met| met.contains(&outcome.setup)) {
            self.setups_met.entry(outcome.pool.clone()).or_default().push(outcome.setup);
        }
        match self.rules.judge(plan, outcome, inputs) {
            None => self.apply_success(plan, index, outcome),
            Some(why) => {
                self.stale.add(index, why);
                self.apply_failure(plan, index, outcome);
            }
        }
    }

    fn apply_success(&mut self, plan: &Plan, index: u32, outcome: &Outcome) {
        if let Some(success) = self.is_needed().then(|| Success::of(outcome))
            && self.success_at(index).is_none_or(|known| self.rules.prefers(plan, &success, known))
            && let Some(Success { origin: known, .. }) = self.successes.insert(index, success)
        {
            self.has_replaced_a_success |= known.attempt != outcome.attempt || known.shard != outcome.shard;
        }
        if let Some(scores) = &mut self.scores
            && let success = Success::without_result(outcome)
            && self.successes.get(index).is_none_or(|known| self.rules.prefers(plan, &success, known))
        {
            self.successes.insert(index, success);
            scores.add(plan, index, outcome);
        }
        let state = if outcome.edition < self.edition.tasks_since { TaskState::Reused } else { TaskState::Succeeded };
        // While its segment cannot be read, a success is stored anew from the journal. Either copy may come first.
        if state == TaskState::Reused && self.state_at(index) == TaskState::Succeeded {
            self.states.set_on_pool(index, state, &outcome.pool);
        }
        if self.has_succeeded_at(index) {
            return;
        }
        self.states.set_on_pool(index, state, &outcome.pool);
        self.timings.add_success(index, outcome);
        self.first_success = Some(self.first_success.map_or(outcome.at, |first| first.min(outcome.at)));
        if self.failed_attempts.remove(&outcome.task).is_some() {
            self.failures.remove(index);
        }
        self.kept = self.kept + KeptBytes::of([outcome]);
        if let Some(words) = outcome.left_out() {
            self.left_out_count += 1;
            if self.first_left_out.as_ref().is_none_or(|(first, _)| index < *first) {
                self.first_left_out = Some((index, words.into()));
            }
        }
    }

    /// Takes in an attempt that did not succeed, or whose success is stale.
    fn apply_failure(&mut self, plan: &Plan, index: u32, outcome: &Outcome) {
        let Outcome { task, attempt: number, verdict, ran, outran, job_death, at, .. } = *outcome;
        if self.knows(task, number, verdict == Verdict::Succeeded) {
            return;
        }
        let is_reopened = plan.is_reopened(task, number);
        let forgiven = is_reopened
            || outcome.edition < self.edition.failures_since
            || matches!(verdict, Verdict::Cancelled | Verdict::Succeeded);
        let gave_up = (self.edition.gives_up(outcome) && !is_reopened).then_some(at);
        if verdict != Verdict::Succeeded {
            self.kept = self.kept + KeptBytes::of([outcome]);
        }
        if !forgiven && verdict != Verdict::Lost {
            self.timings.add_failure(outcome);
        } else if outcome.moved {
            self.timings.add_move(index, outcome);
        }
        if gave_up.is_some() {
            self.failures.add(index, outcome);
            if let Some(scores) = &mut self.scores {
                scores.add(plan, index, outcome);
            }
        }
        self.failed_attempts.entry(task).or_default().push(FailedAttempt {
            number,
            verdict,
            pool: outcome.pool.clone(),
            ran,
            outran,
            job_death,
            resumable: outcome.is_resumable(),
            moved: outcome.moved,
            checkpoint: outcome.advanced_checkpoint().then(|| without_stderr(outcome)),
            forgiven,
            gave_up,
        });
        self.refresh(task);
    }

    /// Works out the state of a task that has not succeeded.
    fn refresh(&mut self, task: TaskKey) {
        let Some(index) = self.tasks.index(task) else { return };
        if self.has_succeeded_at(index) {
            return;
        }
        let gave_up_on = self.failed_attempts(task).find(|it| it.gave_up.is_some()).map(|last| last.pool.clone());
        if let Some(pool) = gave_up_on {
            self.states.set_on_pool(index, TaskState::Failed, &pool);
        } else if let Some(hold) = self.holds.get(&task) {
            let state = if hold.running > 0 { TaskState::Running } else { TaskState::Queued };
            self.states.set_on_pool(index, state, &hold.pool);
        } else if self.blocked.contains(index) {
            self.states.set_blocked(index);
        } else if self.skipped.contains(index) {
            self.states.set_skipped(index);
        } else {
            self.states.set_pending(index, self.has_history(task));
        }
    }
}

/// A copy of an outcome that is to stay in memory, without its largest part.
fn without_stderr(outcome: &Outcome) -> Arc<Outcome> {
    Arc::new(Outcome { stderr: String::new(), stdout: String::new(), ..outcome.clone() })
}
