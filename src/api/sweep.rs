//! What a user asks for in a Sweep.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Parameter, Quantity, Step, SweepStatus, Task};

/// A command, and the parameter space to run it over. It is done when every point has a result.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "sweepgrid.dev", version = "v1alpha1", kind = "Sweep", namespaced, status = "SweepStatus")]
#[kube(category = "sweepgrid", doc = "A Sweep runs one command at every point of a parameter space.")]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Progress", type_ = "string", json_path = ".status.progress"))]
#[kube(printcolumn(name = "Running", type_ = "integer", json_path = ".status.tasks.running"))]
#[kube(printcolumn(name = "Failed", type_ = "integer", json_path = ".status.tasks.failed"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = "1"
))]
#[x_kube(validation = Rule::new("has(self.task) != has(self.steps)").message("give exactly one of task and steps"))]
#[x_kube(validation = Rule::new("!has(self.task) || has(self.task.command) != has(self.task.script)").message("give exactly one of command and script").field_path(".task"))]
#[serde(rename_all = "camelCase")]
pub struct SweepSpec {
    /// The parameters. They are crossed, and the last varies fastest. A space has at most 10 million points.
    #[schemars(schema_with = "super::parameter::parameters")]
    pub parameters: Vec<Parameter>,
    /// A CEL expression that keeps a point when true. Parameters are strings in it: `int(seed) < 20`, `double(dt) > 0.1`.
    /// The limit on points is counted before it.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub filter: Option<String>,
    /// What runs at each point. It is the one step, named `main`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    /// Instead of `task`, a workflow.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub steps: Option<Vec<Step>>,
    /// What all steps have unless they say otherwise. `env` and `files` are merged by name and path, and `resources` by field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_defaults: Option<Task>,
    /// The BackendPools to run on. Default: every pool in the namespace that is not `explicitOnly`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set"))]
    pub pools: Option<Vec<String>>,
    /// The most tasks that run at once, over all pools and steps.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub max_parallel: Option<i32>,
    /// A count, or a percentage such as "5%", of failed tasks past which the Sweep stops and cancels the rest.
    /// Unset, it stops only when the first 20 tasks to end, or all, have failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = r"^(100|[0-9]{1,2}(\.[0-9]+)?)%$", "minimum" = 0, "maximum" = 10_000_000))]
    pub max_failures: Option<IntOrString>,
    /// The most that the Sweep keeps of the files that no `outputs` names, such as `100Gi`, and again of long logs. Past
    /// it, the column `sweep_left_out` says what is missing. Default 20Gi.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_kept: Option<Quantity>,
    /// Which stored successes count. `SameSetup` (default): only those that ran with the `setup`, `env` and default
    /// image that their pool has now; the others run again. `AnySetup`: all of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<Reuse>,
    /// How the tasks are spread over pools and packed into jobs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// While true, running tasks finish, queued jobs are withdrawn, and nothing new starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
    /// What deleting the Sweep does to its results in the store: `KeepResults` (default) or `DeleteResults`.
    /// Its jobs are cancelled either way.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_delete: Option<OnDelete>,
}

/// How work is placed. The defaults follow from each pool's model.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// `FinishSoonest` (default) ends the last task early. `MeanOverhead` keeps the mean wait of a job low, and
    /// looks at nothing but the pools' `perJob` and `base`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<Objective>,
    /// Give each job this many tasks, and no more later. By default a job starts with a few, and is sent more
    /// for as long as it is of use.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub tasks_per_job: Option<i32>,
    /// The longest wait in a queue, such as `50m`, before a job is removed and its work placed again. It doubles
    /// for each time in a row that it passes on one pool. By default work leaves a queued job when another could end
    /// it sooner, and a job is removed only if later ones pass it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_timeout: Option<Duration>,
    /// Allow a second copy of a late task when no other work is left. The first to succeed counts, and the other
    /// is cancelled. Default false, since tasks may have side effects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate_stragglers: Option<bool>,
    /// Default true: a task starts when its own inputs exist. False waits for the whole of each earlier step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipelining: Option<bool>,
}

/// What placement makes small. `FinishSoonest` (default) ends the last task early. `MeanOverhead` keeps the mean wait
/// of a job low, and looks at nothing but the pools' `perJob` and `base`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Objective {
    /// The time until the last result.
    #[default]
    FinishSoonest,
    /// The mean overhead of a job.
    MeanOverhead,
}

impl SweepSpec {
    /// Whether a stored success counts whatever setup it ran with.
    pub(crate) fn reuses_any_setup(&self) -> bool {
        self.reuse == Some(Reuse::AnySetup)
    }
}

/// Which stored successes count. `SameSetup` (default): only those that ran with the `setup`, `env` and default image
/// that their pool has now; the others run again. `AnySetup`: all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reuse {
    /// Only those whose pool's setup is unchanged.
    SameSetup,
    /// Whatever the setup was.
    AnySetup,
}

/// What deleting a Sweep does to its results: `KeepResults` (default) or `DeleteResults`. Its jobs are cancelled
/// either way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDelete {
    /// A later Sweep of the same name reuses them.
    KeepResults,
    /// They are removed from the store, with the logs.
    DeleteResults,
}
