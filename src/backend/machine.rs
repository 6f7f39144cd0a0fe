//! Runs jobs on machines with no scheduler: this one, or hosts over ssh.
//!
//! The runner takes the scheduler's part: it starts the jobs, and says which are alive. A job's id is `SHARD/NUMBER`.

use std::collections::HashMap;
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobVariables;
use super::scheduler::{Argv, JobStatus, SSH_TO_NODE, Scheduler, SubmitAnswer, walltime_text};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::BackendPoolSpec;
use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams, SchedulerState, Spanning};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::remote::quote;
use crate::space::Invalid;
use crate::time::Span;
use crate::wire::call::Ran;
use crate::wire::job_spec::NodeAccess;

pub struct Machine {
    remote: bool,
}

pub const LOCAL: Machine = Machine { remote: false };
pub const HOSTS: Machine = Machine { remote: true };

/// How many GPUs each machine has. A local pool is one machine, so all of the pool's GPUs are that machine's.
pub fn gpus_per_machine(spec: &BackendPoolSpec) -> u32 {
    let limits = spec.limits.clone().unwrap_or_default();
    let gpus = if spec.local.is_some() { limits.gpu.or(limits.gpu_per_job) } else { limits.gpu_per_job };
    gpus.map_or(0, i32::unsigned_abs)
}

fn ids(intent: &Intent) -> Vec<JobId> {
    (0..intent.packs.len()).map(|job| format!("{}/{job}", intent.shard).into()).collect()
}

fn command(paths: &Paths, verb: &str, ids: &[JobId]) -> Argv {
    [paths.helper.clone(), verb.into()].into_iter().chain(ids.iter().map(|id| paths.shard(id))).collect()
}

impl Kind for Machine {
    fn name(&self) -> &'static str {
        if self.remote { "hosts" } else { "local" }
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        if self.remote { spec.hosts.is_some() } else { spec.local.is_some() }
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            allocation: Allocation::Machines,
            journal: Journal::Live,
            files: Files::AtSite,
            needs_walltime: false,
            linger: Span::from_secs(if self.remote { 30.0 } else { 5.0 }),
            file_lag: Span::ZERO,
            shortest_poll: Span::from_secs(if self.remote { 0.5 } else { 0.1 }),
            longest_poll: Span::from_secs(if self.remote { 10.0 } else { 1.0 }),
            query_interval: Span::ZERO,
            guessed_delay: Line { per_job: 0.0, base: if self.remote { 0.5 } else { 0.05 } },
        }
    }

    fn refuses_workers(&self) -> Option<&'static str> {
        (!self.remote).then_some("is the operator's own machine")
    }

    fn refuses_more_hosts(&self) -> Option<&'static str> {
        Some("is for the frontends of a cluster; list the machines in spec.hosts.names")
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        params.gpu_per_machine = gpus_per_machine(spec);
        match (&spec.hosts, &spec.ssh) {
            (None, None) => {
                params.machines = 1;
                params.cpu_per_machine = params.cpu;
            }
            (None, Some(_)) => {
                return Err(Invalid::new("spec.ssh", "a local pool is the operator's own machine; remove ssh"));
            }
            (Some(_), Some(ssh)) if ssh.host.is_some() => {
                return Err(Invalid::new(
                    "spec.ssh.host",
                    "the machines are those of spec.hosts.names, or the workers; remove it",
                ));
            }
            (Some(_), _) if params.gpu.is_some() && params.gpu_per_job.is_none() => {
                return Err(Invalid::new("spec.limits.gpuPerJob", "is missing; say how many GPUs each host has"));
            }
            (Some(hosts), _) if hosts.names.is_some() == spec.workers.is_some() => {
                return Err(Invalid::new("spec.hosts.names", "give exactly one of this and spec.workers"));
            }
            (Some(hosts), _) => {
                params.machine_names = hosts.names.clone().unwrap_or_default();
                params.machines = params.machine_names.len() as u32;
                params.spanning = if hosts.names.is_some() { Spanning::Freely } else { Spanning::Never };
                params.cpu_per_machine = params.cpu_per_job;
            }
        }
        Ok(())
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, params)?))
    }
}

impl Scheduler for Machine {
    fn job_variables(&self, intent: &Intent) -> JobVariables {
        JobVariables {
            number: "$1".into(),
            walltime: walltime_text(intent),
            node: "$(uname -n)",
            cpus: "",
            started: String::new(),
        }
    }

    /// The first machine logs in to the others by itself, with the user's own keys there.
    fn node_access(&self, Bundle { intent, pool, .. }: &Bundle<'_>) -> NodeAccess {
        let names: Vec<_> = intent.machines.iter().map(|name| quote(name)).collect();
        let port = pool.ssh.as_ref().and_then(|ssh| ssh.port);
        let ssh = port.map_or(SSH_TO_NODE.into(), |port| SSH_TO_NODE.replacen(' ', &format!(" -p {port} "), 1));
        NodeAccess { list: format!("echo {}", names.join(" ")), remote_shells: vec![ssh], starts_ranks: false }
    }

    fn submit_command(&self, paths: &Paths, Bundle { intent, .. }: &Bundle<'_>) -> Argv {
        vec![paths.helper.clone(), "launch".into(), paths.shard(&intent.shard), intent.packs.len().to_string()]
    }

    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer {
        if ran.code == Some(0) { SubmitAnswer::Accepted(ids(intent)) } else { SubmitAnswer::Unclear }
    }

    fn find_command(&self, paths: &Paths, intent: &Intent, _: &str) -> Argv {
        self.status_command(paths, &ids(intent))
    }

    /// Every job counts as found. A job that was never started is then polled as one that has ended.
    fn parse_found(&self, intent: &Intent, _: &str) -> Result<Vec<Option<JobId>>, String> {
        Ok(ids(intent).into_iter().map(Some).collect())
    }

    fn status_command(&self, paths: &Paths, ids: &[JobId]) -> Argv {
        command(paths, "states", ids)
    }

    fn parse_states(&self, ids: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        let state = |word| if word == "ended" { SchedulerState::Ended } else { SchedulerState::Alive }.into();
        Ok(ids.iter().cloned().zip(stdout.lines().map(state)).collect())
    }

    fn cancel_command(&self, paths: &Paths, ids: &[JobId]) -> Argv {
        command(paths, "terminate", ids)
    }
}
