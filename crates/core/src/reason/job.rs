//! Why a job was closed, withdrawn or cancelled. The debug log gives the reason when the job is told.

use std::fmt;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JobReason {
    // What the user has asked for.
    SweepLeaving,
    SweepSuspended,
    SweepStopped,
    SweepEdited,
    SecretsChanged,
    MaxParallelLowered,
    PoolLeaving,
    PoolSuspended,
    PoolDeselected,
    PoolEdited,

    // What placement has decided.
    PackIsFixed,
    AllTasksStarted,
    TooManyTasks,
    TasksMoved,
    WalltimeSpent,
    Idle,
    BetterPool,
    FairShare,
    WaitedTooLong,
    CopySucceeded,
    LargerThanAsked,
    BudgetSpent,

    // What has happened to the job.
    Ended,
    NeverStarted,
    FailedBeforeStart,
    Silent,
    WrongImage,
    NodeAvoided,
    NodesNoLongerAvoided,
    WorkerLeaving,
}

impl fmt::Display for JobReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::SweepLeaving => "its Sweep is being deleted or interrupted",
            Self::SweepSuspended => "its Sweep is suspended",
            Self::SweepStopped => "its Sweep has stopped",
            Self::SweepEdited => "its Sweep was edited",
            Self::SecretsChanged => "a Secret that its tasks use has changed",
            Self::MaxParallelLowered => "maxParallel was lowered",
            Self::PoolLeaving => "its pool is being deleted",
            Self::PoolSuspended => "its pool is suspended or draining",
            Self::PoolDeselected => "its Sweep no longer selects its pool",
            Self::PoolEdited => "its pool was edited",
            Self::PackIsFixed => "it runs only the tasks that it was submitted with",
            Self::AllTasksStarted => "every task of its step has started",
            Self::TooManyTasks => "it has had as many tasks as one job may",
            Self::TasksMoved => "another job will finish its tasks sooner",
            Self::WalltimeSpent => "it has too little walltime left for another task",
            Self::Idle => "it has had no task for a while, and none is planned for it",
            Self::BetterPool => "another pool would make better use of maxParallel",
            Self::FairShare => "another Sweep is owed a share of its pool",
            Self::WaitedTooLong => "it has waited too long in the queue",
            Self::CopySucceeded => "a copy of one of its tasks has succeeded elsewhere",
            Self::LargerThanAsked => "the site gives jobs more CPUs than they ask for, so its pool needs fewer",
            Self::BudgetSpent => "its Sweep's budget is used up",
            Self::Ended => "it has ended, or is about to",
            Self::NeverStarted => "it is not in the queue, and has not started",
            Self::FailedBeforeStart => "it failed before its first task",
            Self::Silent => "its runner has stopped writing its journal",
            Self::WrongImage => "it runs another version of the step's image",
            Self::NodeAvoided => "tasks fail at once on its node",
            Self::NodesNoLongerAvoided => "it excludes nodes that are no longer suspect",
            Self::WorkerLeaving => "its worker is leaving",
        })
    }
}
