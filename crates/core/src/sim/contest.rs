//! Runs the engine and each rival rule on the same draws, the rivals with the settings that serve them best there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::driver::{Objective, Simulation, Summary};
use super::packed::{Distribution, packed};
use super::pull::pull;
use super::scenario::{Draw, Scenario};
use crate::model::{self, Learner};
use crate::names::PoolName;
use crate::space::StepGraph;

type Models = BTreeMap<PoolName, Learner>;

pub const RIVALS: [&str; 4] = ["best single pool", "round robin", "static split", "pull queue"];
/// Waits after which a rival sends a job again, in seconds. The paper's is 3000.
const TIMEOUTS: [f64; 5] = [f64::INFINITY, 3000.0, 900.0, 300.0, 60.0];
/// A run is cut off at this many times its lower bound, and counts as having taken that long.
const CUT_OFF: f64 = 200.0;
/// How many seconds before the measured Sweep the models of a warm run were learnt.
const BETWEEN_SWEEPS: f64 = 3600.0;

/// A rival's parameters, and the time that it takes with them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Setting {
    /// The time to the last result, as the geometric mean over the draws.
    pub time: f64,
    /// Tasks in a pack, or the most CPUs in a pilot.
    pub size: u32,
    pub timeout: f64,
    /// Whether the run on any draw was cut off.
    pub cut_off: bool,
}

impl Setting {
    pub fn finished(&self) -> Option<f64> {
        (!self.cut_off).then_some(self.time)
    }
}

/// A scenario with one draw for each seed.
pub struct Contest<'a> {
    scenario: &'a Scenario,
    seeds: Vec<u64>,
    draws: Vec<Draw>,
}

pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    model::geometric_mean(values).unwrap_or(f64::NAN)
}

impl<'a> Contest<'a> {
    pub fn new(scenario: &'a Scenario, seeds: impl Iterator<Item = u64>) -> Self {
        let seeds: Vec<_> = seeds.collect();
        Self { scenario, draws: seeds.iter().map(|seed| scenario.draw(*seed)).collect(), seeds }
    }

    fn run(&self, draw: &Draw, graph: &Arc<StepGraph>, models: Models, seed: u64) -> Summary {
        Simulation::new(draw, &self.scenario.world, models, seed).apply("sweep".into(), Arc::clone(graph), 0.0).run()
    }

    /// Runs the engine on each draw, knowing only what the pools' specs say.
    pub fn cold(&self, graph: &Arc<StepGraph>) -> Vec<Summary> {
        self.warm(graph, &vec![Models::new(); self.seeds.len()])
    }

    /// Runs the engine on each draw with no learnt model, for several Sweeps. Each comes with when it is applied.
    pub fn stream(&self, graphs: &[(Arc<StepGraph>, f64)]) -> Vec<Summary> {
        let mut summaries = Vec::new();
        for (draw, seed) in self.draws.iter().zip(&self.seeds) {
            let mut simulation = Simulation::new(draw, &self.scenario.world, Models::new(), *seed);
            for (number, (graph, at)) in graphs.iter().enumerate() {
                simulation = simulation.apply(format!("sweep-{number}").into(), Arc::clone(graph), *at);
            }
            summaries.push(simulation.run());
        }
        summaries
    }

    /// For each draw, the models that the same Sweep left an hour before, on another draw with no incident.
    pub fn models(&self, graph: &Arc<StepGraph>) -> Vec<Models> {
        let learnt = |seed: &u64| {
            let mut models =
                self.run(&self.scenario.without_incidents().draw(!seed), graph, Models::new(), *seed).models;
            for model in models.values_mut() {
                let last = model.samples.last().map_or(0.0, |sample| sample.submitted);
                for sample in &mut model.samples {
                    sample.submitted -= last + BETWEEN_SWEEPS;
                }
            }
            models
        };
        self.seeds.iter().map(learnt).collect()
    }

    /// Runs the engine on each draw, starting from that draw's entry in `models`.
    pub fn warm(&self, graph: &Arc<StepGraph>, models: &[Models]) -> Vec<Summary> {
        self.draws
            .iter()
            .zip(&self.seeds)
            .zip(models)
            .map(|((draw, seed), models)| self.run(draw, graph, models.clone(), *seed))
            .collect()
    }

    /// Runs a search on the first draw, knowing only what the pools' specs say.
    pub fn search(&self, graph: &Arc<StepGraph>, objective: Objective) -> Summary {
        let simulation = Simulation::new(&self.draws[0], &self.scenario.world, Models::new(), self.seeds[0]);
        simulation.with_objective(objective).apply("sweep".into(), Arc::clone(graph), 0.0).run()
    }

    /// Runs a search with a job for each trial on the first draw, on the pool where that ends soonest.
    #[cfg(feature = "bench")]
    pub fn job_for_each(&self, trials: usize, in_flight: usize) -> Option<(Vec<usize>, f64)> {
        let runs = (0..self.scenario.pools.len())
            .filter_map(|pool| super::job_for_each::run(&self.draws[0], pool, trials, in_flight));
        runs.min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// The geometric mean of the engine's times, cut off as a rival's are.
    pub fn time(&self, runs: &[Summary]) -> f64 {
        let time =
            |(run, draw): (&Summary, &Draw)| run.sweeps[0].last.unwrap_or(f64::INFINITY).min(CUT_OFF * draw.bound);
        geometric_mean(runs.iter().zip(&self.draws).map(time))
    }

    /// The geometric mean of the draws' lower bounds.
    pub fn bound(&self) -> f64 {
        geometric_mean(self.draws.iter().map(|draw| draw.bound))
    }

    /// For each draw, the least that an oracle pays to have done all work in so many seconds, if it can.
    #[cfg(feature = "bench")]
    pub fn least_costs(&self, seconds: f64) -> Vec<Option<f64>> {
        self.draws.iter().map(|draw| super::oracle::least_cost(draw, seconds)).collect()
    }

    /// Tries every size and timeout, and returns the best setting, which may still be `best`. `run` takes a draw, a
    /// size, a timeout and a deadline.
    fn tune(&self, mut best: Setting, sizes: &[u32], run: impl Fn(&Draw, u32, f64, f64) -> Option<f64>) -> Setting {
        for &size in sizes {
            for timeout in TIMEOUTS {
                if let Some(better) = self.try_setting(size, timeout, best.time, &run) {
                    best = better;
                }
            }
        }
        best
    }

    /// Returns the setting if it beats `time_to_beat`. It is dropped as soon as it could not win even by meeting the
    /// bound of every later draw.
    fn try_setting(
        &self,
        size: u32,
        timeout: f64,
        time_to_beat: f64,
        run: impl Fn(&Draw, u32, f64, f64) -> Option<f64>,
    ) -> Option<Setting> {
        // The excess is the sum, over the draws, of the logarithm of the time divided by the bound.
        let count = self.draws.len() as f64;
        let allowed_excess = count * (time_to_beat / self.bound()).ln();
        let mut excess = 0.0;
        let mut cut_off = false;
        for draw in &self.draws {
            let allowed_ratio = (allowed_excess - excess).exp();
            let time = match run(draw, size, timeout, draw.bound * allowed_ratio.min(CUT_OFF)) {
                Some(time) => time,
                None if allowed_ratio > CUT_OFF => {
                    cut_off = true;
                    draw.bound * CUT_OFF
                }
                None => return None,
            };
            excess += (time / draw.bound).ln();
        }
        let wins = excess < allowed_excess - 1e-9;
        wins.then(|| Setting { time: self.bound() * (excess / count).exp(), size, timeout, cut_off })
    }

    /// The pack sizes to try, largest first: powers of two, and the sizes that fill one pool, or all, in a few waves.
    fn pack_sizes(draw: &Draw) -> Vec<u32> {
        let tasks = draw.times.len() as u32;
        let mut job_counts: Vec<_> =
            draw.pools.iter().map(|pool| (pool.width.cpu / pool.width.cpu_per_job).min(pool.width.jobs)).collect();
        job_counts.push(job_counts.iter().sum());
        let mut sizes: Vec<_> = (0..=tasks.ilog2()).map(|power| 1 << power).collect();
        for jobs in job_counts {
            sizes.extend((1..=3).map(|waves| tasks.div_ceil(jobs * waves)));
        }
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        sizes.dedup();
        sizes
    }

    /// The best setting of each rival, in the order of [`RIVALS`].
    pub fn rivals(&self) -> [Setting; 4] {
        let untried = Setting { time: f64::INFINITY, size: 0, timeout: 0.0, cut_off: true };
        let Some(first) = self.draws.first() else { return [untried; 4] };
        let sizes = Self::pack_sizes(first);
        let tune_packed = |best, distribution| {
            self.tune(best, &sizes, |draw, size, timeout, deadline| {
                packed(draw, distribution, size as usize, timeout, deadline)
            })
        };
        let widest = first.pools.iter().map(|pool| pool.width.cpu_per_job).max().unwrap_or(1);
        let pilot_sizes: Vec<_> = std::iter::successors(Some(widest), |cpus| (*cpus > 1).then_some(cpus / 2)).collect();
        [
            (0..first.pools.len()).map(Distribution::Single).fold(untried, tune_packed),
            tune_packed(untried, Distribution::RoundRobin),
            tune_packed(untried, Distribution::Static),
            self.tune(untried, &pilot_sizes, pull),
        ]
    }
}
