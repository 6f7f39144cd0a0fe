//! The scores that simulated tasks of a search report. A task's score improves with each step, and tasks keep their order.

use crate::space::{Search, TaskKey};
use crate::wire::journal::Progress;

/// A score between 0 and 1 that follows from a task's key alone.
pub fn by_chance(key: TaskKey) -> f64 {
    f64::from(u16::from_le_bytes([key.as_bytes()[0], key.as_bytes()[1]])) / f64::from(u16::MAX)
}

/// The step of each rung, with the share of a task's run time after which it is reached.
pub fn rungs(search: &Search) -> impl Iterator<Item = (u64, f64)> {
    let last_step = search.rungs.last().map_or(1.0, |step| *step as f64 * f64::from(search.factor));
    search.rungs.iter().map(move |step| (*step, *step as f64 / last_step))
}

/// What a task that will end with `score` reports after this share of its run time.
pub fn score_after(search: &Search, score: f64, share: f64) -> String {
    (score + search.loss(1.0 - share)).to_string()
}

pub fn progress_after(search: &Search, score: f64, share: f64) -> Progress {
    let reached = rungs(search).filter(|(_, at)| *at <= share);
    Progress {
        values: vec![(search.column.clone(), score_after(search, score, share))],
        rungs: reached.map(|(step, at)| (step, score_after(search, score, at))).collect(),
    }
}
