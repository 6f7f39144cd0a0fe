//! Lists and frees a namespace's part of the store, and hands out a task's files. Each call needs the key of an upload,
//! since whoever can write a Sweep can already have a task read anything in the namespace, or delete its results.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use futures::StreamExt;

use super::sweeps::{line, unknown_sweep};
use super::{HttpError, Served, Server, bad_request, store_error, tickets};
use crate::kit;
use crate::names::SweepName;
use crate::results::inventory::{Collection, Inventory, may_use};
use crate::results::{Live, Table};
use crate::space::TaskKey;

/// An upload that was sent within this time is kept, since its Sweep may be about to be applied.
const GRACE: Duration = Duration::from_secs(3600);

pub fn namespace_path(namespace: &str) -> String {
    format!("/v1/namespaces/{namespace}")
}

pub fn routes() -> Router<Arc<Server>> {
    let below = |rest| namespace_path("{namespace}") + rest;
    Router::new()
        .route(&below("/inventory"), get(list))
        .route(&below("/garbage"), get(find_garbage).post(remove_garbage))
        .route(&below("/sweeps/{sweep}/delete"), post(delete))
        .route(&below("/sweeps/{sweep}/kits/{task}"), get(task_files))
}

fn not_ready() -> HttpError {
    (StatusCode::SERVICE_UNAVAILABLE, "the operator has not yet read the namespace's Sweeps; try again".into())
}

async fn list(
    State(server): State<Arc<Server>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let served = tickets::check(&server, &namespace, &headers).await?;
    serde_json::to_string(&Inventory::read(&served.store).await.map_err(store_error)?).map_err(bad_request)
}

async fn collect(server: &Server, Served { store, queries, .. }: Served, remove: bool) -> Result<String, HttpError> {
    let mut collection = Collection::default();
    for sweep in Inventory::read(&store).await.map_err(store_error)?.sweeps {
        collection.add_results(&store, &sweep, remove).await.map_err(store_error)?;
    }
    let _committing = server.committing.lock().await;
    let mut unused = Inventory::read(&store).await.map_err(store_error)?.unused_uploads(GRACE);
    // A Sweep that waits for something has no stored definition yet, or an earlier one.
    let specs = queries.specs().await.ok_or_else(not_ready)?;
    unused.retain(|name| !specs.values().flatten().any(|spec| may_use(spec, name)));
    collection.add_uploads(&store, unused, GRACE, remove).await.map_err(store_error)?;
    serde_json::to_string(&collection).map_err(bad_request)
}

async fn find_garbage(
    State(server): State<Arc<Server>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    collect(&server, tickets::check(&server, &namespace, &headers).await?, false).await
}

async fn remove_garbage(
    State(server): State<Arc<Server>>,
    Path(namespace): Path<String>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    collect(&server, tickets::check(&server, &namespace, &headers).await?, true).await
}

/// Removes the results of a Sweep whose object has gone.
async fn delete(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, SweepName)>,
    headers: HeaderMap,
) -> Result<(), HttpError> {
    let Served { store, queries, .. } = tickets::check(&server, &namespace, &headers).await?;
    let is_stored = store.stored_steps().await.map_err(store_error)?.iter().any(|step| *step.sweep() == sweep);
    if queries.specs().await.ok_or_else(not_ready)?.contains_key(&sweep) {
        return Err((StatusCode::CONFLICT, format!("Sweep {sweep} still exists")));
    }
    if is_stored { store.purge(&sweep).await.map_err(store_error) } else { Ok(()) }
}

/// Answers with a line of JSON for each piece of the files of one task.
async fn task_files(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep, task)): Path<(String, SweepName, TaskKey)>,
    headers: HeaderMap,
) -> Result<Body, HttpError> {
    let store = tickets::check(&server, &namespace, &headers).await?.store;
    let table = Table::read_outcomes(&store, &sweep, None, None, Live::default()).await.map_err(store_error)?;
    let pieces = kit::of_task(store, &sweep, &table.ok_or_else(unknown_sweep)?, task).await.map_err(bad_request)?;
    Ok(Body::from_stream(pieces.map(line)))
}
