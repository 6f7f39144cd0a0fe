//! What one pool could do for one step from now on: how soon a job would start there, and for how long it would serve.

use super::Snapshot;
use super::eligibility::{self, Target};
use super::queues::Wait;
use super::workers::WorkerOffer;
use crate::api::Objective;
use crate::engine::pools::{Memory, Pool, Shape, Usage};
use crate::engine::shards::{JobInShard, Shard};
use crate::engine::state::StepRef;
use crate::model::Lane;
use crate::names::PoolName;
use crate::time::{Span, Time};
use crate::wire::pack::MARGIN;

/// A job that cannot be fed gets work for so many times its overhead. More would keep other steps waiting.
const OVERHEADS_PER_PACK: f64 = 30.0;
const SHORTEST_PACK: Span = Span::from_secs(10.0);
const LONGEST_PACK: Span = Span::from_secs(3600.0);
/// Without a live journal, an eviction loses all that a job has done.
const LONGEST_PACK_WITHOUT_JOURNAL: Span = Span::from_secs(600.0);
/// A job is planned to fill no more than this share of its walltime.
const WALLTIME_FILL: f64 = 0.7;
/// The speed of staging, until a transfer to the site has been timed.
const GUESSED_BYTES_PER_SECOND: f64 = 20e6;
/// The limit on the files of single tasks in one submission. They are all staged before any of its jobs starts.
pub const MOST_BYTES_PER_ARRAY: u64 = 1 << 30;
pub const MOST_TASKS_PER_PACK: u64 = 10_000;

pub struct PoolEstimate<'a> {
    pub step: StepRef<'a>,
    pub pool: &'a Pool,
    pub usage: Usage,
    pub shape: Shape,
    /// The pool's machines with their free slots, if we know them.
    pub machines: Option<Vec<Target>>,
    /// The workers that the pool could have later, if it has workers.
    pub workers: Option<WorkerOffer>,
    /// How long one task takes on this pool.
    pub run_time: Span,
    /// Whether `run_time` is measured or given, and not a guess.
    pub knows_run_time: bool,
    /// How many bytes of one task's inputs from earlier steps the pool does not have.
    pub missing_input_bytes: u64,
    /// The most slots that a new job may have, if its tasks must be kept apart.
    pub most_slots: Option<u32>,
    /// The step's shards on this pool.
    shards: Vec<&'a Shard>,
    pause: Span,
    now: Time,
}

impl<'a> PoolEstimate<'a> {
    /// An estimate without the run time, the missing inputs and the offer of workers, which take all pools to work out.
    pub fn new(snapshot: Snapshot<'a>, step: StepRef<'a>, pool: &'a Pool, shards: Vec<&'a Shard>) -> Self {
        let shape = pool.shape(step.policy()).unwrap_or_default();
        Self {
            step,
            pool,
            usage: snapshot.usage.get(pool.name()).copied().unwrap_or_default(),
            shape,
            machines: eligibility::machines(step, pool, shape, snapshot.now),
            workers: None,
            run_time: Span::ZERO,
            knows_run_time: false,
            missing_input_bytes: 0,
            most_slots: None,
            shards,
            pause: snapshot.pause,
            now: snapshot.now,
        }
    }

    pub fn name(&self) -> &'a PoolName {
        self.pool.name()
    }

    /// The step's live jobs on this pool.
    pub fn jobs(&self) -> impl Iterator<Item = JobInShard<'a>> {
        self.shards.iter().flat_map(|shard| shard.live_jobs())
    }

    /// Whether new jobs here are sent more tasks as they run.
    pub fn feeds_jobs(&self) -> bool {
        self.pool.capabilities().linger > Span::ZERO
            && self.step.plan().is_none_or(|plan| !plan.has_own_items())
            && self.step.policy().tasks_per_job.is_none()
            && self.step.policy().objective == Objective::FinishSoonest
    }

    /// Whether the pool costs money that the Sweep would rather not spend.
    pub fn is_used_sparingly(&self) -> bool {
        self.pool.params().is_paid() && self.step.sweep.terms().minds_prices()
    }

    /// A job must already have the tasks that it will start within this time.
    pub fn lookahead(&self) -> Span {
        self.pool.lookahead(self.pause)
    }

    // Waiting.

    /// How long the pool's queue is known to stand still: by a job that is overdue now, or by a stall that is remembered.
    pub fn standstill(&self) -> Span {
        self.usage.longest_overdue.max(self.pool.queue().stalled_for(self.now).unwrap_or(Span::ZERO))
    }

    /// How long a job would wait that is submitted now, after `ahead` other new jobs.
    pub fn new_job_wait(&self, ahead: u32) -> Span {
        let modelled = self.pool.delay(self.usage.jobs + ahead + 1) - self.pool.queue().burst_age(self.now);
        let modelled = modelled.max(self.pool.delay(ahead + 1));
        let observed = self.standstill() + self.pool.delay_per_job() * f64::from(ahead);
        let jobs = f64::from(ahead + 1);
        let recipe_bytes = self.step.plan().map_or(0, |plan| plan.recipe.size()) as f64;
        let bytes = recipe_bytes + self.own_file_bytes() as f64 * jobs;
        let staging = Span::from_secs(bytes * self.pool.queue().learner().seconds_per_byte());
        modelled.max(observed) + staging + self.input_staging_time() * jobs
    }

    /// How long it takes to bring the missing inputs here for one job's part of the tasks.
    fn input_staging_time(&self) -> Span {
        if self.missing_input_bytes == 0 {
            return Span::ZERO;
        }
        let tasks = self.step.ledger().unstarted();
        let pack = (tasks.div_ceil(self.shape.slots.max(1).into()) * u64::from(self.slots_per_job())).min(tasks);
        let bytes =
            self.missing_input_bytes.saturating_mul(pack).min(MOST_BYTES_PER_ARRAY.max(self.missing_input_bytes));
        let measured = self.pool.queue().learner().seconds_per_byte();
        Span::from_secs(bytes as f64 * if measured > 0.0 { measured } else { 1.0 / GUESSED_BYTES_PER_SECOND })
    }

    pub fn wait_of(&self, queued: JobInShard<'_>) -> Wait {
        Wait::of(self.pool, queued, self.now)
    }

    /// How much longer a queued job will wait. A job that is late by some time is expected to take as long again.
    pub fn remaining_wait(&self, queued: JobInShard<'_>) -> Span {
        let wait = self.wait_of(queued);
        let own = (wait.expected - wait.waited).abs().max(self.pool.queue().spread() / 2.0);
        if wait.is_overtaken { own } else { own.max(self.usage.longest_overdue) }
    }

    /// The least that [`Self::remaining_wait`] will say of a new job, which starts after the step's jobs that are ahead of it.
    pub fn least_new_job_wait(&self) -> Span {
        let ahead = self.jobs().filter(|it| it.job.is_queued() && !self.wait_of(*it).is_overtaken);
        ahead.map(|it| self.remaining_wait(it)).fold(self.pool.queue().spread() / 2.0, Span::max)
    }

    /// How long each job waits for a VM of its own. Zero unless the pool's policy is `WorkerPerJob`.
    fn boot_cost(&self) -> Span {
        self.workers.as_ref().map_or(Span::ZERO, |offer| offer.boot_per_job)
    }

    // Room.

    pub fn slots_per_job(&self) -> u32 {
        let limits = self.step.policy().tasks_per_job.into_iter().chain(self.most_slots);
        limits.fold(self.shape.slots_per_job, u32::min)
    }

    /// Whether a new job may fill whatever further CPUs the site gives it. Those bring no GPUs, and memory only where it
    /// comes with each CPU.
    pub fn may_widen_jobs(&self) -> bool {
        let (policy, slot) = (self.step.policy(), self.shape.per_slot);
        let needs_only_cpus =
            slot.gpu == 0 && (slot.memory == 0 || matches!(self.pool.params().memory, Memory::PerCpu(_)));
        let has_fixed_width = self.step.has_limited_width() || policy.tasks_per_job.or(self.most_slots).is_some();
        self.pool.may_give_more() && needs_only_cpus && !has_fixed_width && slot.nodes() == 1
    }

    /// How many slots the pool's limits and its machines leave.
    pub fn free_slots(&self) -> u32 {
        let on_machines = self.machines.as_ref().map_or(u32::MAX, |all| all.iter().map(|it| it.free_slots).sum());
        self.shape.free_slots(&self.usage).min(on_machines)
    }

    /// How many more jobs the pool can be sent.
    pub fn free_jobs(&self) -> u32 {
        if self.step.state.scheduler_fault(self.pool).is_some() {
            return 0;
        }
        self.shape.free_jobs(&self.usage).min(self.shape.jobs_per_step.saturating_sub(self.jobs().count() as u32))
    }

    /// How many more submissions may be under way.
    pub fn free_submitters(&self) -> u32 {
        self.pool.submitters().saturating_sub(self.usage.submissions)
    }

    /// How many slots one more worker would bring.
    pub fn slots_of_new_worker(&self) -> u32 {
        let slots = self.shape.slots_per_worker;
        if self.boot_cost() > Span::ZERO { slots.min(self.slots_per_job()).max(1) } else { slots.max(1) }
    }

    /// How many slots we had when further jobs of ours stopped starting.
    pub fn known_width(&self) -> Option<u32> {
        self.pool.queue().width().map(|cpus| cpus.div_ceil(self.shape.per_slot.cpu))
    }

    fn own_file_bytes(&self) -> u64 {
        self.step.plan().map_or(0, |plan| plan.own_bytes())
    }

    /// How many bytes are staged for each task alone.
    pub fn bytes_per_task(&self) -> u64 {
        self.own_file_bytes() + self.missing_input_bytes
    }

    // How long a job serves.

    /// For how long a job that cannot be fed is given work.
    fn pack_duration(&self) -> Span {
        let longest =
            if self.pool.capabilities().journal.is_live() { LONGEST_PACK } else { LONGEST_PACK_WITHOUT_JOURNAL };
        let overhead = self.boot_cost() + self.new_job_wait(0) + self.pool.reaction_time();
        (OVERHEADS_PER_PACK * overhead).clamp(SHORTEST_PACK, longest)
    }

    /// The most tasks that a new job with so many slots runs in its life.
    pub fn max_tasks_per_job(&self, slots: u32) -> u64 {
        let usable_walltime = self.pool.params().walltime.map_or(Span::FOREVER, |walltime| walltime * WALLTIME_FILL);
        let tasks_in = |time: Span| ((time / self.run_time) as u64).max(1).saturating_mul(slots.into());
        match self.step.policy().tasks_per_job {
            Some(tasks) => tasks.into(),
            None if self.feeds_jobs() => tasks_in(usable_walltime),
            // The trials of a second round would be chosen without the scores of the first.
            None if self.knows_run_time && self.step.ledger().scores().is_none() => {
                let by_size = (MOST_BYTES_PER_ARRAY / self.bytes_per_task().max(1)).max(slots.into());
                tasks_in(self.pack_duration().min(usable_walltime)).min(by_size).min(MOST_TASKS_PER_PACK)
            }
            None => slots.into(),
        }
    }

    /// One lane for the jobs that will take the place of a job that ends in `end`, one after another. The gap between two of
    /// them is spread over the rounds of tasks that each runs.
    pub fn successors(&self, end: Span, slots: u32) -> Lane {
        let wait = self.pool.delay(self.usage.jobs.max(1)).max(self.usage.longest_overdue);
        let gap = self.boot_cost() + wait + self.pool.reaction_time();
        let gap_per_round = gap / self.max_tasks_per_job(slots).div_ceil(slots.into()) as f64;
        Lane::new(end + gap - gap_per_round, slots, self.run_time + gap_per_round)
    }

    /// For how much longer a running job may still start a task. Negative once its walltime is too short for that.
    pub fn time_to_start_tasks(&self, running: JobInShard<'_>) -> Span {
        let (Some(began), Some(walltime)) = (running.job.walltime_start(), running.intent().walltime) else {
            return Span::FOREVER;
        };
        let long_task = self.run_time.max(self.step.ledger().run_times().longest().min(walltime / 4.0));
        let needs = if self.knows_run_time { long_task } else { Span::ZERO };
        let left = began + (1.0 - MARGIN.0) * walltime - needs - self.now;
        // The runner always tries a first round of tasks.
        if running.job.tasks().first_round().is_empty() { left.max(Span::ZERO) } else { left }
    }
}
