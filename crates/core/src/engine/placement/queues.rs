//! What our jobs take of each pool, and what those that are still queued say of its queue.

use std::collections::{BTreeMap, BTreeSet};

use crate::engine::pools::{Pool, Usage};
use crate::engine::shards::{JobInShard, ShardState};
use crate::engine::state::State;
use crate::names::PoolName;
use crate::time::{Span, Time};

/// The usage of every pool.
pub type Usages = BTreeMap<PoolName, Usage>;

/// How many slots a job takes from its pool. On a machine, a job that is ending takes only those that it still uses.
pub(super) fn slots_taken(pool: &Pool, job: JobInShard<'_>) -> u32 {
    if pool.has_scheduler() { job.slots() } else { job.parallel() }
}

/// A queued job's wait, held against its pool's model.
#[derive(Debug, Clone, Copy)]
pub struct Wait {
    pub waited: Span,
    pub expected: Span,
    /// Whether the job is known to have waited far longer than the model says.
    pub is_overdue: bool,
    /// Whether a job that was submitted later has begun.
    pub is_overtaken: bool,
}

impl Wait {
    pub fn of(pool: &Pool, it: JobInShard<'_>, now: Time) -> Self {
        let waited = it.shard.waited(now);
        let expected = pool.delay(it.intent().load_of(it.number));
        // Only a poll shows that the job still waits. Before the first, as after a restart, it may have begun long ago.
        let proven = it.job.last_read().map_or(Span::ZERO, |read| waited - (now - read));
        let is_overdue =
            proven > 2.0 * (expected + pool.queue().spread() + pool.reaction_time()) + Span::from_secs(3.0);
        Self { waited, expected, is_overdue, is_overtaken: pool.queue().has_overtaken((it.intent().at, it.number)) }
    }

    /// Whether the queue has moved on without the job. Only then is it worth submitting again: otherwise it would only lose
    /// its place.
    pub fn is_lost(self, pool: &Pool) -> bool {
        let limit = 3.0 * self.expected + 4.0 * (pool.queue().spread() + pool.reaction_time()) + Span::from_secs(10.0);
        self.is_overtaken && self.is_overdue && self.waited > limit
    }
}

pub fn usage(state: &State, now: Time) -> Usages {
    let mut all: Usages = state.pools.iter().map(|pool| (pool.name().clone(), Usage::default())).collect();
    for step in state.steps() {
        let mut pools_seen = BTreeSet::new();
        for shard in step.shards.iter() {
            let intent = shard.intent();
            let Some((pool, usage)) = state.pools.get(&intent.pool).zip(all.get_mut(&intent.pool)) else { continue };
            usage.steps += u32::from(pools_seen.insert(&intent.pool));
            usage.submissions +=
                u32::from(shard.state() == ShardState::Submitting && pool.sites().contains(&intent.site));
            for job in shard.live_jobs() {
                add_job(usage, pool, job, now);
            }
        }
    }
    all
}

fn add_job(usage: &mut Usage, pool: &Pool, it: JobInShard<'_>, now: Time) {
    let mut taken = it.intent().per_slot.times(slots_taken(pool, it));
    if pool.may_give_more() {
        taken.cpu = taken.cpu.max(it.job.given_cpus().unwrap_or(pool.rules().least_billed()));
    }
    usage.jobs += 1;
    usage.cpus += taken.cpu;
    usage.gpus += taken.gpu;
    if it.job.has_begun() {
        usage.running_cpus += taken.cpu;
        if !it.job.is_open() {
            usage.closing_cpus += taken.cpu;
        }
    } else if it.job.is_queued() {
        let wait = Wait::of(pool, it, now);
        if wait.is_overdue && !wait.is_overtaken {
            usage.longest_overdue = usage.longest_overdue.max(wait.waited);
        }
    }
}
