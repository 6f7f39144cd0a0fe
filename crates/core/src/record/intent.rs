//! What is stored before any task goes to a job, so that a restart knows of every task that a job may have.

use serde::{Deserialize, Serialize};

use super::Setup;
use crate::names::{PoolName, ShardName, SiteId, StepId, WorkerName};
use crate::space::{Plan, Resources, TaskKey};
use crate::time::{Span, Time};
use crate::wire::pack::PackedTask;

/// One try at running a task.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub task: TaskKey,
    /// A task's attempts count from 1.
    pub number: u32,
    /// The walltime that its job must have left for the attempt to start.
    #[serde(skip)]
    pub needs: Span,
    /// A digest of the successes of earlier steps that the attempt is given.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub inputs: Option<u64>,
    /// A digest of the state that the attempt's data at the site was last seen in.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site_data: Option<u64>,
}

impl Attempt {
    /// The attempt as the runner is told it.
    pub fn packed(&self, plan: &Plan) -> PackedTask {
        let index = plan.tasks.index(self.task);
        PackedTask {
            key: self.task.to_string(),
            attempt: self.number,
            needs_ms: self.needs.as_millis(),
            items: index.into_iter().flat_map(|index| plan.items(index)).map(|item| item.name.clone()).collect(),
            values: index.map(|index| plan.packed_values(index)).unwrap_or_default(),
            site_data: self.site_data,
        }
    }
}

/// The version of a container image that tasks run in.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Image {
    /// Which image this is a version of, as [`Setup::image_id`] gives it. All successes with one id have one digest.
    #[serde(rename = "of")]
    pub id: u32,
    /// Empty in an intent whose jobs take whatever version the tag names.
    pub digest: String,
    /// Whether a registry can be asked for the image by this digest.
    pub pullable: bool,
}

/// One submission of like jobs, which is called a shard. It is stored before anything of it happens at the site.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    pub shard: ShardName,
    #[serde(rename = "sweep")]
    pub step: StepId,
    pub pool: PoolName,
    pub site: SiteId,
    /// The number of the step's edition.
    pub edition: u32,
    /// A hash of the pool's spec.
    pub revision: u64,
    /// What the pool adds to the tasks. `None` in format 1.
    pub setup: Option<Setup>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<Image>,
    /// A digest of the scripts beside the manifest that the tasks run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scripts: Option<u64>,
    /// The id of the class of the shard's tasks, if their step has classes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub class: Option<u64>,
    /// When the engine decided to submit the shard.
    pub at: Time,
    /// When the jobs were first wanted. That is earlier than `at` if many jobs go as several shards, one after another.
    pub asked: Time,
    /// How long an idle job waits for more tasks. Zero if the jobs get no task but those of their packs.
    pub linger: Span,
    /// How many of our jobs were in flight on the pool before these.
    pub jobs_before: u32,
    /// How many tasks each job runs at once.
    pub slots: u32,
    /// What one slot takes at the pool.
    #[serde(rename = "each")]
    pub per_slot: Resources,
    /// The fewest CPUs that the site lets a job ask for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub least_cpus: Option<u32>,
    /// Whether a job that is given more CPUs than it asked for runs more tasks at once.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub may_widen: bool,
    /// Nodes that the jobs must not run on.
    pub avoid: Vec<String>,
    /// In a pool with workers, the workers that the jobs may run on.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub workers: Vec<WorkerName>,
    /// In a pool without a scheduler, the machines of a job that has several. The first is that of `site`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<String>,
    pub walltime: Option<Span>,
    /// What each CPU of a job costs for each second, unless that is nothing.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<f64>,
    /// For how many CPUs each job is expected to be billed, if it has a `rate`. A site may give more than it is asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub billed_cpus: Option<u32>,
    /// Whether the Sweep has a deadline or a budget. Its jobs then keep no worker alive that it does not pay for.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub minds_prices: bool,
    /// For each job, the tasks that it starts with.
    pub packs: Vec<Vec<Attempt>>,
}

impl Intent {
    /// The nodes to avoid, without any whose name a scheduler could read as more than a name.
    pub fn avoided(&self) -> Vec<&str> {
        let plain = |node: &&str| node.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c));
        self.avoid.iter().map(String::as_str).filter(plain).collect()
    }

    /// The digest by which the jobs ask for their image.
    pub fn pinned(&self) -> Option<&str> {
        self.image.as_ref().filter(|image| image.pullable).map(|image| &*image.digest)
    }

    /// What each job asks of the scheduler.
    pub fn request(&self) -> Resources {
        let needed = self.per_slot.times(self.slots);
        Resources { cpu: needed.cpu.max(self.least_cpus.unwrap_or(0)), ..needed }
    }

    /// The n of the model A·n + B for a job: how many of our jobs were in flight when it was submitted, itself included.
    pub fn load_of(&self, job: usize) -> u32 {
        self.jobs_before + job as u32 + 1
    }
}

/// More tasks for a shard's running jobs. A feed is stored before it is sent.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Feed {
    /// A shard's feeds count from 0.
    pub number: u32,
    pub at: Time,
    /// Each has a job's number, the position in that job of the first new task, and the new tasks.
    pub packs: Vec<(u32, u32, Vec<Attempt>)>,
}
