//! Calls the API server, each time with a deadline. A call that fails is logged and left for the next pass.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde::Serialize;
use serde_json::json;
use tokio::time::Instant;

use crate::api::{FINALIZER, Kind};
use crate::metrics::Passes;

const MANAGER: &str = "sweepgrid";
const DEADLINE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_secs(2);
/// The least time between two writes of one object's status.
pub const STATUS_GAP: Duration = Duration::from_secs(1);
/// About how many status writes a second may only show progress, for all objects of one kind in one namespace together.
const PROGRESS_RATE: u32 = 5;
/// The API server refuses an event with a longer note.
const NOTE_BYTES: usize = 1024;

/// The time between two writes of one status that only show progress, while this many objects are making progress.
pub fn progress_gap(objects: usize) -> Duration {
    STATUS_GAP * (objects as u32 / PROGRESS_RATE).max(1)
}

pub fn has_finalizer(object: &impl Resource) -> bool {
    object.finalizers().iter().any(|finalizer| finalizer == FINALIZER)
}

pub fn is_deleted(object: &impl Resource) -> bool {
    object.meta().deletion_timestamp.is_some()
}

pub async fn patch_finalizer<K: Kind>(api: &Api<K>, object: &K, present: bool) -> kube::Result<K> {
    let others = object.finalizers().iter().map(String::as_str).filter(|finalizer| *finalizer != FINALIZER);
    let finalizers: Vec<_> = others.chain(present.then_some(FINALIZER)).collect();
    let patch =
        Patch::Merge(json!({"metadata": {"resourceVersion": object.resource_version(), "finalizers": finalizers}}));
    let params = PatchParams { field_manager: Some(MANAGER.into()), ..PatchParams::default() };
    api.patch(&object.name_any(), &params, &patch).await
}

/// The content of a Kubernetes event.
#[derive(Debug, PartialEq, Eq)]
pub struct Notice {
    pub warning: bool,
    pub reason: String,
    pub note: String,
}

/// The statuses that we have written and when, by the object's uid. They are newer than those in the cache.
pub struct Written<S>(HashMap<String, (S, Instant)>);

impl<S> Default for Written<S> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<S> Written<S> {
    pub fn last(&self, object: &impl Resource) -> Option<&S> {
        self.0.get(object.meta().uid.as_ref()?).map(|(status, _)| status)
    }

    pub fn keep_only<'a, K: Resource + 'a>(&mut self, objects: impl Iterator<Item = &'a K>) {
        let uids: HashSet<_> = objects.filter_map(|object| object.meta().uid.as_ref()).collect();
        self.0.retain(|uid, _| uids.contains(uid));
    }
}

pub struct Writer {
    client: Client,
    pub namespace: String,
    /// When a pass is needed even if nothing changes.
    pub next_pass: Option<Instant>,
    pub passes: Arc<Passes>,
}

impl Writer {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self { client: client.clone(), namespace: namespace.into(), next_pass: None, passes: Passes::new(namespace) }
    }

    pub fn api<K: Kind>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), &self.namespace)
    }

    fn request_pass_by(&mut self, time: Instant) {
        self.next_pass = Some(self.next_pass.map_or(time, |planned| planned.min(time)));
    }

    /// Awaits a call. If it fails, returns `None` and asks for another pass. `what` completes "cannot ..." in the log.
    pub async fn attempt<T>(
        &mut self,
        what: &str,
        name: &str,
        call: impl Future<Output = kube::Result<T>>,
    ) -> Option<T> {
        let failure = match tokio::time::timeout(DEADLINE, call).await {
            Ok(Ok(value)) => return Some(value),
            // Our cache is behind, and is about to catch up.
            Ok(Err(kube::Error::Api(status))) if matches!(status.code, 404 | 409) => None,
            Ok(Err(error)) => Some(error.to_string()),
            Err(_) => Some("the API server did not answer".into()),
        };
        if let Some(why) = failure {
            tracing::warn!(namespace = self.namespace, name, "cannot {what}: {why}");
            self.passes.errors.inc();
        }
        self.request_pass_by(Instant::now() + RETRY);
        None
    }

    /// Adds or removes our finalizer. Returns the updated object, if it was changed.
    pub async fn set_finalizer<K: Kind>(&mut self, object: &K, present: bool) -> Option<K> {
        if has_finalizer(object) == present || (present && is_deleted(object)) {
            return None;
        }
        let api = self.api::<K>();
        self.attempt("change the finalizer", &object.name_any(), patch_finalizer(&api, object, present)).await
    }

    /// Whether `gap` has passed since an object's status was last written. If not, asks for a pass at the time when it
    /// has.
    pub fn may_write<S>(&mut self, written: &Written<S>, object: &impl Resource, gap: Duration) -> bool {
        let last = object.meta().uid.as_ref().and_then(|uid| written.0.get(uid));
        if let Some((_, written_at)) = last
            && Instant::now() < *written_at + gap
        {
            self.request_pass_by(*written_at + gap);
            return false;
        }
        true
    }

    pub async fn write_status<K: Kind, S: Serialize>(&mut self, written: &mut Written<S>, object: &K, status: S) {
        let api = self.api::<K>();
        let name = object.name_any();
        let uid = object.uid().unwrap_or_default();
        // The uid keeps the patch from landing on a new object of the same name.
        let patch = Patch::Apply(json!({
            "apiVersion": K::api_version(&()),
            "kind": K::kind(&()),
            "metadata": {"name": name, "uid": uid},
            "status": status,
        }));
        let params = PatchParams::apply(MANAGER).force();
        if self.attempt("write the status", &name, api.patch_status(&name, &params, &patch)).await.is_some() {
            written.0.insert(uid, (status, Instant::now()));
        }
    }

    /// Nothing depends on events, so an event that cannot be published is dropped.
    pub async fn publish_event<K: Kind>(&mut self, object: &K, Notice { warning, reason, mut note }: Notice) {
        tracing::info!(namespace = self.namespace, kind = %K::kind(&()), name = object.name_any(), reason, "{note}");
        note.truncate(note.floor_char_boundary(NOTE_BYTES));
        let type_ = if warning { EventType::Warning } else { EventType::Normal };
        let event = Event { type_, reason, note: Some(note), action: "Reconcile".into(), secondary: None };
        // A long-lived recorder would merge this event with an earlier one of the same reason, and keep the old note.
        let recorder = Recorder::new(self.client.clone(), MANAGER.into());
        let reference = object.object_ref(&());
        self.attempt("publish an event", &object.name_any(), recorder.publish(&event, &reference)).await;
    }
}
