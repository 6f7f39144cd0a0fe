//! What becomes of a namespace's data when the namespace goes, and that no namespace holds up another.

use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use regex::Regex;
use serde_json::json;

use super::users::{Campus, Login};
use crate::common::{GATE, NOTE, assert_says, stdout, text, until};
use crate::lab::{Lab, column};
use crate::system::command;

/// A Sweep that keeps its results when it is deleted, and says what it has found in the upload `word`.
fn study(lab: &Lab) -> String {
    lab.local_pool("local", json!({}));
    let script = format!(r#"{NOTE} echo "word=$(cat word)" | tee "$SWEEP_RESULT""#);
    lab.named_sweep("study", 1, &script, json!({"task": {"files": [{"path": "word", "stored": "word"}]}}))
}

fn run_study(lab: &Lab, word: &str) -> String {
    let sweep = study(lab);
    lab.message_when(&sweep, "WaitingForInput");
    fs::write(lab.scratch.path("word"), word).unwrap();
    lab.sweepgrid(&["upload", "word", "word"]);
    lab.succeeded(&sweep);
    sweep
}

fn id_in(message: &str) -> String {
    Regex::new(r"adds? (\S+) to the chart's value store.restore").unwrap().captures(message).expect(message)[1].into()
}

#[test]
fn a_namespace_that_is_made_again_has_nothing_of_the_old_until_that_is_restored_and_its_neighbour_notices_nothing() {
    let mut campus = Campus::new("remade");
    let Campus { first, second } = &mut campus;
    first.local_pool("local", json!({}));
    let neighbour = first.sweep(4, &format!("{NOTE} {GATE}"), json!({}));
    run_study(second, "old");
    second.named_sweep("busy", 1, GATE, json!({}));
    for (lab, sweep) in [(&*first, &*neighbour), (&*second, "sweep/busy")] {
        lab.status_when(sweep, "runs", |status| status["tasks"]["running"] == status["tasks"]["total"]);
    }

    let is_remade = AtomicBool::new(false);
    let note = std::thread::scope(|scope| {
        scope.spawn(|| {
            until("the namespace is made again", || {
                assert_eq!(column(&first.results(&neighbour), "sweep_state"), ["Running"; 4]);
                is_remade.load(Ordering::Relaxed)
            });
        });
        second.kubectl(&["delete", "namespace", &second.name, "--timeout=4m"]);
        second.create_namespace();
        let sweep = run_study(second, "new");
        is_remade.store(true, Ordering::Relaxed);
        second.get(&sweep)["status"]["notes"][0].to_string()
    });
    assert_eq!(
        stdout(second.command(&["logs", "study", "--attempt", "all"]).output().unwrap()).matches("word=").count(),
        1
    );
    assert_eq!((column(&second.results("study"), "word"), second.scratch.runs()[&1]), (vec![json!("new")], 2));
    first.scratch.touch("gate");
    first.succeeded(&neighbour);
    first.scratch.assert_each_ran_once(4);

    first.restart_operator_with(&["--restore", &id_in(&note)]);
    second.status_when("sweep/study", "has no note", |status| status["notes"].is_null());
    assert_eq!((column(&second.results("study"), "word"), second.scratch.runs()[&1]), (vec![json!("old")], 2));
}

#[test]
fn a_backup_in_a_new_cluster_waits_for_its_step_and_then_runs_nothing_again() {
    let mut lab = Lab::new("backup");
    run_study(&lab, "old");
    lab.kubectl(&["delete", "namespace", &lab.name, "--timeout=4m"]);
    lab.kill_operator();
    lab.create_namespace();
    // The operator knows a cluster by the namespace of its Lease.
    lab.flags.extend(["--lease", format!("{}/leader", lab.name).leak(), "--lease-seconds", "3600"]);
    lab.start_operator();
    let sweep = study(&lab);
    let message = lab.message_when(&sweep, "StoreFailed");
    assert_eq!(lab.message_when("backendpool/local", "StoreFailed"), message);
    assert!(!lab.command(&["results", "study"]).output().unwrap().status.success());

    lab.kill_operator();
    // That spares the next operator the wait for the Lease.
    lab.kubectl(&["delete", "lease", "leader"]);
    lab.flags.extend(["--restore", id_in(&message).leak()]);
    lab.start_operator();
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "word"), ["old"]);
    lab.scratch.assert_each_ran_once(1);
}

#[test]
fn a_namespace_that_the_operator_cannot_read_holds_up_only_itself() {
    let mut campus = Campus::new("unreadable");
    let operator = campus.user("operator", Login::Token);
    let Campus { first, second } = &mut campus;
    let grant = |lab: &Lab| {
        lab.kubectl(&["create", "rolebinding", "operator", "--clusterrole=cluster-admin", "--user", &operator.subject])
    };
    grant(first);
    first.restart_operator_with(&["--kubeconfig", operator.kubeconfig.to_str().unwrap()]);
    let waiting = study(second);
    let sweep = run_study(first, "served");
    assert_eq!(column(&first.results(&sweep), "word"), ["served"]);
    command("curl", &["--fail", "-s", &format!("http://{}/readyz", first.metrics_address)]);
    assert_says(text(&second.command(&["results", "study"]).output().unwrap().stderr), "no operator has seen");

    grant(second);
    second.message_when(&waiting, "WaitingForInput");
}
