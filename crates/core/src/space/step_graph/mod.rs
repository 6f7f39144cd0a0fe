//! A Sweep's steps with their tasks, as far as those are known.
//!
//! A task's key covers the keys of its inputs, so most keys follow from the spec before anything runs. Only two events
//! change a Sweep's tasks later: a step writes a table, or a task fails and a later step tolerates the failure.

mod builder;
mod dependencies;
mod need;
mod steps;
mod tally;

use std::sync::Arc;

pub use builder::GraphBuilder;
pub(super) use dependencies::is_generated;
pub(super) use need::INPUTS;
pub use need::Need;
use roaring::RoaringBitmap;
pub use steps::{MAIN, locate, steps};
pub use tally::Tally;

use super::points::Outline;
use super::{Inputs, Invalid, Plan, Policy, Search, recipe};
use crate::api::SweepSpec;

#[derive(Debug, Clone)]
pub struct Step {
    pub name: String,
    /// The step's plan, or the reason why the step has no tasks.
    pub plan: Result<Arc<Plan>, String>,
    /// How the step's tasks are run. It is known even without a plan, because jobs of the step may still be in flight.
    pub policy: Policy,
    /// True if the step writes a table that has not been read yet. The table is read when the step's tasks have ended.
    pub unread: bool,
    /// The indexes of the tasks that have failed, as far as the step's outcomes have been read.
    pub failed: RoaringBitmap,
    /// The indexes of the tasks that are skipped because an input failed, as far as the outcomes have been read.
    pub skipped: RoaringBitmap,
}

#[derive(Debug, Clone, Default)]
pub struct StepGraph {
    /// The steps, ordered so that each comes after the steps that it needs.
    pub steps: Vec<Step>,
    /// True if the spec has `steps`, and false if it has `task`.
    pub is_workflow: bool,
    /// True if only some of the Sweep's points were chosen to run.
    pub is_partial: bool,
    /// A problem that keeps later steps from getting their tasks although the spec is valid, such as an unreadable
    /// table.
    pub flaw: Option<Invalid>,
    pub warnings: Vec<String>,
}

impl StepGraph {
    /// The Sweep's steps as they are before any task has run.
    pub fn new(spec: &SweepSpec, inputs: &Inputs) -> Result<Self, Invalid> {
        let mut builder = GraphBuilder::new(spec, inputs)?;
        while builder.next_points()?.is_some() {
            builder.plan(inputs)?;
        }
        Ok(builder.graph)
    }

    /// Checks what the CRD's schema cannot, as far as that is possible without the inputs and without looking at each
    /// point.
    pub fn check(spec: &SweepSpec) -> Result<(), Invalid> {
        let mut names = match Outline::new(spec, &Inputs::lenient()) {
            Ok(outline) => Some(outline.names),
            Err(invalid) if invalid.awaited => None,
            Err(invalid) => return Err(invalid),
        };
        if let Some(search) = Search::new(spec, names.as_deref().unwrap_or_default())?
            && let Some(names) = &mut names
        {
            names.extend(search.names);
        }
        // With a table missing, any name may be a parameter.
        let given: Vec<_> = steps(spec).into_iter().flat_map(|step| step.over).flatten().collect();
        for node in dependencies::Dependencies::new(spec, names.as_ref().unwrap_or(&given))?.nodes {
            let step = &node.step;
            let all_known = names.as_deref().filter(|_| node.tables.is_empty());
            let checked =
                recipe::recipe(step, all_known, &Inputs::lenient()).and_then(|_| Plan::policy(spec, step, None));
            checked.map_err(|invalid| locate(spec, &step.name, invalid))?;
        }
        Ok(())
    }

    /// Whether some task links to data that no pool is known to have.
    pub fn lacks_site_data(&self) -> bool {
        self.plans()
            .any(|plan| plan.classes.iter().filter_map(|class| class.tasks.min()).any(|it| plan.is_stranded(it)))
    }

    pub fn plans(&self) -> impl Iterator<Item = &Arc<Plan>> {
        self.steps.iter().filter_map(|step| step.plan.as_ref().ok())
    }
}
