//! The limits that hold over all steps of a Sweep.

use crate::engine::ledger::State;
use crate::engine::sweep::SweepStance;
use crate::engine::{Engine, SweepName};
use crate::space::FailureLimit;

/// With no `maxFailures`, a Sweep stops if so many tasks fail before any succeeds.
const EARLY_FAILURES: u64 = 20;

impl Engine {
    /// The further tasks of a step that `maxParallel` lets run at once.
    pub(in crate::engine) fn room(&self, name: &SweepName) -> Option<u32> {
        let (step, all) = (&self.sweeps[name], || self.steps(&name.root()).map(|(_, step)| step.parallel()).sum());
        let own = step.policy.max_parallel?.saturating_sub(step.parallel());
        Some(step.policy.max_overall.map_or(own, |most| most.saturating_sub(all()).min(own)))
    }

    /// The most that a step may keep when a limit has been lowered. The steps before it come first.
    pub(in crate::engine) fn allowed(&self, name: &SweepName) -> Option<u32> {
        let policy = &self.sweeps[name].policy;
        let before =
            || self.steps(&name.root()).take_while(|(other, _)| *other != name).map(|(_, step)| step.parallel()).sum();
        Some(policy.max_parallel?.min(policy.max_overall.map_or(u32::MAX, |most| most.saturating_sub(before()))))
    }

    fn stop(&self, root: &SweepName) -> Option<String> {
        let ledgers = || self.steps(root).map(|(_, step)| &step.ledger);
        let count = |state| ledgers().map(|ledger| ledger.count(state)).sum::<u64>();
        let (failed, total) = (count(State::Failed), ledgers().map(|ledger| ledger.total()).sum());
        let limit =
            self.steps(root).find_map(|(_, step)| step.plan.as_ref()).filter(|_| failed > 0)?.policy.failure_limit;
        if matches!(limit, FailureLimit::Percent(_)) && self.is_unfolding(root) {
            return None;
        } else if let Some(most) = limit.most(total) {
            return (failed > most).then(|| format!("{failed} failed, and spec.maxFailures allows {most}"));
        } else if failed + count(State::Skipped) == total && !self.is_unfolding(root) {
            return Some("every task failed".into());
        }
        let first_success = ledgers().filter_map(|ledger| ledger.first_success).min_by(f64::total_cmp);
        let early = || ledgers().map(|ledger| ledger.failures_before(first_success)).sum::<u64>();
        (failed >= EARLY_FAILURES && early() >= EARLY_FAILURES).then(|| {
            format!(
                "the first {EARLY_FAILURES} tasks to end all failed; mend the task, or set spec.maxFailures to go on"
            )
        })
    }

    pub(in crate::engine) fn judge_failures(&mut self, root: &SweepName) {
        let stopped = self.stop(root);
        self.each_step(root, |step| step.stopped.clone_from(&stopped));
    }

    pub fn has_succeeded(&self, root: &SweepName) -> bool {
        let all_tasks = self.steps(root).all(|(_, step)| {
            let count = step.ledger.count(State::Succeeded) + step.ledger.count(State::Reused);
            step.loaded && (step.dropped || (step.plan.is_some() && count == step.ledger.total()))
        });
        all_tasks && !self.is_unfolding(root)
    }

    /// No task of it will run again, unless it is edited. A failed one may, and then wants its checkpoint.
    pub(in crate::engine) fn is_over(&self, root: &SweepName) -> bool {
        let cancelled = self.sweeps.get(root).is_some_and(|sweep| sweep.stance == SweepStance::Cancel);
        self.is_idle(root) && (cancelled || self.has_succeeded(root))
    }
}
