//! A BackendPool's spec, checked and in the terms that the engine needs.

use super::{Capabilities, Images, Memory, Spanning};
use crate::api::WorkerPolicy;
use crate::model::Line;
use crate::names::{CloudId, SiteId};
use crate::record::Setup;
use crate::time::Span;

/// How many jobs a pool gets at once if it has no limit on jobs or CPUs.
const DEFAULT_JOBS: u32 = 50;
/// The most jobs that a pool gets at once if it has a limit only on CPUs.
const MOST_DEFAULT_JOBS: u32 = 1000;

/// What is wanted of a pool.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PoolMode {
    /// Take work to these sites.
    Serve(Vec<SiteId>),
    /// Keep these sites open, withdraw the tasks that are queued, and let running tasks finish.
    Suspend(Vec<SiteId>),
    /// Take no new work, since the spec is invalid for this reason. What is in flight goes on.
    Hold(String),
    /// For this reason, withdraw the tasks that are queued, let running tasks finish, and then leave the sites.
    Drain(String),
    /// Cancel all jobs, and leave the sites.
    #[default]
    Delete,
    /// Cancel all jobs, leave the sites, and give up on any site that cannot be reached.
    Abandon,
}

impl PoolMode {
    pub fn is_leaving(&self) -> bool {
        matches!(self, Self::Delete | Self::Abandon)
    }
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PoolParams {
    pub mode: PoolMode,
    /// A hash of the pool's spec.
    pub revision: u64,
    pub setup: Setup,
    pub capabilities: Capabilities,
    /// Set if the pool's site may show journals while their jobs run, although its `capabilities` do not count on that. It is
    /// the `linger` that holds once a journal has been seen to grow.
    pub linger_if_followed: Option<Span>,
    pub memory: Memory,
    pub images: Images,
    pub spanning: Spanning,
    /// A field that the pool must set before a job on one node can have more than one CPU, if it has not.
    pub field_for_more_cpus: Option<&'static str>,
    /// Whether only Sweeps that name the pool may use it.
    pub explicit_only: bool,
    pub cpu: Option<u32>,
    pub cpu_per_job: Option<u32>,
    pub gpu: Option<u32>,
    pub gpu_per_job: Option<u32>,
    pub jobs: Option<u32>,
    /// The most jobs in one submission, if the spec decides that.
    pub largest_array: Option<u32>,
    pub walltime: Option<Span>,
    /// How many machines a pool without a scheduler has.
    pub machines: u32,
    /// If a job can span those machines, their names, in the order of the pool's sites.
    pub machine_names: Vec<String>,
    /// How many CPUs to use on each machine. By default, all that it has.
    pub cpu_per_machine: Option<u32>,
    pub gpu_per_machine: u32,
    pub poll_interval: Option<Span>,
    /// The model of a job's delay that learning starts from.
    pub prior: Line,
    /// Whether placement keeps to `prior`, whatever is measured.
    pub model_is_fixed: bool,
    pub workers: Option<Scaling>,
    pub price: Option<Rates>,
}

/// A pool's `price`, for each second.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Rates {
    pub per_cpu: f64,
    pub per_worker: f64,
}

/// A pool's `workers`.
#[derive(Debug, Clone, PartialEq)]
pub struct Scaling {
    pub rule: ScalingRule,
    pub boot_timeout: Span,
    pub cloud: CloudId,
    /// A hash of what a VM is made from. Workers with another hash are replaced.
    pub template_hash: u64,
    /// How many CPUs a worker is taken to have until one has joined.
    pub cpus: u32,
}

/// The settings that decide how many workers a pool has.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ScalingRule {
    pub policy: WorkerPolicy,
    pub min: u32,
    pub max: u32,
    pub jobs_per_worker: u32,
    pub idle_timeout: Span,
}

/// A pool's limits with their defaults filled in, for tasks of one CPU.
#[derive(Debug, Clone, Copy)]
pub struct Width {
    pub cpu: u32,
    pub cpu_per_job: u32,
    pub jobs: u32,
}

impl PoolParams {
    /// Whether the pool costs money. VMs do, unless their price is given as 0.
    pub fn is_paid(&self) -> bool {
        self.price.map_or(self.workers.is_some(), |price| price != Rates::default())
    }

    /// `machine_cpus` counts only if we know the pool's machines: it has no scheduler, or it has workers.
    pub fn width(&self, machine_cpus: u32) -> Width {
        let knows_machines = !self.capabilities.has_scheduler() || self.workers.is_some();
        let per_machine = knows_machines.then(|| self.cpu_per_machine.unwrap_or(machine_cpus));
        let all_machines = per_machine.map(|cpus| cpus.saturating_mul(self.machines.max(1)));
        let cpu = self.cpu.into_iter().chain(all_machines).min();
        let cpu_per_job = self.cpu_per_job.or(per_machine).unwrap_or(1).min(cpu.unwrap_or(u32::MAX));
        let jobs = self.jobs.unwrap_or(cpu.map_or(DEFAULT_JOBS, |cpu| cpu.min(MOST_DEFAULT_JOBS)));
        Width { cpu: cpu.unwrap_or(u32::MAX).min(jobs.saturating_mul(cpu_per_job)), cpu_per_job, jobs }
    }
}
