//! Interprets what Grid Engine says: why it has refused a job, which jobs it has, and why one is in error.

use std::collections::BTreeSet;

use serde::Deserialize;

use crate::backend::scheduler::{HIGHEST_INDEX, JobStatus, SubmitAnswer};
use crate::engine::SchedulerState;
use crate::fault::{Fault, FaultKind};
use crate::names::JobId;

/// These phrases in an error of qsub mean that the exchange broke off, so the master may have queued the job.
const BROKEN_EXCHANGE: [&str; 6] =
    ["gdi request", "commlib", "unable to send", "unable to contact", "timeout", "read error"];

/// Parts of Grid Engine's words in lower case, each with what to do about them. The first match counts.
const REMEDIES: [(&str, &str); 6] = [
    ("unknown queue", "check spec.gridEngine.queue"),
    ("parallel environment", "check spec.gridEngine.parallelEnvironment and multiNode"),
    ("project", "check spec.gridEngine.project"),
    ("unknown resource", "check spec.gridEngine.memoryResource, gpuResource and extraArgs"),
    ("h_rt", "set spec.limits.walltime to what the site allows"),
    (
        "no suitable queues",
        "check spec.limits.walltime, cpuPerJob and gpuPerJob, spec.gridEngine and the task's resources",
    ),
];

pub fn remedy(lower_case: &str) -> Option<&'static str> {
    REMEDIES.iter().find(|(part, _)| lower_case.contains(part)).map(|(_, remedy)| *remedy)
}

/// What a qsub that has failed with these words says of its jobs.
pub fn refusal(words: &str) -> SubmitAnswer {
    let says = |phrase: &str| words.to_lowercase().contains(phrase);
    if BROKEN_EXCHANGE.into_iter().any(says) {
        SubmitAnswer::Unclear
    } else if says("jobs are allowed") || says("submit a job with more than") {
        SubmitAnswer::TooMany
    } else if says("unable to run job") || says("qsub:") {
        SubmitAnswer::Refused
    } else {
        SubmitAnswer::Unclear
    }
}

/// A running job, or the waiting members of an array that are in one state.
#[derive(Deserialize)]
pub struct ListedJob {
    #[serde(rename = "JB_job_number")]
    pub number: u64,
    #[serde(rename = "JB_name")]
    pub name: String,
    state: String,
    /// The indexes, such as `1-5:2,7`.
    #[serde(default)]
    tasks: String,
}

#[derive(Deserialize)]
struct Jobs {
    #[serde(default)]
    job_list: Vec<ListedJob>,
    /// With `-f`, which a file of defaults may add, the running jobs are listed by queue.
    #[serde(default, rename = "Queue-List")]
    queues: Vec<Jobs>,
}

/// Both parts are there even if they are empty. So an error that qstat prints as XML is not read as an empty queue.
#[derive(Deserialize)]
struct Listing {
    queue_info: Jobs,
    job_info: Jobs,
}

/// Parses the output of `qstat -xml`.
pub fn listed_jobs(stdout: &str) -> Result<Vec<ListedJob>, String> {
    let Listing { queue_info: running, job_info: waiting } =
        quick_xml::de::from_str(stdout).map_err(|error| format!("not the XML that we expect: {error}"))?;
    let in_queues = running.queues.into_iter().flat_map(|queue| queue.job_list);
    Ok(in_queues.chain(running.job_list).chain(waiting.job_list).collect())
}

impl ListedJob {
    pub fn indexes(&self) -> impl Iterator<Item = u32> {
        let range = |part: &str| {
            let (range, step) = part.split_once(':').unwrap_or((part, "1"));
            let (from, to) = range.split_once('-').unwrap_or((range, range));
            let step = step.parse().ok().filter(|step| *step > 0)?;
            Some((from.parse().ok()?..=HIGHEST_INDEX.min(to.parse().ok()?)).step_by(step))
        };
        self.tasks.split(',').filter_map(range).flatten()
    }

    /// A state is a set of letters. A job that has ended is not listed at all.
    pub fn status(&self) -> JobStatus {
        let alive = JobStatus::from(SchedulerState::Alive);
        if self.state.contains('E') {
            let fault =
                Fault::new(FaultKind::JobsFail, format!("Grid Engine has put a job in the state {}", self.state));
            JobStatus { fault: Some(fault), needs_explanation: true, ..alive }
        } else if self.state.contains(['s', 'S', 'T']) {
            SchedulerState::Suspended.into()
        } else if self.state.contains('h') && self.state.contains('q') {
            JobStatus { reason: Some("it is held".into()), ..alive }
        } else {
            alive
        }
    }
}

/// The numbers of the arrays that these jobs are members of.
pub fn arrays_of(ids: &[JobId]) -> BTreeSet<&str> {
    ids.iter().filter_map(|id| id.split('.').next()).collect()
}

/// Reads each array's number, a member's index and the cause of its error from the output of `qstat -j`, whose lines are
/// such as `error reason 3: DATE TIME [UID:PID]: CAUSE`.
pub fn error_reasons(stdout: &str) -> impl Iterator<Item = (u64, u32, &str)> {
    let mut array = None;
    stdout.lines().filter_map(move |line| {
        if let Some(number) = line.strip_prefix("job_number:") {
            array = number.trim().parse().ok();
        }
        let (index, text) = line.strip_prefix("error reason")?.split_once(':')?;
        Some((array?, index.trim().parse().ok()?, text.split_once("]: ").map_or(text, |(_, cause)| cause).trim()))
    })
}
