//! The checkpoints of one task, and which of them it may go on from.

use std::sync::Arc;

use super::Step;
use crate::names::SiteId;
use crate::record::{ArchiveRef, Outcome, Setup, Verdict};
use crate::space::TaskKey;
use crate::wire::layout::Artifact;

pub struct Checkpoints<'a> {
    step: &'a Step,
    task: TaskKey,
    /// The attempts that got further in the task's checkpoint, the earliest first.
    attempts: Vec<&'a Arc<Outcome>>,
}

impl<'a> Checkpoints<'a> {
    pub(super) fn new(step: &'a Step, task: TaskKey) -> Self {
        Self { step, task, attempts: step.ledger().checkpoints(task) }
    }

    /// The attempt that made the latest checkpoint.
    pub fn latest(&self) -> Option<&'a Arc<Outcome>> {
        self.attempts.last().copied()
    }

    /// The attempts whose checkpoints the task may go on from on a pool with this setup, the latest first. They had the
    /// same setup, and the scripts, data and inputs that the task would get now.
    fn usable(&self, pool_setup: Setup) -> impl Iterator<Item = &'a Arc<Outcome>> {
        let setup = self.step.plan().map(|plan| pool_setup.for_step(plan));
        let usable = move |made: &&Arc<Outcome>| {
            let watched = self.step.plan().map(|plan| (plan.scripts_digest(), plan.site_stamp(&made.pool, self.task)));
            made.setup == setup
                && made.inputs == self.step.inputs(self.task).digest()
                && watched == Some((made.scripts, made.site_data))
        };
        self.attempts.iter().copied().rev().filter(usable)
    }

    pub fn latest_is_usable(&self, pool_setup: Setup) -> bool {
        self.usable(pool_setup).next().zip(self.latest()).is_some_and(|(usable, latest)| Arc::ptr_eq(usable, latest))
    }

    /// The one machine that has the checkpoint to go on from, in a pool whose machines share no files.
    pub fn site(&self, pool_setup: Setup) -> Option<&'a SiteId> {
        self.usable(pool_setup).next()?.checkpoint.as_ref()?.site.as_ref()
    }

    /// The archive in the store that the next attempt starts with, and its size.
    pub fn stored(&self, pool_setup: Setup) -> Option<(ArchiveRef, u64)> {
        let latest = self.usable(pool_setup).find_map(|made| made.artifact(Artifact::Checkpoint));
        latest.filter(|(archive, _)| !self.step.ledger().rules().damaged.contains(archive))
    }

    /// Whether a checkpoint has to be staged, or is on one machine of several. A running job can be sent neither.
    pub fn need_a_new_job(&self) -> bool {
        let checkpoints = self.attempts.iter().filter_map(|made| made.checkpoint.as_ref());
        checkpoints.into_iter().any(|checkpoint| checkpoint.bytes > 0 || checkpoint.site.is_some())
    }

    /// The archives in the store that a new outcome of the task makes useless. Unless the task has succeeded, the latest
    /// archive stays, since the new one is not in the store yet.
    pub fn spent_by(&self, outcome: &Outcome) -> Vec<(ArchiveRef, u64)> {
        let mut stored: Vec<_> = self.attempts.iter().filter_map(|made| made.artifact(Artifact::Checkpoint)).collect();
        if outcome.verdict != Verdict::Succeeded {
            stored.pop();
        }
        stored
    }
}
