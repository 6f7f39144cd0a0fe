//! What the engine has stored: intents before it acts, and outcomes after.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{PoolName, ShardName, SiteId, SweepName, Time, WorkerName};
use crate::model::Sample;
use crate::space::{Plan, Resources, TaskKey};
use crate::wire::pack::PackedTask;

/// Counts the edits of a Sweep that change what its outcomes mean.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edition {
    pub number: u32,
    /// Successes from before this edition count as reused.
    pub tasks_since: u32,
    /// Failures from before this edition are forgiven.
    pub failures_since: u32,
}

impl Edition {
    /// Whether a task has failed for good with this outcome.
    pub fn gives_up(self, outcome: &Outcome) -> bool {
        outcome.gave_up && outcome.edition >= self.failures_since
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub task: TaskKey,
    /// From 1.
    pub number: u32,
    /// The walltime that must be left for it to start, in seconds.
    #[serde(skip)]
    pub needs: f64,
}

impl Attempt {
    pub fn packed(&self, plan: &Plan) -> PackedTask {
        let index = plan.tasks.index(self.task);
        PackedTask {
            key: self.task.to_string(),
            attempt: self.number,
            needs_ms: (self.needs * 1000.0) as u64,
            items: index.into_iter().flat_map(|index| plan.items(index)).map(|item| item.name.clone()).collect(),
            values: index.map(|index| plan.packed_values(index)).unwrap_or_default(),
        }
    }
}

/// A submission, stored before anything of it happens at the site.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub shard: ShardName,
    pub sweep: SweepName,
    pub pool: PoolName,
    pub site: SiteId,
    pub edition: u32,
    /// Of the pool's spec.
    pub revision: u64,
    pub at: Time,
    /// When its jobs were first wanted. Many jobs go as several shards, one after another.
    pub asked: Time,
    /// How long an idle job waits for more tasks, in seconds. With 0 it gets none but its pack.
    pub linger: f64,
    /// Our jobs in flight on the pool before these.
    pub jobs_before: u32,
    /// How many tasks each job runs at once.
    pub slots: u32,
    /// What each slot takes at the pool.
    pub each: Resources,
    /// Nodes that its jobs must not run on.
    pub avoid: Vec<String>,
    /// In a pool with workers, those that its jobs may run on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<WorkerName>,
    /// In seconds.
    pub walltime: Option<f64>,
    /// One for each job.
    pub packs: Vec<Vec<Attempt>>,
}

impl Intent {
    /// The nodes to avoid, but for any whose name could be taken for more than a name.
    pub fn avoided(&self) -> Vec<&str> {
        let plain = |node: &&str| node.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        self.avoid.iter().map(String::as_str).filter(plain).collect()
    }

    /// What each job asks for.
    pub fn request(&self) -> Resources {
        self.each.times(self.slots)
    }

    /// The model's n for a job: our jobs in flight when it was submitted, itself included.
    pub fn load_of(&self, job: usize) -> u32 {
        self.jobs_before + job as u32 + 1
    }
}

/// More tasks for a shard's running jobs, stored before they are sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    /// From 0 in each shard.
    pub number: u32,
    pub at: Time,
    /// Each a job's number, the place of its first new task, and the tasks.
    pub packs: Vec<(u32, u32, Vec<Attempt>)>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Verdict {
    Succeeded,
    /// Its own fault, which uses a retry.
    Failed,
    /// Its job ended under it.
    #[default]
    Lost,
    /// Its job's walltime ran out.
    OutOfTime,
    /// We ended it.
    Cancelled,
}

/// A task's own columns. Each value is kept as the JSON text that the task wrote, so no number is rounded.
pub type Columns = IndexMap<String, Box<RawValue>>;

/// The archive of an attempt's outputs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outputs {
    /// Of the attempt in its job.
    pub place: u32,
    pub bytes: u64,
}

/// What the report shows of a job, whose intent is gone by then.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct JobStart {
    pub delay: Sample,
    pub slots: u32,
}

/// The end of one attempt.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Outcome {
    pub task: TaskKey,
    pub attempt: u32,
    pub edition: u32,
    pub verdict: Verdict,
    /// The task has failed for good, in this edition.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub gave_up: bool,
    pub pool: PoolName,
    /// With `job`, says which log holds its output.
    pub shard: ShardName,
    pub job: u32,
    /// When we learnt of it.
    pub at: Time,
    /// When it started, by our clock.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started: Option<Time>,
    /// Only a job's first attempt has it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub job_start: Option<Box<JobStart>>,
    /// From being given to a job to its start, in seconds.
    pub waited: f64,
    /// In seconds.
    pub ran: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// A walltime that it had the whole of, and that was too short.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outran: Option<f64>,
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub result: Columns,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub node: String,
    /// They are in the store before this outcome is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
}

impl Outcome {
    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        let columns = self.result.iter().map(|(name, value)| 100 + name.len() + value.get().len());
        size_of::<Self>() + self.message.len() + self.stderr.len() + columns.sum::<usize>()
    }

    /// Makes it a loss, which the task is not to blame for.
    pub fn lose(&mut self, why: String) {
        (self.verdict, self.gave_up, self.message, self.outputs) = (Verdict::Lost, false, why, None);
        self.result.clear();
    }
}
