//! Why a Sweep has stopped, why tasks run again, and what else its user should know.

use std::fmt;

use super::duration;
use crate::api::{BestTrial, SearchStatus};
use crate::names::{JobId, PoolName};
use crate::reuse::{Reruns, Stale};
use crate::text::{clip, counted};
use crate::time::Span;

/// Why a Sweep has stopped before all of its tasks have run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum StopReason {
    OverMaxFailures {
        failed: u64,
        allowed: u64,
    },
    EveryTaskFailed,
    FirstTasksFailed {
        count: u64,
    },
    /// A trial has reached the goal of the search, which is no failure.
    GoalReached,
    /// The first successes of a search all lack its score.
    NoScore,
}

impl fmt::Display for StopReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::OverMaxFailures { failed, allowed } => {
                write!(f, "{failed} failed, and spec.maxFailures allows {allowed}")
            }
            Self::GoalReached => write!(f, "a trial has reached spec.search.goal"),
            Self::NoScore => write!(f, "no trial has a score"),
            Self::EveryTaskFailed => write!(f, "every task failed"),
            Self::FirstTasksFailed { count } => {
                write!(f, "the first {count} tasks to end all failed; mend the task, or set spec.maxFailures to go on")
            }
        }
    }
}

/// Why a Sweep does not end by its deadline.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Lateness {
    PoolsTooSlow,
    PoolsOrBudgetTooSmall,
}

impl fmt::Display for Lateness {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let means = if *self == Self::PoolsTooSlow { "its pools" } else { "its pools and its budget" };
        write!(f, "the deadline cannot be met; the Sweep goes on, and ends as soon as {means} allow")
    }
}

/// Something about a step that neither its counts nor its failures show.
#[derive(Debug, Clone, PartialEq)]
pub enum Note {
    /// So many attempts were moved away from slow pools or nodes, after they `ran` for so long in all.
    Moved {
        attempts: u64,
        ran: Span,
    },
    /// Not all that these tasks made was kept. `first` says what the first of them lacks.
    LeftOut {
        tasks: u64,
        first: String,
    },
    DamagedJournals {
        count: u32,
        first_job: JobId,
        first_pool: PoolName,
    },
    /// Jobs are on machines that do not answer. `first` is what the scheduler says of the first of them.
    CutOff {
        first: String,
        more: u64,
    },
    /// No success of a search has had the column of its score. They have had the columns `given`.
    NoScore {
        column: String,
        given: Vec<String>,
    },
    /// No task of a search with `stopEarly` has reported this column with a step.
    NoProgress {
        column: String,
    },
    /// Trials of a search with `stopEarly` have run on this pool, whose jobs cannot be followed.
    CannotStopEarly(PoolName),
    NoFurtherTrial,
}

impl Note {
    pub fn is_about_search(&self) -> bool {
        matches!(self, Self::NoScore { .. } | Self::NoProgress { .. } | Self::CannotStopEarly(_))
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::LeftOut { tasks, first } => write!(
                f,
                "some files or output of {} were not kept, as the column sweep_left_out says; the first: {}",
                counted(tasks, "task"),
                clip(first, 300)
            ),
            Self::Moved { attempts, ran } => write!(
                f,
                "{} on a slow pool or node had to start again elsewhere, after {} of run time in all",
                counted(attempts, "task"),
                duration(*ran)
            ),
            Self::NoScore { column, given } if given.is_empty() => write!(
                f,
                "the search needs the result {column:?}, and its tasks give no result at all; have them write \
                 {column}=NUMBER to $SWEEP_RESULT, or print it near their end for a pattern in spec.task.results"
            ),
            Self::NoScore { column, given } => write!(
                f,
                "the search needs the result {column:?}, and its tasks give only {}; mend spec.search, or the task",
                given.join(", ")
            ),
            Self::NoProgress { column } => write!(
                f,
                "no trial can be stopped early, since no task has appended a line like \"step=3 {column}=0.4\" to \
                 $SWEEP_PROGRESS at a step below spec.search.stopEarly.maxStep"
            ),
            Self::CannotStopEarly(pool) => {
                write!(f, "trials on pool {pool} are not stopped early, since its jobs report only when they end")
            }
            Self::NoFurtherTrial => {
                write!(f, "the search ends early, since it finds no new point that spec.where keeps")
            }
            Self::CutOff { first, more: 0 } => f.write_str(first),
            Self::CutOff { first, more } => write!(f, "{first} (and likewise {})", counted(more, "more job")),
            Self::DamagedJournals { count, first_job, first_pool } => write!(
                f,
                "the journal of {} was damaged, first that of job {first_job} on pool {first_pool}; the tasks whose \
                 ends were lost run again",
                counted(count, "job")
            ),
        }
    }
}

/// Names the best trial of a search and its score, if there is one.
pub fn describe_best(SearchStatus { column, best, goal_reached, .. }: &SearchStatus) -> Option<String> {
    let BestTrial { trial, score, .. } = best.as_ref()?;
    // A mean has rounding errors in its last digits.
    let score = format!("{score:.9e}").parse::<f64>().unwrap_or(*score);
    let goal = if *goal_reached { ", which reaches the goal" } else { "" };
    Some(format!("the best trial is number {trial}, with {column}={score:?}{goal}"))
}

/// A sentence on the tasks whose successes no longer count. `verb` says what becomes of them, such as "will run again".
pub fn describe_reruns(reruns: &Reruns, verb: &str) -> Option<String> {
    const MOST_REASONS: usize = 6;
    if reruns.total() == 0 {
        return None;
    }
    let several = reruns.by_reason().len() > 1;
    let reason = |(why, count): (&Stale, u64)| {
        let count = if several { format!(" ({count})") } else { String::new() };
        match why {
            Stale::Damaged => format!("their outputs are missing or damaged in the store{count}"),
            Stale::Inputs => format!("they were made from a result of an earlier step that no longer counts{count}"),
            Stale::Script => format!("a script that they run has been edited{count}"),
            Stale::SiteData(pool) => format!("their data at pool {pool} has changed{count}"),
            Stale::Reopened => format!("`sweepgrid retry` has chosen them{count}"),
            Stale::Pruned => format!("they were stopped early, and the Sweep has no stopEarly now{count}"),
            Stale::Setup(pool, part) => format!("the {part} of pool {pool} has changed{count}"),
        }
    };
    let reasons: Vec<_> = reruns.by_reason().rev().take(MOST_REASONS).map(reason).collect();
    let by_setup = reruns.by_reason().any(|(why, _)| matches!(why, Stale::Setup(..)));
    let remedy = if by_setup { "; to keep results from another setup, give the Sweep `reuse: AnySetup`" } else { "" };
    Some(format!("{} {verb}, since {}{remedy}", counted(reruns.total(), "task"), reasons.join(", and ")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::reuse::StaleTasks;

    #[test]
    fn a_task_is_counted_once_and_the_remedy_is_named_only_for_a_setup() {
        let mut stale = StaleTasks::default();
        stale.add(0, Stale::Damaged);
        let said = describe_reruns(&stale.reruns(|_| true), "will run again").unwrap();
        assert_eq!(said, "1 task will run again, since their outputs are missing or damaged in the store");
        for index in 0..4 {
            stale.add(index, Stale::Setup("lab".into(), "env"));
        }
        let said = describe_reruns(&stale.reruns(|index| index != 3), "will run again").unwrap();
        assert!(
            said.starts_with("3 tasks will run again, since the env of pool lab has changed (2), and their"),
            "{said}"
        );
        assert!(said.ends_with("`reuse: AnySetup`"));
        assert_eq!(describe_reruns(&stale.reruns(|_| false), "will run again"), None);
    }
}
