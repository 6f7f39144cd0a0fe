//! The flags that say how a command reaches the store: through a cluster's operator, or directly, as `run` does.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, bail};
use kube::{Api, Client};

use super::operator_client::SweepClient;
pub use super::source::{ColumnInfo, Source};
use super::{BadInput, cluster, manifest};
use crate::api::{BackendPool, Sweep, SweepSpec};
use crate::names::{PoolName, SweepName};
use crate::reason::describe_reruns;
use crate::record::{PoolSetups, Setup};
use crate::remote::{SecretData, quote};
use crate::results::{Given, Live, Table};
use crate::store::{self, Location, Store};

#[derive(clap::Args)]
#[group(skip)]
pub struct Args {
    /// The namespace. Default: that of the kubeconfig; with --store or -f, that of the manifests, or else "default".
    #[arg(short, long)]
    pub namespace: Option<String>,
    /// Use this store directly, with no Kubernetes cluster. It is a directory, or s3://BUCKET/PREFIX.
    #[arg(long, value_name = "STORE", conflicts_with = "cluster")]
    pub store: Option<Location>,
    /// Use these manifests and the store of `sweepgrid run`, with no Kubernetes cluster.
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with = "cluster")]
    pub filenames: Vec<PathBuf>,
    #[command(flatten)]
    cluster: cluster::Args,
    /// The Secrets of the manifests. They are kept because the manifests may come from stdin, which can be read only
    /// once.
    #[arg(skip)]
    secrets: OnceLock<BTreeMap<String, SecretData>>,
}

/// A Sweep in a store that is read directly, with no operator.
pub struct Stored {
    pub store: Store,
    pub namespace: String,
    pub name: SweepName,
    /// What the manifests say about the Sweep, if any were given.
    given: Option<Given>,
    /// Which of the user's files have changed since the last run.
    changes: Option<String>,
}

impl Stored {
    pub fn missing(&self) -> BadInput {
        BadInput(format!(
            "the store {} has no Sweep {} in the namespace {}",
            self.store.location, self.name, self.namespace
        ))
    }
}

fn as_typed(word: String) -> String {
    if word.chars().all(|c| c.is_ascii_alphanumeric() || "-./:_".contains(c)) { word } else { quote(&word) }
}

/// The words with which a command is pointed at a Sweep in a store.
pub fn flags_for(sweep: &SweepName, store: &Location, namespace: &str) -> String {
    let namespace = if namespace == "default" { String::new() } else { format!(" -n {namespace}") };
    format!("{sweep} --store {}{namespace}", as_typed(store.to_string()))
}

pub fn setups(pools: &BTreeMap<PoolName, BackendPool>) -> PoolSetups {
    pools.iter().map(|(name, pool)| (name.clone(), Setup::of(&pool.spec))).collect()
}

pub async fn open_store(location: &Location) -> anyhow::Result<Store> {
    match Store::open(location).await {
        Err(error @ store::Error::NoStore(_)) => bail!(BadInput(error.to_string())),
        opened => Ok(opened?),
    }
}

impl Args {
    /// Whether the flags name a store or manifests, so that no cluster is used.
    pub fn is_offline(&self) -> bool {
        self.store.is_some() || !self.filenames.is_empty()
    }

    /// The flags that say where the Sweep is, as they would be typed.
    pub fn flags(&self) -> impl Iterator<Item = String> {
        let files = self.filenames.iter().map(|file| ("-f", file.display().to_string()));
        let store = self.store.iter().map(|store| ("--store", store.to_string()));
        let all = files.chain(store).chain(self.namespace.iter().map(|namespace| ("-n", namespace.clone())));
        all.map(|(flag, value)| format!("{flag} {}", as_typed(value)))
    }

    pub fn files(&self, sweep: Option<String>) -> manifest::Args {
        manifest::Args { filenames: self.filenames.clone(), sweep, namespace: self.namespace.clone() }
    }

    /// The Secrets of the manifests. The map is empty unless [`Self::in_store`] has read the manifests first.
    pub fn secrets(&self) -> &BTreeMap<String, SecretData> {
        self.secrets.get_or_init(BTreeMap::new)
    }

    /// Connects to the cluster. Returns the client and the namespace to use.
    pub async fn connect(&self) -> anyhow::Result<(Client, String)> {
        let client =
            self.cluster.connect().await.context("to work without a Kubernetes cluster, give -f or --store")?;
        let namespace = self.namespace.clone().unwrap_or_else(|| client.default_namespace().into());
        Ok((client, namespace))
    }

    pub async fn in_cluster(&self, name: Option<String>) -> anyhow::Result<(Api<Sweep>, Sweep)> {
        let (client, namespace) = self.connect().await?;
        let name = name.unwrap_or_default();
        let api = Api::<Sweep>::namespaced(client, &namespace);
        let sweep = api.get_opt(&name).await.context("cannot read the Sweep")?;
        let sweep = sweep.ok_or_else(|| BadInput(format!("there is no Sweep {name} in the namespace {namespace}")))?;
        Ok((api, sweep))
    }

    /// Like [`Self::in_store`], for a command that needs only the Sweep's name, whatever has become of its files.
    pub async fn name_in_store(&self, name: Option<String>) -> anyhow::Result<Stored> {
        let (manifests, name) = self.files(name).read_name()?;
        self.secrets.get_or_init(|| manifests.secrets);
        let store = open_store(&self.store.clone().unwrap_or_default()).await?;
        Ok(Stored { store, namespace: manifests.namespace, name, given: None, changes: None })
    }

    /// Opens the store for a command that is about no one Sweep. Returns it with the namespace, and the specs in the files.
    pub async fn whole_store(&self) -> anyhow::Result<(Store, String, Vec<SweepSpec>)> {
        let manifests = self.files(None).read_surroundings()?;
        self.secrets.get_or_init(|| manifests.secrets);
        Ok((open_store(&self.store.clone().unwrap_or_default()).await?, manifests.namespace, manifests.sweep))
    }

    /// Opens the store, and works out which Sweep is meant. The name may be left out if manifests are given.
    pub async fn in_store(&self, name: Option<String>) -> anyhow::Result<Stored> {
        let location = self.store.clone().unwrap_or_default();
        if self.filenames.is_empty() {
            let store = open_store(&location).await?;
            let namespace = self.namespace.clone().unwrap_or("default".into());
            return Ok(Stored { store, namespace, name: name.unwrap_or_default().into(), given: None, changes: None });
        }
        let (manifests, changes) = self.files(name).read_beside(&location).await?;
        let inputs = manifests.inputs();
        self.secrets.get_or_init(|| manifests.secrets);
        let pools = setups(&manifests.pools);
        let given = Given { spec: manifests.sweep.spec, inputs, pools };
        let store = open_store(&location).await?;
        Ok(Stored { store, namespace: manifests.namespace, name: manifests.sweep.name, given: Some(given), changes })
    }

    /// Finds a Sweep's results table, and warns if some of its results are stale.
    pub async fn sweep(&self, name: Option<String>, step: Option<&str>) -> anyhow::Result<Source> {
        self.find_table(name, step, false).await
    }

    /// Like [`Self::sweep`], but with the user's files as the last run had them. It suits a look into what went wrong,
    /// which often goes on after the first edit.
    pub async fn sweep_as_run(&self, name: Option<String>, step: Option<&str>) -> anyhow::Result<Source> {
        self.find_table(name, step, true).await
    }

    async fn find_table(&self, name: Option<String>, step: Option<&str>, as_run: bool) -> anyhow::Result<Source> {
        if !self.is_offline() {
            let (sweeps, sweep) = self.in_cluster(name).await?;
            if let Some(note) = sweep.status.as_ref().and_then(|status| status.stale.and(status.notes.first())) {
                stderr_line!("warning: {note}");
            }
            return SweepClient::new(sweeps, sweep).await.map(|operator| Source::Operator(operator.into()));
        }
        let mut stored = self.in_store(name).await?;
        let store = stored.store.namespace(&stored.namespace);
        let given = stored.given.take().filter(|_| !as_run || stored.changes.is_none());
        match &stored.changes {
            Some(changes) if as_run => stderr_line!("this is of the last run, since which {changes}"),
            Some(changes) => stderr_line!(
                "warning: since the last run, {changes}; to see that run's results, give `{}` in place of -f",
                flags_for(&stored.name, &self.store.clone().unwrap_or_default(), &stored.namespace)
            ),
            None => {}
        }
        let table =
            Table::read(&store, &stored.name, given, step, Live::default()).await?.ok_or_else(|| stored.missing())?;
        if let Some(note) = describe_reruns(&table.reruns(), "must still run again") {
            stderr_line!("warning: {note}");
        }
        Ok(Source::Store(store, stored.name, table.into()))
    }
}
