//! Keeps each Sweep's account, and stops what would take it beyond its budget.

use super::Output;
use crate::engine::costs::{self, Funds};
use crate::engine::protocol::Action;
use crate::engine::state::State;
use crate::engine::sweeps::{Sweep, SweepMode};
use crate::names::SweepName;
use crate::reason::JobReason;
use crate::time::{Span, Time};

/// How long it may take to end a job or a VM.
const TIME_TO_STOP: Span = Span::from_secs(90.0);
/// What is set aside may exceed a budget by this share, through rounding.
const ROUNDING: f64 = 1e-9;

/// From when a Sweep's deadline counts. It counts anew for work that an edit gives a Sweep which had ended.
fn start_of(sweep: &Sweep, now: Time) -> Option<Time> {
    if sweep.mode() == SweepMode::Cancel || sweep.has_ended() {
        return None;
    }
    let starts_now = sweep.is_running() && sweep.terms().deadline.is_some();
    sweep.account().started().or(starts_now.then_some(now))
}

/// Whether what is in flight must be ended. It is more than the budget covers only if that has been lowered or added since,
/// if a site has given jobs more CPUs than they asked for, or if a crash has made costs count at their most.
fn must_stop(state: &State, sweep: &Sweep, now: Time) -> bool {
    let Some(budget) = sweep.terms().budget else { return false };
    let funds = Funds::of(state, sweep, now);
    let rate = || costs::tabs(state, sweep, now).values().map(|tab| tab.rate).sum::<f64>();
    funds.free < -ROUNDING * budget && funds.unspent < rate() * TIME_TO_STOP.as_secs()
}

fn stop_paid_work(state: &mut State, name: &SweepName, now: Time) {
    let paid = state.shards.iter_mut().filter(|it| it.intent().step.sweep() == name && it.intent().rate.is_some());
    for job in paid.flat_map(|shard| shard.jobs_mut()).filter(|job| !job.is_finished()) {
        job.cancel(JobReason::BudgetSpent, now);
    }
    state.fleets.end_workers_paid_by(name, now);
}

pub fn keep_accounts(state: &mut State, out: &mut Output, now: Time) {
    let is_concerned = |sweep: &&Sweep| sweep.account().is_loaded();
    let tabs_of = |sweep: &Sweep| (costs::tabs(state, sweep, now), start_of(sweep, now), must_stop(state, sweep, now));
    let news: Vec<_> = state.sweeps.iter().filter(is_concerned).map(tabs_of).collect();
    let mut to_stop = Vec::new();
    for (sweep, (tabs, started, must_stop)) in state.sweeps.iter_mut().filter(|it| is_concerned(&&**it)).zip(news) {
        sweep.account_mut().set_started(started);
        sweep.account_mut().update(tabs, now);
        if !sweep.account().is_saved() {
            let (budget, forecast) = (sweep.terms().budget, sweep.forecast_cost());
            if let Some(spending) = sweep.account_mut().start_saving(budget, forecast, now) {
                out.push(Action::SaveSpending { sweep: sweep.name().clone(), spending });
            }
        }
        to_stop.extend(must_stop.then(|| sweep.name().clone()));
    }
    for name in to_stop {
        stop_paid_work(state, &name, now);
    }
}
