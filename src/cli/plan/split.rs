//! Splits tasks over pools for `plan`: either by overhead alone, as Glatard, Montagnat and Pennec do, or as the
//! engine's own first decision would.

use super::sources::{Sources, UsablePool};
use crate::api::Objective;
use crate::cli::BadInput;
use crate::engine::{Action, Engine, Event, FleetCall, FleetEvent, PoolMode, PoolParams, SiteInfo, SweepMode, Width};
use crate::model::{Offer, Transfer};
use crate::names::{SiteId, SweepName};
use crate::status::{Progress, SweepSummary};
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
    let jobs = objective.share_in_waves(&offers, tasks.div_ceil(tasks_per_job));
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

/// Splits a Sweep of one step as the engine would, or by overhead alone if the engine can make no forecast.
pub fn of_sweep(sources: &Sources, sweep: &Expanded) -> anyhow::Result<Split> {
    let Some(plan) = sweep.graph.plans().next() else { return Ok(Split::default()) };
    let name = SweepName::default();
    let objective = plan.policy.objective;
    let mut engine = engine_with(&sources.pools);
    engine.set_sweep_mode(&name, SweepMode::Run);
    engine.set_steps(&name, Some(sweep.graph.clone()), &sweep.bases);
    for end in sweep.best_outcomes.iter().flat_map(|best_outcomes| best_outcomes.of(0..plan.tasks.count())) {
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

    let (Some(view), Some(forecast)) =
        (engine.sweep_view(&name).map(SweepSummary::from), engine.forecast(&name.main_step()))
    else {
        return Ok(Split::default());
    };
    if let Progress::Waiting(why) = view.progress {
        return Err(BadInput(format!("no pool can run the Sweep: {why}")).into());
    }
    let reused = view.tasks.succeeded as u64;
    let left = (view.tasks.total - view.tasks.succeeded - view.tasks.failed) as u64;
    if objective == Objective::MeanOverhead || forecast.finish.is_none() {
        if objective == Objective::FinishSoonest && left > 0 {
            stderr_line!("warning: no run time is known, so there is no forecast; set spec.task.expectedDuration");
        }
        return Ok(Split {
            reused,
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
        ..Split::default()
    })
}
