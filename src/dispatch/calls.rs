//! Carries out the engine's actions. Each orders its steps so that a crash between any two loses nothing.

use std::sync::Arc;

use super::storing::RetryingStore;
use super::{Abandoned, Dispatch, Message, outputs};
use crate::backend::{Bundle, Manager};
use crate::engine::{Action, Collected, Event, JobLog, JobMessages, Submission, SubmitRequest};
use crate::fault::{Fault, FaultKind};
use crate::model::Transfer;
use crate::names::{JobId, ShardName, SiteId, StepId};
use crate::record::{Intent, Outcome};
use crate::space::Plan;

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

async fn stage(manager: Manager, plan: &Plan, sent: &mut Transfer) -> Result<bool, Fault> {
    let (manager, mut items) = (manager?, plan.common_items().cloned().collect::<Vec<_>>());
    items.sort_by(|a, b| a.name.cmp(&b.name));
    items.dedup_by(|a, b| a.name == b.name);
    let Some(site_files) = manager.site_files() else { return Ok(true) };
    site_files.supply(&items, sent).await
}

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

    fn call(&mut self, call: impl Future<Output = Event> + Send + 'static) {
        self.spawn(async { Message::Engine(call.await) });
    }

    pub(super) fn carry_out(&mut self, action: Action) {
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
                self.call(async move { Event::Found { ids: async { manager?.look_up(&intent).await }.await, intent } });
            }
            Action::StoreFeed { intent, feed } => self.call(async move {
                store.retry_until_ok(|| store.put_feed(&intent, &feed)).await;
                Event::FeedStored { intent }
            }),
            Action::Send { site, messages } => self.send(site, messages),
            Action::Poll { site, cursors } => {
                let manager = self.manager(&site);
                self.call(async move { Event::Polled { site, result: async { manager?.poll(cursors).await }.await } });
            }
            Action::Cancel { site, ids } => {
                let manager = self.manager(&site);
                self.call(
                    async move { Event::Cancelled { site, result: async { manager?.cancel(&ids).await }.await } },
                );
            }
            Action::Collect { intent, outcomes, keep, discard } => {
                let (manager, now) = (self.manager(&intent.site), self.clock.now());
                self.call(async move {
                    let collected = match manager {
                        Ok(manager) => {
                            let (site_files, store, intent) = (manager.site_files(), &store, &*intent);
                            outputs::Collection { site_files, store, intent, keep, discard }.run(outcomes, now).await
                        }
                        Err(fault) => Collected { done: Vec::new(), left: outcomes, fault: Some(fault) },
                    };
                    Event::Collected { intent, collected }
                });
            }
            Action::StoreOutcomes { step, outcomes } => self.store_outcomes(step, outcomes),
            Action::Tidy { site, steps } => {
                let manager = self.manager(&site);
                self.call(async move { Event::Tidied { site, result: tidy(manager, &steps, false).await, steps } });
            }
            Action::SaveModel { pool, learner } => self.call(async move {
                store.retry_until_ok(|| store.put_model(&pool, &learner)).await;
                Event::ModelSaved { pool }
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

    /// A site is recorded only after a login, so a pool with a wrong address or key can simply be deleted.
    fn open(&mut self, site: SiteId, keep: Vec<ShardName>, steps: Vec<StepId>) {
        let (manager, store) = (self.manager(&site), self.store.clone());
        let endpoint = self.sites.get(&site).map(|site| site.endpoint.clone());
        self.call(async move {
            let opening = async {
                let manager = manager?;
                manager.reach().await?;
                if let Some(endpoint) = &endpoint {
                    store.retry_until_ok(|| store.put_site(&site, endpoint)).await;
                    store.tell(Message::Recorded(site.clone())).await;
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
                let (namespace, id) = (&self.store.namespace, id.as_deref());
                tracing::debug!(%namespace, %shard, job, id, "a job gets no more tasks, since {reason}");
            }
        }
        let manager = self.manager(&site);
        self.call(
            async move { Event::Sent { site, claims: async { manager?.send(&messages).await }.await, messages } },
        );
    }

    /// The intent is in the store before anything happens at the site, so a restart finds every job that may exist.
    fn submit(&mut self, request: SubmitRequest) {
        let SubmitRequest { intent, plan, inputs, room, padding_bytes } = request;
        let (manager, store) = (self.manager(&intent.site), self.store.clone());
        let pool = self.pools.get(&intent.pool).map(|pool| Arc::clone(&pool.spec)).unwrap_or_default();
        let secrets =
            self.desired.sweeps.get(intent.step.sweep()).and_then(|wish| wish.referenced.secrets.as_ref().ok());
        let secrets = secrets.and_then(|steps| steps.get(&plan.step)).cloned().unwrap_or_default();
        self.call(async move {
            store.retry_until_ok(|| store.put_intent(&intent)).await;
            let handed = store.hand_over(&intent.step, &plan, inputs).await;
            let handed = handed.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()));
            let (submission, staging) = match manager.and_then(|manager| Ok((manager, handed?))) {
                Ok((manager, handed)) => {
                    let (intent, pool, plan, handed, secrets) = (&*intent, &*pool, &plan, &handed, &*secrets);
                    manager.submit(Bundle { intent, pool, plan, handed, secrets, room, padding_bytes }).await
                }
                Err(fault) => (Submission::NotSent(fault), Transfer::default()),
            };
            let (namespace, Intent { shard, pool, slots, .. }) = (&store.namespace, &*intent);
            let tasks: usize = intent.packs.iter().map(Vec::len).sum();
            tracing::debug!(%namespace, %shard, %pool, tasks, slots, ?submission);
            Event::Submitted { intent, submission, staging }
        });
    }

    fn store_outcomes(&mut self, step: StepId, outcomes: Vec<Outcome>) {
        let store = self.store.clone();
        let writes = self.sweeps.get_mut(step.sweep()).map(|loader| loader.count_write(&step));
        let merge = writes.is_some_and(|writes| writes.is_multiple_of(self.context.writes_per_merge));
        self.call(async move {
            store.retry_until_ok(|| store.append(&step, &outcomes)).await;
            // A merge that was torn reads as damage until it is made again.
            if merge {
                store.retry_until_ok(|| store.compact(&step)).await;
            }
            Event::OutcomesStored { step, outcomes }
        });
    }

    /// With no manager, the site is forgotten as it is.
    fn leave(&mut self, site: SiteId, manager: Option<Manager>) {
        let (store, keep_checkpoints) = (self.store.clone(), self.keeps_checkpoints);
        self.call(async move {
            let result = match manager {
                Some(manager) => async { manager?.leave(keep_checkpoints).await }.await,
                None => Ok(()),
            };
            if result.is_ok() {
                store.retry_until_ok(|| store.delete_site(&site)).await;
            }
            Event::Left { site, result }
        });
    }

    fn announce_abandoned(&self, id: &SiteId, shards: &[(ShardName, Vec<JobId>)]) {
        // What a worker has goes with its VM.
        let site = self.sites.get(id).filter(|site| site.recorded && site.endpoint.host_key.is_none());
        let Some(endpoint) = site.map(|site| &site.endpoint) else { return };
        let host = endpoint.ssh.as_ref().and_then(|ssh| ssh.host.as_deref()).unwrap_or("the operator's machine");
        let shard =
            |(name, ids): &(ShardName, Vec<JobId>)| match ids.iter().map(|id| &**id).collect::<Vec<_>>().join(" ") {
                ids if ids.is_empty() => format!("; any job named {name}"),
                ids => format!("; jobs {ids}, named {name}"),
            };
        let message = format!(
            "left on {host}: the directory {}{}",
            endpoint.directory(id),
            shards.iter().map(shard).collect::<String>()
        );
        tracing::warn!(namespace = %self.store.namespace, pool = %endpoint.pool, "{message}");
        let _ = self.abandoned.send(Abandoned { pool: endpoint.pool.clone(), message });
    }
}
