//! Sees every attempt and every stored outcome, and holds them against the promises.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use crate::names::{ShardName, StepId, SweepName};
use crate::record::{Outcome, Verdict};
use crate::sim::truth::Witness;
use crate::space::TaskKey;
use crate::wire::journal::Ending;

/// A submission takes effect at most so long after its intent was written.
const LATEST_SUBMISSION: f64 = 170.0;

/// An attempt: its job, and its place there.
pub type Token = (usize, u32);

#[derive(Default)]
pub struct Task {
    sweep: SweepName,
    running: u32,
    /// Its success is in a journal that can be read, or in the store.
    pub journaled: bool,
    pub stored: bool,
    /// These outlast a purge.
    pub has_succeeded: bool,
    /// Those since the last purge.
    successes: Vec<Token>,
    pub failures: u32,
    pub losses: u32,
}

#[derive(Default, Clone)]
pub struct Job {
    pub sweep: SweepName,
    pub step: StepId,
    pub shard: ShardName,
    /// In its shard.
    pub number: u32,
    pub pool: usize,
    pub setup: u8,
    /// Its pool has had another setup since its own.
    pub outdated: bool,
    /// The attempt whose output each of its tasks was given.
    pub inputs: HashMap<TaskKey, Token>,
    /// The places of the attempts under which a shared file was changed.
    pub spoiled: BTreeSet<u32>,
    pub ended: BTreeSet<u32>,
    /// Its journal is lost if it is killed.
    pub blind: bool,
    pub submitted: f64,
    pub keys: BTreeMap<u32, TaskKey>,
    pub running: u32,
    /// Its Sweep has gone.
    pub orphan: bool,
    /// That was while an intent could not be read, so nobody may ever know of it.
    pub stranded: bool,
}

/// How much may run at once.
#[derive(Default)]
pub struct Limit {
    /// The highest that a spec has allowed, since jobs outlive an edit.
    pub most: u32,
    latest: u32,
}

impl Limit {
    pub fn set(&mut self, limit: u32) {
        (self.most, self.latest) = (self.most.max(limit), limit);
    }
}

#[derive(Default)]
pub struct Judge {
    pub now: f64,
    pub aloud: bool,
    /// The first promise that was broken.
    pub verdict: Option<String>,
    pub tasks: HashMap<TaskKey, Task>,
    pub jobs: Vec<Job>,
    pub pools: BTreeMap<usize, Limit>,
    pub sweeps: BTreeMap<SweepName, Limit>,
    /// Those that allow duplicates, or that were deleted when their intents could not be read.
    pub may_repeat: BTreeSet<SweepName>,
    /// When such an intent of each was last read. No limit can count the jobs that it had by then.
    blinded: BTreeMap<SweepName, f64>,
    /// Those that have not been whole since.
    unseen: BTreeSet<SweepName>,
    pub starts: u64,
    /// The setup that each pool was last given.
    pub setups: BTreeMap<usize, u8>,
    /// The attempts whose outputs have been written, whose successes have been stored, and whose outputs were then lost.
    pub written: BTreeSet<Token>,
    pub stored_tokens: BTreeSet<Token>,
    pub lost: BTreeSet<Token>,
}

impl Judge {
    pub fn say(&self, what: impl Display) {
        if self.aloud {
            println!("{:9.3} {what}", self.now);
        }
    }

    pub fn broken(&mut self, promise: u8, how: impl Display) {
        let verdict = format!("promise {promise} at {:.3} s: {how}", self.now);
        self.say(&verdict);
        self.verdict.get_or_insert(verdict);
    }

    pub fn blind_to(&mut self, sweep: SweepName) {
        self.blinded.insert(sweep.clone(), self.now);
        self.unseen.insert(sweep);
    }

    pub fn sees_again(&mut self, sweep: &SweepName) {
        self.unseen.remove(sweep);
    }

    pub fn sees(&self, sweep: &SweepName) -> bool {
        !self.unseen.contains(sweep)
    }

    pub fn counts(&self, job: &Job) -> bool {
        self.blinded.get(&job.sweep).is_none_or(|read| job.submitted > read + LATEST_SUBMISSION)
    }

    pub fn forget_earlier_limits(&mut self) {
        self.pools.values_mut().chain(self.sweeps.values_mut()).for_each(|limit| limit.most = limit.latest);
    }

    pub fn set_setup(&mut self, pool: usize, setup: u8) {
        self.setups.insert(pool, setup);
        self.jobs.iter_mut().filter(|job| job.pool == pool).for_each(|job| job.outdated |= job.setup != setup);
    }

    pub fn spoil_shared_file(&mut self, pool: usize) {
        for job in self.jobs.iter_mut().filter(|job| job.pool == pool) {
            job.spoiled.extend(job.keys.keys().filter(|position| !job.ended.contains(position)));
        }
    }

    pub fn input_of(&self, (job, position): Token) -> Option<Token> {
        self.jobs[job].inputs.get(&self.jobs[job].keys[&position]).copied()
    }

    /// Whether one of the causes of a success has ever changed.
    fn may_be_void(&self, success: Token) -> bool {
        self.jobs[success.0].outdated
            || self.lost.contains(&success)
            || self.input_of(success).is_some_and(|input| self.may_be_void(input))
    }

    /// Whether a task has a success that we know, or can know, and that nothing speaks against.
    pub fn has_result(&self, key: TaskKey) -> bool {
        let Some(task) = self.tasks.get(&key) else { return false };
        // A blind job that is killed takes its successes with it, so the known one may be any of the others.
        (task.journaled || task.stored) && !task.successes.iter().any(|success| self.may_be_void(*success))
    }

    pub fn stored(&mut self, outcome: &Outcome) {
        if outcome.verdict != Verdict::Succeeded {
            return;
        }
        let number = |name| outcome.result.get(name).and_then(|number| number.get().parse::<u32>().ok()).unwrap_or(0);
        let (job, position) = (number("job") as usize, number("place"));
        self.stored_tokens.insert((job, position));
        if self.jobs[job].spoiled.contains(&position) {
            self.broken(10, format_args!("task {} is stored as a success on a file that was changed", outcome.task));
        }
        let (key, task) = (outcome.task, self.tasks.entry(outcome.task).or_default());
        task.stored = true;
        if !task.has_succeeded || outcome.result.get("key").is_none_or(|said| said.get() != format!("\"k{key}\"")) {
            self.broken(
                1,
                format_args!("task {key} is stored with a result that is not its own: {:?}", outcome.result),
            );
        }
    }

    /// The Sweep's object has gone.
    pub fn released(&mut self, sweep: &SweepName, purged: bool) {
        let seen = self.sees(sweep);
        for job in self.jobs.iter_mut().filter(|job| job.sweep == *sweep && !job.orphan) {
            (job.orphan, job.stranded) = (true, !seen);
        }
        let own = self.tasks.iter_mut().filter(|(_, task)| task.sweep == *sweep);
        let lost = |(key, task): (&TaskKey, &mut Task)| {
            let lost = std::mem::take(&mut task.journaled) && !task.stored;
            task.stored &= !purged;
            task.successes.retain(|_| !purged);
            lost.then_some(*key)
        };
        match own.filter_map(lost).min() {
            _ if !seen => _ = self.may_repeat.insert(sweep.clone()),
            Some(key) => self.broken(1, format_args!("the success of task {key} of {sweep} was never stored")),
            None => {}
        }
    }

    /// A job's journal has come back at its end.
    pub fn delivered(&mut self, job: usize, position: u32) {
        self.tasks.entry(self.jobs[job].keys[&position]).and_modify(|task| task.journaled = true);
    }

    /// A machine has gone, with the journals of these jobs.
    pub fn wiped(&mut self, jobs: &[usize]) {
        for key in jobs.iter().flat_map(|job| self.jobs[*job].keys.values()) {
            self.tasks.entry(*key).and_modify(|task| task.journaled = false);
        }
    }

    fn running(&self, among: impl Fn(&Job) -> bool) -> u32 {
        self.jobs.iter().filter(|job| job.running > 0 && among(job) && self.counts(job)).map(|job| job.running).sum()
    }
}

impl Witness for Judge {
    fn started(&mut self, job: usize, position: u32, key: TaskKey) {
        self.say(format_args!("job {job} starts {key} in place {position}"));
        self.jobs[job].keys.insert(position, key);
        let has_result = self.has_result(key);
        let (sweep, task) = (self.jobs[job].sweep.clone(), self.tasks.entry(key).or_default());
        let earlier = if task.running > 0 { Some("runs") } else { has_result.then_some("has succeeded") };
        (task.sweep, task.running) = (sweep.clone(), task.running + 1);
        if let Some(earlier) = earlier.filter(|_| !self.may_repeat.contains(&sweep)) {
            self.broken(2, format_args!("job {job} starts task {key} of {sweep}, which {earlier}"));
        }
        if self.jobs[job].orphan && !self.jobs[job].stranded {
            self.broken(5, format_args!("job {job} starts a task after {sweep} has gone"));
        }
        self.starts += 1;
        self.jobs[job].running += 1;
        let pool = self.jobs[job].pool;
        let over = [
            self.running(|job| job.pool == pool) > self.pools[&pool].most,
            self.running(|job| job.sweep == sweep) > self.sweeps[&sweep].most,
        ];
        if over.contains(&true) {
            self.broken(6, format_args!("with job {job}, too many tasks run (on its pool, of {sweep}): {over:?}"));
        }
    }

    fn stopped(&mut self, job: usize, key: TaskKey, mut ending: Option<Ending>) {
        let own = &mut self.jobs[job];
        let position =
            *own.keys.iter().find(|(position, known)| **known == key && !own.ended.contains(position)).unwrap().0;
        own.ended.insert(position);
        if own.spoiled.contains(&position) && matches!(ending, Some(Ending::Exit(_))) {
            ending = Some(Ending::InputChanged);
        }
        self.say(format_args!("job {job} ends {key} with {ending:?}"));
        self.jobs[job].running -= 1;
        let (task, succeeded) = (self.tasks.entry(key).or_default(), ending == Some(Ending::Exit(0)));
        task.running -= 1;
        task.has_succeeded |= succeeded;
        task.successes.extend(succeeded.then_some((job, position)));
        task.journaled |= succeeded && !self.jobs[job].blind;
        task.failures += u32::from(ending == Some(Ending::Exit(1)));
        task.losses += u32::from(!matches!(ending, Some(Ending::Exit(_))));
    }
}
