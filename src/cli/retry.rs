//! `sweepgrid retry`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::jiff::Timestamp;
use kube::ResourceExt;
use kube::api::{Patch, PatchParams};
use kube::runtime::wait::await_condition;
use serde_json::json;

use super::output::{Style, report_outcome};
use super::store_args;
use crate::api::{RETRY_ANNOTATION, Sweep};
use crate::store::{Definition, Expansion};
use crate::text::counted;

/// How long to wait for the operator to notice the request.
const OPERATOR_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    /// The format of the output.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Style,
    #[command(flatten)]
    store_args: store_args::Args,
}

/// Asks the operator for the retry with an annotation. Returns how many tasks had failed.
async fn in_cluster(Args { name, store_args, .. }: Args, token: String) -> anyhow::Result<u64> {
    let (api, sweep) = store_args.in_cluster(name).await?;
    let name = sweep.name_any();
    let patch = json!({"metadata": {"annotations": {RETRY_ANNOTATION: token}}});
    api.patch(&name, &PatchParams::default(), &Patch::Merge(patch)).await.context("cannot annotate the Sweep")?;
    let is_observed = |sweep: Option<&Sweep>| {
        sweep.is_none_or(|sweep| {
            sweep.status.as_ref().is_some_and(|status| status.observed_retry.as_ref() == Some(&token))
        })
    };
    let Ok(seen) = tokio::time::timeout(OPERATOR_TIMEOUT, await_condition(api, &name, is_observed)).await else {
        bail!("no operator has seen the request yet; the failed tasks will run again when an operator does");
    };
    let status = seen?.and_then(|sweep| sweep.status).context("the Sweep was deleted")?;
    if let Some(invalid) = status.conditions.iter().find(|condition| condition.reason == "Invalid") {
        bail!("the failed tasks will run again when the Sweep is fixed: {}", invalid.message);
    }
    Ok(sweep.status.and_then(|status| status.tasks).map_or(0, |tasks| tasks.failed as u64))
}

/// Records the retry in the Sweep's stored definition. Returns how many tasks had failed.
async fn in_store(Args { name, store_args, .. }: Args, token: String) -> anyhow::Result<u64> {
    let stored = store_args.in_store(name).await?;
    let store = stored.store.namespace(&stored.namespace);
    let sweep = &stored.name;
    let earlier = store.definition(sweep).await?.ok_or_else(|| stored.missing())?;
    let lock = stored.store.lock_sweep(&stored.namespace, sweep).await?;
    let expansion = async |retry, read_all| {
        let wanted = Definition::new(earlier.uid.clone(), earlier.spec.clone(), earlier.inputs.clone(), retry);
        let expansion =
            Expansion { records: &store, sweep, earlier: Some(&earlier), read_all, uploads: &mut BTreeSet::new() };
        anyhow::Ok(expansion.run(wanted).await??)
    };
    let failed = expansion(None, true).await?.graph.steps.iter().map(|step| step.failed.len()).sum();
    store.define(sweep, &expansion(Some(token), false).await?.definition).await?;
    lock.release().await;
    Ok(failed)
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let token = Timestamp::now().to_string();
    let offline = args.store_args.is_offline();
    let output = args.output;
    let failed = if offline { in_store(args, token).await } else { in_cluster(args, token).await }?;
    let hint = if offline && failed > 0 { "; continue with `sweepgrid run`" } else { "" };
    let line = format!("{} can run again{hint}", counted(failed, "failed task"));
    Ok(report_outcome(output, &json!({"reopened": failed}), &line)?)
}
