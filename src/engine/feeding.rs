//! Sends more tasks to running jobs, so that a job keeps its CPUs for as long as they are of use.
//!
//! A job is kept supplied for some time ahead, which shrinks as the end nears: the last tasks go to whichever CPU
//! is about to come free.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::board::{Board, Seat};
use super::outlook::MOST_TASKS_PER_PACK;
use super::placement::Moves;
use super::take_back::Shortfall;
use super::{Action, Engine, Feed, Intent, PoolName, ShardName, SweepName, Time};
use crate::wire::inbox::Letter;

/// The furthest ahead that a job is supplied, and so about how long it goes on without us.
const HORIZON: f64 = 120.0;

struct Meal {
    seat: usize,
    tasks: u64,
    /// What it is about to need, and did not get.
    short: Shortfall,
}

pub struct Feeding {
    meals: Vec<Meal>,
    /// The tasks that wait in jobs are part of the split.
    counts_waiting: bool,
}

fn waiting(seat: &Seat<'_>) -> u64 {
    seat.job().map_or(0, |(.., job)| job.waiting.len() as u64)
}

impl Feeding {
    /// Gives each running job what it would start before we could act again.
    pub fn urgent(board: &Board<'_>, counts_waiting: bool, pending: &mut u64) -> Self {
        let fed = |seat: &Seat<'_>| seat.is_started() && seat.job().is_some_and(|(.., job)| job.open);
        let mut seats: Vec<_> = board.seats.iter().enumerate().filter(|(_, seat)| fed(seat)).collect();
        let end = |seat: &Seat<'_>| board.ready(seat) + board.outlooks[seat.pool].runtime;
        seats.sort_by(|(_, a), (_, b)| end(a).total_cmp(&end(b)));
        let meal = |(place, seat): (usize, &Seat<'_>)| {
            let needed = board.share_by(seat, board.outlooks[seat.pool].lead()).min(MOST_TASKS_PER_PACK);
            let needed = needed.saturating_sub(if counts_waiting { waiting(seat) } else { 0 });
            let tasks = needed.min(*pending);
            *pending -= tasks;
            Meal { seat: place, tasks, short: Shortfall { tasks: needed - tasks, end: end(seat) } }
        };
        Self { meals: seats.into_iter().map(meal).collect(), counts_waiting }
    }

    /// When one job of a shard is down to half of its supply, all are filled up, since one feed serves them all.
    pub fn top_up(&mut self, board: &Board<'_>, pending: &mut u64) {
        // A retry waits behind the supply, so that grows only with the successes: a Sweep that fails is stopped early.
        let slots: u32 = self.meals.iter().map(|meal| board.seats[meal.seat].slots).sum();
        let proven = board
            .outlooks
            .first()
            .map_or(0.0, |outlook| outlook.sweep.ledger.successes.total / f64::from(slots.max(1)));
        let ahead = (board.last_start() / 2.0).min(HORIZON).min(proven);
        let lack = |meal: &Meal, part: f64| {
            let (seat, outlook) = (&board.seats[meal.seat], &board.outlooks[board.seats[meal.seat].pool]);
            let supply = board.share_by(seat, ahead * part).min((MOST_TASKS_PER_PACK as f64 * part) as u64);
            if outlook.informed && self.counts_waiting { supply.saturating_sub(waiting(seat) + meal.tasks) } else { 0 }
        };
        let shard = |meal: &Meal| board.seats[meal.seat].job().map(|(shard, ..)| &shard.intent.shard);
        let low: BTreeSet<_> =
            self.meals.iter().filter(|meal| meal.tasks > 0 || lack(meal, 0.5) > 0).map(shard).collect();
        for meal in self.meals.iter_mut().filter(|meal| low.contains(&shard(meal))) {
            let more = lack(meal, 1.0).min(*pending);
            (meal.tasks, *pending) = (meal.tasks + more, *pending - more);
        }
    }

    pub fn unserved(&self) -> impl Iterator<Item = Shortfall> {
        self.meals.iter().map(|meal| meal.short)
    }

    /// A shard takes one feed at a time, so that they are stored in order.
    pub fn record(self, board: &Board<'_>, moves: &mut Moves) {
        for meal in self.meals.into_iter().filter(|meal| meal.tasks > 0) {
            let job = board.seats[meal.seat].job().filter(|(shard, ..)| shard.feeding.is_empty());
            moves.feeds.extend(job.map(|(shard, number, _)| ((shard.intent.shard.clone(), number), meal.tasks)));
        }
    }
}

impl Engine {
    pub(super) fn feed(&mut self, name: &SweepName, moves: &Moves, open: &[PoolName], now: Time) {
        let mut packs = BTreeMap::<&ShardName, Vec<_>>::new();
        for ((shard_name, number), count) in &moves.feeds {
            let sweep = &self.sweeps[name];
            let picked = self.pick(sweep, &sweep.shards[shard_name].intent.pool, moves, open, now);
            let attempts: Vec<_> =
                picked.filter(|attempt| !sweep.needs_new_job(attempt.task)).take(*count as usize).collect();
            let Some(sweep) = self.sweeps.get_mut(name).filter(|_| !attempts.is_empty()) else { continue };
            let (Some(shard), Some(plan)) = (sweep.shards.get_mut(shard_name), &sweep.plan) else { continue };
            let places = shard.jobs[*number].give(&attempts, now);
            for (place, attempt) in places.clone().zip(&attempts) {
                sweep.ledger.hold(*attempt, &shard.intent.pool);
                shard.feeding.push((*number, Letter::Task { place, task: attempt.packed(plan) }));
            }
            packs.entry(shard_name).or_default().push((*number as u32, places.start, attempts));
        }
        for (shard, packs) in packs {
            let Some(shard) = self.sweeps.get_mut(name).and_then(|sweep| sweep.shards.get_mut(shard)) else { continue };
            self.actions.push(Action::Feed {
                intent: Arc::clone(&shard.intent),
                feed: Feed { number: shard.feeds, at: now, packs },
            });
            shard.feeds += 1;
        }
    }

    /// Only a feed that is in the store is sent, so a restart knows of every task that a job may have.
    pub(super) fn fed(&mut self, intent: &Intent) {
        if let Some(shard) = self.shard_mut(intent) {
            std::mem::take(&mut shard.feeding)
                .into_iter()
                .for_each(|(job, letter)| shard.jobs[job].outbox.push(letter));
        }
    }
}
