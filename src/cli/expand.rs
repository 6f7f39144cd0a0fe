//! `sweepgrid expand`.

use anyhow::Context;
use serde_json::value::to_raw_value;

use super::manifest::{self, Manifests};
use super::output::{Format, Printer};
use super::store_args::open_store;
use crate::space::{Space, table_uploads};
use crate::store::Location;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    files: manifest::Args,
    /// The store from which a `stored` table is read: a directory, or s3://BUCKET/PREFIX.
    #[arg(long, value_name = "STORE", default_value_t)]
    store: Location,
    /// The format of the list, which has a column for each parameter. In JSON every value is a string.
    #[arg(short, long, value_name = "FORMAT", default_value = "csv")]
    output: Format,
}

/// The points of the Sweep. Where the manifests are not enough, as for a stored table, the store is read too.
pub async fn points(manifests: &Manifests, store: &Location) -> anyhow::Result<Space> {
    if let Some(space) = &manifests.sweep.space {
        return Ok(space.clone());
    }
    let spec = &manifests.sweep.spec;
    let mut inputs = manifests.inputs();
    if !table_uploads(spec).is_empty() {
        let hint = "it has a stored table; put the table in the store with `sweepgrid upload`, or give the --store that \
                    holds it";
        let store = open_store(store).await.context(hint)?;
        store.namespace(&manifests.namespace).add_tables(spec, &mut inputs).await?;
    }
    Ok(manifest::points(spec, &inputs)?)
}

pub async fn run(args: &Args) -> anyhow::Result<()> {
    let manifests = args.files.read()?;
    let space = points(&manifests, &args.store).await.with_context(|| format!("Sweep {}", manifests.sweep.name))?;
    for warning in &space.warnings {
        stderr_line!("warning: {warning}");
    }
    for step in manifests.sweep.spec.parameters.iter().filter_map(|entry| entry.table.as_ref()?.step.as_ref()) {
        stderr_line!("warning: the table that step {step} writes is left out; `sweepgrid results` has its rows");
    }
    if manifests.sweep.spec.search.is_some() {
        stderr_line!("warning: the trials of the search are left out, since they are chosen as it runs");
    }
    if space.names.is_empty() {
        return Ok(());
    }
    let mut printer = Printer::new(args.output, space.names.clone())?;
    for index in 0..space.count() {
        printer.row(&space.point(index).iter().map(|value| to_raw_value(value).ok()).collect::<Vec<_>>())?;
    }
    Ok(printer.finish()?)
}
