//! All that a loop takes from the world but the store, so that a simulation can stand in for it.

use std::sync::Arc;
use std::time::SystemTime;

use crate::api::Workers;
use crate::backend::{self, ConnectParams, JobManager};
use crate::cloud::{self, Owner, Provider};
use crate::fault::Fault;
use crate::remote::SecretData;
use crate::time::Time;

pub trait Connector: Send + Sync {
    fn manager(&self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault>;
    fn provider(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault>;
    fn unix_time(&self) -> Time;
}

pub struct Real;

impl Connector for Real {
    fn manager(&self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        backend::manager(way)
    }

    fn provider(&self, spec: &Workers, owner: Owner, secret: Option<&SecretData>) -> Result<Arc<dyn Provider>, Fault> {
        cloud::provider(spec, owner, secret)
    }

    fn unix_time(&self) -> Time {
        Time::of(SystemTime::now())
    }
}
