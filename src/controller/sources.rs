//! Reads the ConfigMaps and Secrets that Sweeps name, and only those.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::ResourceExt;

use super::cache::{Cluster, Listed};
use super::reader::{Reader, secret_data};
use super::writer::Writer;
use crate::api::{Kind, SweepSpec, TASK_ENV_LABEL};
use crate::dispatch::Referenced;
use crate::remote::SecretData;
use crate::space::{config_data, config_map_refs, secret_uses, steps};

const READ_ACTION: &str = "read a Sweep's ConfigMap or Secret";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Refresh {
    Unchanged,
    Changed,
    /// A named object exists, and no fetch of it has succeeded yet.
    Incomplete,
}

/// Brings `reader` up to date with the listed objects that are named. `value` picks what is kept of each.
async fn refresh_named<K: Kind, T>(
    reader: &mut Reader<T>,
    writer: &mut Writer,
    mut listed: Listed<K>,
    named: BTreeSet<String>,
    value: fn(K) -> T,
) -> Refresh {
    listed.retain(|name, _| named.contains(name));
    let mut changed = reader.keep_only(&listed);
    for metadata in listed.values() {
        if let Some(object) = reader.fetch_if_changed(writer, metadata).await {
            reader.insert(metadata, value(object));
            changed = true;
        }
    }
    if reader.values().len() != listed.len() {
        Refresh::Incomplete
    } else if changed {
        Refresh::Changed
    } else {
        Refresh::Unchanged
    }
}

/// Returns `None` for a Secret without the label that lets tasks have it.
fn task_secret_data(secret: Secret) -> Option<SecretData> {
    let allowed = secret.labels().get(TASK_ENV_LABEL).is_some_and(|value| value == "true");
    allowed.then(|| secret_data(secret))
}

/// The ConfigMaps and Secrets that the Sweeps of a namespace name.
pub struct Sources {
    config_maps: Reader<BTreeMap<String, ByteString>>,
    secrets: Reader<Option<SecretData>>,
    /// What each Sweep takes from the ConfigMaps and Secrets, by the Sweep's uid and generation.
    by_sweep: HashMap<(String, i64), Arc<Referenced>>,
}

impl Default for Sources {
    fn default() -> Self {
        Self { config_maps: Reader::new(READ_ACTION), secrets: Reader::new(READ_ACTION), by_sweep: HashMap::new() }
    }
}

impl Sources {
    /// Returns whether every named object that exists has been read. Until then an optional key would look missing, and
    /// that would count as an edit of the Sweep.
    pub async fn refresh(&mut self, writer: &mut Writer, cluster: &Cluster, specs: &[&SweepSpec]) -> bool {
        let named = specs.iter().flat_map(|spec| config_map_refs(spec)).map(|used| used.name).collect();
        let listed = cluster.config_maps.list(&writer.namespace);
        let config_maps =
            refresh_named::<ConfigMap, _>(&mut self.config_maps, writer, listed, named, config_data).await;

        let all_steps = specs.iter().flat_map(|spec| steps(spec));
        let named = all_steps.flat_map(|step| secret_uses(&step.task)).map(|used| used.from.name).collect();
        let listed = cluster.secrets.list(&writer.namespace);
        let secrets = refresh_named(&mut self.secrets, writer, listed, named, task_secret_data).await;

        let has_many_old_entries = self.by_sweep.len() > 2 * specs.len();
        if config_maps != Refresh::Unchanged || secrets != Refresh::Unchanged || has_many_old_entries {
            self.by_sweep.clear();
        }
        config_maps != Refresh::Incomplete && secrets != Refresh::Incomplete
    }

    pub fn referenced(&mut self, uid: String, generation: i64, spec: &SweepSpec) -> Arc<Referenced> {
        let new = || Arc::new(Referenced::new(spec, self.config_maps.values(), self.secrets.values()));
        Arc::clone(self.by_sweep.entry((uid, generation)).or_insert_with(new))
    }
}
