//! Checks that the outputs of a step's successes are still in the store, so that a task whose outputs are not runs again.
//!
//! One listing shows what is missing or has another size. Damage that keeps the size shows only when an artifact is read,
//! and whoever reads it reports it. What has been reported is read again here, since it may have been restored.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use futures::TryStreamExt;

use super::causes::Damage;
use super::outputs::archive_at;
use super::{Error, NamespaceStore, envelope};
use crate::names::StepId;
use crate::record::{ArchiveRef, Outcome, Verdict};
use crate::wire::layout::Artifact;

/// How many artifacts and bytes a thorough audit reads, though nothing speaks against them.
const THOROUGH: (u32, u64) = (256, 64 << 20);

pub struct Audit<'a> {
    store: &'a NamespaceStore,
    step: &'a StepId,
    reported: Damage,
    found: BTreeSet<ArchiveRef>,
    /// A hash of each chunk's artifact with the chunk's size, in order. It is listed when it is first needed.
    chunks: Option<Vec<(u64, u64)>>,
    hasher: RandomState,
    may_read: (u32, u64),
}

fn holds_files(archive: &ArchiveRef) -> bool {
    matches!(archive.artifact, Artifact::Outputs | Artifact::Files)
}

impl NamespaceStore {
    pub async fn audit<'a>(&'a self, step: &'a StepId, thorough: bool) -> Result<Audit<'a>, Error> {
        let (reported, may_read) = (self.damage(step).await?, if thorough { THOROUGH } else { (0, 0) });
        Ok(Audit {
            store: self,
            step,
            reported,
            found: BTreeSet::new(),
            chunks: None,
            hasher: RandomState::new(),
            may_read,
        })
    }
}

impl Audit<'_> {
    async fn listed_size(&mut self, archive: &ArchiveRef) -> Result<u64, Error> {
        if self.chunks.is_none() {
            let (mut chunks, header) = (Vec::new(), envelope::seal(&[]).len() as u64);
            let mut listing =
                self.store.objects.0.list(Some(&self.store.path(&["sweeps", &self.step.to_string(), "outputs"])));
            while let Some(chunk) = listing.try_next().await? {
                let size = chunk.size.saturating_sub(header);
                chunks.extend(archive_at(&chunk.location).map(|archive| (self.hasher.hash_one(archive), size)));
            }
            chunks.sort_unstable();
            self.chunks = Some(chunks);
        }
        let (chunks, wanted) = (self.chunks.as_deref().unwrap_or_default(), self.hasher.hash_one(archive));
        let own = chunks[chunks.partition_point(|(hash, _)| *hash < wanted)..].iter();
        Ok(own.take_while(|(hash, _)| *hash == wanted).map(|(_, size)| size).sum())
    }

    async fn reads_whole(&self, archive: &ArchiveRef, size: u64) -> Result<bool, Error> {
        let mut offset = 0;
        while offset < size {
            match self.store.chunk(self.step, archive, offset).await {
                Ok(bytes) => offset += bytes.len() as u64,
                Err(Error::Damaged { .. } | Error::Missing(_)) => return Ok(false),
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn affords(&mut self, size: u64) -> bool {
        let left = self.may_read.0.checked_sub(1).zip(self.may_read.1.checked_sub(size));
        self.may_read = left.unwrap_or(self.may_read);
        left.is_some()
    }

    pub async fn check(&mut self, outcome: &Outcome) -> Result<(), Error> {
        for (archive, size) in outcome.artifacts() {
            let is_result = outcome.verdict == Verdict::Succeeded && holds_files(&archive);
            // One that the listing lacks may also have been written since.
            let doubtful = self.reported.artifacts.contains(&archive)
                || (is_result && (self.listed_size(&archive).await? != size || self.affords(size)));
            if doubtful && !self.reads_whole(&archive, size).await? {
                self.found.insert(archive);
            }
        }
        Ok(())
    }

    /// How many of the successes that were checked have files that are missing or damaged.
    pub fn faults(&self) -> u64 {
        self.found.iter().filter(|archive| holds_files(archive)).count() as u64
    }

    /// After every outcome. Says whether other artifacts are damaged than was known, and has then stored which.
    pub async fn finish(self) -> Result<bool, Error> {
        let news = self.found != self.reported.artifacts;
        if news {
            self.store.restate_damage(self.step, &self.reported, &self.found).await?;
        }
        Ok(news)
    }
}
