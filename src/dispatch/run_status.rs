//! How a Sweep is going. A `run` has no status to write, and keeps this in its store for `watch`.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Desired, Snapshot, SweepState};
use crate::api::{Failure, Phase, PoolShare, StepStatus, TaskCounts, WorkerCounts};
use crate::names::SweepName;
use crate::store::NamespaceStore;
use crate::time::Time;

const GAP: Duration = Duration::from_secs(1);
/// It is written so often even if nothing has changed, which shows that the `run` lives.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunStatus {
    pub phase: Phase,
    /// What it waits for, or why it has failed.
    pub message: String,
    pub tasks: TaskCounts,
    pub steps: Vec<StepStatus>,
    pub pools: Vec<PoolShare>,
    /// By pool.
    pub workers: BTreeMap<String, WorkerCounts>,
    pub failures: Vec<Failure>,
    pub finish: Option<Time>,
    /// Nothing follows.
    pub over: bool,
    /// Differs from one write to the next.
    pub beat: u64,
}

impl RunStatus {
    /// `None` of a check or a calibration, and while the `run` cleans up.
    pub(super) fn of(sweep: &SweepName, desired: &Desired, snapshot: &Snapshot) -> Option<Self> {
        desired.sweeps.get(sweep).filter(|wish| !wish.deleting && !wish.purge)?;
        let report = snapshot.sweeps.get(sweep).filter(|report| report.current)?;
        let (view, standing) = (&report.view, SweepState::of(report));
        let fleets = snapshot.pools.iter().filter_map(|(name, pool)| Some((name, pool.view.fleet.as_ref()?)));
        Some(Self {
            phase: standing.phase(),
            message: standing.trouble().unwrap_or_default(),
            tasks: view.tasks,
            steps: view.steps.clone(),
            pools: view.pools.clone(),
            workers: fleets.map(|(name, fleet)| (name.to_string(), fleet.counts.clone())).collect(),
            failures: view.failures.clone(),
            finish: view.finish,
            over: false,
            beat: 0,
        })
    }
}

/// Ends with the loop. Nothing rests on these writes, so one that fails is left for the next.
pub(super) async fn post(
    store: NamespaceStore,
    sweep: Option<SweepName>,
    mut news: watch::Receiver<Option<RunStatus>>,
) {
    let Some(sweep) = sweep else { return };
    // How the last run ended says nothing of this one.
    let _ = tokio::time::timeout(2 * HEARTBEAT, store.delete_run_status(&sweep)).await;
    loop {
        let _ = tokio::time::timeout(HEARTBEAT, news.changed()).await;
        let (over, latest) = (news.has_changed().is_err(), news.borrow_and_update().clone());
        if let Some(latest) = latest {
            let run_status = RunStatus { over, beat: fastrand::u64(..), ..latest };
            let _ = tokio::time::timeout(2 * HEARTBEAT, store.put_run_status(&sweep, &run_status)).await;
        }
        if over {
            return;
        }
        let mut until_over = news.clone();
        let _ = tokio::time::timeout(GAP, async { while until_over.changed().await.is_ok() {} }).await;
    }
}
