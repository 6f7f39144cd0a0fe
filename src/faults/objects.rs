//! Keeps the Sweeps and pools that a user has applied, as the API server would, and builds their specs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::budget::PRICE;
use super::cloud::MOST_WORKERS;
use crate::dispatch::{Desired, DesiredPool, DesiredSecret, DesiredSweep, Referenced};
use crate::names::{PoolName, SweepName};
use crate::sim::cluster::PoolBehaviour;
use crate::sim::world::Vms;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PoolKind {
    Slurm,
    Hosts,
    Condor,
    CondorWorkers,
    HostWorkers,
}

pub const POOL_KINDS: [PoolKind; 5] =
    [PoolKind::Slurm, PoolKind::Hosts, PoolKind::Condor, PoolKind::CondorWorkers, PoolKind::HostWorkers];

impl PoolKind {
    /// An HTCondor job shares no files with the frontend, so its journal cannot be read until it has ended.
    pub fn is_htcondor(self) -> bool {
        matches!(self, Self::Condor | Self::CondorWorkers)
    }

    pub fn has_workers(self) -> bool {
        matches!(self, Self::CondorWorkers | Self::HostWorkers)
    }

    pub fn has_scheduler(self) -> bool {
        !matches!(self, Self::Hosts | Self::HostWorkers)
    }
}

/// What a pool is really like, whatever its spec says.
#[derive(Clone)]
pub struct Pool {
    pub kind: PoolKind,
    pub behaviour: PoolBehaviour,
    pub vms: Vms,
}

/// The parts of a BackendPool that scenarios vary.
#[derive(Debug, Clone, Copy, Default)]
pub struct PoolSettings {
    pub cpu: u32,
    pub cpu_per_job: u32,
    /// The number in the name of the pool's host.
    pub address: u8,
    pub short_walltime: bool,
    pub is_paid: bool,
    pub suspend: bool,
}

/// The parts of a Sweep that scenarios vary.
#[derive(Debug, Clone, Copy, Default)]
pub struct SweepSettings {
    /// The first and the last value of the Sweep's one parameter.
    pub points: (u32, u32),
    /// A number in the script. Changing it gives every task a new key.
    pub revision: u8,
    pub retries: u32,
    pub max_parallel: Option<u32>,
    pub tasks_per_job: Option<u32>,
    /// Whether the Sweep has the steps `a` and `b` in place of one task.
    pub steps: bool,
    /// Whether the Sweep searches its parameter, with `stopEarly`. It then has no steps.
    pub searches: bool,
    /// Whether stragglers may be duplicated.
    pub duplicates: bool,
    pub budget: Option<u32>,
    /// In seconds.
    pub deadline: Option<u32>,
    /// Changing this value asks for a retry.
    pub retry: Option<u16>,
    pub suspend: bool,
    pub purge: bool,
}

pub fn pool_name(pool: usize) -> PoolName {
    format!("p{pool}").into()
}

pub fn sweep_name(sweep: usize) -> SweepName {
    format!("s{sweep}").into()
}

fn pool_spec(
    kind: PoolKind,
    PoolSettings { cpu, cpu_per_job, address, short_walltime, is_paid, suspend }: PoolSettings,
) -> Value {
    let limits = json!({"cpu": cpu, "cpuPerJob": cpu_per_job.min(cpu), "walltime": short_walltime.then_some("3m")});
    let host = format!("host{address}");
    let mut spec = json!({"limits": limits, "suspend": suspend, "explicitOnly": false});
    spec["ssh"] = json!({"host": kind.has_scheduler().then_some(&host), "secretRef": {"name": "all"}});
    match kind {
        PoolKind::Slurm => spec["slurm"] = json!({}),
        PoolKind::Condor | PoolKind::CondorWorkers => spec["htcondor"] = json!({}),
        PoolKind::Hosts => spec["hosts"] = json!({"names": [host]}),
        PoolKind::HostWorkers => spec["hosts"] = json!({}),
    }
    if is_paid {
        spec["price"] = json!({if kind.has_workers() { "perWorkerHour" } else { "perCpuHour" }: PRICE});
    }
    if kind.has_workers() {
        let user_data_secret = if kind.is_htcondor() { "joining" } else { "all" };
        spec["workers"] = json!({
            "max": MOST_WORKERS,
            "idleTimeout": "20s",
            "bootTimeout": "2m",
            "userDataSecretRef": {"name": user_data_secret},
            "ec2": {
                "region": "eu-west-3",
                "secretRef": {"name": "all"},
                "imageId": "ami-0123456789abcdef0",
                "instanceType": "t3.micro"
            }
        });
    }
    spec
}

fn sweep_spec(name: &str, settings: &SweepSettings) -> Value {
    let task = json!({"script": format!("{name} {}", settings.revision), "retries": settings.retries});
    let mut spec = json!({
        "parameters": [{"name": "i", "range": {"from": settings.points.0, "to": settings.points.1}}],
        "placement": {
            "waitTimeout": "3m",
            "tasksPerJob": settings.tasks_per_job,
            "duplicateStragglers": settings.duplicates,
            "budget": settings.budget,
            "deadline": settings.deadline.map(|seconds| format!("{seconds}s"))
        },
        "maxParallel": settings.max_parallel,
        "maxFailures": "100%"
    });
    if settings.searches {
        // The range is small, so an edit of it often leads to a point that the store has a result for.
        let range = json!({"name": "i", "from": settings.points.0, "to": settings.points.1, "integer": true});
        let seed = settings.points.0 % 2;
        spec["search"] =
            json!({"minimize": "loss", "trials": 14, "seed": seed, "ranges": [range], "stopEarly": {"maxStep": 9}});
        spec["parameters"] = json!([]);
        spec["task"] = task;
    } else if settings.steps {
        let step = |step: &str, after: &[&str]| {
            json!({
                "name": step,
                "script": task["script"],
                "retries": settings.retries,
                "after": after,
                "outputs": ["out"]
            })
        };
        spec["steps"] = json!([step("a", &[]), step("b", &["a"])]);
    } else {
        spec["task"] = task;
    }
    spec
}

#[derive(Default)]
pub struct Objects {
    pub desired: Desired,
    /// The settings that each Sweep was last applied with.
    pub sweeps: BTreeMap<usize, SweepSettings>,
    /// The settings that each pool was last applied with.
    pub pools: BTreeMap<usize, PoolSettings>,
    /// The lowest `retries` that each Sweep has ever had.
    pub fewest_retries: BTreeMap<SweepName, u32>,
    /// The number of each pool's `setup`, if it is not 0.
    pub setups: BTreeMap<usize, u8>,
    /// The Sweeps that reuse a success whatever its setup was.
    pub any_setup: BTreeSet<SweepName>,
    /// The sum of the budgets that Sweeps have had. A Sweep that is applied again after a purge has a new one.
    pub granted: f64,
    /// The Sweeps whose budgets are in `granted`.
    pub funded: BTreeSet<SweepName>,
    /// How many times any Sweep has been applied. New UIDs are taken from this count.
    applied_sweeps: u32,
}

impl Objects {
    /// Creates or edits a Sweep, unless it is being deleted.
    pub fn apply_sweep(&mut self, sweep: usize, settings: SweepSettings) {
        let name = sweep_name(sweep);
        let old = self.desired.sweeps.get(&name);
        if old.is_some_and(|old| old.deleting) {
            return;
        }
        self.applied_sweeps += 1;
        if self.funded.insert(name.clone()) {
            self.granted += settings.budget.map_or(f64::INFINITY, f64::from);
        }
        let uid = old.map_or(self.applied_sweeps.to_string(), |old| old.uid.clone());
        let generation = old.map_or(1, |old| old.generation + 1);
        let mut spec = sweep_spec(&name, &settings);
        spec["reuse"] = json!(self.any_setup.contains(&name).then_some("AnySetup"));
        let spec = serde_json::from_value(spec).unwrap();
        let object = DesiredSweep {
            uid,
            generation,
            referenced: Arc::new(Referenced::new(&spec, &BTreeMap::new(), &BTreeMap::new())),
            given: Arc::default(),
            detaching: false,
            spec: Ok(Arc::new(spec)),
            retry: settings.retry.map(|retry| retry.to_string()),
            check: false,
            deleting: false,
            purge: settings.purge,
            suspend: settings.suspend,
            calibration: None,
        };
        let fewest = self.fewest_retries.entry(name.clone()).or_insert(settings.retries);
        *fewest = settings.retries.min(*fewest);
        self.desired.sweeps.insert(name, object);
        self.sweeps.insert(sweep, settings);
    }

    /// Creates or edits a pool and its Secrets, unless the pool is being deleted.
    pub fn apply_pool(&mut self, pool: usize, kind: PoolKind, settings: PoolSettings) {
        if self.desired.pools.get(&pool_name(pool)).is_some_and(|old| old.deleting) {
            return;
        }
        for (name, template) in [("all", "{{hostKey}}"), ("joining", "{{worker}}")] {
            let data = [("user-data".into(), template.into()), ("ssh-privatekey".into(), "key".into())];
            self.desired.secrets.insert(name.into(), DesiredSecret { data: Arc::new(data.into()), deleting: false });
        }
        let mut spec = pool_spec(kind, settings);
        spec["setup"] = self.setups.get(&pool).copied().unwrap_or(0).to_string().into();
        let spec = Ok(Arc::new(serde_json::from_value(spec).unwrap()));
        self.desired.pools.insert(pool_name(pool), DesiredPool { spec, deleting: false, abandon: false });
        self.pools.insert(pool, settings);
    }
}
