//! The rival of a search on queued pools: each trial is a job of its own, and its values are fixed when that is submitted.

use super::cluster::{JobEvent, Status};
use super::event_queue::EventQueue;
use super::scenario::Draw;

/// Runs so many `trials` on one pool, `in_flight` at a time. Returns when the last has ended, and the trials' numbers in the
/// order of events: each comes first when it is submitted, and again when it ends. A job that is killed is sent again.
pub fn run(draw: &Draw, pool: usize, trials: usize, in_flight: usize) -> Option<(Vec<usize>, f64)> {
    let (mut cluster, mut ends) = (draw.cluster.clone(), EventQueue::default());
    let (mut order, mut trial_of_job) = (Vec::new(), Vec::new());
    let (mut submitted, mut ended, mut now) = (0, 0, 0.0);
    while ended < trials {
        while submitted < trials.min(ended + in_flight.min(draw.pools[pool].width.cpu as usize)) {
            cluster.submit(pool, 1, f64::INFINITY, now);
            trial_of_job.push(submitted);
            order.push(submitted);
            submitted += 1;
        }
        match cluster.next_by(ends.next_time().min(super::bound::HORIZON)) {
            Some((at, JobEvent::Started(job))) => {
                ends.add(cluster.end_of(pool, at, draw.times[trial_of_job[job] % draw.times.len()]), job);
            }
            Some((at, JobEvent::Killed(job))) => {
                cluster.end(job, at);
                cluster.submit(pool, 1, f64::INFINITY, at);
                trial_of_job.push(trial_of_job[job]);
            }
            None => {
                let (at, job) = ends.pop_by(super::bound::HORIZON)?;
                if cluster.jobs[job].status == Status::Running {
                    cluster.end(job, at);
                    order.push(trial_of_job[job]);
                    (ended, now) = (ended + 1, at);
                }
            }
        }
    }
    Some((order, now))
}
