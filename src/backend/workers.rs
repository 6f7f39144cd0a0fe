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
/// Of a worker whose size nothing tells. Too small a guess would start a large VM for each task.
const GUESSED_CPUS: u32 = 16;

fn rule(workers: &Workers) -> Result<ScalingRule, Invalid> {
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
    } else if rule.policy == WorkerPolicy::WorkerPerJob && rule.jobs_per_worker > 1 {
        let problem = "with WorkerPerJob a VM has one job; remove it, or choose another policy";
        return Err(Invalid::new("spec.workers.jobsPerWorker", problem));
    }
    Ok(rule)
}

/// The scaling's cloud is left for whoever knows the installation.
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
    let (rule, dialled) = (rule(workers)?, spec.ssh.as_ref().filter(|_| spec.hosts.is_some()));
    if spec.hosts.is_some() && dialled.is_none_or(|ssh| ssh.secret_ref.is_none()) {
        return Err(Invalid::new(
            "spec.ssh.secretRef",
            "is missing; name a Secret with the key that the workers accept",
        ));
    } else if let Some(field) = provider.dialling_field(workers).filter(|_| spec.hosts.is_none()) {
        return Err(Invalid::new(field, "only hosts are dialled; remove it"));
    } else if params.gpu.is_some() && params.gpu_per_job.is_none() {
        return Err(Invalid::new("spec.limits.gpuPerJob", "is missing; say how many GPUs a job on a worker may have"));
    }
    let per_job = params.cpu_per_job.map(|cpus| cpus * if spec.hosts.is_some() { 1 } else { rule.jobs_per_worker });
    let joins = json!([kind.name(), spec.ssh.as_ref().map(|ssh| (&ssh.host, &ssh.user, ssh.port))]);
    let site = dialled.map(|ssh| (ssh, &spec.work_dir, &spec.runner_path));
    params.workers = Some(Scaling {
        rule,
        boot_timeout: seconds("spec.workers.bootTimeout", workers.boot_timeout.as_ref(), 1.0)?
            .map_or(BOOT_TIMEOUT, Span::from_secs),
        cloud: Default::default(),
        template_hash: digest(&json!([
            provider.make(workers),
            provider.place(workers),
            workers.user_data_secret_ref,
            joins,
            site
        ])),
        cpus: provider.cpus(workers).or(per_job).unwrap_or(GUESSED_CPUS),
    });
    (params.machines, params.explicit_only) = (rule.max, spec.explicit_only.unwrap_or(true));
    params.gpu_per_machine =
        params.gpu_per_job.unwrap_or(0) * if spec.hosts.is_some() { 1 } else { rule.jobs_per_worker };
    Ok(())
}
