//! What one pool could do for one Sweep from now on: how soon a job would start there, and for how long it serves.

use super::eligibility::Berth;
use super::fleet::Offer;
use super::job::Job;
use super::pool::Pool;
use super::queues::{Usage, Wait};
use super::shape::Shape;
use super::shard::Shard;
use super::sweep::Sweep;
use super::{PoolName, Time};
use crate::api::Objective;
use crate::model::Lane;
use crate::wire::pack::MARGIN;

/// A job that cannot be fed runs for so many times its overhead, within these bounds. Longer would keep others waiting.
const OVERHEADS_PER_PACK: f64 = 30.0;
const PACK_TIME: (f64, f64) = (10.0, 3600.0);
/// Where an eviction loses all that a job has done.
const BLIND_PACK_TIME: f64 = 600.0;
/// Of the items of single tasks, which are all staged before any of those starts.
pub const MOST_BYTES_PER_ARRAY: u64 = 1 << 30;
/// To a site, until a transfer has been timed.
const GUESSED_BYTES_PER_SECOND: f64 = 20e6;
/// A job is planned to fill no more of its walltime than this.
const WALLTIME_FILL: f64 = 0.7;
pub const MOST_TASKS_PER_PACK: u64 = 10_000;

pub struct Outlook<'a> {
    pub name: &'a PoolName,
    pub pool: &'a Pool,
    pub usage: Usage,
    pub shape: Shape,
    /// With workers or with no scheduler, the free slots of each machine.
    pub machines: Option<Vec<Berth>>,
    pub offer: Option<Offer>,
    /// Of one task here.
    pub runtime: f64,
    /// The bytes of one task's inputs that are not here.
    pub lacking: u64,
    /// The run time is measured or given, and not a guess.
    pub informed: bool,
    pub sweep: &'a Sweep,
    /// The Sweep's, on this pool.
    pub shards: Vec<&'a Shard>,
    /// Between two placements.
    pub rest: f64,
    pub now: Time,
}

impl<'a> Outlook<'a> {
    pub fn jobs(&self) -> impl Iterator<Item = (&'a Shard, usize, &'a Job)> {
        self.shards.iter().flat_map(|&shard| shard.live().map(move |(number, job)| (shard, number, job)))
    }

    /// Whether new jobs here are sent more tasks as they run.
    pub fn feeds(&self) -> bool {
        let policy = &self.sweep.policy;
        self.pool.params.traits.linger > 0.0
            && self.sweep.plan.as_ref().is_none_or(|plan| !plan.has_own_items())
            && policy.tasks_per_job.is_none()
            && policy.objective == Objective::FinishSoonest
    }

    pub fn lead(&self) -> f64 {
        self.pool.lead(self.rest)
    }

    /// The wait of a job submitted now, behind so many more of ours. Jobs that are still waiting are evidence too.
    pub fn wait(&self, behind: u32) -> f64 {
        let stall = self.pool.stalled_for(self.now).unwrap_or(0.0);
        let (line, ahead) = (self.pool.line(), self.pool.burst.map_or(0.0, |(since, _)| self.now - since));
        let modelled = (line.at(self.usage.jobs + behind + 1) - ahead).max(line.at(behind + 1));
        let bytes = self.sweep.plan.as_ref().map_or(0, |plan| plan.recipe.size()) as f64
            + (self.own_bytes() - self.lacking) as f64 * f64::from(behind + 1);
        modelled.max(self.usage.overdue.max(stall) + line.per_job * f64::from(behind))
            + bytes * self.pool.learner.seconds_per_byte()
            + self.handover_time() * f64::from(behind + 1)
    }

    /// For the inputs of one job's part of the tasks.
    fn handover_time(&self) -> f64 {
        if self.lacking == 0 {
            return 0.0;
        }
        let (tasks, measured) = (self.sweep.unstarted(), self.pool.learner.seconds_per_byte());
        let pack = (tasks.div_ceil(self.shape.slots.max(1).into()) * u64::from(self.slots_per_job())).min(tasks);
        let bytes = self.lacking.saturating_mul(pack).min(MOST_BYTES_PER_ARRAY.max(self.lacking));
        bytes as f64 * if measured > 0.0 { measured } else { 1.0 / GUESSED_BYTES_PER_SECOND }
    }

    /// How much longer a queued job will wait. What is late by some time is expected to take as long again.
    pub fn wait_left(&self, shard: &Shard, number: usize) -> f64 {
        let wait = Wait::of(self.pool, shard, number, self.now);
        let own = (wait.expected - wait.waited).abs().max(self.pool.learner.iqr / 2.0);
        if wait.passed { own } else { own.max(self.usage.overdue) }
    }

    /// What [`Self::wait_left`] will say of a new job at the least. It starts after those of ours that are before it.
    pub fn least_wait(&self) -> f64 {
        let queued = self.jobs().filter(|(.., job)| job.is_queued());
        let ahead = queued.filter(|(shard, number, _)| !Wait::of(self.pool, shard, *number, self.now).passed);
        ahead.map(|(shard, number, _)| self.wait_left(shard, number)).fold(self.pool.learner.iqr / 2.0, f64::max)
    }

    /// Our running jobs have all of the pool that we can get.
    pub fn is_saturated(&self) -> bool {
        self.usage.overdue > 0.0 && self.usage.running_cpus > 0
    }

    pub fn slots_per_job(&self) -> u32 {
        self.shape.slots_per_job.min(self.sweep.policy.tasks_per_job.unwrap_or(u32::MAX))
    }

    /// The slots that the limits and the machines leave.
    pub fn free(&self) -> u32 {
        let machines =
            self.machines.as_ref().map_or(u32::MAX, |machines| machines.iter().map(|berth| berth.free).sum());
        self.shape.free(&self.usage).min(machines)
    }

    /// What each job waits for a VM of its own, if it needs one.
    fn toll(&self) -> f64 {
        self.offer.as_ref().map_or(0.0, |offer| offer.toll)
    }

    /// The slots that a further worker would bring.
    pub fn worker_slots(&self) -> u32 {
        if self.toll() > 0.0 { self.shape.per_worker.min(self.slots_per_job()) } else { self.shape.per_worker }.max(1)
    }

    /// The slots that we had when further jobs of ours stopped starting.
    pub fn width(&self) -> Option<u32> {
        self.pool.learner.width.map(|cpus| cpus.div_ceil(self.shape.each.cpu))
    }

    /// What is staged for each task alone.
    pub fn own_bytes(&self) -> u64 {
        self.sweep.plan.as_ref().map_or(0, |plan| plan.own_bytes()) + self.lacking
    }

    /// For how long a job that is not fed is given work.
    pub fn pack_time(&self) -> f64 {
        let longest = if self.pool.params.traits.blind { BLIND_PACK_TIME } else { PACK_TIME.1 };
        (OVERHEADS_PER_PACK * (self.toll() + self.wait(0) + self.pool.reaction())).clamp(PACK_TIME.0, longest)
    }

    /// The most tasks that a new job runs in its life.
    pub fn stint(&self, slots: u32) -> u64 {
        let room = self.pool.params.walltime.map_or(f64::INFINITY, |walltime| walltime * WALLTIME_FILL);
        let tasks = |time: f64| ((time / self.runtime) as u64).max(1).saturating_mul(slots.into());
        match self.sweep.policy.tasks_per_job {
            Some(tasks) => tasks.into(),
            None if self.feeds() => tasks(room),
            None if self.informed => {
                let staged = (MOST_BYTES_PER_ARRAY / self.own_bytes().max(1)).max(slots.into());
                tasks(self.pack_time().min(room)).min(staged).min(MOST_TASKS_PER_PACK)
            }
            None => slots.into(),
        }
    }

    /// The jobs that will take one's place when it has ended, one after another.
    pub fn successors(&self, end: f64, slots: u32) -> Lane {
        let wait = self.pool.line().at(self.usage.jobs.max(1)).max(self.usage.overdue);
        let turnover = self.toll() + wait + self.pool.reaction();
        let toll = turnover / self.stint(slots).div_ceil(slots.into()) as f64;
        Lane::new(end + turnover - toll, slots, self.runtime + toll)
    }

    /// The time left in which a running job may still start a task.
    pub fn time_left(&self, shard: &Shard, job: &Job) -> f64 {
        let (Some(began), Some(walltime)) = (job.began, shard.intent.walltime) else { return f64::INFINITY };
        let needs =
            if self.informed { self.runtime.max(self.sweep.ledger.successes.longest.min(walltime / 4.0)) } else { 0.0 };
        let left = began + (1.0 - MARGIN.0) * walltime - needs - self.now;
        // The first round is always tried.
        if job.first_round.is_empty() { left.max(0.0) } else { left }
    }
}
