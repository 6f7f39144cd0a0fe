//! Compares what the tasks asked for with what their successes used.

use std::collections::BTreeMap;

use roaring::RoaringBitmap;
use serde::Serialize;

use crate::space::Plan;
use crate::store::{BestOutcomes, Error};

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

/// By the index of the step, the CPUs and the memory.
#[derive(Default)]
pub struct Usages(BTreeMap<(usize, u32, u64), Usage>);

impl Usages {
    /// Adds the successes of these tasks of a step.
    pub fn add(
        &mut self,
        step: usize,
        plan: &Plan,
        best_outcomes: &BestOutcomes,
        tasks: &RoaringBitmap,
    ) -> Result<(), Error> {
        for success in best_outcomes.of(tasks) {
            let (index, success) = success?;
            let Some((cpu_time, peak_memory)) = success.cpu_time.zip(success.peak_memory) else { continue };
            let (asked_cpus, asked_memory) = (success.cpus.unwrap_or(1), plan.resources_of(index).memory);
            let unused = || Usage { step: plan.step.clone(), asked_cpus, asked_memory, ..Usage::default() };
            let usage = self.0.entry((step, asked_cpus, asked_memory)).or_insert_with(unused);
            usage.tasks += 1;
            usage.run_seconds += success.ran.as_secs();
            usage.cpu_seconds += cpu_time.as_secs();
            usage.peak_memory = usage.peak_memory.max(peak_memory);
        }
        Ok(())
    }

    pub fn all(&self) -> Vec<&Usage> {
        self.0.values().collect()
    }
}
