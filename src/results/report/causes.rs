//! Groups the attempts that did not succeed by how they ended, and by the last line of their stderr.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use indexmap::IndexMap;
use regex::Regex;
use serde::Serialize;

use crate::record::{Outcome, Verdict};
use crate::text::clip;

/// Past so many kinds of last line, the further ones of an ending are one group. The same goes for endings.
const MOST_LINES: usize = 12;
const MOST_ENDINGS: usize = 50;
const LINE_CHARS: usize = 200;

/// What differs between tasks that fail alike: a word that starts with a digit, or a hash.
static FIGURES: LazyLock<Option<Regex>> =
    LazyLock::new(|| Regex::new(r"(?-u)\b[0-9a-f]{16,}\b|[0-9](\.?[0-9a-fx])*\b|[0-9]+").ok());

#[derive(Default, Serialize)]
pub struct Cause {
    step: usize,
    verdict: Verdict,
    message: String,
    /// Absent if the group has lines of many kinds.
    line: Option<String>,
    /// Of one attempt.
    stderr: String,
    attempts: u64,
    /// The tasks that have failed for good with it.
    tasks: u64,
    /// The attempts at each pool and node.
    places: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Causes {
    all: Vec<Cause>,
    /// By step and message, and then by line: a place in `all`.
    endings: IndexMap<(usize, String), IndexMap<Option<String>, usize>>,
}

fn pattern(text: &str) -> String {
    let text = clip(text, LINE_CHARS);
    FIGURES.as_ref().map_or(text.clone(), |figures| figures.replace_all(&text, "#").into())
}

impl Causes {
    /// Returns the place of its cause. An attempt that we ended ourselves has none.
    pub fn note(&mut self, step: usize, outcome: &Outcome, is_final: bool) -> Option<usize> {
        let (message, line) = match outcome.verdict {
            Verdict::Succeeded | Verdict::Cancelled => return None,
            // Its figure is an exit code or a signal. What a lost attempt last wrote has nothing to do with its end.
            Verdict::Failed => (outcome.message.clone(), outcome.stderr.trim_end().lines().last().unwrap_or_default()),
            Verdict::Lost | Verdict::OutOfTime => (pattern(&outcome.message), ""),
        };
        let mut ending = (step, message);
        if self.endings.len() >= MOST_ENDINGS && !self.endings.contains_key(&ending) {
            ending.1 = "ended in other ways".into();
        }
        let lines = self.endings.entry(ending.clone()).or_default();
        let kind = Some(pattern(line.trim()));
        let kind = if lines.len() < MOST_LINES || lines.contains_key(&kind) { kind } else { None };
        let place = *lines.entry(kind.clone()).or_insert(self.all.len());
        let line = kind.as_ref().map(|_| clip(line.trim(), LINE_CHARS));
        if place == self.all.len() {
            let (verdict, stderr, line) = (outcome.verdict, outcome.stderr.clone(), line.clone());
            self.all.push(Cause { step, verdict, message: ending.1, line, stderr, ..Cause::default() });
        }
        let cause = &mut self.all[place];
        // A line keeps its figures for as long as they are the same in all.
        if cause.line != line {
            cause.line = kind;
        }
        cause.attempts += 1;
        cause.tasks += u64::from(is_final);
        *cause.places.entry(format!("{} {}", outcome.pool, outcome.node).trim_end().into()).or_default() += 1;
        Some(place)
    }

    pub fn finish(self) -> Vec<Cause> {
        self.all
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
        let brief =
            |cause: Cause| format!("{} {}: {}", cause.attempts, cause.message, cause.line.unwrap_or("*".into()));
        causes.finish().into_iter().map(brief).collect()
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
