//! What our jobs that are still waiting say of each pool's queue.

use std::collections::{BTreeMap, BTreeSet};

use super::job::Job;
use super::pool::{Pool, Stall};
use super::shard::{Shard, Stage};
use super::{Engine, PoolName, SweepStance, Time};
use crate::space::Resources;

/// Our jobs on a pool, over all Sweeps.
#[derive(Debug, Clone, Copy, Default)]
pub struct Usage {
    pub jobs: u32,
    pub cpus: u32,
    pub gpus: u32,
    /// The Sweeps that have jobs.
    pub sweeps: u32,
    /// In jobs that have begun.
    pub running_cpus: u32,
    /// In jobs that have begun, and take no more tasks.
    pub closing_cpus: u32,
    /// The longest wait of a job that is overdue, and that no later job has passed.
    pub overdue: f64,
    /// A submission is under way.
    pub launching: bool,
}

pub type Usages = BTreeMap<PoolName, Usage>;

pub fn slots_held(pool: &Pool, shard: &Shard, job: &Job) -> u32 {
    if pool.params.traits.scheduled { shard.intent.slots } else { shard.parallel(job) }
}

/// A queued job against its pool's model.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub waited: f64,
    pub expected: f64,
    /// It has waited far longer than the model says.
    pub overdue: bool,
    /// A job that was submitted after it has begun.
    pub passed: bool,
}

impl Wait {
    pub fn of(pool: &Pool, shard: &Shard, number: usize, now: Time) -> Self {
        let waited = now - shard.intent.asked - shard.staging;
        let expected = pool.line().at(shard.intent.load_of(number));
        // Only a poll shows that it still waits. Before the first, as after a restart, it may have begun long ago.
        let proven = shard.jobs[number].seen.map_or(0.0, |seen| waited - (now - seen));
        let overdue = proven > 2.0 * (expected + pool.learner.iqr + pool.reaction()) + 3.0;
        Self { waited, expected, overdue, passed: pool.front > (shard.intent.at, number) }
    }

    /// A job sent again to the same queue only loses its place, unless the queue has moved on without it.
    fn is_lost(self, pool: &Pool) -> bool {
        self.passed
            && self.overdue
            && self.waited > 3.0 * self.expected + 4.0 * (pool.learner.iqr + pool.reaction()) + 10.0
    }
}

impl Engine {
    pub(super) fn usage(&self, now: Time) -> Usages {
        let mut all: Usages = self.pools.keys().map(|name| (name.clone(), Usage::default())).collect();
        for shard in self.sweeps.values().flat_map(|sweep| sweep.shards.values()) {
            let Some((pool, usage)) = self.pools.get(&shard.intent.pool).zip(all.get_mut(&shard.intent.pool)) else {
                continue;
            };
            usage.launching |= shard.stage == Stage::Launching && pool.sites().contains(&shard.intent.site);
            for (number, job) in shard.live() {
                let Resources { cpu: cpus, gpu: gpus, .. } = shard.intent.each.times(slots_held(pool, shard, job));
                (usage.jobs, usage.cpus, usage.gpus) = (usage.jobs + 1, usage.cpus + cpus, usage.gpus + gpus);
                usage.running_cpus += if job.began.is_some() { cpus } else { 0 };
                usage.closing_cpus += if job.open || job.began.is_none() { 0 } else { cpus };
                let wait = job.is_queued().then(|| Wait::of(pool, shard, number, now));
                usage.overdue = wait
                    .filter(|wait| wait.overdue && !wait.passed)
                    .map_or(usage.overdue, |wait| usage.overdue.max(wait.waited));
            }
        }
        for sweep in self.sweeps.values() {
            let pools: BTreeSet<_> = sweep.shards.values().map(|shard| &shard.intent.pool).collect();
            pools.into_iter().for_each(|pool| _ = all.entry(pool.clone()).and_modify(|usage| usage.sweeps += 1));
        }
        all
    }

    /// Learns each pool's width, remembers a queue that stands still, and removes the jobs that have waited too long.
    pub(super) fn watch_queues(&mut self, usage: &Usages, now: Time) {
        for (pool, usage) in self.pools.values_mut().zip(usage.values()) {
            let width = match (usage.overdue > 0.0, usage.running_cpus) {
                (true, 0) => {
                    pool.stall = Some(Stall { waited: usage.overdue, since: now });
                    pool.learner.width
                }
                // CPUs that one Sweep has given up to another may go to other users, which must not make it give up more.
                (true, running) if usage.sweeps > 1 => pool.learner.width.max(Some(running)),
                (true, running) => Some(running),
                (false, running) => pool.learner.width.filter(|width| *width >= running),
            };
            pool.wait_reason.take_if(|_| usage.cpus == usage.running_cpus);
            // What was left of a burst is no longer wanted, or it would have been sent by now.
            pool.burst.take_if(|_| !usage.launching && !std::mem::take(&mut pool.just_launched));
            pool.unsaved |= std::mem::replace(&mut pool.learner.width, width) != width;
        }
        // The lost job of a Sweep that is held would keep its place in the pool from the others.
        for sweep in self
            .sweeps
            .values_mut()
            .filter(|sweep| sweep.active() || (sweep.loaded && sweep.stance == SweepStance::Hold))
        {
            for shard in sweep.shards.values_mut().filter(|shard| shard.stage == Stage::Watched) {
                let Some(pool) = self.pools.get_mut(&shard.intent.pool) else { continue };
                for number in 0..shard.jobs.len() {
                    if !shard.jobs[number].is_queued() || shard.jobs[number].is_withdrawn() {
                        continue;
                    }
                    let wait = Wait::of(pool, shard, number, now);
                    let timed_out = sweep.policy.wait_timeout.map(|timeout| {
                        shard.jobs[number].seen > Some(shard.intent.at + timeout * pool.patience(shard.intent.at))
                    });
                    if timed_out.unwrap_or_else(|| wait.is_lost(pool)) {
                        shard.jobs[number].withdraw();
                        if timed_out.is_some()
                            && !wait.passed
                            && pool.timeouts.last().is_none_or(|last| *last <= shard.intent.at)
                        {
                            pool.timeouts.push(now);
                        }
                        pool.stall = (!wait.passed).then_some(Stall { waited: wait.waited, since: now }).or(pool.stall);
                    }
                }
            }
        }
    }
}
