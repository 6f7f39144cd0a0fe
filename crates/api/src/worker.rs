//! The Worker kind, which shows a VM to kubectl. The store is the source of truth, and a Worker only mirrors it.
//! Deleting a Worker terminates the VM.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Says which pool the VM belongs to. In the cloud, the VM is tagged with the name of the Worker.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[kube(group = "sweepgrid.dev", version = "v1alpha1", kind = "Worker", namespaced, status = "WorkerStatus")]
#[kube(category = "sweepgrid")]
#[kube(
    doc = "A Worker is one VM of a pool, and only the operator writes it. Deleting a Worker lets its running tasks finish, and then terminates the VM."
)]
#[kube(printcolumn(name = "Pool", type_ = "string", json_path = ".spec.pool"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Instance", type_ = "string", json_path = ".status.instance"))]
#[kube(printcolumn(name = "Jobs", type_ = "integer", json_path = ".status.jobs"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(name = "Address", type_ = "string", json_path = ".status.address", priority = "1"))]
#[kube(printcolumn(name = "Message", type_ = "string", json_path = ".status.message", priority = "1"))]
#[kube(selectable = ".spec.pool")]
pub struct WorkerSpec {
    /// The name of the BackendPool that the VM works for.
    pub pool: String,
}

/// The current state of the VM.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerStatus {
    /// The state of the VM in one word. It is `Launching` until the cloud has answered, `Booting` until the VM has
    /// joined the pool, and `Ready` while the VM takes jobs. It is `Draining` while the VM's last tasks finish, and
    /// `Terminating` until the cloud shows that the VM is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub phase: Option<WorkerPhase>,
    /// The name by which the cloud knows the VM, such as an EC2 instance ID.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub instance: Option<String>,
    /// The network address of the VM. It is absent until the cloud has assigned one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<String>,
    /// The number of sweepgrid's jobs on the VM.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<i64>,
    /// The time at which the VM was first able to take a job.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub join_time: Option<Time>,
    /// Says why the VM has not joined the pool yet, or why it is leaving the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
}

/// The state of the VM in one word. It is `Launching` until the cloud has answered, `Booting` until the VM has joined
/// the pool, and `Ready` while the VM takes jobs. It is `Draining` while the VM's last tasks finish, and `Terminating`
/// until the cloud shows that the VM is gone.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum WorkerPhase {
    /// The cloud's answer is not known yet.
    Launching,
    /// The VM exists, but has not joined the pool.
    Booting,
    /// The VM takes jobs.
    Ready,
    /// The VM takes no more jobs, and its tasks are finishing.
    Draining,
    /// The cloud has not yet shown that the VM is gone.
    Terminating,
}
