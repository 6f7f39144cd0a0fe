//! Takes up what the store has in flight. Nothing is placed before that.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{Desired, DesiredSweep, Dispatch, Snapshot, SweepReport};
use crate::names::{PoolName, StepId, SweepName};
use crate::store::{Account, Error, InFlight, NamespaceStore};

const RETRY: Duration = Duration::from_secs(5);

fn unread(desired: &Desired, error: &Error) -> Snapshot {
    let report = SweepReport { current: true, store_trouble: Some(error.to_string()), ..SweepReport::default() };
    let report = |(name, wish): (&SweepName, &DesiredSweep)| {
        (name.clone(), SweepReport { retry: wish.retry.clone(), ..report.clone() })
    };
    let sweeps = desired.sweeps.iter().map(report).collect();
    Snapshot { serial: desired.serial, unread: true, sweeps, ..Snapshot::default() }
}

/// Tries until it succeeds, and meanwhile has the Sweeps say what is wrong. `None` if the loop is to end.
pub async fn load(
    store: &NamespaceStore,
    wishes: &mut watch::Receiver<Option<Arc<Desired>>>,
    publish: &watch::Sender<Arc<Snapshot>>,
) -> Option<InFlight> {
    loop {
        let error = match store.in_flight().await {
            Ok(found) => return Some(found),
            Err(error) => error,
        };
        tracing::error!(namespace = %store.namespace, "nothing is placed, since {error}");
        let again = Instant::now() + RETRY;
        wishes.mark_changed();
        while let Ok(changed) = timeout_at(again, wishes.changed()).await {
            changed.ok()?;
            if let Some(desired) = &*wishes.borrow_and_update() {
                publish.send_replace(Arc::new(unread(desired, &error)));
            }
        }
    }
}

impl Dispatch {
    /// A `run` leaves alone what belongs to other Sweeps in its store.
    pub(super) fn restore(
        &mut self,
        InFlight { sites, unread_sites, intents, unreadable, models, clouds, rosters }: InFlight,
    ) {
        let only = self.context.only.clone();
        let ours = |step: &StepId| only.as_ref().is_none_or(|only| only == step.sweep());
        let intents: Vec<_> = intents.into_iter().filter(|(intent, _)| ours(&intent.step)).collect();
        for (id, endpoint) in sites.into_iter().filter(|(_, endpoint)| only.is_none() || endpoint.owner == only) {
            self.set_site(&id, endpoint, true);
        }
        for (name, roster) in rosters {
            let pool = PoolName::from(name.split('_').next().unwrap_or_default());
            if name == Account::roster(&pool, only.as_ref()) {
                self.engine.restore_fleet(pool, roster, self.clock.now());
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
