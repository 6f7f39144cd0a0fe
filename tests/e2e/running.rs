//! Sweeps that go well.

use std::process::Command;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, SWEEPGRID, assert_says, feed, stdout, until};
use crate::lab::{Lab, column, condition, testbed, without_moves};
use crate::oar;
use crate::system::System::Oar;

#[test]
fn two_thousand_tasks_run_on_oar_and_local_together_in_few_jobs() {
    let lab = Lab::alone_on("many", &[Oar]);
    for pool in ["oar", "local"] {
        stdout(lab.try_kubectl(&["apply", "-f", "-"], &testbed(&["pool", pool])));
    }
    let sweep =
        lab.sweep(2000, &format!(r#"{NOTE} sleep 1; echo "square=$((i * i))" >"$SWEEP_RESULT""#), without_moves());
    lab.kubectl(&["wait", "--for=condition=Succeeded", &sweep, "--timeout=10m"]);

    let rows = lab.results(&sweep);
    let found: Vec<_> = rows.iter().map(|row| json!([row["i"], row["square"], row["sweep_state"]])).collect();
    assert_eq!(found, (1..=2000).map(|i| json!([i.to_string(), i * i, "Succeeded"])).collect::<Vec<_>>());
    lab.scratch.assert_each_ran_once(2000);
    let status = lab.succeeded(&sweep);
    assert_eq!(column(status["pools"].as_array().unwrap(), "name"), ["local", "oar"]);
    for pool in status["pools"].as_array().unwrap() {
        let served = rows.iter().filter(|row| row["sweep_pool"] == pool["name"]).count();
        assert!(served > 0 && pool["succeeded"] == served, "{pool}");
    }
    let jobs = oar::jobs(&lab).len();
    assert!((1..100).contains(&jobs), "{jobs} jobs");
    let model = &lab.get("backendpool/oar")["status"]["model"];
    assert!((1..=jobs as u64).contains(&model["samples"].as_u64().unwrap()), "{model}");

    let status_writes =
        lab.writes().into_iter().filter(|(path, _)| path.contains("/sweeps/") && path.contains("/status"));
    let seconds: Vec<_> = status_writes.map(|(_, time)| time[..20].to_string()).collect();
    assert!(seconds.len() > 2 && seconds.windows(2).all(|pair| pair[0] != pair[1]), "{seconds:?}");
}

#[test]
fn a_file_gives_the_same_points_offline_as_through_the_api_server() {
    let lab = Lab::new("points");
    lab.local_pool("local", json!({}));
    let manifest = r#"
apiVersion: sweepgrid.dev/v1alpha1
kind: Sweep
metadata: {name: points}
spec:
  parameters:
    - name: a
      values: [1e-4, 1.0, 20200219, 9007199254740993, 1e21, -.5, 0x1F, 1_000, 2.50, "010", 1:30, 2020-01-01, 1]
    - {name: on_or_off, values: [True]}
    - {name: b, range: {from: 0.3, to: 0.1, step: -0.1, width: 2}}
  task: {command: ["true", 7]}
"#;
    stdout(lab.try_kubectl(&["apply", "-f", "-"], manifest));
    lab.succeeded("sweep/points");
    let online: Vec<_> = lab
        .results("points")
        .iter()
        .map(|row| json!({"a": row["a"], "on_or_off": row["on_or_off"], "b": row["b"]}))
        .collect();
    let offline = stdout(feed(Command::new(SWEEPGRID).args(["expand", "-f", "-", "-o", "json"]), manifest));
    assert_eq!((online.len(), online), (36, serde_json::from_str::<Vec<Value>>(&offline).unwrap()));
    assert_says(lab.events(), "RepeatedValue");
}

#[test]
fn a_running_sweep_shows_its_tasks_shards_and_rows() {
    let lab = Lab::new("shows");
    let sweep = lab.sweep(6, &format!("[ $i -le 2 ] || {{ {GATE} }}"), json!({}));
    lab.until_says(&sweep, "WaitingForPool", "there is no BackendPool");
    lab.local_pool("local", json!({"limits": {"cpu": 1}}));

    let status = lab.status_when(&sweep, "is at task 3", |status| {
        status["tasks"]["succeeded"] == 2 && status["tasks"]["running"] == 1
    });
    assert_eq!([&status["phase"], &status["progress"]], ["Running", "2/6"]);
    assert_eq!(["Ready", "Succeeded"].map(|kind| condition(&status, kind)["status"].clone()), ["True", "Unknown"]);
    assert_eq!(column(&lab.results(&sweep), "sweep_state")[..3], ["Succeeded", "Succeeded", "Running"]);
    until("one Shard is left", || lab.get("shards")["items"].as_array().is_some_and(|shards| shards.len() == 1));
    assert_says(lab.kubectl(&["get", "shards"]), "local");
    assert_says(lab.kubectl(&["get", "backendpools"]), "PER-JOB");
    assert_says(lab.kubectl(&["explain", "sweep.spec.task.retries"]), "Further attempts");

    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_says(lab.events(), "all 6 tasks succeeded");
}

#[test]
fn a_finished_sweep_causes_no_more_writes() {
    let lab = Lab::new("quiet");
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(8, "true", json!({}));
    lab.succeeded(&sweep);
    // The API server logs a write only after others can read it.
    let (status_path, mut writes) = (format!("/sweeps/{}/status", lab.name), vec![]);
    until("the Sweep's status is the last write", || {
        writes = lab.writes();
        writes.last().is_some_and(|(path, _)| path.contains(&status_path))
    });

    // A pass is forced, and then time passes, as measured by a whole Sweep in another namespace.
    lab.kubectl(&["label", &sweep, "poked=true"]);
    let clock = Lab::on("quiet-clock", &[]);
    clock.local_pool("local", json!({}));
    clock.succeeded(&clock.sweep(1, "sleep 5", json!({})));
    assert_eq!(lab.writes(), writes);
}
