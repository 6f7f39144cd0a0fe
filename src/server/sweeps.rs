//! What the store has of a Sweep, for whoever can read that Sweep.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::get;
use futures::stream;
use serde::Serialize;

use super::{Refusal, Server, bad, failed, keys};
use crate::names::SweepName;
use crate::record::{ArchiveRef, Columns, Outcome, Verdict};
use crate::results::{Live, Table};
use crate::space::MAIN;
use crate::store::{Error, NamespaceStore, Records, Spool};
use crate::wire::layout::Artifact;

/// A chunk is sent when it has so many bytes.
const CHUNK_BYTES: usize = 64 << 10;

type Named = Path<(String, String)>;

pub fn sweep_path(namespace: &str, sweep: &str) -> String {
    format!("/v1/namespaces/{namespace}/sweeps/{sweep}")
}

pub fn routes() -> Router<Arc<Server>> {
    let below = |rest| sweep_path("{namespace}", "{sweep}") + rest;
    Router::new()
        .route(&below("/results"), get(results))
        .route(&below("/definition"), get(definition))
        .route(&below("/causes"), get(causes))
        .route(&below("/outcomes"), get(outcomes))
        .route(&below("/outputs"), get(downloads))
        .route(&below("/outputs/{shard}/{job}/{position}/{artifact}/{offset}"), get(outputs))
}

pub(super) fn unknown() -> Refusal {
    (StatusCode::NOT_FOUND, "the operator has no results for this Sweep; it may be invalid, or not yet seen".into())
}

pub(super) async fn admit(
    server: &Server,
    namespace: &str,
    sweep: &SweepName,
    headers: &HeaderMap,
) -> Result<(NamespaceStore, Live), Refusal> {
    look(server, namespace, sweep, keys::check(server, namespace, sweep, headers)?).await
}

/// `uid` is the Sweep's, as a key has shown it.
pub(super) async fn look(
    server: &Server,
    namespace: &str,
    sweep: &SweepName,
    uid: &str,
) -> Result<(NamespaceStore, Live), Refusal> {
    let live = server.queries(namespace).await.ok_or_else(unknown)?.live(sweep, uid).await.ok_or_else(unknown)?;
    Ok((server.store.namespace(namespace), live))
}

/// The one of `?step=NAME`.
fn step(RawQuery(query): &RawQuery) -> Result<Option<&str>, Refusal> {
    let plain = |step: &&str| step.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
    let step = query.as_deref().map(|query| query.strip_prefix("step=").filter(plain));
    step.map(|step| step.ok_or_else(|| bad("--step: give the name of a step"))).transpose()
}

async fn table(
    server: &Server,
    Path((namespace, sweep)): Named,
    query: &RawQuery,
    headers: &HeaderMap,
) -> Result<Table, Refusal> {
    // A task that ends between these two reads is then in the store, and so is never shown as pending.
    let (store, live) = admit(server, &namespace, &sweep.as_str().into(), headers).await?;
    let refusal = |error| if let Error::Given(invalid) = error { bad(invalid) } else { failed(error) };
    store.table(&sweep.into(), None, step(query)?, live).await.map_err(refusal)?.ok_or_else(unknown)
}

fn line(value: Result<impl Serialize, Error>) -> anyhow::Result<String> {
    Ok(serde_json::to_string(&value?)? + "\n")
}

/// An error breaks the connection, so a part is never taken for the whole.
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

/// Lines of JSON arrays: the columns with how many are parameters and whether steps are mixed, and then each row.
async fn results(
    State(server): State<Arc<Server>>,
    named: Named,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Body, Refusal> {
    let table = table(&server, named, &query, &headers).await?;
    let columns = line(Ok((table.columns(), table.parameters().len(), table.is_mixed())));
    Ok(streamed([columns].into_iter().chain(table.into_rows().map(line))))
}

/// A line of JSON for each task that has had an attempt.
async fn downloads(
    State(server): State<Arc<Server>>,
    named: Named,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Body, Refusal> {
    Ok(streamed(table(&server, named, &query, &headers).await?.into_downloads().map(line)))
}

/// What its keys and editions rest on. Its ConfigMaps are left to those who can read them.
async fn definition(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Named,
    headers: HeaderMap,
) -> Result<String, Refusal> {
    let (store, _) = admit(&server, &namespace, &sweep.as_str().into(), &headers).await?;
    let mut definition = store.definition(&sweep.into()).await.map_err(failed)?.ok_or_else(unknown)?;
    definition.inputs.config_maps.clear();
    serde_json::to_string(&definition).map_err(bad)
}

/// The Sweep's setups, and the artifacts of a step that are known to be damaged.
async fn causes(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Named,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<String, Refusal> {
    let sweep = SweepName::from(sweep);
    let (store, _) = admit(&server, &namespace, &sweep, &headers).await?;
    let damaged = store.damaged(&sweep.step(step(&query)?.unwrap_or(MAIN))).await.map_err(failed)?;
    serde_json::to_string(&(store.setups(&sweep).await.map_err(failed)?, damaged)).map_err(bad)
}

/// A line of JSON for each success and each last failure of a step, also of the tasks that it no longer has.
async fn outcomes(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Named,
    query: RawQuery,
    headers: HeaderMap,
) -> Result<Body, Refusal> {
    let sweep = SweepName::from(sweep);
    let (store, _) = admit(&server, &namespace, &sweep, &headers).await?;
    // All are read first, so that a damaged segment is refused in words.
    let mut spool = Spool::default();
    let mut keep = |outcome: Outcome| {
        if outcome.verdict == Verdict::Succeeded || outcome.gave_up {
            let brief = line(Ok(Outcome { result: Columns::new(), stderr: String::new(), ..outcome }));
            spool.append(brief.unwrap_or_default().as_bytes())?;
        }
        Ok(())
    };
    store.each_outcome(&sweep.step(step(&query)?.unwrap_or(MAIN)), &mut keep).await.map_err(failed)?;
    Ok(spooled(spool))
}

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
) -> Result<Bytes, Refusal> {
    let (sweep, archive) = (SweepName::from(sweep), ArchiveRef { shard: shard.into(), job, position, artifact });
    let (store, _) = admit(&server, &namespace, &sweep, &headers).await?;
    match store.outputs(&sweep.step(step(&query)?.unwrap_or(MAIN)), &archive, offset).await {
        Err(Error::Artifact(path)) => {
            server.queries(&namespace).await.ok_or_else(unknown)?.damaged(sweep).await;
            Err((StatusCode::GONE, path.to_string()))
        }
        read => read.map_err(failed),
    }
}
