//! What the operator reports about a Sweep. The size of the status does not grow with the number of tasks.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SearchStatus;

/// The progress of the Sweep, as the operator reports it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SweepStatus {
    /// The `metadata.generation` of the spec that this status describes. It is -1 until the operator has seen the
    /// Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The latest value of the annotation `sweepgrid.dev/retry` that this status takes into account.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_retry: Option<String>,
    /// The state of the Sweep in one word, for people to read. Programs should read `conditions`. `Pending` means that
    /// the Sweep is starting or waits for a pool. `Failed` means that it ended with failed tasks, or was stopped by
    /// them. `Invalid` means that its spec cannot be run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<Phase>,
    /// The number of tasks that have succeeded or been pruned, out of all tasks, such as `212/300`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub progress: Option<String>,
    /// The number of the Sweep's tasks in each state. All counts except `reused` add up to `total`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<TaskCounts>,
    /// How far the search has got, if the Sweep has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchStatus>,
    /// For a Sweep that has ended, the number of its successes that are out of date because their pool has been edited
    /// since. Those tasks run again when the Sweep is next edited or retried.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stale: Option<i64>,
    /// Further remarks about the Sweep. They say which tasks are stale or run again and why, which files were not kept,
    /// and which stored data was damaged.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub notes: Vec<String>,
    /// The number of the Sweep's tasks on each pool, with the reason for each pool's share.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub pools: Vec<PoolShare>,
    /// The progress of each step, if the Sweep is a workflow.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub steps: Vec<StepStatus>,
    /// The first ten tasks that have failed, each as of its last attempt.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "atomic"))]
    pub failures: Vec<Failure>,
    /// The time at which the Sweep first ran.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub start_time: Option<Time>,
    /// The time at which the last task is expected to end. It is absent until a run time has been measured or given in
    /// `expectedDuration`, and while tasks wait for their inputs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub estimated_completion_time: Option<Time>,
    /// The time that `placement.deadline` stands for. One of the `notes` says if it cannot be met. If the deadline is a
    /// duration, the field is removed when the Sweep ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    /// What the Sweep costs on the pools that have a `price`. It is absent if the Sweep has no budget and no such pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spending: Option<SpendingStatus>,
    /// The time at which the Sweep ended. The field is removed if an edit gives the Sweep more work.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub completion_time: Option<Time>,
    /// The URL at which `sweepgrid results` reaches the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_url: Option<String>,
    /// The certificate, in PEM, with which commands verify the operator at `operatorUrl`. It is left out if that URL
    /// names a Service, since commands then go through the API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_certificate: Option<String>,
    /// The standard Kubernetes conditions of the Sweep: `Ready` and `Succeeded`, and also `Reconciling` or `Stalled`
    /// while that condition is true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The state of the Sweep in one word, for people to read. Programs should read `conditions`. `Pending` means that the
/// Sweep is starting or waits for a pool. `Failed` means that it ended with failed tasks, or was stopped by them.
/// `Invalid` means that its spec cannot be run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    /// The Sweep is starting, or waits for a pool.
    Pending,
    /// Tasks are queued or running.
    Running,
    /// `spec.suspend` is set.
    Suspended,
    /// Every task succeeded.
    Succeeded,
    /// The Sweep ended with failed tasks, or was stopped by them.
    Failed,
    /// The spec cannot be run.
    Invalid,
}

/// The number of tasks in each state. All counts except `reused` add up to `total`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct TaskCounts {
    /// The number of all tasks. Each step has one task at each of its points.
    pub total: i64,
    /// The number of tasks that have not been given to a pool, or that wait for their inputs.
    pub pending: i64,
    /// The number of tasks that have been given to a job, but have not started.
    pub queued: i64,
    /// The number of tasks that have started and have not ended.
    pub running: i64,
    /// The number of tasks that have succeeded, and so have a result.
    pub succeeded: i64,
    /// The number of tasks that a search has stopped early. It is left out if there are none.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub pruned: i64,
    /// The number of tasks that have failed and have no retry left.
    pub failed: i64,
    /// The number of tasks that never started, because one of their inputs failed, because failures stopped the Sweep,
    /// or because its search ended without them.
    pub skipped: i64,
    /// The number of succeeded or pruned tasks whose result was found in the store, so that they did not run again.
    pub reused: i64,
}

fn is_zero(count: &i64) -> bool {
    *count == 0
}

impl TaskCounts {
    /// The number of tasks that have a result: those that have succeeded, and those that were pruned.
    pub fn with_result(self) -> i64 {
        self.succeeded + self.pruned
    }
}

/// What the Sweep costs on the pools that have a `price`. It is absent if the Sweep has no budget and no such pool.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SpendingStatus {
    /// What the Sweep has spent so far, to three digits.
    pub spent: f64,
    /// What the Sweep is expected to have spent at its end, to two digits. It is absent until a run time is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forecast: Option<f64>,
    /// The Sweep's `placement.budget`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub budget: Option<f64>,
}

/// The progress of one step of a workflow.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct StepStatus {
    /// The name of the step.
    pub name: String,
    /// The number of the step's tasks in each state.
    pub tasks: TaskCounts,
    /// Says why the step has no tasks, or why it has no pool to run on.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The part of a Sweep's tasks that one pool has.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PoolShare {
    /// The name of the BackendPool.
    pub name: String,
    /// The number of tasks that have been given to jobs on this pool, but have not started.
    pub queued: i64,
    /// The number of tasks that are running on this pool.
    pub running: i64,
    /// The number of tasks that succeeded or were pruned on this pool.
    pub succeeded: i64,
    /// The number of tasks whose last attempt failed on this pool.
    pub failed: i64,
    /// Says why the pool gets this share of the tasks, or why it cannot take any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// A task that failed, as of its last attempt.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// The key that identifies the task, as in the variable `SWEEP_TASK` and the results column `sweep_task`.
    pub task: String,
    /// The name of the task's step, if the Sweep is a workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<String>,
    /// The values of the task's first twelve parameters. Long values are cut short.
    pub parameters: BTreeMap<String, String>,
    /// The name of the BackendPool on which the last attempt ran.
    pub pool: String,
    /// The number of times that the task ran.
    pub attempts: i32,
    /// The exit code of the last attempt. If a signal ended the attempt, this is 128 plus the number of the signal.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// How many tasks of the step have failed in the same way, including this one.
    #[serde(default)]
    pub alike: i64,
    /// Says why the task counts as failed.
    pub message: String,
    /// The end of what the last attempt wrote to standard error.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub stderr: String,
}
