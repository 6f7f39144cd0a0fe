//! Serves the data of a Sweep's report, to whoever can read that Sweep.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::get;

use super::sweeps::{open_sweep, spooled, sweep_path, unknown_sweep};
use super::{HttpError, Server, keys, store_error};
use crate::names::SweepName;
use crate::results::{Table, report};

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/report"), get(report))
}

async fn report(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<Body, HttpError> {
    let sweep = SweepName::from(sweep);
    // The key is checked before the wait for the lock, during which it may expire. The running tasks are read after the
    // wait, so that they are current.
    let uid = keys::check(&server, &namespace, &sweep, &headers)?;
    let _guard = server.reporting.lock().await;
    let (store, live) = open_sweep(&server, &namespace, &sweep, uid).await?;
    let table = Table::read(&store, &sweep, None, None, live).await.map_err(store_error)?.ok_or_else(unknown_sweep)?;
    report::write(&store, &sweep, table).await.map(spooled).map_err(store_error)
}
