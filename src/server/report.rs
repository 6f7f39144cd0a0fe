//! What the report of a Sweep shows, for whoever can read that Sweep.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::get;

use super::sweeps::{look, spooled, sweep_path, unknown};
use super::{Refusal, Server, failed, keys};
use crate::names::SweepName;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/report"), get(report))
}

async fn report(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Body, Refusal> {
    let sweep = SweepName::from(sweep);
    // The key may not outlast the wait, and what is running must be read after it.
    let uid = keys::check(&server, &namespace, &sweep, &headers)?;
    let _alone = server.reporting.lock().await;
    let (store, live) = look(&server, &namespace, &sweep, uid).await?;
    let table = store.table(&sweep, None, None, live).await.map_err(failed)?.ok_or_else(unknown)?;
    store.report(&sweep, table).await.map(spooled).map_err(failed)
}
