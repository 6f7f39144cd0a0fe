//! Runs jobs as pods in the operator's own cluster.
//!
//! A shard is one Indexed Job. Each of our jobs is one index of that Job, and has the id `SHARD/INDEX`. Pods share no
//! files with us, so their runners talk to the operator's [`Relay`] over HTTPS.

mod listing;
mod manifest;
mod pods;
mod refusals;
mod relay;
mod shard;
mod site;

use std::net::IpAddr;
use std::sync::Arc;

pub use relay::Relay;

use super::{ConnectParams, JobManager, Kind, RUNNERS};
use crate::api::{self, BackendPoolSpec, Quantity};
use crate::engine::{Allocation, Capabilities, Files, Images, Journal, PoolParams};
use crate::fault::{Fault, FaultKind};
use crate::model::Line;
use crate::space::Invalid;
use crate::time::Span;

/// The path at which the operator answers the pods of a shard.
pub fn shard_path(namespace: &str, shard: &str) -> String {
    format!("/v1/namespaces/{namespace}/shards/{shard}")
}

/// The bytes that a pod needs for the runner and its own files.
const LEAST_STORAGE: f64 = (16 << 20) as f64;

pub struct Kubernetes;

/// Whether a URL cannot be reached from a pod: it has no host, or its host means "this machine".
fn is_local_only(url: &str) -> bool {
    let Ok(url) = url.parse::<axum::http::Uri>() else { return true };
    let Some(host) = url.host() else { return true };
    let host = host.trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

fn check_pod_settings(spec: &api::Kubernetes) -> Result<(), Invalid> {
    let refuse = |field: &str, why: &str| Err(Invalid::new(format!("spec.kubernetes.{field}"), why));
    if let Some(label) = spec.labels.iter().flat_map(|labels| labels.keys()).find(|key| manifest::is_reserved(key)) {
        return refuse(&format!("labels[{label:?}]"), "sweepgrid, Kueue or the Job sets this label itself; remove it");
    }
    if spec.priority_class_name.as_ref().is_some_and(|name| name.starts_with("system-")) {
        return refuse("priorityClassName", "is for Kubernetes's own pods; name a class that is meant for batch work");
    }
    match spec.ephemeral_storage.as_ref().map(Quantity::amount) {
        Some(Err(why)) => refuse("ephemeralStorage", &why),
        Some(Ok(bytes)) if bytes < LEAST_STORAGE => refuse("ephemeralStorage", "give at least 16Mi, with its unit"),
        _ => Ok(()),
    }
}

impl Kind for Kubernetes {
    fn name(&self) -> &'static str {
        "kubernetes"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.kubernetes.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            allocation: Allocation::Scheduler,
            journal: Journal::Live,
            files: Files::InStore,
            needs_walltime: false,
            linger: Span::from_secs(60.0),
            file_lag: Span::ZERO,
            shortest_poll: Span::from_secs(1.0),
            longest_poll: Span::from_secs(10.0),
            query_interval: Span::ZERO,
            guessed_delay: Line { per_job: 0.2, base: 3.0 },
        }
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        let given = [
            ("ssh", spec.ssh.is_some()),
            ("workDir", spec.work_dir.is_some()),
            ("apptainer", spec.apptainer.is_some()),
        ];
        if let Some((field, _)) = given.into_iter().find(|(_, given)| *given) {
            return Err(Invalid::new(format!("spec.{field}"), "does not apply to a kubernetes pool; remove it"));
        }
        let kubernetes = spec.kubernetes.clone().unwrap_or_default();
        let is_in_work_dir = |path: &str| format!("{path}/").starts_with(&format!("{}/", manifest::WORK_DIR));
        if let Some(index) = kubernetes.claims.iter().flatten().position(|claim| is_in_work_dir(&claim.mount_path)) {
            return Err(Invalid::new(
                format!("spec.kubernetes.claims[{index}].mountPath"),
                "is where the runner works; choose another",
            ));
        }
        if RUNNERS.is_empty() && spec.runner_path.is_none() {
            return Err(Invalid::new("spec.runnerPath", "is needed, since this build of sweepgrid carries no runner"));
        }
        check_pod_settings(&kubernetes)?;
        // Kueue admits a Job only whole, and so never admits one that has more pods than the quota holds.
        params.largest_array = kubernetes.queue_name.is_some().then_some(1);
        params.images = Images::Required { has_default: kubernetes.image.is_some() };
        Ok(())
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        let refuse = |why: String| Err(Fault::new(FaultKind::SchedulerFailed, why));
        match params.relay {
            None => refuse(
                "pods report to the operator, so only it can use a kubernetes pool; apply the files to its cluster"
                    .into(),
            ),
            Some(relay) if is_local_only(&relay.url) => refuse(format!(
                "pods cannot reach the operator at {}; start it with --listen and --advertise on an address that they can",
                relay.url
            )),
            Some(relay) => Ok(Arc::new(site::Site::new(relay, params))),
        }
    }
}
