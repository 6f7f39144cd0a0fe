//! A step's files at the sites: stages those that all its tasks need before any job goes there, and removes its checkpoints
//! and kept outputs when its Sweep is over.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Output;
use crate::engine::placement::eligibility::obstacle;
use crate::engine::pools::Milestone;
use crate::engine::protocol::Action;
use crate::engine::sites::Connection;
use crate::engine::state::{State, StepRef};
use crate::engine::sweeps::SweepMode;
use crate::fault::Fault;
use crate::model::Transfer;
use crate::names::{SiteId, StepId, SweepName};
use crate::space::Plan;
use crate::time::Time;

pub fn stage_files(state: &mut State, out: &mut Output, now: Time) {
    let mut due = Vec::new();
    for step in state.steps().filter(|step| step.is_active() && step.ledger().unstarted() > 0) {
        let Some(plan) = step.plan().filter(|_| step.has_common_files()) else { continue };
        for pool in step.selected_pools().filter(|pool| obstacle(step, pool).is_none()) {
            if pool.health().backoff(step.id()).is_some_and(|backoff| now < backoff.until) {
                continue;
            }
            for site in pool.sites().iter().filter(|site| state.sites.is_open(site) && step.files().needs_staging(site))
            {
                due.push((site.clone(), step.id().clone(), Arc::clone(plan)));
            }
        }
    }
    for (site, id, plan) in due {
        if let Some(step) = state.sweeps.step_mut(&id) {
            step.files_mut().start_staging(site.clone(), now);
            out.push(Action::Stage { site, step: id, plan });
        }
    }
}

pub fn staged(
    state: &mut State,
    site: &SiteId,
    id: &StepId,
    plan: &Arc<Plan>,
    staging: Transfer,
    done: Result<bool, Fault>,
    now: Time,
) {
    let Some(step) = state.sweeps.step_mut(id) else { return };
    // After an edit, the answer is about files that the step may no longer need.
    let is_current = step.plan().is_some_and(|current| current.is_of_same_expansion(plan));
    let pool = state.sites.get(site).and_then(|site| state.pools.get_mut(site.pool()));
    step.files_mut().end_staging(site, is_current && done == Ok(true) && pool.is_some());
    let Some(pool) = pool else { return };
    pool.queue_mut().note_staging(staging);
    match done {
        Err(fault) if fault.closes_site() => state.sites.call_failed(site, fault, now),
        Err(fault) if is_current => {
            pool.record_fault(id, fault, now);
        }
        Ok(true) if is_current => pool.health_mut().record_progress(id, Milestone::Staged),
        Ok(_) | Err(_) => {}
    }
}

/// The steps whose checkpoints must stay when a site is opened: all that are not over, since any may have some there.
pub(super) fn steps_to_keep_at(state: &mut State, site: &SiteId) -> Vec<StepId> {
    let unfinished = state.steps().filter(|step| !state.is_over(step.id().sweep()));
    let ids: Vec<_> = unfinished.map(|step| step.id().clone()).collect();
    for step in state.sweeps.steps_mut() {
        step.files_mut().forget_staged(site);
        if ids.binary_search(step.id()).is_ok() {
            step.files_mut().visit(site.clone());
        }
    }
    ids
}

pub fn tidy_sites(state: &mut State, out: &mut Output) {
    let has_files = |step: &StepRef<'_>| step.files().visited().next().is_some() && step.shards.is_empty();
    let over = state.steps().filter(|step| has_files(step) && state.is_over(step.id().sweep()));
    let over: Vec<_> = over.map(|step| step.id().clone()).collect();
    let mut due = BTreeMap::<SiteId, Vec<StepId>>::new();
    for id in over {
        let Some(files) = state.sweeps.step_mut(&id).map(|step| step.files_mut()) else { continue };
        for site in files.visited().cloned().collect::<Vec<_>>() {
            match state.sites.get(&site).map(|site| site.connection()) {
                // This opening was told to keep the step's files, so the site is tidied afterwards.
                Some(Connection::Opening | Connection::OpeningStale) => {}
                Some(Connection::Open) => {
                    files.start_tidying(site.clone());
                    due.entry(site).or_default().push(id.clone());
                }
                Some(Connection::Closed | Connection::Leaving) | None => files.skip_tidying(&site),
            }
        }
    }
    for (site, steps) in due {
        out.push(Action::Tidy { site, steps });
    }
}

pub fn tidied(state: &mut State, site: &SiteId, steps: &[StepId], result: Result<(), Fault>, now: Time) {
    for id in steps {
        if let Some(step) = state.sweeps.step_mut(id) {
            step.files_mut().end_tidying(site);
        }
    }
    if let Err(fault) = result.or_else(Fault::ignore_unless_fatal) {
        state.sites.call_failed(site, fault, now);
    }
}

/// Whether a Sweep's checkpoints and kept outputs are gone from every site that answers, unless they are to stay.
pub fn is_tidy(state: &State, name: &SweepName) -> bool {
    let is_interrupted = state.sweeps.get(name).is_some_and(|sweep| sweep.mode() == SweepMode::Interrupt);
    let files_stay = is_interrupted && !state.is_over(name);
    state.steps_of(name).all(|step| {
        !step.files().is_tidying_anywhere() && (files_stay || !step.files().visited().any(|it| state.sites.is_open(it)))
    })
}
