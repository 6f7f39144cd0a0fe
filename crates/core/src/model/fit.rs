//! Fits A·n + B on medians, so that a few stuck jobs do not move it.

use serde::{Deserialize, Serialize};

/// A job's overhead is `per_job`·n + `base`, with n of our jobs in flight when it is submitted, itself included.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Line {
    pub per_job: f64,
    pub base: f64,
}

impl Line {
    pub fn at(self, n: u32) -> f64 {
        self.per_job * f64::from(n) + self.base
    }
}

/// The measured overhead of one job.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    pub submitted: f64,
    /// How many of our jobs were in flight when this job was submitted, itself included.
    pub n: u32,
    pub overhead: f64,
    /// The part of the overhead before the scheduler had accepted the job.
    pub submission: f64,
}

/// Fewer samples than this say nothing of the slope.
pub(super) const LEAST_SAMPLES: usize = 6;
/// Fewer distinct values of n than this say nothing of the slope.
pub(super) const LEAST_LOADS: usize = 3;
/// Samples are merged into at most this many groups, because every pair of groups is compared.
const MOST_GROUPS: usize = 32;

/// The value that `share` of the values lie below; 0 if there are none.
fn quantile(values: impl Iterator<Item = f64>, share: f64) -> f64 {
    let mut sorted: Vec<_> = values.collect();
    sorted.sort_by(f64::total_cmp);
    let rank = share * sorted.len().saturating_sub(1) as f64;
    match (sorted.get(rank.floor() as usize), sorted.get(rank.ceil() as usize)) {
        (Some(low), Some(high)) => low + (high - low) * rank.fract(),
        _ => 0.0,
    }
}

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    quantile(values, 0.5)
}

/// Estimates A, if n has varied enough. Samples with similar n are grouped, each group is reduced to its median point,
/// and the result is the median of the slopes between all pairs of those points.
pub(super) fn slope(samples: &[Sample]) -> Option<f64> {
    let mut sorted = samples.to_vec();
    sorted.sort_by_key(|sample| sample.n);
    let loads: Vec<&[Sample]> = sorted.chunk_by(|a, b| a.n == b.n).collect();
    if samples.len() < LEAST_SAMPLES || loads.len() < LEAST_LOADS {
        return None;
    }
    let centre = |group: &[&[Sample]]| {
        let members = || group.iter().copied().flatten();
        (median(members().map(|sample| f64::from(sample.n))), median(members().map(|sample| sample.overhead)))
    };
    let centres: Vec<_> = loads.chunks(loads.len().div_ceil(MOST_GROUPS)).map(centre).collect();
    let mut slopes = Vec::new();
    for (index, (low_n, low_overhead)) in centres.iter().enumerate() {
        for (high_n, high_overhead) in &centres[index + 1..] {
            slopes.push((high_overhead - low_overhead) / (high_n - low_n));
        }
    }
    Some(median(slopes.into_iter()))
}

impl Line {
    /// The line through these samples. It keeps this line's slope unless n has varied, and is never negative.
    pub fn refit(self, samples: &[Sample]) -> Self {
        if samples.is_empty() {
            return self;
        }
        let per_job = slope(samples).unwrap_or(self.per_job).max(0.0);
        let base = median(samples.iter().map(|sample| sample.overhead - per_job * f64::from(sample.n)));
        if base >= 0.0 {
            return Self { per_job, base };
        }
        // The base would be negative, so the line is fitted through the origin.
        let per_job = median(samples.iter().map(|sample| sample.overhead / f64::from(sample.n)));
        Self { per_job, base: 0.0 }
    }

    /// The interquartile range of the samples around this line.
    pub fn iqr(self, samples: &[Sample]) -> f64 {
        let residuals = || samples.iter().map(|sample| sample.overhead - self.at(sample.n));
        quantile(residuals(), 0.75) - quantile(residuals(), 0.25)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOPHIA: Line = Line { per_job: 0.74, base: 8.25 };

    fn samples(loads: impl Iterator<Item = u32>, overhead: impl Fn(u32) -> f64) -> Vec<Sample> {
        loads.map(|n| Sample { submitted: 0.0, n, overhead: overhead(n), submission: 0.0 }).collect()
    }

    #[test]
    fn a_tenth_of_stuck_jobs_barely_moves_the_fit() {
        let stuck = samples(1..=200, |n| if n % 10 == 0 { 3000.0 } else { SOPHIA.at(n) });
        let line = Line::default().refit(&stuck);
        assert!((line.per_job - 0.74).abs() < 0.02 && (line.base - 8.25).abs() < 1.5, "{line:?}");
    }

    #[test]
    fn the_slope_is_kept_while_n_stands_still() {
        let line = SOPHIA.refit(&samples([4; 20].into_iter(), |_| 22.96));
        assert_eq!((line.per_job, line.base.round()), (0.74, 20.0));
    }

    #[test]
    fn neither_figure_goes_negative() {
        assert_eq!(SOPHIA.refit(&samples(1..=9, |n| f64::from(10 - n))), Line { per_job: 0.0, base: 5.0 });
        let knee = SOPHIA.refit(&samples(1..=40, |n| f64::from(n.saturating_sub(10)) * 5.0));
        assert!(knee.base == 0.0 && knee.per_job > 0.0, "{knee:?}");
    }

    #[test]
    fn the_iqr_is_of_the_distance_from_the_line() {
        let spread = samples(1..=100, |n| SOPHIA.at(n) + f64::from(n % 2) * 4.0);
        assert!((SOPHIA.iqr(&spread) - 4.0).abs() < 1e-9);
    }
}
