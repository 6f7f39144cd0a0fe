//! Every state of a Sweep and of a pool gets the verdict that the manual gives.

use std::process::{Command, Stdio};

use serde_json::{Value, json};

use super::apply_all;
use super::judges::{Argo, helm, kstatus};
use crate::common::{GATE, NOTE, assert_says, object, stdout, text, until};
use crate::lab::condition;
use crate::parts::also_need;
use crate::system::System::Local;

const WAITS: &str = "Ready=False Reconciling=True Succeeded=Unknown";
const RUNS: &str = "Ready=True Succeeded=Unknown";
const STALLS: &str = "Ready=False Stalled=True Succeeded=False";

fn conditions(object: &Value) -> String {
    let brief = |it: &Value| format!("{}={}", it["type"].as_str().unwrap(), it["status"].as_str().unwrap());
    let mut all: Vec<_> = object["status"]["conditions"].as_array().unwrap().iter().map(brief).collect();
    all.sort();
    all.join(" ")
}

#[test]
fn kstatus_and_argo_cd_judge_every_state_as_the_table_says() {
    also_need(&["gitops"]);
    let (mut lab, argo) = (Local.lab("verdicts"), Argo::new());
    let sweep = |name, script, patch| object("Sweep", name, lab.scratch.spec(2, script, patch));
    let absent = json!({"files": [{"path": "a", "configMapKeyRef": {"name": "absent", "key": "a"}}]});
    let keyless = json!({"oar": {}, "ssh": {"host": "127.0.0.1", "port": 2222, "secretRef": {"name": "absent"}}});
    let local =
        |name, limits, suspend| object("BackendPool", name, json!({"local": {}, "limits": limits, "suspend": suspend}));
    let rows = [
        (sweep("poolless", "true", json!({"pools": ["absent"]})), "WaitingForPool", WAITS, "InProgress", "Progressing"),
        (sweep("inputless", "true", json!({"task": absent})), "WaitingForInput", WAITS, "InProgress", "Progressing"),
        (sweep("running", GATE, json!({})), "Running", RUNS, "Current", "Healthy"),
        (sweep("suspended", "true", json!({"suspend": true})), "Suspended", RUNS, "Current", "Suspended"),
        (sweep("good", "true", json!({})), "Succeeded", "Ready=True Succeeded=True", "Current", "Healthy"),
        (sweep("mixed", "[ $i = 1 ]", json!({})), "TasksFailed", "Ready=True Succeeded=False", "Current", "Healthy"),
        (sweep("invalid", "true", json!({"where": "nonsense("})), "Invalid", STALLS, "Failed", "Degraded"),
        (sweep("stopped", "false", json!({})), "StoppedByFailures", STALLS, "Failed", "Degraded"),
        (local("local", json!({"cpu": 12}), false), "Ready", "Ready=True", "Current", "Healthy"),
        (local("paused", json!({}), true), "Suspended", "Ready=True", "Current", "Suspended"),
        (
            local("wrong", json!({"walltime": "99999999h"}), false),
            "Invalid",
            "Ready=False Stalled=True",
            "Failed",
            "Degraded",
        ),
        (
            object("BackendPool", "keyless", keyless),
            "BadSecret",
            "Ready=False Reconciling=True",
            "InProgress",
            "Progressing",
        ),
    ];
    apply_all(&lab, &rows.iter().map(|row| row.0.clone()).collect::<Vec<_>>());
    for (applied, reason, expected, verdict, health) in &rows {
        let name = format!("{}/{}", applied["kind"].as_str().unwrap(), applied["metadata"]["name"].as_str().unwrap());
        lab.message_when(&name, reason);
        let object = lab.get(&name);
        let message = condition(&object["status"], "Ready")["message"].as_str().unwrap();
        assert_eq!([conditions(&object), kstatus(&lab, &object)], [*expected, *verdict], "{name}");
        assert_eq!(argo.health(&object), (health.to_string(), message.into()), "{name}");
    }

    // What the operator has not seen is neither healthy nor failed, whatever its status still says.
    let unseen = [sweep("new", "true", json!({})), local("new", json!({}), false)];
    lab.kill_operator();
    apply_all(&lab, &unseen);
    lab.patch("sweep/invalid", json!({"where": "true"}));
    lab.patch("sweep/good", json!({"where": "nonsense("}));
    lab.kubectl(&["delete", "sweep/running", "--wait=false"]);
    for name in ["sweep/new", "backendpool/new", "sweep/invalid", "sweep/good", "sweep/running"] {
        let (object, verdict) = (lab.get(name), if name == "sweep/running" { "Terminating" } else { "InProgress" });
        assert_eq!([kstatus(&lab, &object), argo.health(&object).0], [verdict, "Progressing"], "{name}");
    }
    lab.start_operator();
}

#[test]
fn a_release_waits_for_its_pool_and_a_bad_upgrade_rolls_back_with_nothing_run_twice() {
    also_need(&["gitops"]);
    let lab = Local.lab("release");
    let script = format!("{NOTE} [ $i = 1 ] || {{ {GATE} }}");
    let release = |patch| helm(&lab, "study", &[object("Sweep", "study", lab.scratch.spec(3, &script, patch))]);
    let mut install = release(json!({})).stdout(Stdio::null()).spawn().unwrap();
    until("Helm has made the Sweep", || !lab.get("sweep/study").is_null());
    lab.message_when("sweep/study", "WaitingForPool");
    assert_eq!(install.try_wait().unwrap(), None);
    lab.local_pool("local", json!({}));
    assert!(install.wait().unwrap().success());
    lab.status_when("sweep/study", "is under way", |it| it["tasks"]["succeeded"] == 1 && it["tasks"]["running"] == 2);

    let upgrade = release(json!({"where": "nonsense("})).arg("--rollback-on-failure").output().unwrap();
    assert_says(text(&upgrade.stderr), "has been rolled back");
    assert_says(text(&upgrade.stderr), "status: Failed, message: spec.where");
    lab.scratch.touch("gate");
    lab.succeeded("sweep/study");
    lab.scratch.assert_each_ran_once(3);

    let uninstall = ["uninstall", "study", "--wait", "--timeout=4m", "-n", &lab.name];
    stdout(Command::new("helm").args(uninstall).output().unwrap());
    until("the Sweep is gone", || lab.kubectl(&["get", "sweeps,shards"]).is_empty());
}
