//! Takes uploads from whoever can write a Sweep or a pool in the namespace, since such a caller already decides what
//! the namespace's tasks are given.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::HeaderMap;
use axum::routing::{get, post};
use serde::Deserialize;

use super::{HttpError, Server, bad_request, namespace_path, store_error, tickets};
use crate::dispatch::QueryHandle;
use crate::space::{Upload, check_upload_name, snapshot_version};
use crate::store::NamespaceStore;
use crate::wire::archive::CHUNK;

const MAX_MANIFEST_BYTES: usize = 64 << 20;

/// The parameters in a request's path.
#[derive(Deserialize)]
struct UploadPath {
    namespace: String,
    upload: String,
}

pub fn upload_path(namespace: &str, upload: &str) -> String {
    format!("{}/uploads/{upload}", namespace_path(namespace))
}

/// Only GET and POST are used, so that users need no more than two verbs on the Service's proxy.
pub fn routes() -> Router<Arc<Server>> {
    let below = |rest| upload_path("{namespace}", "{upload}") + rest;
    Router::new()
        .route(&below("/chunks"), get(chunks).post(add_chunk))
        .route(&below("/commit"), post(commit))
        .route(&below("/delete"), post(delete))
}

async fn authorize(
    server: &Server,
    UploadPath { namespace, upload }: &UploadPath,
    headers: &HeaderMap,
) -> Result<(NamespaceStore, QueryHandle), HttpError> {
    let served = tickets::check(server, namespace, headers).await?;
    check_upload_name(upload).map_err(bad_request)?;
    Ok((served.store, served.queries))
}

/// Answers with a JSON array of the digests of the chunks that the store already has.
async fn chunks(
    State(server): State<Arc<Server>>,
    Path(path): Path<UploadPath>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let (store, _) = authorize(&server, &path, &headers).await?;
    serde_json::to_string(&store.chunks(&path.upload).await.map_err(store_error)?).map_err(bad_request)
}

async fn add_chunk(
    State(server): State<Arc<Server>>,
    Path(path): Path<UploadPath>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), HttpError> {
    let (store, _) = authorize(&server, &path, &headers).await?;
    let chunk = to_bytes(body, CHUNK as usize).await.map_err(bad_request)?;
    store.put_chunk(&path.upload, &chunk).await.map_err(store_error)
}

async fn commit(
    State(server): State<Arc<Server>>,
    Path(path): Path<UploadPath>,
    headers: HeaderMap,
    body: Body,
) -> Result<(), HttpError> {
    let (store, queries) = authorize(&server, &path, &headers).await?;
    let manifest = to_bytes(body, MAX_MANIFEST_BYTES).await.map_err(bad_request)?;
    let upload: Upload = serde_json::from_slice(&manifest).map_err(bad_request)?;
    let is_misnamed = snapshot_version(&path.upload).is_some() && upload.snapshot_name() != path.upload;
    if !upload.is_sound() || is_misnamed {
        return Err(bad_request("the upload's list of files is not valid"));
    }
    let _committing = server.committing.lock().await;
    store.commit_upload(&path.upload, &upload).await.map_err(store_error)?;
    queries.uploaded(path.upload).await;
    Ok(())
}

/// Deletes an upload, and answers whether it existed.
async fn delete(
    State(server): State<Arc<Server>>,
    Path(path): Path<UploadPath>,
    headers: HeaderMap,
) -> Result<String, HttpError> {
    let (store, queries) = authorize(&server, &path, &headers).await?;
    let found = store.delete_upload(&path.upload).await.map_err(store_error)?;
    queries.uploaded(path.upload).await;
    Ok(found.to_string())
}
