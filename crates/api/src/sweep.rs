//! What a user asks for in a Sweep.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Duration, Parameter, Quantity, Search, Step, SweepStatus, Task};

/// What the Sweep runs, and the parameter space that it runs over. The Sweep is done when every point of the space has
/// a result.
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
#[x_kube(validation = Rule::new("has(self.parameters) || has(self.search)").message("give parameters, or a search"))]
#[x_kube(validation = Rule::new("!has(self.search) || has(self.search.minimize) != has(self.search.maximize)").message("give exactly one of minimize and maximize").field_path(".search"))]
#[x_kube(validation = Rule::new("has(self.task) != has(self.steps)").message("give exactly one of task and steps"))]
#[x_kube(validation = Rule::new("!has(self.task) || has(self.task.command) != has(self.task.script)").message("give exactly one of command and script").field_path(".task"))]
#[serde(rename_all = "camelCase")]
pub struct SweepSpec {
    /// The entries that define the parameter space. The Sweep runs every combination of their values, like Python's
    /// `itertools.product`, and the last entry varies fastest. One combination is called a point. A Sweep can have at
    /// most 10 million points. Only a Sweep with a `search` may leave this field out.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(schema_with = "super::parameter::parameters")]
    pub parameters: Vec<Parameter>,
    /// Makes the Sweep look for the values that give the best score. Each trial takes one value from each range, chosen from
    /// the scores so far. If the Sweep has `parameters` too, a trial runs at each of their points, and scores their mean.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// A condition in the Common Expression Language (CEL). The Sweep runs only the points for which the condition is
    /// true. Parameters are strings in the condition, so convert them to compare numbers, as in `int(seed) < 20` or
    /// `double(dt) > 0.1`. The limit of 10 million points applies before any point is filtered out.
    #[serde(rename = "where", skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 4096))]
    pub filter: Option<String>,
    /// The command or script that runs once at each point. A Sweep with `task` has a single step, named `main`. Give
    /// exactly one of `task` and `steps`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub task: Option<Task>,
    /// The steps of a workflow, in which later steps use the files and results of earlier steps. Each step has all the
    /// fields of `task`. Give exactly one of `task` and `steps`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 32), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub steps: Option<Vec<Step>>,
    /// Task fields that apply to every step that does not set them itself. A step's `env` is merged with these defaults
    /// by name, its `files` by path, and its `resources` field by field.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step_defaults: Option<Task>,
    /// The names of the BackendPools that the Sweep may run on. By default it runs on every pool in its namespace that
    /// is not `explicitOnly`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64), inner(length(min = 1, max = 253)), extend("x-kubernetes-list-type" = "set"))]
    pub pools: Option<Vec<String>>,
    /// The largest number of the Sweep's tasks that may run at once, counted over all pools and steps. It is like the
    /// `%` limit of a Slurm job array. By default a search runs at most an eighth of its trials at once.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub max_parallel: Option<i32>,
    /// How many tasks may fail, as a count or as a percentage such as "5%". When more have failed, the Sweep stops and
    /// cancels its other tasks. By default the Sweep stops only if the first 20 tasks to end have all failed, or if
    /// every task has failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(extend("pattern" = r"^(100|[0-9]{1,2}(\.[0-9]+)?)%$", "minimum" = 0, "maximum" = 10_000_000))]
    pub max_failures: Option<IntOrString>,
    /// How much the Sweep may store of the files that no `outputs` field names, such as `100Gi`. The same limit applies
    /// separately to long logs. Once a limit is reached, the results column `sweep_left_out` says what was not stored.
    /// The default is `20Gi`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_kept: Option<Quantity>,
    /// Decides which stored successes the Sweep reuses, so that their tasks need not run again. With `SameSetup`, the
    /// default, a success is reused only if its pool still has the `setup`, `env` and default image that the task ran
    /// with. With `AnySetup`, every stored success is reused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reuse: Option<Reuse>,
    /// Settings for how the tasks are spread over pools and packed into jobs. By default sweepgrid decides both from
    /// the delays that it measures on each pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub placement: Option<Placement>,
    /// If true, the Sweep is paused. Its running tasks finish, its queued jobs are withdrawn, and no new task starts.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
    /// What happens to the stored results when the Sweep is deleted. `KeepResults`, the default, keeps them for a later
    /// Sweep of the same name. `DeleteResults` removes them, with the logs. The Sweep's jobs are cancelled in both
    /// cases.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub on_delete: Option<OnDelete>,
}

/// Settings for how the tasks are spread over pools and packed into jobs. By default sweepgrid decides both from the
/// delays that it measures on each pool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Placement {
    /// What sweepgrid aims for when it divides the tasks among pools. `FinishSoonest`, the default, makes the last task
    /// end as early as possible. `MeanOverhead` keeps the mean wait of a job low, and considers only `perJob` and
    /// `base` of each pool's model.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub objective: Option<Objective>,
    /// Gives each job this many tasks when it is submitted, and no more afterwards. By default a job starts with a few
    /// tasks, and is sent more for as long as that is useful.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub tasks_per_job: Option<i32>,
    /// How long a job may wait in a queue, such as `50m`. After that the job is removed, and its tasks are placed
    /// again. The timeout doubles each time in a row that it expires on the same pool. By default there is no timeout:
    /// tasks leave a queued job when another job could finish them sooner, and a queued job is removed only if later
    /// jobs overtake it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_timeout: Option<Duration>,
    /// If true, a task that is running late may get a second copy when no other work is left. The first copy to succeed
    /// counts, and the other copy is cancelled. The default is false, because tasks may have side effects.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duplicate_stragglers: Option<bool>,
    /// If true, an attempt on a pool or a node that has proved slow is ended and started again elsewhere, when the Sweep
    /// would end sooner for it. The two attempts never run at once, and the move uses no retry. The default is true,
    /// unless the task's `retries` is 0 or the Sweep has `search.stopEarly`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub move_slow_tasks: Option<bool>,
    /// When the Sweep should have ended: a time with its zone, such as `2027-03-05T17:00:00+01:00`, or a duration from the
    /// Sweep's start, such as `6h`. With a deadline, the Sweep uses the pools that have no `price` first, and pays for
    /// only as much as ends it in time. A Sweep that misses its deadline goes on.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 64))]
    pub deadline: Option<String>,
    /// The most that the Sweep may spend in all, in the unit of the pools' `price`. When that is used up, the Sweep goes
    /// on with the free pools, or waits for the budget to be raised. In that case `sweepgrid run` stops.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1e12))]
    pub budget: Option<f64>,
    /// If true, which is the default, a task of a workflow starts as soon as its own inputs exist. If false, the task
    /// waits until the earlier steps have ended completely.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pipelining: Option<bool>,
}

/// What sweepgrid aims for when it divides the tasks among pools. `FinishSoonest`, the default, makes the last task end
/// as early as possible. `MeanOverhead` keeps the mean wait of a job low, and considers only `perJob` and `base` of
/// each pool's model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Objective {
    /// Minimises the time until the last result.
    #[default]
    FinishSoonest,
    /// Minimises the mean overhead of a job.
    MeanOverhead,
}

impl SweepSpec {
    /// Whether a stored success counts whatever setup it ran with.
    pub fn reuses_any_setup(&self) -> bool {
        self.reuse == Some(Reuse::AnySetup)
    }
}

/// Decides which stored successes the Sweep reuses, so that their tasks need not run again. With `SameSetup`, the
/// default, a success is reused only if its pool still has the `setup`, `env` and default image that the task ran with.
/// With `AnySetup`, every stored success is reused.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reuse {
    /// A success is reused only if the setup of its pool has not changed.
    SameSetup,
    /// A success is reused whatever setup it ran with.
    AnySetup,
}

/// What happens to the stored results when the Sweep is deleted. `KeepResults`, the default, keeps them for a later
/// Sweep of the same name. `DeleteResults` removes them, with the logs. The Sweep's jobs are cancelled in both cases.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum OnDelete {
    /// The results stay in the store, and a later Sweep of the same name reuses them.
    KeepResults,
    /// The results and the logs are removed from the store.
    DeleteResults,
}
