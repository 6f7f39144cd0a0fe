//! Stores what a shard on Kubernetes would otherwise have in its directory at a site, since its pods share no files
//! with us.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use object_store::PutMode;
use serde::{Deserialize, Serialize};

use super::{Error, NamespaceStore};
use crate::names::{ShardName, StepId};
use crate::space::Item;

/// What is staged for a shard's pods to fetch.
#[derive(Debug, Serialize, Deserialize)]
pub struct Relayed {
    #[serde(rename = "sweep")]
    pub step: StepId,
    /// The encoded job spec. It has no Secrets in it: a pod gets those from Kubernetes.
    #[serde(rename = "brief")]
    pub job_spec: ByteString,
    pub packs: Vec<ByteString>,
    pub items: Vec<Arc<Item>>,
    /// False for a shard of format 1, whose pods know only plain HTTP.
    #[serde(default)]
    pub tls: bool,
}

/// Who has claimed a job. `Revoked` and `Pod` are final.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Holder {
    #[default]
    Nobody,
    /// Nobody has the job, and the tasks of its pack have been taken back.
    Emptied,
    /// We have taken the job back, so no pod can claim it.
    Revoked,
    Pod {
        name: String,
        /// Whether the job still had the tasks of its pack when the pod claimed it.
        loaded: bool,
    },
}

impl NamespaceStore {
    pub async fn put_relayed(&self, shard: &ShardName, relayed: &Relayed) -> Result<(), Error> {
        self.objects.create(&self.path(&["relays", shard, "staged"]), relayed).await
    }

    pub async fn relayed(&self, shard: &ShardName) -> Result<Option<Relayed>, Error> {
        self.objects.get(&self.path(&["relays", shard, "staged"])).await
    }

    pub async fn put_holder(&self, shard: &ShardName, job: u32, holder: &Holder) -> Result<(), Error> {
        self.objects.replace(&self.path(&["relays", shard, "holders", &job.to_string()]), holder).await
    }

    pub async fn holders(&self, shard: &ShardName) -> Result<BTreeMap<u32, Holder>, Error> {
        let mut holders = BTreeMap::new();
        for object in self.objects.list(&self.path(&["relays", shard, "holders"])).await? {
            let job = object.location.filename().and_then(|job| job.parse::<u32>().ok());
            let holder = self.objects.get(&object.location).await?;
            if let (Some(job), Some(holder)) = (job, holder) {
                holders.insert(job, holder);
            }
        }
        Ok(holders)
    }

    pub async fn put_journal(&self, shard: &ShardName, job: u32, offset: u64, bytes: &[u8]) -> Result<(), Error> {
        let path = self.path(&["relays", shard, "journals", &job.to_string(), &format!("{offset:012}")]);
        self.objects.put_bytes(&path, bytes, PutMode::Overwrite).await
    }

    /// As much of a job's journal as its runner has sent for keeping. A runner sends the pieces in order.
    pub async fn journal(&self, shard: &ShardName, job: u32) -> Result<Vec<u8>, Error> {
        let mut journal = Vec::new();
        for piece in self.objects.list(&self.path(&["relays", shard, "journals", &job.to_string()])).await? {
            journal.extend(self.objects.get_bytes(&piece.location).await?.unwrap_or_default());
        }
        Ok(journal)
    }

    /// Deletes a shard's relay. What was staged goes first, so that no pod can claim a job whose holder is forgotten.
    pub async fn delete_relay(&self, shard: &ShardName) -> Result<(), Error> {
        self.delete_folder(&["relays", shard]).await
    }
}
