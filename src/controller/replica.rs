//! The life of one operator process: it stands by, takes the Lease and the store, leads, and hands both back.

use std::net::{IpAddr, SocketAddr, TcpListener};
use std::time::Duration;

use anyhow::{Context as _, bail};
use kube::Client;
use tokio::sync::{oneshot, watch};

use super::election::{Election, LeaseName};
use super::{Options, standby};
use crate::dispatch::Context;
use crate::store::{self, Lock, Store};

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

struct Replica {
    client: Client,
    context: Context,
    /// The port stays open from standing by to leading, so that no caller is refused in between.
    port: TcpListener,
    lock: Option<Lock>,
}

impl Replica {
    fn listener(&self) -> std::io::Result<tokio::net::TcpListener> {
        tokio::net::TcpListener::from_std(self.port.try_clone()?)
    }

    fn election(&self, Candidacy { lease, duration, ip }: Candidacy) -> anyhow::Result<Election> {
        let own = self.port.local_addr()?;
        let address = SocketAddr::new(ip.unwrap_or(own.ip()), own.port());
        if address.ip().is_unspecified() {
            bail!("other replicas cannot reach this one at {address}; give --replica-ip, or --listen on one address");
        }
        Ok(Election::new(&self.client, lease, duration, address))
    }

    async fn lead(&mut self, lock: Lock, options: Options) -> anyhow::Result<()> {
        let listener = self.listener();
        let lock = self.lock.insert(lock);
        tokio::select! {
            failed = super::lead(self.client.clone(), self.context.clone(), listener?, options) => failed,
            taken = lock.lost() => Err(taken.into()),
        }
    }

    async fn stand_by_and_lead(&mut self, election: &Election, options: Options) -> anyhow::Result<()> {
        let (leader, known_leader) = watch::channel(None);
        // Dropping `standing_by` shuts the standby's server down.
        let (standing_by, promoted) = oneshot::channel::<()>();
        let standby_server = axum::serve(self.listener()?, standby::routes(known_leader)?);
        let shutdown = async {
            let _ = promoted.await;
        };
        tokio::spawn(standby_server.with_graceful_shutdown(shutdown).into_future());
        let lease_guard = self.context.lease_guard.clone();
        election.win(&lease_guard, &leader).await?;
        let leading = async {
            let lock = await_lock(&self.context.store).await?;
            drop(standing_by);
            self.lead(lock, options).await
        };
        tokio::select! {
            biased;
            lost = election.keep(&lease_guard) => Err(lost),
            failed = leading => failed,
        }
    }
}

/// Runs the operator until `stop` completes, or until something fails that a restart may fix. It is safe to stop at any
/// moment: jobs go on, and the next leader finds them through the store.
pub async fn run(
    client: Client,
    context: Context,
    options: Options,
    candidacy: Option<Candidacy>,
    stop: impl Future<Output = ()>,
) -> anyhow::Result<()> {
    let port = tokio::net::TcpListener::bind(options.listen).await.and_then(tokio::net::TcpListener::into_std);
    let port = port.with_context(|| format!("cannot listen on {}; give another --listen", options.listen))?;
    let mut replica = Replica { client, context, port, lock: None };
    let election = candidacy.map(|candidacy| replica.election(candidacy)).transpose()?;
    let working = async {
        match &election {
            Some(election) => replica.stand_by_and_lead(election, options).await,
            None => replica.lead(replica.context.store.lock_all().await?, options).await,
        }
    };
    let outcome = tokio::select! {
        failed = working => failed,
        () = stop => Ok(()),
    };
    replica.context.lease_guard.end();
    drop(replica.port);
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
