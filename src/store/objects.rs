//! Reads and writes single objects, with their checksums.

use std::sync::Arc;

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::path::Path;
use object_store::{ObjectMeta, ObjectStore, ObjectStoreExt, PutMode};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Error, envelope};

#[derive(Clone)]
pub struct Objects {
    pub inner: Arc<dyn ObjectStore>,
    pub existence_check: ExistenceCheck,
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
    async fn get_sealed(&self, path: &Path) -> Result<Option<Bytes>, Error> {
        match self.inner.get(path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            found => Ok(Some(found?.bytes().await?)),
        }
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

    /// Returns false if the mode is `Create`, and an object is there.
    async fn write(&self, path: &Path, body: &[u8], mode: PutMode) -> Result<bool, Error> {
        if mode == PutMode::Create && self.existence_check == ExistenceCheck::BeforeWrite && self.has(path).await? {
            return Ok(false);
        }
        match self.inner.put_opts(path, envelope::seal(body).into(), mode.into()).await {
            Ok(_) => Ok(true),
            Err(object_store::Error::AlreadyExists { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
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
        match self.inner.delete(path).await {
            Ok(()) | Err(object_store::Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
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
