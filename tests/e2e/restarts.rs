//! The operator, or the way to the site, goes away in mid-sweep.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, entries, until};
use crate::lab::{Lab, column, condition, testbed, without_moves};
use crate::oar;
use crate::system::System::Oar;

#[test]
fn every_task_runs_once_wherever_the_operator_is_killed() {
    let mut lab = Lab::on("killed", &[Oar]);
    lab.oar_pool("oar", json!({}));
    Oar.after_next_submission(&lab, GATE);
    let sweep = lab.sweep(300, &format!("{NOTE} sleep 0.5"), without_moves());

    until("oarsub has made its job, and has not answered", || lab.scratch.path("taken").exists());
    lab.kill_operator();
    lab.scratch.touch("gate");
    until("its first task runs", || !lab.scratch.runs().is_empty());
    let first = *lab.scratch.runs().keys().next().unwrap() as usize;
    lab.local_pool("local", json!({}));
    for progress in [10, 60, 110, 170, 230, 300] {
        lab.start_operator();
        until("more tasks have run", || lab.scratch.runs().len() >= progress);
        lab.kill_operator();
    }
    lab.start_operator();

    assert_eq!(lab.succeeded(&sweep)["tasks"]["reused"], 0);
    lab.scratch.assert_each_ran_once(300);
    let rows = lab.results(&sweep);
    assert_eq!(column(&rows, "sweep_attempts"), [1; 300]);
    assert_eq!(rows[first - 1]["sweep_pool"], "oar", "the job whose answer was lost is adopted");
    assert_eq!(
        (oar::live_jobs(&lab), lab.remote_shards(), lab.kubectl(&["get", "shards"])),
        (vec![], vec![], "".into())
    );
    let files = entries(&lab.scratch.path("")).into_iter().flat_map(|dir| entries(&dir));
    assert_eq!(files.filter(|file| file.ends_with("ssh-privatekey")).count(), 0);
}

#[test]
fn a_job_whose_answer_is_lost_at_the_site_is_found_by_name() {
    let lab = Lab::on("unanswered", &[Oar]);
    // With room for a second job, one would be submitted if the first were late.
    lab.oar_pool("oar", json!({"limits": {"jobs": 1}}));
    // The parent of oarsub is our runner, which then keeps no record of the answer.
    Oar.after_next_submission(&lab, "kill -KILL $PPID");
    let sweep = lab.sweep(4, NOTE, json!({}));
    lab.succeeded(&sweep);
    assert!(lab.scratch.path("taken").exists());
    lab.scratch.assert_each_ran_once(4);
    assert_eq!(oar::jobs(&lab).len(), 1);
}

#[test]
fn an_outage_of_sshd_pauses_the_pool_and_fails_no_task() {
    let lab = Lab::alone_on("outage", &[Oar]);
    lab.oar_pool("oar", json!({}));
    let script = format!(r#"{NOTE} {GATE} touch "$SCRATCH/done-$i""#);
    // A job that can be fed would wait a minute and a half for more.
    let sweep = lab.sweep(40, &script, json!({"task": {"retries": 0}, "placement": {"tasksPerJob": 10}}));
    lab.status_when(&sweep, "is running", |status| status["tasks"]["running"].as_i64() > Some(0));

    testbed(&["kill", "oar-sshd"]);
    let down = lab.status_when("backendpool/oar", "is refused", |status| {
        condition(status, "Ready")["message"].as_str().is_some_and(|message| message.contains("Connection refused"))
    });
    lab.scratch.touch("gate");
    until("the jobs have ended unseen", || oar::live_jobs(&lab).is_empty());
    let during = lab.get(&sweep)["status"].take();
    testbed(&["up", "oar"]);

    assert_eq!([&condition(&down, "Ready")["status"], &condition(&down, "Ready")["reason"]], ["False", "Unreachable"]);
    assert_eq!([&during["tasks"]["failed"], &during["tasks"]["succeeded"]], [0, 0]);
    assert_says(&during["pools"][0]["reason"], "ssh to 127.0.0.1");
    lab.succeeded(&sweep);
    lab.message_when("backendpool/oar", "Ready");
    lab.scratch.assert_each_ran_once(40);
}

#[test]
fn a_job_submitted_while_the_oar_server_is_down_runs_once() {
    let lab = Lab::alone_on("serverless", &[Oar]);
    lab.oar_pool("oar", json!({}));
    oar::wait_until_idle();
    testbed(&["kill", "oar-server"]);
    let sweep = lab.sweep(4, NOTE, json!({}));
    until("a job is in the database", || !oar::jobs(&lab).is_empty());
    testbed(&["up", "oar"]);
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
}

#[test]
fn the_model_and_a_finished_status_survive_a_restart() {
    let mut lab = Lab::new("remembers");
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(9, NOTE, json!({}));
    let (before, model) = (lab.succeeded(&sweep), lab.get("backendpool/local")["status"]["model"].take());
    assert!(model["samples"].as_i64() > Some(0));
    lab.kill_operator();
    lab.patch("backendpool/local", json!({"pollInterval": "1s"}));
    lab.start_operator();

    assert_eq!(lab.status_when("backendpool/local", "is seen", |_| true)["model"], model);
    // Its pass writes the status of every Sweep that has a new one.
    lab.succeeded(&lab.named_sweep("later", 1, "true", json!({})));
    assert_eq!(lab.get(&sweep)["status"], before);
    lab.scratch.assert_each_ran_once(9);
}
