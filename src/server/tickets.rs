//! Lets a caller prove that it can write a Sweep or a pool of a namespace.
//!
//! The caller gets a ticket, which anyone can, and annotates such an object with the ticket's hash. We then exchange
//! the ticket for a key. The ticket and the key carry our timestamp and expire, so an annotation that was left behind
//! is worth nothing to someone who has lost the right to write.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use k8s_openapi::api::core::v1::Namespace;
use kube::{Api, ResourceExt};

use super::uploads::upload_path;
use super::{HttpError, Served, Server, TICKET_HEADER, call_api_server, header};
use crate::api::Kind;
use crate::api::{BackendPool, Sweep};

/// The name of the annotation that vouches for a ticket. It holds only a hash, so someone who can merely read the
/// object does not learn the ticket.
pub fn ticket_name(ticket: &[u8]) -> String {
    format!("sweepgrid.dev/ticket-{:.40}", blake3::hash(ticket).to_hex().as_str())
}

pub fn routes() -> Router<Arc<Server>> {
    let below = |rest| upload_path("{namespace}", "{upload}") + rest;
    Router::new()
        .route(&below("/ticket"), post(issue))
        .route(&below("/ticket/sweeps/{object}"), post(redeem::<Sweep>))
        .route(&below("/ticket/backendpools/{object}"), post(redeem::<BackendPool>))
}

fn refused() -> HttpError {
    (StatusCode::FORBIDDEN, "the operator has no proof that you can write a Sweep or a pool in that namespace".into())
}

/// Checks that the caller has a key for writing in the namespace, and not in an earlier one of the same name.
pub async fn check(server: &Server, namespace: &str, headers: &HeaderMap) -> Result<Served, HttpError> {
    let served = server.namespaces.get(namespace).await?.ok_or_else(refused)?;
    server.signer.verify(header(headers, TICKET_HEADER), &["write", namespace, &served.uid]).ok_or_else(refused)?;
    Ok(served)
}

async fn issue(State(server): State<Arc<Server>>, Path((namespace, _)): Path<(String, String)>) -> String {
    server.signer.sign(&server.signer.stamp(), &["ticket", &namespace])
}

/// Exchanges a ticket for a key, if the named object has the ticket's annotation.
async fn redeem<K: Kind>(
    State(server): State<Arc<Server>>,
    Path((namespace, _, object)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let ticket = header(&headers, TICKET_HEADER);
    // The name becomes part of a URL that is fetched with the operator's rights.
    let is_name = object.starts_with(|c: char| c.is_ascii_alphanumeric())
        && object.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    let stamp = server.signer.verify(ticket, &["ticket", &namespace]).ok_or_else(refused)?;
    let served = server.namespaces.get(&namespace).await?.filter(|_| is_name).ok_or_else(refused)?;
    let api = Api::<K>::namespaced(server.client.clone(), &namespace);
    let _guard = server.redeeming.lock().await;
    let found = call_api_server("read the object with the ticket", api.get_metadata_opt(&object)).await?;
    if !found.is_some_and(|found| found.annotations().contains_key(&ticket_name(ticket.as_bytes()))) {
        return Err(refused());
    }
    // The namespace is read after the object, which therefore cannot be in a later namespace of the same name.
    let namespaces = Api::<Namespace>::all(server.client.clone());
    let current = call_api_server("read the namespace", namespaces.get_metadata_opt(&namespace)).await?;
    if current.and_then(|current| current.uid()).as_ref() != Some(&served.uid) {
        return Err(refused());
    }
    Ok(server.signer.sign(&stamp, &["write", &namespace, &served.uid]))
}
