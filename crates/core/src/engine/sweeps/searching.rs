//! What a step remembers of its search between two cycles, apart from the scores.

use crate::space::Trials;

#[derive(Debug, Default)]
pub struct Searching {
    /// How many more tasks placement could have given to jobs in this cycle, had their values been fixed.
    wanted_tasks: u64,
    is_proposing: bool,
    /// Whether the store has outcomes of a new trial, which must be read before the trial is placed.
    needs_reloading: bool,
    is_exhausted: bool,
}

impl Searching {
    pub fn want(&mut self, tasks: u64) {
        self.wanted_tasks = self.wanted_tasks.max(tasks);
    }

    /// Returns how many trials are to be chosen now. Only one proposal is under way at a time.
    pub fn start_proposing(&mut self, trials: &Trials) -> u32 {
        let wanted = std::mem::take(&mut self.wanted_tasks).div_ceil(trials.tasks_per_trial().into());
        let count = if self.is_proposing { 0 } else { wanted.min(trials.unfixed().into()) as u32 };
        self.is_proposing |= count > 0;
        count
    }

    pub(super) fn end_proposing(&mut self, is_exhausted: bool, needs_reloading: bool) {
        *self = Self { is_exhausted, needs_reloading, ..Self::default() };
    }

    /// The step has been expanded again. Returns whether its outcomes must be read for the sake of new trials.
    pub(super) fn restart(&mut self) -> bool {
        self.is_exhausted = false;
        std::mem::take(&mut self.needs_reloading)
    }

    pub fn is_proposing(&self) -> bool {
        self.is_proposing
    }

    pub fn needs_reloading(&self) -> bool {
        self.needs_reloading
    }

    /// Whether the last proposal has found no further point.
    pub fn is_exhausted(&self) -> bool {
        self.is_exhausted
    }
}
