//! How a caller shows that it can write a Sweep or a pool of a namespace.
//!
//! It takes a ticket, which anyone can, and annotates such an object with the ticket's hash. We then give a key for the
//! ticket. Both are dated by us, so an annotation that was left behind is worth nothing once the right is gone.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use kube::{Api, ResourceExt};

use super::{Refusal, Server, TICKET_HEADER, ask_cluster, header, upload_path};
use crate::api::Kind;
use crate::api::{BackendPool, Sweep};

/// The annotation that vouches for a ticket. Those who can only read the object learn nothing from it.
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

fn refused() -> Refusal {
    (StatusCode::FORBIDDEN, "the operator has no proof that you can write a Sweep or a pool in that namespace".into())
}

pub fn check(server: &Server, namespace: &str, headers: &HeaderMap) -> Result<(), Refusal> {
    server.mint.verify(header(headers, TICKET_HEADER), &["write", namespace]).map(drop).ok_or_else(refused)
}

async fn issue(State(server): State<Arc<Server>>, Path((namespace, _)): Path<(String, String)>) -> String {
    server.mint.sign(&server.mint.stamp(), &["ticket", &namespace])
}

async fn redeem<K: Kind>(
    State(server): State<Arc<Server>>,
    Path((namespace, _, object)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Result<String, Refusal> {
    let ticket = header(&headers, TICKET_HEADER);
    // The name becomes part of a URL that is fetched with the operator's rights.
    let is_name = object.starts_with(|c: char| c.is_ascii_alphanumeric())
        && object.chars().all(|c| c.is_ascii_alphanumeric() || ".-".contains(c));
    let stamp = server.mint.verify(ticket, &["ticket", &namespace]);
    let stamp = stamp.filter(|_| is_name).ok_or_else(refused)?;
    server.queries(&namespace).await.ok_or_else(refused)?;
    let (api, _alone) = (Api::<K>::namespaced(server.client.clone(), &namespace), server.redeeming.lock().await);
    let found = ask_cluster("read the object with the ticket", api.get_metadata_opt(&object)).await?;
    found.filter(|found| found.annotations().contains_key(&ticket_name(ticket.as_bytes()))).ok_or_else(refused)?;
    Ok(server.mint.sign(&stamp, &["write", &namespace]))
}
