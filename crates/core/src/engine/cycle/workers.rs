//! Tells each fleet what it needs to know of the rest of the engine, and carries out the effects that it returns.

use super::Output;
use crate::engine::fleets::{FleetEffect, FleetEvent};
use crate::engine::pacing::Pacing;
use crate::engine::protocol::Action;
use crate::engine::state::State;
use crate::names::{PoolName, WorkerName};
use crate::reason::JobReason;
use crate::record::Hire;
use crate::time::Time;

/// Before work is placed: finds out which workers have joined, and lets go of those that must leave.
pub fn refresh(state: &mut State, pacing: &mut Pacing, out: &mut Output, now: Time) {
    for name in state.fleets.active() {
        // Each of these four sees the effects of the one before.
        if let Some((fleet, pool)) = state.fleets.get_mut(&name).zip(state.pools.get(&name)) {
            let effects = fleet.dial(pool, &state.sites, now);
            apply(state, pacing, out, &name, effects, now);
        }
        if let Some((fleet, pool)) = state.fleets.get_mut(&name).zip(state.pools.get(&name)) {
            let effects = fleet.check_joins(pool, &state.sites, now);
            apply(state, pacing, out, &name, effects, now);
        }
        let (usage, avoided) = (state.fleet_usage(&name), avoided_workers(state, &name));
        if let Some(fleet) = state.fleets.get_mut(&name) {
            let effects = fleet.retire_workers(state.pools.get(&name), &state.sites, &usage, &avoided, now);
            apply(state, pacing, out, &name, effects, now);
        }
        if let Some(fleet) = state.fleets.get_mut(&name) {
            let effects = fleet.evacuate(state.pools.get(&name), state.shards.on_pool(&name));
            apply(state, pacing, out, &name, effects, now);
        }
    }
}

/// The workers of a pool that a step with tasks to place keeps off.
fn avoided_workers(state: &State, pool: &PoolName) -> Vec<WorkerName> {
    let workers = state.fleets.get(pool).into_iter().flat_map(|fleet| fleet.workers()).map(|(name, _)| name);
    let steps: Vec<_> = state.steps().filter(|step| step.wants_work() && !step.nodes().is_quiet()).collect();
    workers.filter(|name| steps.iter().any(|step| step.nodes().avoids_worker(name))).cloned().collect()
}

/// After work is placed: adds and drains workers for what placement has asked, and makes the calls to the clouds.
pub fn scale(state: &mut State, pacing: &mut Pacing, random: &mut fastrand::Rng, out: &mut Output, now: Time) {
    for name in state.fleets.active() {
        let pool = state.pools.get(&name);
        let is_reachable = pool.is_some_and(|pool| state.outage(pool).is_none());
        let usage = state.fleet_usage(&name);
        let Some(fleet) = state.fleets.get_mut(&name) else { continue };
        let mut effects = pool.map(|pool| fleet.scale(pool, is_reachable, &usage, random, now)).unwrap_or_default();
        let is_on_account = |worker: &WorkerName, hire: &Hire| {
            let sweep = state.sweeps.get(&hire.sweep).filter(|_| hire.lease.is_some() && hire.rate > 0.0);
            sweep.is_none_or(|sweep| sweep.account().has_stored(worker, false))
        };
        effects.extend(fleet.due_calls(pool, &is_on_account, now));
        apply(state, pacing, out, &name, effects, now);
    }
}

pub fn answered(state: &mut State, pacing: &mut Pacing, pool: &PoolName, event: FleetEvent, now: Time) {
    let Some(fleet) = state.fleets.get_mut(pool) else { return };
    let mut effects = Vec::new();
    match event {
        FleetEvent::Saved => fleet.saved(),
        FleetEvent::Launched { worker, launch } => fleet.launched(&worker, launch, now),
        FleetEvent::Listed { cloud, asked, instances } => effects = fleet.listed(&cloud, asked, instances, now),
        FleetEvent::Terminated { cloud, ids, result } => fleet.terminated(&cloud, &ids, result, now),
        FleetEvent::Counted { site, joined } => {
            let is_frontend =
                state.pools.get(pool).is_some_and(|pool| pool.has_scheduler() && pool.sites().contains(&site));
            effects = fleet.counted(site, is_frontend, joined, now);
        }
        FleetEvent::Left { cloud } => fleet.left(&cloud),
    }
    // An answer leads to no call of its own. The next cycle makes those.
    apply(state, pacing, &mut Output::default(), pool, effects, now);
}

fn apply(
    state: &mut State,
    pacing: &mut Pacing,
    out: &mut Output,
    name: &PoolName,
    effects: Vec<FleetEffect>,
    now: Time,
) {
    let State { pools, sites, shards, .. } = state;
    for effect in effects {
        match effect {
            FleetEffect::Call(call) => out.push(Action::Fleet { pool: name.clone(), call }),
            FleetEffect::WakeBy(time) => out.wake_by(time),
            FleetEffect::PlaceAgain => pacing.note_change(),
            FleetEffect::SetReadyWorkers(workers) => {
                if let Some(pool) = pools.get_mut(name) {
                    pool.set_ready_workers(workers);
                }
            }
            FleetEffect::NoteLoss(loss) => {
                if let Some(pool) = pools.get_mut(name) {
                    pool.health_mut().note_loss(loss);
                }
            }
            FleetEffect::ForgetSite(id) => {
                if let Some(pool) = pools.get_mut(name) {
                    pool.forget_site(&id);
                }
            }
            FleetEffect::AddSite(id) => sites.set(id, name.clone()),
            FleetEffect::CloseSite(id, fault) => sites.call_failed(&id, fault, now),
            FleetEffect::RetrySiteBy(id, time) => {
                if let Some(site) = sites.get_mut(&id) {
                    site.retry_by(time);
                }
            }
            FleetEffect::AbandonSite(id) => {
                if let Some(site) = sites.get_mut(&id) {
                    site.abandon();
                }
            }
            FleetEffect::WithdrawJob(job) => {
                if let Some(job) = shards.job_mut(&job) {
                    job.withdraw(JobReason::WorkerLeaving);
                }
            }
            FleetEffect::KillJob(job, loss) => {
                if let Some(job) = shards.job_mut(&job) {
                    job.note_end_reason(loss.to_string().into());
                    job.withdraw(JobReason::WorkerLeaving);
                    job.kill_at_once();
                }
            }
        }
    }
}
