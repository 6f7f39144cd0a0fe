//! Delivers what we have to tell jobs. That takes no call to the scheduler, and so waits for no poll.

use std::collections::BTreeMap;

use super::Output;
use super::observing::Observer;
use crate::engine::protocol::{Action, JobMessages};
use crate::engine::shards::JobRef;
use crate::engine::state::State;
use crate::fault::Fault;
use crate::names::SiteId;
use crate::record::Intent;
use crate::time::Time;
use crate::wire::call::Claim;

/// A feed is in the store, so its tasks can be sent.
pub fn feed_stored(state: &mut State, intent: &Intent) {
    if let Some(shard) = state.shards.get_mut(intent) {
        shard.feed_stored();
    }
}

pub fn send(state: &mut State, out: &mut Output, now: Time) {
    let mut due = BTreeMap::<SiteId, Vec<JobMessages>>::new();
    let shards = state.steps().filter(|step| step.is_loaded()).flat_map(|step| step.shards.iter());
    for it in shards.filter(|shard| shard.is_watched()).flat_map(|shard| shard.jobs()) {
        let intent = it.intent();
        if it.job.has_messages() && state.sites.get(&intent.site).is_some_and(|site| site.can_send(now)) {
            due.entry(intent.site.clone()).or_default().push(JobMessages {
                step: intent.step.clone(),
                shard: intent.shard.clone(),
                job: it.number as u32,
                id: it.job.id().cloned(),
                take: it.job.wanted_back(),
                messages: it.job.outbox().to_vec(),
                reason: it.job.reason(),
            });
        }
    }
    for (id, messages) in due {
        if let Some(site) = state.sites.get_mut(&id) {
            site.start_sending();
            out.push(Action::Send { site: id, messages });
        }
    }
}

pub fn sent(
    state: &mut State,
    id: &SiteId,
    sent: &[JobMessages],
    claims: Result<Vec<Option<Claim>>, Fault>,
    now: Time,
) {
    let Some(site) = state.sites.get_mut(id) else { return };
    site.end_sending();
    let claims = match claims {
        Ok(claims) => claims,
        Err(fault) => return site.call_failed(fault, now),
    };
    site.poller_mut().note_activity(now);
    if claims.contains(&None) {
        site.delay_sending(now);
    }
    for (sent, claim) in sent.iter().zip(claims) {
        let Some(claim) = claim else { continue };
        let job = JobRef { step: sent.step.clone(), shard: sent.shard.clone(), number: sent.job as usize };
        if let Some(mut observer) = Observer::new(state, &job, now) {
            observer.job().messages_delivered(sent.messages.len(), sent.take);
            observer.note_claim(claim);
        }
    }
}
