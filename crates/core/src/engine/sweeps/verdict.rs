//! Judges the end of an attempt: what it counts as, and whether its task gets another.

use super::ledger::FailedAttempt;
use crate::reason::AttemptReason;
use crate::record::{Columns, Verdict, columns};
use crate::space::Resources;
use crate::time::Span;
use crate::wire::journal::{End, Ending};

/// So many attempts at a task may be lost with their jobs before a loss uses a retry.
const FREE_LOSSES: usize = 10;

#[derive(Debug)]
pub struct Judgement {
    pub verdict: Verdict,
    pub exit_code: Option<i32>,
    pub result: Columns,
    /// `None` for a success.
    pub reason: Option<AttemptReason>,
}

/// `cancelled` says that we had ordered the attempt, or its whole job, to end. `asked` is what it asked for.
pub fn judge(end: &End, cancelled: bool, asked: Resources) -> Judgement {
    let problem = || end.problem.clone();
    let (verdict, exit_code, reason) = match end.ending {
        Ending::Exit(0) if !end.problem.is_empty() => (Verdict::Failed, Some(0), AttemptReason::Incomplete(problem())),
        Ending::Exit(0) => match columns::parse(&end.result) {
            Ok(result) => return Judgement { verdict: Verdict::Succeeded, exit_code: Some(0), result, reason: None },
            Err(problem) => (Verdict::Failed, Some(0), AttemptReason::BadResult(problem)),
        },
        Ending::Pruned => {
            return Judgement {
                verdict: Verdict::Succeeded,
                exit_code: None,
                result: Columns::default(),
                reason: None,
            };
        }
        Ending::Exit(code) => (Verdict::Failed, Some(code), AttemptReason::Exited(code)),
        Ending::Signal(signal) => (Verdict::Failed, Some(128 + signal), AttemptReason::Signal(signal)),
        Ending::Timeout => (Verdict::Failed, None, AttemptReason::RunTimeout),
        Ending::OutOfMemory => {
            // The advice is of `resources.memory`, which is that of one rank.
            let ranks = u64::from(asked.ranks.map_or(1, |ranks| ranks.per_node()));
            let (asked, used) =
                (asked.per_node().memory / ranks, end.usage.map_or(0, |usage| usage.peak_memory) / ranks);
            (Verdict::Failed, Some(137), AttemptReason::OutOfMemory { asked, used })
        }
        Ending::DiskFull => (Verdict::Lost, None, AttemptReason::DiskFull { path: problem() }),
        Ending::Walltime => (Verdict::OutOfTime, None, AttemptReason::Walltime),
        Ending::InputChanged | Ending::InputMissing => (Verdict::Lost, None, AttemptReason::RunnerSaid(problem())),
        Ending::Interrupted if cancelled => (Verdict::Cancelled, None, AttemptReason::Cancelled),
        Ending::Interrupted if !end.problem.is_empty() => (Verdict::Lost, None, AttemptReason::RunnerSaid(problem())),
        Ending::Interrupted => (Verdict::Lost, None, AttemptReason::JobEnded { scheduler_said: None }),
    };
    Judgement { verdict, exit_code, result: Columns::default(), reason: Some(reason) }
}

/// Whether a task's retries are used up, counting this verdict and its earlier failed attempts.
pub fn out_of_retries(verdict: Verdict, earlier: &[&FailedAttempt], retries: u32) -> bool {
    let verdicts =
        || earlier.iter().filter(|attempt| !attempt.resumable).map(|attempt| attempt.verdict).chain([verdict]);
    let failures = verdicts().filter(|verdict| *verdict == Verdict::Failed).count();
    let losses = verdicts().filter(|verdict| matches!(verdict, Verdict::Lost | Verdict::OutOfTime)).count();
    verdict != Verdict::Cancelled && failures + losses.saturating_sub(FREE_LOSSES) > retries as usize
}

/// The most tasks that may run at once in the next job of a task whose jobs have died under several. Each death quarters
/// that, until the task at fault is alone and the others have succeeded. One death of unknown cause may be chance.
pub fn most_slots<'a>(earlier: impl Iterator<Item = &'a FailedAttempt>) -> Option<u32> {
    let deaths: Vec<_> = earlier.filter(|attempt| !attempt.resumable).filter_map(|attempt| attempt.job_death).collect();
    let is_suspect = deaths.len() > 1 || deaths.iter().any(|death| death.out_of_memory);
    deaths.iter().map(|death| (death.tasks / 4).max(1)).min().filter(|_| is_suspect)
}

/// Gives up on a task that has gone on from its checkpoint as often as it may.
pub fn out_of_resumes(earlier: &[&FailedAttempt], most: u32) -> Option<AttemptReason> {
    let resumes = earlier.iter().filter(|attempt| attempt.resumable).count();
    (resumes >= most as usize).then_some(AttemptReason::OutOfResumes { most })
}

/// Gives up on a task that has just used up `walltime`, if that is the longest on offer and the second time since the task
/// last got further in its checkpoint. The first time may be due to a slow node.
pub fn too_long(walltime: Span, earlier: &[&FailedAttempt], longest_on_offer: Span) -> Option<AttemptReason> {
    let last_progress = earlier.iter().filter(|attempt| attempt.resumable).map(|attempt| attempt.number).max();
    let mut since = earlier.iter().filter(|attempt| Some(attempt.number) > last_progress);
    let twice = since.any(|attempt| attempt.outran.is_some_and(|before| before >= walltime));
    (twice && walltime >= longest_on_offer).then_some(AttemptReason::TooLong { walltime })
}
