//! The life of one operator process: it stands by, takes the Lease and the store, leads, and hands both back.

use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use anyhow::{Context as _, bail};
use axum::http::Uri;
use kube::Client;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::election::{Election, LeaseName};
use super::{ListenAddress, Options, known_store};
use crate::backend::Relay;
use crate::dispatch::Context;
use crate::lease_guard::LeaseGuard;
use crate::server::{Role, serve_metrics, serve_port};
use crate::store::{self, Lock, Store};
use crate::tls::Tls;

/// How a replica takes part in the election of a leader.
pub struct Candidacy {
    pub lease: LeaseName,
    pub duration: Duration,
    /// The IP address at which the other replicas reach our port, if that is not the address that we listen on.
    pub ip: Option<IpAddr>,
}

/// Waits for the store's lock, which the previous leader may still hold while it exits or is frozen. This lock is what
/// keeps two leaders from ever working at once.
async fn await_lock(store: &Store) -> Result<Lock, store::Error> {
    let mut tries = 0_u32;
    loop {
        match store.lock_all().await {
            Err(store::Error::InUse(what)) if tries % 100 == 10 => {
                tracing::warn!("waiting for {what}, which another sweepgrid still holds; end that one if it hangs");
            }
            Err(store::Error::InUse(_)) => {}
            other => return other,
        }
        tries = tries.wrapping_add(1);
        tokio::time::sleep(Duration::from_millis(300)).await;
    }
}

async fn bind(address: &ListenAddress, flag: &str) -> anyhow::Result<TcpListener> {
    let bound = TcpListener::bind(&address[..]).await;
    bound.with_context(|| format!("cannot listen on {}; give another {flag}", address[0]))
}

struct Replica<'a> {
    client: Client,
    options: &'a Options,
    /// The URL at which clients reach our port.
    url: Uri,
    roles: watch::Sender<Role>,
    lease_guard: LeaseGuard,
    lock: Option<Lock>,
}

impl Replica<'_> {
    fn election(&self, candidacy: &Candidacy, own: SocketAddr, store: &Store) -> anyhow::Result<Election> {
        let address = SocketAddr::new(candidacy.ip.unwrap_or(own.ip()), own.port());
        if address.ip().is_unspecified() {
            bail!("other replicas cannot reach this one at {address}; give --replica-ip, or --listen on one address");
        }
        Ok(Election::new(&self.client, candidacy.lease.clone(), candidacy.duration, address, store.fingerprint()))
    }

    async fn lock(&self, store: &Store) -> Result<Lock, store::Error> {
        if self.options.candidacy.is_some() { await_lock(store).await } else { store.lock_all().await }
    }

    /// Moves `source` to the operator's own location, unless another leader has done so, and returns the store there.
    async fn move_store(&self, source: &Store) -> anyhow::Result<Store> {
        let to = &self.options.store;
        let lock = self.lock(source).await?;
        if known_store::usable(to).await?.is_none() {
            tracing::info!(from = %source.location, %to, "moving the store");
            let objects = source.move_to(to).await.context("cannot move the store")?;
            tracing::info!(objects, "the store has been moved");
        }
        lock.release().await;
        Ok(Store::create(to).await?)
    }

    async fn lead(&mut self, mut store: Store, tls: Tls) -> anyhow::Result<()> {
        if self.options.move_store_from.is_some() && store.location != self.options.store.resolved_if_present() {
            store = self.move_store(&store).await?;
        }
        let lock = self.lock(&store).await?;
        let lock = self.lock.insert(lock);
        store.check_not_moved().await?;
        let store = store.refreshed().await?;
        let url = self.url.to_string().trim_end_matches('/').into();
        let relay = Relay::new(self.client.clone(), url, tls, self.options.helper_image.clone(), store.clone());
        let context =
            Context { lease_guard: self.lease_guard.clone(), ..Context::new(store, self.options.allowed, None) };
        tokio::select! {
            failed = super::lead(relay, context, &self.roles, self.options) => failed,
            taken = lock.lost() => Err(taken.into()),
        }
    }

    async fn work(&mut self, election: &mut Option<Election>, own: SocketAddr) -> anyhow::Result<()> {
        // Whatever is wrong with the store or the certificate shows before this replica is ready, so that a rolling
        // upgrade replaces no replica that works.
        let store = known_store::open(&self.client, self.options).await?;
        let tls = Tls::new(self.url.host().unwrap_or_default(), self.options.tls_dir.clone(), &store.secret)?;
        let Some(candidacy) = &self.options.candidacy else { return self.lead(store, tls).await };
        let election = election.insert(self.election(candidacy, own, &store)?);
        let lease_guard = self.lease_guard.clone();
        election.win(&lease_guard, &self.roles).await?;
        tokio::select! {
            biased;
            lost = election.keep(&lease_guard) => Err(lost),
            failed = self.lead(store, tls) => failed,
        }
    }
}

/// Runs the operator until `stop` completes, or until something fails that a restart may fix. It is safe to stop at any
/// moment: jobs go on, and the next leader finds them through the store.
pub async fn run(client: Client, options: Options, stop: impl Future<Output = ()>) -> anyhow::Result<()> {
    // The ports stay open from standing by to leading, so that no caller is refused in between.
    let (roles, mut ports) = (watch::Sender::<Role>::default(), JoinSet::new());
    let mut own = None;
    for address in &options.listen {
        let listener = bind(address, "--listen").await?;
        own.get_or_insert(listener.local_addr()?);
        ports.spawn(serve_port(listener, roles.subscribe()));
    }
    if let Some(address) = &options.metrics_listen {
        ports.spawn(serve_metrics(bind(address, "--metrics-listen").await?, roles.subscribe()));
    }
    let own = own.context("give --listen")?;
    let url = options.url.clone().map_or_else(|| format!("https://{own}").parse(), Ok)?;
    let mut replica = Replica { client, options: &options, url, roles, lease_guard: LeaseGuard::default(), lock: None };
    let mut election = None;
    let outcome = tokio::select! {
        failed = replica.work(&mut election, own) => failed,
        () = stop => Ok(()),
    };
    replica.lease_guard.end();
    ports.shutdown().await;
    if let Some(lock) = replica.lock {
        lock.release().await;
    }
    if let Some(election) = election {
        election.resign().await;
    }
    outcome?;
    tracing::info!("stopped");
    Ok(())
}
