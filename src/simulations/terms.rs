//! Deadlines and budgets, in virtual time.

use super::*;
use crate::engine::Rates;

/// VMs of four CPUs, which cost 1 for each minute.
fn rented(manager: &str) -> Given {
    let mut cloud = workers::cloud(manager, json!({"max": 10}));
    cloud.params.price = Some(Rates { per_worker: 1.0 / 60.0, per_cpu: 0.0 });
    cloud
}

/// A cluster whose CPUs cost as much as those of the VMs.
fn billed() -> Given {
    let mut billed = pool("billed", 40, 4);
    billed.params.price = Some(Rates { per_worker: 0.0, per_cpu: 0.25 / 60.0 });
    billed
}

/// 240 minutes of work, which takes the free pool half an hour.
fn beside_a_lab(paid: Given, mut world: Value) -> Scenario {
    if paid.params.workers.is_some() {
        world["pools"]["cloud"] = json!({"workers": {"cpus": 4}});
    }
    scenario(vec![paid, pool("lab", 8, 4)], world, 240, "1m", 0.1)
}

#[test]
fn a_deadline_is_met_and_only_what_the_free_pool_cannot_do_is_paid_for() {
    for paid in [rented("hosts"), rented("htcondor"), billed()] {
        let scenario = beside_a_lab(paid, json!({}));
        let [loose, tight] =
            ["45m", "20m"].map(|deadline| run(&scenario, json!({"placement": {"deadline": deadline}})));
        assert!(loose.cost == 0.0 && last(&loose) < 2700.0, "{} {}", loose.cost, last(&loose));
        // The lab does 160 minutes of the work by then, and the other 80 cost 20, beside boots and idle slots.
        assert!((20.0..40.0).contains(&tight.cost) && last(&tight) < 1200.0, "{} {}", tight.cost, last(&tight));
    }
}

#[test]
fn nothing_is_paid_for_because_the_paid_pool_answers_first() {
    let sweep = plan(240, json!({"task": {"expectedDuration": "1m"}, "placement": {"deadline": "90m"}}));
    for summary in Contest::new(&beside_a_lab(billed(), json!({})), 0..8).cold(&sweep) {
        assert!(summary.cost == 0.0 && last(&summary) < 5400.0, "{} {}", summary.cost, last(&summary));
    }
}

/// Runs tasks of a known run time on 20 VMs, and on a lab of 24 CPUs that dies at `death`.
fn beside_a_dying_lab(tasks: u32, run_time: &str, sigma: f64, death: &str, deadline: &str) -> Vec<Summary> {
    let mut cloud = workers::cloud("hosts", json!({"max": 20}));
    cloud.params.price = rented("hosts").params.price;
    let incidents = ["Kill", "Halt"].map(|kind| json!({"kind": kind, "at": death}));
    let world = json!({"pools": {"lab": {"incidents": incidents}, "cloud": {"workers": {"cpus": 4}}}});
    let sweep = plan(tasks, json!({"task": {"expectedDuration": run_time}, "placement": {"deadline": deadline}}));
    Contest::new(&scenario(vec![cloud, pool("lab", 24, 4)], world, tasks, run_time, sigma), 1..4).cold(&sweep)
}

#[test]
fn vms_do_not_stand_idle_in_hope_of_a_queue_that_was_given_up() {
    for summary in beside_a_dying_lab(200, "10m", 0.2, "20m", "100m") {
        // The 165 tasks that the lab leaves cost 420, beside boots and the idle slots of the last round.
        assert!(summary.cost < 550.0 && last(&summary) < 6000.0, "{} {}", summary.cost, last(&summary));
    }
}

#[test]
fn a_tight_deadline_is_met_although_the_free_pool_dies_half_way() {
    for summary in beside_a_dying_lab(1000, "1m", 0.1, "7m", "14m") {
        assert!(last(&summary) < 840.0, "{}", last(&summary));
    }
}

#[test]
fn a_free_queue_that_stalls_is_given_up_in_time() {
    let world = json!({"pools": {"lab": {"incidents": [{"kind": "Halt", "at": "0s"}]}}});
    let summary = run(&beside_a_lab(rented("hosts"), world), json!({"placement": {"deadline": "45m"}}));
    assert!(last(&summary) < 2700.0, "{}", last(&summary));
}

#[test]
fn vms_of_unknown_size_are_started_in_time_even_if_they_prove_small() {
    let mut cloud = rented("hosts");
    cloud.params.workers.as_mut().unwrap().cpus = 16;
    let incidents = ["Kill", "Halt"].map(|kind| json!({"kind": kind, "at": "3m"}));
    let world = json!({"pools": {"lab": {"incidents": incidents}, "cloud": {"workers": {"cpus": 4}}}});
    let scenario = scenario(vec![cloud, pool("lab", 8, 4)], world, 480, "1m", 0.1);
    let summary = run(&scenario, json!({"placement": {"deadline": "90m"}}));
    assert!(last(&summary) < 5400.0, "{}", last(&summary));
}

#[test]
fn a_free_queue_that_is_late_costs_one_paid_round_and_not_a_guess_at_the_run_time() {
    let world = json!({"pools": {"lab": {"incidents": [{"kind": "Halt", "at": "0s", "for": "7m"}]}}});
    let summary = run(&beside_a_lab(billed(), world), json!({"placement": {"deadline": "1h"}}));
    assert!(summary.cost < 3.0 && last(&summary) < 3600.0, "{} {}", summary.cost, last(&summary));
}

#[test]
fn a_pool_with_workers_and_no_price_does_not_serve_a_sweep_with_a_budget() {
    let unpriced = workers::cloud("hosts", json!({"max": 10}));
    let summary = run(&beside_a_lab(unpriced, json!({})), json!({"placement": {"budget": 100}}));
    let reason = summary.sweeps[0].view.pools[0].reason.clone().unwrap();
    assert!(summary.bills[0].launches == 0 && reason.contains("price"), "{reason}");
}

#[test]
fn with_no_free_pool_a_sweep_whose_budget_is_spent_says_so() {
    for (paid, budget) in [(billed(), 2.0), (billed(), 7.0), (rented("hosts"), 9.0)] {
        let world =
            if paid.params.workers.is_some() { json!({"pools": {"cloud": {"workers": {}}}}) } else { json!({}) };
        let summary = run(&scenario(vec![paid], world, 240, "1m", 0.1), json!({"placement": {"budget": budget}}));
        let view = &summary.sweeps[0].view;
        assert!(matches!(&view.progress, Progress::Waiting(why) if why.contains("budget")), "{:?}", view.progress);
        assert!(view.tasks.succeeded > 0 && summary.cost <= budget, "{:?} {}", view.tasks, summary.cost);
    }
}

#[test]
fn a_budget_that_pays_for_the_longest_task_does_not_make_it_fail() {
    for budget in [150, 100_000] {
        let scenario = scenario(vec![billed()], json!({}), 60, "30s", 1.8);
        let summary = run(&scenario, json!({"placement": {"budget": budget}}));
        assert_eq!(summary.sweeps[0].view.tasks.succeeded, 60, "{budget}");
        assert!(budget == 150 || summary.truth.starts == 60, "{}", summary.truth.starts);
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 12, ..crate::model::seeded() })]

    #[test]
    fn a_budget_is_used_and_never_passed_and_the_free_pool_does_the_rest(
        (paid, budget) in (0..3_usize, 10.0..40.0),
        deadline in prop::option::of(300..900),
        crash_every in prop::option::of(30..300),
    ) {
        let paid = [rented("hosts"), rented("htcondor"), billed()][paid].clone();
        let world = json!({"crashEvery": crash_every.map(|every| format!("{every}s"))});
        let placement = json!({"budget": budget, "deadline": deadline.map(|seconds| format!("{seconds}s"))});
        let summary = run(&beside_a_lab(paid, world), json!({"placement": placement}));
        prop_assert!(summary.cost > 0.4 * budget && summary.cost <= budget, "{}", summary.cost);
        prop_assert_eq!((summary.sweeps[0].view.tasks.succeeded, summary.leftovers, summary.bills[0].left), (240, 0, 0));
    }
}
