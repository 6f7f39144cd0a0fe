//! The cycle that decides, for each Sweep, which jobs it gets and which tasks go to which.

use std::collections::BTreeMap;

use super::board::{Allowance, Board, Kind};
use super::feeding::Feeding;
use super::fleet;
use super::forecast::Forecast;
use super::ledger::State;
use super::outlook::Outlook;
use super::packing::fill;
use super::provision::{Array, provision};
use super::queues::Usages;
use super::sharing::Sharing;
use super::sweep::Sweep;
use super::{Engine, PoolName, ShardName, SweepName, Time};

/// Tasks that suit the same seats.
struct Demand {
    pools: Vec<PoolName>,
    new_jobs_only: bool,
    pending: u64,
    /// It is the Sweep's main demand, and so takes in the tasks that wait in its jobs.
    main: bool,
}

pub type JobRef = (ShardName, usize);

#[derive(Default)]
pub struct Moves {
    /// Each with how many tasks.
    pub feeds: Vec<(JobRef, u64)>,
    pub recalls: Vec<(JobRef, u64)>,
    pub withdrawals: Vec<JobRef>,
    pub arrays: Vec<Array>,
    /// The run time that each pool was planned with, if it is known.
    pub runtimes: BTreeMap<PoolName, f64>,
    /// The CPUs of its share that it wants, and that others hold.
    owed: BTreeMap<PoolName, u32>,
    /// What it wants of each pool with workers.
    demands: Vec<(PoolName, fleet::Demand)>,
    forecast: Option<Forecast>,
}

impl Engine {
    /// Returns the CPUs in our running jobs.
    pub(super) fn place(&mut self, now: Time) -> u32 {
        // 1. Jobs that are still waiting say what the queues are doing.
        let mut usage = self.usage(now);
        self.watch_queues(&usage, now);
        self.fleets.values_mut().for_each(|fleet| fleet.demand = fleet::Demand::default());

        // 2. The Sweep that holds least goes first, and of equals the one that has waited longest.
        let busy =
            self.sweeps.iter().filter(|(_, sweep)| sweep.wants_work() || (sweep.active() && !sweep.shards.is_empty()));
        let mut queue: Vec<_> = busy.map(|(name, sweep)| (sweep.parallel(), sweep.last_launch, name.clone())).collect();
        queue.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        let queue: Vec<_> = queue.into_iter().map(|(.., name)| (self.open_pools(&self.sweeps[&name]), name)).collect();

        // 3. Each may take an equal share of a pool. 4. Then whatever the others did not want.
        let hungry = queue.iter().filter(|(_, name)| self.sweeps[name].unstarted() > 0);
        let mut fair = Sharing::among(hungry.flat_map(|(open, name)| open.iter().map(move |pool| (pool, name))));
        for pass in 0..=u8::from(fair.is_contested()) {
            let sharing = if pass == 0 { fair.clone() } else { fair.leftovers() };
            for (open, name) in &queue {
                for demand in self.demands(&self.sweeps[name], open, now) {
                    let moves = self.plan(name, &demand, &usage, &sharing, now);
                    moves.owed.iter().for_each(|(pool, cpus)| fair.owe(pool, name, *cpus));
                    for (pool, demand) in moves.demands.iter().filter(|_| pass == 0) {
                        self.fleets.entry(pool.clone()).and_modify(|fleet| fleet.demand += *demand);
                    }
                    self.make(name, moves, open, &mut usage, now);
                }
            }
        }

        // 5. A Sweep that holds more than its share gives way to one that is owed. 6. Late tasks get a second copy.
        self.give_way(&fair, &usage, now);
        queue.iter().for_each(|(open, name)| self.copy_stragglers(name, open, &mut usage, now));
        usage.values().map(|usage| usage.running_cpus).sum()
    }

    /// Tasks with setbacks ride along with fresh ones. They are planned apart only when no fresh one is left.
    fn demands(&self, sweep: &Sweep, open: &[PoolName], now: Time) -> Vec<Demand> {
        let mut groups = BTreeMap::<_, u64>::new();
        if let Some(plan) = sweep.plan.as_ref().filter(|_| sweep.ledger.fresh.is_empty()) {
            for task in sweep.ledger.again.iter().map(|index| plan.tasks.key(index)) {
                *groups.entry((self.suited(sweep, task, open, now), sweep.needs_new_job(task))).or_default() += 1;
            }
        }
        groups.remove(&(open.to_vec(), false));
        let pending = sweep.ledger.count(State::Pending) - groups.values().sum::<u64>();
        let apart = groups.into_iter().map(|((pools, new_jobs_only), pending)| Demand {
            pools,
            new_jobs_only,
            pending,
            main: false,
        });
        apart.chain([Demand { pools: open.to_vec(), new_jobs_only: false, pending, main: true }]).collect()
    }

    fn plan(&self, name: &SweepName, demand: &Demand, usage: &Usages, sharing: &Sharing, now: Time) -> Moves {
        let sweep = &self.sweeps[name];
        let mut board = self.board(sweep, &demand.pools, usage, now);
        if !demand.new_jobs_only {
            board.seat_jobs(|site| self.is_open(site));
        }
        let seats = || board.seats.iter().filter(|_| demand.main);
        let recalled: u64 = seats().filter_map(|seat| seat.job()).map(|(.., job)| job.recalled.len() as u64).sum();
        let movable = |seat| if demand.main { self.movable(&board, seat, &demand.pools) } else { 0 };
        let movable: Vec<_> = board.seats.iter().map(movable).collect();
        let tasks = demand.pending + recalled + movable.iter().sum::<u64>();
        board.pin(&movable);
        let awaited = self.awaited_delay(sweep, now);
        let allowance = |outlook: &Outlook<'_>| {
            if awaited < outlook.pool.line().at(1) {
                Allowance::default()
            } else {
                sharing.allowance(name, outlook, &board)
            }
        };
        let allowances: Vec<_> = board.outlooks.iter().map(allowance).collect();
        let delay =
            board.outlooks.iter().filter(|_| demand.pending == 0).map(|outlook| outlook.lead()).fold(0.0, f64::max);
        let room = self.room(name);
        board.seat_new(&allowances, delay, room, tasks);
        board.split(tasks);

        // What a running job is about to need comes first, then new jobs' packs, then what running jobs will need later.
        let (mut moves, mut pending) = (Moves::default(), demand.pending);
        let mut feeding = Feeding::urgent(&board, demand.main, &mut pending);
        let unserved = provision(&board, tasks, &mut pending, &mut moves);
        feeding.top_up(&board, &mut pending);
        if demand.main {
            let short: Vec<_> = feeding.unserved().chain(unserved).collect();
            self.take_back(&board, &short, recalled, &mut moves);
            self.let_go(&board, room, &mut moves);
            moves.forecast = Some(sweep.forecast.revised(&board, now));
        }
        feeding.record(&board, &mut moves);
        record_owed(&board, &mut moves);
        let known = board.outlooks.iter().filter(|outlook| outlook.informed);
        moves.runtimes = known.map(|outlook| (outlook.name.clone(), outlook.runtime)).collect();
        let tempered = |(pool, wanted): (PoolName, super::fleet::Demand)| {
            let trial = self.pools[&pool].backoffs.get(name).zip(self.pools[&pool].scaling());
            (pool, trial.map_or(wanted, |(backoff, scaling)| wanted.on_trial(backoff, scaling.rule.idle_timeout, now)))
        };
        moves.demands = board.demands().map(tempered).collect();
        moves
    }

    fn make(&mut self, name: &SweepName, mut moves: Moves, open: &[PoolName], usage: &mut Usages, now: Time) {
        self.feed(name, &moves, open, now);
        for array in &moves.arrays {
            let (sweep, blind) = (&self.sweeps[name], self.pools[&array.pool].params.traits.blind);
            let packs = fill(sweep, &array.packs, blind, self.pick(sweep, &array.pool, &moves, open, now));
            self.launch(name, array, packs, usage, now);
        }
        let Some(sweep) = self.sweeps.get_mut(name) else { return };
        for ((shard, job), count) in moves.recalls {
            let Some(job) = sweep.shards.get_mut(&shard).map(|shard| &mut shard.jobs[job]) else { continue };
            sweep.reshuffled += u32::from(job.is_queued() && !job.open);
            job.recall(count as usize);
        }
        for (shard, job) in moves.withdrawals {
            sweep.shards.entry(shard).and_modify(|shard| shard.jobs[job].withdraw());
        }
        sweep.forecast = moves.forecast.take().unwrap_or_else(|| std::mem::take(&mut sweep.forecast));
    }
}

fn record_owed(board: &Board<'_>, moves: &mut Moves) {
    for seat in board.seats.iter().filter(|seat| matches!(seat.kind, Kind::Owed) && board.share(seat) > 0) {
        *moves.owed.entry(board.outlooks[seat.pool].name.clone()).or_default() +=
            seat.slots * board.outlooks[seat.pool].shape.each.cpu;
    }
}
