//! What stays in memory of a success that a later step needs. A step may have millions, so each takes only 40 bytes of
//! its own, and its result is in a temporary file.

use std::ops::Range;
use std::sync::Arc;

use super::{ArchiveRef, Columns, Outcome, Setup};
use crate::names::{PoolName, ShardName};
use crate::spill::{Spill, Spilled};
use crate::time::Time;
use crate::wire::layout::Artifact;

/// What the successes of one job mostly have in common.
#[derive(Debug, PartialEq)]
pub struct Origin {
    pub pool: PoolName,
    pub shard: ShardName,
    pub job: u32,
    pub attempt: u32,
    pub setup: Option<Setup>,
    replaces: Option<u32>,
    has_outputs: bool,
    result: ResultPlace,
}

#[derive(Debug)]
enum ResultPlace {
    Empty,
    /// The result is JSON in this spill.
    Spilled(Spill),
    InMemory(Box<Columns>),
}

/// A result in memory belongs to one success, so its place equals no other.
impl PartialEq for ResultPlace {
    fn eq(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Empty, Self::Empty) => true,
            (Self::Spilled(own), Self::Spilled(other)) => own == other,
            _ => false,
        }
    }
}

/// The result of one success.
pub enum KeptResult<'a> {
    InMemory(&'a Columns),
    /// The result as JSON.
    Spilled(Spilled),
}

#[derive(Debug, Clone)]
pub struct Success {
    pub origin: Arc<Origin>,
    at: Time,
    outputs_position: u32,
    outputs_bytes: u64,
    /// Where the result is in its spill, if it is in one.
    result_offset: u64,
    result_bytes: u32,
}

impl Success {
    pub fn of(outcome: &Outcome) -> Self {
        let (result, range) = match &outcome.spilled_result {
            Some(spilled) => (ResultPlace::Spilled(spilled.spill.clone()), spilled.range.clone()),
            None if outcome.result.is_empty() => (ResultPlace::Empty, 0..0),
            None => (ResultPlace::InMemory(Box::new(outcome.result.clone())), 0..0),
        };
        Self::with_result(outcome, result, range)
    }

    /// Only as much as it takes to choose between two successes.
    pub fn without_result(outcome: &Outcome) -> Self {
        Self::with_result(outcome, ResultPlace::Empty, 0..0)
    }

    fn with_result(outcome: &Outcome, result: ResultPlace, range: Range<u64>) -> Self {
        let Outcome { job, attempt, setup, replaces, outputs, at, .. } = *outcome;
        let (pool, shard) = (outcome.pool.clone(), outcome.shard.clone());
        let origin = Origin { pool, shard, job, attempt, setup, replaces, has_outputs: outputs.is_some(), result };
        Self {
            origin: Arc::new(origin),
            at,
            outputs_position: outputs.map_or(0, |outputs| outputs.position),
            outputs_bytes: outputs.map_or(0, |outputs| outputs.bytes),
            result_offset: range.start,
            result_bytes: (range.end - range.start) as u32,
        }
    }

    /// Chooses between two successes of a task that both count. A rerun beats the success that it replaced. Of two
    /// copies, the one that we learnt of first stays the result.
    pub fn beats(&self, other: &Self) -> bool {
        (other.origin.replaces, self.at, self.origin.attempt) < (self.origin.replaces, other.at, other.origin.attempt)
    }

    pub fn has_outputs(&self) -> bool {
        self.origin.has_outputs
    }

    pub fn outputs_bytes(&self) -> u64 {
        self.outputs_bytes
    }

    /// The archive of the success's outputs and its size, if there is one.
    pub fn outputs(&self) -> Option<(ArchiveRef, u64)> {
        let archive = || ArchiveRef {
            shard: self.origin.shard.clone(),
            job: self.origin.job,
            position: self.outputs_position,
            artifact: Artifact::Outputs,
        };
        (self.outputs_bytes > 0).then(|| (archive(), self.outputs_bytes))
    }

    /// The success's result, unless that is empty.
    pub fn result(&self) -> Option<KeptResult<'_>> {
        let range = self.result_offset..self.result_offset + u64::from(self.result_bytes);
        match &self.origin.result {
            ResultPlace::Empty => None,
            ResultPlace::InMemory(result) => Some(KeptResult::InMemory(result)),
            ResultPlace::Spilled(spill) => Some(KeptResult::Spilled(spill.slice(range))),
        }
    }
}
