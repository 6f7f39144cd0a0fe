//! What a step's outcomes show of how long its tasks take: in all, on each pool, and by their parameters.

use indexmap::IndexMap;

use crate::model::{PoolRuns, Run, Runs, SizeSample};
use crate::names::PoolName;
use crate::record::Outcome;

/// Sizes are learnt from the first so many successes. Later ones start in the order of their sizes, and so are no fair sample.
const MOST_SAMPLES: usize = 4096;

#[derive(Debug, Default)]
struct PoolTimings {
    runs: PoolRuns,
    /// The summed sizes of the tasks that have succeeded there.
    size: f64,
    log_size: f64,
}

#[derive(Debug, Default)]
pub struct Timings {
    successes: Runs,
    failures: Runs,
    moves: Runs,
    by_pool: IndexMap<PoolName, PoolTimings>,
    samples: Vec<SizeSample>,
    /// The size of each task, or none if all are taken to be alike.
    sizes: Vec<f32>,
}

fn run(task: u32, outcome: &Outcome) -> Run {
    let started = outcome.started.unwrap_or(outcome.at - outcome.ran);
    Run {
        task,
        started,
        until: started + outcome.ran,
        work: outcome.ran_at_usual_pace.unwrap_or(outcome.ran).as_secs(),
    }
}

impl Timings {
    pub(super) fn add_success(&mut self, task: u32, outcome: &Outcome) {
        let (run, size) = (run(task, outcome), self.size(task));
        let entry = self.by_pool.entry(outcome.pool.clone());
        if self.samples.len() < MOST_SAMPLES {
            self.samples.push(SizeSample { task, pool: entry.index(), seconds: run.work, has_ended: true });
        }
        let pool = entry.or_default();
        pool.runs.add_success(run);
        pool.size += size;
        pool.log_size += size.ln();
        self.successes.add(outcome.ran);
    }

    pub(super) fn add_failure(&mut self, outcome: &Outcome) {
        self.failures.add(outcome.ran);
    }

    pub(super) fn add_move(&mut self, task: u32, outcome: &Outcome) {
        self.by_pool.entry(outcome.pool.clone()).or_default().runs.add_moved(run(task, outcome));
        self.moves.add(outcome.ran);
    }

    /// `successes` has each task that has succeeded, with its pool.
    pub(super) fn set_sizes<'a>(&mut self, sizes: Vec<f32>, successes: impl Iterator<Item = (u32, &'a PoolName)>) {
        self.sizes = sizes;
        for pool in self.by_pool.values_mut() {
            (pool.size, pool.log_size) = (0.0, 0.0);
        }
        for (task, pool) in successes {
            let size = self.size(task);
            if let Some(pool) = self.by_pool.get_mut(pool) {
                pool.size += size;
                pool.log_size += size.ln();
            }
        }
    }

    pub fn successes(&self) -> &Runs {
        &self.successes
    }

    /// The attempts that failed or ran out of time.
    pub fn failures(&self) -> &Runs {
        &self.failures
    }

    /// The attempts that we have moved away.
    pub fn moves(&self) -> &Runs {
        &self.moves
    }

    pub fn on(&self, pool: &PoolName) -> Option<&PoolRuns> {
        self.by_pool.get(pool).map(|pool| &pool.runs)
    }

    /// The work of a pool's successes, scaled to a task of mean size: its mean, and the mean of its logarithm.
    pub fn mean_work_on(&self, pool: &PoolName) -> Option<(f64, f64)> {
        let PoolTimings { runs, size, log_size } = self.by_pool.get(pool).filter(|pool| pool.size > 0.0)?;
        Some((runs.work() / size, (runs.log_work() - log_size) / runs.successes().count() as f64))
    }

    pub fn samples(&self) -> &[SizeSample] {
        &self.samples
    }

    /// The number by which [`Self::samples`] know a pool.
    pub fn number_of(&self, pool: &PoolName) -> Option<usize> {
        self.by_pool.get_index_of(pool)
    }

    pub fn knows_sizes(&self) -> bool {
        !self.sizes.is_empty()
    }

    /// How many times the mean time a task is expected to take.
    pub fn size(&self, task: u32) -> f64 {
        self.sizes.get(task as usize).map_or(1.0, |size| f64::from(*size))
    }
}
