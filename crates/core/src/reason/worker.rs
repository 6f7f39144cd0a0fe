//! Why a worker leaves its pool. The worker's record stores these words.

use std::fmt;

use super::duration;
use crate::time::Span;

#[derive(Debug, Clone, PartialEq)]
pub enum WorkerReason {
    /// The user has deleted the Worker object.
    Deleted,
    PoolBeingDeleted,
    PoolAbandoned,
    PoolInvalid,
    PoolHasNoWorkers,
    PoolEdited,
    MaxLowered,
    /// The worker was started for one job, which has ended.
    JobEnded,
    NotNeeded,
    /// The time for which its Sweep has set money aside is over.
    LeaseEnded,
    BudgetSpent,
    WorkFails,
    Silent,
    BootTimeout {
        timeout: Span,
        last_problem: Option<String>,
    },
    NoLongerListed,
    VmEnded {
        cloud_said: Option<String>,
    },
    /// The reason as the worker's record has it, or `None` if the record has gone.
    Recorded(Option<String>),
}

impl fmt::Display for WorkerReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Deleted => write!(f, "it was deleted"),
            Self::PoolBeingDeleted => write!(f, "its pool is being deleted"),
            Self::PoolAbandoned => write!(f, "its pool was abandoned"),
            Self::PoolInvalid => write!(f, "its pool is invalid"),
            Self::PoolHasNoWorkers => write!(f, "its pool has no more use for workers"),
            Self::PoolEdited => write!(f, "its pool was edited"),
            Self::MaxLowered => write!(f, "spec.workers.max was lowered"),
            Self::JobEnded => write!(f, "its job has ended"),
            Self::NotNeeded => write!(f, "the work no longer needs it"),
            Self::LeaseEnded => write!(f, "the time that its Sweep's budget allowed it is over"),
            Self::BudgetSpent => write!(f, "its Sweep's budget is used up"),
            Self::WorkFails => write!(f, "work fails there"),
            Self::Silent => write!(f, "it has stopped answering"),
            Self::BootTimeout { timeout, last_problem } => {
                let problem = last_problem.as_ref().map(|problem| format!(" ({problem})")).unwrap_or_default();
                write!(f, "it has not joined within {}{problem}", duration(*timeout))
            }
            Self::NoLongerListed => write!(f, "its cloud no longer lists it"),
            Self::VmEnded { cloud_said } => {
                write!(f, "its VM has ended ({})", cloud_said.as_deref().unwrap_or("the cloud gives no reason"))
            }
            Self::Recorded(words) => write!(f, "{}", words.as_deref().unwrap_or("it is gone")),
        }
    }
}
