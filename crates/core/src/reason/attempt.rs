//! Why an attempt did not succeed. An outcome stores these words as its message.

use std::fmt;

use super::duration;
use crate::time::Span;
use crate::wire::room::TOTAL_REACHED;

#[derive(Debug, Clone, PartialEq)]
pub enum AttemptReason {
    Exited(i32),
    /// The task exited with 0, but the runner found this problem, such as a missing output.
    Incomplete(String),
    /// The task exited with 0, but its result has this problem.
    BadResult(String),
    Signal(i32),
    RunTimeout,
    /// The task was killed for memory. It had `asked` for so many bytes, or 0, and was seen to have `used` so many.
    OutOfMemory {
        asked: u64,
        used: u64,
    },
    DiskFull {
        path: String,
    },
    Walltime,
    /// The runner could not run the task, and gave this reason.
    RunnerSaid(String),
    Cancelled,
    Moved,
    JobEnded {
        scheduler_said: Option<String>,
    },
    JournalDamaged,
    /// The task failed with the message `failure`, on a node that has turned out to be broken.
    BrokenNode {
        failure: String,
        node: String,
    },
    /// The task succeeded, but in another version of its image than the step's other results are from.
    WrongImage {
        ran_in: String,
        expected: String,
    },
    OutOfResumes {
        most: u32,
    },
    /// The task has twice used up this walltime, and no pool offers more.
    TooLong {
        walltime: Span,
    },
}

/// Bytes as a quantity, rounded up.
fn memory(bytes: u64) -> String {
    let mebibytes = bytes.div_ceil(1 << 20);
    if mebibytes.is_multiple_of(1024) { format!("{}Gi", mebibytes / 1024) } else { format!("{mebibytes}Mi") }
}

impl fmt::Display for AttemptReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exited(code) => write!(f, "exited with {code}"),
            Self::Incomplete(problem) => write!(f, "exited with 0, but {problem}"),
            Self::BadResult(problem) => write!(f, "exited with 0, but SWEEP_RESULT {problem}"),
            Self::Signal(signal) => write!(f, "killed by signal {signal}"),
            Self::RunTimeout => write!(f, "ran longer than spec.task.runTimeout"),
            Self::OutOfMemory { asked, used } => {
                // What was used is rounded, so that tasks which fail alike have one message.
                let more = 2 * if used > asked { used.next_power_of_two() } else { *asked };
                write!(f, "was killed for want of memory; raise spec.task.resources.memory")?;
                match (*asked, more) {
                    (0, 0) => Ok(()),
                    (0, more) => write!(f, ", for example to {}", memory(more)),
                    (asked, more) => write!(f, " from {}, for example to {}", memory(asked), memory(more)),
                }
            }
            Self::DiskFull { path } => write!(f, "the disk or quota is full at {path}"),
            Self::Walltime => write!(f, "its job's walltime ran out"),
            Self::RunnerSaid(words) => write!(f, "{words}"),
            Self::Cancelled => write!(f, "cancelled"),
            Self::Moved => write!(f, "moved away, since its pool or node had proved slow"),
            Self::JobEnded { scheduler_said: None } => write!(f, "its job ended while it ran"),
            Self::JobEnded { scheduler_said: Some(words) } => write!(f, "its job ended while it ran: {words}"),
            Self::JournalDamaged => write!(f, "its end is in a part of its job's journal that is damaged"),
            Self::BrokenNode { failure, node } => {
                write!(f, "{failure} on the node {node}, where every task fails at once")
            }
            Self::WrongImage { ran_in, expected } => write!(
                f,
                "ran in the image {ran_in}, and its step's other results are from {expected}; to run all in the new \
                 one, change spec.task.revision"
            ),
            Self::OutOfResumes { most } => write!(
                f,
                "has gone on from its checkpoint {most} times, and is not done; raise spec.task.maxResumes to go on"
            ),
            Self::TooLong { walltime } => write!(
                f,
                "needs more than a walltime of {}, the longest that its pools allow; raise limits.walltime, add a pool \
                 or save its progress in $SWEEP_CHECKPOINT_DIR, then change spec.task.retries to run it again",
                duration(*walltime)
            ),
        }
    }
}

/// Why a file that an attempt made is not in the store.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NotKept {
    /// The Sweep has used up its `maxKept`.
    TotalReached,
    SiteAbandoned,
    StoreNearlyFull,
    Vanished,
}

impl fmt::Display for NotKept {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::TotalReached => TOTAL_REACHED,
            Self::SiteAbandoned => "its site was abandoned",
            Self::StoreNearlyFull => "the store's disk is nearly full",
            Self::Vanished => "they vanished from the site",
        })
    }
}
