//! One pool: its settings, its sites and their sizes, the model of its queue, and its health.

use std::collections::BTreeMap;

use super::health::Health;
use super::queue_model::QueueModel;
use super::site_rules::SiteRules;
use super::{Capabilities, Files, Journal, PoolMode, PoolParams, Scaling, Shape};
use crate::api::WorkerPolicy;
use crate::engine::protocol::SiteInfo;
use crate::fault::Fault;
use crate::model::{Learner, Line};
use crate::names::{PoolName, SiteId, StepId};
use crate::reason::Obstacle;
use crate::space::Policy;
use crate::time::{Span, Time};

/// Under a scheduler, at most so many nodes are avoided because a job failed there.
const MOST_AVOIDED_NODES: usize = 8;

/// What a pool knows of its workers.
#[derive(Debug, Clone, Default)]
pub struct ReadyWorkers {
    /// In a pool without a scheduler, the site of each worker that has joined.
    pub sites: Vec<SiteId>,
    pub count: u32,
    /// The size of the last worker that joined.
    pub size: Option<SiteInfo>,
}

#[derive(Debug)]
pub struct Pool {
    name: PoolName,
    params: PoolParams,
    /// When the spec last changed. Jobs from before then say nothing of the pool's faults.
    edited_at: Time,
    /// What each site showed when it was opened.
    site_info: BTreeMap<SiteId, SiteInfo>,
    workers: ReadyWorkers,
    queue: QueueModel,
    health: Health,
    rules: SiteRules,
}

impl Pool {
    /// `stored` is what was learnt of the pool before. It is dropped if it started from another prior.
    pub fn new(name: PoolName, params: PoolParams, stored: Option<Learner>, now: Time) -> Self {
        let learner = stored.filter(|learner| learner.prior == params.prior);
        Self {
            name,
            edited_at: now,
            site_info: BTreeMap::new(),
            workers: ReadyWorkers::default(),
            queue: QueueModel::new(learner.unwrap_or_else(|| Learner::new(params.prior))),
            health: Health::default(),
            rules: SiteRules::default(),
            params,
        }
    }

    pub fn update(&mut self, params: PoolParams, now: Time) {
        let stays_followed = params.revision == self.params.revision && self.capabilities().journal.is_live();
        if params.revision != self.params.revision {
            self.edited_at = now;
            self.health.reset();
            self.rules = SiteRules::default();
            self.queue.forget_stall();
        }
        self.queue.set_prior(params.prior);
        self.params = params;
        if stays_followed {
            self.note_growing_journal();
        }
        let sites = self.sites().to_vec();
        self.site_info.retain(|site, _| sites.is_empty() || sites.contains(site));
    }

    /// A job's journal has grown while the job ran, so the site's jobs can be followed and fed.
    pub fn note_growing_journal(&mut self) {
        if let Some(linger) = self.params.linger_if_followed {
            self.params.capabilities = Capabilities { journal: Journal::Live, linger, ..self.params.capabilities };
        }
    }

    pub fn name(&self) -> &PoolName {
        &self.name
    }

    pub fn params(&self) -> &PoolParams {
        &self.params
    }

    pub fn mode(&self) -> &PoolMode {
        &self.params.mode
    }

    pub fn capabilities(&self) -> Capabilities {
        self.params.capabilities
    }

    pub fn has_scheduler(&self) -> bool {
        self.capabilities().has_scheduler()
    }

    pub fn edited_at(&self) -> Time {
        self.edited_at
    }

    pub fn is_unedited_since(&self, time: Time) -> bool {
        self.edited_at <= time
    }

    pub fn is_selected_by(&self, policy: &Policy) -> bool {
        policy.selects(&self.name, self.params.explicit_only)
    }

    pub fn queue(&self) -> &QueueModel {
        &self.queue
    }

    pub fn queue_mut(&mut self) -> &mut QueueModel {
        &mut self.queue
    }

    pub fn health(&self) -> &Health {
        &self.health
    }

    pub fn health_mut(&mut self) -> &mut Health {
        &mut self.health
    }

    pub fn rules(&self) -> &SiteRules {
        &self.rules
    }

    pub fn rules_mut(&mut self) -> &mut SiteRules {
        &mut self.rules
    }

    /// The site will not run a job of `asked` CPUs, because that is too few. Returns whether later jobs will ask for more.
    pub fn ask_for_more_than(&mut self, asked: u32) -> bool {
        self.rules.note_too_small(asked, self.params.width(asked).cpu_per_job)
    }

    /// Whether a job may be given more CPUs than it asked for, and tells us so while it runs.
    pub fn may_give_more(&self) -> bool {
        self.has_scheduler() && self.capabilities().journal.is_live() && !self.has_workers()
    }

    /// Records that a step's work has failed at the pool. Returns when the step may try again.
    pub fn record_fault(&mut self, step: &StepId, fault: Fault, now: Time) -> Time {
        self.health.record_fault(step, fault, self.has_workers(), now)
    }

    // Sites and workers.

    /// The sites that the pool wants open.
    pub fn sites(&self) -> &[SiteId] {
        match self.mode() {
            PoolMode::Serve(_) | PoolMode::Suspend(_) if self.sites_are_workers() => &self.workers.sites,
            PoolMode::Serve(sites) | PoolMode::Suspend(sites) => sites,
            _ => &[],
        }
    }

    /// Whether the pool has no site but its workers, and so none at all while it has no work.
    pub fn sites_are_workers(&self) -> bool {
        self.has_workers() && !self.has_scheduler()
    }

    /// Whether the pool has a lasting login, at which we can look at the data that its tasks link to.
    pub fn can_watch_data(&self) -> bool {
        self.capabilities().files == Files::AtSite && !self.sites_are_workers()
    }

    /// Whether the pool may have several sites, each a machine with a disk of its own.
    pub fn has_separate_disks(&self) -> bool {
        !self.has_scheduler() && (self.params.machines > 1 || self.has_workers())
    }

    /// How many nodes may be avoided at once because a job failed there. Of machines, one must always be left.
    pub fn most_avoided_nodes(&self) -> usize {
        if self.has_scheduler() { MOST_AVOIDED_NODES } else { self.sites().len().saturating_sub(1) }
    }

    pub fn site_info(&self) -> &BTreeMap<SiteId, SiteInfo> {
        &self.site_info
    }

    pub fn set_site_info(&mut self, site: SiteId, info: SiteInfo) {
        self.site_info.insert(site, info);
    }

    pub fn forget_site(&mut self, site: &SiteId) {
        self.site_info.remove(site);
    }

    /// The most jobs that every site of the pool takes in one submission.
    pub fn largest_array(&self) -> u32 {
        self.site_info
            .values()
            .filter_map(|info| info.largest_array)
            .chain(self.params().largest_array)
            .min()
            .unwrap_or(u32::MAX)
    }

    /// How many submissions may be under way at once.
    pub fn submitters(&self) -> u32 {
        1 + self.site_info.values().map(|info| info.further_submitters).min().unwrap_or(0)
    }

    pub fn has_workers(&self) -> bool {
        self.params.workers.is_some()
    }

    /// How the pool's workers are scaled. `None` if it has no workers, or all of them are to go.
    pub fn scaling(&self) -> Option<&Scaling> {
        let keeps_workers = matches!(self.mode(), PoolMode::Serve(_) | PoolMode::Suspend(_) | PoolMode::Hold(_));
        self.params.workers.as_ref().filter(|_| keeps_workers)
    }

    pub fn worker_policy(&self) -> Option<WorkerPolicy> {
        self.params.workers.as_ref().map(|scaling| scaling.rule.policy)
    }

    pub(super) fn ready_workers(&self) -> &ReadyWorkers {
        &self.workers
    }

    pub fn set_ready_workers(&mut self, workers: ReadyWorkers) {
        self.workers = workers;
    }

    /// How tasks with this policy fit the pool, or why none of them can ever run here.
    pub fn shape(&self, policy: &Policy) -> Result<Shape, Obstacle> {
        Shape::new(self, policy)
    }

    /// Whether the pool could run tasks with this policy, now or when its sites have been opened.
    pub fn could_serve(&self, policy: &Policy) -> bool {
        let has_sites = !self.sites().is_empty() || (self.sites_are_workers() && self.scaling().is_some());
        let has_unopened_sites = self.site_info.len() < self.sites().len();
        has_sites && self.shape(policy).is_ok_and(|shape| shape.slots > 0 || has_unopened_sites)
    }

    // Delays.

    /// The model A·n + B of a job's delay that placement uses.
    pub fn delay_model(&self) -> Line {
        if self.params.model_is_fixed { self.params.prior } else { self.queue.learner().line }
    }

    /// How long a job waits to start if `jobs` of ours are in flight when it is submitted, itself included.
    pub fn delay(&self, jobs: u32) -> Span {
        Span::from_secs(self.delay_model().at(jobs))
    }

    /// The A of the model: how much each further job of ours adds to the delay.
    pub fn delay_per_job(&self) -> Span {
        Span::from_secs(self.delay_model().per_job)
    }

    /// Whether nothing is known of the pool's delay but its job manager's guess.
    pub fn delay_is_a_guess(&self) -> bool {
        self.has_scheduler()
            && self.queue.learner().samples.is_empty()
            && self.params.prior == self.capabilities().guessed_delay
    }

    /// About how long it takes us to see a change at the pool.
    pub fn reaction_time(&self) -> Span {
        self.queue.poll_period().or(self.params.poll_interval).unwrap_or(self.capabilities().shortest_poll)
    }

    /// A job must already have the tasks that it will start within this time, or it will stand idle before we can act.
    /// `pause` is the least time until work is placed again.
    pub fn lookahead(&self, pause: Span) -> Span {
        2.0 * self.reaction_time() + pause + Span::from_secs(1.0)
    }

    /// Whether nothing has lately gone wrong at the pool, and its queue moves.
    pub fn is_moving(&self, now: Time) -> bool {
        self.health.fault().is_none() && self.queue.stalled_for(now).is_none()
    }
}
