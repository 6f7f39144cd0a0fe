//! Brings what jobs have left at a site into the store: logs, and the artifacts of attempts.

use futures::{StreamExt, stream};

use super::storing::RetryingStore;
use crate::backend::SiteFiles;
use crate::engine::{Collected, JobLog};
use crate::fault::{Fault, FaultKind};
use crate::reason::NotKept;
use crate::record::{ArchiveRef, Attempt, Intent, Outcome, Verdict};
use crate::store::{self, Error};
use crate::time::{Span, Time};
use crate::wire::archive::CHUNK;
use crate::wire::layout::{self, Artifact, JobFile};

const LOG_BYTES_PER_CALL: u64 = 8 << 20;
const LOGS_PER_CALL: usize = 32;
const ARCHIVES_PER_CALL: usize = 128;
const WRITES_AT_ONCE: usize = 16;
/// For this long after an attempt has ended, an incomplete artifact may be due to the lag of a network filesystem.
const FILESYSTEM_LAG: Span = Span::from_secs(60.0);

/// A job's log, of which the store has the first `offset` bytes.
struct PendingLog {
    job: u32,
    offset: u64,
    cut_off: Vec<Attempt>,
}

/// Copies jobs' logs into the store. If attempts were running when their job ended, their last output is added to its
/// log.
pub async fn keep_logs(
    site_files: &dyn SiteFiles,
    store: &RetryingStore,
    intent: &Intent,
    jobs: Vec<JobLog>,
) -> Result<(), Fault> {
    let put = async |job: u32, offset: u64, bytes: &[u8]| {
        if !bytes.is_empty() {
            store.retry_until_ok(|| store.put_log(&intent.step, &intent.shard, job, offset, bytes)).await;
        }
        offset + bytes.len() as u64
    };
    let mut pending: Vec<_> =
        jobs.into_iter().map(|JobLog { job, cut_off }| PendingLog { job, offset: 0, cut_off }).collect();
    while !pending.is_empty() {
        let batch = pending.split_off(pending.len().saturating_sub(LOGS_PER_CALL));
        let bytes_per_log = LOG_BYTES_PER_CALL / batch.len() as u64;
        let parts = batch.iter().map(|log| (JobFile::Log.of(log.job), log.offset, bytes_per_log)).collect();
        let read = site_files.read(&intent.shard, parts).await?;
        for (bytes, PendingLog { job, offset, cut_off }) in read.iter().zip(batch) {
            let mut end = put(job, offset, bytes).await;
            if bytes.len() as u64 == bytes_per_log {
                pending.push(PendingLog { job, offset: end, cut_off });
                continue;
            }
            for attempts in cut_off.chunks(LOGS_PER_CALL) {
                let part = |cut: &Attempt| (layout::live(job, &cut.task.to_string(), cut.number), 0, CHUNK);
                let lines = site_files.read(&intent.shard, attempts.iter().map(part).collect()).await?.concat();
                if !lines.is_empty() {
                    // The log's last line may be incomplete, so these lines start on a new one.
                    end = put(job, end, &[b"\n", &lines[..]].concat()).await;
                }
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum FetchState {
    Fetching,
    Stored,
    /// The next chunk is neither at the site nor in the store.
    Missing,
    /// The artifact will not be stored, for this reason.
    GivenUp(NotKept),
}

/// The transfer of one artifact into the store.
struct Fetch {
    /// The index of the artifact's outcome among those that are being collected.
    outcome: usize,
    archive: ArchiveRef,
    size: u64,
    offset: u64,
    state: FetchState,
}

impl Fetch {
    fn next_chunk_bytes(&self) -> u64 {
        (self.size - self.offset).min(CHUNK)
    }

    /// Stores a chunk that was read from the site, and skips the chunks that the store already has. An artifact that
    /// the site lacks may have been fetched before a restart, or sent by its pod.
    async fn store_chunk(&mut self, bytes: Vec<u8>, store: &RetryingStore, intent: &Intent) -> Result<(), Error> {
        let arrived = bytes.len() as u64 == self.next_chunk_bytes();
        let remaining = self.size - self.offset;
        let put = || store.put_outputs(&intent.step, &self.archive, self.offset, &bytes, remaining);
        if arrived {
            let had_room = store.retry_until_ok(put).await;
            if !had_room {
                self.state = FetchState::GivenUp(NotKept::StoreNearlyFull);
                return Ok(());
            }
            self.offset += self.next_chunk_bytes();
        }
        while self.offset < self.size && store.has_outputs(&intent.step, &self.archive, self.offset).await? {
            self.offset += self.next_chunk_bytes();
        }
        if self.offset == self.size {
            self.state = FetchState::Stored;
        } else if !arrived {
            self.state = FetchState::Missing;
        }
        Ok(())
    }
}

async fn fetch_all(
    site_files: Option<&dyn SiteFiles>,
    store: &RetryingStore,
    intent: &Intent,
    fetches: &mut [Fetch],
) -> Result<(), Fault> {
    loop {
        let mut size = 0;
        let fits = |fetch: &&mut Fetch| {
            size += fetch.next_chunk_bytes();
            size <= 2 * CHUNK
        };
        let due = fetches.iter_mut().filter(|fetch| fetch.state == FetchState::Fetching);
        let batch: Vec<_> = due.take(ARCHIVES_PER_CALL).take_while(fits).collect();
        if batch.is_empty() {
            return Ok(());
        }
        let parts: Vec<_> =
            batch.iter().map(|fetch| (fetch.archive.file(), fetch.offset, fetch.next_chunk_bytes())).collect();
        let read = match site_files {
            Some(site_files) => site_files.read(&intent.shard, parts).await?,
            None => vec![Vec::new(); batch.len()],
        };
        let writes: Vec<_> =
            batch.into_iter().zip(read).map(|(fetch, bytes)| fetch.store_chunk(bytes, store, intent)).collect();
        let written: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        for result in written {
            result.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
        }
    }
}

/// The artifacts of some attempts of one shard, to be brought into the store.
pub struct Collection<'a> {
    pub site_files: Option<&'a dyn SiteFiles>,
    pub store: &'a RetryingStore,
    pub intent: &'a Intent,
    /// Whether the site keeps the outputs of successes for a later step.
    pub keep: bool,
    /// Artifacts that nobody wants any more, each with its size.
    pub discard: Vec<(ArchiveRef, u64)>,
}

impl Collection<'_> {
    pub async fn run(mut self, mut outcomes: Vec<Outcome>, now: Time) -> Collected {
        let mut fetches = Vec::new();
        for (index, outcome) in outcomes.iter().enumerate() {
            for (archive, size) in outcome.artifacts() {
                fetches.push(Fetch { outcome: index, archive, size, offset: 0, state: FetchState::Fetching });
            }
        }
        let fault = fetch_all(self.site_files, self.store, self.intent, &mut fetches).await.err();
        // For each outcome, whether an artifact of it has yet to be fetched.
        let mut waits = vec![false; outcomes.len()];
        let mut why_waiting = None;
        for fetch in &mut fetches {
            let outcome = &mut outcomes[fetch.outcome];
            if fetch.state == FetchState::Missing {
                // A pod sends everything that the store has room for before its journal names the artifact.
                if self.site_files.is_none() && fetch.archive.artifact.is_extra() {
                    fetch.state = FetchState::GivenUp(NotKept::StoreNearlyFull);
                } else if now - outcome.at > FILESYSTEM_LAG {
                    fetch.state = FetchState::GivenUp(NotKept::Vanished);
                }
            }
            match fetch.state {
                FetchState::Stored => {}
                FetchState::GivenUp(why) => {
                    outcome.give_up(fetch.archive.artifact, why);
                    self.discard.push((fetch.archive.clone(), fetch.size));
                }
                FetchState::Fetching | FetchState::Missing => {
                    waits[fetch.outcome] = true;
                    why_waiting.get_or_insert_with(|| {
                        format!("{} is missing or incomplete at the site", fetch.archive.file())
                    });
                }
            }
        }
        for (archive, size) in &self.discard {
            // An artifact that cannot be deleted only takes up room, and is removed with the Sweep's results.
            let _ = self.store.delete_outputs(&self.intent.step, archive, *size).await;
        }
        if let Some(site_files) = self.site_files
            && fault.is_none()
        {
            let done = outcomes.iter().zip(&waits).filter(|(_, waits)| !**waits).map(|(outcome, _)| outcome);
            // Files that cannot be removed here are removed with the shard, or with the Sweep's checkpoints.
            let _ = self.tidy(site_files, done).await;
        }
        let mut done = Vec::new();
        let mut left = Vec::new();
        for (outcome, waits) in outcomes.into_iter().zip(waits) {
            if waits { left.push(outcome) } else { done.push(outcome) }
        }
        Collected { done, left, fault: fault.or(why_waiting.map(|why| Fault::new(FaultKind::FilesFailed, why))) }
    }

    /// Removes from the site what the store has, except for what a task there is about to need.
    async fn tidy(&self, site_files: &dyn SiteFiles, done: impl Iterator<Item = &Outcome>) -> Result<(), Fault> {
        let Intent { step, shard, .. } = self.intent;
        let mut kept = Vec::new();
        let mut unneeded = Vec::new();
        let mut checkpoints = Vec::new();
        for outcome in done {
            let succeeded = outcome.verdict == Verdict::Succeeded;
            for (archive, _) in outcome.artifacts() {
                match archive.artifact {
                    Artifact::Outputs if self.keep && succeeded => {
                        kept.push((archive.file(), store::item_name(&archive, step)))
                    }
                    Artifact::Checkpoint => kept.push((archive.file(), store::item_name(&archive, step))),
                    _ => unneeded.push(archive.file()),
                }
            }
            if succeeded
                && let Some(checkpoint) = &outcome.checkpoint
                && !checkpoint.name.is_empty()
            {
                checkpoints.push(checkpoint.name.clone());
            }
        }
        let mut items = Vec::new();
        for (archive, _) in &self.discard {
            match archive.artifact {
                Artifact::Checkpoint => items.push(store::item_name(archive, step)),
                _ => unneeded.push(archive.file()),
            }
        }
        // An artifact that was fetched before a restart is no longer there to be kept.
        let _ = site_files.keep(shard, kept).await;
        site_files.discard(shard, unneeded).await?;
        site_files.drop_checkpoints(step, checkpoints, items).await
    }
}
