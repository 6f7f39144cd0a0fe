//! Placement and measurement on real schedulers.

use std::process::Command;

use serde_json::{Value, json};

use crate::cloud::apply_printed;
use crate::common::{GATE, NOTE, SWEEPGRID, assert_says, feed, object, stdout, text, until};
use crate::lab::{Lab, column};
use crate::oar::{self, Crowd};
use crate::system::System::{Local, Oar, Slurm};

#[test]
fn when_other_jobs_fill_oar_in_mid_run_the_work_moves_and_no_task_runs_twice() {
    let lab = Lab::alone_on("crowded", &[Oar]);
    // With fixed packs our jobs must come back to the queue, and then find the crowd ahead of them.
    lab.oar_pool("oar", json!({"limits": {"cpu": 16, "cpuPerJob": 8}}));
    lab.local_pool("local", json!({"limits": {"cpu": 8}}));
    let sweep =
        lab.sweep(600, &format!("{NOTE} sleep 1"), json!({"placement": {"tasksPerJob": 24, "moveSlowTasks": false}}));
    lab.status_when(&sweep, "runs on OAR", |status| status["pools"][1]["succeeded"].as_i64() > Some(0));
    let crowd = Crowd::new();
    lab.status_when(&sweep, "has work stuck on OAR", |status| {
        status["pools"][1]["running"] == 0 && status["pools"][1]["queued"].as_i64() > Some(0)
    });

    let status = lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(600);
    assert!(oar::jobs(&lab).values().any(|job| job["state"] == "Error" && job["startTime"] == job["stopTime"]));
    assert!(status["pools"][0]["succeeded"].as_i64() > Some(300), "{status}");
    assert_eq!((crowd.0.len(), oar::live_jobs(&lab)), (4, vec![]));
}

#[test]
fn a_queued_job_gives_up_its_tasks_and_one_that_starts_late_is_fed() {
    let lab = Lab::alone_on("emptied", &[Oar]);
    let crowd = Crowd::new();
    // A job is as wide as its share, which follows measured times. A narrow one must not be joined by a second.
    lab.oar_pool("oar", json!({"limits": {"cpu": 4, "jobs": 1}}));
    let script = format!(r#"{NOTE} [ $i -le 4 ] || [ "$SWEEP_POOL" = oar ] || {{ {GATE} }}"#);
    let sweep = lab.sweep(4, &script, json!({"task": {"expectedDuration": "1s"}}));
    until("a job is queued", || oar::live_jobs(&lab).len() == 1);
    lab.local_pool("local", json!({"limits": {"cpu": 1}}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "sweep_pool"), ["local"; 4]);

    // The gated task makes its pool look slow, and must stay there.
    lab.sweep(200, &script, json!({"task": {"expectedDuration": "1s"}, "placement": {"moveSlowTasks": false}}));
    until("a job is queued again", || oar::live_jobs(&lab).len() == 1);
    drop(crowd);
    lab.status_when(&sweep, "has only the gated task left", |status| status["tasks"]["succeeded"] == 199);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(200);
    let log = lab.operator_log();
    let let_go: Vec<_> =
        log.lines().filter_map(|line| line.split_once("no more tasks, since ")).map(|it| it.1).collect();
    assert_eq!(oar::jobs(&lab).len(), 2, "{let_go:?}");
}

#[test]
fn a_wait_timeout_removes_a_job_and_places_its_work_again() {
    let lab = Lab::alone_on("impatient", &[Oar]);
    let crowd = Crowd::new();
    lab.oar_pool("oar", json!({}));
    let sweep = lab.sweep(1, NOTE, json!({"placement": {"waitTimeout": "8s"}}));
    until("a second job is submitted", || oar::jobs(&lab).len() > 1);
    drop(crowd);
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(1);
}

#[test]
fn a_small_sweep_passes_a_huge_one_which_shows_its_forecast_and_reasons() {
    let lab = Lab::new("fair");
    lab.local_pool("local", json!({"limits": {"cpu": 8, "cpuPerJob": 4}}));
    let huge = lab.sweep(100_000, "sleep 1", json!({}));
    let status = lab.status_when(&huge, "has a forecast", |status| status["estimatedCompletionTime"].is_string());
    assert!(status["estimatedCompletionTime"].as_str() > status["startTime"].as_str(), "{status}");
    assert_says(&status["pools"][0]["reason"], "gets all of the tasks left");

    let small = lab.succeeded(&lab.named_sweep("small", 4, "true", json!({})));
    assert!(small["estimatedCompletionTime"].is_null());
    assert_says(&small["pools"][0]["reason"], "ran 100% of the tasks");
    assert_eq!(lab.get(&huge)["status"]["phase"], "Running");
}

#[test]
#[ignore = "it waits for minutes, so only hack/test --all runs it"]
fn calibrate_fits_real_oar_within_its_limits_and_plan_uses_what_the_pool_kept() {
    let lab = Lab::on("calibrated", &[Oar]);
    lab.oar_pool("oar", json!({"limits": {"cpu": 6}}));
    let sweepgrid = |args: &[&str], stdin: &str| {
        feed(Command::new(SWEEPGRID).args(args).args(["-n", &lab.name, "-o", "json"]), stdin)
    };
    let output = sweepgrid(&["calibrate", "oar", "--sleep", "1s", "--size", "8Mi"], "");
    assert_says(text(&output.stderr), "53 jobs of one CPU to pool oar, holding 1, 2, 3, 4, 6 in flight");
    let fit: Value = serde_json::from_str(&stdout(output)).unwrap();
    let figure = |name: &str| fit[name].as_f64().unwrap();
    assert!(
        figure("base") + figure("perJob") > 0.0 && figure("perJobInQueue") >= 0.0 && figure("stagingSeconds") > 0.0,
        "{fit}"
    );
    assert_eq!([&fit["samples"], &lab.get("backendpool/oar")["status"]["model"]["samples"]], [53, 53]);
    assert_eq!((lab.kubectl(&["get", "sweeps,shards"]), lab.remote_shards()), ("".into(), vec![]));

    let plan = |args: &[&str], stdin: &str| serde_json::from_str::<Value>(&stdout(sweepgrid(args, stdin))).unwrap();
    let pool = &plan(&["plan", "--live", "--tasks", "5"], "")["pools"][0];
    assert_eq!([&pool["perJob"], &pool["base"]], [&fit["perJob"], &fit["base"]]);
    lab.succeeded(&lab.sweep(3, "true", json!({})));
    let edit = object("Sweep", &lab.name, lab.scratch.spec(10, "true", json!({})));
    let live = plan(&["plan", "--live", "-f", "-"], &edit.to_string());
    assert!(live["reused"] == 3 && live["pools"][0]["tasks"] == 7 && live["finishSeconds"].is_number(), "{live}");
}

#[test]
fn when_one_of_three_pools_stalls_half_way_the_sweep_ends_only_if_tasks_may_be_moved() {
    let lab = Lab::on("stalled", &[Slurm, Local]);
    apply_printed(&lab, "slurm");
    lab.patch("backendpool/slurm", json!({"limits": {"cpu": 4, "cpuPerJob": 4}, "pollInterval": "1s"}));
    ["a", "b"].iter().for_each(|pool| lab.local_pool(pool, json!({})));
    lab.kubectl(&["wait", "--for=condition=Ready", "backendpools", "--all", "--timeout=4m"]);
    let sweep_that = |name: &str, moves: bool| {
        // The first tasks wait until Slurm has started one. Its tasks stall once half of the Sweep has started.
        let script = format!(
            r#"cd "$SCRATCH"; umask 0; exec 9>>"{name}-$i"; flock -n 9 || touch twice; echo "$i" >>{name}
            [ "$SWEEP_POOL" != slurm ] || touch {name}-on-slurm
            until [ -e {name}-on-slurm ]; do sleep 0.2; done
            sleep 1
            [ "$SWEEP_POOL" != slurm ] || [ "$(wc -l <{name})" -lt 60 ] || {{ {GATE} }}"#
        );
        lab.named_sweep(name, 120, &script, json!({"placement": {"moveSlowTasks": moves}}))
    };

    let moves = sweep_that("moves", true);
    let status = lab.succeeded(&moves);
    assert_says(&status["notes"], "on a slow pool or node had to start again");
    assert!(status["pools"][2]["succeeded"].as_i64() > Some(0), "{status}");

    let stays = sweep_that("stays", false);
    let status = lab.status_when(&stays, "has only stalled tasks left", |status| {
        let stalled = status["pools"][2]["running"].as_i64().unwrap_or(0);
        stalled > 0 && status["tasks"]["succeeded"] == 120 - stalled
    });
    assert!(status["completionTime"].is_null());
    lab.scratch.touch("gate");
    lab.succeeded(&stays);
    assert_eq!(column(&lab.results(&stays), "sweep_attempts"), [1; 120]);
    assert!(!lab.scratch.path("twice").exists());
}
