//! What is in flight: the shards at the sites, their jobs, and the outcomes on their way to the store.
//!
//! An outcome takes this way, and its shard is retired only when all of its outcomes have reached the end:
//!
//! 1. A poll reads the attempt's end from the journal. [`Shard::expect_outcome`] counts it.
//! 2. The step's `NodeHealth` may hold it back for a while, and then [`StepShards::pass_on`] takes it.
//! 3. If it has artifacts, it waits in its shard until they have been collected from the site.
//! 4. It waits with the step's other outcomes for the next write.
//! 5. [`StepShards::stored`] counts it off, and only then does the ledger free its task.

mod job;
mod job_tasks;
mod shard;

use std::collections::BTreeMap;

pub use job::{Job, Liveness};
pub use shard::{Shard, ShardState};

use crate::names::{PoolName, ShardName, SiteId, StepId, SweepName};
use crate::reason::NotKept;
use crate::record::{Intent, KeptBytes, Outcome};
use crate::time::{Span, Time};

/// Outcomes are gathered for this long before a write, unless a job has ended or they are large.
const WRITE_INTERVAL: Span = Span::from_secs(1.0);
/// A step's journals are not read while its unstored outcomes take this much memory. A write takes three times as
/// much again, for the encoded copies.
const MOST_UNSTORED_BYTES: usize = 4 << 20;

#[derive(Debug, Default)]
pub struct Shards {
    by_step: BTreeMap<StepId, StepShards>,
    /// The shards whose intents cannot be read. Their files must stay at the sites.
    unreadable: BTreeMap<ShardName, StepId>,
}

impl Shards {
    pub fn of(&self, step: &StepId) -> &StepShards {
        static NONE: StepShards = StepShards::new();
        self.by_step.get(step).unwrap_or(&NONE)
    }

    pub fn of_mut(&mut self, step: &StepId) -> &mut StepShards {
        self.by_step.entry(step.clone()).or_insert_with(StepShards::new)
    }

    pub fn by_step_mut(&mut self) -> impl Iterator<Item = (&StepId, &mut StepShards)> {
        self.by_step.iter_mut()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Shard> {
        self.by_step.values().flat_map(StepShards::iter)
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.by_step.values_mut().flat_map(StepShards::iter_mut)
    }

    pub fn at_site<'a>(&'a self, site: &'a SiteId) -> impl Iterator<Item = &'a Shard> {
        self.iter().filter(move |shard| shard.intent().site == *site)
    }

    pub fn on_pool<'a>(&'a self, pool: &'a PoolName) -> impl Iterator<Item = &'a Shard> {
        self.iter().filter(move |shard| shard.intent().pool == *pool)
    }

    pub fn get_mut(&mut self, intent: &Intent) -> Option<&mut Shard> {
        self.by_step.get_mut(&intent.step)?.get_mut(&intent.shard)
    }

    pub fn job_mut(&mut self, job: &JobRef) -> Option<&mut Job> {
        Some(self.by_step.get_mut(&job.step)?.get_mut(&job.shard)?.job_mut(job.number))
    }

    pub fn add(&mut self, shard: Shard) {
        self.of_mut(&shard.intent().step).shards.insert(shard.intent().shard.clone(), shard);
    }

    pub fn remove(&mut self, intent: &Intent) {
        if let Some(step) = self.by_step.get_mut(&intent.step) {
            step.shards.remove(&intent.shard);
        }
    }

    pub fn forget(&mut self, sweep: &SweepName) {
        self.by_step.retain(|step, _| step.sweep() != sweep);
    }

    pub fn has_outcomes_to_store(&self) -> bool {
        self.by_step.values().any(|step| !step.to_store.is_empty())
    }

    pub fn unreadable(&self) -> &BTreeMap<ShardName, StepId> {
        &self.unreadable
    }

    pub fn add_unreadable(&mut self, shard: ShardName, step: StepId) {
        self.unreadable.insert(shard, step);
    }

    pub fn remove_unreadable(&mut self, shard: &ShardName) {
        self.unreadable.remove(shard);
    }
}

/// Names one job, so that a decision about it can outlive the borrow that it was made under.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct JobRef {
    pub step: StepId,
    pub shard: ShardName,
    /// The job's number in its shard.
    pub number: usize,
}

/// A job together with its shard, for reading.
#[derive(Clone, Copy)]
pub struct JobInShard<'a> {
    pub shard: &'a Shard,
    pub number: usize,
    pub job: &'a Job,
}

impl<'a> JobInShard<'a> {
    pub fn intent(self) -> &'a Intent {
        self.shard.intent()
    }

    pub fn to_ref(self) -> JobRef {
        JobRef { step: self.intent().step.clone(), shard: self.intent().shard.clone(), number: self.number }
    }

    /// How many tasks the job runs at once. That is more than its intent says if the site has given it more CPUs.
    pub fn slots(self) -> u32 {
        self.job.slots().unwrap_or(self.intent().slots)
    }

    /// The most tasks that the job can run at once from now on.
    pub fn parallel(self) -> u32 {
        let slots = self.slots();
        if self.job.is_open() { slots } else { slots.min(self.job.tasks().held_count()) }
    }
}

/// All that one step has in flight.
#[derive(Debug)]
pub struct StepShards {
    shards: BTreeMap<ShardName, Shard>,
    /// The outcomes that wait for the next write.
    to_store: Vec<Outcome>,
    /// Set while a write is under way: the extras of its outcomes.
    writing: Option<KeptBytes>,
    last_write: Time,
    /// How many outcomes of moved attempts are on their way to the store.
    unstored_moves: u64,
}

impl StepShards {
    const fn new() -> Self {
        Self {
            shards: BTreeMap::new(),
            to_store: Vec::new(),
            writing: None,
            last_write: Time::from_secs(0.0),
            unstored_moves: 0,
        }
    }

    pub fn len(&self) -> usize {
        self.shards.len()
    }

    pub fn is_empty(&self) -> bool {
        self.shards.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Shard> {
        self.shards.values()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = &mut Shard> {
        self.shards.values_mut()
    }

    pub fn get(&self, name: &ShardName) -> Option<&Shard> {
        self.shards.get(name)
    }

    pub fn get_mut(&mut self, name: &ShardName) -> Option<&mut Shard> {
        self.shards.get_mut(name)
    }

    pub fn live_jobs(&self) -> impl Iterator<Item = JobInShard<'_>> {
        self.iter().flat_map(Shard::live_jobs)
    }

    /// The most of the step's tasks that can run at once in the jobs that it has.
    pub fn parallel(&self) -> u32 {
        self.iter().flat_map(Shard::jobs).map(JobInShard::parallel).sum()
    }

    /// Whether more outcomes may be read. While the store is slow or away, the rest of the journals waits at the sites.
    pub fn has_room_for_outcomes(&self) -> bool {
        let waiting = self.to_store.iter().chain(self.iter().flat_map(Shard::uncollected));
        waiting.map(Outcome::weight).sum::<usize>() < MOST_UNSTORED_BYTES
    }

    /// The extras that are being collected or have been, and whose outcomes the ledger does not have yet.
    pub fn extras_under_way(&self) -> KeptBytes {
        let under_way = self.iter().filter_map(Shard::extras_being_collected).chain(self.writing);
        under_way.fold(KeptBytes::of(&self.to_store), |all, more| all + more)
    }

    /// Sends an outcome on towards the store, after its artifacts if it has any.
    pub fn pass_on(&mut self, outcome: Outcome) {
        self.unstored_moves += u64::from(outcome.moved);
        match self.shards.get_mut(&outcome.shard) {
            Some(shard) if outcome.needs_collecting() => shard.await_collection(outcome),
            _ => self.to_store.push(outcome),
        }
    }

    pub fn unstored_moves(&self) -> u64 {
        self.unstored_moves
    }

    /// Queues an outcome whose artifacts have been collected.
    pub fn queue_for_store(&mut self, outcome: Outcome) {
        self.to_store.push(outcome);
    }

    /// Has the outcomes of a shard stored without their artifacts, because its site has been abandoned.
    pub fn give_up_collecting(&mut self, shard: &ShardName) {
        let Some(shard) = self.shards.get_mut(shard) else { return };
        for mut outcome in shard.take_uncollected(usize::MAX) {
            for (archive, _) in outcome.artifacts().collect::<Vec<_>>() {
                outcome.give_up(archive.artifact, NotKept::SiteAbandoned);
            }
            self.to_store.push(outcome);
        }
    }

    /// Returns the outcomes to write now, if a write is due. With `at_once` they do not wait for others to join them.
    pub fn start_write(&mut self, at_once: bool, now: Time) -> Option<Vec<Outcome>> {
        if self.writing.is_some() || self.to_store.is_empty() {
            return None;
        }
        let is_due = at_once
            || self.unstored_moves > 0
            || now - self.last_write >= WRITE_INTERVAL
            || self.iter().any(Shard::waits_only_for_outcomes)
            || self.to_store.iter().map(Outcome::weight).sum::<usize>() >= MOST_UNSTORED_BYTES / 2;
        if !is_due {
            return None;
        }
        self.writing = Some(KeptBytes::of(&self.to_store));
        self.last_write = now;
        Some(std::mem::take(&mut self.to_store))
    }

    /// The write that was under way has succeeded.
    pub fn stored(&mut self, outcomes: &[Outcome]) {
        self.writing = None;
        for outcome in outcomes {
            self.unstored_moves = self.unstored_moves.saturating_sub(outcome.moved.into());
            if let Some(shard) = self.shards.get_mut(&outcome.shard) {
                shard.outcome_stored();
            }
        }
    }
}

#[cfg(test)]
mod tests;
