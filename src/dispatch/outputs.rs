//! Brings what jobs have left at a site into the store: logs, and the artifacts of attempts.

use futures::{StreamExt, stream};

use super::storing::RetryingStore;
use crate::backend::SiteFiles;
use crate::engine::{Collected, JobLog};
use crate::fault::{Fault, FaultKind};
use crate::reason::NotKept;
use crate::record::{ArchiveRef, Attempt, Intent, Outcome, Verdict};
use crate::store::Error;
use crate::time::{Span, Time};
use crate::wire::archive::CHUNK;
use crate::wire::layout::{self, Artifact, JobFile};

/// The most log that one call carries, and the most jobs that it is of.
const LOG_BYTES: u64 = 8 << 20;
const LOG_JOBS: usize = 32;
const ARCHIVES_PER_CALL: usize = 128;
const WRITES_AT_ONCE: usize = 16;
/// For so long an artifact that is not whole may only be a network filesystem's lag.
const LAG: Span = Span::from_secs(60.0);

/// What the attempts that were cut off in a job had last shown is added to its log.
pub async fn keep_logs(
    site_files: &SiteFiles,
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
    let mut unread: Vec<_> = jobs.into_iter().map(|JobLog { job, cut_off }| (job, 0, cut_off)).collect();
    while !unread.is_empty() {
        let batch = unread.split_off(unread.len().saturating_sub(LOG_JOBS));
        let most = LOG_BYTES / batch.len() as u64;
        let parts = batch.iter().map(|(job, offset, _)| (JobFile::Log.of(*job), *offset, most)).collect();
        for (bytes, (job, offset, cut_off)) in site_files.read(&intent.shard, parts).await?.iter().zip(batch) {
            let mut end = put(job, offset, bytes).await;
            if bytes.len() as u64 == most {
                unread.push((job, end, cut_off));
                continue;
            }
            for attempts in cut_off.chunks(LOG_JOBS) {
                let part = |cut: &Attempt| (layout::live(job, &cut.task.to_string(), cut.number), 0, CHUNK);
                let lines = site_files.read(&intent.shard, attempts.iter().map(part).collect()).await?.concat();
                if !lines.is_empty() {
                    // The log's last line may be torn.
                    end = put(job, end, &[b"\n", &lines[..]].concat()).await;
                }
            }
        }
    }
    Ok(())
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Progress {
    Fetching,
    Stored,
    /// The next chunk is neither at the site nor in the store.
    Short,
    /// An extra that we go without, for this reason.
    GivenUp(NotKept),
}

/// One artifact, on its way.
struct Fetch {
    /// The place of its outcome among those that are collected.
    outcome: usize,
    archive: ArchiveRef,
    size: u64,
    offset: u64,
    progress: Progress,
}

impl Fetch {
    fn wanted(&self) -> u64 {
        (self.size - self.offset).min(CHUNK)
    }

    /// An artifact that the site lacks may have been fetched before a restart, or sent by its pod.
    async fn take(&mut self, bytes: Vec<u8>, store: &RetryingStore, intent: &Intent) -> Result<(), Error> {
        let arrived = bytes.len() as u64 == self.wanted();
        let remaining = self.size - self.offset;
        let put = || store.put_outputs(&intent.step, &self.archive, self.offset, &bytes, remaining);
        if arrived && !store.retry_until_ok(put).await {
            self.progress = Progress::GivenUp(NotKept::StoreNearlyFull);
            return Ok(());
        } else if arrived {
            self.offset += self.wanted();
        }
        while self.offset < self.size && store.has_outputs(&intent.step, &self.archive, self.offset).await? {
            self.offset += self.wanted();
        }
        if self.offset == self.size {
            self.progress = Progress::Stored;
        } else if !arrived {
            self.progress = Progress::Short;
        }
        Ok(())
    }
}

async fn fetch_all(
    site_files: Option<&SiteFiles>,
    store: &RetryingStore,
    intent: &Intent,
    all: &mut [Fetch],
) -> Result<(), Fault> {
    loop {
        let mut size = 0;
        let fits = |fetch: &&mut Fetch| {
            size += fetch.wanted();
            size <= 2 * CHUNK
        };
        let due = all.iter_mut().filter(|fetch| fetch.progress == Progress::Fetching);
        let batch: Vec<_> = due.take(ARCHIVES_PER_CALL).take_while(fits).collect();
        let parts: Vec<_> = batch.iter().map(|fetch| (fetch.archive.file(), fetch.offset, fetch.wanted())).collect();
        let read = match site_files {
            _ if batch.is_empty() => return Ok(()),
            Some(site_files) => site_files.read(&intent.shard, parts).await?,
            None => vec![Vec::new(); batch.len()],
        };
        let writes: Vec<_> =
            batch.into_iter().zip(read).map(|(fetch, bytes)| fetch.take(bytes, store, intent)).collect();
        let written: Vec<_> = stream::iter(writes).buffer_unordered(WRITES_AT_ONCE).collect().await;
        written
            .into_iter()
            .collect::<Result<(), _>>()
            .map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()))?;
    }
}

/// The artifacts of some attempts of one shard, to be brought into the store.
pub struct Collection<'a> {
    pub site_files: Option<&'a SiteFiles>,
    pub store: &'a RetryingStore,
    pub intent: &'a Intent,
    /// The site holds on to the outputs of successes, for a later step.
    pub keep: bool,
    /// Artifacts that nobody wants any more, each with its size.
    pub discard: Vec<(ArchiveRef, u64)>,
}

impl Collection<'_> {
    pub async fn run(mut self, mut outcomes: Vec<Outcome>, now: Time) -> Collected {
        let mut all = Vec::new();
        for (place, outcome) in outcomes.iter().enumerate() {
            let fetch =
                |(archive, size)| Fetch { outcome: place, archive, size, offset: 0, progress: Progress::Fetching };
            all.extend(outcome.artifacts().map(fetch));
        }
        let fault = fetch_all(self.site_files, self.store, self.intent, &mut all).await.err();
        let (mut waits, mut late) = (vec![false; outcomes.len()], None);
        for fetch in &mut all {
            let outcome = &mut outcomes[fetch.outcome];
            if fetch.progress == Progress::Short {
                // A pod has sent all that it could before its journal named it.
                if self.site_files.is_none() && fetch.archive.artifact.is_extra() {
                    fetch.progress = Progress::GivenUp(NotKept::StoreNearlyFull);
                } else if now - outcome.at > LAG {
                    fetch.progress = Progress::GivenUp(NotKept::Vanished);
                }
            }
            match fetch.progress {
                Progress::Stored => {}
                Progress::GivenUp(why) => {
                    outcome.give_up(fetch.archive.artifact, why);
                    self.discard.push((fetch.archive.clone(), fetch.size));
                }
                Progress::Fetching | Progress::Short => {
                    waits[fetch.outcome] = true;
                    late.get_or_insert_with(|| format!("{} is not whole at the site", fetch.archive.file()));
                }
            }
        }
        for (archive, size) in &self.discard {
            // What stays only takes room, and goes with the Sweep's results.
            let _ = self.store.delete_outputs(&self.intent.step, archive, *size).await;
        }
        if let Some(site_files) = self.site_files.filter(|_| fault.is_none()) {
            let done = outcomes.iter().zip(&waits).filter(|(_, waits)| !**waits).map(|(outcome, _)| outcome);
            // What stays is removed with the shard, or with the Sweep's checkpoints.
            let _ = self.tidy(site_files, done).await;
        }
        let (mut done, mut left) = (Vec::new(), Vec::new());
        for (outcome, waits) in outcomes.into_iter().zip(waits) {
            if waits { left.push(outcome) } else { done.push(outcome) }
        }
        Collected { done, left, fault: fault.or(late.map(|why| Fault::new(FaultKind::FilesFailed, why))) }
    }

    /// Frees the site of what the store now has, but for what a task there is about to need.
    async fn tidy(&self, site_files: &SiteFiles, done: impl Iterator<Item = &Outcome>) -> Result<(), Fault> {
        let Intent { step, shard, .. } = self.intent;
        let (mut kept, mut spent, mut checkpoints) = (Vec::new(), Vec::new(), Vec::new());
        for outcome in done {
            let succeeded = outcome.verdict == Verdict::Succeeded;
            for (archive, _) in outcome.artifacts() {
                match archive.artifact {
                    Artifact::Outputs if self.keep && succeeded => kept.push((archive.file(), archive.item_name(step))),
                    Artifact::Checkpoint => kept.push((archive.file(), archive.item_name(step))),
                    _ => spent.push(archive.file()),
                }
            }
            let name = outcome.checkpoint.as_ref().map(|checkpoint| checkpoint.name.clone());
            checkpoints.extend(name.filter(|name| succeeded && !name.is_empty()));
        }
        let mut items = Vec::new();
        for (archive, _) in &self.discard {
            match archive.artifact {
                Artifact::Checkpoint => items.push(archive.item_name(step)),
                _ => spent.push(archive.file()),
            }
        }
        // An artifact that was fetched before a restart is no longer there to be kept.
        let _ = site_files.keep(shard, kept).await;
        site_files.discard(shard, spent).await?;
        site_files.drop_checkpoints(step, checkpoints, items).await
    }
}
