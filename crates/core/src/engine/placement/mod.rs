//! Decides which jobs each step gets, and which tasks go to which. It reads a [`Snapshot`] and returns [`Decisions`], and
//! changes nothing itself.
//!
//! [`plan`] estimates each pool ([`estimate`]), lists every job that the step has or could get ([`candidates`]), and splits
//! the unstarted tasks over those so that the last one ends soonest ([`problem`]). From that split it derives which running
//! jobs get more tasks ([`refill`]), which new jobs are submitted ([`provision`]), and which jobs give tasks back
//! ([`take_back`]) or have running ones moved ([`moves`]). Only a short time ahead is committed, so the rest of the split is made again with better knowledge.

mod candidates;
pub mod eligibility;
mod estimate;
mod fair_share;
mod forecast;
mod groups;
mod hand_out;
mod machines;
mod moves;
mod packing;
pub mod prices;
mod problem;
mod provision;
pub mod queues;
mod refill;
mod search;
mod stragglers;
mod take_back;
#[cfg(test)]
mod tests;
mod thrift;
mod timing;
mod workers;

use std::collections::BTreeMap;

pub use fair_share::{FairShare, jobs_to_preempt};
pub use groups::{TaskGroup, task_groups};
pub use packing::{NewShard, PoolTiming, assign_to_sites, fill_packs, next_attempts, walltime};
use problem::PlacementProblem;
pub use provision::JobArray;
use queues::Usages;
use refill::RefillPlan;
pub use search::packs_to_fill;
pub use stragglers::copies_of_stragglers;
pub use timing::running_tasks;
pub use workers::FleetOrder;

use super::pools::Pool;
use super::shards::JobRef;
use super::state::{State, StepRef};
use super::sweeps::{Forecast, SweepMode};
use crate::model::Slowdown;
use crate::names::PoolName;
use crate::reason::JobReason;
use crate::time::{Span, Time};

/// All that placement reads.
#[derive(Clone, Copy)]
pub struct Snapshot<'a> {
    pub state: &'a State,
    /// What our jobs take of each pool, including those submitted earlier in this cycle.
    pub usage: &'a Usages,
    /// The least time until work is placed again.
    pub pause: Span,
    pub now: Time,
}

/// What is to be done for one group of a step's tasks. It gives numbers of tasks; [`next_attempts`] says which tasks.
#[derive(Default)]
pub struct Decisions {
    /// Running jobs, each with how many more tasks it gets.
    pub refills: Vec<(JobRef, u64)>,
    pub new_jobs: Vec<JobArray>,
    /// Jobs, each with how many waiting tasks it is to give back.
    pub recalls: Vec<(JobRef, u64)>,
    /// Whether any running task had better start again elsewhere, now or soon.
    pub wants_moves: bool,
    /// The attempts to end for that, each as its job and its position there.
    pub moves: Vec<(JobRef, u32)>,
    pub withdrawals: Vec<(JobRef, JobReason)>,
    /// Set if the tasks are those that must be kept apart, in jobs of at most so many slots.
    pub most_slots: Option<u32>,
    pub timing: BTreeMap<PoolName, PoolTiming>,
    /// What the step's jobs have shown of each pool: its speed, and how far it has slowed down.
    pub speeds: Vec<(PoolName, f64)>,
    pub slowdowns: Vec<(PoolName, Slowdown)>,
    /// For each pool, the CPUs of the step's fair share that it wants and that other steps hold.
    pub owed_cpus: BTreeMap<PoolName, u32>,
    /// What the step wants of each pool with workers.
    pub fleet_orders: Vec<(PoolName, FleetOrder)>,
    pub forecast: Option<Forecast>,
    /// Whether a deadline no longer counts on the free queues that stand still, if this plan speaks for the whole step.
    pub gives_up_on_queues: Option<bool>,
}

/// Plans one group of a step's tasks.
pub fn plan(snapshot: Snapshot<'_>, step: StepRef<'_>, group: &TaskGroup, shares: &FairShare) -> Decisions {
    // 1. The jobs that the step has are candidates for work. Their waiting tasks are split anew if they could run elsewhere.
    let mut problem = PlacementProblem::new(snapshot, step, &group.pools, group.most_slots);
    if !group.new_jobs_only {
        problem.add_existing_jobs();
    }
    let (recalled, movable) = if group.is_main {
        (problem.recalled_tasks(), take_back::movable_tasks(&problem))
    } else {
        (0, vec![0; problem.candidates().len()])
    };
    problem.pin_unmovable_tasks(&movable);
    let tasks = group.pending + recalled + movable.iter().sum::<u64>();

    // 2. So are the new jobs that limits and fair shares allow. With nothing pending, those must wait for recalled tasks.
    let recall_time = if group.pending == 0 { problem.longest_lookahead() } else { Span::ZERO };
    let width = step.policy().max_parallel.or_else(|| search::width(&problem));
    let parallel_room = step.parallel_room(width);
    let may_move = if group.is_main { moves::most_tasks(&problem) } else { 0 };
    problem.add_new_jobs(&shares.allowances(&problem), recall_time, parallel_room, tasks + may_move);

    // 3. The tasks are split over all candidates, so that the last one ends soonest. Running tasks join them if they would
    // end much later where they are. A deadline or a budget limits what the paid candidates get.
    let paid_work = thrift::limit_paid_work(&mut problem, tasks);
    problem.solve(tasks);
    let movers = if may_move > 0 { moves::wanted(&problem) } else { Vec::new() };
    let tasks = tasks + movers.len() as u64;
    if !movers.is_empty() {
        problem.solve(tasks);
    }

    // 4. Pending tasks go first to running jobs that are about to need them, then to new jobs, then to running jobs for later.
    let mut pending = group.pending;
    let mut refills = RefillPlan::for_urgent_needs(&problem, group.is_main, &mut pending);
    let (new_jobs, unserved) = provision::provision(&problem, tasks, &mut pending);
    refills.top_up(&problem, &mut pending);
    let mut decisions = Decisions {
        refills: refills.decisions(),
        new_jobs,
        most_slots: group.most_slots,
        timing: PoolTiming::of_each(&problem),
        speeds: problem.timing().measured_speeds(),
        slowdowns: problem.timing().reported_slowdowns(),
        wants_moves: !movers.is_empty(),
        owed_cpus: problem.owed_cpus(),
        fleet_orders: workers::orders(&problem),
        ..Decisions::default()
    };

    // 5. Where the pending tasks were too few, the jobs that would end latest give some back. Useless jobs are let go.
    if group.is_main {
        let shortfalls: Vec<_> = refills.shortfalls().chain(unserved).collect();
        decisions.recalls = take_back::recalls(&problem, &movable, &shortfalls, recalled);
        if decisions.recalls.is_empty() {
            decisions.recalls = take_back::with_large_tasks(&problem, &movable);
        }
        decisions.withdrawals = take_back::useless_jobs(&problem, parallel_room);
        // No class can tell when the others will end.
        decisions.forecast =
            step.class.is_none().then(|| forecast::revise(step.history().forecast(), &problem, &movers, paid_work.aim));
        decisions.gives_up_on_queues = step.class.is_none().then_some(paid_work.gives_up_on_queues);
        let covered = recalled + decisions.recalls.iter().map(|(_, tasks)| tasks).sum::<u64>();
        decisions.moves = moves::due(movers, &shortfalls, covered);
    }
    if let Some(width) = width.filter(|_| step.ledger().scores().is_some()) {
        search::fix_late(&problem, group, width, &mut decisions);
    } else if step.sweep.mode() == SweepMode::HandOut {
        return hand_out::all_pending(&problem, group, decisions);
    }
    decisions
}

/// The pools with these names.
fn pools_named<'a>(state: &'a State, names: &[PoolName]) -> impl Iterator<Item = &'a Pool> {
    names.iter().filter_map(|name| state.pools.get(name))
}
