//! Serves the data of a Sweep's report, to whoever can read that Sweep.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, RawQuery, State};
use axum::http::HeaderMap;
use axum::routing::get;
use indexmap::IndexMap;
use tokio::sync::Mutex;
use tokio::time::Instant;

use super::sweeps::{open_sweep, spooled, sweep_path, unknown_sweep};
use super::{HttpError, Server, keys, store_error};
use crate::names::SweepName;
use crate::results::report::Report;

/// A report keeps the attempts that it shows in memory. So only so many are kept for live pages, and only for this long.
const MOST_KEPT: usize = 4;
const KEPT_FOR: Duration = Duration::from_secs(90);

/// The reports that pages follow, by the uid of their Sweep, each with when it was last asked for. Whoever builds or updates
/// a report holds the lock.
pub type Reports = Mutex<IndexMap<String, (Report, Instant)>>;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/report"), get(report))
}

async fn forget_when_unused(server: Arc<Server>) {
    tokio::time::sleep(KEPT_FOR).await;
    server.reports.lock().await.retain(|_, (_, used)| used.elapsed() < KEPT_FOR);
}

/// With `?since=CURSOR`, answers with what has changed since the document that had that cursor.
async fn report(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
) -> Result<Body, HttpError> {
    let sweep = SweepName::from(sweep);
    let cursor = query.as_deref().and_then(|query| query.strip_prefix("since="));
    // The key is checked before the wait for the lock, during which it may expire. The running tasks are read after the
    // wait, so that they are current.
    let uid = keys::check(&server, &namespace, &sweep, &headers)?;
    let mut reports = server.reports.lock().await;
    let (store, live) = open_sweep(&server, &namespace, &sweep, uid).await?;
    let mut kept = cursor.and_then(|_| reports.shift_remove(uid)).map(|(report, _)| report);
    let document = Report::changes(&mut kept, &store, &sweep, live, cursor.unwrap_or_default()).await;
    if let Some(report) = kept.filter(|_| cursor.is_some()) {
        reports.insert(uid.into(), (report, Instant::now()));
        let too_many = reports.len().saturating_sub(MOST_KEPT);
        reports.drain(..too_many);
        tokio::spawn(forget_when_unused(Arc::clone(&server)));
    }
    document.map_err(store_error)?.map(spooled).ok_or_else(unknown_sweep)
}
