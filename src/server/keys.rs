//! Lets a caller prove that it can read a Sweep. On request we write a short-lived key on the Sweep, and the caller
//! reads the key and sends it to us.
//!
//! The API server thus checks the caller's rights, and we never see a login. The key is in an annotation, so that the
//! status keeps its single writer and its rate of writes. An expired key is left in place, because removing it would be
//! a write that nobody asked for.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use axum::Router;
use axum::extract::{Path, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::post;
use kube::Api;
use kube::api::{Patch, PatchParams};
use serde_json::json;
use tokio::time::Instant;

use super::sweeps::{sweep_path, unknown_sweep};
use super::{HttpError, Server, TICKET_HEADER, UID_HEADER, call_api_server, header};
use crate::api::{KEY_ANNOTATION, KEY_RENEWAL, Sweep};

/// When each Sweep, by its uid, last got a key.
#[derive(Default)]
pub struct Renewals(Mutex<HashMap<String, Instant>>);

impl Renewals {
    /// Returns whether the Sweep is due for a new key, and if so records the renewal. A renewal counts even if its
    /// write fails, or else requests could cause any number of writes.
    fn try_start(&self, uid: &str) -> bool {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, at| at.elapsed() < KEY_RENEWAL);
        if recent.contains_key(uid) {
            return false;
        }
        recent.insert(uid.into(), Instant::now());
        true
    }
}

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/key"), post(renew))
}

/// Checks the caller's key, and returns the uid of the Sweep that the key is for.
pub fn check<'a>(server: &Server, namespace: &str, sweep: &str, headers: &'a HeaderMap) -> Result<&'a str, HttpError> {
    let uid = header(headers, UID_HEADER);
    match server.signer.verify(header(headers, TICKET_HEADER), &["read", namespace, sweep, uid]) {
        Some(_) => Ok(uid),
        None => Err((StatusCode::FORBIDDEN, "the key has expired, or is not for this Sweep".into())),
    }
}

/// Writes a new key on a Sweep. The caller must give the Sweep's uid, which proves little, but keeps a stranger from
/// causing writes and from learning which Sweeps exist.
async fn renew(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<(), HttpError> {
    let uid = header(&headers, UID_HEADER);
    let served = server.namespaces.get(&namespace).await?.ok_or_else(unknown_sweep)?;
    if served.queries.live(&sweep.as_str().into(), uid).await.is_none() {
        return Err(unknown_sweep());
    }
    if !server.renewals.try_start(uid) {
        return Ok(());
    }
    let key = server.signer.sign(&server.signer.stamp(), &["read", &namespace, &sweep, uid]);
    // The uid keeps the patch from landing on a new object of the same name.
    let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": {KEY_ANNOTATION: key}}}));
    let params = PatchParams { field_manager: Some("sweepgrid-access".into()), ..PatchParams::default() };
    let sweeps = Api::<Sweep>::namespaced(server.client.clone(), &namespace);
    call_api_server("write a key on the Sweep", sweeps.patch_metadata(&sweep, &params, &patch)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn asking_often_renews_no_sooner() {
        let (renewals, mut turns) = (Renewals::default(), 0);
        for _ in 0..30 {
            turns += u32::from(renewals.try_start("a"));
            tokio::time::advance(KEY_RENEWAL / 10).await;
        }
        assert_eq!((turns, renewals.try_start("b")), (3, true));
    }
}
