//! Pools, a world and some work, and one seeded draw of all that is left to chance in them.

use std::sync::Arc;

use super::bound::lower_bound;
use super::cloud::LAG;
use super::cluster::{Cluster, Others, Physics, Spell};
use super::world::{Moment, RunTime, Site, Trouble, Vms, World};
use crate::engine::{PoolParams, Width};
use crate::model::{Line, LoggedJob};
use crate::names::PoolName;
use crate::space::{Invalid, closest};

const DAY: f64 = 86_400.0;
/// Of a pool with no scheduler, unless it or the world says otherwise.
const MACHINE_CPUS: u32 = 4;
/// The upper quartile of the standard normal distribution.
const QUARTILE: f64 = 0.6745;

/// The run times of the tasks, at speed 1.
#[derive(Debug, Clone)]
pub enum Work {
    Drawn {
        tasks: u32,
        run_time: RunTime,
    },
    /// Taken in an order that the seed picks.
    Bag(Vec<f64>),
    /// That of each step in turn.
    Steps(Vec<Work>),
}

pub fn log_normal(random: &mut fastrand::Rng, sigma: f64) -> f64 {
    let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (std::f64::consts::TAU * random.f64()).cos();
    (sigma * normal).exp()
}

pub fn exponential(random: &mut fastrand::Rng, mean: f64) -> f64 {
    -mean * (1.0 - random.f64()).ln()
}

impl Work {
    fn draw(&self, random: &mut fastrand::Rng) -> Vec<f64> {
        match self {
            Self::Drawn { tasks, run_time } => {
                let sigma = run_time.sigma.map_or(0.0, |sigma| sigma.0);
                (0..*tasks).map(|_| run_time.median.0 * log_normal(random, sigma)).collect()
            }
            Self::Steps(steps) => steps.iter().flat_map(|step| step.draw(random)).collect(),
            Self::Bag(times) => {
                let mut times = times.clone();
                random.shuffle(&mut times);
                times
            }
        }
    }
}

/// What a BackendPool says.
#[derive(Clone)]
pub struct Given {
    pub name: PoolName,
    pub params: PoolParams,
    pub suspended: bool,
    pub calls_per_minute: Option<u32>,
}

#[derive(Clone)]
pub struct SimPool {
    pub name: PoolName,
    pub params: PoolParams,
    pub suspended: bool,
    /// The least time between scheduler calls.
    pub call_gap: f64,
    /// The limits, which bind every rule alike.
    pub width: Width,
    /// The CPUs that it really has.
    pub cpus: u32,
    /// Its real delay with no other user.
    pub line: Line,
    /// If it has workers, the CPUs of each and what they are like.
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

/// The same for every rule that is tried on it.
#[derive(Clone)]
pub struct Draw {
    pub pools: Vec<SimPool>,
    /// At the moment when the Sweep is applied, which is time 0.
    pub cluster: Cluster,
    pub times: Vec<f64>,
    /// No rule can have the last result sooner.
    pub bound: f64,
}

impl SimPool {
    fn new(given: Given, site: Site, log: &[LoggedJob]) -> Result<Self, Invalid> {
        let Given { name, params, suspended, calls_per_minute } = given;
        let refuse = |field, problem| Err(Invalid::new(format!("spec.pools.{name}.{field}"), problem));
        let replayed =
            |job: &&LoggedJob| site.replay.is_some_and(|replay| replay.partition.is_none_or(|p| p == job.partition));
        let own: Arc<[_]> = log.iter().filter(replayed).copied().collect();
        if site.replay.is_some() && own.is_empty() {
            return refuse("replay", "there are no jobs to replay; give --log an SWF file that has this partition");
        } else if site
            .replay
            .zip(own.last())
            .is_some_and(|(replay, last)| replay.to_day.unwrap_or(0.0).max(replay.from_day) > (last.end / DAY).ceil())
        {
            return refuse("replay", "the log has ended by then; give earlier days");
        } else if site.replay.is_some() && site.load.is_some() {
            return refuse("load", "give only one of load and replay");
        } else if site.load.is_some_and(|load| load.run_time.0 < 1.0) {
            return refuse("load.runTime", "too short; give at least 1s");
        } else if site.incidents.iter().any(|incident| incident.factor.is_some() && incident.kind != Trouble::Slow) {
            return refuse("incidents", "only Slow has a factor; remove it");
        } else if site.incidents.iter().any(|incident| incident.lasts.is_some() && incident.kind == Trouble::Kill) {
            return refuse("incidents", "a Kill takes no time; add a Halt for that");
        }
        let vms = site.workers.unwrap_or_default();
        let vms = params.workers.as_ref().map(|scaling| (vms.cpus.map_or(scaling.cpus, u32::from), vms));
        if vms.is_none() && site.workers.is_some() {
            return refuse("workers", "the BackendPool has no spec.workers; remove it");
        } else if vms.is_some() && (site.cpus.is_some() || site.load.is_some() || site.replay.is_some()) {
            return refuse(
                "workers",
                "VMs have no other users, and their CPUs are workers.cpus; remove cpus, load and replay",
            );
        } else if vms.is_some_and(|(_, vms)| vms.listing_lag.is_some_and(|lag| lag.0 > LAG)) {
            return refuse("workers.listingLag", "is more than sweepgrid allows a cloud; give at most 1m");
        }
        let width = params.width(vms.map_or(site.cpus.map_or(MACHINE_CPUS, u32::from), |(cpus, _)| cpus));
        let cpus = site.cpus.map_or(width.cpu, u32::from);
        if cpus < width.cpu_per_job {
            return refuse("cpus", "is less than the pool's limits.cpuPerJob, so no job would start");
        }
        let per_job = site.per_job.map_or(params.prior.per_job, |seconds| seconds.0);
        let line = Line { per_job, base: site.base.map_or(params.prior.base, |seconds| seconds.0) };
        let call_gap = calls_per_minute.map_or(0.0, |calls| 60.0 / f64::from(calls));
        Ok(Self { name, params, suspended, call_gap, width, cpus, line, vms, site, log: own })
    }

    fn physics(&self, moment: f64) -> Physics {
        let site = &self.site;
        let others = match (site.load, site.replay) {
            (Some(load), _) => {
                let most_cpus = load.cpus.map_or(1, u32::from).min(self.cpus);
                let work = load.run_time.0 * f64::from(most_cpus + 1) / 2.0;
                Others::Random {
                    gap: work / (load.utilisation.0 * f64::from(self.cpus)),
                    run: load.run_time.0,
                    most_cpus,
                }
            }
            (_, Some(replay)) => {
                let day = replay.from_day + moment * replay.to_day.map_or(0.0, |to| to - replay.from_day);
                Others::Logged { jobs: Arc::clone(&self.log), zero: day * DAY }
            }
            (None, None) => Others::None,
        };
        Physics {
            cpus: self.cpus,
            line: self.line,
            submit_share: site.submit_share.map_or(0.5, |share| share.0),
            sigma: site.iqr.map_or(0.0, |iqr| (iqr.0 / (2.0 * self.line.base.max(1e-3))).asinh() / QUARTILE),
            speed: site.speed.map_or(1.0, |speed| speed.0),
            lost_jobs: site.lost_jobs.map_or(0.0, |share| share.0),
            lost_replies: site.lost_replies.map_or(0.0, |share| share.0),
            preempt_every: site.preempt_every.map_or(f64::INFINITY, |seconds| seconds.0),
            others,
        }
    }
}

impl Scenario {
    pub fn new(pools: Vec<Given>, world: World, work: Work, log: &[LoggedJob]) -> Result<Self, Invalid> {
        let names = || pools.iter().map(|pool| &*pool.name);
        if let Some(stranger) = world.pools.keys().find(|name| names().all(|known| known != *name)) {
            let hint = closest(stranger, names()).map_or("add it".into(), |name| format!("did you mean {name:?}?"));
            return Err(Invalid::new(
                format!("spec.pools.{stranger}"),
                format!("there is no such BackendPool; {hint}"),
            ));
        }
        let pool = |given: Given| {
            let site = world.pools.get(&*given.name).cloned().unwrap_or_default();
            SimPool::new(given, site, log)
        };
        Ok(Self { pools: pools.into_iter().map(pool).collect::<Result<_, _>>()?, world, work })
    }

    /// The same pools with no incident.
    pub fn calm(&self) -> Self {
        let mut calm = self.clone();
        calm.pools.iter_mut().for_each(|pool| pool.site.incidents.clear());
        calm
    }

    pub fn draw(&self, seed: u64) -> Draw {
        let mut random = fastrand::Rng::with_seed(seed);
        let (moment, times) = (random.f64(), self.work.draw(&mut random.fork()));
        let mut cluster = Cluster::new(self.pools.iter().map(|pool| pool.physics(moment)).collect(), &mut random);
        let calm = lower_bound(&self.pools, &cluster, &times);
        for (place, pool) in self.pools.iter().enumerate() {
            for incident in &pool.site.incidents {
                let from = match incident.at {
                    Moment::After(seconds) => seconds,
                    Moment::Share(share) => share * calm,
                };
                let until = from + incident.lasts.map_or(f64::INFINITY, |seconds| seconds.0);
                let factor = incident.factor.map_or(10.0, |factor| factor.0);
                cluster.befall(place, Spell { kind: incident.kind, from, until, factor });
            }
        }
        Draw { bound: lower_bound(&self.pools, &cluster, &times), pools: self.pools.clone(), cluster, times }
    }
}
