//! Takes a task back to its checkpoint: to the pool and the machine that hold it, or with its archive from the store.

use std::sync::Arc;

use super::eligibility::Berth;
use super::pool::Pool;
use super::site::Link;
use super::sweep::Sweep;
use super::{ArchiveRef, Attempt, Engine, Outcome, PoolName, SiteId, Time, Verdict};
use crate::space::TaskKey;
use crate::wire::layout::Artifact;

impl Sweep {
    /// The attempts whose checkpoints a task may go on from at a pool, the latest first. They had its setup and its inputs.
    fn usable_checkpoints(&self, task: TaskKey, pool: &Pool) -> impl Iterator<Item = &Arc<Outcome>> {
        let setup = self.plan.as_ref().map(|plan| pool.params.setup.for_step(plan));
        let usable = move |made: &&Arc<Outcome>| made.setup == setup && made.inputs == self.inputs(task).digest();
        self.ledger.checkpoints(task).into_iter().rev().filter(usable)
    }

    /// The archive that an attempt at a pool starts with, and its size.
    pub(super) fn stored_checkpoint(&self, task: TaskKey, pool: &Pool) -> Option<(ArchiveRef, u64)> {
        let latest = self.usable_checkpoints(task, pool).find_map(|made| made.artifact(Artifact::Checkpoint));
        latest.filter(|(archive, _)| !self.ledger.causes().damaged.contains(archive))
    }

    /// Whether a task cannot be sent to a running job: a walltime has cut it, so that it needs the whole of a new job's,
    /// or its checkpoint has to be staged, or is on one machine of several.
    pub(super) fn needs_new_job(&self, task: TaskKey) -> bool {
        let binds = |made: &&Arc<Outcome>| made.checkpoint.as_ref().is_some_and(|it| it.bytes > 0 || it.site.is_some());
        self.ledger.setbacks(task).any(|setback| setback.verdict == Verdict::OutOfTime)
            || self.ledger.checkpoints(task).iter().any(binds)
    }
}

impl Engine {
    /// The pool that holds a task's latest checkpoint, unless it is no use to wait for it.
    pub(super) fn checkpoint_holder<'a>(&self, sweep: &'a Sweep, task: TaskKey, now: Time) -> Option<&'a PoolName> {
        let latest = *sweep.ledger.checkpoints(task).last()?;
        let pool = self.pools.get(&latest.pool).filter(|pool| sweep.selects(&latest.pool, pool))?;
        let usable = sweep.usable_checkpoints(task, pool).next().is_some_and(|made| Arc::ptr_eq(made, latest));
        // The checkpoint itself may be what makes the task fail.
        let failed_since = sweep
            .ledger
            .setbacks(task)
            .any(|setback| setback.verdict == Verdict::Failed && setback.attempt > latest.attempt);
        let serves = pool.is_moving(now) && self.obstacle(sweep, pool).is_none();
        (usable && serves && !failed_since).then_some(&latest.pool)
    }

    /// The machine of a pool that holds a task's checkpoint, if it has room now or will have.
    fn checkpoint_site<'a>(
        &self,
        sweep: &'a Sweep,
        pool: &Pool,
        task: TaskKey,
        roomy: &[&Berth],
    ) -> Option<&'a SiteId> {
        let site = sweep.usable_checkpoints(task, pool).next()?.checkpoint.as_ref()?.site.as_ref()?;
        let known = self.sites.get(site).filter(|known| known.fault.is_none() && pool.sites().contains(site))?;
        let will_have_room =
            known.link != Link::Open || !sweep.is_supplied(site) || self.shards_at(site).next().is_some();
        (will_have_room || roomy.iter().any(|berth| berth.site == *site)).then_some(site)
    }

    /// Chooses the machine that a pack must go to for the sake of its checkpoints, if any. The tasks that belong on another,
    /// or on one that has no room yet, are taken out of it, and wait for a pack of their own.
    pub(super) fn bind_pack<'a>(
        &self,
        sweep: &'a Sweep,
        pool: &Pool,
        pack: &mut Vec<Attempt>,
        roomy: &[&Berth],
    ) -> Option<&'a SiteId> {
        let home = |attempt: &Attempt| self.checkpoint_site(sweep, pool, attempt.task, roomy);
        let chosen = pack.iter().filter_map(home).find(|site| roomy.iter().any(|berth| berth.site == **site));
        pack.retain(|attempt| home(attempt).is_none_or(|site| Some(site) == chosen));
        chosen
    }
}
