//! Compares what the tasks asked for with what their successes used.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::results::Table;
use crate::store::Error;

/// The successes of one step that asked for the same CPUs and memory.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    step: String,
    tasks: u64,
    asked_cpus: u32,
    /// In bytes, or 0 if the tasks take whatever the site gives.
    asked_memory: u64,
    run_seconds: f64,
    cpu_seconds: f64,
    /// The most that any one process had, in bytes.
    peak_memory: u64,
}

pub fn of(table: &Table) -> Result<Vec<Usage>, Error> {
    let mut all = Vec::new();
    for (plan, best_outcomes) in table.outcomes() {
        let mut by_size = BTreeMap::<_, Usage>::new();
        for success in best_outcomes.of(&best_outcomes.succeeded) {
            let (index, success) = success?;
            let Some((cpu_time, peak_memory)) = success.cpu_time.zip(success.peak_memory) else { continue };
            let (asked_cpus, asked_memory) = (success.cpus.unwrap_or(1), plan.resources_of(index).memory);
            let unused = || Usage { step: plan.step.clone(), asked_cpus, asked_memory, ..Usage::default() };
            let usage = by_size.entry((asked_cpus, asked_memory)).or_insert_with(unused);
            usage.tasks += 1;
            usage.run_seconds += success.ran.as_secs();
            usage.cpu_seconds += cpu_time.as_secs();
            usage.peak_memory = usage.peak_memory.max(peak_memory);
        }
        all.extend(by_size.into_values());
    }
    Ok(all)
}
