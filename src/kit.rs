//! Gathers the files from which the runner sets up one task on the user's machine, for `sweepgrid shell`.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::{Stream, StreamExt, stream};
use k8s_openapi::ByteString;

use crate::backend::job_for_shell;
use crate::engine::StoredInputs;
use crate::names::SweepName;
use crate::record::Success;
use crate::results::Table;
use crate::space::{Invalid, Item, TaskKey};
use crate::store::{Error, NamespaceStore};
use crate::wire::layout;

/// Bytes to append to the file of this name.
pub type KitPiece = (String, ByteString);

fn pieces_of(store: NamespaceStore, item: Arc<Item>) -> impl Stream<Item = Result<KitPiece, Error>> {
    stream::try_unfold((store, item, Some(0)), |(store, item, offset)| async move {
        let Some(offset) = offset else { return Ok(None) };
        let bytes = store.piece(&item, offset).await?;
        let next = Some(offset + bytes.len() as u64).filter(|next| *next < item.size);
        Ok(Some(((layout::stream(&item.name), ByteString(bytes)), (store, item, next))))
    })
}

/// The files of a job that has only this task. `table` must have all steps.
pub async fn of_task(
    store: NamespaceStore,
    sweep: &SweepName,
    table: &Table,
    task: TaskKey,
) -> Result<impl Stream<Item = Result<KitPiece, Error>> + Send + use<>, Error> {
    let refuse = |problem: &str| Error::Elsewhere(Invalid::new("--where", problem).to_string());
    let found = table.outcomes().find_map(|(plan, _)| Some((plan, plan.tasks.index(task)?)));
    let (plan, index) = found.ok_or_else(|| refuse("the Sweep no longer has that task"))?;
    let mut inputs = StoredInputs::default();
    for need in &plan.needs {
        let group = need.group(index);
        let mut successes = Vec::new();
        for (_, earlier) in table.outcomes().filter(|(earlier, _)| earlier.step == need.earlier.step) {
            for input in earlier.of(need.inputs(group).filter(|it| earlier.succeeded.contains(*it))) {
                successes.push(input.map(|(index, success)| (index, Success::of(&success)))?);
            }
        }
        if successes.len() < need.inputs(group).len() {
            return Err(refuse("that task's inputs have not all succeeded"));
        }
        inputs.successes.push(BTreeMap::from([(group, successes)]));
    }
    let step = sweep.step(&plan.step);
    let handed = store.hand_over(&step, plan, inputs).await?;
    let (files, items) = job_for_shell(&step, plan, index, &handed);
    let files = stream::iter(files).map(|(name, bytes)| Ok((name, ByteString(bytes))));
    Ok(files.chain(stream::iter(items).flat_map(move |item| pieces_of(store.clone(), item))))
}
