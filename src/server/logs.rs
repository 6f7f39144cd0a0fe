//! Serves what the tasks of a Sweep have printed, to whoever can read that Sweep.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::post;
use futures::StreamExt;

use super::sweeps::{authorize, sweep_path, unknown_sweep};
use super::{HttpError, Server, bad_request, store_error};
use crate::logs::{self, Printed};
use crate::names::SweepName;
use crate::store::Error;

const MAX_QUERY_BYTES: usize = 16 << 20;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/logs"), post(printed))
}

/// Answers a query with a line of JSON for each attempt. A last line may say why the store could not be read.
async fn printed(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Body, HttpError> {
    let sweep = SweepName::from(sweep);
    let (store, _) = authorize(&server, &namespace, &sweep, &headers).await?;
    let body = to_bytes(body, MAX_QUERY_BYTES).await.map_err(bad_request)?;
    let query = serde_json::from_slice(&body).map_err(bad_request)?;
    let sites = server.namespaces.get(&namespace).await?.ok_or_else(unknown_sweep)?.queries.sites().await;
    let batches = logs::find(store, &sweep, sites, query).await.map_err(store_error)?;
    Ok(Body::from_stream(batches.map(json_lines)))
}

/// Each line is a serialised `Result<Printed, String>`.
fn json_lines(batch: Result<Vec<Printed>, Error>) -> serde_json::Result<String> {
    let entries = match batch {
        Ok(attempts) => attempts.into_iter().map(Ok).collect(),
        Err(error) => vec![Err(error.to_string())],
    };
    entries.iter().map(|entry| Ok(serde_json::to_string(entry)? + "\n")).collect()
}
