//! The Sweeps and pools that a user has applied, as the API server would keep them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::cloud::MOST_WORKERS;
use crate::dispatch::{Desired, DesiredPool, DesiredSecret, DesiredSweep, Referenced};
use crate::names::{PoolName, SweepName};
use crate::sim::cluster::Physics;
use crate::sim::world::Vms;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Slurm,
    Hosts,
    Condor,
    CondorWorkers,
    HostWorkers,
}

pub const KINDS: [Kind; 5] = [Kind::Slurm, Kind::Hosts, Kind::Condor, Kind::CondorWorkers, Kind::HostWorkers];

impl Kind {
    pub fn is_blind(self) -> bool {
        matches!(self, Self::Condor | Self::CondorWorkers)
    }

    pub fn is_scheduled(self) -> bool {
        !matches!(self, Self::Hosts | Self::HostWorkers)
    }
}

#[derive(Clone)]
pub struct Pool {
    pub kind: Kind,
    pub physics: Physics,
    pub vms: Vms,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct PoolEdit {
    pub cpu: u32,
    pub cpu_per_job: u32,
    pub address: u8,
    pub short_walltime: bool,
    pub suspend: bool,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct SweepEdit {
    pub points: (u32, u32),
    pub revision: u8,
    pub retries: u32,
    pub max_parallel: Option<u32>,
    pub tasks_per_job: Option<u32>,
    pub steps: bool,
    pub duplicates: bool,
    pub retry: Option<u8>,
    pub suspend: bool,
    pub purge: bool,
}

pub fn pool_name(pool: usize) -> PoolName {
    format!("p{pool}").into()
}

pub fn sweep_name(sweep: usize) -> SweepName {
    format!("s{sweep}").into()
}

fn pool_spec(kind: Kind, PoolEdit { cpu, cpu_per_job, address, short_walltime, suspend }: PoolEdit) -> Value {
    let limits = json!({"cpu": cpu, "cpuPerJob": cpu_per_job.min(cpu), "walltime": short_walltime.then_some("3m")});
    let (host, mut spec) =
        (format!("host{address}"), json!({"limits": limits, "suspend": suspend, "explicitOnly": false}));
    spec["ssh"] = json!({"host": kind.is_scheduled().then_some(&host), "secretRef": {"name": "all"}});
    match kind {
        Kind::Slurm => spec["slurm"] = json!({}),
        Kind::Condor | Kind::CondorWorkers => spec["htcondor"] = json!({}),
        Kind::Hosts => spec["hosts"] = json!({"names": [host]}),
        Kind::HostWorkers => spec["hosts"] = json!({}),
    }
    if matches!(kind, Kind::CondorWorkers | Kind::HostWorkers) {
        let ec2 = json!({"region": "eu-west-3", "secretRef": {"name": "all"}, "imageId": "ami-0123456789abcdef0", "instanceType": "t3.micro"});
        spec["workers"] = json!({"max": MOST_WORKERS, "idleTimeout": "20s", "bootTimeout": "2m", "userDataSecretRef": {"name": if kind.is_blind() { "joining" } else { "all" }}, "ec2": ec2});
    }
    spec
}

fn sweep_spec(name: &str, edit: &SweepEdit) -> Value {
    let task = json!({"script": format!("{name} {}", edit.revision), "retries": edit.retries});
    let placement =
        json!({"waitTimeout": "3m", "tasksPerJob": edit.tasks_per_job, "duplicateStragglers": edit.duplicates});
    let parameters = json!([{"name": "i", "range": {"from": edit.points.0, "to": edit.points.1}}]);
    let mut spec = json!({"parameters": parameters, "placement": placement, "maxParallel": edit.max_parallel, "maxFailures": "100%"});
    if edit.steps {
        let step = |step: &str, after: &[&str]| json!({"name": step, "script": task["script"], "retries": edit.retries, "after": after, "outputs": ["out"]});
        spec["steps"] = json!([step("a", &[]), step("b", &["a"])]);
    } else {
        spec["task"] = task;
    }
    spec
}

#[derive(Default)]
pub struct Objects {
    pub desired: Desired,
    /// The last that was applied of each.
    pub sweeps: BTreeMap<usize, SweepEdit>,
    pub pools: BTreeMap<usize, PoolEdit>,
    pub fewest_retries: BTreeMap<SweepName, u32>,
    /// The number of each pool's `setup`, if it is not 0.
    pub setups: BTreeMap<usize, u8>,
    /// The Sweeps that reuse a success whatever its setup was.
    pub any_setup: BTreeSet<SweepName>,
    made: u32,
}

impl Objects {
    /// An object that is being deleted cannot be applied.
    pub fn apply_sweep(&mut self, sweep: usize, edit: SweepEdit) {
        let name = sweep_name(sweep);
        let old = self.desired.sweeps.get(&name);
        if old.is_some_and(|old| old.deleting) {
            return;
        }
        self.made += 1;
        let (uid, generation) = old.map_or((self.made.to_string(), 1), |old| (old.uid.clone(), old.generation + 1));
        let mut spec = sweep_spec(&name, &edit);
        spec["reuse"] = json!(self.any_setup.contains(&name).then_some("AnySetup"));
        let spec = serde_json::from_value(spec).unwrap();
        let wish = DesiredSweep {
            uid,
            generation,
            referenced: Arc::new(Referenced::new(&spec, &BTreeMap::new(), &BTreeMap::new())),
            spec: Ok(Arc::new(spec)),
            retry: edit.retry.map(|retry| retry.to_string()),
            check: false,
            deleting: false,
            purge: edit.purge,
            suspend: edit.suspend,
            calibration: None,
        };
        let fewest = self.fewest_retries.entry(name.clone()).or_insert(edit.retries);
        *fewest = edit.retries.min(*fewest);
        self.desired.sweeps.insert(name, wish);
        self.sweeps.insert(sweep, edit);
    }

    pub fn apply_pool(&mut self, pool: usize, kind: Kind, edit: PoolEdit) {
        if self.desired.pools.get(&pool_name(pool)).is_some_and(|old| old.deleting) {
            return;
        }
        for (name, template) in [("all", "{{hostKey}}"), ("joining", "{{worker}}")] {
            let data = [("user-data".into(), template.into()), ("ssh-privatekey".into(), "key".into())];
            self.desired.secrets.insert(name.into(), DesiredSecret { data: Arc::new(data.into()), deleting: false });
        }
        let mut spec = pool_spec(kind, edit);
        spec["setup"] = self.setups.get(&pool).copied().unwrap_or(0).to_string().into();
        let spec = Ok(Arc::new(serde_json::from_value(spec).unwrap()));
        self.desired.pools.insert(pool_name(pool), DesiredPool { spec, deleting: false, abandon: false });
        self.pools.insert(pool, edit);
    }
}
