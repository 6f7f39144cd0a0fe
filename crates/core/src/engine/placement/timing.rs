//! How long a step's tasks take: on each pool, in each job, and by their sizes.

use std::collections::BTreeMap;

use crate::engine::shards::{Job, JobInShard, Shard};
use crate::engine::state::StepRef;
use crate::model::{Evidence, PoolRuns, Run, RunTimes, Slowdown, mean, rescale};
use crate::names::PoolName;
use crate::space::TaskKey;
use crate::time::{Span, Time};

/// The sizes of about so many tasks stand for those of all.
const TASKS_SAMPLED: usize = 64;
/// An attempt that was moved away is evidence against its pool for so many times as long as it ran.
const MEMORY_OF_MOVES: f64 = 4.0;
/// A pool's speed is remembered for later Sweeps once so many tasks have succeeded there, or been moved away.
const FEWEST_TO_REMEMBER: u64 = 8;
/// A runner's computation is not the tasks', so a pace that is close to the average says little. This is the square of the
/// logarithm of a pace that is half believed.
const DOUBT_OF_PACE: f64 = 0.04;
/// Stored speeds are out of date if a pool's pace differs from its stored speed by more than this factor.
const OUTDATED: f64 = 2.0;
/// A task that has been held up on a stalled pool is taken to have at least this share of the usual work left.
const LEFT_AFTER_STALL: f64 = 0.5;

/// A task that is running, as it was last seen.
#[derive(Clone, Copy)]
pub struct RunningTask {
    pub position: u32,
    pub key: TaskKey,
    pub size: f64,
    /// The work is scaled to a task of mean size.
    pub run: Run,
}

/// Pools are known by their indexes in the list that [`Timing::new`] was given.
pub struct Timing<'a> {
    step: StepRef<'a>,
    /// The given pools, and then the step's others, which only add their evidence.
    pools: Vec<PoolName>,
    run_times: RunTimes,
    /// For each pool, the slowdown that most of its jobs report, if any reports its pace.
    reported: Vec<Option<Slowdown>>,
    /// The mean size of the tasks that have not started.
    unstarted_size: f64,
    now: Time,
}

/// The tasks that a job runs.
pub fn running_tasks<'a>(step: StepRef<'a>, it: JobInShard<'a>, now: Time) -> impl Iterator<Item = RunningTask> {
    let (timings, usual_rate) = (step.ledger().timings(), step.history().usual_rate(&it.intent().pool));
    let plan = step.step.plan().filter(|_| timings.knows_sizes());
    let last_read = it.job.last_read().unwrap_or(now);
    it.job.tasks().running().map(move |(position, started)| {
        let (key, until) = (it.job.tasks().attempt(position).task, last_read.max(started));
        let task = plan.and_then(|plan| plan.tasks.index(key));
        let size = task.map_or(1.0, |task| timings.size(task));
        let work = usual_rate.map_or(until - started, |usual| it.job.pace().work_between(usual, started, until));
        let run = Run { task: task.unwrap_or(0), started, until, work: work.as_secs() / size };
        RunningTask { position, key, size, run }
    })
}

/// The mean size of a step's unstarted tasks, from a sample of them.
fn unstarted_size(step: StepRef<'_>) -> Option<f64> {
    let (ledger, timings) = (step.ledger(), step.ledger().timings());
    let plan = step.step.plan().filter(|_| timings.knows_sizes())?;
    let mut pending = ledger.fresh() | ledger.to_retry();
    if let Some(class) = step.class {
        pending &= &class.tasks;
    }
    let stride = (ledger.unstarted() as usize / TASKS_SAMPLED).max(1);
    let of_pending = (0..pending.len() as u32).step_by(stride).filter_map(|rank| pending.select(rank));
    let waiting = step.own_shards().flat_map(Shard::live_jobs).flat_map(|it| it.job.tasks().waiting());
    mean(of_pending.chain(waiting.step_by(stride).filter_map(|task| plan.tasks.index(task))).map(|it| timings.size(it)))
}

fn stored_speeds(step: StepRef<'_>, pools: &[PoolName], now: Time) -> Vec<Option<f64>> {
    let stored = |pool: &PoolName| step.state.pools.get(pool)?.queue().learner().speed?.at(now);
    pools.iter().map(|pool| step.history().speed_from_before(pool, stored(pool))).collect()
}

/// The speed that is expected of each pool: what earlier tasks have shown, unless the step's runners clearly measure otherwise,
/// or else what those have measured.
fn expected_speeds(step: StepRef<'_>, pools: &[PoolName], now: Time) -> Vec<Option<f64>> {
    let stored = rescale(&stored_speeds(step, pools, now), &[]);
    let rates: Vec<_> = pools.iter().map(|pool| step.history().usual_rate(pool)).collect();
    let believed = |speed: f64| speed.powf(speed.ln().powi(2) / (speed.ln().powi(2) + DOUBT_OF_PACE));
    let measured = rescale(&rates, &stored);
    let both = || stored.iter().zip(&measured);
    let is_outdated =
        both().filter_map(|(stored, measured)| stored.zip(*measured)).any(|(a, b)| (a / b).max(b / a) > OUTDATED);
    let expected = |(stored, measured): (&Option<f64>, &Option<f64>)| {
        let measured = measured.map(believed);
        if is_outdated { measured.or(*stored) } else { stored.or(measured) }
    };
    both().map(expected).collect()
}

impl<'a> Timing<'a> {
    /// `shards` are those of the step on each pool.
    pub fn new(step: StepRef<'a>, pools: &[PoolName], shards: &BTreeMap<&PoolName, Vec<&'a Shard>>, now: Time) -> Self {
        let others = step.ledger().pools().filter(|pool| !pools.contains(pool));
        let pools: Vec<_> = pools.iter().chain(others).cloned().collect();
        let timings = step.ledger().timings();
        let jobs_on = |pool: &PoolName| {
            let jobs = shards.get(pool).into_iter().flatten().flat_map(|shard| shard.jobs());
            jobs.filter(|it| it.job.has_begun() && !it.job.is_finished() && !it.job.is_suspended())
        };
        let scaled = |run: Run| Run { work: run.work / timings.size(run.task), ..run };
        let is_remembered = |run: &Run| now - run.until < MEMORY_OF_MOVES * (run.until - run.started);
        let evidence = |(pool, expected_speed): (&PoolName, Option<f64>)| {
            let runs = timings.on(pool);
            let (mean, mean_log) = timings.mean_work_on(pool).unwrap_or_default();
            let (mut running, mut restarted) = (Vec::new(), Vec::new());
            for task in jobs_on(pool).flat_map(|it| running_tasks(step, it, now)) {
                let was_moved = timings.moves().count() > 0 && step.ledger().moves(task.key).next().is_some();
                if was_moved { &mut restarted } else { &mut running }.push(task.run);
            }
            Evidence {
                count: runs.map_or(0, |runs| runs.successes().count()),
                mean,
                mean_log,
                recent: runs.into_iter().flat_map(PoolRuns::recent).map(scaled).collect(),
                running,
                restarted,
                has_pace: step.history().usual_rate(pool).is_some(),
                moved: runs.into_iter().flat_map(PoolRuns::moved).filter(is_remembered).map(scaled).collect(),
                expected_speed,
            }
        };
        let evidence: Vec<_> = pools.iter().zip(expected_speeds(step, &pools, now)).map(evidence).collect();
        let reported = |pool: &PoolName| {
            let usual_rate = step.history().usual_rate(pool)?;
            let mut each: Vec<_> = jobs_on(pool).filter_map(|it| it.job.pace().slowdown(usual_rate, now)).collect();
            each.sort_unstable_by(|a, b| a.factor.total_cmp(&b.factor));
            each.get(each.len().saturating_sub(1) / 2).copied()
        };
        Self {
            step,
            run_times: RunTimes::new(&evidence, step.policy().expected.or(timings.failures().mean())),
            reported: pools.iter().map(reported).collect(),
            unstarted_size: unstarted_size(step).unwrap_or(1.0),
            pools,
            now,
        }
    }

    pub fn run_times(&self) -> &RunTimes {
        &self.run_times
    }

    pub fn unstarted_size(&self) -> f64 {
        self.unstarted_size
    }

    /// The slowdown that a job has reported. A job that has reported nothing, or is yet to be made, has that of its pool.
    fn pace(&self, pool: usize, job: Option<&Job>) -> Slowdown {
        let (history, name) = (self.step.history(), &self.pools[pool]);
        let own = job.zip(history.usual_rate(name)).and_then(|(job, usual)| job.pace().slowdown(usual, self.now));
        own.or(self.reported[pool]).unwrap_or_else(|| history.slowdown(name, self.now))
    }

    /// How long a task of this size takes in a job, or with `None` in a new job.
    pub fn run_time(&self, pool: usize, job: Option<&Job>, size: f64) -> Span {
        let stalled = self.run_times.stall(pool).stretch(self.run_times.lasting_mean(pool) * size);
        let usual = self.run_times.mean(pool) * size;
        self.pace(pool, job).stretch(if self.run_times.stall(pool).is_slowed() { usual.max(stalled) } else { usual })
    }

    /// The same, by evidence about the pool or the node alone, which no single task can change much.
    pub fn proven_run_time(&self, pool: usize, job: Option<&Job>, size: f64) -> Span {
        let usual = self.run_times.lasting_mean(pool) * size;
        self.pace(pool, job).stretch(self.run_times.stall(pool).stretch(usual))
    }

    /// How much longer a running task is expected to take.
    pub fn remaining(&self, pool: usize, job: &Job, task: &RunningTask) -> Span {
        let left = self.run_times.remaining(pool, Span::from_secs(task.run.work));
        self.time_left(pool, job, task, left)
    }

    /// If a running task turns out to be a long one: how much longer it takes, and what its size then is.
    pub fn if_long(&self, pool: usize, job: &Job, task: &RunningTask) -> (Span, f64) {
        let stall = self.run_times.stall(pool);
        let held_up = (stall.lasted / (task.run.until - task.run.started)).min(1.0);
        let done = Span::from_secs(task.run.work * (1.0 - held_up * (1.0 - 1.0 / stall.factor)));
        // Nobody knows when the stall began, and so how far the task had got.
        let done = if stall.is_slowed() { done.min(self.run_times.lasting_mean(pool)) } else { done };
        let left = self.run_times.long_remaining(pool, done);
        (self.time_left(pool, job, task, left), (done + left) / self.run_times.lasting_mean(pool) * task.size)
    }

    /// In how long a task will end that had `left` to do when it was last seen, at the usual pace and scaled to the mean size.
    fn time_left(&self, pool: usize, job: &Job, task: &RunningTask, mut left: Span) -> Span {
        let stall = self.run_times.stall(pool);
        if stall.is_slowed() {
            left = left.max(LEFT_AFTER_STALL * self.run_times.lasting_mean(pool));
        }
        (self.pace(pool, Some(job)).stretch(stall.stretch(left * task.size)) - (self.now - task.run.until))
            .max(Span::ZERO)
    }

    /// The slowdown that most jobs report, for each pool on which any reports its pace.
    pub fn reported_slowdowns(&self) -> Vec<(PoolName, Slowdown)> {
        self.pools.iter().zip(&self.reported).filter_map(|(pool, it)| Some((pool.clone(), (*it)?))).collect()
    }

    /// The speeds that the step has shown, on the scale of those that are stored.
    pub fn measured_speeds(&self) -> Vec<(PoolName, f64)> {
        let speed = |(index, pool): (usize, &PoolName)| {
            let runs = self.step.ledger().timings().on(pool);
            let seen = runs.map_or(0, |runs| runs.successes().count() + runs.moved().count() as u64);
            let is_measured = seen >= FEWEST_TO_REMEMBER || self.step.history().usual_rate(pool).is_some();
            is_measured.then(|| 1.0 / self.run_times.lasting_mean(index).as_secs())
        };
        if self.step.ledger().run_times().count() < FEWEST_TO_REMEMBER {
            return Vec::new();
        }
        let speeds: Vec<_> = self.pools.iter().enumerate().map(speed).collect();
        let speeds = rescale(&speeds, &stored_speeds(self.step, &self.pools, self.now));
        self.pools.iter().zip(speeds).filter_map(|(pool, speed)| Some((pool.clone(), speed?))).collect()
    }
}
