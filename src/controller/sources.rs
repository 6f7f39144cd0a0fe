//! Reads the ConfigMaps and Secrets that Sweeps name, and only those.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;
use kube::core::PartialObjectMeta;

use super::cache::Cluster;
use super::writer::Writer;
use crate::api::Kind;
use crate::api::{SweepSpec, TASK_ENV_LABEL};
use crate::dispatch::Referenced;
use crate::remote::SecretData;
use crate::space::{config_data, config_map_refs, secret_uses, steps};

/// The objects of one kind, each with the cached version that made us read it.
#[derive(Default)]
struct Read<T> {
    versions: BTreeMap<String, Option<String>>,
    data: BTreeMap<String, T>,
}

impl<T> Read<T> {
    /// Says whether anything has changed. `None` if an object exists, and could never be read.
    async fn refresh<K: Kind>(
        &mut self,
        writer: &mut Writer,
        mut listed: BTreeMap<String, Arc<PartialObjectMeta<K>>>,
        named: BTreeSet<String>,
        data: fn(K) -> T,
    ) -> Option<bool> {
        listed.retain(|name, _| named.contains(name));
        let before = self.versions.clone();
        self.versions.retain(|name, _| listed.contains_key(name));
        self.data.retain(|name, _| listed.contains_key(name));
        for (name, cached) in
            listed.iter().filter(|(name, cached)| before.get(*name) != Some(&cached.resource_version()))
        {
            let api = writer.api::<K>();
            if let Some(object) = writer.attempt("read what a Sweep names", name, api.get(name)).await {
                self.versions.insert(name.clone(), cached.resource_version());
                self.data.insert(name.clone(), data(object));
            }
        }
        (self.data.len() == listed.len()).then(|| self.versions != before)
    }
}

#[derive(Default)]
pub struct Sources {
    config_maps: Read<BTreeMap<String, ByteString>>,
    secrets: Read<Option<SecretData>>,
    /// By each Sweep's uid and generation.
    known: HashMap<(String, i64), Arc<Referenced>>,
}

fn secret_data(secret: Secret) -> Option<SecretData> {
    let allowed = secret.labels().get(TASK_ENV_LABEL).is_some_and(|value| value == "true");
    allowed.then(|| secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect())
}

impl Sources {
    /// Says whether all that exists has been read. Until then an optional key would look missing, which is an edit.
    pub async fn refresh(&mut self, writer: &mut Writer, cluster: &Cluster, specs: &[&SweepSpec]) -> bool {
        let namespace = writer.namespace.clone();
        let named = specs.iter().flat_map(|spec| config_map_refs(spec)).map(|used| used.name).collect();
        let config_maps = self
            .config_maps
            .refresh::<ConfigMap>(writer, cluster.config_maps.list(&namespace), named, config_data)
            .await;
        let named = specs
            .iter()
            .flat_map(|spec| steps(spec))
            .flat_map(|step| secret_uses(&step.task))
            .map(|used| used.from.name)
            .collect();
        let secrets = self.secrets.refresh(writer, cluster.secrets.list(&namespace), named, secret_data).await;
        if (config_maps, secrets) != (Some(false), Some(false)) || self.known.len() > 2 * specs.len() {
            self.known.clear();
        }
        config_maps.and(secrets).is_some()
    }

    pub fn referenced(&mut self, uid: String, generation: i64, spec: &SweepSpec) -> Arc<Referenced> {
        let new = || Arc::new(Referenced::new(spec, &self.config_maps.data, &self.secrets.data));
        Arc::clone(self.known.entry((uid, generation)).or_insert_with(new))
    }
}
