//! What is remembered of the attempts that have ended.

use std::collections::VecDeque;

use crate::time::{Span, Time};

/// A journal gives run times in whole milliseconds.
pub(super) const SHORTEST: f64 = 0.001;
/// How many of a pool's latest runs are kept.
const RECENT_RUNS: usize = 128;
/// How many of the attempts are kept that were moved away from a pool.
const MOVED_RUNS: usize = 256;

/// The totals of some attempts' run times.
#[derive(Debug, Clone, Copy, Default)]
pub struct Runs {
    count: u64,
    total: Span,
    longest: Span,
}

impl Runs {
    pub fn add(&mut self, ran: Span) {
        self.count += 1;
        self.total += ran;
        self.longest = self.longest.max(ran);
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total(&self) -> Span {
        self.total
    }

    pub fn longest(&self) -> Span {
        self.longest
    }

    pub fn mean(&self) -> Option<Span> {
        (self.count > 0).then(|| self.total / self.count as f64)
    }
}

/// One attempt, as far as it has been seen.
#[derive(Debug, Clone, Copy)]
pub struct Run {
    /// The index of the task.
    pub task: u32,
    pub started: Time,
    /// When the attempt ended, or was last seen to run.
    pub until: Time,
    /// The seconds that it would have taken until then at the usual pace of its pool.
    pub work: f64,
}

impl Run {
    pub fn log_work(self) -> f64 {
        self.work.max(SHORTEST).ln()
    }
}

/// What one pool has run of a step.
#[derive(Debug, Clone, Default)]
pub struct PoolRuns {
    successes: Runs,
    /// The summed work of the successes.
    work: f64,
    /// The summed logarithms of that work.
    log_work: f64,
    /// The latest successes, the newest first.
    recent: VecDeque<Run>,
    /// The latest attempts that we have moved away. Each shows only that its task would have taken longer.
    moved: VecDeque<Run>,
}

impl PoolRuns {
    pub fn add_success(&mut self, run: Run) {
        self.successes.add(run.until - run.started);
        self.work += run.work;
        self.log_work += run.log_work();
        self.recent.truncate(RECENT_RUNS - 1);
        self.recent.push_front(run);
    }

    pub fn add_moved(&mut self, run: Run) {
        self.moved.truncate(MOVED_RUNS - 1);
        self.moved.push_front(run);
    }

    pub fn successes(&self) -> &Runs {
        &self.successes
    }

    pub fn work(&self) -> f64 {
        self.work
    }

    pub fn log_work(&self) -> f64 {
        self.log_work
    }

    pub fn recent(&self) -> impl Iterator<Item = Run> {
        self.recent.iter().copied()
    }

    pub fn moved(&self) -> impl Iterator<Item = Run> {
        self.moved.iter().copied()
    }
}
