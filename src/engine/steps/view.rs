//! The view of a whole Sweep, from those of its steps.

use crate::api::{PoolShare, StepStatus, TaskCounts};
use crate::engine::view::{FAILURES_SHOWN, MOST_POOLS_SHOWN, REASON_CHARS};
use crate::engine::{Engine, Progress, SweepName, SweepView, clip};

fn add(all: &mut TaskCounts, more: TaskCounts) {
    let TaskCounts { total, pending, queued, running, succeeded, failed, skipped, reused } = all;
    for (sum, count) in [
        (total, more.total),
        (pending, more.pending),
        (queued, more.queued),
        (running, more.running),
        (succeeded, more.succeeded),
        (failed, more.failed),
        (skipped, more.skipped),
        (reused, more.reused),
    ] {
        *sum += count;
    }
}

/// Says of which step something was said, in words that were meant for `spec.task`.
fn of_step(step: &str, words: &str) -> String {
    format!("step {step}: {}", words.replace("spec.task.", "the step's "))
}

impl Progress {
    /// Of several steps, the one with the highest speaks for the Sweep.
    fn weight(&self) -> u8 {
        match self {
            Self::Ended => 0,
            Self::Stopped(_) => 1,
            Self::Blocked => 2,
            Self::Waiting(_) => 3,
            Self::Starting => 4,
            Self::Running => 5,
            Self::Suspended => 6,
        }
    }
}

impl SweepView {
    fn include(&mut self, step: &str, more: Self) {
        let (unstarted, ended) = (more.tasks.pending + more.tasks.queued > 0, more.progress.weight() <= 1);
        add(&mut self.tasks, more.tasks);
        self.finish = if ended { self.finish } else { self.finish.zip(more.finish).map(|(one, other)| one.max(other)) };
        for share in more.pools {
            let place = self.pools.iter().position(|known| known.name == share.name);
            let place = place.unwrap_or_else(|| {
                self.pools.push(PoolShare { name: share.name, ..PoolShare::default() });
                self.pools.len() - 1
            });
            let all = &mut self.pools[place];
            (all.queued, all.running) = (all.queued + share.queued, all.running + share.running);
            (all.succeeded, all.failed) = (all.succeeded + share.succeeded, all.failed + share.failed);
            if all.reason.is_none() || (unstarted && more.progress != Progress::Blocked) {
                all.reason = share.reason.map(|reason| of_step(step, &reason));
            }
        }
        self.obstacles.extend(more.obstacles.iter().map(|why| of_step(step, why)));
        for mut failure in more.failures {
            (failure.step, failure.message) = (Some(step.into()), failure.message.replace("spec.task.", "the step's "));
            self.failures.push(failure);
        }
        self.shards.extend(more.shards);
        self.leftovers.extend(more.leftovers);
        self.reruns.include(&more.reruns);
        self.notes.extend(more.notes.iter().map(|note| of_step(step, note)));
        if more.progress.weight() > self.progress.weight() {
            self.progress = match more.progress {
                Progress::Waiting(why) => Progress::Waiting(of_step(step, &why)),
                other => other,
            };
        }
    }
}

impl Engine {
    pub fn sweep_view(&self, name: &SweepName) -> Option<SweepView> {
        let (own, workflow) = (self.step_view(name)?, self.workflows.get(name));
        let (flow, order) = workflow.map_or((None, &[][..]), |workflow| (Some(&workflow.flow), &workflow.order));
        let Some(flow) = flow.filter(|flow| flow.is_workflow) else {
            // Steps that an edit has dropped may still have jobs.
            let mut view = own;
            for dropped in self.steps(name).skip(1).filter_map(|(step, _)| self.step_view(step)) {
                view.progress = if dropped.progress.weight() > 1 && view.progress.weight() <= 1 {
                    Progress::Running
                } else {
                    view.progress
                };
                view.shards.extend(dropped.shards);
                view.leftovers.extend(dropped.leftovers);
            }
            return Some(view);
        };
        let mut view = SweepView { progress: Progress::Ended, finish: Some(f64::MIN), ..SweepView::default() };
        let dropped = self.steps(name).map(|(step, _)| step).filter(|step| !order.contains(step));
        for (place, step) in order.iter().chain(dropped).enumerate() {
            let own = self.step_view(step)?;
            if let Some(known) = flow.steps.get(place) {
                let unserved = own.tasks.pending > 0 && own.obstacles.len() >= own.pools.len();
                let message = known.plan.clone().err().or(own.obstacles.first().filter(|_| unserved).cloned());
                let message = message.map(|message| clip(&message, REASON_CHARS));
                view.steps.push(StepStatus { name: known.name.clone(), tasks: own.tasks, message });
            }
            view.include(step.step_name(), own);
        }
        let unfolding = self.is_unfolding(name) || self.steps(name).any(|(_, step)| step.ledger.replaced);
        view.progress = match view.progress {
            _ if self.steps(name).any(|(_, step)| !step.loaded) => Progress::Starting,
            Progress::Ended if unfolding => Progress::Running,
            Progress::Blocked => Progress::Running,
            other => other,
        };
        view.finish = view.finish.filter(|finish| *finish > f64::MIN && !unfolding);
        view.pools.sort_by(|a, b| a.name.cmp(&b.name));
        view.pools.truncate(MOST_POOLS_SHOWN);
        view.failures.truncate(FAILURES_SHOWN);
        view.notes.truncate(FAILURES_SHOWN);
        Some(view)
    }
}
