//! Knows a site's Jobs and pods by watching them, so that a poll need not ask the API server.

use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use futures::StreamExt;
use kube::api::ListParams;
use kube::runtime::{WatchStreamExt, reflector, watcher};
use kube::{Api, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::task::JoinHandle;

use super::site::call;
use crate::api::Kind;
use crate::fault::Fault;

const PAGE: u32 = 500;

/// Lists objects as they are now, a page at a time.
pub async fn list<K: Clone + DeserializeOwned + Debug>(api: &Api<K>, params: ListParams) -> Result<Vec<Arc<K>>, Fault> {
    let (mut params, mut all) = (params.limit(PAGE), Vec::new());
    loop {
        let page = call(api.list(&params)).await?;
        all.extend(page.items.into_iter().map(Arc::new));
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(all);
        }
    }
}

struct Watch<K: Kind> {
    objects: reflector::Store<K>,
    /// False until the first list has come, and from a failure until the next news.
    works: Arc<AtomicBool>,
    task: JoinHandle<()>,
}

impl<K: Kind> Watch<K> {
    fn start(api: Api<K>, labels: &str) -> Self {
        let (objects, writer) = reflector::store();
        let events = watcher(api, watcher::Config::default().labels(labels)).default_backoff();
        let events = events.modify(|object| object.managed_fields_mut().clear()).reflect(writer);
        let works = Arc::new(AtomicBool::new(false));
        let noted = Arc::clone(&works);
        let task = tokio::spawn(events.for_each(move |event| {
            use watcher::Event::{Apply, Delete, InitDone};
            noted.store(matches!(event, Ok(InitDone | Apply(_) | Delete(_))), Ordering::Relaxed);
            std::future::ready(())
        }));
        Self { objects, works, task }
    }
}

impl<K: Kind> Drop for Watch<K> {
    fn drop(&mut self) {
        self.task.abort();
    }
}

/// The objects of one kind that have some labels.
pub struct Listing<K: Kind> {
    pub api: Api<K>,
    labels: String,
    watch: OnceLock<Watch<K>>,
}

impl<K: Kind> Listing<K> {
    pub fn new(api: Api<K>, labels: String) -> Self {
        Self { api, labels, watch: OnceLock::new() }
    }

    /// The objects as they were a moment ago. While the watch does not work they are listed, which also shows why.
    pub async fn recent(&self) -> Result<Vec<Arc<K>>, Fault> {
        let watch = self.watch.get_or_init(|| Watch::start(self.api.clone(), &self.labels));
        if watch.works.load(Ordering::Relaxed) { Ok(watch.objects.state()) } else { self.current("").await }
    }

    /// The objects as they are now. `more_terms` narrows the selection, and has a comma before each term.
    pub async fn current(&self, more_terms: &str) -> Result<Vec<Arc<K>>, Fault> {
        list(&self.api, ListParams::default().labels(&format!("{}{more_terms}", self.labels))).await
    }
}
