//! `run` and `results`.

use std::fs;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use crate::common::{GATE, NOTE, Scratch, assert_says, entries, stdout, text, until};
use crate::{run, run_command, sweepgrid, write_sweep};

/// A run in which the first four tasks have ended, and the next four wait at the gate.
fn half_way(scratch: &Scratch) -> Child {
    write_sweep(
        scratch,
        10,
        &format!("{NOTE} [ $i -le 4 ] || {{ {GATE} }}"),
        json!({"task": {"expectedDuration": "1m"}}),
    );
    let child = run_command(scratch).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until("eight tasks have begun", || scratch.runs().len() == 8);
    child
}

#[test]
fn the_first_example_runs_with_no_pool_and_results_prints_it_again() {
    let (scratch, example) = (Scratch::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/examples/pi.yaml"));
    let output = |args: &[&str]| stdout(sweepgrid(&scratch, args).output().unwrap());
    let table = output(&["run", "-f", example]);
    let mut lines = table.lines();
    let ours = "sweep_state,sweep_pool,sweep_attempts,sweep_exit_code,sweep_wait_seconds,sweep_run_seconds,sweep_task";
    assert_eq!(
        lines.next().unwrap(),
        format!("darts,seed,pi,{ours},sweep_job,sweep_node,sweep_cpu_seconds,sweep_peak_memory_bytes")
    );
    let estimates: Vec<f64> = lines.map(|line| line.split(',').nth(2).unwrap().parse().unwrap()).collect();
    assert!(estimates.len() == 12 && estimates.iter().all(|pi| (2.9..3.4).contains(pi)), "{table}");

    assert_eq!(output(&["results", "-f", example]), table);
    assert_eq!(output(&["results", "pi", "--store", ".sweepgrid/store"]), table);
    assert_eq!(output(&["results", "-f", example, "-o", "jsonl"]).lines().count(), 12);
    assert_eq!(output(&["run", "-f", example]), table);
    assert!(entries(&scratch.path(".sweepgrid/store/work")).is_empty());
}

#[test]
fn a_killed_run_is_resumed_and_repeats_nothing() {
    let scratch = Scratch::new();
    let mut first = half_way(&scratch);
    let second = run_command(&scratch).output().unwrap();
    assert_says(text(&second.stderr), "in use by another sweepgrid");
    first.kill().unwrap();
    first.wait().unwrap();
    scratch.touch("gate");
    stdout(run_command(&scratch).output().unwrap());
    scratch.assert_each_ran_once(10);
}

#[test]
fn an_interrupted_run_ends_its_tasks_and_keeps_its_results() {
    let scratch = Scratch::new();
    let first = half_way(&scratch);
    stdout(Command::new("sh").args(["-c", &format!("kill -INT {}", first.id())]).output().unwrap());
    let output = first.wait_with_output().unwrap();
    assert_says(text(&output.stderr), "run it again to resume");
    assert_eq!((output.status.code(), scratch.living_tasks()), (Some(1), 0));
    scratch.touch("gate");
    stdout(run_command(&scratch).output().unwrap());
    assert_eq!(scratch.runs(), (1..=10).map(|i| (i, if (5..=8).contains(&i) { 2 } else { 1 })).collect());
}

#[test]
fn a_failed_task_makes_the_status_1_and_is_tried_again_by_the_next_run() {
    let (scratch, script) = (Scratch::new(), format!(r#"{NOTE} [ $i = 1 ] || ls "$SCRATCH/gate""#));
    let (output, rows) = run(&scratch, 2, &script, json!({}));
    assert_says(text(&output.stderr), "failed on here: i=2: exited with 2");
    assert_eq!((output.status.code(), &rows[1]["sweep_state"]), (Some(1), &json!("Failed")));
    scratch.touch("gate");
    stdout(run(&scratch, 2, &script, json!({})).0);
    assert_eq!(scratch.runs(), [(1, 1), (2, 3)].into());
}

#[test]
fn a_sweep_whose_first_tasks_all_fail_stops_by_itself() {
    let scratch = Scratch::new();
    let (output, rows) = run(&scratch, 20_000, "sleep 0.05; false", json!({}));
    assert_says(text(&output.stderr), "the first 20 tasks to end all failed");
    assert_eq!(rows[19_999]["sweep_state"], "Skipped");
    let mut unread = run_command(&scratch).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    drop(unread.stdout.take());
    assert_eq!(unread.wait().unwrap().code(), Some(1));
}

#[test]
fn a_damaged_store_is_named_and_nothing_is_run_again() {
    let scratch = Scratch::new();
    stdout(run(&scratch, 3, NOTE, json!({})).0);
    let segment = &entries(&scratch.path(".sweepgrid/store/namespaces/default/sweeps/test/outcomes"))[0];
    fs::write(segment, "torn").unwrap();
    let (output, _) = run(&scratch, 3, NOTE, json!({}));
    assert_says(text(&output.stderr), "is damaged");
    assert_eq!(output.status.code(), Some(1));
    scratch.assert_each_ran_once(3);
}
