//! Estimates how long a task takes on each pool, and how much longer a running task will take.

use std::collections::VecDeque;

use crate::time::Span;

/// With nothing known we plan for long tasks, so that every pool looks worth a try.
const UNKNOWN_RUN_TIME: f64 = 600.0;
/// The run times that are assumed until a task has ended, as multiples of the mean.
const ASSUMED_SHAPE: [f64; 5] = [1.2, 1.1, 1.0, 0.9, 0.8];
const SHORTEST: f64 = 0.001;
/// How many of a pool's latest run times are kept.
const RECENT_RUNS: usize = 128;
/// A pool's own mean is its scale once it has this many runs.
const ENOUGH_RUNS: usize = 8;
/// How much the speeds of pools are expected to differ, as a variance. A pool's runs must outweigh it.
const VARIANCE_BETWEEN_POOLS: f64 = 0.05;

/// The run times of attempts that ran to their end. The fields are in seconds.
#[derive(Debug, Clone, Default)]
pub struct Runs {
    count: u64,
    total: f64,
    longest: f64,
    /// The latest run times, the newest first.
    recent: VecDeque<f64>,
}

impl Runs {
    pub fn add(&mut self, ran: Span) {
        self.count += 1;
        self.total += ran.as_secs();
        self.longest = self.longest.max(ran.as_secs());
        self.recent.truncate(RECENT_RUNS - 1);
        self.recent.push_front(ran.as_secs());
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn total(&self) -> Span {
        Span::from_secs(self.total)
    }

    pub fn longest(&self) -> Span {
        Span::from_secs(self.longest)
    }

    pub fn mean(&self) -> Option<Span> {
        (self.count > 0).then(|| self.total() / self.count as f64)
    }
}

/// What has been observed of one step's run times on one pool.
pub struct Evidence<'a> {
    pub ended: Option<&'a Runs>,
    /// For how long each running task is known to have run.
    pub running: Vec<Span>,
}

impl Evidence<'_> {
    fn recent(&self) -> impl Iterator<Item = f64> {
        self.ended.into_iter().flat_map(|runs| runs.recent.iter().copied())
    }
}

/// The run times of one step on several pools, which are known by their indexes. The fields are in seconds.
#[derive(Debug, Clone)]
pub struct RunTimes {
    /// The mean run time on each pool.
    means: Vec<f64>,
    /// Whether the means are measured or given, and not a guess.
    informed: bool,
    /// The mean on each pool by the runs that have ended alone, without the tasks that are still running.
    scales: Vec<f64>,
    /// Run times as multiples of their pool's mean, the longest first, each with the sum up to and including it.
    shape: Vec<(f64, f64)>,
}

/// What a pool's own tasks, ended and running, say of its mean run time.
struct PoolMean {
    count: f64,
    mean: f64,
    /// The mean of the latest tasks alone, if it shows that the pool's speed has clearly changed.
    changed_to: Option<f64>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0.0), |(sum, count), value| (sum + value, count + 1.0));
    (count > 0.0).then(|| (sum / count).max(SHORTEST))
}

fn with_sums(runs: impl IntoIterator<Item = f64>) -> Vec<(f64, f64)> {
    let mut sum = 0.0;
    let with_sum = |run| {
        sum += run;
        (run, sum)
    };
    runs.into_iter().map(with_sum).collect()
}

impl RunTimes {
    pub fn mean(&self, pool: usize) -> Span {
        Span::from_secs(self.means[pool])
    }

    /// Whether the run times are measured or given, and not a guess.
    pub fn is_informed(&self) -> bool {
        self.informed
    }

    /// `hint` is the run time to assume until a task has ended.
    pub fn new(pools: &[Evidence<'_>], hint: Option<Span>) -> Self {
        let hint = hint.map(Span::as_secs);
        let Some(usual) = mean(pools.iter().flat_map(Evidence::recent)) else { return Self::unmeasured(pools, hint) };
        let scale = |pool: &Evidence<'_>| match mean(pool.recent()) {
            Some(own) if pool.recent().count() >= ENOUGH_RUNS => own,
            _ => usual,
        };
        let scales: Vec<_> = pools.iter().map(scale).collect();
        let mut shape = Vec::new();
        for (pool, scale) in pools.iter().zip(&scales) {
            shape.extend(pool.recent().map(|run| run / scale));
        }
        shape.sort_unstable_by(|a, b| b.total_cmp(a));
        let squared_deviations: f64 = shape.iter().map(|run| (run - 1.0).powi(2)).sum();
        let variance = (squared_deviations + 0.25) / (shape.len() + 1) as f64;
        let from_ended = Self { means: scales.clone(), scales, informed: true, shape: with_sums(shape) };

        // Each pool's mean is drawn towards the mean of all pools, the more so the fewer runs the pool has.
        let own: Vec<_> =
            pools.iter().enumerate().map(|(index, pool)| from_ended.pool_mean(index, pool, variance)).collect();
        let total_time: f64 = own.iter().map(|pool| pool.count * pool.mean).sum();
        let total_count: f64 = own.iter().map(|pool| pool.count).sum();
        let common_mean = total_time / total_count;
        let common_weight = variance / VARIANCE_BETWEEN_POOLS;
        let estimate = |pool: &PoolMean| {
            let blended = (pool.count * pool.mean + common_weight * common_mean) / (pool.count + common_weight);
            pool.changed_to.unwrap_or(blended).max(SHORTEST)
        };
        Self { means: own.iter().map(estimate).collect(), ..from_ended }
    }

    /// Guesses the run time while no task has ended. The guess grows with the longest running task.
    fn unmeasured(pools: &[Evidence<'_>], hint: Option<f64>) -> Self {
        let longest = pools.iter().flat_map(|pool| &pool.running).map(|ran| ran.as_secs()).fold(0.0, f64::max);
        let guess = match hint {
            Some(hint) => hint.max(2.0 * longest - 1.4 * hint),
            None => UNKNOWN_RUN_TIME.max(2.0 * longest),
        };
        let means = vec![guess.max(SHORTEST); pools.len()];
        Self { scales: means.clone(), means, informed: hint.is_some(), shape: with_sums(ASSUMED_SHAPE) }
    }

    /// Short tasks end first, so running tasks count too, each with the time that it is expected to take in all.
    fn pool_mean(&self, index: usize, pool: &Evidence<'_>, variance: f64) -> PoolMean {
        let running = || pool.running.iter().map(|elapsed| (*elapsed + self.remaining(index, *elapsed)).as_secs());
        let ended_count = pool.ended.map_or(0.0, |runs| runs.count as f64);
        let ended_total = pool.ended.map_or(0.0, |runs| runs.total);
        let count = ended_count + pool.running.len() as f64;
        let overall = (ended_total + running().sum::<f64>()) / count.max(1.0);
        let window = pool.running.len().max(ENOUGH_RUNS);
        // A running task is more likely a long one, by a factor of 1 + variance.
        let ratio_by_chance = 1.1 + variance + 3.0 * (variance / window as f64).sqrt();
        let latest = mean(pool.recent().take(window).chain(running()));
        let changed_to = latest.filter(|latest| (latest / overall).ln().abs() > ratio_by_chance.ln());
        PoolMean { count, mean: overall, changed_to }
    }

    /// How much longer a task runs, given that it has run for `elapsed`. A task that has outlasted all others is
    /// expected to overrun by as much again.
    pub fn remaining(&self, pool: usize, elapsed: Span) -> Span {
        let mean = self.means[pool];
        let elapsed = elapsed.as_secs();
        let count_longer_runs = |scale: f64| self.shape.partition_point(|(run, _)| run * scale > elapsed);
        let overrun = if count_longer_runs(self.scales[pool]) == 0 { elapsed - self.scales[pool] } else { 0.0 };
        let remaining = match count_longer_runs(mean) {
            0 => elapsed - mean,
            count => {
                let (_, sum) = self.shape[count - 1];
                sum / count as f64 * mean - elapsed
            }
        };
        Span::from_secs(overrun.max(remaining))
    }

    /// The time that the longest of `tasks` tasks is expected to take, as a multiple of the mean.
    pub fn longest_of(&self, tasks: u64) -> f64 {
        let rank = (self.shape.len() as f64 * 0.7 / tasks.max(1) as f64) as usize;
        self.shape.get(rank).map_or(1.0, |(run, _)| run.max(1.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn runs(times: impl IntoIterator<Item = f64>) -> Runs {
        let mut runs = Runs::default();
        for time in times {
            runs.add(Span::from_secs(time));
        }
        runs
    }

    fn means(pools: &[(&Runs, &[f64])]) -> Vec<f64> {
        let pools: Vec<_> = pools
            .iter()
            .map(|(ended, running)| Evidence {
                ended: Some(ended),
                running: running.iter().copied().map(Span::from_secs).collect(),
            })
            .collect();
        RunTimes::new(&pools, None).means.iter().map(|mean| mean.round()).collect()
    }

    #[test]
    fn steady_tasks_show_each_pools_speed_and_an_untried_pool_gets_the_mean() {
        let (fast, slow) = (runs([10.0; 50]), runs([20.0; 50]));
        assert_eq!(means(&[(&fast, &[3.0]), (&slow, &[3.0]), (&Runs::default(), &[])]), [10.0, 20.0, 15.0]);
    }

    #[test]
    fn one_long_task_among_uneven_ones_does_not_make_its_pool_slow() {
        let uneven = runs((0..100).map(|task| if task % 10 == 0 { 91.0 } else { 1.0 }));
        assert_eq!(means(&[(&uneven, &[]), (&runs([91.0]), &[])]), [10.0, 11.0]);
    }

    #[test]
    fn a_pool_that_slows_is_noticed_before_any_slow_task_ends() {
        assert!(means(&[(&runs([10.0; 5000]), &[40.0; 16])])[0] >= 40.0);
    }

    #[test]
    fn what_is_left_of_a_task_follows_from_the_ones_that_ran_as_long() {
        let uneven = runs([[1.0; 9], [1.0; 9], [100.0; 9]].concat());
        let times = RunTimes::new(&[Evidence { ended: Some(&uneven), running: vec![] }], None);
        assert_eq!(
            [0.0, 2.0, 200.0].map(|elapsed| times.remaining(0, Span::from_secs(elapsed)).as_secs().round()),
            [34.0, 98.0, 166.0]
        );
    }
}
