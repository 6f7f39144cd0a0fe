//! The five owners of the engine's state, and the questions that take more than one of them to answer.

use super::fleets::{FleetUsage, Fleets};
use super::pools::{Pool, Pools};
use super::shards::{Shard, Shards, StepShards};
use super::sites::Sites;
use super::sweeps::{Ledger, Step, Sweep, SweepMode, Sweeps};
use crate::fault::Fault;
use crate::names::{PoolName, SiteId, StepId, SweepName};
use crate::record::KeptBytes;
use crate::space::{Policy, TaskClass};
use crate::time::Time;

/// Each owner keeps its own invariants. Only `cycle` changes more than one of them at a time.
#[derive(Debug, Default)]
pub struct State {
    pub sweeps: Sweeps,
    pub shards: Shards,
    pub pools: Pools,
    pub sites: Sites,
    pub fleets: Fleets,
}

impl State {
    /// Every step of every Sweep, in the order of their ids.
    pub fn steps(&self) -> impl Iterator<Item = StepRef<'_>> {
        self.sweeps.iter().flat_map(move |sweep| sweep.steps().map(move |step| self.refer_to(sweep, step)))
    }

    pub fn steps_of<'a>(&'a self, name: &SweepName) -> impl Iterator<Item = StepRef<'a>> + use<'a> {
        let sweep = self.sweeps.get(name).into_iter();
        sweep.flat_map(move |sweep| sweep.steps().map(move |step| self.refer_to(sweep, step)))
    }

    pub fn step(&self, id: &StepId) -> Option<StepRef<'_>> {
        let sweep = self.sweeps.get(id.sweep())?;
        Some(self.refer_to(sweep, sweep.step(id)?))
    }

    fn refer_to<'a>(&'a self, sweep: &'a Sweep, step: &'a Step) -> StepRef<'a> {
        StepRef { state: self, sweep, step, shards: self.shards.of(step.id()), class: None }
    }

    /// Whether nothing of a Sweep is in flight, at a site or on its way to the store.
    pub fn is_idle(&self, name: &SweepName) -> bool {
        self.steps_of(name).all(|step| step.shards.is_empty() && !step.searching().is_proposing())
    }

    /// Whether a submission, a feed or a message of a Sweep has yet to reach its site.
    pub fn is_delivering(&self, name: &SweepName) -> bool {
        self.steps_of(name).flat_map(|step| step.shards.iter()).any(|shard| {
            !shard.is_watched() || shard.is_storing_feed() || shard.live_jobs().any(|it| it.job.has_messages())
        })
    }

    /// Whether no task of a Sweep will run again unless it is edited. A Sweep with failed tasks is not over, since a retry
    /// wants their checkpoints.
    pub fn is_over(&self, name: &SweepName) -> bool {
        let is_done = |sweep: &Sweep| sweep.mode() == SweepMode::Cancel || sweep.has_succeeded();
        self.is_idle(name) && self.sweeps.get(name).is_none_or(is_done)
    }

    /// Whether a site is one of our VMs, and so goes when that does.
    pub fn is_worker(&self, id: &SiteId) -> bool {
        let fleet = self.sites.get(id).and_then(|site| self.fleets.get(site.pool()));
        fleet.is_some_and(|fleet| fleet.has_worker(&id.as_worker()))
    }

    /// What our jobs take of each of a pool's workers.
    pub fn fleet_usage(&self, pool: &PoolName) -> FleetUsage {
        FleetUsage::measure(self.shards.on_pool(pool), |site| self.is_worker(site))
    }

    /// Why none of a pool's sites can be used, if all of them have failed.
    pub fn outage(&self, pool: &Pool) -> Option<&Fault> {
        let faults: Option<Vec<_>> = pool.sites().iter().map(|site| self.sites.get(site)?.fault()).collect();
        faults?.first().copied().filter(|_| !pool.sites_are_workers())
    }

    /// Why a pool's scheduler does not answer, although its site does.
    pub fn scheduler_fault(&self, pool: &Pool) -> Option<&Fault> {
        pool.sites().iter().find_map(|site| self.sites.get(site)?.scheduler_fault())
    }

    /// How many of our jobs a pool's scheduler has.
    pub fn submitted_jobs(&self, pool: &PoolName) -> u32 {
        self.shards.on_pool(pool).flat_map(|shard| shard.live_jobs()).filter(|it| it.job.id().is_some()).count() as u32
    }

    /// Whether a site of the pool is being reached, and has not failed yet.
    pub fn is_connecting(&self, pool: &Pool) -> bool {
        pool.sites().iter().filter_map(|site| self.sites.get(site)).any(|site| site.is_connecting())
    }
}

/// A step together with its Sweep and its shards, for reading. It dereferences to the [`Step`].
#[derive(Clone, Copy)]
pub struct StepRef<'a> {
    pub state: &'a State,
    pub sweep: &'a Sweep,
    pub step: &'a Step,
    pub shards: &'a StepShards,
    /// Set if only one class of the step's tasks is meant.
    pub class: Option<&'a TaskClass>,
}

impl std::ops::Deref for StepRef<'_> {
    type Target = Step;

    fn deref(&self) -> &Step {
        self.step
    }
}

impl<'a> StepRef<'a> {
    // These three borrow from the state, where the same methods through `Deref` would borrow from the `StepRef`.

    pub fn id(self) -> &'a StepId {
        self.step.id()
    }

    pub fn ledger(self) -> &'a Ledger {
        self.step.ledger()
    }

    pub fn policy(self) -> &'a Policy {
        self.class.map_or(self.step.policy(), |class| &class.policy)
    }

    /// The same step, narrowed to the class with this id if it has one.
    pub fn in_class(self, id: Option<u64>) -> Self {
        Self { class: self.step.plan().and_then(|plan| plan.class(id)), ..self }
    }

    /// The step narrowed to each class that has pending tasks or shards. Without such a class, only the step itself.
    pub fn classes_with_work(self) -> Vec<Self> {
        let classes = self.step.plan().into_iter().flat_map(|plan| &plan.classes).filter(|_| self.class.is_none());
        let narrowed = classes.map(|class| Self { class: Some(class), ..self });
        let mut busy: Vec<_> = narrowed.filter(|it| it.pending() > 0 || it.own_shards().next().is_some()).collect();
        if busy.is_empty() {
            busy.push(self);
        }
        busy
    }

    /// Whether the task at `index` is in the class that is meant.
    pub fn includes(self, index: u32) -> bool {
        self.class.is_none_or(|class| class.tasks.contains(index))
    }

    /// The shards of the class that is meant.
    pub fn own_shards(self) -> impl Iterator<Item = &'a Shard> {
        self.shards.iter().filter(move |shard| self.class.is_none_or(|class| shard.intent().class == Some(class.id)))
    }

    /// How many tasks of the class that is meant are pending.
    pub fn pending(self) -> u64 {
        self.class.map_or(self.ledger().pending(), |class| self.ledger().pending_among(&class.tasks))
    }

    /// Whether any pending task of the class that is meant has had no attempt.
    pub fn has_fresh_tasks(self) -> bool {
        let fresh = self.ledger().fresh();
        self.class.map_or(!fresh.is_empty(), |class| !class.tasks.is_disjoint(fresh))
    }

    /// When the step first had a job.
    pub fn began(self) -> Option<Time> {
        self.history().began(self.shards.iter().map(|shard| shard.intent().at))
    }

    /// Whether the step's tasks may be placed now.
    pub fn is_active(self) -> bool {
        self.sweep.is_running() && self.step.is_ready()
    }

    pub fn wants_work(self) -> bool {
        self.is_active() && self.ledger().pending() > 0
    }

    /// The pools that the step selects, whether or not they can take its work.
    pub fn selected_pools(self) -> impl Iterator<Item = &'a Pool> {
        self.state.pools.selected_by(self.policy())
    }

    fn siblings(self) -> impl Iterator<Item = StepRef<'a>> {
        self.state.steps_of(self.id().sweep())
    }

    /// Whether only so many of the step's tasks may run at once, by `maxParallel` or because it is a search.
    pub fn has_limited_width(self) -> bool {
        self.policy().max_parallel.is_some() || self.ledger().scores().is_some()
    }

    /// How many more of the step's tasks may run at once, given its `width`. `None` if there is no such limit.
    pub fn parallel_room(self, width: Option<u32>) -> Option<u32> {
        let own = width?.saturating_sub(self.shards.parallel());
        let Some(overall) = self.policy().max_overall else { return Some(own) };
        Some(overall.saturating_sub(self.siblings().map(|step| step.shards.parallel()).sum()).min(own))
    }

    /// How many tasks at once the step may keep when `maxParallel` has been lowered. The steps before it come first.
    pub fn parallel_limit(self) -> Option<u32> {
        let own = self.policy().max_parallel?;
        let Some(overall) = self.policy().max_overall else { return Some(own) };
        let before = self.siblings().take_while(|other| other.id() != self.id());
        Some(own.min(overall.saturating_sub(before.map(|step| step.shards.parallel()).sum())))
    }

    /// How many more bytes of extras the step's Sweep may keep, beyond those in the store or on their way there.
    pub fn room_to_keep(self) -> KeptBytes {
        let of_step = |step: StepRef<'_>| step.ledger().kept() + step.shards.extras_under_way();
        let kept = self.siblings().map(of_step).fold(KeptBytes::default(), |all, more| all + more);
        let most = self.policy().max_kept();
        KeptBytes { files: most.saturating_sub(kept.files), logs: most.saturating_sub(kept.logs) }
    }
}
