//! The spec of a BackendPool: a cluster or a machine to run on.

use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{
    ArcCe, BackendPoolStatus, Duration, GridEngine, Hosts, HtCondor, Kubernetes, Local, Oar, Pbs, Slurm, Workers,
};

/// Exactly one job manager, how to reach it, and how much of it to use.
#[derive(CustomResource, Debug, Clone, Default, PartialEq, Serialize, Deserialize, KubeSchema)]
#[kube(group = "sweepgrid.dev", version = "v1alpha1", kind = "BackendPool", namespaced, status = "BackendPoolStatus")]
#[kube(category = "sweepgrid", doc = "A BackendPool is a cluster or a machine that Sweeps run on.")]
#[kube(printcolumn(name = "Kind", type_ = "string", json_path = ".status.kind"))]
#[kube(printcolumn(name = "Ready", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].status"))]
#[kube(printcolumn(name = "Per-Job", type_ = "string", json_path = ".status.model.perJob"))]
#[kube(printcolumn(name = "Base", type_ = "string", json_path = ".status.model.base"))]
#[kube(printcolumn(name = "Queued", type_ = "integer", json_path = ".status.jobs.queued"))]
#[kube(printcolumn(name = "Running", type_ = "integer", json_path = ".status.jobs.running"))]
#[kube(printcolumn(name = "Workers", type_ = "integer", json_path = ".status.workers.total"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[kube(printcolumn(
    name = "Message",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Ready\")].message",
    priority = "1"
))]
#[x_kube(validation = Rule::new(
    "[has(self.oar), has(self.slurm), has(self.gridEngine), has(self.pbs), has(self.htcondor), has(self.arc), has(self.kubernetes), has(self.hosts), has(self.local)].exists_one(given, given)"
).message("give exactly one job manager: oar, slurm, gridEngine, pbs, htcondor, arc, kubernetes, hosts or local"))]
/// Says which job manager the pool has, how to reach it, and how much of it to use. Give exactly one of `oar`, `slurm`,
/// `gridEngine`, `pbs`, `htcondor`, `arc`, `kubernetes`, `hosts` and `local`.
#[x_kube(validation = Rule::new("!(has(self.local) && has(self.ssh))").message("a local pool is the operator's own machine; remove ssh"))]
#[x_kube(validation = Rule::new("!has(self.workers) || has(self.htcondor) || has(self.hosts)").message("only htcondor and hosts can take in and drain a new VM; use one of those with workers"))]
#[serde(rename_all = "camelCase")]
pub struct BackendPoolSpec {
    /// Runs the jobs on an OAR cluster. The cluster's frontend (its login node) and its compute nodes must share
    /// `workDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub oar: Option<Oar>,
    /// Runs the jobs on a Slurm cluster. The cluster's frontend (its login node) and its compute nodes must share
    /// `workDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slurm: Option<Slurm>,
    /// Runs the jobs on a Grid Engine cluster. The cluster's frontend (its login node) and its compute nodes must share
    /// `workDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grid_engine: Option<GridEngine>,
    /// Runs the jobs on a cluster with OpenPBS or PBS Professional. The cluster's frontend (its login node) and its compute
    /// nodes must share `workDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pbs: Option<Pbs>,
    /// Runs the jobs on an HTCondor pool, by submitting them at its access point. The machines need no shared
    /// filesystem.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub htcondor: Option<HtCondor>,
    /// Runs the jobs on a grid site, through the REST interface of its ARC Compute Element. No login is needed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub arc: Option<ArcCe>,
    /// Runs the jobs as pods in the operator's own Kubernetes cluster, in the namespace of this pool. The pods meet the
    /// Pod Security standard "restricted".
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kubernetes: Option<Kubernetes>,
    /// Runs the jobs over ssh on machines that have no scheduler, such as a lab's workstations.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hosts: Option<Hosts>,
    /// Runs the jobs on the operator's own machine. There are no options, so write `local: {}`. The operator must have
    /// been started with `--allow-local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub local: Option<Local>,
    /// Makes the pool start virtual machines (VMs) when it has work, and terminate them afterwards. With `htcondor` the
    /// VMs join the pool's HTCondor frontend, and with `hosts` the VMs are the hosts. Give exactly one of `ec2` and
    /// `libvirt`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub workers: Option<Workers>,
    /// The ssh login to the cluster's frontend, or to the machines of `hosts`. Host keys are always checked. Without
    /// `ssh`, the scheduler's commands run on the machine where sweepgrid runs. The operator allows that only if it was
    /// started with `--allow-local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ssh: Option<Ssh>,
    /// The directory at the site in which jobs keep their files. Give an absolute path, or a path relative to the home
    /// directory at the site. The default is `.sweepgrid`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub work_dir: Option<String>,
    /// A directory on each node's own disk, in which the tasks run, such as `/tmp` or `$(env.TMPDIR)`. A variable has
    /// the value that the job has after `setup`. By default tasks run below `workDir`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 512))]
    pub scratch: Option<String>,
    /// Shell commands that run once in each job before its tasks, such as `module load python`. The first command that
    /// fails ends the job, and the failure shows in the pool's conditions.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub setup: Option<String>,
    /// Environment variables for `setup` and for every task that runs on this pool. Nothing is substituted in their
    /// values.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 256), extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub env: Option<Vec<EnvVar>>,
    /// The words that `$SWEEP_LAUNCHER` puts before a program to start a task's ranks, such as `srun --mpi=pmix`. A shell
    /// reads them, so they may use `$SWEEP_RANKS` and `$SWEEP_HOSTFILE`. The default is the `mpiexec` of the program's
    /// MPI library.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub launcher: Option<String>,
    /// Lets the pool run tasks that have an `image`, by using Apptainer. `apptainer` or `singularity` must be on the
    /// nodes' PATH after `setup` has run. Write `apptainer: {}` if you need no options.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub apptainer: Option<Apptainer>,
    /// If true, only the Sweeps that name this pool in their `spec.pools` run on it. The default is true for a pool
    /// with `workers`, because VMs cost money, and false for other pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub explicit_only: Option<bool>,
    /// The absolute path of a `sweepgrid-runner` program that you have installed at the site, or in the image for a
    /// `kubernetes` pool. Set it when the nodes have a different CPU architecture from the operator.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 512), pattern(r"^/"))]
    pub runner_path: Option<String>,
    /// How much of the site sweepgrid may use. The limits apply to all Sweeps together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub limits: Option<Limits>,
    /// The time between two looks at the jobs, while any are queued or running. If it is set, each look asks the
    /// scheduler and reads the jobs' journals. By default a batch system is asked every 30s, and its journals are read
    /// at least as often: twice a second at the start of a Sweep, and more rarely while nothing changes. Other
    /// pools are looked at more often.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub poll_interval: Option<Duration>,
    /// Your own figures for how long jobs wait on this pool. sweepgrid expects a wait of `perJob`·n + `base` when n of
    /// its jobs are queued or running on the pool, and uses that to divide tasks among pools.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub model: Option<ModelSpec>,
    /// What the pool costs. Each Sweep counts what it spends, and one with `placement.deadline` or `placement.budget` is
    /// placed by it. Use one currency for all pools. A pool with no price and no `workers` is free.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub price: Option<Price>,
    /// If true, the pool is paused. It takes no new work, its queued jobs are withdrawn, and its running tasks finish.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub suspend: Option<bool>,
}

impl BackendPoolSpec {
    /// The Secret with which the pool's site is reached, after the field of the spec whose `secretRef` names it.
    pub fn login_secret(&self) -> Option<(&'static str, &str)> {
        let of_ssh = self.ssh.as_ref().and_then(|ssh| Some(("ssh", &*ssh.secret_ref.as_ref()?.name)));
        of_ssh.or_else(|| Some(("arc", &*self.arc.as_ref()?.secret_ref.as_ref()?.name)))
    }
}

/// What the pool costs, for a Sweep's `placement.deadline` and `placement.budget`. Use one currency for all pools. A pool
/// with no price and no `workers` is free.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Price {
    /// The price of one CPU for one hour. A job pays for all of its CPUs from its start to its end.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1e9))]
    pub per_cpu_hour: Option<f64>,
    /// The price of one VM for one hour, in a pool with `workers`. A VM is paid for from its launch until it is gone.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1e9))]
    pub per_worker_hour: Option<f64>,
}

/// An environment variable.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct EnvVar {
    /// The name of the variable. It consists of letters, digits and underscores, and does not start with a digit.
    #[schemars(length(min = 1, max = 255), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The value of the variable, which is used exactly as written. The default is the empty string.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 65_536))]
    pub value: Option<String>,
}

/// How to run the tasks that have an `image`. `apptainer` or `singularity` must be on the nodes' PATH after `setup`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Apptainer {
    /// Directories of the site to mount in the container. Write each as `source[:target[:ro]]`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 32), inner(length(max = 1024), pattern(r"^/[^,]*$")), extend("x-kubernetes-list-type" = "atomic"))]
    pub binds: Option<Vec<String>>,
}

/// An ssh login. Host keys are always checked.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Ssh {
    /// The host name or address of the machine to log in to. Leave it out in the `spec.ssh` of a `hosts` pool, which
    /// logs in to each of its hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 253), pattern(r"^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$"))]
    pub host: Option<String>,
    /// Further frontends of the same cluster, which share its files and its queue. When `host` does not answer,
    /// sweepgrid goes on through the next of these. They have the same port, user and jump hosts.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 16), inner(length(max = 253), pattern(r"^[A-Za-z0-9_:][A-Za-z0-9_.:-]*$")), extend("x-kubernetes-list-type" = "set"))]
    pub more_hosts: Option<Vec<String>>,
    /// The port of the ssh server. The default is 22, or what your own ssh settings say.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 65535))]
    pub port: Option<i32>,
    /// The user name to log in with. It is also used on each jump host that names no user of its own.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 128), pattern(r"^[A-Za-z0-9_][A-Za-z0-9_.@-]*$"))]
    pub user: Option<String>,
    /// The hosts that ssh passes through on its way, in order, as with `ssh -J`. Write each as `[user@]host[:port]`.
    /// The Secret in `secretRef` is used for the jump hosts too.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 8), extend("x-kubernetes-list-type" = "atomic"))]
    #[schemars(inner(
        length(max = 400),
        pattern(r"^([A-Za-z0-9_][A-Za-z0-9_.-]*@)?([A-Za-z0-9_][A-Za-z0-9_.-]*|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?$")
    ))]
    pub jump_hosts: Option<Vec<String>>,
    /// The Secret, in the pool's namespace, that holds the login. It has the keys `ssh-privatekey` (a private key with
    /// no passphrase), `known_hosts` and optionally `ssh-certificate`. Without `secretRef`, sweepgrid uses the ssh
    /// settings, agent and ControlMaster of the user that it runs as. That suits `sweepgrid run`, which can also ask
    /// for a one-time code or a password. The operator does so only if it was started with `--allow-local`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub secret_ref: Option<SecretRef>,
}

impl Ssh {
    /// The names in `host` and `moreHosts`.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        self.host.iter().chain(self.more_hosts.iter().flatten()).map(String::as_str)
    }
}

/// A Secret in the same namespace.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SecretRef {
    /// The name of the Secret, which must be in the pool's namespace.
    #[schemars(length(max = 253), pattern(r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$"))]
    pub name: String,
}

/// The most that sweepgrid uses of a pool.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Limits {
    /// The largest number of CPUs in all of sweepgrid's queued and running jobs together. A job counts
    /// with all the CPUs that the site gives it, such as a whole node. For `local` and `hosts` the default is all CPUs of
    /// the machines. Other pools have no limit by default.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000_000))]
    pub cpu: Option<i32>,
    /// The largest number of CPUs that one job has on a node. By default a job has the CPUs of one task, except that a
    /// `local` job may have all CPUs of the machine, and a job on `workers` has a VM's CPUs divided by `jobsPerWorker`.
    /// For `hosts`, this is the number of CPUs to use on each host, and the default is all of them. Where a site gives
    /// each job a whole node, the job uses all of the node.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 4096))]
    pub cpu_per_job: Option<i32>,
    /// The largest number of GPUs in all of sweepgrid's queued and running jobs together. A pool offers no GPUs unless
    /// `gpu` or `gpuPerJob` is set.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 1_000_000))]
    pub gpu: Option<i32>,
    /// The largest number of GPUs that one job has on a node. By default a job has the GPUs of one task. For `hosts`,
    /// this is the number of GPUs that each host has.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub gpu_per_job: Option<i32>,
    /// The largest number of sweepgrid's jobs that may be queued or running at once. The default is 50. If `limits.cpu`
    /// is set, the default is as many jobs as that limit allows, up to 1000. Where a site gives whole nodes, the default
    /// is as many nodes as 50 tasks need. sweepgrid learns a lower limit of the site from its refusals.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 10_000))]
    pub jobs: Option<i32>,
    /// The longest walltime that a job may ask for, such as `12h`. A task that needs more time goes to another pool.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub walltime: Option<Duration>,
    /// The largest number of calls that sweepgrid makes to the scheduler in a minute. Submissions, status queries and
    /// cancellations all count.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 60_000))]
    pub calls_per_minute: Option<i32>,
}

/// A pool's delay, as given by its owner.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ModelSpec {
    /// The delay that each further queued or running job adds to the wait of a job, such as `0.74s`. It is A in the
    /// model A·n + B.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub per_job: Option<Duration>,
    /// The wait of a job when the pool has no load, such as `8s`. It is B in the model A·n + B.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub base: Option<Duration>,
    /// Whether the model follows what sweepgrid measures. `Learn`, the default, starts from `perJob` and `base`, and
    /// fits them again to the delays of sweepgrid's own jobs. `Fixed` keeps `perJob` and `base` as they are given, and
    /// requires both.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mode: Option<ModelMode>,
}

/// Whether the model follows what sweepgrid measures. `Learn`, the default, starts from `perJob` and `base`, and fits
/// them again to the delays of sweepgrid's own jobs. `Fixed` keeps `perJob` and `base` as they are given, and requires
/// both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum ModelMode {
    /// The model is fitted again after every job.
    Learn,
    /// The model keeps the figures of the spec.
    Fixed,
}
