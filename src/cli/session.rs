//! Runs one Sweep through the operator's own dispatch loop, with no cluster.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::bail;
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinHandle;
use tokio::time::{Instant, Interval, MissedTickBehavior};

use super::manifest::Manifests;
use super::progress::Display;
use super::terminal::UserTerminal;
use super::{BadInput, Signals};
use crate::api::{BackendPool, SweepSpec, TaskCounts};
use crate::backend::PREPARE_LOG;
use crate::cloud::Allowed;
use crate::dispatch::{
    self, Context, Desired, DesiredPool, DesiredSecret, DesiredSweep, Handle, Referenced, Snapshot, SweepReport,
    SweepState, TaskSecrets,
};
use crate::fault::FaultKind;
use crate::names::SweepName;
use crate::reason::describe_reruns;
use crate::remote::raise_open_file_limit;
use crate::space::{ConfigMaps, Inputs};
use crate::status::SweepSummary;
use crate::store::{self, Lock, Store};
use crate::text::counted;

/// After Ctrl-C, running tasks get this long to end by themselves.
const GRACE: Duration = Duration::from_secs(3);
/// How long clean-up keeps trying to terminate VMs, since one failed call is no reason to leave them running.
const CLOUD_TIMEOUT: Duration = Duration::from_secs(60);

/// The time between two checks that the store still exists.
const STORE_CHECK: Duration = Duration::from_secs(2);

/// While tasks are left that no job has, a detaching `run` ends once it has sent nothing for this long, or after that long.
const QUIET_BEFORE_DETACHING: Duration = Duration::from_secs(6);
const LONGEST_DETACHING: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    Run,
    /// A calibration, in which each submission also stages this many bytes of padding.
    Calibration(u64),
    Check,
}

pub struct Session {
    name: SweepName,
    desired: Desired,
    dispatch: Handle,
    signals: Signals,
    pub display: Display,
    terminal: Option<Arc<UserTerminal>>,
    /// Whether any pool has been reached. From then on, an unreachable pool is worth waiting for.
    reached: bool,
    dispatcher: JoinHandle<()>,
    config_maps: ConfigMaps,
    task_secrets: TaskSecrets,
    purpose: Purpose,
    lock: Lock,
    store: Store,
    store_check: Interval,
    /// The error that showed that the store has been removed, and with it the results so far.
    store_gone: Option<store::Error>,
    /// The notes of the Sweep's last report. They are printed only at the end, because their counts keep growing.
    notes: Vec<String>,
    /// Ctrl-\, which asks a `run` to detach.
    quit: Signal,
    detaching: Option<Detaching>,
    /// Is sent each summary of the Sweep.
    pub observer: Option<watch::Sender<SweepSummary>>,
}

/// How far a `run` is with giving its tasks to jobs before it ends.
struct Detaching {
    since: Instant,
    /// When something was last on its way to a site.
    last_delivery: Instant,
}

/// Describes each directory and each group of VMs that a fault keeps clean-up from removing. Returns `None` while
/// clean-up is still making progress.
fn left_behind(snapshot: &Snapshot, report: &SweepReport) -> Option<Vec<String>> {
    if !report.released && report.view.leftovers.is_empty() {
        return None;
    }
    let mut left = Vec::new();
    for (site, fault) in &snapshot.sites {
        let fault = fault.as_ref()?;
        left.push(format!("the directory {site} ({fault})"));
    }
    for (name, pool) in &snapshot.pools {
        let Some(fleet) = &pool.view.fleet else { continue };
        let fault = fleet.outage.as_ref().filter(|_| fleet.counts.total > 0)?;
        left.push(format!("{} VMs of pool {name}, which may cost money ({fault})", fleet.counts.total));
    }
    Some(left)
}

/// Whether a fault at a pool that has worked may pass by itself, or once the user has logged in again.
fn may_pass(fault: FaultKind) -> bool {
    use FaultKind::{CloudFailed, SchedulerFailed, SecondFactorNeeded, Unreachable};
    matches!(fault, Unreachable | SchedulerFailed | SecondFactorNeeded | CloudFailed)
}

pub fn refuse_to_detach_search(spec: &SweepSpec) -> Result<(), BadInput> {
    let why = "cannot detach, since nothing would choose the next trials of the search; use the operator, or tmux";
    if spec.search.is_some() { Err(BadInput(why.into())) } else { Ok(()) }
}

impl Session {
    pub async fn start<S>(store: &Store, name: SweepName, manifests: &Manifests<S>) -> anyhow::Result<Self> {
        let lock = store.lock_sweep(&manifests.namespace, &name).await?;
        Self::start_locked(store, lock, name, manifests).await
    }

    /// Starts a session for a Sweep whose lock has been taken.
    pub async fn start_locked<S>(
        store: &Store,
        lock: Lock,
        name: SweepName,
        manifests: &Manifests<S>,
    ) -> anyhow::Result<Self> {
        let Manifests { namespace, pools, secrets, .. } = manifests;
        let store = store.claim().await?;
        let found = store.namespace(namespace).in_flight().await?;
        raise_open_file_limit();
        let belongs_to_operator = |site| found.sites.get(site).is_some_and(|site| site.owner.is_none());
        if found.intents.iter().any(|(intent, _)| *intent.step.sweep() == name && belongs_to_operator(&intent.site)) {
            bail!(
                "an operator has jobs of Sweep {name} in flight in this store; let it finish them, or give another --store"
            );
        }
        let display = Display::new();
        let terminal = UserTerminal::open(display.bar()).map(Arc::new);
        let mut context = Context::new(store.clone(), Allowed::ALL, Some(name.clone()));
        context.terminal = terminal.clone().map(|terminal| terminal as _);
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
        let signals = Signals::new()?;
        let dispatcher = tokio::spawn(dispatcher);
        let mut store_check = tokio::time::interval_at(Instant::now() + STORE_CHECK, STORE_CHECK);
        store_check.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Ok(Self {
            name,
            desired,
            dispatch,
            signals,
            display,
            terminal,
            reached: false,
            dispatcher,
            config_maps: manifests.config_maps.clone(),
            task_secrets: manifests.task_secrets.clone(),
            purpose: Purpose::Run,
            lock,
            store,
            store_check,
            store_gone: None,
            notes: Vec::new(),
            quit: signal(SignalKind::quit())?,
            detaching: None,
            observer: None,
        })
    }

    /// Creates or edits the Sweep. A session's first call creates the Sweep anew, so stored successes are reused and
    /// failed tasks run again. Results stay in the store only if the purpose is [`Purpose::Run`].
    pub fn apply(&mut self, spec: SweepSpec, purpose: Purpose) {
        let (uid, generation) = match self.desired.sweeps.remove(&self.name) {
            Some(earlier) => (earlier.uid, earlier.generation + 1),
            None => (format!("run-{:016x}", fastrand::u64(..)), 1),
        };
        let sweep = DesiredSweep {
            uid,
            generation,
            referenced: Arc::new(Referenced::new(&spec, &self.config_maps, &self.task_secrets)),
            spec: Ok(Arc::new(spec)),
            retry: None,
            given: Arc::default(),
            detaching: false,
            check: purpose == Purpose::Check,
            deleting: false,
            purge: purpose != Purpose::Run,
            suspend: false,
            calibration: if let Purpose::Calibration(padding_bytes) = purpose { Some(padding_bytes) } else { None },
        };
        self.purpose = purpose;
        self.desired.sweeps.insert(self.name.clone(), sweep);
    }

    /// Gives the Sweep what its spec does not hold. With the `uid` of an earlier run, that run's failed tasks stay failed.
    pub fn give(&mut self, given: Inputs, uid: Option<String>) {
        if let Some(sweep) = self.desired.sweeps.get_mut(&self.name) {
            sweep.given = Arc::new(given);
            sweep.uid = uid.unwrap_or(sweep.uid.clone());
        }
    }

    /// Has [`Self::work`] give all tasks to jobs, and then return.
    pub fn start_detaching(&mut self) -> Result<(), BadInput> {
        self.desired
            .sweeps
            .values()
            .flat_map(|sweep| &sweep.spec)
            .try_for_each(|spec| refuse_to_detach_search(spec))?;
        if let Some((name, _)) =
            self.desired.pools.iter().find(|(_, it)| it.spec.as_ref().is_ok_and(|it| it.workers.is_some()))
        {
            return Err(BadInput(format!("cannot detach, since nothing would stop the VMs of pool {name}")));
        }
        for sweep in self.desired.sweeps.values_mut() {
            sweep.detaching = true;
        }
        self.detaching.get_or_insert(Detaching { since: Instant::now(), last_delivery: Instant::now() });
        Ok(())
    }

    fn may_detach(&self, report: &SweepReport) -> bool {
        let TaskCounts { pending, queued, running, .. } = report.view.tasks;
        self.detaching.as_ref().is_some_and(|Detaching { since, last_delivery }| {
            let has_waited = last_delivery.elapsed() > QUIET_BEFORE_DETACHING || since.elapsed() > LONGEST_DETACHING;
            !report.delivering && queued + running > 0 && (pending == 0 || has_waited)
        })
    }

    /// Ends the session, and leaves its jobs as they are.
    pub async fn detach(self) -> anyhow::Result<Display> {
        drop(self.dispatch);
        let ended = self.dispatcher.await;
        self.lock.release().await;
        ended?;
        Ok(self.display)
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn snapshot(&self) -> Arc<Snapshot> {
        Arc::clone(&self.dispatch.snapshots.borrow())
    }

    /// Whether the Sweep is invalid. A running Sweep can become invalid, if one of its steps writes a bad table.
    pub fn is_invalid(&self) -> bool {
        self.snapshot().sweeps.get(&self.name).is_some_and(|report| report.invalid.is_some())
    }

    /// Cleans up and ends the session. If it was `interrupted`, running tasks first get a moment to end by themselves.
    pub async fn end(mut self, interrupted: bool) -> anyhow::Result<Display> {
        if let Some(terminal) = &self.terminal {
            terminal.interrupt();
        }
        if interrupted && self.store_gone.is_none() {
            self.pause().await;
        }
        self.clean_up().await;
        drop(self.dispatch);
        let ended = self.dispatcher.await;
        self.lock.release().await;
        if let Some(error) = self.store_gone {
            return Err(error.into());
        }
        self.store.check_intact().await?;
        ended?;
        for note in self.notes {
            self.display.tell(format!("warning: {note}"));
        }
        Ok(self.display)
    }

    /// Applies the desired state, and waits until `done` returns a value. Returns `None` on a signal, at the deadline,
    /// or if the store or its lock is lost.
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
                self.show_progress(&snapshot, report);
                if let Some(outcome) = done(self, &snapshot, report) {
                    return Some(outcome);
                }
            }
            tokio::select! {
                changed = self.dispatch.snapshots.changed() => changed.ok()?,
                () = self.signals.next() => return None,
                _ = self.quit.recv() => {
                    let is_ending = self.desired.sweeps.values().any(|it| it.suspend || it.deleting);
                    if self.purpose != Purpose::Run || self.observer.is_some() || is_ending {
                        return None;
                    }
                    let said = self.start_detaching().map(|()| "detaching; the jobs are being given all tasks".into());
                    self.display.tell(said.unwrap_or_else(|why| why.0));
                    self.dispatch.desire(self.desired.clone());
                }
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

    fn show_progress(&mut self, snapshot: &Snapshot, report: &SweepReport) {
        self.reached |= snapshot.pools.values().any(|pool| pool.view.connected);
        if let Some(detaching) = self.detaching.as_mut().filter(|_| report.delivering) {
            detaching.last_delivery = Instant::now();
        }
        if let Some(observer) = &self.observer {
            observer.send_replace(report.view.clone());
        }
        if self.terminal.as_ref().is_some_and(|terminal| terminal.is_asking()) {
            return;
        }
        for warning in &report.warnings {
            self.display.tell(format!("warning: {warning}"));
        }
        if report.view.tasks.reused > 0 && self.purpose == Purpose::Run && !self.display.is_hidden() {
            let reused = report.view.tasks.reused;
            let verb = if reused == 1 { "was" } else { "were" };
            self.display.tell(format!("{} {verb} found in the store", counted(reused, "result")));
        }
        if let Some(reruns) = describe_reruns(&report.view.reruns, "will run again") {
            self.display.tell(reruns);
        }
        if !report.view.notes.is_empty() {
            self.notes.clone_from(&report.view.notes);
        }
        // What is wrong with a search can be mended while it runs.
        for note in report.view.search_notes.iter().filter(|_| !report.view.progress.is_finished()) {
            self.display.tell(format!("warning: {note}"));
        }
        if self.purpose != Purpose::Check && self.desired.sweeps.values().all(|sweep| !sweep.deleting) {
            for obstacle in &report.view.obstacles {
                self.display.tell(obstacle.clone());
            }
            for (name, pool) in snapshot.pools.iter().filter(|(_, pool)| pool.view.is_at_job_limit) {
                self.display.tell(format!("pool {name}: {}", pool.view.wait_reason.as_deref().unwrap_or_default()));
            }
            self.display.show(&report.view);
        }
    }

    /// Runs the Sweep until it ends or can go no further. Returns its last summary and, unless it succeeded, the
    /// reason. Returns `None` if the run was interrupted. A Sweep that is detaching has neither ended nor failed.
    pub async fn work(&mut self) -> Option<(SweepSummary, Option<String>)> {
        self.until(None, |session, snapshot, report| {
            let mut faults = snapshot.pools.values().filter_map(|pool| pool.view.fault.as_ref());
            let outage = faults.any(|fault| may_pass(fault.kind));
            let view = &report.view;
            let idle = view.shards.is_empty();
            // The session waits for jobs in flight to end, whatever else is wrong.
            let state = if idle { SweepState::of(report) } else { SweepState::of_tasks(view) };
            let failure = match state {
                _ if session.purpose == Purpose::Check && snapshot.pools.values().any(|pool| pool.view.connecting) => {
                    return None;
                }
                SweepState::Running if session.may_detach(report) => None,
                SweepState::WaitingForPool(why)
                    if !(outage && session.reached) && view.shards.len() == view.leftovers.len() =>
                {
                    // The end of that log is long, and has just been shown.
                    let shows_log = session.purpose == Purpose::Run && why.contains(PREPARE_LOG);
                    let why = if shows_log { "its prepare script has failed" } else { why };
                    let what = if view.tasks.succeeded > 0 { "the rest of the Sweep" } else { "the Sweep" };
                    Some(format!("no pool can run {what}: {why}"))
                }
                SweepState::WaitingForPool(_) | SweepState::Starting | SweepState::Running | SweepState::Suspended => {
                    return None;
                }
                _ => state.trouble(),
            };
            Some((report.view.clone(), failure))
        })
        .await
    }

    /// Keeps the connections to the pools until the session is interrupted.
    pub async fn idle<T>(&mut self) -> Option<T> {
        self.until(None, |_, _, _| None).await
    }

    async fn pause(&mut self) {
        let snapshot = self.snapshot();
        let view = snapshot.sweeps.get(&self.name).map(|report| report.view.clone()).unwrap_or_default();
        let TaskCounts { running, queued, .. } = view.tasks;
        let pools: BTreeSet<_> = view.shards.iter().map(|(_, shard, _)| &*shard.pool).collect();
        let mut line = format!("stopping; this cancels {} and {queued} queued", counted(running, "running task"));
        if !pools.is_empty() {
            line += &format!(", with their jobs on {}", Vec::from_iter(pools).join(", "));
        }
        if self.purpose == Purpose::Run {
            line += &format!("; the store keeps {}", counted(view.tasks.with_result(), "result"));
        }
        if self.purpose == Purpose::Run && self.observer.is_none() {
            line += " (to leave jobs running, press Ctrl-\\ in place of Ctrl-C)";
        }
        if running + queued > 0 || !self.display.is_hidden() {
            self.display.tell(line);
        }
        for sweep in self.desired.sweeps.values_mut() {
            sweep.suspend = true;
        }
        self.until(Some(Instant::now() + GRACE), |_, _, report| report.view.shards.is_empty().then_some(())).await;
    }

    /// Cancels what is in flight and leaves every site and cloud, except those that cannot be reached.
    async fn clean_up(&mut self) {
        for sweep in self.desired.sweeps.values_mut() {
            sweep.deleting = true;
        }
        for pool in self.desired.pools.values_mut() {
            pool.deleting = true;
        }
        let left = |_: &Self, snapshot: &Snapshot, report: &SweepReport| left_behind(snapshot, report);
        let has_vms = |snapshot: &Snapshot| snapshot.pools.values().any(|pool| pool.view.fleet.is_some());
        let mut outcome = self.until(None, left).await;
        if outcome.is_some() && has_vms(&self.snapshot()) {
            self.display.tell("a cloud does not answer; trying for a minute to terminate its VMs".into());
            let deadline = Instant::now() + CLOUD_TIMEOUT;
            let ended = self.until(Some(deadline), |_, snapshot, _| (!has_vms(snapshot)).then_some(())).await;
            if ended.is_some() || Instant::now() >= deadline {
                outcome = self.until(None, left).await;
            }
        }
        match outcome {
            Some(left) if left.is_empty() => {}
            Some(left) => self.display.tell(format!("warning: run again to clean up {}", left.join(" and "))),
            None => {
                self.display.tell("warning: jobs, files and VMs may be left; run again to resume or remove them".into())
            }
        }
    }
}
