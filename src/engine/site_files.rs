//! A Sweep's files at a site: its items before any job goes there, and its checkpoints at the end.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::pool::Proof;
use super::site::Link;
use super::sweep::{Sweep, SweepStance};
use super::{Action, Engine, Fault, SiteId, SweepName, Time};
use crate::model::Transfer;
use crate::space::Plan;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Supply {
    /// Since then.
    Underway(Time),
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
                .and_modify(|sweep| _ = sweep.supplies.insert(site.clone(), Supply::Underway(now)));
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

    /// The Sweeps whose checkpoints stay when a site is opened. Any of them may have some there.
    pub(super) fn visitors(&mut self, site: &SiteId) -> Vec<SweepName> {
        let over: Vec<_> = self.sweeps.keys().map(|name| self.is_over(&name.root())).collect();
        let visit = |((name, sweep), over): ((&SweepName, &mut Sweep), bool)| {
            sweep.supplies.retain(|known, supply| known != site || *supply != Supply::Done);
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

    /// Whether its checkpoints, and what its steps handed on, are gone from every site that answers, unless they are to stay.
    pub fn is_tidy(&self, name: &SweepName) -> bool {
        let stay =
            self.sweeps.get(name).is_some_and(|sweep| sweep.stance == SweepStance::Interrupt) && !self.is_over(name);
        let tidy =
            |sweep: &Sweep| sweep.tidying.is_empty() && (stay || !sweep.visited.iter().any(|site| self.is_open(site)));
        self.steps(name).all(|(_, step)| tidy(step))
    }
}
