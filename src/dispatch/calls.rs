//! Carries out the engine's actions. The steps of each action are ordered so that a crash between any two loses
//! nothing.

use std::sync::Arc;

use super::storing::RetryingStore;
use super::{Abandoned, Dispatch, Message, outputs};
use crate::backend::{Bundle, Manager};
use crate::engine::{Action, Collected, Event, JobLog, JobMessages, Submission, SubmitRequest};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, StepId};
use crate::record::{Intent, Outcome};
use crate::search::{self, Standing};
use crate::space::Plan;
use crate::store::{Endpoint, block_in_place, spill_result};

async fn keep_logs_and_remove(
    manager: Manager,
    store: &RetryingStore,
    intent: &Intent,
    jobs: Vec<JobLog>,
) -> Result<(), Fault> {
    let manager = manager?;
    if let Some(site_files) = manager.site_files() {
        outputs::keep_logs(site_files, store, intent, jobs).await?;
    }
    manager.remove(&intent.shard).await
}

/// Sends the site some of the files that all tasks of the plan share. Returns whether it then has them all.
async fn stage(manager: Manager, plan: &Plan, sent: &mut Transfer) -> Result<bool, Fault> {
    let manager = manager?;
    let mut items: Vec<_> = plan.common_items().cloned().collect();
    items.sort_by(|a, b| a.name.cmp(&b.name));
    items.dedup_by(|a, b| a.name == b.name);
    let Some(site_files) = manager.site_files() else { return Ok(true) };
    site_files.supply(&items, sent).await
}

/// Removes the files that these steps keep at the site, or with `others` those of all other steps.
async fn tidy(manager: Manager, steps: &[StepId], others: bool) -> Result<(), Fault> {
    let manager = manager?;
    let Some(site_files) = manager.site_files() else { return Ok(()) };
    site_files.tidy(steps, others).await
}

impl Dispatch {
    pub(super) fn manager(&self, site: &SiteId) -> Manager {
        let lost = || {
            Fault::new(
                FaultKind::Unreachable,
                format!("the store has lost the address of site {site}; restore it, or abandon the pool"),
            )
        };
        self.sites.get(site).ok_or_else(lost)?.manager.clone()
    }

    /// Runs a call as a separate task, and gives the event that it returns to the engine.
    fn call(&mut self, call: impl Future<Output = Event> + Send + 'static) {
        self.spawn(async { Message::Engine(call.await) });
    }

    pub(super) fn execute(&mut self, action: Action) {
        let store = self.store.clone();
        match action {
            Action::Open { site, keep, steps } => self.open(site, keep, steps),
            Action::Stage { site, step, plan } => {
                let manager = self.manager(&site);
                self.call(async move {
                    let mut staging = Transfer::default();
                    let done = stage(manager, &plan, &mut staging).await;
                    Event::Staged { site, step, plan, staging, done }
                });
            }
            Action::Submit(request) => self.submit(request),
            Action::LookUp(intent) => {
                let manager = self.manager(&intent.site);
                self.call(async move {
                    let ids = async { manager?.look_up(&intent).await }.await;
                    Event::Found { intent, ids }
                });
            }
            Action::StoreFeed { intent, feed } => self.call(async move {
                store.retry_until_ok(|| store.put_feed(&intent, &feed)).await;
                Event::FeedStored { intent }
            }),
            Action::Send { site, messages } => self.send(site, messages),
            Action::Poll { site, cursors, ask_scheduler } => {
                let manager = self.manager(&site);
                self.call(async move {
                    let result = async { manager?.poll(cursors, ask_scheduler).await }.await;
                    Event::Polled { site, result }
                });
            }
            Action::Cancel { site, ids } => {
                let manager = self.manager(&site);
                self.call(async move {
                    let result = async { manager?.cancel(&ids).await }.await;
                    Event::Cancelled { site, result }
                });
            }
            Action::Collect { intent, outcomes, keep, discard } => {
                let manager = self.manager(&intent.site);
                let now = self.clock.now();
                self.call(async move {
                    let collected = match manager {
                        Ok(manager) => {
                            let site_files = manager.site_files();
                            let collection =
                                outputs::Collection { site_files, store: &store, intent: &intent, keep, discard };
                            collection.run(outcomes, now).await
                        }
                        Err(fault) => Collected { done: Vec::new(), left: outcomes, fault: Some(fault) },
                    };
                    Event::Collected { intent, collected }
                });
            }
            Action::StoreOutcomes { step, outcomes } => self.store_outcomes(step, outcomes),
            Action::Propose { step, plan, standings, count } => self.propose(step, plan, standings, count),
            Action::Tidy { site, steps } => {
                let manager = self.manager(&site);
                self.call(async move {
                    let result = tidy(manager, &steps, false).await;
                    Event::Tidied { site, steps, result }
                });
            }
            Action::SaveModel { pool, learner } => self.call(async move {
                store.retry_until_ok(|| store.put_model(&pool, &learner)).await;
                Event::ModelSaved { pool }
            }),
            Action::SaveSpending { sweep, spending } => self.call(async move {
                store.retry_until_ok(|| store.put_spending(&sweep, &spending)).await;
                Event::SpendingSaved { sweep }
            }),
            Action::Retire { intent, logs, abandoned } => {
                let manager = self.manager(&intent.site);
                self.call(async move {
                    let result =
                        if abandoned { Ok(()) } else { keep_logs_and_remove(manager, &store, &intent, logs).await };
                    if result.is_ok() {
                        store.retry_until_ok(|| store.delete_intent(&intent.step, &intent.shard)).await;
                    }
                    Event::Retired { intent, result }
                });
            }
            Action::Leave(site) => {
                let manager = self.sites.get(&site).filter(|site| site.recorded).map(|site| site.manager.clone());
                self.leave(site, manager);
            }
            Action::Abandon { site, shards } => {
                self.announce_abandoned(&site, &shards);
                self.leave(site, None);
            }
            Action::Fleet { pool, call } => self.call_cloud(pool, call),
        }
    }

    /// Logs in to a site and prepares it. The site is recorded in the store only after the login, so that a pool with a
    /// wrong address or key can simply be deleted.
    fn open(&mut self, site: SiteId, keep: Vec<ShardName>, steps: Vec<StepId>) {
        let manager = self.manager(&site);
        let store = self.store.clone();
        let endpoint = self.sites.get(&site).map(|site| site.endpoint.clone());
        self.call(async move {
            let opening = async {
                let manager = manager?;
                manager.reach().await?;
                if let Some(endpoint) = &endpoint {
                    store.retry_until_ok(|| store.put_site(&site, endpoint)).await;
                    store.send(Message::SiteRecorded(site.clone())).await;
                }
                let info = manager.prepare(&keep).await?;
                tidy(Ok(manager), &steps, true).await.or_else(Fault::ignore_unless_fatal)?;
                Ok(info)
            };
            Event::Opened { info: opening.await, site }
        });
    }

    fn send(&mut self, site: SiteId, messages: Vec<JobMessages>) {
        for JobMessages { shard, job, id, reason, .. } in &messages {
            if let Some(reason) = reason {
                let namespace = &self.store.namespace;
                let id = id.as_deref();
                tracing::debug!(%namespace, %shard, job, id, "a job gets no more tasks, since {reason}");
            }
        }
        let manager = self.manager(&site);
        self.call(async move {
            let claims = async { manager?.send(&messages).await }.await;
            Event::Sent { site, messages, claims }
        });
    }

    /// The intent is in the store before anything happens at the site, so a restart finds every job that may exist.
    fn submit(&mut self, request: SubmitRequest) {
        let SubmitRequest { intent, plan, inputs, room, padding_bytes } = request;
        let manager = self.manager(&intent.site);
        let store = self.store.clone();
        let pool = self.pools.get(&intent.pool).map(|pool| Arc::clone(&pool.spec)).unwrap_or_default();
        let sweep = self.desired.sweeps.get(intent.step.sweep());
        let secrets_by_step = sweep.and_then(|sweep| sweep.referenced.secrets.as_ref().ok());
        let secrets = secrets_by_step.and_then(|steps| steps.get(&plan.step)).cloned().unwrap_or_default();
        self.call(async move {
            store.retry_until_ok(|| store.put_intent(&intent)).await;
            let handed = store.hand_over(&intent.step, &plan, inputs).await;
            let handed = handed.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()));
            let (submission, staging) = match (manager, handed) {
                (Ok(manager), Ok(handed)) => {
                    let bundle = Bundle {
                        intent: &intent,
                        pool: &pool,
                        plan: &plan,
                        handed: &handed,
                        secrets: &secrets,
                        room,
                        padding_bytes,
                    };
                    manager.submit(bundle).await
                }
                (Err(fault), _) | (_, Err(fault)) => (Submission::NotSent(fault), Transfer::default()),
            };
            let namespace = &store.namespace;
            let Intent { shard, pool, slots, .. } = &*intent;
            let tasks: usize = intent.packs.iter().map(Vec::len).sum();
            tracing::debug!(%namespace, %shard, %pool, tasks, slots, ?submission);
            Event::Submitted { intent, submission, staging }
        });
    }

    fn store_outcomes(&mut self, step: StepId, mut outcomes: Vec<Outcome>) {
        let store = self.store.clone();
        let writes = self.sweeps.get_mut(step.sweep()).map(|loader| loader.count_write(&step));
        let merge = writes.is_some_and(|writes| writes.is_multiple_of(self.context.writes_per_merge));
        let loader = self.sweeps.get_mut(step.sweep()).filter(|_| self.engine.keeps_results(&step));
        let spill = loader.map(|loader| loader.spill(&step));
        self.call(async move {
            store.retry_until_ok(|| store.append(&step, &outcomes)).await;
            // An interrupted merge reads as damage until it is repeated, so it must be retried like any write.
            if merge {
                store.retry_until_ok(|| store.compact(&step)).await;
            }
            if let Some(spill) = spill {
                for outcome in &mut outcomes {
                    spill_result(outcome, &spill);
                }
            }
            Event::OutcomesStored { step, outcomes }
        });
    }

    /// The trials are in the store before the engine hears of them, so a restart knows every task that may have run.
    fn propose(&mut self, step: StepId, plan: Arc<Plan>, standings: Vec<Standing>, count: u32) {
        let store = self.store.clone();
        self.call(async move {
            let Some((trials, series)) = plan.trials().zip(plan.series()) else {
                return Event::Proposed { step, plan };
            };
            let new = block_in_place(|| search::propose(trials, &standings, count));
            store.retry_until_ok(|| store.add_trials(step.sweep(), &series, &new)).await;
            Event::Proposed { plan: Arc::new(block_in_place(|| plan.with_trials(new))), step }
        });
    }

    /// Cleans up a site and deletes its record. Without a manager, only the record is deleted.
    fn leave(&mut self, site: SiteId, manager: Option<Manager>) {
        let store = self.store.clone();
        let keep = self.keep.clone();
        let endpoint = self.sites.get(&site).map(|site| site.endpoint.clone()).filter(|_| manager.is_some());
        self.call(async move {
            let result = match manager {
                Some(manager) => async { manager?.leave(&keep).await }.await,
                None => Ok(()),
            };
            if result.is_ok() {
                // A site with a host key is a worker, whose files vanish with its VM.
                if let Some(endpoint @ Endpoint { owner: Some(sweep), host_key: None, .. }) = &endpoint {
                    let kept = (keep.checkpoints || !keep.items.is_empty()).then_some(endpoint);
                    store.retry_until_ok(|| store.set_kept_site(sweep, &site, kept)).await;
                }
                store.retry_until_ok(|| store.delete_site(&site)).await;
            }
            Event::Left { site, result }
        });
    }

    /// Tells the user which files and jobs stay behind at a site that is given up.
    fn announce_abandoned(&self, id: &SiteId, shards: &[(ShardName, Vec<JobId>)]) {
        // A site with a host key is a worker, whose files and jobs vanish with its VM.
        let site = self.sites.get(id).filter(|site| site.recorded && site.endpoint.host_key.is_none());
        let Some(endpoint) = site.map(|site| &site.endpoint) else { return };
        let (what, host) = endpoint.whereabouts(id, "the operator's machine");
        let mut message = format!("left on {host}: the {what}");
        for (name, ids) in shards {
            let ids = ids.iter().map(|id| &**id).collect::<Vec<_>>().join(" ");
            if ids.is_empty() {
                message += &format!("; any job named {name}");
            } else {
                message += &format!("; jobs {ids}, named {name}");
            }
        }
        tracing::warn!(namespace = %self.store.namespace, pool = %endpoint.pool, "{message}");
        let _ = self.abandoned.send(Abandoned { pool: endpoint.pool.clone(), message });
    }
}
