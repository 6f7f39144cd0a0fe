//! `plan`, `fit`, `simulate` and `calibrate`, and placement on this machine.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, Scratch, assert_says, entries, feed, object, stdout, text};
use crate::{run, sweepgrid};

const TABLE_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/table-1.yaml");
const SIMULATION: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/simulation.yaml");

fn report(scratch: &Scratch, args: &[&str]) -> Value {
    serde_json::from_str(&stdout(sweepgrid(scratch, args).args(["-o", "json"]).output().unwrap())).unwrap()
}

fn tasks(report: &Value) -> Vec<u64> {
    report["pools"].as_array().unwrap().iter().map(|pool| pool["tasks"].as_u64().unwrap()).collect()
}

#[track_caller]
fn assert_refused(args: &[&str], stdin: &str, words: &str) {
    let output = feed(&mut sweepgrid(&Scratch::new(), args), stdin);
    assert_says(text(&output.stderr), words);
    assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0));
}

#[test]
fn from_table_1_plan_gives_table_2() {
    let scratch = Scratch::new();
    let plan = report(&scratch, &["plan", "-f", TABLE_1, "--tasks", "396", "--objective", "MeanOverhead"]);
    let row = |pair: &Value| {
        let percent = (100.0 * pair["deltaInfinity"].as_f64().unwrap()).round() as u32;
        json!([pair["larger"], pair["smaller"], pair["n0"], pair["nHalf"], percent])
    };
    let table_2 =
        json!([["egee", "sophia", 232, 686, 76], ["egee", "grenoble", 51, 110, 93], ["sophia", "grenoble", 1, 3, 82]]);
    assert_eq!(plan["pairs"].as_array().unwrap().iter().map(row).collect::<Value>(), table_2);
    assert_eq!(tasks(&plan), [81, 57, 258]);
    assert_eq!(tasks(&report(&scratch, &["plan", "-f", TABLE_1, "--tasks", "396"])), [0, 72, 324]);
    let printed = stdout(sweepgrid(&scratch, &["plan", "-f", TABLE_1, "--tasks", "9"]).output().unwrap());
    assert_says(printed.split_whitespace().collect::<Vec<_>>().join(" "), "egee sophia 232 686 76%");
}

#[test]
fn a_plan_keeps_to_limits_and_forecasts_what_the_simulator_then_does() {
    let scratch = Scratch::new();
    let steady = fs::read_to_string(SIMULATION).unwrap().rsplit_once("---").unwrap().0.to_string();
    fs::write(scratch.path("steady.yaml"), steady).unwrap();
    assert_eq!(tasks(&report(&scratch, &["plan", "-f", "steady.yaml", "--tasks", "100"])), [32, 68]);

    let [plan, simulated] = ["plan", "simulate"].map(|verb| report(&scratch, &[verb, "-f", "steady.yaml"]));
    let (forecast, took) = (plan["finishSeconds"].as_f64().unwrap(), simulated["seconds"].as_f64().unwrap());
    assert!((forecast / took - 1.0).abs() < 0.05, "{forecast} {took}");
    assert_eq!(tasks(&plan), tasks(&simulated));
}

#[test]
fn simulate_follows_its_seed_and_shows_the_rivals() {
    let scratch = Scratch::new();
    let simulate = |seed| report(&scratch, &["simulate", "-f", SIMULATION, "--seed", seed]);
    let first = simulate("1");
    assert_eq!(first, simulate("1"));
    assert_ne!(first["seconds"], simulate("2")["seconds"]);
    assert!(first["attempts"].as_u64() > Some(2000) && first["seconds"].as_f64() > first["lowerBoundSeconds"].as_f64());
    assert_eq!(report(&scratch, &["simulate", "-f", SIMULATION, "--compare"])["rivals"][3]["name"], "pull queue");
}

#[test]
fn simulate_makes_our_jobs_wait_behind_those_of_a_log() {
    let scratch = Scratch::new();
    fs::write(scratch.path("log.swf"), "1 86000 0 1400 4 -1 -1 4 -1 -1 1 1 1 -1 1 2 -1 -1\n").unwrap();
    let world = json!({"apiVersion": "simulation.sweepgrid.dev/v1alpha1", "kind": "World", "spec": {
        "runTime": {"median": "10s"}, "pools": {"p": {"cpus": 4, "replay": {"partition": 2, "fromDay": 1}}},
    }});
    let (sweep, pool) =
        (object("Sweep", "s", scratch.spec(4, "x", json!({}))), object("BackendPool", "p", json!({"oar": {}})));
    fs::write(scratch.path("all.yaml"), format!("{sweep}\n---\n{pool}\n---\n{world}")).unwrap();
    assert_eq!(
        report(&scratch, &["simulate", "-f", "all.yaml", "--log", "log.swf"])["lowerBoundSeconds"]
            .as_f64()
            .unwrap()
            .round(),
        1010.0
    );
}

#[test]
fn a_bad_world_or_plan_is_refused_by_field() {
    let example = fs::read_to_string(SIMULATION).unwrap();
    for (from, to, words) in [
        ("speed: 1.2", "sped: 1.2", "spec.pools.shared.sped: unknown field"),
        ("speed: 1.2", "speed: 0", "spec.pools.shared.speed: is 0; give a number from"),
        ("    shared:", "    sharde:", "did you mean \"shared\"?"),
        ("cpus: 512", "cpus: 8", "no job would start"),
        ("at: 5m, kind: Kill", "at: soon, kind: Kill", "incidents[0].at"),
        ("load: {", "replay: {fromDay: 1}\n      load: {", "give --log"),
    ] {
        assert_refused(&["simulate", "-f", "-"], &example.replace(from, to), words);
    }
    assert_refused(&["plan", "-f", TABLE_1], "", "give --tasks");
    assert_refused(&["plan", "-f", "-", "--tasks", "1"], "", "no BackendPool");
}

#[test]
fn fit_finds_the_line_of_a_burst_with_stuck_jobs_and_of_one_user_in_a_zipped_log() {
    let scratch = Scratch::new();
    let wait = |n: u32| if n.is_multiple_of(10) { 9000.0 } else { 4.0 + 1.3 * f64::from(n) };
    let rows: String = (1..=400).map(|n| format!("0,{},{}\n", wait(n), wait(n) + 5.0)).collect();
    fs::write(scratch.path("burst.csv"), format!("submit,start,end\n{rows}")).unwrap();
    let fit = report(&scratch, &["fit", "burst.csv"]);
    assert!(
        (fit["perJob"].as_f64().unwrap() - 1.3).abs() < 0.01 && (fit["base"].as_f64().unwrap() - 4.0).abs() < 2.0,
        "{fit}"
    );

    let mut zipped =
        flate2::write::GzEncoder::new(fs::File::create(scratch.path("log.gz")).unwrap(), Default::default());
    for (n, user) in (1..=20).flat_map(|n| [(n, 1), (n, 2)]) {
        writeln!(zipped, "{n} 0 {} 60 1 -1 -1 1 -1 -1 1 {user} 1 -1 1 1 -1 -1", 7 + 2 * user * n).unwrap();
    }
    zipped.finish().unwrap();
    let fit = report(&scratch, &["fit", "log.gz", "--user", "2", "--partition", "1"]);
    assert_eq!(json!([fit["perJob"], fit["base"], fit["iqr"], fit["samples"]]), json!([4.0, 7.0, 0.0, 20]));
}

#[test]
fn fit_invents_no_figure() {
    let apart: String = (0..20).map(|job| format!("{0}0,{0}1,{0}5\n", job + 1)).collect();
    assert_refused(&["fit", "-"], "submit,start,end\n0,1,9\n0,2,9\n", "too few jobs: 2");
    assert_refused(&["fit", "-"], &apart, "no spread in n");
    assert_refused(&["fit", "-", "--user", "ada"], &apart, "no job has the user ada");
}

#[test]
fn calibrate_says_what_it_will_use_and_the_store_keeps_the_model() {
    let scratch = Scratch::new();
    let pool = |spec| object("BackendPool", "here", spec).to_string();
    fs::write(scratch.path("pool.json"), pool(json!({"local": {}, "limits": {"cpu": 3}, "model": {"base": "9s"}})))
        .unwrap();
    let args = ["calibrate", "here", "-f", "pool.json", "--sleep", "0.3s", "--size", "2Mi"];
    let dry = sweepgrid(&scratch, &args).arg("--dry-run").output().unwrap();
    assert_says(text(&dry.stderr), "submits 23 jobs of one CPU to pool here, holding 1, 2, 3 in flight");
    assert!(!scratch.path(".sweepgrid").exists());

    let model = report(&scratch, &args);
    assert!(
        model["samples"] == 23 && model["perJobInQueue"].is_number() && model["stagingSeconds"].as_f64() > Some(0.0),
        "{model}"
    );
    let plan = report(&scratch, &["plan", "-f", "pool.json", "--tasks", "1", "--store", ".sweepgrid/store"]);
    assert!((plan["pools"][0]["base"].as_f64().unwrap() - model["base"].as_f64().unwrap()).abs() < 0.01, "{plan}");
    assert!(entries(&scratch.path(".sweepgrid/store/namespaces/default/sweeps")).is_empty());

    let fixed = json!({"local": {}, "model": {"mode": "Fixed", "base": "1s", "perJob": "1s"}});
    assert_refused(&["calibrate", "here", "-f", "-"], &pool(fixed), "is Fixed");
    assert_refused(
        &["calibrate", "here", "-f", "-"],
        &pool(json!({"oar": {}, "limits": {"jobs": 2}})),
        "a calibration needs at least 3",
    );
}

#[test]
fn a_straggler_gets_a_copy_and_the_loser_is_ended() {
    let scratch = Scratch::new();
    let script = format!("{NOTE} [ $i-$SWEEP_ATTEMPT != 3-1 ] || {{ {GATE} }}");
    let (output, rows) = run(&scratch, 8, &script, json!({"placement": {"duplicateStragglers": true}}));
    stdout(output);
    assert_eq!(json!([rows[2]["sweep_state"], rows[2]["sweep_attempts"]]), json!(["Succeeded", 2]));
    assert_eq!((scratch.runs()[&3], scratch.living_tasks()), (2, 0));
}

#[test]
fn a_job_is_fed_unless_tasks_per_job_fixes_its_pack() {
    let jobs = |placement| {
        let (_, rows) =
            run(&Scratch::new(), 120, r#"echo "job=$PPID" >"$SWEEP_RESULT""#, json!({"placement": placement}));
        rows.iter().map(|row| row["job"].as_u64().unwrap()).collect::<std::collections::HashSet<_>>().len()
    };
    assert_eq!([jobs(json!({})), jobs(json!({"tasksPerJob": 20}))], [1, 6]);
}

fn with_prices(placement: Value) -> String {
    let pool = |name: &str, cpu: u32, price: Value| {
        object("BackendPool", name, json!({"slurm": {}, "limits": {"cpu": cpu, "cpuPerJob": 4}, "price": price}))
    };
    let spec = Scratch::new().spec(240, "true", json!({"task": {"expectedDuration": "10m"}, "placement": placement}));
    let objects =
        [pool("billed", 80, json!({"perCpuHour": 1})), pool("lab", 8, Value::Null), object("Sweep", "test", spec)];
    objects.map(|object| object.to_string()).join("\n---\n")
}

fn plan_with_prices(placement: Value) -> Value {
    let mut command = sweepgrid(&Scratch::new(), &["plan", "-f", "-", "-o", "json"]);
    serde_json::from_str(&stdout(feed(command.current_dir("/"), &with_prices(placement)))).unwrap()
}

#[test]
fn plan_pays_for_what_the_deadline_needs_and_the_budget_allows_and_shows_time_against_cost() {
    // There are 40 hours of work, of which the free pool does 8 in each hour.
    let cost = |placement| plan_with_prices(placement)["cost"].as_f64().unwrap();
    assert_eq!(cost(json!({"deadline": "7h"})), 0.0);
    assert!((16.0..22.0).contains(&cost(json!({"deadline": "3h"}))));
    assert!((8.0..=10.0).contains(&cost(json!({"deadline": "3h", "budget": 10}))));

    let plan = plan_with_prices(json!({}));
    let figures = |name: &str| -> Vec<_> {
        plan["timeAgainstCost"].as_array().unwrap().iter().map(|choice| choice[name].as_f64().unwrap()).collect()
    };
    let (times, costs) = (figures("seconds"), figures("cost"));
    assert!(times.len() > 2 && times.is_sorted() && costs.iter().rev().is_sorted(), "{plan}");
    assert_eq!(costs.last(), Some(&0.0));
}

#[test]
fn a_deadline_that_cannot_be_met_is_said_at_once() {
    for placement in [json!({"deadline": "5m"}), json!({"deadline": "3h", "budget": 1})] {
        let output = feed(&mut sweepgrid(&Scratch::new(), &["plan", "-f", "-"]), &with_prices(placement));
        assert_says(stdout(output), "the deadline cannot be met");
    }
}

#[test]
fn a_budget_that_runs_out_with_no_free_pool_misses_any_deadline() {
    let manifests =
        with_prices(json!({"deadline": "100h", "budget": 5})).replace(r#""price":null"#, r#""price":{"perCpuHour":2}"#);
    let output = feed(&mut sweepgrid(&Scratch::new(), &["plan", "-f", "-"]), &manifests);
    assert_says(text(&output.stderr), "the budget does not pay for all tasks");
    assert_says(stdout(output), "the deadline cannot be met");
}

#[test]
fn a_deadline_or_a_budget_that_makes_no_sense_is_refused() {
    for (placement, words) in [
        (json!({"deadline": "2027-03-05 17:00"}), "with its zone"),
        (json!({"budget": -1}), "spec.placement.budget"),
        (json!({"budget": 5, "objective": "MeanOverhead"}), "looks at no price"),
    ] {
        assert_refused(&["plan", "-f", "-"], &with_prices(placement), words);
    }
}

/// What the report says that the Sweep has spent.
fn spent(scratch: &Scratch) -> f64 {
    let page = stdout(sweepgrid(scratch, &["report", "-f", "sweep.yaml"]).output().unwrap());
    page.split_once(r#""spent":"#).unwrap().1.split([',', '}']).next().unwrap().parse().unwrap()
}

#[test]
fn what_a_run_has_spent_is_kept_between_runs_and_shown_in_the_report() {
    let scratch = Scratch::new();
    let pool = object("BackendPool", "here", json!({"local": {}, "limits": {"cpu": 1}, "price": {"perCpuHour": 3600}}));
    let spent_after = |count| {
        let sweep = object("Sweep", "test", scratch.spec(count, "sleep 1", json!({"placement": {"budget": 5000}})));
        fs::write(scratch.path("sweep.yaml"), format!("{sweep}\n---\n{pool}")).unwrap();
        stdout(sweepgrid(&scratch, &["run", "-f", "sweep.yaml"]).output().unwrap());
        spent(&scratch)
    };
    let (first, second) = (spent_after(2), spent_after(3));
    assert!(first >= 2.0 && second >= first + 0.9, "{first} {second}");
}

/// What one task has cost on a pool whose CPU costs 1 for each second, and whose `setup` is as given.
fn spent_with_setup(setup: &str) -> f64 {
    let scratch = Scratch::new();
    let pool = json!({"local": {}, "limits": {"cpu": 1}, "price": {"perCpuHour": 3600}, "setup": setup});
    let sweep = object("Sweep", "test", scratch.spec(1, "true", json!({"placement": {"budget": 5000}})));
    fs::write(scratch.path("sweep.yaml"), format!("{sweep}\n---\n{}", object("BackendPool", "here", pool))).unwrap();
    sweepgrid(&scratch, &["run", "-f", "sweep.yaml"]).output().unwrap();
    spent(&scratch)
}

#[test]
fn the_time_before_a_jobs_first_task_is_paid_for_even_if_the_job_gets_no_further() {
    for setup in ["sleep 4", "sleep 4; false"] {
        let spent = spent_with_setup(setup);
        assert!(spent >= 4.0, "{setup}: {spent}");
    }
}
