//! The Sweep that a command is about, and its points.

use std::path::PathBuf;

use kube::api::ObjectMeta;

use crate::api::SweepSpec;
use crate::cli::BadInput;
use crate::names::SweepName;
use crate::space::{GraphBuilder, Inputs, Invalid, Space};

/// A Sweep that is valid as far as the files show.
pub struct SweepFile {
    pub name: SweepName,
    pub spec: SweepSpec,
    pub metadata: ObjectMeta,
    /// The folder of the Sweep's file, to which `local` is relative.
    pub dir: PathBuf,
    /// The Sweep's points, or `None` if the files lack one of its tables.
    pub space: Option<Space>,
}

impl SweepFile {
    pub(super) fn expand(&mut self, inputs: &Inputs) -> Result<(), BadInput> {
        match points(&self.spec, inputs) {
            Err(invalid) if !invalid.awaited => return Err(BadInput(format!("Sweep {}: {invalid}", self.name))),
            space => self.space = space.ok(),
        }
        Ok(())
    }
}

/// Returns the points that are known before anything runs. Also makes every check that needs no task's key.
pub fn points(spec: &SweepSpec, inputs: &Inputs) -> Result<Space, Invalid> {
    let mut builder = GraphBuilder::new(spec, inputs)?;
    while builder.next_points()?.is_some() && spec.steps.is_some() {
        builder.plan(inputs)?;
    }
    Ok(builder.base)
}
