//! How the operator and `run` talk to a dispatch loop: they say all that is desired, and watch snapshots.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use kube::{Resource, ResourceExt};
use tokio::sync::{mpsc, oneshot, watch};

use super::connector::{Connector, Real};
use super::{LeaseGuard, Message, Referenced};
use crate::api::{ABANDON_ANNOTATION, BackendPoolSpec, RETRY_ANNOTATION, SweepSpec};
use crate::backend::Relay;
use crate::cloud::Allowed;
use crate::engine::{PoolMode, PoolView};
use crate::fault::Fault;
use crate::names::{PoolName, SiteId, SweepName, WorkerName};
use crate::reason::describe_reruns;
use crate::remote::{Frontends, SecretData};
use crate::results::Live;
use crate::reuse::Reruns;
use crate::status::SweepSummary;
use crate::store::Store;
use crate::text::clip;

/// What the loops of one process share.
#[derive(Clone)]
pub struct Context {
    pub store: Store,
    pub frontends: Arc<Frontends>,
    /// The way to pods, which only the operator has.
    pub relay: Option<Arc<Relay>>,
    /// How far pools may act as this process's own user.
    pub allowed: Allowed,
    /// For `run`: the one Sweep of the store that this process is in charge of.
    pub only: Option<SweepName>,
    pub lease_guard: LeaseGuard,
    pub connector: Arc<dyn Connector>,
    /// The shortest time between snapshots.
    pub snapshot_gap: Duration,
    /// After so many segments of a step, its small ones are merged.
    pub writes_per_merge: u32,
}

impl Context {
    /// In the real world, for as long as the process lives.
    pub fn new(store: Store, allowed: Allowed, only: Option<SweepName>) -> Self {
        let ((frontends, lease_guard), snapshot_gap) = (Default::default(), Duration::from_millis(50));
        Self {
            store,
            frontends,
            relay: None,
            allowed,
            only,
            lease_guard,
            connector: Arc::new(Real),
            snapshot_gap,
            writes_per_merge: 64,
        }
    }
}

#[derive(Clone, PartialEq)]
pub struct DesiredSweep {
    pub uid: String,
    pub generation: i64,
    /// Or why the object cannot be read.
    pub spec: Result<Arc<SweepSpec>, String>,
    pub referenced: Arc<Referenced>,
    /// Each new value reopens its failures.
    pub retry: Option<String>,
    /// It checks a pool.
    pub check: bool,
    /// Cancel its jobs and let it go.
    pub deleting: bool,
    /// Then remove its results.
    pub purge: bool,
    pub suspend: bool,
    /// It calibrates a pool, and each submission also stages so many bytes.
    pub calibration: Option<u64>,
}

/// As a status shows it again.
pub fn retry_request(sweep: &impl Resource) -> Option<String> {
    sweep.annotations().get(RETRY_ANNOTATION).map(|value| clip(value, 100))
}

#[derive(Clone, PartialEq)]
pub struct DesiredPool {
    /// Or why the object cannot be read.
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
    /// It may be used only to finish and clean up.
    pub deleting: bool,
}

/// Everything in a namespace. Whatever is in flight and not listed here is cancelled.
#[derive(Clone, Default, PartialEq)]
pub struct Desired {
    pub serial: u64,
    pub sweeps: BTreeMap<SweepName, DesiredSweep>,
    pub pools: BTreeMap<PoolName, DesiredPool>,
    pub secrets: BTreeMap<String, DesiredSecret>,
    /// The workers whose objects have been deleted.
    pub dismissed: BTreeSet<WorkerName>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct SweepReport {
    /// The report is of the spec that is desired, with its outcomes read.
    pub current: bool,
    pub invalid: Option<String>,
    /// What it names that is not there.
    pub awaited: Option<String>,
    /// Why the store holds the Sweep up.
    pub store_trouble: Option<String>,
    pub warnings: Vec<String>,
    pub retry: Option<String>,
    /// Of a Sweep that has ended, the tasks that would run again with the setups that its pools have now.
    pub stale: Reruns,
    /// It is being deleted, and nothing of it is left.
    pub released: bool,
    pub view: SweepSummary,
}

impl SweepReport {
    /// What a user should know beyond the counts and the failures.
    pub fn notes(&self) -> Vec<String> {
        let ended = self.view.progress.is_finished();
        let stale = describe_reruns(&self.stale, "are stale, and run again when the Sweep is next edited or retried");
        let reruns = describe_reruns(&self.view.reruns, "run again").filter(|_| !ended);
        stale.into_iter().chain(reruns).chain(self.view.notes.iter().cloned()).collect()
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
    /// Of the [`Desired`] that it answers.
    pub serial: u64,
    /// What is in flight could not be read from the store. It has nothing but a report on each Sweep, which says why.
    pub unread: bool,
    pub sweeps: BTreeMap<SweepName, SweepReport>,
    pub pools: BTreeMap<PoolName, PoolReport>,
    /// Every site that is in use or not yet clean, with why it cannot be reached.
    pub sites: Vec<(SiteId, Option<Fault>)>,
    /// The Secrets by which sites and clouds are reached.
    pub secrets: BTreeSet<String>,
}

/// A site was given up.
pub struct Abandoned {
    pub pool: PoolName,
    /// What stays there.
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

    /// Hands down what is desired. Its serial is set here, and moves only if something has changed.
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

    /// The latest snapshot, if it answers what was last desired.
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

    /// The way to each site that is in use.
    pub async fn sites(&self) -> crate::results::logs::Sites {
        let (reply, answer) = oneshot::channel();
        let _ = self.0.send(Message::Sites(reply)).await;
        answer.await.unwrap_or_default()
    }

    /// `None` unless the namespace has a Sweep with this name and uid.
    pub async fn live(&self, sweep: &SweepName, uid: &str) -> Option<Live> {
        let (reply, answer) = oneshot::channel();
        self.0.send(Message::Live { sweep: sweep.clone(), uid: uid.into(), reply }).await.ok()?;
        answer.await.ok()?
    }
}
