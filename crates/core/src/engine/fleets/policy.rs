//! When a worker starts and when one stops. The policies are the variants of Kacsuk and Marosi, whose n is our `max`, whose q
//! is `jobs_per_worker`, whose k is the number of workers, and whose tj is the number of jobs.

use crate::api::WorkerPolicy;
use crate::engine::pools::ScalingRule;
use crate::reason::WorkerReason;
use crate::time::Span;

/// A worker that is booting or ready.
#[derive(Debug, Clone, Copy, Default)]
pub struct WorkerLoad {
    pub jobs: u32,
    /// How long ago the worker last had a job.
    pub idle: Span,
    /// Whether a job has ever begun on the worker.
    pub used: bool,
}

#[derive(Debug, Clone, Default)]
pub struct FleetLoad {
    /// The pool's jobs, including those that wait for a worker.
    pub jobs: u32,
    pub workers: Vec<WorkerLoad>,
    /// How long ago a job was last submitted.
    pub since_last_job: Span,
}

/// How many more jobs a worker can take.
fn room(rule: &ScalingRule, worker: &WorkerLoad) -> u32 {
    let is_spent = rule.policy == WorkerPolicy::WorkerPerJob && worker.used;
    if is_spent { 0 } else { rule.jobs_per_worker.saturating_sub(worker.jobs) }
}

pub fn workers_to_start(rule: &ScalingRule, load: &FleetLoad) -> u32 {
    let workers = load.workers.len() as u32;
    let provided_for = match rule.policy {
        WorkerPolicy::SharedQueue => rule.jobs_per_worker * workers,
        WorkerPolicy::QueuePerWorker | WorkerPolicy::WorkerPerJob => {
            load.workers.iter().map(|worker| worker.jobs + room(rule, worker)).sum()
        }
    };
    let wanted = load.jobs.saturating_sub(provided_for).div_ceil(rule.jobs_per_worker);
    wanted.max(rule.min.saturating_sub(workers)).min(rule.max.saturating_sub(workers))
}

/// The index of a worker to stop, and why.
pub fn worker_to_stop(rule: &ScalingRule, load: &FleetLoad) -> Option<(usize, WorkerReason)> {
    if let Some(spent) = load.workers.iter().position(|worker| worker.jobs == 0 && room(rule, worker) == 0) {
        return Some((spent, WorkerReason::JobEnded));
    }
    let workers = load.workers.len() as u32;
    let by_idleness = |a: &WorkerLoad, b: &WorkerLoad| a.jobs.cmp(&b.jobs).then(b.idle.total_cmp(&a.idle));
    let (index, idlest) = load.workers.iter().enumerate().min_by(|(_, a), (_, b)| by_idleness(a, b))?;
    if workers > rule.max {
        return Some((index, WorkerReason::MaxLowered));
    }
    let is_needless = match rule.policy {
        WorkerPolicy::SharedQueue => {
            let others_suffice = load.jobs < rule.jobs_per_worker * (workers - 1) || load.jobs == 0;
            others_suffice && load.since_last_job >= rule.idle_timeout
        }
        WorkerPolicy::QueuePerWorker | WorkerPolicy::WorkerPerJob => {
            // A worker stays if the waiting jobs would start another at once.
            let mut without = load.clone();
            without.workers.remove(index);
            idlest.jobs == 0 && idlest.idle >= rule.idle_timeout && workers_to_start(rule, &without) == 0
        }
    };
    (is_needless && workers > rule.min).then_some((index, WorkerReason::NotNeeded))
}

#[cfg(test)]
mod tests {
    use WorkerPolicy::*;
    use proptest::prelude::*;

    use super::*;
    use crate::engine::testing::secs;

    const IDLE: f64 = 1200.0;

    fn rule(policy: WorkerPolicy, min: u32, max: u32, q: u32) -> ScalingRule {
        ScalingRule {
            policy,
            min,
            max,
            jobs_per_worker: if policy == WorkerPerJob { 1 } else { q },
            idle_timeout: secs(IDLE),
        }
    }

    /// Whatever has no job has had none for so long.
    fn load(jobs: u32, on_workers: &[u32], quiet: f64) -> FleetLoad {
        let worker =
            |jobs: &u32| WorkerLoad { jobs: *jobs, idle: secs(if *jobs == 0 { quiet } else { 0.0 }), used: *jobs > 0 };
        FleetLoad { jobs, workers: on_workers.iter().map(worker).collect(), since_last_job: secs(quiet) }
    }

    #[test]
    fn each_policy_starts_workers_at_its_threshold() {
        for (policy, jobs, on_workers, starts) in [
            (SharedQueue, 0, &[][..], 0),
            (SharedQueue, 1, &[], 1),
            (SharedQueue, 4, &[], 1),
            (SharedQueue, 5, &[], 2),
            (SharedQueue, 4, &[0], 0),
            (SharedQueue, 5, &[0], 1),
            (SharedQueue, 8, &[8, 0], 0),
            (SharedQueue, 9, &[4, 4], 1),
            (SharedQueue, 999, &[4], 2),
            (SharedQueue, 999, &[4, 4, 4], 0),
            (QueuePerWorker, 0, &[], 0),
            (QueuePerWorker, 1, &[], 1),
            (QueuePerWorker, 4, &[3], 0),
            (QueuePerWorker, 5, &[4], 1),
            (QueuePerWorker, 12, &[8, 0], 0),
            (QueuePerWorker, 13, &[8, 0], 1),
            (QueuePerWorker, 999, &[4, 4, 4], 0),
            (WorkerPerJob, 0, &[], 0),
            (WorkerPerJob, 2, &[], 2),
            (WorkerPerJob, 1, &[0], 0),
            (WorkerPerJob, 2, &[1], 1),
            (WorkerPerJob, 999, &[1], 2),
        ] {
            let said = workers_to_start(&rule(policy, 0, 3, 4), &load(jobs, on_workers, 0.0));
            assert_eq!(said, starts, "{policy:?} with {jobs} jobs on {on_workers:?}");
        }
    }

    #[test]
    fn each_policy_stops_a_worker_at_its_threshold() {
        for (policy, min, jobs, on_workers, quiet, stops) in [
            (SharedQueue, 0, 0, &[][..], IDLE, None),
            (SharedQueue, 0, 0, &[0], IDLE, Some(0)),
            (SharedQueue, 0, 0, &[0], IDLE - 1.0, None),
            (SharedQueue, 1, 0, &[0], IDLE, None),
            (SharedQueue, 0, 1, &[1], IDLE, None),
            (SharedQueue, 0, 3, &[2, 1], IDLE, Some(1)),
            (SharedQueue, 0, 4, &[4, 0], IDLE, None),
            (SharedQueue, 0, 99, &[4, 4, 3, 4], 0.0, Some(2)),
            (QueuePerWorker, 0, 0, &[], IDLE, None),
            (QueuePerWorker, 0, 0, &[0], IDLE, Some(0)),
            (QueuePerWorker, 0, 0, &[0], IDLE - 1.0, None),
            (QueuePerWorker, 1, 0, &[0], IDLE, None),
            (QueuePerWorker, 0, 2, &[1, 1], IDLE, None),
            (QueuePerWorker, 0, 4, &[4, 0], IDLE, Some(1)),
            (QueuePerWorker, 0, 5, &[4, 0], IDLE, None),
            (WorkerPerJob, 0, 0, &[], IDLE, None),
            (WorkerPerJob, 0, 0, &[0], IDLE, Some(0)),
            (WorkerPerJob, 0, 1, &[0], IDLE, None),
            (WorkerPerJob, 0, 1, &[1], IDLE, None),
        ] {
            let said = worker_to_stop(&rule(policy, min, 3, 4), &load(jobs, on_workers, quiet)).map(|(index, _)| index);
            assert_eq!(said, stops, "{policy:?} with {jobs} jobs on {on_workers:?}");
        }
    }

    #[test]
    fn a_worker_for_one_job_ends_with_it_even_below_min() {
        let load = FleetLoad {
            jobs: 5,
            workers: vec![WorkerLoad { used: true, ..WorkerLoad::default() }],
            since_last_job: Span::ZERO,
        };
        assert_eq!(worker_to_stop(&rule(WorkerPerJob, 1, 3, 1), &load), Some((0, WorkerReason::JobEnded)));
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        /// Even with every timeout past, the workers go one way, to a number that then stays.
        #[test]
        fn steady_load_does_not_flap(
            policy in prop::sample::select(&[SharedQueue, QueuePerWorker, WorkerPerJob][..]),
            (min, more, q) in (0..4_u32, 1..9_u32, 1..6_u32),
            jobs in 0..60_u32,
            first in 0..12_u32,
        ) {
            let rule = rule(policy, min, min + more, q);
            let (q, mut k, mut moves) = (rule.jobs_per_worker, first, Vec::new());
            loop {
                let on_workers: Vec<_> = (0..k).map(|index| jobs.saturating_sub(index * q).min(q)).collect();
                let load = load(jobs, &on_workers, IDLE);
                match (workers_to_start(&rule, &load), worker_to_stop(&rule, &load)) {
                    (0, None) => break,
                    (0, Some(_)) => {
                        k -= 1;
                        moves.push(-1);
                    }
                    (starts, stop) => {
                        k += starts;
                        moves.push(if stop.is_none() { 1 } else { 0 });
                    }
                }
                prop_assert!(moves.iter().all(|way| *way == moves[0] && *way != 0), "{moves:?}");
            }
            let needed = jobs.div_ceil(q).clamp(rule.min, rule.max);
            prop_assert!(k == needed || (policy == SharedQueue && k == needed + 1 && k <= rule.max && jobs > 0));
        }
    }
}
