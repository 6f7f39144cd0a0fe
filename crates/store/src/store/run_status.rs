//! Stores the latest status of a Sweep's `run`, for other commands to read.

use object_store::ObjectStoreExt;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, NamespaceStore};
use crate::names::SweepName;

impl NamespaceStore {
    pub async fn put_run_status(&self, sweep: &SweepName, run_status: &impl Serialize) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "progress"]), run_status).await
    }

    /// How long ago the status was written, if there is one.
    pub async fn run_status_age(&self, sweep: &SweepName) -> Result<Option<std::time::Duration>, Error> {
        match self.objects.inner.head(&self.path(&["sweeps", sweep, "progress"])).await {
            Ok(object) => Ok(Some(super::garbage::age(&object))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn delete_run_status(&self, sweep: &SweepName) -> Result<(), Error> {
        self.objects.delete(&self.path(&["sweeps", sweep, "progress"])).await
    }

    pub async fn run_status<T: DeserializeOwned>(&self, sweep: &SweepName) -> Result<Option<T>, Error> {
        self.objects.get(&self.path(&["sweeps", sweep, "progress"])).await
    }
}
