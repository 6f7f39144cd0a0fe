//! Moves shards through their lives: from the answer to a submission, or a look-up if that answer was lost, to retirement.
//!
//! A submission is never repeated. If its answer is lost, the shard is in doubt and its tasks stay held. Once its site is open,
//! the look-up seals the shard, so that a submission which is still on its way can no longer go through. It reads
//! the answer that the site has recorded, and if that is missing or unclear, asks the scheduler for jobs with the shard's
//! name. Jobs that are found are polled like any others. Those that are not are polled too, with no id: the poll finds
//! them unclaimed, we revoke their claims, and only then are their tasks pending again. A job whose pack is not at
//! the site can run nothing, and needs no revocation.

use std::sync::Arc;

use super::observing::finish_all_jobs;
use super::{Output, connections};
use crate::engine::costs::tab_name;
use crate::engine::pools::{Milestone, Pool};
use crate::engine::protocol::{Action, Submission};
use crate::engine::shards::{JobInShard, Shard, ShardState};
use crate::engine::state::State;
use crate::engine::sweeps::{Node, TaskState};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::JobId;
use crate::reason::JobReason;
use crate::record::{Feed, Intent};
use crate::time::Time;

/// What a machine is called among the nodes to avoid, when no job has run there to tell us its name.
const UNNAMED_MACHINE: &str = "a host";

/// Starts following a shard. Its step's ledger holds all of its tasks from now on.
pub(super) fn put_in_flight(state: &mut State, shard: Shard) {
    let intent = shard.intent();
    let step = state.sweeps.get_or_add(intent.step.sweep()).step_or_add(&intent.step);
    for attempt in shard.jobs().flat_map(|it| it.job.tasks().all()) {
        step.ledger_mut().hold(attempt, &intent.pool);
    }
    step.files_mut().visit(intent.site.clone());
    state.shards.add(shard);
}

/// Takes up a shard that the store has after a restart. It is in doubt until it has been looked up.
pub fn restore(state: &mut State, mut intent: Intent, mut feeds: Vec<Feed>, now: Time) {
    // If the clock has been set back, these times would seem to be in the future.
    for time in feeds.iter_mut().map(|feed| &mut feed.at).chain([&mut intent.at, &mut intent.asked]) {
        *time = time.min(now);
    }
    state.sites.add_from_intent(intent.site.clone(), intent.pool.clone());
    put_in_flight(state, Shard::restored(Arc::new(intent), &feeds));
}

pub fn submitted(state: &mut State, intent: &Intent, submission: Submission, staging: Transfer, now: Time) {
    if let Some(shard) = state.shards.get_mut(intent) {
        shard.note_submission_time(staging, now);
    }
    if let Some(pool) = state.pools.get_mut(&intent.pool) {
        pool.queue_mut().note_submitted(staging);
    }
    match submission {
        Submission::Accepted(ids) => {
            watch(state, intent, ids.into_iter().map(Some).collect(), now);
            let in_flight = state.submitted_jobs(&intent.pool);
            if let Some(pool) = unedited_pool(state, intent) {
                pool.health_mut().record_progress(&intent.step, Milestone::Accepted);
                pool.rules_mut().note_accepted(in_flight, now);
            }
        }
        Submission::NotSent(fault) => {
            watch(state, intent, Vec::new(), now);
            finish_all_jobs(state, intent, now);
            submission_failed(state, intent, fault, now);
        }
        // A scheduler can report an error and queue the job all the same, so the jobs' claims must be won first.
        Submission::Refused(fault) => {
            watch(state, intent, Vec::new(), now);
            submission_failed(state, intent, fault, now);
        }
        Submission::TooMany(scheduler_said) => {
            withdraw_refused_jobs(state, intent, now);
            let before = state.submitted_jobs(&intent.pool);
            if let Some(pool) = unedited_pool(state, intent) {
                pool.rules_mut().note_too_many(before, intent.packs.len() as u32, scheduler_said, now);
            }
        }
        Submission::TooSmall(fault) => {
            withdraw_refused_jobs(state, intent, now);
            if !unedited_pool(state, intent).is_some_and(|pool| pool.ask_for_more_than(intent.request().cpu)) {
                submission_failed(state, intent, fault, now);
            }
        }
        Submission::WouldGet(grant) => {
            watch(state, intent, Vec::new(), now);
            finish_all_jobs(state, intent, now);
            if let Some(pool) = unedited_pool(state, intent) {
                pool.rules_mut().set_grant(grant, now);
            }
        }
        Submission::Unknown(fault) => {
            if let Some(shard) = state.shards.get_mut(intent) {
                shard.put_in_doubt();
            }
            note_activity(state, intent, now);
            submission_failed(state, intent, fault, now);
        }
    }
}

/// A shard's pool, unless it has been edited since. The answer to the submission then says nothing of it.
fn unedited_pool<'a>(state: &'a mut State, intent: &Intent) -> Option<&'a mut Pool> {
    state.pools.get_mut(&intent.pool).filter(|pool| pool.is_unedited_since(intent.at))
}

/// Has the claims of a refused shard's jobs revoked by the next message, and not only after a poll, since other jobs are about
/// to take their tasks.
fn withdraw_refused_jobs(state: &mut State, intent: &Intent, now: Time) {
    watch(state, intent, Vec::new(), now);
    for job in state.shards.get_mut(intent).into_iter().flat_map(Shard::jobs_mut) {
        job.withdraw(JobReason::NeverStarted);
    }
}

fn submission_failed(state: &mut State, intent: &Intent, fault: Fault, now: Time) {
    if fault.closes_site() {
        return state.sites.call_failed(&intent.site, fault, now);
    }
    let Some(step) = state.sweeps.step_mut(&intent.step) else { return };
    if fault.kind == FaultKind::SubmissionRefused && !intent.avoid.is_empty() {
        // The nodes that we excluded may be all that there are.
        return step.nodes_mut().stop_avoiding(&intent.site);
    }
    let Some(pool) = state.pools.get_mut(&intent.pool).filter(|pool| pool.is_unedited_since(intent.at)) else { return };
    let retry_at = pool.record_fault(&intent.step, fault, now);
    if !pool.has_scheduler() {
        let node = Node { site: intent.site.clone(), name: UNNAMED_MACHINE.into() };
        step.nodes_mut().avoid_after_job_failure(node, pool.sites(), pool.most_avoided_nodes(), retry_at);
    }
}

/// Takes the answer to a look-up.
pub fn found(state: &mut State, intent: &Intent, ids: Result<Vec<Option<JobId>>, Fault>, now: Time) {
    match ids {
        Ok(ids) => watch(state, intent, ids, now),
        Err(fault) => call_failed(state, intent, fault, now),
    }
}

fn watch(state: &mut State, intent: &Intent, ids: Vec<Option<JobId>>, now: Time) {
    if let Some(shard) = state.shards.get_mut(intent) {
        shard.watch(ids);
        note_activity(state, intent, now);
    }
}

fn note_activity(state: &mut State, intent: &Intent, now: Time) {
    if let Some(site) = state.sites.get_mut(&intent.site) {
        site.poller_mut().note_activity(now);
    }
}

pub fn retired(state: &mut State, intent: &Intent, result: Result<(), Fault>, now: Time) {
    match result {
        Ok(()) => state.shards.remove(intent),
        Err(fault) => call_failed(state, intent, fault, now),
    }
}

/// A look-up, a collection or a retirement has failed, and will be tried again.
pub(super) fn call_failed(state: &mut State, intent: &Intent, fault: Fault, now: Time) {
    if let Some(shard) = state.shards.get_mut(intent) {
        shard.call_failed(&fault, now);
    }
    if fault.closes_site() {
        connections::call_failed(state, &intent.site, fault, now);
    }
}

/// Stores the outcomes that are due, looks up the shards that are in doubt, and retires those that are done.
pub fn store_look_up_and_retire(state: &mut State, out: &mut Output, now: Time) {
    let State { sweeps, shards, sites, .. } = state;
    for (id, shards) in shards.by_step_mut() {
        let nothing_is_queued = sweeps.step(id).is_some_and(|step| step.ledger().count(TaskState::Queued) == 0);
        if let Some(outcomes) = shards.start_write(nothing_is_queued, now) {
            out.push(Action::StoreOutcomes { step: id.clone(), outcomes });
        }
        for shard in shards.iter_mut() {
            let Some(site) = sites.get(&shard.intent().site) else { continue };
            let can_call = site.is_open() && shard.may_call(now);
            // The intent is all that could tell a restart what the jobs have cost.
            let account = sweeps.get(id.sweep()).map(|sweep| sweep.account()).filter(|account| account.is_loaded());
            let is_stored = |it: JobInShard<'_>| account.is_none_or(|account| account.has_stored(&tab_name(it), true));
            let is_paid_up = |shard: &Shard| shard.intent().rate.is_none() || shard.jobs().all(is_stored);
            match shard.state() {
                ShardState::InDoubt if can_call => {
                    shard.start_look_up();
                    out.push(Action::LookUp(Arc::clone(shard.intent())));
                }
                ShardState::Watched if shard.is_done() && (can_call || site.is_abandoned()) && is_paid_up(shard) => {
                    let logs = shard.start_retiring();
                    out.push(Action::Retire {
                        intent: Arc::clone(shard.intent()),
                        logs,
                        abandoned: site.is_abandoned(),
                    });
                }
                _ => {}
            }
        }
    }
}
