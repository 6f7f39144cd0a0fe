//! Locks a store in a bucket, with an object that the lock's holder keeps rewriting. No clocks are compared.

use std::time::Duration;

use object_store::path::Path;
use object_store::{ObjectStoreExt, PutMode, UpdateVersion};
use tokio::task::JoinHandle;

use super::objects::Objects;
use super::{Error, envelope};

const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// A lease that does not change over this many checks, a second apart, has lost its holder.
const CHECKS: u32 = 10;

pub struct Lease {
    objects: Objects,
    path: Path,
    renewing: JoinHandle<()>,
}

pub enum LeaseState {
    Held,
    /// Nobody holds the lease. If a dead holder has left its object, this is the version that must be replaced.
    Free(Option<UpdateVersion>),
}

async fn version(objects: &Objects, path: &Path) -> Result<Option<UpdateVersion>, Error> {
    match objects.inner.head(path).await {
        Ok(found) => Ok(Some(UpdateVersion { e_tag: found.e_tag, version: found.version })),
        Err(object_store::Error::NotFound { .. }) => Ok(None),
        Err(error) => Err(error.into()),
    }
}

/// Watches a lease for as long as it takes to tell whether its holder is alive.
pub async fn watch(objects: &Objects, path: &Path) -> Result<LeaseState, Error> {
    let Some(first) = version(objects, path).await? else { return Ok(LeaseState::Free(None)) };
    for _ in 0..CHECKS {
        tokio::time::sleep(Duration::from_secs(1)).await;
        match version(objects, path).await? {
            None => return Ok(LeaseState::Free(None)),
            Some(later) if later != first => return Ok(LeaseState::Held),
            Some(_) => {}
        }
    }
    Ok(LeaseState::Free(Some(first)))
}

/// Writes the lease over the version `replacing`, or creates it. Returns false if another write came first.
async fn write(objects: &Objects, path: &Path, holder: &str, replacing: Option<UpdateVersion>) -> Result<bool, Error> {
    // The random number makes each write a new version, even where the version is a hash of the content.
    let body = envelope::seal(serde_json::json!([holder, fastrand::u64(..)]).to_string().as_bytes());
    let mode = replacing.map_or(PutMode::Create, PutMode::Update);
    match objects.inner.put_opts(path, body.into(), mode.into()).await {
        Ok(_) => Ok(true),
        Err(object_store::Error::AlreadyExists { .. } | object_store::Error::Precondition { .. }) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

/// Rewrites the lease if it is still ours, and returns whether it is. The lease is read first, since the answer to our
/// last write may have been lost.
async fn renew(objects: &Objects, path: &Path, holder: &str) -> Result<bool, Error> {
    let seen = version(objects, path).await?;
    let content = objects.get::<(String, u64)>(path).await?;
    let ours = content.is_some_and(|(found, _)| found == holder);
    if ours {
        write(objects, path, holder, seen).await?;
    }
    Ok(ours)
}

/// Returns only when the lease is known to be lost. A renewal that fails is tried again.
async fn keep_renewing(objects: Objects, path: Path, holder: String) {
    loop {
        tokio::time::sleep(RENEW_INTERVAL).await;
        if let Ok(false) = renew(&objects, &path, &holder).await {
            return;
        }
    }
}

impl Lease {
    /// Takes the lease, or returns `None` if another process has it.
    pub async fn take(objects: &Objects, path: Path) -> Result<Option<Self>, Error> {
        let holder = uuid::Uuid::new_v4().to_string();
        let LeaseState::Free(stale) = watch(objects, &path).await? else { return Ok(None) };
        if !write(objects, &path, &holder, stale).await? {
            return Ok(None);
        }
        let renewing = tokio::spawn(keep_renewing(objects.clone(), path.clone(), holder));
        Ok(Some(Self { objects: objects.clone(), path, renewing }))
    }

    /// Waits until the lease is no longer being renewed.
    pub async fn lost(&mut self) {
        if !self.renewing.is_finished() {
            let _ = (&mut self.renewing).await;
        }
    }

    pub async fn release(mut self) {
        if !self.renewing.is_finished() {
            self.renewing.abort();
            self.lost().await;
            let _ = tokio::time::timeout(RENEW_INTERVAL, self.objects.delete(&self.path)).await;
        }
    }
}
