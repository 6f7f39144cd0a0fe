//! Checks a pool's `workers`, and derives from it how they are scaled.

use serde_json::json;

use super::Kind;
use super::settings::digest;
use crate::api::{BackendPoolSpec, WorkerPolicy, Workers};
use crate::cloud::{self, Allowed};
use crate::engine::{PoolParams, Scaling, ScalingRule};
use crate::space::{Invalid, seconds};
use crate::time::Span;

const IDLE_TIMEOUT: Span = Span::from_secs(1200.0);
const BOOT_TIMEOUT: Span = Span::from_secs(600.0);
/// The CPUs of a worker whose size the spec does not give. Too small a guess would start a large VM for each task.
const GUESSED_CPUS: u32 = 16;

fn scaling_rule(workers: &Workers) -> Result<ScalingRule, Invalid> {
    let rule = ScalingRule {
        policy: workers.policy.unwrap_or_default(),
        min: workers.min.map_or(0, i32::unsigned_abs),
        max: workers.max.unsigned_abs(),
        jobs_per_worker: workers.jobs_per_worker.map_or(1, i32::unsigned_abs),
        idle_timeout: seconds("spec.workers.idleTimeout", workers.idle_timeout.as_ref(), 1.0)?
            .map_or(IDLE_TIMEOUT, Span::from_secs),
    };
    if rule.min > rule.max {
        return Err(Invalid::new("spec.workers.min", format!("is more than max, which is {}", rule.max)));
    }
    if rule.policy == WorkerPolicy::WorkerPerJob && rule.jobs_per_worker > 1 {
        let problem = "with WorkerPerJob a VM has one job; remove it, or choose another policy";
        return Err(Invalid::new("spec.workers.jobsPerWorker", problem));
    }
    Ok(rule)
}

/// Checks a pool's `workers`, and sets `params.workers`. The id of the cloud is left empty, for the caller who knows
/// the installation to fill in.
pub fn check(
    kind: &dyn Kind,
    spec: &BackendPoolSpec,
    allowed: Allowed,
    params: &mut PoolParams,
) -> Result<(), Invalid> {
    let Some(workers) = &spec.workers else { return Ok(()) };
    if let Some(why) = kind.refuses_workers() {
        return Err(Invalid::new("spec.workers", format!("spec.{} {why}; use htcondor or hosts", kind.name())));
    }
    let provider = cloud::kind(workers)?;
    provider.check(workers, allowed)?;
    let rule = scaling_rule(workers)?;
    // With `hosts` we log in to each worker. Otherwise the workers join a scheduler.
    let is_hosts = spec.hosts.is_some();
    let worker_login = if is_hosts { spec.ssh.as_ref() } else { None };
    if is_hosts && worker_login.is_none_or(|ssh| ssh.secret_ref.is_none()) {
        return Err(Invalid::new(
            "spec.ssh.secretRef",
            "is missing; name a Secret with the key that the workers accept",
        ));
    }
    if !is_hosts && let Some(field) = provider.ssh_only_field(workers) {
        return Err(Invalid::new(field, "applies only to a hosts pool, which reaches its workers over ssh; remove it"));
    }
    if params.gpu.is_some() && params.gpu_per_job.is_none() {
        return Err(Invalid::new("spec.limits.gpuPerJob", "is missing; say how many GPUs a job on a worker may have"));
    }

    // For `hosts`, the limits of a job are those of a whole machine.
    let jobs_per_machine = if is_hosts { 1 } else { rule.jobs_per_worker };
    let cpus_for_jobs = params.cpu_per_job.map(|cpus| cpus * jobs_per_machine);
    let boot_timeout = seconds("spec.workers.bootTimeout", workers.boot_timeout.as_ref(), 1.0)?;
    let scheduler_to_join = json!([kind.name(), spec.ssh.as_ref().map(|ssh| (&ssh.host, &ssh.user, ssh.port))]);
    let worker_site = worker_login.map(|ssh| (ssh, &spec.work_dir, &spec.runner_path));
    let template = json!([
        provider.template(workers),
        provider.location(workers),
        workers.user_data_secret_ref,
        scheduler_to_join,
        worker_site
    ]);
    params.workers = Some(Scaling {
        rule,
        boot_timeout: boot_timeout.map_or(BOOT_TIMEOUT, Span::from_secs),
        cloud: Default::default(),
        template_hash: digest(&template),
        cpus: provider.cpus(workers).or(cpus_for_jobs).unwrap_or(GUESSED_CPUS),
    });
    params.machines = rule.max;
    params.explicit_only = spec.explicit_only.unwrap_or(true);
    params.gpu_per_machine = params.gpu_per_job.unwrap_or(0) * jobs_per_machine;
    Ok(())
}
