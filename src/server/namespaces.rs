//! Knows which namespaces are being served, so that a request waits for its own namespace and for no other.

use std::collections::HashMap;

use axum::http::StatusCode;
use tokio::sync::watch;

use super::{CLUSTER_DEADLINE, HttpError};
use crate::dispatch::QueryHandle;
use crate::store::NamespaceStore;

#[derive(Clone)]
pub struct Served {
    /// The uid of the Namespace, which tells it apart from an earlier one of the same name.
    pub uid: String,
    pub store: NamespaceStore,
    pub queries: QueryHandle,
}

#[derive(Default)]
struct Known {
    /// Whether each of the operator's scopes has listed its objects. A scope is one namespace, or `None` for all.
    scopes: HashMap<Option<String>, bool>,
    /// A namespace has `None` while it is being opened.
    open: HashMap<String, Option<Served>>,
}

impl Known {
    fn has_answer_for(&self, namespace: &str) -> bool {
        let is_unlisted = |scope| self.scopes.get(&scope) == Some(&false);
        !is_unlisted(None) && !is_unlisted(Some(namespace.into())) && !matches!(self.open.get(namespace), Some(None))
    }
}

pub struct Namespaces(watch::Sender<Known>);

impl Namespaces {
    pub fn new(scopes: &[Option<String>]) -> Self {
        let scopes = scopes.iter().map(|scope| (scope.clone(), false)).collect();
        Self(watch::Sender::new(Known { scopes, ..Known::default() }))
    }

    pub fn scope_is_listed(&self, scope: Option<String>) {
        self.0.send_modify(|known| _ = known.scopes.insert(scope, true));
    }

    pub fn opening(&self, namespace: &str) {
        self.0.send_modify(|known| drop(known.open.insert(namespace.into(), None)));
    }

    pub fn serve(&self, namespace: &str, served: Served) {
        self.0.send_modify(|known| drop(known.open.insert(namespace.into(), Some(served))));
    }

    pub fn close(&self, namespace: &str) {
        self.0.send_modify(|known| drop(known.open.remove(namespace)));
    }

    pub(super) fn any_is_listed(&self) -> bool {
        self.0.borrow().scopes.values().any(|listed| *listed)
    }

    /// Returns `None` if the namespace is not served. A new leader gets requests before it knows that, and they wait.
    pub(super) async fn get(&self, namespace: &str) -> Result<Option<Served>, HttpError> {
        let mut known = self.0.subscribe();
        match tokio::time::timeout(CLUSTER_DEADLINE, known.wait_for(|known| known.has_answer_for(namespace))).await {
            Ok(Ok(known)) => Ok(known.open.get(namespace).cloned().flatten()),
            _ => Err((
                StatusCode::INTERNAL_SERVER_ERROR,
                "the operator cannot read that namespace; its log says why".into(),
            )),
        }
    }
}
