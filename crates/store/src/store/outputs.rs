//! Stores the artifacts of attempts, in chunks.

use bytes::Bytes;
use indexmap::IndexMap;
use object_store::PutMode;
use object_store::path::Path;
use serde::{Deserialize, Serialize};

use super::{Error, NamespaceStore, Records};
use crate::names::StepId;
use crate::record::{ArchiveRef, Outcome};
use crate::space::TaskKey;
use crate::wire::archive::{CHUNK, Member, read_header};
use crate::wire::layout::Artifact;
use crate::wire::room;

/// The files of one task that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Download {
    pub task: TaskKey,
    /// The task's step, if the Sweep is a workflow.
    pub step: Option<String>,
    pub point: IndexMap<String, String>,
    pub succeeded: bool,
    /// The archive of the task's outputs, or else of the files that it made, with the archive's size.
    pub archive: Option<(ArchiveRef, u64)>,
    /// What was not kept, and why.
    pub left_out: Option<String>,
}

/// The artifact to which the chunk at this path belongs. This is the inverse of [`NamespaceStore::output_path`].
pub(super) fn archive_at(chunk: &Path) -> Option<ArchiveRef> {
    let mut parts = chunk.as_ref().rsplit('/');
    let name = parts.next()?;
    let shard = parts.next()?;
    let (numbers, artifact) = name.split_once('.').unwrap_or((name, Artifact::Outputs.name()));
    let mut numbers = numbers.split('-').map(|number| number.parse().ok());
    Some(ArchiveRef {
        shard: shard.into(),
        job: numbers.next()??,
        position: numbers.next()??,
        artifact: Artifact::named(artifact)?,
    })
}

/// Reads an archive's header. Returns the archive's members, and the offset at which their contents start.
pub(super) async fn read_members(
    records: &dyn Records,
    step: &StepId,
    archive: &ArchiveRef,
) -> Result<(Vec<Member>, u64), Error> {
    let damaged = |why: String| Error::Damaged { path: format!("sweeps/{step}/outputs/{}", archive.shard).into(), why };
    let mut head = Vec::new();
    loop {
        head.extend(records.archive(step, archive, head.len() as u64).await?);
        if let Some((members, start)) = read_header(&head).map_err(|malformed| damaged(malformed.0))? {
            return Ok((members, start as u64));
        }
    }
}

/// Reads one file of an attempt's outputs, if `allow` accepts its size. The inner error says why the file cannot be
/// had.
pub(super) async fn read_member(
    records: &dyn Records,
    step: &StepId,
    outcome: &Outcome,
    path: &str,
    allow: impl FnOnce(u64) -> Result<(), String>,
) -> Result<Result<Vec<u8>, String>, Error> {
    let absent = || Ok(Err("is no file among its outputs".into()));
    let Some((archive, _)) = outcome.artifact(Artifact::Outputs) else { return absent() };
    let (members, start) = read_members(records, step, &archive).await?;
    let is_wanted = |member: &Member| member.path == path.as_bytes() && !member.is_folder;
    let Some(index) = members.iter().position(is_wanted) else { return absent() };
    let start = start + members[..index].iter().map(|member| member.size).sum::<u64>();
    let size = members[index].size;
    if let Err(why) = allow(size) {
        return Ok(Err(why));
    }
    let mut bytes = Vec::new();
    while (bytes.len() as u64) < size {
        bytes.extend(records.archive(step, &archive, start + bytes.len() as u64).await?);
    }
    bytes.truncate(size as usize);
    Ok(Ok(bytes))
}

impl NamespaceStore {
    /// The path of the chunk that holds an artifact's byte at `offset`.
    fn output_path(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Path {
        let ArchiveRef { shard, job, position, artifact } = archive;
        let mut name = format!("{job}-{position}-{:06}", offset / CHUNK);
        if *artifact != Artifact::Outputs {
            name = format!("{name}.{}", artifact.name());
        }
        self.path(&["sweeps", &step.to_string(), "outputs", shard, &name])
    }

    /// Writes one chunk of an artifact. `remaining` is how many bytes of the artifact are still to be written,
    /// including these. Returns false if the artifact is an extra and the disk cannot spare that many, because waiting
    /// for room would hold up the attempt's outcome.
    pub async fn put_outputs(
        &self,
        step: &StepId,
        archive: &ArchiveRef,
        offset: u64,
        bytes: &[u8],
        remaining: u64,
    ) -> Result<bool, Error> {
        let path = self.output_path(step, archive, offset);
        let put = self.objects.put_bytes(&path, bytes, PutMode::Overwrite);
        if !archive.artifact.is_extra() {
            put.await?;
            return Ok(true);
        }
        let Some(_reservation) = self.extras_reservations.reserve(remaining, || self.can_spare()) else {
            return Ok(false);
        };
        match put.await {
            Ok(()) => Ok(true),
            Err(error) if error.is_full() => Ok(false),
            Err(error) => Err(error),
        }
    }

    /// How many more bytes may go to extras. A bucket has no limit that we know of.
    fn can_spare(&self) -> u64 {
        let Some(disk) = self.dir.as_deref().and_then(|dir| rustix::fs::statvfs(dir).ok()) else { return u64::MAX };
        room::can_spare(disk.f_blocks.saturating_mul(disk.f_frsize), disk.f_bavail.saturating_mul(disk.f_frsize))
    }

    pub async fn has_outputs(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<bool, Error> {
        self.objects.has(&self.output_path(step, archive, offset)).await
    }

    pub async fn delete_outputs(&self, step: &StepId, archive: &ArchiveRef, size: u64) -> Result<(), Error> {
        for offset in (0..size).step_by(CHUNK as usize) {
            self.objects.delete(&self.output_path(step, archive, offset)).await?;
        }
        Ok(())
    }

    /// Reads an artifact from `offset` to the end of that chunk.
    pub(super) async fn chunk(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error> {
        let path = self.output_path(step, archive, offset);
        let within = (offset % CHUNK) as usize;
        let chunk = self.objects.get_bytes(&path).await?.filter(|chunk| chunk.len() > within);
        chunk.map(|chunk| chunk.slice(within..)).ok_or(Error::Missing(path))
    }

    /// Reads an artifact from `offset` to the end of that chunk. Damage is reported in the store, so that the task runs
    /// again, unless the artifact is only a log.
    pub async fn outputs(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error> {
        let is_log = matches!(archive.artifact, Artifact::Stdout | Artifact::Stderr);
        match self.chunk(step, archive, offset).await {
            Err(Error::Missing(path) | Error::Damaged { path, .. }) if !is_log => {
                // If the report cannot be written, as in a read-only store, the reader must still get the original
                // error.
                let _ = self.report_damage(step, &[archive.clone()].into()).await;
                Err(Error::Artifact(path))
            }
            read => read,
        }
    }
}
