//! Reads the records of a Sweep that is damaged, so that its jobs can be followed until it is repaired.

use std::collections::BTreeSet;

use async_trait::async_trait;
use bytes::Bytes;

use super::expansion::{EachOutcome, Records};
use super::{ArchiveRef, Error, NamespaceStore};
use crate::api::SweepSpec;
use crate::names::{StepId, SweepName};
use crate::record::Setups;
use crate::space::{Inputs, Trial};

/// A store's records, without the trials that are damaged.
pub struct IntactRecords<'a>(pub &'a NamespaceStore);

#[async_trait]
impl Records for IntactRecords<'_> {
    async fn complete(&self, spec: &SweepSpec, uploads: BTreeSet<String>, inputs: &mut Inputs) -> Result<(), Error> {
        self.0.complete(spec, uploads, inputs).await
    }

    async fn setups(&self, sweep: &SweepName) -> Result<Setups, Error> {
        self.0.setups(sweep).await
    }

    async fn trials(&self, sweep: &SweepName, series: &str) -> Result<Vec<Trial>, Error> {
        self.0.intact_trials(sweep, series).await
    }

    async fn damaged(&self, step: &StepId) -> Result<BTreeSet<ArchiveRef>, Error> {
        self.0.damaged(step).await
    }

    async fn each_outcome(&self, step: &StepId, each: &mut EachOutcome<'_>) -> Result<(), Error> {
        self.0.each_outcome(step, each).await
    }

    async fn archive(&self, step: &StepId, archive: &ArchiveRef, offset: u64) -> Result<Bytes, Error> {
        self.0.archive(step, archive, offset).await
    }
}
