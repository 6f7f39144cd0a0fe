//! Runs jobs on an ARC CE, through its REST interface.
//!
//! Each shard is one job, and the job's session directory has the shard's files. No job starts before its script has been
//! uploaded, and that is uploaded last. So a submission that breaks off earlier leaves nothing that can run.
//!
//! Many sites show a session directory while its job runs, and others only afterwards. The engine assumes the latter until
//! it has seen a journal grow.

mod client;
mod description;
mod polling;
mod site;
mod token;

use std::sync::Arc;

use super::scheduler::QUERY_INTERVAL;
use super::{ConnectParams, JobManager, Kind};
use crate::api::BackendPoolSpec;
use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams};
use crate::fault::Fault;
use crate::model::Line;
use crate::space::Invalid;
use crate::store::Service;
use crate::time::Span;

pub struct ArcCe;

impl Kind for ArcCe {
    fn name(&self) -> &'static str {
        "arc"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.arc.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            allocation: Allocation::Scheduler,
            journal: Journal::AtExit { lease: Span::from_secs(120.0) },
            files: Files::WithJob,
            needs_walltime: true,
            linger: Span::ZERO,
            file_lag: Span::from_secs(20.0),
            shortest_poll: Span::from_secs(2.0),
            longest_poll: Span::from_secs(30.0),
            query_interval: QUERY_INTERVAL,
            guessed_delay: Line { per_job: 0.5, base: 20.0 },
        }
    }

    fn service(&self, spec: &BackendPoolSpec) -> Option<Service> {
        let options = spec.arc.clone()?;
        Some(Service {
            url: client::rest_url(&options.url).map_or(options.url, String::from),
            secret: options.secret_ref.map(|secret| secret.name),
            token_file: options.token_file,
            ca: options.ca,
        })
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        for (field, is_given) in [("ssh", spec.ssh.is_some()), ("workDir", spec.work_dir.is_some())] {
            if is_given {
                return Err(Invalid::new(format!("spec.{field}"), "does not apply to an arc pool; remove it"));
            }
        }
        let options = spec.arc.clone().unwrap_or_default();
        client::rest_url(&options.url).map_err(|problem| Invalid::new("spec.arc.url", problem))?;
        client::certificates(options.ca.as_deref()).map_err(|problem| Invalid::new("spec.arc.ca", problem))?;
        if options.secret_ref.is_some() == options.token_file.is_some() {
            return Err(Invalid::new("spec.arc", "give exactly one of secretRef and tokenFile, for the token"));
        }
        description::check(&options)?;
        if params.gpu.or(params.gpu_per_job).is_some() && options.extra_attributes.is_none() {
            let problem =
                "is missing, and spec.limits offers GPUs; name the runtime environment by which the site gives them";
            return Err(Invalid::new("spec.arc.extraAttributes", problem));
        }
        params.largest_array = Some(1);
        params.linger_if_followed = Some(Span::from_secs(90.0));
        Ok(())
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(site::Site::new(params)?))
    }
}
