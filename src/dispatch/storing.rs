//! Retries the writes to the store that must succeed before anything that depends on them happens.

use std::time::Duration;

use tokio::sync::mpsc;

use super::Message;
use crate::lease_guard::LeaseGuard;
use crate::store::{Error, NamespaceStore};

/// A namespace's store, with a channel on which calls report to the dispatch loop.
#[derive(Clone)]
pub struct RetryingStore {
    store: NamespaceStore,
    messages: mpsc::Sender<Message>,
}

impl std::ops::Deref for RetryingStore {
    type Target = NamespaceStore;

    fn deref(&self) -> &NamespaceStore {
        &self.store
    }
}

impl RetryingStore {
    pub fn new(store: NamespaceStore, messages: mpsc::Sender<Message>) -> Self {
        Self { store, messages }
    }

    /// Sends a message to the loop. A failure is ignored, because the calls of a loop that has ended are about to be
    /// dropped.
    pub async fn send(&self, message: Message) {
        let _ = self.messages.send(message).await;
    }

    /// Tells the loop whenever the store's lease is in doubt, since its other calls then stand still.
    pub async fn report_lease_trouble(self, guard: LeaseGuard) {
        loop {
            guard.run_out().await;
            self.send(Message::StoreTrouble(0, Some(Error::LeaseInDoubt.to_string()))).await;
            guard.renewed().await;
            self.send(Message::StoreTrouble(0, None)).await;
        }
    }

    /// Tries a write until it succeeds. Meanwhile the Sweeps' reports say what is wrong.
    pub async fn retry_until_ok<T, F: Future<Output = Result<T, Error>>>(&self, write: impl Fn() -> F) -> T {
        let number = fastrand::u64(..);
        let mut failures = 0;
        let written = loop {
            let error = match write().await {
                Ok(written) => break written,
                Err(error) => error,
            };
            tracing::error!(namespace = %self.store.namespace, "{error}");
            self.send(Message::StoreTrouble(number, Some(error.to_string()))).await;
            failures += 1;
            tokio::time::sleep(Duration::from_secs(failures.min(15))).await;
        };
        if failures > 0 {
            self.send(Message::StoreTrouble(number, None)).await;
        }
        written
    }
}
