//! Indexed Jobs in the operator's own cluster. A job is one index, and its id is `SHARD/INDEX`.

mod manifest;
mod pods;
mod relay;
mod shard;
mod site;

use std::net::IpAddr;
use std::sync::Arc;

pub use relay::Relay;

use super::{ConnectParams, JobManager, Kind};
use crate::api::BackendPoolSpec;
use crate::engine::{Allocation, Capabilities, Files, Images, Journal, PoolParams};
use crate::fault::{Fault, FaultKind};
use crate::model::Line;
use crate::space::Invalid;
use crate::time::Span;

/// Where the operator serves the runner, and the questions of a shard's pods.
pub const RUNNER_PATH: &str = "/v1/runner";

pub fn shard_path(namespace: &str, shard: &str) -> String {
    format!("/v1/namespaces/{namespace}/shards/{shard}")
}

pub struct Kubernetes;

fn is_only_ours(url: &str) -> bool {
    let host = url
        .parse::<axum::http::Uri>()
        .ok()
        .and_then(|url| url.host().map(|host| host.trim_matches(['[', ']']).to_string()));
    host.is_none_or(|host| {
        host == "localhost" || host.parse::<IpAddr>().is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
    })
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
            return Err(Invalid::new(format!("spec.{field}"), "means nothing to pods; remove it"));
        }
        let own = spec.kubernetes.clone().unwrap_or_default();
        let ours = |path: &str| format!("{path}/").starts_with(&format!("{}/", manifest::WORK_DIR));
        if let Some(place) = own.claims.iter().flatten().position(|claim| ours(&claim.mount_path)) {
            return Err(Invalid::new(
                format!("spec.kubernetes.claims[{place}].mountPath"),
                "is where the runner works; choose another",
            ));
        }
        params.images = Images::Required { has_default: own.image.is_some() };
        Ok(())
    }

    fn connect(&'static self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        let refuse = |why: String| Err(Fault::new(FaultKind::SchedulerFailed, why));
        match way.relay {
            None => refuse(
                "pods report to the operator, so only it can use a kubernetes pool; apply the files to its cluster"
                    .into(),
            ),
            Some(relay) if is_only_ours(&relay.url) => refuse(format!(
                "pods cannot reach the operator at {}; start it with --listen and --advertise on an address that they can",
                relay.url
            )),
            Some(relay) => Ok(Arc::new(site::Site::new(relay, way))),
        }
    }
}
