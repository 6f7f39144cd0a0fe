//! Why a pool takes no work of a step, why it gets the share that it gets, and what has gone wrong there.

use std::fmt;

use super::{AttemptReason, WorkerReason, duration};
use crate::fault::{Fault, FaultKind};
use crate::model::Line;
use crate::names::{JobId, WorkerName};
use crate::space::Resources;
use crate::text::counted;
use crate::time::Span;

/// Why a pool can take none of a step's work.
#[derive(Debug, Clone, PartialEq)]
pub enum Obstacle {
    NoSuchPool,
    Suspended,
    /// The pool is invalid or draining, for this reason.
    Held(String),
    BeingDeleted,
    Abandoned,
    Fault(Fault),
    CannotRunImages,
    NeedsApptainer,
    NeedsImage,
    /// The pool's memory comes with its CPUs, and it does not say how much comes with each. `field` would say so.
    MemoryPerCpuUnknown {
        manager: &'static str,
        field: &'static str,
    },
    NoGpus,
    /// The pool's jobs have one node each. They could have more if the pool set `field`.
    CannotSpanNodes {
        field: Option<&'static str>,
    },
    ImageOnSeveralNodes,
    /// A job on several nodes is `given` so many CPUs on each.
    TooFewCpusPerNode {
        need: u32,
        given: u32,
    },
    /// The pool's jobs have one CPU each until it sets `field`.
    OneCpuPerJob {
        field: &'static str,
    },
    /// The pool is not known to have this path, which a task links to.
    LacksData(String),
    /// The pool has no login node on which to look at data.
    CannotWatchData,
    /// One task needs more of `unit` than the pool's limit of the name `field` allows.
    OverLimit {
        need: u32,
        unit: Unit,
        field: &'static str,
        limit: u32,
    },
    /// The site gives each job so many `cpus`, which is more than the pool's `limits.cpu`.
    GrantOverLimit {
        cpus: u32,
        limit: u32,
    },
    NoMachineLargeEnough(Resources),
    /// The pool has workers and no price, and the Sweep has a budget.
    NoPrice,
    /// What is left of this budget does not pay for one more task there.
    BudgetSpent(f64),
    WalltimeTooShort {
        run_time: Span,
        measured: bool,
        walltime: Span,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Unit {
    Cpus,
    /// At a pool whose memory comes with its CPUs, a task may need more CPUs than it has asked for.
    CpusWithMemory,
    Gpus,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoSuchPool => write!(f, "there is no such BackendPool"),
            Self::Suspended => write!(f, "the pool is suspended"),
            Self::Held(why) => write!(f, "{why}"),
            Self::BeingDeleted => write!(f, "the pool is being deleted"),
            Self::Abandoned => write!(f, "the pool is abandoned"),
            Self::Fault(fault) => write!(f, "{fault}"),
            Self::CannotRunImages => {
                write!(f, "it cannot run spec.task.image; set its spec.apptainer if the site has that")
            }
            Self::NeedsApptainer => write!(f, "only Apptainer can run that spec.task.image"),
            Self::NeedsImage => {
                write!(f, "a pod needs an image; set spec.task.image, or the pool's spec.kubernetes.image")
            }
            Self::MemoryPerCpuUnknown { manager, field } => {
                write!(f, "{manager} cannot be asked for spec.task.resources.memory; set the pool's {field}")
            }
            Self::LacksData(path) => write!(f, "a task links to {path}, and there is nothing to read there"),
            Self::CannotWatchData => write!(f, "it has no login node on which to look at spec.task.files[].site"),
            Self::NoGpus => {
                write!(f, "a task needs a GPU, and the pool offers none; if it has some, set its limits.gpuPerJob")
            }
            Self::CannotSpanNodes { field: None } => {
                write!(f, "a task needs several nodes, and a job of this pool has one node")
            }
            Self::CannotSpanNodes { field: Some(field) } => {
                write!(f, "a task needs several nodes; if the site allows that, set its {field}")
            }
            Self::ImageOnSeveralNodes => write!(
                f,
                "spec.task.image holds only the first of a task's nodes; leave it out, and start the ranks with \
                 `$SWEEP_LAUNCHER apptainer exec IMAGE PROGRAM`"
            ),
            Self::TooFewCpusPerNode { need, given } => write!(
                f,
                "a task needs {need} CPUs on each node, and the pool gives {given}; raise spec.task.resources.nodes"
            ),
            Self::OneCpuPerJob { field } => write!(f, "a task needs several CPUs; set the pool's {field}"),
            Self::OverLimit { need, unit, field, limit } => {
                let unit = match unit {
                    Unit::Cpus => "CPUs",
                    Unit::CpusWithMemory => "CPUs, with the memory that comes with them",
                    Unit::Gpus => "GPUs",
                };
                write!(
                    f,
                    "a task needs {need} {unit}, and the pool's limits.{field} is {limit}; raise it, or add a pool"
                )
            }
            Self::GrantOverLimit { cpus, limit } => write!(
                f,
                "the site gives and bills each job {cpus} CPUs, and the pool's limits.cpu is {limit}; raise it, or \
                 choose a partition or queue whose nodes are shared"
            ),
            Self::NoMachineLargeEnough(all) => {
                let need = all.per_node();
                let memory = need.mebibytes().map(|size| format!(" and {size}Mi of memory")).unwrap_or_default();
                write!(f, "a task needs {} CPUs{memory}", need.cpu)?;
                match all.nodes() {
                    1 => write!(f, ", and no machine that answers has that much"),
                    nodes => write!(f, " on each of {nodes} machines, and not so many that answer have that much"),
                }
            }
            Self::NoPrice => {
                write!(f, "the Sweep has a budget, and its VMs have no price; set its spec.price.perWorkerHour")
            }
            Self::BudgetSpent(budget) => {
                write!(
                    f,
                    "what is left of the budget of {budget} pays for no more tasks there; raise spec.placement.budget"
                )
            }
            Self::WalltimeTooShort { run_time, measured, walltime } => write!(
                f,
                "a task takes {} ({}), and the pool's limits.walltime is {}; raise it, add a pool, or if the task \
                 checkpoints set spec.task.maxResumes",
                duration(*run_time),
                if *measured { "measured" } else { "spec.task.expectedDuration" },
                duration(*walltime)
            ),
        }
    }
}

/// The site takes no more jobs from us for now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobLimitReached {
    pub jobs: u32,
    pub scheduler_said: String,
}

impl fmt::Display for JobLimitReached {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { jobs, scheduler_said } = self;
        write!(
            f,
            "the site takes {} of ours at a time, and more are tried later ({scheduler_said})",
            counted(jobs, "job")
        )
    }
}

/// Why a pool gets, or has got, its share of a step's tasks.
#[derive(Debug, Clone, PartialEq)]
pub enum ShareReason {
    Blocked(Obstacle),
    OutputsStuck(Fault),
    AvoidsNodes(Vec<String>),
    Staging,
    /// The pool costs money, and the others are expected to meet the deadline.
    NotWorthPaying,
    /// The step's objective is `MeanOverhead`.
    LowersMeanOverhead {
        delay: Line,
    },
    /// The plan gives the pool `tasks` of the `unstarted` tasks.
    Planned {
        tasks: u64,
        unstarted: u64,
        wait: Span,
        boot: Option<Span>,
        run_time: Option<Span>,
    },
    /// The pool has run `tasks` of the step's `successes`.
    Ran {
        tasks: u64,
        successes: u64,
        run_time: Span,
        delay: Line,
    },
    OthersWereSooner {
        delay: Line,
    },
    NoSuccessYet {
        delay: Line,
    },
}

fn percent(part: u64, whole: u64) -> String {
    match 100 * part / whole.max(1) {
        0 => "under 1%".into(),
        percent => format!("{percent}%"),
    }
}

fn delay_words(delay: &Line) -> String {
    let base = duration(Span::from_secs(delay.base));
    if delay.per_job == 0.0 {
        return format!("a job waits about {base} to start");
    }
    let per_job = duration(Span::from_secs(delay.per_job));
    format!("a job waits about {base} to start, plus {per_job} for each job in flight")
}

impl fmt::Display for ShareReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Blocked(obstacle) => write!(f, "{obstacle}"),
            Self::OutputsStuck(fault) => write!(f, "outputs cannot be fetched: {fault}"),
            Self::AvoidsNodes(nodes) => {
                write!(f, "avoids {} for now, since work failed there at once", nodes.join(", "))
            }
            Self::Staging => write!(f, "gets its first task when the stored files have reached it"),
            Self::NotWorthPaying => write!(f, "is spared, since it costs money and the Sweep can do without it"),
            Self::LowersMeanOverhead { delay } => {
                write!(f, "gets jobs while they lower the mean overhead; {}", delay_words(delay))
            }
            Self::Planned { tasks, unstarted, wait, boot, run_time } => {
                if *tasks == 0 {
                    write!(f, "gets none of the tasks left, since the other pools end them sooner: ")?;
                } else if tasks == unstarted {
                    write!(f, "gets all of the tasks left: ")?;
                } else {
                    write!(
                        f,
                        "gets {} of the tasks left, so that the pools end together: ",
                        percent(*tasks, *unstarted)
                    )?;
                }
                if let Some(boot) = boot {
                    write!(f, "a new worker boots for {}, ", duration(*boot))?;
                }
                write!(f, "a new job waits about {}, and ", duration(*wait))?;
                match run_time {
                    Some(run_time) => write!(f, "a task takes {}", duration(*run_time)),
                    None => write!(f, "no run time is known yet"),
                }
            }
            Self::Ran { tasks, successes, run_time, delay } => write!(
                f,
                "ran {} of the tasks that succeeded, in {} each; {}",
                percent(*tasks, *successes),
                duration(*run_time),
                delay_words(delay)
            ),
            Self::OthersWereSooner { delay } => {
                write!(f, "got no task, since the other pools could take them all sooner; {}", delay_words(delay))
            }
            Self::NoSuccessYet { delay } => write!(f, "no task has succeeded there yet; {}", delay_words(delay)),
        }
    }
}

/// A fault of a pool that the engine works out for itself. Job managers and providers report all others.
#[derive(Debug, Clone, PartialEq)]
pub enum PoolProblem {
    DiskFull { path: String },
    JobsNeverStart { job: JobId, scheduler_said: Option<String> },
    WorkerTooSlow { worker: WorkerName, reason: WorkerReason },
    WorkerEndedEarly { worker: WorkerName, reason: WorkerReason },
    WorkerNotListed { worker: WorkerName },
}

impl From<PoolProblem> for Fault {
    fn from(problem: PoolProblem) -> Self {
        match problem {
            PoolProblem::DiskFull { path } => Self::new(
                FaultKind::DiskFull,
                format!("{}; free some space, or change spec.workDir", AttemptReason::DiskFull { path }),
            ),
            PoolProblem::JobsNeverStart { job, scheduler_said } => Self::new(
                FaultKind::JobsFail,
                format!(
                    "jobs end before they start the runner, most lately job {job}: {}; check that the nodes can see \
                     workDir",
                    scheduler_said.as_deref().unwrap_or("ask the scheduler why")
                ),
            ),
            PoolProblem::WorkerTooSlow { worker, reason } => Self::new(
                FaultKind::BootFailed,
                format!(
                    "worker {worker}: {reason}; check the image and the user data, or raise spec.workers.bootTimeout"
                ),
            ),
            PoolProblem::WorkerEndedEarly { worker, reason } => Self::new(
                FaultKind::BootFailed,
                format!("worker {worker}: {reason} before it joined; check the image and the user data"),
            ),
            PoolProblem::WorkerNotListed { worker } => Self::new(
                FaultKind::CloudFailed,
                format!(
                    "worker {worker} answers, and its cloud does not list it; if the credentials are now those of \
                     another account, put the old ones back"
                ),
            ),
        }
    }
}

/// A job or a worker that ended although we had not asked for that.
#[derive(Debug, Clone, PartialEq)]
pub enum Loss {
    Job { job: JobId, scheduler_said: String },
    Worker { worker: WorkerName, reason: WorkerReason },
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Job { job, scheduler_said } => write!(f, "job {job}: {scheduler_said}"),
            Self::Worker { worker, reason } => write!(f, "worker {worker}: {reason}"),
        }
    }
}
