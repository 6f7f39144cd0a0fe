//! Closes, withdraws or cancels the jobs that their Sweep or their pool no longer wants.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::placement::queues::Wait;
use crate::engine::pools::{Pool, PoolMode};
use crate::engine::shards::{Job, JobRef, Shard, StepShards};
use crate::engine::state::{State, StepRef};
use crate::engine::sweeps::{Step, Sweep, SweepMode};
use crate::names::StepId;
use crate::reason::JobReason;
use crate::record::Intent;
use crate::space::Plan;
use crate::time::Time;

/// This bounds the memory that a job takes, and the journal that a restart reads again.
const MOST_TASKS_PER_JOB: u32 = 50_000;

pub fn withdraw_unwanted(state: &mut State, now: Time) {
    let is_contested = state.steps().filter(|step| step.is_active() && !step.ledger().has_ended()).count() > 1;
    let limits: Vec<_> =
        state.steps().map(|step| (step.parallel_limit(), may_need_idle_slots(step, is_contested, now))).collect();
    let State { sweeps, shards, pools, .. } = state;
    let steps = sweeps.iter().flat_map(|sweep| sweep.steps().map(move |step| (sweep, step)));
    for ((sweep, step), (limit, keeps_jobs)) in steps.zip(limits) {
        if !step.is_loaded() || shards.of(step.id()).is_empty() {
            continue;
        }
        let shards = shards.of_mut(step.id());
        for shard in shards.iter_mut() {
            let pool = pools.get(&shard.intent().pool);
            let reasons = ShardReasons {
                to_cancel: reason_to_cancel(sweep, step, pool, shard.intent()),
                to_withdraw: reason_to_withdraw(sweep, step, pool, shard.intent()),
                to_withdraw_queued: reason_to_withdraw_queued(step, pool, shard, now),
                to_close: reason_to_close(step, pool, shard.intent(), keeps_jobs),
                avoided_nodes: step.nodes().avoided(&shard.intent().site).map(String::from).collect(),
            };
            for job in shard.jobs_mut().filter(|job| !job.is_finished()) {
                apply(job, step, &reasons, now);
            }
        }
        if let Some(limit) = limit {
            withdraw_beyond(shards, limit);
        }
    }
    for job in surplus_jobs(state) {
        if let Some(job) = state.shards.job_mut(&job) {
            job.withdraw(JobReason::LargerThanAsked);
        }
    }
}

/// Whether a step whose tasks have all started keeps its jobs open, for tasks that are moved or lost. Placement lets go of
/// those that stay idle. `is_contested` says that other steps could use the CPUs.
fn may_need_idle_slots(step: StepRef<'_>, is_contested: bool, now: Time) -> bool {
    if !step.is_active() || step.ledger().has_ended() {
        return false;
    }
    let mut pools = step.shards.iter().map(|shard| &shard.intent().pool);
    let uses_several_pools = pools.next().is_some_and(|first| pools.any(|pool| pool != first));
    step.history().wants_moves(now) || (uses_several_pools && !is_contested && !step.has_limited_width())
}

/// The jobs that exceed their pool's limits, now that the site is known to give each far more than it asked for.
fn surplus_jobs(state: &State) -> Vec<JobRef> {
    let mut surplus = Vec::new();
    for pool in state.pools.iter().filter(|pool| pool.rules().grant().is_some()) {
        let jobs = state.shards.on_pool(pool.name()).flat_map(Shard::live_jobs);
        let mut jobs: Vec<_> = jobs.filter(|it| !it.job.is_withdrawn() && !it.job.is_finished()).collect();
        jobs.sort_by_key(|it| !it.job.has_begun());
        let mut kept = BTreeMap::<&StepId, u32>::new();
        for it in jobs {
            let Some(step) = state.sweeps.step(&it.intent().step).filter(|step| step.is_loaded()) else { continue };
            let shape = pool.shape(step.policy()).unwrap_or_default();
            let has_room = kept.values().sum::<u32>() < shape.jobs && kept.get(step.id()) < Some(&shape.jobs_per_step);
            if has_room || !pool.rules().predates_grant(it.intent().at) {
                *kept.entry(step.id()).or_default() += 1;
            } else {
                surplus.push(it.to_ref());
            }
        }
    }
    surplus
}

/// What speaks against the jobs of one shard.
struct ShardReasons {
    to_cancel: Option<JobReason>,
    to_withdraw: Option<JobReason>,
    to_withdraw_queued: Option<JobReason>,
    to_close: Option<JobReason>,
    avoided_nodes: Vec<String>,
}

/// Makes the strongest request of a job that there is a reason for.
fn apply(job: &mut Job, step: &Step, reasons: &ShardReasons, now: Time) {
    // A task that we list as waiting may have started since the last poll, so all that the job holds must be dropped.
    let has_only_dropped_tasks = job.is_outdated() && job.tasks().held().all(|(_, task)| step.has_dropped(task));
    let to_cancel = reasons.to_cancel.or(has_only_dropped_tasks.then_some(JobReason::SweepEdited));
    let to_withdraw = reasons
        .to_withdraw
        .or(job.is_outdated().then_some(JobReason::SweepEdited))
        .or(reasons.to_withdraw_queued.filter(|_| job.is_queued()))
        .or(reasons.avoided_nodes.iter().any(|node| node == job.node()).then_some(JobReason::NodeAvoided));
    let to_close =
        reasons.to_close.or((job.tasks().given_count() >= MOST_TASKS_PER_JOB).then_some(JobReason::TooManyTasks));

    if let Some(reason) = to_cancel {
        job.cancel(reason, now);
    } else if let Some(reason) = to_withdraw {
        job.kill_tasks(|task| step.has_dropped(task));
        job.withdraw(reason);
    } else if let Some(reason) = to_close {
        job.close(reason);
    }
}

/// Why even the running tasks of a shard are to be killed. `pool` is `None` if it has been removed.
fn reason_to_cancel(sweep: &Sweep, step: &Step, pool: Option<&Pool>, intent: &Intent) -> Option<JobReason> {
    let setup_has_changed = |plan| step.ledger().rules().changed_setup(plan, &intent.pool, intent.setup).is_some();
    if matches!(sweep.mode(), SweepMode::Cancel | SweepMode::Interrupt) {
        Some(JobReason::SweepLeaving)
    } else if step.is_dropped() {
        Some(JobReason::SweepEdited)
    } else if sweep.stopped().is_some() {
        Some(JobReason::SweepStopped)
    } else if pool.is_none_or(|pool| pool.mode().is_leaving()) {
        Some(JobReason::PoolLeaving)
    } else if step.plan().is_some_and(|plan| setup_has_changed(plan)) {
        // No success of these jobs would count.
        Some(JobReason::PoolEdited)
    } else if step.plan().is_some_and(|plan| plan.scripts_have_changed(intent.scripts)) {
        Some(JobReason::SweepEdited)
    } else {
        None
    }
}

/// Why a shard's jobs are to start no more tasks.
fn reason_to_withdraw(sweep: &Sweep, step: &Step, pool: Option<&Pool>, intent: &Intent) -> Option<JobReason> {
    if sweep.mode() == SweepMode::Suspend {
        Some(JobReason::SweepSuspended)
    } else if sweep.secrets_changed_since(intent.at) {
        Some(JobReason::SecretsChanged)
    } else if pool.is_some_and(|pool| !pool.is_selected_by(step.policy())) {
        Some(JobReason::PoolDeselected)
    } else if pool.is_some_and(|pool| matches!(pool.mode(), PoolMode::Suspend(_) | PoolMode::Drain(_))) {
        Some(JobReason::PoolSuspended)
    } else {
        None
    }
}

/// Why a shard's queued jobs may never start as they are, and had better be submitted again.
fn reason_to_withdraw_queued(step: &Step, pool: Option<&Pool>, shard: &Shard, now: Time) -> Option<JobReason> {
    // The nodes that the jobs exclude may be the only ones that the site has.
    let Intent { site, avoid, revision, .. } = &**shard.intent();
    let excludes_a_cleared_node = avoid.iter().any(|node| !step.nodes().avoided(site).any(|still| still == node));
    if excludes_a_cleared_node && !step.nodes().has_proven_other_than(site, avoid) {
        return Some(JobReason::NodesNoLongerAvoided);
    }
    // An edit of the pool may be meant to mend the very thing that keeps them waiting.
    let edited = pool.filter(|pool| pool.params().revision != *revision)?;
    let any_is_overdue = shard.live_jobs().any(|it| it.job.is_queued() && Wait::of(edited, it, now).is_overdue);
    any_is_overdue.then_some(JobReason::PoolEdited)
}

/// Why a shard's jobs are to get no more tasks. A job keeps the recipe, the setup and the runner that it was made with.
fn reason_to_close(step: &Step, pool: Option<&Pool>, intent: &Intent, keeps_jobs: bool) -> Option<JobReason> {
    let class_is_spent = |plan: &Arc<Plan>| match plan.class(intent.class) {
        Some(class) => step.ledger().pending_among(&class.tasks) == 0 && !keeps_jobs,
        None => intent.class.is_some() || !plan.classes.is_empty(),
    };
    if (step.ledger().unstarted() == 0 && !keeps_jobs) || step.plan().is_some_and(class_is_spent) {
        Some(JobReason::AllTasksStarted)
    } else if intent.edition != step.edition().number {
        Some(JobReason::SweepEdited)
    } else if pool.is_some_and(|pool| pool.params().revision != intent.revision) {
        Some(JobReason::PoolEdited)
    } else if step.policy().tasks_per_job.is_some() || intent.setup.is_none() {
        // An intent with no setup is of format 1, and its jobs have the runner of that release.
        Some(JobReason::PackIsFixed)
    } else {
        None
    }
}

/// When `maxParallel` has been lowered, withdraws jobs until the rest run at most `limit` tasks at once.
fn withdraw_beyond(shards: &mut StepShards, limit: u32) {
    // After a restart, jobs that ended long ago still count until they have been polled.
    if shards.parallel() <= limit || shards.live_jobs().any(|it| it.job.last_read().is_none()) {
        return;
    }
    let mut room = limit;
    for shard in shards.iter_mut() {
        for number in 0..shard.intent().packs.len() {
            let it = shard.job(number);
            if !it.job.is_open() && it.job.tasks().waiting_count() == 0 {
                continue;
            }
            match room.checked_sub(it.parallel()) {
                Some(left) => room = left,
                None => shard.job_mut(number).withdraw(JobReason::MaxParallelLowered),
            }
        }
    }
}
