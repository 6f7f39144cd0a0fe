//! Reads the logs of jobs, and the files of the attempts that still run.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::ByteString;

use super::{AttemptLog, Sites};
use crate::backend::{Manager, SiteFiles};
use crate::fault::Fault;
use crate::names::{ShardName, StepId};
use crate::store::{Error, NamespaceStore, Restored};
use crate::wire::archive::CHUNK;
use crate::wire::layout::{self, JobFile};
use crate::wire::{line, log};

pub struct Reader {
    store: NamespaceStore,
    /// The shards in flight, each with the job manager of its site, if we have one.
    in_flight: HashMap<ShardName, Option<Manager>>,
}

/// Hands each line of a job's log to the attempt that it is about. The log comes in pieces that may end anywhere.
struct LogSplitter<'a> {
    /// The attempts whose output has not been found yet, by task key and attempt number.
    wanted: HashMap<(String, u32), &'a mut AttemptLog>,
    /// The start of a line whose end has not come yet.
    unread: Vec<u8>,
}

impl LogSplitter<'_> {
    fn feed(&mut self, bytes: &[u8], is_log: bool) {
        self.unread.extend(bytes);
        let whole = self.unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |last| last + 1);
        for output in line::lines(self.unread.drain(..whole).as_slice()).flat_map(log::decode) {
            if let Some(AttemptLog { printed, .. }) = self.wanted.remove(&(output.task, output.attempt)) {
                let [stdout, stderr] = output.streams;
                printed.is_logged = is_log;
                printed.stdout = ByteString(stdout);
                printed.stderr = ByteString(stderr);
            }
        }
    }

    async fn read_site(&mut self, site_files: &dyn SiteFiles, shard: &ShardName, job: u32) -> Result<(), Fault> {
        // A running attempt's own file is removed only when its line is in the log, so the log is read second.
        let live_files: Vec<_> =
            self.wanted.keys().map(|(task, attempt)| (layout::live(job, task, *attempt), 0, CHUNK)).collect();
        let running = site_files.peek(shard, live_files).await?;
        let mut offset = 0;
        while !self.wanted.is_empty() {
            let piece = site_files.peek(shard, vec![(JobFile::Log.of(job), offset, CHUNK)]).await?.concat();
            self.feed(&piece, true);
            offset += piece.len() as u64;
            if (piece.len() as u64) < CHUNK {
                break;
            }
        }
        self.unread.clear();
        for line in &running {
            self.feed(line, false);
        }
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
            self.feed(&piece, true);
            read += piece.len() as u64;
        }
        Ok(())
    }
}

impl Reader {
    pub fn new(store: NamespaceStore, sites: &Sites, in_flight: &[Restored]) -> Self {
        let in_flight =
            in_flight.iter().map(|(intent, _)| (intent.shard.clone(), sites.get(&intent.site).cloned())).collect();
        Self { store, in_flight }
    }

    /// Reads a job's log at its site, if its shard is in flight. Returns why the site could not be read, if so.
    async fn ask_site(&self, splitter: &mut LogSplitter<'_>, shard: &ShardName, job: u32) -> Option<String> {
        let fault = match self.in_flight.get(shard)? {
            None => return Some("its job has not ended, and only the operator reaches its site".into()),
            Some(Ok(manager)) => splitter.read_site(manager.site_files()?, shard, job).await.err()?,
            Some(Err(fault)) => fault.clone(),
        };
        Some(format!("its site cannot be read: {fault}"))
    }

    pub async fn fill(&self, tasks: &mut [Vec<AttemptLog>]) -> Result<(), Error> {
        let mut jobs = BTreeMap::<_, HashMap<_, _>>::new();
        for log in tasks.iter_mut().flatten() {
            let job = jobs.entry((log.step.clone(), log.shard.clone(), log.job)).or_default();
            job.insert((log.task.to_string(), log.printed.attempt), log);
        }
        for ((step, shard, job), wanted) in jobs {
            let mut splitter = LogSplitter { wanted, unread: Vec::new() };
            // A log leaves its site only when it is in the store, so the store is read second.
            let gap = self.ask_site(&mut splitter, &shard, job).await;
            splitter.read_store(&self.store, &step, &shard, job).await?;
            for log in splitter.wanted.into_values() {
                log.printed.gap.clone_from(&gap);
            }
        }
        Ok(())
    }
}
