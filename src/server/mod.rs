//! Serves the store to the command line and the relay to pods, over TLS, and probes and metrics on a port of their own.

mod inventory;
mod keys;
mod logs;
mod namespaces;
mod pods;
mod port;
mod report;
mod signer;
mod sweeps;
mod tickets;
mod uploads;

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::routing::get;
pub use inventory::namespace_path;
pub use namespaces::{Namespaces, Served};
pub use port::{Role, Service, serve_metrics, serve_port};
pub use sweeps::sweep_path;
pub use tickets::ticket_name;

use crate::backend::Relay;
use crate::store;

/// Carries a key or a ticket. The API server's proxy drops `Authorization`, but forwards this header.
pub const TICKET_HEADER: &str = "sweepgrid-ticket";
/// Carries a Sweep's uid, which tells it apart from an earlier Sweep of the same name.
pub const UID_HEADER: &str = "sweepgrid-sweep-uid";
const CLUSTER_DEADLINE: Duration = Duration::from_secs(20);

/// An HTTP status, and a message for the user.
type HttpError = (StatusCode, String);

pub struct Server {
    client: kube::Client,
    relay: Arc<Relay>,
    signer: signer::Signer,
    renewals: keys::Renewals,
    /// Held while a ticket is looked up in the cluster. Anyone can cause such a look-up, so only one runs at a time.
    redeeming: tokio::sync::Mutex<()>,
    reports: report::Reports,
    /// Held while an upload is completed, and while unused chunks are removed, so that no upload loses one.
    committing: tokio::sync::Mutex<()>,
    pub namespaces: Namespaces,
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

/// The name and the namespace of the Service in a URL like `https://NAME.NAMESPACE.svc:PORT`.
pub fn service_of(url: &Uri) -> Option<(&str, &str)> {
    let [name, namespace, "svc", ..] = url.host()?.split('.').collect::<Vec<_>>()[..] else { return None };
    Some((name, namespace))
}

impl Server {
    pub fn new(client: kube::Client, relay: Arc<Relay>, namespaces: Namespaces) -> Self {
        Self {
            client,
            relay,
            signer: signer::Signer::new(),
            renewals: keys::Renewals::default(),
            redeeming: tokio::sync::Mutex::default(),
            reports: report::Reports::default(),
            committing: tokio::sync::Mutex::default(),
            namespaces,
        }
    }

    fn is_ready(&self) -> bool {
        self.namespaces.any_is_listed()
    }
}

fn routes(server: Arc<Server>) -> Router {
    Router::new()
        .route("/healthz", get("ok"))
        .merge(inventory::routes())
        .merge(keys::routes())
        .merge(tickets::routes())
        .merge(logs::routes())
        .merge(report::routes())
        .merge(sweeps::routes())
        .merge(uploads::routes())
        .merge(pods::routes())
        .with_state(server)
}
