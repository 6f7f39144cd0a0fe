//! Checks the table of a Sweep that has ended against what its tasks really did, and against its status.

use std::collections::HashMap;

use super::checker::AttemptId;
use super::objects::Objects;
use super::operator::{NAMESPACE, Process};
use super::world::{State, World};
use crate::dispatch::SweepReport;
use crate::names::SweepName;
use crate::results::Table;

/// Checks that no cause of a success has changed. `input` is the success that the table shows for the same point in the
/// step before.
fn check_causes(
    state: &State,
    success: AttemptId,
    input: Option<AttemptId>,
    keeps_old_setups: bool,
) -> Result<(), &'static str> {
    let checker = &state.runners.observer;
    let job = &checker.jobs[success.job];
    if job.setup != checker.setups[&job.pool] && !keeps_old_setups {
        Err("which ran with another setup than its pool has")
    } else if checker.input_of(success) != input {
        Err("which was made from another result than the table has")
    } else if checker.written.contains(&success) && !state.has_output(success) {
        Err("whose output is not in the store")
    } else {
        Ok(())
    }
}

/// Checks each row of the Sweep's table, and then the counts in its status.
pub async fn check(
    world: &World,
    leader: &Process,
    objects: &Objects,
    name: &SweepName,
    report: &SweepReport,
) -> Result<(), String> {
    let Process { store, handle, .. } = leader;
    let live = handle.queries.live(name, &objects.desired.sweeps[name].uid).await.unwrap();
    let table =
        Table::read(&store.namespace(NAMESPACE), name, None, None, live).await.map_err(|error| error.to_string())?;
    let table = table.ok_or("promise 1: there is no table")?;
    if table.search_status() != report.view.search {
        return Err(format!(
            "promise 1: {name} has {:?}, and its status {:?}",
            table.search_status(),
            report.view.search
        ));
    }
    let columns = table.columns();
    let mut counts = HashMap::<String, i64>::new();
    // The latest success of each point. Rows come step by step, so that is the success in the step before.
    let mut successes = HashMap::new();
    for row in table.into_rows() {
        let cells = row.unwrap().into_iter().map(|cell| cell.map_or(String::new(), |cell| cell.get().replace('"', "")));
        let row: HashMap<_, _> = columns.iter().map(String::as_str).zip(cells).collect();
        let mut state = world.state();
        if matches!(&*row["sweep_state"], "Succeeded" | "Pruned") {
            let success = AttemptId { job: row["job"].parse().unwrap(), position: row["place"].parse().unwrap() };
            let input = successes.insert(row["i"].clone(), success);
            let keeps_old_setups = objects.any_setup.contains(name) || report.stale.total() > 0;
            check_causes(&state, success, input, keeps_old_setups)
                .map_err(|why| format!("promise 11: {name} ends with the row {row:?}, {why}"))?;
        }
        let key = row["sweep_task"].parse().unwrap();
        let has_result = state.checker().has_result(key);
        let task = state.checker().tasks.entry(key).or_default();
        let is_right = match &*row["sweep_state"] {
            "Succeeded" | "Pruned" => row["key"] == format!("k{}", row["sweep_task"]),
            // A lost attempt uses a retry only after the first ten.
            "Failed" => !has_result && task.failures + task.losses.saturating_sub(10) > objects.fewest_retries[name],
            state => state == "Skipped" && report.view.tasks.failed > 0,
        };
        if !is_right {
            return Err(format!("promise 1 or 4: {name} ends with the row {row:?}"));
        }
        *counts.entry(row["sweep_state"].clone()).or_default() += 1;
    }
    let counts = ["Succeeded", "Pruned", "Failed", "Skipped"].map(|state| counts.get(state).copied().unwrap_or(0));
    let tasks = report.view.tasks;
    if counts != [tasks.succeeded, tasks.pruned, tasks.failed, tasks.skipped] {
        return Err(format!("promise 1: the table of {name} has {counts:?}, and its status {tasks:?}"));
    }
    Ok(())
}
