//! Judges the end of an attempt: what it counts as, and whether the task gets another.

use super::ledger::Setback;
use super::{Columns, Verdict, result};
use crate::api::Duration;
use crate::wire::journal::{End, Ending};

/// So many attempts may be lost with their jobs before a loss uses a retry.
const FREE_LOSSES: usize = 10;

#[derive(Debug, Default)]
pub struct Finding {
    pub exit_code: Option<i32>,
    pub result: Columns,
    pub message: String,
}

/// `cancelled` says that we had ordered the job to end.
pub fn judge(end: &End, cancelled: bool) -> (Verdict, Finding) {
    let (verdict, exit_code, message) = match end.ending {
        Ending::Exit(0) if !end.problem.is_empty() => {
            (Verdict::Failed, Some(0), format!("exited with 0, but {}", end.problem))
        }
        Ending::Exit(0) => match result::parse(&end.result) {
            Ok(result) => return (Verdict::Succeeded, Finding { exit_code: Some(0), result, message: String::new() }),
            Err(problem) => (Verdict::Failed, Some(0), format!("exited with 0, but SWEEP_RESULT {problem}")),
        },
        Ending::Exit(code) => (Verdict::Failed, Some(code), format!("exited with {code}")),
        Ending::Signal(signal) => (Verdict::Failed, Some(128 + signal), format!("killed by signal {signal}")),
        Ending::Timeout => (Verdict::Failed, None, "ran longer than spec.task.runTimeout".into()),
        Ending::OutOfMemory => {
            (Verdict::Failed, Some(137), "was killed for want of memory; raise spec.task.resources.memory".into())
        }
        Ending::DiskFull => (Verdict::Lost, None, format!("the disk or quota is full at {}", end.problem)),
        Ending::Walltime => (Verdict::OutOfTime, None, "its job's walltime ran out".into()),
        Ending::InputChanged | Ending::InputMissing => (Verdict::Lost, None, end.problem.clone()),
        Ending::Interrupted if cancelled => (Verdict::Cancelled, None, "cancelled".into()),
        Ending::Interrupted if !end.problem.is_empty() => (Verdict::Lost, None, end.problem.clone()),
        Ending::Interrupted => (Verdict::Lost, None, "its job ended while it ran".into()),
    };
    (verdict, Finding { exit_code, result: Columns::default(), message })
}

/// Whether the retries are used up, counting this verdict and the earlier setbacks.
pub fn out_of_retries(verdict: Verdict, earlier: &[&Setback], retries: u32) -> bool {
    let verdicts =
        || earlier.iter().filter(|setback| !setback.resumable).map(|setback| setback.verdict).chain([verdict]);
    let failures = verdicts().filter(|verdict| *verdict == Verdict::Failed).count();
    let losses = verdicts().filter(|verdict| matches!(verdict, Verdict::Lost | Verdict::OutOfTime)).count();
    verdict != Verdict::Cancelled && failures + losses.saturating_sub(FREE_LOSSES) > retries as usize
}

/// Why a task is given up that has got further in its checkpoint, if it has gone on from there as often as it may.
pub fn out_of_resumes(earlier: &[&Setback], most: u32) -> Option<String> {
    (earlier.iter().filter(|setback| setback.resumable).count() >= most as usize).then(|| {
        format!("has gone on from its checkpoint {most} times, and is not done; raise spec.task.maxResumes to go on")
    })
}

/// Why a task is given up, if it has now twice had the longest walltime on offer since it last got further in its
/// checkpoint. Once may be a slow node.
pub fn too_long(outran: f64, earlier: &[&Setback], longest_on_offer: f64) -> Option<String> {
    let progress = earlier.iter().filter(|setback| setback.resumable).map(|setback| setback.attempt).max();
    let mut since = earlier.iter().filter(|setback| Some(setback.attempt) > progress);
    let twice = since.any(|setback| setback.outran.is_some_and(|before| before >= outran));
    (twice && outran >= longest_on_offer).then(|| {
        format!(
            "needs more than a walltime of {}, the longest that its pools allow; raise limits.walltime, add a pool \
             or save its progress in $SWEEP_CHECKPOINT_DIR, then change spec.task.retries to run it again",
            Duration::from_seconds(outran)
        )
    })
}
