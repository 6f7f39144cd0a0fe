//! Reads manifests for a command that has no cluster: one Sweep, and the other objects of its namespace.

mod objects;
mod schema;
mod sweep_file;
mod versions;
mod yaml;

use std::collections::BTreeMap;
use std::path::PathBuf;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;

use self::objects::Objects;
#[cfg(feature = "bench")]
pub use self::objects::{document, own_format};
pub use self::sweep_file::{SweepFile, points};
use super::BadInput;
use crate::api::{BackendPool, Sweep, SweepSpec, TASK_ENV_LABEL};
use crate::dispatch::TaskSecrets;
use crate::names::PoolName;
use crate::remote::SecretData;
use crate::sim::World;
use crate::space::{ConfigMaps, Inputs, config_data};
use crate::store::{Location, Store};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// A YAML or JSON file of Sweeps, BackendPools, ConfigMaps and Secrets, a directory of such files, or - for stdin.
    /// May be repeated.
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    pub filenames: Vec<PathBuf>,
    /// The name of the Sweep to use, if the files hold several.
    #[arg(long, value_name = "NAME")]
    pub sweep: Option<String>,
    /// The namespace of objects that name none. Default: the Sweep's, or else "default".
    #[arg(short, long)]
    pub namespace: Option<String>,
}

/// One Sweep or none, with the valid pools, the ConfigMaps and the Secrets of its namespace.
pub struct Manifests<S = SweepFile> {
    pub sweep: S,
    pub namespace: String,
    pub pools: BTreeMap<PoolName, BackendPool>,
    pub secrets: BTreeMap<String, SecretData>,
    pub task_secrets: TaskSecrets,
    pub config_maps: ConfigMaps,
    pub world: Option<World>,
}

fn secret_data(secret: Secret) -> SecretData {
    let texts = secret.string_data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
    secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).chain(texts).collect()
}

impl Args {
    pub(in crate::cli) fn read(&self) -> Result<Manifests, BadInput> {
        self.read_any("default")?.with_sweep()
    }

    /// Reads the manifests for a command that only looks at what a Sweep has left in a store. If the spec is the one
    /// that was stored, the stored form replaces it and is not checked again, since an earlier release may have run a
    /// spec that this release refuses.
    pub(in crate::cli) async fn read_beside(&self, store: &Location) -> Result<Manifests, BadInput> {
        let mut objects = Objects::read_with_refusals(&self.filenames)?;
        let sweeps = std::mem::take(&mut objects.sweeps);
        let mut refusals = std::mem::take(&mut objects.refusals);
        let mut manifests =
            objects.into_manifests(self.choose(sweeps)?, self.namespace.clone(), "default").with_sweep()?;
        // A store that cannot be read is reported by the command, which goes on to read it.
        let stored = match Store::open(store).await {
            Ok(store) => store.namespace(&manifests.namespace).definition(&manifests.sweep.name).await.ok().flatten(),
            Err(_) => None,
        };
        if let Some(stored) = stored.filter(|stored| stored.was_written_as(&manifests.sweep.spec)) {
            manifests.sweep.spec = stored.spec;
            return Ok(manifests);
        }
        refusals.retain(|(name, _)| **name == *manifests.sweep.name);
        if let Some((_, refusal)) = refusals.pop() {
            return Err(BadInput(refusal));
        }
        let inputs = manifests.inputs();
        manifests.sweep.expand(&inputs)?;
        Ok(manifests)
    }

    /// Returns the namespace that `run` would use.
    pub(in crate::cli) fn read_namespace(&self) -> Result<String, BadInput> {
        let mut objects = Objects::read_with_refusals(&self.filenames)?;
        let sweep = objects.sweeps.pop().filter(|_| self.namespace.is_none());
        Ok(objects.into_manifests(sweep, self.namespace.clone(), "default").namespace)
    }

    /// Reads the manifests for a command that is about one pool, with the specs of all their Sweeps, which are not checked.
    /// All other pools are dropped.
    pub(in crate::cli) fn read_pool(&self, name: &str) -> Result<(Manifests<Vec<SweepSpec>>, BackendPool), BadInput> {
        let mut objects = Objects::read(&self.filenames)?;
        let specs = std::mem::take(&mut objects.sweeps).into_iter().map(|sweep| sweep.spec).collect();
        let mut manifests = objects.into_manifests(None, self.namespace.clone(), "default").replace_sweep(specs);
        manifests.pools.retain(|known, _| **known == *name);
        let pool = manifests.pools.values().next().cloned();
        let pool =
            pool.ok_or_else(|| BadInput(format!("the files have no BackendPool {name}; give its file with -f")))?;
        manifests.check_logins()?;
        Ok((manifests, pool))
    }

    /// Reads manifests that may hold no Sweep. `fallback` is the namespace if nothing names one.
    pub(in crate::cli) fn read_any(&self, fallback: &str) -> Result<Manifests<Option<SweepFile>>, BadInput> {
        let mut objects = Objects::read(&self.filenames)?;
        let sweep = self.choose(std::mem::take(&mut objects.sweeps))?;
        let mut manifests = objects.into_manifests(sweep, self.namespace.clone(), fallback);
        let inputs = manifests.inputs();
        if let Some(sweep) = &mut manifests.sweep {
            sweep.expand(&inputs)?;
        }
        Ok(manifests)
    }

    /// Reads the manifests for a command that needs no Sweep, however many the files hold.
    #[cfg(feature = "bench")]
    pub(in crate::cli) fn read_pools(&self) -> Result<Manifests<Option<SweepFile>>, BadInput> {
        Ok(Objects::read(&self.filenames)?.into_manifests(None, self.namespace.clone(), "default"))
    }

    fn choose(&self, mut sweeps: Vec<Sweep>) -> Result<Option<Sweep>, BadInput> {
        let all = sweeps.iter().map(ResourceExt::name_any).collect::<Vec<_>>().join(", ");
        sweeps.retain(|sweep| fits(Some(sweep.name_any()), &self.sweep) && fits(sweep.namespace(), &self.namespace));
        match (sweeps.pop(), sweeps.is_empty()) {
            (Some(_), false) => Err(BadInput(format!("the files hold several Sweeps ({all}); name one with --sweep"))),
            (None, _) if !all.is_empty() => {
                Err(BadInput(format!("no Sweep in the files has that name and namespace; they hold {all}")))
            }
            (only, _) => Ok(only),
        }
    }
}

impl Manifests<Option<SweepFile>> {
    fn with_sweep(mut self) -> Result<Manifests, BadInput> {
        let sweep = self.sweep.take().ok_or_else(|| BadInput("the files hold no Sweep".into()))?;
        Ok(self.replace_sweep(sweep))
    }
}

impl<S> Manifests<S> {
    fn replace_sweep<T>(self, sweep: T) -> Manifests<T> {
        let Self { namespace, pools, secrets, task_secrets, config_maps, world, .. } = self;
        Manifests { sweep, namespace, pools, secrets, task_secrets, config_maps, world }
    }

    /// Refuses a pool whose ssh Secret is missing. An operator would wait for the Secret, but here it cannot appear.
    pub(in crate::cli) fn check_logins(&self) -> Result<(), BadInput> {
        for (name, pool) in &self.pools {
            let secret = pool.spec.ssh.as_ref().and_then(|ssh| ssh.secret_ref.as_ref()).map(|secret| &secret.name);
            if let Some(secret) = secret.filter(|secret| !self.secrets.contains_key(*secret)) {
                let remedy = "add its file with -f, or remove secretRef to use your own ssh settings";
                return Err(BadInput(format!(
                    "BackendPool {name}: spec.ssh.secretRef: the files have no Secret {secret}; {remedy}"
                )));
            }
        }
        Ok(())
    }

    /// Returns lenient inputs, for a command that runs nothing and so can do without those that are missing.
    pub fn inputs(&self) -> Inputs {
        Inputs { config_maps: self.config_maps.clone(), ..Inputs::lenient() }
    }
}

/// Whether an object's name or namespace is the wanted one. An absent value on either side matches anything.
fn fits(own: Option<String>, wanted: &Option<String>) -> bool {
    own.is_none() || wanted.is_none() || own == *wanted
}

impl Objects {
    /// Decides the namespace, and keeps the objects that belong to it.
    fn into_manifests(
        self,
        sweep: Option<Sweep>,
        namespace: Option<String>,
        fallback: &str,
    ) -> Manifests<Option<SweepFile>> {
        let of_pool = || self.pools.iter().find_map(ResourceExt::namespace).filter(|_| sweep.is_none());
        let namespace = sweep.as_ref().and_then(ResourceExt::namespace).or(namespace).or_else(of_pool);
        let pools = self.pools.into_iter().filter(|pool| fits(pool.namespace(), &namespace));
        let secrets: Vec<_> = self.secrets.into_iter().filter(|secret| fits(secret.namespace(), &namespace)).collect();
        let for_tasks = |secret: &Secret| {
            let allowed = secret.labels().get(TASK_ENV_LABEL).is_some_and(|value| value == "true");
            (secret.name_any(), allowed.then(|| secret_data(secret.clone())))
        };
        let config_maps = self.config_maps.into_iter().filter(|map| fits(map.namespace(), &namespace));
        Manifests {
            sweep: sweep.map(|sweep| SweepFile { name: sweep.name_any().into(), spec: sweep.spec, space: None }),
            pools: pools.map(|pool| (pool.name_any().into(), pool)).collect(),
            task_secrets: secrets.iter().map(for_tasks).collect(),
            config_maps: config_maps.map(|map| (map.name_any(), config_data(map))).collect(),
            secrets: secrets.into_iter().map(|secret| (secret.name_any(), secret_data(secret))).collect(),
            world: self.world,
            namespace: namespace.unwrap_or(fallback.into()),
        }
    }
}
