//! Gives a dispatch loop its job managers, its providers and the time, so that a simulation can replace them.

use std::sync::Arc;
use std::time::SystemTime;

use crate::api::Workers;
use crate::backend::{self, ConnectParams, JobManager};
use crate::cloud::{self, Owner, Provider};
use crate::fault::Fault;
use crate::remote::SecretData;
use crate::time::Time;

pub trait Connector: Send + Sync {
    fn manager(&self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault>;
    fn provider(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault>;
    fn unix_time(&self) -> Time;
}

pub struct Real;

impl Connector for Real {
    fn manager(&self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        backend::manager(params)
    }

    fn provider(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
        cloud::provider(spec, owner, secret)
    }

    fn unix_time(&self) -> Time {
        Time::of(SystemTime::now())
    }
}
