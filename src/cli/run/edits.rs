//! Tells the user which files have changed since the last run, and asks before that throws much work away.

use std::collections::{BTreeSet, HashSet};

use anyhow::bail;
use roaring::RoaringBitmap;

use crate::cli::local::changes;
use crate::cli::manifest::Manifests;
use crate::cli::output::{ask, can_ask};
use crate::cli::store_args::setups;
use crate::results::{Live, Table};
use crate::space::Inputs;
use crate::store::{Definition, Expansion, NamespaceStore};
use crate::text::counted;

/// Tasks that took no more than this together run again without a question.
const CPU_HOURS_UNASKED: f64 = 1.0;

/// How many of the last run's successes are about to run again, and how many CPU-hours they took.
async fn work_to_repeat(
    store: &NamespaceStore,
    manifests: &Manifests,
    last_run: &Definition,
    only: Option<&RoaringBitmap>,
) -> anyhow::Result<(u64, f64)> {
    let sweep = &manifests.sweep.name;
    let inputs = Inputs { lenient: false, only: only.cloned(), ..manifests.inputs() };
    let wanted = Definition::new(String::new(), manifests.sweep.spec.clone(), inputs, None);
    let expansion =
        Expansion { records: store, sweep, earlier: Some(last_run), read_all: true, uploads: &mut BTreeSet::new() };
    let next = expansion.run_on(wanted, &setups(&manifests.pools)).await??;
    let last = Table::read_outcomes(store, sweep, None, None, Live::default()).await?;
    let (mut tasks, mut hours) = (0, 0.0);
    for (old, successes) in last.iter().flat_map(Table::outcomes) {
        let same_step = next.graph.steps.iter().zip(&next.best_outcomes).find(|(step, _)| step.name == old.step);
        let Some((Ok(new), stored)) = same_step.map(|(step, stored)| (&step.plan, stored)) else { continue };
        let point = |values: Vec<String>| blake3::hash(values.join("\0").as_bytes());
        let to_run = (0..new.tasks.count()).filter(|index| !stored.succeeded.contains(*index));
        let to_run: HashSet<_> = to_run.map(|index| point(new.packed_values(index))).collect();
        for success in successes.of(&successes.succeeded) {
            let (index, success) = success?;
            // A search starts over, with trials of its own.
            if old.series() != new.series() || to_run.contains(&point(old.packed_values(index))) {
                tasks += 1;
                hours += success.cpu_hours();
            }
        }
    }
    Ok((tasks, hours))
}

pub async fn announce(
    store: &NamespaceStore,
    manifests: &Manifests,
    last_run: &Definition,
    only: Option<&RoaringBitmap>,
) -> anyhow::Result<()> {
    let Some(changes) = changes::between(&last_run.inputs, &manifests.local.inputs) else { return Ok(()) };
    // The session reports whatever keeps the store from being read.
    let (tasks, hours) = work_to_repeat(store, manifests, last_run, only).await.unwrap_or_default();
    if tasks == 0 {
        stderr_line!("since the last run, {changes}");
        return Ok(());
    }
    stderr_line!("since the last run, {changes}, so {} will run again", counted(tasks, "successful task"));
    if hours > CPU_HOURS_UNASKED && can_ask() && !ask(&format!("They took {hours:.1} CPU-hours. Run them again?"))? {
        bail!("nothing was run; if tasks do not need those files, list them in .gitignore");
    }
    Ok(())
}
