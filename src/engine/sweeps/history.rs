//! What placement remembers of a step from one cycle to the next.

use std::collections::BTreeMap;

use crate::engine::pools::Allocation;
use crate::names::PoolName;
use crate::time::{Span, Time};

/// When a step is expected to end, and what each pool is expected to do of it.
#[derive(Debug, Clone, Default)]
pub struct Forecast {
    pub finish: Option<Time>,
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
}

impl PlacementHistory {
    pub fn first_submission(&self) -> Option<(Time, Allocation)> {
        self.first_submission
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

    /// Forgets what was true only of the step's earlier tasks.
    pub(super) fn start_over(&mut self) {
        self.first_submission = None;
        self.forecast = Forecast::default();
    }
}
