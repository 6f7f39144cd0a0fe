//! Uploads, for whoever can write a Sweep or a pool in the namespace, and so decides what its tasks get anyway.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::{get, post};

use super::{Refusal, Server, bad, failed, tickets};
use crate::dispatch::QueryHandle;
use crate::space::{Upload, check_upload_name};
use crate::store::NamespaceStore;
use crate::wire::archive::CHUNK;

const MOST_MANIFEST_BYTES: usize = 64 << 20;

type Named = Path<(String, String)>;

pub fn upload_path(namespace: &str, upload: &str) -> String {
    format!("/v1/namespaces/{namespace}/uploads/{upload}")
}

/// With GET and POST alone, so that users need no more than two verbs on the Service's proxy.
pub fn routes() -> Router<Arc<Server>> {
    let below = |rest| upload_path("{namespace}", "{upload}") + rest;
    Router::new()
        .route(&below("/chunks"), get(chunks).post(add_chunk))
        .route(&below("/commit"), post(commit))
        .route(&below("/delete"), post(delete))
}

async fn admit(
    server: &Server,
    Path((namespace, upload)): &Named,
    headers: &HeaderMap,
) -> Result<(NamespaceStore, QueryHandle), Refusal> {
    tickets::check(server, namespace, headers)?;
    check_upload_name(upload).map_err(bad)?;
    let queries = server.queries(namespace).await.ok_or_else(|| bad("the operator does not serve that namespace"))?;
    Ok((server.store.namespace(namespace), queries))
}

/// A JSON array of the digests that are there.
async fn chunks(State(server): State<Arc<Server>>, named: Named, headers: HeaderMap) -> Result<String, Refusal> {
    let (store, _) = admit(&server, &named, &headers).await?;
    serde_json::to_string(&store.chunks(&named.1).await.map_err(failed)?).map_err(bad)
}

async fn add_chunk(
    State(server): State<Arc<Server>>,
    named: Named,
    headers: HeaderMap,
    body: Body,
) -> Result<(), Refusal> {
    let (store, _) = admit(&server, &named, &headers).await?;
    store.put_chunk(&named.1, &to_bytes(body, CHUNK as usize).await.map_err(bad)?).await.map_err(failed)
}

async fn commit(
    State(server): State<Arc<Server>>,
    named: Named,
    headers: HeaderMap,
    body: Body,
) -> Result<(), Refusal> {
    let (store, queries) = admit(&server, &named, &headers).await?;
    let upload: Upload =
        serde_json::from_slice(&to_bytes(body, MOST_MANIFEST_BYTES).await.map_err(bad)?).map_err(bad)?;
    if !upload.is_sound() {
        return Err(bad("the list of files is not sound"));
    }
    store.commit_upload(&named.1, &upload).await.map_err(failed)?;
    queries.uploaded(named.0.1).await;
    Ok(())
}

/// Says whether there was one.
async fn delete(State(server): State<Arc<Server>>, named: Named, headers: HeaderMap) -> Result<String, Refusal> {
    let (store, queries) = admit(&server, &named, &headers).await?;
    let found = store.delete_upload(&named.1).await.map_err(failed)?;
    queries.uploaded(named.0.1).await;
    Ok(found.to_string())
}
