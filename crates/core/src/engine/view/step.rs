//! What the engine shows of one step.

use std::collections::{BTreeMap, BTreeSet};

use super::job_counts;
use crate::api::{Objective, SearchStatus, ShardPhase, ShardSpec, ShardStatus, TaskCounts};
use crate::engine::placement::eligibility::{obstacle, open_pools};
use crate::engine::pools::Pool;
use crate::engine::shards::{Shard, ShardState};
use crate::engine::state::StepRef;
use crate::engine::sweeps::{PoolForecast, SweepMode, TaskState};
use crate::fault::{Fault, FaultKind};
use crate::model::PoolRuns;
use crate::names::{PoolName, ShardName, StepId};
use crate::reason::{Note, Obstacle, ShareReason, StopReason};
use crate::record::Outcome;
use crate::reuse::Reruns;
use crate::search::Scoreboard;
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StepPhase {
    /// The step's stored outcomes are being read.
    Loading,
    /// The step's pools are being reached for the first time, or sent its files.
    Starting,
    /// No pool can take the step's work. Its obstacles say why, and it has none if it selects no pool.
    WaitingForPool,
    /// All tasks that the step has left wait for their inputs.
    WaitingForInputs,
    Running,
    Suspended,
    /// Every task has succeeded, failed or been skipped.
    Ended,
    Stopped(StopReason),
}

#[derive(Debug)]
pub struct StepView {
    pub id: StepId,
    /// `None` for a step that the spec does not have now. Otherwise an error says why the step has no tasks.
    pub definition: Option<Result<(), String>>,
    pub phase: StepPhase,
    pub tasks: TaskCounts,
    pub search: Option<SearchStatus>,
    /// When the last task is expected to end.
    pub finish: Option<Time>,
    pub pools: Vec<ShareView>,
    /// The step's pools that can take none of its work, each with why.
    pub obstacles: Vec<(PoolName, Obstacle)>,
    pub failures: Vec<FailureView>,
    pub shards: Vec<(ShardName, ShardSpec, ShardStatus)>,
    /// The shards that cannot be cleaned up now, each with its pool and why.
    pub stuck_shards: Vec<(ShardName, PoolName, Fault)>,
    /// The tasks whose successes no longer counted when the step was last loaded.
    pub reruns: Reruns,
    pub notes: Vec<Note>,
}

/// One of the first failed tasks.
#[derive(Debug)]
pub struct FailureView {
    /// The names and values of the task's parameters.
    pub parameters: Vec<(String, String)>,
    pub last_attempt: Outcome,
    /// How many tasks of the step have failed in the same way.
    pub alike: u64,
}

/// What one pool does, and has done, of a step.
#[derive(Debug)]
pub struct ShareView {
    pub pool: PoolName,
    pub queued: i64,
    pub running: i64,
    pub succeeded: i64,
    pub failed: i64,
    /// `None` for a pool that has been removed.
    pub reason: Option<ShareReason>,
}

/// The pools that a step names or selects, each with why it can take no work.
type WantedPools = BTreeMap<PoolName, Option<Obstacle>>;

pub(super) fn view(step: StepRef<'_>) -> StepView {
    let count = |state| step.ledger().count(state) as i64;
    let (queued, running) = queued_and_running(step, None, count);
    let unplaced = count(TaskState::Pending) + count(TaskState::Blocked);
    let tasks_left = unplaced + queued + running;
    let stuck_shards: Vec<_> = step.shards.iter().filter_map(|shard| why_stuck(step, shard)).collect();
    // The end is announced after the clean-up, unless that has to wait for a site.
    let has_ended = stuck_shards.len() == step.shards.len() && (step.sweep.stopped().is_some() || tasks_left == 0);
    let wanted = if step.is_current() { wanted_pools(step) } else { WantedPools::new() };

    let phase = if !step.is_loaded() {
        StepPhase::Loading
    } else if has_ended {
        step.sweep.stopped().map_or(StepPhase::Ended, StepPhase::Stopped)
    } else if step.sweep.mode() == SweepMode::Suspend {
        StepPhase::Suspended
    } else if step.sweep.stopped().is_some() || tasks_left == 0 {
        StepPhase::Running
    } else if tasks_left == count(TaskState::Blocked) {
        StepPhase::WaitingForInputs
    } else {
        phase_with_work_to_do(step, &wanted)
    };
    let never_to_run = if matches!(phase, StepPhase::Stopped(_)) { unplaced } else { 0 };
    let can_forecast = step.is_active() && !has_ended && count(TaskState::Blocked) == 0;
    let scores = step.ledger().scores();
    let pruned = scores.map_or(0, Scoreboard::pruned_tasks) as i64;
    let defined = step.sweep.graph().steps.iter().find(|defined| defined.name == step.id().name());
    StepView {
        id: step.id().clone(),
        definition: defined.map(|defined| defined.plan.as_ref().map(drop).map_err(String::clone)),
        phase,
        tasks: TaskCounts {
            total: step.ledger().total() as i64,
            pending: unplaced - never_to_run,
            queued,
            running,
            succeeded: count(TaskState::Succeeded) + count(TaskState::Reused) - pruned,
            pruned,
            failed: count(TaskState::Failed),
            skipped: count(TaskState::Skipped) + never_to_run,
            reused: count(TaskState::Reused),
        },
        search: scores.zip(step.plan().and_then(|plan| plan.trials())).map(|(scores, trials)| scores.status(trials)),
        finish: step.history().forecast().finish.filter(|_| can_forecast),
        pools: shares(step, &wanted),
        obstacles: wanted.into_iter().filter_map(|(pool, obstacle)| Some((pool, obstacle?))).collect(),
        failures: failures(step),
        shards: step.shards.iter().map(shard_view).collect(),
        stuck_shards,
        reruns: step.ledger().reruns().clone(),
        notes: step.notes().into_iter().chain(cut_off_note(step)).chain(unfollowed_note(step)).collect(),
    }
}

/// How many tasks to show as queued and as running, on one pool or on all. `count` gives the ledger's counts there.
///
/// The ledger has a task as running until its outcome is in the store, by when its slot may be running the next. Showing both
/// would exceed the limits. A job without a live journal is taken to use all of its slots.
fn queued_and_running(step: StepRef<'_>, pool: Option<&PoolName>, count: impl Fn(TaskState) -> i64) -> (i64, i64) {
    let mut seen = 0;
    let mut presumed = 0;
    for it in step.shards.live_jobs().filter(|it| pool.is_none_or(|pool| *pool == it.intent().pool)) {
        seen += it.job.tasks().running().len() as i64;
        let has_no_journal = |pool: &Pool| !pool.capabilities().journal.is_live();
        if it.job.has_begun() && step.state.pools.get(&it.intent().pool).is_some_and(has_no_journal) {
            presumed += i64::from(it.parallel());
        }
    }
    let running = count(TaskState::Running).min(seen) + presumed.min(count(TaskState::Queued));
    (count(TaskState::Queued) + count(TaskState::Running) - running, running)
}

fn wanted_pools(step: StepRef<'_>) -> WantedPools {
    let why_not = |name: &PoolName| {
        let Some(pool) = step.state.pools.get(name) else { return Some(Obstacle::NoSuchPool) };
        let fleet = step.state.fleets.get(name).filter(|_| pool.scaling().is_some());
        let backoff = pool.health().backoff(step.id()).map(|backoff| &backoff.fault);
        let fault = step.state.scheduler_fault(pool).or(fleet.and_then(|fleet| fleet.blocking_fault())).or(backoff);
        obstacle(step, pool).or_else(|| fault.cloned().map(Obstacle::Fault))
    };
    let named = step.policy().pools.iter().flatten().map(PoolName::from);
    let selected = step.selected_pools().map(|pool| pool.name().clone());
    named.chain(selected).map(|name| (name.clone(), why_not(&name))).collect()
}

/// Whether a step that has tasks to run is getting any of them done.
fn phase_with_work_to_do(step: StepRef<'_>, wanted: &WantedPools) -> StepPhase {
    let has_no_obstacle = |pool: &PoolName| wanted.get(pool).is_some_and(Option::is_none);
    if step.shards.live_jobs().any(|it| it.job.has_begun()) || open_pools(step).iter().any(has_no_obstacle) {
        StepPhase::Running
    } else if wanted.values().any(Option::is_none) || is_about_to_try_again(step) {
        StepPhase::Starting
    } else {
        StepPhase::WaitingForPool
    }
}

/// Whether something has failed once that does not yet show a pool to be of no use: a job on one of its nodes, or the staging
/// of files that may have been replaced just then.
fn is_about_to_try_again(step: StepRef<'_>) -> bool {
    let backoffs = step.selected_pools().filter_map(|pool| pool.health().backoff(step.id()));
    let mut first_failures = backoffs.filter(|backoff| backoff.earlier_failures == 0);
    first_failures.any(|it| step.nodes().avoids_after_job_failure() || it.fault.kind == FaultKind::FilesFailed)
}

/// A share for each pool that the step wants, or that has tasks of it.
fn shares(step: StepRef<'_>, wanted: &WantedPools) -> Vec<ShareView> {
    let mut shares = Vec::new();
    for name in wanted.keys().chain(step.ledger().pools()).collect::<BTreeSet<_>>() {
        let count = |state| step.ledger().count_on(name, state) as i64;
        let (queued, running) = queued_and_running(step, Some(name), count);
        let succeeded = count(TaskState::Succeeded) + count(TaskState::Reused);
        let failed = count(TaskState::Failed);
        if wanted.contains_key(name) || queued + running + succeeded + failed > 0 {
            let blocked = wanted.get(name).cloned().flatten().map(ShareReason::Blocked);
            let reason = blocked.or_else(|| {
                let pool = step.state.pools.get(name)?;
                Some(hindrance(step, pool).unwrap_or_else(|| reason_for_share(step, pool)))
            });
            shares.push(ShareView { pool: name.clone(), queued, running, succeeded, failed, reason });
        }
    }
    shares
}

/// Why a pool that has no obstacle does less for a step than it might.
fn hindrance(step: StepRef<'_>, pool: &Pool) -> Option<ShareReason> {
    let with_outputs =
        step.shards.iter().filter(|it| pool.sites().contains(&it.intent().site) && !it.uncollected().is_empty());
    if let Some(fault) = with_outputs.filter_map(Shard::stuck_on).next() {
        return Some(ShareReason::OutputsStuck(fault.clone()));
    }
    let avoided: Vec<_> =
        pool.sites().iter().flat_map(|site| step.step.nodes().avoided(site)).map(String::from).collect();
    if !avoided.is_empty() {
        return Some(ShareReason::AvoidsNodes(avoided));
    }
    let lacks_files = !pool.sites().is_empty() && !pool.sites().iter().any(|site| step.is_staged_at(site));
    (lacks_files && step.is_active() && step.ledger().unstarted() > 0).then_some(ShareReason::Staging)
}

/// Why a pool that nothing hinders gets its share, or once all tasks have started, what it has done.
fn reason_for_share(step: StepRef<'_>, pool: &Pool) -> ShareReason {
    let (forecast, ledger, delay) = (step.step.history().forecast(), step.ledger(), pool.delay_model());
    let unstarted: u64 = forecast.pools.values().map(|pool| pool.tasks).sum();
    let is_placing = step.is_active() && ledger.unstarted() > 0 && unstarted > 0;
    if let Some(&PoolForecast { tasks, wait, boot, run_time }) = forecast.pools.get(pool.name()).filter(|_| is_placing)
    {
        return match step.policy().objective {
            Objective::MeanOverhead => ShareReason::LowersMeanOverhead { delay },
            _ if tasks == 0 && pool.params().is_paid() && step.sweep.terms().minds_prices() => {
                ShareReason::NotWorthPaying
            }
            Objective::FinishSoonest => ShareReason::Planned { tasks, unstarted, wait, boot, run_time },
        };
    }
    if let Some(runs) = ledger.timings().on(pool.name()).map(PoolRuns::successes)
        && let Some(run_time) = runs.mean()
    {
        ShareReason::Ran { tasks: runs.count(), successes: ledger.run_times().count(), run_time, delay }
    } else if pool.params().is_paid()
        && step.sweep.terms().minds_prices()
        && !ledger.pools().any(|it| it == pool.name())
    {
        ShareReason::NotWorthPaying
    } else if ledger.has_any_success() && !ledger.pools().any(|name| name == pool.name()) {
        ShareReason::OthersWereSooner { delay }
    } else {
        ShareReason::NoSuccessYet { delay }
    }
}

fn failures(step: StepRef<'_>) -> Vec<FailureView> {
    let Some(plan) = step.plan() else { return Vec::new() };
    let parameters = |index| {
        let values = plan.space.point(index);
        plan.space.names.iter().cloned().zip(values.iter().map(|value| value.to_string())).collect()
    };
    let view = |(index, outcome, alike): (_, &Outcome, _)| FailureView {
        parameters: parameters(index),
        last_attempt: outcome.clone(),
        alike,
    };
    step.ledger().failures().examples().map(view).collect()
}

fn cut_off_note(step: StepRef<'_>) -> Option<Note> {
    let mut reasons = step.shards.live_jobs().filter_map(|it| it.job.why_unreachable());
    Some(Note::CutOff { first: reasons.next()?.into(), more: reasons.count() as u64 })
}

fn unfollowed_note(step: StepRef<'_>) -> Option<Note> {
    step.plan()?.search().filter(|search| !search.rungs.is_empty())?;
    let is_unfollowed =
        |pool: &&PoolName| step.state.pools.get(pool).is_some_and(|it| !it.capabilities().journal.is_live());
    step.ledger().pools().find(is_unfollowed).cloned().map(Note::CannotStopEarly)
}

fn why_stuck(step: StepRef<'_>, shard: &Shard) -> Option<(ShardName, PoolName, Fault)> {
    let intent = shard.intent();
    let fault = step.state.sites.get(&intent.site)?.any_fault().or(shard.stuck_on())?;
    Some((intent.shard.clone(), intent.pool.clone(), fault.clone()))
}

fn shard_view(shard: &Shard) -> (ShardName, ShardSpec, ShardStatus) {
    let intent = shard.intent();
    let spec = ShardSpec {
        sweep: intent.step.sweep().to_string(),
        pool: intent.pool.to_string(),
        jobs: intent.packs.len() as i64,
        cpu_per_job: intent.request().cpu.into(),
    };
    let phase = match shard.state() {
        ShardState::Submitting | ShardState::InDoubt | ShardState::LookingUp => ShardPhase::Submitting,
        ShardState::Watched if shard.has_live_jobs() => ShardPhase::Submitted,
        ShardState::Watched | ShardState::Retiring => ShardPhase::Removing,
    };
    let tasks = shard.jobs().map(|it| i64::from(it.job.tasks().given_count())).sum();
    (
        intent.shard.clone(),
        spec,
        ShardStatus { phase: Some(phase), tasks: Some(tasks), jobs: Some(job_counts([shard])) },
    )
}
