//! Carries out the engine's actions. Each orders its steps so that a crash between any two loses nothing.

use std::sync::Arc;

use super::storing::Storing;
use super::{Abandoned, Dispatch, Message, outputs};
use crate::backend::{Bundle, JobManager};
use crate::engine::{
    Action, Event, Fault, FaultKind, Handover, Intent, JobId, JobLog, KeptBytes, Outcome, ShardName, SiteId,
    Submission, SweepName,
};
use crate::model::Transfer;
use crate::space::Plan;

pub type Manager = Result<Arc<dyn JobManager>, Fault>;

async fn keep_logs_and_remove(
    manager: Manager,
    store: &Storing,
    intent: &Intent,
    jobs: Vec<JobLog>,
) -> Result<(), Fault> {
    let manager = manager?;
    if let Some(depot) = manager.depot() {
        outputs::keep_logs(depot, store, intent, jobs).await?;
    }
    manager.remove(&intent.shard).await
}

async fn supply(manager: Manager, plan: &Plan, sent: &mut Transfer) -> Result<bool, Fault> {
    let (manager, mut items) = (manager?, plan.common_items().cloned().collect::<Vec<_>>());
    items.sort_by(|a, b| a.name.cmp(&b.name));
    items.dedup_by(|a, b| a.name == b.name);
    let Some(depot) = manager.depot() else { return Ok(true) };
    depot.supply(&items, sent).await
}

async fn tidy(manager: Manager, sweeps: &[SweepName], others: bool) -> Result<(), Fault> {
    let manager = manager?;
    let Some(depot) = manager.depot() else { return Ok(()) };
    depot.tidy(sweeps, others).await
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
            Action::Open { site, keep, sweeps } => self.open(site, keep, sweeps),
            Action::Supply { site, sweep, plan } => {
                let (manager, mut staging) = (self.manager(&site), Transfer::default());
                self.call(async move {
                    let done = supply(manager, &plan, &mut staging).await;
                    Event::Supplied { site, sweep, plan, staging, done }
                });
            }
            Action::Collect { intent, outcomes, keep, discard } => {
                let (manager, now) = (self.manager(&intent.site), self.clock.now());
                self.call(async move {
                    let (outcomes, left, fault) = match manager {
                        Ok(manager) => {
                            let (depot, store, intent) = (manager.depot(), &store, &*intent);
                            outputs::Collection { depot, store, intent, keep, discard }.run(outcomes, now).await
                        }
                        Err(fault) => (Vec::new(), outcomes, Some(fault)),
                    };
                    Event::Collected { intent, outcomes, left, fault }
                });
            }
            Action::Tidy { site, sweeps } => {
                let manager = self.manager(&site);
                self.call(async move { Event::Tidied { site, result: tidy(manager, &sweeps, false).await, sweeps } });
            }
            Action::Launch { intent, plan, inputs, room, ballast } => self.launch(intent, plan, inputs, room, ballast),
            Action::Feed { intent, feed } => self.call(async move {
                store.insist(|| store.shelf.put_feed(&intent, &feed)).await;
                Event::Fed { intent }
            }),
            Action::Post { site, mail } => {
                let manager = self.manager(&site);
                self.call(
                    async move { Event::Posted { site, claims: async { manager?.post(&mail).await }.await, mail } },
                );
            }
            Action::LookUp(intent) => {
                let manager = self.manager(&intent.site);
                self.call(async move { Event::Found { ids: async { manager?.look_up(&intent).await }.await, intent } });
            }
            Action::Poll { site, watches } => {
                let manager = self.manager(&site);
                self.call(async move { Event::Polled { site, report: async { manager?.poll(watches).await }.await } });
            }
            Action::Cancel { site, ids } => {
                let manager = self.manager(&site);
                self.call(
                    async move { Event::Cancelled { site, result: async { manager?.cancel(&ids).await }.await } },
                );
            }
            Action::Store { sweep, outcomes } => self.store_outcomes(sweep, outcomes),
            Action::SaveModel { pool, learner } => self.call(async move {
                store.insist(|| store.shelf.put_model(&pool, &learner)).await;
                Event::ModelSaved { pool }
            }),
            Action::Retire { intent, logs, abandoned } => {
                let manager = self.manager(&intent.site);
                self.call(async move {
                    let result =
                        if abandoned { Ok(()) } else { keep_logs_and_remove(manager, &store, &intent, logs).await };
                    if result.is_ok() {
                        store.insist(|| store.shelf.delete_intent(&intent.sweep, &intent.shard)).await;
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
    fn open(&mut self, site: SiteId, keep: Vec<ShardName>, sweeps: Vec<SweepName>) {
        let (manager, store) = (self.manager(&site), self.store.clone());
        let endpoint = self.sites.get(&site).map(|site| site.endpoint.clone());
        self.call(async move {
            let opening = async {
                let manager = manager?;
                manager.reach().await?;
                if let Some(endpoint) = &endpoint {
                    store.insist(|| store.shelf.put_site(&site, endpoint)).await;
                    store.tell(Message::Recorded(site.clone())).await;
                }
                let facts = manager.prepare(&keep).await?;
                tidy(Ok(manager), &sweeps, true).await.or_else(Fault::bear)?;
                Ok(facts)
            };
            Event::Opened { facts: opening.await, site }
        });
    }

    fn launch(&mut self, intent: Arc<Intent>, plan: Arc<Plan>, inputs: Handover, room: KeptBytes, ballast: u64) {
        let (manager, store) = (self.manager(&intent.site), self.store.clone());
        let pool = self.pools.get(&intent.pool).map(|pool| Arc::clone(&pool.spec)).unwrap_or_default();
        let secrets =
            self.desired.sweeps.get(&intent.sweep.root()).and_then(|wish| wish.referenced.secrets.as_ref().ok());
        let secrets = secrets.and_then(|steps| steps.get(&plan.step)).cloned().unwrap_or_default();
        self.call(async move {
            store.insist(|| store.shelf.put_intent(&intent)).await;
            let handed = store.shelf.hand_over(&intent.sweep, &plan, inputs).await;
            let handed = handed.map_err(|error| Fault::new(FaultKind::FilesFailed, error.to_string()));
            let (submission, staging) = match manager.and_then(|manager| Ok((manager, handed?))) {
                Ok((manager, handed)) => {
                    let (intent, pool, plan, handed, secrets) = (&*intent, &*pool, &plan, &handed, &*secrets);
                    manager.submit(Bundle { intent, pool, plan, handed, secrets, room, ballast }).await
                }
                Err(fault) => (Submission::NotSent(fault), Transfer::default()),
            };
            let (namespace, Intent { shard, pool, slots, .. }) = (&store.shelf.namespace, &*intent);
            let tasks: usize = intent.packs.iter().map(Vec::len).sum();
            tracing::debug!(%namespace, %shard, %pool, tasks, slots, ?submission);
            Event::Launched { intent, submission, staging }
        });
    }

    fn store_outcomes(&mut self, sweep: SweepName, outcomes: Vec<Outcome>) {
        let store = self.store.clone();
        let merge = self.sweeps.get_mut(&sweep.root()).is_some_and(|tracked| {
            let writes = tracked.writes.entry(sweep.clone()).or_default();
            *writes += 1;
            writes.is_multiple_of(self.context.writes_per_merge)
        });
        self.call(async move {
            store.insist(|| store.shelf.append(&sweep, &outcomes)).await;
            // A merge that was torn reads as damage until it is made again.
            if merge {
                store.insist(|| store.shelf.compact(&sweep)).await;
            }
            Event::Stored { sweep, outcomes }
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
                store.insist(|| store.shelf.delete_site(&site)).await;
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
        tracing::warn!(namespace = %self.store.shelf.namespace, pool = %endpoint.pool, "{message}");
        let _ = self.abandoned.send(Abandoned { pool: endpoint.pool.clone(), message });
    }
}
