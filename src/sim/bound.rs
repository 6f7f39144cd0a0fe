//! A time before which no rule can have the last result, from an oracle that knows every wait.
//!
//! The oracle asks for every CPU at time 0, gets each as early as the queue would give it, and keeps the earliest
//! that the limits allow for as long as the pool lives. It then needs only enough capacity for the work.

use super::cluster::{Cluster, Notice};
use super::scenario::SimPool;
use super::world::Trouble;

/// A rule that has not finished by then never does.
pub const HORIZON: f64 = 60.0 * 86_400.0;
/// The oracle may pick its jobs from so many times as many as the limits allow at once.
const CHOICE: u32 = 3;

/// The pool and the start of each CPU.
fn cpus(pools: &[SimPool], cluster: &Cluster, tasks: u32, total: f64) -> Vec<(usize, f64)> {
    let mut cluster = cluster.clone();
    let mut wanted: Vec<_> = pools.iter().map(|pool| pool.width.cpu.min(pool.cpus).min(tasks)).collect();
    for (place, pool) in pools.iter().enumerate() {
        let jobs = CHOICE * wanted[place].div_ceil(pool.width.cpu_per_job);
        (0..jobs).for_each(|_| cluster.submit_loose(place, pool.width.cpu_per_job));
    }
    let (mut started, mut latest) = (Vec::new(), HORIZON);
    while wanted.iter().any(|wanted| *wanted > 0) {
        let Some((at, notice)) = cluster.next_by(latest) else { break };
        if let Notice::Started(job) = notice
            && let pool = cluster.jobs[job].pool
            && wanted[pool] > 0
        {
            wanted[pool] -= 1;
            started.push((pool, at));
            // A CPU is of no use once an earlier one could have done all the work alone.
            latest =
                if death(&cluster, pool).is_finite() { latest } else { latest.min(cluster.end_of(pool, at, total)) };
        }
    }
    started
}

/// When a pool has killed our jobs and will never start another.
fn death(cluster: &Cluster, pool: usize) -> f64 {
    let halted =
        |at: &f64| cluster.spells(pool, Trouble::Halt).any(|halt| halt.from <= *at && halt.until.is_infinite());
    cluster.spells(pool, Trouble::Kill).map(|kill| kill.from).filter(halted).fold(f64::INFINITY, f64::min)
}

pub fn lower_bound(pools: &[SimPool], cluster: &Cluster, times: &[f64]) -> f64 {
    let total: f64 = times.iter().sum();
    let cpus = cpus(pools, cluster, times.len() as u32, total);
    let deaths: Vec<_> = (0..pools.len()).map(|pool| death(cluster, pool)).collect();
    let mut longest = times.to_vec();
    longest.sort_by(|a, b| b.total_cmp(a));
    let ranks: Vec<_> = (0..=100).map(|step| (times.len() as f64).powf(f64::from(step) / 100.0) as usize).collect();
    // Tasks cannot be cut: for any k, the k longest must fit as whole tasks at least as long as the shortest of them.
    let enough = |time: f64| {
        let work = |&(pool, start): &(usize, f64)| cluster.work_between(pool, start, time.min(deaths[pool]));
        let capacities: Vec<_> = cpus.iter().map(work).collect();
        let fit = |&k: &usize| capacities.iter().map(|work| (work / longest[k - 1]).floor()).sum::<f64>() >= k as f64;
        capacities.iter().sum::<f64>() >= total && ranks.iter().filter(|k| longest[**k - 1] > 0.0).all(fit)
    };
    let (mut early, mut late): (f64, f64) = (1e-3, HORIZON);
    for _ in 0..24 {
        let middle = (early * late).sqrt();
        if enough(middle) { late = middle } else { early = middle }
    }
    early
}
