//! Picks the tasks for a job, and makes shards.

use std::sync::Arc;

use super::eligibility::Berth;
use super::placement::Moves;
use super::provision::Array;
use super::queues::Usages;
use super::shard::Stage;
use super::sweep::Sweep;
use super::{Action, Attempt, Engine, Intent, PoolName, ShardName, SweepName, Time, Verdict};
use crate::api::WorkerPolicy;
use crate::space::{Resources, TaskKey};

/// With no run time known, and no limit on the pool.
const BLIND_WALLTIME: f64 = 7200.0;
const LEAST_WALLTIME: f64 = 3600.0;
/// A job that is fed asks for no more than its tasks need and this, and is then succeeded by another.
const LONGEST_STAY: f64 = 4.0 * 3600.0;
const MOST_BALLAST: u64 = 256 << 20;

/// Asks for several times the need: a cut wastes a task's work, while asking for the limit wastes time in the queue.
fn walltime(sweep: &Sweep, array: &Array, packs: &[Vec<Attempt>], limit: Option<f64>) -> f64 {
    let usual = sweep.ledger.successes.longest.max(sweep.policy.expected.unwrap_or(0.0));
    let longest_need = packs.iter().flatten().map(|attempt| attempt.needs).fold(usual, f64::max);
    let longest_task = sweep.policy.timeout.map_or(4.0 * longest_need, |timeout| timeout * 1.1 + 60.0);
    let work = 3.0 * array.work.unwrap_or(0.0);
    let need = longest_task + if array.fed { work.min(LONGEST_STAY) } else { work };
    let known = array.work.is_some() || sweep.policy.timeout.is_some();
    need.max(if known { LEAST_WALLTIME } else { limit.unwrap_or(BLIND_WALLTIME) })
        .min(limit.unwrap_or(f64::INFINITY))
        .ceil()
}

fn cuts(sweep: &Sweep, task: TaskKey) -> impl Iterator<Item = f64> {
    sweep.ledger.setbacks(task).filter(|setback| setback.verdict == Verdict::OutOfTime).map(|cut| cut.ran)
}

pub fn attempt(sweep: &Sweep, task: TaskKey, runtime: f64) -> Attempt {
    Attempt {
        task,
        number: sweep.ledger.next_attempt(task),
        needs: cuts(sweep, task).map(|ran| 2.0 * ran).fold(runtime, f64::max),
        inputs: sweep.inputs(task).digest(),
    }
}

/// Deals tasks out to packs of these sizes.
///
/// Where a job that is killed loses all of its tasks, one task may keep killing it. So a pack shrinks with each further
/// loss of its first task, until that one is alone.
pub fn fill(sweep: &Sweep, sizes: &[u64], blind: bool, tasks: impl Iterator<Item = Attempt>) -> Vec<Vec<Attempt>> {
    let (losses, mut tasks) = (
        |task| sweep.ledger.setbacks(task).filter(|setback| setback.verdict == Verdict::Lost).count(),
        tasks.peekable(),
    );
    let pack = |size: &u64| {
        let losses = tasks.peek().filter(|_| blind).map_or(0, |first| losses(first.task).saturating_sub(1).min(16));
        tasks.by_ref().take((size >> (2 * losses)).max(*size.min(&1)) as usize).collect()
    };
    sizes.iter().map(pack).collect()
}

impl Engine {
    /// The pending tasks that suit a pool, those with setbacks first, and then those whose inputs it has.
    fn suitable<'a>(
        &'a self,
        sweep: &'a Sweep,
        pool: &'a PoolName,
        open: &'a [PoolName],
        now: Time,
    ) -> impl Iterator<Item = TaskKey> {
        sweep.plan.iter().flat_map(move |plan| {
            let key = |index| plan.tasks.key(index);
            let again = sweep
                .ledger
                .again
                .iter()
                .map(key)
                .filter(move |task| self.suited(sweep, *task, open, now).contains(pool));
            let home = sweep.gate.as_ref().and_then(|gate| gate.homes.get(pool));
            let at_home = home.into_iter().flat_map(|home| home & &sweep.ledger.fresh);
            let others = sweep.ledger.fresh.iter().filter(move |index| home.is_none_or(|home| !home.contains(*index)));
            again.chain(at_home.chain(others).map(key))
        })
    }

    /// The next attempts for a pool.
    pub(super) fn pick<'a>(
        &'a self,
        sweep: &'a Sweep,
        pool: &'a PoolName,
        moves: &Moves,
        open: &'a [PoolName],
        now: Time,
    ) -> impl Iterator<Item = Attempt> + use<'a> {
        let runtime = moves.runtimes.get(pool).copied().unwrap_or(0.0);
        self.suitable(sweep, pool, open, now).map(move |task| attempt(sweep, task, runtime))
    }

    /// One shard, or where jobs are bound to machines, one for each. A job goes to the fullest that has room for it,
    /// which lets the others empty, unless the policy wants the least loaded.
    pub(super) fn launch(
        &mut self,
        name: &SweepName,
        array: &Array,
        mut packs: Vec<Vec<Attempt>>,
        usage: &mut Usages,
        now: Time,
    ) {
        let (sweep, pool) = (&self.sweeps[name], &self.pools[&array.pool]);
        let Ok(shape) = pool.shape(&sweep.policy) else { return };
        let anywhere = |site: &_| Berth { site: Clone::clone(site), workers: Vec::new(), free: u32::MAX };
        let unbounded = || self.usable(sweep, pool).map(anywhere).collect();
        let (mut berths, policy) = (self.machines(sweep, &array.pool, shape).unwrap_or_else(unbounded), pool.policy());
        let mut given = vec![Vec::new(); berths.len()];
        packs.retain(|pack| array.fed || !pack.is_empty());
        for mut pack in packs {
            let roomy: Vec<_> = berths.iter().filter(|berth| berth.free >= array.slots).collect();
            let (size, bound) = (pack.len(), self.bind_pack(sweep, pool, &mut pack, &roomy));
            if size > 0 && pack.is_empty() {
                continue;
            }
            let fits = |berth: &Berth| berth.free >= array.slots && bound.is_none_or(|site| *site == berth.site);
            let sign = if policy == Some(WorkerPolicy::QueuePerWorker) { -1 } else { 1 };
            let fitting = (0..berths.len()).filter(|place| fits(&berths[*place]));
            let Some(place) = fitting.min_by_key(|place| sign * i64::from(berths[*place].free)) else { break };
            berths[place].free -=
                if policy == Some(WorkerPolicy::WorkerPerJob) { berths[place].free } else { array.slots };
            given[place].push(pack);
        }
        if let Some(first) =
            berths.first().filter(|_| pool.params.traits.scheduled && policy == Some(WorkerPolicy::SharedQueue))
        {
            let all =
                Berth { workers: berths.iter().flat_map(|berth| berth.workers.clone()).collect(), ..first.clone() };
            (berths, given) = (vec![all], vec![given.concat()]);
        }
        for (berth, packs) in berths.into_iter().zip(given).filter(|(_, packs)| !packs.is_empty()) {
            self.launch_at(name, (berth, shape.each), array, packs, usage, now);
        }
    }

    fn launch_at(
        &mut self,
        name: &SweepName,
        (Berth { site, workers, .. }, each): (Berth, Resources),
        array: &Array,
        packs: Vec<Vec<Attempt>>,
        usage: &mut Usages,
        now: Time,
    ) {
        let (Some(sweep), Some(pool)) = (self.sweeps.get_mut(name), self.pools.get_mut(&array.pool)) else { return };
        let (Some(plan), Some(usage)) = (sweep.plan.clone(), usage.get_mut(&array.pool)) else { return };
        let (asked, left) = pool.burst.unwrap_or((now, packs.len() + array.more));
        pool.burst = Some((asked, left.saturating_sub(packs.len()).min(array.more))).filter(|(_, left)| *left > 0);
        if sweep.calibration.is_some() && !std::mem::replace(&mut sweep.has_calibrated, true) {
            pool.learner.forget_before(now);
        }
        let (traits, limit) = (pool.params.traits, pool.params.walltime);
        let intent = Arc::new(Intent {
            shard: ShardName::random(name, &mut self.random),
            sweep: name.clone(),
            pool: array.pool.clone(),
            avoid: sweep.nodes.avoided(&site).map(String::from).collect(),
            site,
            workers,
            edition: sweep.edition.number,
            revision: pool.params.revision,
            setup: Some(pool.params.setup.for_step(&plan)),
            image: pool.params.setup.image_of(&plan).map(|of| sweep.image(of)),
            at: now,
            asked,
            linger: if array.fed { traits.linger.max(3.0 * pool.reaction()) } else { 0.0 },
            jobs_before: usage.jobs,
            slots: array.slots,
            each,
            walltime: traits.timed.then(|| walltime(sweep, array, &packs, limit)).or(limit),
            packs,
        });
        let jobs = intent.packs.len() as u32;
        let Resources { cpu, gpu, .. } = intent.request().times(jobs);
        (usage.jobs, usage.cpus, usage.gpus, usage.launching) =
            (usage.jobs + jobs, usage.cpus + cpu, usage.gpus + gpu, true);
        sweep.first_launch.get_or_insert((now, traits.scheduled));
        sweep.last_launch = now;
        sweep.adopt(Arc::clone(&intent), Stage::Launching, &[]);
        let (ballast, inputs) = (sweep.calibration.unwrap_or(0).min(MOST_BALLAST), self.handover(&plan, &intent));
        self.actions.push(Action::Launch { intent, plan, inputs, room: self.room_to_keep(name), ballast });
    }
}
