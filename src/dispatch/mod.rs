//! Runs the loop that owns a namespace's engine.
//!
//! The loop never waits for I/O. Calls to sites, clouds and the store run as separate tasks, and their results come
//! back as messages.

mod calls;
mod clouds;
pub mod connector;
mod defining;
mod interface;
mod loader;
mod loading;
mod masking;
mod outputs;
mod pools;
mod referenced;
mod restoring;
mod run_status;
mod site_data;
mod storing;
mod sweep_state;
mod sweeps;

use std::collections::BTreeMap;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

pub use interface::{
    Abandoned, Context, Desired, DesiredPool, DesiredSecret, DesiredSweep, Handle, PoolReport, QueryHandle, Snapshot,
    SweepReport, reopened_tasks, retry_request,
};
pub use referenced::{Referenced, TaskSecrets};
pub use run_status::RunStatus;
use storing::RetryingStore;
pub use sweep_state::SweepState;
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::Instant;

use crate::backend::Keep;
use crate::engine::{Engine, Event, FleetEvent};
use crate::logs;
use crate::names::{CloudId, PoolName, SiteId, SweepName};
use crate::record::{PoolSetups, Spending};
use crate::remote::Logins;
use crate::results::Live;
use crate::status::Progress;
use crate::store::{Account, NamespaceStore};
use crate::time::{Span, Time};

/// The most messages that can wait for the loop. A call that has another to send waits for room.
const INBOX_CAPACITY: usize = 16;

enum Message {
    Engine(Event),
    Loader(SweepName, loader::LoaderEvent),
    /// What the store has of a Sweep's spending.
    Spending(SweepName, Spending),
    /// The site's endpoint has been written to the store.
    SiteRecorded(SiteId),
    /// The cloud's account has been written to the store.
    CloudRecorded(CloudId, Box<Account>),
    /// The upload with this name has changed.
    Uploaded(String),
    /// A reader has found an artifact of this Sweep damaged.
    Damaged(SweepName),
    /// Asks what is desired.
    Desired(oneshot::Sender<Arc<Desired>>),
    /// Asks for the job manager of each site.
    Sites(oneshot::Sender<logs::Sites>),
    /// A write to the store, identified by a random number, has failed for this reason. `None` means that it has
    /// succeeded after all.
    StoreTrouble(u64, Option<String>),
    /// Asks what the engine knows of a Sweep beyond the store.
    Live {
        sweep: SweepName,
        uid: String,
        reply: oneshot::Sender<Option<Live>>,
    },
}

/// A clock of Unix time that never goes backwards.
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
    logins: Logins,
    desired: Arc<Desired>,
    sweeps: BTreeMap<SweepName, loader::SweepLoader>,
    pools: BTreeMap<PoolName, pools::PoolAccess>,
    /// The setup of each pool that is desired and valid.
    setups: PoolSetups,
    /// What stays at the sites for the next `run`. Checkpoints do until the Sweep has succeeded.
    keep: Keep,
    sites: BTreeMap<SiteId, pools::SiteAccess>,
    clouds: BTreeMap<CloudId, clouds::CloudAccess>,
    /// The latest error of each write that is being retried, by the write's number.
    store_trouble: BTreeMap<u64, String>,
    calls: JoinSet<()>,
    abandoned: mpsc::UnboundedSender<Abandoned>,
}

/// Creates a namespace's loop. The loop places nothing until it has been told what is desired, and ends when its handle
/// is dropped.
pub fn start(context: Context, namespace: &str) -> (Handle, impl Future<Output = ()> + use<>) {
    let (messages, inbox) = mpsc::channel(INBOX_CAPACITY);
    let (desired, desired_updates) = watch::channel(None);
    let (publish, snapshots) = watch::channel(Arc::default());
    let (abandoned, abandoned_receiver) = mpsc::unbounded_channel();
    let store = RetryingStore::new(context.store.namespace(namespace), messages.clone());
    let (run_statuses, run_status_updates) = watch::channel(None);
    let status_writer =
        run_status::keep_stored(NamespaceStore::clone(&store), context.only.clone(), run_status_updates);
    let dispatch = Dispatch {
        clock: Clock::new(context.connector.unix_time()),
        logins: Logins::new(context.terminal.clone()),
        context,
        store,
        engine: Engine::new(fastrand::u64(..)),
        desired: Arc::default(),
        sweeps: BTreeMap::new(),
        pools: BTreeMap::new(),
        setups: PoolSetups::new(),
        keep: Keep::default(),
        sites: BTreeMap::new(),
        clouds: BTreeMap::new(),
        store_trouble: BTreeMap::new(),
        calls: JoinSet::new(),
        abandoned,
    };
    let running = async { tokio::join!(dispatch.run(desired_updates, inbox, publish, run_statuses), status_writer).0 };
    (Handle::new(desired, snapshots, abandoned_receiver, messages), running)
}

impl Dispatch {
    async fn run(
        mut self,
        mut desired_updates: watch::Receiver<Option<Arc<Desired>>>,
        mut inbox: mpsc::Receiver<Message>,
        publish: watch::Sender<Arc<Snapshot>>,
        run_statuses: watch::Sender<Option<RunStatus>>,
    ) {
        let Some(found) = restoring::load(&self.store, &mut desired_updates, &publish).await else { return };
        self.restore(found);
        self.calls.spawn(self.store.clone().report_lease_trouble(self.context.store.lease_guard().clone()));
        if desired_updates.wait_for(Option::is_some).await.is_err() {
            return;
        }
        desired_updates.mark_changed();
        let mut wake = None;
        let mut publish_at = Instant::now();
        loop {
            tokio::select! {
                // The desired state comes first, or else the engine would treat restored pools and Sweeps as deleted.
                biased;
                changed = desired_updates.changed() => match changed {
                    Ok(()) => self.desire(desired_updates.borrow_and_update().clone().unwrap_or_default()),
                    Err(_) => return,
                },
                Some(message) = inbox.recv() => self.receive(message),
                Some(ended) = self.calls.join_next() => match ended.map_err(JoinError::try_into_panic) {
                    Err(Ok(panic)) => std::panic::resume_unwind(panic),
                    _ => continue,
                },
                () = tokio::time::sleep_until(wake.unwrap_or(publish_at)), if wake.is_some() => {}
            }
            // A cycle of the engine costs as much for one message as for many, so take all that are waiting.
            for _ in 0..INBOX_CAPACITY {
                let Ok(message) = inbox.try_recv() else { break };
                self.receive(message);
            }
            let retry = self.reconcile_sweeps();
            let (actions, next) = self.engine.advance(self.clock.now());
            for action in actions {
                self.execute(action);
            }
            wake = next.into_iter().chain(retry).map(|time| self.clock.instant(time)).min();
            let began = Instant::now();
            if began >= publish_at {
                self.publish_if_changed(&publish, &run_statuses);
                // With many Sweeps, snapshots take no more than a twentieth of the time.
                publish_at = began + self.context.snapshot_gap.max(20 * began.elapsed());
            } else {
                wake = wake.into_iter().chain([publish_at]).min();
            }
        }
    }

    fn publish_if_changed(
        &self,
        publish: &watch::Sender<Arc<Snapshot>>,
        run_statuses: &watch::Sender<Option<RunStatus>>,
    ) {
        let snapshot = self.snapshot();
        if **publish.borrow() == snapshot {
            return;
        }
        if let Some(sweep) = &self.context.only
            && let Some(run_status) = RunStatus::of(sweep, &self.desired, &snapshot)
        {
            run_statuses.send_replace(Some(run_status));
        }
        publish.send_replace(Arc::new(snapshot));
    }

    /// Runs a call as a separate task. Its result goes through the same channel as the messages that it sends while it
    /// runs, and so cannot overtake them.
    fn spawn(&mut self, call: impl Future<Output = Message> + Send + 'static) {
        let store = self.store.clone();
        // Each future around another doubles its size, and the whole passes through the stack.
        let call: Pin<Box<dyn Future<Output = Message> + Send>> = Box::pin(call);
        let call = self.context.store.lease_guard().bound(async move { store.send(call.await).await });
        self.calls.spawn(self.context.lease_guard.bound(call));
    }

    fn desire(&mut self, desired: Arc<Desired>) {
        self.desired = desired;
        self.reconcile_pools();
        for worker in &self.desired.deleted_workers {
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
                if matches!(event, Event::Opened { info: Ok(_), .. }) {
                    self.look_again_at_site_data();
                }
                self.mask_secrets(&mut event);
                self.engine.handle(event, self.clock.now());
                if left {
                    // The pool may have come to need the site or the cloud again while it was being left.
                    self.reconcile_pools();
                }
            }
            Message::Loader(name, event) => self.loader_event(&name, event),
            Message::Spending(name, spending) => self.engine.load_spending(&name, spending),
            Message::Uploaded(name) => self.uploaded(&name),
            Message::Damaged(name) => self.reload(&name),
            Message::Desired(reply) => drop(reply.send(Arc::clone(&self.desired))),
            Message::Sites(reply) => {
                let managers = self.sites.iter().map(|(id, site)| (id.clone(), site.manager.clone())).collect();
                let _ = reply.send(managers);
            }
            Message::SiteRecorded(site) => {
                if let Some(site) = self.sites.get_mut(&site) {
                    site.recorded = true;
                }
            }
            Message::CloudRecorded(cloud, account) => self.cloud_recorded(&cloud, &account),
            Message::StoreTrouble(write, Some(why)) => {
                self.store_trouble.insert(write, why);
            }
            Message::StoreTrouble(write, None) => {
                self.store_trouble.remove(&write);
            }
            Message::Live { sweep, uid, reply } => {
                let _ = reply.send(self.live(&sweep, &uid));
            }
        }
    }

    fn live(&self, sweep: &SweepName, uid: &str) -> Option<Live> {
        if self.desired.sweeps.get(sweep)?.uid != uid {
            return None;
        }
        let held =
            self.engine.tasks_in_flight(sweep).map(|(task, running, pool)| (task, (running, pool.clone()))).collect();
        let stopped = matches!(sweeps::summary(&self.engine, sweep)?.progress, Progress::Stopped(_));
        Some(Live { held, stopped, graph: self.engine.single_step(sweep).filter(|_| self.is_loaded(sweep)) })
    }

    fn snapshot(&self) -> Snapshot {
        let sweeps = self.desired.sweeps.keys().filter_map(|name| Some((name.clone(), self.sweep_report(name)?)));
        let pools = self.desired.pools.keys().filter_map(|name| Some((name.clone(), self.pool_report(name)?)));
        let site_secrets = self.sites.values().filter_map(|site| site.endpoint.secret());
        let cloud_secrets = self.clouds.values().filter_map(clouds::CloudAccess::secret);
        Snapshot {
            serial: self.desired.serial,
            store_unreadable: false,
            sweeps: sweeps.collect(),
            pools: pools.collect(),
            sites: self.engine.sites(),
            secrets: site_secrets.chain(cloud_secrets).map(String::from).collect(),
        }
    }
}
