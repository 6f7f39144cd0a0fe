//! A Sweep that a command makes in a cluster for a purpose of its own, and deletes when it is done.

use std::time::Duration;

use anyhow::{Context, anyhow, bail};
use kube::api::{DeleteParams, PostParams};
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, Client, ResourceExt};

use super::{BadInput, Signals};
use crate::api::{BackendPool, Phase, Sweep, SweepSpec};

/// How long to wait for the operator, which normally writes a status within a second or two of a change.
pub const OPERATOR_TIMEOUT: Duration = Duration::from_secs(60);

pub struct TemporarySweep {
    pub pools: Api<BackendPool>,
    pub sweeps: Api<Sweep>,
    pub name: String,
}

/// Why a Sweep has not succeeded.
#[derive(Debug, thiserror::Error)]
#[error("{why}")]
pub struct Failed {
    pub why: String,
    /// The reason is that no pool can run the Sweep.
    pub unplaced: bool,
}

/// Returns the outcome of the Sweep's current spec, or `None` while the Sweep can still make progress.
fn ending(sweep: Option<&Sweep>) -> Option<Result<(), Failed>> {
    let failed = |why| Some(Err(Failed { why, unplaced: false }));
    let Some(sweep) = sweep.filter(|sweep| sweep.metadata.deletion_timestamp.is_none()) else {
        return failed("the temporary Sweep of this command was deleted".into());
    };
    let status = sweep.status.as_ref().filter(|status| status.observed_generation == sweep.metadata.generation)?;
    let ready = status.conditions.iter().find(|condition| condition.type_ == "Ready")?;
    match (status.phase?, status.failures.first()) {
        (Phase::Succeeded, _) => Some(Ok(())),
        (_, Some(failure)) => failed(format!("a task {}: {}", failure.message, failure.stderr.trim())),
        (Phase::Failed | Phase::Invalid, _) => failed(ready.message.clone()),
        _ => (ready.reason == "WaitingForPool").then(|| Err(Failed { why: ready.message.clone(), unplaced: true })),
    }
}

impl TemporarySweep {
    /// Prepares a Sweep named `name`, without creating it. Also returns the pool that the Sweep will run on.
    pub async fn new(
        (client, namespace): (Client, String),
        pool: &str,
        name: String,
    ) -> anyhow::Result<(Self, BackendPool)> {
        let pools = Api::<BackendPool>::namespaced(client.clone(), &namespace);
        let sweeps = Api::namespaced(client, &namespace);
        let found = pools.get_opt(pool).await.context("cannot read the BackendPool")?;
        let found =
            found.ok_or_else(|| BadInput(format!("there is no BackendPool {pool} in the namespace {namespace}")))?;
        Ok((Self { pools, sweeps, name }, found))
    }

    /// Waits for the end of this generation of the Sweep, and says why it did not succeed.
    pub async fn outcome(&self, generation: Option<i64>) -> anyhow::Result<Result<(), Failed>> {
        let seen = |sweep: Option<&Sweep>| {
            sweep.is_none_or(|sweep| {
                sweep.status.as_ref().is_some_and(|status| status.observed_generation >= generation)
            })
        };
        tokio::time::timeout(OPERATOR_TIMEOUT, await_condition(self.sweeps.clone(), &self.name, seen))
            .await
            .context("no operator has seen the temporary Sweep of this command; is an operator running?")??;
        let over = |sweep: Option<&Sweep>| seen(sweep) && ending(sweep).is_some();
        let sweep = await_condition(self.sweeps.clone(), &self.name, over).await?;
        Ok(ending(sweep.as_ref()).unwrap_or(Ok(())))
    }

    /// Creates the Sweep, waits for `work` or for a signal, and then deletes the Sweep.
    pub async fn run<T>(
        &self,
        spec: SweepSpec,
        annotation: &str,
        work: impl Future<Output = anyhow::Result<T>>,
    ) -> anyhow::Result<T> {
        let Self { sweeps, name, .. } = self;
        let mut signals = Signals::new()?;
        let mut sweep = Sweep::new(name, spec);
        sweep.annotations_mut().insert(annotation.into(), "0".into());
        let uid = match sweeps.create(&PostParams::default(), &sweep).await {
            Err(kube::Error::Api(status)) if status.code == 409 => {
                bail!("the Sweep {name} exists; unless this command is running elsewhere, delete it")
            }
            created => created.context("cannot create a Sweep")?.uid().unwrap_or_default(),
        };
        let outcome = tokio::select! {
            outcome = work => outcome,
            () = signals.next() => Err(anyhow!("interrupted")),
        };
        match sweeps.delete(name, &DeleteParams::default()).await {
            Ok(_) => {
                let deleted = await_condition(sweeps.clone(), name, conditions::is_deleted(&uid));
                let _ = tokio::time::timeout(OPERATOR_TIMEOUT, deleted).await;
            }
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            Err(_) => stderr_line!("warning: cannot delete the Sweep {name}; delete it with kubectl"),
        }
        outcome
    }
}
