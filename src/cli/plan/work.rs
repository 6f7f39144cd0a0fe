//! What applying a Sweep would run, step by step.

use serde::Serialize;

use crate::cli::output::aligned;
use crate::space::Step;
use crate::store::{BestOutcomes, Expanded};

/// The counts of one step's tasks. They are `None` if the step's tasks are not known yet.
#[derive(Serialize)]
pub struct StepWork {
    name: String,
    tasks: Option<u64>,
    pub reused: Option<u64>,
    /// The tasks that would stay failed or skipped.
    failed: Option<u64>,
    pub run: Option<u64>,
    /// Why the step's tasks are not known yet.
    #[serde(skip)]
    why: Option<String>,
}

pub fn work(Expanded { graph, best_outcomes, .. }: &Expanded) -> Vec<StepWork> {
    let of_step = |(step, best_outcomes): (&Step, &BestOutcomes)| {
        let tasks = step.plan.as_ref().ok().map(|plan| u64::from(plan.tasks.count()));
        let reused = best_outcomes.succeeded.len();
        let failed = step.failed.len() + step.skipped.len();
        let why = step.plan.clone().err();
        let run = tasks.map(|tasks| tasks - reused - failed);
        StepWork {
            name: step.name.clone(),
            tasks,
            reused: tasks.and(Some(reused)),
            failed: tasks.and(Some(failed)),
            run,
            why,
        }
    };
    graph.steps.iter().zip(best_outcomes).map(of_step).collect()
}

pub fn text(steps: &[StepWork]) -> String {
    let row = |step: &StepWork| {
        let [tasks, reused, failed, run] = [step.tasks, step.reused, step.failed, step.run]
            .map(|count| count.map_or("?".into(), |count| count.to_string()));
        [step.name.clone(), tasks, reused, failed, run]
    };
    let notes = steps.iter().filter_map(|step| Some(format!("Step {} {}.\n", step.name, step.why.as_ref()?)));
    aligned(["STEP", "TASKS", "REUSED", "FAILED", "TO RUN"], steps.iter().map(row)) + &notes.collect::<String>() + "\n"
}
