//! An adaptive search: what a user asks for, and what the operator reports of it.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SampleRange;

/// Makes the Sweep look for the values that give the best score. Each trial takes one value from each range, chosen from
/// the scores so far. If the Sweep has `parameters` too, a trial runs at each of their points, and scores their mean.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Search {
    /// The result column whose lowest value is sought. Give exactly one of `minimize` and `maximize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub minimize: Option<String>,
    /// The result column whose highest value is sought. Give exactly one of `minimize` and `maximize`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 200))]
    pub maximize: Option<String>,
    /// How many trials to run. If you raise the number later, the search goes on from the trials that it has.
    #[schemars(range(min = 1, max = 100_000))]
    pub trials: i32,
    /// The seed of the search's random choices. The default is 0. Another seed starts another search.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 9_007_199_254_740_991_i64))]
    pub seed: Option<i64>,
    /// The parameters to search, as in a `sample`. If you change a range, the search keeps the trials that still fit.
    #[schemars(length(min = 1, max = 100), extend("x-kubernetes-list-type" = "atomic"))]
    pub ranges: Vec<SampleRange>,
    /// Stops the trials that lag behind, by asynchronous successive halving. Each task must append lines such as
    /// `step=3 loss=0.41` to the file `$SWEEP_PROGRESS`. A stopped task has the state `Pruned`, which is no failure.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stop_early: Option<StopEarly>,
    /// A score that is good enough. When a trial has reached it, the search cancels its other trials and ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub goal: Option<f64>,
}

/// Stops the trials that lag behind, by asynchronous successive halving. Each task must append lines such as
/// `step=3 loss=0.41` to the file `$SWEEP_PROGRESS`. A stopped task has the state `Pruned`, which is no failure.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StopEarly {
    /// The last step of a task that is not stopped. Trials are compared at this step divided by `factor`, at that
    /// divided by `factor` again, and so on.
    #[schemars(range(min = 2, max = 1_000_000_000_000_i64))]
    pub max_step: i64,
    /// No trial is stopped before this step. The default is a hundredth of `maxStep`, and at least 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1))]
    pub min_step: Option<i64>,
    /// Of so many trials that are compared at one step, one goes on. The default is 3.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 2, max = 100))]
    pub factor: Option<i32>,
}

/// How far the search has got, if the Sweep has one.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct SearchStatus {
    /// The result column that is the score.
    pub column: String,
    /// How many trials the search may run. That is less than `spec.search.trials` if the ranges have fewer points.
    pub trials: i64,
    /// The number of trials whose values have been chosen, and that have not ended.
    pub open: i64,
    /// The number of trials that have run to their end, and have a score.
    pub scored: i64,
    /// The number of trials that were stopped early.
    pub pruned: i64,
    /// The number of trials that have failed, or have ended without a finite score.
    pub failed: i64,
    /// Whether a trial has reached `spec.search.goal`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub goal_reached: bool,
    /// The trial with the best score, among those that have run to their end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub best: Option<BestTrial>,
}

/// The trial with the best score, among those that have run to their end.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct BestTrial {
    /// The number of the trial, as in the results column `sweep_trial`.
    pub trial: i64,
    /// The trial's score. If the Sweep has `parameters`, that is the mean over their points.
    pub score: f64,
    /// The trial's value for each range. Long values are cut short.
    pub parameters: BTreeMap<String, String>,
}
