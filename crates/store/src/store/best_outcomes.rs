//! Finds each task's best outcome: its success if it has one that counts, and otherwise its last attempt.
//!
//! The outcomes are kept in spools, so memory does not grow with their number.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use roaring::RoaringBitmap;

use super::{Error, Records, Spool};
use crate::names::StepId;
use crate::record::{Edition, Outcome, Success, Verdict};
use crate::reuse::{Basis, Lineage, Reruns, StaleTasks};
use crate::space::Plan;

/// The size of an entry in [`Spools::entries`].
const ENTRY_BYTES: u64 = 16;

#[derive(Default)]
struct Spools {
    /// For each task by index, the offset and the length of its outcome in `outcomes`. The length is 0 if it has none.
    entries: Spool,
    /// The outcomes, as JSON.
    outcomes: Spool,
}

/// The best outcome of each task of one step. The bitmaps hold the tasks' indexes.
#[derive(Default)]
pub struct BestOutcomes {
    spools: Mutex<Spools>,
    lineage: Lineage,
    pub succeeded: RoaringBitmap,
    /// Those of the successes that a search has stopped early.
    pub pruned: RoaringBitmap,
    /// The tasks that have failed for good.
    pub failed: RoaringBitmap,
    /// The tasks that have any result column.
    pub with_results: RoaringBitmap,
    /// The tasks that have succeeded, and have files or long logs.
    pub with_artifacts: RoaringBitmap,
    /// The tasks that are done, and of which some file or log was not kept.
    pub with_left_out: RoaringBitmap,
    /// The tasks whose image is known.
    pub with_image: RoaringBitmap,
    /// The tasks that have had a success which no longer counts.
    stale: StaleTasks,
    /// The last failed attempt of each task for which that came after its best outcome, as when a success was retried.
    later_failures: BTreeMap<u32, u32>,
}

fn is_better(plan: &Plan, Basis { edition, rules }: &Basis, new: &Outcome, known: &Outcome) -> bool {
    match (new.verdict, known.verdict) {
        (Verdict::Succeeded, Verdict::Succeeded) => rules.prefers(plan, &Success::of(new), &Success::of(known)),
        (Verdict::Succeeded, _) => true,
        (_, Verdict::Succeeded) => false,
        _ => (edition.gives_up(new), new.attempt) > (edition.gives_up(known), known.attempt),
    }
}

impl BestOutcomes {
    /// Reads a step's outcomes. `earlier` has the outcomes of the steps that the plan needs, in the plan's order.
    pub async fn read(
        records: &dyn Records,
        step: &StepId,
        plan: &Plan,
        basis: &Basis,
        earlier: &[&Self],
    ) -> Result<Self, Error> {
        let mut best = Self { lineage: Lineage::new(plan), ..Self::default() };
        for (need, earlier) in earlier.iter().enumerate() {
            for success in earlier.of(&earlier.succeeded) {
                let (index, success) = success?;
                best.add_input(plan, need, index, &success);
            }
        }
        records.each_outcome(step, &mut |outcome| best.add(plan, basis, outcome)).await?;
        Ok(best)
    }

    /// Takes in the success of the task at `index` in the step that `plan.needs[need]` names. It must be the task's first.
    pub fn add_input(&mut self, plan: &Plan, need: usize, index: u32, success: &Outcome) {
        self.lineage.add(plan, need, index, &Success::of(success));
    }

    /// Takes in an outcome. One that comes twice changes nothing.
    pub fn add(&mut self, plan: &Plan, basis: &Basis, mut outcome: Outcome) -> Result<(), Error> {
        let Some(index) = plan.tasks.index(outcome.task) else { return Ok(()) };
        outcome.gave_up &= !plan.is_reopened(outcome.task, outcome.attempt);
        if outcome.verdict == Verdict::Succeeded
            && let Some(why) = basis.rules.judge(plan, &outcome, self.lineage.of(plan, index))
        {
            self.stale.add(index, why);
            // A stale success still counts as an attempt, and as nothing more.
            let Outcome { task, attempt, .. } = outcome;
            outcome = Outcome { task, attempt, verdict: Verdict::Cancelled, ..Outcome::default() };
        }
        match self.get(index)? {
            Some(known) if !is_better(plan, basis, &outcome, &known) => self.pass_over(index, &outcome, &known),
            known => {
                known.inspect(|known| self.pass_over(index, known, &outcome));
                self.put(index, &outcome, basis.edition)?;
            }
        }
        Ok(())
    }

    fn pass_over(&mut self, index: u32, worse: &Outcome, better: &Outcome) {
        if worse.verdict == Verdict::Failed && worse.attempt > better.attempt {
            let last = self.later_failures.entry(index).or_default();
            *last = worse.attempt.max(*last);
        }
    }

    /// How many attempts a task has had, given its best outcome.
    pub fn attempts(&self, index: u32, best: Option<&Outcome>) -> u32 {
        self.later_failures.get(&index).copied().max(best.map(|best| best.attempt)).unwrap_or(0)
    }

    /// Counts the tasks whose successes no longer count, and that have not ended since.
    pub fn reruns(&self) -> Reruns {
        self.stale.reruns(|index| !self.succeeded.contains(index) && !self.failed.contains(index))
    }

    /// Sets a task's best outcome.
    pub fn put(&mut self, index: u32, outcome: &Outcome, edition: Edition) -> Result<(), Error> {
        let spools = self.spools.get_mut().unwrap_or_else(PoisonError::into_inner);
        let text = serde_json::to_vec(outcome).map_err(Error::temporary)?;
        let offset = spools.outcomes.append(&text)?;
        let entry = [offset.to_le_bytes(), (text.len() as u64).to_le_bytes()];
        spools.entries.write(u64::from(index) * ENTRY_BYTES, entry.as_flattened())?;

        let set = |tasks: &mut RoaringBitmap, is_member: bool| {
            if is_member {
                tasks.insert(index);
            } else {
                tasks.remove(index);
            }
        };
        let succeeded = outcome.verdict == Verdict::Succeeded;
        let failed = edition.gives_up(outcome);
        set(&mut self.succeeded, succeeded);
        set(&mut self.pruned, outcome.pruned);
        set(&mut self.failed, failed);
        set(&mut self.with_results, !outcome.result.is_empty());
        set(&mut self.with_artifacts, succeeded && outcome.artifacts().next().is_some());
        set(&mut self.with_left_out, (succeeded || failed) && outcome.left_out().is_some());
        set(&mut self.with_image, outcome.image.is_some());
        Ok(())
    }

    pub fn get(&self, index: u32) -> Result<Option<Outcome>, Error> {
        let mut spools = self.spools.lock().unwrap_or_else(PoisonError::into_inner);
        let mut entry = [[0; 8]; 2];
        spools.entries.read(u64::from(index) * ENTRY_BYTES, entry.as_flattened_mut())?;
        let [offset, length] = entry.map(u64::from_le_bytes);
        if length == 0 {
            return Ok(None);
        }
        let mut text = vec![0; length as usize];
        spools.outcomes.read(offset, &mut text)?;
        serde_json::from_slice(&text).map(Some).map_err(Error::temporary)
    }

    /// The outcomes of these tasks, each with its task's index. A task that has no outcome is left out.
    pub fn of(&self, tasks: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Result<(u32, Outcome), Error>> {
        tasks.into_iter().filter_map(|index| self.get(index).map(|outcome| Some((index, outcome?))).transpose())
    }
}
