//! Tells the judge of a Sweep's nodes what its jobs have seen.

use super::nodes::Testimony;
use super::sweep::{Sweep, SweepStance};
use super::{Engine, Time};
use crate::space::TaskKey;

/// Beyond what the pools' models say, the time that a task gets to find a job on another node.
const WITNESS_WAIT: f64 = 60.0;

fn testimony(sweep: &Sweep, task: TaskKey) -> Testimony {
    let jobs = sweep.jobs().map(|(.., job)| job).filter(|job| job.began.is_some());
    let mut held = jobs.flat_map(|job| job.held().map(move |place| (job, place)));
    match held
        .find(|(job, place)| job.attempt(*place).task == task)
        .map(|(job, place)| job.running.get(&place).zip(job.seen))
    {
        Some(Some((started, seen))) => Testimony::RunningFor(seen - started),
        Some(None) => Testimony::Coming,
        None => Testimony::Waiting,
    }
}

impl Engine {
    /// Lets go of the failures that were held back to see whose fault they are, as far as that is settled.
    pub(super) fn review_nodes(&mut self, now: Time) {
        for sweep in self.sweeps.values_mut().filter(|sweep| !sweep.nodes.is_quiet()) {
            let pools = || self.pools.iter().filter(|(name, pool)| sweep.selects(name, pool)).map(|(_, pool)| pool);
            let pause = pools().map(|pool| pool.lead(self.rest)).fold(0.0, f64::max);
            let patience = pools().map(|pool| WITNESS_WAIT + 4.0 * pool.line().at(1)).fold(0.0, f64::max);
            let mut nodes = std::mem::take(&mut sweep.nodes);
            match sweep.stance {
                _ if sweep.active() => {
                    nodes.review(now, [if sweep.unstarted() > 0 { pause } else { 0.0 }, patience], |task| {
                        testimony(sweep, task)
                    })
                }
                SweepStance::Hold => nodes.review(now, [pause, f64::INFINITY], |task| testimony(sweep, task)),
                _ => nodes.pardon(|_| true),
            }
            nodes.released.drain(..).for_each(|outcome| sweep.pass_on(outcome));
            sweep.nodes = nodes;
        }
    }
}
