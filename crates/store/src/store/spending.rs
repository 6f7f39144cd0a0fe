//! Stores what each Sweep has spent.

use super::{Error, NamespaceStore};
use crate::names::SweepName;
use crate::record::Spending;

impl NamespaceStore {
    pub async fn spending(&self, sweep: &SweepName) -> Result<Option<Spending>, Error> {
        self.objects.get(&self.path(&["sweeps", sweep, "spending"])).await
    }

    pub async fn put_spending(&self, sweep: &SweepName, spending: &Spending) -> Result<(), Error> {
        self.objects.replace(&self.path(&["sweeps", sweep, "spending"]), spending).await
    }
}
