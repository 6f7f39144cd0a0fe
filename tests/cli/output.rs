//! Streams that nobody reads, and `-o json` however a command ends.

use std::io::{PipeWriter, pipe};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, Scratch, assert_says, text, until};
use crate::{run_command, sweepgrid, write_sweep};

fn closed_pipe() -> PipeWriter {
    pipe().unwrap().1
}

fn command(scratch: &Scratch, line: &str) -> Command {
    sweepgrid(scratch, &line.split(' ').collect::<Vec<_>>())
}

#[track_caller]
fn json_of(scratch: &Scratch, line: &str) -> (i32, Value) {
    let output = command(scratch, line).output().unwrap();
    let value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{line}: {:?}", text(&output.stdout)));
    (output.status.code().unwrap(), value)
}

#[test]
fn a_closed_stderr_costs_neither_the_run_nor_its_table() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 4, &format!("{NOTE} test $i != 2"), json!({"task": {"retries": 0}}));
    let output = run_command(&scratch).env("RUST_LOG", "trace").stderr(closed_pipe()).output().unwrap();
    let rows: Vec<Value> = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), rows.len()), (Some(1), 4));
    scratch.assert_each_ran_once(4);
}

#[test]
fn with_both_streams_closed_each_command_ends_as_it_otherwise_would() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 2, "echo said; test $i = 1", json!({"task": {"retries": 0}}));
    for (line, status) in [
        ("run -f sweep.yaml", 1),
        ("watch -f sweep.yaml -o json", 1),
        ("expand -f sweep.yaml", 0),
        ("results -f sweep.yaml -o json", 0),
        ("report -f sweep.yaml -o page.html", 0),
        ("retry -f sweep.yaml -o json", 0),
        ("upload up sweep.yaml -f sweep.yaml", 0),
        ("check nowhere -f sweep.yaml", 2),
        ("crds", 0),
        ("--help", 0),
        ("run --wrong -o json", 2),
    ] {
        let ended = command(&scratch, line).stdout(closed_pipe()).stderr(closed_pipe()).status().unwrap();
        assert_eq!(ended.code(), Some(status), "{line}");
    }
}

#[test]
fn an_error_before_any_output_is_one_json_object() {
    let scratch = Scratch::new();
    let verbs = ["run", "expand", "results", "watch", "report", "retry", "plan", "simulate", "check p", "calibrate p"];
    for verb in verbs.into_iter().chain(["upload --delete up"]) {
        let (status, value) = json_of(&scratch, &format!("{verb} -f missing.yaml -o json"));
        assert_eq!(status, 2, "{verb}");
        assert_says(&value["error"], "missing.yaml");
    }
    for line in ["fit missing -ojson", "run --output=json", "results --wrong -o=json", "wrong --output json"] {
        let (status, value) = json_of(&scratch, line);
        assert!(status == 2 && value["error"].is_string(), "{line}");
    }
}

#[test]
fn each_command_tells_its_outcome_in_json() {
    let scratch = Scratch::new();
    std::fs::write(scratch.path("four"), "1234").unwrap();
    crate::run(&scratch, 2, "seq 20000; touch made; test $i = 1", json!({"task": {"retries": 0}}));
    for (line, status, pointer, expected) in [
        ("watch -f sweep.yaml", 1, "/tasks/failed", json!(1)),
        ("report -f sweep.yaml", 0, "/name", json!("test")),
        ("results -f sweep.yaml --where i=7", 0, "", json!([])),
        ("logs -f sweep.yaml", 0, "/1/stdout", json!((1..=20_000).map(|n| format!("{n}\n")).collect::<String>())),
        ("logs -f sweep.yaml --failed", 0, "/0/message", json!("exited with 1")),
        ("download -f sweep.yaml", 0, "/tasks", json!(1)),
        ("retry -f sweep.yaml", 0, "/reopened", json!(1)),
        ("upload up four -f sweep.yaml", 0, "", json!({"name": "up", "files": 1, "bytes": 4, "sentBytes": 4})),
        ("upload up --delete -f sweep.yaml", 0, "/deleted", json!(true)),
        ("crds", 0, "/items/0/kind", json!("CustomResourceDefinition")),
    ] {
        let (ended, value) = json_of(&scratch, &format!("{line} -o json"));
        assert_eq!((ended, value.pointer(pointer)), (status, Some(&expected)), "{line}");
    }
}

#[test]
fn an_interrupted_run_says_so_in_json() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 1, &format!("{NOTE} {GATE}"), json!({}));
    let child = run_command(&scratch).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    until("the task runs", || !scratch.runs().is_empty());
    assert!(Command::new("sh").args(["-c", &format!("kill -INT {}", child.id())]).status().unwrap().success());
    let value: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_says(&value["error"], "interrupted");
}
