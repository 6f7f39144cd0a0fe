//! The commands of one batch system, and the reading of their output. Nothing here does I/O.

use std::collections::HashMap;

use super::agent::Paths;
use super::job_script::JobFacts;
use super::{Bundle, Kind};
use crate::engine::{SchedulerReason, SchedulerState};
use crate::fault::Fault;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::{Invalid, check_text};
use crate::wire::call::Ran;

pub type Argv = Vec<String>;

/// What a submit command's answer says.
#[derive(Debug, PartialEq, Eq)]
pub enum Answer {
    Accepted(Vec<JobId>),
    Refused,
    Unclear,
}

/// What a query says of one job.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct State {
    pub standing: SchedulerState,
    pub cause: Option<SchedulerReason>,
    /// Why it can never start.
    pub fault: Option<Fault>,
    /// It ended badly. The cause, and whether it was copied, take another call.
    pub unexplained: bool,
    /// When and where, from a scheduler that carries its jobs' files.
    pub started: Option<(u64, String)>,
    /// It has had its one run, and is back in the queue.
    pub spent: bool,
}

impl From<SchedulerState> for State {
    fn from(standing: SchedulerState) -> Self {
        Self { standing, cause: None, fault: None, unexplained: false, started: None, spent: false }
    }
}

pub(super) trait Scheduler: Kind {
    /// Variables of the login that would change what its commands do.
    fn unset(&self) -> &'static str {
        ""
    }
    /// Run when the site is opened. They show that the scheduler answers, and which one it is.
    fn probes(&self, paths: &Paths) -> Vec<Argv> {
        vec![self.query(paths, &[])]
    }
    /// From what the probes printed.
    fn largest_array(&self, _probed: &str) -> Option<u32> {
        None
    }
    fn job_facts(&self, intent: &Intent) -> JobFacts;
    /// Staged with the shard, for its submit command.
    fn submit_file(&self, _paths: &Paths, _bundle: &Bundle<'_>) -> Option<(&'static str, String)> {
        None
    }
    fn submit(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv;
    fn read_answer(&self, intent: &Intent, ran: &Ran) -> Answer;
    /// Finds a shard's jobs by its name.
    fn find(&self, paths: &Paths, intent: &Intent, probed: &str) -> Argv;
    fn read_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String>;
    fn query(&self, paths: &Paths, ids: &[JobId]) -> Argv;
    fn read_states(&self, ids: &[JobId], stdout: &str) -> Result<HashMap<JobId, State>, String>;
    /// Asks why jobs have ended.
    fn explain(&self, _ids: &[JobId]) -> Option<Argv> {
        None
    }
    fn read_causes(&self, _stdout: &str) -> HashMap<JobId, SchedulerReason> {
        HashMap::new()
    }
    /// From the same output: the jobs that it has submitted again by itself, each with the id of its copy.
    fn read_copies(&self, _stdout: &str) -> HashMap<JobId, JobId> {
        HashMap::new()
    }
    fn cancel(&self, paths: &Paths, ids: &[JobId]) -> Argv;
}

pub fn words<'a>(words: impl IntoIterator<Item = &'a str>) -> Argv {
    words.into_iter().map(String::from).collect()
}

/// For a scheduler that leaves it to the runner.
pub fn walltime_text(intent: &Intent) -> String {
    intent.walltime.map(|walltime| walltime.as_secs().to_string()).unwrap_or_default()
}

/// Checks a list of further arguments or commands. `ours` says whether an item is one that we set.
pub fn check_extras(field: &str, items: Option<&Vec<String>>, ours: impl Fn(&str) -> bool) -> Result<(), Invalid> {
    for (place, item) in items.into_iter().flatten().enumerate() {
        let field = format!("{field}[{place}]");
        check_text(&field, item)?;
        if ours(item) {
            let remedy = "remove it, and size jobs with spec.limits and a task's resources";
            return Err(Invalid::new(field, format!("sweepgrid decides {item:?} itself; {remedy}")));
        }
    }
    Ok(())
}

/// The numbers of a list such as `1,3-5`, as far as an array of ours can have them. The user's own may be larger.
pub fn indexes(list: &str) -> impl Iterator<Item = u32> {
    let range = |part: &str| {
        let (from, to) = part.split_once('-').unwrap_or((part, part));
        Some(from.parse().ok()?..=to.parse::<u32>().ok()?.min(1 << 16))
    };
    list.split(',').filter_map(range).flatten()
}

#[cfg(test)]
pub mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::space::{Inputs, StepGraph};

    /// Of two jobs, each with two slots of four CPUs, a GiB and a GPU.
    pub fn intent() -> Intent {
        let intent = json!({"shard": "s-1", "sweep": "s", "pool": "p", "site": "p-1", "edition": 1, "revision": 0, "at": 0, "asked": 0,
            "linger": 0, "jobs_before": 0, "slots": 2, "each": {"cpu": 4, "memory": 1 << 30, "gpu": 1}, "avoid": ["n7", "x' or 1"],
            "walltime": 3725, "packs": [[], []]});
        serde_json::from_value(intent).unwrap()
    }

    pub fn with_bundle<T>(pool: Value, read: impl FnOnce(&Paths, &Bundle<'_>) -> T) -> T {
        let spec = json!({"parameters": [{"name": "i", "values": [1]}], "task": {"script": "true"}});
        let graph = StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap();
        let paths = Paths { dir: "/w/p-1".into(), helper: "/w/p-1/runner".into(), runner: "/w/p-1/runner".into() };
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
