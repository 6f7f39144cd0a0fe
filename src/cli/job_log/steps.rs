//! Tells the steps that `sacct` lists from its jobs. A step runs inside of its job, and waits in no queue.
//!
//! A step's id is its job's, a dot and a name or a number: `7.batch`, `7_3.0` in an array, `7+1.extern` in a
//! heterogeneous job. But HTCondor's `7.0` and PBS's `7.server` are jobs, so the dot alone is no sign.

use std::collections::HashSet;

use crate::model::LoggedJob;

const NAMED_STEPS: [&str; 3] = ["batch", "extern", "interactive"];

/// The ids in a log.
#[derive(Default)]
pub struct Ids {
    without_dot: HashSet<String>,
    has_named_steps: bool,
}

/// `sacct` ends a cell that is too long for its column with a +.
fn is_step_name(name: &str) -> bool {
    match name.strip_suffix('+') {
        Some(start) => NAMED_STEPS.iter().any(|named| named.starts_with(start)),
        None => NAMED_STEPS.contains(&name),
    }
}

impl Ids {
    pub fn add(&mut self, id: &str) {
        match id.split_once('.') {
            Some((_, step)) => self.has_named_steps |= is_step_name(step),
            None => {
                self.without_dot.insert(id.into());
            }
        }
    }

    pub fn is_step(&self, id: &str) -> bool {
        id.split_once('.').is_some_and(|(job, _)| self.has_named_steps || self.without_dot.contains(job))
    }
}

/// Whether `row` is a step of `job`, for a row that has no id or whose id was cut before its dot. `sacct` lists a job's
/// steps below it, each with no wait, and with no user or partition.
pub fn is_step_of(row: &LoggedJob, job: &LoggedJob) -> bool {
    let nobody = super::id("");
    let is_owned = |job: &LoggedJob| job.user != nobody || job.partition != nobody;
    is_owned(job) && !is_owned(row) && row.submit == row.start && (job.start..=job.end).contains(&row.start)
}

/// Whether a log without ids seems to list steps among its jobs. The sign is that most jobs that waited are followed by
/// a row that was both submitted and started at the moment when the job started.
pub fn seem_to_be_among(jobs: &[LoggedJob]) -> bool {
    let waited = || jobs.windows(2).filter(|pair| pair[0].started && pair[0].submit < pair[0].start);
    let followed = waited().filter(|pair| pair[1].submit == pair[0].start && pair[1].start == pair[0].start).count();
    followed > 2 && followed * 2 > waited().count()
}
