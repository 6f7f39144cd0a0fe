//! Turns a number of tasks into the tasks themselves, and an array of jobs into shards at sites.

use std::collections::BTreeMap;

use super::JobArray;
use super::eligibility::{Target, machines, suited_pools, usable_sites, was_moved_from_checkpoint};
use super::estimate::PoolEstimate;
use super::machines::{sites_of, start_from};
use super::prices::time_left_on;
use super::problem::PlacementProblem;
use crate::api::WorkerPolicy;
use crate::engine::pools::Pool;
use crate::engine::state::StepRef;
use crate::names::{PoolName, SiteId};
use crate::record::{Attempt, Verdict};
use crate::space::{Resources, TaskKey};
use crate::time::{Span, Time};

/// The walltime that a job asks for with no run time known, and no limit on the pool.
const WALLTIME_WITHOUT_RUN_TIME: Span = Span::from_secs(7200.0);
const SHORTEST_WALLTIME: Span = Span::from_secs(3600.0);
/// A job that is fed asks for no more than its longest task needs and this. Then another job takes its place.
const LONGEST_STAY: Span = Span::from_secs(4.0 * 3600.0);
/// A pool on which tasks take so many times as long as on the quickest is spared the largest tasks.
const SLOWER: f64 = 1.3;
/// It gets those that are expected to end within this share of the time to the finish. A prediction may well be too short.
const SHARE_OF_FINISH: f64 = 0.5;

/// What the tasks for one pool are chosen and described by.
#[derive(Debug, Clone, Copy)]
pub struct PoolTiming {
    /// How long a task of size 1 takes there, if that is measured or given.
    pub run_time: Option<Span>,
    /// A larger task would end there after all the others.
    pub largest_size: f64,
}

impl PoolTiming {
    pub const UNKNOWN: Self = Self { run_time: None, largest_size: f64::INFINITY };

    /// The timing of each pool of a solved problem.
    pub(super) fn of_each(problem: &PlacementProblem<'_>) -> BTreeMap<PoolName, Self> {
        let quickest = problem.shortest_run_time();
        let timing = |estimate: &PoolEstimate<'_>| {
            let run_time = estimate.run_time / problem.timing().unstarted_size();
            let is_slow = estimate.run_time > SLOWER * quickest;
            let largest_size = if is_slow { SHARE_OF_FINISH * problem.finish() / run_time } else { f64::INFINITY };
            (estimate.name().clone(), Self { run_time: estimate.knows_run_time.then_some(run_time), largest_size })
        };
        problem.estimates().iter().map(timing).collect()
    }
}

/// The indexes of a step's fresh tasks, in the order in which they are to start on a pool.
fn fresh_tasks<'a>(step: StepRef<'a>, pool: &PoolName, largest_size: f64) -> Box<dyn Iterator<Item = u32> + 'a> {
    let (ledger, at_home) = (step.ledger(), step.step.tasks_at_home_in(pool));
    if ledger.has_own_order() && step.class.is_none() {
        let is_too_large =
            move |task: &u32| ledger.timings().knows_sizes() && ledger.timings().size(*task) > largest_size;
        let fitting = ledger.fresh_in_order().filter(move |task| !is_too_large(task));
        return Box::new(fitting.chain(ledger.fresh_in_order().rev().filter(is_too_large)));
    }
    let with_inputs_here = at_home.into_iter().flat_map(|at_home| at_home & ledger.fresh());
    // Going through all fresh tasks for those of one class would take as long as the step is large.
    let in_class = step.class.into_iter().flat_map(|class| &class.tasks & ledger.fresh());
    let fresh = in_class.chain(step.class.is_none().then(|| ledger.fresh().iter()).into_iter().flatten());
    let others = fresh.filter(move |index| at_home.is_none_or(|at_home| !at_home.contains(*index)));
    Box::new(with_inputs_here.filter(move |index| step.includes(*index)).chain(others))
}

/// The next attempts for a pool: first the retries that suit it, then the tasks whose inputs it has, and then all others.
/// Tasks that were moved come last on a slow pool. `open` are the step's open pools. Only tasks with the limit `most_slots` on
/// their jobs are taken.
pub fn next_attempts<'a>(
    step: StepRef<'a>,
    pool: &'a PoolName,
    open: &'a [PoolName],
    most_slots: Option<u32>,
    timing: PoolTiming,
    now: Time,
) -> impl Iterator<Item = Attempt> + 'a {
    step.step.plan().into_iter().flat_map(move |plan| {
        let ledger = step.ledger();
        let suits = move |index: &u32| {
            step.includes(*index) && suited_pools(step, plan.tasks.key(*index), open, now).contains(pool)
        };
        let comes_last =
            move |index: &u32| timing.largest_size.is_finite() && ledger.moves(plan.tasks.key(*index)).next().is_some();
        let retries = move |last: bool| ledger.to_retry().iter().filter(move |it| comes_last(it) == last && suits(it));
        let fresh = fresh_tasks(step, pool, timing.largest_size).take_while(|index| *index < plan.fixed_tasks());
        let tasks = retries(false).chain(fresh).chain(retries(true));
        tasks.filter(move |index| step.most_slots(plan.tasks.key(*index)) == most_slots).map(move |index| {
            let needs = timing.run_time.unwrap_or(Span::ZERO) * ledger.timings().size(index);
            step.next_attempt(plan.tasks.key(index), pool, needs)
        })
    })
}

/// Deals attempts out to packs of these sizes.
///
/// Without a live journal, a job that is killed loses all of its tasks, and one task may keep killing it. So there a pack
/// shrinks to a quarter with each further loss of its first task, until that task is alone.
pub fn fill_packs(
    step: StepRef<'_>,
    pool: &Pool,
    sizes: &[u64],
    attempts: impl Iterator<Item = Attempt>,
) -> Vec<Vec<Attempt>> {
    let losses = |task| step.ledger().failed_attempts(task).filter(|attempt| attempt.verdict == Verdict::Lost).count();
    let mut attempts = attempts.peekable();
    let mut packs = Vec::new();
    for &size in sizes {
        let quarterings = match attempts.peek() {
            Some(first) if !pool.capabilities().journal.is_live() => losses(first.task).saturating_sub(1).min(16),
            _ => 0,
        };
        let size = if size == 0 { 0 } else { (size >> (2 * quarterings)).max(1) };
        packs.push(attempts.by_ref().take(size as usize).collect());
    }
    packs
}

/// The jobs of an array that go to one target.
pub struct NewShard {
    pub target: Target,
    pub per_slot: Resources,
    pub packs: Vec<Vec<Attempt>>,
}

/// Makes one shard of an array's packs, or where jobs are bound to machines, one for each machine. A job goes to the fullest
/// machine that has room for it, which lets the others empty, unless the pool's policy wants the emptiest.
pub fn assign_to_sites(
    step: StepRef<'_>,
    pool: &Pool,
    array: &JobArray,
    packs: Vec<Vec<Attempt>>,
    now: Time,
) -> Vec<NewShard> {
    let Ok(shape) = pool.shape(step.policy()) else { return Vec::new() };
    let unlimited =
        |site: &SiteId| Target { site: site.clone(), workers: Vec::new(), machines: Vec::new(), free_slots: u32::MAX };
    let targets = machines(step, pool, shape, now).unwrap_or_else(|| usable_sites(step, pool).map(unlimited).collect());
    let empty = |target| NewShard { target, per_slot: shape.per_slot, packs: Vec::new() };
    let mut shards: Vec<_> = targets.into_iter().map(empty).collect();
    let policy = pool.worker_policy();

    for mut pack in packs.into_iter().filter(|pack| array.is_fed || !pack.is_empty()) {
        let has_room = |shard: &NewShard| shard.target.free_slots >= array.slots;
        let sites_with_room: Vec<_> =
            shards.iter().filter(|it| has_room(it)).flat_map(|it| sites_of(pool, &it.target)).collect();
        let had_tasks = !pack.is_empty();
        let required_site = bind_to_checkpoints(step, pool, &mut pack, &sites_with_room);
        if had_tasks && pack.is_empty() {
            continue;
        }
        let fitting = shards.iter_mut().filter(|it| {
            has_room(it) && required_site.is_none_or(|site| sites_of(pool, &it.target).any(|its| its == site))
        });
        let chosen = match policy {
            Some(WorkerPolicy::QueuePerWorker) => fitting.min_by_key(|it| std::cmp::Reverse(it.target.free_slots)),
            _ => fitting.min_by_key(|it| it.target.free_slots),
        };
        let Some(shard) = chosen else { break };
        if let Some(site) = required_site {
            start_from(pool, &mut shard.target, site);
        }
        let takes_whole_worker = policy == Some(WorkerPolicy::WorkerPerJob);
        shard.target.free_slots = if takes_whole_worker { 0 } else { shard.target.free_slots - array.slots };
        shard.packs.push(pack);
    }

    // With a shared queue, the scheduler chooses among all workers. Their leases may differ, so not where prices count.
    if pool.has_scheduler()
        && !step.sweep.terms().minds_prices()
        && policy == Some(WorkerPolicy::SharedQueue)
        && !shards.is_empty()
    {
        for other in shards.split_off(1) {
            shards[0].target.workers.extend(other.target.workers);
            shards[0].packs.extend(other.packs);
        }
    }
    shards.retain(|shard| !shard.packs.is_empty());
    shards
}

/// Chooses the machine that a pack must go to for the sake of its checkpoints, if any. Tasks that belong on another machine,
/// or on one that has no room yet, are taken out of the pack, and wait for one of their own.
fn bind_to_checkpoints<'a>(
    step: StepRef<'a>,
    pool: &Pool,
    pack: &mut Vec<Attempt>,
    sites_with_room: &[&SiteId],
) -> Option<&'a SiteId> {
    let home = |attempt: &Attempt| checkpoint_site(step, pool, attempt.task, sites_with_room);
    let chosen = pack.iter().filter_map(home).find(|site| sites_with_room.contains(site));
    pack.retain(|attempt| home(attempt).is_none_or(|site| Some(site) == chosen));
    chosen
}

/// The machine of a pool that has a task's checkpoint, if that machine has room now or will have.
fn checkpoint_site<'a>(
    step: StepRef<'a>,
    pool: &Pool,
    task: TaskKey,
    sites_with_room: &[&SiteId],
) -> Option<&'a SiteId> {
    let id =
        step.step.checkpoints(task).site(pool.params().setup).filter(|_| !was_moved_from_checkpoint(step, task))?;
    let site = step.state.sites.get(id).filter(|site| site.fault().is_none() && pool.sites().contains(id))?;
    let will_have_room = !site.is_open() || !step.is_staged_at(id) || step.state.shards.at_site(id).next().is_some();
    (will_have_room || sites_with_room.contains(&id)).then_some(id)
}

/// The walltime that the jobs of a new shard ask for. It is several times their need: a cut wastes a task's work, whereas
/// asking for the pool's limit wastes time in the queue.
pub fn walltime(step: StepRef<'_>, pool: &Pool, array: &JobArray, new: &NewShard, now: Time) -> Option<Span> {
    let (policy, packs) = (step.policy(), &new.packs);
    let lease = time_left_on(step, pool, &new.target.workers, now).map(Span::round_up_to_secs);
    let limit = pool.params().walltime.into_iter().chain(lease).reduce(Span::min);
    if !pool.capabilities().needs_walltime {
        return limit;
    }
    let usual = step.ledger().run_times().longest().max(policy.expected.unwrap_or(Span::ZERO));
    let longest_need = packs.iter().flatten().map(|attempt| attempt.needs).fold(usual, Span::max);
    let longest_task = policy.timeout.map_or(4.0 * longest_need, |timeout| timeout * 1.1 + Span::from_secs(60.0));
    let work = 3.0 * array.expected_work.unwrap_or(Span::ZERO);
    let need = longest_task + if array.is_fed { work.min(LONGEST_STAY) } else { work };
    let need_is_known = array.expected_work.is_some() || policy.timeout.is_some();
    let at_least = if need_is_known { SHORTEST_WALLTIME } else { limit.unwrap_or(WALLTIME_WITHOUT_RUN_TIME) };
    Some(need.max(at_least).min(limit.unwrap_or(Span::FOREVER)).round_up_to_secs())
}
