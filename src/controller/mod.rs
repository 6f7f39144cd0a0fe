//! The operator, which passes specs to the dispatch loops and publishes what the loops report.

mod cache;
mod conditions;
mod desired;
mod election;
mod mirror;
mod namespace;
mod pool_status;
mod reader;
mod replica;
mod secrets;
mod sources;
mod standby;
mod sweep_status;
mod writer;

use std::collections::HashMap;
use std::net::SocketAddr;
use std::sync::Arc;

use anyhow::{Context as _, bail};
use cache::Cluster;
pub use election::LeaseName;
use kube::{Api, Client};
use namespace::Namespace;
pub use replica::{Candidacy, run};
use tokio::net::TcpListener;
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;

use crate::api::Worker;
use crate::backend::Relay;
use crate::dispatch::{self, Context};

pub struct Options {
    /// The namespaces to serve. If the list is empty, all are served.
    pub namespaces: Vec<String>,
    pub listen: SocketAddr,
    /// The URL at which clients reach the operator's port, if that differs from `listen`.
    pub url: Option<String>,
    pub helper_image: String,
}

#[derive(Clone)]
struct Operator {
    client: Client,
    context: Context,
    server: Arc<crate::server::Server>,
    url: String,
}

/// Does the leader's work. Returns only if something fails that a restart may fix.
async fn lead(client: Client, mut context: Context, listener: TcpListener, options: Options) -> anyhow::Result<()> {
    let url = options.url.unwrap_or(format!("http://{}", listener.local_addr()?));
    let mut scopes: Vec<_> = options.namespaces.into_iter().map(Some).collect();
    scopes.sort();
    scopes.dedup();
    if scopes.is_empty() {
        scopes.push(None);
    }
    let relay = Arc::new(Relay::new(client.clone(), url.clone(), options.helper_image, context.store.clone()));
    context.relay = Some(Arc::clone(&relay));
    let server = Arc::new(crate::server::Server::new(client.clone(), context.store.clone(), relay, scopes.len()));
    let operator = Operator { client, context, server: Arc::clone(&server), url };
    tracing::info!(url = operator.url, store = %operator.context.store.location, "starting");

    let mut tasks = JoinSet::new();
    tasks.spawn(async { Ok(axum::serve(listener, crate::server::routes(server)).await?) });
    for scope in scopes {
        tasks.spawn(operator.clone().serve(scope));
    }
    tasks.join_next().await.context("nothing to do")??
}

impl Operator {
    /// Watches the namespace `scope`, or all with `None`, and starts a loop for each that has any of our objects.
    async fn serve(self, scope: Option<String>) -> anyhow::Result<()> {
        // Worker is the last of our CRDs to be installed, so the others exist if it does.
        let workers: Api<Worker> = cache::api(&self.client, scope.as_deref());
        if let Err(kube::Error::Api(status)) = workers.list_metadata(&kube::api::ListParams::default().limit(1)).await
            && status.is_not_found()
        {
            bail!(
                "the cluster does not know our kinds; install the CRDs with: sweepgrid crds | kubectl apply --server-side -f -"
            );
        }
        let (changes, mut changed) = mpsc::unbounded_channel();
        let mut tasks = JoinSet::new();
        // Only a full list can show that a Sweep in the store has been deleted.
        let cluster = Cluster::watch(&self.client, scope.as_deref(), &changes, &mut tasks).await;
        let mut running = HashMap::new();
        for name in self.context.store.namespaces().await? {
            if scope.as_ref().is_none_or(|scope| *scope == name) {
                running.insert(name.clone(), self.start(&name, &cluster, &mut tasks));
            }
        }
        self.server.scope_is_ready();
        loop {
            let name: String = tokio::select! {
                Some(name) = changed.recv() => name,
                Some(ended) = tasks.join_next() => return Ok(ended?),
            };
            if let Some(wake) = running.get(&name) {
                wake.notify_one();
            } else if cluster.has_our_objects(&name) {
                running.insert(name.clone(), self.start(&name, &cluster, &mut tasks));
            }
        }
    }

    /// Starts a namespace's dispatch loop and its reconciler. Returns the signal that wakes the reconciler.
    fn start(&self, name: &str, cluster: &Arc<Cluster>, tasks: &mut JoinSet<()>) -> Arc<Notify> {
        let (handle, dispatch) = dispatch::start(self.context.clone(), name);
        self.server.add(name, handle.queries.clone());
        let wake = Arc::new(Notify::new());
        tasks.spawn(dispatch);
        tasks.spawn(Namespace::new(name, &self.client, Arc::clone(cluster), handle, &self.url).run(Arc::clone(&wake)));
        wake
    }
}
