//! Divides a pool between the Sweeps that want it.

use std::collections::BTreeMap;

use super::board::{Allowance, Board};
use super::job::Job;
use super::outlook::Outlook;
use super::pool::Pool;
use super::queues::{Usages, slots_held};
use super::shape::Shape;
use super::site_files::Supply;
use super::sweep::Sweep;
use super::{Engine, PoolName, SiteId, SweepName, Time};

/// While no run time is known, schedulers wait so long for a machine that starts at once to show one.
const HEAD_START: f64 = 1.0;
/// A pool gets so long to answer for the first time, and to take a Sweep's files, before slower ones take its work.
const FIRST_CONTACT: f64 = 3.0;
/// When the CPUs do not divide evenly between the Sweeps, a job is left alone for so long.
const TURN: f64 = 60.0;

#[derive(Debug, Clone, Default)]
pub struct Sharing {
    /// The Sweeps with unstarted tasks for each pool, each with how many of its steps have them.
    rivals: BTreeMap<PoolName, BTreeMap<SweepName, u32>>,
    owed: BTreeMap<PoolName, BTreeMap<SweepName, u32>>,
}

/// What there is to share: the limit, or less if the site has given less.
fn shared_slots(pool: &Pool, shape: Shape) -> u32 {
    shape.present.min(pool.learner.width.map_or(u32::MAX, |cpus| cpus.div_ceil(shape.each.cpu)))
}

impl Sharing {
    pub fn among<'a>(wanted: impl Iterator<Item = (&'a PoolName, &'a SweepName)>) -> Self {
        let mut sharing = Self::default();
        wanted.for_each(|(pool, step)| {
            *sharing.rivals.entry(pool.clone()).or_default().entry(step.root()).or_default() += 1
        });
        sharing
    }

    pub fn is_contested(&self) -> bool {
        self.rivals.values().any(|rivals| rivals.values().sum::<u32>() > 1)
    }

    /// By how many a step's share is divided. Sweeps share alike, and their steps share that.
    fn rivals(&self, pool: &PoolName, step: &SweepName) -> u32 {
        self.rivals.get(pool).map_or(1, |rivals| rivals.len() as u32 * rivals.get(&step.root()).copied().unwrap_or(1))
    }

    /// With no shares, but nothing more on a pool where a Sweep is owed.
    pub fn leftovers(&self) -> Self {
        Self { rivals: BTreeMap::new(), owed: self.owed.clone() }
    }

    pub fn owe(&mut self, pool: &PoolName, sweep: &SweepName, cpus: u32) {
        self.owed.entry(pool.clone()).or_default().insert(sweep.clone(), cpus);
    }

    pub fn allowance(&self, name: &SweepName, outlook: &Outlook<'_>, board: &Board<'_>) -> Allowance {
        let Outlook { pool, sweep, shape, now, .. } = *outlook;
        let held: u32 = outlook.jobs().map(|(shard, _, job)| slots_held(pool, shard, job)).sum();
        let rivals = self.rivals(outlook.name, name);
        let room = if self.owed.contains_key(outlook.name) { 0 } else { outlook.free() };
        let shared = if rivals > 1 { shared_slots(pool, shape) } else { shape.slots };
        let free = room.min(shared.div_ceil(rivals).saturating_sub(held));
        // A job that is queued behind our own is no part of a share.
        let stuck = |(.., job): &(_, _, &Job)| job.is_queued() && outlook.is_saturated();
        let stuck: u32 = outlook.jobs().filter(stuck).map(|(shard, ..)| shard.intent.slots).sum();
        let owed = if rivals > 1 && shared > 0 {
            (shared / rivals).max(1).saturating_sub(held - stuck.min(held) + free)
        } else {
            0
        };
        let quick = |other: &Outlook<'_>| !other.pool.params.traits.scheduled && other.free() > 0;
        let trying = || {
            sweep.first_launch.map_or_else(
                || board.outlooks.iter().any(quick),
                |(first, scheduled)| !scheduled && now - first < HEAD_START,
            )
        };
        match pool.backoffs.get(name) {
            // A pool that has failed this Sweep gets one job at a time.
            Some(backoff) => Allowance {
                free,
                most_jobs: usize::from(now >= backoff.until && outlook.jobs().all(|(.., job)| !job.is_queued())),
                owed: 0,
            },
            None if !outlook.informed && pool.params.traits.scheduled && trying() => Allowance::default(),
            None => Allowance { free, most_jobs: usize::MAX, owed },
        }
    }
}

impl Engine {
    /// The least delay of a Sweep's pools that are being reached for the first time, or sent its files before it has
    /// any job. Slower ones wait for those.
    pub(super) fn awaited_delay(&self, sweep: &Sweep, now: Time) -> f64 {
        let reaching = |pool: &Pool| now - pool.changed < FIRST_CONTACT && self.is_connecting(pool);
        let staging = |site: &SiteId| match sweep.supplies.get(site) {
            Some(Supply::Underway(since)) => now - since < FIRST_CONTACT,
            Some(Supply::Done) | None => false,
        };
        let supplying = |pool: &Pool| sweep.shards.is_empty() && pool.sites().iter().any(&staging);
        let awaited = self.selected(sweep).filter(|(_, pool)| reaching(pool) || supplying(pool));
        awaited.map(|(_, pool)| pool.line().at(1)).fold(f64::INFINITY, f64::min)
    }

    /// Withdraws jobs until those that are ending cover what is owed. Running tasks finish.
    pub(super) fn give_way(&mut self, sharing: &Sharing, usage: &Usages, now: Time) {
        for (name, creditors) in &sharing.owed {
            let pool = &self.pools[name];
            let saturated = usage[name].overdue > 0.0 && usage[name].running_cpus > 0;
            let mut owed = creditors.values().sum::<u32>().saturating_sub(usage[name].closing_cpus);
            let open_slots = |sweep: &Sweep| -> u32 {
                sweep
                    .jobs()
                    .filter(|(shard, _, job)| shard.intent.pool == *name && job.open)
                    .map(|(shard, ..)| shard.intent.slots)
                    .sum()
            };
            let mut holders: Vec<_> = self
                .sweeps
                .iter_mut()
                .filter(|(sweep, _)| !creditors.contains_key(*sweep))
                .map(|(step, sweep)| (open_slots(sweep), sharing.rivals(name, step), sweep))
                .collect();
            holders.sort_by_key(|(held, ..)| std::cmp::Reverse(*held));
            for (mut held, rivals, sweep) in holders {
                let shape = pool.shape(&sweep.policy).unwrap_or_default();
                // Up to the rounded share a Sweep may take at any time, so it would only take that again.
                let (share, rounded) = (shared_slots(pool, shape) / rivals, shared_slots(pool, shape).div_ceil(rivals));
                let shards = sweep.shards.values_mut().filter(|shard| shard.intent.pool == *name);
                let jobs = shards.flat_map(|shard| shard.jobs.iter_mut().zip(std::iter::repeat(shard.intent.slots)));
                let mut jobs: Vec<_> = jobs.filter(|(job, _)| job.open).collect();
                jobs.sort_by_key(|(job, _)| job.began.is_some());
                for (job, slots) in jobs {
                    let had_turn = job.began.is_some_and(|began| now - began >= TURN);
                    if owed > 0 && held > share && (held > rounded || had_turn) {
                        job.withdraw();
                        // On a saturated pool a queued job frees no CPU, but it is ahead of the creditor's.
                        let freed = if saturated && job.began.is_none() { 0 } else { slots * shape.each.cpu };
                        (owed, held) = (owed.saturating_sub(freed), held - slots);
                    }
                }
            }
        }
    }
}
