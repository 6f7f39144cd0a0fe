//! Which workers have joined: a scheduler lists them, and without one each is a site that lets us in.

use super::worker::Worker;
use super::{Call, Crew, Fleet, SECOND_LOOK};
use crate::api::Duration;
use crate::engine::site::{Link, Site};
use crate::engine::{Action, Engine, Facts, Fault, FaultKind, PoolName, SiteId, Time, WorkerName};

/// Between questions to a site: while a worker is awaited, and otherwise.
const COUNT_EVERY: (f64, f64) = (2.0, 30.0);
const BOOTS_KEPT: usize = 15;

impl Fleet {
    /// Returns whether that is news.
    fn sight(&mut self, name: &WorkerName, facts: Option<Facts>, now: Time) -> bool {
        let Some(worker) = self.workers.get_mut(name).filter(|worker| worker.facts != facts) else { return false };
        (worker.facts, worker.silent) = (facts, facts.is_none().then_some(now));
        if let Some(Facts { cpus, memory, .. }) = facts.filter(|_| worker.record.joined.is_none()) {
            (worker.record.joined, worker.record.active, self.roster.submitted) = (Some(now), now, now);
            self.roster.boots.extend(worker.timed.map(|sent| now - sent));
            self.roster.boots.drain(..self.roster.boots.len().saturating_sub(BOOTS_KEPT));
            (self.roster.size, self.unsaved) = (Some((worker.record.make, cpus, memory)), true);
            self.trouble.take_if(|(fault, ..)| fault.kind == FaultKind::BootFailed);
        }
        true
    }

    fn end_the_late(&mut self, timeout: f64, now: Time) {
        let mut fault = None;
        for (name, worker) in self.workers.iter_mut().filter(|(_, worker)| worker.is_staying()) {
            let looked_for = worker.silent.is_some_and(|since| now - since >= SECOND_LOOK.min(timeout));
            if worker.record.joined.is_none() && looked_for && now - worker.record.asked >= timeout {
                let last = worker.problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
                let why = format!("it has not joined within {}{last}", Duration::from_seconds(timeout));
                self.unsaved |= worker.end(&why, now);
                let remedy = "check the image and the user data, or raise spec.workers.bootTimeout";
                fault = Some(Fault::new(FaultKind::BootFailed, format!("worker {name}: {why}; {remedy}")));
            }
        }
        fault.into_iter().for_each(|fault| self.failed(fault, now));
    }

    fn count(&mut self, site: &SiteId, workers: Vec<WorkerName>, now: Time) -> Option<Call> {
        let awaited = workers.iter().any(|name| self.workers[name].facts.is_none());
        let (under_way, last) = self.census.entry(site.clone()).or_insert((false, Time::MIN));
        (!*under_way && now - *last >= if awaited { COUNT_EVERY.0 } else { COUNT_EVERY.1 }).then_some(())?;
        (*under_way, *last) = (true, now);
        Some(Call::Count { site: site.clone(), workers })
    }
}

impl Engine {
    pub(in crate::engine) fn worker_opened(&mut self, site: &SiteId, facts: Facts, now: Time) {
        let fleet = self.sites.get(site).and_then(|site| self.fleets.get_mut(&site.pool));
        fleet.into_iter().for_each(|fleet| _ = fleet.sight(&WorkerName::from(&**site), Some(facts), now));
    }

    pub(super) fn counted(
        &mut self,
        pool: &PoolName,
        site: &SiteId,
        joined: Result<Vec<(WorkerName, Facts)>, Fault>,
        now: Time,
    ) {
        let frontend =
            self.pools.get(pool).is_some_and(|pool| pool.params.traits.scheduled && pool.sites().contains(site));
        let Some(fleet) = self.fleets.get_mut(pool) else { return };
        fleet.census.entry(site.clone()).and_modify(|(under_way, _)| *under_way = false);
        let joined = match joined {
            Ok(joined) if frontend => joined,
            Ok(_) => return,
            Err(fault) => {
                let awaited = fleet.workers.values_mut().filter(|worker| frontend && worker.facts.is_none());
                awaited.for_each(|worker| worker.problem = Some(fault.message.clone()));
                // The collector may be down while the queue answers.
                if fault.kind != FaultKind::SchedulerFailed {
                    self.site_failed(site, fault, now);
                }
                return;
            }
        };
        for name in fleet.workers.keys().cloned().collect::<Vec<_>>() {
            let facts = joined.iter().find(|(joined, _)| *joined == name).map(|(_, facts)| *facts);
            if fleet.sight(&name, facts, now) {
                self.placed = None;
            }
        }
    }

    /// Dials each worker that has an address, and follows whether it answers.
    fn dial(&mut self, pool: &PoolName, make: u64, now: Time) -> Vec<Call> {
        let (Some(fleet), mut calls) = (self.fleets.get_mut(pool), Vec::new()) else { return Vec::new() };
        for name in fleet.workers.keys().cloned().collect::<Vec<_>>() {
            let (id, worker) = (SiteId::from(&*name), &fleet.workers[&name]);
            let address = worker.record.address.clone().filter(|_| worker.is_staying() && worker.record.make == make);
            match (self.sites.get_mut(&id), address) {
                (None, Some(address)) => {
                    self.sites.insert(id, Site::new(pool.clone()));
                    calls.push(Call::Attach { worker: name, address });
                }
                (Some(site), _) if site.link == Link::Open => calls.extend(fleet.count(&id, vec![name], now)),
                (Some(Site { fault: Some(fault), retry_at, .. }), _) => {
                    // A VM that is booting refuses us in every way, and bans nobody.
                    if worker.record.joined.is_none() {
                        *retry_at = retry_at.min(now + COUNT_EVERY.0);
                    }
                    fleet.sight(&name, None, now);
                    fleet.workers.entry(name).and_modify(|worker| worker.problem = Some(fault.message.clone()));
                }
                _ => {}
            }
        }
        calls
    }

    pub(super) fn watch_joins(&mut self, name: &PoolName, now: Time) {
        let pool = self.pools.get(name);
        let Some((scaling, scheduled)) =
            pool.and_then(|pool| Some((pool.scaling()?.clone(), pool.params.traits.scheduled)))
        else {
            return self.pools.get_mut(name).into_iter().for_each(|pool| pool.crew = Crew::default());
        };
        let frontend =
            pool.and_then(|pool| pool.sites().first()).filter(|site| scheduled && self.is_open(site)).cloned();
        let mut calls = if scheduled { Vec::new() } else { self.dial(name, scaling.make, now) };
        let (Some(fleet), Some(pool)) = (self.fleets.get_mut(name), self.pools.get_mut(name)) else { return };
        fleet.end_the_late(scaling.boot_timeout, now);
        fleet.census.retain(|site, _| self.sites.contains_key(site));
        let those = |test: fn(&Worker) -> bool| fleet.workers.iter().filter(move |(_, worker)| test(worker));
        let launched = those(|worker| !worker.is_ending() && worker.record.instance.is_some());
        let launched: Vec<_> = launched.map(|(name, _)| name.clone()).collect();
        let sites = those(|worker| worker.record.joined.is_some()).map(|(name, _)| SiteId::from(&**name));
        let size = fleet.roster.size.filter(|(make, ..)| *make == scaling.make);
        pool.crew = Crew {
            sites: sites.filter(|site| self.sites.contains_key(site)).collect(),
            ready: those(Worker::is_ready).count() as u32,
            size: size.map(|(_, cpus, memory)| Facts { cpus, memory, largest_array: None }),
        };
        calls.extend(frontend.filter(|_| !launched.is_empty()).and_then(|site| fleet.count(&site, launched, now)));
        self.actions.extend(calls.into_iter().map(|call| Action::Fleet { pool: name.clone(), call }));
    }
}
