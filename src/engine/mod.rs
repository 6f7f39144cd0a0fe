//! Decides what runs where. Pure: it is told what is wanted and what has happened, and answers with actions.

mod artifacts;
mod board;
mod causes;
mod checkpoints;
mod collecting;
mod eligibility;
mod feeding;
mod fleet;
mod forecast;
mod job;
mod ledger;
mod lifecycle;
mod names;
mod nodes;
mod observe;
mod orders;
mod outlook;
mod packing;
mod placement;
mod polling;
mod pool;
mod pool_view;
mod posting;
mod protocol;
mod provision;
mod queues;
mod records;
mod result;
mod shape;
mod shard;
mod sharing;
mod site;
mod site_files;
mod site_life;
mod steps;
mod stragglers;
mod sweep;
mod take_back;
mod trials;
mod verdict;
mod view;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use artifacts::{ArchiveRef, Checkpoint, Extras, KeptBytes, Outputs};
pub use causes::{Causes, Lineage, PoolSetups, Reruns, Setup, Setups, Voided};
use fleet::Fleet;
pub use fleet::{Call, FleetView, Instance, Launch, Life, News, Power, Roster, Rule, Scaling};
pub use forecast::Forecast;
pub use names::{CloudId, InstanceId, JobId, PoolName, ShardName, SiteId, SweepName, Time, WorkerName};
use pool::Pool;
pub use pool::{Images, Memory, PoolParams, PoolStance, Traits, Width};
pub use pool_view::PoolView;
pub use protocol::{
    Action, Cause, Event, Facts, Fault, FaultKind, JobLog, Mail, Report, Sighting, Standing, Submission, Watch,
};
pub use records::{Attempt, Columns, Edition, Feed, Image, Intent, JobStart, Outcome, Verdict};
use shard::Stage;
use site::{Link, Site};
use steps::Workflow;
pub use steps::{Basis, Handover};
use sweep::Sweep;
pub use sweep::SweepStance;
pub use view::{Progress, SweepView, clip};

use crate::model::Learner;

/// While anything is unfinished, the engine looks at the clock this often, or as often as it polls.
const TICK: f64 = 1.0;
/// Placing costs about a microsecond for each CPU in our jobs, and so waits this long for each before it is done again.
const REST_PER_CPU: f64 = 50e-6;
/// A shorter rest is not worth the delay.
const LEAST_REST: f64 = 0.1;

/// The ledgers, limits and models of one namespace.
#[derive(Debug)]
pub struct Engine {
    /// One for each step.
    sweeps: BTreeMap<SweepName, Sweep>,
    workflows: BTreeMap<SweepName, Workflow>,
    pools: BTreeMap<PoolName, Pool>,
    sites: BTreeMap<SiteId, Site>,
    /// Each outlives its pool for as long as it has a VM.
    fleets: BTreeMap<PoolName, Fleet>,
    /// Shards whose intents cannot be read. Their files must stay.
    unreadable: BTreeSet<ShardName>,
    actions: Vec<Action>,
    wake: Option<Time>,
    /// When work was last placed, unless there has been news since.
    placed: Option<Time>,
    /// News or not, it is not placed again before then.
    rested: Time,
    /// How long that was after it was placed.
    rest: f64,
    random: fastrand::Rng,
}

impl Engine {
    /// Every stored site and intent must be restored before the first call of [`Self::advance`].
    pub fn new(seed: u64) -> Self {
        Self {
            sweeps: BTreeMap::new(),
            workflows: BTreeMap::new(),
            pools: BTreeMap::new(),
            sites: BTreeMap::new(),
            fleets: BTreeMap::new(),
            unreadable: BTreeSet::new(),
            actions: Vec::new(),
            wake: None,
            placed: None,
            rested: Time::MIN,
            rest: 0.0,
            random: fastrand::Rng::with_seed(seed),
        }
    }

    /// Adds a site, or has it opened again because the way to it has changed.
    pub fn set_site(&mut self, site: SiteId, pool: PoolName) {
        let site = self.sites.entry(site).or_insert_with(|| Site::new(pool));
        site.forgotten = false;
        site.refresh();
    }

    /// Tries again at once the sites of a pool that have failed.
    pub fn retry_sites(&mut self, pool: &str) {
        self.sites.values_mut().filter(|site| *site.pool == *pool && site.fault.is_some()).for_each(Site::refresh);
        self.fleets.get_mut(&pool.into()).into_iter().for_each(Fleet::pardon);
    }

    /// Nothing is taken to have happened after now, as it would seem to if the clock has been set back.
    pub fn restore(&mut self, mut intent: Intent, mut feeds: Vec<Feed>, now: Time) {
        let times = feeds.iter_mut().map(|feed| &mut feed.at).chain([&mut intent.at, &mut intent.asked]);
        times.for_each(|time| *time = time.min(now));
        self.sites.entry(intent.site.clone()).or_insert_with(|| Site::forgotten(intent.pool.clone()));
        self.sweeps.entry(intent.sweep.clone()).or_default().adopt(Arc::new(intent), Stage::InDoubt, &feeds);
    }

    pub fn set_unreadable(&mut self, shards: BTreeSet<ShardName>) {
        self.unreadable = shards;
    }

    /// `stored` is what was learnt of the pool before, and counts only if the pool is new to the engine.
    pub fn set_pool(&mut self, name: PoolName, params: PoolParams, stored: Option<Learner>, now: Time) {
        self.placed = None;
        match self.pools.get_mut(&name) {
            Some(pool) => {
                for site in pool.sites().iter().filter(|_| params.revision != pool.params.revision) {
                    self.sweeps.values_mut().for_each(|sweep| sweep.nodes.pardon(|other| other == site));
                }
                self.fleets.get_mut(&name).filter(|_| params.revision != pool.params.revision).map(Fleet::edited);
                pool.update(params, now);
                // A site that stayed open while the pool did not name it has told the pool nothing.
                for site in pool.sites().iter().filter(|site| !pool.facts.contains_key(site)) {
                    self.sites.get_mut(site).filter(|site| site.link == Link::Open).into_iter().for_each(Site::refresh);
                }
            }
            None => _ = self.pools.insert(name, Pool::new(params, stored, now)),
        }
    }

    /// Its jobs are cancelled, and its sites left.
    pub fn remove_pool(&mut self, name: &PoolName) {
        self.placed = None;
        self.pools.remove(name);
    }

    /// A Sweep that calibrates replaces what its pool has learnt, and stages so many more bytes with each submission.
    pub fn set_calibration(&mut self, name: &SweepName, ballast: Option<u64>) {
        self.sweeps.entry(name.clone()).or_default().calibration = ballast;
    }

    pub fn handle(&mut self, event: Event, now: Time) {
        let first_times = |name| self.sweeps.get(name).is_some_and(|sweep| sweep.ledger.successes.count == 0);
        if event.is_news() || matches!(&event, Event::Stored { sweep, .. } if first_times(sweep)) {
            self.placed = None;
        }
        match event {
            Event::Opened { site, facts } => self.opened(&site, facts, now),
            Event::Supplied { site, sweep, plan, staging, done } => {
                self.supplied((&site, &sweep, &plan), staging, done, now)
            }
            Event::Collected { intent, outcomes, left, fault } => self.collected(&intent, [outcomes, left], fault, now),
            Event::Tidied { site, sweeps, result } => self.tidied(&site, &sweeps, result, now),
            Event::Launched { intent, submission, staging } => self.launched(&intent, submission, staging, now),
            Event::Fed { intent } => self.fed(&intent),
            Event::Posted { site, mail, claims } => self.posted(&site, &mail, claims, now),
            Event::Found { intent, ids } => self.found(&intent, ids, now),
            Event::Polled { site, report } => self.polled(&site, report, now),
            Event::Cancelled { site, result } => result.unwrap_or_else(|fault| self.removal_failed(&site, fault, now)),
            Event::Stored { sweep, outcomes } => self.stored(&sweep, outcomes),
            Event::ModelSaved { pool } => _ = self.pools.entry(pool).and_modify(|pool| pool.saving = false),
            Event::Retired { intent, result } => self.retired(&intent, result, now),
            Event::Fleet { pool, news } => self.hear(&pool, news, now),
            Event::Left { site, result: Ok(()) } => _ = self.sites.remove(&site),
            Event::Left { site, result: Err(fault) } => {
                _ = self.sites.entry(site).and_modify(|site| site.close(fault, now))
            }
        }
    }

    /// What is to be done now, and when to call again if nothing happens before.
    pub fn advance(&mut self, now: Time) -> (Vec<Action>, Option<Time>) {
        self.muster_fleets(now);
        self.drive_sites(now);
        self.review_nodes(now);
        let starting = self
            .sweeps
            .values()
            .any(|sweep| sweep.wants_work() && sweep.shards.len() <= 1 && sweep.ledger.successes.count == 0);
        let reaction = self.pools.values().filter_map(|pool| pool.cycle).min_by(f64::total_cmp).filter(|_| !starting);
        let every = reaction.map_or(TICK, |reaction| reaction.max(TICK));
        if now < self.rested {
            self.wake_by(self.rested);
        } else if self.placed.is_none_or(|placed| now - placed >= every) {
            self.supply_sites(now);
            self.give_orders(now);
            let rest = f64::from(self.place(now)) * REST_PER_CPU;
            self.rest = if rest < LEAST_REST { 0.0 } else { rest };
            (self.placed, self.rested) = (Some(now), now + self.rest);
        }
        self.drive_fleets(now);
        self.collect_outputs(now);
        self.drive_shards(now);
        self.tidy_sites();
        self.post_mail(now);
        self.poll_sites(now);
        self.save_models();
        let unfinished = self.sweeps.values().any(|sweep| !sweep.shards.is_empty() || sweep.wants_work());
        if self.sweeps.values().any(|sweep| !sweep.unstored.is_empty())
            || self.sites.values().any(|site| site.fault.is_some())
        {
            self.wake_by(now + TICK);
        } else if unfinished {
            self.wake_by(now + every);
        }
        (std::mem::take(&mut self.actions), self.wake.take())
    }

    fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    fn save_models(&mut self) {
        for (name, pool) in self.pools.iter_mut().filter(|(_, pool)| pool.unsaved && !pool.saving) {
            (pool.unsaved, pool.saving) = (false, true);
            self.actions.push(Action::SaveModel { pool: name.clone(), learner: pool.learner.clone() });
        }
    }
}
