//! Answers the runners in pods. For them, the relay stands in for the files of a shared directory.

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
use crate::tls::Tls;
use crate::wire::relay::{Answer, Kept, Question};

/// How long to wait for the reason of an eviction. A runner that is being ended has little time, and its journal
/// matters more than the reason.
const EVICTION_LOOKUP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Relay {
    pub client: kube::Client,
    /// The URL by which pods reach the operator.
    pub url: String,
    pub tls: Tls,
    /// The image that brings the runner into a pod.
    pub(super) helper_image: String,
    store: Store,
    /// The shards that have been loaded from the store, by namespace and name.
    shards: Mutex<HashMap<(String, ShardName), Arc<Shard>>>,
}

impl Relay {
    pub fn new(client: kube::Client, url: String, tls: Tls, helper_image: String, store: Store) -> Self {
        Self { client, url, tls, helper_image, store, shards: Mutex::default() }
    }

    /// The token with which a shard's pods call the relay. It is derived from the store's secret, so it is the same
    /// after a restart, and the store need not keep it.
    pub(super) fn token(&self, namespace: &str, shard: &str) -> blake3::Hash {
        let key = blake3::derive_key("sweepgrid shard token 1", self.store.secret.as_bytes());
        blake3::keyed_hash(&key, format!("{namespace}/{shard}").as_bytes())
    }

    /// Whether `token` is the token of this shard.
    pub fn admits(&self, namespace: &str, shard: &str, token: &[u8]) -> bool {
        blake3::Hash::from_hex(token).is_ok_and(|token| token == self.token(namespace, shard))
    }

    /// Returns a shard, which is loaded from the store on first use. `None` if the store does not have it.
    pub(super) async fn shard(&self, namespace: &str, name: &ShardName) -> Result<Option<Arc<Shard>>, Error> {
        let mut shards = self.shards.lock().await;
        let key = (namespace.to_string(), name.clone());
        if !shards.contains_key(&key)
            && let Some(shard) = Shard::load(self.store.namespace(namespace), name).await?
        {
            shards.insert(key.clone(), Arc::new(shard));
        }
        Ok(shards.get(&key).cloned())
    }

    /// Whether a shard's pods were told to use TLS, or `None` if there is no such shard.
    pub async fn uses_tls(&self, namespace: &str, name: &ShardName) -> Result<Option<bool>, Error> {
        Ok(self.shard(namespace, name).await?.map(|shard| shard.uses_tls()))
    }

    /// Whether a shard is in flight. This does not ask the store, since anyone may cause the question.
    pub async fn knows(&self, namespace: &str, name: &ShardName) -> bool {
        self.shards.lock().await.contains_key(&(namespace.to_string(), name.clone()))
    }

    pub async fn has_plain_shard(&self) -> bool {
        self.shards.lock().await.values().any(|shard| !shard.uses_tls())
    }

    pub(super) async fn forget(&self, namespace: &str, name: &ShardName) -> Result<(), Error> {
        let mut shards = self.shards.lock().await;
        if let Some(shard) = shards.remove(&(namespace.to_string(), name.clone())) {
            for job in &shard.jobs {
                job.lock().await.holder = Holder::Revoked;
            }
        }
        self.store.namespace(namespace).delete_relay(name).await
    }

    /// Records why a job's pod is being evicted, if it is. An evicted pod can be gone before the next poll, and the
    /// reason with it, but the pod is still there while its runner waits for our answer.
    async fn note_eviction(&self, namespace: &str, job: &Mutex<Job>) {
        let Holder::Pod { name, .. } = job.lock().await.holder.clone() else { return };
        let pods = Api::<Pod>::namespaced(self.client.clone(), namespace);
        let named = ListParams::default().fields(&format!("metadata.name={name}"));
        if let Ok(Ok(listed)) = tokio::time::timeout(EVICTION_LOOKUP_TIMEOUT, pods.list(&named)).await {
            job.lock().await.eviction = listed.iter().find_map(eviction);
        }
    }

    /// Answers a runner. The caller must have checked the runner's token with [`Self::admits`].
    pub async fn answer(
        &self,
        namespace: &str,
        shard: &ShardName,
        job: u32,
        question: Question,
    ) -> Result<Answer, Error> {
        let Some(shard) = self.shard(namespace, shard).await? else { return Ok(Answer::Gone) };
        let Some(relayed_job) = shard.jobs.get(job as usize) else { return Ok(Answer::Gone) };
        // A runner sends its journal for keeping when it is about to exit.
        if matches!(question, Question::Keep { what: Kept::Journal, offset: 0, .. }) {
            self.note_eviction(namespace, relayed_job).await;
        }
        shard.answer(job, question).await
    }
}
