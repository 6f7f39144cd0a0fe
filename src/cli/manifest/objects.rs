//! Reads the objects in files, and checks each as kubectl and the API server would.

use std::path::{Path, PathBuf};

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{Resource, ResourceExt};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::schema;
use super::yaml::{self, Document};
use crate::api::{BackendPool, Sweep};
use crate::cli::{BadInput, input};
use crate::sim::{WORLD_VERSION, World};
use crate::space::{Invalid, StepGraph};

/// Several times what the API server takes for one object.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Objects {
    pub sweeps: Vec<Sweep>,
    pub pools: Vec<BackendPool>,
    pub secrets: Vec<Secret>,
    pub config_maps: Vec<ConfigMap>,
    pub world: Option<World>,
    /// Why some of the Sweeps cannot be run, each by its name.
    pub refusals: Vec<(String, String)>,
}

fn files_in(path: &Path) -> std::io::Result<Vec<PathBuf>> {
    if !path.is_dir() {
        return Ok(vec![path.into()]);
    }
    let mut files = path.read_dir()?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.retain(|file| {
        file.extension().is_some_and(|extension| ["yaml", "yml", "json"].iter().any(|known| extension == *known))
    });
    files.sort();
    Ok(files)
}

/// Reads what the API server never sees, and names the field that is wrong.
pub fn own_format<T: DeserializeOwned>(prefix: &str, value: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        Invalid::new(format!("{prefix}.{}", error.path()).trim_matches('.'), error.inner().to_string())
    })
}

/// The one document of a YAML file.
#[cfg(feature = "bench")]
pub fn document(path: &Path) -> Result<Value, String> {
    let bytes = input::read(path, MOST_BYTES).map_err(|error| error.to_string())?;
    Ok(yaml::documents(&bytes)?.pop().ok_or("is empty")?.value)
}

fn typed<K: DeserializeOwned>(mut object: Value, doubt: Option<&Invalid>) -> Result<K, Invalid> {
    doubt.cloned().map_or_else(|| schema::check(&mut object), Err)?;
    serde_json::from_value(object).map_err(|error| Invalid::new("metadata", error.to_string()))
}

fn unique<'a, K: Resource + 'a>(known: impl IntoIterator<Item = &'a K>, new: &K) -> Result<(), Invalid> {
    if known.into_iter().any(|known| (known.name_any(), known.namespace()) == (new.name_any(), new.namespace())) {
        return Err(Invalid::new("metadata.name", "is given twice; remove or rename one"));
    }
    Ok(())
}

impl Objects {
    pub fn read(paths: &[PathBuf]) -> Result<Self, BadInput> {
        let objects = Self::read_with_refusals(paths)?;
        match objects.refusals.first() {
            Some((_, refusal)) => Err(BadInput(refusal.clone())),
            None => Ok(objects),
        }
    }

    /// A Sweep that fits its schema is kept even if it cannot be run.
    pub fn read_with_refusals(paths: &[PathBuf]) -> Result<Self, BadInput> {
        let mut objects = Self::default();
        for given in paths {
            for path in files_in(given).map_err(|error| BadInput(format!("{}: {error}", given.display())))? {
                objects.add_file(&path).map_err(|problem| BadInput(format!("{}: {problem}", path.display())))?;
            }
        }
        Ok(objects)
    }

    /// Kinds that are not ours are passed over, so that a whole folder of manifests can be given.
    fn add(&mut self, mut object: Value, file: &Path, document: &Document) -> Result<(), String> {
        let doubt = document.doubt.as_ref();
        let text = |value: &Value| value.as_str().map(String::from);
        let (Some(kind), Some(version)) = (text(&object["kind"]), text(&object["apiVersion"])) else {
            return Err("a document has no apiVersion or no kind; a Sweep starts with `apiVersion: sweepgrid.dev/v1alpha1` and `kind: Sweep`".into());
        };
        let label = format!("{kind} {}", text(&object["metadata"]["name"]).unwrap_or_default());
        let added = match kind.as_str() {
            "List" => {
                let items = object["items"].as_array_mut().map(std::mem::take).unwrap_or_default();
                return items.into_iter().try_for_each(|item| self.add(item, file, document));
            }
            "Sweep" => typed(object, doubt).and_then(|sweep: Sweep| {
                unique(&self.sweeps, &sweep)?;
                if let Some(invalid) = document.misread_version.clone().or_else(|| StepGraph::check(&sweep.spec).err())
                {
                    self.refusals.push((sweep.name_any(), format!("{}: {label}: {invalid}", file.display())));
                }
                self.sweeps.push(sweep);
                Ok(())
            }),
            "BackendPool" => typed(object, doubt).and_then(|pool: BackendPool| {
                unique(&self.pools, &pool)?;
                crate::backend::check(&pool.name_any().into(), &pool.spec, crate::cloud::Allowed::ALL)
                    .map(|_| self.pools.push(pool))
            }),
            // The parser's own message could quote the Secret.
            "Secret" => serde_json::from_value(object)
                .map_err(|_| Invalid::new("data", "cannot be read; give base64 under data, or text under stringData"))
                .and_then(|secret: Secret| unique(&self.secrets, &secret).map(|()| self.secrets.push(secret))),
            "ConfigMap" => doubt
                .cloned()
                .map_or_else(|| own_format("", object), Err)
                .and_then(|map: ConfigMap| unique(&self.config_maps, &map).map(|()| self.config_maps.push(map))),
            "World" if version.contains("sweepgrid") && version != WORLD_VERSION => {
                Err(Invalid::new("apiVersion", format!("write {WORLD_VERSION}")))
            }
            "World" if version == WORLD_VERSION => own_format("spec", object["spec"].take()).and_then(|world| {
                self.world
                    .replace(world)
                    .map_or(Ok(()), |_| Err(Invalid::new("kind", "the files hold a World already; remove one")))
            }),
            "Shard" | "Worker" => Ok(()),
            _ if version.starts_with("sweepgrid.") => {
                Err(Invalid::new("kind", "is unknown; write Sweep or BackendPool"))
            }
            _ => Ok(()),
        };
        added.map_err(|invalid| format!("{}: {invalid}", label.trim_end()))
    }

    fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let documents = yaml::documents(&input::read(path, MOST_BYTES).map_err(|error| error.to_string())?)?;
        documents.into_iter().try_for_each(|mut document| self.add(document.value.take(), path, &document))
    }
}
