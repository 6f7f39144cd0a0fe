//! Interprets what PBS says: which ids it has given, why it has refused a job, and how each job stands.

use std::collections::HashMap;
use std::sync::LazyLock;

use regex::Regex;

use crate::backend::scheduler::{JobStatus, SubmitAnswer};
use crate::engine::{Cause, SchedulerReason, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::names::JobId;

/// These phrases in an error of qsub mean that the exchange broke off, so the server may have queued the job.
const BROKEN_EXCHANGE: [&str; 6] =
    ["cannot connect", "end of file", "protocol", "timed out", "communication", "connection"];

const SIZE: &str = "check spec.limits.walltime, cpuPerJob and gpuPerJob, spec.pbs and the task's resources";

/// Parts of PBS's words in lower case, each with what to do about them. The first match counts.
const REMEDIES: [(&str, &str); 6] = [
    ("unknown resource", "check spec.pbs.chunk and extraArgs, and spec.limits.gpu if the site has no ngpus"),
    ("resource", SIZE),
    ("account", "check spec.pbs.account"),
    ("project", "check spec.pbs.project and account"),
    ("queue", "check spec.pbs.queue"),
    ("walltime", "set spec.limits.walltime to what the site allows"),
];

pub fn remedy(lower_case: &str) -> Option<&'static str> {
    REMEDIES.iter().find(|(part, _)| lower_case.contains(part)).map(|(_, remedy)| *remedy)
}

/// What a qsub that has failed with these words says of its jobs.
pub fn refusal(words: &str) -> SubmitAnswer {
    let says = |phrase: &str| words.to_lowercase().contains(phrase);
    if BROKEN_EXCHANGE.into_iter().any(says) || !says("qsub:") {
        SubmitAnswer::Unclear
    } else if says("maximum number of jobs") || says("would exceed") {
        SubmitAnswer::TooMany
    } else {
        SubmitAnswer::Refused
    }
}

/// The ids of the jobs of one submission, from a line such as `7[].server`, or `7.server` if there is only one job.
pub fn members(stdout: &str, count: usize) -> Option<Vec<JobId>> {
    static ID: LazyLock<Result<Regex, regex::Error>> = LazyLock::new(|| Regex::new(r"^\d+(\[\])?(\.[\w.@:-]+)?$"));
    let pattern = ID.as_ref().ok()?;
    let id =
        stdout.lines().map(str::trim).rfind(|line| pattern.is_match(line) && line.contains("[]") == (count > 1))?;
    Some((0..count).map(|index| id.replace("[]", &format!("[{index}]")).into()).collect())
}

/// The id that qsub has printed for a job: that of its array, or else its own.
pub fn submitted_as(id: &str) -> String {
    let parts = id.split_once('[').and_then(|(number, rest)| Some((number, rest.split_once(']')?.1)));
    parts.map_or(id.into(), |(number, server)| format!("{number}[]{server}"))
}

/// The attributes of each job in the output of `qstat -f -w`. PBS's JSON is not used, since it is not always valid.
pub struct Listing<'a>(HashMap<&'a str, HashMap<&'a str, &'a str>>);

/// A server's name may be written in full or in short.
fn without_server(id: &str) -> &str {
    id.split('.').next().unwrap_or_default()
}

fn ending(exit_status: Option<&str>, comment: &str) -> Option<SchedulerReason> {
    let (words, cause) = match exit_status.and_then(|status| status.parse::<i32>().ok()) {
        Some(-29) => ("PBS ended it at its walltime".into(), Cause::Walltime),
        Some(-27 | -26) => ("PBS ended it for using too much memory".into(), Cause::Memory),
        Some(status @ ..0) => (format!("PBS ended it with the status {status}"), Cause::Site),
        _ => (format!("it was {}", &comment[comment.find("terminated")?..]), Cause::Site),
    };
    Some(SchedulerReason { words, cause })
}

impl<'a> Listing<'a> {
    pub fn new(stdout: &'a str) -> Self {
        let (mut jobs, mut id) = (HashMap::<_, HashMap<_, _>>::new(), "");
        for line in stdout.lines() {
            if let Some(next) = line.strip_prefix("Job Id:") {
                id = without_server(next.trim());
            } else if let Some((name, value)) = line.strip_prefix("    ").and_then(|line| line.split_once(" = ")) {
                // A variable of the job, which comes later, may have lines of any kind.
                jobs.entry(id).or_default().entry(name).or_insert(value);
            }
        }
        Self(jobs)
    }

    fn get(&self, id: &str, attribute: &str) -> Option<&'a str> {
        self.0.get(without_server(id))?.get(attribute).copied()
    }

    /// `None` for a job that is not listed, or that has moved to another server.
    pub fn status(&self, id: &str) -> Option<JobStatus> {
        let state = self.get(id, "job_state")?;
        // A member that waits shows as queued even if its array is held.
        let array = submitted_as(id);
        let is_held = state == "H" || (state == "Q" && self.get(&array, "job_state") == Some("H"));
        let comment = self.get(id, "comment").unwrap_or_default();
        let alive = JobStatus::from(SchedulerState::Alive);
        let fault = |kind, message| JobStatus { fault: Some(Fault::new(kind, message)), ..alive.clone() };
        Some(match state {
            "M" => return None,
            "F" | "X" => {
                JobStatus { reason: ending(self.get(id, "Exit_status"), comment), ..SchedulerState::Ended.into() }
            }
            "S" | "U" => SchedulerState::Suspended.into(),
            _ if is_held => match self.get(&array, "comment").filter(|it| it.contains("too many failed attempts")) {
                Some(comment) => fault(FaultKind::JobsFail, format!("PBS could not start our jobs ({comment})")),
                None => JobStatus { reason: Some("it is held".into()), ..alive },
            },
            "Q" if comment.starts_with("Can Never Run") => {
                fault(FaultKind::CannotStart, format!("PBS can never start our jobs ({comment}); {SIZE}"))
            }
            "Q" => JobStatus { reason: comment.strip_prefix("Not Running: ").map(Into::into), ..alive },
            _ => alive,
        })
    }
}
