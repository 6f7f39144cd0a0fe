//! `sweepgrid delete`.

use std::time::Duration;

use anyhow::{Context, bail};
use indicatif::HumanBytes;
use kube::api::{DeleteParams, Patch, PatchParams};
use kube::runtime::wait::{await_condition, conditions};
use kube::{Api, ResourceExt};
use serde_json::json;

use super::site_directories;
use crate::api::Sweep;
use crate::cli::BadInput;
use crate::cli::operator_client::NamespaceClient;
use crate::cli::output::report_outcome;
use crate::names::SweepName;
use crate::results::inventory::{Inventory, StoredSweep};
use crate::space::snapshot_version;
use crate::text::counted;

#[derive(clap::Args)]
pub struct Args {
    /// The name of the Sweep.
    #[arg(required_unless_present = "filenames")]
    name: Option<String>,
    #[command(flatten)]
    common: super::Args,
}

fn describe(StoredSweep { name, succeeded, bytes, cpu_hours, has_jobs, .. }: &StoredSweep) -> Vec<String> {
    let (results, size) = (counted(succeeded, "result"), HumanBytes(*bytes));
    let stored = format!(
        "the {results} of Sweep {name} and any earlier ones, with all logs and outputs ({size}, {cpu_hours:.2} CPU-hours)"
    );
    [stored].into_iter().chain(has_jobs.then(|| "its jobs, which are cancelled".into())).collect()
}

/// Returns the Sweep's name, and how many bytes were freed.
async fn in_store(Args { name, common }: &Args) -> anyhow::Result<(SweepName, u64)> {
    let stored = common.store_args.name_in_store(name.clone()).await?;
    let (store, name, records) = (&stored.store, &stored.name, stored.store.namespace(&stored.namespace));
    let sweep = Inventory::read(&records).await?.sweeps.into_iter().find(|sweep| sweep.name == *name);
    let sites = site_directories(&records, name).await?;
    if sweep.is_none() && sites.is_empty() {
        bail!(stored.missing());
    }
    let lock = store.lock_sweep(&stored.namespace, name).await?;
    if let Err(refusal) = common.confirm(&sweep.iter().flat_map(describe).chain(sites).collect::<Vec<_>>()) {
        lock.release().await;
        return Err(refusal);
    }
    common.clear_sites(store, &records, lock, name, true).await?;
    if let Some(left) = site_directories(&records, name).await?.first() {
        bail!("{left} could not be removed; run this again when the site can be reached");
    }
    let mut bytes = sweep.map_or(0, |sweep| sweep.bytes);
    // While another Sweep runs, it may be about to use the same files, and they are left to `gc`.
    if let Ok(lock) = store.lock_all().await {
        let mut unused = Inventory::read(&records).await?.unused_uploads(Duration::ZERO);
        unused.retain(|name| snapshot_version(name).is_some());
        bytes += records.collect_uploads(&unused, Duration::ZERO, true).await?;
        lock.release().await;
    }
    Ok((name.clone(), bytes))
}

async fn in_cluster(Args { name, common }: &Args) -> anyhow::Result<(SweepName, u64)> {
    let name = SweepName::from(name.clone().unwrap_or_default());
    let (client, namespace) = common.store_args.connect().await?;
    let sweeps = Api::<Sweep>::namespaced(client.clone(), &namespace);
    let object = sweeps.get_opt(&name).await.context("cannot read the Sweep")?;
    let operator = NamespaceClient::new(client, &namespace).await?;
    let stored = operator.get::<Inventory>("/inventory").await?.sweeps.into_iter().find(|sweep| sweep.name == name);
    let mut what: Vec<_> = stored.iter().flat_map(describe).collect();
    what.extend(object.as_ref().map(|_| format!("the Sweep {name} itself")));
    if what.is_empty() {
        bail!(BadInput(format!("there is no Sweep {name} in the namespace {namespace}, and its store has none")));
    }
    common.confirm(&what)?;
    if let Some(object) = object {
        let patch = Patch::Merge(json!({"spec": {"onDelete": "DeleteResults"}}));
        sweeps.patch(&name, &PatchParams::default(), &patch).await.context("cannot change the Sweep")?;
        sweeps.delete(&name, &DeleteParams::default()).await.context("cannot delete the Sweep")?;
        await_condition(sweeps, &name, conditions::is_deleted(&object.uid().unwrap_or_default())).await?;
    } else {
        operator.post(&format!("/sweeps/{name}/delete"), Vec::new()).await?;
    }
    Ok((name, stored.map_or(0, |stored| stored.bytes)))
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    let (name, bytes) =
        if args.common.store_args.is_offline() { in_store(&args).await } else { in_cluster(&args).await }?;
    let line = format!("Sweep {name} was deleted, which freed {} of the store", HumanBytes(bytes));
    Ok(report_outcome(args.common.output, &json!({"name": name, "freedBytes": bytes}), &line)?)
}
