//! Reads the logs of jobs, and the files of the attempts that still run.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::ByteString;

use super::{Sites, Trace};
use crate::backend::{Manager, SiteFiles};
use crate::fault::Fault;
use crate::names::{ShardName, StepId};
use crate::store::{Error, NamespaceStore, Restored};
use crate::wire::archive::CHUNK;
use crate::wire::layout::{self, JobFile};
use crate::wire::{line, log};

pub struct Reader {
    store: NamespaceStore,
    /// The shards in flight, each with the way to its site, if we have one.
    flying: HashMap<ShardName, Option<Manager>>,
}

/// Hands each line of a log to its attempt. The log comes in pieces that may end anywhere.
struct Sieve<'a> {
    wanted: HashMap<(String, u32), &'a mut Trace>,
    unread: Vec<u8>,
}

impl Sieve<'_> {
    fn feed(&mut self, bytes: &[u8]) {
        self.unread.extend(bytes);
        let whole = self.unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        for output in line::lines(self.unread.drain(..whole).as_slice()).flat_map(log::decode) {
            if let Some(Trace { printed, .. }) = self.wanted.remove(&(output.task, output.attempt)) {
                [printed.stdout, printed.stderr] = output.streams.map(ByteString);
            }
        }
    }

    async fn read_site(&mut self, site_files: &SiteFiles, shard: &ShardName, job: u32) -> Result<(), Fault> {
        // An attempt's own file goes only when its line is in the log, so the log is read second.
        let own: Vec<_> =
            self.wanted.keys().map(|(task, attempt)| (layout::live(job, task, *attempt), 0, CHUNK)).collect();
        let (running, mut offset) = (site_files.peek(shard, own).await?, 0);
        while !self.wanted.is_empty() {
            let piece = site_files.peek(shard, vec![(JobFile::Log.of(job), offset, CHUNK)]).await?.concat();
            self.feed(&piece);
            offset += piece.len() as u64;
            if (piece.len() as u64) < CHUNK {
                break;
            }
        }
        self.unread.clear();
        running.iter().for_each(|line| self.feed(line));
        Ok(())
    }

    async fn read_store(
        &mut self,
        store: &NamespaceStore,
        step: &StepId,
        shard: &ShardName,
        job: u32,
    ) -> Result<(), Error> {
        let mut read = 0;
        self.unread.clear();
        while !self.wanted.is_empty()
            && let Some(piece) = store.log(step, shard, job, read).await?.filter(|piece| !piece.is_empty())
        {
            self.feed(&piece);
            read += piece.len() as u64;
        }
        Ok(())
    }
}

impl Reader {
    pub fn new(store: NamespaceStore, sites: &Sites, flying: &[Restored]) -> Self {
        let flying =
            flying.iter().map(|(intent, _)| (intent.shard.clone(), sites.get(&intent.site).cloned())).collect();
        Self { store, flying }
    }

    /// Says why the site may have more than was read.
    async fn ask_site(&self, sieve: &mut Sieve<'_>, shard: &ShardName, job: u32) -> Option<String> {
        let fault = match self.flying.get(shard)? {
            None => return Some("its job has not ended, and only the operator reaches its site".into()),
            Some(Ok(manager)) => sieve.read_site(manager.site_files()?, shard, job).await.err()?,
            Some(Err(fault)) => fault.clone(),
        };
        Some(format!("its site cannot be read: {fault}"))
    }

    pub async fn fill(&self, tasks: &mut [Vec<Trace>]) -> Result<(), Error> {
        let mut jobs = BTreeMap::<_, HashMap<_, _>>::new();
        for trace in tasks.iter_mut().flatten() {
            let job = jobs.entry((trace.step.clone(), trace.shard.clone(), trace.job)).or_default();
            job.insert((trace.task.to_string(), trace.printed.attempt), trace);
        }
        for ((step, shard, job), wanted) in jobs {
            let mut sieve = Sieve { wanted, unread: Vec::new() };
            // A log leaves its site only when it is in the store, so the store is read second.
            let gap = self.ask_site(&mut sieve, &shard, job).await;
            sieve.read_store(&self.store, &step, &shard, job).await?;
            for trace in sieve.wanted.into_values() {
                trace.printed.gap.clone_from(&gap);
            }
        }
        Ok(())
    }
}
