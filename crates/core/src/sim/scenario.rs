//! Combines pools, a World and some work into a scenario, and draws from a seed all that it leaves to chance.

use std::sync::Arc;

use super::bound::lower_bound;
use super::cloud::MAX_LISTING_LAG;
use super::cluster::{Cluster, IncidentPeriod, OtherUsers, PoolBehaviour};
use super::work::Work;
use super::world::{Moment, Site, Trouble, Vms, World};
use crate::engine::{PoolParams, Width};
use crate::model::{Line, LoggedJob};
use crate::names::PoolName;
use crate::space::{Invalid, closest};

const DAY: f64 = 86_400.0;
/// The CPUs of each machine in a pool with no scheduler, unless the pool or the World says otherwise.
const MACHINE_CPUS: u32 = 4;
/// The upper quartile of the standard normal distribution.
const QUARTILE: f64 = 0.6745;

/// Draws from a log-normal distribution whose median is 1.
pub fn log_normal(random: &mut fastrand::Rng, sigma: f64) -> f64 {
    let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (sigma * normal).exp()
}

pub fn exponential(random: &mut fastrand::Rng, mean: f64) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}

/// What a BackendPool says.
#[derive(Clone)]
pub struct Given {
    pub name: PoolName,
    pub params: PoolParams,
    pub suspended: bool,
    pub calls_per_minute: Option<u32>,
}

/// A pool: what its BackendPool says, together with what it is really like.
#[derive(Clone)]
pub struct SimPool {
    pub name: PoolName,
    pub params: PoolParams,
    pub suspended: bool,
    /// The least time between scheduler calls.
    pub call_gap: f64,
    /// The limits, which bind every rule alike.
    pub width: Width,
    /// The CPUs that the pool really has.
    pub cpus: u32,
    /// The pool's real delay with no other user.
    pub line: Line,
    /// If the pool has workers, the CPUs of each VM and what the VMs are like.
    pub vms: Option<(u32, Vms)>,
    site: Site,
    log: Arc<[LoggedJob]>,
}

#[derive(Clone)]
pub struct Scenario {
    pub pools: Vec<SimPool>,
    pub world: World,
    pub work: Work,
}

/// A scenario with everything random in it decided. Every rule is tried on the same draws.
#[derive(Clone)]
pub struct Draw {
    pub pools: Vec<SimPool>,
    /// The batch systems at the moment when the Sweep is applied, which is time 0.
    pub cluster: Cluster,
    /// The run times at speed 1, in the order in which the rivals start the tasks.
    pub times: Vec<f64>,
    /// The same times, by the indexes of the tasks.
    pub times_by_point: Vec<f64>,
    /// No rule can have the last result sooner than this.
    pub bound: f64,
}

impl SimPool {
    fn new(given: Given, site: Site, log: &[LoggedJob]) -> Result<Self, Invalid> {
        let Given { name, params, suspended, calls_per_minute } = given;
        let refuse = |field, problem| Err(Invalid::new(format!("spec.pools.{name}.{field}"), problem));
        let is_replayed =
            |job: &&LoggedJob| site.replay.is_some_and(|replay| replay.partition.is_none_or(|p| p == job.partition));
        let replayed: Arc<[_]> = log.iter().filter(is_replayed).copied().collect();
        if site.replay.is_some() && replayed.is_empty() {
            return refuse("replay", "there are no jobs to replay; give --log an SWF file that has this partition");
        }
        if let (Some(replay), Some(last)) = (site.replay, replayed.last())
            && replay.to_day.unwrap_or(0.0).max(replay.from_day) > (last.end / DAY).ceil()
        {
            return refuse("replay", "the log has ended by then; give earlier days");
        }
        if site.replay.is_some() && site.load.is_some() {
            return refuse("load", "give only one of load and replay");
        }
        if site.load.is_some_and(|load| load.run_time.0 < 1.0) {
            return refuse("load.runTime", "too short; give at least 1s");
        }
        if site.incidents.iter().any(|incident| incident.factor.is_some() && incident.kind != Trouble::Slow) {
            return refuse("incidents", "only Slow has a factor; remove it");
        }
        if site.incidents.iter().any(|incident| incident.lasts.is_some() && incident.kind == Trouble::Kill) {
            return refuse("incidents", "a Kill takes no time; add a Halt for that");
        }
        let vms = site.workers.unwrap_or_default();
        let vms = params.workers.as_ref().map(|scaling| (vms.cpus.map_or(scaling.cpus, u32::from), vms));
        if vms.is_none() && site.workers.is_some() {
            return refuse("workers", "the BackendPool has no spec.workers; remove it");
        }
        if vms.is_some() && (site.cpus.is_some() || site.load.is_some() || site.replay.is_some()) {
            return refuse(
                "workers",
                "VMs have no other users, and their CPUs are workers.cpus; remove cpus, load and replay",
            );
        }
        if vms.is_some_and(|(_, vms)| vms.listing_lag.is_some_and(|lag| lag.0 > MAX_LISTING_LAG)) {
            return refuse("workers.listingLag", "is more than sweepgrid allows a cloud; give at most 1m");
        }
        let machine_cpus = match vms {
            Some((cpus, _)) => cpus,
            None => site.cpus.map_or(MACHINE_CPUS, u32::from),
        };
        let width = params.width(machine_cpus);
        let cpus = site.cpus.map_or(width.cpu, u32::from);
        if cpus < width.cpu_per_job {
            return refuse("cpus", "is less than the pool's limits.cpuPerJob, so no job would start");
        }
        let per_job = site.per_job.map_or(params.prior.per_job, |seconds| seconds.0);
        let line = Line { per_job, base: site.base.map_or(params.prior.base, |seconds| seconds.0) };
        let call_gap = calls_per_minute.map_or(0.0, |calls| 60.0 / f64::from(calls));
        Ok(Self { name, params, suspended, call_gap, width, cpus, line, vms, site, log: replayed })
    }

    /// `moment`, from 0 to 1, picks the time at which the Sweep is applied among the days of a replay.
    fn behaviour(&self, moment: f64) -> PoolBehaviour {
        let site = &self.site;
        let other_users = match (site.load, site.replay) {
            (Some(load), _) => {
                let most_cpus = load.cpus.map_or(1, u32::from).min(self.cpus);
                let work = load.run_time.0 * f64::from(most_cpus + 1) / 2.0;
                OtherUsers::Random {
                    gap: work / (load.utilisation.0 * f64::from(self.cpus)),
                    run: load.run_time.0,
                    most_cpus,
                }
            }
            (_, Some(replay)) => {
                let day = replay.from_day + moment * replay.to_day.map_or(0.0, |to| to - replay.from_day);
                OtherUsers::Logged { jobs: Arc::clone(&self.log), zero: day * DAY }
            }
            (None, None) => OtherUsers::None,
        };
        PoolBehaviour {
            cpus: self.cpus,
            line: self.line,
            submit_share: site.submit_share.map_or(0.5, |share| share.0),
            sigma: site.iqr.map_or(0.0, |iqr| (iqr.0 / (2.0 * self.line.base.max(1e-3))).asinh() / QUARTILE),
            speed: site.speed.map_or(1.0, |speed| speed.0),
            backfill: site.backfill,
            per_task: site.per_task.map_or(0.0, |seconds| seconds.0),
            file_lag: site.file_lag.map_or(0.0, |seconds| seconds.0),
            lost_jobs: site.lost_jobs.map_or(0.0, |share| share.0),
            lost_replies: site.lost_replies.map_or(0.0, |share| share.0),
            preempt_every: site.preempt_every.map_or(f64::INFINITY, |seconds| seconds.0),
            other_users,
        }
    }
}

impl Scenario {
    pub fn new(pools: Vec<Given>, world: World, work: Work, log: &[LoggedJob]) -> Result<Self, Invalid> {
        let names = || pools.iter().map(|pool| &*pool.name);
        if let Some(unknown) = world.pools.keys().find(|name| names().all(|known| known != *name)) {
            let hint = closest(unknown, names()).map_or("add it".into(), |name| format!("did you mean {name:?}?"));
            return Err(Invalid::new(format!("spec.pools.{unknown}"), format!("there is no such BackendPool; {hint}")));
        }
        let pool = |given: Given| {
            let site = world.pools.get(&*given.name).cloned().unwrap_or_default();
            SimPool::new(given, site, log)
        };
        Ok(Self { pools: pools.into_iter().map(pool).collect::<Result<_, _>>()?, world, work })
    }

    /// The same scenario with no incident.
    pub fn without_incidents(&self) -> Self {
        let mut scenario = self.clone();
        for pool in &mut scenario.pools {
            pool.site.incidents.clear();
        }
        scenario
    }

    pub fn draw(&self, seed: u64) -> Draw {
        let mut random = fastrand::Rng::with_seed(seed);
        let moment = random.f64();
        let times = self.work.draw(&mut random.fork());
        let mut cluster = Cluster::new(self.pools.iter().map(|pool| pool.behaviour(moment)).collect(), &mut random);
        let bound_without_incidents = lower_bound(&self.pools, &cluster, &times);
        for (index, pool) in self.pools.iter().enumerate() {
            for incident in &pool.site.incidents {
                let from = match incident.at {
                    Moment::After(seconds) => seconds,
                    Moment::Share(share) => share * bound_without_incidents,
                };
                let until = from + incident.lasts.map_or(f64::INFINITY, |seconds| seconds.0);
                let factor = incident.factor.map_or(10.0, |factor| factor.0);
                cluster.add_incident(index, IncidentPeriod { kind: incident.kind, from, until, factor });
            }
        }
        Draw {
            bound: lower_bound(&self.pools, &cluster, &times),
            pools: self.pools.clone(),
            cluster,
            times_by_point: self.work.by_point(&times),
            times,
        }
    }
}
