//! What the engine has stored: intents before it acts, and outcomes after.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::{Checkpoint, Extras, Outputs, PoolName, Setup, ShardName, SiteId, SweepName, Time, WorkerName};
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
    /// A digest of the successes of earlier steps that it is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<u64>,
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

/// The version of an image that tasks run in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// As [`Setup::image_of`] gives it. All successes with the same one have the same digest.
    pub of: u32,
    /// Empty in an intent whose jobs take whatever the tag names.
    pub digest: String,
    /// A registry can be asked for it by its digest.
    pub pullable: bool,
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
    /// `None` in format 1.
    pub setup: Option<Setup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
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

    /// The digest by which its jobs ask for their image.
    pub fn pinned(&self) -> Option<&str> {
        self.image.as_ref().filter(|image| image.pullable).map(|image| &*image.digest)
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
    /// These three are in the store before this outcome is.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub outputs: Option<Outputs>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub extras: Option<Box<Extras>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub checkpoint: Option<Box<Checkpoint>>,
    /// What it ran with. A job of format 1 has none on record.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub setup: Option<Setup>,
    /// As its attempt had them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Box<Image>>,
    /// The number of the latest attempt whose success no longer counted when this one succeeded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<u32>,
}

impl Outcome {
    /// About how many bytes of memory it takes.
    pub fn weight(&self) -> usize {
        let columns = self.result.iter().map(|(name, value)| 100 + name.len() + value.get().len());
        size_of::<Self>()
            + self.message.len()
            + self.stderr.len()
            + self.left_out().map_or(0, str::len)
            + columns.sum::<usize>()
    }

    /// Of two successes that both count, a rerun beats the one that it replaced. Of two copies, the one that we learnt of
    /// first stays the result.
    pub fn beats(&self, other: &Self) -> bool {
        (other.replaces, self.at, self.attempt) < (self.replaces, other.at, other.attempt)
    }

    /// Its job ended under it, and the next attempt goes on from further than this one did.
    pub fn is_resumable(&self) -> bool {
        let advanced = self.checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.advanced);
        advanced && matches!(self.verdict, Verdict::Lost | Verdict::OutOfTime)
    }

    /// Makes it a loss, which the task is not to blame for.
    pub fn lose(&mut self, why: String) {
        (self.verdict, self.gave_up, self.message, self.outputs) = (Verdict::Lost, false, why, None);
        self.result.clear();
    }
}
