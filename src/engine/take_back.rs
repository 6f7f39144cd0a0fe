//! Takes unstarted tasks back from jobs that would end them late, and lets go of jobs that are of no more use.

use super::board::{Board, Kind, Seat};
use super::outlook::Outlook;
use super::placement::{JobRef, Moves};
use super::queues::Wait;
use super::shard::Stage;
use super::{Engine, PoolName};
use crate::api::Objective;
use crate::model::split;
use crate::space::TaskKey;

/// A new job costs the site more than a letter does, so a job that is not fed must be later by this share of the time.
const LATE: f64 = 0.2;
/// A pool is slow beside one whose tasks are so many times quicker.
const SLOWER: f64 = 1.5;
/// An idle job that has no share is kept for so long, in case the plan changes.
const IDLE: f64 = 20.0;
/// Two Sweeps can each keep seeing room in what the other has just given up, and so never let a job start.
const MOST_RESHUFFLED: u32 = 32;

/// Tasks that a seat could take now and that are not pending, and when it would end the first.
#[derive(Debug, Clone, Copy)]
pub struct Shortfall {
    pub tasks: u64,
    pub end: f64,
}

struct Holder {
    job: JobRef,
    /// Its waiting tasks beyond its share, and how many would come back with them.
    excess: u64,
    whole: Option<u64>,
    /// When it would end its last, less what moving a task costs.
    end: f64,
}

impl Engine {
    /// How many of a job's waiting tasks could be taken back to run in another.
    pub(super) fn movable(&self, board: &Board<'_>, seat: &Seat<'_>, pools: &[PoolName]) -> u64 {
        let (outlook, Some((shard, number, job))) = (&board.outlooks[seat.pool], seat.job()) else { return 0 };
        let (sweep, held) = (outlook.sweep, job.waiting.len() as u64);
        let stuck = job.is_queued() && Wait::of(outlook.pool, shard, number, outlook.now).overdue;
        // Packs that the user or the paper's rule has sized would only be made again, unless their pool has let them down.
        let sized = sweep.policy.tasks_per_job.is_some() || sweep.policy.objective == Objective::MeanOverhead;
        let better = |other: &Outlook<'_>| {
            other.name != outlook.name
                && other.usage.overdue == 0.0
                && (stuck || SLOWER * other.runtime < outlook.runtime)
        };
        let out_of_reach = outlook.pool.params.traits.blind && job.began.is_some();
        if out_of_reach || (sized && !board.outlooks.iter().any(better)) {
            return 0;
        } else if !sweep.ledger.fresh.is_empty() || !(sweep.policy.duplicates || sweep.ledger.has_setbacks()) {
            return held;
        }
        // A task that suits only this job would come straight back. One that merely prefers it leaves if it is stuck.
        let suits_another = |task| {
            let suited = self.suited(sweep, task, pools, outlook.now);
            (suited.len() == pools.len() && !sweep.needs_new_job(task))
                || (stuck && suited.iter().any(|pool| pool != outlook.name))
        };
        let can_leave = |task: &TaskKey| {
            sweep.ledger.copies(*task) == 1 && (!sweep.ledger.is_troubled(*task) || suits_another(*task))
        };
        let last = job.waiting.iter().rev().map(|place| job.attempt(*place).task).take_while(can_leave).count() as u64;
        if job.is_queued() && last < held { 0 } else { last }
    }

    fn holder(&self, board: &Board<'_>, seat: &Seat<'_>, pools: &[PoolName]) -> Option<Holder> {
        let (outlook, (shard, number, job)) = (&board.outlooks[seat.pool], seat.job()?);
        let (held, share) = (job.waiting.len() as u64, board.share(seat));
        let excess = self
            .movable(board, seat, pools)
            .checked_sub(share)
            .filter(|excess| *excess > 0 && shard.stage == Stage::Watched)?;
        let costs_the_job = job.is_queued() && !job.open;
        let restless =
            outlook.sweep.reshuffled >= MOST_RESHUFFLED && !Wait::of(outlook.pool, shard, number, outlook.now).overdue;
        let allowed = !costs_the_job || (share * 2 <= held && !restless);
        let own = split(board.lanes_of(seat), held);
        let end = if own.shares.iter().sum::<u64>() < held { f64::INFINITY } else { own.finish };
        // A queued job's tasks are ours as soon as we win its claim. A running job has to answer first.
        let answer = if job.is_queued() { 0.0 } else { outlook.pool.reaction() };
        let cost = 1.0 + answer + if shard.intent.linger > 0.0 { 0.0 } else { LATE * board.finish };
        let holder = Holder {
            job: (shard.intent.shard.clone(), number),
            excess,
            whole: job.is_queued().then_some(held),
            end: end - cost,
        };
        allowed.then_some(holder)
    }

    /// `coming` is the tasks that have been asked back already.
    pub(super) fn take_back(&self, board: &Board<'_>, short: &[Shortfall], coming: u64, moves: &mut Moves) {
        let mut short: Vec<_> = short.iter().filter(|short| short.tasks > 0).collect();
        let wanted: u64 = short.iter().map(|short| short.tasks).sum();
        if wanted <= coming {
            return;
        }
        short.sort_by(|a, b| a.end.total_cmp(&b.end));
        let pools: Vec<_> = board.outlooks.iter().map(|outlook| outlook.name.clone()).collect();
        let mut holders: Vec<_> = board.seats.iter().filter_map(|seat| self.holder(board, seat, &pools)).collect();
        holders.sort_by(|a, b| b.end.total_cmp(&a.end));
        // The latest holder gives to the earliest seat that is short.
        let mut takers = short
            .iter()
            .flat_map(|short| std::iter::repeat_n(short.end, short.tasks as usize))
            .skip(coming as usize)
            .peekable();
        let last_start = board.last_start();
        for holder in holders {
            if takers.peek().is_none_or(|end| holder.end <= end.max(last_start)) {
                break;
            }
            let count = holder.whole.unwrap_or(holder.excess);
            takers.nth(count as usize - 1);
            moves.recalls.push((holder.job, count));
        }
    }

    /// `room` is what `maxParallel` leaves.
    pub(super) fn let_go(&self, board: &Board<'_>, room: Option<u32>, moves: &mut Moves) {
        // With no room, a job on a slow or stuck pool keeps the Sweep from a better one.
        let moving = board
            .outlooks
            .iter()
            .filter(|other| room == Some(0) && other.usage.overdue == 0.0 && other.pool.trouble.is_none());
        let free: Vec<_> = moving.filter(|other| other.free() > 0).collect();
        for seat in &board.seats {
            let (outlook, Some((shard, number, job))) = (&board.outlooks[seat.pool], seat.job()) else { continue };
            let spent = || job.waiting.is_empty() && outlook.time_left(shard, job) < 0.0;
            let idle = || {
                job.held_count() == 0 && board.share(seat) == 0 && outlook.now - job.active > IDLE.max(outlook.lead())
            };
            let let_go = match seat.kind {
                Kind::Started(..) if job.open => {
                    let outdone = |other: &&Outlook<'_>| {
                        SLOWER * other.runtime < outlook.runtime && 2.0 * other.wait(0) < board.finish
                    };
                    spent() || idle() || (outlook.informed && free.iter().any(outdone))
                }
                Kind::Queued(..) if !job.is_withdrawn() => {
                    let wait = Wait::of(outlook.pool, shard, number, outlook.now);
                    wait.overdue && free.iter().any(|other| other.name != outlook.name && other.wait(0) < wait.waited)
                }
                _ => false,
            };
            moves.withdrawals.extend(let_go.then(|| (shard.intent.shard.clone(), number)));
        }
    }
}
