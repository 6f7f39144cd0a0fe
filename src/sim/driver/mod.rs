//! Runs the real engine in virtual time, through its Sweeps' lives and its own crashes.

mod calls;
mod fleets;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::agenda::Agenda;
use super::bound::HORIZON;
use super::cloud::{Bill, Clouds, LAG};
use super::cluster::Status;
use super::runner::Nodes;
use super::scenario::{Draw, SimPool, exponential};
use super::truth::Truth;
use super::world::World;
use crate::api::PoolShare;
use crate::engine::{Action, Capabilities, Engine, Event, Journal, PoolMode, PoolParams, SweepMode};
use crate::fault::FaultKind;
use crate::model::Learner;
use crate::names::{PoolName, ShardName, SiteId, StepId, SweepName};
use crate::record::{Edition, Feed, FleetRecord, Intent, Outcome};
use crate::reuse::Basis;
use crate::space::StepGraph;
use crate::status::{Progress, SweepSummary};
use crate::time::{Span, Time};

const RESTART: f64 = 5.0;
const EDITION: Edition = Edition { number: 1, tasks_since: 1, failures_since: 1 };

enum Step {
    /// An action takes effect. It does even if the operator that asked, known by its number, has died since.
    Act(u32, Action),
    Answer(u32, Event),
    Apply(usize),
    /// The cloud takes a VM away.
    Interrupt(usize),
    Crash,
    Start,
}

/// How one Sweep went. Times count from when it was applied.
#[derive(Debug, Clone)]
pub struct Ending {
    pub view: SweepSummary,
    /// When its last result was in the store, if it ever was.
    pub last: Option<f64>,
    /// Each forecast of the last result, with when it was made.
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

pub struct Summary {
    pub sweeps: Vec<Ending>,
    pub models: BTreeMap<PoolName, Learner>,
    pub truth: Truth,
    /// For each pool, the jobs submitted, and the most jobs and CPUs in flight.
    pub usage: Vec<(usize, u32, u32)>,
    pub bills: Vec<Bill>,
    /// Jobs and intents that outlived their Sweep.
    pub leftovers: usize,
}

struct Applied {
    name: SweepName,
    graph: Arc<StepGraph>,
    at: f64,
    outcomes: BTreeMap<StepId, Vec<Outcome>>,
    forecasts: Vec<(f64, f64)>,
    /// When an outcome that settled a task was last stored.
    settled: Option<f64>,
}

pub struct Simulation {
    pools: Vec<SimPool>,
    nodes: Nodes<Truth>,
    clouds: Clouds,
    rosters: BTreeMap<PoolName, FleetRecord>,
    /// The workers that have been opened as sites, each with its pool.
    worker_sites: BTreeMap<SiteId, PoolName>,
    agenda: Agenda<Step>,
    engine: Option<Engine>,
    life: u32,
    crash_every: f64,
    sweeps: Vec<Applied>,
    /// When each frontend is free.
    frontends: Vec<f64>,
    /// The jobs of each shard that was submitted, or nothing for one that is sealed.
    shards: HashMap<ShardName, Vec<usize>>,
    intents: BTreeMap<ShardName, (Intent, Vec<Feed>)>,
    models: BTreeMap<PoolName, Learner>,
    usage: Vec<(usize, u32, u32)>,
    random: fastrand::Rng,
    now: f64,
}

impl Simulation {
    pub fn new(draw: &Draw, world: &World, models: BTreeMap<PoolName, Learner>, seed: u64) -> Self {
        let (mut random, mut agenda, pools) = (fastrand::Rng::with_seed(seed), Agenda::default(), draw.pools.len());
        agenda.add(0.0, Step::Start);
        let failures = world.failures.map_or(0.0, |share| share.0);
        Self {
            pools: draw.pools.clone(),
            nodes: Nodes::new(draw.cluster.clone(), draw.times.clone(), failures, random.fork()),
            clouds: Clouds::new(fastrand::Rng::with_seed(!seed)),
            rosters: BTreeMap::new(),
            worker_sites: BTreeMap::new(),
            agenda,
            engine: None,
            life: 0,
            crash_every: world.crash_every.map_or(f64::INFINITY, |seconds| seconds.0.max(1.0)),
            sweeps: Vec::new(),
            frontends: vec![0.0; pools],
            shards: HashMap::new(),
            intents: BTreeMap::new(),
            models,
            usage: vec![(0, 0, 0); pools],
            random,
            now: 0.0,
        }
    }

    pub fn apply(mut self, name: SweepName, graph: Arc<StepGraph>, at: f64) -> Self {
        self.nodes.number_steps(&graph);
        self.agenda.add(at, Step::Apply(self.sweeps.len()));
        self.sweeps.push(Applied { name, graph, at, outcomes: BTreeMap::new(), forecasts: Vec::new(), settled: None });
        self
    }

    /// Runs until every Sweep has ended and been cleaned up, or can never be.
    pub fn run(mut self) -> Summary {
        let (mut wake, mut looked) = (None, f64::MIN);
        loop {
            let next = self.agenda.next_time().min(wake.unwrap_or(f64::INFINITY));
            if next > HORIZON {
                break;
            }
            self.now = next;
            self.nodes.pass_time(next);
            if let Some((_, step)) = self.agenda.pop_by(next) {
                let heard = !matches!(step, Step::Act(..));
                self.take(step);
                if !heard {
                    continue;
                }
            }
            let Some(engine) = &mut self.engine else {
                wake = None;
                continue;
            };
            let (actions, wake_at) = engine.advance(Time::from_secs(next));
            wake = wake_at.map(Time::as_secs);
            #[cfg(test)]
            crate::trace::cycle(next, &actions, wake);
            for action in actions {
                self.schedule(action);
            }
            if wake.is_none() || next - looked > next / 100.0 {
                looked = next;
                if self.look() {
                    break;
                }
            }
        }
        self.summary()
    }

    /// Notes the forecasts, and says whether nothing more can happen.
    fn look(&mut self) -> bool {
        let boots = self
            .pools
            .iter()
            .filter_map(|pool| pool.vms)
            .any(|(_, vms)| vms.failed_boots.is_none_or(|share| share.0 < 1.0));
        // These are the only faults of a virtual pool. Whatever else keeps a Sweep from one will not pass.
        let may_pass = |kind| {
            matches!(kind, FaultKind::Unreachable | FaultKind::CloudFailed) || (boots && kind == FaultKind::BootFailed)
        };
        let is_paused = |engine: &Engine, pool: &PoolShare| {
            engine
                .pool_view(&pool.name.as_str().into(), Time::from_secs(self.now))
                .and_then(|pool| pool.fault)
                .is_some_and(|fault| may_pass(fault.kind))
        };
        let over = |sweep: &mut Applied| {
            let Some((engine, view)) = self
                .engine
                .as_ref()
                .and_then(|engine| Some((engine, SweepSummary::from(engine.sweep_view(&sweep.name)?))))
            else {
                return false;
            };
            #[cfg(test)]
            crate::trace::sweep(&view);
            sweep.forecasts.extend(view.finish.map(|finish| (self.now - sweep.at, finish.as_secs() - sweep.at)));
            let stuck =
                matches!(view.progress, Progress::Waiting(_)) && !view.pools.iter().any(|pool| is_paused(engine, pool));
            view.shards.is_empty() && (stuck || matches!(view.progress, Progress::Ended | Progress::Stopped(_)))
        };
        !self.sweeps.iter_mut().map(over).collect::<Vec<_>>().contains(&false) && self.fleets_are_at_rest()
    }

    fn summary(mut self) -> Summary {
        if self.engine.is_none() {
            self.take(Step::Start);
        }
        let ending = |sweep: Applied| {
            let view = SweepSummary::from(self.engine.as_ref()?.sweep_view(&sweep.name)?);
            let done = view.tasks.pending + view.tasks.queued + view.tasks.running == 0;
            Some(Ending {
                view,
                last: sweep.settled.filter(|_| done).map(|at| at - sweep.at),
                forecasts: sweep.forecasts,
            })
        };
        let leftovers =
            self.intents.len() + self.nodes.cluster.jobs.iter().filter(|job| job.status != Status::Ended).count();
        let bills = (0..self.pools.len()).map(|pool| self.clouds.bill(pool, self.now)).collect();
        let sweeps = self.sweeps.into_iter().filter_map(ending).collect();
        Summary { sweeps, models: self.models, truth: self.nodes.truth, usage: self.usage, bills, leftovers }
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Act(life, action) => {
                if let Some((took, event)) = self.act(life == self.life, action) {
                    self.agenda.add(self.now + took, Step::Answer(life, event));
                }
            }
            Step::Answer(life, event) => {
                if let Some(engine) = self.engine.as_mut().filter(|_| life == self.life) {
                    engine.handle(event, Time::from_secs(self.now));
                }
            }
            Step::Apply(sweep) => self.load(sweep),
            Step::Interrupt(vm) => _ = self.end_vm(vm),
            Step::Crash => {
                (self.engine, self.life) = (None, self.life + 1);
                self.agenda.add(self.now + RESTART, Step::Start);
            }
            Step::Start => self.start(),
        }
    }

    /// Starts an engine, and gives it what the store would have.
    fn start(&mut self) {
        let (mut engine, now) = (Engine::new(self.random.u64(..)), Time::from_secs(self.now));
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
                engine.restore_fleet(pool.name.clone(), self.rosters.get(&pool.name).cloned().unwrap_or_default(), now);
                engine.set_cloud(scaling.cloud.clone(), pool.name.clone(), Span::from_secs(LAG));
            }
            // All the machines of a pool are one here, and every journal can be read as it grows.
            let machines = if pool.vms.is_some() { 1 } else { pool.params.machines.max(1) };
            let params = PoolParams {
                mode: if pool.suspended { PoolMode::Suspend(sites) } else { PoolMode::Serve(sites) },
                capabilities: Capabilities { journal: Journal::Live, ..pool.params.capabilities },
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
        self.agenda.add(self.now + exponential(&mut self.random, self.crash_every), Step::Crash);
    }

    fn load(&mut self, sweep: usize) {
        let Applied { name, graph, at, outcomes, .. } = &self.sweeps[sweep];
        let Some(engine) = self.engine.as_mut().filter(|_| *at <= self.now) else { return };
        engine.set_sweep_mode(name, SweepMode::Run);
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
