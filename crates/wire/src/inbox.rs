//! A job's inbox, to which the operator appends while the job lives. Reading a message twice changes nothing.

use std::ops::Range;

use super::line::{Fields, Line, Malformed, lines};
use super::pack::PackedTask;

/// A message to a job. Tasks are known by their positions: those of the pack count from 0, and those sent later follow.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobMessage {
    Task {
        position: u32,
        task: PackedTask,
    },
    /// Start no task in these positions. A range that ends at `u32::MAX` also means that no more tasks will come.
    Skip(Range<u32>),
    /// End the task in this position, if it is running.
    Kill(u32),
    /// End the task in this position as one whose trial has fallen behind, if it is running.
    Prune(u32),
    /// End every task, and the job.
    Cancel,
}

impl JobMessage {
    pub fn encode(&self) -> Vec<u8> {
        match self {
            Self::Task { position, task } => task.write(Line::new("task").show(position)),
            Self::Skip(positions) => Line::new("skip").show(positions.start).show(positions.end),
            Self::Kill(position) => Line::new("kill").show(position),
            Self::Prune(position) => Line::new("prune").show(position),
            Self::Cancel => Line::new("cancel"),
        }
        .end()
    }

    fn decode(line: &[u8]) -> Result<Self, Malformed> {
        let mut line = Fields::parse(line)?;
        Ok(match line.kind {
            "task" => Self::Task { position: line.value()?, task: PackedTask::read(&mut line)? },
            "skip" => Self::Skip(line.value()?..line.value()?),
            "kill" => Self::Kill(line.value()?),
            "prune" => Self::Prune(line.value()?),
            "cancel" => Self::Cancel,
            _ => return Err(line.unknown()),
        })
    }
}

/// The messages at the head of `bytes`, and how many bytes they took.
///
/// A line that is unfinished, or shows a network filesystem's hole, is waited for. A torn line is passed over,
/// since a write that failed is made again.
pub fn read(bytes: &[u8]) -> (Vec<JobMessage>, usize) {
    let whole: Vec<_> = lines(bytes).take_while(|line| line.ends_with(b"\n") && !line.contains(&0)).collect();
    (whole.iter().filter_map(|line| JobMessage::decode(line).ok()).collect(), whole.iter().map(|line| line.len()).sum())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_torn_letter_is_passed_over_and_a_hole_is_waited_for() {
        let task = PackedTask {
            key: "k".into(),
            attempt: 1,
            needs_ms: 2,
            items: vec![],
            values: vec!["a\n".into()],
            site_data: None,
        };
        let messages = [
            JobMessage::Task { position: 3, task },
            JobMessage::Skip(1..u32::MAX),
            JobMessage::Kill(4),
            JobMessage::Prune(5),
            JobMessage::Cancel,
        ];
        let sound = [b"task\t3\n".to_vec(), messages.iter().flat_map(JobMessage::encode).collect()].concat();
        let bytes = [&sound[..], b"\0\0\n", &JobMessage::Cancel.encode()].concat();
        assert_eq!(read(&bytes), (messages.to_vec(), sound.len()));
    }
}
