//! One Sweep through the operator's own dispatch loop, with no cluster.

use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::task::JoinHandle;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::Signals;
use super::manifest::Manifests;
use super::progress::Display;
use crate::api::{BackendPool, SweepSpec};
use crate::cloud::Allowed;
use crate::dispatch::{
    self, Context, Desired, DesiredPool, DesiredSecret, DesiredSweep, Handle, Referenced, Snapshot, SweepReport,
    SweepState, TaskSecrets,
};
use crate::fault::FaultKind;
use crate::names::SweepName;
use crate::reason::describe_reruns;
use crate::remote::raise_open_file_limit;
use crate::space::ConfigMaps;
use crate::status::SweepSummary;
use crate::store::{self, Lock, Store};

/// After Ctrl-C, running tasks get this long to end by themselves.
const GRACE: Duration = Duration::from_secs(3);
/// One failed call is no reason to leave VMs running.
const CLOUD_PATIENCE: Duration = Duration::from_secs(60);

/// Between looks at whether the store is still there.
const STORE_CHECK: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// Each submission also stages so many bytes.
    Calibration(u64),
    Check,
}

pub struct Session {
    name: SweepName,
    desired: Desired,
    dispatch: Handle,
    signals: Signals,
    pub display: Display,
    /// Some pool has been reached, so one that is unreachable is worth waiting for.
    reached: bool,
    dispatcher: JoinHandle<()>,
    sources: (ConfigMaps, TaskSecrets),
    purpose: Purpose,
    lock: Lock,
    store: Store,
    store_check: Interval,
    /// The store has been removed, and with it the results so far.
    store_gone: Option<store::Error>,
    /// What the Sweep's last report noted, which is told at the end since its counts grow.
    notes: Vec<String>,
}

impl Session {
    pub async fn start<S>(store: &Store, name: SweepName, manifests: &Manifests<S>) -> anyhow::Result<Self> {
        let Manifests { namespace, pools, secrets, .. } = manifests;
        let (lock, store) = (store.lock_sweep(namespace, &name).await?, store.claim().await?);
        let found = store.namespace(namespace).in_flight().await?;
        raise_open_file_limit();
        let operators = |site| found.sites.get(site).is_some_and(|site| site.owner.is_none());
        if found.intents.iter().any(|(intent, _)| *intent.step.sweep() == name && operators(&intent.site)) {
            bail!(
                "an operator has jobs of Sweep {name} in flight in this store; let it finish them, or give another --store"
            );
        }
        let context = Context::new(store.clone(), Allowed::ALL, Some(name.clone()));
        let (dispatch, dispatcher) = dispatch::start(context, namespace);
        let pool = |pool: &BackendPool| DesiredPool::new(pool, Ok(&pool.spec));
        let desired = Desired {
            pools: pools.iter().map(|(name, object)| (name.clone(), pool(object))).collect(),
            secrets: secrets
                .iter()
                .map(|(name, data)| (name.clone(), DesiredSecret { data: Arc::new(data.clone()), deleting: false }))
                .collect(),
            ..Desired::default()
        };
        let (signals, display, dispatcher) = (Signals::new()?, Display::new(), tokio::spawn(dispatcher));
        let (sources, purpose) = ((manifests.config_maps.clone(), manifests.task_secrets.clone()), Purpose::Run);
        let mut store_check = tokio::time::interval_at(Instant::now() + STORE_CHECK, STORE_CHECK);
        store_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            name,
            desired,
            dispatch,
            signals,
            display,
            reached: false,
            dispatcher,
            sources,
            purpose,
            lock,
            store,
            store_check,
            store_gone: None,
            notes: Vec::new(),
        })
    }

    /// The first call of each session creates the Sweep again: what succeeded is reused, and what failed gets
    /// another chance. Only the results of a run are kept.
    pub fn apply(&mut self, spec: SweepSpec, purpose: Purpose) {
        let earlier = self.desired.sweeps.remove(&self.name);
        let (uid, generation) = earlier
            .map_or_else(|| (format!("run-{:016x}", fastrand::u64(..)), 1), |wish| (wish.uid, wish.generation + 1));
        let wish = DesiredSweep {
            uid,
            generation,
            referenced: Arc::new(Referenced::new(&spec, &self.sources.0, &self.sources.1)),
            spec: Ok(Arc::new(spec)),
            retry: None,
            check: purpose == Purpose::Check,
            deleting: false,
            purge: purpose != Purpose::Run,
            suspend: false,
            calibration: if let Purpose::Calibration(padding_bytes) = purpose { Some(padding_bytes) } else { None },
        };
        self.purpose = purpose;
        self.desired.sweeps.insert(self.name.clone(), wish);
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.dispatch.snapshots.borrow())
    }

    /// Whether the Sweep is refused, as it may be for a table that one of its steps has written.
    pub fn is_invalid(&self) -> bool {
        self.snapshot().sweeps.get(&self.name).is_some_and(|report| report.invalid.is_some())
    }

    /// `interrupted` gives running tasks a moment first.
    pub async fn end(mut self, interrupted: bool) -> anyhow::Result<Display> {
        if interrupted && self.store_gone.is_none() {
            self.pause().await;
        }
        self.clean_up().await;
        drop(self.dispatch);
        let ended = self.dispatcher.await;
        self.lock.release().await;
        self.store_gone.map_or(Ok(()), Err)?;
        self.store.check_intact().await?;
        ended?;
        for note in self.notes {
            self.display.tell(format!("warning: {note}"));
        }
        Ok(self.display)
    }

    /// Waits until `done` says so, and returns `None` on a signal or at the deadline.
    async fn until<T>(
        &mut self,
        deadline: Option<Instant>,
        done: impl Fn(&Self, &Snapshot, &SweepReport) -> Option<T>,
    ) -> Option<T> {
        self.dispatch.desire(self.desired.clone());
        loop {
            if let Some(snapshot) = self.dispatch.current()
                && let Some(report) = snapshot.sweeps.get(&self.name).filter(|report| report.current)
            {
                self.narrate(&snapshot, report);
                if let Some(outcome) = done(self, &snapshot, report) {
                    return Some(outcome);
                }
            }
            tokio::select! {
                changed = self.dispatch.snapshots.changed() => changed.ok()?,
                () = self.signals.next() => return None,
                _ = self.store_check.tick(), if self.store_gone.is_none() => {
                    // A store that is slow must not keep Ctrl-C waiting.
                    let checked = tokio::time::timeout(STORE_CHECK, self.store.check_intact()).await;
                    self.store_gone = checked.ok().and_then(Result::err);
                    if self.store_gone.is_some() && self.desired.sweeps.values().all(|sweep| !sweep.deleting) {
                        return None;
                    }
                }
                taken = self.lock.lost() => {
                    self.display.tell(taken.to_string());
                    self.dispatcher.abort();
                    return None;
                }
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => return None,
            }
        }
    }

    fn narrate(&mut self, snapshot: &Snapshot, report: &SweepReport) {
        self.reached |= snapshot.pools.values().any(|pool| pool.view.connected);
        report.warnings.iter().for_each(|warning| self.display.tell(format!("warning: {warning}")));
        if report.view.tasks.reused > 0 && self.purpose == Purpose::Run {
            self.display.tell(format!("{} results were found in the store", report.view.tasks.reused));
        }
        if let Some(reruns) = describe_reruns(&report.view.reruns, "run again") {
            self.display.tell(reruns);
        }
        if !report.view.notes.is_empty() {
            self.notes.clone_from(&report.view.notes);
        }
        if self.purpose != Purpose::Check && self.desired.sweeps.values().all(|sweep| !sweep.deleting) {
            report.view.obstacles.iter().for_each(|obstacle| self.display.tell(obstacle.clone()));
            self.display.show(&report.view);
        }
    }

    /// The Sweep's last view, and why it did not succeed. `None` if it was interrupted.
    pub async fn work(&mut self) -> Option<(SweepSummary, Option<String>)> {
        self.until(None, |session, snapshot, report| {
            let outage = snapshot
                .pools
                .values()
                .filter_map(|pool| pool.view.fault.as_ref())
                .any(|fault| matches!(fault.kind, FaultKind::Unreachable | FaultKind::CloudFailed));
            let (view, idle) = (&report.view, report.view.shards.is_empty());
            // Jobs in flight are seen to their end, whatever else is wrong.
            let standing = if idle { SweepState::of(report) } else { SweepState::of_tasks(view) };
            let failure = match standing {
                _ if session.purpose == Purpose::Check && snapshot.pools.values().any(|pool| pool.view.connecting) => {
                    return None;
                }
                SweepState::WaitingForPool(why)
                    if !(outage && session.reached) && view.shards.len() == view.leftovers.len() =>
                {
                    Some(format!("no pool can run the Sweep: {why}"))
                }
                SweepState::WaitingForPool(_) | SweepState::Starting | SweepState::Running | SweepState::Suspended => {
                    return None;
                }
                _ => standing.trouble(),
            };
            Some((report.view.clone(), failure))
        })
        .await
    }

    async fn pause(&mut self) {
        self.display.tell("stopping; running tasks are cancelled in a moment".into());
        self.desired.sweeps.values_mut().for_each(|sweep| sweep.suspend = true);
        self.until(Some(Instant::now() + GRACE), |_, _, report| report.view.shards.is_empty().then_some(())).await;
    }

    /// Cancels what is in flight and leaves every site and cloud, except those that cannot be reached.
    async fn clean_up(&mut self) {
        self.desired.sweeps.values_mut().for_each(|sweep| sweep.deleting = true);
        self.desired.pools.values_mut().for_each(|pool| pool.deleting = true);
        let left = |_: &Self, snapshot: &Snapshot, report: &SweepReport| {
            (report.released || !report.view.leftovers.is_empty()).then_some(())?;
            let sites =
                snapshot.sites.iter().map(|(site, fault)| Some(format!("the directory {site} ({})", fault.as_ref()?)));
            let fleets = snapshot.pools.iter().filter_map(|(name, pool)| Some((name, pool.view.fleet.as_ref()?)));
            let vms = fleets.map(|(name, fleet)| {
                let fault = fleet.outage.as_ref().filter(|_| fleet.counts.total > 0)?;
                Some(format!("{} VMs of pool {name}, which may cost money ({fault})", fleet.counts.total))
            });
            sites.chain(vms).collect::<Option<Vec<_>>>()
        };
        let has_vms = |snapshot: &Snapshot| snapshot.pools.values().any(|pool| pool.view.fleet.is_some());
        let mut outcome = self.until(None, left).await;
        if outcome.is_some() && has_vms(&self.snapshot()) {
            self.display.tell("a cloud does not answer; trying for a minute to end its VMs".into());
            let deadline = Instant::now() + CLOUD_PATIENCE;
            let ended = self.until(Some(deadline), |_, snapshot, _| (!has_vms(snapshot)).then_some(())).await;
            if ended.is_some() || Instant::now() >= deadline {
                outcome = self.until(None, left).await;
            }
        }
        match outcome {
            Some(left) if left.is_empty() => {}
            Some(left) => self.display.tell(format!("warning: run again to clean up {}", left.join(" and "))),
            None => self.display.tell("warning: jobs, files and VMs may be left; run again to take them up".into()),
        }
    }
}
