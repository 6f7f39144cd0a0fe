//! Brings a table up to date with what has been stored since it was read.

use std::sync::Arc;

use roaring::RoaringBitmap;

use super::{Live, StepRows, Table};
use crate::names::SweepName;
use crate::record::{Outcome, Verdict};
use crate::results::patterns;
use crate::store::{Error, NamespaceStore};

impl Table {
    /// Adds the trials that a search has got since. Returns the indexes of their tasks.
    pub async fn add_new_trials(&mut self, store: &NamespaceStore, sweep: &SweepName) -> Result<RoaringBitmap, Error> {
        let Some(StepRows { plan, .. }) = self.steps.first_mut() else { return Ok(RoaringBitmap::new()) };
        let before = plan.fixed_tasks();
        if let Some((trials, series)) = plan.trials().zip(plan.series()) {
            let new = store.trials_from(sweep, &series, trials.next_number).await?;
            if !new.is_empty() {
                *plan = Arc::new(plan.with_trials(new));
            }
        }
        Ok((before..plan.fixed_tasks()).collect())
    }

    /// Takes what the engine knows now. Returns the tasks whose rows that changes, each as its step and its index there, or
    /// `None` if it may change all.
    pub fn set_live(&mut self, live: Live) -> Option<Vec<(usize, u32)>> {
        let old = std::mem::replace(&mut self.live.held, live.held);
        let differs = |task: &&_| old.get(*task) != self.live.held.get(*task);
        let find =
            |task: &_| self.steps.iter().enumerate().find_map(|(at, step)| Some((at, step.plan.tasks.index(*task)?)));
        let changed = old.keys().chain(self.live.held.keys()).filter(differs).filter_map(find).collect();
        let is_stopped = live.stopped || self.scores.as_ref().is_some_and(|scores| scores.has_reached_goal());
        (is_stopped == self.live.stopped).then_some(changed)
    }

    /// Takes in new outcomes of a step, after those of the steps before it. Returns the tasks that have newly succeeded, or
    /// `None` if other rows or the columns have changed too, so that the table must be read anew.
    pub async fn add_outcomes(
        &mut self,
        store: &NamespaceStore,
        sweep: &SweepName,
        step: usize,
        outcomes: &[Outcome],
    ) -> Result<Option<RoaringBitmap>, Error> {
        let result_count = self.result_count();
        let Some((StepRows { plan, basis, best_outcomes, .. }, later)) = self.steps[step..].split_first_mut() else {
            return Ok(None);
        };
        let is_needed = later.iter().flat_map(|later| &later.plan.needs).any(|need| need.earlier.step == plan.step);
        let (mut ended, mut succeeded) = (RoaringBitmap::new(), RoaringBitmap::new());
        for outcome in outcomes {
            let Some(index) = plan.tasks.index(outcome.task) else { continue };
            let known = if best_outcomes.succeeded.contains(index) { best_outcomes.get(index)? } else { None };
            let is_second = |known: &Outcome| (known.attempt, &known.shard) != (outcome.attempt, &outcome.shard);
            // A later step's tasks are skipped after a failure, and lose their results when an input is replaced.
            let replaces = outcome.verdict == Verdict::Succeeded && known.as_ref().is_some_and(is_second);
            if replaces || (is_needed && outcome.gave_up && !best_outcomes.failed.contains(index)) {
                return Ok(None);
            }
            best_outcomes.add(plan, basis, outcome.clone())?;
            if known.is_none() && best_outcomes.succeeded.contains(index) {
                succeeded.insert(index);
            }
            if succeeded.contains(index) || best_outcomes.failed.contains(index) {
                ended.insert(index);
            }
        }
        for end in best_outcomes.of(&ended) {
            let (index, outcome) = end?;
            self.scores.iter_mut().for_each(|scores| scores.add(plan, index, &outcome));
            for StepRows { plan: its, best_outcomes, .. } in later.iter_mut().filter(|_| succeeded.contains(index)) {
                if let Some(need) = its.needs.iter().position(|need| need.earlier.step == plan.step) {
                    best_outcomes.add_input(its, need, index, &outcome);
                }
            }
        }
        patterns::apply(store, &sweep.step(&plan.step), plan, basis.edition, best_outcomes, &succeeded).await?;
        for success in best_outcomes.of(&succeeded) {
            self.results.add(&success?.1.result);
        }
        let gains_column = (!self.has_images && !best_outcomes.with_image.is_empty())
            || (!self.has_left_out && !best_outcomes.with_left_out.is_empty());
        Ok((!gains_column && self.result_count() == result_count).then_some(succeeded))
    }
}
