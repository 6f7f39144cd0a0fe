//! Moves files to and from a frontend, in pieces of a few megabytes. These transfers do not wait for the sequencer.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::sync::Mutex;

use crate::backend::agent::Agent;
use crate::backend::delta::{Earlier, Piece};
use crate::backend::faults::unexpected;
use crate::backend::site_files::{Part, SiteFiles};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{ShardName, StepId};
use crate::space::Item;
use crate::store::{self, NamespaceStore};
use crate::wire::archive::CHUNK;
use crate::wire::call::{Reply, Request};
use crate::wire::layout::{ITEMS, stream};

/// How long one caller may send items before it lets others have a turn.
const TURN: Duration = Duration::from_secs(3);
/// Each piece takes several calls to a filesystem, which may be slow, and a call to a site has a deadline.
const PIECES_PER_CALL: usize = 256;

pub struct FrontendFiles {
    agent: Arc<Agent>,
    store: NamespaceStore,
    /// Held while items are sent, so that two callers never send the same bytes.
    supplying: Mutex<()>,
}

fn files_failed(error: store::Error) -> Fault {
    Fault::new(FaultKind::FilesFailed, error.to_string())
}

impl FrontendFiles {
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

    /// An earlier version of a snapshot's folder that is whole at the site.
    async fn earlier_version(&self, item: &Item) -> Result<Option<Earlier>, Fault> {
        let versions = self.store.other_versions(item).await.map_err(files_failed)?;
        let incomplete = self.incomplete(&versions).await?;
        let whole = versions.iter().find(|version| incomplete.iter().all(|(other, _)| other.name != version.name));
        Ok(whole.map(|version| Earlier::new(version)))
    }

    /// The requests that write a few megabytes of an item from `offset` on, and the offset after them.
    async fn next_pieces(
        &self,
        item: &Item,
        mut offset: u64,
        earlier: Option<&Earlier>,
    ) -> Result<(Vec<Request>, u64), Fault> {
        let Some(earlier) = earlier else {
            let bytes = self.store.piece(item, offset).await.map_err(files_failed)?;
            let end = offset + bytes.len() as u64;
            return Ok((vec![Request::Supply { item: item.name.clone(), offset, bytes, last: end >= item.size }], end));
        };
        let mut requests = Vec::new();
        for piece in earlier.pieces(item.piece(offset)) {
            let (name, end) = (item.name.clone(), offset + piece.length());
            let last = end >= item.size;
            requests.push(match piece {
                Piece::Send(parts) => {
                    let bytes = self.store.parts(item, parts).await.map_err(files_failed)?;
                    Request::Supply { item: name, offset, bytes, last }
                }
                Piece::Copy(bytes) => {
                    let (source, source_offset, length) = (earlier.name.clone(), bytes.start, bytes.end - bytes.start);
                    Request::Copy { item: name, offset, source, source_offset, length, last }
                }
            });
            offset = end;
        }
        Ok((requests, offset))
    }

    /// Sends all that the site lacks of any number of items. If this fails, whatever has arrived stays at the site.
    pub async fn supply_all(&self, items: &[Arc<Item>], sent: &mut Transfer) -> Result<(), Fault> {
        for batch in items.chunks(PIECES_PER_CALL) {
            while !self.supply(batch, sent).await? {}
        }
        Ok(())
    }
}

#[async_trait]
impl SiteFiles for FrontendFiles {
    async fn stamps(&self, paths: &[String]) -> Result<Vec<Option<u64>>, Fault> {
        let mut all = Vec::new();
        for paths in paths.chunks(PIECES_PER_CALL) {
            match self.agent.transfer(&[Request::Stamp { paths: paths.into() }]).await?.pop() {
                Some(Reply::Stamps(stamps)) if stamps.len() == paths.len() => all.extend(stamps),
                other => return Err(unexpected(other)),
            }
        }
        Ok(all)
    }

    async fn supply(&self, items: &[Arc<Item>], sent: &mut Transfer) -> Result<bool, Fault> {
        if self.incomplete(items).await?.is_empty() {
            return Ok(true);
        }
        let _guard = self.supplying.lock().await;
        // Another caller may have sent some of the items while we waited.
        let mut incomplete = self.incomplete(items).await?;
        let started = Instant::now();
        let mut earlier = HashMap::new();
        for (item, _) in &incomplete {
            earlier.extend(self.earlier_version(item).await?.map(|version| (&item.name, version)));
        }
        while !incomplete.is_empty() && started.elapsed() < TURN {
            let mut requests = Vec::new();
            let mut size = 0;
            while size < CHUNK
                && requests.len() < PIECES_PER_CALL
                && let Some((item, offset)) = incomplete.pop()
            {
                let (pieces, end) = self.next_pieces(item, offset, earlier.get(&item.name)).await?;
                if end < item.size {
                    incomplete.push((item, end));
                }
                size += end - offset;
                requests.extend(pieces);
            }
            self.agent.transfer_and_check(&requests).await?;
            let sent_bytes =
                |request: &Request| if let Request::Supply { bytes, .. } = request { bytes.len() } else { 0 };
            sent.bytes += requests.iter().map(sent_bytes).sum::<usize>() as u64;
        }
        sent.seconds += started.elapsed().as_secs_f64();
        Ok(incomplete.is_empty())
    }

    async fn read(&self, shard: &ShardName, parts: Vec<Part>) -> Result<Vec<Vec<u8>>, Fault> {
        let request = |(file, offset, most)| Request::Read { shard: shard.to_string(), file, offset, most };
        let bytes = |reply| match reply {
            Reply::Bytes(bytes) => Ok(bytes),
            other => Err(unexpected(Some(other))),
        };
        let requests: Vec<_> = parts.into_iter().map(request).collect();
        self.agent.transfer(&requests).await?.into_iter().map(bytes).collect()
    }

    async fn peek(&self, shard: &ShardName, parts: Vec<Part>) -> Result<Vec<Vec<u8>>, Fault> {
        self.agent.attach().await?;
        self.read(shard, parts).await
    }

    async fn discard(&self, shard: &ShardName, files: Vec<String>) -> Result<(), Fault> {
        let requests: Vec<_> =
            files.into_iter().map(|file| Request::Discard { shard: shard.to_string(), file }).collect();
        self.agent.transfer_and_check(&requests).await
    }

    async fn keep(&self, shard: &ShardName, files: Vec<(String, String)>) -> Result<(), Fault> {
        let request = |(file, item)| Request::Keep { shard: shard.to_string(), file, item };
        self.agent.transfer_and_check(&files.into_iter().map(request).collect::<Vec<_>>()).await
    }

    async fn drop_checkpoints(&self, step: &StepId, names: Vec<String>, items: Vec<String>) -> Result<(), Fault> {
        let mut requests: Vec<_> =
            names.into_iter().map(|name| Request::DropCheckpoint { sweep: step.to_string(), name }).collect();
        if !items.is_empty() {
            let paths = items.iter().map(|item| format!("{ITEMS}/{}", stream(item))).collect();
            requests.push(Request::Clear { paths });
        }
        self.agent.transfer_and_check(&requests).await
    }

    async fn tidy(&self, steps: &[StepId], others: bool) -> Result<(), Fault> {
        self.agent.clear(Request::Tidy { sweeps: steps.iter().map(StepId::to_string).collect(), others }).await
    }
}
