//! Tells each step's `NodeHealth` how its probes are doing, and passes on the outcomes that it no longer holds back.

use crate::engine::shards::StepShards;
use crate::engine::state::State;
use crate::engine::sweeps::{Patience, ProbeProgress, SweepMode};
use crate::space::TaskKey;
use crate::time::{Span, Time};

/// The time that a probe gets to find a job on another node, beyond what the pools' models say.
const PROBE_WAIT: Span = Span::from_secs(60.0);

fn progress_of(shards: &StepShards, probe: TaskKey) -> ProbeProgress {
    for job in shards.live_jobs().map(|it| it.job).filter(|job| job.has_begun()) {
        if let Some((position, _)) = job.tasks().held().find(|(_, task)| *task == probe) {
            return match job.tasks().running_since(position).zip(job.last_read()) {
                Some((started, last_read)) => ProbeProgress::RunningFor(last_read - started),
                None => ProbeProgress::InRunningJob,
            };
        }
    }
    ProbeProgress::Waiting
}

/// `pause` is the least time until work is placed again.
pub fn review(state: &mut State, pause: Span, now: Time) {
    let State { sweeps, shards, pools, .. } = state;
    for sweep in sweeps.iter_mut() {
        let (mode, is_running) = (sweep.mode(), sweep.is_running());
        for step in sweep.steps_mut().filter(|step| !step.nodes().is_quiet()) {
            let shards = shards.of_mut(step.id());
            let selected = || pools.selected_by(step.policy());
            let for_failures = selected().map(|pool| pool.lookahead(pause)).fold(Span::ZERO, Span::max);
            let for_a_job = selected().map(|pool| PROBE_WAIT + 4.0 * pool.delay(1)).fold(Span::ZERO, Span::max);

            if is_running && step.is_ready() {
                // When every task has started, no more failures can join those that are held.
                let for_failures = if step.ledger().unstarted() > 0 { for_failures } else { Span::ZERO };
                step.nodes_mut().review(Patience { for_failures, for_a_job }, |task| progress_of(shards, task), now);
            } else if mode == SweepMode::Hold {
                let patience = Patience { for_failures, for_a_job: Span::FOREVER };
                step.nodes_mut().review(patience, |task| progress_of(shards, task), now);
            } else {
                step.nodes_mut().reset(|_| true);
            }
            for outcome in step.nodes_mut().take_released() {
                shards.pass_on(outcome);
            }
        }
    }
}
