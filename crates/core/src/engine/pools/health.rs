//! What has lately gone wrong at a pool, and which steps must wait before they try it again.

use std::collections::BTreeMap;

use crate::backoff::Backoff;
use crate::fault::{Fault, FaultKind};
use crate::names::{StepId, SweepName};
use crate::reason::Loss;
use crate::time::Time;

const BACKOFF: Backoff = Backoff::from_secs(5.0, 600.0);
/// Each try on a pool with workers costs a VM's idle timeout, so the pauses there grow longer.
const BACKOFF_WITH_WORKERS: Backoff = Backoff::from_secs(5.0, 21_600.0);

/// Keeps one step from a pool that refused or failed its jobs. Another step's jobs may be fine there.
#[derive(Debug, Clone)]
pub struct StepBackoff {
    pub fault: Fault,
    pub until: Time,
    /// How many failures in a row came before this one.
    pub earlier_failures: u32,
}

/// How far work has got at a pool. Each milestone shows that all before it works.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Milestone {
    Staged,
    Accepted,
    JobBegan,
    TaskSucceeded,
}

impl Milestone {
    fn disproves(self, fault: &Fault) -> bool {
        let needed = match fault.kind {
            FaultKind::FilesFailed => Self::Staged,
            FaultKind::CannotStart
            | FaultKind::SetupFailed
            | FaultKind::PrepareFailed
            | FaultKind::RanksFailed
            | FaultKind::WrongRunner
            | FaultKind::JobsFail => Self::JobBegan,
            FaultKind::DiskFull => Self::TaskSucceeded,
            _ => Self::Accepted,
        };
        self >= needed
    }
}

#[derive(Debug, Default)]
pub struct Health {
    /// The latest fault of any step that nothing has disproved.
    fault: Option<Fault>,
    backoffs: BTreeMap<StepId, StepBackoff>,
    /// How many shards in a row have had a job that left the queue without starting the runner.
    shards_with_vanished_jobs: u32,
    last_loss: Option<Loss>,
}

impl Health {
    pub fn fault(&self) -> Option<&Fault> {
        self.fault.as_ref()
    }

    pub fn backoff(&self, step: &StepId) -> Option<&StepBackoff> {
        self.backoffs.get(step)
    }

    /// Records that a step's work has failed at the pool. Returns when the step may try again.
    pub(super) fn record_fault(&mut self, step: &StepId, fault: Fault, pool_has_workers: bool, now: Time) -> Time {
        // The jobs of one array fail together, and count as one failure.
        let earlier_failures =
            self.backoff(step).map_or(0, |last| last.earlier_failures + u32::from(now >= last.until));
        let until = now + if pool_has_workers { BACKOFF_WITH_WORKERS } else { BACKOFF }.pause(earlier_failures);
        self.backoffs.insert(step.clone(), StepBackoff { fault: fault.clone(), until, earlier_failures });
        if !fault.kind.is_of_one_step() {
            self.fault = Some(fault);
        }
        until
    }

    /// Clears the faults that a step's progress disproves.
    pub fn record_progress(&mut self, step: &StepId, milestone: Milestone) {
        if self.fault.as_ref().is_some_and(|fault| milestone.disproves(fault)) {
            self.fault = None;
        }
        if self.backoff(step).is_some_and(|backoff| milestone.disproves(&backoff.fault)) {
            self.backoffs.remove(step);
        }
        if milestone >= Milestone::JobBegan {
            self.shards_with_vanished_jobs = 0;
        }
    }

    /// Lets a step try again at once if its files could not be staged or prepared. It has new files now.
    pub fn forget_failed_files(&mut self, step: &StepId) {
        match self.backoff(step).map(|backoff| backoff.fault.kind) {
            Some(FaultKind::FilesFailed) => self.record_progress(step, Milestone::Staged),
            Some(FaultKind::PrepareFailed) => drop(self.backoffs.remove(step)),
            _ => {}
        }
    }

    /// Counts a shard with a job that left the queue without starting. Returns whether the pool is at fault: one such job may
    /// have been removed by hand, but not those of two shards in a row.
    pub fn note_vanished_job(&mut self) -> bool {
        self.shards_with_vanished_jobs += 1;
        self.shards_with_vanished_jobs > 1
    }

    pub fn last_loss(&self) -> Option<&Loss> {
        self.last_loss.as_ref()
    }

    pub fn note_loss(&mut self, loss: Loss) {
        self.last_loss = Some(loss);
    }

    /// Forgets all faults, because the pool's spec has been edited.
    pub(super) fn reset(&mut self) {
        *self = Self { last_loss: self.last_loss.take(), ..Self::default() };
    }

    pub(super) fn forget(&mut self, sweep: &SweepName) {
        self.backoffs.retain(|step, _| step.sweep() != sweep);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::at;

    #[test]
    fn failures_during_a_pause_count_as_one_and_keep_away_only_their_own_step() {
        let (mut health, step) = (Health::default(), SweepName::from("a").main_step());
        let fail = |now| health.record_fault(&step, Fault::new(FaultKind::SetupFailed, ""), false, at(now));
        assert_eq!([0.0, 1.0, 6.0, 16.0].map(fail), [5.0, 6.0, 16.0, 36.0].map(at));
        assert!(health.backoff(&SweepName::from("b").main_step()).is_none());
    }

    #[test]
    fn a_failed_prepare_is_no_fault_of_the_pool_and_an_edit_ends_its_pause() {
        let (mut health, step) = (Health::default(), StepId::default());
        health.record_fault(&step, Fault::new(FaultKind::PrepareFailed, ""), false, at(0.0));
        assert!(health.fault().is_none() && health.backoff(&step).is_some());
        health.forget_failed_files(&step);
        assert!(health.backoff(&step).is_none());
    }

    #[test]
    fn a_fault_stays_until_work_has_got_past_the_point_where_it_failed() {
        let (mut health, step) = (Health::default(), StepId::default());
        health.record_fault(&step, Fault::new(FaultKind::DiskFull, ""), false, at(0.0));
        health.record_progress(&step, Milestone::JobBegan);
        assert!(health.fault().is_some() && health.backoff(&step).is_some());
        health.record_progress(&step, Milestone::TaskSucceeded);
        assert!(health.fault().is_none() && health.backoff(&step).is_none());
    }
}
