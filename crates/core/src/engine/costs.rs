//! What a Sweep's jobs and workers cost, and how much of its budget they leave.
//!
//! A budget holds even while sweepgrid is not running. Each paid job of a Sweep that has one gets a walltime, and each of its
//! VMs a lease at whose end the VM powers itself off. All that those could cost is set aside before they are asked for.

use std::collections::BTreeMap;

use super::shards::{JobInShard, Shard};
use super::state::State;
use super::sweeps::{Sweep, SweepMode};
use crate::record::{Hire, Tab, WorkerRecord};
use crate::time::{Span, Time};

/// A scheduler may round a walltime up to whole minutes, and takes a while to end a job that has reached it.
pub const PAID_BEYOND_WALLTIME: Span = Span::from_secs(90.0);

/// What a job costs for each second.
fn rate_of(it: JobInShard<'_>) -> f64 {
    let cpus = it.job.given_cpus().or(it.intent().billed_cpus).unwrap_or(0).max(it.intent().request().cpu);
    it.intent().rate.unwrap_or(0.0) * f64::from(cpus)
}

/// The name of a job's tab.
pub fn tab_name(it: JobInShard<'_>) -> String {
    format!("{}/{}", it.intent().shard, it.number)
}

fn tab_of_job(it: JobInShard<'_>, now: Time) -> Tab {
    let allowed = it.intent().walltime.map_or(Span::FOREVER, |walltime| walltime + PAID_BEYOND_WALLTIME);
    let (rate, longest) = (rate_of(it), allowed.max(it.job.time_seen_preparing()));
    let spent = rate * it.job.time_held(it.intent().linger, now).min(longest).as_secs();
    if it.job.may_hold_cpus() {
        Tab { spent, at: now, rate, most: longest.is_finite().then(|| rate * longest.as_secs()) }
    } else {
        Tab { spent, at: now, rate: 0.0, most: Some(spent) }
    }
}

fn tab_of_worker(worker: &WorkerRecord, hire: &Hire, now: Time) -> Tab {
    let most = hire.lease.map(|lease| hire.rate * lease.as_secs());
    let opened = Tab { spent: 0.0, at: worker.asked, rate: hire.rate, most };
    Tab { spent: opened.by(now), at: now, ..opened }
}

/// The tabs of all that a Sweep pays for now. A Sweep that is leaving need not wait for its workers to go.
pub fn tabs(state: &State, sweep: &Sweep, now: Time) -> BTreeMap<String, Tab> {
    let shards = state.steps_of(sweep.name()).flat_map(|step| step.shards.iter());
    let paid = shards.filter(|shard| shard.intent().rate.is_some());
    let mut tabs: BTreeMap<_, _> = paid.flat_map(Shard::jobs).map(|it| (tab_name(it), tab_of_job(it, now))).collect();
    if !matches!(sweep.mode(), SweepMode::Cancel | SweepMode::Interrupt) {
        for (name, worker) in state.fleets.paid_by(sweep.name()) {
            let hire = worker.record().hire.as_ref().filter(|hire| hire.rate > 0.0);
            tabs.extend(hire.map(|hire| (name.to_string(), tab_of_worker(worker.record(), hire, now))));
        }
    }
    for (name, tab) in &mut tabs {
        *tab = sweep.account().with_known_cost(name, *tab);
    }
    tabs
}

/// What is left of a budget. Without a budget, both are infinite.
#[derive(Debug, Clone, Copy)]
pub struct Funds {
    /// Beside what has been spent.
    pub unspent: f64,
    /// Beside the most that the jobs and workers in flight can cost.
    pub free: f64,
}

impl Funds {
    pub fn of(state: &State, sweep: &Sweep, now: Time) -> Self {
        let Some(budget) = sweep.terms().budget else { return Self { unspent: f64::INFINITY, free: f64::INFINITY } };
        let at_most: f64 = tabs(state, sweep, now).values().map(|tab| tab.most.unwrap_or(f64::INFINITY)).sum();
        Self { unspent: budget - sweep.account().spent(), free: budget - sweep.account().settled() - at_most }
    }
}
