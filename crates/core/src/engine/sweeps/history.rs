//! What placement remembers of a step from one cycle to the next.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::engine::pools::Allocation;
use crate::model::{Features, Slowdown};
use crate::names::PoolName;
use crate::time::{Span, Time};

/// After placement has last wanted to move a task, the step's jobs stay open for this long.
const WAIT_FOR_MOVES: Span = Span::from_secs(60.0);

/// When a step is expected to end, and what each pool is expected to do of it.
#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub finish: Option<Time>,
    /// What the step is expected to cost from now on.
    pub cost: Option<f64>,
    /// Whether there is no `finish` because the budget does not pay for all tasks, and no free pool takes the rest.
    pub is_beyond_budget: bool,
    pub pools: BTreeMap<PoolName, PoolForecast>,
}

#[derive(Debug, Clone, Copy, Default)]
pub struct PoolForecast {
    /// How many of the unstarted tasks the pool gets.
    pub tasks: u64,
    /// How long a new job waits.
    pub wait: Span,
    /// How long a new worker boots, in a pool with workers.
    pub boot: Option<Span>,
    /// How long a task takes, if that is measured or given.
    pub run_time: Option<Span>,
}

#[derive(Debug, Default)]
pub struct PlacementHistory {
    /// When the step first submitted a shard, and to what kind of pool.
    first_submission: Option<(Time, Allocation)>,
    last_submission: Time,
    /// How many queued jobs have been withdrawn for a better split, since one of the step's jobs last began.
    reshuffles: u32,
    forecast: Forecast,
    /// Whether a deadline no longer counts on the free queues that stand still.
    has_given_up_on_queues: bool,
    /// For each pool, the best rate that a job of the step has reported.
    usual_rates: BTreeMap<PoolName, f64>,
    /// For each pool, the slowdown that most of the step's jobs there had when last seen, and when that was.
    slowdowns: BTreeMap<PoolName, (Slowdown, Time)>,
    /// For each pool whose speed the step has measured, the speed that was stored until then.
    earlier_speeds: BTreeMap<PoolName, Option<f64>>,
    /// When placement last wanted to move a running task.
    moves_wanted_at: Option<Time>,
    /// What the tasks' sizes are learnt from, once that has been tried.
    features: Option<Arc<Features>>,
    /// How many successes the sizes were last fitted to.
    sizes_fitted_to: usize,
}

impl PlacementHistory {
    pub fn first_submission(&self) -> Option<(Time, Allocation)> {
        self.first_submission
    }

    /// When the step first had a job, given when its shards were submitted. Those may be from before a restart.
    pub fn began(&self, in_flight: impl Iterator<Item = Time>) -> Option<Time> {
        in_flight.chain(self.first_submission.map(|(at, _)| at)).reduce(Time::min)
    }

    pub fn last_submission(&self) -> Time {
        self.last_submission
    }

    pub fn note_submission(&mut self, allocation: Allocation, now: Time) {
        self.first_submission.get_or_insert((now, allocation));
        self.last_submission = now;
    }

    pub fn reshuffles(&self) -> u32 {
        self.reshuffles
    }

    pub fn note_reshuffle(&mut self) {
        self.reshuffles += 1;
    }

    pub fn note_job_began(&mut self) {
        self.reshuffles = 0;
    }

    pub fn forecast(&self) -> &Forecast {
        &self.forecast
    }

    pub fn set_forecast(&mut self, forecast: Forecast) {
        self.forecast = forecast;
    }

    pub fn has_given_up_on_queues(&self) -> bool {
        self.has_given_up_on_queues
    }

    pub fn set_given_up_on_queues(&mut self, has_given_up: bool) {
        self.has_given_up_on_queues = has_given_up;
    }

    pub fn usual_rate(&self, pool: &PoolName) -> Option<f64> {
        self.usual_rates.get(pool).copied()
    }

    pub fn note_rate(&mut self, pool: &PoolName, rate: f64) {
        self.usual_rates.insert(pool.clone(), self.usual_rate(pool).map_or(rate, |usual| usual.max(rate)));
    }

    /// The slowdown that a pool was last seen to have, unless it would have passed by now.
    pub fn slowdown(&self, pool: &PoolName, now: Time) -> Slowdown {
        let lasting = self.slowdowns.get(pool).filter(|(slowdown, seen)| now < *seen + slowdown.goes_on_for());
        lasting.map_or(Slowdown::NONE, |(slowdown, _)| *slowdown)
    }

    pub fn note_slowdown(&mut self, pool: PoolName, slowdown: Slowdown, now: Time) {
        self.slowdowns.insert(pool, (slowdown, now));
    }

    /// What was known of a pool's speed before the step measured it, given the speed that is `stored` now. A step that started
    /// from its own measurement would count its tasks again in each round of placement.
    pub fn speed_from_before(&self, pool: &PoolName, stored: Option<f64>) -> Option<f64> {
        self.earlier_speeds.get(pool).copied().unwrap_or(stored)
    }

    pub fn note_speed_replaced(&mut self, pool: &PoolName, stored: Option<f64>) {
        self.earlier_speeds.entry(pool.clone()).or_insert(stored);
    }

    pub fn note_moves_wanted(&mut self, now: Time) {
        self.moves_wanted_at = Some(now);
    }

    pub fn wants_moves(&self, now: Time) -> bool {
        self.moves_wanted_at.is_some_and(|wanted| now - wanted < WAIT_FOR_MOVES)
    }

    pub fn sizes_fitted_to(&self) -> usize {
        self.sizes_fitted_to
    }

    /// Notes that the sizes are being fitted to so many successes. Returns the features, which `make` gives the first time.
    pub fn start_fitting_sizes(&mut self, successes: usize, make: impl FnOnce() -> Features) -> Arc<Features> {
        self.sizes_fitted_to = successes;
        Arc::clone(self.features.get_or_insert_with(|| Arc::new(make())))
    }

    /// Forgets what was true only of the step's earlier tasks.
    pub(super) fn start_over(&mut self) {
        self.first_submission = None;
        self.forecast = Forecast::default();
        self.has_given_up_on_queues = false;
        self.features = None;
        self.sizes_fitted_to = 0;
    }
}
