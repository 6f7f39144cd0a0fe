//! One job in flight: its tasks by place, and what we have asked of it.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::Range;

use super::{Attempt, Cause, JobId, Time};
use crate::model::Sample;
use crate::wire::call::Take;
use crate::wire::inbox::Letter;

#[derive(Debug, Default)]
pub struct Job {
    pub id: Option<JobId>,
    /// All that it has been given, by place, each with when.
    pub tasks: Vec<(Attempt, Time)>,
    /// The places that it is to start.
    pub waiting: VecDeque<u32>,
    /// The places that we have asked back. They may still start, until it says otherwise.
    pub recalled: BTreeSet<u32>,
    /// Each with its start.
    pub running: BTreeMap<u32, Time>,
    /// The places of the first task on each of its CPUs, which had the whole walltime.
    pub first_round: Vec<u32>,
    /// It can be given more tasks.
    pub open: bool,

    /// What we want back from it, and the most that it has been told of.
    pub take: Take,
    pub told: Take,
    pub outbox: Vec<Letter>,
    pub cancelled: bool,
    /// The places that we have asked it to end.
    pub killed: BTreeSet<u32>,
    /// When we first wanted it gone.
    pub doomed: Option<Time>,
    /// When we last asked the scheduler to remove it.
    pub removed: Option<Time>,

    pub offset: u64,
    /// When the runner started.
    pub began: Option<Time>,
    pub delay: Option<Sample>,
    pub node: String,
    /// The digest of the image that it runs, and whether a registry can be asked for it by that.
    pub image: Option<(String, bool)>,
    /// A part of its journal cannot be read.
    pub damaged: bool,
    /// What the scheduler says of its end.
    pub cause: Option<Cause>,
    /// The attempts that were running when it ended without a word.
    pub cut_off: Vec<Attempt>,
    /// It has lost an attempt, and the pool has not been told why.
    pub lost: bool,
    /// When it last began, ended a task or was given one.
    pub active: Time,
    /// When its journal was last read to the end.
    pub seen: Option<Time>,
    /// When its journal last grew, or its claim was first seen.
    pub heard: Option<Time>,
    /// Since when none of its tasks runs or can start.
    pub settled: Option<Time>,
    /// Since when the scheduler says that it has ended.
    pub ended: Option<Time>,
    /// Polls in a row in which the scheduler did not list it.
    pub unlisted: u32,
    /// Its failure has been counted against the pool.
    pub blamed: bool,
    /// An edit has dropped some of its tasks.
    pub outdated: bool,
}

impl Job {
    pub fn attempt(&self, place: u32) -> Attempt {
        self.tasks[place as usize].0
    }

    /// Returns their places.
    pub fn give(&mut self, attempts: &[Attempt], now: Time) -> Range<u32> {
        let first = self.tasks.len() as u32;
        self.tasks.extend(attempts.iter().map(|attempt| (*attempt, now)));
        self.waiting.extend(first..self.tasks.len() as u32);
        self.active = now;
        first..self.tasks.len() as u32
    }

    /// The places that are running, or may yet.
    pub fn held(&self) -> impl Iterator<Item = u32> {
        self.running.keys().chain(&self.recalled).chain(&self.waiting).copied()
    }

    pub fn held_count(&self) -> u32 {
        (self.running.len() + self.recalled.len() + self.waiting.len()) as u32
    }

    /// Removes and returns the places in a range that have not started.
    pub fn unlist(&mut self, places: Range<u32>) -> Vec<u32> {
        let [from, to] = [places.start, places.end.max(places.start)]
            .map(|edge| self.waiting.partition_point(|place| *place < edge));
        let recalled = self.recalled.extract_if(places.start..places.end.max(places.start), |_| true);
        self.waiting.drain(from..to).chain(recalled).collect()
    }

    /// The scheduler no longer has it, or never did.
    pub fn gone(&self) -> bool {
        self.ended.is_some() || self.id.is_none() || self.unlisted >= 2
    }

    /// It counts against the pool's limits.
    pub fn is_live(&self) -> bool {
        self.settled.is_none() || !self.gone()
    }

    pub fn is_queued(&self) -> bool {
        self.began.is_none() && self.settled.is_none()
    }

    pub fn is_withdrawn(&self) -> bool {
        self.take == Take::Job
    }

    pub fn has_mail(&self) -> bool {
        self.settled.is_none() && (self.take > self.told || !self.outbox.is_empty())
    }

    /// Asks back its waiting tasks from this place on.
    pub fn recall_from(&mut self, place: u32) {
        self.recalled.extend(self.waiting.drain(self.waiting.partition_point(|waiting| *waiting < place)..));
        self.outbox.push(Letter::Skip(place..self.tasks.len() as u32));
    }

    /// Asks back so many of its last waiting tasks. A queued job gives back all, and stays queued if it can be fed.
    pub fn recall(&mut self, count: usize) {
        if self.began.is_none() && !self.open {
            return self.withdraw();
        }
        if self.began.is_none() {
            self.take = self.take.max(Take::Tasks);
        }
        let keep = if self.began.is_none() { 0 } else { self.waiting.len().saturating_sub(count) };
        if let Some(&place) = self.waiting.get(keep) {
            self.recall_from(place);
        }
    }

    /// It is to end when it has run what it has.
    pub fn close(&mut self) {
        if self.began.is_none() && self.waiting.is_empty() {
            self.withdraw();
        } else if std::mem::take(&mut self.open) {
            self.outbox.push(Letter::Skip(self.tasks.len() as u32..u32::MAX));
        }
    }

    /// It is to start no more tasks.
    pub fn withdraw(&mut self) {
        if !self.is_withdrawn() {
            (self.take, self.open) = (Take::Job, false);
            self.recalled.extend(self.waiting.drain(..));
            self.outbox.push(Letter::Skip(0..u32::MAX));
        }
    }

    pub fn kill(&mut self, place: u32) {
        self.outbox.extend(self.killed.insert(place).then_some(Letter::Kill(place)));
    }

    pub fn cancel(&mut self, now: Time) {
        self.withdraw();
        self.outbox.extend((!std::mem::replace(&mut self.cancelled, true)).then_some(Letter::Cancel));
        self.doomed.get_or_insert(now);
    }

    /// Stops following the job, and returns its id if it may still be alive.
    pub fn disown(&mut self) -> Option<JobId> {
        self.id.take().filter(|_| self.ended.is_none())
    }
}
