//! The [`Scheduler`] trait: how to build a batch system's commands and parse their output. Nothing here does I/O.

use std::collections::HashMap;

use super::agent::Paths;
use super::job_script::JobVariables;
use super::{Bundle, Kind};
use crate::engine::{Allocation, Capabilities, Files, Grant, Journal, SchedulerReason, SchedulerState};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::{Invalid, check_text};
use crate::time::Span;
use crate::wire::call::{Environment, Ran};
use crate::wire::job_spec::NodeAccess;

/// Centres ask that their queue is not listed more often than this.
pub const QUERY_INTERVAL: Span = Span::from_secs(30.0);

/// None of our arrays has a higher index. The user's own arrays may be far larger.
pub const HIGHEST_INDEX: u32 = 1 << 16;
/// A remote shell for [`NodeAccess`]. It asks nothing, and notices a node that has died.
/// It waits for a silent node for longer than the helper there waits for us, and so outlasts the ranks.
pub const SSH_TO_NODE: &str =
    r#"ssh -o BatchMode=yes -o ServerAliveInterval=15 -o ServerAliveCountMax=5 -o ControlPath=none -xT "$1" "$2""#;

/// The capabilities of a batch system whose nodes share a filesystem with its frontend.
pub fn shared_files_capabilities(guessed_delay: Line) -> Capabilities {
    Capabilities {
        allocation: Allocation::Scheduler,
        journal: Journal::Live,
        files: Files::AtSite,
        needs_walltime: true,
        linger: Span::from_secs(90.0),
        file_lag: Span::from_secs(10.0),
        shortest_poll: Span::from_secs(2.0),
        longest_poll: Span::from_secs(30.0),
        query_interval: QUERY_INTERVAL,
        guessed_delay,
    }
}

/// A program and its arguments. They are run without a shell, so they need no quoting.
pub type Argv = Vec<String>;

/// What the output and exit status of a submit command say.
#[derive(Debug, PartialEq, Eq)]
pub enum SubmitAnswer {
    /// The ids of all the shard's jobs, in the order of their packs.
    Accepted(Vec<JobId>),
    /// The scheduler has reported a refusal. A job that it has queued all the same runs no task, since its claim is revoked.
    Refused,
    /// A refusal because the user would have more jobs than the site allows.
    TooMany,
    /// A refusal because the jobs ask for fewer CPUs than the site allows.
    TooSmall,
    /// The jobs may or may not be queued, and will be looked up by the shard's name. When in doubt, answer this.
    Unclear,
}

/// What the scheduler says of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobStatus {
    pub state: SchedulerState,
    /// Why the job waits, or why it ended.
    pub reason: Option<SchedulerReason>,
    /// Why the job can never start.
    pub fault: Option<Fault>,
    /// The job has ended badly or has a `fault`, and it takes [`Scheduler::explain_command`] to learn why, and whether it
    /// was resubmitted.
    pub needs_explanation: bool,
    /// When the job started, in milliseconds since the Unix epoch, and on which node. Only a scheduler that transfers
    /// its jobs' files gives this. With shared files, the job's journal says it.
    pub started: Option<(u64, String)>,
    /// The job has had its one run, and is back in the queue.
    pub requeued: bool,
}

impl From<SchedulerState> for JobStatus {
    fn from(state: SchedulerState) -> Self {
        Self { state, reason: None, fault: None, needs_explanation: false, started: None, requeued: false }
    }
}

/// A batch system that is driven by commands on a frontend.
///
/// Most methods come in pairs: one builds a command, and the next parses what the command printed. Only the output of
/// a command that has succeeded is parsed, except by `parse_submit`.
pub(super) trait Scheduler: Kind {
    /// Keeps the user's variables from changing what the scheduler's commands do, and names the endpoint's `cluster`.
    fn environment(&self, _cluster: Option<&str>) -> Environment {
        Environment::default()
    }

    /// Whether much of a submission's work is done on the frontend, so that submitting on several at once is quicker.
    fn gains_by_more_frontends(&self) -> bool {
        false
    }

    /// The commands to run when the site is opened. They show that the scheduler answers, and which version it is.
    fn probe_commands(&self, paths: &Paths) -> Vec<Argv> {
        vec![self.status_command(paths, &[])]
    }

    /// The most jobs that one submission may have, if the output of the probe commands gives a limit.
    fn largest_array(&self, _probe_output: &str) -> Option<u32> {
        None
    }

    /// How a running job finds out its number, its walltime and its node.
    fn job_variables(&self, intent: &Intent) -> JobVariables;

    /// How a job whose tasks have ranks finds and reaches its nodes. The default suits jobs that have only one.
    fn node_access(&self, _bundle: &Bundle<'_>) -> NodeAccess {
        NodeAccess::default()
    }

    /// Why the site cannot give a shard's jobs what they need, where its scheduler would not say so.
    fn obstacle(&self, _bundle: &Bundle<'_>, _probe_output: &str) -> Option<String> {
        None
    }

    /// The name and text of a file that the submit command needs. The file is staged in the shard's directory.
    fn submit_file(&self, _paths: &Paths, _bundle: &Bundle<'_>, _probe_output: &str) -> Option<(&'static str, String)> {
        None
    }

    /// Submits one job for each pack of the shard. Each job must run the shard's job script with `sh`, and must have
    /// the shard's name, so that `find_command` can find it. The command's stdin is the shard's lock, which it must keep open.
    fn submit_command(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv;

    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer;

    /// What the user should change, given the words of a refusal in lower case. It names the field.
    fn remedy(&self, _refusal: &str) -> Option<&'static str> {
        None
    }

    /// Asks what the scheduler would give a shard's one job, and submits nothing.
    fn dry_run_command(&self, _paths: &Paths, _bundle: &Bundle<'_>) -> Option<Argv> {
        None
    }

    /// Returns the CPUs that the job would get, and a command that describes its node.
    fn parse_dry_run(&self, _ran: &Ran) -> Option<(u32, Argv)> {
        None
    }

    /// Reads the size of a node from the output of the command that `parse_dry_run` has returned.
    fn parse_node(&self, _stdout: &str) -> Option<Grant> {
        None
    }

    /// Lists a shard's jobs by the shard's name, after a submission whose answer was unclear or lost.
    fn find_command(&self, paths: &Paths, intent: &Intent, probe_output: &str) -> Argv;

    /// Returns an id for each pack of the shard, in order, or `None` where the scheduler has no such job.
    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String>;

    /// Asks for the states of these jobs. The command may list other jobs too. It must succeed even if `ids` is empty,
    /// or if the scheduler has forgotten some of the jobs.
    fn status_command(&self, paths: &Paths, ids: &[JobId]) -> Argv;

    /// Returns the status of each job that is listed. A job that is left out counts as [`SchedulerState::Unlisted`].
    fn parse_states(&self, ids: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String>;

    /// Asks why these jobs have ended. This is only needed by a scheduler that sets [`JobStatus::needs_explanation`].
    fn explain_command(&self, _ids: &[JobId]) -> Option<Argv> {
        None
    }

    /// Reads why each job has ended, from the output of `explain_command`.
    fn parse_reasons(&self, _stdout: &str) -> HashMap<JobId, SchedulerReason> {
        HashMap::new()
    }

    /// Reads which jobs the scheduler has resubmitted by itself, from the output of `explain_command`. Maps each old
    /// id to the new one.
    fn parse_resubmissions(&self, _stdout: &str) -> HashMap<JobId, JobId> {
        HashMap::new()
    }

    /// Ends these jobs, whether they are queued or running. The command's output and exit status are ignored.
    fn cancel_command(&self, paths: &Paths, ids: &[JobId]) -> Argv;
}

pub fn to_argv<'a>(words: impl IntoIterator<Item = &'a str>) -> Argv {
    words.into_iter().map(String::from).collect()
}

/// Each option that has a value, followed by that value.
pub fn given_options<'a>(options: impl IntoIterator<Item = (&'a str, Option<String>)>) -> Argv {
    options.into_iter().filter_map(|(option, value)| Some([option.into(), value?])).flatten().collect()
}

/// The value of [`JobVariables::walltime`] for a scheduler that does not tell a job its walltime.
pub fn walltime_text(intent: &Intent) -> String {
    intent.walltime.map(|walltime| walltime.as_secs().to_string()).unwrap_or_default()
}

/// Checks the extra arguments or commands that a pool gives. `is_reserved` says whether an item sets what we set.
pub fn check_extras(
    field: &str,
    items: Option<&Vec<String>>,
    is_reserved: impl Fn(&str) -> bool,
) -> Result<(), Invalid> {
    for (index, item) in items.into_iter().flatten().enumerate() {
        let field = format!("{field}[{index}]");
        check_text(&field, item)?;
        if is_reserved(item) {
            let remedy = "remove it, and size jobs with spec.limits and a task's resources";
            return Err(Invalid::new(field, format!("sweepgrid decides {item:?} itself; {remedy}")));
        }
    }
    Ok(())
}

/// Expands a list of array indexes such as `1,3-5`, up to [`HIGHEST_INDEX`].
pub fn parse_indexes(list: &str) -> impl Iterator<Item = u32> {
    let range = |part: &str| {
        let (from, to) = part.split_once('-').unwrap_or((part, part));
        let from: u32 = from.parse().ok()?;
        let to: u32 = to.parse().ok()?;
        Some(from..=to.min(HIGHEST_INDEX))
    };
    list.split(',').filter_map(range).flatten()
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::space::{Inputs, StepGraph};

    /// An intent of two jobs, each with two slots of four CPUs, a GiB and a GPU.
    pub fn intent() -> Intent {
        let intent = json!({"shard": "s-1", "sweep": "s", "pool": "p", "site": "p-1", "edition": 1, "revision": 0, "at": 0, "asked": 0,
            "linger": 0, "jobs_before": 0, "slots": 2, "each": {"cpu": 4, "memory": 1 << 30, "gpu": 1}, "avoid": ["n7", "x' or 1"],
            "walltime": 3725, "packs": [[], []]});
        serde_json::from_value(intent).unwrap()
    }

    pub fn with_bundle<T>(pool: Value, read: impl FnOnce(&Paths, &Bundle<'_>) -> T) -> T {
        let spec = json!({"parameters": [{"name": "i", "values": [1]}], "task": {"script": "true"}});
        let graph = StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap();
        let paths = Paths { dir: "/w/p-1".into(), helper: "/w/p-1/runner".into(), runner_path: None };
        read(
            &paths,
            &Bundle {
                intent: &intent(),
                pool: &serde_json::from_value(pool).unwrap(),
                plan: graph.plans().next().unwrap(),
                handed: &Default::default(),
                room: Default::default(),
                secrets: &[],
                padding_bytes: 0,
            },
        )
    }

    pub fn ran(code: Option<i32>, stdout: &str, stderr: &str) -> Ran {
        Ran { code, stdout: stdout.into(), stderr: stderr.into() }
    }
}
