//! Keeps two processes from placing the same work out of one store.

use std::fs::{File, TryLockError};
use std::path::Path;
use std::time::Duration;

use futures::future::try_join_all;

use super::lease::{Lease, LeaseObject};
use super::{Error, Store};

const FOLDER: &str = "locks";
/// The name of the lock on the whole store, which excludes the lock of every Sweep.
const ALL: &str = "all";

/// A lock on a store or on one Sweep in it. The lock ends with its process, however that ends: in a directory at once,
/// and in a bucket within a quarter of a minute.
pub struct Lock {
    _files: Vec<File>,
    lease: Option<Lease>,
    /// What is locked, in words for an error message.
    what: String,
}

/// Locks a file in a store's directory. Returns `None` if another process has the lock.
fn lock_file(dir: &Path, name: &str, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<File>, Error> {
    let failed = |cause| Error::Directory { dir: dir.into(), cause };
    let locks = dir.join(FOLDER);
    let file = std::fs::create_dir_all(&locks)
        .and_then(|()| File::options().read(true).append(true).create(true).open(locks.join(name)));
    let file = file.map_err(failed)?;
    match lock(&file) {
        Ok(()) => Ok(Some(file)),
        Err(TryLockError::WouldBlock) => Ok(None),
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
    }
}

impl Store {
    async fn lock(&self, name: &str, what: String) -> Result<Lock, Error> {
        let busy = Error::InUse(what.clone());
        let store_busy = || Error::InUse(format!("the store {}", self.location));
        if let Some(dir) = self.location.dir() {
            let mut files = vec![lock_file(dir, name, File::try_lock)?.ok_or(busy)?];
            if name != ALL {
                files.push(lock_file(dir, ALL, File::try_lock_shared)?.ok_or_else(store_busy)?);
            }
            return Ok(Lock { _files: files, lease: None, what });
        }
        let form = self.etag_form().await?;
        let object = |path| LeaseObject { objects: self.objects.clone(), path, form };
        let lease = object([FOLDER, name].into_iter().collect()).take().await?.ok_or(busy)?;
        // The rivals of the whole store's lease are the Sweeps' leases, and the other way round.
        let all = self.objects.list(&FOLDER.into()).await?.into_iter().map(|lease| lease.location);
        let rivals: Vec<_> = all.filter(|other| (other.filename() == Some(ALL)) != (name == ALL)).map(object).collect();
        if try_join_all(rivals.iter().map(LeaseObject::clear_if_abandoned)).await?.contains(&false) {
            lease.release().await;
            return Err(store_busy());
        }
        Ok(Lock { _files: Vec::new(), lease: Some(lease), what })
    }

    /// Waits for a lock that each process holds only for a moment. A bucket has no such lock, and gives `None`.
    pub(super) async fn lock_briefly(&self, name: &str) -> Result<Option<File>, Error> {
        let Some(dir) = self.location.dir() else { return Ok(None) };
        loop {
            if let Some(file) = lock_file(dir, name, File::try_lock)? {
                return Ok(Some(file));
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    /// Locks the whole store, for the operator.
    pub async fn lock_all(&self) -> Result<Lock, Error> {
        self.lock(ALL, format!("the store {}", self.location)).await
    }

    /// Locks one Sweep, for `run`. Other processes may run other Sweeps from the same store.
    pub async fn lock_sweep(&self, namespace: &str, sweep: &str) -> Result<Lock, Error> {
        let name = blake3::hash(format!("{namespace}/{sweep}").as_bytes()).to_hex();
        self.lock(&name[..32], format!("Sweep {sweep} in the store {}", self.location)).await
    }
}

impl Lock {
    /// Returns only if another process has taken over, as it may when this one was cut off from a bucket.
    pub async fn lost(&mut self) -> Error {
        match &mut self.lease {
            Some(lease) => lease.lost().await,
            None => std::future::pending().await,
        }
        Error::InUse(self.what.clone())
    }

    /// Gives the lock up, which spares the next process the wait for a lease to expire.
    pub async fn release(self) {
        if let Some(lease) = self.lease {
            lease.release().await;
        }
    }
}
