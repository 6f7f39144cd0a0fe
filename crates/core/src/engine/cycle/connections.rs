//! Opens the sites that are wanted, and leaves or gives up the others.

use std::collections::HashSet;
use std::sync::Arc;

use super::observing::finish_all_jobs;
use super::{Output, staging};
use crate::engine::pools::{Pool, PoolMode, PoolParams};
use crate::engine::protocol::{Action, SiteInfo};
use crate::engine::shards::{Shard, ShardState};
use crate::engine::sites::{Connection, Site};
use crate::engine::state::State;
use crate::fault::{Fault, FaultKind};
use crate::names::{PoolName, SiteId};
use crate::time::{Span, Time};

/// Adds or edits a pool. An edit may mend whatever has failed there, so that is forgotten.
pub fn set_pool(state: &mut State, name: PoolName, params: PoolParams, now: Time) {
    let Some(pool) = state.pools.get_mut(&name) else {
        state.pools.add(name, params, now);
        return;
    };
    if params.revision != pool.params().revision {
        for site in pool.sites() {
            for step in state.sweeps.steps_mut() {
                step.nodes_mut().reset(|other| other == site);
            }
        }
        if let Some(fleet) = state.fleets.get_mut(&name) {
            fleet.pool_edited();
        }
    }
    pool.update(params, now);
    // A site that stayed open while the pool did not name it has not told the pool its size.
    for id in pool.sites().iter().filter(|id| !pool.site_info().contains_key(id)) {
        if let Some(site) = state.sites.get_mut(id).filter(|site| site.is_open()) {
            site.reopen();
        }
    }
}

/// Closes a site after a call has failed. If only its scheduler has failed, the site stays open for the jobs that run there.
pub(super) fn call_failed(state: &mut State, id: &SiteId, fault: Fault, now: Time) {
    let Some(site) = state.sites.get_mut(id) else { return };
    let has_scheduler = state.pools.get(site.pool()).is_some_and(Pool::has_scheduler);
    if fault.kind == FaultKind::SchedulerFailed && has_scheduler {
        site.set_scheduler_fault(Some(fault));
    } else {
        site.call_failed(fault, now);
    }
}

/// A site with no job is not polled, so only opening it again can show that its scheduler is back.
fn close_idle_sites_without_scheduler(state: &mut State, now: Time) {
    for (id, site) in state.sites.iter_mut() {
        if let Some(fault) = site.scheduler_fault().cloned()
            && !state.shards.at_site(id).any(Shard::has_live_jobs)
        {
            site.call_failed(fault, now);
        }
    }
}

pub fn open_and_leave(state: &mut State, out: &mut Output, now: Time) {
    close_idle_sites_without_scheduler(state, now);
    for id in unsettled_sites(state) {
        let Some(site) = state.sites.get(&id) else { continue };
        if !matches!(site.connection(), Connection::Closed | Connection::Open) {
            continue;
        }
        if must_abandon(state, &id, site) {
            abandon(state, out, &id, now);
        } else if site.is_backing_off(now) {
            continue;
        } else if is_wanted(state, &id, site) {
            if !site.is_open() {
                open(state, out, id);
            }
        } else if !site.has_calls_under_way()
            && let Some(site) = state.sites.get_mut(&id)
        {
            site.start_leaving();
            out.push(Action::Leave(id));
        }
    }
}

/// All sites but those that are open and that a pool wants, as nearly all are at any time.
fn unsettled_sites(state: &State) -> Vec<SiteId> {
    let named: HashSet<_> = state.pools.iter().flat_map(Pool::sites).collect();
    let is_settled = |id: &SiteId, site: &Site| {
        let pool_stays = state.pools.get(site.pool()).is_some_and(|pool| *pool.mode() != PoolMode::Abandon);
        site.is_open() && !site.is_abandoned() && pool_stays && (named.contains(id) || state.is_worker(id))
    };
    state.sites.iter().filter(|(id, site)| !is_settled(id, site)).map(|(id, _)| id.clone()).collect()
}

fn is_wanted(state: &State, id: &SiteId, site: &Site) -> bool {
    state.pools.get(site.pool()).is_some_and(|pool| pool.sites().contains(id))
        || state.is_worker(id)
        || state.shards.at_site(id).next().is_some()
        // A shard whose intent cannot be read may have files at any site. Only its Sweep's deletion may remove them.
        || !state.shards.unreadable().is_empty()
}

fn must_abandon(state: &State, id: &SiteId, site: &Site) -> bool {
    let user_gives_up = state.pools.get(site.pool()).is_some_and(|pool| *pool.mode() == PoolMode::Abandon);
    let is_failing = || site.any_fault().is_some() || state.shards.at_site(id).any(|shard| shard.stuck_on().is_some());
    site.is_abandoned() || (user_gives_up && is_failing()) || can_never_answer(state, id, site)
}

/// Whether a site that fails is known only from its shards, because it has been left or its VM has ended.
fn can_never_answer(state: &State, id: &SiteId, site: &Site) -> bool {
    let was_a_vm_that_is_gone = |shard: &Shard| {
        let intent = shard.intent();
        intent.workers.contains(&id.as_worker()) && state.fleets.get(&intent.pool).is_none_or(|it| it.knows_all_vms())
    };
    site.fault().is_some()
        && !state.is_worker(id)
        && (!site.has_address() || state.shards.at_site(id).next().is_some_and(was_a_vm_that_is_gone))
}

fn open(state: &mut State, out: &mut Output, id: SiteId) {
    let Some(site) = state.sites.get_mut(&id) else { return };
    site.start_opening();
    let own_shards = state.shards.at_site(&id).map(|shard| &shard.intent().shard);
    let keep = own_shards.chain(state.shards.unreadable().keys()).cloned().collect();
    let steps = staging::steps_to_keep_at(state, &id);
    out.push(Action::Open { site: id, keep, steps });
}

pub fn opened(state: &mut State, id: &SiteId, info: Result<SiteInfo, Fault>, now: Time) {
    let is_worker = state.is_worker(id);
    let Some(site) = state.sites.get_mut(id) else { return };
    if let Ok(info) = info {
        if let Some(fleet) = state.fleets.get_mut(site.pool()).filter(|_| is_worker) {
            fleet.note_answer(&id.as_worker(), Some(info), now);
        }
        if let Some(pool) = state.pools.get_mut(site.pool()).filter(|pool| is_worker || pool.sites().contains(id)) {
            pool.set_site_info(id.clone(), info);
        }
    }
    site.opened(info.map(drop), now);
}

/// Takes the answer to leaving or abandoning a site. An intent that has become readable meanwhile may name the site again.
pub fn left(state: &mut State, id: &SiteId, result: Result<(), Fault>, now: Time) {
    state.sites.left(id, result, now);
    if let Some(shard) = state.shards.at_site(id).next() {
        state.sites.add_from_intent(id.clone(), shard.intent().pool.clone());
    }
}

/// Frees the tasks that a site's jobs hold. Once their shards have been retired, the site is forgotten.
fn abandon(state: &mut State, out: &mut Output, id: &SiteId, now: Time) {
    let can_be_dropped = |shard: &&Shard| {
        matches!(shard.state(), ShardState::InDoubt | ShardState::Watched)
            && state.sweeps.step(&shard.intent().step).is_some_and(|step| step.is_loaded())
    };
    let intents: Vec<_> = state.shards.at_site(id).filter(can_be_dropped).map(|it| Arc::clone(it.intent())).collect();
    let mut left_behind = Vec::new();
    for intent in intents {
        for job in state.shards.get_mut(&intent).into_iter().flat_map(Shard::jobs_mut) {
            job.distrust_times(intent.at, Span::ZERO);
        }
        finish_all_jobs(state, &intent, now);
        if let Some(shard) = state.shards.get_mut(&intent) {
            left_behind.push((intent.shard.clone(), shard.disown_jobs()));
        }
    }
    let Some(site) = state.sites.get_mut(id) else { return };
    site.leave_behind(left_behind);
    if state.shards.at_site(id).next().is_none() {
        site.start_leaving();
        out.push(Action::Abandon { site: id.clone(), shards: site.take_left_behind() });
    }
}
