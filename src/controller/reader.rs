//! Fetches Secrets and ConfigMaps, and fetches each again only when its version changes.
//!
//! The watches hold only the metadata of these kinds, so that the operator never has the data of an object that no pool
//! or Sweep names. Each user of a reader decides which objects are wanted, and what is kept of them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;

use super::cache::Listed;
use super::writer::Writer;
use crate::api::Kind;
use crate::remote::SecretData;

pub fn secret_data(secret: Secret) -> SecretData {
    secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect()
}

/// Keeps a value for each object of one kind that has been fetched, by the object's name.
pub struct Reader<T> {
    /// Completes "cannot ..." in the log when a fetch fails.
    action: &'static str,
    /// The version that the watch showed when each object was fetched. The fetched object itself may be newer.
    versions: BTreeMap<String, Option<String>>,
    values: BTreeMap<String, T>,
}

impl<T> Reader<T> {
    pub fn new(action: &'static str) -> Self {
        Self { action, versions: BTreeMap::new(), values: BTreeMap::new() }
    }

    pub fn values(&self) -> &BTreeMap<String, T> {
        &self.values
    }

    /// Forgets every object that is not in `wanted`. Returns whether any was forgotten.
    pub fn keep_only<K>(&mut self, wanted: &Listed<K>) -> bool {
        let count_before = self.values.len();
        self.versions.retain(|name, _| wanted.contains_key(name));
        self.values.retain(|name, _| wanted.contains_key(name));
        self.values.len() < count_before
    }

    /// Fetches an object, unless a value is kept for the version that the watch shows. Also returns `None` if the fetch
    /// fails, in which case the old value stays and a later pass tries again.
    pub async fn fetch_if_changed<K: Kind>(&self, writer: &mut Writer, listed: &PartialObjectMeta<K>) -> Option<K> {
        let name = listed.name_any();
        if self.versions.get(&name) == Some(&listed.resource_version()) {
            return None;
        }
        let api = writer.api::<K>();
        writer.attempt(self.action, &name, api.get(&name)).await
    }

    /// Keeps `value` until the watch shows another version than `listed`.
    pub fn insert<K: Kind>(&mut self, listed: &PartialObjectMeta<K>, value: T) {
        self.versions.insert(listed.name_any(), listed.resource_version());
        self.values.insert(listed.name_any(), value);
    }

    pub fn remove(&mut self, name: &str) {
        self.versions.remove(name);
        self.values.remove(name);
    }
}
