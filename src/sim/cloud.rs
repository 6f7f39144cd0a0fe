//! The VMs of the virtual pools, and the watch that they keep on the engine's spending.

use std::collections::BTreeMap;

use super::cluster::Status;
use super::runner::Nodes;
use super::scenario::{exponential, log_normal};
use super::truth::Witness;
use super::world::{Share, Vms};
use crate::engine::{Instance, Launch, Power, SiteInfo};
use crate::fault::{Fault, FaultKind};
use crate::names::{InstanceId, WorkerName};
use crate::record::Intent;

/// What the engine is told of how far listings lag.
pub const LAG: f64 = 60.0;
const BOOT: f64 = 60.0;
const BOOT_SIGMA: f64 = 0.15;
/// From a termination until the VM is gone, and no longer paid for.
const SHUTDOWN: f64 = 20.0;

struct Vm {
    pool: usize,
    worker: WorkerName,
    cpus: u32,
    launched: f64,
    listed: f64,
    joins: f64,
    /// When it stops running anything.
    ends: f64,
    /// Our jobs that went to it, each with its CPUs.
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

pub struct Clouds {
    vms: Vec<Vm>,
    /// The VM of each job that has one.
    homes: BTreeMap<usize, usize>,
    most_at_once: BTreeMap<usize, usize>,
    random: fastrand::Rng,
}

impl Clouds {
    pub fn new(random: fastrand::Rng) -> Self {
        Self { vms: Vec::new(), homes: BTreeMap::new(), most_at_once: BTreeMap::new(), random }
    }

    fn existing(&self, pool: usize, now: f64) -> impl Iterator<Item = &Vm> {
        self.vms.iter().filter(move |vm| vm.pool == pool && now < vm.ends + SHUTDOWN)
    }

    /// Like some real ones, it starts a second VM when it is asked twice. Also returns the VM, and when it is taken away.
    pub fn launch(
        &mut self,
        place: usize,
        (cpus, vms): (u32, Vms),
        worker: WorkerName,
        now: f64,
    ) -> (Launch, usize, f64) {
        let random = &mut self.random;
        let mut happens = |share: Option<Share>| random.f64() < share.map_or(0.0, |share| share.0);
        let (fails, lost) = (happens(vms.failed_boots), happens(vms.lost_replies));
        let boot = vms.boot.map_or(BOOT, |boot| boot.0) * log_normal(random, BOOT_SIGMA);
        let taken = now + exponential(random, vms.interrupt_every.map_or(f64::INFINITY, |life| life.0));
        let listed = now + random.f64() * vms.listing_lag.map_or(0.0, |lag| lag.0);
        let (joins, number) = (if fails { f64::INFINITY } else { now + boot }, self.vms.len());
        self.vms.push(Vm {
            pool: place,
            worker,
            cpus,
            launched: now,
            listed,
            joins,
            ends: f64::INFINITY,
            jobs: Vec::new(),
        });
        let (existing, most) = (self.existing(place, now).count(), self.most_at_once.entry(place).or_default());
        *most = existing.max(*most);
        let unknown = || Launch::Unknown(Fault::new(FaultKind::CloudFailed, "the answer was lost"));
        (if lost { unknown() } else { Launch::Accepted(number.to_string().into()) }, number, taken)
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
        let shown = |(_, vm): &(usize, &Vm)| vm.pool == pool && now >= vm.listed && now < vm.ends + 10.0 * LAG;
        self.vms.iter().enumerate().filter(shown).map(instance).collect()
    }

    /// One that is not listed yet is not found.
    pub fn find(&self, id: &InstanceId, now: f64) -> Option<usize> {
        id.parse().ok().filter(|number: &usize| now >= self.vms[*number].listed)
    }

    /// Returns the jobs that it has had.
    pub fn end(&mut self, vm: usize, now: f64) -> Vec<usize> {
        self.vms[vm].ends = self.vms[vm].ends.min(now);
        std::mem::take(&mut self.vms[vm].jobs).into_iter().map(|(job, _)| job).collect()
    }

    /// The pool of a worker, and its size if it answers.
    pub fn worker(&self, name: &str, now: f64) -> Option<(usize, Option<SiteInfo>)> {
        let vm = self.vms.iter().find(|vm| *vm.worker == *name)?;
        Some((vm.pool, vm.is_up(now).then_some(SiteInfo { cpus: vm.cpus, ..SiteInfo::default() })))
    }

    /// Whether this is the name of a worker that does not answer.
    pub fn is_off(&self, name: &str, now: f64) -> bool {
        self.worker(name, now).is_some_and(|(_, facts)| facts.is_none())
    }

    /// Gives a job the worker with most room, if it names any. One whose workers have all gone never starts.
    pub fn house<W: Witness + Default>(&mut self, job: usize, intent: &Intent, nodes: &mut Nodes<W>, now: f64) {
        if intent.workers.is_empty() {
            return;
        }
        let alive = |job: usize| nodes.cluster.jobs[job].status != Status::Ended;
        let fit =
            self.vms.iter_mut().enumerate().filter(|(_, vm)| vm.is_up(now) && intent.workers.contains(&vm.worker));
        let used = |vm: &Vm| vm.jobs.iter().filter(|(job, _)| alive(*job)).map(|(_, cpus)| cpus).sum::<u32>();
        let Some((number, vm)) = fit.min_by_key(|(_, vm)| used(vm)) else { return nodes.kill(job, now) };
        vm.jobs.retain(|(job, _)| alive(*job));
        vm.jobs.push((job, intent.request().cpu));
        self.homes.insert(job, number);
    }

    pub fn home(&self, job: usize) -> Option<&WorkerName> {
        self.homes.get(&job).map(|vm| &self.vms[*vm].worker)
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
