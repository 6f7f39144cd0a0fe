//! Keeps the engine's pools and sites in step with the pools and Secrets that are desired.

use std::sync::Arc;

use super::{Context, DesiredPool, Dispatch, PoolReport};
use crate::api::BackendPoolSpec;
use crate::backend::{self, ConnectParams, JobManager, Settings};
use crate::engine::PoolMode;
use crate::fault::Fault;
use crate::names::{PoolName, SiteId, WorkerName};
use crate::record::Setup;
use crate::remote::{CallRate, SecretData};
use crate::store::{Account, Endpoint};

/// What is needed to make calls for a pool. The engine has the pool's limits and its mode.
#[derive(Default)]
pub struct PoolAccess {
    /// The last valid spec, by which the pool's jobs are submitted.
    pub spec: Arc<BackendPoolSpec>,
    /// The name of the pool's job manager. `None` until the pool has had a valid spec.
    kind: Option<String>,
    /// The template of the workers' endpoints, if each of the pool's workers is a site.
    pub worker_site: Option<Endpoint>,
    /// Keeps the calls to all of the pool's sites within its `callsPerMinute`.
    call_rate: Arc<CallRate>,
}

/// What is needed to make calls to a site. The engine has the state of its connection.
pub struct SiteAccess {
    pub endpoint: Endpoint,
    secret: Option<Arc<SecretData>>,
    pub manager: Result<Arc<dyn JobManager>, Fault>,
    /// Whether the endpoint is in the store, so that the site may hold something of ours.
    pub recorded: bool,
}

/// Returns the mode of a pool that is being abandoned or deleted, which does not depend on its spec.
fn leaving_mode(wanted: &DesiredPool) -> Option<PoolMode> {
    if wanted.abandon {
        Some(PoolMode::Abandon)
    } else if wanted.deleting {
        Some(PoolMode::Delete)
    } else {
        None
    }
}

impl Dispatch {
    /// Adds a site, or gives it a new manager if its address or credentials have changed.
    pub(super) fn set_site(&mut self, id: &SiteId, endpoint: Endpoint, recorded: bool) {
        let secret = endpoint.secret().and_then(|name| self.secret(name));
        let known = self.sites.get(id);
        if known.is_some_and(|site| site.endpoint == endpoint && site.secret == secret) {
            return;
        }
        let recorded = recorded || known.is_some_and(|site| site.recorded);
        let call_rate = Arc::clone(&self.pools.entry(endpoint.pool.clone()).or_default().call_rate);
        call_rate.belongs_to(&self.store.namespace, &endpoint.pool);
        let Context { frontends, relay, connector, .. } = &self.context;
        let manager = connector.manager(ConnectParams {
            site: id,
            endpoint: &endpoint,
            secret: secret.as_deref(),
            frontends,
            logins: &self.logins,
            call_rate,
            store: &self.store,
            relay: relay.as_ref(),
        });
        self.engine.set_site(id.clone(), endpoint.pool.clone());
        self.sites.insert(id.clone(), SiteAccess { endpoint, secret, manager, recorded });
    }

    pub(super) fn reconcile_pools(&mut self) {
        let desired = Arc::clone(&self.desired);
        for (name, wanted) in &desired.pools {
            self.reconcile_pool(name, wanted);
        }
        for name in self.pools.keys().filter(|name| !desired.pools.contains_key(name)) {
            self.engine.remove_pool(name);
        }
        self.pools.retain(|name, _| {
            desired.pools.contains_key(name) || self.sites.values().any(|site| site.endpoint.pool == *name)
        });
        let valid = self.pools.iter().filter(|(name, pool)| pool.kind.is_some() && desired.pools.contains_key(name));
        self.set_setups(valid.map(|(name, pool)| (name.clone(), Setup::of(&pool.spec))).collect());

        // A site or a cloud that its pool no longer names must still follow its Secret, until it has been left.
        let sites: Vec<_> = self.sites.iter().map(|(id, site)| (id.clone(), site.endpoint.clone())).collect();
        for (id, endpoint) in sites {
            self.set_site(&id, endpoint, false);
        }
        let clouds: Vec<_> = self.clouds.iter().map(|(id, cloud)| (id.clone(), cloud.account.clone())).collect();
        for (id, account) in clouds {
            self.set_cloud(&id, account);
        }
    }

    fn reconcile_pool(&mut self, name: &PoolName, wanted: &DesiredPool) {
        let checked = wanted.spec.clone().and_then(|spec| match backend::check(name, &spec, self.context.allowed) {
            Ok(settings) => Ok((spec, settings)),
            Err(invalid) => Err(invalid.to_string()),
        });
        match checked {
            Ok((spec, settings)) => self.apply_settings(name, wanted, spec, settings),
            Err(why) => {
                self.pools.entry(name.clone()).or_default();
                let mode = leaving_mode(wanted).unwrap_or(PoolMode::Hold(why));
                self.engine.set_pool_mode(name.clone(), mode, self.clock.now());
            }
        }
    }

    /// Returns the mode of a pool that has a valid spec and these sites.
    fn mode(&self, wanted: &DesiredPool, spec: &BackendPoolSpec, sites: Vec<SiteId>) -> PoolMode {
        // The user data is needed only for new workers, so its Secret may go while the pool stays.
        let user_data = spec.workers.as_ref().map(|workers| &*workers.user_data_secret_ref.name);
        let is_being_deleted = |name: &&str| self.desired.secrets.get(*name).is_some_and(|secret| secret.deleting);
        if let Some(mode) = leaving_mode(wanted) {
            mode
        } else if let Some(secret) =
            backend::secrets(spec).filter(|name| Some(*name) != user_data).find(is_being_deleted)
        {
            PoolMode::Drain(format!("Secret {secret:?} is being deleted"))
        } else if spec.suspend == Some(true) {
            PoolMode::Suspend(sites)
        } else {
            PoolMode::Serve(sites)
        }
    }

    fn apply_settings(
        &mut self,
        name: &PoolName,
        wanted: &DesiredPool,
        spec: Arc<BackendPoolSpec>,
        settings: Settings,
    ) {
        let Settings { endpoints, mut params, calls_per_minute } = settings;
        let owned = |endpoint| Endpoint { owner: self.context.only.clone(), ..endpoint };
        let mut endpoints: Vec<_> = endpoints.into_iter().map(owned).collect();
        let kind = endpoints.first().map(|endpoint| endpoint.manager.clone());
        let sites_are_workers = params.workers.is_some() && !params.capabilities.has_scheduler();
        let worker_site = if sites_are_workers { endpoints.pop() } else { None };
        let site = |endpoint: &Endpoint| endpoint.site(&self.context.store.installation, &self.store.namespace);
        let sites: Vec<_> = endpoints.iter().map(site).collect();
        params.mode = self.mode(wanted, &spec, sites.clone());

        // A pool that is being drained, deleted or abandoned gets no site or cloud that it does not have already.
        let takes_new = matches!(params.mode, PoolMode::Serve(_) | PoolMode::Suspend(_));
        if let Some(scaling) = &mut params.workers
            && let Some(workers) = &spec.workers
        {
            let account = Account { pool: name.clone(), spec: workers.clone(), owner: self.context.only.clone() };
            scaling.cloud = self.cloud_id(&account);
            if takes_new || self.clouds.contains_key(&scaling.cloud) {
                self.set_cloud(&scaling.cloud, account);
            }
        }
        let call_rate = Arc::clone(&self.pools.entry(name.clone()).or_default().call_rate);
        call_rate.set(calls_per_minute);
        self.pools.insert(name.clone(), PoolAccess { spec, kind, worker_site, call_rate });
        for (site, endpoint) in sites.iter().zip(endpoints) {
            if takes_new || self.sites.contains_key(site) {
                self.set_site(site, endpoint, false);
            }
        }
        self.engine.set_pool(name.clone(), params, self.clock.now());
        let user_data = self.user_data(name, &WorkerName::default(), None);
        let digest = user_data.map(|built| built.map(|bytes| blake3::hash(&bytes)));
        self.engine.set_user_data(name, digest);
    }

    pub(super) fn pool_report(&self, name: &PoolName) -> Option<PoolReport> {
        Some(PoolReport {
            kind: self.pools.get(name)?.kind.clone(),
            mode: self.engine.pool_params(name)?.mode.clone(),
            view: self.engine.pool_view(name, self.clock.now())?,
        })
    }
}
