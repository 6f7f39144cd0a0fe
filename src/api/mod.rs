//! The custom resources of `sweepgrid.dev/v1alpha1`. Their doc comments are the text of `kubectl explain`.

#![expect(clippy::duplicated_attributes, reason = "printer columns of one type are not duplicates")]

mod crds;
mod managers;
mod parameter;
mod pool;
mod pool_status;
mod scalar;
mod shard;
mod sweep;
mod sweep_status;
mod task;
mod worker;
mod workers;

pub use crds::crds;
pub use managers::{Hosts, HtCondor, Kubernetes, Local, Oar, Slurm, Toleration, VolumeClaim};
pub use parameter::{Parameter, Range, Sample, SampleMethod, SampleRange, Scale, Spaced, Table};
pub use pool::{Apptainer, BackendPool, BackendPoolSpec, EnvVar, Limits, ModelMode, ModelSpec, SecretRef, Ssh};
pub use pool_status::{BackendPoolStatus, JobCounts, ModelStatus, WorkerCounts};
pub use scalar::{Argument, Duration, Quantity, Scalar};
pub use shard::{Shard, ShardPhase, ShardSpec, ShardStatus};
pub use sweep::{Objective, OnDelete, Placement, Reuse, Sweep, SweepSpec};
pub use sweep_status::{Failure, Phase, PoolShare, StepStatus, SweepStatus, TaskCounts};
pub use task::{EnvSource, File, KeyRef, Resources, Step, Task, TaskEnvVar};
pub use worker::{Worker, WorkerPhase, WorkerSpec, WorkerStatus};
pub use workers::{Ec2, LaunchTemplate, Libvirt, WorkerPolicy, Workers};

/// Holds a Sweep, a pool or a pool's Secret until nothing at a site depends on it.
pub const FINALIZER: &str = "sweepgrid.dev/cleanup";
/// Set to `"true"` on a pool, gives up on a site that cannot be reached.
pub const ABANDON_ANNOTATION: &str = "sweepgrid.dev/abandon";
/// Each new value on a Sweep reopens its failed tasks.
pub const RETRY_ANNOTATION: &str = "sweepgrid.dev/retry";
/// Where the operator, when asked, writes the key with which a Sweep's results are read.
pub const KEY_ANNOTATION: &str = "sweepgrid.dev/read-key";
/// How long a key to the operator's port holds, and so how long access can outlast the right to it.
pub const KEY_LIFETIME: std::time::Duration = std::time::Duration::from_secs(30);
/// The age at which a key may be replaced.
pub const KEY_RENEWAL: std::time::Duration = std::time::Duration::from_secs(10);
/// Set to `"true"` on a Secret, lets tasks have its values.
pub const TASK_ENV_LABEL: &str = "sweepgrid.dev/task-env";
/// Marks the Sweep that `sweepgrid check` makes. Sites of its pools that have failed are tried again at once.
pub const CHECK_ANNOTATION: &str = "sweepgrid.dev/check";
/// Marks the Sweep that `sweepgrid calibrate` makes. Its jobs replace what their pool has learnt, and each of its
/// submissions also stages as many bytes as the value says.
pub const CALIBRATION_ANNOTATION: &str = "sweepgrid.dev/calibration";
