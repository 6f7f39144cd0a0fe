//! The data outside a Sweep's spec that its results depend on: ConfigMaps and uploads.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::ByteString;
use k8s_openapi::api::core::v1::ConfigMap;
use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::tables::tables;
use super::{Invalid, Reopened, Scripts, SiteData, Upload, closest, steps};
use crate::api::{KeyRef, SweepSpec, Task};

pub type ConfigMaps = BTreeMap<String, BTreeMap<String, ByteString>>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inputs {
    pub config_maps: ConfigMaps,
    pub uploads: BTreeMap<String, Arc<Upload>>,
    /// The content of each `stored` table. It is copied here because an upload's chunks are removed when the upload is
    /// replaced, and the Sweep's points must outlast that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<String, ByteString>,
    /// For each step whose command names scripts beside the manifest of a `run`, those scripts.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub scripts: BTreeMap<String, Scripts>,
    /// What was last seen of the data that `files[].site` names.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub site_data: Arc<SiteData>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub reopened: Arc<Reopened>,
    /// The indexes of the only points to run, if not all are. It is not stored, so readers see the whole Sweep.
    #[serde(skip)]
    pub only: Option<RoaringBitmap>,
    /// If true, missing ConfigMaps and uploads are ignored, which suits a command that runs no task. A missing table is
    /// still an error, because the points come from it.
    #[serde(skip)]
    pub lenient: bool,
}

/// A ConfigMap's `data` and `binaryData` in one map.
pub fn config_data(map: ConfigMap) -> BTreeMap<String, ByteString> {
    let texts = map.data.into_iter().flatten().map(|(key, text)| (key, ByteString(text.into_bytes())));
    texts.chain(map.binary_data.into_iter().flatten()).collect()
}

pub fn config_map_refs(spec: &SweepSpec) -> impl Iterator<Item = KeyRef> {
    let of_task = |Task { env, files, .. }: Task| {
        let variables = env.into_iter().flatten().filter_map(|variable| variable.value_from?.config_map_key_ref);
        variables.chain(files.into_iter().flatten().filter_map(|file| file.config_map_key_ref))
    };
    let tables = tables(&spec.parameters).into_iter().filter_map(|table| table.config_map_key_ref.clone());
    steps(spec).into_iter().map(|step| step.task).flat_map(of_task).chain(tables)
}

/// The value of a key of a ConfigMap or a Secret. Returns `None` if the key is optional and missing.
pub(super) fn look_up<'a, V>(
    field: &str,
    kind: &str,
    wanted: &KeyRef,
    object: Option<&'a BTreeMap<String, V>>,
) -> Result<Option<&'a V>, Invalid> {
    let KeyRef { name, key, optional } = wanted;
    match (object, object.and_then(|object| object.get(key))) {
        (_, value) if value.is_some() || *optional == Some(true) => Ok(value),
        (None, _) => Err(Invalid::awaited(field, format!("there is no {kind} {name:?}; create it"))),
        (Some(object), _) => {
            let hint = closest(key, object.keys().map(String::as_str));
            let hint = hint.map_or("add it".into(), |likely| format!("did you mean {likely:?}?"));
            Err(Invalid::awaited(field, format!("{kind} {name:?} has no key {key:?}; {hint}")))
        }
    }
}

impl Inputs {
    pub fn lenient() -> Self {
        Self { lenient: true, ..Self::default() }
    }

    /// Takes over what outlasts an edit from the inputs of the stored definition.
    pub fn inherit(&mut self, earlier: &Self) {
        for (step, scripts) in &mut self.scripts {
            scripts.first = earlier.scripts.get(step).map_or(scripts.first, |known| known.first);
        }
        if self.site_data.is_empty() {
            self.site_data = Arc::clone(&earlier.site_data);
        }
        for (task, attempt) in earlier.reopened.iter() {
            let last = Arc::make_mut(&mut self.reopened).entry(*task).or_default();
            *last = (*last).max(*attempt);
        }
    }

    /// Adds what a user's files give to the inputs of a stored definition.
    pub fn extend(&mut self, given: Self) {
        self.config_maps.extend(given.config_maps);
        self.uploads.extend(given.uploads);
        self.tables.extend(given.tables);
        self.scripts.extend(given.scripts);
        self.only = given.only;
    }

    pub(super) fn config(&self, field: &str, wanted: &KeyRef) -> Result<Option<&[u8]>, Invalid> {
        match look_up(field, "ConfigMap", wanted, self.config_maps.get(&wanted.name)) {
            Err(_) if self.lenient => Ok(None),
            found => Ok(found?.map(|value| value.0.as_slice())),
        }
    }
}
