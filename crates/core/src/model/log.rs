//! Fits the overhead A·n + B on the jobs in a scheduler's log, as the paper does on its probes.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};

use serde::Serialize;

use super::fit::{LEAST_LOADS, LEAST_SAMPLES, slope};
use super::{Line, Sample};

/// A job that never started has `start` and `end` both at the time when it left the queue, or at infinity.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct LoggedJob {
    pub submit: f64,
    pub start: f64,
    pub end: f64,
    pub started: bool,
    pub cpus: u32,
    pub user: i64,
    pub partition: i64,
}

/// The line that fits a log, and how much data it rests on.
#[derive(Debug, Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Fitted {
    pub per_job: f64,
    pub base: f64,
    pub iqr: f64,
    pub samples: usize,
    pub users: usize,
    /// The largest n.
    pub most_in_flight: u32,
}

/// Takes a sample from each job that started. A job's n counts its user's jobs in flight on its partition, itself
/// included. Jobs that were submitted in the same instant count in the order of the log.
fn samples(jobs: &[LoggedJob]) -> Vec<Sample> {
    let mut jobs = jobs.to_vec();
    jobs.sort_by(|a, b| a.submit.total_cmp(&b.submit));
    let millis = |time: f64| (time * 1000.0).round() as i64;
    let mut in_flight = HashMap::<_, BinaryHeap<_>>::new();
    let mut samples = Vec::new();
    for job in jobs {
        let ends = in_flight.entry((job.user, job.partition)).or_default();
        while ends.peek().is_some_and(|Reverse(end)| *end <= millis(job.submit)) {
            ends.pop();
        }
        // A job that came and went within the instant was still there for those submitted after it.
        ends.push(Reverse(millis(job.end).max(millis(job.submit).saturating_add(1))));
        if job.started {
            let overhead = job.start - job.submit;
            samples.push(Sample { submitted: job.submit, n: ends.len() as u32, overhead, submission: 0.0 });
        }
    }
    samples
}

/// Fits a line on the jobs. The error says why they cannot give one.
pub fn fit_log(jobs: &[LoggedJob]) -> Result<Fitted, String> {
    let samples = samples(jobs);
    if samples.len() < LEAST_SAMPLES {
        return Err(format!("too few jobs: {} started, and a fit needs at least {LEAST_SAMPLES}", samples.len()));
    }
    if slope(&samples).is_none() {
        let loads = samples.iter().map(|sample| sample.n).collect::<HashSet<_>>().len();
        return Err(format!(
            "no spread in n: the number of jobs in flight takes too few different values ({loads}), and a slope needs at least \
             {LEAST_LOADS}; give a log in which jobs overlap, or use `sweepgrid calibrate`"
        ));
    }
    let line = Line::default().refit(&samples);
    let users = jobs.iter().map(|job| job.user).collect::<HashSet<_>>().len();
    let most_in_flight = samples.iter().map(|sample| sample.n).max().unwrap_or(0);
    Ok(Fitted {
        per_job: line.per_job,
        base: line.base,
        iqr: line.iqr(&samples),
        samples: samples.len(),
        users,
        most_in_flight,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn n_counts_a_users_own_jobs_in_flight_and_those_of_one_instant_in_order() {
        let job =
            |user, submit, end| LoggedJob { submit, start: submit, end, started: true, user, ..LoggedJob::default() };
        let jobs = [job(1, 9.0, 20.0), job(1, 0.0, 0.0), job(1, 0.0, 9.0), job(2, 1.0, 30.0), job(1, 0.0, 10.0)];
        assert_eq!(samples(&jobs).iter().map(|sample| sample.n).collect::<Vec<_>>(), [1, 2, 3, 1, 2]);
    }
}
