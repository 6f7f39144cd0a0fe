//! Carries out the engine's actions. The engine learns only what a real site would show it.

use std::sync::Arc;

use super::{SimEvent, Simulation};
use crate::engine::{
    Action, Collected, Event, JobCursor, JobMessages, JobObservation, PollResult, Query, SchedulerState, SiteInfo,
    Submission, SubmitRequest,
};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, StepId};
use crate::record::{Intent, Outcome, Verdict};
use crate::search::{self, Standing};
use crate::sim::cluster::Status;
use crate::sim::out_of_reach;
use crate::sim::runner::millis;
use crate::sim::world::Trouble;
use crate::space::Plan;
use crate::wire::call::{Claim, Take};

/// How many seconds a scheduler's command takes.
const COMMAND_TIME: f64 = 0.5;
/// How many seconds a file operation over ssh takes.
const REMOTE_FILE_TIME: f64 = 0.1;
/// How many seconds any call takes that stays on the operator's machine.
const LOCAL_TIME: f64 = 0.01;

impl Simulation {
    /// A site is named after its pool, or after a worker.
    pub(super) fn pool_of_site(&self, site: &SiteId) -> usize {
        let named_alike = self.pools.iter().position(|pool| *pool.name == **site);
        named_alike.or_else(|| self.clouds.pool_of_worker(site)).unwrap_or(0)
    }

    fn has_scheduler(&self, pool: usize) -> bool {
        self.pools[pool].params.capabilities.has_scheduler()
    }

    fn has_live_journal(&self, job: usize) -> bool {
        self.pools[self.runners.cluster.jobs[job].pool].params.capabilities.journal.is_live()
    }

    /// Decides when an action takes effect.
    pub(super) fn schedule(&mut self, action: Action) {
        let at = match &action {
            Action::Submit(SubmitRequest { intent, .. }) => {
                self.intents.insert(intent.shard.clone(), (Intent::clone(intent), Vec::new()));
                self.queue_at_frontend(&intent.site, intent.packs.len())
            }
            Action::LookUp(intent) => self.queue_at_frontend(&intent.site, 0),
            Action::Poll { ask_scheduler: false, .. } => self.now + REMOTE_FILE_TIME,
            Action::Open { site, .. } | Action::Poll { site, .. } | Action::Cancel { site, .. } => {
                self.queue_at_frontend(site, 0)
            }
            Action::Send { site, .. } if self.has_scheduler(self.pool_of_site(site)) => self.now + REMOTE_FILE_TIME,
            _ => self.now + LOCAL_TIME,
        };
        self.events.add(at, SimEvent::Act(self.incarnation, action));
    }

    /// Gives a scheduler's command its turn at the frontend, and returns when the command takes effect.
    fn queue_at_frontend(&mut self, site: &SiteId, submitted_jobs: usize) -> f64 {
        let pool = self.pool_of_site(site);
        let takes = if self.has_scheduler(pool) { COMMAND_TIME } else { LOCAL_TIME };
        let at = self.frontend_free_at[pool].max(self.now) + takes;
        let busy_for = submitted_jobs as f64 * self.runners.cluster.command_time(pool, at);
        self.frontend_free_at[pool] = (at + busy_for).max(at + self.pools[pool].call_gap - COMMAND_TIME);
        at
    }

    /// Returns the site's pool, if the site answers.
    pub(super) fn reach(&self, site: &SiteId) -> Result<usize, Fault> {
        let pool = self.pool_of_site(site);
        let off = self.clouds.is_off(site, self.now);
        let down = off || self.runners.cluster.has_incident(pool, Trouble::Unreachable, self.now);
        if down { Err(Fault::new(FaultKind::Unreachable, "the frontend does not answer")) } else { Ok(pool) }
    }

    fn job(&self, shard: &ShardName, job: u32) -> Option<usize> {
        self.shards.get(shard)?.get(job as usize).copied()
    }

    /// Carries out an action. Returns how much later the answer comes, and the answer.
    pub(super) fn act(&mut self, caller_is_alive: bool, action: Action) -> Option<(f64, Event)> {
        let event = match action {
            Action::Submit(SubmitRequest { intent, plan, .. }) => return Some(self.submit(intent, &plan)),
            Action::Fleet { pool, call } => {
                Event::Fleet { event: self.call_cloud(caller_is_alive, &pool, call)?, pool }
            }
            Action::Open { site, .. } => Event::Opened { info: self.open(&site), site },
            Action::Stage { site, step, plan } => {
                Event::Staged { site, step, plan, staging: Transfer::default(), done: Ok(true) }
            }
            Action::Collect { intent, outcomes, .. } => {
                Event::Collected { intent, collected: Collected { done: outcomes, ..Collected::default() } }
            }
            Action::Tidy { site, steps } => Event::Tidied { site, steps, result: Ok(()) },
            Action::LookUp(intent) => Event::Found { ids: self.look_up(&intent), intent },
            Action::StoreFeed { intent, feed } => {
                if caller_is_alive && let Some((_, feeds)) = self.intents.get_mut(&intent.shard) {
                    feeds.push(feed);
                }
                Event::FeedStored { intent }
            }
            Action::Send { site, messages } => {
                let claims = self.reach(&site).map(|_| messages.iter().map(|to_job| Some(self.send(to_job))).collect());
                Event::Sent { site, messages, claims }
            }
            Action::Poll { site, cursors, ask_scheduler } => {
                Event::Polled { result: self.poll(&site, cursors, ask_scheduler), site }
            }
            Action::Cancel { site, ids } => Event::Cancelled { result: self.cancel(&site, &ids), site },
            Action::StoreOutcomes { step, outcomes } => {
                if caller_is_alive {
                    self.store_outcomes(&step, &outcomes);
                }
                Event::OutcomesStored { step, outcomes }
            }
            Action::Propose { step, plan, standings, count } => {
                Event::Proposed { plan: caller_is_alive.then(|| self.propose(&step, &plan, &standings, count))??, step }
            }
            Action::SaveModel { pool, learner } => {
                self.models.insert(pool.clone(), learner);
                Event::ModelSaved { pool }
            }
            Action::SaveSpending { sweep, spending } => {
                if caller_is_alive {
                    self.spending.insert(sweep.clone(), spending);
                }
                Event::SpendingSaved { sweep }
            }
            Action::Retire { intent, abandoned, .. } => {
                Event::Retired { result: self.retire(&intent, abandoned), intent }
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
        let Some(info) = self.clouds.worker_info(site, self.now) else {
            return Ok(SiteInfo { cpus: pool.cpus, ..SiteInfo::default() });
        };
        self.worker_sites.insert(site.clone(), pool.name.clone());
        Ok(info)
    }

    /// Returns how long the submission takes, and its answer.
    fn submit(&mut self, intent: Arc<Intent>, plan: &Plan) -> (f64, Event) {
        let lost = Fault::new(FaultKind::Unreachable, "the answer was lost");
        let mut took = 0.0;
        let submission = match self.reach(&intent.site) {
            Err(fault) => Submission::NotSent(fault),
            Ok(_) if self.shards.contains_key(&intent.shard) => Submission::Unknown(lost),
            Ok(pool) => {
                let jobs: Vec<_> =
                    intent.packs.iter().map(|pack| self.runners.submit(pool, &intent, pack, plan, self.now)).collect();
                for &job in &jobs {
                    self.clouds.assign_job(job, &intent, &mut self.runners, self.now);
                }
                took = jobs.len() as f64 * self.runners.cluster.command_time(pool, self.now);
                self.record_usage(pool, jobs.len());
                let ids = jobs.iter().map(|job| JobId::from(job.to_string())).collect();
                self.shards.insert(intent.shard.clone(), jobs);
                let answered = self.random.f64() >= self.runners.cluster.behaviour(pool).lost_replies;
                if answered { Submission::Accepted(ids) } else { Submission::Unknown(lost) }
            }
        };
        (took, Event::Submitted { intent, submission, staging: Transfer::default() })
    }

    fn record_usage(&mut self, pool: usize, new_jobs: usize) {
        let in_flight =
            || self.runners.cluster.jobs.iter().filter(|job| job.pool == pool && job.status != Status::Ended);
        let (submitted, most_jobs, most_cpus) = &mut self.usage[pool];
        *submitted += new_jobs;
        *most_jobs = (*most_jobs).max(in_flight().count() as u32);
        *most_cpus = (*most_cpus).max(in_flight().map(|job| job.cpus).sum());
    }

    /// Returns a shard's jobs. A shard that has not been submitted is sealed, so that it never can be.
    fn look_up(&mut self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        self.reach(&intent.site)?;
        let jobs = self.shards.entry(intent.shard.clone()).or_default();
        Ok(jobs.iter().map(|job| Some(job.to_string().into())).collect())
    }

    fn poll(&mut self, site: &SiteId, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault> {
        self.reach(site)?;
        let mut jobs: Vec<_> = cursors.into_iter().map(|cursor| self.inspect(cursor)).collect();
        for seen in jobs.iter_mut().filter(|seen| !ask_scheduler && seen.cursor.id.is_some()) {
            seen.scheduler = SchedulerState::NotAsked;
        }
        let query = if ask_scheduler { Query::Answered } else { Query::NoAnswer };
        Ok(PollResult { site_now_ms: millis(self.now), jobs, query })
    }

    fn cancel(&mut self, site: &SiteId, ids: &[JobId]) -> Result<(), Fault> {
        self.reach(site)?;
        for job in ids.iter().filter_map(|id| id.parse().ok()) {
            self.runners.kill(job, self.now);
        }
        Ok(())
    }

    fn store_outcomes(&mut self, step: &StepId, outcomes: &[Outcome]) {
        let Some(sweep) = self.sweeps.iter_mut().find(|sweep| sweep.name == *step.sweep()) else { return };
        if outcomes.iter().any(|outcome| outcome.verdict == Verdict::Succeeded || outcome.gave_up) {
            sweep.last_settled_at = Some(self.now);
        }
        // Outcomes are only ever read again after a crash.
        if self.crash_every.is_finite() {
            sweep.outcomes.entry(step.clone()).or_default().extend_from_slice(outcomes);
        }
    }

    fn propose(&mut self, step: &StepId, old: &Plan, standings: &[Standing], count: u32) -> Option<Arc<Plan>> {
        let plan = Arc::new(old.with_trials(search::propose(old.trials()?, standings, count)));
        if let Some(objective) = self.objective {
            for index in old.fixed_tasks()..plan.fixed_tasks() {
                self.runners.scores.insert(plan.tasks.key(index), objective(&plan.space.point(index)));
            }
        }
        let sweep = self.sweeps.iter_mut().find(|sweep| sweep.name == *step.sweep())?;
        Arc::make_mut(&mut sweep.graph).steps.first_mut()?.plan = Ok(Arc::clone(&plan));
        Some(plan)
    }

    fn retire(&mut self, intent: &Intent, abandoned: bool) -> Result<(), Fault> {
        if !abandoned {
            self.reach(&intent.site)?;
        }
        self.intents.remove(&intent.shard);
        Ok(())
    }

    fn send(&mut self, messages: &JobMessages) -> Claim {
        match self.job(&messages.shard, messages.job) {
            Some(job) if self.has_live_journal(job) => self.runners.send(job, messages, self.now),
            Some(_) => {
                out_of_reach::send(&mut self.runners, messages, self.now);
                Claim::Nobody
            }
            // A job that was never submitted has no runner to race with.
            None if messages.take == Take::Job => Claim::Revoked,
            None => Claim::Nobody,
        }
    }

    fn inspect(&mut self, cursor: JobCursor) -> JobObservation {
        match self.job(&cursor.shard, cursor.job) {
            Some(job) => {
                let node = self.clouds.worker_of_job(job).map_or("", |worker| worker);
                let whole = self.runners.inspect(job, node, cursor, self.now);
                if self.has_live_journal(job) {
                    whole
                } else {
                    out_of_reach::as_shown(whole, false, node.into(), self.runners.began(job))
                }
            }
            None => JobObservation::new(cursor, SchedulerState::Unlisted, Claim::Nobody),
        }
    }
}
