//! Decides the order in which a step's tasks start: first a fair sample of them, and then the largest.
//!
//! The sample shows how run times follow the parameters. It also gives each pool like tasks, so that pools can be compared.

use crate::engine::placement::running_tasks;
use crate::engine::state::{State, StepRef};
use crate::model::{Features, ORDERED_TASKS, SizeSample};
use crate::names::StepId;
use crate::time::{Span, Time};

/// The order of shorter tasks does not matter.
const SHORTEST_RUN_TIME: Span = Span::from_secs(0.5);
const FEWEST_SUCCESSES: usize = 12;
/// The sizes are fitted again when the successes have grown by this factor.
const GROWTH: f64 = 1.15;

/// A step in a workflow keeps the order of its points, in which the inputs of later tasks become complete soonest.
fn is_to_be_spread(step: StepRef<'_>) -> bool {
    let stands_alone = step.plan().is_some_and(|plan| plan.needs.is_empty()) && !step.ledger().is_needed();
    stands_alone && !step.ledger().has_own_order() && step.wants_work() && step.policy().max_parallel != Some(1)
}

/// The successes and the running tasks to fit the sizes to, if a fit is due.
fn samples_to_fit(step: StepRef<'_>, now: Time) -> Option<Vec<SizeSample>> {
    let timings = step.ledger().timings();
    let ended = timings.samples();
    let has_grown = ended.len() >= FEWEST_SUCCESSES.max((step.history().sizes_fitted_to() as f64 * GROWTH) as usize);
    if !has_grown || step.ledger().has_ended() || timings.successes().longest() < SHORTEST_RUN_TIME {
        return None;
    }
    let (plan, mut samples) = (step.plan()?, ended.to_vec());
    for it in step.shards.live_jobs() {
        let Some(pool) = timings.number_of(&it.intent().pool) else { continue };
        samples.extend(running_tasks(step, it, now).filter_map(|running| {
            let seconds = running.run.work * running.size;
            Some(SizeSample { task: plan.tasks.index(running.key)?, pool, seconds, has_ended: false })
        }));
    }
    Some(samples)
}

pub fn order_tasks(state: &mut State, now: Time) {
    // The values of most tasks of a search are not known.
    let steps = state.steps().filter(|step| {
        step.is_active() && step.ledger().scores().is_none() && ORDERED_TASKS.contains(&step.ledger().total())
    });
    let due: Vec<(StepId, _, _)> = steps
        .map(|step| (step, is_to_be_spread(step), samples_to_fit(step, now)))
        .filter(|(_, spreads, samples)| *spreads || samples.is_some())
        .map(|(step, spreads, samples)| (step.id().clone(), spreads, samples))
        .collect();
    for (id, spreads, samples) in due {
        let Some(step) = state.sweeps.step_mut(&id) else { continue };
        if spreads {
            step.ledger_mut().spread_tasks();
        }
        let Some((samples, plan)) = samples.zip(step.plan().cloned()) else { continue };
        let successes = step.ledger().timings().samples().len();
        let features = step.history_mut().start_fitting_sizes(successes, || Features::of(&plan));
        if let Some(sizes) = features.fit(&samples) {
            step.ledger_mut().set_sizes(sizes);
        }
    }
}
