//! A parameter space. A point is computed from its index, so the space is never held as a list.

use std::borrow::Cow;
use std::sync::Arc;

use roaring::RoaringBitmap;

use super::derived::Derived;
use super::kept::Kept;
use super::shape::{Reader, Shape, all_names};
use super::step_graph::is_generated;
use super::{Entry, Filter, Inputs, Invalid, Trials, search};
use crate::api::SweepSpec;

const FIELD: &str = "spec.parameters";
const MOST_POINTS: u128 = 10_000_000;

/// The points of a Sweep or of one of its steps. A point has one value for each of `names`.
#[derive(Debug, Clone, Default)]
pub struct Space {
    pub names: Vec<String>,
    /// The warnings of all the entries.
    pub warnings: Vec<String>,
    entries: Vec<Entry>,
    /// The number of combinations of the entries, before any filter.
    unfiltered_count: u32,
    /// The combinations that the filter keeps, or `None` if there is no filter.
    kept: Option<Arc<Kept>>,
    /// Set if the space is derived from another space, as for a step of a workflow. `entries` is then empty.
    derived: Option<Arc<Derived>>,
    /// Set if the points are those of a search. `entries` is then empty.
    trials: Option<Arc<Trials>>,
}

/// Multiplies `counts`, and refuses a product that is over the limit on points.
pub(super) fn check_count(counts: impl IntoIterator<Item = u128>) -> Result<u32, Invalid> {
    let count = counts.into_iter().fold(1, u128::saturating_mul);
    if count > MOST_POINTS {
        let asked = if count == u128::MAX { "over 10^38".into() } else { count.to_string() };
        let problem = format!(
            "the space has {asked} points, and the limit is {MOST_POINTS}; use coarser steps, or several Sweeps"
        );
        return Err(Invalid::new(FIELD, problem));
    }
    Ok(count as u32)
}

/// A space that has passed every check that needs no look at its points.
pub(super) struct Outline {
    pub names: Vec<String>,
    shapes: Vec<Shape>,
    filter: Option<Filter>,
}

impl Outline {
    pub fn new(spec: &SweepSpec, inputs: &Inputs) -> Result<Self, Invalid> {
        let filter = search::filter(spec, false)?;
        let mut reader = Reader::new(inputs);
        let given = spec.parameters.iter().enumerate().filter(|(_, entry)| !is_generated(entry));
        let mut shapes = Vec::new();
        for (position, entry) in given {
            let shape = reader.shape(format!("{FIELD}[{position}]"), entry, 0)?;
            shape.check_shell_names(entry)?;
            shapes.push(shape);
        }
        let names = all_names(&shapes)?;
        check_count(shapes.iter().map(|shape| shape.count))?;
        // If a step writes a table, an unknown name may be one of its columns, and the filter is applied later.
        let filter =
            filter.filter(|filter| shapes.len() == spec.parameters.len() || filter.check_names(&names).is_ok());
        if let Some(filter) = &filter {
            filter.check_names(&names)?;
        }
        Ok(Self { names, shapes, filter })
    }
}

impl Space {
    pub(super) fn derived(names: Vec<String>, derived: Derived) -> Self {
        Self { names, derived: Some(Arc::new(derived)), ..Self::default() }
    }

    pub(super) fn of_trials(trials: Trials) -> Self {
        let names = [&trials.search.names[..], trials.parameters()].concat();
        let unfiltered_count = trials.search.budget * trials.tasks_per_trial();
        Self { names, unfiltered_count, trials: Some(Arc::new(trials)), ..Self::default() }
    }

    pub(super) fn trials(&self) -> Option<&Trials> {
        self.trials.as_deref()
    }

    /// The Sweep's own space, without the tables that its steps write, and without the ranges of its search.
    pub fn new(spec: &SweepSpec, inputs: &Inputs) -> Result<Self, Invalid> {
        let Outline { shapes, filter, .. } = Outline::new(spec, inputs)?;
        let entries = shapes.into_iter().map(Entry::of_shape).collect::<Result<_, _>>()?;
        let mut space = Self::cross(entries, filter.as_ref())?;
        if space.count() == 0 && filter.is_some() {
            return Err(Invalid::new(
                "spec.where",
                format!("keeps none of the {} points; loosen it", space.unfiltered_count),
            ));
        }
        if let Some(only) = &inputs.only {
            let unfiltered = |index| space.kept.as_ref().map_or(index, |kept| kept.nth(index));
            let chosen: RoaringBitmap = only.iter().filter(|index| *index < space.count()).map(unfiltered).collect();
            space.kept = Some(Arc::new((0..space.unfiltered_count).map(|index| chosen.contains(index)).collect()));
        }
        Ok(space)
    }

    /// The combinations of `entries` that `filter` keeps, which may be none. With no entries, the space has one empty
    /// point.
    fn cross(entries: Vec<Entry>, filter: Option<&Filter>) -> Result<Self, Invalid> {
        let mut space = Self {
            names: all_names(entries.iter().map(|entry| &*entry.shape))?,
            warnings: entries.iter().flat_map(|entry| entry.warnings.clone()).collect(),
            unfiltered_count: check_count(entries.iter().map(|entry| entry.count().into()))?,
            entries,
            kept: None,
            derived: None,
            trials: None,
        };
        if let Some(filter) = filter {
            space.kept = Some(Arc::new(space.kept_by(filter)?));
        }
        Ok(space)
    }

    /// The combinations that `filter` keeps. It is evaluated only once for each combination of the entries that it
    /// uses.
    fn kept_by(&self, filter: &Filter) -> Result<Kept, Invalid> {
        filter.check_names(&self.names)?;
        let is_used = |entry: &Entry| entry.names().iter().any(|name| filter.names().contains(name));
        let used = Self::cross(self.entries.iter().filter(|entry| is_used(entry)).cloned().collect(), None)?;
        let verdicts = filter.evaluate(&used.names, used.count(), |index| used.point(index))?;
        let mut strides = Vec::new();
        let mut stride = self.unfiltered_count;
        for entry in &self.entries {
            stride /= entry.count().max(1);
            if is_used(entry) {
                strides.push((stride, entry.count()));
            }
        }
        let among_used = |index: u32| strides.iter().fold(0, |at, (stride, count)| at * count + index / stride % count);
        Ok((0..self.unfiltered_count).map(|index| verdicts[among_used(index) as usize]).collect())
    }

    pub fn count(&self) -> u32 {
        match (&self.derived, &self.kept) {
            (Some(derived), _) => derived.points.len() as u32,
            (None, Some(kept)) => kept.count(),
            (None, None) => self.unfiltered_count,
        }
    }

    /// A point's index in each entry.
    fn indexes_in_entries(&self, index: u32) -> impl Iterator<Item = u32> {
        let index = self.kept.as_ref().map_or(index, |kept| kept.nth(index));
        self.entries.iter().scan(self.unfiltered_count, move |stride, entry| {
            *stride /= entry.count();
            Some(index / *stride % entry.count())
        })
    }

    /// The values of a point, in the order of `names`.
    pub fn point(&self, index: u32) -> Vec<Cow<'_, str>> {
        if let Some(derived) = &self.derived {
            return derived.point(index);
        } else if let Some(trials) = &self.trials {
            return trials.point(index);
        }
        let mut values = Vec::with_capacity(self.names.len());
        for (entry, index_in_entry) in self.entries.iter().zip(self.indexes_in_entries(index)) {
            entry.push(index_in_entry, &mut values);
        }
        values
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn space(parameters: Value) -> Result<Space, Invalid> {
        Space::new(&serde_json::from_value(json!({"parameters": parameters, "task": {}})).unwrap(), &Inputs::default())
    }

    #[test]
    fn entries_are_crossed_and_the_last_varies_fastest() {
        let space =
            space(json!([{"name": "a", "values": ["x", "true"]}, {"name": "b", "range": {"from": 1, "to": 3}}]))
                .unwrap();
        let points: Vec<_> = (0..space.count()).map(|index| space.point(index).join("")).collect();
        assert_eq!(points, ["x1", "x2", "x3", "true1", "true2", "true3"]);
    }

    #[test]
    fn a_repeated_value_is_run_once_with_a_warning() {
        let space = space(json!([{"name": "a", "values": [1, 2, 1.0, "2"]}])).unwrap();
        assert_eq!(space.count(), 2);
        assert_eq!(
            space.warnings,
            [r#"spec.parameters[0].values[2]: "1" repeats an earlier value, as do 1 more; each point is run once"#]
        );
    }

    #[test]
    fn names_that_shadow_or_repeat_are_refused() {
        for name in ["PATH", "HOME", "LD_PRELOAD", "SWEEP_DIR", "sweep_state", "a"] {
            let invalid = space(json!([{"name": "a", "values": [1]}, {"name": name, "values": [1]}])).unwrap_err();
            assert_eq!(invalid.field, "spec.parameters[1].name");
        }
    }

    #[test]
    fn a_space_past_the_limit_is_refused_with_its_size() {
        let axis = |name, to: u64| json!({"name": name, "range": {"from": 1, "to": to}});
        assert_eq!(space(json!([axis("a", 10_000), axis("b", 1000)])).unwrap().count(), 10_000_000);
        assert!(space(json!([axis("a", 10_000), axis("b", 1001)])).unwrap_err().problem.contains("10010000 points"));
        assert!(
            space(json!([axis("a", 1 << 60), axis("b", 1 << 60), axis("c", 1 << 60)]))
                .unwrap_err()
                .problem
                .contains("over 10^38")
        );
    }
}
