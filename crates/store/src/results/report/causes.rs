//! Groups the attempts that did not succeed by how they ended, and by the last line of their stderr.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use serde::Serialize;

use crate::record::{Outcome, Verdict};
use crate::text::{LINE_CHARS, clip, without_figures};

/// How many kinds of last line one ending may have. All further kinds form one group.
const MOST_LINES: usize = 12;
/// How many endings there may be. All further endings of a step form one group.
const MOST_ENDINGS: usize = 50;

/// A group of attempts that ended alike.
#[derive(Default, Serialize)]
pub struct Cause {
    step: usize,
    verdict: Verdict,
    message: String,
    /// The last line of stderr, or `None` if the group has lines of many kinds.
    line: Option<String>,
    /// The stderr of the group's first attempt, as an example.
    stderr: String,
    attempts: u64,
    /// How many tasks have failed for good with this cause.
    tasks: u64,
    /// How many of the attempts ran at each pool and node.
    #[serde(rename = "places")]
    locations: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Causes {
    all: Vec<Cause>,
    /// Each cause's index in `all`, by step and message, and then by the pattern of the last line.
    endings: IndexMap<(usize, String), IndexMap<Option<String>, usize>>,
}

impl Causes {
    /// Counts an attempt, and returns the index of its cause. A success has no cause, nor has an attempt that we ended.
    /// `is_final` says whether the task has failed for good with this attempt.
    pub fn note(&mut self, step: usize, outcome: &Outcome, is_final: bool) -> Option<usize> {
        let (message, line) = match outcome.verdict {
            Verdict::Succeeded | Verdict::Cancelled => return None,
            // The figure in a failure's message is an exit code or a signal, and so is kept.
            Verdict::Failed => (outcome.message.clone(), outcome.stderr.trim_end().lines().last().unwrap_or_default()),
            // What a lost attempt last wrote has nothing to do with its end.
            Verdict::Lost | Verdict::OutOfTime => (without_figures(&outcome.message), ""),
        };
        let mut ending = (step, message);
        if self.endings.len() >= MOST_ENDINGS && !self.endings.contains_key(&ending) {
            ending = (step, "ended in other ways".into());
        }
        let lines = self.endings.entry(ending.clone()).or_default();
        let mut line_pattern = Some(without_figures(line.trim()));
        if lines.len() >= MOST_LINES && !lines.contains_key(&line_pattern) {
            line_pattern = None;
        }
        let index = *lines.entry(line_pattern.clone()).or_insert(self.all.len());
        let line = line_pattern.is_some().then(|| clip(line.trim(), LINE_CHARS));
        if index == self.all.len() {
            let (_, message) = ending;
            self.all.push(Cause {
                step,
                verdict: outcome.verdict,
                message,
                line: line.clone(),
                stderr: outcome.stderr.clone(),
                ..Cause::default()
            });
        }
        let cause = &mut self.all[index];
        // A line keeps its figures for as long as they are the same in all attempts.
        if cause.line != line {
            cause.line = line_pattern;
        }
        cause.attempts += 1;
        cause.tasks += u64::from(is_final);
        let location = format!("{} {}", outcome.pool, outcome.node);
        *cause.locations.entry(location.trim_end().into()).or_default() += 1;
        Some(index)
    }

    pub fn all(&self) -> &[Cause] {
        &self.all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn groups(endings: impl IntoIterator<Item = (Verdict, String, String)>) -> Vec<String> {
        let mut causes = Causes::default();
        for (verdict, message, stderr) in endings {
            causes.note(0, &Outcome { verdict, message, stderr, ..Outcome::default() }, false);
        }
        let summary =
            |cause: Cause| format!("{} {}: {}", cause.attempts, cause.message, cause.line.unwrap_or("*".into()));
        causes.all.into_iter().map(summary).collect()
    }

    #[test]
    fn failures_that_differ_only_in_figures_are_one_cause_but_exit_codes_are_not() {
        let endings = [
            (Verdict::Failed, "exited with 1", "step 1\ndiverged at t=0.25\n"),
            (Verdict::Failed, "exited with 1", "diverged at t=17"),
            (Verdict::Failed, "exited with 1", "needs Python 3.12"),
            (Verdict::Failed, "exited with 2", "diverged at t=3"),
            (Verdict::Lost, "job 17 was preempted", "working"),
            (Verdict::Lost, "job 18 was preempted", "still working"),
            (Verdict::Cancelled, "cancelled", ""),
        ];
        assert_eq!(
            groups(endings.map(|(verdict, message, stderr)| (verdict, message.into(), stderr.into()))),
            [
                "2 exited with 1: diverged at t=#",
                "1 exited with 1: needs Python 3.12",
                "1 exited with 2: diverged at t=3",
                "2 job # was preempted: "
            ]
        );
    }

    #[test]
    fn the_groups_are_bounded_and_lose_no_attempt() {
        let lines = groups((1..=100).map(|length| (Verdict::Failed, "exited".into(), "z".repeat(length))));
        assert_eq!((lines.len(), &*lines[12]), (13, "88 exited: *"));
        let endings = groups((1..=100).map(|code| (Verdict::Failed, format!("exited with {code}"), String::new())));
        assert_eq!((endings.len(), &*endings[50]), (51, "50 ended in other ways: "));
    }
}
