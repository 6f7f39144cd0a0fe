//! The operator's port: probes, the store for the command line, and the relay for pods.

mod keys;
mod logs;
mod mint;
mod pods;
mod report;
mod sweeps;
mod tickets;
mod uploads;

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::State;
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
pub use sweeps::sweep_path;
pub use tickets::ticket_name;
pub use uploads::upload_path;

use crate::backend::Relay;
use crate::dispatch::QueryHandle;
use crate::store::{self, Store};

/// Carries a key or a ticket. The API server's proxy drops `Authorization`, and passes this on.
pub const TICKET_HEADER: &str = "sweepgrid-ticket";
/// Tells a Sweep from an earlier one of its name.
pub const UID_HEADER: &str = "sweepgrid-sweep-uid";
const CLUSTER_DEADLINE: Duration = Duration::from_secs(20);

/// A status, and words for the user.
type Refusal = (StatusCode, String);

pub struct Server {
    client: kube::Client,
    store: Store,
    relay: Arc<Relay>,
    mint: mint::Mint,
    renewals: keys::Renewals,
    /// Anyone can have a ticket looked for, so that is done for one at a time.
    redeeming: tokio::sync::Mutex<()>,
    /// A report holds the attempts that it shows in memory, so one is made at a time.
    reporting: tokio::sync::Mutex<()>,
    unready_scopes: tokio::sync::watch::Sender<usize>,
    namespaces: Mutex<HashMap<String, QueryHandle>>,
}

fn failed(error: store::Error) -> Refusal {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

fn bad(why: impl ToString) -> Refusal {
    (StatusCode::BAD_REQUEST, why.to_string())
}

/// Empty if it is not there.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The cause goes only to the log, since the caller is not checked yet.
async fn ask_cluster<T>(what: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, Refusal> {
    let cause = match tokio::time::timeout(CLUSTER_DEADLINE, call).await {
        Ok(Ok(answer)) => return Ok(answer),
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the API server did not answer".into(),
    };
    tracing::warn!("cannot {what}: {cause}");
    Err((StatusCode::INTERNAL_SERVER_ERROR, format!("the operator cannot {what}; its log says why")))
}

impl Server {
    pub fn new(client: kube::Client, store: Store, relay: Arc<Relay>, scopes: usize) -> Self {
        Self {
            client,
            store,
            relay,
            mint: mint::Mint::new(),
            renewals: keys::Renewals::default(),
            redeeming: tokio::sync::Mutex::default(),
            reporting: tokio::sync::Mutex::default(),
            unready_scopes: tokio::sync::watch::Sender::new(scopes),
            namespaces: Mutex::default(),
        }
    }

    pub fn scope_is_ready(&self) {
        self.unready_scopes.send_modify(|count| *count -= 1);
    }

    pub fn add(&self, namespace: &str, queries: QueryHandle) {
        self.namespaces.lock().unwrap_or_else(PoisonError::into_inner).insert(namespace.into(), queries);
    }

    /// A new leader is called before it knows its namespaces, and must not deny them.
    async fn queries(&self, namespace: &str) -> Option<QueryHandle> {
        let _ = self.unready_scopes.subscribe().wait_for(|count| *count == 0).await;
        self.namespaces.lock().unwrap_or_else(PoisonError::into_inner).get(namespace).cloned()
    }
}

pub fn routes(server: Arc<Server>) -> Router {
    let probes = Router::new().route("/healthz", get("ok")).route("/readyz", get(ready));
    let probes = probes.route("/metrics", get(async || crate::metrics::text()));
    let probes = probes.merge(keys::routes()).merge(tickets::routes()).merge(logs::routes()).merge(report::routes());
    probes.merge(sweeps::routes()).merge(uploads::routes()).merge(pods::routes()).with_state(server)
}

async fn ready(State(server): State<Arc<Server>>) -> StatusCode {
    if *server.unready_scopes.borrow() == 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
