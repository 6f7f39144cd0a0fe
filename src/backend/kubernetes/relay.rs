//! Stands in for the files of a shared directory, for runners in pods.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::ListParams;
use tokio::sync::Mutex;

use super::pods::eviction;
use super::shard::{Job, Shard};
use crate::names::ShardName;
use crate::store::{Error, Holder, Store};
use crate::wire::relay::{Answer, Kept, Question};

/// A runner that is being ended has little time, and its journal matters more than the reason.
const LAST_LOOK: Duration = Duration::from_secs(3);

pub struct Relay {
    pub(super) client: kube::Client,
    /// By which pods reach the operator.
    pub(super) url: String,
    /// It has a shell and `wget`, with which a pod fetches the runner.
    pub(super) helper_image: String,
    store: Store,
    shards: Mutex<HashMap<(String, ShardName), Arc<Shard>>>,
}

impl Relay {
    pub fn new(client: kube::Client, url: String, helper_image: String, store: Store) -> Self {
        Self { client, url, helper_image, store, shards: Mutex::default() }
    }

    /// It follows from the store's secret, so it is the same after a restart and is kept nowhere.
    pub(super) fn token(&self, namespace: &str, shard: &str) -> blake3::Hash {
        let key = blake3::derive_key("sweepgrid shard token 1", self.store.secret.as_bytes());
        blake3::keyed_hash(&key, format!("{namespace}/{shard}").as_bytes())
    }

    pub fn admits(&self, namespace: &str, shard: &str, token: &[u8]) -> bool {
        blake3::Hash::from_hex(token).is_ok_and(|token| token == self.token(namespace, shard))
    }

    pub(super) async fn shard(&self, namespace: &str, name: &ShardName) -> Result<Option<Arc<Shard>>, Error> {
        let (mut shards, key) = (self.shards.lock().await, (namespace.to_string(), name.clone()));
        if !shards.contains_key(&key) {
            let loaded = Shard::load(self.store.namespace(namespace), name).await?;
            shards.extend(loaded.map(|shard| (key.clone(), Arc::new(shard))));
        }
        Ok(shards.get(&key).cloned())
    }

    pub(super) async fn forget(&self, namespace: &str, name: &ShardName) -> Result<(), Error> {
        let mut shards = self.shards.lock().await;
        for job in shards.remove(&(namespace.to_string(), name.clone())).iter().flat_map(|shard| &shard.jobs) {
            job.lock().await.holder = Holder::Revoked;
        }
        self.store.namespace(namespace).delete_relay(name).await
    }

    /// An evicted pod can be gone before the next poll, and its reason with it. It is there while its runner waits for us.
    async fn note_eviction(&self, namespace: &str, job: &Mutex<Job>) {
        let Holder::Pod { name, .. } = job.lock().await.holder.clone() else { return };
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        if let Ok(Ok(listed)) = tokio::time::timeout(LAST_LOOK, pods.list(&named)).await {
            job.lock().await.eviction = listed.iter().find_map(eviction);
        }
    }

    /// For a runner that [`Self::admits`] has let in.
    pub async fn answer(
        &self,
        namespace: &str,
        shard: &ShardName,
        job: u32,
        question: Question,
    ) -> Result<Answer, Error> {
        match self.shard(namespace, shard).await?.filter(|shard| (job as usize) < shard.jobs.len()) {
            Some(shard) => {
                if matches!(question, Question::Keep { what: Kept::Journal, offset: 0, .. }) {
                    self.note_eviction(namespace, &shard.jobs[job as usize]).await;
                }
                shard.answer(job, question).await
            }
            None => Ok(Answer::Gone),
        }
    }
}
