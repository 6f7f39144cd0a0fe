//! What pods ask for: the runner, and with their shard's token, the rest.

use std::sync::Arc;

use axum::Router;
use axum::body::{Body, to_bytes};
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};

use super::{Refusal, Server, bad, failed};
use crate::backend::{RUNNER, RUNNER_PATH, shard_path};
use crate::wire::archive::CHUNK;
use crate::wire::relay::{Question, TOKEN_HEADER};

/// A chunk in which every byte is escaped, with room to spare.
const MOST_BYTES: usize = 3 * CHUNK as usize;

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(RUNNER_PATH, get(RUNNER)).route(&shard_path("{namespace}", "{shard}"), post(answer))
}

async fn answer(
    State(server): State<Arc<Server>>,
    Path((namespace, shard)): Path<(String, String)>,
    headers: HeaderMap,
    body: Body,
) -> Result<Vec<u8>, Refusal> {
    if !headers.get(TOKEN_HEADER).is_some_and(|token| server.relay.admits(&namespace, &shard, token.as_bytes())) {
        return Err((StatusCode::FORBIDDEN, "this is not the token of that shard".into()));
    }
    let (job, question) = Question::decode(&to_bytes(body, MOST_BYTES).await.map_err(bad)?).map_err(bad)?;
    Ok(server.relay.answer(&namespace, &shard.into(), job, question).await.map_err(failed)?.encode())
}
