//! Counts a step's failed tasks by cause, and keeps a few of their outcomes for a status to show.

use std::collections::{BTreeMap, HashMap};

use roaring::RoaringBitmap;

use crate::record::Outcome;
use crate::text::cause_of_failure;

const MOST_EXAMPLES: usize = 10;

#[derive(Debug, Default)]
pub struct Failures {
    /// The indexes of the tasks that have failed for good, by the hash of their cause.
    by_cause: HashMap<blake3::Hash, RoaringBitmap>,
    /// The last attempts of the first failed tasks, by index. The first of each cause goes before the second of any.
    examples: BTreeMap<u32, (blake3::Hash, Outcome)>,
}

impl Failures {
    pub(super) fn add(&mut self, index: u32, outcome: &Outcome) {
        let cause = blake3::hash(cause_of_failure(&outcome.message, &outcome.stderr).as_bytes());
        self.by_cause.entry(cause).or_default().insert(index);
        self.examples.insert(index, (cause, outcome.clone()));
        if self.examples.len() > MOST_EXAMPLES {
            let is_repeat =
                |index: &u32| self.examples.range(..index).any(|(_, (cause, _))| *cause == self.examples[index].0);
            let repeat = self.examples.keys().copied().rfind(is_repeat);
            match repeat {
                Some(index) => drop(self.examples.remove(&index)),
                None => drop(self.examples.pop_last()),
            }
        }
    }

    pub(super) fn remove(&mut self, index: u32) {
        self.examples.remove(&index);
        for (cause, _) in self.examples.values() {
            self.by_cause.entry(*cause).or_default().remove(index);
        }
    }

    /// Each example's index and last attempt, with the number of tasks that have failed alike.
    pub fn examples(&self) -> impl Iterator<Item = (u32, &Outcome, u64)> {
        self.examples.iter().map(|(index, (cause, outcome))| (*index, outcome, self.by_cause[cause].len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rare_cause_is_shown_beside_a_common_one_and_both_are_counted() {
        let mut failures = Failures::default();
        for index in 0..100 {
            let stderr = if index == 70 { "no such file".into() } else { format!("diverged at step {index}") };
            failures.add(index, &Outcome { stderr, ..Outcome::default() });
        }
        failures.remove(50);
        let shown: Vec<_> = failures.examples().map(|(index, _, alike)| (index, alike)).collect();
        assert_eq!((shown.len(), shown[0], shown[9]), (10, (0, 98), (70, 1)));
    }
}
