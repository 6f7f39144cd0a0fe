//! What the tasks of a Sweep have printed, for whoever can read that Sweep.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::post;
use futures::StreamExt;

use super::sweeps::{admit, sweep_path, unknown};
use super::{Refusal, Server, bad, failed};
use crate::names::SweepName;
use crate::results::logs::{self, Printed};
use crate::store::Error;

const MOST_QUERY_BYTES: usize = 16 << 20;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/logs"), post(printed))
}

/// Answers a query with a line of JSON for each attempt. A last line may say why the store could not be read.
async fn printed(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Body, Refusal> {
    let sweep = SweepName::from(sweep);
    let (store, _) = admit(&server, &namespace, &sweep, &headers).await?;
    let query = serde_json::from_slice(&to_bytes(body, MOST_QUERY_BYTES).await.map_err(bad)?).map_err(bad)?;
    let sites = server.queries(&namespace).await.ok_or_else(unknown)?.sites().await;
    let lines = |batch: Result<Vec<Printed>, Error>| {
        let each: Vec<_> =
            batch.map_or_else(|error| vec![Err(error.to_string())], |all| all.into_iter().map(Ok).collect());
        each.iter().map(|one| Ok(serde_json::to_string(one)? + "\n")).collect::<serde_json::Result<String>>()
    };
    Ok(Body::from_stream(logs::find(store, &sweep, sites, query).await.map_err(failed)?.map(lines)))
}
