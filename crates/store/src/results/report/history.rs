//! Collects the jobs that ran a Sweep's attempts, and the totals of each pool.

use indexmap::IndexMap;
use serde::Serialize;

use super::Version;
use crate::model::{Line, Sample};
use crate::names::{PoolName, ShardName};
use crate::record::{JobStart, Outcome, Verdict, VmLife};
use crate::time::{Span, Time};

/// One attempt. There are many, so each is written as a JSON array:
///
/// 1. the index of its row;
/// 2. its start, in milliseconds after its job's `start`;
/// 3. its run time, in milliseconds;
/// 4. its verdict: 0 for a success, 1 if we ended it, and otherwise 2 plus the index of its cause.
#[derive(Clone, Copy, Serialize)]
struct Attempt(usize, i64, i64, usize, #[serde(skip)] Version);

#[derive(Serialize)]
pub struct Job {
    /// The job's position among all jobs.
    number: usize,
    #[serde(skip)]
    changed: Version,
    /// An index into the report's pools.
    pool: usize,
    /// An index into the report's steps.
    step: usize,
    node: String,
    /// When one of the job's attempts started. The starts of all its attempts are relative to this.
    start: Time,
    delay: Option<Sample>,
    slots: Option<u32>,
    /// The job's attempts, as far as their rows are shown.
    attempts: Vec<Attempt>,
}

#[derive(Clone, Default, Serialize)]
pub struct Pool {
    pub name: PoolName,
    jobs: u64,
    attempts: u64,
    succeeded: u64,
    /// The sum of the run times.
    busy: Span,
    /// How many attempts were moved away from the pool or one of its nodes, and the sum of their run times.
    moved: (u64, Span),
    /// The times of the first submission and of the last end.
    span: Option<(Time, Time)>,
    /// The model of a job's delay, fitted on the jobs of this Sweep alone.
    line: Line,
    iqr: f64,
    workers: Vec<VmLife>,
}

impl Pool {
    /// Adds those of these workers that existed while the pool worked for the Sweep.
    pub fn add_workers(&mut self, lives: impl Iterator<Item = VmLife>) {
        let Some((from, to)) = self.span else { return };
        self.workers.extend(lives.filter(|life| life.asked <= to && life.gone.is_none_or(|gone| gone >= from)));
    }
}

#[derive(Default)]
pub struct History {
    pools: IndexMap<PoolName, Pool>,
    jobs: IndexMap<(ShardName, u32), Job>,
}

fn millis(span: Span) -> i64 {
    (span.as_secs() * 1000.0).round() as i64
}

impl History {
    /// Counts an attempt. `row` is the index of its row, if that is shown, and `cause` the index of its cause.
    pub fn note(&mut self, step: usize, outcome: &Outcome, row: Option<usize>, cause: Option<usize>, version: Version) {
        let start = outcome.started.unwrap_or(outcome.at - outcome.ran);
        let succeeded = outcome.verdict == Verdict::Succeeded;
        let entry = self.pools.entry(outcome.pool.clone());
        let pool_index = entry.index();
        let pool = entry.or_default();
        let number = self.jobs.len();
        let job = self.jobs.entry((outcome.shard.clone(), outcome.job)).or_insert_with(|| {
            pool.jobs += 1;
            Job {
                number,
                changed: version,
                pool: pool_index,
                step,
                node: outcome.node.clone(),
                start,
                delay: None,
                slots: None,
                attempts: Vec::new(),
            }
        });
        if let Some(&JobStart { delay, slots }) = outcome.job_start.as_deref() {
            job.delay = Some(delay);
            job.slots = Some(slots);
        }
        job.changed = version;
        let verdict = match cause {
            Some(cause) => cause + 2,
            None if succeeded && !outcome.pruned => 0,
            None => 1,
        };
        if let Some(row) = row {
            job.attempts.push(Attempt(row, millis(start - job.start), millis(outcome.ran), verdict, version));
        }

        let from = job.delay.map_or(start, |delay| Time::from_secs(delay.submitted).min(start));
        let to = start + outcome.ran;
        pool.span = Some(pool.span.map_or((from, to), |span| (span.0.min(from), span.1.max(to))));
        pool.attempts += 1;
        pool.succeeded += u64::from(succeeded);
        pool.busy += outcome.ran;
        if outcome.moved {
            pool.moved = (pool.moved.0 + 1, pool.moved.1 + outcome.ran);
        }
    }

    pub fn pools(&self) -> Vec<Pool> {
        let fitted = |(index, (name, pool)): (usize, (&PoolName, &Pool))| {
            let samples: Vec<_> =
                self.jobs.values().filter(|job| job.pool == index).filter_map(|job| job.delay).collect();
            let line = Line::default().refit(&samples);
            Pool { name: name.clone(), line, iqr: line.iqr(&samples), ..pool.clone() }
        };
        self.pools.iter().enumerate().map(fitted).collect()
    }

    /// All jobs, or those that have changed `since` a version, with their attempts from after it.
    pub fn jobs(&self, since: Option<Version>) -> Vec<Job> {
        let with_new_attempts = |job: &Job| {
            let known = job.attempts.partition_point(|attempt| Some(attempt.4) <= since);
            Job { node: job.node.clone(), attempts: job.attempts[known..].into(), ..*job }
        };
        self.jobs.values().filter(|job| since < Some(job.changed)).map(with_new_attempts).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_pool_gets_the_line_of_its_own_jobs_and_the_workers_of_its_time() {
        let mut history = History::default();
        for (pool, per_job, n) in (1..=20).flat_map(|n| [("slow", 3.0, n), ("quick", 0.5, n)]) {
            let overhead = 8.0 + per_job * f64::from(n);
            let delay = Sample { submitted: 100.0, n, overhead, submission: 0.0 };
            let job_start = Some(Box::new(JobStart { delay, slots: 1 }));
            let (pool, shard, started) = (pool.into(), pool.into(), Some(100.0 + overhead));
            let first = Outcome {
                pool,
                shard,
                job: n,
                started: started.map(Time::from_secs),
                job_start,
                ran: Span::from_secs(2.0),
                ..Outcome::default()
            };
            history.note(0, &Outcome { job_start: None, ..first.clone() }, None, None, 0);
            history.note(0, &first, None, None, 0);
        }
        let mut pools = history.pools();
        let lines: Vec<_> = pools.iter().map(|pool| (pool.line.per_job, pool.line.base, pool.jobs)).collect();
        assert_eq!(lines, [(3.0, 8.0, 20), (0.5, 8.0, 20)]);

        let lives = [(0.0, Some(99.0)), (50.0, Some(101.0)), (160.0, None), (171.0, None)];
        pools[0].add_workers(lives.into_iter().map(|(asked, gone)| VmLife {
            asked: Time::from_secs(asked),
            joined: None,
            leaving: None,
            gone: gone.map(Time::from_secs),
        }));
        assert_eq!(pools[0].workers.iter().map(|life| life.asked.as_secs()).collect::<Vec<_>>(), [50.0, 160.0]);
    }
}
