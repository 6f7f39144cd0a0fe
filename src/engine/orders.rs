//! Closes, withdraws or cancels the jobs that a Sweep or a pool no longer wants.

use super::pool::PoolStance;
use super::queues::Wait;
use super::sweep::{Sweep, SweepStance};
use super::{Engine, Intent, Time};

/// This bounds the memory of a job, and the journal that a restart reads again.
const MOST_TASKS_PER_JOB: usize = 50_000;
impl Engine {
    pub(super) fn give_orders(&mut self, now: Time) {
        let allowed: Vec<_> = self.sweeps.keys().map(|name| self.allowed(name)).collect();
        for (sweep, allowed) in self.sweeps.values_mut().zip(allowed).filter(|(sweep, _)| sweep.loaded) {
            let leaving = matches!(sweep.stance, SweepStance::Cancel | SweepStance::Interrupt);
            let cancel_all = leaving || sweep.dropped || sweep.stopped.is_some();
            let dropped: Vec<_> =
                self.pools.iter().filter(|(name, pool)| !sweep.selects(name, pool)).map(|(name, _)| name).collect();
            let all_started = sweep.unstarted() == 0;
            for shard in sweep.shards.values_mut() {
                let params = self.pools.get(&shard.intent.pool).map(|pool| &pool.params);
                let stance = params.map(|params| &params.stance);
                // Nothing that it ends would count.
                let void = sweep.plan.as_ref().is_some_and(|plan| {
                    sweep.ledger.causes().changed_setup(plan, &shard.intent.pool, shard.intent.setup).is_some()
                });
                let cancel =
                    cancel_all || void || matches!(stance, None | Some(PoolStance::Delete | PoolStance::Abandon));
                let withdraw = sweep.stance == SweepStance::Suspend
                    || sweep.secrets_changed.is_some_and(|changed| shard.intent.at < changed)
                    || dropped.contains(&&shard.intent.pool)
                    || matches!(stance, Some(PoolStance::Suspend(_) | PoolStance::Drain(_)));
                // A job keeps the recipe, the setup and the runner that it was made with.
                let close = all_started
                    || shard.intent.setup.is_none()
                    || shard.intent.edition != sweep.edition.number
                    || params.is_some_and(|params| params.revision != shard.intent.revision)
                    || sweep.policy.tasks_per_job.is_some();
                // The nodes that its jobs keep off may be the only ones, and are no longer in doubt.
                let Intent { site, avoid, .. } = &*shard.intent;
                let too_choosy = avoid.iter().any(|node| !sweep.nodes.avoided(site).any(|still| still == node))
                    && !sweep.nodes.knows_other(site, avoid);
                // An edit of the pool may be meant to mend the very thing that keeps them waiting.
                let edited =
                    self.pools.get(&shard.intent.pool).filter(|pool| pool.params.revision != shard.intent.revision);
                let outmoded = edited.is_some_and(|pool| {
                    shard.live().any(|(number, job)| job.is_queued() && Wait::of(pool, shard, number, now).overdue)
                });
                for job in shard.jobs.iter_mut().filter(|job| job.settled.is_none()) {
                    let unwanted = |place: &u32| sweep.plan.is_some() && !sweep.ledger.wants(job.attempt(*place).task);
                    // A task that is listed as waiting may have started since the last poll.
                    if cancel || (job.outdated && job.held().all(|place| unwanted(&place))) {
                        job.cancel(now);
                    } else if withdraw
                        || job.outdated
                        || ((too_choosy || outmoded) && job.is_queued())
                        || sweep.nodes.avoided(&shard.intent.site).any(|node| node == job.node)
                    {
                        let doomed: Vec<_> = job.running.keys().copied().filter(unwanted).collect();
                        doomed.into_iter().for_each(|place| job.kill(place));
                        job.withdraw();
                    } else if close || job.tasks.len() >= MOST_TASKS_PER_JOB {
                        job.close();
                    }
                }
            }
            shed_excess(sweep, allowed);
        }
    }
}

/// When `maxParallel` is lowered, withdraws jobs until the rest fit.
fn shed_excess(sweep: &mut Sweep, allowed: Option<u32>) {
    // After a restart, jobs that ended long ago still count until they have been seen.
    let too_many = |most: &u32| sweep.parallel() > *most && sweep.jobs().all(|(.., job)| job.seen.is_some());
    let Some(mut room) = allowed.filter(too_many) else { return };
    for shard in sweep.shards.values_mut() {
        for number in 0..shard.jobs.len() {
            let job = &shard.jobs[number];
            match room.checked_sub(shard.parallel(job)) {
                _ if !job.open && job.waiting.is_empty() => {}
                Some(left) => room = left,
                None => shard.jobs[number].withdraw(),
            }
        }
    }
}
