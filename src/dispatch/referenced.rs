//! Picks out the values that a Sweep takes from ConfigMaps and Secrets.

use std::collections::BTreeMap;

use crate::api::{Step, SweepSpec, TASK_ENV_LABEL, Task};
use crate::remote::SecretData;
use crate::space::{ConfigMaps, Invalid, config_map_refs, locate, secret_uses, steps};

/// The data of each Secret that exists, by name. It is `None` for a Secret without the label that lets tasks have it.
pub type TaskSecrets = BTreeMap<String, Option<SecretData>>;

/// The names and values of environment variables.
type Variables = Vec<(String, Vec<u8>)>;

/// The values that one Sweep uses. This type has no `Debug`, so that no log can show a Secret.
#[derive(PartialEq, Eq)]
pub struct Referenced {
    /// The ConfigMaps that the Sweep names, with only the values that it uses.
    pub config_maps: ConfigMaps,
    /// The hash of `config_maps`.
    pub digest: blake3::Hash,
    /// The variables that each step takes from Secrets, or why one of them is unavailable.
    pub secrets: Result<BTreeMap<String, Variables>, Invalid>,
}

fn secret_values(task: &Task, secrets: &TaskSecrets) -> Result<Variables, Invalid> {
    let mut values = Vec::new();
    for used in secret_uses(task) {
        let name = &used.from.name;
        if let Some(None) = secrets.get(name) {
            let remedy = format!("if tasks may have it: kubectl label secret {name} {TASK_ENV_LABEL}=true");
            return Err(Invalid::awaited(used.field, format!("Secret {name:?} is not meant for tasks; {remedy}")));
        }
        let value = used.value(secrets.get(name).and_then(Option::as_ref))?;
        values.extend(value.map(|value| (used.variable.clone(), value.clone())));
    }
    Ok(values)
}

impl Referenced {
    pub fn new(spec: &SweepSpec, all: &ConfigMaps, secrets: &TaskSecrets) -> Self {
        let mut config_maps = ConfigMaps::new();
        for used in config_map_refs(spec) {
            let Some(data) = all.get(&used.name) else { continue };
            let kept = config_maps.entry(used.name.clone()).or_default();
            if let Some(value) = data.get(&used.key) {
                kept.insert(used.key.clone(), value.clone());
            } else {
                // The names of the other keys let the error message suggest what may have been meant.
                for key in data.keys() {
                    kept.entry(key.clone()).or_default();
                }
            }
        }
        let digest = blake3::hash(&serde_json::to_vec(&config_maps).unwrap_or_default());
        let of_step = |Step { name, task, .. }| {
            let variables = secret_values(&task, secrets).map_err(|invalid| locate(spec, &name, invalid))?;
            Ok((name, variables))
        };
        Self { config_maps, digest, secrets: steps(spec).into_iter().map(of_step).collect() }
    }
}
