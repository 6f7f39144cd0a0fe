//! Brings outcomes from the store into the ledgers: all of a step's when it is loaded, and each new one once it is stored.

use crate::engine::pacing::Pacing;
use crate::engine::state::State;
use crate::names::{PoolName, StepId, SweepName};
use crate::record::Outcome;
use crate::reuse::Basis;
use crate::space::StepGraph;

/// Gives a Sweep its steps. Returns those whose stored outcomes must be loaded.
pub fn set_steps(
    state: &mut State,
    pacing: &mut Pacing,
    name: &SweepName,
    graph: Option<StepGraph>,
    bases: &[Basis],
) -> Vec<StepId> {
    pacing.note_change();
    let to_load = state.sweeps.get_or_add(name).set_steps(graph, bases);
    // What could not be staged for a step may be an upload that has been replaced, or an output that will be made again.
    for step in &to_load {
        for pool in state.pools.iter_mut() {
            pool.health_mut().forget_failed_files(step);
        }
    }
    if to_load.is_empty() {
        finish(state, pacing, name);
    }
    to_load
}

/// All stored outcomes of a Sweep have been loaded.
pub fn finish(state: &mut State, pacing: &mut Pacing, name: &SweepName) {
    pacing.note_change();
    let sweep = state.sweeps.get_or_add(name);
    let set_aside = sweep.finish_loading(&|pool: &PoolName| state.pools.keeps_outputs(pool));
    for step in sweep.steps() {
        for job in state.shards.of_mut(step.id()).iter_mut().flat_map(|shard| shard.jobs_mut()) {
            job.check_tasks(|task| step.has_dropped(task));
        }
    }
    for (step, outcomes) in set_aside {
        stored(state, pacing, &step, outcomes);
    }
    state.sweeps.get_or_add(name).count_after_loading();
}

/// New outcomes are in the store, and so now count.
pub fn stored(state: &mut State, pacing: &mut Pacing, step: &StepId, outcomes: Vec<Outcome>) {
    let Some(sweep) = state.sweeps.get_mut(step.sweep()) else { return };
    if sweep.cannot_judge(step) {
        sweep.set_aside(step.clone(), outcomes);
        return;
    }
    state.shards.of_mut(step).stored(&outcomes);
    if sweep.apply_stored(step, &outcomes, &|pool: &PoolName| state.pools.keeps_outputs(pool)) {
        pacing.note_change();
    }
}
