//! Observes every attempt and every stored outcome, and checks them against the promises.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;

use crate::names::{ShardName, StepId, SweepName};
use crate::record::{Outcome, Verdict};
use crate::sim::truth::AttemptObserver;
use crate::space::TaskKey;
use crate::wire::journal::Ending;

/// A submission takes effect at most this many seconds after its intent was written.
const LATEST_SUBMISSION: f64 = 170.0;

/// Identifies an attempt by its job and its position in that job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct AttemptId {
    pub job: usize,
    pub position: u32,
}

/// What has really happened to a task.
#[derive(Default)]
pub struct Task {
    sweep: SweepName,
    /// How many attempts are running.
    running: u32,
    /// Whether a success is in a journal that can be read.
    pub journaled: bool,
    /// Whether a success is in the store.
    pub stored: bool,
    /// Whether any attempt has succeeded, even before a purge.
    pub has_succeeded: bool,
    /// The attempts that have succeeded since the last purge.
    successes: Vec<AttemptId>,
    /// How many attempts have exited with an error, even before a purge.
    pub failures: u32,
    /// How many attempts have ended with no exit code, even before a purge.
    pub losses: u32,
}

/// What has really happened to a job.
#[derive(Default, Clone)]
pub struct Job {
    pub sweep: SweepName,
    pub step: StepId,
    pub shard: ShardName,
    /// The job's index in its shard.
    pub number: u32,
    pub pool: usize,
    /// The number of the `setup` that the job was submitted with.
    pub setup: u8,
    /// Whether the job's pool has had another setup since.
    pub outdated: bool,
    /// For each of the job's tasks, the attempt whose output the task was given.
    pub inputs: HashMap<TaskKey, AttemptId>,
    /// The positions of the attempts during which a shared file was changed.
    pub spoiled: BTreeSet<u32>,
    /// The positions of the attempts that have ended.
    pub ended: BTreeSet<u32>,
    /// Whether the journal comes back only at the job's end, and so is lost if the job is killed.
    pub has_deferred_journal: bool,
    pub submitted: f64,
    /// The task that was started at each position.
    pub keys: BTreeMap<u32, TaskKey>,
    /// How many attempts are running.
    pub running: u32,
    /// Whether the job's Sweep has gone.
    pub orphan: bool,
    /// Whether the Sweep went while an intent could not be read, so that the operator may never know of this job.
    pub stranded: bool,
}

/// How much may run at once.
#[derive(Default)]
pub struct Limit {
    /// The highest limit that a spec has had. The checker allows this much, since jobs outlive an edit.
    pub most: u32,
    latest: u32,
}

impl Limit {
    pub fn set(&mut self, limit: u32) {
        self.most = self.most.max(limit);
        self.latest = limit;
    }
}

#[derive(Default)]
pub struct Checker {
    pub now: f64,
    pub verbose: bool,
    pub first_violation: Option<String>,
    pub tasks: HashMap<TaskKey, Task>,
    /// Our jobs, in the order of the cluster's jobs.
    pub jobs: Vec<Job>,
    /// Each pool's `limits.cpu`.
    pub pools: BTreeMap<usize, Limit>,
    /// Each Sweep's `maxParallel`.
    pub sweeps: BTreeMap<SweepName, Limit>,
    /// The Sweeps that may run a task twice: they allow duplicates, or were deleted when their intents could not be
    /// read.
    pub may_repeat: BTreeSet<SweepName>,
    /// When a damaged intent or feed of each Sweep was last read. No limit can count the jobs that the Sweep had by
    /// then.
    unreadable_intent_read_at: BTreeMap<SweepName, f64>,
    /// The Sweeps that have not been whole since a damaged intent or feed of theirs was read.
    with_unknown_jobs: BTreeSet<SweepName>,
    /// How many attempts have started.
    pub starts: u64,
    /// How many outcomes of moved attempts have been stored.
    pub moves: u32,
    /// How many outcomes of pruned attempts have been stored.
    pub pruned: u32,
    /// The setup that each pool was last given.
    pub setups: BTreeMap<usize, u8>,
    /// The attempts whose outputs have been written.
    pub written: BTreeSet<AttemptId>,
    pub stored_successes: BTreeSet<AttemptId>,
    /// The stored successes whose outputs were then removed or changed.
    pub lost: BTreeSet<AttemptId>,
}

impl Checker {
    pub fn log(&self, what: impl Display) {
        if self.verbose {
            println!("{:9.3} {what}", self.now);
        }
    }

    /// Fails the trial. `promise` is a number in `docs/internals/promises.md`.
    pub fn report_violation(&mut self, promise: u8, how: impl Display) {
        let violation = format!("promise {promise} at {:.3} s: {how}", self.now);
        self.log(&violation);
        self.first_violation.get_or_insert(violation);
    }

    pub fn note_unreadable_intent(&mut self, sweep: SweepName) {
        self.unreadable_intent_read_at.insert(sweep.clone(), self.now);
        self.with_unknown_jobs.insert(sweep);
    }

    pub fn note_repaired(&mut self, sweep: &SweepName) {
        self.with_unknown_jobs.remove(sweep);
    }

    /// Whether the operator can know all of the Sweep's jobs.
    pub fn knows_jobs_of(&self, sweep: &SweepName) -> bool {
        !self.with_unknown_jobs.contains(sweep)
    }

    /// A job does not count if it may belong to an intent that the operator could not read.
    pub fn counts_towards_limits(&self, job: &Job) -> bool {
        self.unreadable_intent_read_at.get(&job.sweep).is_none_or(|read| job.submitted > read + LATEST_SUBMISSION)
    }

    pub fn forget_earlier_limits(&mut self) {
        for limit in self.pools.values_mut().chain(self.sweeps.values_mut()) {
            limit.most = limit.latest;
        }
    }

    pub fn set_setup(&mut self, pool: usize, setup: u8) {
        self.setups.insert(pool, setup);
        for job in self.jobs.iter_mut().filter(|job| job.pool == pool) {
            job.outdated |= job.setup != setup;
        }
    }

    pub fn spoil_shared_file(&mut self, pool: usize) {
        for job in self.jobs.iter_mut().filter(|job| job.pool == pool) {
            job.spoiled.extend(job.keys.keys().filter(|position| !job.ended.contains(position)));
        }
    }

    /// The attempt whose output this attempt was given.
    pub fn input_of(&self, AttemptId { job, position }: AttemptId) -> Option<AttemptId> {
        self.jobs[job].inputs.get(&self.jobs[job].keys[&position]).copied()
    }

    /// Whether one of the causes of a success has ever changed.
    fn may_be_invalid(&self, success: AttemptId) -> bool {
        self.jobs[success.job].outdated
            || self.lost.contains(&success)
            || self.input_of(success).is_some_and(|input| self.may_be_invalid(input))
    }

    /// Whether a task has a success that we know, or can know, and that nothing speaks against.
    pub fn has_result(&self, key: TaskKey) -> bool {
        let Some(task) = self.tasks.get(&key) else { return false };
        // A killed job with a deferred journal loses its successes, so the known success may be any of the others.
        (task.journaled || task.stored) && !task.successes.iter().any(|success| self.may_be_invalid(*success))
    }

    /// Checks an outcome that is being written to the store.
    pub fn stored(&mut self, outcome: &Outcome) {
        self.moves += u32::from(outcome.moved);
        self.pruned += u32::from(outcome.pruned);
        if outcome.verdict != Verdict::Succeeded {
            return;
        }
        let number = |name| outcome.result.get(name).and_then(|number| number.get().parse::<u32>().ok()).unwrap_or(0);
        let job = number("job") as usize;
        let position = number("place");
        self.stored_successes.insert(AttemptId { job, position });
        if self.jobs[job].spoiled.contains(&position) {
            self.report_violation(
                10,
                format_args!("task {} is stored as a success on a file that was changed", outcome.task),
            );
        }
        let key = outcome.task;
        let task = self.tasks.entry(key).or_default();
        task.stored = true;
        if !task.has_succeeded || outcome.result.get("key").is_none_or(|said| said.get() != format!("\"k{key}\"")) {
            self.report_violation(
                1,
                format_args!("task {key} is stored with a result that is not its own: {:?}", outcome.result),
            );
        }
    }

    /// Notes that a Sweep's object has gone, and checks that all of its successes were stored.
    pub fn released(&mut self, sweep: &SweepName, purged: bool) {
        let knows_jobs = self.knows_jobs_of(sweep);
        for job in self.jobs.iter_mut().filter(|job| job.sweep == *sweep && !job.orphan) {
            job.orphan = true;
            job.stranded = !knows_jobs;
        }
        let mut never_stored = Vec::new();
        for (key, task) in self.tasks.iter_mut().filter(|(_, task)| task.sweep == *sweep) {
            if task.journaled && !task.stored {
                never_stored.push(*key);
            }
            task.journaled = false;
            if purged {
                task.stored = false;
                task.successes.clear();
            }
        }
        if !knows_jobs {
            self.may_repeat.insert(sweep.clone());
        } else if let Some(key) = never_stored.into_iter().min() {
            self.report_violation(1, format_args!("the success of task {key} of {sweep} was never stored"));
        }
    }

    /// Notes that a deferred journal has come back with a success at this position.
    pub fn delivered(&mut self, job: usize, position: u32) {
        if let Some(task) = self.tasks.get_mut(&self.jobs[job].keys[&position]) {
            task.journaled = true;
        }
    }

    /// Notes that a machine has gone, with the journals of these jobs.
    pub fn wiped(&mut self, jobs: &[usize]) {
        for key in jobs.iter().flat_map(|job| self.jobs[*job].keys.values()) {
            if let Some(task) = self.tasks.get_mut(key) {
                task.journaled = false;
            }
        }
    }

    /// How many attempts that count towards limits are running in the selected jobs.
    fn running(&self, is_selected: impl Fn(&Job) -> bool) -> u32 {
        let counted = |job: &&Job| job.running > 0 && is_selected(job) && self.counts_towards_limits(job);
        self.jobs.iter().filter(counted).map(|job| job.running).sum()
    }
}

impl AttemptObserver for Checker {
    fn started(&mut self, job: usize, position: u32, key: TaskKey) {
        self.log(format_args!("job {job} starts {key} in place {position}"));
        self.jobs[job].keys.insert(position, key);
        let has_result = self.has_result(key);
        let sweep = self.jobs[job].sweep.clone();
        let task = self.tasks.entry(key).or_default();
        let was_running = task.running > 0;
        task.sweep = sweep.clone();
        task.running += 1;
        if (was_running || has_result) && !self.may_repeat.contains(&sweep) {
            let earlier = if was_running { "runs" } else { "has succeeded" };
            self.report_violation(2, format_args!("job {job} starts task {key} of {sweep}, which {earlier}"));
        }
        if self.jobs[job].orphan && !self.jobs[job].stranded {
            self.report_violation(5, format_args!("job {job} starts a task after {sweep} has gone"));
        }
        self.starts += 1;
        self.jobs[job].running += 1;
        let pool = self.jobs[job].pool;
        let over_pool_limit = self.running(|job| job.pool == pool) > self.pools[&pool].most;
        let over_sweep_limit = self.running(|job| job.sweep == sweep) > self.sweeps[&sweep].most;
        if over_pool_limit || over_sweep_limit {
            let over = format!("(on its pool, of {sweep}): [{over_pool_limit}, {over_sweep_limit}]");
            self.report_violation(6, format_args!("with job {job}, too many tasks run {over}"));
        }
    }

    fn stopped(&mut self, job: usize, key: TaskKey, mut ending: Option<Ending>) {
        let record = &mut self.jobs[job];
        let mut unended = record.keys.iter().filter(|(position, _)| !record.ended.contains(position));
        let (&position, _) = unended.find(|(_, started)| **started == key).unwrap();
        record.ended.insert(position);
        record.running -= 1;
        if record.spoiled.contains(&position) && matches!(ending, Some(Ending::Exit(_) | Ending::Pruned)) {
            ending = Some(Ending::InputChanged);
        }
        self.log(format_args!("job {job} ends {key} with {ending:?}"));
        let task = self.tasks.entry(key).or_default();
        task.running -= 1;
        match ending {
            Some(Ending::Exit(0) | Ending::Pruned) => {
                task.has_succeeded = true;
                task.successes.push(AttemptId { job, position });
                // Without its intent, nothing leads to a job's journal.
                task.journaled |= !self.jobs[job].has_deferred_journal && !self.jobs[job].stranded;
            }
            Some(Ending::Exit(1)) => task.failures += 1,
            Some(Ending::Exit(_)) => {}
            _ => task.losses += 1,
        }
    }
}
