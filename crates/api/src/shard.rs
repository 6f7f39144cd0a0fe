//! The Shard kind, which shows a submission in flight to kubectl. The store is the source of truth, and a Shard only
//! mirrors it.

use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::JobCounts;

/// What was submitted. In the batch system, the submission's jobs carry the name of the Shard.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sweepgrid.dev", version = "v1alpha1", kind = "Shard", namespaced, status = "ShardStatus")]
#[kube(category = "sweepgrid", doc = "A Shard is one submission to one pool. Only the operator writes it.")]
#[kube(printcolumn(name = "Sweep", type_ = "string", json_path = ".spec.sweep"))]
#[kube(printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Jobs", type_ = "integer", json_path = ".spec.jobs"))]
#[kube(printcolumn(name = "Running", type_ = "integer", json_path = ".status.jobs.running"))]
#[kube(printcolumn(name = "Tasks", type_ = "integer", json_path = ".status.tasks"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(selectable = ".spec.sweep", selectable = ".spec.pool")]
#[serde(rename_all = "camelCase")]
pub struct ShardSpec {
    /// The name of the Sweep that the submitted tasks belong to.
    pub sweep: String,
    /// The name of the BackendPool that the jobs were submitted to.
    pub pool: String,
    /// The number of jobs in the submitted job array.
    #[schemars(range(min = 1))]
    pub jobs: i64,
    /// The number of CPUs that each job asks for.
    #[schemars(range(min = 1))]
    pub cpu_per_job: i64,
}

/// The current state of the submission.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ShardStatus {
    /// The state of the submission in one word. It is `Submitting` until the scheduler's answer is known, `Submitted`
    /// while jobs are queued or running, and `Removing` while the files of the ended jobs are removed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<ShardPhase>,
    /// The numbers of the submission's jobs that are queued and running.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<JobCounts>,
    /// The number of tasks that the submission's jobs have been given so far.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tasks: Option<i64>,
}

/// The state of the submission in one word. It is `Submitting` until the scheduler's answer is known, `Submitted` while
/// jobs are queued or running, and `Removing` while the files of the ended jobs are removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ShardPhase {
    /// The scheduler's answer is not known yet.
    Submitting,
    /// The jobs are queued or running.
    Submitted,
    /// The jobs have ended, and their files are being removed.
    Removing,
}
