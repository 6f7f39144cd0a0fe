//! The loop that owns a namespace's engine. It never waits on I/O: calls run beside it and come back as messages.

mod calls;
mod clouds;
pub mod connector;
mod defining;
mod interface;
mod lease_guard;
mod loader;
mod loading;
mod masking;
mod outputs;
mod pools;
mod referenced;
mod restoring;
mod run_status;
mod storing;
mod sweep_state;
mod sweeps;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

pub use interface::{
    Abandoned, Context, Desired, DesiredPool, DesiredSecret, DesiredSweep, Handle, PoolReport, QueryHandle, Snapshot,
    SweepReport, retry_request,
};
pub use lease_guard::LeaseGuard;
pub use referenced::{Referenced, TaskSecrets};
pub use run_status::RunStatus;
use storing::RetryingStore;
pub use sweep_state::SweepState;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use crate::engine::{Engine, Event, FleetEvent};
use crate::names::{CloudId, PoolName, SiteId, SweepName};
use crate::record::PoolSetups;
use crate::results::{Live, logs};
use crate::status::Progress;
use crate::store::{Account, NamespaceStore};
use crate::time::{Span, Time};

/// So many messages wait for the loop at most, and then their calls do.
const INBOX: usize = 16;

enum Message {
    Engine(Event),
    Loader(SweepName, loader::LoaderEvent),
    /// The site's endpoint is in the store.
    Recorded(SiteId),
    CloudRecorded(CloudId, Box<Account>),
    Uploaded(String),
    /// A reader has found an artifact of this Sweep damaged.
    Damaged(SweepName),
    Sites(oneshot::Sender<logs::Sites>),
    /// A write, known by its number, keeps failing, or has succeeded after all.
    StoreTrouble(u64, Option<String>),
    Live {
        sweep: SweepName,
        uid: String,
        reply: oneshot::Sender<Option<Live>>,
    },
}

/// Unix time that never steps back.
struct Clock {
    start: Instant,
    epoch: Time,
}

impl Clock {
    fn new(epoch: Time) -> Self {
        Self { start: Instant::now(), epoch }
    }

    fn now(&self) -> Time {
        self.epoch + Span::from_secs(self.start.elapsed().as_secs_f64())
    }

    fn instant(&self, time: Time) -> Instant {
        self.start + Duration::from_secs_f64((time - self.epoch).as_secs().max(0.0))
    }
}

struct Dispatch {
    context: Context,
    store: RetryingStore,
    clock: Clock,
    engine: Engine,
    desired: Arc<Desired>,
    sweeps: BTreeMap<SweepName, loader::SweepLoader>,
    pools: BTreeMap<PoolName, pools::PoolAccess>,
    /// Of the pools that are desired and valid.
    setups: PoolSetups,
    /// The Sweep of a `run` has not succeeded, so its checkpoints stay at the sites for the next.
    keeps_checkpoints: bool,
    sites: BTreeMap<SiteId, pools::SiteAccess>,
    clouds: BTreeMap<CloudId, clouds::CloudAccess>,
    /// Why each write that keeps failing does so, by its number.
    store_trouble: BTreeMap<u64, String>,
    calls: JoinSet<()>,
    abandoned: mpsc::UnboundedSender<Abandoned>,
}

/// Starts a namespace's loop. It places nothing until it has been told what is desired, and ends with its handle.
pub fn start(context: Context, namespace: &str) -> (Handle, impl Future<Output = ()> + use<>) {
    let (messages, inbox) = mpsc::channel(INBOX);
    let (desired, wishes) = watch::channel(None);
    let (publish, snapshots) = watch::channel(Arc::default());
    let (abandoned, notices) = mpsc::unbounded_channel();
    let store = RetryingStore::new(context.store.namespace(namespace), messages.clone());
    let (run_statuses, news) = watch::channel(None);
    let posting = run_status::post(NamespaceStore::clone(&store), context.only.clone(), news);
    let dispatch = Dispatch {
        clock: Clock::new(context.connector.unix_time()),
        context,
        store,
        engine: Engine::new(fastrand::u64(..)),
        desired: Arc::default(),
        sweeps: BTreeMap::new(),
        pools: BTreeMap::new(),
        setups: PoolSetups::new(),
        keeps_checkpoints: false,
        sites: BTreeMap::new(),
        clouds: BTreeMap::new(),
        store_trouble: BTreeMap::new(),
        calls: JoinSet::new(),
        abandoned,
    };
    let running = async { tokio::join!(dispatch.run(wishes, inbox, publish, run_statuses), posting).0 };
    (Handle::new(desired, snapshots, notices, messages), running)
}

impl Dispatch {
    async fn run(
        mut self,
        mut wishes: watch::Receiver<Option<Arc<Desired>>>,
        mut inbox: mpsc::Receiver<Message>,
        publish: watch::Sender<Arc<Snapshot>>,
        run_statuses: watch::Sender<Option<RunStatus>>,
    ) {
        let Some(found) = restoring::load(&self.store, &mut wishes, &publish).await else { return };
        self.restore(found);
        if wishes.wait_for(Option::is_some).await.is_err() {
            return;
        }
        wishes.mark_changed();
        let (mut wake, mut publish_at) = (None, Instant::now());
        loop {
            tokio::select! {
                // What is desired comes first, or the engine would take restored pools and Sweeps for deleted.
                biased;
                changed = wishes.changed() => match changed {
                    Ok(()) => self.desire(wishes.borrow_and_update().clone().unwrap_or_default()),
                    Err(_) => return,
                },
                Some(message) = inbox.recv() => self.receive(message),
                Some(ended) = self.calls.join_next() => match ended.map_err(JoinError::try_into_panic) {
                    Err(Ok(panic)) => std::panic::resume_unwind(panic),
                    _ => continue,
                },
                () = tokio::time::sleep_until(wake.unwrap_or(publish_at)), if wake.is_some() => {}
            }
            // Deciding costs as much for one message as for all that have come.
            for _ in 0..INBOX {
                let Ok(message) = inbox.try_recv() else { break };
                self.receive(message);
            }
            let retry = self.steer_sweeps();
            let (actions, next) = self.engine.advance(self.clock.now());
            #[cfg(test)]
            crate::trace::cycle(self.clock.now().as_secs(), &actions, next.map(Time::as_secs));
            for action in actions {
                self.carry_out(action);
            }
            wake = next.into_iter().chain(retry).map(|time| self.clock.instant(time)).min();
            let began = Instant::now();
            if began >= publish_at {
                let snapshot = self.snapshot();
                if **publish.borrow() != snapshot {
                    #[cfg(test)]
                    {
                        snapshot.sweeps.values().for_each(|report| crate::trace::sweep(&report.view));
                        snapshot.pools.values().for_each(|report| crate::trace::pool(&report.view));
                    }
                    let only = self.context.only.as_ref();
                    if let Some(run_status) = only.and_then(|sweep| RunStatus::of(sweep, &self.desired, &snapshot)) {
                        run_statuses.send_replace(Some(run_status));
                    }
                    publish.send_replace(Arc::new(snapshot));
                }
                // With many Sweeps, snapshots take no more than a twentieth of the time.
                publish_at = began + self.context.snapshot_gap.max(20 * began.elapsed());
            } else {
                wake = wake.into_iter().chain([publish_at]).min();
            }
        }
    }

    /// A call's last message goes the same way as those that it sent before, and so cannot overtake them.
    fn spawn(&mut self, call: impl Future<Output = Message> + Send + 'static) {
        let store = self.store.clone();
        self.calls.spawn(self.context.lease_guard.bound(async move { store.tell(call.await).await }));
    }

    fn desire(&mut self, desired: Arc<Desired>) {
        self.desired = desired;
        self.steer_pools();
        for worker in &self.desired.dismissed {
            self.engine.delete_worker(worker, self.clock.now());
        }
    }

    fn receive(&mut self, message: Message) {
        match message {
            Message::Engine(mut event) => {
                let left = match &event {
                    Event::Left { site, result: Ok(()) } => self.sites.remove(site).is_some(),
                    Event::Fleet { event: FleetEvent::Left { cloud }, .. } => self.clouds.remove(cloud).is_some(),
                    _ => false,
                };
                self.reload_if_inputs_failed(&event);
                self.mask_secrets(&mut event);
                self.engine.handle(event, self.clock.now());
                if left {
                    // Its pool may have come to want it again meanwhile.
                    self.steer_pools();
                }
            }
            Message::Loader(name, event) => self.loader_event(&name, event),
            Message::Uploaded(name) => self.uploaded(&name),
            Message::Damaged(name) => self.reload(&name),
            Message::Sites(reply) => {
                _ = reply.send(self.sites.iter().map(|(id, site)| (id.clone(), site.manager.clone())).collect());
            }
            Message::Recorded(site) => _ = self.sites.entry(site).and_modify(|site| site.recorded = true),
            Message::CloudRecorded(cloud, account) => self.cloud_recorded(&cloud, &account),
            Message::StoreTrouble(write, Some(why)) => _ = self.store_trouble.insert(write, why),
            Message::StoreTrouble(write, None) => _ = self.store_trouble.remove(&write),
            Message::Live { sweep, uid, reply } => _ = reply.send(self.live(&sweep, &uid)),
        }
    }

    fn live(&self, sweep: &SweepName, uid: &str) -> Option<Live> {
        self.desired.sweeps.get(sweep).filter(|wish| wish.uid == uid)?;
        let held =
            self.engine.tasks_in_flight(sweep).map(|(task, running, pool)| (task, (running, pool.clone()))).collect();
        let stopped = matches!(sweeps::summary(&self.engine, sweep)?.progress, Progress::Stopped(_));
        Some(Live { held, stopped, graph: self.engine.single_step(sweep).filter(|_| self.is_loaded(sweep)) })
    }

    fn snapshot(&self) -> Snapshot {
        let logins = self.sites.values().filter_map(|site| site.endpoint.secret());
        Snapshot {
            serial: self.desired.serial,
            unread: false,
            sweeps: self
                .desired
                .sweeps
                .keys()
                .filter_map(|name| Some((name.clone(), self.sweep_report(name)?)))
                .collect(),
            pools: self.desired.pools.keys().filter_map(|name| Some((name.clone(), self.pool_report(name)?))).collect(),
            sites: self.engine.sites(),
            secrets: logins
                .chain(self.clouds.values().filter_map(clouds::CloudAccess::secret))
                .map(String::from)
                .collect(),
        }
    }
}
