//! Asks `placement` for its decisions on each step of each Sweep in turn, and carries them out.
//!
//! Each step's decisions are carried out before the next step is planned, so that the next sees what is left of the pools.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Output;
use crate::engine::placement::eligibility::open_pools;
use crate::engine::placement::prices;
use crate::engine::placement::queues::{self, Usages, Wait};
use crate::engine::placement::{self, Decisions, FairShare, FleetOrder, JobArray, NewShard, PoolTiming, Snapshot};
use crate::engine::protocol::{Action, StoredInputs, SubmitRequest};
use crate::engine::shards::{JobRef, Shard};
use crate::engine::state::{State, StepRef};
use crate::engine::sweeps::SweepMode;
use crate::model::Speed;
use crate::names::{PoolName, ShardName, StepId};
use crate::reason::JobReason;
use crate::record::{Attempt, Feed, Intent};
use crate::space::Plan;
use crate::time::{Span, Time};

/// The most that a calibration adds to one submission.
const MOST_PADDING_BYTES: u64 = 256 << 20;

/// A step that has tasks to place or jobs to look after, with the pools that can take its work.
struct Turn {
    step: StepId,
    /// The id of the class of tasks whose turn it is, if the step has classes.
    class: Option<u64>,
    open_pools: Vec<PoolName>,
}

impl Turn {
    fn step<'a>(&self, state: &'a State) -> Option<StepRef<'a>> {
        Some(state.step(&self.step)?.in_class(self.class))
    }
}

/// One placement in progress.
struct Placing<'a> {
    state: &'a mut State,
    random: &'a mut fastrand::Rng,
    out: &'a mut Output,
    /// What our jobs take of each pool. Each new shard is added as it is made.
    usage: Usages,
    pause: Span,
    now: Time,
}

/// Places work. `pause` is the least time until the next placement. Returns how many CPUs our running jobs have.
pub fn place(state: &mut State, random: &mut fastrand::Rng, out: &mut Output, pause: Span, now: Time) -> u32 {
    // 1. Jobs that are still queued show what each pool's queue is doing.
    let usage = queues::usage(state, now);
    for (pool, usage) in state.pools.iter_mut().zip(usage.values()) {
        pool.rules_mut().refresh(now);
        pool.queue_mut().note_usage(usage, now);
    }
    withdraw_jobs_that_wait_too_long(state, now);
    state.fleets.clear_demand();

    // 2. Each step may take its fair share of each pool.
    let (turns, mut shares) = line_up(state);
    let mut placing = Placing { state, random, out, usage, pause, now };
    let fair = shares.clone();
    for turn in &turns {
        placing.take_turn(turn, &fair, &mut shares, Round::FairShares);
    }

    // 3. Then each may take what the others did not want of their shares.
    if shares.is_contested() {
        let leftovers = shares.for_leftovers();
        for turn in &turns {
            placing.take_turn(turn, &leftovers, &mut shares, Round::Leftovers);
        }
    }

    // 4. A step that holds more than its share gives way to one that is owed.
    for job in placement::jobs_to_preempt(placing.snapshot(), &shares) {
        placing.withdraw(&job, JobReason::FairShare);
    }

    // 5. Late tasks get a second copy, where their Sweep allows that.
    for turn in &turns {
        placing.copy_stragglers(turn);
    }
    placing.usage.values().map(|usage| usage.running_cpus).sum()
}

/// Orders the steps that take part, and notes which share each pool. The step that holds least goes first, and of equals the
/// one that has gone longest without a submission.
fn line_up(state: &State) -> (Vec<Turn>, FairShare) {
    let takes_part = |step: &StepRef<'_>| step.wants_work() || (step.is_active() && !step.shards.is_empty());
    let mut steps: Vec<_> = state.steps().filter(takes_part).map(|step| (step.shards.parallel(), step)).collect();
    steps.sort_by(|(a_holds, a), (b_holds, b)| {
        a_holds.cmp(b_holds).then(a.history().last_submission().total_cmp(&b.history().last_submission()))
    });
    let mut shares = FairShare::default();
    let mut turns = Vec::new();
    for (_, step) in steps {
        if step.ledger().unstarted() > 0 {
            for pool in &open_pools(step) {
                shares.add_contender(pool, step.id());
            }
        }
        for step in step.classes_with_work() {
            let class = step.class.map(|class| class.id);
            turns.push(Turn { step: step.id().clone(), class, open_pools: open_pools(step) });
        }
    }
    (turns, shares)
}

/// Withdraws the queued jobs that have reached their step's `waitTimeout`, or without one, that the queue has left behind.
fn withdraw_jobs_that_wait_too_long(state: &mut State, now: Time) {
    let State { sweeps, shards, pools, .. } = state;
    for (id, shards) in shards.by_step_mut() {
        let Some((sweep, step)) = sweeps.get(id.sweep()).zip(sweeps.step(id)) else { continue };
        // The lost job of a Sweep that is on hold would keep its part of the pool from the others.
        let is_on_hold = step.is_loaded() && sweep.mode() == SweepMode::Hold;
        if !(is_on_hold || (sweep.is_running() && step.is_ready())) {
            continue;
        }
        let wait_timeout = step.policy().wait_timeout;
        for shard in shards.iter_mut().filter(|shard| shard.is_watched()) {
            let Some(pool) = pools.get_mut(&shard.intent().pool) else { continue };
            let submitted = shard.intent().at;
            for number in 0..shard.intent().packs.len() {
                let it = shard.job(number);
                if !it.job.is_queued() || it.job.is_withdrawn() {
                    continue;
                }
                let wait = Wait::of(pool, it, now);
                let is_too_long = match wait_timeout {
                    Some(timeout) => {
                        it.job.last_read() > Some(submitted + pool.queue().stretched_timeout(timeout, submitted))
                    }
                    None => wait.is_lost(pool),
                };
                if is_too_long {
                    shard.job_mut(number).withdraw(JobReason::WaitedTooLong);
                    // A job that no later one has overtaken shows that the whole queue is slow.
                    if !wait.is_overtaken {
                        pool.queue_mut().note_timeout(submitted, now);
                        pool.queue_mut().note_stall(wait.waited, now);
                    }
                }
            }
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    FairShares,
    Leftovers,
}

impl Placing<'_> {
    fn snapshot(&self) -> Snapshot<'_> {
        Snapshot { state: self.state, usage: &self.usage, pause: self.pause, now: self.now }
    }

    /// Plans each group of a step's tasks under `rule`, and carries that out. What the step is owed is noted in `shares`.
    fn take_turn(&mut self, turn: &Turn, rule: &FairShare, shares: &mut FairShare, round: Round) {
        let Some(step) = turn.step(self.state) else { return };
        for group in placement::task_groups(step, &turn.open_pools, self.now) {
            let Some(step) = turn.step(self.state) else { return };
            let decisions = placement::plan(self.snapshot(), step, &group, rule);
            for (pool, cpus) in &decisions.owed_cpus {
                shares.note_owed(pool, &turn.step, *cpus);
            }
            // The second round plans the same tasks again, so they would count twice.
            if round == Round::FairShares {
                self.order_workers(turn, &decisions);
            }
            self.carry_out(turn, decisions);
        }
    }

    fn order_workers(&mut self, turn: &Turn, decisions: &Decisions) {
        for (name, order) in &decisions.fleet_orders {
            let scaling = self.state.pools.get(name).and_then(|pool| pool.scaling());
            let Some((fleet, scaling)) = self.state.fleets.get_mut(name).zip(scaling) else { continue };
            match order {
                FleetOrder::Shared(demand) => fleet.add_demand(turn.step.sweep(), *demand),
                FleetOrder::Own(hire, workers) => fleet.hire(hire, *workers, scaling, self.random, self.now),
            }
        }
    }

    fn carry_out(&mut self, turn: &Turn, decisions: Decisions) {
        let mut lacking = self.feed(turn, &decisions);
        for array in &decisions.new_jobs {
            let Some((step, pool)) = turn.step(self.state).zip(self.state.pools.get(&array.pool)) else {
                continue;
            };
            let attempts = || self.next_attempts(step, turn, &array.pool, &decisions);
            let sizes = placement::packs_to_fill(step, array, attempts());
            if sizes.len() < array.pack_sizes.len() {
                lacking += array.pack_sizes.iter().sum::<u64>() - attempts().count() as u64;
            }
            let packs = placement::fill_packs(step, pool, sizes, attempts());
            self.submit(turn, array, packs);
        }
        let Some(step) = self.state.sweeps.step_mut(&turn.step) else { return };
        step.searching_mut().want(lacking);
        let history = step.history_mut();
        for (job, count) in &decisions.recalls {
            let Some(job) = self.state.shards.job_mut(job) else { continue };
            if job.is_queued() && !job.is_open() {
                history.note_reshuffle();
            }
            job.recall(*count);
        }
        for (job, position) in &decisions.moves {
            if let Some(job) = self.state.shards.job_mut(job) {
                job.move_task(*position);
            }
        }
        if let Some(gives_up) = decisions.gives_up_on_queues {
            history.set_given_up_on_queues(gives_up);
        }
        if decisions.wants_moves {
            history.note_moves_wanted(self.now);
        }
        for (pool, slowdown) in decisions.slowdowns {
            history.note_slowdown(pool, slowdown, self.now);
        }
        for (pool, value) in decisions.speeds {
            if let Some(pool) = self.state.pools.get_mut(&pool) {
                history.note_speed_replaced(pool.name(), pool.queue().learner().speed.and_then(|it| it.at(self.now)));
                pool.queue_mut().note_speed(Speed { value, measured: self.now });
            }
        }
        if let Some(forecast) = decisions.forecast {
            history.set_forecast(forecast);
        }
        for (job, reason) in &decisions.withdrawals {
            self.withdraw(job, *reason);
        }
    }

    fn withdraw(&mut self, job: &JobRef, reason: JobReason) {
        if let Some(job) = self.state.shards.job_mut(job) {
            job.withdraw(reason);
        }
    }

    fn next_attempts<'a>(
        &self,
        step: StepRef<'a>,
        turn: &'a Turn,
        pool: &'a PoolName,
        decisions: &Decisions,
    ) -> impl Iterator<Item = Attempt> + use<'a> {
        let timing = decisions.timing.get(pool).copied().unwrap_or(PoolTiming::UNKNOWN);
        placement::next_attempts(step, pool, &turn.open_pools, decisions.most_slots, timing, self.now)
    }

    /// Gives running jobs more tasks, as one feed for each shard. The jobs are told once the feed is in the store. Returns
    /// how many more tasks they would have taken.
    fn feed(&mut self, turn: &Turn, decisions: &Decisions) -> u64 {
        let mut lacking = 0;
        let mut feeds = BTreeMap::<&ShardName, Vec<_>>::new();
        for (job, count) in &decisions.refills {
            let Some(step) = turn.step(self.state) else { continue };
            let Some((shard, plan)) = step.shards.get(&job.shard).zip(step.plan()) else { continue };
            let (intent, plan) = (Arc::clone(shard.intent()), Arc::clone(plan));
            let attempts = self.next_attempts(step, turn, &intent.pool, decisions);
            let attempts: Vec<_> = attempts.filter(|it| !step.needs_new_job(it.task)).take(*count as usize).collect();
            lacking += count - attempts.len() as u64;
            let State { sweeps, shards, .. } = self.state;
            let Some((step, shard)) = sweeps.step_mut(&turn.step).zip(shards.get_mut(&intent)) else { continue };
            if !attempts.is_empty() {
                for attempt in &attempts {
                    step.ledger_mut().hold(*attempt, &intent.pool);
                }
                let first_position = shard.add_to_feed(job.number, &attempts, &plan, self.now);
                feeds.entry(&job.shard).or_default().push((job.number as u32, first_position, attempts));
            }
        }
        for (shard, packs) in feeds {
            let Some(shard) = self.state.shards.of_mut(&turn.step).get_mut(shard) else { continue };
            let feed = Feed { number: shard.next_feed_number(), at: self.now, packs };
            self.out.push(Action::StoreFeed { intent: Arc::clone(shard.intent()), feed });
        }
        lacking
    }

    /// Submits an array's jobs with these packs, as one shard for each site or machine that they go to.
    fn submit(&mut self, turn: &Turn, array: &JobArray, packs: Vec<Vec<Attempt>>) {
        let id = &turn.step;
        let Some((step, pool)) = turn.step(self.state).zip(self.state.pools.get(&array.pool)) else { return };
        let Some(plan) = step.plan().cloned() else { return };
        for new in placement::assign_to_sites(step, pool, array, packs, self.now) {
            let Some(intent) = self.make_intent(turn, &plan, array, new).map(Arc::new) else { continue };
            self.add_shard(&intent);
            let Some(step) = self.state.step(id) else { continue };
            self.out.push(Action::Submit(SubmitRequest {
                inputs: stored_inputs(step, &plan, &intent),
                intent,
                plan: Arc::clone(&plan),
                room: step.room_to_keep(),
                padding_bytes: step.sweep.calibration_padding().unwrap_or(0).min(MOST_PADDING_BYTES),
            }));
        }
    }

    fn make_intent(&mut self, turn: &Turn, plan: &Plan, array: &JobArray, mut new: NewShard) -> Option<Intent> {
        let id = &turn.step;
        let (step, pool) = (turn.step(self.state)?, self.state.pools.get(&array.pool)?);
        let rate = prices::cpu_rate(step, pool, &new.target.workers);
        let least_cpus = pool.rules().least_billed();
        let usual = placement::walltime(step, pool, array, &new, self.now);
        // The end of a budget may pay only for a narrower job.
        let (slots, cpus, jobs, walltime) = (1..=array.slots).rev().find_map(|slots| {
            let cpus = (new.per_slot.cpu * slots).max(least_cpus);
            let rate_of_job = rate.unwrap_or(0.0) * f64::from(cpus);
            let (jobs, walltime) = prices::within_budget(step, array, new.packs.len(), rate_of_job, usual, self.now);
            (jobs > 0).then_some((slots, cpus, jobs, walltime))
        })?;
        new.packs.truncate(jobs);
        let queue = self.state.pools.get_mut(&array.pool)?.queue_mut();
        let asked = queue.note_shard(new.packs.len(), array.jobs_to_follow, self.now);
        if self.state.sweeps.get_mut(id.sweep())?.begin_calibrating() {
            queue.forget_samples(self.now);
        }
        let (step, pool) = (self.state.step(id)?, self.state.pools.get(&array.pool)?);
        // An idle job must outlast a few polls, or it would end before we could see that it is idle.
        let linger = pool.capabilities().linger.max(3.0 * pool.reaction_time());
        Some(Intent {
            shard: ShardName::random(id, self.random),
            step: id.clone(),
            pool: array.pool.clone(),
            avoid: step.nodes().avoided(&new.target.site).map(String::from).collect(),
            site: new.target.site,
            workers: new.target.workers,
            machines: new.target.machines,
            edition: step.edition().number,
            revision: pool.params().revision,
            setup: Some(pool.params().setup.for_step(plan)),
            image: pool.params().setup.image_id(plan).map(|image| step.image(image)),
            scripts: plan.scripts_digest(),
            class: turn.class,
            at: self.now,
            asked,
            linger: if array.is_fed { linger } else { Span::ZERO },
            jobs_before: self.usage.get(&array.pool)?.jobs,
            slots,
            per_slot: new.per_slot,
            least_cpus: pool.rules().least_request(),
            may_widen: array.may_widen,
            walltime,
            rate,
            billed_cpus: rate.map(|_| cpus),
            minds_prices: step.sweep.terms().minds_prices(),
            packs: new.packs,
        })
    }

    /// Puts a new shard in flight, and counts it against its pool.
    fn add_shard(&mut self, intent: &Arc<Intent>) {
        if let Some((usage, pool)) = self.usage.get_mut(&intent.pool).zip(self.state.pools.get(&intent.pool)) {
            let jobs = intent.packs.len() as u32;
            let taken = intent.request().times(jobs);
            usage.jobs += jobs;
            usage.cpus += taken.cpu.max(jobs * pool.rules().least_billed());
            usage.gpus += taken.gpu;
            usage.submissions += 1;
        }
        if let Some((step, pool)) = self.state.sweeps.step_mut(&intent.step).zip(self.state.pools.get(&intent.pool)) {
            step.history_mut().note_submission(pool.capabilities().allocation, self.now);
        }
        super::shards::put_in_flight(self.state, Shard::submitting(Arc::clone(intent)));
    }

    /// Ends the copies whose twins have succeeded, and once nothing is pending, copies the tasks that are late.
    fn copy_stragglers(&mut self, turn: &Turn) {
        let Some(step) = self.state.sweeps.step(&turn.step).filter(|step| step.policy().duplicates) else { return };
        let has_succeeded = |task| step.ledger().has_succeeded(task);
        let jobs = self.state.shards.of_mut(&turn.step).iter_mut().flat_map(Shard::jobs_mut);
        for job in jobs.filter(|job| job.last_read().is_some()) {
            if job.tasks().waiting().any(has_succeeded) {
                job.withdraw(JobReason::CopySucceeded);
            }
            job.kill_tasks(has_succeeded);
        }
        let Some(step) = turn.step(self.state).filter(|step| !step.wants_work()) else { return };
        if let Some((array, packs)) = placement::copies_of_stragglers(self.snapshot(), step, &turn.open_pools) {
            self.submit(turn, &array, packs);
        }
    }
}

/// What the tasks of a new shard take from the store: the successes of earlier steps, and their own checkpoints.
fn stored_inputs(step: StepRef<'_>, plan: &Plan, intent: &Intent) -> StoredInputs {
    let tasks = || intent.packs.iter().flatten().map(|attempt| attempt.task);
    let mut inputs = StoredInputs::default();
    if !plan.needs.is_empty() {
        let indexes: Vec<_> = tasks().filter_map(|task| plan.tasks.index(task)).collect();
        inputs.successes = step.sweep.earlier_steps(plan).successes_for(&indexes);
    }
    if let Some(setup) = intent.setup {
        inputs.checkpoints = tasks().filter_map(|task| Some((task, step.checkpoints(task).stored(setup)?))).collect();
    }
    inputs
}
