//! Keeps the engine's clouds in step with the pools and Secrets that are desired, and carries out its calls to them.

use std::sync::Arc;

use super::{Abandoned, Dispatch, Message};
use crate::api::Ssh;
use crate::cloud::{self, HostKey, Owner, Provider, Watchdog};
use crate::engine::{Event, FleetCall, FleetEvent, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{CloudId, PoolName, WorkerName};
use crate::remote::{Credentials, SecretData};
use crate::store::{Account, Endpoint};
use crate::time::Span;

/// A longer owner is cut to this length and given a hash, because a tag's value has at most 255 characters.
const MAX_OWNER_CHARS: usize = 200;

/// What is needed to make calls to a cloud. The engine tracks the cloud's VMs.
pub struct CloudAccess {
    pub account: Account,
    secret: Option<Arc<SecretData>>,
    provider: Result<Arc<dyn Provider>, Fault>,
    /// Whether the store has this version of the account.
    recorded: bool,
}

impl CloudAccess {
    pub fn secret(&self) -> Option<&str> {
        cloud::kind(&self.account.spec).ok()?.secret(&self.account.spec)
    }
}

impl Dispatch {
    pub(super) fn secret(&self, name: &str) -> Option<Arc<SecretData>> {
        self.desired.secrets.get(name).map(|secret| Arc::clone(&secret.data))
    }

    fn owner(&self, Account { pool, owner, .. }: &Account) -> Owner {
        let run = owner.as_ref().map(|sweep| format!("/{sweep}")).unwrap_or_default();
        let mut pool = format!("{}/{pool}{run}", self.store.namespace);
        if pool.len() > MAX_OWNER_CHARS {
            pool = format!("{pool:.MAX_OWNER_CHARS$}-{:.32}", blake3::hash(pool.as_bytes()).to_hex().as_str());
        }
        Owner { installation: self.context.store.installation.to_string(), pool }
    }

    /// A cloud's ID depends on which VMs are listed there, and not on how the cloud is reached. With a new Secret or a
    /// new image it is the same cloud.
    pub(super) fn cloud_id(&self, account: &Account) -> CloudId {
        let location = cloud::kind(&account.spec).map(|kind| kind.location(&account.spec)).unwrap_or_default();
        let digest = blake3::hash([self.owner(account).pool, location].join("\0").as_bytes());
        format!("{:.30}-{:.12}", &*account.pool, digest.to_hex().as_str()).into()
    }

    /// Adds a cloud, or gives it a new provider if its account or its Secret has changed.
    pub(super) fn set_cloud(&mut self, id: &CloudId, account: Account) {
        let kind = cloud::kind(&account.spec).ok();
        let secret = kind.and_then(|kind| self.secret(kind.secret(&account.spec)?));
        if self.clouds.get(id).is_some_and(|known| known.account == account && known.secret == secret) {
            return;
        }
        let provider = self.context.connector.provider(&account.spec, self.owner(&account), secret.as_deref());
        self.engine.set_cloud(
            id.clone(),
            account.pool.clone(),
            Span::from_secs(kind.map_or(0.0, |kind| kind.listing_lag())),
        );
        self.clouds.insert(id.clone(), CloudAccess { account, secret, provider, recorded: false });
    }

    fn provider(&self, cloud: &CloudId) -> Result<Arc<dyn Provider>, Fault> {
        let lost = format!("the store has lost the address of cloud {cloud}; restore it, or abandon the pool");
        self.clouds.get(cloud).ok_or(Fault::new(FaultKind::CloudFailed, lost))?.provider.clone()
    }

    /// Returns the template of a worker's endpoint and the worker's host key, if the pool's workers are reached over
    /// ssh.
    fn ssh_access(&self, pool: &PoolName, worker: &WorkerName) -> Result<Option<(&Endpoint, HostKey)>, Fault> {
        let Some(template) = self.pools.get(pool).and_then(|pool| pool.worker_site.as_ref()) else { return Ok(None) };
        let Some(secret) = template.secret() else { return Ok(None) };
        let login = Credentials::key(secret, self.secret(secret).as_deref())?;
        HostKey::new(&login, worker).map(|key| Some((template, key)))
    }

    /// Builds the user data of a new worker, or returns `None` if the pool has no workers. With a placeholder for
    /// `worker`, the result shows whether anything would keep a worker from starting.
    pub(super) fn user_data(
        &self,
        pool: &PoolName,
        worker: &WorkerName,
        life: Option<Span>,
    ) -> Option<Result<Vec<u8>, Fault>> {
        let spec = &self.pools.get(pool)?.spec;
        let name = &spec.workers.as_ref()?.user_data_secret_ref.name;
        let watchdog =
            Watchdog::new(self.engine.pool_params(pool)?.workers.as_ref()?, spec.runner_path.as_deref(), life);
        let secret = self.secret(name);
        let host_key = match self.ssh_access(pool, worker) {
            Ok(access) => access.map(|(_, key)| key),
            Err(fault) => return Some(Err(fault)),
        };
        let filled = cloud::user_data((name, secret.as_deref()), worker, host_key.as_ref(), watchdog.seconds);
        Some(filled.map(|user_data| watchdog.added_to(&user_data)))
    }

    fn spawn_fleet_call(&mut self, pool: PoolName, call: impl Future<Output = FleetEvent> + Send + 'static) {
        self.spawn(async { Message::Engine(Event::Fleet { pool, event: call.await }) });
    }

    pub(super) fn call_cloud(&mut self, pool: PoolName, call: FleetCall) {
        let store = self.store.clone();
        match call {
            FleetCall::Save(record) => {
                let name = Account::fleet_name(&pool, self.context.only.as_ref());
                self.spawn_fleet_call(pool, async move {
                    store.retry_until_ok(|| store.put_fleet(&name, &record)).await;
                    FleetEvent::Saved
                });
            }
            FleetCall::Launch { cloud, worker, life } => {
                let no_workers = || Err(Fault::new(FaultKind::LaunchRefused, "the pool has no workers any more"));
                let provider = self.provider(&cloud);
                let user_data = self.user_data(&pool, &worker, life).unwrap_or_else(no_workers);
                self.spawn_fleet_call(pool, async move {
                    let launch = match (provider, user_data) {
                        (Ok(provider), Ok(user_data)) => provider.launch(&worker, &user_data).await,
                        (Err(fault), _) | (_, Err(fault)) => Launch::Refused(fault),
                    };
                    tracing::debug!(namespace = %store.namespace, %worker, ?launch);
                    FleetEvent::Launched { worker, launch }
                });
            }
            FleetCall::List { cloud, asked } => {
                let provider = self.provider(&cloud);
                let unrecorded =
                    self.clouds.get(&cloud).filter(|known| !known.recorded).map(|known| known.account.clone());
                self.spawn_fleet_call(pool, async move {
                    let instances = async { provider?.list().await }.await;
                    if let Some(account) = unrecorded
                        && instances.is_ok()
                    {
                        store.retry_until_ok(|| store.put_cloud(&cloud, &account)).await;
                        store.send(Message::CloudRecorded(cloud.clone(), account.into())).await;
                    }
                    FleetEvent::Listed { cloud, asked, instances }
                });
            }
            FleetCall::Terminate { cloud, ids } => {
                let provider = self.provider(&cloud);
                self.spawn_fleet_call(pool, async move {
                    let result = async { provider?.terminate(&ids).await }.await;
                    tracing::debug!(namespace = %store.namespace, ?ids, ?result, "terminating");
                    FleetEvent::Terminated { cloud, ids, result }
                });
            }
            FleetCall::Attach { worker, address } => {
                if let Ok(Some((template, key))) = self.ssh_access(&pool, &worker) {
                    let ssh = template.ssh.clone().map(|ssh| Ssh { host: Some(address), ..ssh });
                    let endpoint = Endpoint { ssh, host_key: Some(key.public), ..template.clone() };
                    self.set_site(&worker.as_site(), endpoint, false);
                }
            }
            FleetCall::Count { site, workers } => {
                let manager = self.manager(&site);
                self.spawn_fleet_call(pool, async move {
                    let joined = async { manager?.census(&workers).await }.await;
                    FleetEvent::Counted { site, joined }
                });
            }
            FleetCall::Leave { cloud, abandoned } => {
                if !abandoned.is_empty() {
                    let message = format!("these VMs may still be running, and cost money: {}", abandoned.join(", "));
                    tracing::warn!(namespace = %store.namespace, %pool, "{message}");
                    let _ = self.abandoned.send(Abandoned { pool: pool.clone(), message });
                }
                self.spawn_fleet_call(pool, async move {
                    store.retry_until_ok(|| store.delete_cloud(&cloud)).await;
                    FleetEvent::Left { cloud }
                });
            }
        }
    }

    pub(super) fn cloud_recorded(&mut self, id: &CloudId, account: &Account) {
        if let Some(cloud) = self.clouds.get_mut(id) {
            cloud.recorded = cloud.account == *account;
        }
    }
}
