//! Simulates what a runner measures of its node's pace. The measure is only a hint of how long tasks will take there.

use super::scenario::log_normal;

/// The rate of a node of speed 1.
const USUAL_RATE: f64 = 100_000.0;
/// How far a kind of CPU does better or worse at the runner's computation than at the tasks', as the sigma of a log-normal.
const ERROR_OF_POOL: f64 = 0.15;
/// The same, from one measurement to another.
const NOISE: f64 = 0.05;

pub struct PaceGauge {
    /// The lasting error of each pool.
    errors: Vec<f64>,
    random: fastrand::Rng,
}

impl PaceGauge {
    pub fn new(pools: usize, mut random: fastrand::Rng) -> Self {
        Self { errors: (0..pools).map(|_| log_normal(&mut random, ERROR_OF_POOL)).collect(), random }
    }

    /// The rate that a runner reports on a pool that really has this speed.
    pub fn rate(&mut self, pool: usize, speed: f64) -> u32 {
        (USUAL_RATE * speed * self.errors[pool] * log_normal(&mut self.random, NOISE)).ceil() as u32
    }
}
