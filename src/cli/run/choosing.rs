//! Runs only some of a Sweep's points.

use std::collections::BTreeSet;

use anyhow::bail;
use roaring::RoaringBitmap;

use crate::cli::manifest::Manifests;
use crate::cli::results::{Condition, Filter};
use crate::cli::{BadInput, expand};
use crate::space::{Inputs, StepGraph};
use crate::store::{Definition, Expansion, Location, NamespaceStore};
use crate::text::counted;

/// The indexes of the points that meet the conditions of `--where`.
pub async fn points(
    conditions: Vec<Condition>,
    manifests: &Manifests,
    store: &Location,
) -> anyhow::Result<RoaringBitmap> {
    if manifests.sweep.spec.search.is_some() {
        bail!(BadInput("--where: a search chooses its own points; to try it, lower spec.search.trials".into()));
    }
    let space = expand::points(manifests, store).await?;
    let filter = Filter::new(conditions, &space.names)?;
    let chosen: RoaringBitmap = (0..space.count()).filter(|index| filter.matches_point(&space.point(*index))).collect();
    if chosen.is_empty() {
        bail!(BadInput(format!("--where: none of the {} points fits", space.count())));
    }
    Ok(chosen)
}

/// Fails if jobs hold tasks of other points. The engine would take those for removed, and cancel them.
pub async fn spare_other_jobs(
    store: &NamespaceStore,
    manifests: &Manifests,
    last_run: &Definition,
    only: &RoaringBitmap,
) -> anyhow::Result<()> {
    let sweep = &manifests.sweep.name;
    let held: BTreeSet<_> = store.in_flight().await?.attempts_of(sweep).map(|attempt| attempt.task).collect();
    if held.is_empty() {
        return Ok(());
    }
    let count_held = async |only| {
        let inputs = Inputs { lenient: false, only, ..manifests.inputs() };
        let wanted = Definition::new(String::new(), manifests.sweep.spec.clone(), inputs, None);
        let expansion = Expansion {
            records: store,
            sweep,
            earlier: Some(last_run),
            read_all: false,
            uploads: &mut BTreeSet::new(),
        };
        let graph: StepGraph = expansion.run(wanted).await??.graph;
        anyhow::Ok(held.iter().filter(|task| graph.plans().any(|plan| plan.tasks.index(**task).is_some())).count())
    };
    match count_held(None).await?.saturating_sub(count_held(Some(only.clone())).await?) {
        0 => Ok(()),
        others => bail!(
            "jobs hold {}, which this would cancel; first take them up with `sweepgrid run`, without --where",
            counted(others, "other task")
        ),
    }
}
