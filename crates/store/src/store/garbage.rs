//! Finds and removes what no current task uses: the results of earlier edits, and uploads that no Sweep names.
//!
//! An outcome always goes before its files, so an interrupted removal leaves no success without its outputs.

use std::collections::{BTreeSet, HashSet};
use std::time::{Duration, SystemTime};

use object_store::ObjectMeta;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::outputs::archive_at;
use super::uploads::SNAPSHOTS;
use super::{BestOutcomes, Error, Expanded, Expansion, NamespaceStore};
use crate::names::{ShardName, StepId, SweepName};
use crate::record::{Outcome, Verdict};
use crate::space::{Plan, snapshot_version};

/// Outcomes that no task uses, and the room that they take with their files and logs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Garbage {
    pub count: u64,
    pub bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredUpload {
    pub name: String,
    pub files: usize,
    /// The size of the files. Snapshots share what they have in common, so theirs add up to more than they take.
    pub bytes: u64,
    /// How long ago it was last sent.
    pub age: Duration,
}

pub(super) fn age(object: &ObjectMeta) -> Duration {
    SystemTime::from(object.last_modified).elapsed().unwrap_or_default()
}

/// The shard and the job of a piece of a log.
fn job_of_log(piece: &Path) -> Option<(ShardName, u32)> {
    let mut parts = piece.as_ref().rsplit('/');
    let job = parts.next()?.split('-').next()?.parse().ok()?;
    Some((parts.next()?.into(), job))
}

/// Whether an outcome is of a current task, and is not a success that another has replaced.
fn is_in_use(outcome: &Outcome, current: Option<(&Plan, &BestOutcomes)>) -> Result<bool, Error> {
    let Some((plan, best_outcomes)) = current else { return Ok(false) };
    let Some(index) = plan.tasks.index(outcome.task) else { return Ok(false) };
    if outcome.verdict != Verdict::Succeeded || !best_outcomes.succeeded.contains(index) {
        return Ok(true);
    }
    Ok(best_outcomes.get(index)?.is_none_or(|best| (best.attempt, &best.shard) == (outcome.attempt, &outcome.shard)))
}

impl NamespaceStore {
    /// The steps that have a folder in the store, whether or not their Sweeps still have them.
    pub async fn stored_steps(&self) -> Result<Vec<StepId>, Error> {
        Ok(self.objects.folders(&self.path(&["sweeps"])).await?.iter().map(|folder| StepId::parse(folder)).collect())
    }

    pub async fn size_of_step(&self, step: &StepId) -> Result<u64, Error> {
        Ok(self.objects.list(&self.path(&["sweeps", &step.to_string()])).await?.iter().map(|object| object.size).sum())
    }

    pub async fn stored_uploads(&self) -> Result<Vec<StoredUpload>, Error> {
        let mut manifests = self.objects.list(&self.path(&[SNAPSHOTS, "manifests"])).await?;
        manifests.extend(self.objects.list(&self.path(&["uploads"])).await?);
        let mut all = Vec::new();
        for object in manifests {
            let name = match object.location.as_ref().rsplit('/').collect::<Vec<_>>()[..] {
                ["manifest", name, ..] => name.to_string(),
                [name, "manifests", ..] => name.to_string(),
                _ => continue,
            };
            if let Some(upload) = self.uploads(&[name.clone()].into()).await?.remove(&name) {
                all.push(StoredUpload { name, files: upload.files.len(), bytes: upload.size(), age: age(&object) });
            }
        }
        Ok(all)
    }

    /// Measures the outcomes of a Sweep that none of its current tasks uses, and with `remove`, removes them with their
    /// files and logs. Nothing counts as garbage while the Sweep's tasks cannot be told.
    pub async fn collect_results(&self, sweep: &SweepName, remove: bool) -> Result<Garbage, Error> {
        let mut garbage = Garbage::default();
        let Some(stored) = self.definition(sweep).await? else { return Ok(garbage) };
        let expansion =
            Expansion { records: self, sweep, earlier: Some(&stored), read_all: true, uploads: &mut BTreeSet::new() };
        let Ok(Expanded { graph, best_outcomes, .. }) = expansion.run(stored.clone()).await? else {
            return Ok(garbage);
        };
        for step in self.stored_steps().await?.iter().filter(|step| step.sweep() == sweep) {
            let current = match graph.steps.iter().zip(&best_outcomes).find(|(known, _)| known.name == step.name()) {
                Some((known, best_outcomes)) => match &known.plan {
                    Ok(plan) => Some((&**plan, best_outcomes)),
                    Err(_) => continue,
                },
                None => None,
            };
            // An edit may have brought earlier tasks back.
            if remove && self.definition(sweep).await?.as_ref() != Some(&stored) {
                break;
            }
            self.collect_step(step, current, remove, &mut garbage).await?;
        }
        Ok(garbage)
    }

    async fn collect_step(
        &self,
        step: &StepId,
        current: Option<(&Plan, &BestOutcomes)>,
        remove: bool,
        garbage: &mut Garbage,
    ) -> Result<(), Error> {
        let folder = |name| self.path(&["sweeps", &step.to_string(), name]);
        let (mut archives, mut unused_jobs, mut used_jobs) = (HashSet::new(), HashSet::new(), HashSet::new());
        for segment in self.objects.list(&folder("outcomes")).await? {
            let Some(outcomes) = self.objects.get::<Vec<Outcome>>(&segment.location).await? else {
                // Segments are being merged, so the logs that are still in use cannot be told.
                return Ok(());
            };
            let (all, mut kept) = (outcomes.len() as u64, Vec::new());
            for outcome in outcomes {
                if is_in_use(&outcome, current)? {
                    used_jobs.insert((outcome.shard.clone(), outcome.job));
                    kept.push(outcome);
                } else {
                    archives.extend(outcome.artifacts().map(|(archive, _)| archive));
                    unused_jobs.insert((outcome.shard, outcome.job));
                }
            }
            let unused = all - kept.len() as u64;
            garbage.count += unused;
            garbage.bytes += segment.size * unused / all.max(1);
            if remove && unused > 0 {
                if !kept.is_empty() {
                    self.append(step, &kept).await?;
                }
                self.objects.delete(&segment.location).await?;
            }
        }
        let mut objects = self.objects.list(&folder("outputs")).await?;
        objects.retain(|chunk| archive_at(&chunk.location).is_some_and(|archive| archives.contains(&archive)));
        let is_unused = |job| unused_jobs.contains(&job) && !used_jobs.contains(&job);
        let logs = self.objects.list(&folder("logs")).await?;
        objects.extend(logs.into_iter().filter(|piece| job_of_log(&piece.location).is_some_and(is_unused)));
        garbage.bytes += self.collect_objects(objects, remove).await?;
        Ok(())
    }

    async fn collect_objects(&self, objects: Vec<ObjectMeta>, remove: bool) -> Result<u64, Error> {
        for object in objects.iter().filter(|_| remove) {
            self.objects.delete(&object.location).await?;
        }
        Ok(objects.iter().map(|object| object.size).sum())
    }

    /// Measures the room that these uploads take, and with `remove`, removes them. Chunks that no snapshot has go too,
    /// once they are older than `grace`, since until then they may be of a snapshot that is being sent.
    pub async fn collect_uploads(&self, unused: &[String], grace: Duration, remove: bool) -> Result<u64, Error> {
        let mut bytes = 0;
        for name in unused {
            bytes += self.collect_objects(self.objects.list(&self.path(&["uploads", name])).await?, false).await?;
            if remove {
                self.delete_upload(name).await?;
            }
        }
        let mut used = HashSet::new();
        for StoredUpload { name, .. } in self.stored_uploads().await? {
            if snapshot_version(&name).is_some() && !unused.contains(&name) {
                let uploads = self.uploads(&[name].into()).await?;
                used.extend(uploads.values().flat_map(|upload| &upload.files).flat_map(|file| file.chunks.clone()));
            }
        }
        let mut chunks = self.objects.list(&self.path(&[SNAPSHOTS, "chunks"])).await?;
        chunks.retain(|chunk| age(chunk) >= grace && chunk.location.filename().is_some_and(|it| !used.contains(it)));
        Ok(bytes + self.collect_objects(chunks, remove).await?)
    }
}
