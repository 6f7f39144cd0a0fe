//! Opens the sites that are wanted, and leaves or gives up the others.

use std::collections::HashSet;
use std::sync::Arc;

use super::job::Job;
use super::pool::{Pool, PoolStance};
use super::shard::{Shard, Stage};
use super::site::{Link, Site};
use super::{Action, Engine, Facts, Fault, ShardName, SiteId, Time};

impl Engine {
    pub(super) fn site_failed(&mut self, site: &SiteId, fault: Fault, now: Time) {
        self.sites.entry(site.clone()).and_modify(|site| site.failed(fault, now));
    }

    pub(super) fn opened(&mut self, id: &SiteId, facts: Result<Facts, Fault>, now: Time) {
        let worker = self.is_worker(id);
        if let Some(facts) = facts.as_ref().ok().filter(|_| worker) {
            self.worker_opened(id, *facts, now);
        }
        let Some(site) = self.sites.get_mut(id) else { return };
        if let (Ok(facts), Some(pool)) =
            (&facts, self.pools.get_mut(&site.pool).filter(|pool| worker || pool.sites().contains(id)))
        {
            pool.facts.insert(id.clone(), *facts);
        }
        site.opened(facts.map(drop), now);
    }

    /// All but those that are open and wanted, as nearly all are at any time.
    fn unsettled_sites(&self) -> Vec<SiteId> {
        let named: HashSet<_> = self.pools.values().flat_map(Pool::sites).collect();
        let kept =
            |site: &Site| self.pools.get(&site.pool).is_some_and(|pool| pool.params.stance != PoolStance::Abandon);
        let settled = |id, site: &Site| {
            site.link == Link::Open && !site.abandoned && kept(site) && (named.contains(id) || self.is_worker(id))
        };
        self.sites.iter().filter(|(id, site)| !settled(*id, site)).map(|(id, _)| id.clone()).collect()
    }

    pub(super) fn drive_sites(&mut self, now: Time) {
        for id in self.unsettled_sites() {
            let shards: Vec<ShardName> = self.shards_at(&id).map(|shard| shard.intent.shard.clone()).collect();
            let stuck = self.shards_at(&id).any(|shard| shard.stuck.is_some());
            let worker = self.is_worker(&id);
            let vanished = self.sites[&id].fault.is_some() && !worker && self.is_gone(&id);
            let Some(site) = self.sites.get_mut(&id) else { continue };
            let pool = self.pools.get(&site.pool);
            // Unreadable intents may have files there, which only their Sweep's deletion may remove.
            let wanted = pool.is_some_and(|pool| pool.sites().contains(&id))
                || worker
                || !shards.is_empty()
                || !self.unreadable.is_empty();
            let give_up =
                pool.is_some_and(|pool| pool.params.stance == PoolStance::Abandon) && (site.fault.is_some() || stuck);
            match site.link {
                Link::Opening | Link::OpeningStale | Link::Leaving => {}
                _ if site.abandoned || give_up || vanished => self.abandon(&id, now),
                _ if now < site.retry_at => {}
                _ if !wanted && site.polling.is_none() && !site.posting => {
                    site.link = Link::Leaving;
                    self.actions.push(Action::Leave(id));
                }
                Link::Closed if wanted => {
                    site.link = Link::Opening;
                    let keep = shards.into_iter().chain(self.unreadable.iter().cloned()).collect();
                    let sweeps = self.visitors(&id);
                    self.actions.push(Action::Open { site: id, keep, sweeps });
                }
                Link::Closed | Link::Open => {}
            }
        }
    }

    /// Whether a site that only shards name can never answer again: it has been left, or its VM has ended.
    fn is_gone(&self, id: &SiteId) -> bool {
        self.sites[id].forgotten || self.shards_at(id).next().is_some_and(|shard| self.has_lost_its_vm(&shard.intent))
    }

    /// Frees the tasks that a site holds, and once their shards are retired, forgets it.
    fn abandon(&mut self, id: &SiteId, now: Time) {
        let loaded = |shard: &&Shard| self.sweeps.get(&shard.intent.sweep).is_some_and(|sweep| sweep.loaded);
        let at_rest =
            self.shards_at(id).filter(loaded).filter(|shard| matches!(shard.stage, Stage::InDoubt | Stage::Watched));
        let intents: Vec<_> = at_rest.map(|shard| Arc::clone(&shard.intent)).collect();
        let empty = self.shards_at(id).next().is_none();
        let mut left = Vec::new();
        for intent in intents {
            self.settle_all(&intent, now);
            let Some(shard) = self.shard_mut(&intent) else { continue };
            shard.stage = Stage::Watched;
            left.push((intent.shard.clone(), shard.jobs.iter_mut().filter_map(Job::disown).collect()));
        }
        let Some(site) = self.sites.get_mut(id) else { return };
        site.abandoned = true;
        site.link = Link::Closed;
        left.into_iter().for_each(|(shard, ids): (_, Vec<_>)| site.left.entry(shard).or_default().extend(ids));
        if empty {
            site.link = Link::Leaving;
            self.actions.push(Action::Abandon {
                site: id.clone(),
                shards: std::mem::take(&mut site.left).into_iter().collect(),
            });
        }
    }
}
