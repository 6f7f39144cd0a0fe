//! Reads the Secrets that pools name, and holds each with a finalizer for as long as a site needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;

use super::cache::Listed;
use super::reader::{Reader, secret_data};
use super::writer::{Writer, has_finalizer, is_deleted};
use crate::dispatch::DesiredSecret;

/// The Secrets of a namespace that carry our finalizer.
pub struct Secrets(Reader<DesiredSecret>);

impl Default for Secrets {
    fn default() -> Self {
        Self(Reader::new("read the Secret"))
    }
}

impl Secrets {
    /// Returns the Secrets that pools may use. A Secret is used only once it has our finalizer, so that it cannot
    /// vanish while jobs are still at its site.
    pub async fn read(
        &mut self,
        writer: &mut Writer,
        listed: &Listed<Secret>,
        named: &BTreeSet<&str>,
    ) -> BTreeMap<String, DesiredSecret> {
        let mut wanted = listed.clone();
        wanted.retain(|name, secret| named.contains(name.as_str()) || has_finalizer(&**secret));
        self.0.keep_only(&wanted);
        for (name, metadata) in &wanted {
            let Some(mut secret) = self.0.fetch_if_changed(writer, metadata).await else { continue };
            if named.contains(name.as_str()) {
                secret = writer.set_finalizer(&secret, true).await.unwrap_or(secret);
            }
            let deleting = is_deleted(&secret);
            if has_finalizer(&secret) {
                self.0.insert(metadata, DesiredSecret { data: Arc::new(secret_data(secret)), deleting });
            } else if deleting {
                self.0.remove(name);
            }
        }
        self.0.values().clone()
    }

    /// Removes our finalizer from the Secrets that no site uses, and that no pool is about to use.
    pub async fn release(
        &self,
        writer: &mut Writer,
        listed: &Listed<Secret>,
        named: &BTreeSet<&str>,
        in_use: &BTreeSet<String>,
    ) {
        for (name, secret) in listed {
            if !in_use.contains(name) && (is_deleted(&**secret) || !named.contains(name.as_str())) {
                writer.set_finalizer(&**secret, false).await;
            }
        }
    }
}
