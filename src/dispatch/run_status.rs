//! Keeps the progress of a `run` in its store, where `watch` reads it. A `run` has no object to write a status on.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::sync::watch;

use super::{Desired, Snapshot, SweepState};
use crate::api::{Failure, Phase, PoolShare, SearchStatus, SpendingStatus, StepStatus, TaskCounts, WorkerCounts};
use crate::names::SweepName;
use crate::store::{Error, NamespaceStore};
use crate::time::Time;

const WRITE_GAP: Duration = Duration::from_secs(1);
/// The status is written this often even if nothing has changed, which shows that the `run` is alive.
const HEARTBEAT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct RunStatus {
    pub phase: Phase,
    /// What the Sweep waits for, or why it has failed.
    pub message: String,
    pub tasks: TaskCounts,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub search: Option<SearchStatus>,
    pub steps: Vec<StepStatus>,
    pub pools: Vec<PoolShare>,
    /// The counts of workers, by the name of their pool.
    pub workers: BTreeMap<String, WorkerCounts>,
    pub failures: Vec<Failure>,
    /// When the Sweep is estimated to finish.
    pub finish: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deadline: Option<Time>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spending: Option<SpendingStatus>,
    /// Whether the `run` has ended, so that this is its last status.
    pub over: bool,
    /// A random number that differs from one write to the next.
    pub beat: u64,
}

impl RunStatus {
    /// Whether a `run` of the Sweep is under way. `None` if there is no status, as there is none while a `run` starts.
    pub async fn is_alive(store: &NamespaceStore, sweep: &SweepName) -> Result<Option<bool>, Error> {
        let (status, age) = (store.run_status::<Self>(sweep).await?, store.run_status_age(sweep).await?);
        Ok(status.zip(age).map(|(status, age)| !status.over && age < 4 * HEARTBEAT))
    }

    /// Returns `None` for a check or a calibration, and while the `run` cleans up.
    pub(super) fn of(sweep: &SweepName, desired: &Desired, snapshot: &Snapshot) -> Option<Self> {
        let wanted = desired.sweeps.get(sweep)?;
        if wanted.deleting || wanted.purge {
            return None;
        }
        let report = snapshot.sweeps.get(sweep).filter(|report| report.current)?;
        let view = &report.view;
        let state = SweepState::of(report);
        let fleets = snapshot.pools.iter().filter_map(|(name, pool)| Some((name, pool.view.fleet.as_ref()?)));
        Some(Self {
            phase: state.phase(),
            message: state.trouble().unwrap_or_default(),
            tasks: view.tasks,
            search: view.search.clone(),
            steps: view.steps.clone(),
            pools: view.pools.clone(),
            workers: fleets.map(|(name, fleet)| (name.to_string(), fleet.counts.clone())).collect(),
            failures: view.failures.clone(),
            finish: view.finish,
            deadline: view.deadline,
            spending: view.spending,
            over: false,
            beat: 0,
        })
    }
}

/// Writes the latest status to the store until the dispatch loop ends. Nothing depends on these writes, so a write that
/// fails is not retried.
pub(super) async fn keep_stored(
    store: NamespaceStore,
    sweep: Option<SweepName>,
    mut updates: watch::Receiver<Option<RunStatus>>,
) {
    let Some(sweep) = sweep else { return };
    // How the last run ended says nothing of this one.
    let _ = tokio::time::timeout(2 * HEARTBEAT, store.delete_run_status(&sweep)).await;
    loop {
        let _ = tokio::time::timeout(HEARTBEAT, updates.changed()).await;
        let over = updates.has_changed().is_err();
        let latest = updates.borrow_and_update().clone();
        if let Some(latest) = latest {
            let run_status = RunStatus { over, beat: fastrand::u64(..), ..latest };
            let _ = tokio::time::timeout(2 * HEARTBEAT, store.put_run_status(&sweep, &run_status)).await;
        }
        if over {
            return;
        }
        // Pause between writes, but not beyond the end of the dispatch loop.
        let mut until_over = updates.clone();
        let _ = tokio::time::timeout(WRITE_GAP, async { while until_over.changed().await.is_ok() {} }).await;
    }
}
