//! What the engine shows of its Sweeps and pools. Reasons are typed here; `crate::status` makes a status of them.

mod pool;
mod step;

pub use pool::{PoolView, pool, sites};
pub use step::{FailureView, ShareView, StepPhase, StepView};

use super::shards::Shard;
use super::state::State;
use crate::api::{JobCounts, SpendingStatus};
use crate::names::SweepName;
use crate::time::Time;

#[derive(Debug)]
pub struct SweepView {
    /// Whether the spec has `steps`, and not a single `task`.
    pub is_workflow: bool,
    /// The steps that the spec has now, in their order, and then all others. Unless `is_workflow`, `main` comes first.
    pub steps: Vec<StepView>,
    /// Whether tasks may yet be added, or run again, when the spec is next expanded.
    pub may_get_more_tasks: bool,
    pub deadline: Option<Time>,
    /// Whether the budget is expected to run out, with no free pool to do the rest.
    pub is_beyond_budget: bool,
    /// `None` if the Sweep has no budget, has spent nothing, and has no pool with a price. The figures are not rounded.
    pub spending: Option<SpendingStatus>,
}

pub fn sweep(state: &State, name: &SweepName) -> Option<SweepView> {
    let sweep = state.sweeps.get(name)?;
    let (spent, budget) = (sweep.account().spent(), sweep.terms().budget);
    let mut pools = state.steps_of(name).flat_map(|step| step.selected_pools());
    let costs_money = spent > 0.0 || budget.is_some() || pools.any(|pool| pool.params().price.is_some());
    Some(SweepView {
        deadline: sweep.deadline(),
        is_beyond_budget: sweep.steps().any(|it| !it.ledger().has_ended() && it.history().forecast().is_beyond_budget),
        spending: costs_money.then(|| SpendingStatus { spent, forecast: sweep.forecast_cost(), budget }),
        is_workflow: sweep.graph().is_workflow,
        steps: sweep.steps_in_order().iter().filter_map(|id| state.step(id)).map(step::view).collect(),
        may_get_more_tasks: sweep.has_unknown_tasks() || sweep.steps().any(|it| it.ledger().has_replaced_a_success()),
    })
}

fn job_counts<'a>(shards: impl IntoIterator<Item = &'a Shard>) -> JobCounts {
    let mut counts = JobCounts::default();
    for it in shards.into_iter().flat_map(Shard::live_jobs) {
        if it.job.has_begun() {
            counts.running += 1;
        } else {
            counts.queued += 1;
        }
    }
    counts
}
