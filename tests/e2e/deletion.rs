//! Nothing outlives its owner.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, entries, until};
use crate::lab::Lab;
use crate::oar;
use crate::system::System::{Oar, Slurm};

/// A Sweep with one job running on OAR and another queued behind it, since both need the same node.
fn running(lab: &Lab, node: &str) -> String {
    let properties = format!("network_address='{node}'");
    lab.oar_pool("oar", json!({"oar": {"properties": properties}, "limits": {"cpu": 16, "cpuPerJob": 8}}));
    let sweep = lab.sweep(100, &format!("{NOTE} {GATE}"), json!({"task": {"expectedDuration": "1m"}}));
    lab.status_when(&sweep, "is running", |status| status["tasks"]["running"] == 8);
    until("its second job is queued", || oar::live_jobs(lab).len() == 2);
    assert!(!lab.remote_shards().is_empty() && !lab.kubectl(&["get", "shards"]).is_empty());
    sweep
}

#[track_caller]
fn assert_nothing_is_left(lab: &Lab) {
    assert_eq!(oar::live_jobs(lab), [""; 0]);
    assert_eq!((lab.remote_shards(), lab.kubectl(&["get", "shards"])), (vec![], "".into()));
    assert_eq!(lab.scratch.living_tasks(), 0);
}

#[test]
fn deleting_a_running_sweep_leaves_no_job_shard_or_file() {
    let lab = Lab::on("deleted", &[Oar]);
    lab.delete(&running(&lab, "node1"));
    assert_nothing_is_left(&lab);
    lab.kubectl(&["delete", "backendpool/oar", "secret/ssh", "--timeout=4m"]);
    assert!(entries(&lab.scratch.path("site")).is_empty());
}

#[test]
fn nothing_is_left_when_the_secret_and_the_pool_go_first() {
    let mut lab = Lab::on("pruned", &[Oar]);
    let sweep = running(&lab, "node2");
    lab.kill_operator();
    lab.kubectl(&["delete", "secret/ssh", "backendpool/oar", &sweep, "--wait=false"]);
    lab.start_operator();
    until("all three are gone", || lab.kubectl(&["get", "secrets,sweepgrid"]).is_empty());
    assert_nothing_is_left(&lab);
    assert!(entries(&lab.scratch.path("site")).is_empty());
}

#[test]
fn the_tasks_of_a_deleted_pool_run_on_the_next() {
    let lab = Lab::on("poolless", &[Oar]);
    let sweep = running(&lab, "node3");
    lab.kubectl(&["delete", "secret/ssh", "backendpool/oar", "--timeout=4m"]);
    lab.message_when(&sweep, "WaitingForPool");
    assert_nothing_is_left(&lab);
    lab.scratch.touch("gate");
    lab.local_pool("local", json!({}));
    lab.succeeded(&sweep);
}

#[test]
fn an_edit_of_the_address_leaves_nothing_at_the_old_one() {
    let lab = Lab::new("moved");
    lab.local_pool("local", json!({"workDir": lab.scratch.path("site")}));
    let sweep = lab.sweep(4, &format!("{NOTE} {GATE}"), json!({}));
    until("a task runs", || !lab.scratch.runs().is_empty());
    lab.patch("backendpool/local", json!({"workDir": lab.scratch.path("new-site")}));
    until("the new site is open", || !entries(&lab.scratch.path("new-site")).is_empty());
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
    until("the old site is empty", || entries(&lab.scratch.path("site")).is_empty());
}

#[test]
fn a_site_that_stays_unreachable_is_named_and_can_be_abandoned() {
    let lab = Slurm.lab("abandoned");
    Slurm.add_pool(&lab, json!({"limits": {"cpuPerJob": 4}}));
    let sweep = lab.sweep(4, &format!("{NOTE} {GATE}"), json!({}));
    lab.status_when(&sweep, "is running", |status| status["tasks"]["running"] == 4);
    lab.kubectl(&["patch", "secret/slurm-ssh", "-p", r#"{"stringData": {"ssh-privatekey": "revoked"}}"#]);
    lab.message_when("backendpool/slurm", "LoginRefused");

    lab.kubectl(&["delete", &sweep, "--wait=false"]);
    let blocked = lab.message_when(&sweep, "CleanupBlocked");
    assert_says(&blocked, "sweepgrid.dev/abandon=true");
    assert_says(&blocked, &format!("shard {}-", lab.name));
    lab.kubectl(&["annotate", "backendpool/slurm", "sweepgrid.dev/abandon=true"]);
    until("the Sweep is gone", || lab.get(&sweep).is_null());
    let left = format!("jobs {}, named", Slurm.live_jobs(&lab).join(" "));
    until("an event lists the job", || lab.events().contains(&left));
    lab.scratch.touch("gate");
}

#[test]
fn results_outlive_a_sweep_unless_it_says_otherwise() {
    let lab = Lab::new("kept");
    lab.local_pool("local", json!({}));
    for (on_delete, reused, runs) in [("KeepResults", 0, 1), ("DeleteResults", 3, 1), ("KeepResults", 0, 2)] {
        let sweep = lab.sweep(3, NOTE, json!({"onDelete": on_delete}));
        assert_eq!(lab.succeeded(&sweep)["tasks"]["reused"], reused);
        assert_eq!(lab.scratch.runs(), [(1, runs), (2, runs), (3, runs)].into());
        lab.delete(&sweep);
    }
    assert_says(lab.events(), "3 of 3 results were found in the store");
}
