//! Estimates how long a task of mean size takes on each pool, and how much longer a running task will take.

use super::runs::SHORTEST;
use super::stall::{Survival, Suspect};
use super::{Run, Slowdown};
use crate::time::Span;

/// With nothing known we plan for long tasks, so that every pool looks worth a try.
const UNKNOWN_RUN_TIME: f64 = 600.0;
/// The run times that are assumed until a task has ended, as multiples of the mean.
const ASSUMED_SHAPE: [f64; 5] = [1.2, 1.1, 1.0, 0.9, 0.8];
/// A pool's own mean is its scale once it has this many runs.
const ENOUGH_RUNS: usize = 8;
/// Fewer tasks than this prove nothing of their pool.
const FEWEST_TO_PROVE: f64 = 4.0;
/// How much the speeds of pools are expected to differ, as a variance. A pool's runs must outweigh it.
const VARIANCE_BETWEEN_POOLS: f64 = 0.15;
/// The same, for how much a pool's speed differs from what was expected of it.
const VARIANCE_AROUND_PRIOR: f64 = 0.04;
/// A pool that may have stalled is held against at most so many others.
const MOST_POOLS_COMPARED: usize = 4;
/// Of the tasks that have run for some time, this share counts as long.
const LONG_SHARE: f64 = 0.1;
/// Run times whose standard deviation is at most this share of their mean have no long tail.
const NO_TAIL: f64 = 0.3;
/// With more, a long task is taken to need its elapsed time again so many times for each unit beyond that, up to the limit.
const LONG_TAIL: (f64, f64) = (2.0, 3.0);

/// What has been observed of one step's run times on one pool. All work is scaled to a task of mean size.
#[derive(Default)]
pub struct Evidence {
    /// How many tasks have succeeded.
    pub count: u64,
    /// Their mean work.
    pub mean: f64,
    /// The mean of the logarithm of their work.
    pub mean_log: f64,
    /// The latest of them, the newest first.
    pub recent: Vec<Run>,
    pub running: Vec<Run>,
    /// The running tasks that were moved before, which are not in `running`. They had outlasted others, so they may well be
    /// long ones, and are no evidence against their new pool.
    pub restarted: Vec<Run>,
    /// Whether the pool's runners measure their pace.
    pub has_pace: bool,
    /// The attempts that we have lately moved away.
    pub moved: Vec<Run>,
    /// The speed that is expected of the pool before any task has ended, where 1 is that of the average pool.
    pub expected_speed: Option<f64>,
}

impl Evidence {
    fn recent(&self) -> impl Iterator<Item = f64> {
        self.recent.iter().map(|run| run.work)
    }

    fn prior(&self) -> f64 {
        1.0 / self.expected_speed.unwrap_or(1.0)
    }
}

/// The run times of one step on several pools, which are known by their indexes. The fields are in seconds.
#[derive(Debug, Clone)]
pub struct RunTimes {
    /// The mean run time on each pool, as it is now.
    means: Vec<f64>,
    /// The mean on each pool by all of its tasks, in which no long task weighs much.
    lasting_means: Vec<f64>,
    stalls: Vec<Slowdown>,
    /// Whether the means are measured or given, and not a guess.
    informed: bool,
    /// The mean on each pool by the runs that have ended alone, without the tasks that are still running.
    scales: Vec<f64>,
    /// Run times as multiples of their pool's mean, the longest first, each with the sum up to and including it.
    shape: Vec<(f64, f64)>,
    /// The variance of those multiples.
    variance: f64,
}

/// What a pool's own tasks, ended and running, say of its mean run time.
struct PoolMean {
    count: f64,
    mean: f64,
    /// The mean of the logarithms. It says more of the pool's speed, since the longest tasks and their unseen ends weigh less.
    mean_log: f64,
    /// How many tasks that rests on.
    witnesses: f64,
    /// The mean of the latest tasks alone, if it shows that the pool's speed has clearly changed.
    changed_to: Option<f64>,
}

fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    super::mean(values).map(|mean| mean.max(SHORTEST))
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

    /// The mean that holds against a pool as evidence, apart from a [`Self::stall`]. A few long tasks barely change it.
    pub fn lasting_mean(&self, pool: usize) -> Span {
        Span::from_secs(self.lasting_means[pool])
    }

    /// How much a pool has slowed down, by its tasks that fail to end.
    pub fn stall(&self, pool: usize) -> Slowdown {
        self.stalls[pool]
    }

    /// Whether the run times are measured or given, and not a guess.
    pub fn is_informed(&self) -> bool {
        self.informed
    }

    /// `hint` is the run time to assume until a task has ended.
    pub fn new(pools: &[Evidence], hint: Option<Span>) -> Self {
        let hint = hint.map(Span::as_secs);
        let usual = mean(pools.iter().flat_map(|pool| pool.recent().map(|work| work / pool.prior())));
        let Some(usual) = usual else { return Self::unmeasured(pools, hint) };
        let scale = |pool: &Evidence| match mean(pool.recent()) {
            Some(own) if pool.recent.len() >= ENOUGH_RUNS => own,
            _ => usual * pool.prior(),
        };
        let scales: Vec<_> = pools.iter().map(scale).collect();
        let mut shape = Vec::new();
        for (pool, scale) in pools.iter().zip(&scales) {
            shape.extend(pool.recent().map(|run| run / scale));
        }
        shape.sort_unstable_by(|a, b| b.total_cmp(a));
        let squared_deviations: f64 = shape.iter().map(|run| (run - 1.0).powi(2)).sum();
        let variance = (squared_deviations + 0.25) / (shape.len() + 1) as f64;
        let mut times = Self::of_scales(scales, true, shape);

        times.variance = variance;
        let logs = pools.iter().flat_map(|pool| pool.recent.iter().map(|run| (run.log_work() - pool.mean_log).powi(2)));
        let log_variance = (logs.sum::<f64>() + 0.25) / (times.shape.len() + 1) as f64;

        // Each pool's speed is drawn towards what is expected of it, the more so the fewer runs the pool has.
        let own: Vec<_> = pools.iter().enumerate().map(|(index, pool)| times.pool_mean(index, pool)).collect();
        let witnesses: f64 = own.iter().map(|own| own.witnesses).sum();
        let departure = |(own, pool): (&PoolMean, &Evidence)| own.witnesses * (own.mean_log - pool.prior().ln());
        let common = own.iter().zip(pools).map(departure).sum::<f64>() / witnesses;
        let relative_time = |(own, pool): (&PoolMean, &Evidence)| {
            let doubt = log_variance / pool.expected_speed.map_or(VARIANCE_BETWEEN_POOLS, |_| VARIANCE_AROUND_PRIOR);
            let believed = if own.witnesses >= FEWEST_TO_PROVE { own.witnesses / (own.witnesses + doubt) } else { 0.0 };
            pool.prior() * (believed * (own.mean_log - pool.prior().ln() - common)).exp()
        };
        let relative: Vec<_> = own.iter().zip(pools).map(relative_time).collect();
        let total: f64 = own.iter().zip(&relative).map(|(own, relative)| own.count * own.mean / relative).sum();
        let level = total / own.iter().map(|own| own.count).sum::<f64>();
        for (index, (own, relative)) in own.iter().zip(relative).enumerate() {
            times.lasting_means[index] = (level * relative).max(SHORTEST);
            // Too few tasks to prove anything are still the best guess for the next ones.
            let believed = if own.witnesses < FEWEST_TO_PROVE {
                own.count / (own.count + variance / VARIANCE_AROUND_PRIOR)
            } else {
                0.0
            };
            let guess = times.lasting_means[index] + believed * (own.mean - times.lasting_means[index]);
            times.means[index] = own.changed_to.unwrap_or(guess).max(SHORTEST);
        }
        times.stalls = (0..pools.len()).map(|index| times.find_stall(index, pools).unwrap_or(Slowdown::NONE)).collect();
        times
    }

    fn of_scales(scales: Vec<f64>, informed: bool, shape: impl IntoIterator<Item = f64>) -> Self {
        let stalls = vec![Slowdown::NONE; scales.len()];
        Self {
            means: scales.clone(),
            lasting_means: scales.clone(),
            stalls,
            informed,
            scales,
            shape: with_sums(shape),
            variance: 0.0,
        }
    }

    /// Guesses the run time while no task has ended. The guess grows with the longest running task.
    fn unmeasured(pools: &[Evidence], hint: Option<f64>) -> Self {
        let running = pools.iter().flat_map(|pool| pool.running.iter().map(|run| run.work / pool.prior()));
        let longest = running.fold(0.0, f64::max);
        let guess = match hint {
            Some(hint) => hint.max(2.0 * longest - 1.4 * hint),
            None => UNKNOWN_RUN_TIME.max(2.0 * longest),
        };
        let scales = pools.iter().map(|pool| (guess * pool.prior()).max(SHORTEST)).collect();
        Self::of_scales(scales, hint.is_some(), ASSUMED_SHAPE)
    }

    /// Short tasks end first, so running tasks count too, each with the time that it is expected to take in all.
    fn pool_mean(&self, index: usize, pool: &Evidence) -> PoolMean {
        let variance = self.variance;
        let in_all = |run: &Run| run.work + self.remaining(index, Span::from_secs(run.work)).as_secs();
        let running: Vec<_> = pool.running.iter().map(in_all).collect();
        let count = pool.count as f64 + running.len() as f64;
        let overall = (pool.count as f64 * pool.mean + running.iter().sum::<f64>()) / count.max(1.0);

        // No unfinished task counts as much longer than any has been so far. One that was moved early shows nothing.
        let cap = self.scales[index] * self.shape[0].0.max(2.0);
        let overdue = pool.moved.iter().filter(|run| run.work > self.scales[index]).map(|run| 2.0 * run.work);
        let unfinished: Vec<_> =
            running.iter().copied().chain(overdue).map(|work| work.clamp(SHORTEST, cap).ln()).collect();
        let witnesses = (pool.count as usize + unfinished.len()) as f64;
        let mean_log = (pool.count as f64 * pool.mean_log + unfinished.iter().sum::<f64>()) / witnesses.max(1.0);

        let window = running.len().max(ENOUGH_RUNS);
        // A running task is more likely a long one, by a factor of 1 + variance.
        let ratio_by_chance = 1.1 + variance + 3.0 * (variance / window as f64).sqrt();
        // Once a pool starts no more tasks, those that end last are the longest. Those that started last are a fair sample.
        let ended = pool.recent.iter().map(|run| (run.started, run.work));
        let mut latest: Vec<_> = ended.chain(pool.running.iter().map(|run| run.started).zip(running)).collect();
        latest.sort_by(|a, b| b.0.total_cmp(&a.0));
        let latest = mean(latest.into_iter().take(window + pool.running.len()).map(|(_, work)| work));
        let changed_to = latest.filter(|latest| (latest / overall).ln().abs() > ratio_by_chance.ln());
        PoolMean { count, mean: overall, mean_log, witnesses, changed_to }
    }

    fn find_stall(&self, index: usize, pools: &[Evidence]) -> Option<Slowdown> {
        let others = pools.iter().enumerate().filter(|(other, pool)| *other != index && !pool.recent.is_empty());
        let others: Vec<_> = others.take(MOST_POOLS_COMPARED).collect();
        let quickest = others.iter().map(|(other, _)| self.lasting_means[*other]).reduce(f64::min)?;
        let survival = || {
            let mut runs = Vec::new();
            for (other, pool) in &others {
                let scale = self.lasting_means[*other];
                runs.extend(pool.recent().map(|work| (work / scale, true)));
                runs.extend(pool.running.iter().chain(&pool.restarted).map(|run| (run.work / scale, false)));
            }
            Survival::new(runs)
        };
        let Evidence { recent, running, moved, mean, has_pace, .. } = &pools[index];
        // The pool's lasting mean is raised by the very tasks that are in question.
        let own = if recent.len() >= ENOUGH_RUNS { *mean } else { self.scales[index] };
        Suspect {
            ended: recent,
            unfinished: &[&running[..], moved].concat(),
            scale: own.max(quickest),
            has_pace: *has_pace,
        }
        .stall(survival)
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

    /// The same, by the pool's lasting mean, if the task turns out to be a long one. Those decide when a step ends.
    pub fn long_remaining(&self, pool: usize, elapsed: Span) -> Span {
        let (mean, elapsed) = (self.lasting_means[pool], elapsed.as_secs());
        let longer_runs = self.shape.partition_point(|(run, _)| run * mean > elapsed);
        let (long_run, _) = self.shape[(LONG_SHARE * longer_runs as f64) as usize];
        // The few longest runs so far say little of how long a run can be.
        let overrun = if longer_runs < ENOUGH_RUNS { elapsed - mean } else { 0.0 };
        // Where run times vary widely, a task that has run for long is likely to run for much longer still.
        let by_tail = elapsed * (LONG_TAIL.0 * (self.variance.sqrt() - NO_TAIL)).min(LONG_TAIL.1);
        Span::from_secs((long_run * mean - elapsed).max(overrun).max(by_tail).max(0.0))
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
    use crate::time::Time;

    /// A pool whose tasks have taken these times one after another, and whose running tasks have taken these so far.
    fn pool(ended: impl IntoIterator<Item = f64>, running: &[f64]) -> Evidence {
        let mut now = Time::from_secs(0.0);
        let run = |started, work| Run { task: 0, started, until: started + Span::from_secs(work), work };
        let mut recent = Vec::new();
        for work in ended {
            recent.insert(0, run(now, work));
            now = recent[0].until;
        }
        let (count, mean) = (recent.len() as u64, mean(recent.iter().map(|run| run.work)).unwrap_or(0.0));
        let mean_log = recent.iter().map(|run| run.log_work()).sum::<f64>() / count.max(1) as f64;
        recent.truncate(128);
        Evidence {
            count,
            mean,
            mean_log,
            recent,
            running: running.iter().map(|work| run(now, *work)).collect(),
            ..Evidence::default()
        }
    }

    fn means(pools: &[Evidence]) -> Vec<f64> {
        RunTimes::new(pools, None).means.iter().map(|mean| mean.round()).collect()
    }

    #[test]
    fn a_pool_is_not_slow_because_its_longest_tasks_end_last() {
        let mut tail = pool([2.0; 100], &[]);
        let long = |work| Run { task: 0, started: Time::from_secs(0.0), until: Time::from_secs(work), work };
        tail.recent.splice(0..0, [300.0, 280.0, 260.0, 240.0, 220.0].map(long));
        let own = RunTimes::new(std::slice::from_ref(&tail), None).means[0];
        assert!(own < 5.0, "{own}");
    }

    #[test]
    fn steady_tasks_show_each_pools_speed_and_an_untried_pool_gets_what_is_expected_of_it() {
        assert_eq!(means(&[pool([10.0; 50], &[3.0]), pool([20.0; 50], &[3.0]), pool([], &[])]), [10.0, 20.0, 14.0]);
        let expected = |speed, pool| Evidence { expected_speed: Some(speed), ..pool };
        assert_eq!(means(&[expected(2.0, pool([10.0; 50], &[])), expected(0.5, pool([], &[]))]), [10.0, 40.0]);
    }

    #[test]
    fn one_long_task_does_not_make_its_pool_slow() {
        let uneven = pool((0..100).map(|task| if task % 10 == 0 { 91.0 } else { 1.0 }), &[]);
        assert_eq!(means(&[uneven, pool([91.0], &[])]), [11.0, 12.0]);
        for own_ended in [0, 3, 50] {
            let times = RunTimes::new(&[pool([10.0; 100], &[]), pool(vec![10.0; own_ended], &[5000.0])], None);
            assert!(
                times.lasting_means[1] < 1.3 * times.lasting_means[0] && !times.stall(1).is_slowed(),
                "{own_ended}"
            );
        }
    }

    #[test]
    fn a_pool_that_slows_is_noticed_before_any_slow_task_ends() {
        let times = RunTimes::new(&[pool([10.0; 5000], &[40.0; 16]), pool([10.0; 5000], &[4.0; 16])], None);
        assert!(times.means[0] >= 40.0 && times.stall(0).factor == 10.0 && !times.stall(1).is_slowed());
    }

    #[test]
    fn tasks_that_were_moved_here_or_that_compute_at_the_usual_pace_show_no_stall() {
        let stalls = |suspect| RunTimes::new(&[suspect, pool([10.0; 5000], &[4.0; 16])], None).stall(0).is_slowed();
        let overdue = || pool([10.0; 5000], &[30.0; 16]);
        assert!(stalls(overdue()));
        assert!(!stalls(Evidence { restarted: overdue().running, running: Vec::new(), ..overdue() }));
        assert!(!stalls(Evidence { has_pace: true, ..overdue() }));
    }

    #[test]
    fn what_is_left_of_a_task_follows_from_the_ones_that_ran_as_long() {
        let times = RunTimes::new(&[pool([[1.0; 9], [1.0; 9], [100.0; 9]].concat(), &[])], None);
        assert_eq!(
            [0.0, 2.0, 200.0].map(|elapsed| times.remaining(0, Span::from_secs(elapsed)).as_secs().round()),
            [34.0, 98.0, 166.0]
        );
    }
}
