//! Reduces a Sweep's report to one state, so that its status, `watch` and `run` all agree.

use super::SweepReport;
use crate::api::{Phase, TaskCounts};
use crate::status::{Progress, SweepSummary};

/// The state of a Sweep. Each variant has the name of the reason that it gives the Ready condition.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum SweepState<'a> {
    Invalid(&'a str),
    StoreFailed(&'a str),
    WaitingForInput(&'a str),
    Starting,
    WaitingForPool(&'a str),
    Running,
    Suspended,
    StoppedByFailures(&'a str),
    TasksFailed(TaskCounts),
    Succeeded,
}

impl<'a> SweepState<'a> {
    pub fn of(report: &'a SweepReport) -> Self {
        match report {
            SweepReport { invalid: Some(why), .. } => Self::Invalid(why),
            SweepReport { store_trouble: Some(why), .. } => Self::StoreFailed(why),
            SweepReport { awaited: Some(why), .. } => Self::WaitingForInput(why),
            SweepReport { view, .. } => Self::of_tasks(view),
        }
    }

    /// Returns the state of the tasks alone, ignoring any problem with the spec, the inputs or the store.
    pub fn of_tasks(view: &'a SweepSummary) -> Self {
        match &view.progress {
            Progress::Starting => Self::Starting,
            Progress::Waiting(why) => Self::WaitingForPool(why),
            Progress::Running => Self::Running,
            Progress::Suspended => Self::Suspended,
            Progress::Stopped(why) => Self::StoppedByFailures(why),
            // A search that has ended has a best trial, whatever became of the others.
            Progress::Ended if view.tasks.failed > 0 && view.search.is_none() => Self::TasksFailed(view.tasks),
            Progress::Ended => Self::Succeeded,
        }
    }

    pub fn phase(self) -> Phase {
        match self {
            Self::Invalid(_) => Phase::Invalid,
            Self::StoreFailed(_) | Self::WaitingForInput(_) | Self::Starting | Self::WaitingForPool(_) => {
                Phase::Pending
            }
            Self::Running => Phase::Running,
            Self::Suspended => Phase::Suspended,
            Self::StoppedByFailures(_) | Self::TasksFailed(_) => Phase::Failed,
            Self::Succeeded => Phase::Succeeded,
        }
    }

    /// Returns what the Sweep waits for, or why it has failed.
    pub fn trouble(self) -> Option<String> {
        match self {
            Self::Invalid(why) | Self::StoreFailed(why) | Self::WaitingForInput(why) | Self::WaitingForPool(why) => {
                Some(why.into())
            }
            Self::StoppedByFailures(why) => Some(format!("stopped, since {why}")),
            Self::TasksFailed(TaskCounts { failed, total, skipped: 0, .. }) => {
                Some(format!("{failed} of {total} tasks failed"))
            }
            Self::TasksFailed(TaskCounts { failed, total, skipped, .. }) => {
                Some(format!("{failed} of {total} tasks failed, and {skipped} were skipped"))
            }
            Self::Starting | Self::Running | Self::Suspended | Self::Succeeded => None,
        }
    }
}
