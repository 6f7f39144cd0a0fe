//! Pools with workers, in virtual time.

use super::*;
use crate::cloud::Allowed;

const POLICIES: [&str; 3] = ["SharedQueue", "QueuePerWorker", "WorkerPerJob"];

pub fn cloud(manager: &str, mut workers: Value) -> Given {
    workers["userDataSecretRef"] = json!({"name": "u"});
    workers["ec2"] = json!({"region": "eu-west-3", "imageId": "i", "instanceType": "t"});
    let ssh = json!({"secretRef": {"name": "s"}, "host": (manager == "htcondor").then_some("h")});
    let spec = serde_json::from_value(json!({manager: {}, "ssh": ssh, "explicitOnly": false, "workers": workers}));
    let params = crate::backend::check(&"cloud".into(), &spec.unwrap(), Allowed::ALL).ok().unwrap().params;
    Given { name: "cloud".into(), params, suspended: false, calls_per_minute: None }
}

fn vms(workers: Value) -> Value {
    json!({"pools": {"cloud": {"workers": workers}}})
}

fn each_pairing(test: impl Fn(&str, &str)) {
    ["htcondor", "hosts"].into_iter().for_each(|manager| POLICIES.into_iter().for_each(|policy| test(manager, policy)));
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 80, ..crate::model::seeded() })]

    #[test]
    fn whatever_goes_wrong_there_are_never_more_than_max_and_none_is_left(
        (manager, policy) in (prop::sample::select(&["htcondor", "hosts"][..]), prop::sample::select(&POLICIES[..])),
        (max, cpus, q, idle) in (1..6_usize, 1..9, 1..4, 1..200),
        (failed, lost, lag, life) in (0.0..0.4, 0.0..0.5, 0..60, prop::option::of(300..2000)),
        (tasks, seconds, beside) in (1..100_u32, 1..20, any::<bool>()),
        crash_every in prop::option::of(20..300),
    ) {
        let q = (policy != "WorkerPerJob").then_some(q);
        let workers = json!({"max": max, "policy": policy, "jobsPerWorker": q, "idleTimeout": format!("{idle}s"), "bootTimeout": "3m"});
        let pools = [cloud(manager, workers)].into_iter().chain(beside.then(|| pool("lab", 2, 2))).collect();
        let mut world = vms(json!({"cpus": cpus, "failedBoots": failed, "lostReplies": lost, "listingLag": format!("{lag}s"),
            "interruptEvery": life.map(|life| format!("{life}s"))}));
        world["crashEvery"] = json!(crash_every.map(|every| format!("{every}s")));
        let summary = run(&scenario(pools, world, tasks, &format!("{seconds}s"), 0.5), json!({"task": {"retries": 20}}));

        let (view, bill) = (&summary.sweeps[0].view, summary.bills[0]);
        prop_assert_eq!((&view.progress, view.tasks.succeeded), (&Progress::Ended, tasks.into()));
        prop_assert_eq!((summary.truth.cut_off, summary.leftovers, bill.left), (0, 0, 0));
        prop_assert!(bill.most_at_once <= max, "{bill:?}");
        // What has ended on a VM that is then taken away goes with it.
        prop_assert!(summary.truth.repeats == 0 || life.is_some());
    }
}

#[test]
fn steady_work_starts_each_worker_once_and_uses_them_all() {
    each_pairing(|manager, policy| {
        let pools = vec![cloud(manager, json!({"max": 5, "policy": policy, "idleTimeout": "30s"}))];
        let summary = run(&scenario(pools, vms(json!({"cpus": 4})), 500, "20s", 0.3), json!({}));
        let (bill, each_its_own) = (summary.bills[0], policy == "WorkerPerJob" && manager == "htcondor");
        assert!(bill.most_at_once == 5 && (each_its_own || bill.launches == 5), "{manager} {policy}: {bill:?}");
        assert!(last(&summary) < 750.0, "{manager} {policy}: {}", last(&summary));
    });
}

#[test]
fn no_vm_starts_for_work_that_another_pool_ends_before_it_could_help() {
    each_pairing(|manager, policy| {
        for (tasks, starts) in [(200, false), (2000, true)] {
            let pools = vec![cloud(manager, json!({"max": 5, "policy": policy})), pool("lab", 16, 8)];
            let summary = run(&scenario(pools, vms(json!({"cpus": 8})), tasks, "1s", 0.1), json!({}));
            assert_eq!(summary.bills[0].launches > 0, starts, "{manager} {policy} {tasks}");
        }
    });
}

#[test]
fn a_few_tasks_do_not_get_a_large_vm_each() {
    each_pairing(|manager, policy| {
        let pools = vec![cloud(manager, json!({"max": 20, "policy": policy}))];
        let summary = run(&scenario(pools, vms(json!({"cpus": 64})), 12, "10m", 0.1), json!({}));
        assert_eq!(summary.bills[0].launches, 1, "{manager} {policy}");
    });
}

#[test]
fn jobs_per_worker_sets_how_many_wait_before_another_starts() {
    for (q, launches) in [(1, 6), (4, 2)] {
        let pools = vec![cloud("htcondor", json!({"max": 9, "jobsPerWorker": q}))];
        let summary = run(&scenario(pools, vms(json!({"cpus": 1})), 6, "1h", 0.0), json!({}));
        assert_eq!(summary.bills[0].launches, launches);
    }
}

#[test]
fn boots_are_no_part_of_the_fit_and_trip_no_wait_timeout() {
    let pools = vec![cloud("htcondor", json!({"max": 2}))];
    let spec = json!({"placement": {"waitTimeout": "20s"}});
    let summary = run(&scenario(pools, vms(json!({"cpus": 4, "boot": "5m"})), 8, "1m", 0.0), spec);
    assert!(summary.models[&"cloud".into()].line.base < 10.0 && summary.usage[0].0 <= 2, "{:?}", summary.usage);
}

#[test]
fn when_no_vm_joins_the_tries_back_off_and_the_other_pool_does_the_work() {
    each_pairing(|manager, policy| {
        let pools = vec![cloud(manager, json!({"max": 4, "policy": policy, "bootTimeout": "2m"})), pool("lab", 4, 4)];
        let summary = run(&scenario(pools, vms(json!({"failedBoots": 1})), 24, "10m", 0.0), json!({}));
        assert!(summary.bills[0].launches <= 4 + 9 && last(&summary) < 3700.0, "{:?}", summary.bills[0]);
    });
}

#[test]
fn min_workers_stay() {
    let pools = vec![cloud("hosts", json!({"min": 2, "max": 4, "idleTimeout": "1s"}))];
    let bill = run(&scenario(pools, vms(json!({"cpus": 2})), 400, "20s", 0.0), json!({})).bills[0];
    assert_eq!((bill.launches, bill.left), (4, 2));
}

#[test]
fn small_sweeps_that_come_together_share_a_worker() {
    let pools = vec![cloud("htcondor", json!({"max": 9}))];
    let scenario = scenario(pools, vms(json!({"cpus": 16})), 2, "5m", 0.0);
    let plans: Vec<_> = (0..6).map(|n| (plan(2, json!({"task": {"revision": n.to_string()}})), 0.0)).collect();
    let summary = Contest::new(&scenario, 1..2).stream(&plans).remove(0);
    assert!(summary.bills[0].launches == 1 && summary.sweeps.iter().all(|sweep| sweep.last < Some(450.0)));
}

#[test]
fn a_host_that_hangs_with_a_job_is_ended_and_its_tasks_run_elsewhere() {
    let pools = vec![cloud("hosts", json!({"max": 2, "bootTimeout": "3m", "idleTimeout": "5m"})), pool("lab", 2, 2)];
    let mut world = vms(json!({"cpus": 4}));
    world["pools"]["cloud"]["incidents"] = json!([{"kind": "Unreachable", "at": "300s"}]);
    let summary = run(&scenario(pools, world, 20, "10m", 0.0), json!({}));
    assert_eq!((summary.sweeps[0].view.tasks.succeeded, summary.bills[0].left), (20, 0));
    assert!(summary.truth.starts > 20);
}
