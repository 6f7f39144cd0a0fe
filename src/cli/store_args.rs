//! The flags that say how a command reaches the store: through a cluster's operator, or directly, as `run` does.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::OnceLock;

use anyhow::{Context, bail};
use kube::{Api, Client};

use super::operator_client::SweepClient;
pub use super::source::{ColumnInfo, RecordsLocation, Source};
use super::{BadInput, cluster, manifest};
use crate::api::{BackendPool, Sweep};
use crate::names::{PoolName, SweepName};
use crate::reason::describe_reruns;
use crate::record::{PoolSetups, Setup};
use crate::remote::SecretData;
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
}

impl Stored {
    pub fn missing(&self) -> BadInput {
        BadInput(format!(
            "the store {} has no Sweep {} in the namespace {}",
            self.store.location, self.name, self.namespace
        ))
    }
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

    /// Opens the store, and works out which Sweep is meant. The name may be left out if manifests are given.
    pub async fn in_store(&self, name: Option<String>) -> anyhow::Result<Stored> {
        let location = self.store.clone().unwrap_or_default();
        if self.filenames.is_empty() {
            let store = open_store(&location).await?;
            let namespace = self.namespace.clone().unwrap_or("default".into());
            return Ok(Stored { store, namespace, name: name.unwrap_or_default().into(), given: None });
        }
        let manifests = self.files(name).read_beside(&location).await?;
        self.secrets.get_or_init(|| manifests.secrets);
        let pools = setups(&manifests.pools);
        let given = Given { spec: manifests.sweep.spec, config_maps: manifests.config_maps, pools };
        let store = open_store(&location).await?;
        Ok(Stored { store, namespace: manifests.namespace, name: manifests.sweep.name, given: Some(given) })
    }

    /// Finds a Sweep's results table, and warns if some of its results are stale.
    pub async fn sweep(&self, name: Option<String>, step: Option<&str>) -> anyhow::Result<Source> {
        if !self.is_offline() {
            let (sweeps, sweep) = self.in_cluster(name).await?;
            if let Some(note) = sweep.status.as_ref().and_then(|status| status.stale.and(status.notes.first())) {
                stderr_line!("warning: {note}");
            }
            return SweepClient::new(sweeps, &sweep).await.map(|operator| Source::Operator(operator.into()));
        }
        let mut stored = self.in_store(name).await?;
        let store = stored.store.namespace(&stored.namespace);
        let given = stored.given.take();
        let table =
            Table::read(&store, &stored.name, given, step, Live::default()).await?.ok_or_else(|| stored.missing())?;
        if let Some(note) = describe_reruns(&table.reruns(), "must still run again") {
            stderr_line!("warning: {note}");
        }
        Ok(Source::Store(store, stored.name, table.into()))
    }
}
