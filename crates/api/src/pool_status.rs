//! What the operator reports about a BackendPool.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Duration;

/// Whether the pool works, how many jobs and VMs it has, and how long its jobs wait.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackendPoolStatus {
    /// The `metadata.generation` of the spec that this status describes. It is -1 until the operator has seen the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    /// The name of the pool's job manager.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kind: Option<String>,
    /// The numbers of sweepgrid's jobs that are queued and running on the pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<JobCounts>,
    /// The number of the pool's VMs in each state, and the time that they have used.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<WorkerCounts>,
    /// The model of the pool's delay, by which sweepgrid divides tasks among pools. When n of sweepgrid's jobs are
    /// queued or running on the pool, a job waits about `perJob`·n + `base` before it starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelStatus>,
    /// The reason that the scheduler gives for keeping one of sweepgrid's jobs waiting, if it gives any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_reason: Option<String>,
    /// Describes the latest job that ended before its tasks had finished, with the cause as the site reported it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub last_loss: Option<String>,
    /// The URL at which `sweepgrid upload` reaches the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_url: Option<String>,
    /// The certificate, in PEM, with which commands verify the operator at `operatorUrl`. It is left out if that URL
    /// names a Service, since commands then go through the API server.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub operator_certificate: Option<String>,
    /// The standard Kubernetes conditions of the pool. If the pool has a fault, the message of `Ready` quotes the
    /// site's own error. `Reconciling` and `Stalled` are listed only while they are true.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["type"]))]
    pub conditions: Vec<Condition>,
}

/// The number of jobs in each state.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct JobCounts {
    /// The number of jobs that have not started.
    pub queued: i64,
    /// The number of jobs that have started and have not ended.
    pub running: i64,
}

/// The number of VMs in each state, and the time that they have used.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkerCounts {
    /// The number of all VMs that exist or may exist.
    pub total: i64,
    /// The number of VMs that have been requested, but have not joined the pool.
    pub booting: i64,
    /// The number of VMs that have joined the pool and take jobs.
    pub ready: i64,
    /// The number of VMs that are finishing their last tasks or are being terminated.
    pub stopping: i64,
    /// The hours for which the pool's VMs have existed, summed over all of them. The time of the VMs that still exist
    /// is added in tenths of an hour.
    pub hours: f64,
    /// The median time from the launch of a VM until it joins the pool. Until a boot has been timed, sweepgrid assumes
    /// one minute.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub boot_time: Option<Duration>,
}

/// The model of the pool's delay, by which sweepgrid divides tasks among pools. When n of sweepgrid's jobs are queued
/// or running on the pool, a job waits about `perJob`·n + `base` before it starts.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelStatus {
    /// The delay that each further queued or running job adds to the wait of a job. It is A in the model A·n + B.
    pub per_job: Duration,
    /// The wait of a job when the pool has no load. It is B in the model A·n + B.
    pub base: Duration,
    /// How far the measured delays scatter around the model, as their interquartile range.
    pub iqr: Duration,
    /// The number of jobs whose delay was measured for the model. If it is 0, the figures come from `spec.model` or are
    /// a guess.
    pub samples: i64,
    /// The part of `perJob` that remains without the time that submitting takes. It is absent until jobs have been
    /// measured at several loads.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_job_in_queue: Option<Duration>,
    /// The number of CPUs that sweepgrid held the last time that the site stopped starting its further jobs. It is
    /// absent if only the pool's `limits` have held sweepgrid back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub width: Option<i64>,
    /// How quickly tasks have run on the pool, beside the other pools that ran like tasks. A pool of speed 2 takes half
    /// the time of a pool of speed 1. It is absent until one Sweep has run on this pool and another.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub speed: Option<f64>,
    /// The speed at which files are copied to the site, in bytes per second. It is absent until at least 1 MiB has been
    /// copied at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staging_bytes_per_second: Option<i64>,
}
