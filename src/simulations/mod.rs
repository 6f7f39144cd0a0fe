//! The engine's promises and decisions, in virtual time.

mod search;
mod speeds;
mod terms;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams};
use crate::model::{Line, median};
use crate::sim::driver::{Simulation, Summary};
use crate::sim::{Contest, Given, Scenario, Work, World};
use crate::space::{Inputs, StepGraph};
use crate::status::Progress;
use crate::time::Span;

const OAR: Capabilities = Capabilities {
    allocation: Allocation::Scheduler,
    journal: Journal::Live,
    files: Files::AtSite,
    needs_walltime: true,
    linger: Span::from_secs(90.0),
    file_lag: Span::from_secs(10.0),
    shortest_poll: Span::from_secs(2.0),
    longest_poll: Span::from_secs(30.0),
    query_interval: Span::from_secs(30.0),
    guessed_delay: Line { per_job: 0.5, base: 5.0 },
};

fn pool(name: &str, cpu: u32, cpu_per_job: u32) -> Given {
    let params = PoolParams {
        capabilities: OAR,
        prior: OAR.guessed_delay,
        cpu: Some(cpu),
        cpu_per_job: Some(cpu_per_job),
        ..PoolParams::default()
    };
    Given { name: name.into(), params, suspended: false, calls_per_minute: None }
}

fn scenario(pools: Vec<Given>, world: Value, tasks: u32, median: &str, sigma: f64) -> Scenario {
    let run_time = serde_json::from_value(json!({"median": median, "sigma": sigma})).unwrap();
    Scenario::new(pools, serde_json::from_value::<World>(world).unwrap(), Work::Drawn { tasks, run_time }, &[]).unwrap()
}

fn plan(tasks: u32, mut spec: Value) -> Arc<StepGraph> {
    spec["parameters"] = json!([{"name": "i", "range": {"from": 1, "to": tasks}}]);
    spec["task"]["script"] = json!(format!("one of {tasks}"));
    Arc::new(StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap())
}

fn run(scenario: &Scenario, spec: Value) -> Summary {
    let Work::Drawn { tasks, .. } = scenario.work else { unreachable!() };
    Contest::new(scenario, 1..2).cold(&plan(tasks, spec)).remove(0)
}

fn last(summary: &Summary) -> f64 {
    summary.sweeps[0].last.unwrap()
}

fn succeeded(summary: &Summary) -> Vec<i64> {
    summary.sweeps[0].view.pools.iter().map(|pool| pool.succeeded).collect()
}

fn site() -> impl Strategy<Value = Value> {
    let incident = (prop::sample::select(vec!["Slow", "Kill", "Halt", "Unreachable"]), 0..300, 1..400).prop_map(|(kind, at, lasts)| {
        json!({"kind": kind, "at": format!("{at}s"), "for": (kind != "Kill").then(|| format!("{lasts}s"))})
    });
    (8..24, 0.0..0.3, 0.0..0.5, prop::option::of(100..900), prop::collection::vec(incident, 0..3)).prop_map(|(cpus, lost, replies, life, incidents)| {
        let preempt = life.map(|life| format!("{life}s"));
        json!({"cpus": cpus, "iqr": "4s", "lostJobs": lost / 4.0, "lostReplies": replies, "preemptEvery": preempt, "incidents": incidents})
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 150, ..crate::model::seeded() })]

    #[test]
    fn whatever_goes_wrong_every_task_ends_once_within_the_limits_and_nothing_is_left(
        (first, second) in (site(), site()),
        (cpu, per_job, fed, walltime) in (1..20_u32, 1..6_u32, any::<bool>(), prop::option::of(200.0..900.0)),
        (tasks, seconds) in (1..150_u32, 1..20),
        crash_every in prop::option::of(20..200),
        (parallel, packed, mean) in (prop::option::of(1..12_usize), prop::option::weighted(0.2, 1..40), prop::bool::weighted(0.2)),
    ) {
        let mut pools = vec![pool("a", cpu, per_job), pool("b", 12, 4)];
        pools[0].params.capabilities.linger = if fed { OAR.linger } else { Span::ZERO };
        pools[0].params.walltime = walltime.map(Span::from_secs);
        let world = json!({"pools": {"a": first, "b": second}, "crashEvery": crash_every.map(|every| format!("{every}s")), "failures": 0.05});
        let placement = json!({"tasksPerJob": packed, "objective": if mean { "MeanOverhead" } else { "FinishSoonest" }, "waitTimeout": "20m"});
        let spec = json!({"task": {"retries": 20}, "maxParallel": parallel, "placement": placement});
        let summary = run(&scenario(pools, world, tasks, &format!("{seconds}s"), 0.5), spec);

        let view = &summary.sweeps[0].view;
        prop_assert_eq!((&view.progress, view.tasks.succeeded), (&Progress::Ended, tasks.into()));
        prop_assert_eq!((summary.truth.repeats, summary.leftovers), (0, 0));
        prop_assert!(summary.usage[0].2 <= cpu && summary.usage[1].2 <= 12, "{:?}", summary.usage);
        prop_assert!(summary.truth.most_running <= parallel.unwrap_or(usize::MAX));
    }

    #[test]
    fn a_pool_that_dies_for_good_holds_up_no_task_and_no_copy_of_one(
        (at, tasks, duplicates, fed) in (5..60, 20..120_u32, prop::bool::weighted(0.8), any::<bool>()),
    ) {
        let incidents = ["Kill", "Halt"].map(|kind| json!({"kind": kind, "at": format!("{at}s")}));
        let world = json!({"pools": {"a": {"base": "1s", "incidents": incidents}, "b": {"base": "10s"}}});
        let mut pools = vec![pool("a", 32, 4), pool("b", 16, 4)];
        pools[1].params.capabilities.linger = if fed { OAR.linger } else { Span::ZERO };
        let summary = run(&scenario(pools, world, tasks, "1s", 1.5), json!({"placement": {"duplicateStragglers": duplicates}}));
        prop_assert!(last(&summary) < 3000.0 && summary.leftovers == 0);
        prop_assert!(summary.usage[1].0 < 100, "{:?}", summary.usage);
    }
}

#[test]
fn jobs_that_cannot_be_fed_are_not_passed_round_between_erratic_queues() {
    let busy = |cpus: u32| json!({"cpus": cpus, "load": {"utilisation": 0.9, "runTime": "10m", "cpus": 4}});
    let mut pools = vec![pool("a", 32, 4), pool("b", 32, 8)];
    pools.iter_mut().for_each(|pool| pool.params.capabilities.linger = Span::ZERO);
    let scenario = scenario(pools, json!({"pools": {"a": busy(64), "b": busy(96)}}), 500, "30s", 1.2);
    for summary in Contest::new(&scenario, 1..9).cold(&plan(500, json!({}))) {
        assert!(summary.usage.iter().all(|(jobs, ..)| *jobs < 150), "{:?}", summary.usage);
    }
}

#[test]
fn a_job_keeps_its_cpus_for_as_long_as_there_is_work() {
    let scenario = scenario(vec![pool("a", 16, 4)], json!({}), 8000, "1s", 0.1);
    let summary = run(&scenario, json!({}));
    assert_eq!(summary.usage[0].0, 4);
    assert!(last(&summary) < 1.05 * Contest::new(&scenario, 1..2).bound(), "{}", last(&summary));
}

#[test]
fn the_work_is_split_by_each_pools_measured_speed_and_width() {
    let world = json!({"pools": {"b": {"speed": 0.5}, "c": {"cpus": 4}}});
    let summary =
        run(&scenario(vec![pool("a", 8, 4), pool("b", 8, 4), pool("c", 64, 4)], world, 1600, "10s", 0.1), json!({}));
    assert_eq!(succeeded(&summary).iter().map(|tasks| (tasks + 25) / 50 * 50).collect::<Vec<_>>(), [800, 400, 400]);
    assert_eq!(summary.models[&"c".into()].width, Some(4));
}

#[test]
fn a_pool_that_would_answer_too_late_gets_no_job_and_says_why() {
    let mut pools = vec![pool("far", 100, 1), pool("near", 8, 4)];
    (pools[0].params.prior.base, pools[1].params.prior.base) = (3600.0, 4.0);
    let summary = run(&scenario(pools, json!({}), 40, "10s", 0.1), json!({"task": {"expectedDuration": "10s"}}));
    let reasons: Vec<_> = summary.sweeps[0].view.pools.iter().map(|pool| pool.reason.clone().unwrap()).collect();
    assert_eq!(summary.usage[0].0, 0);
    assert!(reasons[0].starts_with("got no task, since") && reasons[1].starts_with("ran 100%"), "{reasons:?}");
}

#[test]
fn work_leaves_a_pool_that_starts_nothing_and_its_queue_is_not_flooded() {
    for linger in [Span::ZERO, OAR.linger] {
        let mut pools = vec![pool("a", 8, 4), pool("stuck", 32, 4)];
        pools.iter_mut().for_each(|pool| pool.params.capabilities.linger = linger);
        let world = json!({"pools": {"stuck": {"incidents": [{"kind": "Halt", "at": "0s"}]}}});
        let summary = run(&scenario(pools, world, 400, "10s", 0.1), json!({}));
        assert_eq!((succeeded(&summary), summary.truth.starts), (vec![400, 0], 400));
        assert!(last(&summary) < 700.0 && summary.usage[1].0 <= 16, "{} {:?}", last(&summary), summary.usage);
    }
}

#[test]
fn a_lost_job_is_replaced_by_itself_and_a_wait_timeout_replaces_any() {
    let lossy = scenario(vec![pool("a", 20, 1)], json!({"pools": {"a": {"lostJobs": 0.4}}}), 2000, "10s", 0.1);
    assert!(last(&run(&lossy, json!({}))) < 1250.0);
    let halted = json!({"pools": {"a": {"incidents": [{"kind": "Halt", "at": "0s", "for": "10m"}]}}});
    let jobs = |placement| {
        run(&scenario(vec![pool("a", 1, 1)], halted.clone(), 1, "10s", 0.0), json!({"placement": placement})).usage[0].0
    };
    assert_eq!([jobs(json!({})), jobs(json!({"waitTimeout": "130s"}))], [1, 3]);
    let slow = scenario(vec![pool("a", 4, 1)], json!({"pools": {"a": {"base": "2m"}}}), 8, "10s", 0.0);
    assert!(last(&run(&slow, json!({"placement": {"waitTimeout": "1m"}}))) < 500.0);
}

#[test]
fn a_restart_costs_no_job() {
    let jobs = |world| {
        let spec = json!({"maxParallel": 8, "placement": {"waitTimeout": "1m"}});
        run(&scenario(vec![pool("a", 8, 2)], world, 2000, "5s", 0.1), spec).usage[0].0
    };
    assert_eq!([jobs(json!({})), jobs(json!({"crashEvery": "200s"}))], [4, 4]);
}

#[test]
fn a_retry_that_has_to_wait_makes_no_stream_of_jobs() {
    let mut pools = vec![pool("quick", 4, 4), pool("slow", 4, 4)];
    (pools[1].params.prior.base, pools[1].params.model_is_fixed) = (900.0, true);
    let summary = run(&scenario(pools, json!({"failures": 0.1}), 40, "10s", 0.1), json!({"task": {"retries": 9}}));
    assert!(succeeded(&summary)[1] > 0 && summary.usage[0].0 <= 3, "{:?}", summary.usage);
}

#[test]
fn tasks_that_a_walltime_cuts_get_new_jobs_and_no_more_of_them() {
    let mut pools = vec![pool("a", 16, 4)];
    pools[0].params.walltime = Some(Span::from_secs(400.0));
    let summary = run(&scenario(pools, json!({"pools": {"a": {"base": "1m"}}}), 300, "30s", 1.0), json!({}));
    assert_eq!(summary.sweeps[0].view.progress, Progress::Ended);
    assert!(summary.truth.starts > 300 && summary.usage[0].0 < 25, "{:?}", summary.usage);
}

#[test]
fn a_job_ends_after_fifty_thousand_tasks_and_a_failing_sweep_stops_early() {
    assert_eq!(run(&scenario(vec![pool("a", 4, 4)], json!({}), 70_000, "20ms", 0.0), json!({})).usage[0].0, 2);
    let failing = run(&scenario(vec![pool("a", 4, 4)], json!({"failures": 1}), 20_000, "1s", 0.0), json!({}));
    assert!(failing.truth.starts < 150, "{}", failing.truth.starts);
}

#[test]
fn tasks_per_job_decides_the_number_of_jobs() {
    for (pack, jobs) in [(1, 95), (10, 10), (30, 4), (100, 1)] {
        let summary = run(
            &scenario(vec![pool("a", 10, 1)], json!({}), 95, "1m", 0.0),
            json!({"placement": {"tasksPerJob": pack}}),
        );
        assert_eq!(summary.usage[0].0, jobs);
        assert!(summary.sweeps[0].forecast_error(0.25).unwrap() < 0.15, "{pack}");
    }
}

#[test]
fn mean_overhead_splits_the_jobs_by_equation_1() {
    let fixed = |name, per_job, base| {
        let mut pool = pool(name, 1000, 1);
        (pool.params.prior, pool.params.model_is_fixed) = (Line { per_job, base }, true);
        pool
    };
    let pools = vec![fixed("egee", 0.24, 351.4), fixed("grenoble", 3.44, 0.48), fixed("sophia", 0.74, 8.25)];
    let summary =
        run(&scenario(pools, json!({}), 396, "20m", 0.0), json!({"placement": {"objective": "MeanOverhead"}}));
    assert_eq!(succeeded(&summary), [81, 57, 258]);
}

#[test]
fn a_straggler_is_copied_only_if_that_is_allowed_and_the_loser_is_cancelled() {
    let world = json!({"pools": {"b": {"incidents": [{"kind": "Slow", "at": "90s", "factor": 100}]}}});
    let scenario = scenario(vec![pool("a", 8, 4), pool("b", 4, 4)], world, 40, "1m", 0.0);
    let [alone, copied] = [false, true]
        .map(|allowed| run(&scenario, json!({"placement": {"duplicateStragglers": allowed, "moveSlowTasks": false}})));
    assert!(last(&alone) > 3000.0 && last(&copied) < 500.0, "{} {}", last(&alone), last(&copied));
    assert_eq!([alone.truth.repeats, copied.truth.repeats, copied.truth.cancelled], [0, 4, 4]);
    assert_eq!((copied.sweeps[0].view.tasks.succeeded, copied.leftovers), (40, 0));
}

#[test]
fn a_small_sweep_behind_a_huge_one_does_not_wait_for_it() {
    for (cpu, limit, cpu_per_job, most) in [(32, 32, 8, 60.0), (8, 8, 8, 60.0), (1, 1, 1, 250.0), (10, 100, 1, 120.0)] {
        let scenario =
            scenario(vec![pool("a", limit, cpu_per_job)], json!({"pools": {"a": {"cpus": cpu}}}), 1, "10s", 0.0);
        let simulation = Simulation::new(&scenario.draw(1), &scenario.world, BTreeMap::new(), 1);
        let both = simulation.apply("huge".into(), plan(200 * cpu, json!({})), 0.0).apply(
            "small".into(),
            plan(4, json!({})),
            300.0,
        );
        let [huge, small] = both.run().sweeps.iter().map(|sweep| sweep.last.unwrap()).collect::<Vec<_>>()[..] else {
            panic!()
        };
        assert!(small < most && huge < 2250.0, "{cpu} CPUs: {small} {huge}");
    }
}

#[test]
fn a_quarter_of_the_way_through_the_forecast_is_close() {
    let world = json!({"pools": {"a": {"perJob": "2s"}, "b": {"base": "40s", "speed": 0.7}, "c": {"cpus": 8}}});
    for (tasks, median_time, sigma) in [(3000, "2s", 0.1), (600, "1m", 0.5)] {
        let scenario = scenario(
            vec![pool("a", 16, 4), pool("b", 12, 1), pool("c", 32, 4)],
            world.clone(),
            tasks,
            median_time,
            sigma,
        );
        let runs = Contest::new(&scenario, 0..5).cold(&plan(tasks, json!({})));
        let error = median(runs.iter().map(|run| run.sweeps[0].forecast_error(0.25).unwrap()));
        assert!(error < 0.15, "{tasks} tasks: {error}");
    }
}

#[test]
fn the_model_that_is_learnt_is_the_pools_own() {
    let world = json!({"pools": {"a": {"perJob": "0.74s", "base": "8.25s"}}});
    let summary = run(&scenario(vec![pool("a", 100, 1)], world, 100, "10m", 0.0), json!({}));
    let Line { per_job, base } = summary.models[&"a".into()].line;
    assert!((per_job - 0.74).abs() < 0.02 && (base - 8.25).abs() < 1.0, "{per_job} {base}");
}

#[test]
fn the_rivals_are_exact_where_the_answer_is_known() {
    // Two jobs of four CPUs start at 11 s and 12 s, and each runs five rounds of a minute.
    let scenario =
        scenario(vec![pool("a", 8, 4)], json!({"pools": {"a": {"perJob": "1s", "base": "10s"}}}), 40, "1m", 0.0);
    let contest = Contest::new(&scenario, 0..2);
    assert_eq!((contest.bound().round(), contest.rivals().map(|rival| rival.time.round())), (312.0, [312.0; 4]));
}

#[test]
fn no_rule_beats_the_lower_bound_in_a_busy_and_changing_world() {
    let load = json!({"utilisation": 0.9, "runTime": "5m", "cpus": 4});
    let world = json!({"pools": {"a": {"cpus": 32, "load": load}, "b": {"iqr": "9s", "incidents": [{"kind": "Slow", "at": "50%"}]}}});
    let scenario = scenario(vec![pool("a", 16, 4), pool("b", 8, 2)], world, 200, "20s", 0.8);
    for seed in 0..5 {
        let contest = Contest::new(&scenario, seed..=seed);
        let ours = contest.time(&contest.cold(&plan(200, json!({}))));
        assert!(contest.rivals().iter().map(|rival| rival.time).chain([ours]).all(|time| time >= contest.bound()));
    }
}
