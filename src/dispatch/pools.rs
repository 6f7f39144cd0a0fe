//! Keeps the engine's pools and sites in step with the pools and Secrets that are desired.

use std::sync::Arc;

use super::{Context, Dispatch, PoolReport, PoolWish};
use crate::api::BackendPoolSpec;
use crate::backend::{self, JobManager, Settings, Way};
use crate::engine::{Fault, PoolName, PoolParams, PoolStance, SiteId, WorkerName};
use crate::remote::{Pace, SecretData};
use crate::store::{Account, Endpoint};

#[derive(Default)]
pub struct Tracked {
    /// The last valid spec, by which its jobs are submitted.
    pub spec: Arc<BackendPoolSpec>,
    kind: Option<String>,
    pub params: PoolParams,
    /// The pattern of its workers' sites, if they are dialled.
    pub worker_site: Option<Endpoint>,
    pace: Arc<Pace>,
}

pub struct Site {
    pub endpoint: Endpoint,
    secret: Option<Arc<SecretData>>,
    pub manager: Result<Arc<dyn JobManager>, Fault>,
    /// It is in the store, and so may hold something of ours.
    pub recorded: bool,
}

impl Dispatch {
    /// Makes a site known, or gives it a new manager if the way to it has changed.
    pub(super) fn set_site(&mut self, id: &SiteId, endpoint: Endpoint, recorded: bool) {
        let secret = endpoint.secret().and_then(|name| self.secret(name));
        let known = self.sites.get(id);
        if known.is_some_and(|site| site.endpoint == endpoint && site.secret == secret) {
            return;
        }
        let recorded = recorded || known.is_some_and(|site| site.recorded);
        let pace = Arc::clone(&self.pools.entry(endpoint.pool.clone()).or_default().pace);
        pace.belongs_to(&self.store.shelf.namespace, &endpoint.pool);
        let (Context { frontends, relay, outside, .. }, shelf) = (&self.context, &self.store.shelf);
        let manager = outside.manager(Way {
            site: id,
            endpoint: &endpoint,
            secret: secret.as_deref(),
            frontends,
            pace,
            shelf,
            relay: relay.as_ref(),
        });
        self.engine.set_site(id.clone(), endpoint.pool.clone());
        self.sites.insert(id.clone(), Site { endpoint, secret, manager, recorded });
    }

    pub(super) fn steer_pools(&mut self) {
        let desired = Arc::clone(&self.desired);
        for (name, wish) in &desired.pools {
            self.steer_pool(name, wish);
        }
        self.pools
            .keys()
            .filter(|name| !desired.pools.contains_key(name))
            .for_each(|name| self.engine.remove_pool(name));
        self.pools.retain(|name, _| {
            desired.pools.contains_key(name) || self.sites.values().any(|site| site.endpoint.pool == *name)
        });
        let valid = self.pools.iter().filter(|(name, pool)| pool.kind.is_some() && desired.pools.contains_key(name));
        self.set_setups(valid.map(|(name, pool)| (name.clone(), pool.params.setup)).collect());
        // A site that its pool has left still follows its Secret.
        for (id, endpoint) in
            self.sites.iter().map(|(id, site)| (id.clone(), site.endpoint.clone())).collect::<Vec<_>>()
        {
            self.set_site(&id, endpoint, false);
        }
        for (id, account) in
            self.clouds.iter().map(|(id, cloud)| (id.clone(), cloud.account.clone())).collect::<Vec<_>>()
        {
            self.set_cloud(&id, account);
        }
    }

    fn steer_pool(&mut self, name: &PoolName, wish: &PoolWish) {
        let check = |spec: Arc<BackendPoolSpec>| {
            backend::check(name, &spec, self.context.allowed)
                .map(|settings| (spec, settings))
                .map_err(|invalid| invalid.to_string())
        };
        let stance = match wish.spec.clone().and_then(check) {
            Ok((spec, settings)) => self.apply_settings(name, wish, spec, settings),
            Err(why) => PoolStance::Hold(why),
        };
        let pool = self.pools.entry(name.clone()).or_default();
        pool.params.stance = match (wish.abandon, wish.deleting) {
            (true, _) => PoolStance::Abandon,
            (false, true) => PoolStance::Delete,
            (false, false) => stance,
        };
        let stored = self.models.remove(name);
        if let Some(stored) = stored.as_ref().filter(|_| pool.kind.is_none()) {
            // An invalid spec is no reason to forget what was learnt.
            pool.params.prior = stored.prior;
        }
        self.engine.set_pool(name.clone(), pool.params.clone(), stored, self.clock.now());
    }

    fn apply_settings(
        &mut self,
        name: &PoolName,
        wish: &PoolWish,
        spec: Arc<BackendPoolSpec>,
        settings: Settings,
    ) -> PoolStance {
        let owned = |endpoint| Endpoint { owner: self.context.only.clone(), ..endpoint };
        let mut endpoints: Vec<_> = settings.endpoints.into_iter().map(owned).collect();
        let kind = endpoints.first().map(|endpoint| endpoint.manager.clone());
        let worker_site = endpoints.pop_if(|_| spec.hosts.is_some() && spec.workers.is_some());
        let site = |endpoint: &Endpoint| endpoint.site(&self.context.store.installation, &self.store.shelf.namespace);
        let sites: Vec<_> = endpoints.iter().map(site).collect();
        let deleting = |secret: &&str| self.desired.secrets.get(*secret).is_some_and(|secret| secret.deleting);
        let user_data = spec.workers.as_ref().map(|workers| &*workers.user_data_secret_ref.name);
        let stance = match backend::secrets(&spec).filter(|name| Some(*name) != user_data).find(deleting) {
            Some(secret) => PoolStance::Drain(format!("Secret {secret:?} is being deleted")),
            None if spec.suspend == Some(true) => PoolStance::Suspend(sites.clone()),
            None => PoolStance::Serve(sites.clone()),
        };
        let (mut params, leaving) =
            (settings.params, wish.abandon || wish.deleting || matches!(stance, PoolStance::Drain(_)));
        if let Some((scaling, spec)) = params.workers.as_mut().zip(spec.workers.clone()) {
            let account = Account { pool: name.clone(), spec, owner: self.context.only.clone() };
            scaling.cloud = self.cloud_id(&account);
            if !leaving || self.clouds.contains_key(&scaling.cloud) {
                self.set_cloud(&scaling.cloud, account);
            }
        }
        let pool = self.pools.entry(name.clone()).or_default();
        pool.pace.set(settings.calls_per_minute);
        (pool.spec, pool.kind, pool.params, pool.worker_site) = (spec, kind, params, worker_site);
        for (site, endpoint) in sites.iter().zip(endpoints) {
            if !leaving || self.sites.contains_key(site) {
                self.set_site(site, endpoint, false);
            }
        }
        let user_data = self.user_data(name, &WorkerName::default());
        self.engine.set_user_data(name, user_data.map(|text| text.map(|text| blake3::hash(&text))));
        stance
    }

    pub(super) fn pool_report(&self, name: &PoolName) -> Option<PoolReport> {
        let pool = self.pools.get(name)?;
        Some(PoolReport {
            kind: pool.kind.clone(),
            stance: pool.params.stance.clone(),
            view: self.engine.pool_view(name, self.clock.now())?,
        })
    }
}
