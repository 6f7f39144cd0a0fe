//! Every seat that a Sweep has or could get, and the split of its unstarted tasks over them that ends soonest.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::job::Job;
use super::ledger::State;
use super::outlook::Outlook;
use super::queues::{Usages, Wait};
use super::shard::Shard;
use super::sweep::Sweep;
use super::{Engine, PoolName, SiteId, Time};
use crate::model::{Evidence, Lane, RunTimes, split};

#[derive(Clone, Copy)]
pub enum Kind<'a> {
    Started(&'a Shard, usize),
    Queued(&'a Shard, usize),
    /// A job that could be submitted now.
    New,
    /// A job that could be if another Sweep gave up what it holds beyond its share.
    Owed,
    /// A job that could be when a worker has joined.
    Coming,
}

pub struct Seat<'a> {
    /// Its place among the outlooks.
    pub pool: usize,
    pub kind: Kind<'a>,
    pub slots: u32,
    /// Its own lanes. The one that follows them, if any, is of the jobs that will succeed it.
    lanes: Range<usize>,
}

impl<'a> Seat<'a> {
    pub fn job(&self) -> Option<(&'a Shard, usize, &'a Job)> {
        let (Kind::Started(shard, number) | Kind::Queued(shard, number)) = self.kind else { return None };
        Some((shard, number, &shard.jobs[number]))
    }

    pub fn is_started(&self) -> bool {
        matches!(self.kind, Kind::Started(..))
    }
}

/// The slots that a Sweep may add on a pool.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowance {
    pub free: u32,
    pub most_jobs: usize,
    pub owed: u32,
}

pub struct Board<'a> {
    pub outlooks: Vec<Outlook<'a>>,
    pub times: RunTimes,
    pub seats: Vec<Seat<'a>>,
    lanes: Vec<Lane>,
    /// The pool of each lane.
    owners: Vec<usize>,
    shares: Vec<u64>,
    /// In how long the last task ends.
    pub finish: f64,
    /// The same of the tasks that must stay in their jobs.
    pinned_finish: f64,
}

impl Engine {
    /// With no seats yet.
    pub(super) fn board<'a>(&'a self, sweep: &'a Sweep, pools: &'a [PoolName], usage: &Usages, now: Time) -> Board<'a> {
        let (open, mut shards) = (BTreeSet::from_iter(pools), BTreeMap::<_, Vec<_>>::new());
        sweep.shards.values().for_each(|shard| shards.entry(&shard.intent.pool).or_default().push(shard));
        let others = sweep.ledger.pools.keys().filter(|name| !open.contains(name));
        let evidence = |name: &PoolName| {
            let jobs = shards.get(name).into_iter().flatten().flat_map(|shard| &shard.jobs);
            let running =
                jobs.flat_map(|job| job.running.values().map(|started| (job.seen.unwrap_or(now) - started).max(0.0)));
            Evidence { ended: sweep.ledger.pools.get(name).map(|tally| &tally.successes), running: running.collect() }
        };
        let evidence: Vec<_> = pools.iter().chain(others).map(evidence).collect();
        let times = RunTimes::new(&evidence, sweep.policy.expected.or(sweep.ledger.unsuccessful.mean()));
        let shape = |name| self.pools[name].shape(&sweep.policy).unwrap_or_default();
        let outlook = |((name, runtime), lacking): ((&'a PoolName, &f64), u64)| Outlook {
            name,
            pool: &self.pools[name],
            usage: usage[name],
            shape: shape(name),
            machines: self.machines(sweep, name, shape(name)),
            offer: None,
            runtime: *runtime,
            lacking,
            informed: times.informed,
            sweep,
            shards: shards.remove(name).unwrap_or_default(),
            rest: self.rest,
            now,
        };
        let mut outlooks: Vec<_> =
            pools.iter().zip(&times.means).zip(self.lacking(sweep, pools)).map(outlook).collect();
        (0..outlooks.len()).for_each(|place| outlooks[place].offer = self.offer(&outlooks, place, now));
        Board {
            outlooks,
            times,
            seats: Vec::new(),
            lanes: Vec::new(),
            owners: Vec::new(),
            shares: Vec::new(),
            finish: 0.0,
            pinned_finish: 0.0,
        }
    }
}

impl<'a> Board<'a> {
    /// `end` is when a successor could be submitted in its place.
    fn seat(&mut self, pool: usize, kind: Kind<'a>, slots: u32, lanes: impl IntoIterator<Item = Lane>, end: f64) {
        let first = self.lanes.len();
        self.lanes.extend(lanes);
        self.seats.push(Seat { pool, kind, slots, lanes: first..self.lanes.len() });
        self.lanes.extend(end.is_finite().then(|| self.outlooks[pool].successors(end, slots)));
        self.owners.resize(self.lanes.len(), pool);
    }

    /// A seat whose job will run at most so many tasks from then on.
    fn seat_whole(&mut self, pool: usize, kind: Kind<'a>, ready: f64, slots: u32, most: u64) {
        let lane = Lane { most, ..Lane::new(ready, slots, self.outlooks[pool].runtime) };
        let end = if most == u64::MAX || ready.is_infinite() { f64::INFINITY } else { lane.end(most) };
        self.seat(pool, kind, slots, [lane], end);
    }

    /// How much longer a task that started then will run.
    pub fn left(&self, pool: usize, job: &Job, started: Time) -> f64 {
        let (now, seen) = (self.outlooks[pool].now, job.seen.unwrap_or(self.outlooks[pool].now));
        (self.times.left(pool, (seen - started).max(0.0)) - (now - seen)).max(0.0)
    }

    /// Those at a site that cannot be reached keep what they have, and get no more.
    pub fn seat_jobs(&mut self, is_open: impl Fn(&SiteId) -> bool) {
        for pool in 0..self.outlooks.len() {
            let jobs: Vec<_> = self.outlooks[pool].jobs().filter(|(shard, ..)| is_open(&shard.intent.site)).collect();
            for (shard, number, job) in jobs {
                if job.is_queued() {
                    self.seat_queued(pool, shard, number)
                } else {
                    self.seat_started(pool, shard, number)
                }
            }
        }
    }

    fn seat_queued(&mut self, pool: usize, shard: &'a Shard, number: usize) {
        let (outlook, job, slots) = (&self.outlooks[pool], &shard.jobs[number], shard.intent.slots);
        let behind_our_own = outlook.is_saturated() && !Wait::of(outlook.pool, shard, number, outlook.now).passed;
        let ready = if behind_our_own { f64::INFINITY } else { outlook.wait_left(shard, number) };
        let most = if job.open { outlook.stint(slots) } else { job.waiting.len() as u64 };
        self.seat_whole(pool, Kind::Queued(shard, number), ready, slots, most);
    }

    fn seat_started(&mut self, pool: usize, shard: &'a Shard, number: usize) {
        let (outlook, job, slots) = (&self.outlooks[pool], &shard.jobs[number], shard.intent.slots);
        let (kind, runtime, time_left) = (Kind::Started(shard, number), outlook.runtime, outlook.time_left(shard, job));
        let busy: Vec<_> = job.running.values().map(|started| self.left(pool, job, *started)).collect();
        if let Some(began) = job.began.filter(|_| outlook.pool.params.traits.blind && job.settled.is_none()) {
            let left = (began + f64::from(job.held_count().div_ceil(slots)) * runtime - outlook.now).abs();
            self.pinned_finish = self.pinned_finish.max(left);
            return self.seat(pool, kind, slots, [], left);
        } else if !job.open && job.waiting.is_empty() {
            return self.seat(pool, kind, slots, [], busy.into_iter().fold(0.0, f64::max));
        } else if !job.open {
            return self.seat_whole(
                pool,
                kind,
                busy.iter().sum::<f64>() / f64::from(slots),
                slots,
                job.waiting.len() as u64,
            );
        }
        let idle =
            slots.checked_sub(busy.len() as u32).filter(|idle| *idle > 0).map(|idle| Lane::new(0.0, idle, runtime));
        let lanes = idle.into_iter().chain(busy.into_iter().map(|ready| Lane::new(ready, 1, runtime)));
        let within_walltime = |lane: Lane| Lane { most: lane.started_by(time_left + 1e-6), ..lane };
        self.seat(pool, kind, slots, lanes.map(within_walltime), time_left.max(0.0) + runtime);
    }

    /// A job that cannot be fed has no room but for those of its own tasks that could also go elsewhere.
    pub fn pin(&mut self, movable: &[u64]) {
        for (seat, movable) in
            self.seats.iter().zip(movable).filter(|(seat, _)| seat.job().is_some_and(|(.., job)| !job.open))
        {
            for lane in self.lanes[seat.lanes.clone()].iter_mut().filter(|lane| lane.most > *movable) {
                (lane.ready, lane.most) = (lane.end(lane.most - movable), *movable);
                self.pinned_finish = self.pinned_finish.max(if lane.ready.is_finite() { lane.ready } else { 0.0 });
            }
        }
    }

    /// `delay` is the time that it takes to get tasks back for them, and `room` what `maxParallel` leaves.
    pub fn seat_new(&mut self, allowances: &[Allowance], delay: f64, room: Option<u32>, tasks: u64) {
        let (mut new, costly) = (Vec::new(), self.outlooks.iter().any(|outlook| !outlook.feeds()));
        for (pool, (outlook, allowance)) in self.outlooks.iter().zip(allowances).enumerate() {
            let jobs = (outlook.shape.jobs.saturating_sub(outlook.usage.jobs) as usize).min(allowance.most_jobs);
            let each = outlook.slots_per_job();
            let sizes = |slots: u32| {
                (0..slots).step_by(each as usize).map(move |before| each.min(slots - before)).take(tasks as usize)
            };
            let mut allowed = allowance.free;
            let mut allot = |free: u32| {
                let given = free.min(allowed);
                allowed -= given;
                given
            };
            let spaces = match &outlook.machines {
                Some(machines) => machines.iter().map(|berth| allot(berth.free)).collect(),
                None => vec![allowance.free],
            };
            let free = spaces.into_iter().flat_map(sizes).take(jobs).map(|slots| (Kind::New, slots, 0.0));
            let owed = sizes(allowance.owed).map(|slots| (Kind::Owed, slots, outlook.lead()));
            // Where taking tasks back costs a job its place, a new job must not look better than it will once it is queued.
            let least = if costly { outlook.least_wait() } else { 0.0 };
            let lane = |(behind, (kind, slots, more))| {
                (pool, kind, Lane::new(outlook.wait(behind).max(least) + delay + more, slots, outlook.runtime))
            };
            let mut unallotted = outlook.shape.free(&outlook.usage).saturating_sub(outlook.free());
            let coming = outlook.offer.iter().flat_map(|offer| &offer.joins).flat_map(|joins| {
                let slots = outlook.worker_slots().min(unallotted);
                unallotted -= slots;
                sizes(slots).map(|slots| (Kind::Coming, slots, *joins))
            });
            new.extend((0..).zip(free.chain(owed).chain(coming.take(jobs))).map(lane));
        }
        if let Some(mut room) = room {
            let rounds = tasks.div_ceil(room.max(1).into());
            new.sort_by(|(.., a), (.., b)| {
                a.end(rounds * u64::from(a.slots)).total_cmp(&b.end(rounds * u64::from(b.slots)))
            });
            new.retain_mut(|(.., lane)| {
                lane.slots = lane.slots.min(room);
                room -= lane.slots;
                lane.slots > 0
            });
        }
        let mut had = vec![0; self.outlooks.len()];
        self.seats.iter().for_each(|seat| had[seat.pool] += seat.slots);
        for (pool, kind, Lane { ready, slots, .. }) in new {
            let outlook = &self.outlooks[pool];
            // Beyond the width that it last showed, a pool is asked for spare jobs only.
            let spare = outlook.feeds()
                && room.is_none()
                && matches!(kind, Kind::New)
                && outlook.width().is_some_and(|width| had[pool] >= width);
            had[pool] += slots;
            self.seat_whole(pool, kind, if spare { f64::INFINITY } else { ready }, slots, outlook.stint(slots));
        }
    }

    pub fn split(&mut self, tasks: u64) {
        let best = split(&self.lanes, tasks);
        (self.finish, self.shares) = (best.finish, best.shares);
    }

    pub fn lanes_of(&self, seat: &Seat<'_>) -> &[Lane] {
        &self.lanes[seat.lanes.clone()]
    }

    pub fn share(&self, seat: &Seat<'_>) -> u64 {
        self.shares[seat.lanes.clone()].iter().sum()
    }

    /// The part of its share that it would start by then.
    pub fn share_by(&self, seat: &Seat<'_>, time: f64) -> u64 {
        seat.lanes.clone().map(|lane| self.shares[lane].min(self.lanes[lane].started_by(time))).sum()
    }

    /// When it could start its next task.
    pub fn ready(&self, seat: &Seat<'_>) -> f64 {
        self.lanes_of(seat).iter().map(|lane| lane.ready).fold(f64::INFINITY, f64::min)
    }

    /// The lanes that have a share, each with its pool and its share.
    pub fn used(&self) -> impl Iterator<Item = (usize, &Lane, u64)> {
        let all = self.owners.iter().zip(&self.lanes).zip(&self.shares);
        all.filter(|(_, share)| **share > 0).map(|((pool, lane), share)| (*pool, lane, *share))
    }

    /// The finish if no queue moves that is overdue and has started nothing, with the number and the mean run time of
    /// the tasks of the last round.
    pub fn credible_finish(&self) -> (f64, u64, f64) {
        let moving =
            |pool: usize| self.outlooks[pool].usage.overdue == 0.0 || self.outlooks[pool].usage.running_cpus > 0;
        let mut lanes: Vec<_> = self.used().map(|(_, lane, share)| (*lane, share)).collect();
        let mut finish = self.finish;
        if self.used().any(|(pool, ..)| !moving(pool)) && self.used().any(|(pool, ..)| moving(pool)) {
            let credible: Vec<_> =
                self.lanes.iter().zip(&self.owners).filter(|(_, pool)| moving(**pool)).map(|(lane, _)| *lane).collect();
            let best = split(&credible, self.shares.iter().sum());
            (finish, lanes) = (best.finish, credible.into_iter().zip(best.shares).collect());
        }
        let last = lanes.iter().filter(|(lane, share)| lane.end(*share) > finish - lane.runtime);
        let last = last.map(|(lane, share)| ((*share).min(lane.slots.into()), lane.runtime));
        let (count, time) =
            last.fold((0, 0.0), |(count, time), (tasks, runtime)| (count + tasks, time + tasks as f64 * runtime));
        // A pack of a given size is not split, however many CPUs are free.
        let pack = |(pool, lane, _): (usize, &Lane, u64)| {
            let sweep = self.outlooks[pool].sweep;
            lane.end(sweep.policy.tasks_per_job.map_or(0, u64::from).min(sweep.ledger.count(State::Pending)))
        };
        let whole = self.used().map(pack).min_by(f64::total_cmp).unwrap_or(0.0);
        (finish.max(whole).max(self.pinned_finish), count, time / count.max(1) as f64)
    }

    /// In how long the last task starts.
    pub fn last_start(&self) -> f64 {
        self.used().map(|(_, lane, share)| lane.end(share) - lane.runtime).fold(0.0, f64::max)
    }
}
