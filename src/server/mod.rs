//! Serves the operator's HTTP port: probes and metrics, the store for the command line, and the relay for pods.

mod keys;
mod logs;
mod pods;
mod report;
mod signer;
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

/// Carries a key or a ticket. The API server's proxy drops `Authorization`, but forwards this header.
pub const TICKET_HEADER: &str = "sweepgrid-ticket";
/// Carries a Sweep's uid, which tells it apart from an earlier Sweep of the same name.
pub const UID_HEADER: &str = "sweepgrid-sweep-uid";
const CLUSTER_DEADLINE: Duration = Duration::from_secs(20);

/// An HTTP status, and a message for the user.
type HttpError = (StatusCode, String);

pub struct Server {
    client: kube::Client,
    store: Store,
    relay: Arc<Relay>,
    signer: signer::Signer,
    renewals: keys::Renewals,
    /// Held while a ticket is looked up in the cluster. Anyone can cause such a look-up, so only one runs at a time.
    redeeming: tokio::sync::Mutex<()>,
    /// Held while a report is built. A report keeps the attempts that it shows in memory, so only one is built at a
    /// time.
    reporting: tokio::sync::Mutex<()>,
    /// How many of the operator's watches, each of one namespace or of all, have yet to list their objects.
    unready_scopes: tokio::sync::watch::Sender<usize>,
    namespaces: Mutex<HashMap<String, QueryHandle>>,
}

fn store_error(error: store::Error) -> HttpError {
    (StatusCode::INTERNAL_SERVER_ERROR, error.to_string())
}

fn bad_request(why: impl ToString) -> HttpError {
    (StatusCode::BAD_REQUEST, why.to_string())
}

/// Returns a header's value, or an empty string if the header is missing.
fn header<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// Awaits a call to the API server. The cause of a failure goes only to the log, because the caller has not been
/// authorized yet.
async fn call_api_server<T>(what: &str, call: impl Future<Output = kube::Result<T>>) -> Result<T, HttpError> {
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
            signer: signer::Signer::new(),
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

    /// Returns the handle of a namespace's dispatch loop. This waits until all namespaces are known, because a new
    /// leader gets requests before that, and must not answer that a namespace does not exist.
    async fn queries(&self, namespace: &str) -> Option<QueryHandle> {
        let _ = self.unready_scopes.subscribe().wait_for(|count| *count == 0).await;
        self.namespaces.lock().unwrap_or_else(PoisonError::into_inner).get(namespace).cloned()
    }
}

pub fn routes(server: Arc<Server>) -> Router {
    Router::new()
        .route("/healthz", get("ok"))
        .route("/readyz", get(ready))
        .route("/metrics", get(async || crate::metrics::text()))
        .merge(keys::routes())
        .merge(tickets::routes())
        .merge(logs::routes())
        .merge(report::routes())
        .merge(sweeps::routes())
        .merge(uploads::routes())
        .merge(pods::routes())
        .with_state(server)
}

async fn ready(State(server): State<Arc<Server>>) -> StatusCode {
    if *server.unready_scopes.borrow() == 0 { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE }
}
