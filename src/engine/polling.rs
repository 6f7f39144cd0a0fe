//! One query per site per interval, whatever the number of jobs, and one call to remove those that must go.

use std::collections::HashMap;
use std::slice;
use std::sync::Arc;

use super::job::Job;
use super::shard::Stage;
use super::site::{Link, Site};
use super::sweep::Sweep;
use super::{Action, Engine, Fault, JobId, Report, SiteId, Time, Watch};
use crate::wire::journal::Entry;

/// While nothing happens, the time between polls grows to this share of the quiet.
const QUIET_SHARE: f64 = 0.1;
/// The longest between polls while something is being cancelled.
const HURRIED_POLL: f64 = 2.0;
/// A runner gets this long to end its tasks and its journal before the scheduler is asked to kill it.
const CANCEL_GRACE: f64 = 15.0;
/// A job whose runner has finished gets this long to leave the scheduler. A removal is repeated as often.
const LINGER: f64 = 60.0;

fn needs_removal(job: &Job, now: Time) -> bool {
    let overdue = match (job.settled, job.doomed) {
        (Some(_), _) if job.began.is_none() => true,
        (Some(settled), _) => now - settled >= LINGER,
        (None, Some(doomed)) => now - doomed >= CANCEL_GRACE,
        (None, None) => false,
    };
    overdue && job.ended.is_none() && job.removed.is_none_or(|removed| now - removed >= LINGER)
}

/// What the live jobs at a site ask of its next poll.
struct Urge {
    remove: Vec<JobId>,
    hurry: bool,
    /// The time from the last poll to the nearest end that is forecast.
    due: f64,
}

impl Site {
    fn can_be_polled(&self) -> bool {
        self.link == Link::Open && self.polling.is_none()
    }
}

impl Engine {
    fn poll_interval(&self, site: &Site, &Urge { hurry, due, .. }: &Urge) -> f64 {
        let Some(pool) = self.pools.get(&site.pool) else { return HURRIED_POLL };
        let (shortest, longest) = pool.params.traits.poll;
        let adapted = ((site.polled_at - site.news_at) * QUIET_SHARE).min(due / 3.0).max(shortest).min(longest);
        let usual = pool.params.poll_interval.unwrap_or(adapted);
        match (site.behind, hurry) {
            (true, _) => 0.0,
            (false, true) => usual.min(HURRIED_POLL),
            (false, false) => usual,
        }
    }

    /// Of the sites that can be polled, and have live jobs.
    fn urges(&mut self, now: Time) -> HashMap<SiteId, Urge> {
        let mut urges = HashMap::new();
        for sweep in self.sweeps.values_mut().filter(|sweep| sweep.loaded) {
            for shard in sweep.shards.values_mut().filter(|shard| shard.stage == Stage::Watched) {
                let site = self.sites.get(&shard.intent.site).filter(|site| site.can_be_polled());
                let Some(site) = site.filter(|_| shard.live().next().is_some()) else { continue };
                let calm = Urge { remove: Vec::new(), hurry: false, due: f64::INFINITY };
                let urge = urges.entry(shard.intent.site.clone()).or_insert(calm);
                urge.due =
                    sweep.forecast.finish.map_or(urge.due, |finish| urge.due.min((finish - site.polled_at).abs()));
                for job in shard.jobs.iter_mut().filter(|job| job.is_live()) {
                    if needs_removal(job, now) {
                        job.removed = Some(now);
                        urge.remove.extend(job.id.clone());
                    }
                    urge.hurry |=
                        job.cancelled || !job.recalled.is_empty() || (job.ended.is_some() && job.settled.is_none());
                }
            }
        }
        urges
    }

    pub(super) fn poll_sites(&mut self, now: Time) {
        let mut urges = self.urges(now);
        let open = self.sites.iter().filter(|(_, site)| site.can_be_polled());
        for id in open.map(|(id, _)| id.clone()).collect::<Vec<_>>() {
            let site = &self.sites[&id];
            let Some(urge) = urges.remove(&id) else {
                let idle = self.pools.get_mut(&site.pool).filter(|pool| pool.sites() == slice::from_ref(&id));
                idle.into_iter().for_each(|pool| pool.cycle = None);
                continue;
            };
            let interval = self.poll_interval(site, &urge);
            let next = site.polled_at + interval;
            if let Some(pool) = self.pools.get_mut(&site.pool) {
                pool.cycle = Some(interval.max(pool.params.traits.poll.0) + site.poll_took);
            }
            if !urge.remove.is_empty() {
                self.actions.push(Action::Cancel { site: id.clone(), ids: urge.remove });
            }
            if now >= next {
                self.sites.entry(id.clone()).and_modify(|site| site.polling = Some(now));
                self.actions.push(Action::Poll { watches: self.watches(&id), site: id });
            } else {
                self.wake_by(next);
            }
        }
    }

    fn watches(&self, site: &SiteId) -> Vec<Watch> {
        let jobs = self.sweeps.values().filter(|sweep| sweep.can_listen()).flat_map(Sweep::jobs);
        let here = jobs.filter(|(shard, ..)| shard.intent.site == *site && shard.stage == Stage::Watched);
        here.map(|(shard, number, job)| Watch {
            sweep: shard.intent.sweep.clone(),
            shard: shard.intent.shard.clone(),
            job: number as u32,
            id: job.id.clone(),
            offset: job.offset,
            ended: job.ended.is_some(),
        })
        .collect()
    }

    pub(super) fn polled(&mut self, id: &SiteId, report: Result<Report, Fault>, now: Time) {
        let Some(site) = self.sites.get_mut(id) else { return };
        let asked = site.polling.take().unwrap_or(now);
        (site.poll_took, site.polled_at) = (now - asked, now);
        let Report { site_now_ms, sightings } = match report {
            Ok(report) => report,
            Err(fault) => return site.failed(fault, now),
        };
        site.behind = sightings.iter().any(|sighting| sighting.more)
            && sightings.iter().any(|sighting| !sighting.entries.is_empty());
        if sightings.iter().flat_map(|sighting| &sighting.entries).any(|entry| *entry != Entry::Heartbeat) {
            site.news_at = now;
        }
        for sighting in sightings {
            // A Sweep that is reloading cannot judge an outcome. The same entries will come again.
            let sweep = self.sweeps.get(&sighting.watch.sweep).filter(|sweep| sweep.loaded);
            let Some(intent) =
                sweep.and_then(|sweep| sweep.shards.get(&sighting.watch.shard)).map(|shard| Arc::clone(&shard.intent))
            else {
                continue;
            };
            if let Some(observer) = self.observer(&intent, sighting.watch.job as usize, now) {
                observer.see(sighting, site_now_ms, asked);
            }
        }
    }

    /// After a failed removal we cannot know which jobs it reached, so all are asked for again.
    pub(super) fn removal_failed(&mut self, id: &SiteId, fault: Fault, now: Time) {
        let shards = self.sweeps.values_mut().flat_map(|sweep| sweep.shards.values_mut());
        shards
            .filter(|shard| shard.intent.site == *id)
            .flat_map(|shard| &mut shard.jobs)
            .for_each(|job| job.removed = None);
        self.site_failed(id, fault, now);
    }
}
