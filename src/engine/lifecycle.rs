//! Moves shards through their lives: which call is due, and what its answer changes.

use std::sync::Arc;

use super::ledger::State;
use super::pool::Proof;
use super::shard::{Shard, Stage};
use super::site::Link;
use super::{Action, Engine, Fault, FaultKind, Intent, JobId, JobLog, KeptBytes, SiteId, Submission, Time};
use crate::model::Transfer;

/// Outcomes are gathered for so long before a write, unless a job has ended.
const STORE_INTERVAL: f64 = 1.0;
const STUCK_RETRY: f64 = 10.0;

impl Engine {
    pub(super) fn shards_at<'a>(&'a self, site: &'a SiteId) -> impl Iterator<Item = &'a Shard> {
        self.sweeps.values().flat_map(|sweep| sweep.shards.values()).filter(move |shard| shard.intent.site == *site)
    }

    pub(super) fn shard_mut(&mut self, intent: &Intent) -> Option<&mut Shard> {
        self.sweeps.get_mut(&intent.sweep)?.shards.get_mut(&intent.shard)
    }

    pub(super) fn settle_all(&mut self, intent: &Intent, now: Time) {
        for job in 0..intent.packs.len() {
            if let Some(mut observer) = self.observer(intent, job, now) {
                observer.settle();
            }
        }
    }

    pub(super) fn launched(&mut self, intent: &Intent, submission: Submission, staging: Transfer, now: Time) {
        if let Some(shard) = self.shard_mut(intent) {
            (shard.staging, shard.submission) = (staging.bulk_seconds(), now - intent.asked - staging.bulk_seconds());
        }
        if let Some(pool) = self.pools.get_mut(&intent.pool) {
            pool.learner.time(staging);
            pool.just_launched = true;
        }
        let (ids, fault) = match submission.clone() {
            Submission::Accepted(ids) => (ids.into_iter().map(Some).collect(), None),
            Submission::NotSent(fault) | Submission::Refused(fault) | Submission::Unknown(fault) => {
                (Vec::new(), Some(fault))
            }
        };
        self.watch(intent, ids, now);
        match submission {
            Submission::NotSent(_) => self.settle_all(intent, now),
            Submission::Unknown(_) => self.shard_mut(intent).into_iter().for_each(|shard| shard.stage = Stage::InDoubt),
            Submission::Accepted(_) | Submission::Refused(_) => {}
        }
        match (fault, self.pools.get_mut(&intent.pool).filter(|pool| pool.changed <= intent.at)) {
            (Some(fault), _) if fault.closes_site() => self.site_failed(&intent.site, fault, now),
            // The nodes that we left out may be all that there are.
            (Some(Fault { kind: FaultKind::SubmissionRefused, .. }), _) if !intent.avoid.is_empty() => {
                self.sweeps.entry(intent.sweep.clone()).and_modify(|sweep| sweep.nodes.trust(&intent.site));
            }
            (Some(fault), Some(pool)) => {
                pool.blame(&intent.sweep, fault, now);
                if let Some(sweep) = self.sweeps.get_mut(&intent.sweep).filter(|_| !pool.params.traits.scheduled) {
                    sweep.shun(&intent.sweep, pool, &intent.site, "a host");
                }
            }
            (None, Some(pool)) => pool.absolve(&intent.sweep, Proof::Accepted),
            (_, None) => {}
        }
    }

    pub(super) fn found(&mut self, intent: &Intent, ids: Result<Vec<Option<JobId>>, Fault>, now: Time) {
        match ids {
            Ok(ids) => self.watch(intent, ids, now),
            Err(fault) => self.stuck(intent, Stage::InDoubt, fault, now),
        }
    }

    /// A job with no id is watched too: its tasks are free only once we have won its claim.
    fn watch(&mut self, intent: &Intent, ids: Vec<Option<JobId>>, now: Time) {
        let Some(shard) = self.shard_mut(intent) else { return };
        (shard.stage, shard.stuck) = (Stage::Watched, None);
        shard.jobs.iter_mut().zip(ids).for_each(|(job, id)| job.id = id);
        self.sites.entry(intent.site.clone()).and_modify(|site| site.news_at = now);
    }

    pub(super) fn retired(&mut self, intent: &Intent, result: Result<(), Fault>, now: Time) {
        match (result, self.sweeps.get_mut(&intent.sweep)) {
            (Ok(()), Some(sweep)) => _ = sweep.shards.remove(&intent.shard),
            (Ok(()), None) => {}
            (Err(fault), _) => self.stuck(intent, Stage::Watched, fault, now),
        }
    }

    pub(super) fn stuck(&mut self, intent: &Intent, back_to: Stage, fault: Fault, now: Time) {
        if let Some(shard) = self.shard_mut(intent) {
            shard.stage = back_to;
            shard.stuck = (!fault.closes_site()).then(|| (fault.clone(), now + STUCK_RETRY));
        }
        if fault.closes_site() {
            self.site_failed(&intent.site, fault, now);
        }
    }

    pub(super) fn drive_shards(&mut self, now: Time) {
        for (name, sweep) in &mut self.sweeps {
            let job_ended = || sweep.shards.values().any(|shard| shard.unstored > 0 && shard.live().next().is_none());
            let last = sweep.ledger.count(State::Queued) == 0;
            if sweep.storing.is_none()
                && !sweep.unstored.is_empty()
                && (now - sweep.stored_at >= STORE_INTERVAL || last || job_ended())
            {
                (sweep.storing, sweep.stored_at) = (Some(KeptBytes::of(&sweep.unstored)), now);
                self.actions.push(Action::Store { sweep: name.clone(), outcomes: std::mem::take(&mut sweep.unstored) });
            }
            for shard in sweep.shards.values_mut() {
                let Some(site) = self.sites.get(&shard.intent.site) else { continue };
                let callable =
                    site.link == Link::Open && shard.stuck.as_ref().is_none_or(|(_, retry_at)| now >= *retry_at);
                let done = shard.unstored == 0 && shard.feeding.is_empty() && shard.live().next().is_none();
                let intent = Arc::clone(&shard.intent);
                match shard.stage {
                    Stage::InDoubt if callable => {
                        shard.stage = Stage::LookingUp;
                        self.actions.push(Action::LookUp(intent));
                    }
                    Stage::Watched if done && (callable || site.abandoned) => {
                        shard.stage = Stage::Retiring;
                        let logs = (0..)
                            .zip(&shard.jobs)
                            .filter(|(_, job)| job.began.is_some())
                            .map(|(number, job)| JobLog { job: number, cut_off: job.cut_off.clone() })
                            .collect();
                        self.actions.push(Action::Retire { intent, logs, abandoned: site.abandoned });
                    }
                    _ => {}
                }
            }
        }
    }
}
