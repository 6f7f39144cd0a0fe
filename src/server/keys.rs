//! How a caller shows that it can read a Sweep: when asked, we write a short-lived key on the Sweep, and it sends that.
//!
//! The API server thus does the checking, and we never see a login. The key is in an annotation, so that the status
//! keeps its one writer and its pace. One that has expired is left there, since removing it would be a write unasked.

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

use super::sweeps::{sweep_path, unknown};
use super::{Refusal, Server, TICKET_HEADER, UID_HEADER, ask_cluster, header};
use crate::api::{KEY_ANNOTATION, KEY_RENEWAL, Sweep};

/// When each Sweep, by its uid, last got a key.
#[derive(Default)]
pub struct Renewals(Mutex<HashMap<String, Instant>>);

impl Renewals {
    /// A write that then fails counts too, or asking could cause any number of them.
    fn take_turn(&self, uid: &str) -> bool {
        let mut recent = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        recent.retain(|_, at| at.elapsed() < KEY_RENEWAL);
        !recent.contains_key(uid) && recent.insert(uid.into(), Instant::now()).is_none()
    }
}

pub fn routes() -> Router<Arc<Server>> {
    Router::new().route(&(sweep_path("{namespace}", "{sweep}") + "/key"), post(renew))
}

/// The uid of the Sweep that the caller has a key to.
pub fn check<'a>(server: &Server, namespace: &str, sweep: &str, headers: &'a HeaderMap) -> Result<&'a str, Refusal> {
    let uid = header(headers, UID_HEADER);
    match server.mint.verify(header(headers, TICKET_HEADER), &["read", namespace, sweep, uid]) {
        Some(_) => Ok(uid),
        None => Err((StatusCode::FORBIDDEN, "this is no current key of that Sweep".into())),
    }
}

/// The uid proves little, but keeps a stranger from causing writes, and from learning which Sweeps there are.
async fn renew(
    State(server): State<Arc<Server>>,
    Path((namespace, sweep)): Path<(String, String)>,
    headers: HeaderMap,
) -> Result<(), Refusal> {
    let uid = header(&headers, UID_HEADER);
    server
        .queries(&namespace)
        .await
        .ok_or_else(unknown)?
        .live(&sweep.as_str().into(), uid)
        .await
        .ok_or_else(unknown)?;
    if !server.renewals.take_turn(uid) {
        return Ok(());
    }
    let key = server.mint.sign(&server.mint.stamp(), &["read", &namespace, &sweep, uid]);
    // The uid keeps it from landing on a new object of the same name.
    let patch = Patch::Merge(json!({"metadata": {"uid": uid, "annotations": {KEY_ANNOTATION: key}}}));
    let params = PatchParams { field_manager: Some("sweepgrid-access".into()), ..PatchParams::default() };
    let sweeps = Api::<Sweep>::namespaced(server.client.clone(), &namespace);
    ask_cluster("write a key on the Sweep", sweeps.patch_metadata(&sweep, &params, &patch)).await.map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn asking_often_renews_no_sooner() {
        let (renewals, mut turns) = (Renewals::default(), 0);
        for _ in 0..30 {
            turns += u32::from(renewals.take_turn("a"));
            tokio::time::advance(KEY_RENEWAL / 10).await;
        }
        assert_eq!((turns, renewals.take_turn("b")), (3, true));
    }
}
