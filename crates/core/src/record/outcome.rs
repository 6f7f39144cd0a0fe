//! What is stored when an attempt has ended.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{Checkpoint, Columns, Extras, Image, Outputs, Setup};
use crate::model::Sample;
use crate::names::{JobId, PoolName, ShardName};
use crate::space::TaskKey;
use crate::spill::Spilled;
use crate::time::{Span, Time};

/// Counts the edits of a step that change what its outcomes mean. Most edits of a Sweep, and so most of its
/// generations, do not.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    pub number: u32,
    /// Successes from before this edition count as reused.
    pub tasks_since: u32,
    /// Failures from before this edition no longer count against their tasks.
    pub failures_since: u32,
}

impl Edition {
    /// Whether a task has failed for good with this outcome.
    pub fn gives_up(self, outcome: &Outcome) -> bool {
        outcome.gave_up && outcome.edition >= self.failures_since
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    /// The task itself failed, which uses a retry.
    Failed,
    /// The attempt's job ended while it ran.
    #[default]
    Lost,
    /// The walltime of the attempt's job ran out.
    OutOfTime,
    /// We ended the attempt.
    Cancelled,
}

/// What the report shows of a job. The job's intent has been deleted by the time a report is made.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JobStart {
    pub delay: Sample,
    pub slots: u32,
}

/// A job that died while it ran several tasks at once, any of which may have been the cause.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct JobDeath {
    pub tasks: u32,
    pub out_of_memory: bool,
}

/// The end of one attempt. Its outputs, extras and checkpoint are in the store before the outcome is.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub task: TaskKey,
    pub attempt: u32,
    pub edition: u32,
    pub verdict: Verdict,
    /// Whether the task has failed for good, in this edition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gave_up: bool,
    pub pool: PoolName,
    /// Together with `job`, this says which log holds what the attempt printed.
    pub shard: ShardName,
    pub job: u32,
    /// When we learnt of the end.
    pub at: Time,
    /// When the attempt started, by our clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    /// Set only for the first attempt of each job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_start: Option<Box<JobStart>>,
    /// The time from when a job was given the attempt until it started.
    pub waited: Span,
    pub ran: Span,
    /// How long the attempt would have run at its pool's usual pace, if its node was slower than that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ran_at_usual_pace: Option<Span>,
    /// Whether we ended the attempt in order to start its task somewhere quicker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub moved: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The job's walltime, if the attempt had all of it and still did not finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outran: Option<Span>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_death: Option<JobDeath>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub result: Columns,
    /// A copy of `result` that a [`super::Success`] can keep without taking memory for it.
    #[serde(skip)]
    pub spilled_result: Option<Box<Spilled>>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extras: Option<Box<Extras>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<Checkpoint>>,
    /// The pool's setup that the attempt ran with. A job of format 1 has none on record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<Setup>,
    /// A digest of the successes of earlier steps that the attempt was given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Box<Image>>,
    /// The number of the latest attempt whose success no longer counted when this one succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<u32>,
    /// A digest of the scripts beside the manifest that the attempt ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scripts: Option<u64>,
    /// A digest of the state of the data at the site that the attempt linked to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_data: Option<u64>,
    /// The scheduler's id of the attempt's job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_id: Option<JobId>,
    /// The CPUs that the attempt asked for, if more than one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu_time: Option<Span>,
    /// The most resident memory of any one of the attempt's processes, in bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub peak_memory: Option<u64>,
    /// The last whole lines of a success's stdout, if its step had `results`. Its log is stored only when its job ends.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stdout: String,
    /// Whether a search stopped the attempt early. It then counts as a success, with the last values of its progress.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub pruned: bool,
    /// The step of each rung that a success has reached, with its score there as the task wrote it.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rungs: Vec<(u64, String)>,
}

impl Outcome {
    /// About how many bytes of memory the outcome takes.
    pub fn weight(&self) -> usize {
        let columns = self.result.iter().map(|(name, value)| 100 + name.len() + value.get().len());
        size_of::<Self>()
            + self.message.len()
            + self.stderr.len()
            + self.stdout.len()
            + self.left_out().map_or(0, str::len)
            + columns.sum::<usize>()
    }

    /// The run time multiplied by the CPUs that were asked for, which is what a centre bills.
    pub fn cpu_hours(&self) -> f64 {
        self.ran.as_secs() * f64::from(self.cpus.unwrap_or(1)) / 3600.0
    }

    /// Whether the attempt saved a checkpoint that is further on than the one it started from.
    pub fn advanced_checkpoint(&self) -> bool {
        self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.advanced)
    }

    /// Whether the attempt was cut off, and the next one can go on from further than this one did.
    pub fn is_resumable(&self) -> bool {
        self.advanced_checkpoint() && matches!(self.verdict, Verdict::Lost | Verdict::OutOfTime)
    }

    /// Turns the outcome into a loss, which the task is not to blame for.
    pub fn lose(&mut self, why: impl ToString) {
        self.verdict = Verdict::Lost;
        self.gave_up = false;
        self.pruned = false;
        self.rungs.clear();
        self.message = why.to_string();
        self.outputs = None;
        self.result.clear();
        self.spilled_result = None;
    }
}
