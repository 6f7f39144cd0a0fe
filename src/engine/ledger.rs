//! The state of each task of a Sweep: the stored outcomes, folded in any order, and what jobs now hold.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use indexmap::IndexMap;
use roaring::RoaringBitmap;

use super::causes::Inputs;
use super::view::FAILURES_SHOWN;
use super::{Attempt, Causes, Edition, KeptBytes, Outcome, PoolName, Reruns, Setup, Time, Verdict, Voided};
use crate::model::Runs;
use crate::space::{Plan, TaskKey, Tasks};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum State {
    Pending,
    Queued,
    Running,
    Failed,
    Succeeded,
    Reused,
    /// It waits for its inputs.
    Blocked,
    /// An input has failed, or been skipped.
    Skipped,
}

impl State {
    fn has_succeeded(self) -> bool {
        matches!(self, Self::Succeeded | Self::Reused)
    }

    fn has_ended(self) -> bool {
        self.has_succeeded() || matches!(self, Self::Failed | Self::Skipped)
    }
}

/// A task's state, and the pool that it is counted on.
#[derive(Debug, Clone, Copy)]
struct Mark {
    state: State,
    pool: u16,
}

/// After a restart two jobs may list one task: one that has let it go, and one that has it now.
/// A straggler's copy makes two as well.
#[derive(Debug, Clone)]
struct Hold {
    jobs: u32,
    /// The highest.
    attempt: u32,
    /// Those of the jobs that have started it.
    running: u32,
    pool: PoolName,
}

/// An attempt that did not succeed, or whose success does not count.
#[derive(Debug, Clone)]
pub struct Setback {
    pub attempt: u32,
    pub verdict: Verdict,
    pub pool: PoolName,
    pub ran: f64,
    pub outran: Option<f64>,
    /// Its job ended under it after it had got further in its checkpoint.
    pub resumable: bool,
    /// Its whole outcome, if it got further in its checkpoint.
    checkpoint: Option<Arc<Outcome>>,
    forgiven: bool,
    gave_up: Option<Time>,
}

/// The tasks counted on one pool.
#[derive(Debug, Clone, Default)]
pub struct Tally {
    by_state: [u64; 6],
    pub successes: Runs,
}

impl Tally {
    pub fn of(&self, state: State) -> u64 {
        self.by_state[state as usize]
    }
}

#[derive(Debug, Default)]
pub struct Ledger {
    tasks: Arc<Tasks>,
    edition: Edition,
    causes: Arc<Causes>,
    /// Every setup that a success of one of its tasks has had, by pool.
    setups_met: BTreeMap<PoolName, Vec<Option<Setup>>>,
    voided: Voided,
    /// The tasks that had to run again when the outcomes had been read.
    pub reruns: Reruns,
    /// The extras of its tasks' attempts, less those of the successes that no longer count.
    pub kept: KeptBytes,
    /// How many successes have had something left out, and the first of them by index with its words.
    pub left_out: (u64, Option<(u32, String)>),
    marks: Vec<Mark>,
    holds: HashMap<TaskKey, Hold>,
    setbacks: HashMap<TaskKey, Vec<Setback>>,
    pub first_success: Option<Time>,
    /// The tasks that their inputs hold back, each way. Any of them may have a result all the same.
    held_back: [RoaringBitmap; 2],
    /// How many are blocked, and how many skipped.
    unplaced: [u64; 2],
    /// If a later step needs this one, the tasks that have ended since it last asked.
    news: Option<RoaringBitmap>,
    /// A task has come to another end than the one that it was told of.
    pub reversed: bool,
    /// One of the successes that it takes has given way to another.
    pub replaced: bool,
    /// The successes that it takes, by index.
    pub yields: HashMap<u32, Arc<Outcome>>,
    /// Pending tasks that have had no setback.
    pub fresh: RoaringBitmap,
    /// Pending tasks that have had one, and so may suit only some pools.
    pub again: RoaringBitmap,
    pub pools: IndexMap<PoolName, Tally>,
    pub successes: Runs,
    pub unsuccessful: Runs,
    /// The last attempts of the first failed tasks, by index.
    pub failures: BTreeMap<u32, Outcome>,
}

impl Ledger {
    /// Starts over for a new edition. What jobs hold is kept; the outcomes must be applied again.
    pub fn reset(&mut self, tasks: Arc<Tasks>, edition: Edition, needed: bool) {
        let marks = vec![Mark { state: State::Pending, pool: 0 }; tasks.count() as usize];
        *self = Self { tasks, edition, marks, holds: std::mem::take(&mut self.holds), ..Self::default() };
        self.news = needed.then(RoaringBitmap::new);
        self.fresh.insert_range(0..self.tasks.count());
        self.holds.keys().copied().collect::<Vec<_>>().into_iter().for_each(|task| self.refresh(task));
    }

    pub fn causes(&self) -> &Arc<Causes> {
        &self.causes
    }

    /// Whether other causes would judge every success that it has met in the same way.
    pub fn stands_under(&self, plan: &Plan, causes: &Causes) -> bool {
        let view = |it: &Causes, pool, setup| (it.changed_setup(plan, pool, setup), it.difference(plan, pool, setup));
        let same = |pool, setup| view(&self.causes, pool, setup) == view(causes, pool, setup);
        self.causes.damaged == causes.damaged
            && self.setups_met.iter().all(|(pool, setups)| setups.iter().all(|setup| same(pool, *setup)))
    }

    /// It must stand under them, or have been reset.
    pub fn set_causes(&mut self, causes: Arc<Causes>) {
        self.causes = causes;
    }

    pub fn count_reruns(&mut self) {
        self.reruns = self.voided.reruns(|index| !self.state_at(index).has_ended());
    }

    pub fn count(&self, state: State) -> u64 {
        match state {
            State::Pending => self.fresh.len() + self.again.len(),
            State::Blocked => self.unplaced[0],
            State::Skipped => self.unplaced[1],
            _ => self.pools.values().map(|tally| tally.of(state)).sum(),
        }
    }

    pub fn total(&self) -> u64 {
        self.tasks.count().into()
    }

    pub fn has_ended(&self) -> bool {
        [State::Pending, State::Blocked, State::Queued, State::Running].iter().all(|state| self.count(*state) == 0)
    }

    pub fn is_needed(&self) -> bool {
        self.news.is_some()
    }

    pub fn holds_back(&self) -> bool {
        self.held_back.iter().any(|tasks| !tasks.is_empty())
    }

    /// The tasks that have ended since the last call, or with `all`, ever.
    pub fn take_news(&mut self, all: bool) -> RoaringBitmap {
        self.reversed = false;
        let Some(news) = self.news.as_mut().map(std::mem::take) else { return RoaringBitmap::new() };
        if all { (0..self.tasks.count()).filter(|index| self.state_at(*index).has_ended()).collect() } else { news }
    }

    /// Says what a task's inputs allow: `Pending`, `Blocked` or `Skipped`.
    pub fn admit(&mut self, index: u32, verdict: State) {
        for (tasks, state) in self.held_back.iter_mut().zip([State::Blocked, State::Skipped]) {
            _ = if verdict == state { tasks.insert(index) } else { tasks.remove(index) };
        }
        self.refresh(self.tasks.key(index));
    }

    pub fn state_at(&self, index: u32) -> State {
        self.marks[index as usize].state
    }

    pub fn has_succeeded_at(&self, index: u32) -> bool {
        self.state_at(index).has_succeeded()
    }

    pub fn wants(&self, task: TaskKey) -> bool {
        self.tasks.index(task).is_some()
    }

    pub fn state(&self, task: TaskKey) -> Option<State> {
        self.tasks.index(task).map(|index| self.state_at(index))
    }

    /// The tasks that jobs hold, each with whether it has started, and where.
    pub fn held(&self) -> impl Iterator<Item = (TaskKey, bool, &PoolName)> {
        self.holds.iter().map(|(&task, hold)| (task, hold.running > 0, &hold.pool))
    }

    fn all_setbacks(&self, task: TaskKey) -> &[Setback] {
        self.setbacks.get(&task).map_or(&[], Vec::as_slice)
    }

    /// The number of a task's latest attempt whose success does not count.
    pub fn last_void(&self, task: TaskKey) -> Option<u32> {
        let void = self.all_setbacks(task).iter().filter(|setback| setback.verdict == Verdict::Succeeded);
        void.map(|setback| setback.attempt).max()
    }

    /// Those that count against the task now. A task that runs again has its retries anew.
    pub fn setbacks(&self, task: TaskKey) -> impl Iterator<Item = &Setback> {
        let since = self.last_void(task);
        let counts = move |setback: &&Setback| Some(setback.attempt) > since || setback.gave_up.is_some();
        self.all_setbacks(task).iter().filter(|setback| !setback.forgiven).filter(counts)
    }

    /// The attempts that got further in a task's checkpoint, in their order. A success has removed those before it.
    pub fn checkpoints(&self, task: TaskKey) -> Vec<&Arc<Outcome>> {
        let made = self.all_setbacks(task).iter().filter_map(|setback| setback.checkpoint.as_ref());
        let since = self.last_void(task);
        let mut made: Vec<_> = made.filter(|made| Some(made.attempt) > since).collect();
        made.sort_by_key(|made| made.attempt);
        made
    }

    /// Whether a task's past has a say in where it goes.
    pub fn is_troubled(&self, task: TaskKey) -> bool {
        self.setbacks(task).next().is_some() || !self.checkpoints(task).is_empty()
    }

    pub fn has_setbacks(&self) -> bool {
        !self.setbacks.is_empty()
    }

    pub fn next_attempt(&self, task: TaskKey) -> u32 {
        let held = self.holds.get(&task).map(|hold| hold.attempt);
        self.all_setbacks(task).iter().map(|setback| setback.attempt).chain(held).max().unwrap_or(0) + 1
    }

    /// The jobs that hold a task.
    pub fn copies(&self, task: TaskKey) -> u32 {
        self.holds.get(&task).map_or(0, |hold| hold.jobs)
    }

    pub fn has_succeeded(&self, task: TaskKey) -> bool {
        self.state(task).is_some_and(State::has_succeeded)
    }

    /// Whether the end of this attempt would be no news.
    pub fn knows(&self, task: TaskKey, attempt: u32, succeeded: bool) -> bool {
        let same =
            |setback: &Setback| setback.attempt == attempt && (!succeeded || setback.verdict == Verdict::Succeeded);
        self.has_succeeded(task) || self.all_setbacks(task).iter().any(same)
    }

    /// How many tasks had failed for good by then, or with no time, have.
    pub fn failures_before(&self, time: Option<Time>) -> u64 {
        let early = |at: Time| time.is_none_or(|time| at < time);
        let failed_early = |&&task: &&TaskKey| self.setbacks(task).any(|setback| setback.gave_up.is_some_and(early));
        self.setbacks.keys().filter(failed_early).count() as u64
    }

    pub fn hold(&mut self, Attempt { task, number, .. }: Attempt, pool: &PoolName) {
        let hold =
            self.holds.entry(task).or_insert_with(|| Hold { jobs: 0, attempt: 0, running: 0, pool: pool.clone() });
        (hold.jobs, hold.attempt) = (hold.jobs + 1, hold.attempt.max(number));
        self.refresh(task);
    }

    pub fn start(&mut self, task: TaskKey, pool: &PoolName) {
        self.holds.entry(task).and_modify(|hold| (hold.running, hold.pool) = (hold.running + 1, pool.clone()));
        self.refresh(task);
    }

    /// `started` says whether the job that lets go of it had started it.
    pub fn release(&mut self, task: TaskKey, started: bool) {
        match self.holds.get_mut(&task) {
            Some(hold) if hold.jobs > 1 => {
                (hold.jobs, hold.running) = (hold.jobs - 1, hold.running - u32::from(started))
            }
            _ => _ = self.holds.remove(&task),
        }
        self.refresh(task);
    }

    /// Applying an outcome twice changes nothing. `inputs` are those that its task would be given now.
    pub fn apply(&mut self, plan: &Plan, outcome: &Outcome, inputs: Inputs) {
        let Some(index) = self.tasks.index(outcome.task) else { return };
        if outcome.verdict != Verdict::Succeeded {
            return self.apply_setback(index, outcome);
        }
        if !self.setups_met.get(&outcome.pool).is_some_and(|met| met.contains(&outcome.setup)) {
            self.setups_met.entry(outcome.pool.clone()).or_default().push(outcome.setup);
        }
        match self.causes.judge(plan, outcome, inputs) {
            None => self.apply_success(plan, index, outcome),
            Some(why) => {
                self.voided.add(index, why);
                self.apply_setback(index, outcome);
            }
        }
    }

    fn apply_success(&mut self, plan: &Plan, index: u32, outcome: &Outcome) {
        if self.is_needed() && self.yields.get(&index).is_none_or(|known| self.causes.prefers(plan, outcome, known)) {
            let known = self.yields.insert(index, Arc::new(Outcome { stderr: String::new(), ..outcome.clone() }));
            self.replaced |=
                known.is_some_and(|known| known.attempt != outcome.attempt || known.shard != outcome.shard);
        }
        let state = if outcome.edition < self.edition.tasks_since { State::Reused } else { State::Succeeded };
        // While its segment cannot be read, a success is stored anew from the journal. Either copy may come first.
        if state == State::Reused && self.state_at(index) == State::Succeeded {
            self.mark(index, state, Some(&outcome.pool));
        }
        if self.has_succeeded_at(index) {
            return;
        }
        self.mark(index, state, Some(&outcome.pool));
        self.pools[&outcome.pool].successes.add(outcome.ran);
        self.successes.add(outcome.ran);
        self.first_success = Some(self.first_success.map_or(outcome.at, |first| first.min(outcome.at)));
        self.setbacks.remove(&outcome.task);
        self.failures.remove(&index);
        self.kept = self.kept + KeptBytes::of([outcome]);
        if let Some(words) = outcome.left_out() {
            let (count, first) = &mut self.left_out;
            *count += 1;
            if first.as_ref().is_none_or(|(first, _)| index < *first) {
                *first = Some((index, words.into()));
            }
        }
    }

    fn apply_setback(&mut self, index: u32, outcome: &Outcome) {
        let Outcome { task, attempt, verdict, ran, outran, at, .. } = *outcome;
        if self.knows(task, attempt, verdict == Verdict::Succeeded) {
            return;
        }
        let forgiven =
            outcome.edition < self.edition.failures_since || matches!(verdict, Verdict::Cancelled | Verdict::Succeeded);
        let gave_up = self.edition.gives_up(outcome).then_some(at);
        if verdict != Verdict::Succeeded {
            self.kept = self.kept + KeptBytes::of([outcome]);
        }
        if !forgiven && verdict != Verdict::Lost {
            self.unsuccessful.add(ran);
        }
        if gave_up.is_some() {
            self.failures.insert(index, outcome.clone());
            if self.failures.len() > FAILURES_SHOWN {
                self.failures.pop_last();
            }
        }
        let advanced = outcome.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.advanced);
        let checkpoint = advanced.then(|| Arc::new(Outcome { stderr: String::new(), ..outcome.clone() }));
        let (pool, resumable) = (outcome.pool.clone(), outcome.is_resumable());
        let setback = Setback { attempt, verdict, pool, ran, outran, resumable, checkpoint, forgiven, gave_up };
        self.setbacks.entry(task).or_default().push(setback);
        self.refresh(task);
    }

    fn refresh(&mut self, task: TaskKey) {
        let Some(index) = self.tasks.index(task) else { return };
        if self.has_succeeded_at(index) {
            return;
        }
        let (state, pool) = match (self.setbacks(task).find(|setback| setback.gave_up.is_some()), self.holds.get(&task))
        {
            (Some(last), _) => (State::Failed, Some(last.pool.clone())),
            (None, Some(hold)) => {
                (if hold.running > 0 { State::Running } else { State::Queued }, Some(hold.pool.clone()))
            }
            (None, None) if self.held_back[0].contains(index) => (State::Blocked, None),
            (None, None) if self.held_back[1].contains(index) => (State::Skipped, None),
            (None, None) => (State::Pending, None),
        };
        self.mark(index, state, pool.as_ref());
        if state == State::Pending {
            if self.is_troubled(task) { &mut self.again } else { &mut self.fresh }.insert(index);
        }
    }

    /// Only a task that has been in a job has a pool.
    fn mark(&mut self, index: u32, state: State, pool: Option<&PoolName>) {
        let old = self.marks[index as usize];
        match old.state {
            State::Pending => _ = (self.fresh.remove(index), self.again.remove(index)),
            State::Blocked | State::Skipped => self.unplaced[usize::from(old.state == State::Skipped)] -= 1,
            _ => self.pools[usize::from(old.pool)].by_state[old.state as usize] -= 1,
        }
        if matches!(state, State::Blocked | State::Skipped) {
            self.unplaced[usize::from(state == State::Skipped)] += 1;
        }
        if let Some(news) = self.news.as_mut().filter(|_| state != old.state) {
            self.reversed |= old.state.has_ended();
            news.extend(state.has_ended().then_some(index));
        }
        let pool = pool.map_or(0, |pool| {
            let entry = self.pools.entry(pool.clone());
            let place = entry.index();
            entry.or_default().by_state[state as usize] += 1;
            place as u16
        });
        self.marks[index as usize] = Mark { state, pool };
    }
}
