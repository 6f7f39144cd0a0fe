//! `results`, `logs` and `watch`, through the operator.

use std::fs::{self, File};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, assert_says, feed, object, stdout, text, until};
use crate::lab::Lab;
use crate::parts::also_need;
use crate::system::System;

#[track_caller]
fn prints(lab: &Lab, args: &[&str]) -> String {
    stdout(lab.command(args).output().unwrap())
}

/// Returns when it has printed these words.
fn watch_until(lab: &Lab, words: &str) -> Child {
    let file = lab.scratch.path("watched");
    let mut watch = lab.command(&["watch", &lab.name]);
    let child = watch.stdout(File::create(&file).unwrap()).stderr(Stdio::piped()).spawn().unwrap();
    until(words, || fs::read_to_string(&file).unwrap().contains(words));
    child
}

#[track_caller]
fn assert_ends(watch: Child, code: i32, words: &str) {
    let output = watch.wait_with_output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{}", text(&output.stderr));
    assert_says(text(&output.stderr), words);
}

#[test]
fn watch_exits_with_the_outcome_of_the_present_spec() {
    let lab = System::Local.lab("watch");
    System::Local.add_pool(&lab, json!({}));
    let script = format!(r#"if [ "$i" = 3 ]; then {GATE} echo broken >&2; [ -e "$SCRATCH/mended" ]; fi"#);
    let sweep = lab.sweep(3, &script, json!({"task": {"retries": 0}}));
    let watch = watch_until(&lab, "pool local: 2 succeeded, 1 running");
    lab.scratch.touch("gate");
    assert_ends(watch, 1, "1 of 3 tasks failed");
    assert_says(fs::read_to_string(lab.scratch.path("watched")).unwrap(), "    broken\n");

    lab.scratch.touch("mended");
    lab.kubectl(&["annotate", &sweep, "sweepgrid.dev/retry=now"]);
    assert_ends(watch_until(&lab, "Succeeded: 3/3 succeeded"), 0, "");
    lab.patch(&sweep, json!({"where": "nonsense"}));
    assert_ends(watch_until(&lab, "Invalid"), 1, "spec.where");
    lab.patch(&sweep, json!({"where": null, "pools": ["absent"], "task": {"revision": "2"}}));
    let watch = watch_until(&lab, "there is no such BackendPool");
    lab.delete(&sweep);
    assert_ends(watch, 1, "was deleted");
    assert_eq!(lab.command(&["watch", &lab.name]).output().unwrap().status.code(), Some(2));
}

/// `live` says that the pool shows a task's output while it runs.
fn assert_logs(system: System, live: bool) {
    let lab = system.lab("logs");
    let _link = system.add_pool(&lab, json!({}));
    let script =
        format!(r#"echo "early $i.$SWEEP_ATTEMPT"; if [ "$i" = 2 ]; then {GATE} fi; echo "late $i" >&2; [ "$i" = 1 ]"#);
    let sweep = lab.sweep(2, &script, json!({}));
    let logs = |flags: &[&str]| prints(&lab, &[&["logs", &lab.name], flags].concat());
    if live {
        lab.status_when(&sweep, "runs", |status| status["tasks"]["running"].as_i64() > Some(0));
        until("the one that has ended shows", || logs(&["--where", "i=1"]) == "early 1.1\nlate 1\n");
        until("the one that runs shows", || logs(&["--where", "i=2"]) == "early 2.1\n");
    }
    lab.scratch.touch("gate");
    lab.ended(&sweep);
    assert_eq!(logs(&["--where", "i=1"]), "early 1.1\nlate 1\n");
    assert_eq!(logs(&["--failed"]), "early 2.2\nlate 2\n");
    assert_eq!(logs(&["--failed", "--attempt", "1"]), "early 2.1\nlate 2\n");
}

#[test]
fn logs_come_from_a_frontend_while_tasks_run_and_from_the_store_afterwards() {
    assert_logs(System::Oar, true);
}

#[test]
fn logs_come_back_from_htcondor() {
    assert_logs(System::HtCondor, false);
}

#[test]
fn logs_come_back_from_pods() {
    assert_logs(System::Kubernetes, false);
}

#[test]
fn beside_run_a_site_is_read_with_the_secret_of_the_manifests() {
    let lab = System::Oar.lab("beside");
    let (pool, _link) = System::Oar.manifests(&lab, json!({}));
    let sweep = object("Sweep", &lab.name, lab.scratch.spec(1, &format!("echo early; {NOTE} {GATE}"), json!({})));
    fs::write(lab.scratch.path("all.yaml"), format!("{sweep}\n---\n{}\n---\n{}", pool[0], pool[1])).unwrap();
    let mut run = lab.command(&["run", "-f", "all.yaml"]).stdout(Stdio::null()).spawn().unwrap();
    until("the task runs", || !lab.scratch.runs().is_empty());
    until("its output shows", || prints(&lab, &["logs", "-f", "all.yaml"]) == "early\n");
    assert_says(lab.sweepgrid(&["logs", &lab.name, "--store", ".sweepgrid/store"]), "output may be missing");
    lab.scratch.touch("gate");
    assert!(run.wait().unwrap().success());
}

#[test]
fn pandas_loads_the_csv_with_numbers_as_numbers() {
    also_need(&["python"]);
    let lab = System::Local.lab("pandas");
    System::Local.add_pool(&lab, json!({}));
    let notes = ["=1+1", "a,\"b\"\r\nc", "é\rx"];
    let zip = json!([{"name": "x", "values": [-0.5, 1e-4, 2]}, {"name": "note", "values": notes}]);
    let script = r#"case $x in 2) loss=-Infinity ;; *) loss=$x ;; esac
        echo "{\"loss\": $loss, \"seed\": -9007199254740993, \"list\": [1, 2]}" >"$SWEEP_RESULT""#;
    lab.succeeded(&lab.sweep(1, script, json!({"parameters": [{"zip": zip}]})));
    let program = "import json, sys, pandas
table = pandas.read_csv(sys.stdin.buffer)
print(json.dumps({name: [table[name].dtype.kind, *map(str, table[name])] for name in table}))";
    let csv = prints(&lab, &["results", &lab.name, "--sort", "-x", "--where", "seed<0"]);
    let read = stdout(feed(Command::new("python-with-packages").args(["-c", program]), &csv));
    let read: Value = serde_json::from_str(&read).unwrap();
    assert_eq!(read["x"], json!(["f", "2.0", "0.0001", "-0.5"]));
    assert_eq!(read["loss"], json!(["f", "-inf", "0.0001", "-0.5"]));
    assert_eq!(read["note"], json!(["O", notes[2], notes[1], "'=1+1"]));
    assert_eq!([&read["seed"][1], &read["list"][1], &read["sweep_attempts"][0]], ["-9007199254740993", "[1, 2]", "i"]);
}
