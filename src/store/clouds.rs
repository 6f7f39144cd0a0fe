//! Where a pool may have VMs, and which.

use serde::{Deserialize, Serialize};

use super::{Error, NamespaceStore};
use crate::api::Workers;
use crate::names::{CloudId, PoolName, SweepName};
use crate::record::FleetRecord;

/// The way to a cloud. It is stored before a VM is asked for there, and outlives an edit or deletion of its pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub pool: PoolName,
    pub spec: Workers,
    /// The Sweep whose `run` uses it. None for the operator's.
    pub owner: Option<SweepName>,
}

impl Account {
    /// The name of a pool's roster. No object's name has an underscore.
    pub fn roster(pool: &PoolName, owner: Option<&SweepName>) -> String {
        // Two long names together would be too much for a file's.
        let long = |owner: &SweepName| format!("{pool}_{:.20}", blake3::hash(owner.as_bytes()).to_hex().as_str());
        owner.map_or(pool.to_string(), |owner| {
            if pool.len() + owner.len() < 240 { format!("{pool}_{owner}") } else { long(owner) }
        })
    }
}

impl NamespaceStore {
    pub async fn fleet_record(&self, name: &str) -> Result<Option<FleetRecord>, Error> {
        self.objects.get(&self.path(&["rosters", name])).await
    }

    pub async fn put_cloud(&self, cloud: &CloudId, account: &Account) -> Result<(), Error> {
        self.objects.replace(&self.path(&["clouds", cloud]), account).await
    }

    pub async fn delete_cloud(&self, cloud: &CloudId) -> Result<(), Error> {
        self.objects.delete(&self.path(&["clouds", cloud])).await
    }

    pub async fn put_fleet(&self, name: &str, roster: &FleetRecord) -> Result<(), Error> {
        self.objects.replace(&self.path(&["rosters", name]), roster).await
    }
}
