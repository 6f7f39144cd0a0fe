//! What a runner that shares no files with the operator asks of it over HTTP, and the answers.
//!
//! Any question may be asked twice. The runner keeps its whole journal, so the operator need hold it only in memory.

use super::layout::Artifact;
use super::line::{Fields, Line, Malformed, document, read_document};

const QUESTION: &str = "sweepgrid-question";
const ANSWER: &str = "sweepgrid-answer";
pub const TOKEN_HEADER: &str = "sweepgrid-shard-token";
/// The variables that tell a pod's runner where it is.
pub const URL_VARIABLE: &str = "SWEEPGRID_SHARD_URL";
pub const TOKEN_VARIABLE: &str = "SWEEPGRID_SHARD_TOKEN";
/// Holds the certificates, in PEM, with which the runner verifies the operator.
pub const AUTHORITY_VARIABLE: &str = "SWEEPGRID_OPERATOR_CA";
pub const POD_VARIABLE: &str = "SWEEPGRID_POD";
pub const NODE_VARIABLE: &str = "SWEEPGRID_NODE";

/// A file of a job that goes into the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kept {
    Log,
    /// The journal is sent whole when the job ends, for an operator that starts later.
    Journal,
    /// An artifact of the task in this position.
    Artifact(Artifact, u32),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Question {
    /// Answered by [`Answer::Granted`].
    Claim { pod: String },
    /// Gives journal from `offset` on, and says how much of the inbox has come from the operator with this epoch.
    Sync { epoch: u64, inbox: u64, offset: u64, journal: Vec<u8> },
    /// Answered by [`Answer::Piece`].
    Fetch { item: String, offset: u64 },
    /// Answered by [`Answer::Done`].
    Keep { what: Kept, offset: u64, bytes: Vec<u8> },
    /// The job has failed outside of its tasks, with these words.
    Fail { words: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Answer {
    /// Nobody wants this job.
    Gone,
    /// `loaded` is false if the tasks of the pack have been taken back.
    Granted {
        job_spec: Vec<u8>,
        pack: Vec<u8>,
        loaded: bool,
    },
    /// The inbox up to `inbox`, and how much of the journal the operator has.
    Synced {
        epoch: u64,
        inbox: u64,
        messages: Vec<u8>,
        journal: u64,
    },
    Piece {
        bytes: Vec<u8>,
        last: bool,
    },
    Done,
}

fn only_line<'a>(kind: &str, bytes: &'a [u8]) -> Result<Fields<'a>, Malformed> {
    read_document(kind, bytes)?.pop().ok_or_else(|| Malformed(format!("the {kind} is empty")))
}

impl Question {
    pub fn encode(&self, job: u32) -> Vec<u8> {
        let line = |kind| Line::new(kind).show(job);
        let line = match self {
            Self::Claim { pod } => line("claim").bytes(pod),
            Self::Sync { epoch, inbox, offset, journal } => {
                line("sync").show(epoch).show(inbox).show(offset).bytes(journal)
            }
            Self::Fetch { item, offset } => line("fetch").bytes(item).show(offset),
            Self::Keep { what, offset, bytes } => match what {
                Kept::Log => line("log"),
                Kept::Journal => line("journal"),
                Kept::Artifact(artifact, position) => line(artifact.name()).show(position),
            }
            .show(offset)
            .bytes(bytes),
            Self::Fail { words } => line("fail").bytes(words),
        };
        document(QUESTION, [line])
    }

    /// Returns the number of the job that asks, and its question.
    pub fn decode(bytes: &[u8]) -> Result<(u32, Self), Malformed> {
        let mut line = only_line(QUESTION, bytes)?;
        let job = line.value()?;
        let keep = |what, mut line: Fields<'_>| Ok(Self::Keep { what, offset: line.value()?, bytes: line.bytes()? });
        let question = match line.kind {
            "claim" => Self::Claim { pod: line.text()? },
            "sync" => {
                Self::Sync { epoch: line.value()?, inbox: line.value()?, offset: line.value()?, journal: line.bytes()? }
            }
            "fetch" => Self::Fetch { item: line.text()?, offset: line.value()? },
            "log" => keep(Kept::Log, line)?,
            "journal" => keep(Kept::Journal, line)?,
            "fail" => Self::Fail { words: line.text()? },
            kind => keep(Kept::Artifact(Artifact::named(kind).ok_or_else(|| line.unknown())?, line.value()?), line)?,
        };
        Ok((job, question))
    }
}

impl Answer {
    pub fn encode(&self) -> Vec<u8> {
        let line = match self {
            Self::Gone => Line::new("gone"),
            Self::Granted { job_spec, pack, loaded } => Line::new("granted").bytes(job_spec).bytes(pack).show(loaded),
            Self::Synced { epoch, inbox, messages, journal } => {
                Line::new("synced").show(epoch).show(inbox).bytes(messages).show(journal)
            }
            Self::Piece { bytes, last } => Line::new("piece").bytes(bytes).show(last),
            Self::Done => Line::new("done"),
        };
        document(ANSWER, [line])
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Malformed> {
        let mut line = only_line(ANSWER, bytes)?;
        Ok(match line.kind {
            "gone" => Self::Gone,
            "granted" => Self::Granted { job_spec: line.bytes()?, pack: line.bytes()?, loaded: line.value()? },
            "synced" => Self::Synced {
                epoch: line.value()?,
                inbox: line.value()?,
                messages: line.bytes()?,
                journal: line.value()?,
            },
            "piece" => Self::Piece { bytes: line.bytes()?, last: line.value()? },
            "done" => Self::Done,
            _ => return Err(line.unknown()),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn questions_and_answers_are_read_as_they_were_written() {
        let bytes = || vec![0, 9, 10];
        let keep = |what| Question::Keep { what, offset: 4, bytes: bytes() };
        for question in [
            Question::Claim { pod: "p".into() },
            Question::Sync { epoch: 1, inbox: 2, offset: 3, journal: bytes() },
            Question::Fetch { item: "f-1".into(), offset: 5 },
            keep(Kept::Log),
            keep(Kept::Journal),
            keep(Kept::Artifact(Artifact::Outputs, 6)),
            keep(Kept::Artifact(Artifact::Stderr, 6)),
            Question::Fail { words: "no".into() },
        ] {
            assert_eq!(Question::decode(&question.encode(7)).unwrap(), (7, question));
        }
        for answer in [
            Answer::Gone,
            Answer::Granted { job_spec: bytes(), pack: vec![], loaded: true },
            Answer::Synced { epoch: 1, inbox: 2, messages: bytes(), journal: 3 },
            Answer::Piece { bytes: bytes(), last: false },
            Answer::Done,
        ] {
            assert_eq!(Answer::decode(&answer.encode()).unwrap(), answer);
        }
    }
}
