//! Watches the cluster, and keeps a copy of the objects by namespace.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use futures::StreamExt;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::core::{DeserializeGuard, PartialObjectMeta};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use tokio::sync::{mpsc, oneshot};
use tokio::task::JoinSet;

use super::writer::has_finalizer;
use crate::api::{BackendPool, Kind, Shard, Sweep, Worker};
use crate::metrics::Watches;

pub fn api<K: Kind>(client: &Client, namespace: Option<&str>) -> Api<K> {
    namespace.map_or_else(|| Api::all(client.clone()), |namespace| Api::namespaced(client.clone(), namespace))
}

/// What to watch in order to serve these namespaces: each of them, or with none, `None` for the whole cluster.
pub fn scopes(namespaces: &[String]) -> Vec<Option<String>> {
    let distinct: BTreeSet<_> = namespaces.iter().cloned().map(Some).collect();
    if distinct.is_empty() { vec![None] } else { distinct.into_iter().collect() }
}

/// The metadata of one namespace's objects of one kind, by name.
pub type Listed<K> = BTreeMap<String, Arc<PartialObjectMeta<K>>>;

type ByNamespace<K> = BTreeMap<String, BTreeMap<String, Arc<K>>>;

pub struct Cache<K>(Arc<Mutex<ByNamespace<K>>>);

/// Where the watches report.
#[derive(Clone)]
struct Changes {
    /// Receives the namespace of every object that changes.
    namespaces: mpsc::UnboundedSender<String>,
    metrics: Arc<Watches>,
}

/// Adds or replaces an object, and returns its namespace.
fn insert<K: Kind>(objects: &mut ByNamespace<K>, mut object: K) -> String {
    object.managed_fields_mut().clear();
    // This annotation is a copy of the object, and so of a Secret's data.
    object.annotations_mut().remove("kubectl.kubernetes.io/last-applied-configuration");
    let namespace = object.namespace().unwrap_or_default();
    objects.entry(namespace.clone()).or_default().insert(object.name_any(), Arc::new(object));
    namespace
}

impl<K: Kind> Cache<K> {
    fn lock(&self) -> MutexGuard<'_, ByNamespace<K>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn list(&self, namespace: &str) -> BTreeMap<String, Arc<K>> {
        self.lock().get(namespace).cloned().unwrap_or_default()
    }

    /// Stores `to`, the result of our own write to `from`, unless the watch has delivered another version meanwhile.
    pub fn record_own_write(&self, from: &K, to: K) {
        let mut objects = self.lock();
        let in_namespace = objects.get(&from.namespace().unwrap_or_default());
        let cached = in_namespace.and_then(|objects| objects.get(&from.name_any()));
        if cached.is_some_and(|cached| cached.resource_version() == from.resource_version()) {
            insert(&mut objects, to);
        }
    }

    /// Starts a watch, and returns once the first full list has arrived.
    async fn watch(api: Api<K>, changes: &Changes, tasks: &mut JoinSet<()>) -> Self {
        let objects = Arc::default();
        let (listed, first_list) = oneshot::channel();
        tasks.spawn(Self(Arc::clone(&objects)).follow(api, changes.clone(), listed));
        let _ = first_list.await;
        Self(objects)
    }

    async fn follow(self, api: Api<K>, changes: Changes, listed: oneshot::Sender<()>) {
        let mut events = watcher(api, watcher::Config::default()).default_backoff().boxed();
        // A new list is gathered here, so that the cache never holds half of one.
        let mut relisted = BTreeMap::new();
        let mut listed = Some(listed);
        while let Some(event) = events.next().await {
            let mut changed = Vec::new();
            match event {
                Err(error) => {
                    tracing::warn!(kind = %K::kind(&()), "the watch failed, and is tried again: {error}");
                    changes.metrics.errors.inc();
                }
                Ok(watcher::Event::Init) => relisted.clear(),
                Ok(watcher::Event::InitApply(object)) => {
                    insert(&mut relisted, object);
                }
                Ok(watcher::Event::InitDone) => {
                    changed.extend(relisted.keys().cloned());
                    let replaced = std::mem::replace(&mut *self.lock(), std::mem::take(&mut relisted));
                    changed.extend(replaced.into_keys());
                    if let Some(listed) = listed.take() {
                        let _ = listed.send(());
                    }
                }
                Ok(watcher::Event::Apply(object)) => changed.push(insert(&mut self.lock(), object)),
                Ok(watcher::Event::Delete(object)) => {
                    let namespace = object.namespace().unwrap_or_default();
                    if let Some(objects) = self.lock().get_mut(&namespace) {
                        objects.remove(&object.name_any());
                    }
                    changed.push(namespace);
                }
            }
            for namespace in changed {
                let _ = changes.namespaces.send(namespace);
            }
        }
    }
}

/// The cached objects of one namespace, or of all.
///
/// A Sweep or a pool that does not deserialise is kept with its error, so that it does not break the whole list. Only
/// the metadata of ConfigMaps and Secrets is cached. Their data is fetched only if a pool or a task names them.
pub struct Cluster {
    pub sweeps: Cache<DeserializeGuard<Sweep>>,
    pub pools: Cache<DeserializeGuard<BackendPool>>,
    pub shards: Cache<PartialObjectMeta<Shard>>,
    pub workers: Cache<PartialObjectMeta<Worker>>,
    pub config_maps: Cache<PartialObjectMeta<ConfigMap>>,
    pub secrets: Cache<PartialObjectMeta<Secret>>,
}

impl Cluster {
    pub async fn watch(
        client: &Client,
        scope: Option<&str>,
        changes: &mpsc::UnboundedSender<String>,
        tasks: &mut JoinSet<()>,
    ) -> Arc<Self> {
        let changes = &Changes { namespaces: changes.clone(), metrics: Watches::new() };
        Arc::new(Self {
            secrets: Cache::watch(api(client, scope), changes, tasks).await,
            config_maps: Cache::watch(api(client, scope), changes, tasks).await,
            shards: Cache::watch(api(client, scope), changes, tasks).await,
            workers: Cache::watch(api(client, scope), changes, tasks).await,
            pools: Cache::watch(api(client, scope), changes, tasks).await,
            sweeps: Cache::watch(api(client, scope), changes, tasks).await,
        })
    }

    pub fn has_our_objects(&self, namespace: &str) -> bool {
        !self.sweeps.list(namespace).is_empty()
            || !self.pools.list(namespace).is_empty()
            || !self.workers.list(namespace).is_empty()
            || self.secrets.list(namespace).values().any(|secret| has_finalizer(&**secret))
    }
}
