//! Which pools, sites and machines a step, or one of its tasks, may go to now.

use super::{machines, pools_named, prices, workers};
use crate::engine::pools::{Pool, PoolMode, Shape};
use crate::engine::state::StepRef;
use crate::names::{PoolName, SiteId, WorkerName};
use crate::reason::Obstacle;
use crate::record::Verdict;
use crate::space::TaskKey;
use crate::time::{Span, Time};

/// Somewhere that new jobs can be sent.
#[derive(Debug, Clone)]
pub struct Target {
    pub site: SiteId,
    /// In a pool with workers, the workers that the jobs may run on.
    pub workers: Vec<WorkerName>,
    /// The names of the machines of a job that spans several, the first being that of `site`.
    pub machines: Vec<String>,
    pub free_slots: u32,
}

/// Why a pool that a step selects can take none of its work, not even one job to try.
pub fn obstacle(step: StepRef<'_>, pool: &Pool) -> Option<Obstacle> {
    let of_each: Option<Vec<_>> = step.classes_with_work().into_iter().map(|it| obstacle_to_class(it, pool)).collect();
    of_each?.into_iter().next()
}

/// Why a pool cannot run a class of tasks for want of their data.
fn lack_of_data(step: StepRef<'_>, pool: &Pool) -> Option<Obstacle> {
    let path = step.plan()?.missing_site_path(pool.name(), step.class?.tasks.min()?)?;
    Some(if pool.can_watch_data() { Obstacle::LacksData(path) } else { Obstacle::CannotWatchData })
}

fn obstacle_to_class(step: StepRef<'_>, pool: &Pool) -> Option<Obstacle> {
    match pool.mode() {
        PoolMode::Serve(_) => {}
        PoolMode::Suspend(_) => return Some(Obstacle::Suspended),
        PoolMode::Hold(why) | PoolMode::Drain(why) => return Some(Obstacle::Held(why.clone())),
        PoolMode::Delete => return Some(Obstacle::BeingDeleted),
        PoolMode::Abandon => return Some(Obstacle::Abandoned),
    }
    let shape = match pool.shape(step.policy()) {
        Ok(shape) => shape,
        Err(obstacle) => return Some(obstacle),
    };
    if let Some(fault) = step.state.outage(pool) {
        return Some(Obstacle::Fault(fault.clone()));
    }
    if let Some(obstacle) = lack_of_data(step, pool).or_else(|| prices::obstacle(step, pool, shape)) {
        return Some(obstacle);
    }
    let has_been_tried = |site| {
        pool.site_info().contains_key(site) || step.state.sites.get(site).is_some_and(|site| site.fault().is_some())
    };
    if shape.slots == 0 && pool.sites().iter().all(has_been_tried) {
        return Some(Obstacle::NoMachineLargeEnough(shape.per_slot));
    }
    let measured = step.ledger().run_times().mean();
    let run_time = measured.or(step.policy().expected)?;
    let walltime = pool.params().walltime?;
    let expects_to_resume = step.policy().max_resumes.is_some_and(|most| most > 0);
    (run_time > walltime && !expects_to_resume).then_some(Obstacle::WalltimeTooShort {
        run_time,
        measured: measured.is_some(),
        walltime,
    })
}

/// The sites of a pool that can be sent a job of the step now.
pub(super) fn usable_sites<'a>(step: StepRef<'a>, pool: &'a Pool) -> impl Iterator<Item = &'a SiteId> {
    // Without a scheduler a site is one node, so avoiding that node means avoiding the site.
    let is_avoided = move |site| !pool.has_scheduler() && step.step.nodes().avoided(site).next().is_some();
    pool.sites()
        .iter()
        .filter(move |site| step.state.sites.is_open(site) && step.is_staged_at(site) && !is_avoided(site))
}

/// The pools that can be given work of a step now.
pub fn open_pools(step: StepRef<'_>) -> Vec<PoolName> {
    let is_reached = |pool: &Pool| pool.sites_are_workers() || usable_sites(step, pool).next().is_some();
    let can_be_paid = |pool: &Pool| !pool.params().is_paid() || step.sweep.account().is_loaded();
    let open =
        step.selected_pools().filter(|pool| is_reached(pool) && can_be_paid(pool) && obstacle(step, pool).is_none());
    open.map(|pool| pool.name().clone()).collect()
}

/// Each machine or worker of a pool that the step can use. `None` if the pool's scheduler has machines that we do not know.
pub(super) fn machines(step: StepRef<'_>, pool: &Pool, shape: Shape, now: Time) -> Option<Vec<Target>> {
    if pool.has_workers() {
        return Some(workers::targets(step, pool, shape, now));
    }
    if pool.has_scheduler() {
        return None;
    }
    Some(machines::targets(step, pool, shape))
}

/// Those of the `open` pools that suit a task with failed attempts or a checkpoint.
pub(super) fn suited_pools(step: StepRef<'_>, task: TaskKey, open: &[PoolName], now: Time) -> Vec<PoolName> {
    if let Some(holder) = checkpoint_holder(step, task, now) {
        return open.iter().filter(|name| *name == holder).cloned().collect();
    }

    // A task that has used up a walltime goes where it gets a longer one, if any pool could offer that.
    let outran = step.ledger().failed_attempts(task).filter_map(|attempt| attempt.outran).fold(Span::ZERO, Span::max);
    let is_longer = |pool: &Pool| pool.params().walltime.is_none_or(|walltime| walltime > outran);
    let any_is_longer = step.selected_pools().any(|pool| pool.could_serve(step.policy()) && is_longer(pool));
    let mut suited: Vec<_> = pools_named(step.state, open).filter(|pool| !any_is_longer || is_longer(pool)).collect();

    // A task that has just failed tries another pool, if one is moving and is not to be spared.
    let is_spared = |pool: &Pool| pool.params().is_paid() && step.sweep.terms().minds_prices();
    let last = step.ledger().failed_attempts(task).max_by_key(|attempt| attempt.number);
    if let Some(failed) = last.filter(|last| last.verdict == Verdict::Failed)
        && suited.iter().any(|pool| *pool.name() != failed.pool && pool.is_moving(now) && !is_spared(pool))
    {
        suited.retain(|pool| *pool.name() != failed.pool);
    }
    suited.into_iter().map(|pool| pool.name().clone()).collect()
}

/// Whether a task has been moved away from where it wrote its latest checkpoint, which must then not draw it back.
pub(super) fn was_moved_from_checkpoint(step: StepRef<'_>, task: TaskKey) -> bool {
    let latest = step.step.checkpoints(task).latest().map(|latest| latest.attempt);
    latest.is_some_and(|attempt| step.ledger().moves(task).any(|it| it.number >= attempt))
}

/// The pool that has a task's latest checkpoint, unless it is no use to wait for that pool.
fn checkpoint_holder(step: StepRef<'_>, task: TaskKey, now: Time) -> Option<&PoolName> {
    let checkpoints = step.step.checkpoints(task);
    let latest = checkpoints.latest()?;
    let pool = step.state.pools.get(&latest.pool).filter(|pool| pool.is_selected_by(step.policy()))?;
    // The checkpoint itself may be what makes the task fail.
    let has_failed_since =
        step.ledger().failed_attempts(task).any(|it| it.verdict == Verdict::Failed && it.number > latest.attempt);
    let can_serve = !was_moved_from_checkpoint(step, task) && pool.is_moving(now) && obstacle(step, pool).is_none();
    (checkpoints.latest_is_usable(pool.params().setup) && can_serve && !has_failed_since).then_some(&latest.pool)
}
