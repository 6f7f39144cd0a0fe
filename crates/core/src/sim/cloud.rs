//! Simulates the VMs of the virtual pools, and records what the engine spends on them.

use std::collections::BTreeMap;

use super::cluster::Status;
use super::runner::Runners;
use super::scenario::{exponential, log_normal};
use super::truth::AttemptObserver;
use super::world::{Share, Vms};
use crate::engine::{Instance, Launch, Power, SiteInfo};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};
use crate::record::Intent;

/// What the engine is told of how far listings lag.
pub const MAX_LISTING_LAG: f64 = 60.0;
/// The median time from a launch to a join, unless the World gives one.
pub const BOOT: f64 = 60.0;
const BOOT_SIGMA: f64 = 0.15;
/// The time from a termination until the VM is gone, and no longer paid for.
pub const SHUTDOWN: f64 = 20.0;

struct Vm {
    pool: usize,
    worker: WorkerName,
    cpus: u32,
    launched: f64,
    /// When the VM first appears in a listing.
    listed: f64,
    joins: f64,
    /// When the VM stops running anything.
    ends: f64,
    /// Our jobs that went to the VM, each with its CPUs.
    jobs: Vec<(usize, u32)>,
}

impl Vm {
    fn is_up(&self, now: f64) -> bool {
        (self.joins..self.ends).contains(&now)
    }
}

/// What was really spent on one pool.
#[derive(Debug, Clone, Copy, Default)]
pub struct Bill {
    pub launches: usize,
    pub most_at_once: usize,
    pub hours: f64,
    /// VMs that were never ended.
    pub left: usize,
}

/// The result of a launch.
pub struct Launched {
    /// What the cloud tells the caller.
    pub answer: Launch,
    pub vm: usize,
    /// When the cloud will take the VM away. The caller must end the VM then.
    pub interrupted_at: f64,
}

/// The VMs of all pools. A VM is known by its index, which is also its instance ID.
pub struct Clouds {
    vms: Vec<Vm>,
    /// The VM of each job that has one.
    vm_of_job: BTreeMap<usize, usize>,
    /// For each pool, the most VMs that it has had at once.
    most_at_once: BTreeMap<usize, usize>,
    random: fastrand::Rng,
}

impl Clouds {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { vms: Vec::new(), vm_of_job: BTreeMap::new(), most_at_once: BTreeMap::new(), random }
    }

    fn existing(&self, pool: usize, now: f64) -> impl Iterator<Item = &Vm> {
        self.vms.iter().filter(move |vm| vm.pool == pool && now < vm.ends + SHUTDOWN)
    }

    /// Launches a VM. Like some real clouds, this one starts a second VM if it is asked twice for the same worker.
    pub fn launch(&mut self, pool: usize, cpus: u32, vms: Vms, worker: WorkerName, now: f64) -> Launched {
        let random = &mut self.random;
        let mut happens = |share: Option<Share>| random.f64() < share.map_or(0.0, |share| share.0);
        let boot_fails = happens(vms.failed_boots);
        let answer_is_lost = happens(vms.lost_replies);
        let boot = vms.boot.map_or(BOOT, |boot| boot.0) * log_normal(random, BOOT_SIGMA);
        let interrupted_at = now + exponential(random, vms.interrupt_every.map_or(f64::INFINITY, |life| life.0));
        let listed = now + random.f64() * vms.listing_lag.map_or(0.0, |lag| lag.0);
        let joins = if boot_fails { f64::INFINITY } else { now + boot };
        let vm = self.vms.len();
        self.vms.push(Vm { pool, worker, cpus, launched: now, listed, joins, ends: f64::INFINITY, jobs: Vec::new() });

        let existing = self.existing(pool, now).count();
        let most = self.most_at_once.entry(pool).or_default();
        *most = existing.max(*most);
        let answer = if answer_is_lost {
            Launch::Unknown(Fault::new(FaultKind::CloudFailed, "the answer was lost"))
        } else {
            Launch::Accepted(vm.to_string().into())
        };
        Launched { answer, vm, interrupted_at }
    }

    pub fn list(&self, pool: usize, now: f64) -> Vec<Instance> {
        let instance = |(number, vm): (usize, &Vm)| Instance {
            id: number.to_string().into(),
            worker: vm.worker.clone(),
            power: match now - vm.ends {
                ..0.0 => Power::On,
                ..SHUTDOWN => Power::Ending,
                _ => Power::Gone,
            },
            address: Some(number.to_string()),
            reason: None,
        };
        let shown =
            |(_, vm): &(usize, &Vm)| vm.pool == pool && now >= vm.listed && now < vm.ends + 10.0 * MAX_LISTING_LAG;
        self.vms.iter().enumerate().filter(shown).map(instance).collect()
    }

    /// A VM that is not listed yet is not found.
    pub fn find(&self, id: &InstanceId, now: f64) -> Option<usize> {
        id.parse().ok().filter(|number: &usize| now >= self.vms[*number].listed)
    }

    /// Shuts a VM down, and returns the jobs that it has had.
    pub fn end(&mut self, vm: usize, now: f64) -> Vec<usize> {
        self.vms[vm].ends = self.vms[vm].ends.min(now);
        std::mem::take(&mut self.vms[vm].jobs).into_iter().map(|(job, _)| job).collect()
    }

    fn vm_of_worker(&self, name: &str) -> Option<&Vm> {
        self.vms.iter().find(|vm| *vm.worker == *name)
    }

    /// The pool of the worker with this name, if such a worker was ever launched.
    pub fn pool_of_worker(&self, name: &str) -> Option<usize> {
        self.vm_of_worker(name).map(|vm| vm.pool)
    }

    /// What a worker says of itself, if it is up.
    pub fn worker_info(&self, name: &str, now: f64) -> Option<SiteInfo> {
        let vm = self.vm_of_worker(name)?;
        vm.is_up(now).then_some(SiteInfo { cpus: vm.cpus, ..SiteInfo::default() })
    }

    /// The workers among `names` that are up, each with what it says of itself.
    pub fn joined_workers(&self, names: Vec<WorkerName>, now: f64) -> Vec<(WorkerName, SiteInfo)> {
        names.into_iter().filter_map(|name| self.worker_info(&name, now).map(|info| (name, info))).collect()
    }

    /// Whether this is the name of a worker that does not answer.
    pub fn is_off(&self, name: &str, now: f64) -> bool {
        self.vm_of_worker(name).is_some_and(|vm| !vm.is_up(now))
    }

    /// Gives a job the least used worker that its intent names, if it names any. A job whose workers have all gone
    /// never starts.
    pub fn assign_job<W: AttemptObserver + Default>(
        &mut self,
        job: usize,
        intent: &Intent,
        runners: &mut Runners<W>,
        now: f64,
    ) {
        if intent.workers.is_empty() {
            return;
        }
        let alive = |job: usize| runners.cluster.jobs[job].status != Status::Ended;
        let candidates =
            self.vms.iter_mut().enumerate().filter(|(_, vm)| vm.is_up(now) && intent.workers.contains(&vm.worker));
        let used = |vm: &Vm| vm.jobs.iter().filter(|(job, _)| alive(*job)).map(|(_, cpus)| cpus).sum::<u32>();
        let Some((number, vm)) = candidates.min_by_key(|(_, vm)| used(vm)) else { return runners.kill(job, now) };
        vm.jobs.retain(|(job, _)| alive(*job));
        vm.jobs.push((job, intent.request().cpu));
        self.vm_of_job.insert(job, number);
    }

    pub fn worker_of_job(&self, job: usize) -> Option<&WorkerName> {
        self.vm_of_job.get(&job).map(|vm| &self.vms[*vm].worker)
    }

    pub fn bill(&self, pool: usize, now: f64) -> Bill {
        let own = || self.vms.iter().filter(|vm| vm.pool == pool);
        Bill {
            launches: own().count(),
            most_at_once: self.most_at_once.get(&pool).copied().unwrap_or(0),
            hours: own().map(|vm| now.min(vm.ends + SHUTDOWN) - vm.launched).sum::<f64>() / 3600.0,
            left: self.existing(pool, now).count(),
        }
    }
}
