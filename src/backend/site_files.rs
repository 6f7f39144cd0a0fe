//! Access to the files that a pool has at a site.

use std::sync::Arc;

use async_trait::async_trait;

use crate::fault::Fault;
use crate::model::Transfer;
use crate::names::{ShardName, StepId};
use crate::space::Item;

/// A part of a shard's file: the file's name, an offset, and the most bytes to read from there.
pub type Part = (String, u64, u64);

/// The defaults suit a site that keeps nothing but each job's own files.
#[async_trait]
pub trait SiteFiles: Send + Sync {
    /// Reads parts of a shard's files. A missing file reads as empty.
    async fn read(&self, shard: &ShardName, parts: Vec<Part>) -> Result<Vec<Vec<u8>>, Fault>;

    /// Reads like [`Self::read`], but installs nothing, so a site that has been cleaned up stays clean.
    async fn peek(&self, shard: &ShardName, parts: Vec<Part>) -> Result<Vec<Vec<u8>>, Fault> {
        self.read(shard, parts).await
    }

    /// Removes some of a shard's files.
    async fn discard(&self, shard: &ShardName, files: Vec<String>) -> Result<(), Fault>;

    /// For each path, a number that changes when its data does, or `None` if the site has nothing to read there.
    async fn stamps(&self, paths: &[String]) -> Result<Vec<Option<u64>>, Fault> {
        Ok(vec![None; paths.len()])
    }

    /// Spends a few seconds on sending what the site lacks of these items. Returns whether there is nothing more to send.
    async fn supply(&self, _items: &[Arc<Item>], _sent: &mut Transfer) -> Result<bool, Fault> {
        Ok(true)
    }

    /// Turns a shard's archives into items, so that a later task at this site needs no transfer. `files` pairs each
    /// archive's name with its item's name.
    async fn keep(&self, _shard: &ShardName, _files: Vec<(String, String)>) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes checkpoints of a step. `names` are those that are directories, and `items` those that came as archives.
    async fn drop_checkpoints(&self, _step: &StepId, _names: Vec<String>, _items: Vec<String>) -> Result<(), Fault> {
        Ok(())
    }

    /// Removes the handed items and the checkpoints of these steps, or with `others` those of all other steps. Also
    /// removes items that have long been unused.
    async fn tidy(&self, _steps: &[StepId], _others: bool) -> Result<(), Fault> {
        Ok(())
    }
}
