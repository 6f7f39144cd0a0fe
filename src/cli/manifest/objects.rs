//! Reads the objects in files, and checks each as kubectl and the API server would.

use std::collections::BTreeMap;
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

/// The largest file that is read. It is several times what the API server accepts for one object.
const MOST_BYTES: u64 = 16 << 20;

#[derive(Default)]
pub struct Objects {
    pub sweeps: Vec<Sweep>,
    pub pools: Vec<BackendPool>,
    pub secrets: Vec<Secret>,
    pub config_maps: Vec<ConfigMap>,
    pub world: Option<World>,
    /// The name of each Sweep that cannot be run, with the reason.
    pub refusals: Vec<(String, String)>,
    /// The file that each Sweep is from, by the Sweep's namespace and name.
    pub origins: BTreeMap<(Option<String>, String), PathBuf>,
    /// Every file that was read.
    pub files: Vec<PathBuf>,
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

/// Parses a format of sweepgrid's own that has no CRD, such as a World. An error names the field that is wrong.
pub fn own_format<T: DeserializeOwned>(prefix: &str, value: Value) -> Result<T, Invalid> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        Invalid::new(format!("{prefix}.{}", error.path()).trim_matches('.'), error.inner().to_string())
    })
}

/// Reads a YAML file that holds one document.
#[cfg(feature = "bench")]
pub fn document(path: &Path) -> Result<Value, String> {
    let bytes = input::read(path, MOST_BYTES).map_err(|error| error.to_string())?;
    Ok(yaml::documents(&bytes)?.pop().ok_or("is empty")?.value)
}

/// Checks an object against the schema of its CRD, and parses it.
fn parse_resource<K: DeserializeOwned>(mut object: Value, document: &Document) -> Result<K, Invalid> {
    document.check_quoting()?;
    schema::check(&mut object)?;
    serde_json::from_value(object).map_err(|error| Invalid::new("metadata", error.to_string()))
}

fn check_unique<'a, K: Resource + 'a>(known: impl IntoIterator<Item = &'a K>, new: &K) -> Result<(), Invalid> {
    if known.into_iter().any(|known| (known.name_any(), known.namespace()) == (new.name_any(), new.namespace())) {
        return Err(Invalid::new("metadata.name", "is given twice; remove or rename one"));
    }
    Ok(())
}

impl Objects {
    pub fn read(paths: &[PathBuf]) -> Result<Self, BadInput> {
        Self::read_with_refusals(paths)?.without_refusals()
    }

    pub fn without_refusals(self) -> Result<Self, BadInput> {
        match self.refusals.first() {
            Some((_, refusal)) => Err(BadInput(refusal.clone())),
            None => Ok(self),
        }
    }

    /// Reads the objects. A Sweep that fits its schema but cannot be run is kept, and is listed in `refusals`.
    pub fn read_with_refusals(paths: &[PathBuf]) -> Result<Self, BadInput> {
        let mut objects = Self::default();
        for given in paths {
            for path in files_in(given).map_err(|error| BadInput(format!("{}: {error}", given.display())))? {
                objects.add_file(&path).map_err(|problem| BadInput(format!("{}: {problem}", path.display())))?;
            }
        }
        Ok(objects)
    }

    /// Adds an object. Unrelated kinds are skipped, so that a whole folder of manifests can be given.
    fn add(&mut self, mut object: Value, file: &Path, document: &Document) -> Result<(), String> {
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
            "Sweep" => self.add_sweep(object, document, file, &label),
            "BackendPool" => self.add_pool(object, document),
            "Secret" => self.add_secret(object),
            "ConfigMap" => self.add_config_map(object, document),
            "World" if version.contains("sweepgrid") && version != WORLD_VERSION => {
                Err(Invalid::new("apiVersion", format!("write {WORLD_VERSION}")))
            }
            "World" if version == WORLD_VERSION => self.add_world(object),
            "Shard" | "Worker" => Ok(()),
            _ if version.starts_with("sweepgrid.") => {
                Err(Invalid::new("kind", "is unknown; write Sweep or BackendPool"))
            }
            _ => Ok(()),
        };
        added.map_err(|invalid| format!("{}: {invalid}", label.trim_end()))
    }

    /// `label` names the Sweep, for the message of a refusal.
    fn add_sweep(&mut self, object: Value, document: &Document, file: &Path, label: &str) -> Result<(), Invalid> {
        let sweep: Sweep = parse_resource(object, document)?;
        check_unique(&self.sweeps, &sweep)?;
        if sweep.spec.parameters.is_empty() && sweep.spec.search.is_none() {
            return Err(Invalid::new("spec.parameters", "is missing; give parameters, or a search"));
        }
        if let Some(invalid) = document.misread_version.clone().or_else(|| StepGraph::check(&sweep.spec).err()) {
            self.refusals.push((sweep.name_any(), format!("{}: {label}: {invalid}", file.display())));
        }
        self.origins.insert((sweep.namespace(), sweep.name_any()), file.into());
        self.sweeps.push(sweep);
        Ok(())
    }

    fn add_pool(&mut self, object: Value, document: &Document) -> Result<(), Invalid> {
        let pool: BackendPool = parse_resource(object, document)?;
        check_unique(&self.pools, &pool)?;
        crate::backend::check(&pool.name_any().into(), &pool.spec, crate::cloud::Allowed::ALL)?;
        self.pools.push(pool);
        Ok(())
    }

    fn add_secret(&mut self, object: Value) -> Result<(), Invalid> {
        // The parser's own message is dropped, because it could quote the Secret.
        let secret: Secret = serde_json::from_value(object)
            .map_err(|_| Invalid::new("data", "cannot be read; give base64 under data, or text under stringData"))?;
        check_unique(&self.secrets, &secret)?;
        self.secrets.push(secret);
        Ok(())
    }

    fn add_config_map(&mut self, object: Value, document: &Document) -> Result<(), Invalid> {
        document.check_quoting()?;
        let map: ConfigMap = own_format("", object)?;
        check_unique(&self.config_maps, &map)?;
        self.config_maps.push(map);
        Ok(())
    }

    fn add_world(&mut self, mut object: Value) -> Result<(), Invalid> {
        let world = own_format("spec", object["spec"].take())?;
        if self.world.is_some() {
            return Err(Invalid::new("kind", "the files hold a World already; remove one"));
        }
        self.world = Some(world);
        Ok(())
    }

    fn add_file(&mut self, path: &Path) -> Result<(), String> {
        let bytes = input::read(path, MOST_BYTES).map_err(|error| error.to_string())?;
        self.files.push(path.into());
        self.add_text(&bytes, path)
    }

    /// Adds the objects in the content of the file at `path`.
    pub fn add_text(&mut self, bytes: &[u8], path: &Path) -> Result<(), String> {
        for mut document in yaml::documents(bytes)? {
            self.add(document.value.take(), path, &document)?;
        }
        Ok(())
    }
}
