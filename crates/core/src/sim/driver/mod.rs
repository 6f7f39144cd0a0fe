//! Runs the real engine in virtual time, through its Sweeps' lives and its own crashes.

mod calls;
mod fleets;

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::bound::HORIZON;
use super::cloud::{Bill, Clouds, MAX_LISTING_LAG};
use super::cluster::Status;
use super::event_queue::EventQueue;
use super::runner::Runners;
use super::scenario::{Draw, SimPool, exponential};
use super::truth::Truth;
use super::world::World;
use crate::api::PoolShare;
use crate::engine::{Action, Engine, Event, PoolMode, PoolParams, SweepMode};
use crate::fault::FaultKind;
use crate::model::Learner;
use crate::names::{PoolName, ShardName, SiteId, StepId, SweepName};
use crate::record::{Edition, Feed, FleetRecord, Intent, Outcome, Spending};
use crate::reuse::Basis;
use crate::space::StepGraph;
use crate::status::{Progress, SweepSummary};
use crate::time::{Span, Time};

/// How many seconds after a crash the operator starts again.
const RESTART_TIME: f64 = 5.0;
const EDITION: Edition = Edition { number: 1, tasks_since: 1, failures_since: 1 };

enum SimEvent {
    /// An action takes effect. The number is the incarnation of the operator that asked, which may have crashed since.
    Act(u32, Action),
    /// An action's answer arrives. Only the incarnation that asked receives it.
    Answer(u32, Event),
    /// The Sweep with this index is applied.
    Apply(usize),
    /// The cloud takes a VM away.
    Interrupt(usize),
    Crash,
    Start,
}

/// Gives the score of a task of a search from its values.
pub type Objective = fn(&[Cow<'_, str>]) -> f64;

/// How one Sweep went. Times count from when it was applied.
#[derive(Debug, Clone)]
pub struct Ending {
    pub view: SweepSummary,
    /// When the Sweep's last result was in the store, if it ever was.
    pub last: Option<f64>,
    /// For each forecast: when it was made, and when it expected the last result.
    pub forecasts: Vec<(f64, f64)>,
}

impl Ending {
    /// How far off the forecast was after this share of the time, as a share of the time that was really left.
    pub fn forecast_error(&self, share: f64) -> Option<f64> {
        let last = self.last?;
        let (_, forecast) = self.forecasts.iter().take_while(|(at, _)| *at <= share * last).last()?;
        Some((forecast - last).abs() / ((1.0 - share) * last))
    }
}

/// How a whole simulation went.
pub struct Summary {
    pub sweeps: Vec<Ending>,
    pub models: BTreeMap<PoolName, Learner>,
    pub truth: Truth,
    /// For each pool, the jobs submitted, and the most jobs and CPUs in flight.
    pub usage: Vec<(usize, u32, u32)>,
    pub bills: Vec<Bill>,
    /// What the pools with a price have really charged.
    pub cost: f64,
    /// For how long our jobs had their CPUs, which is what a centre bills.
    pub cpu_hours_held: f64,
    /// The part of that in which attempts ran that succeeded.
    pub cpu_hours_useful: f64,
    /// Jobs and intents that outlived their Sweep.
    pub leftovers: usize,
}

struct AppliedSweep {
    name: SweepName,
    graph: Arc<StepGraph>,
    at: f64,
    outcomes: BTreeMap<StepId, Vec<Outcome>>,
    forecasts: Vec<(f64, f64)>,
    /// When an outcome that settled a task was last stored.
    last_settled_at: Option<f64>,
}

pub struct Simulation {
    pools: Vec<SimPool>,
    runners: Runners<Truth>,
    clouds: Clouds,
    fleet_records: BTreeMap<PoolName, FleetRecord>,
    /// The workers that have been opened as sites, each with its pool.
    worker_sites: BTreeMap<SiteId, PoolName>,
    events: EventQueue<SimEvent>,
    /// `None` between a crash and the restart.
    engine: Option<Engine>,
    /// How many times the operator has crashed.
    incarnation: u32,
    crash_every: f64,
    sweeps: Vec<AppliedSweep>,
    /// For each pool, when its frontend can take the next command.
    frontend_free_at: Vec<f64>,
    /// The jobs of each shard that was submitted, or no job for a shard that is sealed.
    shards: HashMap<ShardName, Vec<usize>>,
    intents: BTreeMap<ShardName, (Intent, Vec<Feed>)>,
    models: BTreeMap<PoolName, Learner>,
    spending: BTreeMap<SweepName, Spending>,
    usage: Vec<(usize, u32, u32)>,
    /// Without one, the scores of a search are left to chance.
    objective: Option<Objective>,
    random: fastrand::Rng,
    now: f64,
}

impl Simulation {
    pub fn new(draw: &Draw, world: &World, models: BTreeMap<PoolName, Learner>, seed: u64) -> Self {
        let mut random = fastrand::Rng::with_seed(seed);
        let pools = draw.pools.len();
        let mut events = EventQueue::default();
        events.add(0.0, SimEvent::Start);
        let failures = world.failures.map_or(0.0, |share| share.0);
        let mut runners = Runners::new(draw.cluster.clone(), draw.times_by_point.clone(), failures, random.fork());
        if world.cpu_bound != Some(false) {
            runners.measure_pace(pools, random.fork());
        }
        Self {
            pools: draw.pools.clone(),
            runners,
            clouds: Clouds::new(fastrand::Rng::with_seed(!seed)),
            fleet_records: BTreeMap::new(),
            worker_sites: BTreeMap::new(),
            events,
            engine: None,
            incarnation: 0,
            crash_every: world.crash_every.map_or(f64::INFINITY, |seconds| seconds.0.max(1.0)),
            sweeps: Vec::new(),
            frontend_free_at: vec![0.0; pools],
            shards: HashMap::new(),
            intents: BTreeMap::new(),
            models,
            spending: BTreeMap::new(),
            usage: vec![(0, 0, 0); pools],
            objective: None,
            random,
            now: 0.0,
        }
    }

    pub fn with_objective(self, objective: Objective) -> Self {
        Self { objective: Some(objective), ..self }
    }

    /// Adds a Sweep that is applied at time `at`.
    pub fn apply(mut self, name: SweepName, graph: Arc<StepGraph>, at: f64) -> Self {
        self.runners.register_steps(&graph);
        self.events.add(at, SimEvent::Apply(self.sweeps.len()));
        self.sweeps.push(AppliedSweep {
            name,
            graph,
            at,
            outcomes: BTreeMap::new(),
            forecasts: Vec::new(),
            last_settled_at: None,
        });
        self
    }

    /// Runs until every Sweep has ended and been cleaned up, or can never be.
    pub fn run(mut self) -> Summary {
        let mut wake = None;
        let mut last_sampled = f64::MIN;
        loop {
            let next = self.events.next_time().min(wake.unwrap_or(f64::INFINITY));
            if next > HORIZON {
                break;
            }
            self.now = next;
            self.runners.pass_time(next);
            if let Some((_, event)) = self.events.pop_by(next) {
                // The engine learns nothing of an action until its answer arrives.
                let is_unseen = matches!(event, SimEvent::Act(..));
                self.handle(event);
                if is_unseen {
                    continue;
                }
            }
            let Some(engine) = &mut self.engine else {
                wake = None;
                continue;
            };
            let (actions, wake_at) = engine.advance(Time::from_secs(next));
            wake = wake_at.map(Time::as_secs);
            for action in actions {
                self.schedule(action);
            }
            if wake.is_none() || next - last_sampled > next / 100.0 {
                last_sampled = next;
                if self.sample_sweeps() && self.fleets_are_at_rest() {
                    break;
                }
            }
        }
        self.summary()
    }

    /// Records each Sweep's forecast, and returns whether every Sweep has ended or is stuck for good.
    fn sample_sweeps(&mut self) -> bool {
        let Some(engine) = &self.engine else { return self.sweeps.is_empty() };
        let mut vms = self.pools.iter().filter_map(|pool| pool.vms);
        let some_vms_boot = vms.any(|(_, vms)| vms.failed_boots.is_none_or(|share| share.0 < 1.0));
        // These are the only faults of a virtual pool. Anything else that keeps a Sweep from a pool is permanent.
        let is_temporary = |kind| match kind {
            FaultKind::Unreachable | FaultKind::CloudFailed => true,
            FaultKind::BootFailed => some_vms_boot,
            _ => false,
        };
        let may_recover = |pool: &PoolShare| {
            let view = engine.pool_view(&pool.name.as_str().into(), Time::from_secs(self.now));
            view.and_then(|view| view.fault).is_some_and(|fault| is_temporary(fault.kind))
        };
        let mut all_are_over = true;
        for sweep in &mut self.sweeps {
            let Some(view) = engine.sweep_view(&sweep.name).map(SweepSummary::from) else {
                all_are_over = false;
                continue;
            };
            if let Some(finish) = view.finish {
                sweep.forecasts.push((self.now - sweep.at, finish.as_secs() - sweep.at));
            }
            let is_stuck = matches!(view.progress, Progress::Waiting(_)) && !view.pools.iter().any(may_recover);
            let has_ended = matches!(view.progress, Progress::Ended | Progress::Stopped(_));
            all_are_over &= view.shards.is_empty() && (is_stuck || has_ended);
        }
        all_are_over
    }

    fn summary(mut self) -> Summary {
        if self.engine.is_none() {
            self.handle(SimEvent::Start);
        }
        let ending = |sweep: AppliedSweep| {
            let view = SweepSummary::from(self.engine.as_ref()?.sweep_view(&sweep.name)?);
            let done = view.tasks.pending + view.tasks.queued + view.tasks.running == 0;
            Some(Ending {
                view,
                last: sweep.last_settled_at.filter(|_| done).map(|at| at - sweep.at),
                forecasts: sweep.forecasts,
            })
        };
        let leftovers =
            self.intents.len() + self.runners.cluster.jobs.iter().filter(|job| job.status != Status::Ended).count();
        let bills: Vec<_> = (0..self.pools.len()).map(|pool| self.clouds.bill(pool, self.now)).collect();
        let price = |pool: usize| self.pools[pool].params.price.unwrap_or_default();
        let of_jobs =
            self.runners.cluster.jobs.iter().map(|job| price(job.pool).per_cpu * job.held * f64::from(job.cpus));
        let cost =
            of_jobs.chain((0..bills.len()).map(|pool| price(pool).per_worker * bills[pool].hours * 3600.0)).sum();
        let sweeps = self.sweeps.into_iter().filter_map(ending).collect();
        let held: f64 = self.runners.cluster.jobs.iter().map(|job| job.held * f64::from(job.cpus)).sum();
        Summary {
            sweeps,
            models: self.models,
            usage: self.usage,
            bills,
            cost,
            cpu_hours_held: held / 3600.0,
            cpu_hours_useful: self.runners.useful_cpu_time() / 3600.0,
            leftovers,
            truth: self.runners.observer,
        }
    }

    fn handle(&mut self, event: SimEvent) {
        match event {
            SimEvent::Act(incarnation, action) => {
                if let Some((took, event)) = self.act(incarnation == self.incarnation, action) {
                    self.events.add(self.now + took, SimEvent::Answer(incarnation, event));
                }
            }
            SimEvent::Answer(incarnation, event) => {
                if incarnation == self.incarnation
                    && let Some(engine) = &mut self.engine
                {
                    engine.handle(event, Time::from_secs(self.now));
                }
            }
            SimEvent::Apply(sweep) => self.load(sweep),
            SimEvent::Interrupt(vm) => {
                self.end_vm(vm);
            }
            SimEvent::Crash => {
                self.engine = None;
                self.incarnation += 1;
                self.events.add(self.now + RESTART_TIME, SimEvent::Start);
            }
            SimEvent::Start => self.start(),
        }
    }

    /// Starts an engine, and gives it what the store would have.
    fn start(&mut self) {
        let mut engine = Engine::new(self.random.u64(..));
        let now = Time::from_secs(self.now);
        for (pool, learner) in &self.models {
            engine.restore_model(pool.clone(), learner.clone());
        }
        for pool in &self.pools {
            let mut sites = Vec::new();
            if pool.params.capabilities.has_scheduler() || pool.vms.is_none() {
                sites.push(SiteId::from(&*pool.name));
                engine.set_site(SiteId::from(&*pool.name), pool.name.clone());
            }
            if let Some(scaling) = &pool.params.workers {
                engine.restore_fleet(
                    pool.name.clone(),
                    self.fleet_records.get(&pool.name).cloned().unwrap_or_default(),
                    now,
                );
                engine.set_cloud(scaling.cloud.clone(), pool.name.clone(), Span::from_secs(MAX_LISTING_LAG));
            }
            // All the machines of a pool are simulated as one machine.
            let machines = if pool.vms.is_some() { 1 } else { pool.params.machines.max(1) };
            let params = PoolParams {
                mode: if pool.suspended { PoolMode::Suspend(sites) } else { PoolMode::Serve(sites) },
                machines: pool.params.machines / machines,
                cpu_per_machine: pool.params.cpu_per_machine.map(|cpus| cpus * machines),
                gpu_per_machine: pool.params.gpu_per_machine * machines,
                ..pool.params.clone()
            };
            engine.set_pool(pool.name.clone(), params, now);
        }
        for (site, pool) in &self.worker_sites {
            engine.set_site(site.clone(), pool.clone());
        }
        for (intent, feeds) in self.intents.values() {
            engine.restore_shard(intent.clone(), feeds.clone(), now);
        }
        self.engine = Some(engine);
        for sweep in 0..self.sweeps.len() {
            self.load(sweep);
        }
        self.events.add(self.now + exponential(&mut self.random, self.crash_every), SimEvent::Crash);
    }

    /// Gives the engine a Sweep and its stored outcomes, if the Sweep has been applied.
    fn load(&mut self, sweep: usize) {
        let AppliedSweep { name, graph, at, outcomes, .. } = &self.sweeps[sweep];
        if *at > self.now {
            return;
        }
        let Some(engine) = &mut self.engine else { return };
        engine.set_sweep_mode(name, SweepMode::Run);
        engine.load_spending(name, self.spending.get(name).cloned().unwrap_or_default());
        engine.set_steps(
            name,
            Some(StepGraph::clone(graph)),
            &vec![Basis { edition: EDITION, ..Basis::default() }; graph.steps.len()],
        );
        for step in graph.plans().map(|plan| name.step(&plan.step)) {
            engine.load_outcomes(&step, outcomes.get(&step).map_or(&[], Vec::as_slice));
        }
        engine.finish_loading(name);
    }
}
