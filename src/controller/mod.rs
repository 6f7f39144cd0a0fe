//! The operator, which passes specs to the dispatch loops and publishes what the loops report.

mod cache;
mod conditions;
mod desired;
mod election;
mod known_store;
mod mirror;
mod namespace;
mod pool_status;
mod reader;
mod replica;
mod secrets;
mod sources;
mod sweep_status;
mod tenancy;
mod writer;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use axum::http::Uri;
use cache::Cluster;
pub use cache::{api, scopes};
pub use election::LeaseName;
use kube::{Api, Client};
pub use replica::{Candidacy, run};
use tokio::sync::{Notify, mpsc, watch};
use tokio::task::JoinSet;

use crate::api::Worker;
use crate::backend::Relay;
use crate::cloud::Allowed;
use crate::dispatch::Context;
use crate::server::{Namespaces, Role, Server, Service, service_of};
use crate::store::{Decisions, Location};

/// The addresses to try for one listener, in their order.
pub type ListenAddress = Vec<SocketAddr>;

pub struct Options {
    /// The namespaces to serve. If the list is empty, all are served.
    pub namespaces: Vec<String>,
    pub store: Location,
    pub move_store_from: Option<Location>,
    pub decisions: Decisions,
    pub allowed: Allowed,
    /// The listeners for commands and pods. Standbys use the first.
    pub listen: Vec<ListenAddress>,
    pub metrics_listen: Option<ListenAddress>,
    /// The URL at which clients reach the first of `listen`, if that differs from its address.
    pub url: Option<Uri>,
    /// The directory with the user's certificate.
    pub tls_dir: Option<PathBuf>,
    pub helper_image: String,
    pub candidacy: Option<Candidacy>,
}

struct Operator {
    client: Client,
    context: Context,
    server: Arc<Server>,
    relay: Arc<Relay>,
    decisions: Decisions,
    /// The namespace whose uid tells this cluster from another.
    home: String,
}

/// How commands reach the operator, as each status says.
#[derive(Clone, Default)]
struct Contact {
    url: String,
    /// Left out behind a Service, since commands then go through the API server.
    authority: Option<String>,
}

/// Does the leader's work. Returns only if something fails that a restart may fix.
async fn lead(
    relay: Relay,
    mut context: Context,
    roles: &watch::Sender<Role>,
    options: &Options,
) -> anyhow::Result<()> {
    let scopes = scopes(&options.namespaces);
    let (client, relay) = (relay.client.clone(), Arc::new(relay));
    context.relay = Some(Arc::clone(&relay));
    let server = Arc::new(Server::new(client.clone(), Arc::clone(&relay), Namespaces::new(&scopes)));
    roles.send_replace(Role::Leader(Service::new(&server)));
    tracing::info!(url = relay.url, store = %context.store.location, "starting");

    let home = options.candidacy.as_ref().map_or("kube-system", |candidacy| &candidacy.lease.namespace).into();
    let operator = Arc::new(Operator { client, context, server, relay, decisions: options.decisions.clone(), home });
    if !options.namespaces.is_empty() {
        for name in operator.context.store.namespaces().await?.iter().filter(|name| !options.namespaces.contains(name))
        {
            operator.note_absent(name).await;
        }
    }
    let mut tasks = JoinSet::new();
    for scope in scopes {
        tasks.spawn(Arc::clone(&operator).serve(scope));
    }
    tasks.join_next().await.context("nothing to do")??
}

impl Operator {
    fn contact(&self) -> Contact {
        let is_direct = self.relay.url.parse().is_ok_and(|url| service_of(&url).is_none());
        let authority = is_direct.then(|| self.relay.tls.certificate().authority.to_string());
        Contact { url: self.relay.url.clone(), authority }
    }

    async fn note_absent(&self, name: &str) {
        if let Err(error) = self.context.store.note_absent(name).await {
            tracing::error!(namespace = name, "{error}");
        }
    }

    /// Watches the namespace `scope`, or all with `None`, and starts a loop for each that has any of our objects.
    async fn serve(self: Arc<Self>, scope: Option<String>) -> anyhow::Result<()> {
        // Worker is the last of our CRDs to be installed, so the others exist if it does.
        let workers: Api<Worker> = api(&self.client, scope.as_deref());
        let stored = self.context.store.namespaces().await?;
        match (workers.list_metadata(&kube::api::ListParams::default().limit(1)).await, &scope) {
            (Err(kube::Error::Api(status)), _) if status.is_not_found() => bail!(
                "the cluster does not know our kinds; install the CRDs with: sweepgrid crds | kubectl apply --server-side -f -"
            ),
            // Our Role goes with its namespace.
            (Err(kube::Error::Api(status)), Some(name)) if status.code == 403 && stored.contains(name) => {
                self.note_absent(name).await;
            }
            _ => {}
        }
        let (changes, mut changed) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        // Only a full list can show that a Sweep in the store has been deleted.
        let cluster = Cluster::watch(&self.client, scope.as_deref(), &changes, &mut tasks).await;
        let mut running = HashMap::new();
        for name in stored.into_iter().filter(|name| scope.as_ref().is_none_or(|scope| scope == name)) {
            running.insert(name.clone(), self.start(name, &cluster, &mut tasks));
        }
        self.server.namespaces.scope_is_listed(scope);
        loop {
            let name: String = tokio::select! {
                Some(name) = changed.recv() => name,
                Some(ended) = tasks.join_next() => return Ok(ended?),
            };
            if let Some(wake) = running.get(&name) {
                wake.notify_one();
            } else if cluster.has_our_objects(&name) {
                running.insert(name.clone(), self.start(name, &cluster, &mut tasks));
            }
        }
    }

    /// Starts to serve a namespace. Returns the signal that tells it of a change.
    fn start(self: &Arc<Self>, name: String, cluster: &Arc<Cluster>, tasks: &mut JoinSet<()>) -> Arc<Notify> {
        self.server.namespaces.opening(&name);
        let wake = Arc::new(Notify::new());
        tasks.spawn(tenancy::serve(Arc::clone(self), Arc::clone(cluster), name, Arc::clone(&wake)));
        wake
    }
}
