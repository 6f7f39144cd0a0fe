//! Finds that a pool has slowed down, from tasks that fail to end there while like tasks end on other pools.
//!
//! This needs no measurement of the nodes, so it also sees a slow file server or a slow GPU.

use super::{Run, Slowdown, median};
use crate::time::{Span, Time};

/// A pool that is only so many times slower than was thought has not stalled.
const LEEWAY: f64 = 1.35;
/// The same, where runners measure their pace. Tasks that compute at the usual pace are far more likely long than stalled.
const LEEWAY_WITH_PACE: f64 = 4.0;
/// A shorter stall cannot be told from a run of long tasks, and has cost little.
const SHORTEST: Span = Span::from_secs(15.0);
/// A stalled pool has ended at most this share of the tasks that were due.
const MOST_ENDED: f64 = 1.0 / 3.0;
/// The evidence that is needed, as minus the logarithm of the chance that like tasks would give it.
const LEAST_EVIDENCE: f64 = 6.5;
const LEAST_FACTOR: f64 = 2.0;
const HIGHEST_FACTOR: f64 = 10.0;
/// A stall is looked for since each of these latest ends on the pool, counted from 0.
const WINDOWS: [usize; 4] = [0, 2, 8, 32];

/// The share of tasks that need more than some work, by the estimator of Kaplan and Meier.
pub struct Survival {
    /// Each amount of work at which a task ended, ascending, with the share that need more.
    steps: Vec<(f64, f64)>,
    /// The most work that any task has been seen to do.
    horizon: f64,
    tasks: f64,
}

impl Survival {
    /// Each of `runs` is a task's work so far, and whether the task has ended with that.
    pub fn new(mut runs: Vec<(f64, bool)>) -> Self {
        runs.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        let mut steps = Vec::new();
        let mut share = 1.0;
        for (position, (work, _)) in runs.iter().enumerate().filter(|(_, (_, has_ended))| *has_ended) {
            // One more task than were seen is taken to be at risk, so that the share never reaches 0.
            share *= 1.0 - 1.0 / (runs.len() - position + 1) as f64;
            steps.push((*work, share));
        }
        Self { steps, horizon: runs.last().map_or(0.0, |(work, _)| *work), tasks: runs.len() as f64 }
    }

    fn beyond(&self, work: f64) -> f64 {
        let passed = self.steps.partition_point(|(end, _)| *end <= work);
        let share = passed.checked_sub(1).map_or(1.0, |last| self.steps[last].1);
        if work > self.horizon { share * self.horizon / work } else { share }
    }

    /// The chance that a task which has done the work `from` ends before it has done `to`.
    fn chance_to_end(&self, from: f64, to: f64) -> f64 {
        1.0 - self.beyond(to) / self.beyond(from).max(f64::MIN_POSITIVE)
    }
}

/// The tasks of the pool in question. `scale` is the work that a task of mean size is thought to need there.
pub struct Suspect<'a> {
    pub ended: &'a [Run],
    pub unfinished: &'a [Run],
    pub scale: f64,
    /// Whether the pool's runners measure their pace, which the work of each run allows for.
    pub has_pace: bool,
}

impl Suspect<'_> {
    /// The windows in which far fewer tasks have ended than usual, each with its start and the number that have.
    fn quiet_windows(&self) -> Vec<(Time, usize)> {
        let last_seen = self.unfinished.iter().map(|run| run.until).fold(Time::LONG_AGO, Time::max);
        let mut ends: Vec<_> = self.ended.iter().map(|run| run.until).collect();
        ends.sort_unstable_by(|a, b| b.total_cmp(a));
        ends.push(Time::LONG_AGO);
        let usual_gap = Span::from_secs(self.scale / self.unfinished.len() as f64);
        let windows = WINDOWS.into_iter().map(|ended| ended.min(ends.len() - 1)).map(|ended| (ends[ended], ended));
        windows.filter(|(since, ended)| last_seen - *since > 2.0 * (*ended as f64 + 1.0) * usual_gap).collect()
    }

    /// Returns the pool's slowdown, if it has stalled. `others` gives the tasks of the other pools, in units of their scales.
    pub fn stall(&self, others: impl FnOnce() -> Survival) -> Option<Slowdown> {
        if self.unfinished.len() < 2 {
            return None;
        }
        let windows = Some(self.quiet_windows()).filter(|windows| !windows.is_empty())?;
        let others = others();
        let usual_start = Time::from_secs(median(self.unfinished.iter().map(|run| run.started.as_secs())));
        let last_seen = Time::from_secs(median(self.unfinished.iter().map(|run| run.until.as_secs())));

        // A few very long tasks may fall on one pool by chance, the more easily the more of the tasks it has had.
        let is_of_cohort = |run: &&Run| run.started >= usual_start - Span::from_secs(self.scale / 2.0);
        let cohort = (self.ended.iter().filter(is_of_cohort).count() + self.unfinished.len()) as f64;
        let most_evidence_of_one = (1.0 + others.tasks / cohort).ln();

        let leeway = if self.has_pace { LEEWAY_WITH_PACE } else { LEEWAY };
        let stall_since = |(since, ended): (Time, usize)| {
            let (mut due, mut evidence) = (0.0, 0.0);
            for run in self.unfinished.iter().filter(|run| run.until > since.max(run.started)) {
                let work = run.work / (leeway * self.scale);
                let before = (since.max(run.started) - run.started) / (run.until - run.started);
                let chance = others.chance_to_end(before * work, work);
                due += chance;
                evidence += (-(1.0 - chance).ln()).min(most_evidence_of_one);
            }
            let (ended, due) = (ended as f64, due + ended as f64);
            let surprise = evidence - ended * (due / ended.max(1.0)).ln();
            let factor = ((due + 1.0) / (ended + 1.0)).clamp(LEAST_FACTOR, HIGHEST_FACTOR);
            let slowdown = Slowdown { factor, lasted: last_seen - since.max(usual_start) };
            (ended <= MOST_ENDED * due && surprise >= LEAST_EVIDENCE && slowdown.lasted >= SHORTEST).then_some(slowdown)
        };
        let scale = Span::from_secs(self.scale);
        windows.into_iter().filter_map(stall_since).reduce(|one, other| one.worse(other, scale))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run(started: f64, until: f64) -> Run {
        Run { task: 0, started: Time::from_secs(started), until: Time::from_secs(until), work: until - started }
    }

    /// Whether a pool has stalled, beside others on which 100 tasks took 9 to 11 seconds.
    fn has_stalled(ended: &[Run], unfinished: &[Run]) -> bool {
        let others = || Survival::new((0..100).map(|task| (0.9 + f64::from(task) / 500.0, true)).collect());
        Suspect { ended, unfinished, scale: 10.0, has_pace: false }.stall(others).is_some()
    }

    #[test]
    fn a_pool_has_stalled_when_its_tasks_are_all_well_overdue() {
        assert!(has_stalled(&[], &[run(0.0, 16.0); 20]));
        assert!(has_stalled(&[run(0.0, 10.0); 2], &[run(10.0, 30.0); 2]));
        assert!(!has_stalled(&[], &[run(0.0, 12.0); 20]));
    }

    #[test]
    fn long_tasks_among_others_that_end_in_time_show_nothing() {
        assert!(!has_stalled(&[], &[run(0.0, 1000.0)]));
        assert!(!has_stalled(&[run(0.0, 10.0); 60], &[run(0.0, 1000.0); 4]));
    }
}
