//! Gathers what a plan rests on: manifests, and a store's or a cluster's measurements.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, bail};
use async_trait::async_trait;
use bytes::Bytes;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::Args;
use crate::api::{BackendPool, KeyRef, ModelStatus, Sweep, SweepSpec};
use crate::cli::manifest::{self, Manifests, SweepFile};
use crate::cli::operator_client::SweepClient;
use crate::cli::{BadInput, store_args};
use crate::cloud::Allowed;
use crate::engine::PoolParams;
use crate::model::{Learner, Line, Speed};
use crate::names::{PoolName, StepId, SweepName};
use crate::record::{ArchiveRef, Setups};
use crate::space::{Inputs, Policy, Trial, config_data, config_map_refs};
use crate::store::{Definition, EachOutcome, Error, Expanded, Expansion, Records};
use crate::time::Time;

/// A pool that the work can go to, with what is known about its delay.
pub struct UsablePool {
    pub name: PoolName,
    pub params: PoolParams,
    pub learner: Option<Learner>,
    /// How many of sweepgrid's jobs the pool has in flight.
    pub in_flight: u32,
}

impl UsablePool {
    /// The model of the pool's delay: the measured one if there is one, unless the spec fixes the model.
    pub fn line(&self) -> Line {
        self.learner.as_ref().filter(|_| !self.params.model_is_fixed).map_or(self.params.prior, |learner| learner.line)
    }
}

pub struct Sources {
    pub pools: Vec<UsablePool>,
    /// The Sweep, with the outcomes that its tasks have already.
    pub sweep: Option<Expanded>,
}

fn measured(model: &ModelStatus, prior: Line) -> Option<Learner> {
    let line = Line { per_job: model.per_job.seconds().ok()?, base: model.base.seconds().ok()? };
    let width = model.width.and_then(|width| width.try_into().ok());
    let speed = model.speed.map(|value| Speed { value, measured: Time::default() });
    (model.samples > 0).then_some(Learner { speed, line, iqr: model.iqr.seconds().ok()?, width, ..Learner::new(prior) })
}

/// The records of a Sweep that no store has seen.
struct NoRecords;

#[async_trait]
impl Records for NoRecords {
    async fn complete(&self, _: &SweepSpec, _: BTreeSet<String>, _: &mut Inputs) -> Result<(), Error> {
        Ok(())
    }

    async fn setups(&self, _: &SweepName) -> Result<Setups, Error> {
        Ok(Setups::default())
    }

    async fn trials(&self, _: &SweepName, _: &str) -> Result<Vec<Trial>, Error> {
        Ok(Vec::new())
    }

    async fn damaged(&self, _: &StepId) -> Result<BTreeSet<ArchiveRef>, Error> {
        Ok(BTreeSet::new())
    }

    async fn each_outcome(&self, _: &StepId, _: &mut EachOutcome<'_>) -> Result<(), Error> {
        Ok(())
    }

    async fn archive(&self, step: &StepId, _: &ArchiveRef, _: u64) -> Result<Bytes, Error> {
        Err(Error::Missing(step.to_string().into()))
    }
}

/// Fetches the definition of the applied Sweep, if an operator has it. Also adds to `inputs` what the cluster has and
/// the files lack.
async fn applied(
    client: Client,
    namespace: &str,
    file: &SweepFile,
    inputs: &mut Inputs,
) -> anyhow::Result<Option<(SweepClient, Definition)>> {
    for KeyRef { name, .. } in config_map_refs(&file.spec) {
        if !inputs.config_maps.contains_key(&name) {
            let found = Api::<ConfigMap>::namespaced(client.clone(), namespace).get_opt(&name).await?;
            inputs.config_maps.extend(found.map(|map| (name, config_data(map))));
        }
    }
    let sweeps = Api::<Sweep>::namespaced(client, namespace);
    let sweep = sweeps.get_opt(&file.name).await?;
    let Some(sweep) = sweep.filter(|sweep| sweep.status.as_ref().is_some_and(|status| status.tasks.is_some())) else {
        return Ok(None);
    };
    let operator = SweepClient::new(sweeps, sweep).await?;
    let definition: Definition = serde_json::from_slice(&operator.get("/definition").await?)?;
    inputs.uploads.extend(definition.inputs.uploads.clone());
    inputs.tables.extend(definition.inputs.tables.clone());
    // The operator runs no script from this machine.
    inputs.scripts.clear();
    Ok(Some((operator, definition)))
}

/// Returns a pool's parameters, or the reason why the work cannot go to that pool.
fn usable_params(name: &PoolName, pool: &BackendPool, policies: &[Policy]) -> Result<PoolParams, String> {
    let settings = crate::backend::check(name, &pool.spec, Allowed::ALL);
    if let Ok(settings) = &settings
        && !policies.iter().any(|policy| policy.selects(name, settings.params.explicit_only))
    {
        return Err("it is not named in spec.pools".into());
    }
    if pool.spec.suspend == Some(true) {
        return Err("it is suspended".into());
    }
    let mut conditions = pool.status.iter().flat_map(|status| &status.conditions);
    if let Some(unready) = conditions.find(|condition| condition.type_ == "Ready" && condition.status != "True") {
        return Err(unready.message.clone());
    }
    settings.map(|settings| settings.params).map_err(|invalid| invalid.to_string())
}

pub async fn gather(args: &Args) -> anyhow::Result<Sources> {
    let client = if args.live { Some(args.cluster.connect().await?) } else { None };
    let files = manifest::Args {
        filenames: args.filenames.clone(),
        sweep: args.sweep.clone(),
        namespace: args.namespace.clone(),
    };
    let fallback = client.as_ref().map_or("default", Client::default_namespace);
    let manifests = files.read_any(fallback)?;
    let mut inputs = manifests.inputs();
    let Manifests { sweep, namespace, mut pools, .. } = manifests;
    let mut stored_models = BTreeMap::new();
    let mut records: Box<dyn Records> = Box::new(NoRecords);
    let mut earlier = None;
    if let Some(dir) = &args.store {
        let store = store_args::open_store(dir).await?.namespace(&namespace);
        stored_models = store.in_flight().await?.models;
        if let Some(sweep) = &sweep {
            earlier = store.definition(&sweep.name).await?;
        }
        records = Box::new(store);
    }
    if let Some(client) = client {
        let live = Api::<BackendPool>::namespaced(client.clone(), &namespace).list(&ListParams::default()).await;
        for pool in live.context("cannot list the BackendPools")? {
            let status = pool.status.clone();
            pools.entry(pool.name_any().into()).or_insert(pool).status = status;
        }
        if let Some(sweep) = &sweep
            && let Some((operator, definition)) = applied(client, &namespace, sweep, &mut inputs).await?
        {
            records = Box::new(operator);
            earlier = Some(definition);
        }
    }

    let mut expanded = None;
    if let Some(SweepFile { name, mut spec, .. }) = sweep {
        if let Some(objective) = args.objective {
            spec.placement.get_or_insert_default().objective = Some(objective);
        }
        // Each `run` creates its Sweep again, and so reopens the failures.
        let uid = earlier.as_ref().filter(|_| args.live).map(|earlier| earlier.uid.clone()).unwrap_or_default();
        let uploads = &mut BTreeSet::new();
        let expansion =
            Expansion { records: &*records, sweep: &name, earlier: earlier.as_ref(), read_all: true, uploads };
        expanded =
            Some(expansion.run_on(Definition::new(uid, spec, inputs, None), &store_args::setups(&pools)).await??);
    }
    let mut policies: Vec<_> =
        expanded.iter().flat_map(|it| it.graph.plans()).map(|plan| plan.policy.clone()).collect();
    if policies.is_empty() {
        policies.push(Policy::default());
    }
    let mut named = policies.iter().flat_map(|policy| policy.pools.iter().flatten());
    if let Some(missing) = named.find(|name| !pools.contains_key(&name.into())) {
        bail!(BadInput(format!("spec.pools: there is no BackendPool {missing}; add its file with -f")));
    }
    let mut usable = Vec::new();
    for (name, pool) in pools {
        let params = match usable_params(&name, &pool, &policies) {
            Ok(params) => params,
            Err(why) => {
                stderr_line!("pool {name} is left out: {why}");
                continue;
            }
        };
        let status = pool.status.unwrap_or_default();
        let learner = stored_models.remove(&name).filter(|learner: &Learner| learner.prior == params.prior);
        let learner = learner.or_else(|| measured(status.model.as_ref()?, params.prior));
        if learner.is_none() && pool.spec.model.is_none() && params.capabilities.has_scheduler() {
            stderr_line!(
                "warning: the delay of pool {name} is a guess; give its spec.model, or measure it with `sweepgrid calibrate`"
            );
        }
        let in_flight = status.jobs.map_or(0, |jobs| (jobs.queued + jobs.running) as u32);
        usable.push(UsablePool { name, params, learner, in_flight });
    }
    if usable.is_empty() {
        bail!(BadInput("there is no BackendPool to plan for; add one with -f, or use a cluster's with --live".into()));
    }
    Ok(Sources { pools: usable, sweep: expanded })
}
