//! Serves pods. Anyone may download the runner, and every other request needs the token of the pod's shard.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};

use super::{HttpError, Server, bad_request, store_error};
use crate::backend::{RUNNER, RUNNER_PATH, shard_path};
use crate::wire::archive::CHUNK;
use crate::wire::relay::{Question, TOKEN_HEADER};

/// Enough for a chunk in which every byte is escaped, with room to spare.
const MAX_BODY_BYTES: usize = 3 * CHUNK as usize;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(RUNNER_PATH, get(RUNNER)).route(&shard_path("{namespace}", "{shard}"), post(answer))
}

async fn answer(
    State(server): State<Arc<Server>>,
    Path((namespace, shard)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, HttpError> {
    if !headers.get(TOKEN_HEADER).is_some_and(|token| server.relay.admits(&namespace, &shard, token.as_bytes())) {
        return Err((StatusCode::FORBIDDEN, "this is not the token of that shard".into()));
    }
    let body = to_bytes(body, MAX_BODY_BYTES).await.map_err(bad_request)?;
    let (job, question) = Question::decode(&body).map_err(bad_request)?;
    let answer = server.relay.answer(&namespace, &shard.into(), job, question).await.map_err(store_error)?;
    Ok(answer.encode())
}
