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
use crate::model::{Learner, Line};
use crate::names::{PoolName, StepId, SweepName};
use crate::record::{ArchiveRef, Setups};
use crate::space::{Inputs, Policy, config_data, config_map_refs};
use crate::store::{Definition, EachOutcome, Error, Expanded, Expansion, Records};

pub struct Known {
    pub name: PoolName,
    pub params: PoolParams,
    pub learner: Option<Learner>,
    /// Our jobs that it has now.
    pub in_flight: u32,
}

impl Known {
    pub fn line(&self) -> Line {
        self.learner.as_ref().filter(|_| !self.params.model_is_fixed).map_or(self.params.prior, |learner| learner.line)
    }
}

pub struct Sources {
    /// Those that the work can go to.
    pub pools: Vec<Known>,
    /// With the outcomes that its tasks have already.
    pub sweep: Option<Expanded>,
}

fn measured(model: &ModelStatus, prior: Line) -> Option<Learner> {
    let line = Line { per_job: model.per_job.seconds().ok()?, base: model.base.seconds().ok()? };
    let width = model.width.and_then(|width| width.try_into().ok());
    (model.samples > 0).then_some(Learner { line, iqr: model.iqr.seconds().ok()?, width, ..Learner::new(prior) })
}

/// A Sweep that no store has seen.
struct NoRecords;

#[async_trait]
impl Records for NoRecords {
    async fn complete(&self, _: &SweepSpec, _: BTreeSet<String>, _: &mut Inputs) -> Result<(), Error> {
        Ok(())
    }

    async fn setups(&self, _: &SweepName) -> Result<Setups, Error> {
        Ok(Setups::default())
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

/// The Sweep as it is applied, if an operator has it. Also adds to the inputs what the cluster has, and the files lack.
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
    let port = SweepClient::new(sweeps, &sweep).await?;
    let definition: Definition = serde_json::from_slice(&port.get("/definition").await?)?;
    (inputs.uploads, inputs.tables) = (definition.inputs.uploads.clone(), definition.inputs.tables.clone());
    Ok(Some((port, definition)))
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
    let (mut inputs, Manifests { sweep, namespace, mut pools, .. }) = (manifests.inputs(), manifests);
    let (mut stored, mut records, mut earlier) = (BTreeMap::new(), Box::new(NoRecords) as Box<dyn Records>, None);
    if let Some(dir) = &args.store {
        let store = store_args::open_store(dir).await?.namespace(&namespace);
        stored = store.in_flight().await?.models;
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
            && let Some((port, definition)) = applied(client, &namespace, sweep, &mut inputs).await?
        {
            (records, earlier) = (Box::new(port), Some(definition));
        }
    }

    let mut expanded = None;
    if let Some(SweepFile { name, mut spec, .. }) = sweep {
        args.objective
            .into_iter()
            .for_each(|objective| spec.placement.get_or_insert_default().objective = Some(objective));
        // Each `run` creates its Sweep again, and so reopens the failures.
        let uid = earlier.as_ref().filter(|_| args.live).map(|earlier| earlier.uid.clone()).unwrap_or_default();
        let (records, earlier, uploads) = (&*records, earlier.as_ref(), &mut BTreeSet::new());
        let expansion = Expansion { records, sweep: &name, earlier, read_all: true, uploads };
        expanded =
            Some(expansion.run_on(Definition::new(uid, spec, inputs, None), &store_args::setups(&pools)).await??);
    }
    let mut policies: Vec<_> =
        expanded.iter().flat_map(|it| it.graph.plans()).map(|plan| plan.policy.clone()).collect();
    policies.extend(policies.is_empty().then(Policy::default));
    let named = policies.iter().flat_map(|policy| policy.pools.iter().flatten());
    if let Some(missing) = named.into_iter().find(|name| !pools.contains_key(&name.into())) {
        bail!(BadInput(format!("spec.pools: there is no BackendPool {missing}; add its file with -f")));
    }
    let mut known = Vec::new();
    for (name, pool) in pools {
        let status = pool.status.unwrap_or_default();
        let unready =
            status.conditions.iter().find(|condition| condition.type_ == "Ready" && condition.status != "True");
        let params = match (crate::backend::check(&name, &pool.spec, Allowed::ALL), unready) {
            (Ok(settings), _)
                if !policies.iter().any(|policy| policy.selects(&name, settings.params.explicit_only)) =>
            {
                Err("the work does not select it".into())
            }
            _ if pool.spec.suspend == Some(true) => Err("it is suspended".into()),
            (_, Some(condition)) => Err(condition.message.clone()),
            (settings, None) => settings.map(|settings| settings.params).map_err(|invalid| invalid.to_string()),
        };
        let Ok(params) = params.inspect_err(|why: &String| stderr_line!("pool {name} is left out: {why}")) else {
            continue;
        };
        let learner = stored.remove(&name).filter(|learner: &Learner| learner.prior == params.prior);
        let learner = learner.or_else(|| measured(status.model.as_ref()?, params.prior));
        if learner.is_none() && pool.spec.model.is_none() && params.capabilities.has_scheduler() {
            stderr_line!(
                "warning: the delay of pool {name} is a guess; give its spec.model, or measure it with `sweepgrid calibrate`"
            );
        }
        let in_flight = status.jobs.map_or(0, |jobs| (jobs.queued + jobs.running) as u32);
        known.push(Known { name, params, learner, in_flight });
    }
    if known.is_empty() {
        bail!(BadInput("there is no BackendPool to plan for; add one with -f, or use a cluster's with --live".into()));
    }
    Ok(Sources { pools: known, sweep: expanded })
}
