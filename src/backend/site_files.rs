//! Moves files to and from a site, in pieces of a few megabytes. These transfers do not wait for the sequencer.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::agent::Agent;
use super::faults::unexpected;
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{ShardName, StepId};
use crate::space::Item;
use crate::store::NamespaceStore;
use crate::wire::archive::CHUNK;
use crate::wire::call::{Reply, Request};
use crate::wire::layout::{ITEMS, stream};

/// How long one caller may send items before it lets others have a turn.
const TURN: Duration = Duration::from_secs(3);
/// Each piece takes several calls to a filesystem, which may be slow, and a call to a site has a deadline.
const PIECES_PER_CALL: usize = 256;

pub struct SiteFiles {
    agent: Arc<Agent>,
    store: NamespaceStore,
    /// Held while items are sent, so that two callers never send the same bytes.
    supplying: Mutex<()>,
}

impl SiteFiles {
    pub(super) fn new(agent: Arc<Agent>, store: NamespaceStore) -> Self {
        Self { agent, store, supplying: Mutex::default() }
    }

    /// The items that are not whole at the site, each with how many of its bytes are there.
    async fn incomplete<'a>(&self, items: &'a [Arc<Item>]) -> Result<Vec<(&'a Item, u64)>, Fault> {
        let requests: Vec<_> = items.iter().map(|item| Request::Stock { item: item.name.clone() }).collect();
        let mut incomplete = Vec::new();
        for (item, reply) in items.iter().zip(self.agent.transfer(&requests).await?) {
            match reply {
                Reply::Stock(Some(length)) => incomplete.push((&**item, length.min(item.size))),
                // The item is whole.
                Reply::Stock(None) => {}
                other => return Err(unexpected(Some(other))),
            }
        }
        Ok(incomplete)
    }

    /// Sends what the site lacks of these items, for at most one [`TURN`]. Returns whether all items are whole there.
    pub async fn supply(&self, items: &[Arc<Item>], sent: &mut Transfer) -> Result<bool, Fault> {
        if self.incomplete(items).await?.is_empty() {
            return Ok(true);
        }
        let _guard = self.supplying.lock().await;
        // Another caller may have sent some of the items while we waited.
        let mut incomplete = self.incomplete(items).await?;
        let started = Instant::now();
        while !incomplete.is_empty() && started.elapsed() < TURN {
            let mut requests = Vec::new();
            let mut size = 0;
            while size < CHUNK
                && requests.len() < PIECES_PER_CALL
                && let Some((item, offset)) = incomplete.pop()
            {
                let bytes = self.store.piece(item, offset).await;
                let bytes = bytes.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
                let end = offset + bytes.len() as u64;
                if end < item.size {
                    incomplete.push((item, end));
                }
                size += end - offset;
                requests.push(Request::Supply { item: item.name.clone(), offset, bytes, last: end >= item.size });
            }
            self.agent.transfer_and_check(&requests).await?;
            sent.bytes += size;
        }
        sent.seconds += started.elapsed().as_secs_f64();
        Ok(incomplete.is_empty())
    }

    /// Sends all that the site lacks of any number of items. If this fails, whatever has arrived stays at the site.
    pub async fn supply_all(&self, items: &[Arc<Item>], sent: &mut Transfer) -> Result<(), Fault> {
        for batch in items.chunks(PIECES_PER_CALL) {
            while !self.supply(batch, sent).await? {}
        }
        Ok(())
    }

    /// Reads parts of a shard's files. A part is a file's name, an offset, and the most bytes to read from there.
    /// A missing file reads as empty.
    pub async fn read(&self, shard: &ShardName, parts: Vec<(String, u64, u64)>) -> Result<Vec<Vec<u8>>, Fault> {
        let request = |(file, offset, most)| Request::Read { shard: shard.to_string(), file, offset, most };
        let bytes = |reply| match reply {
            Reply::Bytes(bytes) => Ok(bytes),
            other => Err(unexpected(Some(other))),
        };
        let requests: Vec<_> = parts.into_iter().map(request).collect();
        self.agent.transfer(&requests).await?.into_iter().map(bytes).collect()
    }

    /// Reads like [`Self::read`], but never installs the runner, so a site that has been cleaned up stays clean.
    pub async fn peek(&self, shard: &ShardName, parts: Vec<(String, u64, u64)>) -> Result<Vec<Vec<u8>>, Fault> {
        self.agent.attach().await?;
        self.read(shard, parts).await
    }

    /// Removes some of a shard's files.
    pub async fn discard(&self, shard: &ShardName, files: Vec<String>) -> Result<(), Fault> {
        let requests: Vec<_> =
            files.into_iter().map(|file| Request::Discard { shard: shard.to_string(), file }).collect();
        self.agent.transfer_and_check(&requests).await
    }

    /// Turns a shard's archives into items, so that a later task at this site needs no transfer. `files` pairs each
    /// archive's name with its item's name.
    pub async fn keep(&self, shard: &ShardName, files: Vec<(String, String)>) -> Result<(), Fault> {
        let request = |(file, item)| Request::Keep { shard: shard.to_string(), file, item };
        self.agent.transfer_and_check(&files.into_iter().map(request).collect::<Vec<_>>()).await
    }

    /// Removes checkpoints of a step. `names` are those that are directories, and `items` those that came as archives.
    pub async fn drop_checkpoints(&self, step: &StepId, names: Vec<String>, items: Vec<String>) -> Result<(), Fault> {
        let mut requests: Vec<_> =
            names.into_iter().map(|name| Request::DropCheckpoint { sweep: step.to_string(), name }).collect();
        if !items.is_empty() {
            let paths = items.iter().map(|item| format!("{ITEMS}/{}", stream(item))).collect();
            requests.push(Request::Clear { paths });
        }
        self.agent.transfer_and_check(&requests).await
    }

    /// Removes the handed items and the checkpoints of these steps, or with `others` those of all other steps. Also
    /// removes items that have long been unused.
    pub async fn tidy(&self, steps: &[StepId], others: bool) -> Result<(), Fault> {
        self.agent.clear(Request::Tidy { sweeps: steps.iter().map(StepId::to_string).collect(), others }).await
    }
}
