//! What a seed decides: the pools, the work, how unkind the world is, and what happens when.

use fastrand::Rng;

use super::objects::{KINDS, Kind, Pool, PoolEdit, SweepEdit};
use super::world::Cut;
use crate::model::Line;
use crate::sim::cluster::{Others, Physics};
use crate::sim::world::{Seconds, Vms, Within};

/// No turn comes later, and the weather then clears. Outages run their course, and preemption and failed boots go on.
const STORM: f64 = 200.0;

/// Each is a share of the calls, or of their steps.
#[derive(Debug, Clone, Copy, Default)]
pub struct Weather {
    pub falls: f64,
    pub lost: f64,
    pub late: f64,
    pub stale: f64,
    pub torn: f64,
    /// Of the leaders that fall, those that stay beside the next, and those whose next has another time of day.
    pub lingers: f64,
    pub jumps: f64,
}

/// Times are how long it lasts.
#[derive(Debug, Clone, Copy)]
pub enum Turn {
    ApplySweep(usize, SweepEdit),
    DeleteSweep(usize),
    ApplyPool(usize, PoolEdit),
    DeletePool(usize),
    SiteAway(usize, f64),
    SchedulerSilent(usize, f64),
    KillJobs(usize),
    KillWorker(usize),
    SiteClock(f64),
    StoreAway(f64),
    StoreFull(f64),
    /// A write of the last intent, which was long on its way, lands once more.
    LateIntent,
    /// The pool's `setup` becomes the one with this number.
    EditSetup(usize, u8),
    /// Whether the Sweep has `reuse: AnySetup`.
    EditReuse(usize, bool),
    /// The output of a stored success is removed for good, or if not, has a byte changed.
    LoseOutput(bool),
    /// A task changes a large file that all tasks which now run on the pool share.
    SpoilSharedFile(usize),
    Rot,
    Mend,
    Fall,
    /// From now on, only the limits that were applied last are good enough.
    Tighten,
    /// By now every Sweep has ended, and nothing is damaged.
    Due,
}

pub struct Story {
    pub seed: u64,
    pub pools: Vec<Pool>,
    pub times: Vec<f64>,
    pub failures: f64,
    pub weather: Weather,
    /// In their order.
    pub turns: Vec<(f64, Turn)>,
    pub calm_at: f64,
    pub fall_at: Option<u64>,
    pub cut: Option<Cut>,
    pub aloud: bool,
}

fn pool(kind: Kind, random: &mut Rng, mut sometimes: impl FnMut(&mut Rng, f64) -> f64) -> Pool {
    let queues = matches!(kind, Kind::Slurm | Kind::Condor);
    let physics = Physics {
        cpus: if queues { random.u32(4..10) } else { 1000 },
        line: Line { per_job: 0.1, base: if queues { 1.0 + 15.0 * random.f64() } else { 0.2 } },
        submit_share: 0.0,
        sigma: 0.5,
        speed: 0.5 + random.f64(),
        lost_jobs: if queues { sometimes(random, 0.15) } else { 0.0 },
        lost_replies: 0.0,
        preempt_every: 1.0 / sometimes(random, 0.005),
        others: Others::None,
    };
    let (boot, listing_lag) = (Some(Seconds(8.0)), Some(Seconds(sometimes(random, 18.0))));
    Pool {
        kind,
        physics,
        vms: Vms { boot, listing_lag, failed_boots: Some(Within(sometimes(random, 0.2))), ..Vms::default() },
    }
}

fn pool_edit(old: PoolEdit, random: &mut Rng) -> PoolEdit {
    match random.u8(..4) {
        0 => PoolEdit { cpu: random.u32(1..9), cpu_per_job: random.u32(1..5), ..old },
        1 => PoolEdit { address: random.u8(..3), ..old },
        2 => PoolEdit { short_walltime: !old.short_walltime, ..old },
        _ => PoolEdit { suspend: !old.suspend, ..old },
    }
}

fn sweep_edit(old: SweepEdit, random: &mut Rng) -> SweepEdit {
    match random.u8(..11) {
        0..3 => SweepEdit { points: (random.u32(1..8), random.u32(8..24)), ..old },
        3 => SweepEdit { revision: random.u8(..2), ..old },
        4 => SweepEdit { retries: random.u32(1..4), ..old },
        5 => SweepEdit { max_parallel: random.bool().then(|| random.u32(2..6)), ..old },
        6 => SweepEdit { tasks_per_job: random.bool().then(|| random.u32(3..12)), ..old },
        7 => SweepEdit { steps: !old.steps, ..old },
        8 => SweepEdit { retry: Some(random.u8(..)), ..old },
        9 => SweepEdit { suspend: !old.suspend, ..old },
        _ => SweepEdit { purge: !old.purge, ..old },
    }
}

impl Story {
    /// One small Sweep on one pool, and no fault.
    pub fn quiet(kind: Kind) -> Self {
        let pool_edit = PoolEdit { cpu: 2, cpu_per_job: 1, ..PoolEdit::default() };
        let sweep = SweepEdit { points: (1, 6), ..SweepEdit::default() };
        Self {
            seed: 0,
            pools: vec![pool(kind, &mut Rng::with_seed(0), |_, _| 0.0)],
            times: vec![1.0, 2.0],
            failures: 0.0,
            weather: Weather::default(),
            turns: vec![(0.0, Turn::ApplyPool(0, pool_edit)), (0.0, Turn::ApplySweep(0, sweep))],
            calm_at: 0.0,
            fall_at: None,
            cut: None,
            aloud: false,
        }
    }

    /// Adds, to most stories, turns that can void a success. Half of those have steps throughout.
    pub fn with_changing_causes(mut self) -> Self {
        let random = &mut Rng::with_seed(self.seed ^ 0xCA05E5);
        if random.u8(..4) == 0 {
            return self;
        }
        let (always_steps, mut sweeps) = (random.bool(), 1);
        for (_, turn) in &mut self.turns {
            if let Turn::ApplySweep(sweep, edit) = turn {
                edit.steps |= always_steps;
                sweeps = sweeps.max(*sweep + 1);
            }
        }
        for _ in 0..random.u8(1..8) {
            let pool = random.usize(..self.pools.len());
            let turn = match random.u8(..8) {
                0..3 => Turn::EditSetup(pool, random.u8(..3)),
                3 => Turn::EditReuse(random.usize(..sweeps), random.bool()),
                4..7 => Turn::LoseOutput(random.bool()),
                _ => Turn::SpoilSharedFile(pool),
            };
            self.turns.push((STORM * random.f64(), turn));
        }
        self.turns.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        self
    }

    /// Each kind of fault is in only some stories, so that the others have room to do their harm.
    pub fn new(seed: u64) -> Self {
        let (random, mut turns) = (&mut Rng::with_seed(!seed), Vec::new());
        let sometimes = |random: &mut Rng, most: f64| if random.u8(..5) < 2 { most * random.f64() } else { 0.0 };
        let kinds = [Kind::Slurm, Kind::Slurm].into_iter().chain(KINDS).collect::<Vec<_>>();
        let pools: Vec<_> =
            (0..random.usize(1..4)).map(|_| pool(*random.choice(&kinds).unwrap(), random, sometimes)).collect();
        let first =
            |random: &mut Rng| PoolEdit { cpu: random.u32(2..9), cpu_per_job: random.u32(1..5), ..PoolEdit::default() };
        let mut pool_edits: Vec<_> = pools.iter().map(|_| first(random)).collect();
        let first = |random: &mut Rng| {
            let (points, duplicates, purge) = ((1, random.u32(1..24)), random.u8(..8) == 0, random.bool());
            let max_parallel = (random.u8(..4) == 0).then(|| random.u32(2..6));
            let plain =
                SweepEdit { points, max_parallel, retries: random.u32(..3), duplicates, purge, ..SweepEdit::default() };
            SweepEdit { suspend: false, ..sweep_edit(plain, random) }
        };
        let mut sweeps: Vec<_> = (0..random.usize(1..4)).map(|_| first(random)).collect();
        turns.extend(pool_edits.iter().enumerate().map(|(pool, edit)| (0.0, Turn::ApplyPool(pool, *edit))));
        turns.extend(
            sweeps
                .iter()
                .enumerate()
                .map(|(sweep, edit)| (sweep as f64 * random.f64() * 20.0, Turn::ApplySweep(sweep, *edit))),
        );
        for _ in 0..random.u8(..16) {
            let (pool, sweep, lasts) =
                (random.usize(..pools.len()), random.usize(..sweeps.len()), 150.0 * random.f64().powi(2));
            let turn = match random.u8(..22) {
                0..5 => {
                    sweeps[sweep] = sweep_edit(sweeps[sweep], random);
                    Turn::ApplySweep(sweep, sweeps[sweep])
                }
                5 | 6 => Turn::DeleteSweep(sweep),
                7..10 => {
                    pool_edits[pool] = pool_edit(pool_edits[pool], random);
                    Turn::ApplyPool(pool, pool_edits[pool])
                }
                10 => Turn::DeletePool(pool),
                11 => Turn::SiteAway(pool, 4.0 * lasts),
                12 => Turn::SchedulerSilent(pool, lasts),
                13 => Turn::KillJobs(pool),
                14 => Turn::KillWorker(pool),
                15 => Turn::SiteClock(7200.0 * (random.f64() - 0.5)),
                16 => Turn::StoreAway(lasts),
                17 => Turn::StoreFull(lasts),
                18 => Turn::Rot,
                19 => Turn::Mend,
                _ => Turn::Fall,
            };
            turns.push((STORM * random.f64().powi(2), turn));
        }
        turns.sort_by(|(one, _), (other, _)| one.total_cmp(other));
        let [falls, lost, late, stale, torn, lingers, jumps] =
            [0.006, 0.1, 0.06, 0.6, 0.04, 1.0, 0.6].map(|most| sometimes(random, most));
        let longest = 1.0 + 25.0 * random.f64().powi(3);
        Self {
            seed,
            pools,
            times: (0..40).map(|_| longest * random.f64()).collect(),
            failures: sometimes(random, 0.3),
            weather: Weather { falls, lost, late, stale, torn, lingers, jumps },
            turns,
            calm_at: STORM,
            fall_at: None,
            cut: None,
            aloud: false,
        }
    }
}
