//! Bulk transfers to and from a site. They go beside the sequencer, in pieces of a few megabytes.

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

/// After so long a supply lets others have a turn.
const TURN: Duration = Duration::from_secs(3);
/// Each takes several calls to a filesystem, which may be slow, and a call to a site has a deadline.
const PIECES_PER_CALL: usize = 256;

pub struct SiteFiles {
    agent: Arc<Agent>,
    store: NamespaceStore,
    /// So that no byte crosses twice.
    supplying: Mutex<()>,
}

impl SiteFiles {
    pub(super) fn new(agent: Arc<Agent>, store: NamespaceStore) -> Self {
        Self { agent, store, supplying: Mutex::default() }
    }

    /// The items that are not whole at the site, each with how much of it is there.
    async fn lacking<'a>(&self, items: &'a [Arc<Item>]) -> Result<Vec<(&'a Item, u64)>, Fault> {
        let requests: Vec<_> = items.iter().map(|item| Request::Stock { item: item.name.clone() }).collect();
        let lack = |(item, reply): (&'a Arc<Item>, Reply)| match reply {
            Reply::Stock(length) => length.map(|length| Ok((&**item, length.min(item.size)))),
            other => Some(Err(unexpected(Some(other)))),
        };
        items.iter().zip(self.agent.transfer(&requests).await?).filter_map(lack).collect()
    }

    /// Sends what the site lacks of these items, for one turn. Says whether all is there.
    pub async fn supply(&self, items: &[Arc<Item>], sent: &mut Transfer) -> Result<bool, Fault> {
        if self.lacking(items).await?.is_empty() {
            return Ok(true);
        }
        let _alone = self.supplying.lock().await;
        let (mut lacking, started) = (self.lacking(items).await?, Instant::now());
        while !lacking.is_empty() && started.elapsed() < TURN {
            let (mut requests, mut size) = (Vec::new(), 0);
            while let Some((item, offset)) = lacking.pop_if(|_| size < CHUNK && requests.len() < PIECES_PER_CALL) {
                let bytes = self.store.piece(item, offset).await;
                let bytes = bytes.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
                let end = offset + bytes.len() as u64;
                lacking.extend((end < item.size).then_some((item, end)));
                size += end - offset;
                requests.push(Request::Supply { item: item.name.clone(), offset, bytes, last: end >= item.size });
            }
            self.agent.do_transfer(&requests).await?;
            sent.bytes += size;
        }
        sent.seconds += started.elapsed().as_secs_f64();
        Ok(lacking.is_empty())
    }

    /// Sends all that the site lacks of any number of items. Whatever has arrived stays, if it fails.
    pub async fn supply_all(&self, items: &[Arc<Item>], sent: &mut Transfer) -> Result<(), Fault> {
        for some in items.chunks(PIECES_PER_CALL) {
            while !self.supply(some, sent).await? {}
        }
        Ok(())
    }

    /// For each file and offset, at most so many bytes. One that is missing is empty.
    pub async fn read(&self, shard: &ShardName, parts: Vec<(String, u64, u64)>) -> Result<Vec<Vec<u8>>, Fault> {
        let request = |(file, offset, most)| Request::Read { shard: shard.to_string(), file, offset, most };
        let bytes = |reply| match reply {
            Reply::Bytes(bytes) => Ok(bytes),
            other => Err(unexpected(Some(other))),
        };
        self.agent.transfer(&parts.into_iter().map(request).collect::<Vec<_>>()).await?.into_iter().map(bytes).collect()
    }

    /// As [`Self::read`], for one who only looks: a site that has been cleaned up meanwhile stays so.
    pub async fn peek(&self, shard: &ShardName, parts: Vec<(String, u64, u64)>) -> Result<Vec<Vec<u8>>, Fault> {
        self.agent.attach().await?;
        self.read(shard, parts).await
    }

    pub async fn discard(&self, shard: &ShardName, files: Vec<String>) -> Result<(), Fault> {
        let requests: Vec<_> =
            files.into_iter().map(|file| Request::Discard { shard: shard.to_string(), file }).collect();
        self.agent.do_transfer(&requests).await
    }

    /// Makes items of archives, each given with its item's name, so that a task here needs no transfer.
    pub async fn keep(&self, shard: &ShardName, files: Vec<(String, String)>) -> Result<(), Fault> {
        let request = |(file, item)| Request::Keep { shard: shard.to_string(), file, item };
        self.agent.do_transfer(&files.into_iter().map(request).collect::<Vec<_>>()).await
    }

    /// Removes checkpoints of a step: directories by their names, and the items that archives of others have become.
    pub async fn drop_checkpoints(&self, step: &StepId, names: Vec<String>, items: Vec<String>) -> Result<(), Fault> {
        let mut requests: Vec<_> =
            names.into_iter().map(|name| Request::DropCheckpoint { sweep: step.to_string(), name }).collect();
        if !items.is_empty() {
            requests
                .push(Request::Clear { paths: items.iter().map(|item| format!("{ITEMS}/{}", stream(item))).collect() });
        }
        self.agent.do_transfer(&requests).await
    }

    /// Removes the handed items and the checkpoints of these Sweeps, or with `others` of all but these, and items that have long been unused.
    pub async fn tidy(&self, steps: &[StepId], others: bool) -> Result<(), Fault> {
        self.agent.clear(Request::Tidy { sweeps: steps.iter().map(StepId::to_string).collect(), others }).await
    }
}
