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
use serde_json::{Value, json};

use self::objects::Objects;
#[cfg(feature = "bench")]
pub use self::objects::{document, own_format};
pub use self::sweep_file::{SweepFile, points};
use super::BadInput;
use super::local::{LeftOut, Local, Pinner, Rules, changes};
use crate::api::{BackendPool, Sweep, SweepSpec, TASK_ENV_LABEL};
use crate::dispatch::TaskSecrets;
use crate::names::{PoolName, SweepName};
use crate::remote::SecretData;
use crate::sim::World;
use crate::space::{ConfigMaps, Inputs, config_data};
use crate::store::{Definition, Location, Store};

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
#[derive(Default)]
pub struct Manifests<S = SweepFile> {
    pub sweep: S,
    pub namespace: String,
    pub pools: BTreeMap<PoolName, BackendPool>,
    pub secrets: BTreeMap<String, SecretData>,
    pub task_secrets: TaskSecrets,
    pub config_maps: ConfigMaps,
    pub world: Option<World>,
    /// What the Sweep takes from this machine. Its spec has been pinned to that.
    pub local: Local,
    /// The manifests themselves and the pools' directories, which no snapshot takes in.
    left_out: Rules,
}

fn secret_data(secret: Secret) -> SecretData {
    let texts = secret.string_data.into_iter().flatten().map(|(key, text)| (key, text.into_bytes()));
    secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).chain(texts).collect()
}

/// Replaces the Sweep's `local` with snapshots. With a `last_run`, the files that have been added since are ignored.
fn pin(
    sweep: &mut SweepFile,
    left_out: &Rules,
    known: Inputs,
    last_run: Option<&Definition>,
) -> Result<Local, BadInput> {
    let mut pinner = Pinner::new(&sweep.dir, left_out.clone());
    if let Some(Definition { spec, inputs, .. }) = last_run {
        pinner.ignore_files_added_since(spec, inputs);
    }
    pinner.pin(&mut sweep.spec, known).map_err(|invalid| BadInput(format!("Sweep {}: {invalid}", sweep.name)))
}

impl Args {
    pub(in crate::cli) fn read(&self) -> Result<Manifests, BadInput> {
        self.read_any("default")?.with_sweep()
    }

    /// Reads the manifests, but takes the Sweep from `text`, as if that were a file in the current directory.
    pub(in crate::cli) fn read_with_sweep(&self, text: &str) -> Result<Manifests, BadInput> {
        let mut objects = Objects::read_with_refusals(&self.filenames)?;
        objects.sweeps.clear();
        objects.refusals.clear();
        objects.add_text(text.as_bytes(), "the command line".as_ref()).map_err(BadInput)?;
        self.finish(objects.without_refusals()?, "default")?.with_sweep()
    }

    /// Reads the manifests for `apply`, with their ConfigMaps and Secrets as they were written.
    pub(in crate::cli) fn read_to_apply(
        &self,
        fallback: &str,
    ) -> Result<(Manifests<Option<SweepFile>>, Vec<Value>), BadInput> {
        let objects = Objects::read(&self.filenames)?;
        let config_maps = objects.config_maps.iter().map(|map| (map.namespace(), json!(map)));
        let data: Vec<_> = config_maps.chain(objects.secrets.iter().map(|it| (it.namespace(), json!(it)))).collect();
        let manifests = self.finish(objects, fallback)?;
        let namespace = Some(manifests.namespace.clone());
        Ok((manifests, data.into_iter().filter(|(own, _)| fits(own.clone(), &namespace)).map(|(_, it)| it).collect()))
    }

    /// Reads the manifests for a command that only looks at what a Sweep has left in a store. If the spec is the one
    /// that was stored, the stored form replaces it and is not checked again, since an earlier release may have run a
    /// spec that this release refuses. Also says which of the user's files have changed since the last run.
    pub(in crate::cli) async fn read_beside(&self, store: &Location) -> Result<(Manifests, Option<String>), BadInput> {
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
        let known = manifests.inputs();
        manifests.local = pin(&mut manifests.sweep, &manifests.left_out, known, stored.as_ref())?;
        let changes = stored.as_ref().and_then(|stored| changes::between(&stored.inputs, &manifests.local.inputs));
        if let Some(stored) = stored.filter(|stored| stored.was_written_as(&manifests.sweep.spec)) {
            manifests.sweep.spec = stored.spec;
            return Ok((manifests, changes));
        }
        refusals.retain(|(name, _)| **name == *manifests.sweep.name);
        if let Some((_, refusal)) = refusals.pop() {
            return Err(BadInput(refusal));
        }
        let inputs = manifests.inputs();
        manifests.sweep.expand(&inputs)?;
        Ok((manifests, changes))
    }

    /// Reads the namespace that `run` would use and its objects, with the specs of all Sweeps as they are written.
    pub(in crate::cli) fn read_surroundings(&self) -> Result<Manifests<Vec<SweepSpec>>, BadInput> {
        let mut objects = Objects::read_with_refusals(&self.filenames)?;
        let specs = objects.sweeps.iter().map(|sweep| sweep.spec.clone()).collect();
        let sweep = objects.sweeps.pop().filter(|_| self.namespace.is_none());
        Ok(objects.into_manifests(sweep, self.namespace.clone(), "default").replace_sweep(specs))
    }

    /// Reads the name of the Sweep that is meant, and the other objects of its namespace. The files need not hold a Sweep
    /// whose name is given.
    pub(in crate::cli) fn read_name(&self) -> Result<(Manifests<()>, SweepName), BadInput> {
        let mut objects = Objects::read_with_refusals(&self.filenames)?;
        let sweep = match self.choose(std::mem::take(&mut objects.sweeps)) {
            Err(_) if self.sweep.is_some() => None,
            chosen => chosen?,
        };
        let name = self.sweep.clone().or(sweep.as_ref().map(ResourceExt::name_any));
        let name = name.ok_or_else(|| BadInput("the files hold no Sweep".into()))?;
        Ok((objects.into_manifests(sweep, self.namespace.clone(), "default").replace_sweep(()), name.into()))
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
        self.finish(Objects::read(&self.filenames)?, fallback)
    }

    /// Chooses the Sweep, pins it to its local files, and finds its points.
    fn finish(&self, mut objects: Objects, fallback: &str) -> Result<Manifests<Option<SweepFile>>, BadInput> {
        let sweep = self.choose(std::mem::take(&mut objects.sweeps))?;
        let mut manifests = objects.into_manifests(sweep, self.namespace.clone(), fallback);
        if let Some(mut sweep) = manifests.sweep.take() {
            manifests.local = pin(&mut sweep, &manifests.left_out, manifests.inputs(), None)?;
            sweep.expand(&manifests.inputs())?;
            manifests.sweep = Some(sweep);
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

impl Manifests<()> {
    /// What a session needs in order to clean up at sites: no pool, but the Secrets to log in with.
    pub fn for_clean_up(namespace: String, secrets: BTreeMap<String, SecretData>) -> Self {
        Self { namespace, secrets, ..Self::default() }
    }
}

impl<S> Manifests<S> {
    fn replace_sweep<T>(self, sweep: T) -> Manifests<T> {
        let Self { namespace, pools, secrets, task_secrets, config_maps, world, local, left_out, .. } = self;
        Manifests { sweep, namespace, pools, secrets, task_secrets, config_maps, world, local, left_out }
    }

    /// Refuses a pool whose login's Secret is missing. An operator would wait for the Secret, but here it cannot appear.
    pub(in crate::cli) fn check_logins(&self) -> Result<(), BadInput> {
        for (name, pool) in &self.pools {
            if let Some((field, secret)) =
                pool.spec.login_secret().filter(|(_, name)| !self.secrets.contains_key(*name))
            {
                let instead =
                    if field == "ssh" { "remove secretRef to use your own ssh settings" } else { "use tokenFile" };
                return Err(BadInput(format!(
                    "BackendPool {name}: spec.{field}.secretRef: the files have no Secret {secret}; add its file with -f, or {instead}"
                )));
            }
        }
        Ok(())
    }

    /// Returns lenient inputs, for a command that runs nothing and so can do without those that are missing.
    pub fn inputs(&self) -> Inputs {
        Inputs { config_maps: self.config_maps.clone(), lenient: true, ..self.local.inputs.clone() }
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
        let mut left_out = Rules::default();
        let work_dirs = self.pools.iter().filter(|pool| pool.spec.ssh.is_none()).flat_map(|pool| &pool.spec.work_dir);
        let work_dirs =
            work_dirs.map(|dir| std::env::home_dir().unwrap_or_default().join(dir.trim_start_matches("~/")));
        for path in work_dirs.chain(self.files) {
            left_out.leave_out(&path, LeftOut::Ours);
        }
        let sweep_file = |sweep: Sweep| {
            // A Sweep from stdin or from a pipe has no folder of its own.
            let file = self.origins.get(&(sweep.namespace(), sweep.name_any())).filter(|file| file.is_file());
            let folder = file.and_then(|file| file.parent()).filter(|dir| !dir.starts_with("/dev"));
            let dir =
                folder.and_then(|dir| dir.canonicalize().ok()).or(std::env::current_dir().ok()).unwrap_or_default();
            SweepFile { name: sweep.name_any().into(), spec: sweep.spec, metadata: sweep.metadata, dir, space: None }
        };
        let pools = self.pools.into_iter().filter(|pool| fits(pool.namespace(), &namespace));
        let secrets: Vec<_> = self.secrets.into_iter().filter(|secret| fits(secret.namespace(), &namespace)).collect();
        let for_tasks = |secret: &Secret| {
            let allowed = secret.labels().get(TASK_ENV_LABEL).is_some_and(|value| value == "true");
            (secret.name_any(), allowed.then(|| secret_data(secret.clone())))
        };
        let config_maps = self.config_maps.into_iter().filter(|map| fits(map.namespace(), &namespace));
        Manifests {
            sweep: sweep.map(sweep_file),
            pools: pools.map(|pool| (pool.name_any().into(), pool)).collect(),
            task_secrets: secrets.iter().map(for_tasks).collect(),
            config_maps: config_maps.map(|map| (map.name_any(), config_data(map))).collect(),
            secrets: secrets.into_iter().map(|secret| (secret.name_any(), secret_data(secret))).collect(),
            world: self.world,
            local: Local::default(),
            left_out,
            namespace: namespace.unwrap_or(fallback.into()),
        }
    }
}
