//! Pools of unlike speeds, tasks of unlike sizes, and moves, in virtual time.

use super::*;

fn slowed(more: Value) -> Scenario {
    let mut world = json!({"pools": {"b": {"incidents": [{"kind": "Slow", "at": "90s", "factor": 20}]}}});
    world.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    scenario(vec![pool("a", 8, 4), pool("b", 8, 4)], world, 48, "1m", 0.1)
}

#[test]
fn tasks_leave_a_pool_that_has_slowed_down_and_none_runs_twice_at_once() {
    for world in [json!({}), json!({"cpuBound": false}), json!({"crashEvery": "100s"})] {
        let [stayed, moved] =
            [false, true].map(|moves| run(&slowed(world.clone()), json!({"placement": {"moveSlowTasks": moves}})));
        assert!(last(&moved) < 0.7 * last(&stayed), "{world}: {} {}", last(&moved), last(&stayed));
        assert_eq!([stayed.truth.cancelled, stayed.truth.repeats, moved.truth.repeats], [0; 3]);
        assert_eq!((moved.sweeps[0].view.tasks.succeeded, moved.leftovers), (48, 0));
    }
}

#[test]
fn a_task_that_may_not_be_retried_is_moved_only_if_that_is_asked_for_and_then_uses_no_retry() {
    let cancelled = |placement: Value| {
        let summary = run(&slowed(json!({})), json!({"task": {"retries": 0}, "placement": placement}));
        assert_eq!(summary.sweeps[0].view.tasks.succeeded, 48);
        summary.truth.cancelled
    };
    assert_eq!(cancelled(json!({})), 0);
    assert!(cancelled(json!({"moveSlowTasks": true})) > 0);
}

#[test]
fn a_long_task_on_a_pool_like_the_others_is_not_moved() {
    let scenario = scenario(vec![pool("a", 16, 4), pool("b", 16, 4)], json!({}), 400, "20s", 1.2);
    for summary in Contest::new(&scenario, 0..5).cold(&plan(400, json!({}))) {
        assert_eq!((summary.truth.cancelled, summary.truth.starts), (0, 400));
    }
}

#[test]
fn a_pool_that_an_earlier_sweep_found_slow_gets_no_task_that_would_end_last() {
    let world = json!({"cpuBound": false, "pools": {"slow": {"speed": 0.1}}});
    let scenario = scenario(vec![pool("quick", 16, 4), pool("slow", 16, 4)], world, 400, "1m", 0.1);
    let contest = Contest::new(&scenario, 1..2);
    let models = contest.cold(&plan(400, json!({}))).into_iter().map(|summary| summary.models).collect::<Vec<_>>();
    let later = plan(32, json!({"task": {"expectedDuration": "1m"}, "placement": {"moveSlowTasks": false}}));
    assert_eq!(succeeded(&contest.warm(&later, &models)[0]), [32, 0]);
}

#[test]
fn a_pool_that_has_slowed_down_since_the_last_sweep_is_left_as_soon_as_one_that_was_never_tried() {
    let world = json!({"pools": {"b": {"incidents": [{"kind": "Slow", "at": "0s", "factor": 10}]}}});
    let scenario = scenario(vec![pool("a", 16, 4), pool("b", 16, 4)], world, 32, "1m", 0.3);
    let (contest, sweep) = (Contest::new(&scenario, 1..4), plan(32, json!({"task": {"expectedDuration": "1m"}})));
    let (warm, cold) = (contest.warm(&sweep, &contest.models(&sweep)), contest.cold(&sweep));
    assert!(contest.time(&warm) < 1.1 * contest.time(&cold), "{} {}", contest.time(&warm), contest.time(&cold));
}

#[test]
fn a_pool_whose_first_tasks_are_still_running_is_not_remembered_as_a_quick_one() {
    let world = json!({"pools": {"late": {"base": "5m"}}});
    let scenario = scenario(vec![pool("early", 24, 4), pool("late", 24, 4)], world, 48, "10m", 0.2);
    let summary = run(&scenario, json!({}));
    let speeds: Vec<_> = summary.models.values().map(|model| model.speed.unwrap().value).collect();
    assert!((speeds[0] / speeds[1]).ln().abs() < 0.2, "{speeds:?}");
}

#[test]
fn tasks_that_a_dying_pool_has_cut_off_do_not_wait_in_its_queue() {
    let incidents = ["Kill", "Halt"].map(|kind| json!({"kind": kind, "at": "5m"}));
    let world = json!({"pools": {"dying": {"base": "40s", "incidents": incidents}, "sound": {"base": "50s"}}});
    let scenario = scenario(vec![pool("dying", 8, 4), pool("sound", 48, 4)], world, 40, "10m", 0.0);
    let summary = run(&scenario, json!({}));
    // The death takes under a minute to show, and a job on the other pool takes a minute to start.
    assert!(summary.truth.starts > 40 && last(&summary) < 300.0 + 150.0 + 600.0, "{}", last(&summary));
}
