//! What runs at one point of a Sweep, and what it needs.

use kube::KubeSchema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Argument, Duration, Quantity};

/// What runs at one point, with exactly one of `command` and `script`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The program and its arguments, run without a shell in a fresh directory. `$(name)` is a parameter,
    /// `$(env.NAME)` a variable at the site, and `$$(name)` the text `$(name)`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), extend("x-kubernetes-list-type" = "atomic"))]
    pub command: Option<Vec<Argument>>,
    /// A script, run by its `#!` line or else by `sh -e`. Nothing in it is substituted: parameters are variables.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 262_144))]
    pub script: Option<String>,
    /// Variables, which beat the pool's. `$(name)` and `$(env.NAME)` work in their values.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Option<Vec<TaskEnvVar>>,
    /// Files to place in the task's directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["path"]))]
    pub files: Option<Vec<File>>,
    /// Globs of the files to keep, below the task's directory: `*`, `?`, `[a-z]` and `**`. A directory is kept whole.
    /// Each must match something, or the attempt fails. `sweepgrid download` fetches them, and later steps take them as
    /// inputs. Unset, the files that the task made or changed are kept for `download` alone. `[]` keeps none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)), extend("x-kubernetes-list-type" = "atomic"))]
    pub outputs: Option<Vec<String>>,
    /// Where the program starts. Default: the task's directory, `$SWEEP_DIR`, to which `files` and `outputs` are
    /// always relative.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub working_dir: Option<String>,
    /// A container image, such as `python:3.13`. Only `kubernetes` pools and pools with `apptainer` can run it.
    /// The latter also take the absolute path of an image at the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$"))]
    pub image: Option<String>,
    /// What one task needs. Default: one CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// About how long one task takes, such as `90s`. A hint, used until run times have been measured.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_duration: Option<Duration>,
    /// The longest run of one attempt, such as `1h30m`. Then it gets SIGTERM, and SIGKILL 10 s later.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_timeout: Option<Duration>,
    /// Further attempts after a failure, on another pool if there is one. Default 1.
    /// The first ten attempts that are lost with their job use none.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub retries: Option<i32>,
    /// How often a task may go on after its job has ended under it, as at a walltime, if it has got further in
    /// `$SWEEP_CHECKPOINT_DIR` each time. These attempts use no retry. Default 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10_000))]
    pub max_resumes: Option<i32>,
    /// Any text. Change it to run every task again when something that sweepgrid cannot see has changed,
    /// such as code at the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub revision: Option<String>,
}

/// One step of a workflow: a task, and how it follows other steps.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// Lower-case letters, digits and dashes.
    #[schemars(length(max = 40), pattern(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
    pub name: String,
    /// The steps that it needs. A task finds their outputs in `inputs/STEP/`, or in `inputs/STEP/TASK/` if it gathers
    /// several, and their rows of results in `inputs/STEP.csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 40)), extend("x-kubernetes-list-type" = "set"))]
    pub after: Option<Vec<String>>,
    /// The parameters that it runs once for each combination of. Fewer than an earlier step's gathers, and `[]` runs
    /// once. Default: those of its `after` steps and of the tables that they write; with no `after`, all that it can have.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000), inner(length(max = 255)), extend("x-kubernetes-list-type" = "set"))]
    pub over: Option<Vec<String>>,
    /// Run with the inputs that succeeded. Default false: a task whose input failed is skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerate_failures: Option<bool>,
    /// The BackendPools to run it on, in place of the Sweep's.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set"))]
    pub pools: Option<Vec<String>>,
    /// The most of its tasks that run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub max_parallel: Option<i32>,
    /// What it runs.
    #[serde(flatten)]
    pub task: Task,
}

/// A task's variable, with `value` or `valueFrom`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!(has(self.value) && has(self.valueFrom))").message("give value or valueFrom, not both"))]
#[serde(rename_all = "camelCase")]
pub struct TaskEnvVar {
    /// An identifier.
    #[schemars(length(min = 1, max = 255), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// Default: empty.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub value: Option<String>,
    /// Where to take the value from. Nothing in it is substituted.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<EnvSource>,
}

/// Exactly one of `secretKeyRef` and `configMapKeyRef`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.secretKeyRef) != has(self.configMapKeyRef)").message("give exactly one of secretKeyRef and configMapKeyRef"))]
#[serde(rename_all = "camelCase")]
pub struct EnvSource {
    /// A key of a Secret with the label `sweepgrid.dev/task-env=true`. A new value runs no task again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// A key of a ConfigMap. Editing its value edits the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
}

/// A key of an object in the same namespace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyRef {
    /// The object's name.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
    /// The key.
    #[schemars(length(max = 253), pattern(r"^[A-Za-z0-9_.-]+$"))]
    pub key: String,
    /// Go without it if it is missing. Otherwise the Sweep waits for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

/// A file for the task's directory, with exactly one of `content`, `configMapKeyRef` and `stored`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("[has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)").message("give exactly one of content, configMapKeyRef and stored"))]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Below the task's directory, such as `conf/run.ini`.
    #[schemars(length(min = 1, max = 1024))]
    pub path: String,
    /// Its text. Nothing in it is substituted.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1_048_576))]
    pub content: Option<String>,
    /// A key of a ConfigMap. Editing its value edits the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// The name of an upload, or a path within one that is a folder, such as `reads/$(sample).fastq`.
    /// A task may change what it gets, though a large file can be read-only. Uploading it anew edits the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub stored: Option<String>,
    /// Make the file executable. Default false, or for a stored file, as it was uploaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable: Option<bool>,
}

/// What one task needs. It becomes part of each job's request.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// CPUs, on one node. A fraction is rounded up. Default 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Quantity>,
    /// Memory, such as `4Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub memory: Option<Quantity>,
    /// GPUs, which the task finds in `CUDA_VISIBLE_DEVICES`. Only pools whose `limits` give GPUs can run it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 64))]
    pub gpu: Option<i32>,
}
