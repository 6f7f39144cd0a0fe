//! `sweepgrid gc`.

use std::time::Duration;

use indicatif::HumanBytes;
use serde_json::json;

use super::{Args, site_directories};
use crate::api::SweepSpec;
use crate::cli::operator_client::NamespaceClient;
use crate::cli::output::report_outcome;
use crate::results::inventory::{Collection, Inventory, may_use};
use crate::space::snapshot_version;
use crate::store::{Error, Store};
use crate::text::counted;

/// What is garbage in the store, and the directories at sites that no task is left to use.
type Found = (Collection, Vec<String>);

/// Finds the garbage, and with `remove`, removes it. Whatever a running `run` has locked is left alone.
async fn in_store(
    args: &Args,
    store: &Store,
    namespace: &str,
    specs: &[SweepSpec],
    remove: bool,
) -> anyhow::Result<Found> {
    let records = store.namespace(namespace);
    let (mut collection, mut directories) = Found::default();
    for sweep in Inventory::read(&records).await?.sweeps {
        let lock = match store.lock_sweep(namespace, &sweep.name).await {
            Err(Error::InUse(_)) => {
                collection.skipped.push(format!("Sweep {} is left alone, since it is running", sweep.name));
                continue;
            }
            lock => lock?,
        };
        collection.add_results(&records, &sweep, remove).await?;
        let is_over = sweep.has_succeeded() && !sweep.has_jobs;
        let at_sites = if is_over { site_directories(&records, &sweep.name).await? } else { Vec::new() };
        if remove && !at_sites.is_empty() {
            args.clear_sites(store, &records, lock, &sweep.name, false).await?;
        } else {
            lock.release().await;
        }
        directories.extend(at_sites);
    }
    match store.lock_all().await {
        Err(Error::InUse(_)) => collection.skipped.push("uploads are left alone while a Sweep is running".into()),
        lock => {
            let lock = lock?;
            let mut unused = Inventory::read(&records).await?.unused_uploads(Duration::ZERO);
            unused.retain(|name| !specs.iter().any(|spec| may_use(spec, name)));
            collection.add_uploads(&records, unused, Duration::ZERO, remove).await?;
            lock.release().await;
        }
    }
    Ok((collection, directories))
}

fn describe((collection, directories): &Found) -> Vec<String> {
    let mut lines = Vec::new();
    for (sweep, garbage) in &collection.results {
        let (outcomes, size) = (counted(garbage.count, "outcome"), HumanBytes(garbage.bytes));
        lines.push(format!("{outcomes} of earlier versions of Sweep {sweep}, with their logs and outputs ({size})"));
    }
    let (snapshots, named): (Vec<_>, Vec<_>) = collection.uploads.iter().partition(|it| snapshot_version(it).is_some());
    let mut uploads: Vec<_> = named.iter().map(|name| format!("the upload {name}")).collect();
    if !snapshots.is_empty() {
        uploads.push(counted(snapshots.len(), "snapshot") + " of local files");
    } else if uploads.is_empty() && collection.upload_bytes > 0 {
        uploads.push("parts of snapshots".into());
    }
    if !uploads.is_empty() {
        lines.push(format!("{}, which no Sweep uses ({})", uploads.join(", "), HumanBytes(collection.upload_bytes)));
    }
    lines.extend(directories.iter().map(|directory| format!("{directory}, since it has succeeded")));
    lines
}

/// Says what `collect` finds, asks, and then has it remove that.
async fn collect_with(args: &Args, collect: impl AsyncFn(bool) -> anyhow::Result<Found>) -> anyhow::Result<()> {
    let mut found = collect(false).await?;
    found.0.skipped.iter().for_each(|note| stderr_line!("{note}"));
    let (what, mut line) = (describe(&found), "there is nothing to remove".into());
    if !what.is_empty() {
        args.confirm(&what)?;
        found = collect(true).await?;
        line = format!("{} of the store was freed", HumanBytes(found.0.bytes()));
    }
    let (collection, directories) = found;
    let outcomes: u64 = collection.results.values().map(|garbage| garbage.count).sum();
    let json = json!({
        "outcomes": outcomes, "uploads": collection.uploads, "directories": directories,
        "freedBytes": collection.bytes(), "skipped": collection.skipped,
    });
    Ok(report_outcome(args.output, &json, &line)?)
}

pub async fn run(args: Args) -> anyhow::Result<()> {
    if args.store_args.is_offline() {
        let (store, namespace, specs) = args.store_args.whole_store().await?;
        return collect_with(&args, async |remove| in_store(&args, &store, &namespace, &specs, remove).await).await;
    }
    let (client, namespace) = args.store_args.connect().await?;
    let operator = NamespaceClient::new(client, &namespace).await?;
    let collect = async |remove| match remove {
        true => Ok((serde_json::from_slice(&operator.post("/garbage", Vec::new()).await?)?, Vec::new())),
        false => Ok((operator.get("/garbage").await?, Vec::new())),
    };
    collect_with(&args, collect).await
}
