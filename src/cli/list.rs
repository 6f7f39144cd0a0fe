//! `sweepgrid list`.

use std::collections::BTreeMap;

use anyhow::Context;
use indicatif::HumanBytes;
use kube::api::ListParams;
use kube::{Api, ResourceExt};
use serde_json::value::to_raw_value;
use serde_json::{Value, json};

use super::operator_client::NamespaceClient;
use super::output::{Format, Printer};
use super::store_args;
use crate::api::Sweep;
use crate::dispatch::RunStatus;
use crate::names::SweepName;
use crate::results::inventory::{Inventory, StoredSweep};

#[derive(clap::Args)]
pub struct Args {
    /// The format of the list. Default: table on a terminal, and otherwise csv.
    #[arg(short, long, value_name = "FORMAT")]
    output: Option<Format>,
    #[command(flatten)]
    store_args: store_args::Args,
}

/// The inventory, and the state of each of its Sweeps.
type Listing = (Inventory, BTreeMap<SweepName, String>);

async fn in_store(args: &store_args::Args) -> anyhow::Result<Listing> {
    let (store, namespace, _) = args.whole_store().await?;
    let store = store.namespace(&namespace);
    let (inventory, mut states) = (Inventory::read(&store).await?, BTreeMap::new());
    for sweep in &inventory.sweeps {
        let state = match sweep {
            _ if RunStatus::is_alive(&store, &sweep.name).await.is_ok_and(|alive| alive == Some(true)) => "Running",
            StoredSweep { trouble: Some(_), .. } => "Damaged",
            StoredSweep { has_jobs: true, .. } => "Detached",
            _ if sweep.has_succeeded() => "Succeeded",
            StoredSweep { failed: 1.., .. } => "Failed",
            _ => "Unfinished",
        };
        states.insert(sweep.name.clone(), state.into());
    }
    Ok((inventory, states))
}

async fn in_cluster(args: &store_args::Args) -> anyhow::Result<Listing> {
    let (client, namespace) = args.connect().await?;
    let objects = Api::<Sweep>::namespaced(client.clone(), &namespace).list(&ListParams::default()).await;
    let mut inventory: Inventory = NamespaceClient::new(client, &namespace).await?.get("/inventory").await?;
    let mut states = BTreeMap::new();
    for sweep in objects.context("cannot list the Sweeps")? {
        let name = SweepName::from(sweep.name_any());
        if inventory.sweeps.iter().all(|stored| stored.name != name) {
            inventory.sweeps.push(StoredSweep { name: name.clone(), ..StoredSweep::default() });
        }
        let phase = sweep.status.and_then(|status| status.phase);
        states.insert(name, phase.map_or("Pending".into(), |phase| format!("{phase:?}")));
    }
    Ok((inventory, states))
}

pub async fn run(Args { output, store_args }: Args) -> anyhow::Result<()> {
    let listing = if store_args.is_offline() { in_store(&store_args).await } else { in_cluster(&store_args).await };
    let (Inventory { sweeps, uploads }, states) = listing?;
    let format = output.unwrap_or_else(Format::for_stdout);
    let is_for_people = format == Format::Table;
    let size = |bytes: u64| if is_for_people { json!(HumanBytes(bytes).to_string()) } else { json!(bytes) };
    let size_column = if is_for_people { "size" } else { "bytes" };
    let columns = ["kind", "name", "state", "tasks", "succeeded", "failed", "files", size_column, "cpu_hours"];
    let mut printer = Printer::new(format, columns.map(String::from).into())?;
    let mut row = |cells: Value| {
        printer.row(&cells.as_array().into_iter().flatten().map(|cell| to_raw_value(cell).ok()).collect::<Vec<_>>())
    };
    for StoredSweep { name, tasks, succeeded, failed, bytes, cpu_hours, trouble, .. } in &sweeps {
        let (state, hours) = (states.get(name).map_or("Deleted", String::as_str), (cpu_hours * 1e4).round() / 1e4);
        row(json!(["Sweep", name, state, tasks, succeeded, failed, null, size(*bytes), hours]))?;
        if let Some(trouble) = trouble {
            stderr_line!("warning: Sweep {name}: {trouble}");
        }
    }
    for upload in uploads {
        let state = if sweeps.iter().any(|sweep| sweep.uploads.contains(&upload.name)) { "InUse" } else { "Unused" };
        row(json!(["Upload", upload.name, state, null, null, null, upload.files, size(upload.bytes), null]))?;
    }
    Ok(printer.finish()?)
}
