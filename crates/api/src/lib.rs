//! The custom resources of `sweepgrid.dev/v1alpha1`. Their doc comments are the text of `kubectl explain`.

#![warn(missing_docs)]
#![expect(clippy::duplicated_attributes, reason = "printer columns of one type are not duplicates")]

mod crds;
mod kind;
mod managers;
mod parameter;
mod pool;
mod pool_status;
mod scalar;
mod schema;
mod search;
mod shard;
mod sweep;
mod sweep_status;
mod task;
mod worker;
mod workers;

pub use crds::crds;
pub use kind::Kind;
pub use managers::{
    ArcCe, GridEngine, Hosts, HtCondor, Kubernetes, Local, MultiNode, Oar, Pbs, Slurm, Toleration, VolumeClaim,
};
pub use parameter::{Parameter, Range, Sample, SampleMethod, SampleRange, Scale, Spaced, Table};
pub use pool::{Apptainer, BackendPool, BackendPoolSpec, EnvVar, Limits, ModelMode, ModelSpec, Price, SecretRef, Ssh};
pub use pool_status::{BackendPoolStatus, JobCounts, ModelStatus, WorkerCounts};
pub use scalar::{Argument, Duration, Quantity, Scalar};
pub use schema::schema_of;
pub use search::{BestTrial, Search, SearchStatus, StopEarly};
pub use shard::{Shard, ShardPhase, ShardSpec, ShardStatus};
pub use sweep::{Objective, OnDelete, Placement, Reuse, Sweep, SweepSpec};
pub use sweep_status::{Failure, Phase, PoolShare, SpendingStatus, StepStatus, SweepStatus, TaskCounts};
pub use task::{EnvSource, File, KeyRef, Resources, ResultPattern, Step, Task, TaskEnvVar};
pub use worker::{Worker, WorkerPhase, WorkerSpec, WorkerStatus};
pub use workers::{Ec2, LaunchTemplate, Libvirt, WorkerPolicy, Workers};

/// The finalizer that keeps a Sweep, a pool or a pool's Secret from being deleted while anything at a site depends on
/// it.
pub const FINALIZER: &str = "sweepgrid.dev/cleanup";
/// When this annotation is `"true"` on a pool, the operator stops waiting to clean up a site that it cannot reach.
pub const ABANDON_ANNOTATION: &str = "sweepgrid.dev/abandon";
/// Each time this annotation gets a new value on a Sweep, the Sweep's failed tasks run again.
pub const RETRY_ANNOTATION: &str = "sweepgrid.dev/retry";
/// A value of [`RETRY_ANNOTATION`] that starts with this retries only the tasks in [`RETRY_TASKS_ANNOTATION`].
pub const RETRY_CHOSEN: &str = "chosen-";
/// The tasks that `sweepgrid retry --where` has chosen, as `KEY:ATTEMPT` with commas between them. Each task's attempts
/// up to that one no longer count.
pub const RETRY_TASKS_ANNOTATION: &str = "sweepgrid.dev/retry-tasks";
/// The annotation in which the operator, when a client asks, writes the key that lets the client read a Sweep's
/// results.
pub const KEY_ANNOTATION: &str = "sweepgrid.dev/read-key";
/// How long a key to the operator's HTTP port is valid. A user who loses the right to a Sweep keeps access for at most
/// this long.
pub const KEY_LIFETIME: std::time::Duration = std::time::Duration::from_secs(30);
/// The age at which a key to the operator's HTTP port may be replaced by a new key.
pub const KEY_RENEWAL: std::time::Duration = std::time::Duration::from_secs(10);
/// Tasks may take variables from a Secret only if this label is `"true"` on the Secret.
pub const TASK_ENV_LABEL: &str = "sweepgrid.dev/task-env";
/// The pods of a pool may run as a ServiceAccount only if this label is `"true"` on it.
pub const TASK_ACCOUNT_LABEL: &str = "sweepgrid.dev/task-account";
/// Marks the Sweep that `sweepgrid check` creates. If a site of that Sweep's pools has failed, the operator tries the
/// site again at once.
pub const CHECK_ANNOTATION: &str = "sweepgrid.dev/check";
/// Marks the Sweep that `sweepgrid calibrate` creates. The delays of that Sweep's jobs replace what the pool has
/// learnt. The value is a number of extra bytes that each submission copies to the site, to time the transfer.
pub const CALIBRATION_ANNOTATION: &str = "sweepgrid.dev/calibration";
