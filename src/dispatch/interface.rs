//! Connects the operator or `run` to a dispatch loop: they tell it all that is desired, and watch its snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::{Resource, ResourceExt};
use tokio::sync::{mpsc, oneshot, watch};

use super::connector::{Connector, Real};
use super::{Message, Referenced};
use crate::api::{ABANDON_ANNOTATION, BackendPoolSpec, RETRY_ANNOTATION, RETRY_TASKS_ANNOTATION, SweepSpec};
use crate::backend::Relay;
use crate::cloud::Allowed;
use crate::engine::{PoolMode, PoolView};
use crate::fault::Fault;
use crate::lease_guard::LeaseGuard;
use crate::names::{PoolName, SiteId, SweepName, WorkerName};
use crate::reason::describe_reruns;
use crate::remote::{Frontends, SecretData, Terminal};
use crate::results::Live;
use crate::reuse::Reruns;
use crate::space::{Inputs, Reopened};
use crate::status::SweepSummary;
use crate::store::Store;
use crate::text::clip;

/// What the loops of one process share.
#[derive(Clone)]
pub struct Context {
    pub store: Store,
    pub frontends: Arc<Frontends>,
    /// The relay through which pods are reached. Only the operator has one.
    pub relay: Option<Arc<Relay>>,
    /// Which of this process's own privileges a pool may use.
    pub allowed: Allowed,
    /// For `run`: the one Sweep of the store that this process is in charge of.
    pub only: Option<SweepName>,
    /// Where ssh may ask the user for a code or a password. The operator has no terminal.
    pub terminal: Option<Arc<dyn Terminal>>,
    /// The guard of the election among replicas. The store has a guard of its own.
    pub lease_guard: LeaseGuard,
    pub connector: Arc<dyn Connector>,
    /// The shortest time between snapshots.
    pub snapshot_gap: Duration,
    /// A step's small segments of outcomes are merged each time that this many segments have been written.
    pub writes_per_merge: u32,
}

impl Context {
    /// Creates a context with real connections, and with a lease guard that has no end yet.
    pub fn new(store: Store, allowed: Allowed, only: Option<SweepName>) -> Self {
        Self {
            store,
            frontends: Arc::default(),
            relay: None,
            allowed,
            only,
            terminal: None,
            lease_guard: LeaseGuard::default(),
            connector: Arc::new(Real),
            snapshot_gap: Duration::from_millis(50),
            writes_per_merge: 64,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct DesiredSweep {
    pub uid: String,
    pub generation: i64,
    /// The spec, or why the object cannot be read.
    pub spec: Result<Arc<SweepSpec>, String>,
    pub referenced: Arc<Referenced>,
    /// The value of the retry annotation. Each new value makes the Sweep's failed tasks run again.
    pub retry: Option<String>,
    /// What the Sweep is given beside its spec: scripts to watch, tasks to run again, and the only points to run.
    pub given: Arc<Inputs>,
    /// Whether the Sweep's jobs are to get all of its tasks now, since this process is about to end.
    pub detaching: bool,
    /// Whether the Sweep exists to check a pool.
    pub check: bool,
    /// Whether the Sweep is being deleted, so that its jobs are to be cancelled.
    pub deleting: bool,
    /// Whether the Sweep's results are removed when it is deleted.
    pub purge: bool,
    pub suspend: bool,
    /// Set if the Sweep calibrates a pool: how many extra bytes each submission stages.
    pub calibration: Option<u64>,
}

/// Returns the value of a Sweep's retry annotation, clipped to the length at which its status repeats it.
pub fn retry_request(sweep: &impl Resource) -> Option<String> {
    sweep.annotations().get(RETRY_ANNOTATION).map(|value| clip(value, 100))
}

/// The tasks that a Sweep's annotation chooses to run again. What cannot be read of it is ignored.
pub fn reopened_tasks(sweep: &impl Resource) -> Reopened {
    let chosen = sweep.annotations().get(RETRY_TASKS_ANNOTATION).into_iter().flat_map(|list| list.split(','));
    let parse = |(task, attempt): (&str, &str)| task.parse().ok().zip(attempt.parse().ok());
    chosen.filter_map(|entry| parse(entry.split_once(':')?)).collect()
}

#[derive(Clone, PartialEq)]
pub struct DesiredPool {
    /// The spec, or why the object cannot be read.
    pub spec: Result<Arc<BackendPoolSpec>, String>,
    pub deleting: bool,
    pub abandon: bool,
}

impl DesiredPool {
    pub fn new(object: &impl Resource, spec: Result<&BackendPoolSpec, String>) -> Self {
        Self {
            spec: spec.cloned().map(Arc::new),
            deleting: object.meta().deletion_timestamp.is_some(),
            abandon: object.annotations().get(ABANDON_ANNOTATION).is_some_and(|value| value == "true"),
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct DesiredSecret {
    pub data: Arc<SecretData>,
    /// Whether the Secret is being deleted, and so may be used only to finish work and to clean up.
    pub deleting: bool,
}

/// Everything in a namespace. Whatever is in flight and not listed here is cancelled.
#[derive(Clone, Default, PartialEq)]
pub struct Desired {
    /// Counts the changes. [`Handle::desire`] sets it.
    pub serial: u64,
    pub sweeps: BTreeMap<SweepName, DesiredSweep>,
    pub pools: BTreeMap<PoolName, DesiredPool>,
    pub secrets: BTreeMap<String, DesiredSecret>,
    /// The workers whose objects have been deleted.
    pub deleted_workers: BTreeSet<WorkerName>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SweepReport {
    /// Whether the report is about the desired spec, and the Sweep's stored outcomes have been read.
    pub current: bool,
    /// Why the spec is invalid.
    pub invalid: Option<String>,
    /// A message about something that the spec names and that does not exist.
    pub awaited: Option<String>,
    /// Why the store holds the Sweep up.
    pub store_trouble: Option<String>,
    pub warnings: Vec<String>,
    pub retry: Option<String>,
    /// If the Sweep has ended, the tasks that would run again with its pools' current setups.
    pub stale: Reruns,
    /// Whether the Sweep is being deleted, and nothing of it is left.
    pub released: bool,
    /// While the Sweep is detaching, whether a submission or a message has yet to reach its site.
    pub delivering: bool,
    pub view: SweepSummary,
}

impl SweepReport {
    /// What a user should know beyond the counts and the failures.
    pub fn notes(&self) -> Vec<String> {
        let ended = self.view.progress.is_finished();
        let stale = describe_reruns(&self.stale, "are stale, and run again when the Sweep is next edited or retried");
        let reruns = describe_reruns(&self.view.reruns, "will run again").filter(|_| !ended);
        let late = self.view.lateness.map(|lateness| lateness.to_string());
        late.into_iter().chain(stale).chain(reruns).chain(self.view.notes.iter().cloned()).collect()
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct PoolReport {
    pub kind: Option<String>,
    pub mode: PoolMode,
    pub view: PoolView,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Snapshot {
    /// The serial of the [`Desired`] that this snapshot reflects.
    pub serial: u64,
    /// Set if what is in flight could not be read from the store. The snapshot then holds only a report on each Sweep,
    /// which says why.
    pub store_unreadable: bool,
    pub sweeps: BTreeMap<SweepName, SweepReport>,
    pub pools: BTreeMap<PoolName, PoolReport>,
    /// Every site that is in use or not yet clean, with why it cannot be reached.
    pub sites: Vec<(SiteId, Option<Fault>)>,
    /// The names of the Secrets with which sites and clouds are reached.
    pub secrets: BTreeSet<String>,
}

/// Reports that a site or a cloud was given up.
pub struct Abandoned {
    pub pool: PoolName,
    /// Tells the user which files, jobs or VMs were left behind.
    pub message: String,
}

pub struct Handle {
    desired: watch::Sender<Option<Arc<Desired>>>,
    pub snapshots: watch::Receiver<Arc<Snapshot>>,
    pub abandoned: mpsc::UnboundedReceiver<Abandoned>,
    pub queries: QueryHandle,
}

/// Asks a loop what it knows beyond the store.
#[derive(Clone)]
pub struct QueryHandle(mpsc::Sender<Message>);

impl Handle {
    pub(super) fn new(
        desired: watch::Sender<Option<Arc<Desired>>>,
        snapshots: watch::Receiver<Arc<Snapshot>>,
        abandoned: mpsc::UnboundedReceiver<Abandoned>,
        messages: mpsc::Sender<Message>,
    ) -> Self {
        Self { desired, snapshots, abandoned, queries: QueryHandle(messages) }
    }

    /// Tells the loop what is desired. The serial is set here, and grows only if something has changed.
    pub fn desire(&self, mut desired: Desired) {
        self.desired.send_if_modified(|last| {
            desired.serial = last.as_ref().map_or(0, |last| last.serial);
            let changed = last.as_deref() != Some(&desired);
            if changed {
                *last = Some(Arc::new(Desired { serial: desired.serial + 1, ..desired }));
            }
            changed
        });
    }

    /// Returns the latest snapshot, if it reflects what was last desired.
    pub fn current(&mut self) -> Option<Arc<Snapshot>> {
        let snapshot = Arc::clone(&self.snapshots.borrow_and_update());
        self.desired.borrow().as_ref().is_some_and(|desired| desired.serial == snapshot.serial).then_some(snapshot)
    }
}

impl QueryHandle {
    /// Tells the Sweeps that use an upload that it has changed.
    pub async fn uploaded(&self, name: String) {
        let _ = self.0.send(Message::Uploaded(name)).await;
    }

    /// Tells a Sweep that one of its artifacts has been reported damaged.
    pub async fn damaged(&self, sweep: SweepName) {
        let _ = self.0.send(Message::Damaged(sweep)).await;
    }

    /// Returns the job manager of each site that is in use.
    pub async fn sites(&self) -> crate::logs::Sites {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Message::Sites(reply)).await;
        answer.await.unwrap_or_default()
    }

    /// Returns the spec of each Sweep that is desired, or `None` for one that cannot be read.
    pub async fn specs(&self) -> Option<BTreeMap<SweepName, Option<Arc<SweepSpec>>>> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Message::Desired(reply)).await.ok()?;
        let desired = answer.await.ok().filter(|desired| desired.serial > 0)?;
        Some(desired.sweeps.iter().map(|(name, sweep)| (name.clone(), sweep.spec.clone().ok())).collect())
    }

    /// Returns what the engine knows of a Sweep, or `None` if the namespace has no Sweep with this name and uid.
    pub async fn live(&self, sweep: &SweepName, uid: &str) -> Option<Live> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Message::Live { sweep: sweep.clone(), uid: uid.into(), reply }).await.ok()?;
        answer.await.ok()?
    }
}
