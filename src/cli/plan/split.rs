//! Splits tasks over pools for `plan`: either by overhead alone, as Glatard, Montagnat and Pennec do, or as the
//! engine's own first decision would.

use std::time::SystemTime;

use serde::Serialize;

use super::sources::{Sources, UsablePool};
use crate::api::Objective;
use crate::cli::BadInput;
use crate::engine::{Action, Engine, Event, FleetCall, FleetEvent, PoolMode, PoolParams, SiteInfo, SweepMode, Width};
use crate::model::{self, Offer, Transfer};
use crate::names::{SiteId, SweepName};
use crate::reason::Lateness;
use crate::record::Spending;
use crate::space::{Deadline, Terms};
use crate::status::{Progress, SweepSummary, to_digits};
use crate::store::Expanded;
use crate::time::{Span, Time};

/// The engine's clock stands still while it plans.
const NOW: Time = Time::from_secs(0.0);

pub struct Share {
    pub tasks: u64,
    /// The overhead of one job in seconds, when the pool has its whole share of jobs in flight.
    pub overhead: f64,
}

#[derive(Default)]
pub struct Split {
    /// One share for each pool, in the order of the pools.
    pub shares: Vec<Share>,
    pub reused: u64,
    pub finish: Option<f64>,
    pub cost: Option<f64>,
    pub lateness: Option<Lateness>,
    pub choices: Vec<Choice>,
    pub mean_overhead: Option<f64>,
    pub tasks_per_job: u64,
}

impl Split {
    pub fn describe_job_size(&self) -> String {
        if self.tasks_per_job == 1 { "one task".into() } else { format!("{} tasks", self.tasks_per_job) }
    }
}

fn machine_cpus() -> u32 {
    std::thread::available_parallelism().map_or(1, |cpus| cpus.get() as u32)
}

impl UsablePool {
    fn width(&self) -> Width {
        self.params.width(self.params.workers.as_ref().map_or_else(machine_cpus, |scaling| scaling.cpus))
    }
}

/// Returns how many jobs a pool can hold at once. As in the paper, only the limits that the pool states count.
fn room(pool: &UsablePool, tasks_per_job: u64) -> u64 {
    let params = &pool.params;
    let width = pool.width();
    let cpu = params.cpu.or((!params.capabilities.has_scheduler() || params.workers.is_some()).then_some(width.cpu));
    let by_cpu = cpu.map(|cpu| u64::from(cpu) / tasks_per_job.min(width.cpu_per_job.into()));
    by_cpu.into_iter().chain(params.jobs.map(u64::from)).min().unwrap_or(u64::MAX)
}

pub fn by_overhead(pools: &[UsablePool], objective: Objective, tasks: u64, tasks_per_job: u64) -> Split {
    let offers: Vec<_> = pools
        .iter()
        .map(|pool| Offer { line: pool.line(), in_flight: pool.in_flight, room: room(pool, tasks_per_job) })
        .collect();
    let jobs = model::share_in_waves(objective, &offers, tasks.div_ceil(tasks_per_job));
    let mut left = tasks;
    let share = |(offer, jobs): (&Offer, u64)| {
        let tasks = left.min(jobs * tasks_per_job);
        left -= tasks;
        Share { tasks, overhead: offer.line.at(offer.in_flight.saturating_add(jobs.min(offer.room) as u32)) }
    };
    let shares: Vec<_> = offers.iter().zip(jobs).map(share).collect();
    let mean = shares.iter().map(|share| share.tasks as f64 * share.overhead).sum::<f64>() / tasks.max(1) as f64;
    Split { shares, mean_overhead: Some(mean), tasks_per_job, ..Split::default() }
}

/// Returns an engine that has these pools, with all of their sites connected.
fn engine_with(pools: &[UsablePool]) -> Engine {
    let mut engine = Engine::new(0);
    for pool in pools {
        let machines = if pool.params.workers.is_some() {
            pool.params.capabilities.has_scheduler().into()
        } else {
            pool.params.machines.max(1)
        };
        if let Some(scaling) = &pool.params.workers {
            engine.set_cloud(scaling.cloud.clone(), pool.name.clone(), Span::ZERO);
        }
        if let Some(learner) = &pool.learner {
            engine.restore_model(pool.name.clone(), learner.clone());
        }
        let sites: Vec<_> = (0..machines).map(|site| SiteId::from(format!("{}/{site}", pool.name))).collect();
        let params = PoolParams { mode: PoolMode::Serve(sites.clone()), ..pool.params.clone() };
        engine.set_pool(pool.name.clone(), params, NOW);
        for site in sites {
            engine.set_site(site.clone(), pool.name.clone());
            engine.handle(
                Event::Opened { site, info: Ok(SiteInfo { cpus: machine_cpus(), ..SiteInfo::default() }) },
                NOW,
            );
        }
    }
    engine
}

/// Returns an engine that has made its first plan for a Sweep of one step, which has the name `SweepName::default()`.
fn planned(sources: &Sources, sweep: &Expanded, terms: Option<Terms>) -> anyhow::Result<Engine> {
    let (name, mut graph) = (SweepName::default(), sweep.graph.clone());
    for step in &mut graph.steps {
        // The engine's clock does not show today's date.
        let policy = &mut step.policy;
        if let Some(Deadline::At(time)) = policy.terms.deadline {
            policy.terms.deadline = Some(Deadline::AfterStart(time - Time::of(SystemTime::now())));
        }
        policy.terms = terms.unwrap_or(policy.terms);
    }
    let tasks = graph.plans().next().map_or(0, |plan| plan.tasks.count());
    let mut engine = engine_with(&sources.pools);
    engine.set_sweep_mode(&name, SweepMode::Run);
    engine.load_spending(&name, Spending::default());
    engine.set_steps(&name, Some(graph), &sweep.bases);
    for end in sweep.best_outcomes.iter().flat_map(|best_outcomes| best_outcomes.of(0..tasks)) {
        engine.load_outcomes(&name.main_step(), &[end?.1]);
    }
    engine.finish_loading(&name);
    // The plan is of the time when the stored files have reached every site, and no worker has been started.
    for action in engine.advance(NOW).0 {
        match action {
            Action::Stage { site, step, plan } => {
                engine.handle(Event::Staged { site, step, plan, staging: Transfer::default(), done: Ok(true) }, NOW)
            }
            Action::Fleet { pool, call: FleetCall::List { cloud, asked } } => engine.handle(
                Event::Fleet { pool, event: FleetEvent::Listed { cloud, asked, instances: Ok(Vec::new()) } },
                NOW,
            ),
            _ => {}
        }
    }
    engine.advance(NOW);
    Ok(engine)
}

/// One way to run a Sweep: when it would end, in seconds, and what it would cost.
#[derive(Clone, Copy, PartialEq, Serialize)]
pub struct Choice {
    pub seconds: f64,
    pub cost: f64,
}

fn choice(engine: &Engine) -> Option<Choice> {
    let forecast = engine.forecast(&SweepName::default().main_step())?;
    Some(Choice { seconds: (forecast.finish? - NOW).as_secs(), cost: to_digits(forecast.cost?, 3) })
}

/// What the Sweep would cost with some deadlines, from the soonest end to the cheapest. Empty if no pool has a price.
fn choices(sources: &Sources, sweep: &Expanded) -> anyhow::Result<Vec<Choice>> {
    let with = |terms| Ok::<_, anyhow::Error>(choice(&planned(sources, sweep, Some(terms))?));
    let has_price = sources.pools.iter().any(|pool| pool.params.price.is_some() && pool.params.is_paid());
    let Some(soonest) = (if has_price { with(Terms::default())? } else { None }) else { return Ok(Vec::new()) };
    let mut choices = vec![soonest];
    for times in [1.5, 2.0, 3.0, 5.0, 10.0, 1000.0] {
        let deadline = Some(Deadline::AfterStart(Span::from_secs(times * soonest.seconds)));
        let cheaper = with(Terms { deadline, budget: None })?;
        choices.extend(cheaper.filter(|it| choices.last().is_some_and(|last| it.cost < 0.95 * last.cost)));
    }
    Ok(choices)
}

/// Splits a Sweep of one step as the engine would, or by overhead alone if the engine can make no forecast.
pub fn of_sweep(sources: &Sources, sweep: &Expanded) -> anyhow::Result<Split> {
    let Some(plan) = sweep.graph.plans().next() else { return Ok(Split::default()) };
    let (name, objective) = (SweepName::default(), plan.policy.objective);
    let engine = planned(sources, sweep, None)?;
    let (Some(view), Some(forecast)) =
        (engine.sweep_view(&name).map(SweepSummary::from), engine.forecast(&name.main_step()))
    else {
        return Ok(Split::default());
    };
    if let Progress::Waiting(why) = view.progress {
        return Err(BadInput(format!("no pool can run the Sweep: {why}")).into());
    }
    let reused = view.tasks.with_result() as u64;
    let left = (view.tasks.total - view.tasks.with_result() - view.tasks.failed) as u64;
    if objective == Objective::MeanOverhead || forecast.finish.is_none() {
        if plan.policy.terms.budget.is_some() && forecast.pools.values().any(|pool| pool.run_time.is_some()) {
            stderr_line!(
                "warning: the budget does not pay for all tasks; raise spec.placement.budget, or add a free pool"
            );
        } else if objective == Objective::FinishSoonest && left > 0 {
            stderr_line!("warning: no run time is known, so there is no forecast; set spec.task.expectedDuration");
        }
        return Ok(Split {
            reused,
            lateness: view.lateness,
            ..by_overhead(&sources.pools, objective, left, plan.policy.tasks_per_job.map_or(1, u64::from))
        });
    }
    let share = |pool: &UsablePool| {
        let planned = forecast.pools.get(&pool.name).copied().unwrap_or_default();
        let width = pool.width();
        let jobs = planned.tasks.min(width.cpu.into()).div_ceil(width.cpu_per_job.into());
        Share { tasks: planned.tasks, overhead: planned.boot.map_or(0.0, Span::as_secs) + pool.line().at(jobs as u32) }
    };
    Ok(Split {
        shares: sources.pools.iter().map(share).collect(),
        reused,
        finish: forecast.finish.map(|finish| (finish - NOW).as_secs()),
        cost: choice(&engine).filter(|_| view.spending.is_some()).map(|choice| choice.cost),
        lateness: view.lateness,
        choices: choices(sources, sweep)?,
        ..Split::default()
    })
}
