//! The tasks that one job has been given. Each has a position in the job, and the runner starts them in that order.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use crate::record::Attempt;
use crate::space::TaskKey;
use crate::time::{Span, Time};

/// A position that is neither waiting, recalled nor running has ended, or has been given back.
#[derive(Debug, Default)]
pub struct JobTasks {
    /// Every attempt that the job has been given, by position, with when it was given.
    given: Vec<(Attempt, Time)>,
    /// The positions that the job is to start, in order.
    waiting: VecDeque<u32>,
    /// The positions that we have asked back. They may still start, until the job says that they will not.
    recalled: BTreeSet<u32>,
    /// The positions that are running, with when each started.
    running: BTreeMap<u32, Time>,
    /// The position of the first task in each slot. Only these had the job's whole walltime.
    first_round: Vec<u32>,
}

impl JobTasks {
    pub fn attempt(&self, position: u32) -> Attempt {
        self.given[position as usize].0
    }

    pub fn given_at(&self, position: u32) -> Time {
        self.given[position as usize].1
    }

    pub fn last_given_at(&self) -> Option<Time> {
        self.given.last().map(|(_, at)| *at)
    }

    pub fn all(&self) -> impl Iterator<Item = Attempt> {
        self.given.iter().map(|(attempt, _)| *attempt)
    }

    pub fn given_count(&self) -> u32 {
        self.given.len() as u32
    }

    pub fn waiting(&self) -> impl DoubleEndedIterator<Item = TaskKey> {
        self.waiting.iter().map(|position| self.attempt(*position).task)
    }

    pub fn waiting_count(&self) -> u64 {
        self.waiting.len() as u64
    }

    pub fn recalled_count(&self) -> u64 {
        self.recalled.len() as u64
    }

    /// The positions that are running, with when each started.
    pub fn running(&self) -> impl ExactSizeIterator<Item = (u32, Time)> {
        self.running.iter().map(|(position, started)| (*position, *started))
    }

    /// When the task at a position started, if it is running.
    pub fn running_since(&self, position: u32) -> Option<Time> {
        self.running.get(&position).copied()
    }

    /// The tasks that are running or may yet run, each with its position.
    pub fn held(&self) -> impl Iterator<Item = (u32, TaskKey)> {
        let positions = self.running.keys().chain(&self.recalled).chain(&self.waiting);
        positions.map(|position| (*position, self.attempt(*position).task))
    }

    pub fn held_count(&self) -> u32 {
        (self.running.len() + self.recalled.len() + self.waiting.len()) as u32
    }

    pub fn first_round(&self) -> &[u32] {
        &self.first_round
    }

    /// Returns the positions of the new tasks.
    pub(super) fn give(&mut self, attempts: &[Attempt], now: Time) -> Range<u32> {
        let first = self.given_count();
        self.given.extend(attempts.iter().map(|attempt| (*attempt, now)));
        self.waiting.extend(first..self.given_count());
        first..self.given_count()
    }

    /// The position of the waiting task that has `before` others ahead of it.
    pub(super) fn waiting_position(&self, before: usize) -> Option<u32> {
        self.waiting.get(before).copied()
    }

    pub(super) fn recall_from(&mut self, position: u32) {
        let first = self.waiting.partition_point(|waiting| *waiting < position);
        self.recalled.extend(self.waiting.drain(first..));
    }

    /// Removes and returns the positions in a range that have not started.
    pub(super) fn take_unstarted(&mut self, positions: Range<u32>) -> Vec<u32> {
        let positions = positions.start..positions.end.max(positions.start);
        let from = self.waiting.partition_point(|position| *position < positions.start);
        let to = self.waiting.partition_point(|position| *position < positions.end);
        let recalled = self.recalled.extract_if(positions, |_| true);
        self.waiting.drain(from..to).chain(recalled).collect()
    }

    pub(super) fn start(&mut self, position: u32, slots: u32, at: Time) {
        self.running.insert(position, at);
        if self.first_round.len() < slots as usize {
            self.first_round.push(position);
        }
    }

    pub(super) fn postpone_starts(&mut self, by: Span, now: Time) {
        for started in self.running.values_mut() {
            *started = (*started + by).min(now);
        }
    }

    /// Returns when the task started, or `None` if it was not running.
    pub(super) fn end(&mut self, position: u32) -> Option<Time> {
        self.running.remove(&position)
    }
}
