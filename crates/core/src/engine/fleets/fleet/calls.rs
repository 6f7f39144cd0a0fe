//! The calls to a fleet's clouds and to the store: which are due, and what their answers change.

use std::collections::BTreeMap;

use super::Fleet;
use crate::engine::fleets::{FleetCall, FleetEffect, Instance, Launch, Power, Worker};
use crate::engine::pacing::TICK;
use crate::engine::pools::{Pool, PoolMode};
use crate::fault::{Fault, FaultKind};
use crate::names::{CloudId, InstanceId, WorkerName};
use crate::reason::{Loss, PoolProblem, WorkerReason};
use crate::record::{FleetRecord, Hire};
use crate::time::{Span, Time};

const MOST_LAUNCHES_AT_ONCE: usize = 4;

fn workers_in<'a>(workers: &'a BTreeMap<WorkerName, Worker>, cloud: &CloudId) -> Vec<&'a Worker> {
    workers.values().filter(|worker| worker.record().cloud == *cloud).collect()
}

impl Fleet {
    /// The calls that are due now, and when to look again. `pool` is `None` if it has been removed. `is_on_account` says
    /// whether the store has a worker among what its Sweep pays for, which it must before the VM is asked for.
    pub fn due_calls(
        &mut self,
        pool: Option<&Pool>,
        is_on_account: &dyn Fn(&WorkerName, &Hire) -> bool,
        now: Time,
    ) -> Vec<FleetEffect> {
        let wanted_cloud = pool.and_then(Pool::scaling).map(|scaling| &scaling.cloud);
        let is_abandoning = pool.is_some_and(|pool| *pool.mode() == PoolMode::Abandon);
        let mut effects = self.launches(is_on_account, now);
        for id in self.clouds.keys().cloned().collect::<Vec<_>>() {
            if is_abandoning && self.clouds[&id].fault().is_some() {
                self.abandon(&id, now);
            }
            effects.extend(self.termination(&id, now));
            effects.extend(self.list_or_leave(&id, wanted_cloud == Some(&id), now));
        }
        effects.extend(self.save(now));
        if !self.workers.is_empty() {
            effects.push(FleetEffect::WakeBy(now + TICK));
        } else if let Some(failure) = self.start_failure.as_ref().filter(|failure| failure.retry_at > now) {
            effects.push(FleetEffect::WakeBy(failure.retry_at));
        }
        effects
    }

    fn save(&mut self, now: Time) -> Option<FleetEffect> {
        if !self.is_unsaved || self.saving.is_some() {
            return None;
        }
        self.is_unsaved = false;
        self.saving = Some(self.workers.keys().cloned().collect());
        self.last_saved = now;
        let workers = self.workers().map(|(name, worker)| (name.clone(), worker.record().clone())).collect();
        Some(FleetEffect::Call(FleetCall::Save(FleetRecord { workers, ..self.record.clone() })))
    }

    pub fn saved(&mut self) {
        for name in self.saving.take().unwrap_or_default() {
            if let Some(worker) = self.workers.get_mut(&name) {
                worker.note_stored();
            }
        }
    }

    fn launches(&mut self, is_on_account: &dyn Fn(&WorkerName, &Hire) -> bool, now: Time) -> Vec<FleetEffect> {
        let under_way = self.workers.values().filter(|worker| worker.is_launching()).count();
        let is_due = |worker: &Worker| {
            worker.needs_launch() && self.clouds.get(&worker.record().cloud).is_some_and(|cloud| cloud.is_working())
        };
        let due = self.workers.iter_mut().filter(|(_, worker)| is_due(worker));
        let due = due.filter(|(name, worker)| worker.record().hire.as_ref().is_none_or(|it| is_on_account(name, it)));
        let mut calls = Vec::new();
        for (name, worker) in due.take(MOST_LAUNCHES_AT_ONCE.saturating_sub(under_way)) {
            worker.start_launch(now);
            calls.push(FleetEffect::Call(FleetCall::Launch {
                cloud: worker.record().cloud.clone(),
                worker: name.clone(),
                life: worker.record().powers_off_at().map(|end| (end - now).max(Span::ZERO)),
            }));
        }
        calls
    }

    pub fn launched(&mut self, name: &WorkerName, launch: Launch, now: Time) {
        let Some(worker) = self.workers.get_mut(name) else { return };
        self.is_unsaved = true;
        match launch {
            Launch::Accepted(id) => {
                worker.launch_accepted(id, now);
                // Only a worker that joins shows that boots work again.
                if self.last_start_failure() != Some(FaultKind::BootFailed) {
                    self.reset_backoff();
                }
            }
            Launch::Unknown(fault) => worker.launch_unanswered(fault.message, now),
            Launch::Refused(fault) => {
                self.workers.remove(name);
                self.note_start_failure(fault, now);
            }
        }
    }

    fn termination(&mut self, id: &CloudId, now: Time) -> Option<FleetEffect> {
        let ids = self.clouds.get_mut(id)?.start_terminating(&workers_in(&self.workers, id), now);
        (!ids.is_empty()).then(|| FleetEffect::Call(FleetCall::Terminate { cloud: id.clone(), ids }))
    }

    pub fn terminated(&mut self, id: &CloudId, ids: &[InstanceId], result: Result<(), Fault>, now: Time) {
        let Some(cloud) = self.clouds.get_mut(id) else { return };
        for worker in self.workers.values_mut() {
            if worker.record().instance.as_ref().is_some_and(|instance| ids.contains(instance)) {
                worker.note_termination(result.is_ok(), now);
            }
        }
        cloud.end_terminating(result);
    }

    /// Takes all VMs of a cloud that cannot be reached to be gone. The user is told their names when the cloud is left.
    fn abandon(&mut self, id: &CloudId, now: Time) {
        let mut vms = Vec::new();
        for (name, worker) in self.workers.iter_mut().filter(|(_, worker)| worker.record().cloud == *id) {
            worker.end(&WorkerReason::PoolAbandoned, now);
            if worker.assume_gone() {
                vms.push(worker.record().instance.as_ref().map_or(name.to_string(), |id| format!("{name} ({id})")));
            }
        }
        if let Some(cloud) = self.clouds.get_mut(id) {
            cloud.abandon(vms);
        }
    }

    /// Leaves a cloud that the pool no longer wants and that has nothing of ours. Any other is listed when that is due.
    fn list_or_leave(&mut self, id: &CloudId, is_wanted: bool, now: Time) -> Option<FleetEffect> {
        let cloud = self.clouds.get_mut(id).filter(|cloud| !cloud.is_busy())?;
        let workers = workers_in(&self.workers, id);
        if !is_wanted && workers.is_empty() && cloud.can_be_left() {
            // The stored record must not have a worker whose cloud the store has forgotten.
            if self.is_unsaved || self.saving.is_some() {
                return None;
            }
            return Some(FleetEffect::Call(FleetCall::Leave { cloud: id.clone(), abandoned: cloud.start_leaving() }));
        }
        let due_at = cloud.next_listing(&workers);
        if now < due_at {
            return Some(FleetEffect::WakeBy(due_at));
        }
        cloud.start_listing(now);
        Some(FleetEffect::Call(FleetCall::List { cloud: id.clone(), asked: now }))
    }

    pub fn left(&mut self, id: &CloudId) {
        self.clouds.remove(id);
    }

    /// Takes in a listing that was `asked` for then.
    pub fn listed(
        &mut self,
        id: &CloudId,
        asked: Time,
        result: Result<Vec<Instance>, Fault>,
        now: Time,
    ) -> Vec<FleetEffect> {
        let Some(cloud) = self.clouds.get_mut(id) else { return Vec::new() };
        let Some(mut instances) = cloud.end_listing(result) else { return Vec::new() };
        // Of two VMs with one name, the worker gets the one that is on.
        instances.sort_by_key(|instance| instance.power != Power::On);

        let mut effects = Vec::new();
        let mut failed_boots = Vec::new();
        for (name, worker) in self.workers.iter_mut().filter(|(_, worker)| worker.record().cloud == *id) {
            let before = worker.record().clone();
            let is_own = |vm: &Instance| vm.worker == *name && before.instance.as_ref().is_none_or(|id| *id == vm.id);
            let own = instances.iter().position(is_own).map(|index| instances.remove(index));
            if let Some(reason) = worker.note_listing(own.as_ref(), asked, cloud.listing_lag(), now) {
                if before.joined.is_some() {
                    effects.push(FleetEffect::NoteLoss(Loss::Worker { worker: name.clone(), reason }));
                } else if before.leaving.is_none() {
                    failed_boots.push(PoolProblem::WorkerEndedEarly { worker: name.clone(), reason });
                }
            }
            self.is_unsaved |= *worker.record() != before;
        }

        // After an edit, two cloud ids may lead to one cloud, so that each lists the workers of the other.
        let is_of_other_cloud = |name| self.workers.get(name).is_some_and(|worker| worker.record().cloud != *id);
        cloud.set_strays(instances.iter().filter(|instance| !is_of_other_cloud(&instance.worker)));
        // A cloud that lists, but will not terminate, keeps its fault.
        if cloud.strays() == 0 && !self.workers.values().any(Worker::termination_failed) {
            cloud.clear_fault();
        }
        let unlisted = self.workers.iter().find(|(_, worker)| {
            worker.record().cloud == *id
                && worker.is_unlisted_but_alive()
                && worker.is_unlisted_for(cloud.listing_lag(), asked)
        });
        if let Some((name, _)) = unlisted {
            cloud.set_fault(PoolProblem::WorkerNotListed { worker: name.clone() }.into());
        }
        for problem in failed_boots {
            self.note_start_failure(problem.into(), now);
        }
        effects
    }
}
