//! Draws a scenario from a seed: the pools, the work, the fault rates, and the events with their times.

use fastrand::Rng;

use super::objects::{POOL_KINDS, Pool, PoolKind, PoolSettings, SweepSettings};
use super::world::Safeguard;
use crate::model::Line;
use crate::sim::cluster::{IncidentPeriod, OtherUsers, PoolBehaviour};
use crate::sim::world::{Seconds, Trouble, Vms, Within};

/// For how many seconds events and random faults occur. After that, outages run their course, and preemptions and
/// failed boots go on.
const FAULT_PERIOD: f64 = 200.0;

/// How likely each random fault is, from 0 to 1.
#[derive(Debug, Clone, Copy, Default)]
pub struct FaultRates {
    /// The chance that the leader crashes at a step of a call. It is four times as high for a write to the store.
    pub crashes: f64,
    /// The share of calls that are not sent or not answered. It is also the share of submissions that are refused.
    pub lost_calls: f64,
    /// The share of requests, and of answers, that take seconds to arrive.
    pub slow_calls: f64,
    /// The share of reads of a journal that a network filesystem answers from its cache, where it can.
    pub stale_reads: f64,
    /// The share of new objects in the store that are written only in part.
    pub torn_writes: f64,
    /// The share of crashes in which the leader only loses its Lease, and keeps running beside the next leader.
    pub lingering_leaders: f64,
    /// The share of leaders whose clock is wrong.
    pub clock_jumps: f64,
}

/// Something that a user does, a fault, or a check. Sweeps and pools are given by their numbers.
#[derive(Debug, Clone, Copy)]
pub enum Event {
    ApplySweep(usize, SweepSettings),
    DeleteSweep(usize),
    ApplyPool(usize, PoolSettings),
    DeletePool(usize),
    /// The pool's sites do not answer for this many seconds.
    SiteOutage(usize, f64),
    /// The pool's scheduler lists no job for this many seconds.
    SchedulerSilent(usize, f64),
    /// Queries of the pool's scheduler fail for this many seconds.
    SchedulerDown(usize, f64),
    /// From now on, the pool's scheduler takes only so many of our jobs at a time.
    LimitJobs(usize, usize),
    /// All of our jobs on the pool are killed.
    KillJobs(usize),
    /// One of the pool's VMs is taken away.
    KillWorker(usize),
    /// The frontends' clocks are set this many seconds ahead of the nodes'.
    SkewSiteClock(f64),
    /// The store fails every call for this many seconds.
    StoreOutage(f64),
    /// The store has no space for this many seconds.
    StoreFull(f64),
    /// A write of the last intent, which was long on its way, lands once more.
    LateIntent,
    /// The pool's `setup` becomes the one with this number.
    EditSetup(usize, u8),
    /// Sets whether the Sweep has `reuse: AnySetup`.
    EditReuse(usize, bool),
    /// The output of a stored success is removed for good, or else has a byte changed.
    LoseOutput {
        remove: bool,
    },
    /// A task changes a large file that is shared by all tasks that are running on the pool.
    SpoilSharedFile(usize),
    /// One object of a Sweep is cut short in the store.
    CorruptObject,
    /// A user restores or removes every damaged object.
    RepairStore,
    CrashLeader,
    /// From this event on, the checker allows only the limits that were applied last.
    EnforceLatestLimits,
    /// Checks that every Sweep has ended, and that none has a damaged object.
    ExpectAllEnded,
}

/// Everything that decides a trial. Times are in seconds.
pub struct FaultScenario {
    /// Seeds all that is drawn while the scenario runs, such as which calls are lost.
    pub seed: u64,
    pub pools: Vec<Pool>,
    /// The run times of tasks. They are reused if there are more tasks than times.
    pub times: Vec<f64>,
    /// The share of attempts that fail.
    pub failures: f64,
    /// When pools are slow, each with the pool's number.
    pub slowdowns: Vec<(usize, IncidentPeriod)>,
    /// Whether runners measure their pace.
    pub is_cpu_bound: bool,
    pub fault_rates: FaultRates,
    /// The events, each with its time, in the order in which they happen.
    pub events: Vec<(f64, Event)>,
    /// When the fault rates drop to zero, unless there is a later event.
    pub faults_end_at: f64,
    /// The step of a call at which the leader is made to crash.
    pub crash_at_step: Option<u64>,
    pub disabled: Option<Safeguard>,
    /// Whether every step is printed.
    pub verbose: bool,
}

/// Draws how severe a fault is, up to `most`. Each fault is in only two scenarios out of five, so that the other
/// faults have room to do their harm.
fn sometimes(random: &mut Rng, most: f64) -> f64 {
    if random.u8(..5) < 2 { most * random.f64() } else { 0.0 }
}

/// `severity` draws how severe each of the pool's faults is, given the most that it may be.
fn draw_pool(kind: PoolKind, random: &mut Rng, severity: fn(&mut Rng, f64) -> f64) -> Pool {
    let queues = matches!(kind, PoolKind::Slurm | PoolKind::Condor);
    let behaviour = PoolBehaviour {
        cpus: if queues { random.u32(4..10) } else { 1000 },
        line: Line { per_job: 0.1, base: if queues { 1.0 + 15.0 * random.f64() } else { 0.2 } },
        submit_share: 0.0,
        sigma: 0.5,
        speed: 0.5 + random.f64(),
        backfill: false,
        per_task: 0.0,
        file_lag: 0.0,
        lost_jobs: if queues { severity(random, 0.15) } else { 0.0 },
        lost_replies: 0.0,
        preempt_every: 1.0 / severity(random, 0.005),
        other_users: OtherUsers::None,
    };
    let vms = Vms {
        boot: Some(Seconds(8.0)),
        listing_lag: Some(Seconds(severity(random, 18.0))),
        failed_boots: Some(Within(severity(random, 0.2))),
        ..Vms::default()
    };
    Pool { kind, behaviour, vms }
}

fn draw_pool_settings(random: &mut Rng) -> PoolSettings {
    PoolSettings { cpu: random.u32(2..9), cpu_per_job: random.u32(1..5), ..PoolSettings::default() }
}

fn edit_pool(old: PoolSettings, random: &mut Rng) -> PoolSettings {
    match random.u8(..4) {
        0 => PoolSettings { cpu: random.u32(1..9), cpu_per_job: random.u32(1..5), ..old },
        1 => PoolSettings { address: random.u8(..3), ..old },
        2 => PoolSettings { short_walltime: !old.short_walltime, ..old },
        _ => PoolSettings { suspend: !old.suspend, ..old },
    }
}

fn draw_sweep_settings(random: &mut Rng) -> SweepSettings {
    let plain = SweepSettings {
        points: (1, random.u32(1..24)),
        duplicates: random.u8(..8) == 0,
        purge: random.bool(),
        max_parallel: (random.u8(..4) == 0).then(|| random.u32(2..6)),
        retries: random.u32(..3),
        ..SweepSettings::default()
    };
    SweepSettings { suspend: false, ..edit_sweep(plain, random) }
}

fn edit_sweep(old: SweepSettings, random: &mut Rng) -> SweepSettings {
    match random.u8(..11) {
        0..3 => SweepSettings { points: (random.u32(1..8), random.u32(8..24)), ..old },
        3 => SweepSettings { revision: random.u8(..2), ..old },
        4 => SweepSettings { retries: random.u32(1..4), ..old },
        5 => SweepSettings { max_parallel: random.bool().then(|| random.u32(2..6)), ..old },
        6 => SweepSettings { tasks_per_job: random.bool().then(|| random.u32(3..12)), ..old },
        7 => SweepSettings { steps: !old.steps, ..old },
        8 => SweepSettings { retry: Some(random.u8(..).into()), ..old },
        9 => SweepSettings { suspend: !old.suspend, ..old },
        _ => SweepSettings { purge: !old.purge, ..old },
    }
}

/// Draws an event. An edit is also made in `pools` or `sweeps`, so that later edits build on it.
fn draw_event(pools: &mut [PoolSettings], sweeps: &mut [SweepSettings], random: &mut Rng) -> Event {
    let pool = random.usize(..pools.len());
    let sweep = random.usize(..sweeps.len());
    let lasts = 150.0 * random.f64().powi(2);
    match random.u8(..22) {
        0..5 => {
            sweeps[sweep] = edit_sweep(sweeps[sweep], random);
            Event::ApplySweep(sweep, sweeps[sweep])
        }
        5 | 6 => Event::DeleteSweep(sweep),
        7..10 => {
            pools[pool] = edit_pool(pools[pool], random);
            Event::ApplyPool(pool, pools[pool])
        }
        10 => Event::DeletePool(pool),
        11 => Event::SiteOutage(pool, 4.0 * lasts),
        12 => match random.u8(0..3) {
            0 => Event::SchedulerSilent(pool, lasts),
            1 => Event::SchedulerDown(pool, lasts),
            _ => Event::LimitJobs(pool, random.usize(1..4)),
        },
        13 => Event::KillJobs(pool),
        14 => Event::KillWorker(pool),
        15 => Event::SkewSiteClock(7200.0 * (random.f64() - 0.5)),
        16 => Event::StoreOutage(lasts),
        17 => Event::StoreFull(lasts),
        18 => Event::CorruptObject,
        19 => Event::RepairStore,
        _ => Event::CrashLeader,
    }
}

impl FaultScenario {
    /// A scenario with one small Sweep on one pool, and no fault.
    pub fn quiet(kind: PoolKind) -> Self {
        let pool_settings = PoolSettings { cpu: 2, cpu_per_job: 1, ..PoolSettings::default() };
        let sweep = SweepSettings { points: (1, 6), ..SweepSettings::default() };
        Self {
            seed: 0,
            pools: vec![draw_pool(kind, &mut Rng::with_seed(0), |_, _| 0.0)],
            times: vec![1.0, 2.0],
            failures: 0.0,
            slowdowns: Vec::new(),
            is_cpu_bound: false,
            fault_rates: FaultRates::default(),
            events: vec![(0.0, Event::ApplyPool(0, pool_settings)), (0.0, Event::ApplySweep(0, sweep))],
            faults_end_at: 0.0,
            crash_at_step: None,
            disabled: None,
            verbose: false,
        }
    }

    /// Adds events that can invalidate a success to three scenarios out of four. In half of those, every Sweep has
    /// steps.
    pub fn with_changing_causes(mut self) -> Self {
        let random = &mut Rng::with_seed(self.seed ^ 0xCA05E5);
        if random.u8(..4) == 0 {
            return self;
        }
        let always_steps = random.bool();
        let mut sweeps = 1;
        for (_, event) in &mut self.events {
            if let Event::ApplySweep(sweep, settings) = event {
                settings.steps |= always_steps;
                sweeps = sweeps.max(*sweep + 1);
            }
        }
        for _ in 0..random.u8(1..8) {
            let pool = random.usize(..self.pools.len());
            let event = match random.u8(..8) {
                0..3 => Event::EditSetup(pool, random.u8(..3)),
                3 => Event::EditReuse(random.usize(..sweeps), random.bool()),
                4..7 => Event::LoseOutput { remove: random.bool() },
                _ => Event::SpoilSharedFile(pool),
            };
            self.events.push((FAULT_PERIOD * random.f64(), event));
        }
        self.events.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        self
    }

    /// In a quarter of the scenarios, makes a search of the first Sweep.
    pub fn with_a_search(mut self) -> Self {
        if Rng::with_seed(self.seed ^ 0x5EA2C4).u8(..4) == 0 {
            for (_, event) in &mut self.events {
                if let Event::ApplySweep(0, settings) = event {
                    settings.searches = true;
                }
            }
        }
        self
    }

    /// Makes the tasks take between 10 and 40 seconds, which is long enough for moves and for money to matter.
    pub fn lengthen_tasks(&mut self) {
        let longest = self.times.iter().copied().fold(0.0, f64::max);
        for time in &mut self.times {
            *time = 10.0 + 30.0 * *time / longest;
        }
    }

    /// In half of the scenarios with several pools, slows pools down for a while, so that tasks are moved.
    pub fn with_slow_pools(mut self) -> Self {
        let random = &mut Rng::with_seed(self.seed ^ 0x510E);
        if self.pools.len() < 2 || random.bool() {
            return self;
        }
        self.lengthen_tasks();
        self.is_cpu_bound = random.u8(..4) > 0;
        for _ in 0..random.u8(1..4) {
            let from = 0.5 * FAULT_PERIOD * random.f64();
            let (until, factor) = (from + FAULT_PERIOD * random.f64(), 3.0 + 10.0 * random.f64());
            let pool = random.usize(..self.pools.len());
            self.slowdowns.push((pool, IncidentPeriod { kind: Trouble::Slow, from, until, factor }));
        }
        self
    }

    pub fn new(seed: u64) -> Self {
        let random = &mut Rng::with_seed(!seed);
        // Slurm is three times as likely as any other kind.
        let kinds: Vec<_> = [PoolKind::Slurm, PoolKind::Slurm].into_iter().chain(POOL_KINDS).collect();
        let pools: Vec<_> =
            (0..random.usize(1..4)).map(|_| draw_pool(*random.choice(&kinds).unwrap(), random, sometimes)).collect();
        let mut pool_settings: Vec<_> = pools.iter().map(|_| draw_pool_settings(random)).collect();
        let mut sweep_settings: Vec<_> = (0..random.usize(1..4)).map(|_| draw_sweep_settings(random)).collect();

        let mut events = Vec::new();
        for (pool, settings) in pool_settings.iter().enumerate() {
            events.push((0.0, Event::ApplyPool(pool, *settings)));
        }
        for (sweep, settings) in sweep_settings.iter().enumerate() {
            events.push((sweep as f64 * random.f64() * 20.0, Event::ApplySweep(sweep, *settings)));
        }
        for _ in 0..random.u8(..16) {
            let event = draw_event(&mut pool_settings, &mut sweep_settings, random);
            events.push((FAULT_PERIOD * random.f64().powi(2), event));
        }
        events.sort_by(|(one, _), (other, _)| one.total_cmp(other));

        let fault_rates = FaultRates {
            crashes: sometimes(random, 0.006),
            lost_calls: sometimes(random, 0.1),
            slow_calls: sometimes(random, 0.06),
            stale_reads: sometimes(random, 0.6),
            torn_writes: sometimes(random, 0.04),
            lingering_leaders: sometimes(random, 1.0),
            clock_jumps: sometimes(random, 0.6),
        };
        let longest = 1.0 + 25.0 * random.f64().powi(3);
        Self {
            seed,
            pools,
            times: (0..40).map(|_| longest * random.f64()).collect(),
            failures: sometimes(random, 0.3),
            slowdowns: Vec::new(),
            is_cpu_bound: false,
            fault_rates,
            events,
            faults_end_at: FAULT_PERIOD,
            crash_at_step: None,
            disabled: None,
            verbose: false,
        }
    }
}
