//! Reads and writes single objects, with their checksums.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, envelope};
use crate::lease_guard::LeaseGuard;

/// The pauses after which a write is tried again if it has met another operation on the same object.
const CONFLICT_PAUSES: [Duration; 3] = [Duration::from_millis(50), Duration::from_millis(200), Duration::from_secs(1)];

#[derive(Clone)]
pub struct Objects {
    pub inner: Arc<dyn ObjectStore>,
    existence_check: ExistenceCheck,
    /// Nothing is written or deleted while this does not hold. It has no limit unless we have taken a bucket's lease.
    pub lease_guard: LeaseGuard,
}

/// How a write finds out that an object is there already.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ExistenceCheck {
    /// The write is tried, and fails.
    ByWriteError,
    /// The object is looked for first. `LocalFileSystem` panics in making the write's error if the name of its
    /// directory is not UTF-8.
    BeforeWrite,
}

fn damaged(path: &Path, error: &serde_json::Error) -> Error {
    Error::Damaged { path: path.clone(), why: error.to_string() }
}

pub fn encode(path: &Path, value: &(impl Serialize + ?Sized)) -> Result<Vec<u8>, Error> {
    serde_json::to_vec(value).map_err(|error| damaged(path, &error))
}

impl Objects {
    pub fn new(inner: impl ObjectStore, existence_check: ExistenceCheck) -> Self {
        Self { inner: Arc::new(inner), existence_check, lease_guard: LeaseGuard::default() }
    }

    /// Makes a change, and gives it up as soon as the lease is in doubt.
    async fn under_lease<T>(&self, change: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
        tokio::select! {
            biased;
            () = self.lease_guard.run_out() => Err(Error::LeaseInDoubt),
            changed = change => changed,
        }
    }

    /// Reads an object's ETag, and the object with its header.
    pub async fn get_with_etag(&self, path: &Path) -> Result<Option<(String, Bytes)>, Error> {
        match self.inner.get(path).await {
            Ok(found) => Ok(Some((found.meta.e_tag.clone().unwrap_or_default(), found.bytes().await?))),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn get_sealed(&self, path: &Path) -> Result<Option<Bytes>, Error> {
        Ok(self.get_with_etag(path).await?.map(|(_, bytes)| bytes))
    }

    pub async fn get_bytes(&self, path: &Path) -> Result<Option<Bytes>, Error> {
        let Some(bytes) = self.get_sealed(path).await? else { return Ok(None) };
        Ok(Some(bytes.slice_ref(envelope::open(path, &bytes)?)))
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<T>, Error> {
        Ok(self.get_with_version(path).await?.map(|(_, value)| value))
    }

    /// Reads an object, with the version of the format in which it was written.
    pub async fn get_with_version<T: DeserializeOwned>(&self, path: &Path) -> Result<Option<(u32, T)>, Error> {
        let Some(bytes) = self.get_sealed(path).await? else { return Ok(None) };
        let (version, body) = envelope::open_with_version(path, &bytes)?;
        Ok(Some((version, serde_json::from_slice(body).map_err(|error| damaged(path, &error))?)))
    }

    pub async fn has(&self, path: &Path) -> Result<bool, Error> {
        match self.inner.head(path).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::NotFound { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// A text that changes whenever an object is written. It is empty if there is no such object.
    pub async fn stamp(&self, path: &Path) -> Result<String, Error> {
        match self.inner.head(path).await {
            Ok(ObjectMeta { last_modified, size, e_tag, .. }) => Ok(format!("{last_modified} {size} {e_tag:?};")),
            Err(object_store::Error::NotFound { .. }) => Ok(String::new()),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes an object with its header. Returns false if the mode is `Create`, and an object is there.
    pub async fn put_sealed(&self, path: &Path, sealed: Bytes, mode: PutMode) -> Result<bool, Error> {
        let creates = mode == PutMode::Create;
        if creates && self.existence_check == ExistenceCheck::BeforeWrite && self.has(path).await? {
            return Ok(false);
        }
        let mut pauses = CONFLICT_PAUSES.into_iter();
        loop {
            match self.inner.put_opts(path, sealed.clone().into(), mode.clone().into()).await {
                Ok(_) => return Ok(true),
                // object_store gives this error for every 409 too, with which a bucket says that it has stored nothing.
                Err(object_store::Error::AlreadyExists { .. }) if creates && self.has(path).await? => return Ok(false),
                Err(object_store::Error::AlreadyExists { .. }) => {
                    tokio::time::sleep(pauses.next().ok_or_else(|| Error::Conflict(path.clone()))?).await;
                }
                Err(error) => return Err(error.into()),
            }
        }
    }

    async fn write(&self, path: &Path, body: &[u8], mode: PutMode) -> Result<bool, Error> {
        self.under_lease(self.put_sealed(path, envelope::seal(body).into(), mode)).await
    }

    pub async fn put_bytes(&self, path: &Path, body: &[u8], mode: PutMode) -> Result<(), Error> {
        self.write(path, body, mode).await.map(drop)
    }

    /// Writes an object unless it exists already, so a write whose answer was lost can be repeated.
    pub async fn create(&self, path: &Path, value: &(impl Serialize + ?Sized)) -> Result<(), Error> {
        self.put_bytes(path, &encode(path, value)?, PutMode::Create).await
    }

    /// Makes sure that an object which only this writer can have made has this body. If another body is there, it was
    /// torn, or is a late write of a process that died before it could act on it, and so it is replaced.
    pub async fn create_or_repair(&self, path: &Path, body: &[u8]) -> Result<(), Error> {
        if self.write(path, body, PutMode::Create).await? {
            return Ok(());
        }
        match self.get_bytes(path).await {
            Ok(Some(found)) if found == body => Ok(()),
            Ok(_) | Err(Error::Damaged { .. }) => self.put_bytes(path, body, PutMode::Overwrite).await,
            Err(error) => Err(error),
        }
    }

    pub async fn replace(&self, path: &Path, value: &impl Serialize) -> Result<(), Error> {
        self.put_bytes(path, &encode(path, value)?, PutMode::Overwrite).await
    }

    pub async fn delete(&self, path: &Path) -> Result<(), Error> {
        let delete = async {
            match self.inner.delete(path).await {
                Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
                Err(error) => Err(error.into()),
            }
        };
        self.under_lease(delete).await
    }

    /// Lists everything below a prefix, in the order of the names.
    pub async fn list(&self, prefix: &Path) -> Result<Vec<ObjectMeta>, Error> {
        let mut all: Vec<_> = self.inner.list(Some(prefix)).try_collect().await?;
        all.sort_by(|a, b| a.location.cmp(&b.location));
        Ok(all)
    }

    /// The names of the folders directly below a prefix.
    pub async fn folders(&self, prefix: &Path) -> Result<Vec<String>, Error> {
        let listing = self.inner.list_with_delimiter(Some(prefix)).await?;
        Ok(listing.common_prefixes.iter().filter_map(Path::filename).map(String::from).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::mock::{Bucket, Quirks};

    #[tokio::test]
    async fn a_write_that_meets_a_conflict_is_repeated_or_fails_and_is_never_taken_for_stored() {
        for mode in [PutMode::Create, PutMode::Overwrite] {
            let bucket = Bucket::start(Quirks::default()).await;
            let (objects, path) = (bucket.store().objects, Path::from("a"));
            bucket.set(Quirks { conflicts: u32::MAX, ..Quirks::default() });
            assert!(objects.put_bytes(&path, b"1", mode.clone()).await.is_err());
            bucket.set(Quirks { conflicts: 2, ..Quirks::default() });
            objects.put_bytes(&path, b"2", mode).await.unwrap();
            objects.put_bytes(&path, b"3", PutMode::Create).await.unwrap();
            assert_eq!(objects.get::<u32>(&path).await.unwrap(), Some(2));
        }
    }
}
