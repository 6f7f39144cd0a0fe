//! Stores the clouds in which pools may have VMs, and the record of each pool's fleet.

use serde::{Deserialize, Serialize};

use super::{Error, NamespaceStore};
use crate::api::Workers;
use crate::names::{CloudId, PoolName, SweepName};
use crate::record::FleetRecord;

/// How to reach a cloud. An account is stored before any VM is launched there, and outlives an edit or deletion of
/// its pool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Account {
    pub pool: PoolName,
    pub spec: Workers,
    /// The Sweep whose `run` uses the account, or `None` if the operator does.
    pub owner: Option<SweepName>,
}

impl Account {
    /// The name under which a pool's fleet is stored. It is unambiguous, as no Kubernetes name has an underscore.
    pub fn fleet_name(pool: &PoolName, owner: Option<&SweepName>) -> String {
        match owner {
            None => pool.to_string(),
            Some(owner) if pool.len() + owner.len() < 240 => format!("{pool}_{owner}"),
            // Two long names together would be too long for a file's name.
            Some(owner) => format!("{pool}_{:.20}", blake3::hash(owner.as_bytes()).to_hex().as_str()),
        }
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

    pub async fn put_fleet(&self, name: &str, fleet: &FleetRecord) -> Result<(), Error> {
        self.objects.replace(&self.path(&["rosters", name]), fleet).await
    }
}
