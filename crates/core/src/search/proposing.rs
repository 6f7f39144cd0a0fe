//! Chooses the values of a search's next trials.

use std::collections::HashSet;

use fastrand::Rng;

use super::Standing;
use super::tpe::{self, Axis, Estimator, Other};
use crate::space::{Domain, Search, Trial, Trials};

/// Trials are drawn at random until so many have ended.
const RANDOM_TRIALS: usize = 10;
/// Each trial is the most promising of so many candidates.
const CANDIDATES: usize = 24;
/// If no candidate is new and allowed, up to so many batches of points are tried. They cover a smaller space whole.
const SPARE_BATCHES: u64 = 200;
const BATCH: u64 = 1000;

struct Point {
    values: Vec<String>,
    fractions: Vec<f64>,
}

impl Point {
    fn new(search: &Search, values: impl Iterator<Item = String>) -> Self {
        let values: Vec<_> = values.collect();
        let fraction = |(domain, value): (&Domain, &String)| domain.fraction_of(value).unwrap_or(0.5);
        Self { fractions: search.domains.iter().zip(&values).map(fraction).collect(), values }
    }

    fn near(search: &Search, fractions: impl IntoIterator<Item = f64>) -> Self {
        Self::new(search, search.domains.iter().zip(fractions).map(|(domain, fraction)| domain.at(fraction).into()))
    }

    fn random(search: &Search, random: &mut Rng) -> Self {
        Self::near(search, std::iter::repeat_with(|| random.f64()))
    }

    /// The point with this index, in a space whose points can be counted.
    fn nth(search: &Search, mut index: u64) -> Self {
        let value = |domain: &Domain| {
            let size = domain.size().unwrap_or(1);
            let own = index % size;
            index /= size;
            domain.nth(own).into()
        };
        Self::new(search, search.domains.iter().map(value))
    }
}

fn axis(domain: &Domain) -> Axis {
    match domain {
        Domain::Choice(values) => Axis::Unordered(values.len() as u64),
        _ => Axis::Ordered { spacing: domain.size().map_or(0.0, |size| 1.0 / size as f64) },
    }
}

/// The positions of the trials that have any score, the best first. One that has got further is better.
pub(super) fn ranked(standings: &[Standing]) -> impl Iterator<Item = usize> {
    let rank = |(trial, standing): (usize, &Standing)| match *standing {
        Standing::Scored(loss) => Some((u64::MAX, loss, trial)),
        Standing::Pruned { step, loss } if loss.is_finite() => Some((step, loss, trial)),
        _ => None,
    };
    let mut ranked: Vec<_> = standings.iter().enumerate().filter_map(rank).collect();
    ranked.sort_unstable_by(|a, b| b.0.cmp(&a.0).then(a.1.total_cmp(&b.1)).then(b.2.cmp(&a.2)));
    ranked.into_iter().map(|(.., trial)| trial)
}

/// The positions of the trials to search around, the best first. Empty while too few have ended to tell.
fn good_trials(standings: &[Standing]) -> Vec<usize> {
    let ended = standings.iter().filter(|standing| **standing != Standing::Open).count();
    ranked(standings).take(if ended < RANDOM_TRIALS { 0 } else { tpe::good_count(ended) }).collect()
}

/// The first of the points that no trial has, and that the search allows.
fn first_new(search: &Search, mut points: Vec<Point>, is_taken: impl Fn(&[String]) -> bool) -> Option<Point> {
    points.retain(|point| !is_taken(&point.values));
    let allowed = search.allows(&points.iter().map(|point| &point.values[..]).collect::<Vec<_>>());
    points.into_iter().zip(allowed).find(|(_, allowed)| *allowed).map(|(point, _)| point)
}

fn any_new(search: &Search, random: &mut Rng, is_taken: impl Fn(&[String]) -> bool) -> Option<Point> {
    let Some(size) = search.size().filter(|size| *size <= SPARE_BATCHES * BATCH) else {
        let mut batch = || (0..BATCH).map(|_| Point::random(search, random)).collect();
        return (0..SPARE_BATCHES).find_map(|_| first_new(search, batch(), &is_taken));
    };
    let start = random.u64(..size);
    (0..size).step_by(BATCH as usize).find_map(|first| {
        let batch = (first..size.min(first + BATCH)).map(|index| Point::nth(search, (start + index) % size));
        first_new(search, batch.collect(), &is_taken)
    })
}

/// Up to `count` new trials, given the standing of each that is fixed. There are fewer only if no further point was found.
pub fn propose(trials: &Trials, standings: &[Standing], count: u32) -> Vec<Trial> {
    let Trials { search, fixed, next_number, .. } = trials;
    let axes: Vec<_> = search.domains.iter().map(axis).collect();
    let best = good_trials(standings);
    let good: Vec<_> = best.iter().map(|trial| &fixed[*trial].fractions[..]).collect();
    let other = |trial: usize| Other {
        point: &fixed[trial].fractions,
        has_failed: standings.get(trial) == Some(&Standing::Failed),
    };
    let others: Vec<_> = (0..fixed.len()).filter(|trial| !best.contains(trial)).map(other).collect();
    let taken: HashSet<_> = fixed.iter().map(|trial| &trial.values[..]).collect();
    let mut new = Vec::<Point>::new();
    for number in *next_number..next_number + count {
        let seed = blake3::hash(format!("{} {number}", search.seed).as_bytes());
        let random = &mut Rng::with_seed(u64::from_le_bytes(std::array::from_fn(|at| seed.as_bytes()[at])));
        let candidates = if good.is_empty() {
            (0..CANDIDATES).map(|_| Point::random(search, random)).collect()
        } else {
            let just_chosen = new.iter().map(|new| Other { point: &new.fractions, has_failed: false });
            let others: Vec<_> = others.iter().copied().chain(just_chosen).collect();
            let estimator = Estimator::new(&axes, &good, &others, random);
            let drawn = (0..CANDIDATES).map(|_| Point::near(search, estimator.draw(random)));
            let mut drawn: Vec<_> = drawn.map(|point| (estimator.promise(&point.fractions), point)).collect();
            drawn.sort_by(|a, b| b.0.total_cmp(&a.0));
            drawn.into_iter().map(|(_, point)| point).collect()
        };
        let is_taken = |values: &[String]| taken.contains(values) || new.iter().any(|point| point.values == values);
        match first_new(search, candidates, is_taken).or_else(|| any_new(search, random, is_taken)) {
            Some(point) => new.push(point),
            None => break,
        }
    }
    let trial = |(number, point): (u32, Point)| Trial {
        number,
        values: search.names.iter().cloned().zip(point.values).collect(),
    };
    (*next_number..).zip(new).map(trial).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::space::{Inputs, Plan, StepGraph};

    /// Runs a search four trials at a time.
    fn searched(ranges: Value, filter: Option<&str>, seed: u64, standing: fn(&[String]) -> Standing) -> Trials {
        let search = json!({"minimize": "loss", "trials": 80, "seed": seed, "ranges": ranges});
        let spec = serde_json::from_value(json!({"search": search, "where": filter, "task": {"script": "fit"}}));
        let mut plan = Plan::clone(StepGraph::new(&spec.unwrap(), &Inputs::default()).unwrap().plans().next().unwrap());
        loop {
            let trials = plan.trials().unwrap();
            let standings: Vec<_> = trials.fixed.iter().map(|trial| standing(&trial.values)).collect();
            let new = propose(trials, &standings, trials.unfixed().min(4));
            if new.is_empty() {
                return trials.clone();
            }
            assert_eq!(plan.with_trials(new.clone()).fixed_tasks(), plan.fixed_tasks() + new.len() as u32);
            plan = plan.with_trials(new);
        }
    }

    /// The values of each trial of a search.
    fn run(ranges: Value, filter: Option<&str>, seed: u64, standing: fn(&[String]) -> Standing) -> Vec<Vec<String>> {
        searched(ranges, filter, seed, standing).fixed.iter().map(|trial| trial.values.clone()).collect()
    }

    #[test]
    fn a_range_matters_as_it_moves_the_score_and_not_as_the_search_has_narrowed_it() {
        let ranges = json!(["strong", "weak", "idle"].map(|name| json!({"name": name, "from": 0, "to": 1})));
        let loss = |it: &[String]| Standing::Scored(3.0 * (number(&it[0]) - 0.5).abs() + number(&it[1]));
        let mut means = [0.0; 3];
        for seed in 0..5 {
            let trials = searched(ranges.clone(), None, seed, loss);
            let standings: Vec<_> = trials.fixed.iter().map(|trial| loss(&trial.values)).collect();
            let shares = crate::search::importance(&trials, &standings);
            assert!(shares[0].min(shares[1]) > 2.0 * shares[2], "{seed}: {shares:?}");
            means.iter_mut().zip(shares).for_each(|(mean, share)| *mean += share / 5.0);
        }
        assert!(means[0] > means[1] && means[2] < 0.1, "{means:?}");
    }

    fn number(text: &str) -> f64 {
        text.parse().unwrap()
    }

    #[test]
    fn the_later_trials_gather_at_the_best_value_of_each_kind_of_range() {
        let ranges = json!([
            {"name": "rate", "from": 1e-6, "to": 1, "scale": "Log"},
            {"name": "layers", "from": 1, "to": 20, "integer": true},
            {"name": "kind", "values": ["a", "b", "c", "d"]},
        ]);
        let loss = |it: &[String]| {
            let [rate, layers] = [number(&it[0]).log10() + 4.0, (number(&it[1]) - 15.0) / 3.0];
            Standing::Scored(rate.abs() + layers.abs() + if it[2] == "c" { 0.0 } else { 2.0 })
        };
        let late: Vec<_> = (0..5).flat_map(|seed| run(ranges.clone(), None, seed, loss).split_off(60)).collect();
        let is_near = |it: &&Vec<String>| matches!(loss(it), Standing::Scored(..1.5));
        // Of random points, one in thirty is that near.
        assert!(late.iter().filter(is_near).count() > late.len() / 2);
    }

    #[test]
    fn trials_that_fail_steer_the_search_away() {
        let fails_above = |it: &[String]| if number(&it[0]) > 0.3 { Standing::Failed } else { Standing::Scored(1.0) };
        let late = run(json!([{"name": "x", "from": 0, "to": 1}]), None, 1, fails_above).split_off(30);
        assert!(late.iter().filter(|it| fails_above(it) == Standing::Failed).count() < 10);
    }

    #[test]
    fn a_small_space_is_covered_once_as_far_as_where_allows() {
        let whole = |name| json!({"name": name, "from": 1, "to": 8, "integer": true, "scale": "Log"});
        let loss = |it: &[String]| Standing::Scored(number(&it[0]));
        let all = run(json!([whole("a"), whole("b")]), Some("int(a) < int(b)"), 1, loss);
        assert_eq!((all.len(), all.iter().collect::<HashSet<_>>().len()), (28, 28));
        assert!(all.iter().all(|it| it[0] < it[1]));
    }

    #[test]
    fn a_seed_and_the_order_of_the_results_decide_the_trials() {
        let trials =
            |seed| run(json!([{"name": "x", "from": -1, "to": 1}]), None, seed, |it| Standing::Scored(number(&it[0])));
        assert_eq!(trials(1), trials(1));
        assert_ne!(trials(1)[0], trials(2)[0]);
    }
}
