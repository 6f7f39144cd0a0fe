//! Learns a pool's overhead from its latest jobs, and its transfer speed from its latest transfers.

use serde::{Deserialize, Serialize};

use super::fit::{median, slope};
use super::{Line, Sample, Speed};

/// The most samples that are kept.
const MAX_SAMPLES: usize = 400;
/// A sample is forgotten once a job that was submitted this many seconds later has been sampled.
const MAX_SAMPLE_AGE: f64 = 6.0 * 3600.0;
const MAX_TRANSFERS: usize = 9;
/// A smaller transfer shows only the latency, which is part of B.
const MIN_TRANSFER_BYTES: u64 = 1 << 20;

/// One timed transfer of files to a site.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Transfer {
    pub bytes: u64,
    pub seconds: f64,
}

impl Transfer {
    /// The time that is due to the transfer's size, as opposed to latency. It is 0 for a small transfer.
    pub fn bulk_seconds(self) -> f64 {
        if self.bytes >= MIN_TRANSFER_BYTES { self.seconds } else { 0.0 }
    }
}

/// A pool's learnt model, with the samples that it is fitted on.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Learner {
    /// The line that was assumed before there was any sample.
    pub prior: Line,
    pub line: Line,
    /// The interquartile range of the samples around `line`.
    pub iqr: f64,
    /// The slope A without the time of submission, as in the paper's section 3.5. `None` unless n has varied.
    pub per_job_in_queue: Option<f64>,
    pub samples: Vec<Sample>,
    pub transfers: Vec<Transfer>,
    /// The CPUs that we had when further jobs of ours stopped starting.
    pub width: Option<u32>,
    /// How quickly tasks have run there, beside the other pools.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub speed: Option<Speed>,
}

impl Learner {
    pub fn new(prior: Line) -> Self {
        Self { prior, line: prior, ..Self::default() }
    }

    /// Adds a sample and refits the line. A job that is seen again after a restart counts once.
    pub fn learn(&mut self, sample: Sample) {
        if self.samples.iter().any(|known| (known.submitted, known.n) == (sample.submitted, sample.n)) {
            return;
        }
        self.forget_before(sample.submitted - MAX_SAMPLE_AGE);
        self.samples.push(sample);
        self.samples.drain(..self.samples.len().saturating_sub(MAX_SAMPLES));
        self.line = self.line.refit(&self.samples);
        self.iqr = self.line.iqr(&self.samples);
        let in_queue = |sample: &Sample| Sample { overhead: (sample.overhead - sample.submission).max(0.0), ..*sample };
        let queue_samples: Vec<_> = self.samples.iter().map(in_queue).collect();
        self.per_job_in_queue = slope(&queue_samples).map(|slope| slope.max(0.0));
    }

    pub fn forget_before(&mut self, time: f64) {
        self.samples.retain(|sample| sample.submitted >= time);
    }

    pub fn record_transfer(&mut self, transfer: Transfer) {
        if transfer.bulk_seconds() > 0.0 {
            self.transfers.push(transfer);
        }
        self.transfers.drain(..self.transfers.len().saturating_sub(MAX_TRANSFERS));
    }

    /// The time that staging takes for each byte. It is 0 until a large transfer has been timed.
    pub fn seconds_per_byte(&self) -> f64 {
        median(self.transfers.iter().map(|transfer| transfer.seconds / transfer.bytes as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_samples_are_forgotten_and_none_counts_twice() {
        let mut learner = Learner::new(Line::default());
        let sample = |submitted, overhead| Sample { submitted, n: 1, overhead, submission: 0.0 };
        for (job, overhead) in (0..600).map(|job| (job, if job < 380 { 100.0 } else { 5.0 })) {
            (0..2).for_each(|_| learner.learn(sample(f64::from(job), overhead)));
        }
        assert_eq!((learner.samples[0].submitted, learner.line.base), (200.0, 5.0));
        learner.learn(sample(86_400.0, 30.0));
        assert_eq!((learner.samples.len(), learner.line.base), (1, 30.0));
    }

    #[test]
    fn the_slope_is_also_given_without_the_time_of_submission() {
        let mut learner = Learner::new(Line::default());
        for (n, load) in (1..=20).map(|n| (n, f64::from(n))) {
            learner.learn(Sample { submitted: 0.0, n, overhead: 8.0 + 0.75 * load, submission: 0.5 * load });
        }
        assert_eq!((learner.line.per_job, learner.per_job_in_queue), (0.75, Some(0.25)));
    }
}
