//! Where a Sweep allows it, gives a late task a second copy, and ends the copy that loses.

use super::board::Board;
use super::ledger::State;
use super::packing::attempt;
use super::provision::Array;
use super::queues::Usages;
use super::site::Link;
use super::sweep::Sweep;
use super::{Attempt, Engine, PoolName, SweepName, Time};
use crate::space::TaskKey;

/// A task is late once it has run for so many times the usual.
const LATE: f64 = 1.5;
/// It is copied if it is expected to need this share of the copy's time, since an overrun is often far longer.
const WORTH: f64 = 0.5;
const MOST_COPIES_AT_ONCE: usize = 32;

fn end_losers(sweep: &mut Sweep) {
    for job in sweep.shards.values_mut().flat_map(|shard| &mut shard.jobs).filter(|job| job.seen.is_some()) {
        let lost = |place: &u32| sweep.ledger.has_succeeded(job.attempt(*place).task);
        let running: Vec<_> = job.running.keys().copied().filter(lost).collect();
        if job.waiting.iter().any(lost) {
            job.withdraw();
        }
        running.into_iter().for_each(|place| job.kill(place));
    }
}

impl Engine {
    /// Each late task, with how much longer it is expected to take.
    fn stragglers(&self, sweep: &Sweep, board: &Board<'_>, now: Time) -> Vec<(TaskKey, f64)> {
        let usual = board.outlooks.iter().map(|outlook| outlook.runtime).fold(f64::INFINITY, f64::min);
        let mut late = Vec::new();
        for (shard, _, job) in sweep.jobs() {
            let pool = board.outlooks.iter().position(|outlook| *outlook.name == shard.intent.pool);
            let cut_off = self.sites.get(&shard.intent.site).is_some_and(|site| site.link != Link::Open);
            let silence = now - job.seen.unwrap_or(shard.intent.at);
            let left = |place| match (pool, job.running.get(&place)) {
                _ if cut_off => Some(silence),
                (Some(pool), Some(started)) if now - started > LATE * usual => Some(board.left(pool, job, *started)),
                _ => None,
            };
            // An input that was there for the first copy may since have to be made again.
            let single = |task| {
                sweep.ledger.copies(task) == 1
                    && sweep.inputs(task).are_all_there()
                    && matches!(sweep.ledger.state(task), Some(State::Running | State::Queued))
            };
            let held = job.held().filter_map(|place| Some((job.attempt(place).task, left(place)?)));
            late.extend(held.filter(|(task, ..)| single(*task)));
        }
        late.sort_by(|a, b| b.1.total_cmp(&a.1));
        late
    }

    /// The pool where a copy would end soonest, and the late tasks that it has room for.
    fn copies(
        &self,
        name: &SweepName,
        open: &[PoolName],
        usage: &Usages,
        now: Time,
    ) -> Option<(Array, Vec<Vec<Attempt>>)> {
        let sweep = &self.sweeps[name];
        let board = self.board(sweep, open, usage, now);
        let parallel = self.room(name).unwrap_or(u32::MAX);
        let offers = board.outlooks.iter().filter(|outlook| {
            outlook.informed && !outlook.usage.launching && !outlook.pool.backoffs.contains_key(name)
        });
        let offers = offers.map(|outlook| {
            let room = outlook.free().min(outlook.shape.jobs.saturating_sub(outlook.usage.jobs)).min(parallel);
            let room = outlook.pool.facts.values().filter_map(|facts| facts.largest_array).fold(room, u32::min);
            (outlook, room as usize, outlook.wait(0) + outlook.runtime)
        });
        let (outlook, room, end) = offers.filter(|(_, room, _)| *room > 0).min_by(|a, b| a.2.total_cmp(&b.2))?;
        let late = self.stragglers(sweep, &board, now).into_iter().filter(|(.., left)| *left > WORTH * end);
        let packs =
            late.take(room.min(MOST_COPIES_AT_ONCE)).map(|(task, ..)| vec![attempt(sweep, task, outlook.runtime)]);
        let array = Array {
            pool: outlook.name.clone(),
            slots: 1,
            packs: Vec::new(),
            fed: false,
            work: Some(outlook.runtime),
            more: 0,
        };
        Some((array, packs.collect()))
    }

    pub(super) fn copy_stragglers(&mut self, name: &SweepName, open: &[PoolName], usage: &mut Usages, now: Time) {
        let Some(sweep) = self.sweeps.get_mut(name).filter(|sweep| sweep.policy.duplicates) else { return };
        end_losers(sweep);
        if !sweep.wants_work()
            && let Some((array, packs)) = self.copies(name, open, usage, now)
        {
            self.launch(name, &array, packs, usage, now);
        }
    }
}
