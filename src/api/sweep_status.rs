//! What the operator reports of a Sweep. Its size does not grow with the tasks.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// How far the Sweep has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SweepStatus {
    /// The generation of the spec that this status describes; -1 until the operator has seen the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The last value of the annotation `sweepgrid.dev/retry` that this status follows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_retry: Option<String>,
    /// A summary for the eye. Programs should read the conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// Succeeded tasks out of all, such as 212/300.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// The tasks in each state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskCounts>,
    /// Of a Sweep that has ended, the successes that an edit of a pool has since made stale. They run again when the
    /// Sweep is next edited or retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<i64>,
    /// What else is worth knowing: which tasks are stale or run again and why, what was not kept, and what was damaged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub notes: Vec<String>,
    /// The tasks on each pool.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pools: Vec<PoolShare>,
    /// The tasks of each step of a workflow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub steps: Vec<StepStatus>,
    /// The first ten failed tasks.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub failures: Vec<Failure>,
    /// When the Sweep first ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// When the last task is expected to end. Absent until a run time is measured or given, and while tasks wait for their inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_completion_time: Option<Time>,
    /// When it ended. An edit that adds work removes this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// Where `sweepgrid results` reaches the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_url: Option<String>,
    /// `Ready` and `Succeeded`, with `Reconciling` or `Stalled` while one of them is true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The state of a Sweep in a word.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// Starting, or waiting for a pool.
    Pending,
    /// Tasks are queued or running.
    Running,
    /// `spec.suspend` is set.
    Suspended,
    /// Every task succeeded.
    Succeeded,
    /// It ended with failed tasks, or was stopped by them.
    Failed,
    /// The spec cannot be run.
    Invalid,
}

/// Tasks by state. All but `reused` add up to `total`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskCounts {
    /// One for each step at each of its points.
    pub total: i64,
    /// Not given to a pool, or waiting for their inputs.
    pub pending: i64,
    /// In a job, and not started.
    pub queued: i64,
    /// Started, and not ended.
    pub running: i64,
    /// With a result.
    pub succeeded: i64,
    /// Failed, with no retry left.
    pub failed: i64,
    /// Never started, because an input failed or failures stopped the Sweep.
    pub skipped: i64,
    /// The part of `succeeded` that was found in the store.
    pub reused: i64,
}

/// One step of a workflow.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StepStatus {
    /// The step.
    pub name: String,
    /// Its tasks in each state.
    pub tasks: TaskCounts,
    /// Why it has no tasks, or no pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// One pool's part in a Sweep.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolShare {
    /// The BackendPool.
    pub name: String,
    /// Tasks in its jobs that have not started.
    pub queued: i64,
    /// Tasks running there.
    pub running: i64,
    /// Tasks that succeeded there.
    pub succeeded: i64,
    /// Tasks whose last attempt failed there.
    pub failed: i64,
    /// Why the pool gets what it gets, or why it can take no work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A task that failed, as of its last attempt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The task's key, as in `SWEEP_TASK` and the `sweep_task` column.
    pub task: String,
    /// In a workflow, its step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// Its point, up to the twelfth parameter. Long values are cut.
    pub parameters: BTreeMap<String, String>,
    /// Where it ran.
    pub pool: String,
    /// How many times it ran.
    pub attempts: i32,
    /// Its exit code, or 128 plus the signal that ended it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// Why it counts as failed.
    pub message: String,
    /// The end of its stderr.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}
