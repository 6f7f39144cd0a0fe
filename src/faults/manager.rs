//! Implements `JobManager` with calls to a simulated site, each of which may be slow or lost.

use std::sync::Arc;

use async_trait::async_trait;

use super::objects::PoolKind;
use super::site::TOO_MANY_JOBS;
use super::world::{Call, CallFailure, Caller, Safeguard, State};
use super::{checker, files};
use crate::backend::{Bundle, JobManager, Keep, SiteFiles};
use crate::engine::{JobCursor, JobMessages, PollResult, Query, SchedulerState, SiteInfo, Submission};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, WorkerName};
use crate::record::Intent;
use crate::sim::runner::millis;
use crate::store::NamespaceStore;
use crate::wire::call::Claim;

#[derive(Clone)]
pub struct SimManager {
    pub caller: Caller,
    pub site: SiteId,
    pub pool: usize,
    pub store: NamespaceStore,
}

fn unreachable() -> Fault {
    Fault::new(FaultKind::Unreachable, "the frontend does not answer")
}

fn job_ids(jobs: &[usize]) -> impl Iterator<Item = JobId> {
    jobs.iter().map(|job| job.to_string().into())
}

impl SimManager {
    /// Calls the site. `effect` is given the pool and the site, and runs only if the site is up when the call arrives.
    async fn call<T: Send + 'static>(
        &self,
        call: Call,
        what: &str,
        effect: impl FnOnce(&mut State, usize, &SiteId) -> Result<T, Fault> + Send + 'static,
    ) -> Result<T, Fault> {
        let Self { site, pool, .. } = self.clone();
        let what = format!("{what} at {site}");
        let effect = move |state: &mut State| {
            let has_outage = state.sites.down_until.get(&pool).is_some_and(|until| state.now < *until);
            if has_outage || state.clouds.is_off(&site, state.now) {
                Err(unreachable())
            } else {
                effect(state, pool, &site)
            }
        };
        self.caller.call(call, what, effect).await.map_err(|_: CallFailure| unreachable())?
    }

    /// Reads a bundle's inputs and creates its shard's directory. Returns what the checker's records of the shard's
    /// jobs have in common.
    async fn stage(&self, bundle: &Bundle<'_>) -> Result<checker::Job, Fault> {
        let shard = bundle.intent.shard.clone();
        let step = bundle.intent.step.clone();
        let inputs = files::stage_inputs(&self.store, bundle).await?;
        let template = checker::Job {
            step: step.clone(),
            shard: shard.clone(),
            pool: self.pool,
            setup: bundle.pool.setup.as_ref().unwrap().parse().unwrap(),
            inputs,
            ..checker::Job::default()
        };
        let what = format!("stage {shard}");
        self.call(Call::Remote, &what, move |state, _, site| state.stage_shard(site, shard, step)).await?;
        Ok(template)
    }
}

#[async_trait]
impl JobManager for SimManager {
    async fn reach(&self) -> Result<(), Fault> {
        self.call(Call::Remote, "log in", |_, _, _| Ok(())).await
    }

    async fn prepare(&self, keep: &[ShardName]) -> Result<SiteInfo, Fault> {
        let keep = keep.to_vec();
        self.call(Call::Cleanup, "prepare", move |state, pool, site| state.prepare_site(pool, site, &keep)).await?;
        Ok(SiteInfo { cpus: 4, ..SiteInfo::default() })
    }

    async fn submit(&self, bundle: Bundle<'_>) -> (Submission, Transfer) {
        let disabled = self.caller.world.state().disabled;
        let template = match self.stage(&bundle).await {
            Ok(template) => template,
            Err(fault) => return (Submission::NotSent(fault), Transfer::default()),
        };
        let intent = bundle.intent.clone();
        let plan = Arc::clone(bundle.plan);
        let what = format!("submit {}", intent.shard);
        let answer = self.call(Call::Remote, &what, move |state, _, _| state.submit_shard(&intent, &plan, template));
        let submission = match answer.await {
            Ok(Some(jobs)) => Submission::Accepted(job_ids(&jobs).collect()),
            Ok(None) => Submission::Unknown(unreachable()),
            Err(fault) if fault.message == TOO_MANY_JOBS => Submission::TooMany(fault.message),
            Err(fault) if fault.kind == FaultKind::SubmissionRefused => Submission::Refused(fault),
            Err(fault) if disabled == Some(Safeguard::LookUp) => Submission::NotSent(fault),
            Err(fault) => Submission::Unknown(fault),
        };
        (submission, Transfer::default())
    }

    async fn look_up(&self, intent: &Intent) -> Result<Vec<Option<JobId>>, Fault> {
        let shard = intent.shard.clone();
        let step = intent.step.clone();
        self.call(Call::Remote, &format!("look up {shard}"), |state, _, site| {
            let jobs = state.sites.look_up(site, shard, step)?;
            Ok(job_ids(jobs).map(Some).collect())
        })
        .await
    }

    async fn send(&self, messages: &[JobMessages]) -> Result<Vec<Option<Claim>>, Fault> {
        let messages = messages.to_vec();
        self.call(Call::Remote, "post", move |state, pool, site| {
            messages.iter().map(|to_job| state.send_to_job(pool, site, to_job).map(Some)).collect()
        })
        .await
    }

    async fn poll(&self, cursors: Vec<JobCursor>, ask_scheduler: bool) -> Result<PollResult, Fault> {
        self.call(Call::Remote, "poll", move |state, pool, site| {
            let mut jobs = state.poll_site(pool, site, cursors)?;
            let query = if !ask_scheduler {
                Query::NoAnswer
            } else if state.sites.scheduler_down_until.get(&pool).is_some_and(|until| state.now < *until) {
                Query::Failed(Fault::new(FaultKind::SchedulerFailed, "the controller is away"))
            } else {
                Query::Answered
            };
            // HTCondor's event logs show the end of a job without a query.
            let has_event_logs = state.sites.pools[pool].kind.is_htcondor();
            for seen in jobs.iter_mut().filter(|seen| query != Query::Answered && seen.cursor.id.is_some()) {
                if !(has_event_logs && seen.scheduler == SchedulerState::Ended) {
                    seen.scheduler = SchedulerState::NotAsked;
                }
            }
            Ok(PollResult { site_now_ms: millis(state.now + state.sites.skew), jobs, query })
        })
        .await
    }

    async fn cancel(&self, ids: &[JobId]) -> Result<(), Fault> {
        let jobs: Vec<usize> = ids.iter().map(|id| id.parse().unwrap()).collect();
        self.call(Call::Remote, &format!("cancel {jobs:?}"), |state, _, _| {
            for job in jobs {
                state.runners.kill(job, state.now);
            }
            Ok(())
        })
        .await
    }

    async fn remove(&self, shard: &ShardName) -> Result<(), Fault> {
        let shard = shard.clone();
        self.call(Call::Remote, &format!("remove {shard}"), move |state, _, site| state.remove_shard(site, &shard))
            .await
    }

    async fn census(&self, workers: &[WorkerName]) -> Result<Vec<(WorkerName, SiteInfo)>, Fault> {
        let workers = workers.to_vec();
        self.call(Call::Remote, "count workers", |state, pool, _| match state.sites.pools[pool].kind {
            PoolKind::CondorWorkers => Ok(state.clouds.joined_workers(workers, state.now)),
            _ => Ok(Vec::new()),
        })
        .await
    }

    async fn leave(&self, _: &Keep) -> Result<(), Fault> {
        self.call(Call::Cleanup, "leave", |state, _, site| state.leave_site(site)).await
    }

    fn site_files(&self) -> Option<&dyn SiteFiles> {
        None
    }
}
