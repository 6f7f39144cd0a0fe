//! Finds out which workers have joined. A scheduler lists them. Without one, each worker is a site that lets us log in.

use super::{Census, Fleet, GRACE_AFTER_RESTART};
use crate::engine::fleets::{FleetCall, FleetEffect};
use crate::engine::pools::{Pool, ReadyWorkers, Scaling};
use crate::engine::protocol::SiteInfo;
use crate::engine::sites::Sites;
use crate::fault::{Fault, FaultKind};
use crate::names::{SiteId, WorkerName};
use crate::reason::{PoolProblem, WorkerReason};
use crate::time::{Span, Time};

/// The time between questions to a site while a worker is awaited.
const ASK_WHILE_AWAITING: Span = Span::from_secs(2.0);
/// The time between questions to a site while all of its workers answer.
const ASK_WHILE_STEADY: Span = Span::from_secs(30.0);
const BOOTS_KEPT: usize = 15;

impl Fleet {
    /// Notes a worker's size, or with `None` that it does not answer. Returns whether that is a change.
    pub fn note_answer(&mut self, name: &WorkerName, info: Option<SiteInfo>, now: Time) -> bool {
        let Some(worker) = self.workers.get_mut(name).filter(|worker| worker.info() != info) else { return false };
        worker.set_info(info, now);
        if let Some(SiteInfo { cpus, memory, .. }) = info
            && !worker.has_joined()
        {
            self.record.boots.extend(worker.join(now));
            self.record.boots.drain(..self.record.boots.len().saturating_sub(BOOTS_KEPT));
            self.record.size = Some((worker.record().template_hash, cpus, memory));
            self.record.submitted = now;
            self.is_unsaved = true;
            if self.last_start_failure() == Some(FaultKind::BootFailed) {
                self.reset_backoff();
            }
        }
        true
    }

    /// In a pool without a scheduler, makes a site of each worker that has an address, and follows whether it answers.
    pub fn dial(&mut self, pool: &Pool, sites: &Sites, now: Time) -> Vec<FleetEffect> {
        let Some(scaling) = pool.scaling().filter(|_| pool.sites_are_workers()) else { return Vec::new() };
        let mut effects = Vec::new();
        for name in self.workers.keys().cloned().collect::<Vec<_>>() {
            let (id, worker) = (name.as_site(), &self.workers[&name]);
            let Some(site) = sites.get(&id) else {
                let is_wanted = worker.is_staying() && worker.record().template_hash == scaling.template_hash;
                if let Some(address) = worker.record().address.clone().filter(|_| is_wanted) {
                    effects.push(FleetEffect::AddSite(id));
                    effects.push(FleetEffect::Call(FleetCall::Attach { worker: name, address }));
                }
                continue;
            };
            if site.is_open() {
                effects.extend(self.census(&id, vec![name], now));
            } else if let Some(fault) = site.fault() {
                // A VM that is booting refuses us in every way, and bans nobody for trying.
                if !worker.has_joined() {
                    effects.push(FleetEffect::RetrySiteBy(id, now + ASK_WHILE_AWAITING));
                }
                self.note_answer(&name, None, now);
                if let Some(worker) = self.workers.get_mut(&name) {
                    worker.note_problem(fault.message.clone());
                }
            }
        }
        effects
    }

    /// Ends the workers that are too late, tells the pool which are ready, and asks its scheduler again if that is due.
    pub fn check_joins(&mut self, pool: &Pool, sites: &Sites, now: Time) -> Vec<FleetEffect> {
        let Some(scaling) = pool.scaling() else { return vec![FleetEffect::SetReadyWorkers(ReadyWorkers::default())] };
        self.end_late_workers(scaling.boot_timeout, now);
        self.censuses.retain(|site, _| sites.contains(site));
        let mut effects = vec![FleetEffect::SetReadyWorkers(self.ready_workers(scaling, sites))];

        let launched = self.workers().filter(|(_, worker)| !worker.is_ending() && worker.record().instance.is_some());
        let launched: Vec<_> = launched.map(|(name, _)| name.clone()).collect();
        if let Some(frontend) = pool.sites().first().filter(|site| pool.has_scheduler() && sites.is_open(site))
            && !launched.is_empty()
        {
            effects.extend(self.census(frontend, launched, now));
        }
        effects
    }

    fn ready_workers(&self, scaling: &Scaling, sites: &Sites) -> ReadyWorkers {
        let joined = self.workers().filter(|(_, worker)| worker.has_joined()).map(|(name, _)| name.as_site());
        let size = self.record.size.filter(|(template_hash, ..)| *template_hash == scaling.template_hash);
        ReadyWorkers {
            sites: joined.filter(|site| sites.contains(site)).collect(),
            count: self.workers.values().filter(|worker| worker.is_ready()).count() as u32,
            size: size.map(|(_, cpus, memory)| SiteInfo { cpus, memory, ..SiteInfo::default() }),
        }
    }

    fn end_late_workers(&mut self, timeout: Span, now: Time) {
        let mut last_problem = None;
        for (name, worker) in self.workers.iter_mut().filter(|(_, worker)| worker.is_staying() && !worker.has_joined())
        {
            // After a restart, a worker may have joined long ago without our having asked.
            let has_been_asked = worker.is_silent_for(GRACE_AFTER_RESTART.min(timeout), now);
            if has_been_asked && now - worker.record().asked >= timeout {
                let reason = WorkerReason::BootTimeout { timeout, last_problem: worker.problem().map(String::from) };
                self.is_unsaved |= worker.end(&reason, now);
                last_problem = Some(PoolProblem::WorkerTooSlow { worker: name.clone(), reason });
            }
        }
        if let Some(problem) = last_problem {
            self.note_start_failure(problem.into(), now);
        }
    }

    /// The call that asks a site about these workers, if one is due.
    fn census(&mut self, site: &SiteId, workers: Vec<WorkerName>, now: Time) -> Option<FleetEffect> {
        let is_awaiting = workers.iter().any(|name| self.workers[name].info().is_none());
        let interval = if is_awaiting { ASK_WHILE_AWAITING } else { ASK_WHILE_STEADY };
        if self.censuses.get(site).is_some_and(|last| last.is_under_way || now - last.last_asked < interval) {
            return None;
        }
        self.censuses.insert(site.clone(), Census { is_under_way: true, last_asked: now });
        Some(FleetEffect::Call(FleetCall::Count { site: site.clone(), workers }))
    }

    /// Takes in a site's answer on who has joined. Only that of the pool's scheduler, which `is_frontend` says, counts.
    pub fn counted(
        &mut self,
        site: SiteId,
        is_frontend: bool,
        joined: Result<Vec<(WorkerName, SiteInfo)>, Fault>,
        now: Time,
    ) -> Vec<FleetEffect> {
        if let Some(census) = self.censuses.get_mut(&site) {
            census.is_under_way = false;
        }
        let mut effects = Vec::new();
        match joined {
            Ok(joined) if is_frontend => {
                for name in self.workers.keys().cloned().collect::<Vec<_>>() {
                    let info = joined.iter().find(|(joined, _)| *joined == name).map(|(_, info)| *info);
                    if self.note_answer(&name, info, now) {
                        effects.push(FleetEffect::PlaceAgain);
                    }
                }
            }
            Ok(_) => {}
            Err(fault) => {
                for worker in self.workers.values_mut().filter(|worker| is_frontend && worker.info().is_none()) {
                    worker.note_problem(fault.message.clone());
                }
                // A scheduler may fail to list its machines while its queue answers.
                if fault.kind != FaultKind::SchedulerFailed {
                    effects.push(FleetEffect::CloseSite(site, fault));
                }
            }
        }
        effects
    }
}
