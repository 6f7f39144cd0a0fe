//! What runs at one point of a Sweep, and what it needs.

use kube::KubeSchema;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use super::{Argument, Duration, Quantity, Scalar};

/// What runs at one point, with exactly one of `command` and `script`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Task {
    /// The program to run and its arguments, one per list item. The program runs without a shell, in a fresh directory.
    /// In each item, `$(name)` is replaced by the value of a parameter, and `$(env.NAME)` by an environment variable at
    /// the site. Write `$$(name)` for the literal text `$(name)`. Give exactly one of `command` and `script`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024), extend("x-kubernetes-list-type" = "atomic"))]
    pub command: Option<Vec<Argument>>,
    /// The text of a script to run. The interpreter on its `#!` line runs it, or `sh -e` if it has no such line.
    /// Nothing is substituted in the text: the script reads the parameters from environment variables. Give exactly one
    /// of `command` and `script`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 262_144))]
    pub script: Option<String>,
    /// Environment variables for the task. They override the pool's variables of the same name. Their values may use
    /// `$(name)` for a parameter, and `$(env.NAME)` for a variable at the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Option<Vec<TaskEnvVar>>,
    /// Files that are put in the task's directory before the task starts. Each has exactly one of `local`, `site`,
    /// `content`, `configMapKeyRef` and `stored`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "atomic"))]
    pub files: Option<Vec<File>>,
    /// A script that builds the task's environment, such as a Python virtual environment. It runs once for each site
    /// and version of the files, after the pool's `setup`, in a directory that is kept. It finds the files that all
    /// tasks share in `$SWEEP_FILES`. Tasks get the directory as `$SWEEP_PREPARED`, and its `bin` first on their `PATH`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 262_144))]
    pub prepare: Option<String>,
    /// Columns of the results table that are read from what a task prints on stdout. Adding or changing one makes no
    /// task run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub results: Option<Vec<ResultPattern>>,
    /// Glob patterns of the files to keep, relative to the task's directory. A pattern may use `*`, `?`, `[a-z]` and
    /// `**`, and a directory that matches is kept whole. The attempt fails if any pattern matches nothing.
    /// `sweepgrid download` fetches the kept files, and later steps get them as inputs. By default the files that the
    /// task created or changed are kept, but only for `sweepgrid download`. An empty list keeps no files.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)), extend("x-kubernetes-list-type" = "atomic"))]
    pub outputs: Option<Vec<String>>,
    /// Glob patterns of further files to keep, like `outputs`, except that a pattern may match nothing. With this
    /// field, only the files that match it or `outputs` are kept.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), inner(length(min = 1, max = 1024)), extend("x-kubernetes-list-type" = "atomic"))]
    pub optional_outputs: Option<Vec<String>>,
    /// The directory in which the program starts. The default is the task's own directory, `$SWEEP_DIR`. The paths in
    /// `files` and `outputs` are always relative to `$SWEEP_DIR`, whatever this field says.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub working_dir: Option<String>,
    /// The container image that the task runs in, such as `python:3.13`. Only `kubernetes` pools and pools with
    /// `apptainer` can run a task that has an image. Pools with `apptainer` also accept the absolute path of an image
    /// at the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^[A-Za-z0-9/][A-Za-z0-9_./:@+=-]*$"))]
    pub image: Option<String>,
    /// The CPUs, memory and GPUs that one task needs. By default a task needs one CPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resources: Option<Resources>,
    /// Roughly how long one task takes, such as `90s`. sweepgrid plans with this hint until it has measured real run
    /// times.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expected_duration: Option<Duration>,
    /// How long one attempt of a task may run, such as `1h30m`. When the time is up, the task gets SIGTERM, and 10
    /// seconds later SIGKILL.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run_timeout: Option<Duration>,
    /// Further attempts that a task gets after it has failed. A retry runs on another pool if there is one. The first
    /// ten attempts of a task that are lost together with their job do not count against this number. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub retries: Option<i32>,
    /// How many times a task may resume from its checkpoint after its job has ended while it ran, for example at the
    /// job's walltime. An attempt counts as a resume only if the task changed what is in `$SWEEP_CHECKPOINT_DIR`.
    /// Resumes do not count against `retries`. The default is 100.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 10_000))]
    pub max_resumes: Option<i32>,
    /// Any text, such as a version number. Changing the text makes every task run again. Use it when something that
    /// sweepgrid cannot see has changed, such as code that is installed at the site.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1024))]
    pub revision: Option<String>,
}

/// One step of a workflow: a task, and how it follows other steps.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Step {
    /// The name of the step, in lower-case letters, digits and dashes.
    #[schemars(length(max = 40), pattern(r"^[a-z0-9]([a-z0-9-]*[a-z0-9])?$"))]
    pub name: String,
    /// The names of the earlier steps whose outputs this step needs. A task finds the output files of an earlier step
    /// in `inputs/STEP/`, or in `inputs/STEP/TASK/` if it gathers several tasks of that step. It finds their rows of
    /// results in `inputs/STEP.csv`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 64), inner(length(max = 40)), extend("x-kubernetes-list-type" = "set"))]
    pub after: Option<Vec<String>>,
    /// The names of the parameters that this step runs over. The step has one task for each combination of their
    /// values, so with `[]` it runs once. If an earlier step runs over further parameters, each task of this step
    /// gathers several tasks of that step. By default a step runs over the parameters of its `after` steps and of the
    /// tables that those steps write. A step with no `after` runs by default over all the parameters that are available
    /// to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1000), inner(length(max = 255)), extend("x-kubernetes-list-type" = "set"))]
    pub over: Option<Vec<String>>,
    /// If true, a task of this step runs even when some of its input tasks have failed, and gets the inputs that
    /// succeeded. The default is false, and a task is then skipped if one of its inputs has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tolerate_failures: Option<bool>,
    /// The names of the BackendPools that this step may run on. For this step, the list replaces the Sweep's
    /// `spec.pools`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set"))]
    pub pools: Option<Vec<String>>,
    /// The largest number of this step's tasks that may run at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub max_parallel: Option<i32>,
    /// What the step runs at each of its points.
    #[serde(flatten)]
    pub task: Task,
}

/// An environment variable of a task. Give `value` or `valueFrom`, but not both.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("!(has(self.value) && has(self.valueFrom))").message("give value or valueFrom, not both"))]
#[serde(rename_all = "camelCase")]
pub struct TaskEnvVar {
    /// The name of the variable. It consists of letters, digits and underscores, and does not start with a digit.
    #[schemars(length(min = 1, max = 255), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value of the variable, which may use `$(name)` and `$(env.NAME)`. The default is the empty string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub value: Option<String>,
    /// Takes the value of the variable from a Secret or a ConfigMap. Nothing is substituted in such a value. Give
    /// exactly one of `secretKeyRef` and `configMapKeyRef`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub value_from: Option<EnvSource>,
}

/// Where the value of a variable comes from. Give exactly one of `secretKeyRef` and `configMapKeyRef`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("has(self.secretKeyRef) != has(self.configMapKeyRef)").message("give exactly one of secretKeyRef and configMapKeyRef"))]
#[serde(rename_all = "camelCase")]
pub struct EnvSource {
    /// Takes the value from a key of a Secret. The Secret must have the label `sweepgrid.dev/task-env=true`. A change
    /// to the value does not make any task run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_key_ref: Option<KeyRef>,
    /// Takes the value from a key of a ConfigMap. A change to the value counts as an edit of the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
}

/// A key of a ConfigMap or a Secret in the Sweep's namespace.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct KeyRef {
    /// The name of the ConfigMap or Secret, which must be in the Sweep's namespace.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
    /// The key within the ConfigMap or Secret whose value is used.
    #[schemars(length(max = 253), pattern(r"^[A-Za-z0-9_.-]+$"))]
    pub key: String,
    /// If true, the Sweep runs without the value when the object or the key is missing. By default the Sweep waits
    /// until both exist. A table cannot be optional.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optional: Option<bool>,
}

/// A column of the results table that is read from stdout.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ResultPattern {
    /// The name of the column.
    #[schemars(length(min = 1, max = 63))]
    pub name: String,
    /// A regular expression with a group in parentheses, such as `loss: (\S+)`. It is tried on each line of stdout, and
    /// the column gets the first group of the last match. The cell is empty if no line matches.
    #[schemars(length(min = 1, max = 1024))]
    pub pattern: String,
}

/// A file or folder for the task's directory, with exactly one of `local`, `site`, `content`, `configMapKeyRef` and
/// `stored`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[x_kube(validation = Rule::new("[has(self.local), has(self.site), has(self.content), has(self.configMapKeyRef), has(self.stored)].exists_one(given, given)").message("give exactly one of local, site, content, configMapKeyRef and stored"))]
#[x_kube(validation = Rule::new("!has(self.local)").message("local names files on your machine, which kubectl does not send; use `sweepgrid apply -f FILE`"))]
#[serde(rename_all = "camelCase")]
pub struct File {
    /// Where the file or folder is put, relative to the task's directory, such as `conf/run.ini`. Without it, a `local`
    /// or `stored` folder's contents go into the task's directory, and a file or `site` data goes there under its own
    /// name. `content` and `configMapKeyRef` need a path.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub path: Option<String>,
    /// A file or folder on your machine, relative to the manifest, such as `.` or `data/$(sample).csv`. `sweepgrid run`
    /// and `sweepgrid apply` send it, and kubectl cannot. A change to its contents makes the tasks run again.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 980))]
    pub local: Option<String>,
    /// A file or folder that is already at the site, such as `/data/$(sample).bam` or `~/genome`. The task gets a
    /// symbolic link to it, and goes only to a pool that has it. A success is not reused once the size or the
    /// modification time of the data has changed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub site: Option<String>,
    /// The text of the file. Nothing is substituted in the text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 1_048_576))]
    pub content: Option<String>,
    /// Takes the content of the file from a key of a ConfigMap. A change to that value counts as an edit of the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// Takes the file or folder from what `sweepgrid upload` has stored. Give the name of the upload, or a path within
    /// an uploaded folder, such as `reads/$(sample).fastq`. A task may change its own copy, though a large file can be
    /// read-only. Uploading again under the same name counts as an edit of the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub stored: Option<String>,
    /// If true, the file is made executable. The default is false, except that a `stored` file stays as it was
    /// uploaded.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub executable: Option<bool>,
}

/// The schema of a quantity that may also use parameters.
fn quantity_or_template(_: &mut SchemaGenerator) -> Schema {
    let pattern = r"^([0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?|.{0,80}\$\(.{1,80})$";
    json_schema!({"x-kubernetes-int-or-string": true, "pattern": pattern, "minimum": 0, "maximum": i32::MAX})
}

/// The resources that one task needs. They become part of what each job requests from the scheduler. Each may use
/// parameters, as in `$(threads)` or `$(gigabytes)Gi`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Resources {
    /// The number of CPUs that one task needs, all on one node. A fraction is rounded up. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_or_template")]
    pub cpu: Option<Quantity>,
    /// The memory that one task needs, such as `4Gi`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_or_template")]
    pub memory: Option<Quantity>,
    /// The number of GPUs that one task needs, or a fraction such as `0.25` for tasks that share one. The task finds its
    /// GPUs in `CUDA_VISIBLE_DEVICES`. Only pools that set `limits.gpu` or `limits.gpuPerJob` can run such a task.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Scalar>,
    /// The number of processes that one task starts, as an MPI program does. `cpu`, `memory` and `gpu` are then what one
    /// rank needs. The command runs once, and starts the ranks with `$SWEEP_LAUNCHER`. The default is one on each node.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_or_template")]
    pub ranks: Option<Quantity>,
    /// The number of nodes over which the ranks of one task are spread evenly. The default is 1.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "quantity_or_template")]
    pub nodes: Option<Quantity>,
}
