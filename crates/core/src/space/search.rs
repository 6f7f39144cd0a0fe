//! A valid `spec.search`.

use std::borrow::Cow;
use std::collections::HashSet;

use super::sample::Sampler;
use super::shape::check_name;
use super::{Domain, Filter, Invalid, classes, is_shell_name};
use crate::api::{self, Sample, SampleMethod, StopEarly, SweepSpec, Task};

const FIELD: &str = "spec.search";
/// The limit on a search's tasks. The table of their keys is built again whenever trials are added.
const MOST_TASKS: u64 = 1_000_000;
/// A `where` is tried on so many points before the search starts.
const POINTS_TO_TRY: u32 = 4096;
const DEFAULT_FACTOR: u32 = 3;

#[derive(Debug)]
pub struct Search {
    /// The result column that is the score.
    pub column: String,
    pub maximizes: bool,
    pub goal: Option<f64>,
    pub seed: u64,
    /// How many trials may run.
    pub budget: u32,
    /// The steps at which trials are compared, in rising order. Empty without `stopEarly`.
    pub rungs: Vec<u64>,
    /// One in so many trials goes on from a rung.
    pub factor: u32,
    pub names: Vec<String>,
    /// The range of each of `names`.
    pub domains: Vec<Domain>,
    filter: Option<Filter>,
    /// The search and the `where` that this was made from.
    pub(super) given: (api::Search, Option<String>),
}

/// The Sweep's `where`, if `of_search` says rightly whether that is about the ranges of a search.
pub(super) fn filter(spec: &SweepSpec, of_search: bool) -> Result<Option<Filter>, Invalid> {
    let ranges = || spec.search.iter().flat_map(|search| &search.ranges);
    let filter = spec.filter.as_deref().map(Filter::new).transpose()?;
    Ok(filter.filter(|filter| ranges().any(|range| filter.names().contains(&range.name)) == of_search))
}

fn rungs(StopEarly { max_step, min_step, .. }: StopEarly, factor: u32) -> Result<Vec<u64>, Invalid> {
    let least = min_step.unwrap_or(max_step / 100).max(1) as f64;
    let divide = |step: &f64| Some(step / f64::from(factor));
    let steps = std::iter::successors(divide(&(max_step as f64)), divide).map(f64::round);
    let mut rungs: Vec<_> = steps.take_while(|step| *step >= least).map(|step| step as u64).collect();
    rungs.reverse();
    rungs.dedup();
    if rungs.is_empty() {
        let problem = format!(
            "would stop nothing, since maxStep divided by {factor} is below step {least}; lower factor or minStep"
        );
        return Err(Invalid::new(format!("{FIELD}.stopEarly"), problem));
    }
    Ok(rungs)
}

/// Refuses what must be known of a task before its trial's values are chosen.
fn check_task(task: &Task, names: &[String]) -> Result<(), Invalid> {
    if task.resources.as_ref().is_some_and(|given| classes::variable_parts(given).iter().any(Option::is_some)) {
        let problem = "cannot follow a parameter in a search, whose jobs start before their trials are chosen; ask for \
                       the most that a task needs";
        return Err(Invalid::new("spec.task.resources", problem));
    }
    for (position, file) in task.files.iter().flatten().enumerate() {
        let is_used = |name: &&String| {
            [&file.stored, &file.local, &file.site].into_iter().flatten().any(|it| it.contains(&format!("$({name})")))
        };
        if let Some(name) = names.iter().find(is_used) {
            let problem = format!("cannot follow {name:?}, which is searched; give every task the whole folder");
            return Err(Invalid::new(format!("spec.task.files[{position}]"), problem));
        }
    }
    Ok(())
}

impl Search {
    /// The Sweep's search, if it has one. `parameters` are the names in its `spec.parameters`.
    pub(super) fn new(spec: &SweepSpec, parameters: &[String]) -> Result<Option<Self>, Invalid> {
        let Some(given) = &spec.search else { return Ok(None) };
        let Some(task) = &spec.task else {
            return Err(Invalid::new(FIELD, "needs spec.task, and cannot have steps; run them from one script"));
        };
        let (column, maximizes) = match (&given.minimize, &given.maximize) {
            (Some(column), None) => (column.clone(), false),
            (None, Some(column)) => (column.clone(), true),
            _ => return Err(Invalid::new(FIELD, "give exactly one of minimize and maximize")),
        };
        let (mut taken, mut domains) = (parameters.to_vec(), Vec::new());
        for (position, range) in given.ranges.iter().enumerate() {
            let field = format!("{FIELD}.ranges[{position}]");
            check_name(&format!("{field}.name"), &range.name, &taken)?;
            if is_shell_name(&range.name) {
                let problem = format!("{:?} is a variable that the shell sets itself; rename it", range.name);
                return Err(Invalid::new(format!("{field}.name"), problem));
            }
            taken.push(range.name.clone());
            let mut domain = Domain::new(&field, range)?;
            if let Domain::Choice(values) = &mut domain {
                let mut seen = HashSet::new();
                values.retain(|value| seen.insert(value.clone()));
            }
            domains.push(domain);
        }
        if taken.contains(&column) || column.starts_with("sweep_") {
            let field = format!("{FIELD}.{}", if maximizes { "maximize" } else { "minimize" });
            let problem =
                format!("{column:?} is not a result of the task; name a column that it writes to $SWEEP_RESULT");
            return Err(Invalid::new(field, problem));
        }
        let names = taken.split_off(parameters.len());
        check_task(task, &names)?;
        let filter = filter(spec, true)?;
        if let Some(name) = filter.iter().flat_map(Filter::names).find(|name| parameters.contains(name)) {
            let problem = format!("uses the parameter {name:?} beside the ranges of the search; use only one kind");
            return Err(Invalid::new("spec.where", problem));
        }
        filter.iter().try_for_each(|filter| filter.check_names(&names))?;
        let factor = given.stop_early.and_then(|it| it.factor).map_or(DEFAULT_FACTOR, i32::unsigned_abs).max(2);
        let mut search = Self {
            column,
            maximizes,
            goal: given.goal,
            seed: given.seed.unwrap_or(0).unsigned_abs(),
            budget: given.trials.unsigned_abs(),
            rungs: given.stop_early.map(|given| rungs(given, factor)).transpose()?.unwrap_or_default(),
            factor,
            names,
            domains,
            filter,
            given: (given.clone(), spec.filter.clone()),
        };
        search.budget = search.size().unwrap_or(u64::MAX).min(search.budget.into()) as u32;
        Ok(Some(search))
    }

    /// Makes the checks that look at points. Each trial has a task at each of so many `points`.
    pub(super) fn check_points(&self, points: u32) -> Result<(), Invalid> {
        let tasks = u64::from(self.budget) * u64::from(points);
        if tasks > MOST_TASKS {
            let problem = format!("makes {tasks} tasks with spec.parameters, and the limit is {MOST_TASKS}; use fewer");
            return Err(Invalid::new(format!("{FIELD}.trials"), problem));
        }
        let Some(filter) = &self.filter else { return Ok(()) };
        let ranges = self.given.0.ranges.clone();
        let sample = Sample { method: SampleMethod::Random, count: POINTS_TO_TRY.into(), seed: None, ranges };
        let sampler = Sampler::new(FIELD, &sample)?;
        if !filter.evaluate(&self.names, POINTS_TO_TRY, |index| sampler.point(index).collect())?.contains(&true) {
            let problem = format!("keeps none of {POINTS_TO_TRY} random points; loosen it, or narrow the ranges");
            return Err(Invalid::new("spec.where", problem));
        }
        Ok(())
    }

    /// How many points the ranges have, if they can be counted.
    pub fn size(&self) -> Option<u64> {
        self.domains.iter().try_fold(1, |size: u64, domain| size.checked_mul(domain.size()?))
    }

    /// Says of each point whether `where` keeps it. It keeps no point at which it cannot be evaluated.
    pub fn allows(&self, points: &[&[String]]) -> Vec<bool> {
        let Some(filter) = &self.filter else { return vec![true; points.len()] };
        let values = |index: u32| points[index as usize].iter().map(Cow::from).collect();
        filter.evaluate(&self.names, points.len() as u32, values).unwrap_or_else(|_| match points.len() {
            ..2 => vec![false; points.len()],
            count => points.chunks(count.div_ceil(2)).flat_map(|half| self.allows(half)).collect(),
        })
    }

    /// A score as a number of which less is better. Given that number, it returns the score.
    pub fn loss(&self, score: f64) -> f64 {
        if self.maximizes { -score } else { score }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use crate::space::{Inputs, Invalid, StepGraph};

    fn graph(edit: impl FnOnce(&mut Value)) -> Result<StepGraph, Invalid> {
        let mut spec = json!({
            "parameters": [{"name": "fold", "values": [1, 2]}],
            "search": {"minimize": "loss", "trials": 50, "ranges": [{"name": "x", "from": 0, "to": 1}]},
            "task": {"command": ["fit", "$(x)", "$(fold)"]},
        });
        edit(&mut spec);
        StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default())
    }

    #[test]
    fn what_cannot_be_searched_is_refused_by_field() {
        let folds = json!([{"name": "fold", "range": {"from": 1, "to": 100_000}}]);
        for (pointer, key, value, field) in [
            ("/search", "maximize", json!("gain"), "spec.search"),
            ("/search", "minimize", json!("x"), "spec.search.minimize"),
            ("/search", "minimize", json!("sweep_run_seconds"), "spec.search.minimize"),
            ("/search/ranges/0", "name", json!("fold"), "spec.search.ranges[0].name"),
            ("/search/ranges/0", "name", json!("RANDOM"), "spec.search.ranges[0].name"),
            ("/search/ranges/0", "scale", json!("Log"), "spec.search.ranges[0].from"),
            ("/search", "stopEarly", json!({"maxStep": 9, "minStep": 4}), "spec.search.stopEarly"),
            ("/task", "resources", json!({"cpu": "$(fold)"}), "spec.task.resources"),
            ("/task", "files", json!([{"site": "/data/$(x)"}]), "spec.task.files[0]"),
            ("", "where", json!("double(x) < double(fold)"), "spec.where"),
            ("", "where", json!("double(x) > 1.0"), "spec.where"),
            ("", "parameters", folds, "spec.search.trials"),
        ] {
            let invalid = graph(|spec| spec.pointer_mut(pointer).unwrap()[key] = value).unwrap_err();
            assert_eq!(invalid.field, field, "{invalid}");
        }
    }

    #[test]
    fn rungs_count_back_from_the_last_step() {
        let rungs = |stop_early| {
            let graph = graph(|spec| spec["search"]["stopEarly"] = stop_early).unwrap();
            graph.plans().next().unwrap().search().unwrap().rungs.clone()
        };
        assert_eq!(rungs(json!({"maxStep": 81})), [1, 3, 9, 27]);
        assert_eq!(rungs(json!({"maxStep": 10})), [1, 3]);
        assert_eq!(rungs(json!({"maxStep": 100_000, "factor": 4})), [1563, 6250, 25_000]);
        assert_eq!(rungs(json!({"maxStep": 100, "minStep": 10})), [11, 33]);
    }

    #[test]
    fn there_are_no_more_trials_than_points_and_where_may_be_about_the_parameters() {
        let ranges =
            json!([{"name": "x", "values": ["a", "b", "a"]}, {"name": "n", "from": 1, "to": 3, "integer": true}]);
        let graph = graph(|spec| {
            spec["search"]["ranges"] = ranges;
            spec["where"] = json!("fold == '1'");
        });
        assert_eq!(graph.unwrap().plans().next().unwrap().tasks.count(), 6);
    }
}
