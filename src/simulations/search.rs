//! Searches, in virtual time.

use std::borrow::Cow;

use super::*;
use crate::api::SearchStatus;

fn distance(values: &[Cow<'_, str>]) -> f64 {
    values.iter().take(3).map(|value| (value.parse::<f64>().unwrap() - 0.3).abs()).sum()
}

fn search(scenario: &Scenario, seed: u64, edit: impl FnOnce(&mut Value)) -> (Summary, SearchStatus) {
    let ranges = ["x", "y", "z"].map(|name| json!({"name": name, "from": 0, "to": 1}));
    let search = json!({"minimize": "loss", "trials": 96, "seed": seed, "ranges": ranges});
    let mut spec = json!({"search": search, "task": {"script": "fit"}});
    edit(&mut spec);
    let graph = Arc::new(StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap());
    let summary = Contest::new(scenario, seed..=seed).search(&graph, distance);
    let view = &summary.sweeps[0].view;
    assert_eq!((&view.progress, summary.leftovers, summary.truth.repeats), (&Progress::Ended, 0, 0));
    let status = view.search.clone().unwrap();
    (summary, status)
}

fn queued(pool: Given, world: Value) -> Scenario {
    scenario(vec![pool], world, 96, "5m", 0.3)
}

#[test]
fn a_search_on_a_wide_pool_keeps_few_trials_in_flight_and_its_slots_busy() {
    let scenario = queued(pool("a", 500, 8), json!({}));
    let runs: Vec<_> = (1..=5).map(|seed| search(&scenario, seed, |_| {})).collect();
    for (summary, status) in &runs {
        assert_eq!((status.scored, summary.truth.most_running), (96, 12));
        assert!(summary.cpu_hours_held < 1.15 * summary.cpu_hours_useful, "{}", summary.cpu_hours_held);
    }
    // The best of 96 random points is about 0.17 away.
    let best: Vec<_> = runs.iter().map(|(_, status)| status.best.as_ref().unwrap().score).collect();
    assert!(best.iter().sum::<f64>() / 5.0 < 0.1, "{best:?}");
    assert_eq!(search(&scenario, 1, |spec| spec["maxParallel"] = json!(30)).0.truth.most_running, 30);
}

#[test]
fn stopping_early_saves_most_of_the_time_and_keeps_the_best_trial_through_crashes() {
    let scenario = queued(pool("a", 500, 8), json!({"crashEvery": "4m"}));
    let folds = json!([{"name": "fold", "values": [1, 2]}]);
    let (whole, _) = search(&scenario, 1, |spec| spec["parameters"] = folds.clone());
    let (halved, status) = search(&scenario, 1, |spec| {
        spec["parameters"] = folds;
        spec["search"]["stopEarly"] = json!({"maxStep": 81});
    });
    assert!(halved.cpu_hours_held < 0.5 * whole.cpu_hours_held, "{} {}", halved.cpu_hours_held, whole.cpu_hours_held);
    assert!(status.scored + status.pruned == 96 && status.best.unwrap().score < 0.2);
}

#[test]
fn a_pool_that_cannot_be_followed_gets_one_round_in_each_job_and_stops_nothing_early() {
    let mut unfollowed = pool("a", 500, 4);
    unfollowed.params.capabilities =
        Capabilities { journal: Journal::AtExit { lease: Span::from_secs(600.0) }, linger: Span::ZERO, ..OAR };
    let (summary, status) =
        search(&queued(unfollowed, json!({})), 1, |spec| spec["search"]["stopEarly"] = json!({"maxStep": 81}));
    assert!(status.scored == 96 && summary.truth.most_running <= 12 && summary.usage[0].0 >= 24, "{:?}", summary.usage);
    assert!(summary.sweeps[0].view.notes[0].contains("pool a are not stopped early"));
}

#[test]
fn a_goal_or_the_last_allowed_point_ends_a_search() {
    let scenario = queued(pool("a", 8, 4), json!({}));
    let (summary, status) = search(&scenario, 1, |spec| spec["search"]["goal"] = json!(0.3));
    assert!(status.goal_reached && status.best.unwrap().score <= 0.3 && summary.sweeps[0].view.tasks.skipped > 20);

    let (summary, status) = search(&scenario, 1, |spec| {
        spec["search"]["ranges"] = json!([{"name": "x", "from": 1, "to": 30, "integer": true}]);
        spec["where"] = json!("int(x) % 3 == 0");
    });
    assert_eq!((status.scored, summary.sweeps[0].view.tasks.skipped), (10, 20));
}
