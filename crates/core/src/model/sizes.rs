//! Learns from a step's first run times how a task's parameters decide its size. A task of size 2 takes twice the mean time.
//!
//! The logarithm of the run time is modelled as a sum: an effect of the pool, and for each parameter a trend in its number
//! and an effect of each of its values. The terms are fitted in turn, each to what the others leave. A term that chance could
//! explain is left out, so run times that follow no parameter give no model.

use std::collections::HashMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::mean;
use crate::space::Plan;

/// Only the first so many parameters are looked at.
const MOST_PARAMETERS: usize = 24;
/// A number that is seldom the same in two tasks has an effect for each of so many equal parts of its range.
const BINS: usize = 8;
/// A term counts if chance would need so many standard deviations to give it.
const LEAST_DEVIATIONS: f64 = 3.5;
const ROUNDS: usize = 4;
/// No task is predicted to differ from the typical one by more than this, as a logarithm.
const WIDEST: f64 = 6.0;

/// What is known of one task's run time.
#[derive(Debug, Clone, Copy)]
pub struct SizeSample {
    pub task: u32,
    pub pool: usize,
    pub seconds: f64,
    /// If the task is still running, it will take longer than `seconds`.
    pub has_ended: bool,
}

/// One way in which a parameter may bear on the run time. Each has an entry for each task.
#[derive(Debug)]
enum Term {
    Trend(Vec<f32>),
    Groups { of_task: Vec<u16>, count: usize },
}

/// A fitted term.
#[derive(Clone)]
enum Effect {
    None,
    Slope {
        slope: f64,
        centre: f64,
    },
    /// For each group, its effect and the standard error of that.
    Groups(Vec<(f64, f64)>),
}

/// The terms of a step's tasks.
#[derive(Debug)]
pub struct Features {
    tasks: u32,
    terms: Vec<Term>,
}

/// A prediction for each task of a step.
#[derive(Debug)]
pub struct Sizes {
    /// The sizes, whose mean is 1.
    pub expected: Vec<f32>,
    /// A little more where few like tasks have run. To start tasks in this order is also to learn where the model is unsure.
    pub priority: Vec<f32>,
}

/// The values of one parameter, as they are read task by task.
#[derive(Default)]
struct Column {
    /// The number of each distinct value, by its hash.
    groups: HashMap<u64, usize>,
    group_of_task: Vec<usize>,
    /// The values as numbers, as far as they are numbers.
    numbers: Vec<f64>,
}

impl Column {
    fn push(&mut self, value: &str) {
        let next = self.groups.len();
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(value);
        self.group_of_task.push(*self.groups.entry(hash).or_insert(next));
        self.numbers.extend(value.parse::<f64>().ok().filter(|number| number.abs() < f64::from(f32::MAX)));
    }

    fn terms(self) -> Vec<Term> {
        let (tasks, count) = (self.group_of_task.len(), self.groups.len());
        let mut terms = Vec::new();
        let values_repeat = (2..=(tasks / 2).min(u16::MAX.into())).contains(&count);
        if self.numbers.len() == tasks && count > 2 {
            let are_positive = self.numbers.iter().all(|number| *number > 0.0);
            let trend: Vec<_> = self.numbers.iter().map(|it| if are_positive { it.ln() } else { *it } as f32).collect();
            let (least, most) =
                trend.iter().fold((f32::MAX, f32::MIN), |(low, high), it| (low.min(*it), high.max(*it)));
            let bin = |number: &f32| (((number - least) / (most - least) * BINS as f32) as u16).min(BINS as u16 - 1);
            let bins = (!values_repeat).then(|| Term::Groups { of_task: trend.iter().map(bin).collect(), count: BINS });
            terms.push(Term::Trend(trend));
            terms.extend(bins);
        }
        if values_repeat {
            terms.push(Term::Groups { of_task: self.group_of_task.iter().map(|it| *it as u16).collect(), count });
        }
        terms
    }
}

/// How many standard deviations of a normal distribution are as unlikely as this value of Fisher's F, by Paulson's formula.
fn deviations(f: f64, between: f64, within: f64) -> f64 {
    let (a, b, root) = (2.0 / (9.0 * between), 2.0 / (9.0 * within), f.cbrt());
    ((1.0 - b) * root - (1.0 - a)) / (b * root * root + a).sqrt()
}

/// Fits a line to pairs of a number and a residual.
fn fit_trend(points: &[(f64, f64)]) -> Effect {
    let (centre, level) = (
        mean(points.iter().map(|it| it.0)).unwrap_or_default(),
        mean(points.iter().map(|it| it.1)).unwrap_or_default(),
    );
    let sum = |term: &dyn Fn(f64, f64) -> f64| points.iter().map(|(x, y)| term(x - centre, y - level)).sum::<f64>();
    let slope = sum(&|x, y| x * y) / sum(&|x, _| x * x);
    let (explained, left) = (sum(&|x, _| (slope * x).powi(2)), sum(&|x, y| (y - slope * x).powi(2)));
    let within = points.len() as f64 - 2.0;
    let f = explained / (left / within + f64::EPSILON);
    if deviations(f, 1.0, within) > LEAST_DEVIATIONS { Effect::Slope { slope, centre } } else { Effect::None }
}

/// Fits an effect to each group, from pairs of a group and a residual. Effects are drawn towards 0 as far as they may be noise.
fn fit_groups(points: &[(usize, f64)], count: usize) -> Effect {
    let level = mean(points.iter().map(|it| it.1)).unwrap_or_default();
    let mut groups = vec![(0.0, 0.0); count];
    for (group, residual) in points {
        groups[*group].0 += 1.0;
        groups[*group].1 += residual - level;
    }
    let seen = || groups.iter().filter(|(members, _)| *members > 0.0);
    let (between, within) = (seen().count() as f64 - 1.0, (points.len() - seen().count()) as f64);
    let explained: f64 = seen().map(|(members, sum)| sum * sum / members).sum();
    let total: f64 = points.iter().map(|(_, residual)| (residual - level).powi(2)).sum();
    let noise = (total - explained).max(0.0) / within + f64::EPSILON;
    if between < 1.0 || within < 4.0 || deviations(explained / between / noise, between, within) <= LEAST_DEVIATIONS {
        return Effect::None;
    }
    let spread = (explained - between * noise) / points.len() as f64;
    let effect = |(members, sum): &(f64, f64)| {
        let weight = members + noise / spread;
        (sum / weight, (noise / weight).sqrt())
    };
    Effect::Groups(groups.iter().map(effect).collect())
}

impl Term {
    fn fit(&self, samples: &[SizeSample], residuals: &[f64]) -> Effect {
        let points = samples.iter().map(|sample| sample.task as usize).zip(residuals.iter().copied());
        match self {
            Self::Trend(numbers) => fit_trend(&points.map(|(task, y)| (numbers[task].into(), y)).collect::<Vec<_>>()),
            Self::Groups { of_task, count } => {
                fit_groups(&points.map(|(task, y)| (of_task[task].into(), y)).collect::<Vec<_>>(), *count)
            }
        }
    }

    /// The effect on one task, and its standard error.
    fn effect_on(&self, effect: &Effect, task: u32) -> (f64, f64) {
        match (self, effect) {
            (Self::Trend(numbers), Effect::Slope { slope, centre }) => {
                (slope * (f64::from(numbers[task as usize]) - centre), 0.0)
            }
            (Self::Groups { of_task, .. }, Effect::Groups(effects)) => effects[usize::from(of_task[task as usize])],
            _ => (0.0, 0.0),
        }
    }
}

/// The mean of a standard normal variable that is known to exceed `bound`, to within about 0.2.
fn mean_beyond(bound: f64) -> f64 {
    if bound < -3.0 { 0.0 } else { (bound + (bound * bound + 2.55).sqrt()) / 2.0 * ((bound + 3.0) / 3.0).min(1.0) }
}

impl Features {
    /// The parameters of a step's tasks, and the size of the files that each has to itself.
    pub fn of(plan: &Plan) -> Self {
        let parameters = plan.space.names.len().min(MOST_PARAMETERS);
        let mut columns: Vec<_> = std::iter::repeat_with(Column::default).take(parameters).collect();
        let mut bytes = Column::default();
        for task in 0..plan.tasks.count() {
            for (column, value) in columns.iter_mut().zip(plan.space.point(task)) {
                column.push(&value);
            }
            if plan.own_bytes() > 0 {
                bytes.push(&plan.items(task).map(|item| item.size).sum::<u64>().to_string());
            }
        }
        Self { tasks: plan.tasks.count(), terms: columns.into_iter().chain([bytes]).flat_map(Column::terms).collect() }
    }

    /// Returns `None` unless the run times clearly follow a parameter.
    pub fn fit(&self, samples: &[SizeSample]) -> Option<Sizes> {
        let observed: Vec<_> = samples.iter().map(|sample| sample.seconds.max(1e-3).ln()).collect();
        let pools = samples.iter().map(|sample| sample.pool).max()? + 1;
        let mut effects = vec![Effect::None; self.terms.len()];
        let mut completed = observed.clone();
        let mut residuals = observed.clone();
        for _ in 0..ROUNDS {
            let mut of_pools = vec![(0.0, 0.0); pools];
            for (sample, residual) in samples.iter().zip(&residuals) {
                of_pools[sample.pool] = (of_pools[sample.pool].0 + residual, of_pools[sample.pool].1 + 1.0);
            }
            for (sample, residual) in samples.iter().zip(&mut residuals) {
                *residual -= of_pools[sample.pool].0 / of_pools[sample.pool].1;
            }
            for (term, effect) in self.terms.iter().zip(&mut effects) {
                let add = |residuals: &mut [f64], effect: &Effect, sign: f64| {
                    for (sample, residual) in samples.iter().zip(residuals) {
                        *residual += sign * term.effect_on(effect, sample.task).0;
                    }
                };
                add(&mut residuals, effect, 1.0);
                *effect = term.fit(samples, &residuals);
                add(&mut residuals, effect, -1.0);
            }
            // A running task is taken to end when the model expects it to, given that it has not ended yet.
            let noise = mean(residuals.iter().map(|residual| residual * residual)).unwrap_or_default().sqrt().max(0.05);
            for index in (0..samples.len()).filter(|index| !samples[*index].has_ended) {
                let predicted = completed[index] - residuals[index];
                residuals[index] = noise * mean_beyond((observed[index] - predicted) / noise);
                completed[index] = predicted + residuals[index];
            }
        }
        effects.iter().any(|effect| !matches!(effect, Effect::None)).then(|| self.predict(&effects))
    }

    fn predict(&self, effects: &[Effect]) -> Sizes {
        let (mut expected, mut priority) = (Vec::new(), Vec::new());
        for task in 0..self.tasks {
            let parts = self.terms.iter().zip(effects).map(|(term, effect)| term.effect_on(effect, task));
            let (size, variance) =
                parts.fold((0.0, 0.0), |sum, (effect, error)| (sum.0 + effect, sum.1 + error * error));
            expected.push(f64::clamp(size, -WIDEST, WIDEST).exp() as f32);
            priority.push((size + f64::sqrt(variance)) as f32);
        }
        let usual = mean(expected.iter().map(|size| f64::from(*size))).unwrap_or_default() as f32;
        Sizes { expected: expected.iter().map(|size| size / usual).collect(), priority }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::space::{Inputs, StepGraph};

    /// Fits 600 tasks, of which every seventh has run on a pool of speed 1 or 3, for `time` of its point with some noise.
    fn fit(seed: u64, time: impl Fn(&str, f64) -> f64) -> Option<Vec<f32>> {
        let parameters =
            json!([{"name": "kind", "values": ["a", "b", "c"]}, {"name": "size", "range": {"from": 1, "to": 200}}]);
        let spec = serde_json::from_value(json!({"parameters": parameters, "task": {"script": "true"}})).unwrap();
        let graph = StepGraph::new(&spec, &Inputs::default()).unwrap();
        let (plan, mut random) = (graph.plans().next().unwrap(), fastrand::Rng::with_seed(seed));
        let sample = |task| {
            let (point, pool) = (plan.space.point(task), random.usize(..2));
            let seconds = time(&point[0], point[1].parse().unwrap()) * [1.0, 3.0][pool] * (0.7 + 0.6 * random.f64());
            SizeSample { task, pool, seconds, has_ended: true }
        };
        Features::of(plan).fit(&(0..600).step_by(7).map(sample).collect::<Vec<_>>()).map(|sizes| sizes.expected)
    }

    #[test]
    fn a_power_of_a_number_and_a_factor_for_a_word_are_both_found() {
        let sizes = fit(1, |kind, size| size * size * if kind == "b" { 5.0 } else { 1.0 }).unwrap();
        for (ratio, truth) in
            [(sizes[199] / sizes[99], 4.0), (sizes[250] / sizes[50], 5.0), (sizes[450] / sizes[50], 1.0)]
        {
            assert!((ratio / truth - 1.0).abs() < 0.2, "{ratio} for {truth}");
        }
    }

    #[test]
    fn run_times_that_follow_nothing_give_no_model() {
        assert_eq!((0..100).filter(|seed| fit(*seed, |_, _| 10.0).is_some()).count(), 0);
    }
}
