//! A step as the engine sees it: its plan, its ledger, and its shards.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::causes::Inputs;
use super::forecast::Forecast;
use super::job::Job;
use super::ledger::{Ledger, State};
use super::nodes::Nodes;
use super::pool::Pool;
use super::shard::{Shard, Stage};
use super::site_files::Supply;
use super::steps::Gate;
use super::{Edition, Feed, Image, Intent, KeptBytes, Lineage, Outcome, PoolName, ShardName, SiteId, SweepName, Time};
use crate::space::{Plan, Policy, TaskKey};

/// Of a scheduler's nodes.
const MOST_SHUNNED: usize = 8;
const MOST_UNSTORED_BYTES: usize = 16 << 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SweepStance {
    Run,
    /// Withdraw what is queued, and let running tasks finish.
    Suspend,
    /// Place nothing. What is in flight goes on.
    #[default]
    Hold,
    /// Cancel its jobs. It may be run again, and so its checkpoints stay.
    Interrupt,
    Cancel,
}

#[derive(Debug, Default)]
pub struct Sweep {
    pub stance: SweepStance,
    pub plan: Option<Arc<Plan>>,
    /// The Sweep that it is a step of, once that has a flow.
    pub root: Option<SweepName>,
    /// Its Sweep has no such step now, or none with tasks. Its jobs are cancelled.
    pub dropped: bool,
    /// It has no tasks until a table has been written. Its jobs go on.
    pub awaits_table: bool,
    /// Nothing until the earlier steps' outcomes have been read.
    pub gate: Option<Gate>,
    /// The inputs of its tasks. Nothing until the earlier steps' outcomes have been read.
    pub lineage: Option<Lineage>,
    /// The version of each image that its successes ran in, which all later ones must run in too.
    images: BTreeMap<u32, Image>,
    /// The first job whose journal was damaged, and how many have been.
    pub damaged_journals: Option<(String, u32)>,
    pub policy: Policy,
    pub edition: Edition,
    /// The ledger has every stored outcome. Until then we cannot judge a new one, and so do not poll.
    pub loaded: bool,
    pub ledger: Ledger,
    pub shards: BTreeMap<ShardName, Shard>,
    /// Outcomes that wait for the next write.
    pub unstored: Vec<Outcome>,
    /// A write is under way, of outcomes with so many bytes of extras.
    pub storing: Option<KeptBytes>,
    pub stored_at: Time,
    /// Why failures have stopped it.
    pub stopped: Option<String>,
    /// When it first submitted, and whether to a scheduler.
    pub first_launch: Option<(Time, bool)>,
    pub last_launch: Time,
    /// Its queued jobs that have lost their place to a better split, since one of its jobs last began.
    pub reshuffled: u32,
    pub forecast: Forecast,
    /// When the values of its Secrets last changed. Jobs from before then have the old ones.
    pub secrets_changed: Option<Time>,
    pub nodes: Nodes,
    /// How far each site is from having the items that all tasks need.
    pub supplies: BTreeMap<SiteId, Supply>,
    /// The sites that may have checkpoints of it, and those where they are being removed.
    pub visited: BTreeSet<SiteId>,
    pub tidying: BTreeSet<SiteId>,
    /// It calibrates a pool, and each submission also stages so many bytes.
    pub calibration: Option<u64>,
    pub has_calibrated: bool,
}

impl Sweep {
    pub fn adopt(&mut self, intent: Arc<Intent>, stage: Stage, feeds: &[Feed]) {
        let mut shard = Shard::new(Arc::clone(&intent), stage);
        for feed in feeds {
            shard.feeds = feed.number + 1;
            for (job, first, attempts) in &feed.packs {
                if let Some(job) = shard.jobs.get_mut(*job as usize).filter(|job| job.tasks.len() == *first as usize) {
                    job.give(attempts, feed.at);
                }
            }
        }
        for (job, pack) in shard.jobs.iter_mut().zip(&intent.packs) {
            job.tasks.iter().for_each(|(attempt, _)| self.ledger.hold(*attempt, &intent.pool));
            // A stored feed may never have been sent. Asking it back settles the matter either way.
            if job.tasks.len() > pack.len() {
                job.recall_from(pack.len() as u32);
            }
        }
        self.visited.insert(intent.site.clone());
        self.shards.insert(intent.shard.clone(), shard);
    }

    pub fn jobs(&self) -> impl Iterator<Item = (&Shard, usize, &Job)> {
        self.shards.values().flat_map(|shard| shard.live().map(move |(number, job)| (shard, number, job)))
    }

    /// The tasks that are pending, or in a job and not running.
    pub fn unstarted(&self) -> u64 {
        self.ledger.count(State::Pending) + self.ledger.count(State::Queued)
    }

    /// With no plan its policy is not known, and an edit may bring its tasks back.
    pub fn retries(&self) -> u32 {
        if self.plan.is_some() { self.policy.retries } else { u32::MAX }
    }

    pub fn resumes(&self) -> u32 {
        if self.plan.is_some() { self.policy.max_resumes() } else { u32::MAX }
    }

    pub fn selects(&self, name: &PoolName, pool: &Pool) -> bool {
        self.policy.selects(name, pool.params.explicit_only)
    }

    pub fn active(&self) -> bool {
        self.loaded && self.gate.is_some() && self.stance == SweepStance::Run && self.stopped.is_none()
    }

    /// Whether its journals may be read. While the store is slow or away, the rest of them waits at the sites.
    pub fn can_listen(&self) -> bool {
        let waiting = self.unstored.iter().chain(self.shards.values().flat_map(|shard| &shard.uncollected));
        self.loaded && waiting.map(Outcome::weight).sum::<usize>() < MOST_UNSTORED_BYTES
    }

    pub fn wants_work(&self) -> bool {
        self.active() && self.ledger.count(State::Pending) > 0
    }

    /// The most of its tasks that can be running at once in the jobs that it has.
    pub fn parallel(&self) -> u32 {
        self.shards.values().flat_map(|shard| shard.jobs.iter().map(|job| shard.parallel(job))).sum()
    }

    /// After a pool has been blamed for a fault on one node, keeps its next job from there.
    pub fn shun(&mut self, name: &SweepName, pool: &Pool, site: &SiteId, node: &str) {
        let most = if pool.params.traits.scheduled { MOST_SHUNNED } else { pool.sites().len().saturating_sub(1) };
        if let Some(backoff) = pool.backoffs.get(name) {
            self.nodes.shun((site.clone(), node.into()), pool.sites(), most, backoff.until);
        }
    }

    /// Sends an outcome on to the store, after its artifacts if it has any.
    pub fn pass_on(&mut self, outcome: Outcome) {
        match self.shards.get_mut(&outcome.shard).filter(|_| outcome.needs_collecting()) {
            Some(shard) => shard.uncollected.push(outcome),
            None => self.unstored.push(outcome),
        }
    }

    /// The successes of earlier steps that a task would be given now.
    pub fn inputs(&self, task: TaskKey) -> Inputs {
        let plan = self.plan.as_ref().filter(|plan| !plan.needs.is_empty());
        let inputs = || Some(self.lineage.as_ref()?.of(plan?, plan?.tasks.index(task)?));
        inputs().unwrap_or_default()
    }

    /// The version of an image that a new job is to run, as far as a success has settled that.
    pub fn image(&self, of: u32) -> Image {
        self.images.get(&of).cloned().unwrap_or(Image { of, digest: String::new(), pullable: false })
    }

    /// The first success in an image settles its version. Returns the one that is settled.
    pub fn settle_image(&mut self, image: &Image) -> &Image {
        self.images.entry(image.of).or_insert_with(|| image.clone())
    }

    /// Takes in an outcome that is in the store.
    pub fn apply(&mut self, outcome: &Outcome) {
        if let Some(image) = &outcome.image {
            self.settle_image(image);
        }
        if let Some(plan) = &self.plan {
            self.ledger.apply(plan, outcome, self.inputs(outcome.task));
        }
    }

    /// Only an outcome that is in the store frees its task, so the ledger never knows more than a restart would.
    pub fn stored(&mut self, outcomes: &[Outcome]) {
        self.storing = None;
        for outcome in outcomes {
            self.apply(outcome);
            self.ledger.release(outcome.task, true);
            self.shards.entry(outcome.shard.clone()).and_modify(|shard| shard.unstored -= 1);
        }
    }

    /// Marks the jobs that hold tasks which the plan no longer has.
    pub fn find_outdated(&mut self) {
        for job in self.shards.values_mut().flat_map(|shard| &mut shard.jobs) {
            let outdated = self.plan.is_some() && job.held().any(|place| !self.ledger.wants(job.attempt(place).task));
            job.outdated = outdated;
        }
    }

    /// Returns to pending the tasks in these places of a job, which are known never to start there.
    pub fn close(&mut self, shard: &ShardName, job: usize, places: Range<u32>) {
        let Some(job) = self.shards.get_mut(shard).map(|shard| &mut shard.jobs[job]) else { return };
        job.open &= places.end < u32::MAX;
        job.unlist(places).into_iter().for_each(|place| self.ledger.release(job.attempt(place).task, false));
    }
}
