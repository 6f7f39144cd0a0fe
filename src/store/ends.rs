//! Each task's success if it has one that counts, or else its last attempt, by index. Memory does not grow with their number.

use std::sync::{Mutex, PoisonError};

use roaring::RoaringBitmap;

use super::{Error, Records, Spool};
use crate::names::StepId;
use crate::record::{Edition, Outcome, Verdict};
use crate::reuse::{Basis, Lineage, Reruns, StaleTasks};
use crate::space::Plan;

/// Of an entry: where an outcome is, and its length.
const ENTRY: u64 = 16;

#[derive(Default)]
struct Spools {
    entries: Spool,
    outcomes: Spool,
}

#[derive(Default)]
pub struct Ends {
    spools: Mutex<Spools>,
    pub succeeded: RoaringBitmap,
    /// For good.
    pub failed: RoaringBitmap,
    /// Those that have any result column.
    pub with_results: RoaringBitmap,
    /// The successes that have files or long logs.
    pub with_artifacts: RoaringBitmap,
    /// Those of which something was not kept, and those with a known image.
    pub with_left_out: RoaringBitmap,
    pub with_image: RoaringBitmap,
    voided: StaleTasks,
}

fn is_better(plan: &Plan, Basis { edition, rules }: &Basis, new: &Outcome, known: &Outcome) -> bool {
    match (new.verdict, known.verdict) {
        (Verdict::Succeeded, Verdict::Succeeded) => rules.prefers(plan, new, known),
        (Verdict::Succeeded, _) => true,
        (_, Verdict::Succeeded) => false,
        _ => (edition.gives_up(new), new.attempt) > (edition.gives_up(known), known.attempt),
    }
}

impl Ends {
    /// `earlier` are the ends of the steps that the plan needs, in its order.
    pub async fn read(
        records: &dyn Records,
        step: &StepId,
        plan: &Plan,
        basis: &Basis,
        earlier: &[&Self],
    ) -> Result<Self, Error> {
        let (mut ends, mut lineage) = (Self::default(), Lineage::new(plan));
        for (place, earlier) in earlier.iter().enumerate() {
            for success in earlier.of(&earlier.succeeded) {
                let (index, success) = success?;
                lineage.add(plan, place, index, &success);
            }
        }
        let mut keep = |mut outcome: Outcome| {
            let Some(index) = plan.tasks.index(outcome.task) else { return Ok(()) };
            if outcome.verdict == Verdict::Succeeded
                && let Some(why) = basis.rules.judge(plan, &outcome, lineage.of(plan, index))
            {
                ends.voided.add(index, why);
                // All that is left of it is that it was an attempt.
                let Outcome { task, attempt, .. } = outcome;
                outcome = Outcome { task, attempt, verdict: Verdict::Cancelled, ..Outcome::default() };
            }
            if ends.get(index)?.is_none_or(|known| is_better(plan, basis, &outcome, &known)) {
                ends.put(index, &outcome, basis.edition)?;
            }
            Ok(())
        };
        records.each_outcome(step, &mut keep).await?;
        Ok(ends)
    }

    /// The tasks whose successes no longer count, and that have not ended since.
    pub fn reruns(&self) -> Reruns {
        self.voided.reruns(|index| !self.succeeded.contains(index) && !self.failed.contains(index))
    }

    fn put(&mut self, index: u32, outcome: &Outcome, edition: Edition) -> Result<(), Error> {
        let (text, spools) =
            (serde_json::to_vec(outcome), self.spools.get_mut().unwrap_or_else(PoisonError::into_inner));
        let text = text.map_err(Error::temporary)?;
        let entry = [spools.outcomes.append(&text)?, text.len() as u64].map(u64::to_le_bytes);
        spools.entries.write(u64::from(index) * ENTRY, entry.as_flattened())?;
        let is_final = outcome.verdict == Verdict::Succeeded || edition.gives_up(outcome);
        for (tasks, among) in [
            (&mut self.succeeded, outcome.verdict == Verdict::Succeeded),
            (&mut self.failed, edition.gives_up(outcome)),
            (&mut self.with_results, !outcome.result.is_empty()),
            (&mut self.with_artifacts, outcome.verdict == Verdict::Succeeded && outcome.artifacts().next().is_some()),
            (&mut self.with_left_out, is_final && outcome.left_out().is_some()),
            (&mut self.with_image, outcome.image.is_some()),
        ] {
            _ = if among { tasks.insert(index) } else { tasks.remove(index) };
        }
        Ok(())
    }

    pub fn get(&self, index: u32) -> Result<Option<Outcome>, Error> {
        let (mut spools, mut entry) = (self.spools.lock().unwrap_or_else(PoisonError::into_inner), [[0; 8]; 2]);
        spools.entries.read(u64::from(index) * ENTRY, entry.as_flattened_mut())?;
        let [at, length] = entry.map(u64::from_le_bytes);
        let mut text = vec![0; length as usize];
        spools.outcomes.read(at, &mut text)?;
        (length > 0).then(|| serde_json::from_slice(&text).map_err(Error::temporary)).transpose()
    }

    /// Those of some tasks, each with its index.
    pub fn of(&self, tasks: impl IntoIterator<Item = u32>) -> impl Iterator<Item = Result<(u32, Outcome), Error>> {
        tasks.into_iter().filter_map(|index| self.get(index).map(|end| Some((index, end?))).transpose())
    }
}
