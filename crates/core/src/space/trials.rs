//! The tasks of a search.
//!
//! A search has a task for each of its trials at each point of `spec.parameters` from the start, so that it is counted and
//! placed like any other Sweep. Until a trial's values are fixed, its tasks are placeholders, which no job is ever given.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::key::KeyMaker;
use super::watched::hash_of;
use super::{Plan, Search, Space, TaskKey, Tasks};

/// A trial as it is stored, before any of its tasks runs.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Trial {
    /// Trials are numbered from 1, and keep their numbers through edits.
    pub number: u32,
    pub values: BTreeMap<String, String>,
}

/// A trial that fits the search's ranges. Its values are in the order of those.
#[derive(Debug)]
pub struct FixedTrial {
    pub number: u32,
    pub values: Vec<String>,
    /// How far through its range each value lies.
    pub fractions: Vec<f64>,
}

#[derive(Debug, Clone)]
pub struct Trials {
    pub search: Arc<Search>,
    /// The trials that have values, which come before all others.
    pub fixed: Vec<Arc<FixedTrial>>,
    /// The number that the next trial gets. Stored trials that do not fit have used up numbers too.
    pub next_number: u32,
    points: Space,
}

impl Trials {
    pub(super) fn new(search: Arc<Search>, points: Space) -> Self {
        Self { search, fixed: Vec::new(), next_number: 1, points }
    }

    /// The names in `spec.parameters`.
    pub(super) fn parameters(&self) -> &[String] {
        &self.points.names
    }

    pub fn tasks_per_trial(&self) -> u32 {
        self.points.count()
    }

    /// The position among the trials of the trial that the task `index` belongs to.
    pub fn of_task(&self, index: u32) -> usize {
        (index / self.tasks_per_trial()) as usize
    }

    /// The indexes of the tasks of the trial at this position.
    pub fn tasks_of(&self, trial: usize) -> Range<u32> {
        trial as u32 * self.tasks_per_trial()..(trial as u32 + 1) * self.tasks_per_trial()
    }

    /// How many trials are still without values.
    pub fn unfixed(&self) -> u32 {
        self.search.budget - self.fixed.len() as u32
    }

    pub(super) fn point(&self, index: u32) -> Vec<Cow<'_, str>> {
        let mut point: Vec<_> = match self.fixed.get(self.of_task(index)) {
            Some(trial) => trial.values.iter().map(Cow::from).collect(),
            None => self.search.domains.iter().map(|domain| domain.at(0.5)).collect(),
        };
        point.extend(self.points.point(index % self.tasks_per_trial()));
        point
    }

    fn fit(&self, Trial { number, mut values }: Trial) -> Option<FixedTrial> {
        let Search { names, domains, .. } = &*self.search;
        let own: Vec<_> = names.iter().map(|name| values.remove(name)).collect::<Option<_>>()?;
        let fractions =
            domains.iter().zip(&own).map(|(domain, value)| domain.fraction_of(value)).collect::<Option<_>>()?;
        values.is_empty().then_some(FixedTrial { number, values: own, fractions })
    }

    /// Adds those of the trials that fit the search, as far as its budget goes.
    fn add(&mut self, more: Vec<Trial>) {
        self.next_number = more.iter().map(|trial| trial.number + 1).fold(self.next_number, u32::max);
        let fitting: Vec<_> = more.into_iter().filter_map(|trial| self.fit(trial)).collect();
        let allowed = self.search.allows(&fitting.iter().map(|trial| &trial.values[..]).collect::<Vec<_>>());
        // A narrower search may have repeated a trial that it could not see.
        let mut seen: HashSet<_> = self.fixed.iter().map(|trial| &trial.values).collect();
        let is_kept: Vec<_> =
            fitting.iter().zip(allowed).map(|(trial, allowed)| allowed && seen.insert(&trial.values)).collect();
        let kept = fitting.into_iter().zip(is_kept).filter(|(_, is_kept)| *is_kept).map(|(trial, _)| Arc::new(trial));
        let room = self.unfixed() as usize;
        self.fixed.extend(kept.take(room));
    }
}

impl Plan {
    pub fn trials(&self) -> Option<&Trials> {
        self.space.trials()
    }

    pub fn search(&self) -> Option<&Arc<Search>> {
        self.trials().map(|trials| &trials.search)
    }

    /// How many of the tasks have their values. The others come after them.
    pub fn fixed_tasks(&self) -> u32 {
        self.trials().map_or(self.tasks.count(), |trials| trials.tasks_of(trials.fixed.len()).start)
    }

    /// The name under which a search's trials are stored. Trials that were chosen for another program, or for another
    /// score, would only use up the budget.
    pub fn series(&self) -> Option<String> {
        let Search { column, maximizes, seed, .. } = &**self.search()?;
        let items: Vec<_> = self.common_items().map(|item| item.key()).collect();
        let edited_scripts = self.scripts.as_ref().filter(|it| it.digest != it.first).map(|it| it.digest);
        Some(format!("{:016x}", hash_of(&(self.recipe_key, items, edited_scripts, column, maximizes, seed))))
    }

    /// The keys of a search that has no trial yet. They differ for each search, so that an edit of it is a new edition.
    pub(super) fn placeholder_keys(&self, search: &Search) -> Vec<TaskKey> {
        let mut maker = KeyMaker::for_step(self.recipe_key, &self.space.names);
        let of_search = hash_of(&(self.series(), &search.given));
        let key = |index: u32| {
            let mark = blake3::hash(format!("placeholder {of_search} {index}").as_bytes());
            maker.key(&self.space.point(index), std::iter::empty(), std::iter::once(mark.into()))
        };
        (0..self.space.count()).map(key).collect()
    }

    /// The same plan with more trials. Their tasks have the keys that they would have in any Sweep.
    pub fn with_trials(&self, more: Vec<Trial>) -> Self {
        let mut plan = self.clone();
        let Some(mut trials) = self.trials().cloned() else { return plan };
        trials.add(more);
        plan.space = Space::of_trials(trials);
        let mut keys: Vec<_> = (0..self.tasks.count()).map(|index| self.tasks.key(index)).collect();
        let mut maker = KeyMaker::for_step(self.recipe_key, &self.space.names);
        for index in self.fixed_tasks()..plan.fixed_tasks() {
            let items = self.items(index).map(|item| item.key());
            keys[index as usize] = maker.key(&plan.space.point(index), items, std::iter::empty());
        }
        plan.tasks = Arc::new(Tasks::new(keys));
        plan
    }

    /// Whether both plans are of one expansion of the Sweep, and differ at most in their trials.
    pub fn is_of_same_expansion(self: &Arc<Self>, other: &Arc<Self>) -> bool {
        Arc::ptr_eq(self, other) || self.search().zip(other.search()).is_some_and(|(own, its)| Arc::ptr_eq(own, its))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::space::{Inputs, StepGraph};

    fn plan(mut spec: Value) -> Arc<Plan> {
        spec["task"] = json!({"script": "fit"});
        let graph = StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap();
        Arc::clone(graph.plans().next().unwrap())
    }

    fn trials(values: &[&str]) -> Vec<Trial> {
        (1..).zip(values).map(|(number, x)| Trial { number, values: [("x".into(), x.to_string())].into() }).collect()
    }

    #[test]
    fn a_trials_tasks_have_the_keys_of_the_same_points_in_a_plain_sweep() {
        let folds = json!({"name": "fold", "values": [1, 2]});
        let search = json!({"minimize": "loss", "trials": 3, "ranges": [{"name": "x", "from": 0, "to": 1}]});
        let searching = plan(json!({"parameters": [folds], "search": search})).with_trials(trials(&["0.5"]));
        let plain = plan(json!({"parameters": [{"name": "x", "values": [0.5]}, folds]}));
        let found = (0..6).map(|index| plain.tasks.index(searching.tasks.key(index)));
        assert_eq!(found.collect::<Vec<_>>(), [Some(0), Some(1), None, None, None, None]);
        assert_eq!(searching.fixed_tasks(), 2);
    }

    #[test]
    fn only_trials_that_fit_are_kept_and_they_keep_their_numbers() {
        let stored = ["0.25", "7", "1", "-1", "3", "1", "2", "4"];
        let kept = |range: Value, filter: Option<&str>| {
            let search = json!({"minimize": "loss", "trials": 3, "ranges": [range]});
            let plan = plan(json!({"search": search, "where": filter})).with_trials(trials(&stored));
            assert_eq!(plan.trials().unwrap().next_number, 9);
            plan.trials().unwrap().fixed.iter().map(|trial| trial.number).collect::<Vec<_>>()
        };
        assert_eq!(kept(json!({"name": "x", "from": 0, "to": 1}), None), [1, 3]);
        assert_eq!(kept(json!({"name": "x", "from": 0, "to": 5, "integer": true}), None), [3, 5, 7]);
        assert_eq!(kept(json!({"name": "x", "from": 0, "to": 9}), Some("double(x) > 3.0")), [2, 8]);
        assert_eq!(kept(json!({"name": "x", "values": [7, 8]}), None), [2]);
        assert_eq!(kept(json!({"name": "y", "from": 0, "to": 1}), None), [0; 0]);
    }
}
