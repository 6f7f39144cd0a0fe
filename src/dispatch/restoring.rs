//! Restores what the store records as in flight when a loop starts. Nothing is placed before that is done.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Desired, DesiredSweep, Dispatch, Snapshot, SweepReport};
use crate::names::{PoolName, StepId};
use crate::store::{Account, Error, InFlight, NamespaceStore};

const RETRY: Duration = Duration::from_secs(5);

/// Builds a snapshot in which every Sweep reports that the store cannot be read.
fn failure_snapshot(desired: &Desired, error: &Error) -> Snapshot {
    let report = |sweep: &DesiredSweep| SweepReport {
        current: true,
        store_trouble: Some(error.to_string()),
        retry: sweep.retry.clone(),
        ..SweepReport::default()
    };
    let sweeps = desired.sweeps.iter().map(|(name, sweep)| (name.clone(), report(sweep))).collect();
    Snapshot { serial: desired.serial, store_unreadable: true, sweeps, ..Snapshot::default() }
}

/// Reads what is in flight, and retries until that succeeds. Meanwhile the Sweeps' reports say what is wrong. Returns
/// `None` if the loop's handle has been dropped.
pub async fn load(
    store: &NamespaceStore,
    desired_updates: &mut watch::Receiver<Option<Arc<Desired>>>,
    publish: &watch::Sender<Arc<Snapshot>>,
) -> Option<InFlight> {
    loop {
        let error = match store.in_flight().await {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        tracing::error!(namespace = %store.namespace, "nothing is placed, since {error}");
        let retry_at = Instant::now() + RETRY;
        desired_updates.mark_changed();
        while let Ok(changed) = timeout_at(retry_at, desired_updates.changed()).await {
            changed.ok()?;
            if let Some(desired) = &*desired_updates.borrow_and_update() {
                publish.send_replace(Arc::new(failure_snapshot(desired, &error)));
            }
        }
    }
}

impl Dispatch {
    /// Gives the engine what was in flight. A `run` leaves alone what belongs to other Sweeps in its store.
    pub(super) fn restore(
        &mut self,
        InFlight { sites, unread_sites, intents, unreadable, models, clouds, fleets }: InFlight,
    ) {
        let only = self.context.only.clone();
        let ours = |step: &StepId| only.as_ref().is_none_or(|only| only == step.sweep());
        let intents: Vec<_> = intents.into_iter().filter(|(intent, _)| ours(&intent.step)).collect();
        for (id, endpoint) in sites.into_iter().filter(|(_, endpoint)| only.is_none() || endpoint.owner == only) {
            self.set_site(&id, endpoint, true);
        }
        for (name, record) in fleets {
            let pool = PoolName::from(name.split('_').next().unwrap_or_default());
            if name == Account::fleet_name(&pool, only.as_ref()) {
                self.engine.restore_fleet(pool, record, self.clock.now());
            }
        }
        for (id, account) in clouds.into_iter().filter(|(_, account)| only.is_none() || account.owner == only) {
            self.set_cloud(&id, account);
        }
        for (intent, _) in intents.iter().filter(|(intent, _)| unread_sites.contains(&intent.site)) {
            self.engine.set_site(intent.site.clone(), intent.pool.clone());
        }
        for (intent, feeds) in intents {
            self.sweeps.entry(intent.step.sweep().clone()).or_default();
            self.engine.restore_shard(intent, feeds, self.clock.now());
        }
        for (shard, (step, _)) in unreadable.into_iter().filter(|(_, (step, _))| ours(step)) {
            self.sweeps.entry(step.sweep().clone()).or_default();
            self.engine.restore_unreadable_shard(shard, step);
        }
        for (pool, learner) in models {
            self.engine.restore_model(pool, learner);
        }
    }
}
