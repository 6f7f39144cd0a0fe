//! Elects one leader among the replicas, by means of a Lease.
//!
//! Each write names the version that it read, and the clocks of different machines are never compared.

use std::net::SocketAddr;
use std::str::FromStr;
use std::time::Duration;

use anyhow::{anyhow, bail};
use k8s_openapi::api::coordination::v1::{Lease, LeaseSpec};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use k8s_openapi::jiff::Timestamp;
use kube::api::PostParams;
use kube::{Api, Client, ResourceExt};
use tokio::sync::watch;
use tokio::time::{Instant, sleep, timeout};

use crate::lease_guard::LeaseGuard;
use crate::server::Role;

/// Holds the address at which the standbys reach the Lease's holder.
const ADDRESS_ANNOTATION: &str = "sweepgrid.dev/address";
/// Holds the fingerprint of the store that the Lease's holders work from.
const STORE_ANNOTATION: &str = "sweepgrid.dev/store";
const CHECK_EVERY: Duration = Duration::from_secs(1);
const RENEW_EVERY: Duration = Duration::from_secs(2);
const RESIGN_TRIES: u32 = 3;
/// The time limit for all tries to resign together. It does not grow with the Lease's duration, because the process has
/// been asked to stop.
const RESIGN_WITHIN: Duration = Duration::from_secs(20);

#[derive(Clone)]
pub struct LeaseName {
    pub namespace: String,
    name: String,
}

impl FromStr for LeaseName {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_name = |part: &str| {
            !part.is_empty() && part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-' | b'.'))
        };
        let parts = text.split_once('/').filter(|(namespace, name)| is_name(namespace) && is_name(name));
        let (namespace, name) = parts.ok_or("write it as NAMESPACE/NAME, in lower case")?;
        Ok(Self { namespace: namespace.into(), name: name.into() })
    }
}

impl std::fmt::Display for LeaseName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

impl LeaseName {
    /// The fingerprint of the store that the last leader worked from, if the Lease tells it.
    pub async fn known_store(&self, client: &Client) -> anyhow::Result<Option<String>> {
        match Api::<Lease>::namespaced(client.clone(), &self.namespace).get_opt(&self.name).await {
            Ok(lease) => Ok(lease.and_then(|lease| lease.annotations().get(STORE_ANNOTATION).cloned())),
            // The election meets this too, and gives the remedy.
            Err(kube::Error::Api(status)) if status.code == 403 => Ok(None),
            Err(error) => Err(anyhow!(error).context(format!("cannot read the Lease {self}"))),
        }
    }
}

pub struct Election {
    leases: Api<Lease>,
    lease: LeaseName,
    duration: Duration,
    /// Unique to this process, because a restarted container must not pass for the holder that it was before.
    identity: String,
    address: SocketAddr,
    /// The fingerprint of our store.
    store: String,
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

fn unanswered() -> anyhow::Error {
    anyhow!("the API server did not answer")
}

impl Election {
    pub fn new(client: &Client, lease: LeaseName, duration: Duration, address: SocketAddr, store: String) -> Self {
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| address.to_string());
        let identity = format!("{host}_{}", uuid::Uuid::new_v4());
        Self { leases: Api::namespaced(client.clone(), &lease.namespace), lease, duration, identity, address, store }
    }

    /// Calls the API server, with a timeout so short that a call which hangs leaves time for another within the Lease.
    async fn call<T>(&self, call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
        Ok(timeout(self.duration / 3, call).await.map_err(|_| unanswered())??)
    }

    async fn read(&self) -> anyhow::Result<Lease> {
        Ok(self.call(self.leases.get_opt(&self.lease.name)).await?.unwrap_or_default())
    }

    /// Writes the Lease with us as its holder, and extends `lease_guard`. The guard lasts two thirds of the Lease's
    /// duration, counted from before the write, so it ends well before any standby considers the Lease expired.
    async fn claim(&self, mut lease: Lease, lease_guard: &LeaseGuard) -> anyhow::Result<()> {
        let started = Instant::now();
        let now = Some(MicroTime(Timestamp::now()));
        let is_renewal = holder(&lease) == Some(&self.identity);
        let old = lease.spec.take();
        let transitions = match &old {
            Some(old) => old.lease_transitions.unwrap_or(0).saturating_add(i32::from(!is_renewal)),
            None => 0,
        };
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: self.duration.as_secs().try_into().ok(),
            acquire_time: if is_renewal { old.and_then(|old| old.acquire_time) } else { now.clone() },
            renew_time: now,
            lease_transitions: Some(transitions),
            ..LeaseSpec::default()
        });
        lease.metadata.name = Some(self.lease.name.clone());
        lease.annotations_mut().insert(ADDRESS_ANNOTATION.into(), self.address.to_string());
        lease.annotations_mut().insert(STORE_ANNOTATION.into(), self.store.clone());
        match lease.resource_version() {
            Some(_) => self.call(self.leases.replace(&self.lease.name, &PostParams::default(), &lease)).await?,
            None => self.call(self.leases.create(&PostParams::default(), &lease)).await?,
        };
        lease_guard.last_until(started + self.duration * 2 / 3);
        Ok(())
    }

    /// Returns once we are the leader. Until then `roles` holds the address of the current leader, but only after we
    /// have seen the Lease change: a Lease that was merely found may belong to a leader that has died.
    pub async fn win(&self, lease_guard: &LeaseGuard, roles: &watch::Sender<Role>) -> anyhow::Result<()> {
        let mut last_spec = None;
        let mut changed_at = Instant::now();
        let mut holder_is_alive = false;
        loop {
            let attempt = async {
                let lease = self.read().await?;
                if lease.spec != last_spec {
                    holder_is_alive = last_spec.is_some();
                    last_spec = lease.spec.clone();
                    changed_at = Instant::now();
                }
                let seconds = lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds?.try_into().ok());
                let fresh = changed_at.elapsed() < seconds.map_or(self.duration, Duration::from_secs);
                let Some(holder) = holder(&lease).filter(|holder| fresh && *holder != self.identity) else {
                    return self.claim(lease, lease_guard).await.map(|()| true);
                };
                let address = lease.annotations().get(ADDRESS_ANNOTATION).and_then(|address| address.parse().ok());
                if let Some(address) = address
                    && holder_is_alive
                    && !matches!(*roles.borrow(), Role::Standby(known) if known == address)
                {
                    roles.send_replace(Role::Standby(address));
                    tracing::info!(lease = %self.lease, leader = holder, "standing by");
                }
                Ok(false)
            };
            match attempt.await {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) => self.ignore_unless_fatal(&error)?,
            }
            sleep(CHECK_EVERY).await;
        }
        roles.send_replace(Role::Undecided);
        tracing::info!(lease = %self.lease, identity = self.identity, "leading");
        Ok(())
    }

    /// Returns an error only if trying again would not help.
    fn ignore_unless_fatal(&self, error: &anyhow::Error) -> anyhow::Result<()> {
        match error.downcast_ref() {
            // Another replica wrote the Lease first.
            Some(kube::Error::Api(status)) if status.code == 409 => {}
            Some(kube::Error::Api(status)) if matches!(status.code, 403 | 404 | 422) => bail!(
                "cannot use the Lease {}: {}; --lease needs a namespace in which the operator may create, get and update it",
                self.lease,
                status.message
            ),
            _ => tracing::warn!(lease = %self.lease, "cannot reach the Lease, and will try again: {error}"),
        }
        Ok(())
    }

    /// Renews the Lease, and returns only when it is lost.
    pub async fn keep(&self, lease_guard: &LeaseGuard) -> anyhow::Error {
        let renewing = async {
            loop {
                sleep(RENEW_EVERY.min(self.duration / 7)).await;
                let renewed = match self.read().await {
                    Ok(lease) => match holder(&lease).filter(|holder| *holder != self.identity) {
                        Some(other) => return format!("{other} has taken it"),
                        None => self.claim(lease, lease_guard).await,
                    },
                    Err(error) => Err(error),
                };
                if let Err(error) = renewed {
                    tracing::warn!(lease = %self.lease, "cannot renew the Lease: {error}");
                }
            }
        };
        let why = tokio::select! {
            biased;
            () = lease_guard.run_out() => "it was not renewed in time".into(),
            why = renewing => why,
        };
        lease_guard.end();
        anyhow!("lost the Lease {}, since {why}; start again to stand by", self.lease)
    }

    /// Gives up the Lease, so that a standby need not wait for it to expire. If this fails, the Lease expires by
    /// itself.
    pub async fn resign(&self) {
        let tries = async {
            // Our last renewal may still be on its way, and land between the read and the write.
            for _ in 1..RESIGN_TRIES {
                if self.clear_holder().await.is_ok() {
                    return Ok(());
                }
            }
            self.clear_holder().await
        };
        let outcome = timeout(RESIGN_WITHIN, tries).await.unwrap_or_else(|_| Err(unanswered()));
        if let Err(error) = outcome {
            tracing::warn!(lease = %self.lease, "cannot hand back the Lease, so it must run out: {error}");
        }
    }

    async fn clear_holder(&self) -> anyhow::Result<()> {
        let mut lease = self.read().await?;
        if let Some(spec) = lease.spec.as_mut().filter(|spec| spec.holder_identity.as_ref() == Some(&self.identity)) {
            spec.holder_identity = None;
            self.call(self.leases.replace(&self.lease.name, &PostParams::default(), &lease)).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::Router;
    use axum::http::{Method, StatusCode};
    use serde_json::{Value, json};

    use super::*;

    #[tokio::test]
    async fn the_lease_is_handed_back_though_a_late_renewal_lands_meanwhile() {
        let stored = Arc::new(Mutex::new(json!({"metadata": {"name": "leader", "resourceVersion": "1"}})));
        let served = Arc::clone(&stored);
        let api_server = Router::new().fallback(async move |method: Method, body: String| {
            let mut stored = served.lock().unwrap();
            if method == Method::GET {
                let read = stored.to_string();
                stored["metadata"]["resourceVersion"] = "2".into();
                return (StatusCode::OK, read);
            }
            let written: Value = serde_json::from_str(&body).unwrap();
            if written["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"] {
                return (StatusCode::CONFLICT, json!({"status": "Failure", "code": 409}).to_string());
            }
            *stored = written;
            (StatusCode::OK, body)
        });
        let (client, hour) = (Client::new(api_server, "lab"), Duration::from_secs(3600));
        let election =
            Election::new(&client, "lab/leader".parse().unwrap(), hour, ([127, 0, 0, 1], 1).into(), String::new());
        stored.lock().unwrap()["spec"] = json!({"holderIdentity": election.identity, "leaseTransitions": 4});
        election.resign().await;
        assert_eq!(stored.lock().unwrap()["spec"], json!({"leaseTransitions": 4}));
    }

    #[tokio::test(start_paused = true)]
    async fn an_api_server_that_hangs_does_not_hold_up_a_stop_for_a_long_lease() {
        let client = Client::new(Router::new().fallback(std::future::pending::<()>), "lab");
        let (hour, start) = (Duration::from_secs(3600), Instant::now());
        Election::new(&client, "lab/leader".parse().unwrap(), hour, ([127, 0, 0, 1], 1).into(), String::new())
            .resign()
            .await;
        assert_eq!(start.elapsed(), RESIGN_WITHIN);
    }
}
