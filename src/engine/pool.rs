//! A pool as the engine sees it: its limits, its model, and what has lately gone wrong there.

use std::collections::BTreeMap;

use super::fleet::Crew;
use super::{Facts, Fault, FaultKind, Scaling, Setup, SiteId, SweepName, Time};
use crate::api::WorkerPolicy;
use crate::model::{Learner, Line};

const DEFAULT_JOBS: u32 = 50;
const MOST_DEFAULT_JOBS: u32 = 1000;

/// What sets one kind of job manager apart, for the engine. Times are in seconds.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Traits {
    /// A scheduler allots a job its CPUs. Otherwise each site is a machine, and a job takes the CPUs that it is using.
    pub scheduled: bool,
    /// Every job must ask for a walltime.
    pub timed: bool,
    /// A job's journal comes only when it has ended.
    pub blind: bool,
    /// The model until a job has been measured.
    pub guess: Line,
    /// The shortest and longest time between polls.
    pub poll: (f64, f64),
    /// How long after a job's end its journal may still be on its way.
    pub file_lag: f64,
    /// How long an idle job waits for more tasks. 0 if a running job cannot be sent any.
    pub linger: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum PoolStance {
    /// Take work to these sites.
    Serve(Vec<SiteId>),
    /// Keep the sites, withdraw what is queued, and let running tasks finish.
    Suspend(Vec<SiteId>),
    /// Take no work, for this reason. What is in flight goes on.
    Hold(String),
    /// As `Suspend`, for this reason, and then leave the site.
    Drain(String),
    /// Cancel everything, and leave.
    #[default]
    Delete,
    /// As `Delete`, and give up on a site that cannot be reached.
    Abandon,
}

/// What a pool can do with a task's `image`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Images {
    #[default]
    None,
    Apptainer,
    /// Every task needs one from a registry, and the pool may have one for those that name none.
    Required {
        default: bool,
    },
}

/// How a task comes by its memory under a scheduler.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Memory {
    #[default]
    Requested,
    /// So many bytes come with each CPU, if the pool says so.
    WithCpus(Option<u64>),
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct PoolParams {
    pub stance: PoolStance,
    /// A hash of the pool's spec.
    pub revision: u64,
    pub setup: Setup,
    pub traits: Traits,
    pub explicit_only: bool,
    pub cpu: Option<u32>,
    pub cpu_per_job: Option<u32>,
    pub gpu: Option<u32>,
    pub gpu_per_job: Option<u32>,
    /// With no scheduler: how many machines there are, and the CPUs and GPUs to use on each.
    pub machines: u32,
    pub cpu_per_machine: Option<u32>,
    pub gpu_per_machine: u32,
    pub memory: Memory,
    pub images: Images,
    pub jobs: Option<u32>,
    pub walltime: Option<f64>,
    pub poll_interval: Option<f64>,
    pub prior: Line,
    pub fixed: bool,
    pub workers: Option<Scaling>,
}

/// The limits with their defaults filled in, for tasks of one CPU.
#[derive(Debug, Clone, Copy)]
pub struct Width {
    pub cpu: u32,
    pub cpu_per_job: u32,
    pub jobs: u32,
}

impl PoolParams {
    pub fn width(&self, machine_cpus: u32) -> Width {
        let Self { traits, cpu, cpu_per_job, jobs, .. } = *self;
        let machine =
            (!traits.scheduled || self.workers.is_some()).then(|| self.cpu_per_machine.unwrap_or(machine_cpus));
        let cpu = cpu.into_iter().chain(machine.map(|each| each.saturating_mul(self.machines.max(1)))).min();
        let per_job = cpu_per_job.or(machine).unwrap_or(1).min(cpu.unwrap_or(u32::MAX));
        let jobs = jobs.unwrap_or(cpu.map_or(DEFAULT_JOBS, |cpu| cpu.min(MOST_DEFAULT_JOBS)));
        Width { cpu: cpu.unwrap_or(u32::MAX).min(jobs.saturating_mul(per_job)), cpu_per_job: per_job, jobs }
    }
}

/// Keeps one Sweep from a pool that refused or failed its jobs. Another Sweep's jobs may be fine there.
#[derive(Debug, Clone)]
pub struct Backoff {
    pub fault: Fault,
    pub until: Time,
    /// The failures in a row before this one.
    pub count: i32,
}

/// How far work has got at a pool. Each shows that all before it works.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Proof {
    Staged,
    Accepted,
    JobBegan,
    TaskSucceeded,
}

/// A wait that we gave up on. Without it, a pool whose jobs we took back would look idle and fast.
#[derive(Debug, Clone, Copy)]
pub struct Stall {
    pub waited: f64,
    pub since: Time,
}

#[derive(Debug)]
pub struct Pool {
    pub params: PoolParams,
    /// When the spec last changed. Jobs from before then say nothing of its faults.
    pub changed: Time,
    /// Of each site that has been opened.
    pub facts: BTreeMap<SiteId, Facts>,
    pub crew: Crew,
    pub learner: Learner,
    pub unsaved: bool,
    pub saving: bool,
    pub trouble: Option<Fault>,
    /// What the scheduler has last said of a job that waits, and of one that it ended.
    pub wait_reason: Option<String>,
    pub last_loss: Option<String>,
    pub backoffs: BTreeMap<SweepName, Backoff>,
    /// Shards in a row with a job that ended without a word or a start.
    pub barren: u32,
    pub stall: Option<Stall>,
    /// When jobs have passed a `waitTimeout`, since one last began within it.
    pub timeouts: Vec<Time>,
    /// The last job, in the order of submission, that has begun: its shard's time and its number.
    pub front: (Time, usize),
    /// Since when more jobs have been wanted than one shard takes, and how many of those are still to go.
    pub burst: Option<(Time, usize)>,
    /// A submission has ended since work was last placed.
    pub just_launched: bool,
    /// The present time from one poll's answer to the next.
    pub cycle: Option<f64>,
}

impl Pool {
    pub fn new(params: PoolParams, stored: Option<Learner>, now: Time) -> Self {
        let learner =
            stored.filter(|learner| learner.prior == params.prior).unwrap_or_else(|| Learner::new(params.prior));
        Self {
            params,
            changed: now,
            facts: BTreeMap::new(),
            crew: Crew::default(),
            wait_reason: None,
            last_loss: None,
            learner,
            unsaved: false,
            saving: false,
            trouble: None,
            backoffs: BTreeMap::new(),
            barren: 0,
            stall: None,
            front: (Time::MIN, 0),
            burst: None,
            timeouts: Vec::new(),
            just_launched: false,
            cycle: None,
        }
    }

    pub fn update(&mut self, params: PoolParams, now: Time) {
        if params.revision != self.params.revision {
            (self.changed, self.trouble, self.barren, self.stall) = (now, None, 0, None);
            self.backoffs.clear();
        }
        if params.prior != self.learner.prior {
            self.learner = Learner::new(params.prior);
        }
        self.params = params;
        let sites = self.sites().to_vec();
        self.facts.retain(|site, _| sites.is_empty() || sites.contains(site));
    }

    pub fn sites(&self) -> &[SiteId] {
        match &self.params.stance {
            PoolStance::Serve(_) | PoolStance::Suspend(_) if self.is_its_workers() => &self.crew.sites,
            PoolStance::Serve(sites) | PoolStance::Suspend(sites) => sites,
            _ => &[],
        }
    }

    /// It has no site but its workers, and so none when it has no work.
    pub fn is_its_workers(&self) -> bool {
        self.params.workers.is_some() && !self.params.traits.scheduled
    }

    /// Unless all of its workers are to go.
    pub fn scaling(&self) -> Option<&Scaling> {
        let stays = matches!(self.params.stance, PoolStance::Serve(_) | PoolStance::Suspend(_) | PoolStance::Hold(_));
        self.params.workers.as_ref().filter(|_| stays)
    }

    /// Whether its sites have files of their own. Pods have only the store.
    pub fn keeps_outputs(&self) -> bool {
        !matches!(self.params.images, Images::Required { .. })
    }

    pub fn policy(&self) -> Option<WorkerPolicy> {
        self.params.workers.as_ref().map(|scaling| scaling.rule.policy)
    }

    pub fn line(&self) -> Line {
        if self.params.fixed { self.params.prior } else { self.learner.line }
    }

    /// About how long it takes us to see a change at the pool.
    pub fn reaction(&self) -> f64 {
        self.cycle.or(self.params.poll_interval).unwrap_or(self.params.traits.poll.0)
    }

    /// A job must have the tasks that it will start within this time, or it will stand idle before we can act.
    /// `rest` is the least time until work is placed again.
    pub fn lead(&self, rest: f64) -> f64 {
        2.0 * self.reaction() + rest + 1.0
    }

    /// Nothing is known of its delay but a guess.
    pub fn is_cold(&self) -> bool {
        self.params.traits.scheduled && self.learner.samples.is_empty() && self.params.prior == self.params.traits.guess
    }

    /// The factor on `waitTimeout` for a job submitted then. It doubles with each timeout in a row, or a timeout
    /// shorter than the pool's delay would let no job start.
    pub fn patience(&self, submitted: Time) -> f64 {
        2_f64.powi(self.timeouts.iter().filter(|at| **at <= submitted).count() as i32)
    }

    /// The wait that a stall still vouches for.
    pub fn stalled_for(&self, now: Time) -> Option<f64> {
        self.stall.filter(|stall| now < stall.since + 4.0 * stall.waited).map(|stall| stall.waited)
    }

    /// Nothing has lately gone wrong there, and its queue moves.
    pub fn is_moving(&self, now: Time) -> bool {
        self.trouble.is_none() && self.stalled_for(now).is_none()
    }

    /// Its sites are machines, and may be several.
    pub fn has_separate_files(&self) -> bool {
        !self.params.traits.scheduled && (self.params.machines > 1 || self.params.workers.is_some())
    }

    pub fn blame(&mut self, sweep: &SweepName, fault: Fault, now: Time) {
        let earlier = self.backoffs.get(sweep);
        // The jobs of one array fail together, and count as one failure.
        let count = earlier.map_or(0, |earlier| earlier.count + i32::from(now >= earlier.until));
        // Each try on a pool with workers costs an idle timeout of a VM.
        let until = now + (5.0 * 2_f64.powi(count)).min(if self.params.workers.is_some() { 21_600.0 } else { 600.0 });
        self.backoffs.insert(sweep.clone(), Backoff { fault: fault.clone(), until, count });
        self.trouble = Some(fault);
    }

    /// Clears the faults that something good disproves.
    pub fn absolve(&mut self, sweep: &SweepName, proof: Proof) {
        let disproved = |fault: &Fault| {
            proof
                >= match fault.kind {
                    FaultKind::DiskFull => Proof::TaskSucceeded,
                    FaultKind::CannotStart | FaultKind::SetupFailed | FaultKind::WrongRunner | FaultKind::JobsFail => {
                        Proof::JobBegan
                    }
                    FaultKind::FilesFailed => Proof::Staged,
                    _ => Proof::Accepted,
                }
        };
        self.trouble.take_if(|fault| disproved(fault));
        self.backoffs.retain(|name, backoff| name != sweep || !disproved(&backoff.fault));
        if proof >= Proof::JobBegan {
            self.barren = 0;
        }
    }
}
