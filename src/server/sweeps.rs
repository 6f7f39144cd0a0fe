//! Serves what the store has of a Sweep, to whoever can read that Sweep.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use futures::stream;
use serde::Serialize;

use super::{HttpError, Server, bad_request, keys, store_error};
use crate::names::SweepName;
use crate::record::{ArchiveRef, Columns, Outcome, Verdict};
use crate::results::{Live, Table};
use crate::space::MAIN;
use crate::store::{Error, NamespaceStore, Records, Spool};
use crate::wire::layout::Artifact;

/// A chunk of a response is sent once it has this many bytes.
const CHUNK_BYTES: usize = 64 << 10;

/// The namespace and the Sweep's name in a request's path.
type SweepPath = Path<(String, String)>;

pub fn sweep_path(namespace: &str, sweep: &str) -> String {
    format!("/v1/namespaces/{namespace}/sweeps/{sweep}")
}

pub fn routes() -> Router<Arc<Server>> {
    let below = |rest| sweep_path("{namespace}", "{sweep}") + rest;
    Router::new()
        .route(&below("/results"), get(results))
        .route(&below("/definition"), get(definition))
        .route(&below("/causes"), get(causes))
        .route(&below("/trials/{series}"), get(trials))
        .route(&below("/prepare"), get(prepare_logs))
        .route(&below("/outcomes"), get(outcomes))
        .route(&below("/outputs"), get(downloads))
        .route(&below("/outputs/{shard}/{job}/{position}/{artifact}/{offset}"), get(outputs))
}

pub(super) fn unknown_sweep() -> HttpError {
    (StatusCode::NOT_FOUND, "the operator has no results for this Sweep; it may be invalid, or not yet seen".into())
}

/// Checks the caller's key, and then opens the Sweep with [`open_sweep`].
pub(super) async fn authorize(
    server: &Server,
    namespace: &str,
    sweep: &SweepName,
    headers: &HeaderMap,
) -> Result<(NamespaceStore, Live), HttpError> {
    open_sweep(server, namespace, sweep, keys::check(server, namespace, sweep, headers)?).await
}

/// Returns the Sweep's store, and what its dispatch loop knows beyond the store. `uid` must come from a key that has
/// been checked.
pub(super) async fn open_sweep(
    server: &Server,
    namespace: &str,
    sweep: &SweepName,
    uid: &str,
) -> Result<(NamespaceStore, Live), HttpError> {
    let served = server.namespaces.get(namespace).await?.ok_or_else(unknown_sweep)?;
    let live = served.queries.live(sweep, uid).await.ok_or_else(unknown_sweep)?;
    Ok((served.store, live))
}

/// Returns the name in `?step=NAME`, or `None` if the request has no query.
fn step(RawQuery(query): &RawQuery) -> Result<Option<&str>, HttpError> {
    let Some(query) = query else { return Ok(None) };
    match query.strip_prefix("step=") {
        Some(step) if step.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => Ok(Some(step)),
        _ => Err(bad_request("--step: give the name of a step")),
    }
}

async fn table(
    server: &Server,
    Path((namespace, sweep)): SweepPath,
    query: &RawQuery,
    headers: &HeaderMap,
) -> Result<Table, HttpError> {
    // The tasks in flight are read before the store. A task that ends between the two reads is then found in the store,
    // and is never shown as pending.
    let (store, live) = authorize(server, &namespace, &sweep.as_str().into(), headers).await?;
    let to_http_error =
        |error| if let Error::Given(invalid) = error { bad_request(invalid) } else { store_error(error) };
    Table::read(&store, &sweep.into(), None, step(query)?, live).await.map_err(to_http_error)?.ok_or_else(unknown_sweep)
}

pub(super) fn line(value: Result<impl Serialize, Error>) -> anyhow::Result<String> {
    Ok(serde_json::to_string(&value?)? + "\n")
}

/// Streams lines in chunks. An error breaks the connection, so that a client never takes a part for the whole.
fn streamed(mut lines: impl Iterator<Item = anyhow::Result<String>> + Send + 'static) -> Body {
    let mut chunk = move || {
        let mut chunk = String::new();
        while chunk.len() < CHUNK_BYTES
            && let Some(line) = lines.next()
        {
            chunk += &line.inspect_err(|error| tracing::warn!("a table was cut short, since {error}"))?;
        }
        anyhow::Ok(Some(chunk).filter(|chunk| !chunk.is_empty()))
    };
    Body::from_stream(stream::iter(std::iter::from_fn(move || chunk().transpose())))
}

pub(super) fn spooled(spool: Spool) -> Body {
    Body::from_stream(stream::iter(spool.into_chunks(CHUNK_BYTES)))
}

/// Answers with a JSON array on each line. The first has the columns, how many of them are parameters, whether the
/// table mixes steps, and how its search stands. Each further line is a row.
async fn results(
    State(server): State<Arc<Server>>,
    path: SweepPath,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Body, HttpError> {
    let table = table(&server, path, &query, &headers).await?;
    let columns = line(Ok((table.columns(), table.parameters().len(), table.has_step_column(), table.search_status())));
    Ok(streamed([columns].into_iter().chain(table.into_rows().map(line))))
}

/// Answers with a line of JSON for each task that has had an attempt.
async fn downloads(
    State(server): State<Arc<Server>>,
    path: SweepPath,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Body, HttpError> {
    Ok(streamed(table(&server, path, &query, &headers).await?.into_downloads().map(line)))
}

/// Answers with the Sweep's definition, from which its tasks' keys and editions are derived. The contents of ConfigMaps
/// are left out, because the caller may have no right to read them.
async fn definition(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): SweepPath,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let (store, _) = authorize(&server, &namespace, &sweep.as_str().into(), &headers).await?;
    let mut definition = store.definition(&sweep.into()).await.map_err(store_error)?.ok_or_else(unknown_sweep)?;
    definition.inputs.config_maps.clear();
    serde_json::to_string(&definition).map_err(bad_request)
}

/// Answers with the Sweep's setups, and with the artifacts of a step that are known to be damaged.
async fn causes(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): SweepPath,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let sweep = SweepName::from(sweep);
    let (store, _) = authorize(&server, &namespace, &sweep, &headers).await?;
    let damaged = store.damaged(&sweep.step(step(&query)?.unwrap_or(MAIN))).await.map_err(store_error)?;
    let setups = store.setups(&sweep).await.map_err(store_error)?;
    serde_json::to_string(&(setups, damaged)).map_err(bad_request)
}

/// Answers with the trials of one series of the Sweep's search.
async fn trials(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep, series)): Path<(String, String, String)>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let sweep = SweepName::from(sweep);
    let (store, _) = authorize(&server, &namespace, &sweep, &headers).await?;
    serde_json::to_string(&store.trials(&sweep, &series).await.map_err(store_error)?).map_err(bad_request)
}

/// Answers with what a step's `prepare` script last printed on each pool.
async fn prepare_logs(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): SweepPath,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let sweep = SweepName::from(sweep);
    let (store, _) = authorize(&server, &namespace, &sweep, &headers).await?;
    let logs = store.prepare_logs(&sweep.step(step(&query)?.unwrap_or(MAIN))).await.map_err(store_error)?;
    serde_json::to_string(&logs).map_err(bad_request)
}

/// Answers with a line of JSON for each success and each final failure of a step, including those of tasks that the
/// step no longer has.
async fn outcomes(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): SweepPath,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Body, HttpError> {
    let sweep = SweepName::from(sweep);
    let (store, _) = authorize(&server, &namespace, &sweep, &headers).await?;
    // All outcomes are read before the answer starts, so that a damaged segment gives an error message and not a broken
    // connection.
    let mut spool = Spool::default();
    let mut keep = |outcome: Outcome| {
        if outcome.verdict == Verdict::Succeeded || outcome.gave_up {
            let trimmed =
                line(Ok(Outcome { result: Columns::new(), stderr: String::new(), stdout: String::new(), ..outcome }));
            spool.append(trimmed.unwrap_or_default().as_bytes())?;
        }
        Ok(())
    };
    store.each_outcome(&sweep.step(step(&query)?.unwrap_or(MAIN)), &mut keep).await.map_err(store_error)?;
    Ok(spooled(spool))
}

/// Answers with one chunk of an artifact. If the artifact is damaged, the Sweep's dispatch loop is told.
async fn outputs(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep, shard, job, position, artifact, offset)): Path<(
        String,
        String,
        String,
        u32,
        u32,
        Artifact,
        u64,
    )>,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Bytes, HttpError> {
    let sweep = SweepName::from(sweep);
    let archive = ArchiveRef { shard: shard.into(), job, position, artifact };
    let (store, _) = authorize(&server, &namespace, &sweep, &headers).await?;
    match store.outputs(&sweep.step(step(&query)?.unwrap_or(MAIN)), &archive, offset).await {
        Err(Error::Artifact(path)) => {
            server.namespaces.get(&namespace).await?.ok_or_else(unknown_sweep)?.queries.damaged(sweep).await;
            Err((StatusCode::GONE, path.to_string()))
        }
        read => read.map_err(store_error),
    }
}
