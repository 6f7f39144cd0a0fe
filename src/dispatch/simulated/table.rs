//! Holds the table of a Sweep that has ended against what its tasks really did, and against its status.

use std::collections::HashMap;

use super::objects::Objects;
use super::operator::{NAMESPACE, Process};
use super::world::World;
use crate::dispatch::SweepReport;
use crate::engine::SweepName;

pub async fn check(
    world: &World,
    leader: &Process,
    objects: &Objects,
    name: &SweepName,
    report: &SweepReport,
) -> Result<(), String> {
    let Process { store, handle, .. } = leader;
    let live = handle.inquiries.live(name, &objects.desired.sweeps[name].uid).await.unwrap();
    let table = store.shelf(NAMESPACE).table(name, None, None, live).await.map_err(|error| error.to_string())?;
    let (table, mut counts) = (table.ok_or("promise 1: there is no table")?, HashMap::<String, i64>::new());
    let columns = table.columns();
    for row in table.into_rows() {
        let cells = row.unwrap().into_iter().map(|cell| cell.map_or(String::new(), |cell| cell.get().replace('"', "")));
        let row: HashMap<_, _> = columns.iter().map(String::as_str).zip(cells).collect();
        let mut state = world.state();
        let task = state.judge().tasks.entry(row["sweep_task"].parse().unwrap()).or_default();
        let right = match &*row["sweep_state"] {
            "Succeeded" => row["key"] == format!("k{}", row["sweep_task"]),
            // Only after ten losses does one use a retry.
            "Failed" => {
                !task.stored
                    && !task.journaled
                    && task.failures + task.losses.saturating_sub(10) > objects.fewest_retries[name]
            }
            state => state == "Skipped" && report.view.tasks.failed > 0,
        };
        right.then_some(()).ok_or_else(|| format!("promise 1 or 4: {name} ends with the row {row:?}"))?;
        *counts.entry(row["sweep_state"].clone()).or_default() += 1;
    }
    let (counts, tasks) =
        (["Succeeded", "Failed", "Skipped"].map(|state| counts.get(state).copied().unwrap_or(0)), report.view.tasks);
    let agree = counts == [tasks.succeeded, tasks.failed, tasks.skipped];
    agree
        .then_some(())
        .ok_or_else(|| format!("promise 1: the table of {name} has {counts:?}, and its status {tasks:?}"))
}
