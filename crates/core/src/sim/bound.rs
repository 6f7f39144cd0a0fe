//! Computes a time before which no rule can have the last result, from an oracle that knows every wait.
//!
//! The oracle asks for every CPU at time 0, gets each as early as the queue would give it, and keeps the earliest
//! that the limits allow for as long as the pool lives. It then needs only enough capacity for the work.

use super::cluster::{Cluster, JobEvent};
use super::scenario::SimPool;
use super::world::Trouble;

/// A rule that has not finished after this many seconds is taken never to finish.
pub const HORIZON: f64 = 60.0 * 86_400.0;
/// The oracle picks its jobs from this many times as many as the limits allow at once.
const OVERSUBMISSION: u32 = 3;

/// A CPU that the oracle has obtained.
pub struct Cpu {
    pub pool: usize,
    pub start: f64,
}

impl Cpu {
    /// The work that the CPU can have done by `time`.
    pub fn work_by(&self, cluster: &Cluster, time: f64) -> f64 {
        cluster.work_between(self.pool, self.start, time.min(time_of_death(cluster, self.pool)))
    }
}

pub fn obtain_cpus(pools: &[SimPool], cluster: &Cluster, times: &[f64]) -> Vec<Cpu> {
    let (tasks, total_work) = (times.len() as u32, times.iter().sum());
    let mut cluster = cluster.clone();
    let mut wanted: Vec<_> = pools.iter().map(|pool| pool.width.cpu.min(pool.cpus).min(tasks)).collect();
    for (index, pool) in pools.iter().enumerate() {
        for _ in 0..OVERSUBMISSION * wanted[index].div_ceil(pool.width.cpu_per_job) {
            cluster.submit_single_cpus(index, pool.width.cpu_per_job);
        }
    }
    let mut cpus = Vec::new();
    let mut latest_useful = HORIZON;
    while wanted.iter().any(|wanted| *wanted > 0) {
        let Some((start, event)) = cluster.next_by(latest_useful) else { break };
        let JobEvent::Started(job) = event else { continue };
        let pool = cluster.jobs[job].pool;
        if wanted[pool] == 0 {
            continue;
        }
        wanted[pool] -= 1;
        cpus.push(Cpu { pool, start });
        // A CPU is of no use once an earlier CPU could have done all the work alone.
        if !time_of_death(&cluster, pool).is_finite() {
            latest_useful = latest_useful.min(cluster.end_of(pool, start, total_work));
        }
    }
    cpus
}

/// When a pool has killed our jobs and will never start another. It is infinite if that never happens.
fn time_of_death(cluster: &Cluster, pool: usize) -> f64 {
    let is_halted_for_good =
        |at: &f64| cluster.incidents(pool, Trouble::Halt).any(|halt| halt.from <= *at && halt.until.is_infinite());
    let kill_times = cluster.incidents(pool, Trouble::Kill).map(|kill| kill.from);
    kill_times.filter(is_halted_for_good).fold(f64::INFINITY, f64::min)
}

/// `times` holds the run time of each task at speed 1.
pub fn lower_bound(pools: &[SimPool], cluster: &Cluster, times: &[f64]) -> f64 {
    let total_work: f64 = times.iter().sum();
    let cpus = obtain_cpus(pools, cluster, times);
    let mut longest = times.to_vec();
    longest.sort_by(|a, b| b.total_cmp(a));
    // Tasks cannot be cut: for any k, the k longest must fit as whole tasks at least as long as the shortest of them.
    // The values of k that are tried are spaced evenly on a logarithmic scale.
    let ranks: Vec<_> = (0..=100).map(|step| (times.len() as f64).powf(f64::from(step) / 100.0) as usize).collect();
    let is_enough = |time: f64| {
        let capacities: Vec<_> = cpus.iter().map(|cpu| cpu.work_by(cluster, time)).collect();
        let longest_fit = |&k: &usize| {
            let whole_tasks: f64 = capacities.iter().map(|work| (work / longest[k - 1]).floor()).sum();
            whole_tasks >= k as f64
        };
        capacities.iter().sum::<f64>() >= total_work && ranks.iter().filter(|k| longest[**k - 1] > 0.0).all(longest_fit)
    };
    let mut too_early: f64 = 1e-3;
    let mut enough = HORIZON;
    for _ in 0..24 {
        let middle = (too_early * enough).sqrt();
        if is_enough(middle) { enough = middle } else { too_early = middle }
    }
    too_early
}
