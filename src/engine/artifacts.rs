//! What an attempt has left in the store beside its outcome: its outputs, the extras that nobody named, and its checkpoint.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::{Outcome, ShardName, SiteId, Verdict};
use crate::wire::layout::Artifact;

impl Serialize for Artifact {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

impl<'de> Deserialize<'de> for Artifact {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Self::named(&String::deserialize(deserializer)?).ok_or_else(|| serde::de::Error::custom("no such artifact"))
    }
}

/// One artifact of one attempt.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ArchiveRef {
    pub shard: ShardName,
    pub job: u32,
    /// Of the attempt in its job.
    pub place: u32,
    #[serde(default)]
    pub artifact: Artifact,
}

impl ArchiveRef {
    /// Its name in its shard's directory at the site.
    pub fn file(&self) -> String {
        self.artifact.of(self.job, self.place)
    }
}

/// The archive of what a task's `outputs` name.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outputs {
    pub place: u32,
    pub bytes: u64,
}

/// What is kept of an attempt without being asked for. It never fails an attempt, and is no input of a later step.
/// Each size is 0 if there is no such artifact.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Extras {
    pub place: u32,
    pub files: u64,
    /// Stdout and stderr.
    pub streams: [u64; 2],
    /// What was not kept, and why.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub left_out: String,
}

/// An attempt's checkpoint directory, if it was not empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Checkpoint {
    pub place: u32,
    /// Of its directory at the site. Empty if that went with its job.
    pub name: String,
    /// The machine that has it, in a pool whose machines share no files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub site: Option<SiteId>,
    /// The attempt got further than the one before.
    pub advanced: bool,
    /// The size of its archive in the store, or 0 if it has none.
    pub bytes: u64,
}

/// Bytes of extras. A Sweep has a total for each of the two, so that neither pushes out the other.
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

impl Artifact {
    pub fn is_extra(self) -> bool {
        matches!(self, Self::Files | Self::Stdout | Self::Stderr)
    }
}

impl Outcome {
    /// With its size.
    pub fn artifact(&self, artifact: Artifact) -> Option<(ArchiveRef, u64)> {
        let extras = self.extras.as_deref();
        let (place, bytes) = match artifact {
            Artifact::Outputs => self.outputs.map(|outputs| (outputs.place, outputs.bytes)),
            Artifact::Files => extras.map(|extras| (extras.place, extras.files)),
            Artifact::Stdout => extras.map(|extras| (extras.place, extras.streams[0])),
            Artifact::Stderr => extras.map(|extras| (extras.place, extras.streams[1])),
            Artifact::Checkpoint => self.checkpoint.as_ref().map(|checkpoint| (checkpoint.place, checkpoint.bytes)),
        }?;
        (bytes > 0).then(|| (ArchiveRef { shard: self.shard.clone(), job: self.job, place, artifact }, bytes))
    }

    pub fn artifacts(&self) -> impl Iterator<Item = (ArchiveRef, u64)> {
        Artifact::ALL.into_iter().filter_map(|artifact| self.artifact(artifact))
    }

    /// Whether its site has something to give, or to remove, before it is stored.
    pub fn needs_collecting(&self) -> bool {
        self.artifacts().next().is_some() || (self.verdict == Verdict::Succeeded && self.checkpoint.is_some())
    }

    pub fn left_out(&self) -> Option<&str> {
        self.extras.as_ref().map(|extras| &*extras.left_out).filter(|words| !words.is_empty())
    }

    /// Goes without an artifact. Only without its outputs is an attempt lost.
    pub fn give_up(&mut self, artifact: Artifact, why: &str) {
        let (size, what, left_out) = match (artifact, self.extras.as_deref_mut(), self.checkpoint.as_deref_mut()) {
            (Artifact::Outputs, ..) => return self.lose(format!("its outputs were not kept, since {why}")),
            (Artifact::Checkpoint, _, Some(checkpoint)) => {
                (checkpoint.bytes, checkpoint.advanced) = (0, checkpoint.advanced && !checkpoint.name.is_empty());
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
