//! Keeps the engine's clouds in step with the pools and Secrets that are desired, and carries out its calls to them.

use std::sync::Arc;

use super::{Abandoned, Dispatch, Message};
use crate::api::Ssh;
use crate::cloud::{self, HostKey, Owner, Provider};
use crate::engine::{Event, FleetCall, FleetEvent, Launch};
use crate::fault::{Fault, FaultKind};
use crate::names::{CloudId, PoolName, WorkerName};
use crate::remote::{Credentials, SecretData};
use crate::store::{Account, Endpoint};
use crate::time::Span;

/// A tag's value has at most 255 characters.
const LONGEST_OWNER: usize = 200;

/// What it takes to make calls to a cloud. The engine has its VMs.
pub struct CloudAccess {
    pub account: Account,
    secret: Option<Arc<SecretData>>,
    provider: Result<Arc<dyn Provider>, Fault>,
    /// The account is in the store as it is here.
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
        if pool.len() > LONGEST_OWNER {
            pool = format!("{pool:.LONGEST_OWNER$}-{:.32}", blake3::hash(pool.as_bytes()).to_hex().as_str());
        }
        Owner { installation: self.context.store.installation.to_string(), pool }
    }

    /// It follows from which VMs are seen there, and not from the way: a new Secret or image is the same cloud.
    pub(super) fn cloud_id(&self, account: &Account) -> CloudId {
        let place = cloud::kind(&account.spec).map(|kind| kind.place(&account.spec)).unwrap_or_default();
        let digest = blake3::hash([self.owner(account).pool, place].join("\0").as_bytes());
        format!("{:.30}-{:.12}", &*account.pool, digest.to_hex().as_str()).into()
    }

    /// Makes a cloud known, or gives it a new provider if the way to it has changed.
    pub(super) fn set_cloud(&mut self, id: &CloudId, account: Account) {
        let kind = cloud::kind(&account.spec).ok();
        let secret = kind.and_then(|kind| self.secret(kind.secret(&account.spec)?));
        if self.clouds.get(id).is_some_and(|known| known.account == account && known.secret == secret) {
            return;
        }
        let provider = self.context.connector.provider(&account.spec, self.owner(&account), secret.as_deref());
        self.engine.set_cloud(id.clone(), account.pool.clone(), Span::from_secs(kind.map_or(0.0, |kind| kind.lag())));
        self.clouds.insert(id.clone(), CloudAccess { account, secret, provider, recorded: false });
    }

    fn provider(&self, cloud: &CloudId) -> Result<Arc<dyn Provider>, Fault> {
        let lost = format!("the store has lost the address of cloud {cloud}; restore it, or abandon the pool");
        self.clouds.get(cloud).ok_or(Fault::new(FaultKind::CloudFailed, lost))?.provider.clone()
    }

    /// The pattern of a worker's site and its host key, if the pool's workers are dialled.
    fn dialling(&self, pool: &PoolName, worker: &WorkerName) -> Result<Option<(&Endpoint, HostKey)>, Fault> {
        let pattern = self.pools.get(pool).and_then(|pool| pool.worker_site.as_ref());
        let Some((pattern, secret)) = pattern.and_then(|pattern| Some((pattern, pattern.secret()?))) else {
            return Ok(None);
        };
        let login = Credentials::key(secret, self.secret(secret).as_deref())?;
        HostKey::new(&login, worker).map(|key| Some((pattern, key)))
    }

    /// What a new worker of a pool is told. For a name that is no worker's, it shows what would keep one from starting.
    pub(super) fn user_data(&self, pool: &PoolName, worker: &WorkerName) -> Option<Result<Vec<u8>, Fault>> {
        let name = &self.pools.get(pool)?.spec.workers.as_ref()?.user_data_secret_ref.name;
        let idle_timeout = self.engine.pool_params(pool)?.workers.as_ref()?.rule.idle_timeout.as_secs();
        let secret = self.secret(name);
        let filled = |key: Option<(_, HostKey)>| {
            cloud::user_data((name, secret.as_deref()), worker, key.as_ref().map(|(_, key)| key), idle_timeout)
        };
        Some(self.dialling(pool, worker).and_then(filled))
    }

    fn report(&mut self, pool: PoolName, call: impl Future<Output = FleetEvent> + Send + 'static) {
        self.spawn(async { Message::Engine(Event::Fleet { pool, event: call.await }) });
    }

    pub(super) fn call_cloud(&mut self, pool: PoolName, call: FleetCall) {
        let store = self.store.clone();
        match call {
            FleetCall::Save(roster) => {
                let name = Account::roster(&pool, self.context.only.as_ref());
                self.report(pool, async move {
                    store.retry_until_ok(|| store.put_fleet(&name, &roster)).await;
                    FleetEvent::Saved
                });
            }
            FleetCall::Launch { cloud, worker } => {
                let edited = || Err(Fault::new(FaultKind::LaunchRefused, "the pool has no workers any more"));
                let (provider, user_data) =
                    (self.provider(&cloud), self.user_data(&pool, &worker).unwrap_or_else(edited));
                self.report(pool, async move {
                    let launch = match provider.and_then(|provider| Ok((provider, user_data?))) {
                        Ok((provider, user_data)) => provider.launch(&worker, &user_data).await,
                        Err(fault) => Launch::Refused(fault),
                    };
                    tracing::debug!(namespace = %store.namespace, %worker, ?launch);
                    FleetEvent::Launched { worker, launch }
                });
            }
            FleetCall::List { cloud, asked } => {
                let provider = self.provider(&cloud);
                let account =
                    self.clouds.get(&cloud).filter(|known| !known.recorded).map(|known| known.account.clone());
                self.report(pool, async move {
                    let instances = async { provider?.list().await }.await;
                    if let Some(account) = account.filter(|_| instances.is_ok()) {
                        store.retry_until_ok(|| store.put_cloud(&cloud, &account)).await;
                        store.tell(Message::CloudRecorded(cloud.clone(), account.into())).await;
                    }
                    FleetEvent::Listed { cloud, asked, instances }
                });
            }
            FleetCall::Terminate { cloud, ids } => {
                let provider = self.provider(&cloud);
                self.report(pool, async move {
                    let result = async { provider?.terminate(&ids).await }.await;
                    tracing::debug!(namespace = %store.namespace, ?ids, ?result, "terminating");
                    FleetEvent::Terminated { cloud, ids, result }
                });
            }
            FleetCall::Attach { worker, address } => {
                if let Ok(Some((pattern, key))) = self.dialling(&pool, &worker) {
                    let ssh = pattern.ssh.clone().map(|ssh| Ssh { host: Some(address), ..ssh });
                    let endpoint = Endpoint { ssh, host_key: Some(key.public), ..pattern.clone() };
                    self.set_site(&worker.as_site(), endpoint, false);
                }
            }
            FleetCall::Count { site, workers } => {
                let manager = self.manager(&site);
                self.report(pool, async move {
                    FleetEvent::Counted { site, joined: async { manager?.census(&workers).await }.await }
                });
            }
            FleetCall::Leave { cloud, abandoned } => {
                if !abandoned.is_empty() {
                    let message = format!("these VMs may still be running, and cost money: {}", abandoned.join(", "));
                    tracing::warn!(namespace = %store.namespace, %pool, "{message}");
                    let _ = self.abandoned.send(Abandoned { pool: pool.clone(), message });
                }
                self.report(pool, async move {
                    store.retry_until_ok(|| store.delete_cloud(&cloud)).await;
                    FleetEvent::Left { cloud }
                });
            }
        }
    }

    pub(super) fn cloud_recorded(&mut self, id: &CloudId, account: &Account) {
        self.clouds.entry(id.clone()).and_modify(|cloud| cloud.recorded = cloud.account == *account);
    }
}
