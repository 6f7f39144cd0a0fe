//! Reads the Secrets that pools name, and holds each with a finalizer for as long as a site needs it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use k8s_openapi::api::core::v1::Secret;
use kube::ResourceExt;
use kube::core::PartialObjectMeta;

use super::writer::{Writer, has_finalizer, is_deleted};
use crate::dispatch::DesiredSecret;

type Listed = BTreeMap<String, Arc<PartialObjectMeta<Secret>>>;

/// Each Secret that we hold, with the cached version that made us read it.
#[derive(Default)]
pub struct Secrets(BTreeMap<String, (Option<String>, DesiredSecret)>);

impl Secrets {
    /// A Secret is used only once it is held, so that it cannot vanish with jobs still at its site.
    pub async fn read(
        &mut self,
        writer: &mut Writer,
        listed: &Listed,
        named: &BTreeSet<&str>,
    ) -> BTreeMap<String, DesiredSecret> {
        let wanted =
            |name: &String| listed.get(name).is_some_and(|secret| named.contains(&**name) || has_finalizer(&**secret));
        self.0.retain(|name, _| wanted(name));
        for (name, cached) in listed.iter().filter(|(name, _)| wanted(name)) {
            if self.0.get(name).is_some_and(|(version, _)| *version == cached.resource_version()) {
                continue;
            }
            let api = writer.api::<Secret>();
            let Some(mut secret) = writer.attempt("read the Secret", name, api.get(name)).await else { continue };
            if named.contains(&**name) {
                secret = writer.hold(&secret, true).await.unwrap_or(secret);
            }
            if has_finalizer(&secret) {
                let deleting = is_deleted(&secret);
                let data = secret.data.into_iter().flatten().map(|(key, bytes)| (key, bytes.0)).collect();
                self.0.insert(
                    name.clone(),
                    (cached.resource_version(), DesiredSecret { data: Arc::new(data), deleting }),
                );
            } else if is_deleted(&secret) {
                self.0.remove(name);
            }
        }
        self.0.iter().map(|(name, (_, wish))| (name.clone(), wish.clone())).collect()
    }

    /// Lets go of the Secrets that no site uses, and that no pool is about to.
    pub async fn release(
        &self,
        writer: &mut Writer,
        listed: &Listed,
        named: &BTreeSet<&str>,
        in_use: &BTreeSet<String>,
    ) {
        for (name, secret) in listed {
            if !in_use.contains(name) && (is_deleted(&**secret) || !named.contains(&**name)) {
                writer.hold(&**secret, false).await;
            }
        }
    }
}
