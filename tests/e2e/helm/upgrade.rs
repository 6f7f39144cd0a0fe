//! An upgrade from a real build of the last release, which hack/upgrade makes.

use std::process::Command;

use serde_json::json;

use super::release::{CHART, HOST, Release};
use crate::common::{GATE, NOTE, assert_says, stdout, text, until};
use crate::lab::{column, state, testbed};
use crate::system::System::{Ec2, Kubernetes};
use crate::system::command;

#[test]
#[ignore = "needs a build of the last release; hack/upgrade runs it"]
fn an_upgrade_in_mid_run_keeps_pods_and_workers_and_ends_plain_http_with_the_last_old_pod() {
    let release = Release::new("helm-old", &[Kubernetes, Ec2]);
    let lab = &release.lab;
    let released = std::env::var("SWEEPGRID_RELEASED").unwrap();
    release.provide_volume();
    release.deploy("install", &format!("{released}/charts/sweepgrid"), json!({"image": {"tag": "released"}}));
    Kubernetes.add_pool(lab, json!({"limits": {"cpu": 2, "cpuPerJob": 1}}));
    stdout(lab.try_kubectl(&["apply", "-f", "-"], &testbed(&["pool", "ec2"]).replace("127.0.0.1", HOST)));
    let known = std::fs::read_to_string(state().join("ec2/ssh/known_hosts")).unwrap().replace("127.0.0.1", HOST);
    lab.kubectl(&["patch", "secret/ec2-ssh", "-p", &json!({"stringData": {"known_hosts": known}}).to_string()]);
    lab.patch("backendpool/ec2", json!({"workers": {"max": 1}, "limits": {"cpu": 2}}));
    let script = format!(r#"{NOTE} echo "said $i"; echo "$i" >out; echo "square=$((i * i))" >"$SWEEP_RESULT""#);
    // The first four tasks of each Sweep end before the upgrade.
    let gated = format!(r#"{script}; [ "$i" -le 8 ] || {GATE}"#);
    let sweeps = [("node", 1), ("ec2", 2)].map(|(pool, from)| {
        let parameters = json!([{"name": "i", "range": {"from": from, "to": 24, "step": 2}}]);
        let spec = json!({"pools": [pool], "parameters": parameters, "task": {"outputs": ["out"]}, "placement": {"tasksPerJob": 2}});
        (lab.named_sweep(&format!("{}-{pool}", lab.name), 0, &gated, spec), from)
    });
    for (sweep, _) in &sweeps {
        lab.status_when(sweep, "is in mid-course", |status| {
            status["tasks"]["succeeded"].as_i64() > Some(1) && status["tasks"]["running"].as_i64() > Some(0)
        });
    }
    until("two tasks wait on each pool", || lab.scratch.runs().keys().filter(|i| **i > 8).count() == 4);
    let (old, workers) = (release.pods(), lab.kubectl(&["get", "workers", "-o", "name"]));

    assert_says(release.deploy("upgrade", CHART, json!({})), "--group YOUR_GROUP");
    let leader = release.leader_other_than(&old);
    let address = release.address_of(&leader);
    let plain =
        || command("curl", &["-so", "/dev/null", "-w", "%{http_code}", &format!("http://{address}:8377/v1/runner")]);
    until("the old pods are served", || plain() == "200");
    assert_eq!(lab.kubectl(&["get", "workers", "-o", "name"]), workers);
    lab.scratch.touch("gate");
    for (sweep, from) in &sweeps {
        lab.succeeded(sweep);
        let (rows, name) = (lab.results(sweep), sweep.trim_start_matches("sweep/"));
        assert_eq!(column(&rows, "square"), (*from..=24).step_by(2).map(|i| i * i).collect::<Vec<u32>>());
        assert_eq!(column(&rows, "sweep_attempts"), [1; 12]);
        assert_eq!(stdout(lab.command(&["logs", name]).output().unwrap()).matches("said ").count(), 12);
        lab.sweepgrid(&["download", name, "--dir", name]);
    }
    lab.scratch.assert_each_ran_once(24);
    assert_eq!(plain(), "400");
    let mut old_command = Command::new(format!("{released}/bin/sweepgrid"));
    let refused = old_command.args(["results", &format!("{}-node", lab.name), "-n", &lab.name]).output().unwrap();
    assert_says(text(&refused.stderr), "TLS");
}
