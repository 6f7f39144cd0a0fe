//! Polls each site with one call, whatever the number of its jobs, and has its scheduler remove the jobs that must go.

use std::collections::HashMap;

use super::observing::Observer;
use super::{Output, connections};
use crate::engine::protocol::{Action, JobCursor, JobObservation, PollResult, Query};
use crate::engine::shards::{JobInShard, JobRef};
use crate::engine::sites::PollNeed;
use crate::engine::state::State;
use crate::fault::Fault;
use crate::names::{JobId, SiteId};
use crate::time::Time;

/// What the live jobs at one site call for.
struct SiteNeeds {
    poll: PollNeed,
    to_remove: Vec<JobId>,
}

pub fn poll(state: &mut State, out: &mut Output, now: Time) {
    let mut needs = needs_by_site(state, now);
    let mut due = Vec::new();
    for (id, site) in state.sites.iter_mut().filter(|(_, site)| site.can_be_polled()) {
        let pool = state.pools.get_mut(site.pool());
        let Some(SiteNeeds { poll, to_remove }) = needs.remove(id) else {
            // A pool whose only site has no job is not being polled at all.
            if let Some(pool) = pool.filter(|pool| pool.sites() == std::slice::from_ref(id)) {
                pool.queue_mut().set_poll_period(None);
            }
            continue;
        };
        let interval = site.poller().interval(pool.as_ref().map(|pool| pool.params()), poll);
        let next_poll = site.poller().answered_at() + interval;
        let params = pool.as_ref().map(|pool| pool.params());
        let ask_scheduler = (now >= next_poll).then(|| site.poller_mut().start(params, poll, now));
        if ask_scheduler.is_none() {
            out.wake_by(next_poll);
        }
        if let Some(pool) = pool {
            let period = site.poller().period(pool.params(), poll, interval);
            pool.queue_mut().set_poll_period(Some(period));
        }
        due.push((id.clone(), to_remove, ask_scheduler));
    }
    for (site, to_remove, ask_scheduler) in due {
        if !to_remove.is_empty() {
            out.push(Action::Cancel { site: site.clone(), ids: to_remove });
        }
        if let Some(ask_scheduler) = ask_scheduler {
            out.push(Action::Poll { cursors: cursors(state, &site), site, ask_scheduler });
        }
    }
}

/// The needs of each site that can be polled and has live jobs. The jobs to remove are marked as being removed.
fn needs_by_site(state: &mut State, now: Time) -> HashMap<SiteId, SiteNeeds> {
    let mut all = HashMap::new();
    for (id, shards) in state.shards.by_step_mut() {
        let Some(step) = state.sweeps.step(id).filter(|step| step.is_loaded()) else { continue };
        let began = step.history().began(shards.iter().map(|shard| shard.intent().at)).unwrap_or(now);
        for shard in shards.iter_mut().filter(|shard| shard.is_watched() && shard.has_live_jobs()) {
            let Some(site) = state.sites.get(&shard.intent().site).filter(|site| site.can_be_polled()) else {
                continue;
            };
            let needs = all
                .entry(shard.intent().site.clone())
                .or_insert_with(|| SiteNeeds { poll: PollNeed::NONE, to_remove: Vec::new() });
            needs.poll.youngest_step = needs.poll.youngest_step.min(site.poller().answered_at() - began);
            if let Some(finish) = step.history().forecast().finish {
                needs.poll.to_nearest_end = needs.poll.to_nearest_end.min((finish - site.poller().answered_at()).abs());
            }
            let is_live = state.pools.get(site.pool()).is_some_and(|pool| pool.capabilities().journal.is_live());
            for job in shard.jobs_mut().filter(|job| job.is_live()) {
                // A removal that is sent with this poll is too new to be confirmed by it.
                needs.poll.awaits_scheduler |= job.awaits_scheduler();
                if site.scheduler_fault().is_none() && job.start_removal(now) {
                    needs.to_remove.extend(job.id().cloned());
                }
                needs.poll.has_silent_job |= is_live && job.has_fallen_silent();
                needs.poll.jobs += 1;
                needs.poll.hurry |= job.awaits_answer();
            }
        }
    }
    all
}

/// The jobs to poll at a site.
fn cursors(state: &State, site: &SiteId) -> Vec<JobCursor> {
    let steps = state.steps().filter(|step| step.is_loaded() && step.shards.has_room_for_outcomes());
    let shards = steps.flat_map(|step| step.shards.iter()).filter(|it| it.intent().site == *site && it.is_watched());
    let cursor = |it: JobInShard<'_>| JobCursor {
        step: it.intent().step.clone(),
        shard: it.intent().shard.clone(),
        job: it.number as u32,
        id: it.job.id().cloned(),
        offset: it.job.journal_offset(),
        ended: it.job.ended_at().is_some(),
        wants_launch: it.intent().rate.is_some() && !it.job.has_launched(),
    };
    shards.flat_map(|shard| shard.live_jobs()).map(cursor).collect()
}

pub fn polled(state: &mut State, id: &SiteId, result: Result<PollResult, Fault>, now: Time) {
    let Some(site) = state.sites.get_mut(id) else { return };
    let asked = site.poller_mut().end(now);
    let PollResult { site_now_ms, jobs, query } = match result {
        Ok(result) => result,
        Err(fault) => return site.call_failed(fault, now),
    };
    let has_made_progress = jobs.iter().any(|seen| !seen.entries.is_empty());
    site.poller_mut().set_behind(has_made_progress && jobs.iter().any(|seen| seen.more));
    if jobs.iter().any(JobObservation::has_more_than_heartbeats) {
        site.poller_mut().note_activity(now);
    }
    match query {
        Query::NoAnswer => {}
        Query::Answered => site.set_scheduler_fault(None),
        Query::Failed(fault) => connections::call_failed(state, id, fault, now),
    }
    for seen in jobs {
        let JobCursor { step, shard, job, .. } = &seen.cursor;
        // A step that is being loaded again cannot judge an outcome. The next poll brings the same entries.
        if !state.sweeps.step(step).is_some_and(|step| step.is_loaded()) {
            continue;
        }
        let job = JobRef { step: step.clone(), shard: shard.clone(), number: *job as usize };
        if let Some(observer) = Observer::new(state, &job, now) {
            observer.observe(seen, site_now_ms, asked);
        }
    }
}

pub fn cancelled(state: &mut State, site: &SiteId, result: Result<(), Fault>, now: Time) {
    let Err(fault) = result else { return };
    // We cannot know which jobs a failed removal has reached, so all are asked for again.
    for job in state.shards.iter_mut().filter(|shard| shard.intent().site == *site).flat_map(|shard| shard.jobs_mut()) {
        job.forget_removal();
    }
    state.sites.call_failed(site, fault, now);
}
