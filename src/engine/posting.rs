//! Delivers what we have to tell jobs. It needs no scheduler call, and so waits for no poll.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::shard::{Shard, Stage};
use super::site::{Link, Site};
use super::{Action, Engine, Fault, Mail, SiteId, Time};
use crate::wire::call::Claim;

const RETRY: f64 = 2.0;

impl Engine {
    pub(super) fn post_mail(&mut self, now: Time) {
        let takes_mail = |site: &Site| site.link == Link::Open && !site.posting && now >= site.post_at;
        let shards = self.sweeps.values().filter(|sweep| sweep.loaded).flat_map(|sweep| sweep.shards.values());
        let mut due = BTreeMap::<&SiteId, Vec<_>>::new();
        for Shard { intent, jobs, .. } in shards.filter(|shard| shard.stage == Stage::Watched) {
            let addressed = (0..).zip(jobs).filter(|(_, job)| job.has_mail());
            for (number, job) in addressed.filter(|_| self.sites.get(&intent.site).is_some_and(takes_mail)) {
                due.entry(&intent.site).or_default().push(Mail {
                    sweep: intent.sweep.clone(),
                    shard: intent.shard.clone(),
                    job: number,
                    id: job.id.clone(),
                    take: job.take,
                    letters: job.outbox.clone(),
                });
            }
        }
        for (site, mail) in due {
            self.sites.entry(site.clone()).and_modify(|site| site.posting = true);
            self.actions.push(Action::Post { site: site.clone(), mail });
        }
    }

    pub(super) fn posted(&mut self, id: &SiteId, mail: &[Mail], claims: Result<Vec<Option<Claim>>, Fault>, now: Time) {
        let Some(site) = self.sites.get_mut(id) else { return };
        site.posting = false;
        let claims = match claims {
            Ok(claims) => claims,
            Err(fault) => return site.failed(fault, now),
        };
        site.news_at = now;
        if claims.contains(&None) {
            site.post_at = now + RETRY;
        }
        for (mail, claim) in mail.iter().zip(claims).filter_map(|(mail, claim)| Some((mail, claim?))) {
            let Some(shard) = self.sweeps.get_mut(&mail.sweep).and_then(|sweep| sweep.shards.get_mut(&mail.shard))
            else {
                continue;
            };
            let (intent, job) = (Arc::clone(&shard.intent), &mut shard.jobs[mail.job as usize]);
            job.outbox.drain(..mail.letters.len());
            job.told = mail.take;
            if let Some(mut observer) = self.observer(&intent, mail.job as usize, now) {
                observer.claimed(claim);
            }
        }
    }
}
