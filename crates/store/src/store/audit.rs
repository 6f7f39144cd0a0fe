//! Checks that the outputs of a step's successes are still in the store, so that a task which has lost them runs again.
//!
//! One listing shows which artifacts are missing or have the wrong size. Damage that keeps the size shows only when an
//! artifact is read, and whoever reads it reports it. An audit reads each reported artifact again, since it may have
//! been restored.

use std::collections::BTreeSet;
use std::hash::{BuildHasher, RandomState};

use futures::TryStreamExt;

use super::damage::Damage;
use super::outputs::archive_at;
use super::{Error, NamespaceStore, envelope};
use crate::names::StepId;
use crate::record::{ArchiveRef, Outcome, Verdict};
use crate::wire::layout::Artifact;

/// How much an audit may still read of artifacts that are not under suspicion.
#[derive(Default)]
struct ReadBudget {
    artifacts: u32,
    bytes: u64,
}

const THOROUGH: ReadBudget = ReadBudget { artifacts: 256, bytes: 64 << 20 };

impl ReadBudget {
    /// Takes an artifact of this size from the budget. Returns false, and takes nothing, if it does not fit.
    fn try_spend(&mut self, size: u64) -> bool {
        if self.artifacts == 0 || self.bytes < size {
            return false;
        }
        self.artifacts -= 1;
        self.bytes -= size;
        true
    }
}

pub struct Audit<'a> {
    store: &'a NamespaceStore,
    step: &'a StepId,
    /// The damage that was known when the audit began.
    reported: Damage,
    /// The artifacts that this audit has found missing or damaged.
    found: BTreeSet<ArchiveRef>,
    /// For each stored chunk, a hash of its artifact and its size, sorted. The chunks are listed on first use.
    chunks: Option<Vec<(u64, u64)>>,
    hasher: RandomState,
    budget: ReadBudget,
}

fn holds_files(archive: &ArchiveRef) -> bool {
    matches!(archive.artifact, Artifact::Outputs | Artifact::Files)
}

impl NamespaceStore {
    /// Starts an audit. A `thorough` one also reads some artifacts that are not under suspicion.
    pub async fn audit<'a>(&'a self, step: &'a StepId, thorough: bool) -> Result<Audit<'a>, Error> {
        let reported = self.damage(step).await?;
        let budget = if thorough { THOROUGH } else { ReadBudget::default() };
        Ok(Audit {
            store: self,
            step,
            reported,
            found: BTreeSet::new(),
            chunks: None,
            hasher: RandomState::new(),
            budget,
        })
    }
}

impl Audit<'_> {
    async fn list_chunks(&self) -> Result<Vec<(u64, u64)>, Error> {
        let header_size = envelope::seal(&[]).len() as u64;
        let folder = self.store.path(&["sweeps", &self.step.to_string(), "outputs"]);
        let mut listing = self.store.objects.inner.list(Some(&folder));
        let mut chunks = Vec::new();
        while let Some(chunk) = listing.try_next().await? {
            if let Some(archive) = archive_at(&chunk.location) {
                chunks.push((self.hasher.hash_one(archive), chunk.size.saturating_sub(header_size)));
            }
        }
        chunks.sort_unstable();
        Ok(chunks)
    }

    /// The size of an artifact, as the sum of its listed chunks.
    async fn listed_size(&mut self, archive: &ArchiveRef) -> Result<u64, Error> {
        if self.chunks.is_none() {
            self.chunks = Some(self.list_chunks().await?);
        }
        let chunks = self.chunks.as_deref().unwrap_or_default();
        let wanted = self.hasher.hash_one(archive);
        let first = chunks.partition_point(|(hash, _)| *hash < wanted);
        Ok(chunks[first..].iter().take_while(|(hash, _)| *hash == wanted).map(|(_, size)| size).sum())
    }

    async fn is_intact(&self, archive: &ArchiveRef, size: u64) -> Result<bool, Error> {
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

    /// Checks the artifacts of one outcome.
    pub async fn check(&mut self, outcome: &Outcome) -> Result<(), Error> {
        for (archive, size) in outcome.artifacts() {
            let is_result = outcome.verdict == Verdict::Succeeded && holds_files(&archive);
            // An artifact that the listing lacks is still read, because it may have been written since.
            let should_read = self.reported.artifacts.contains(&archive)
                || (is_result && (self.listed_size(&archive).await? != size || self.budget.try_spend(size)));
            if should_read && !self.is_intact(&archive, size).await? {
                self.found.insert(archive);
            }
        }
        Ok(())
    }

    /// How many of the successes that were checked have files that are missing or damaged.
    pub fn faults(&self) -> u64 {
        self.found.iter().filter(|archive| holds_files(archive)).count() as u64
    }

    /// Ends the audit, once every outcome has been checked. If the set of damaged artifacts has changed, stores the new
    /// set and returns true.
    pub async fn finish(self) -> Result<bool, Error> {
        let has_changed = self.found != self.reported.artifacts;
        if has_changed {
            self.store.replace_damage(self.step, &self.reported, &self.found).await?;
        }
        Ok(has_changed)
    }
}
