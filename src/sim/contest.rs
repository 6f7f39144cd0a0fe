//! Runs the engine and each rival rule on the same draws, the rivals with the settings that serve them best there.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::driver::{Simulation, Summary};
use super::packed::{Deal, packed};
use super::pull::pull;
use super::scenario::{Draw, Scenario};
use crate::model::Learner;
use crate::names::PoolName;
use crate::space::StepGraph;

type Models = BTreeMap<PoolName, Learner>;

pub const RIVALS: [&str; 4] = ["best single pool", "round robin", "static split", "pull queue"];
/// Waits after which a rival sends a job again, in seconds. The paper's is 3000.
const TIMEOUTS: [f64; 5] = [f64::INFINITY, 3000.0, 900.0, 300.0, 60.0];
/// A run is cut off at so many times its lower bound, and counts as having taken that long.
const CUT_OFF: f64 = 200.0;
const BETWEEN_SWEEPS: f64 = 3600.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Setting {
    /// The geometric mean over the draws.
    pub time: f64,
    /// Tasks in a pack, or the most CPUs in a pilot.
    pub size: u32,
    pub timeout: f64,
    /// Some draw was cut off.
    pub cut_off: bool,
}

impl Setting {
    pub fn finished(&self) -> Option<f64> {
        (!self.cut_off).then_some(self.time)
    }
}

pub struct Contest<'a> {
    scenario: &'a Scenario,
    seeds: Vec<u64>,
    draws: Vec<Draw>,
}

pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> f64 {
    let (sum, count) = values.into_iter().fold((0.0, 0.0), |(sum, count), value| (sum + value.ln(), count + 1.0));
    (sum / count).exp()
}

impl<'a> Contest<'a> {
    pub fn new(scenario: &'a Scenario, seeds: impl Iterator<Item = u64>) -> Self {
        let seeds: Vec<_> = seeds.collect();
        Self { scenario, draws: seeds.iter().map(|seed| scenario.draw(*seed)).collect(), seeds }
    }

    fn run(&self, draw: &Draw, plan: &Arc<StepGraph>, models: Models, seed: u64) -> Summary {
        Simulation::new(draw, &self.scenario.world, models, seed).apply("sweep".into(), Arc::clone(plan), 0.0).run()
    }

    /// The engine on each draw, knowing only what the pools' specs say.
    pub fn cold(&self, plan: &Arc<StepGraph>) -> Vec<Summary> {
        self.warm(plan, &vec![Models::new(); self.seeds.len()])
    }

    /// The same for several Sweeps, each with when it is applied.
    pub fn stream(&self, plans: &[(Arc<StepGraph>, f64)]) -> Vec<Summary> {
        let apply = |simulation: Simulation, (number, (plan, at)): (usize, &(Arc<StepGraph>, f64))| {
            simulation.apply(format!("sweep-{number}").into(), Arc::clone(plan), *at)
        };
        let start = |(draw, seed): (_, &u64)| Simulation::new(draw, &self.scenario.world, Models::new(), *seed);
        self.draws.iter().zip(&self.seeds).map(|draw| plans.iter().enumerate().fold(start(draw), apply).run()).collect()
    }

    /// For each draw, the models that the same Sweep left an hour before, on another draw with no incident.
    pub fn models(&self, plan: &Arc<StepGraph>) -> Vec<Models> {
        let learnt = |seed: &u64| {
            let mut models = self.run(&self.scenario.calm().draw(!seed), plan, Models::new(), *seed).models;
            for model in models.values_mut() {
                let last = model.samples.last().map_or(0.0, |sample| sample.submitted);
                model.samples.iter_mut().for_each(|sample| sample.submitted -= last + BETWEEN_SWEEPS);
            }
            models
        };
        self.seeds.iter().map(learnt).collect()
    }

    pub fn warm(&self, plan: &Arc<StepGraph>, models: &[Models]) -> Vec<Summary> {
        self.draws
            .iter()
            .zip(&self.seeds)
            .zip(models)
            .map(|((draw, seed), models)| self.run(draw, plan, models.clone(), *seed))
            .collect()
    }

    /// The geometric mean of the engine's times, cut off as a rival's are.
    pub fn time(&self, runs: &[Summary]) -> f64 {
        let time =
            |(run, draw): (&Summary, &Draw)| run.sweeps[0].last.unwrap_or(f64::INFINITY).min(CUT_OFF * draw.bound);
        geometric_mean(runs.iter().zip(&self.draws).map(time))
    }

    pub fn bound(&self) -> f64 {
        geometric_mean(self.draws.iter().map(|draw| draw.bound))
    }

    /// Tries every size and timeout. A setting is dropped once it could not win even by meeting every later bound.
    fn tune(&self, mut best: Setting, sizes: &[u32], run: impl Fn(&Draw, u32, f64, f64) -> Option<f64>) -> Setting {
        let count = self.draws.len() as f64;
        for (&size, timeout) in sizes.iter().flat_map(|size| TIMEOUTS.map(|timeout| (size, timeout))) {
            let allowed = count * (best.time / self.bound()).ln();
            let mut cut_off = false;
            let excess = self.draws.iter().try_fold(0.0, |excess: f64, draw| {
                let most = (allowed - excess).exp();
                let time = run(draw, size, timeout, draw.bound * most.min(CUT_OFF));
                cut_off |= time.is_none();
                time.or((most > CUT_OFF).then_some(draw.bound * CUT_OFF)).map(|time| excess + (time / draw.bound).ln())
            });
            if let Some(excess) = excess.filter(|excess| *excess < allowed - 1e-9) {
                best = Setting { time: self.bound() * (excess / count).exp(), size, timeout, cut_off };
            }
        }
        best
    }

    /// Powers of two, and the sizes that fill one pool, or all, in one or a few waves.
    fn pack_sizes(draw: &Draw) -> Vec<u32> {
        let tasks = draw.times.len() as u32;
        let slots = draw.pools.iter().map(|pool| (pool.width.cpu / pool.width.cpu_per_job).min(pool.width.jobs));
        let filling =
            slots.clone().chain([slots.sum()]).flat_map(|jobs| [1, 2, 3].map(|waves| tasks.div_ceil(jobs * waves)));
        let mut sizes: Vec<_> = (0..=tasks.ilog2()).map(|power| 1 << power).chain(filling).collect();
        sizes.sort_unstable_by(|a, b| b.cmp(a));
        sizes.dedup();
        sizes
    }

    /// In the order of [`RIVALS`].
    pub fn rivals(&self) -> [Setting; 4] {
        let untried = Setting { time: f64::INFINITY, size: 0, timeout: 0.0, cut_off: true };
        let Some(first) = self.draws.first() else { return [untried; 4] };
        let sizes = Self::pack_sizes(first);
        let deal = |best, deal| {
            self.tune(best, &sizes, |draw, size, timeout, deadline| {
                packed(draw, deal, size as usize, timeout, deadline)
            })
        };
        let widest = first.pools.iter().map(|pool| pool.width.cpu_per_job).max().unwrap_or(1);
        let pilots: Vec<_> = std::iter::successors(Some(widest), |cpus| (*cpus > 1).then_some(cpus / 2)).collect();
        [
            (0..first.pools.len()).map(Deal::Single).fold(untried, deal),
            deal(untried, Deal::RoundRobin),
            deal(untried, Deal::Static),
            self.tune(untried, &pilots, pull),
        ]
    }
}
