//! The options of each job manager.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Quantity, SecretRef};

/// Options for `oarsub`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Oar {
    /// The OAR queue that jobs are submitted to (`oarsub -q`). By default they go to the site's default queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100))]
    pub queue: Option<String>,
    /// The project that the jobs are charged to (`oarsub --project`).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub project: Option<String>,
    /// The OAR job types (`oarsub -t`), such as `besteffort`. The type `idempotent` is not allowed, because sweepgrid
    /// submits lost work again by itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), inner(length(min = 1, max = 255)), extend("x-kubernetes-list-type" = "atomic"))]
    pub types: Option<Vec<String>>,
    /// An SQL condition that the nodes must meet (`oarsub -p`), such as `cluster='dahu'`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub properties: Option<String>,
    /// The memory that comes with one core at the site, such as `4Gi`. An OAR job cannot request memory, so a task with
    /// `resources.memory` is given enough cores to cover its memory. Such a task runs on this pool only if this field
    /// is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_per_core: Option<Quantity>,
    /// Further arguments for `oarsub`, one per list item. They may not set what sweepgrid sets itself: the job's name,
    /// resources, array, directory and output.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 4096)), extend("x-kubernetes-list-type" = "atomic"))]
    pub extra_args: Option<Vec<String>>,
}

/// The operator's own machine. It has no options: write `local: {}`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Local {}

/// Options for `sbatch`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Slurm {
    /// The cluster that jobs are submitted to (`sbatch --clusters`), where one login node serves several.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    pub cluster: Option<String>,
    /// The partition that jobs are submitted to (`sbatch --partition`), or several with commas between them. By default
    /// jobs go to the site's default partition.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub partition: Option<String>,
    /// The account that the jobs are charged to (`sbatch --account`).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub account: Option<String>,
    /// The quality of service that the jobs ask for (`sbatch --qos`).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub qos: Option<String>,
    /// The features that a node must have (`sbatch --constraint`), such as `avx512&ib`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub constraint: Option<String>,
    /// The type of GPU that jobs ask for, such as `a100` for `--gres=gpu:a100:1`. By default they take any type.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.+-]*$"))]
    pub gpu_type: Option<String>,
    /// The memory that jobs ask for with each CPU (`sbatch --mem-per-cpu`), such as `4Gi`. Set it at a site that refuses
    /// `--mem`. A task with `resources.memory` is then given enough CPUs to cover its memory.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory_per_core: Option<Quantity>,
    /// Further arguments for `sbatch`, one per list item. They may not set what sweepgrid sets itself: the job's name,
    /// array, size, time, directory and output. A `--gres` is merged with the job's GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 4096)), extend("x-kubernetes-list-type" = "atomic"))]
    pub extra_args: Option<Vec<String>>,
}

/// Options for Grid Engine's `qsub`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct GridEngine {
    /// The queue that jobs are submitted to (`qsub -q`), or several with commas between them. By default Grid Engine
    /// chooses one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub queue: Option<String>,
    /// The project that the jobs are charged to (`qsub -P`).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub project: Option<String>,
    /// The parallel environment that keeps a job's slots on one node (`qsub -pe`), such as `smp`. Without it, each job
    /// has one CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.*+-]*$"))]
    pub parallel_environment: Option<String>,
    /// The parallel environment for tasks on several nodes. Without it, such tasks do not run on this pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub multi_node: Option<MultiNode>,
    /// The site's name for memory (`qsub -l`), such as `h_vmem` or `mem_free`. A task with `resources.memory` runs on
    /// this pool only if this field is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    pub memory_resource: Option<String>,
    /// The site's name for GPUs (`qsub -l`), such as `gpu`. It must be set if `limits` offers GPUs.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    pub gpu_resource: Option<String>,
    /// Further arguments for `qsub`, one per list item, as in `[-l, arch=lx-amd64]`. They may not set what sweepgrid sets
    /// itself: the job's name, array, parallel environment, `h_rt`, shell, directory and output.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 4096)), extend("x-kubernetes-list-type" = "atomic"))]
    pub extra_args: Option<Vec<String>>,
}

/// Options for the `qsub` of OpenPBS or PBS Professional.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pbs {
    /// The queue that jobs are submitted to (`qsub -q`). By default that is the server's default queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub queue: Option<String>,
    /// The account that the jobs are charged to (`qsub -A`).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub account: Option<String>,
    /// The project of the jobs (`qsub -P`).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 255))]
    pub project: Option<String>,
    /// Further resources that each node of a job must have, as they are written in `-l select`, such as `model=rome`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024), pattern(r"^[A-Za-z0-9_-]+=[A-Za-z0-9_.-]+(:[A-Za-z0-9_-]+=[A-Za-z0-9_.-]+)*$"))]
    pub chunk: Option<String>,
    /// Further arguments for `qsub`, one per list item, as in `[-l, filesystems=home]`. They may not set what sweepgrid
    /// sets itself: the job's name, array, `select`, walltime, shell and output.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 4096)), extend("x-kubernetes-list-type" = "atomic"))]
    pub extra_args: Option<Vec<String>>,
}

/// A parallel environment that gives a job the same number of slots on each of its nodes.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct MultiNode {
    /// The name of the parallel environment, such as `mpi16`.
    #[schemars(length(max = 255), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.*+-]*$"))]
    pub parallel_environment: String,
    /// How many slots it gives on each node. `qconf -sp NAME` shows this as `allocation_rule`.
    #[schemars(range(min = 1, max = 4096))]
    pub slots_per_node: i32,
}

/// Commands for `condor_submit`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HtCondor {
    /// A ClassAd expression that a machine must meet, such as `OpSysMajorVer == 9`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub requirements: Option<String>,
    /// A ClassAd expression that ranks the machines, such as `Mips`. HTCondor prefers the machines with the highest
    /// value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub rank: Option<String>,
    /// Further lines for the submit file, such as `accounting_group = physics`. They may not set the commands that
    /// sweepgrid sets itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 4096)), extend("x-kubernetes-list-type" = "atomic"))]
    pub extra_commands: Option<Vec<String>>,
}

/// An ARC Compute Element (CE). Give exactly one of `secretRef` and `tokenFile`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ArcCe {
    /// The address of the CE, such as `https://ce.example.org/arex`.
    #[schemars(length(min = 1, max = 512))]
    pub url: String,
    /// The Secret, in the pool's namespace, that has the bearer token under the key `token`. It may be renewed while jobs
    /// run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
    /// The path of a file that has the bearer token, which is absolute or starts with `~/`. The file is read for each
    /// request, so it may be renewed while jobs run. The operator reads it only if it was started with `--allow-local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^~?/"))]
    pub token_file: Option<String>,
    /// The certificate of the authority that has signed the CE's own, as PEM text. The CE's certificate is always
    /// verified. By default the system's authorities are trusted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub ca: Option<String>,
    /// The queue that jobs are submitted to. By default the CE chooses one.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 255), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$"))]
    pub queue: Option<String>,
    /// Further relations for the job's description in xRSL, one per list item, such as
    /// `(runtimeenvironment="ENV/APPTAINER")`. They may not set the attributes that sweepgrid sets itself.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 4096)), extend("x-kubernetes-list-type" = "atomic"))]
    pub extra_attributes: Option<Vec<String>>,
}

/// The pods of Indexed Jobs in the pool's namespace. They meet the Pod Security standard "restricted".
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Kubernetes {
    /// The container image for tasks that have no `image` of their own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^[A-Za-z0-9][A-Za-z0-9_./:@-]*$"))]
    pub image: Option<String>,
    /// The Secrets that hold the registry credentials with which images are pulled.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "atomic"))]
    pub image_pull_secrets: Option<Vec<SecretRef>>,
    /// The labels that a node must have for the pods to run on it. Unless the pool has a `runnerPath`,
    /// `kubernetes.io/arch` defaults to the operator's architecture.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 32))]
    pub node_selector: Option<BTreeMap<String, String>>,
    /// The node taints that the pods tolerate, written as in the spec of a Pod.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), extend("x-kubernetes-list-type" = "atomic"))]
    pub tolerations: Option<Vec<Toleration>>,
    /// The PersistentVolumeClaims that are mounted in every pod, so that tasks can use their files.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 16), extend("x-kubernetes-list-type" = "atomic"))]
    pub claims: Option<Vec<VolumeClaim>>,
    /// The name of the Kueue LocalQueue that the Jobs are submitted to.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub queue_name: Option<String>,
    /// The numeric ID of the user that tasks run as. The default is 65532, except on OpenShift, which then chooses.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub run_as_user: Option<i32>,
    /// The numeric ID of a group that Kubernetes assigns to the files in `claims`, so that tasks can write them. By
    /// default no group is assigned.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub fs_group: Option<i32>,
    /// Labels for the pods. They override the default, `sidecar.istio.io/inject: "false"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 32))]
    pub labels: Option<BTreeMap<String, String>>,
    /// Annotations for the pods. They override the defaults, which ask Karpenter and the cluster autoscaler not to evict
    /// a pod, and Linkerd to add no proxy to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("maxProperties" = 32))]
    pub annotations: Option<BTreeMap<String, String>>,
    /// The ServiceAccount that the pods run as, which must have the label `sweepgrid.dev/task-account=true`. By default
    /// the pods get no token.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub service_account_name: Option<String>,
    /// The PriorityClass of the pods. Kubernetes's own classes, whose names begin with `system-`, are refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub priority_class_name: Option<String>,
    /// The RuntimeClass of the pods, such as `gvisor` or `nvidia`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub runtime_class_name: Option<String>,
    /// The disk space that each pod requests and is limited to, such as `20Gi`. It holds the files, inputs and outputs
    /// of the pod's tasks. By default the cluster decides.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ephemeral_storage: Option<Quantity>,
}

/// A node taint that the pods tolerate.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Toleration {
    /// The key of the taint to tolerate. By default any key matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub key: Option<String>,
    /// How the taint is matched. `Equal`, the default, requires the taint to have `value`. `Exists` accepts any value.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^(Equal|Exists)$"))]
    pub operator: Option<String>,
    /// The value that the taint must have when `operator` is `Equal`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63))]
    pub value: Option<String>,
    /// The effect of the taint to tolerate: `NoSchedule`, `PreferNoSchedule` or `NoExecute`. By default any effect
    /// matches.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^(NoSchedule|PreferNoSchedule|NoExecute)$"))]
    pub effect: Option<String>,
    /// How many seconds a pod may stay on a node that has got a `NoExecute` taint. By default the pod stays for ever.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub toleration_seconds: Option<i64>,
}

/// A PersistentVolumeClaim in the same namespace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct VolumeClaim {
    /// The name of the PersistentVolumeClaim, which must be in the pool's namespace.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
    /// The absolute path at which tasks see the volume.
    #[schemars(length(max = 512), pattern(r"^/"))]
    pub mount_path: String,
    /// If true, the volume is mounted read-only. The default is false.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub read_only: Option<bool>,
}

/// Machines with no scheduler, such as a lab's workstations.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Hosts {
    /// The host names or addresses of the machines. sweepgrid logs in to each with the pool's `ssh` settings. If the
    /// pool has `workers`, leave the names out and write `hosts: {}`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 256), inner(length(max = 253), pattern(r"^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$")), extend("x-kubernetes-list-type" = "set"))]
    pub names: Option<Vec<String>>,
}
