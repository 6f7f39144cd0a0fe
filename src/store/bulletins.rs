//! The last word of a Sweep's `run`.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, Shelf};
use crate::names::SweepName;

impl Shelf {
    pub async fn put_bulletin(&self, sweep: &SweepName, bulletin: &impl Serialize) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "progress"]), bulletin).await
    }

    pub async fn delete_bulletin(&self, sweep: &SweepName) -> Result<(), Error> {
        self.objects.delete(&self.path(&["sweeps", sweep, "progress"])).await
    }

    pub async fn bulletin<T: DeserializeOwned>(&self, sweep: &SweepName) -> Result<Option<T>, Error> {
        self.objects.get(&self.path(&["sweeps", sweep, "progress"])).await
    }
}
