//! Stops the trials of a search that have fallen behind, and has new ones chosen for the slots that are about to be free.

use std::sync::Arc;

use super::Output;
use crate::engine::protocol::Action;
use crate::engine::shards::Shard;
use crate::engine::state::State;
use crate::names::StepId;
use crate::space::Plan;

/// The first of a wide search's trials start while the next are being chosen.
const MOST_TRIALS_AT_ONCE: u32 = 256;

pub fn prune_and_propose(state: &mut State, out: &mut Output) {
    let State { sweeps, shards, .. } = state;
    for step in sweeps.steps_mut().filter(|step| step.is_loaded()) {
        let Some(plan) = step.plan().cloned() else { continue };
        let Some((trials, scores)) = plan.trials().zip(step.ledger_mut().scores_mut()) else { continue };
        let laggards = scores.take_laggards();
        if !laggards.is_empty() {
            let lags = |task| plan.tasks.index(task).is_some_and(|index| laggards.contains(&trials.of_task(index)));
            for job in shards.of_mut(step.id()).iter_mut().flat_map(Shard::jobs_mut) {
                job.prune_tasks(lags);
            }
        }
        let count = step.searching_mut().start_proposing(trials).min(MOST_TRIALS_AT_ONCE);
        if let Some(scores) = step.ledger().scores().filter(|_| count > 0) {
            let standings = scores.latest_standings(trials);
            out.push(Action::Propose { step: step.id().clone(), plan, standings, count });
        }
    }
}

/// New trials are in the store, so their tasks can be placed.
pub fn proposed(state: &mut State, step: &StepId, plan: Arc<Plan>) {
    if let Some(sweep) = state.sweeps.get_mut(step.sweep()) {
        sweep.add_trials(step, plan);
    }
}
