//! Whether a stored success still counts: its pool's setup is the same, so are its inputs, and its outputs are whole.
//!
//! Nothing is ever struck from the store. A success is judged each time it is read, so one whose causes come back counts
//! again, and a revert costs nothing. The engine and the results table both judge by this module.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::names::PoolName;
use crate::record::{ArchiveRef, Edition, Origin, Outcome, Setup, Setups, Success};
use crate::space::{Need, Plan, Tally};

/// Why a success does not count. If one task has several reasons, the first in this order is given.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stale {
    /// One of the success's artifacts is missing or damaged.
    Damaged,
    /// A task whose outputs the success took has no success now, or another one.
    Inputs,
    /// The named part of this pool's setup has changed.
    Setup(PoolName, &'static str),
    /// A script beside the manifest has been edited.
    Script,
    /// Data that the task linked to has changed at this pool.
    SiteData(PoolName),
    /// A user has chosen to run the task again.
    Reopened,
    /// A search has stopped the task early, and the Sweep has no `stopEarly` now.
    Pruned,
}

/// All that decides what a step's stored outcomes mean, apart from the outcomes of earlier steps.
#[derive(Debug, Clone, Default)]
pub struct Basis {
    pub edition: Edition,
    pub rules: Arc<ReuseRules>,
}

/// What the store says of the causes of one step's successes.
#[derive(Debug, Clone, Default)]
pub struct ReuseRules {
    pub setups: Setups,
    /// Whether a success counts whatever its setup. The setups then only choose among several successes of one task.
    pub any_setup: bool,
    /// The artifacts that have been found missing or damaged.
    pub damaged: BTreeSet<ArchiveRef>,
    /// Whether the success of a task that is to run again counts until the task has another, as it does in the table.
    pub keeps_reopened: bool,
}

impl ReuseRules {
    /// The part of a pool's setup that has changed since `setup`, if that keeps a success from counting.
    pub fn changed_setup(&self, plan: &Plan, pool: &PoolName, setup: Option<Setup>) -> Option<&'static str> {
        self.setups.difference(plan, pool, setup).filter(|_| !self.any_setup)
    }

    /// Whether `new` should replace `known`, when both are successes of one task that count. A success from a setup
    /// that was reverted must not come back.
    pub fn prefers(&self, plan: &Plan, new: &Success, known: &Success) -> bool {
        let is_current =
            |Success { origin, .. }: &Success| self.setups.difference(plan, &origin.pool, origin.setup).is_none();
        if is_current(new) == is_current(known) { new.beats(known) } else { is_current(new) }
    }

    /// Why a success does not count, if it does not. `inputs` are those that its task would be given now.
    pub fn judge(&self, plan: &Plan, success: &Outcome, inputs: InputSet) -> Option<Stale> {
        if let Some(part) = self.changed_setup(plan, &success.pool, success.setup) {
            Some(Stale::Setup(success.pool.clone(), part))
        } else if plan.scripts_have_changed(success.scripts) {
            Some(Stale::Script)
        } else if plan.site_stamp(&success.pool, success.task) != success.site_data {
            Some(Stale::SiteData(success.pool.clone()))
        } else if !self.keeps_reopened && plan.is_reopened(success.task, success.attempt) {
            Some(Stale::Reopened)
        } else if success.pruned && plan.search().is_none_or(|search| search.rungs.is_empty()) {
            Some(Stale::Pruned)
        } else if !inputs.are_those_of(success) {
            Some(Stale::Inputs)
        } else if !self.damaged.is_empty() && success.artifacts().any(|(archive, _)| self.damaged.contains(&archive)) {
            Some(Stale::Damaged)
        } else {
            None
        }
    }
}

/// A summary of the successes of earlier steps that one task takes.
#[derive(Debug, Clone, Copy, Default)]
pub struct InputSet {
    /// How many of the inputs have no success that counts.
    missing: u32,
    /// The sum of a hash of each success, so that they can be added in any order.
    digest: u64,
    /// Whether any of the successes is from format 2 or later, which records a success's causes.
    recent: bool,
}

impl InputSet {
    /// What an attempt records of its inputs.
    pub fn digest(self) -> Option<u64> {
        (self.digest != 0).then_some(self.digest)
    }

    pub fn is_complete(self) -> bool {
        self.missing == 0
    }

    /// A success with no record of its inputs stands for as long as none of them has been made again.
    fn are_those_of(self, success: &Outcome) -> bool {
        self.is_complete() && success.inputs.map_or(!self.recent, |digest| digest == self.digest)
    }
}

/// The inputs that each group of tasks takes from one earlier step, in the terms of [`InputSet`].
#[derive(Debug, Default)]
struct GroupInputs {
    present: Tally,
    digests: Vec<u64>,
    recent: RoaringBitmap,
}

/// The inputs of all tasks of a step, for each earlier step that it needs.
#[derive(Debug, Default)]
pub struct Lineage(Vec<GroupInputs>);

impl Lineage {
    /// A lineage in which every input is still missing.
    pub fn new(plan: &Plan) -> Self {
        let groups = |need: &Need| GroupInputs { digests: vec![0; need.groups() as usize], ..GroupInputs::default() };
        Self(plan.needs.iter().map(groups).collect())
    }

    /// Adds the success of the task at `index` in the step that `plan.needs[need]` names. No task may be added twice.
    pub fn add(&mut self, plan: &Plan, need: usize, index: u32, success: &Success) {
        let Some(group) = plan.needs[need].group_of_input(index) else { return };
        let task = plan.needs[need].earlier.tasks.key(index);
        let Origin { shard, job, attempt, setup, .. } = &*success.origin;
        let hash = blake3::hash(format!("{task} {shard} {job} {attempt}").as_bytes());
        let inputs = &mut self.0[need];
        inputs.present.add(&plan.needs[need], group);
        let digest = &mut inputs.digests[group as usize];
        *digest = digest.wrapping_add(u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at])));
        if setup.is_some() {
            inputs.recent.insert(group);
        }
    }

    /// The inputs of the task at `index`, from all earlier steps.
    pub fn of(&self, plan: &Plan, index: u32) -> InputSet {
        plan.needs.iter().zip(&self.0).fold(InputSet::default(), |all, (need, inputs)| {
            let group = need.group(index);
            InputSet {
                missing: all.missing + inputs.present.lacking(need, group),
                digest: all.digest.wrapping_add(inputs.digests[group as usize]),
                recent: all.recent || inputs.recent.contains(group),
            }
        })
    }
}

/// The indexes of the tasks of a step that have a success which does not count.
#[derive(Debug, Default)]
pub struct StaleTasks(BTreeMap<Stale, RoaringBitmap>);

impl StaleTasks {
    pub fn add(&mut self, index: u32, why: Stale) {
        self.0.entry(why).or_default().insert(index);
    }

    /// Counts each task once, under its first reason. `is_open` says that a task has not come to another end since.
    pub fn reruns(&self, is_open: impl Fn(u32) -> bool) -> Reruns {
        let mut counted = RoaringBitmap::new();
        let mut reruns = Reruns::default();
        for (why, tasks) in &self.0 {
            let count = tasks.iter().filter(|task| is_open(*task) && counted.insert(*task)).count();
            if count > 0 {
                reruns.0.insert(why.clone(), count as u64);
            }
        }
        reruns
    }
}

/// How many tasks run again, for each reason.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reruns(BTreeMap<Stale, u64>);

impl std::iter::Sum for Reruns {
    fn sum<I: Iterator<Item = Self>>(steps: I) -> Self {
        let mut all = Self::default();
        for step in steps {
            all.include(&step);
        }
        all
    }
}

impl Reruns {
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn by_reason(&self) -> impl DoubleEndedIterator<Item = (&Stale, u64)> + ExactSizeIterator {
        self.0.iter().map(|(why, count)| (why, *count))
    }

    pub fn include(&mut self, more: &Self) {
        for (why, count) in &more.0 {
            *self.0.entry(why.clone()).or_default() += count;
        }
    }
}
