//! Parses and opens a store's location: a directory, or a bucket with the S3 API.

use std::fmt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use object_store::RetryConfig;
use object_store::local::LocalFileSystem;
use object_store::prefix::PrefixStore;

use super::Error;
use super::credentials::{bucket_settings, has_aws_credentials};
use super::objects::{ExistenceCheck, Objects};

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Location {
    Directory(PathBuf),
    Bucket { name: String, prefix: String },
}

impl FromStr for Location {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let Some((scheme, rest)) = text.split_once("://") else { return Ok(Self::Directory(text.into())) };
        match rest.split_once('/').unwrap_or((rest, "")) {
            (name, prefix) if scheme == "s3" && !name.is_empty() => {
                Ok(Self::Bucket { name: name.into(), prefix: prefix.trim_matches('/').into() })
            }
            _ => Err("give a directory, or s3://BUCKET/PREFIX"),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Directory(dir) => dir.display().fmt(f),
            Self::Bucket { name, prefix } => write!(f, "s3://{name}/{prefix}"),
        }
    }
}

impl Default for Location {
    fn default() -> Self {
        Self::Directory(".sweepgrid/store".into())
    }
}

impl Location {
    pub fn dir(&self) -> Option<&Path> {
        if let Self::Directory(dir) = self { Some(dir) } else { None }
    }

    /// Creates the store's directory, if it has one, so that only its owner can enter it.
    pub(super) fn create_dir(&self) -> Result<(), Error> {
        let Some(dir) = self.dir() else { return Ok(()) };
        let made = std::fs::DirBuilder::new().recursive(true).mode(0o700).create(dir);
        made.map_err(|cause| Error::Directory { dir: dir.into(), cause })
    }

    /// The same location, with a directory's path made absolute and free of symbolic links.
    pub(super) fn resolved(&self) -> Result<Self, Error> {
        let Some(dir) = self.dir() else { return Ok(self.clone()) };
        dir.canonicalize().map(Self::Directory).map_err(|_| Error::NoStore(self.clone()))
    }

    /// The location as a store that is opened there gives it.
    pub fn resolved_if_present(&self) -> Self {
        self.resolved().unwrap_or_else(|_| self.clone())
    }

    pub(super) fn objects(&self) -> Result<Objects, Error> {
        let (name, prefix) = match self.resolved()? {
            Self::Directory(dir) => {
                let existence_check =
                    if dir.to_str().is_some() { ExistenceCheck::ByWriteError } else { ExistenceCheck::BeforeWrite };
                return Ok(Objects::new(LocalFileSystem::new_with_prefix(dir)?.with_fsync(true), existence_check));
            }
            Self::Bucket { name, prefix } => (name, prefix),
        };
        // The client gives up soon. A caller that must succeed tries again, and meanwhile says what is wrong.
        let retry = RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(15), ..RetryConfig::default() };
        let builder = bucket_settings().with_bucket_name(name).with_retry(retry);
        if !has_aws_credentials(&builder) {
            return Err(Error::NoCredentials(self.clone()));
        }
        Ok(Objects::new(PrefixStore::new(builder.build()?, prefix), ExistenceCheck::ByWriteError))
    }
}
