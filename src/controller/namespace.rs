//! Reconciles one namespace in passes. Each pass gives the objects to the dispatch loop, and writes its reports as
//! statuses.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::core::DeserializeGuard;
use kube::{Resource, ResourceExt};
use tokio::sync::Notify;
use tokio::time::Instant;

use super::cache::{Cache, Cluster};
use super::desired::{desired_pool, desired_sweep};
use super::mirror::{Mirror, Wanted, owner};
use super::secrets::Secrets;
use super::sources::Sources;
use super::tenancy::{Tenancy, uid_of};
use super::writer::{Notice, STATUS_GAP, Writer, Written, is_deleted, progress_gap};
use super::{Operator, conditions, pool_status, sweep_status};
use crate::api::Kind;
use crate::api::{BackendPool, BackendPoolStatus, Shard, Sweep, SweepStatus, Worker, WorkerSpec};
use crate::backend;
use crate::dispatch::{Abandoned, Desired, Handle, Snapshot, SweepReport};
use crate::metrics::Figures;

/// The pause after each pass, so that a burst of changes is handled in one.
const PASS_GAP: Duration = Duration::from_millis(50);

type Objects<K> = BTreeMap<String, Arc<DeserializeGuard<K>>>;

pub struct Namespace {
    cluster: Arc<Cluster>,
    operator: Arc<Operator>,
    writer: Writer,
    /// The uids of the Sweeps and pools that are known to be in the namespace that the dispatch loop works for.
    admitted: HashSet<String>,
    /// What is added to the notes of each Sweep.
    note: Option<String>,
    secrets: Secrets,
    sources: Sources,
    shards: Mirror<Shard>,
    workers: Mirror<Worker>,
    sweep_statuses: Written<SweepStatus>,
    pool_statuses: Written<BackendPoolStatus>,
}

fn wanted_shards<'a>(sweeps: &Objects<Sweep>, snapshot: &'a Snapshot) -> BTreeMap<&'a str, Wanted<'a, Shard>> {
    let shards = snapshot.sweeps.values().flat_map(|report| &report.view.shards);
    let owner = |name| owner(&**sweeps.get(name)?);
    shards
        .map(|(name, spec, status)| (&**name, Wanted { owner: owner(&spec.sweep), spec: spec.clone(), status }))
        .collect()
}

fn wanted_workers<'a>(pools: &Objects<BackendPool>, snapshot: &'a Snapshot) -> BTreeMap<&'a str, Wanted<'a, Worker>> {
    let mut wanted = BTreeMap::new();
    for (pool, report) in &snapshot.pools {
        for (name, status) in report.view.fleet.iter().flat_map(|fleet| &fleet.workers) {
            let owner = pools.get(&**pool).and_then(|pool| owner(&**pool));
            let spec = WorkerSpec { pool: pool.to_string() };
            wanted.insert(&**name, Wanted { owner, spec, status });
        }
    }
    wanted
}

async fn set_finalizer<K: Kind>(writer: &mut Writer, cache: &Cache<K>, object: &K, present: bool) {
    if let Some(changed) = writer.set_finalizer(object, present).await {
        cache.record_own_write(object, changed);
    }
}

impl Namespace {
    pub fn new(name: &str, operator: Arc<Operator>, cluster: Arc<Cluster>) -> Self {
        Self {
            cluster,
            writer: Writer::new(&operator.client, name),
            operator,
            admitted: HashSet::new(),
            note: None,
            secrets: Secrets::default(),
            sources: Sources::default(),
            shards: Mirror::new(),
            workers: Mirror::new(),
            sweep_statuses: Written::default(),
            pool_statuses: Written::default(),
        }
    }

    /// Returns when another namespace has taken the name, or the dispatch loop has ended.
    pub async fn run(mut self, tenancy: Tenancy, mut dispatch: Handle, wake: Arc<Notify>) {
        self.note = tenancy.note;
        loop {
            let sweeps = self.cluster.sweeps.list(&self.writer.namespace);
            let pools = self.cluster.pools.list(&self.writer.namespace);
            let uids = sweeps.values().filter_map(|it| it.uid()).chain(pools.values().filter_map(|it| it.uid()));
            match self.are_in(uids.collect(), tenancy.uid.as_deref()).await {
                Some(true) => self.pass(&mut dispatch, sweeps, pools).await,
                Some(false) => return,
                None => {}
            }
            tokio::select! {
                () = self.await_change(&wake) => {}
                changed = async { tokio::time::sleep(PASS_GAP).await; dispatch.snapshots.changed().await } => {
                    if changed.is_err() {
                        return;
                    }
                }
            }
        }
    }

    /// Ends a pass, and waits until another is needed.
    pub async fn await_change(&mut self, wake: &Notify) {
        let next_pass = self.writer.next_pass.take();
        self.writer.passes.end(self.figures());
        tokio::time::sleep(PASS_GAP).await;
        tokio::select! {
            () = wake.notified() => {}
            () = tokio::time::sleep_until(next_pass.unwrap_or_else(Instant::now)), if next_pass.is_some() => {}
        }
    }

    /// Whether these objects are in the namespace with this uid, or `None` if that cannot be told now. The namespace is
    /// read after a new object has been seen, which therefore cannot be in a later namespace of the same name.
    async fn are_in(&mut self, objects: HashSet<String>, namespace: Option<&str>) -> Option<bool> {
        if !objects.is_subset(&self.admitted) {
            let name = self.writer.namespace.clone();
            let current =
                self.writer.attempt("read the Namespace", &name, uid_of(&self.operator.client, &name)).await??;
            if Some(&*current) != namespace {
                return Some(false);
            }
        }
        self.admitted = objects;
        Some(true)
    }

    /// Says on each object why the namespace is not served. With `is_unused`, nothing of it can be in flight, and so
    /// whatever has been deleted is let go.
    pub async fn refuse(&mut self, why: &str, is_unused: bool) {
        let (cluster, name) = (Arc::clone(&self.cluster), self.writer.namespace.clone());
        let (sweeps, pools) = (cluster.sweeps.list(&name), cluster.pools.list(&name));
        let report = SweepReport {
            current: true,
            store_trouble: Some(why.into()),
            released: is_unused,
            ..SweepReport::default()
        };
        let reports = sweeps.keys().map(|name| (name.into(), report.clone())).collect();
        let snapshot = Snapshot { store_unreadable: !is_unused, sweeps: reports, ..Snapshot::default() };
        self.publish_sweeps(&sweeps, &pools, &snapshot).await;
        for pool in pools.values().map(|pool| &**pool) {
            let old = self.pool_status(pool).cloned().unwrap_or_default();
            let status = pool_status::refused(why, &old, pool.meta().generation, &conditions::now());
            if is_unused && is_deleted(pool) {
                set_finalizer(&mut self.writer, &cluster.pools, pool, false).await;
            } else if status != old {
                self.writer.write_status(&mut self.pool_statuses, pool, status).await;
            }
        }
        if is_unused {
            let secrets = cluster.secrets.list(&name);
            self.secrets.release(&mut self.writer, &secrets, &BTreeSet::new(), &BTreeSet::new()).await;
        }
    }

    /// The numbers for the namespace's metrics, or `None` if it has none of our objects.
    fn figures(&self) -> Option<Figures> {
        let name = &self.writer.namespace;
        let sweeps = self.cluster.sweeps.list(name);
        let pools = self.cluster.pools.list(name);
        let sweeps = sweeps.values().map(|sweep| self.sweep_status(sweep)).collect();
        let pools = pools.iter().map(|(name, pool)| (&**name, self.pool_status(pool)));
        self.cluster.has_our_objects(name).then(|| Figures::new(sweeps, pools, &sweep_status::UNREADY_REASONS))
    }

    fn sweep_status<'a>(&'a self, sweep: &'a DeserializeGuard<Sweep>) -> Option<&'a SweepStatus> {
        self.sweep_statuses.last(sweep).or_else(|| sweep.0.as_ref().ok()?.status.as_ref())
    }

    fn pool_status<'a>(&'a self, pool: &'a DeserializeGuard<BackendPool>) -> Option<&'a BackendPoolStatus> {
        self.pool_statuses.last(pool).or_else(|| pool.0.as_ref().ok()?.status.as_ref())
    }

    async fn pass(&mut self, dispatch: &mut Handle, sweeps: Objects<Sweep>, pools: Objects<BackendPool>) {
        let cluster = Arc::clone(&self.cluster);
        let name = self.writer.namespace.clone();
        let secrets = cluster.secrets.list(&name);

        // 1. Finalizers go on before anything is done at a site.
        for sweep in sweeps.values() {
            set_finalizer(&mut self.writer, &cluster.sweeps, sweep, true).await;
        }
        for pool in pools.values() {
            set_finalizer(&mut self.writer, &cluster.pools, pool, true).await;
        }

        // 2. The dispatch loop is told all that is desired. Nothing is published until its snapshot reflects that.
        let specs: Vec<_> = sweeps.values().filter_map(|sweep| Some(&sweep.0.as_ref().ok()?.spec)).collect();
        if !self.sources.refresh(&mut self.writer, &cluster, &specs).await {
            return;
        }
        let specs = pools.values().filter_map(|pool| Some(&pool.0.as_ref().ok()?.spec));
        let named_secrets: BTreeSet<_> = specs.flat_map(backend::secrets).collect();
        let workers = cluster.workers.list(&name);
        dispatch.desire(Desired {
            serial: 0,
            sweeps: sweeps.iter().map(|(name, sweep)| (name.into(), desired_sweep(sweep, &mut self.sources))).collect(),
            pools: pools.iter().map(|(name, pool)| (name.into(), desired_pool(pool))).collect(),
            secrets: self.secrets.read(&mut self.writer, &secrets, &named_secrets).await,
            deleted_workers: workers
                .iter()
                .filter(|(_, worker)| is_deleted(&***worker))
                .map(|(name, _)| name.into())
                .collect(),
        });
        let Some(snapshot) = dispatch.current() else { return };

        if snapshot.store_unreadable {
            return self.publish_sweeps(&sweeps, &pools, &snapshot).await;
        }

        // 3. Sweeps' statuses come last, so that everything else is up to date once a Sweep is shown to have ended.
        while let Ok(Abandoned { pool, message }) = dispatch.abandoned.try_recv() {
            if let Some(pool) = pools.get(&*pool) {
                let notice = Notice { warning: true, reason: "Abandoned".into(), note: message };
                self.writer.publish_event(&**pool, notice).await;
            }
        }
        self.shards.update(&mut self.writer, cluster.shards.list(&name), wanted_shards(&sweeps, &snapshot)).await;
        self.workers.update(&mut self.writer, workers, wanted_workers(&pools, &snapshot)).await;
        self.publish_pools(&pools, &snapshot, false).await;
        self.publish_sweeps(&sweeps, &pools, &snapshot).await;
        self.secrets.release(&mut self.writer, &secrets, &named_secrets, &snapshot.secrets).await;
    }

    /// With `at_once`, a changed status is written however recent the last write was.
    async fn publish_pools(&mut self, pools: &Objects<BackendPool>, snapshot: &Snapshot, at_once: bool) {
        let contact = self.operator.contact();
        for (name, pool) in pools {
            let pool = &**pool;
            let Some(report) = snapshot.pools.get(&name.into()) else { continue };
            let is_cleaned_up = report.view.sites.is_empty() && report.view.fleet.is_none();
            if is_deleted(pool) && is_cleaned_up && !self.workers.has_object_owned_by(name) {
                set_finalizer(&mut self.writer, &self.cluster.pools, pool, false).await;
                continue;
            }
            let old = self.pool_status(pool).cloned().unwrap_or_default();
            let status = pool_status::status(report, &old, pool.meta().generation, &contact, &conditions::now());
            let Some(status) = status.filter(|status| *status != old) else { continue };
            if !at_once && !self.writer.may_write(&self.pool_statuses, pool, STATUS_GAP) {
                continue;
            }
            for notice in pool_status::notices(&old, &status) {
                self.writer.publish_event(pool, notice).await;
            }
            self.writer.write_status(&mut self.pool_statuses, pool, status).await;
        }
        self.pool_statuses.keep_only(pools.values().map(|pool| &**pool));
    }

    async fn publish_sweeps(&mut self, sweeps: &Objects<Sweep>, pools: &Objects<BackendPool>, snapshot: &Snapshot) {
        let contact = self.operator.contact();
        let gap = progress_gap(snapshot.sweeps.values().filter(|report| !report.view.shards.is_empty()).count());
        for (name, sweep) in sweeps {
            let sweep = &**sweep;
            let Some(report) = snapshot.sweeps.get(&name.into()) else { continue };
            if is_deleted(sweep) && report.released && !self.shards.has_object_owned_by(name) {
                set_finalizer(&mut self.writer, &self.cluster.sweeps, sweep, false).await;
                continue;
            }
            let old = self.sweep_status(sweep).cloned().unwrap_or_default();
            let inputs = sweep_status::StatusInputs {
                report,
                old: &old,
                generation: sweep.meta().generation,
                deleting: is_deleted(sweep),
                store_unreadable: snapshot.store_unreadable,
                contact: &contact,
                note: self.note.as_deref(),
            };
            let Some(status) = inputs.status(&conditions::now()).filter(|status| *status != old) else { continue };
            if !self.writer.may_write(&self.sweep_statuses, sweep, inputs.gap(&status, gap)) {
                continue;
            }
            for notice in inputs.notices(&status) {
                self.writer.publish_event(sweep, notice).await;
            }
            if status.completion_time.is_some() {
                self.publish_pools(pools, snapshot, true).await;
            }
            self.writer.write_status(&mut self.sweep_statuses, sweep, status).await;
        }
        self.sweep_statuses.keep_only(sweeps.values().map(|sweep| &**sweep));
    }
}
