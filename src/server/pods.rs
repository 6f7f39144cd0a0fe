//! Serves pods. Every question needs the token of the pod's shard.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};

use super::{HttpError, Server, bad_request, store_error};
use crate::backend::{RUNNERS, runner_with_checksum, shard_path};
use crate::wire::archive::CHUNK;
use crate::wire::relay::{Question, TOKEN_HEADER};

/// Enough for a chunk in which every byte is escaped, with room to spare.
const MAX_BODY_BYTES: usize = 3 * CHUNK as usize;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&shard_path("{namespace}", "{shard}"), post(answer))
}

/// All that is served without TLS. The runner is no secret, and a pod checks it against the checksum in its own spec.
/// The other two routes are for pods whose Jobs were made without TLS, and close with the last of those Jobs.
pub fn plain_routes() -> Router<Arc<Server>> {
    let shard = shard_path("{namespace}", "{shard}");
    Router::new()
        .route(&format!("{shard}/runner/{{checksum}}"), get(runner))
        .route("/v1/runner", get(runner_for_plain_shard))
        .route(&shard, post(answer_plain_shard))
        .fallback(async || needs_tls())
}

fn needs_tls() -> HttpError {
    bad_request("this port of the operator speaks only TLS; use https://, and a sweepgrid of the operator's release")
}

async fn runner(
    State(server): State<Arc<Server>>,
    Path((namespace, shard, checksum)): Path<(String, String, String)>,
) -> Result<&'static [u8], HttpError> {
    if !server.relay.knows(&namespace, &shard.into()).await {
        return Err(needs_tls());
    }
    let runner = runner_with_checksum(&checksum);
    Ok(runner.ok_or_else(|| (StatusCode::NOT_FOUND, "the operator has been upgraded since".into()))?.bytes)
}

async fn runner_for_plain_shard(State(server): State<Arc<Server>>) -> Result<&'static [u8], HttpError> {
    let is_needed = server.relay.has_plain_shard().await;
    Ok(RUNNERS.first().filter(|_| is_needed).ok_or_else(needs_tls)?.bytes)
}

async fn answer_plain_shard(
    server: State<Arc<Server>>,
    Path((namespace, shard)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, HttpError> {
    check_token(&server, &namespace, &shard, &headers).map_err(|_| needs_tls())?;
    // A pod whose shard has gone must still be told so, or it would wait for a day.
    if server.relay.uses_tls(&namespace, &shard.as_str().into()).await.map_err(store_error)? == Some(true) {
        return Err(needs_tls());
    }
    answer(server, Path((namespace, shard)), headers, body).await
}

fn check_token(server: &Server, namespace: &str, shard: &str, headers: &HeaderMap) -> Result<(), HttpError> {
    match headers.get(TOKEN_HEADER) {
        Some(token) if server.relay.admits(namespace, shard, token.as_bytes()) => Ok(()),
        _ => Err((StatusCode::FORBIDDEN, "this is not the token of that shard".into())),
    }
}

async fn answer(
    State(server): State<Arc<Server>>,
    Path((namespace, shard)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, HttpError> {
    check_token(&server, &namespace, &shard, &headers)?;
    let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(bad_request)?;
    let (job, question) = Question::decode(&body).map_err(bad_request)?;
    let answer = server.relay.answer(&namespace, &shard.into(), job, question).await.map_err(store_error)?;
    Ok(answer.encode())
}
