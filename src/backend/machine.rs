//! Machines with no scheduler: this one, or hosts over ssh. The runner starts the jobs, and says which are alive.

use std::collections::HashMap;
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobFacts;
use super::scheduler::{Answer, Argv, Scheduler, State, walltime_text};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::BackendPoolSpec;
use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams, SchedulerState};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::space::Invalid;
use crate::time::Span;
use crate::wire::call::Ran;

pub struct Machine {
    remote: bool,
}

pub const LOCAL: Machine = Machine { remote: false };
pub const HOSTS: Machine = Machine { remote: true };

/// Those of each machine.
pub fn gpus(spec: &BackendPoolSpec) -> u32 {
    let limits = spec.limits.clone().unwrap_or_default();
    limits.gpu.filter(|_| spec.local.is_some()).or(limits.gpu_per_job).map_or(0, i32::unsigned_abs)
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
            guessed_delay: Line { per_job: 0.0, base: if self.remote { 0.5 } else { 0.05 } },
        }
    }

    fn refuses_workers(&self) -> Option<&'static str> {
        (!self.remote).then_some("is the operator's own machine")
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        params.gpu_per_machine = gpus(spec);
        (params.machines, params.cpu_per_machine) = match (&spec.hosts, &spec.ssh) {
            (None, None) => (1, params.cpu),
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
            (Some(hosts), _) => (hosts.names.as_ref().map_or(0, Vec::len) as u32, params.cpu_per_job),
        };
        Ok(())
    }

    fn connect(&'static self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, way)?))
    }
}

impl Scheduler for Machine {
    fn job_facts(&self, intent: &Intent) -> JobFacts {
        JobFacts { number: "$1".into(), walltime: walltime_text(intent), node: "$(uname -n)" }
    }

    fn submit(&self, paths: &Paths, Bundle { intent, .. }: &Bundle<'_>) -> Argv {
        vec![paths.helper.clone(), "launch".into(), paths.shard(&intent.shard), intent.packs.len().to_string()]
    }

    fn read_answer(&self, intent: &Intent, ran: &Ran) -> Answer {
        if ran.code == Some(0) { Answer::Accepted(ids(intent)) } else { Answer::Unclear }
    }

    fn find(&self, paths: &Paths, intent: &Intent, _: &str) -> Argv {
        self.query(paths, &ids(intent))
    }

    /// A job that was never started reads as one that has ended.
    fn read_found(&self, intent: &Intent, _: &str) -> Result<Vec<Option<JobId>>, String> {
        Ok(ids(intent).into_iter().map(Some).collect())
    }

    fn query(&self, paths: &Paths, ids: &[JobId]) -> Argv {
        command(paths, "states", ids)
    }

    fn read_states(&self, ids: &[JobId], stdout: &str) -> Result<HashMap<JobId, State>, String> {
        let state = |word| if word == "ended" { SchedulerState::Ended } else { SchedulerState::Alive }.into();
        Ok(ids.iter().cloned().zip(stdout.lines().map(state)).collect())
    }

    fn cancel(&self, paths: &Paths, ids: &[JobId]) -> Argv {
        command(paths, "terminate", ids)
    }
}
