//! Decides how many more tasks each running job gets, so that it keeps its CPUs for as long as they are of use.
//!
//! A job is kept supplied for some time ahead. That time shrinks as the end nears, so that the last tasks go to whichever CPU
//! is about to come free.

use std::collections::BTreeSet;

use super::estimate::MOST_TASKS_PER_PACK;
use super::problem::{Candidate, PlacementProblem};
use super::take_back::Shortfall;
use crate::engine::shards::{JobInShard, JobRef};
use crate::time::Span;

/// The furthest ahead that a job is supplied, and so about how long it goes on without us.
const HORIZON: Span = Span::from_secs(120.0);

struct Refill<'a> {
    candidate: &'a Candidate<'a>,
    job: JobInShard<'a>,
    tasks: u64,
    /// The tasks that the job is about to need, and did not get.
    shortfall: Shortfall,
}

pub struct RefillPlan<'a> {
    refills: Vec<Refill<'a>>,
    /// Whether the jobs' shares include the tasks that already wait in them.
    shares_include_waiting: bool,
}

/// How many times larger the next task to start is than the mean of the unstarted ones, by which the split counts.
fn size_of_next_tasks(problem: &PlacementProblem<'_>) -> f64 {
    let ledger = problem.step().ledger();
    let next = ledger.fresh_in_order().next().map_or(1.0, |task| ledger.timings().size(task));
    (next / problem.timing().unstarted_size()).max(1.0)
}

impl<'a> RefillPlan<'a> {
    /// Gives each running job, out of the `pending` tasks, those that it would start before we could act again. The job that
    /// would end a task soonest comes first.
    pub fn for_urgent_needs(
        problem: &'a PlacementProblem<'a>,
        shares_include_waiting: bool,
        pending: &mut u64,
    ) -> Self {
        let started = problem.candidates().iter().filter(|candidate| candidate.is_started());
        let mut open: Vec<_> = started.filter_map(|it| Some((it, it.job().filter(|it| it.job.is_open())?))).collect();
        open.sort_by(|(a, _), (b, _)| problem.next_end(a).total_cmp(&problem.next_end(b)));
        let mut refills = Vec::new();
        for (candidate, job) in open {
            let lookahead = problem.estimate_of(candidate).lookahead();
            let already = if shares_include_waiting { job.job.tasks().waiting_count() } else { 0 };
            let needed = problem.share_within(candidate, lookahead).min(MOST_TASKS_PER_PACK).saturating_sub(already);
            let tasks = needed.min(*pending);
            *pending -= tasks;
            let shortfall = problem.shortfall(candidate, needed - tasks);
            refills.push(Refill { candidate, job, tasks, shortfall });
        }
        Self { refills, shares_include_waiting }
    }

    /// Supplies jobs further ahead. When one job of a shard is down to half of its supply, all of them are filled up, since
    /// one feed serves them all.
    pub fn top_up(&mut self, problem: &PlacementProblem<'_>, pending: &mut u64) {
        if !self.shares_include_waiting || !problem.run_times().is_informed() {
            return;
        }
        // A retry waits behind a job's supply. The supply grows only with successes, so a step that fails is stopped early.
        let slots: u32 = self.refills.iter().map(|refill| refill.candidate.slots).sum();
        let proven = problem.step().ledger().run_times().total() / f64::from(slots.max(1));
        let ahead = (problem.last_start() / 2.0).min(HORIZON).min(proven) / size_of_next_tasks(problem);
        let lacks = |refill: &Refill<'_>, part: f64| {
            let supply =
                problem.share_within(refill.candidate, ahead * part).min((MOST_TASKS_PER_PACK as f64 * part) as u64);
            supply.saturating_sub(refill.job.job.tasks().waiting_count() + refill.tasks)
        };
        let low = self.refills.iter().filter(|refill| refill.tasks > 0 || lacks(refill, 0.5) > 0);
        let low_shards: BTreeSet<_> = low.map(|refill| &refill.job.intent().shard).collect();
        for refill in self.refills.iter_mut().filter(|refill| low_shards.contains(&refill.job.intent().shard)) {
            let more = lacks(refill, 1.0).min(*pending);
            refill.tasks += more;
            *pending -= more;
        }
    }

    pub fn shortfalls(&self) -> impl Iterator<Item = Shortfall> {
        self.refills.iter().map(|refill| refill.shortfall)
    }

    /// The jobs that get tasks now, with how many. A shard whose last feed is still being stored must wait.
    pub fn decisions(&self) -> Vec<(JobRef, u64)> {
        let due = self.refills.iter().filter(|refill| refill.tasks > 0 && !refill.job.shard.is_storing_feed());
        due.map(|refill| (refill.job.to_ref(), refill.tasks)).collect()
    }
}
