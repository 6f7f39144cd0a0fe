//! What an attempt has left in the store beside its outcome: its outputs, the extras that nobody named, and its checkpoint.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Outcome, Verdict};
use crate::names::{ShardName, SiteId};
use crate::space::ArchivePart;
use crate::wire::layout::Artifact;

/// One artifact of one attempt.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArchiveRef {
    pub shard: ShardName,
    pub job: u32,
    /// The attempt's position among the tasks of its job.
    #[serde(rename = "place")]
    pub position: u32,
    #[serde(default)]
    pub artifact: Artifact,
}

impl ArchiveRef {
    /// The artifact's file name in its shard's directory at the site.
    pub fn file(&self) -> String {
        self.artifact.of(self.job, self.position)
    }

    pub fn part(&self, bytes: Range<u64>) -> ArchivePart {
        let Self { job, position, artifact, .. } = *self;
        ArchivePart { shard: self.shard.to_string(), job, position, artifact, bytes }
    }
}

/// The archive of what a task's `outputs` name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outputs {
    /// The attempt's position among the tasks of its job.
    #[serde(rename = "place")]
    pub position: u32,
    pub bytes: u64,
}

/// What is kept of an attempt although its task names no such output. A missing extra never fails an attempt, and no
/// later step takes extras as input. Each size is in bytes, and 0 if there is no such artifact.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extras {
    /// The attempt's position among the tasks of its job.
    #[serde(rename = "place")]
    pub position: u32,
    pub files: u64,
    /// The sizes of stdout and stderr.
    pub streams: [u64; 2],
    /// What was not kept, and why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub left_out: String,
}

/// An attempt's checkpoint directory, if it was not empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// The attempt's position among the tasks of its job.
    #[serde(rename = "place")]
    pub position: u32,
    /// The name of the directory at the site. Empty if the directory was removed with its job.
    pub name: String,
    /// The machine that has the directory, in a pool whose machines share no files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteId>,
    /// Whether the attempt got further than the one before.
    pub advanced: bool,
    /// The size of the checkpoint's archive in the store, or 0 if it has none.
    pub bytes: u64,
}

/// Bytes of extras. A Sweep has one total for files and one for logs, so that neither pushes out the other.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct KeptBytes {
    pub files: u64,
    pub logs: u64,
}

impl std::ops::Add for KeptBytes {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        Self { files: self.files.saturating_add(more.files), logs: self.logs.saturating_add(more.logs) }
    }
}

impl KeptBytes {
    pub fn of<'a>(outcomes: impl IntoIterator<Item = &'a Outcome>) -> Self {
        let extras = outcomes.into_iter().filter_map(|outcome| outcome.extras.as_deref());
        extras.fold(Self::default(), |all, Extras { files, streams: [stdout, stderr], .. }| {
            all + Self { files: *files, logs: stdout.saturating_add(*stderr) }
        })
    }
}

impl Outcome {
    /// One of the attempt's artifacts and its size, if the attempt has it.
    pub fn artifact(&self, artifact: Artifact) -> Option<(ArchiveRef, u64)> {
        let extras = self.extras.as_deref();
        let (position, bytes) = match artifact {
            Artifact::Outputs => self.outputs.map(|outputs| (outputs.position, outputs.bytes)),
            Artifact::Files => extras.map(|extras| (extras.position, extras.files)),
            Artifact::Stdout => extras.map(|extras| (extras.position, extras.streams[0])),
            Artifact::Stderr => extras.map(|extras| (extras.position, extras.streams[1])),
            Artifact::Checkpoint => self.checkpoint.as_ref().map(|checkpoint| (checkpoint.position, checkpoint.bytes)),
        }?;
        (bytes > 0).then(|| (ArchiveRef { shard: self.shard.clone(), job: self.job, position, artifact }, bytes))
    }

    pub fn artifacts(&self) -> impl Iterator<Item = (ArchiveRef, u64)> {
        Artifact::ALL.into_iter().filter_map(|artifact| self.artifact(artifact))
    }

    /// Whether something must be fetched from the site, or removed there, before the outcome is stored.
    pub fn needs_collecting(&self) -> bool {
        self.artifacts().next().is_some() || (self.verdict == Verdict::Succeeded && self.checkpoint.is_some())
    }

    pub fn left_out(&self) -> Option<&str> {
        self.extras.as_ref().map(|extras| &*extras.left_out).filter(|words| !words.is_empty())
    }

    /// Records that an artifact is not in the store. An attempt is lost only if that is its outputs.
    pub fn give_up(&mut self, artifact: Artifact, why: impl std::fmt::Display) {
        let (size, what, left_out) = match (artifact, self.extras.as_deref_mut(), self.checkpoint.as_deref_mut()) {
            (Artifact::Outputs, ..) => return self.lose(format!("its outputs were not kept, since {why}")),
            (Artifact::Checkpoint, _, Some(checkpoint)) => {
                checkpoint.bytes = 0;
                checkpoint.advanced &= !checkpoint.name.is_empty();
                return;
            }
            (Artifact::Files, Some(Extras { files, left_out, .. }), _) => (files, "all of its files", left_out),
            (Artifact::Stdout, Some(Extras { streams: [stdout, _], left_out, .. }), _) => {
                (stdout, "the middle of stdout", left_out)
            }
            (Artifact::Stderr, Some(Extras { streams: [_, stderr], left_out, .. }), _) => {
                (stderr, "the middle of stderr", left_out)
            }
            _ => return,
        };
        *size = 0;
        *left_out += &format!("{}{what}, since {why}", if left_out.is_empty() { "" } else { "; " });
    }
}
