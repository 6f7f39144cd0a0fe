//! `report` beside `run`. What its page shows is tested in a browser, in tests/e2e/report.rs.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::{GATE, SWEEPGRID, Scratch, assert_says, entries, stdout, text, until};
use crate::{run, run_command, sweepgrid, write_sweep};

fn data(page: &str) -> Value {
    let (_, rest) = page.split_once(r#"type="application/json">"#).unwrap();
    serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()
}

fn report(scratch: &Scratch) -> Value {
    data(&stdout(sweepgrid(scratch, &["report", "-f", "sweep.yaml"]).output().unwrap()))
}

fn attempts(report: &Value) -> usize {
    report["jobs"].as_array().unwrap().iter().map(|job| job["attempts"].as_array().unwrap().len()).sum()
}

#[test]
fn a_report_goes_to_a_pipe_to_a_named_file_or_from_a_terminal_to_the_sweeps_own() {
    let scratch = Scratch::new();
    run(&scratch, 3, "true", json!({}));
    let command =
        |args: &[&str]| sweepgrid(&scratch, &["report", "test", "--store", ".sweepgrid/store"]).args(args).output();
    let rows = |name| data(&fs::read_to_string(scratch.path(name)).unwrap())["rows"].take();
    let piped = data(&stdout(command(&["-o", "-"]).unwrap()))["rows"].take();
    assert_eq!((stdout(command(&["-o", "a.html"]).unwrap()), piped.as_array().unwrap().len()), (String::new(), 3));
    assert_eq!(rows("a.html"), piped);

    let mut terminal = Command::new("script");
    terminal.args(["-qec", &format!("'{SWEEPGRID}' report -f sweep.yaml"), "/dev/null"]).current_dir(scratch.path(""));
    assert_eq!(stdout(terminal.output().unwrap()).trim(), "wrote test.html");
    assert_eq!(rows("test.html"), piped);

    let refused = command(&["-o", "nowhere/a.html"]).unwrap();
    assert_says(text(&refused.stderr), "cannot write nowhere/a.html");
    assert_eq!(refused.status.code(), Some(1));
    let unknown =
        sweepgrid(&scratch, &["report", "other", "--store", ".sweepgrid/store", "-o", "b.html"]).output().unwrap();
    assert_says(text(&unknown.stderr), "has no Sweep other");
    assert_eq!((unknown.status.code(), scratch.path("b.html").exists()), (Some(2), false));
}

#[test]
fn a_report_has_each_attempt_of_the_current_tasks_once_and_each_jobs_delay() {
    let (scratch, script) = (Scratch::new(), r#"[ "$i" != 2 ] || [ "$SWEEP_ATTEMPT" = 2 ]"#);
    run(&scratch, 6, script, json!({}));
    // A crash while segments are merged leaves copies.
    for segment in entries(&scratch.path(".sweepgrid/store/namespaces/default/sweeps/test/outcomes")) {
        fs::copy(&segment, segment.with_extension("copy")).unwrap();
    }
    let first = report(&scratch);
    assert_eq!((attempts(&first), &first["pools"][0]["attempts"]), (7, &json!(7)));
    assert_eq!((&first["causes"][0]["attempts"], &first["causes"][0]["tasks"]), (&json!(1), &json!(0)));
    for job in first["jobs"].as_array().unwrap() {
        let (delay, seconds) = (&job["delay"], |value: &Value| value.as_f64().unwrap());
        assert!(seconds(&delay["n"]) >= 1.0 && seconds(&delay["submitted"]) <= seconds(&job["start"]) + 0.001, "{job}");
    }

    run(&scratch, 1, script, json!({}));
    let edited = report(&scratch);
    assert_eq!((attempts(&edited), &edited["causes"]), (1, &json!([])));
}

#[test]
fn a_served_report_needs_its_token_and_sends_only_what_has_changed() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 3, &format!(r#"[ "$i" != 3 ] || {{ {GATE} }}; echo "n=$i" >"$SWEEP_RESULT""#), json!({}));
    let mut running = run_command(&scratch).stdout(Stdio::null()).spawn().unwrap();
    let results = || text(&sweepgrid(&scratch, &["results", "-f", "sweep.yaml"]).output().unwrap().stdout);
    until("two have ended", || results().matches("Succeeded").count() == 2);
    let mut server = sweepgrid(&scratch, &["report", "-f", "sweep.yaml", "--serve"]);
    let mut server = server.stdout(Stdio::piped()).spawn().unwrap();
    let address = BufReader::new(server.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let get = |url: &str| stdout(Command::new("curl").args(["-s", "--noproxy", "*", url]).output().unwrap());
    let since = |last: &Value| {
        let answer = get(&format!("{address}changes?{}", last["cursor"].as_str().unwrap_or_default()));
        serde_json::from_str::<Value>(&answer).unwrap()["report"].take()
    };
    let first = since(&Value::Null);
    let unchanged = since(&first);
    scratch.touch("gate");
    assert!(running.wait().unwrap().success());
    let changed = since(&unchanged);
    let (root, _token) = address.trim_end_matches('/').rsplit_once('/').unwrap();
    let refused = ["/", "/0/", "/0/changes", "//log"].map(|path| get(&format!("{root}{path}")));
    server.kill().unwrap();
    server.wait().unwrap();

    assert!(root.starts_with("http://127.0.0.1:") && refused.iter().all(|it| it.starts_with("open the whole address")));
    assert_eq!((attempts(&first), &unchanged["rows"], &unchanged["jobs"]), (2, &json!([]), &json!([])));
    assert_eq!((&changed["changedRows"], attempts(&changed)), (&json!([2]), 1));
    assert_eq!(changed["rows"][0], report(&scratch)["rows"][2]);
}
