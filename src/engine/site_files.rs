//! A Sweep's files at a site: its items before any job goes there, its outputs as they come, its checkpoints at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pool::Proof;
use super::shard::Stage;
use super::site::Link;
use super::sweep::Sweep;
use super::verdict::out_of_retries;
use super::{Action, Engine, Fault, Intent, Outcome, SiteId, SweepName, Time, Verdict};
use crate::model::Transfer;
use crate::space::Plan;

/// So many outcomes wait for each other's outputs at most.
const MOST_COLLECTED: usize = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Supply {
    Underway,
    Done,
}

impl Sweep {
    pub fn is_supplied(&self, site: &SiteId) -> bool {
        let needs_nothing = self.plan.as_ref().is_none_or(|plan| plan.common_items().next().is_none());
        !self.tidying.contains(site) && (needs_nothing || self.supplies.get(site) == Some(&Supply::Done))
    }
}

impl Engine {
    pub(super) fn supply_sites(&mut self, now: Time) {
        let mut due = Vec::new();
        for (name, sweep) in self.sweeps.iter().filter(|(_, sweep)| sweep.active() && sweep.unstarted() > 0) {
            let Some(plan) = sweep.plan.as_ref().filter(|plan| plan.common_items().next().is_some()) else { continue };
            for (_, pool) in self.selected(sweep).filter(|(_, pool)| self.obstacle(sweep, pool).is_none()) {
                let waits = pool.backoffs.get(name).is_some_and(|backoff| now < backoff.until);
                let sites = pool
                    .sites()
                    .iter()
                    .filter(|site| !waits && self.is_open(site) && !sweep.supplies.contains_key(site));
                due.extend(sites.map(|site| (site.clone(), name.clone(), Arc::clone(plan))));
            }
        }
        for (site, sweep, plan) in due {
            self.sweeps
                .entry(sweep.clone())
                .and_modify(|sweep| _ = sweep.supplies.insert(site.clone(), Supply::Underway));
            self.actions.push(Action::Supply { site, sweep, plan });
        }
    }

    pub(super) fn supplied(
        &mut self,
        (site, name, plan): (&SiteId, &SweepName, &Arc<Plan>),
        staging: Transfer,
        done: Result<bool, Fault>,
        now: Time,
    ) {
        let Some(sweep) = self.sweeps.get_mut(name) else { return };
        sweep.supplies.remove(site);
        let current = sweep.plan.as_ref().is_some_and(|current| Arc::ptr_eq(current, plan));
        let Some(pool) = self.sites.get(site).and_then(|site| self.pools.get_mut(&site.pool)) else { return };
        pool.learner.time(staging);
        match done {
            Err(fault) if fault.closes_site() => self.site_failed(site, fault, now),
            Err(fault) if current => pool.blame(name, fault, now),
            Ok(true) if current => {
                sweep.supplies.insert(site.clone(), Supply::Done);
                pool.absolve(name, Proof::Staged);
            }
            _ => {}
        }
    }

    pub(super) fn collect_outputs(&mut self, now: Time) {
        let mut due = Vec::new();
        for sweep in self.sweeps.values_mut() {
            for shard in sweep.shards.values_mut().filter(|shard| !shard.uncollected.is_empty() && !shard.collecting) {
                let Some(site) = self.sites.get(&shard.intent.site) else { continue };
                if site.abandoned {
                    shard.uncollected.iter_mut().for_each(|outcome| outcome.lose("its outputs were abandoned".into()));
                    sweep.unstored.append(&mut shard.uncollected);
                } else if site.link == Link::Open && shard.stuck.as_ref().is_none_or(|(_, retry_at)| now >= *retry_at) {
                    let outcomes = shard.uncollected.drain(..shard.uncollected.len().min(MOST_COLLECTED)).collect();
                    shard.collecting = true;
                    due.push((Arc::clone(&shard.intent), outcomes));
                }
            }
        }
        for (intent, outcomes) in due {
            self.actions.push(Action::Collect { keep: self.is_taken_singly(&intent.sweep), intent, outcomes });
        }
    }

    pub(super) fn collected(
        &mut self,
        intent: &Intent,
        [outcomes, left]: [Vec<Outcome>; 2],
        fault: Option<Fault>,
        now: Time,
    ) {
        let Some(shard) = self.shard_mut(intent) else { return };
        shard.uncollected.splice(..0, left);
        (shard.collecting, shard.stuck) = (false, None);
        let Some(sweep) = self.sweeps.get_mut(&intent.sweep) else { return };
        for mut outcome in outcomes {
            let earlier: Vec<_> = sweep.ledger.setbacks(outcome.task).collect();
            outcome.gave_up |=
                outcome.verdict == Verdict::Lost && out_of_retries(Verdict::Lost, &earlier, sweep.retries());
            sweep.unstored.push(outcome);
        }
        fault.into_iter().for_each(|fault| self.stuck(intent, Stage::Watched, fault, now));
    }

    /// The Sweeps whose checkpoints stay when a site is opened. Any of them may have some there.
    pub(super) fn visitors(&mut self, site: &SiteId) -> Vec<SweepName> {
        let over: Vec<_> = self.sweeps.keys().map(|name| self.is_over(&name.root())).collect();
        let visit = |((name, sweep), over): ((&SweepName, &mut Sweep), bool)| {
            sweep.supplies.retain(|known, supply| known != site || *supply == Supply::Underway);
            (!over).then(|| sweep.visited.insert(site.clone())).map(|_| name.clone())
        };
        self.sweeps.iter_mut().zip(over).filter_map(visit).collect()
    }

    pub(super) fn tidy_sites(&mut self) {
        let mut due = BTreeMap::<SiteId, Vec<SweepName>>::new();
        let visitors = self.sweeps.iter().filter(|(_, sweep)| !sweep.visited.is_empty() && sweep.shards.is_empty());
        let over: Vec<_> = visitors.map(|(name, _)| name.clone()).filter(|name| self.is_over(&name.root())).collect();
        for name in &over {
            let Some(sweep) = self.sweeps.get_mut(name) else { continue };
            // A site that is closed is tidied when it is opened.
            let link = |site: &SiteId| self.sites.get(site).map(|site| site.link);
            let settled = |site: &SiteId| !matches!(link(site), Some(Link::Opening | Link::OpeningStale));
            for site in sweep.visited.extract_if(.., settled).filter(|site| link(site) == Some(Link::Open)) {
                sweep.tidying.insert(site.clone());
                due.entry(site).or_default().push(name.clone());
            }
        }
        self.actions.extend(due.into_iter().map(|(site, sweeps)| Action::Tidy { site, sweeps }));
    }

    pub(super) fn tidied(&mut self, site: &SiteId, sweeps: &[SweepName], result: Result<(), Fault>, now: Time) {
        sweeps
            .iter()
            .for_each(|name| _ = self.sweeps.entry(name.clone()).and_modify(|sweep| _ = sweep.tidying.remove(site)));
        result.err().filter(Fault::closes_site).into_iter().for_each(|fault| self.site_failed(site, fault, now));
    }

    /// Whether its checkpoints, and what its steps handed on, are gone from every site that answers.
    pub fn is_tidy(&self, name: &SweepName) -> bool {
        let tidy = |sweep: &Sweep| sweep.tidying.is_empty() && !sweep.visited.iter().any(|site| self.is_open(site));
        self.steps(name).all(|(_, step)| tidy(step))
    }
}
