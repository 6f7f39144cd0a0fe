//! Estimates how much each range of a search matters to its score.
//!
//! The trials' ranks are fitted as a sum of one step function for each range, by the backfitting of Hastie and Tibshirani,
//! "Generalized Additive Models". A search narrows all ranges together, so one that is looked at alone would take the credit
//! of the others.

use super::Standing;
use super::proposing::ranked;
use crate::space::{Domain, Trials};

/// A numeric range is cut into so many equal parts.
const PARTS: usize = 8;
const FEWEST_TRIALS: usize = 12;
/// With more trials, an even choice of them stands for all.
const MOST_TRIALS: usize = 2000;
const PASSES: usize = 30;
/// Each part's effect is fitted as if it also had so many trials with no effect.
const SHRINKAGE: f64 = 1.0;

/// For each range, its share of the effect that all have on the trials' ranks. Empty while too few trials have a score.
pub fn importance(trials: &Trials, standings: &[Standing]) -> Vec<f64> {
    let all: Vec<_> = ranked(standings).collect();
    let chosen: Vec<_> = all.iter().step_by(all.len().div_ceil(MOST_TRIALS).max(1)).collect();
    if chosen.len() < FEWEST_TRIALS {
        return Vec::new();
    }
    // The logarithm spreads the poorer trials, which have the widest choice of values, as far as the crowd of good ones.
    let spread = |rank: usize| -libm::log(1.0 - (rank as f64 + 0.5) / chosen.len() as f64) - 1.0;
    let mut residuals: Vec<_> = (0..chosen.len()).map(spread).collect();
    let part_count = |domain: &Domain| if let Domain::Choice(values) = domain { values.len() } else { PARTS };
    let mut effects: Vec<_> =
        trials.search.domains.iter().map(|domain| vec![0.0; part_count(domain).min(MOST_TRIALS)]).collect();
    let parts_of = |range: usize, count: usize| {
        chosen
            .iter()
            .map(move |trial| ((trials.fixed[**trial].fractions[range] * count as f64) as usize).min(count - 1))
    };
    for _ in 0..PASSES {
        for (range, effect) in effects.iter_mut().enumerate() {
            let mut totals = vec![(0.0, SHRINKAGE); effect.len()];
            for (part, residual) in parts_of(range, effect.len()).zip(&mut residuals) {
                *residual += effect[part];
                totals[part] = (totals[part].0 + *residual, totals[part].1 + 1.0);
            }
            *effect = totals.into_iter().map(|(sum, count)| sum / count).collect();
            for (part, residual) in parts_of(range, effect.len()).zip(&mut residuals) {
                *residual -= effect[part];
            }
        }
    }
    // All parts weigh the same, wherever the search has dwelt, apart from those with few trials.
    let variance = |(range, effect): (usize, &Vec<f64>)| {
        let (mut weights, most) = (vec![0.0; effect.len()], chosen.len() as f64 / (2 * effect.len()) as f64);
        parts_of(range, effect.len()).for_each(|part| weights[part] = most.min(weights[part] + 1.0));
        let mean = |of: &dyn Fn(f64) -> f64| {
            effect.iter().zip(&weights).map(|(value, weight)| of(*value) * weight).sum::<f64>()
                / weights.iter().sum::<f64>()
        };
        let centre = mean(&|value| value);
        mean(&|value| (value - centre) * (value - centre))
    };
    let variances: Vec<f64> = effects.iter().enumerate().map(variance).collect();
    let total = variances.iter().sum::<f64>().max(f64::MIN_POSITIVE);
    variances.into_iter().map(|variance| variance / total).collect()
}
