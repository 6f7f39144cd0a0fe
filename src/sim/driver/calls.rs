//! Carries out the engine's actions. The engine learns only what a real site would show it.

use std::sync::Arc;

use super::{Simulation, Step};
use crate::engine::{
    Action, Collected, Event, JobCursor, JobMessages, JobObservation, PollResult, SchedulerState, SiteInfo, Submission,
    SubmitRequest,
};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId};
use crate::record::{Intent, Outcome, Verdict};
use crate::sim::cluster::Status;
use crate::sim::runner::millis;
use crate::sim::world::Trouble;
use crate::space::Plan;
use crate::wire::call::{Claim, Take};

/// What our own calls take, in seconds: a scheduler's command, a file operation over ssh, and anything on this machine.
const COMMAND: f64 = 0.5;
const FILES: f64 = 0.1;
const AT_HAND: f64 = 0.01;

impl Simulation {
    pub(super) fn pool(&self, site: &SiteId) -> usize {
        let worker = || self.clouds.worker(site, self.now).map(|(pool, _)| pool);
        self.pools.iter().position(|pool| *pool.name == **site).or_else(worker).unwrap_or(0)
    }

    /// A scheduler's command waits for its turn at the frontend.
    pub(super) fn schedule(&mut self, action: Action) {
        let (site, jobs) = match &action {
            Action::Submit(SubmitRequest { intent, .. }) => (&intent.site, intent.packs.len() as f64),
            Action::LookUp(intent) => (&intent.site, 0.0),
            Action::Open { site, .. } | Action::Poll { site, .. } | Action::Cancel { site, .. } => (site, 0.0),
            Action::Send { site, .. } => {
                let took =
                    if self.pools[self.pool(site)].params.capabilities.has_scheduler() { FILES } else { AT_HAND };
                return self.agenda.add(self.now + took, Step::Act(self.life, action));
            }
            _ => return self.agenda.add(self.now + AT_HAND, Step::Act(self.life, action)),
        };
        if let Action::Submit(SubmitRequest { intent, .. }) = &action {
            self.intents.insert(intent.shard.clone(), (Intent::clone(intent), Vec::new()));
        }
        let pool = self.pool(site);
        let at = self.frontends[pool].max(self.now)
            + if self.pools[pool].params.capabilities.has_scheduler() { COMMAND } else { AT_HAND };
        let held = jobs * self.nodes.cluster.command_time(pool, at);
        self.frontends[pool] = (at + held).max(at + self.pools[pool].call_gap - COMMAND);
        self.agenda.add(at, Step::Act(self.life, action));
    }

    pub(super) fn reach(&self, site: &SiteId) -> Result<usize, Fault> {
        let pool = self.pool(site);
        let off = self.clouds.is_off(site, self.now);
        let down = off || self.nodes.cluster.suffers(pool, Trouble::Unreachable, self.now);
        if down { Err(Fault::new(FaultKind::Unreachable, "the frontend does not answer")) } else { Ok(pool) }
    }

    fn job(&self, shard: &ShardName, job: u32) -> Option<usize> {
        self.shards.get(shard)?.get(job as usize).copied()
    }

    /// Returns the answer, and how much later it comes.
    pub(super) fn act(&mut self, alive: bool, action: Action) -> Option<(f64, Event)> {
        let event = match action {
            Action::Submit(SubmitRequest { intent, plan, .. }) => return Some(self.launch(intent, &plan)),
            Action::Fleet { pool, call } => Event::Fleet { event: self.call_cloud(alive, &pool, call)?, pool },
            Action::Open { site, .. } => Event::Opened { info: self.open(&site), site },
            Action::Stage { site, step, plan } => {
                Event::Staged { site, step, plan, staging: Transfer::default(), done: Ok(true) }
            }
            Action::Collect { intent, outcomes, .. } => {
                Event::Collected { intent, collected: Collected { done: outcomes, ..Collected::default() } }
            }
            Action::Tidy { site, steps } => Event::Tidied { site, steps, result: Ok(()) },
            Action::LookUp(intent) => {
                let jobs = self.reach(&intent.site).map(|_| self.shards.entry(intent.shard.clone()).or_default());
                Event::Found {
                    ids: jobs.map(|jobs| jobs.iter().map(|job| Some(job.to_string().into())).collect()),
                    intent,
                }
            }
            Action::StoreFeed { intent, feed } => {
                if let Some((_, feeds)) = self.intents.get_mut(&intent.shard).filter(|_| alive) {
                    feeds.push(feed);
                }
                Event::FeedStored { intent }
            }
            Action::Send { site, messages: mail } => {
                let claims = self.reach(&site).map(|_| mail.iter().map(|mail| Some(self.post(mail))).collect());
                Event::Sent { site, messages: mail, claims }
            }
            Action::Poll { site, cursors } => {
                let observations =
                    self.reach(&site).map(|_| cursors.into_iter().map(|cursor| self.inspect(cursor)).collect());
                Event::Polled {
                    site,
                    result: observations
                        .map(|observations| PollResult { site_now_ms: millis(self.now), jobs: observations }),
                }
            }
            Action::Cancel { site, ids } => {
                let jobs = ids.iter().filter_map(|id| id.parse().ok());
                Event::Cancelled {
                    result: self.reach(&site).map(|_| jobs.for_each(|job| self.nodes.kill(job, self.now))),
                    site,
                }
            }
            Action::StoreOutcomes { step, outcomes } => {
                if let Some(applied) = self.sweeps.iter_mut().find(|applied| alive && applied.name == *step.sweep()) {
                    let settles = |outcome: &Outcome| outcome.verdict == Verdict::Succeeded || outcome.gave_up;
                    applied.settled = outcomes.iter().any(settles).then_some(self.now).or(applied.settled);
                    applied
                        .outcomes
                        .entry(step.clone())
                        .or_default()
                        .extend(outcomes.iter().filter(|_| self.crash_every.is_finite()).cloned());
                }
                Event::OutcomesStored { step, outcomes }
            }
            Action::SaveModel { pool, learner } => {
                self.models.insert(pool.clone(), learner);
                Event::ModelSaved { pool }
            }
            Action::Retire { intent, abandoned, .. } => {
                let reached = if abandoned { Ok(0) } else { self.reach(&intent.site) };
                Event::Retired { result: reached.map(|_| _ = self.intents.remove(&intent.shard)), intent }
            }
            Action::Leave(site) | Action::Abandon { site, .. } => {
                self.worker_sites.remove(&site);
                Event::Left { site, result: Ok(()) }
            }
        };
        Some((0.0, event))
    }

    fn open(&mut self, site: &SiteId) -> Result<SiteInfo, Fault> {
        let pool = &self.pools[self.reach(site)?];
        let Some((_, Some(facts))) = self.clouds.worker(site, self.now) else {
            return Ok(SiteInfo { cpus: pool.cpus, ..SiteInfo::default() });
        };
        self.worker_sites.insert(site.clone(), pool.name.clone());
        Ok(facts)
    }

    fn launch(&mut self, intent: Arc<Intent>, plan: &Plan) -> (f64, Event) {
        let (mut took, lost) = (0.0, Fault::new(FaultKind::Unreachable, "the answer was lost"));
        let submission = match self.reach(&intent.site) {
            Err(fault) => Submission::NotSent(fault),
            Ok(_) if self.shards.contains_key(&intent.shard) => Submission::Unknown(lost),
            Ok(pool) => {
                let jobs: Vec<_> =
                    intent.packs.iter().map(|pack| self.nodes.submit(pool, &intent, pack, plan, self.now)).collect();
                jobs.iter().for_each(|job| self.clouds.house(*job, &intent, &mut self.nodes, self.now));
                took = jobs.len() as f64 * self.nodes.cluster.command_time(pool, self.now);
                let live = self.nodes.cluster.jobs.iter().filter(|job| job.pool == pool && job.status != Status::Ended);
                let ((in_flight, cpus), before) =
                    (live.fold((0, 0), |(jobs, cpus), job| (jobs + 1, cpus + job.cpus)), self.usage[pool]);
                self.usage[pool] = (before.0 + jobs.len(), before.1.max(in_flight), before.2.max(cpus));
                let ids = jobs.iter().map(|job| JobId::from(job.to_string())).collect();
                self.shards.insert(intent.shard.clone(), jobs);
                let answered = self.random.f64() >= self.nodes.cluster.physics(pool).lost_replies;
                if answered { Submission::Accepted(ids) } else { Submission::Unknown(lost) }
            }
        };
        (took, Event::Submitted { intent, submission, staging: Transfer::default() })
    }

    /// A job that was never submitted has no runner to race with.
    fn post(&mut self, mail: &JobMessages) -> Claim {
        match self.job(&mail.shard, mail.job) {
            Some(job) => self.nodes.post(job, mail, self.now),
            None if mail.take == Take::Job => Claim::Revoked,
            None => Claim::Nobody,
        }
    }

    fn inspect(&mut self, cursor: JobCursor) -> JobObservation {
        match self.job(&cursor.shard, cursor.job) {
            Some(job) => self.nodes.inspect(job, self.clouds.home(job).map_or("", |worker| worker), cursor, self.now),
            None => JobObservation::new(cursor, SchedulerState::Unlisted, Claim::Nobody),
        }
    }
}
