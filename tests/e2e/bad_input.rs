//! Mistakes are refused or shown where they were made, and hold up nothing else.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::common::{NOTE, SWEEPGRID, assert_says, feed, object, text};
use crate::lab::{Lab, column, condition, state};
use crate::oar;
use crate::system::System::Oar;

#[test]
fn the_api_server_and_the_commands_refuse_what_a_schema_can_catch() {
    let lab = Lab::new("refused");
    let sweep = |patch| object("Sweep", "bad", lab.scratch.spec(1, "true", patch));
    let pool = |spec| object("BackendPool", "bad", spec);
    for (manifest, field) in [
        (sweep(json!({"task": {"command": ["true"]}})), "spec.task"),
        (sweep(json!({"task": {"runTimeout": "1d"}})), "spec.task.runTimeout"),
        (sweep(json!({"task": {"retries": -1}})), "spec.task.retries"),
        (sweep(json!({"task": {"retrys": 1}})), "spec.task.retrys"),
        (sweep(json!({"maxFailures": "many"})), "spec.maxFailures"),
        (sweep(json!({"onDelete": "Burn"})), "spec.onDelete"),
        (sweep(json!({"parameters": [{"name": "a"}]})), "spec.parameters[0]"),
        (sweep(json!({"parameters": [{"name": false, "values": [1]}]})), "spec.parameters[0].name"),
        (sweep(json!({"parameters": [{"name": "a", "values": []}]})), "spec.parameters[0].values"),
        (pool(json!({})), "exactly one job manager"),
        (pool(json!({"local": {}, "ssh": {"host": "h"}})), "remove ssh"),
        (pool(json!({"oar": {}, "ssh": {"host": "-oProxyCommand=x"}})), "spec.ssh.host"),
        (pool(json!({"local": {}, "limits": {"cpu": 0}})), "spec.limits.cpu"),
    ] {
        let online = lab.try_kubectl(&["apply", "-f", "-"], &manifest.to_string());
        let offline = feed(Command::new(SWEEPGRID).args(["expand", "-f", "-"]), &manifest.to_string());
        assert_eq!([online.status.code(), offline.status.code()], [Some(1), Some(2)], "{manifest}");
        [online, offline].iter().for_each(|output| assert_says(text(&output.stderr), field));
    }
}

#[test]
fn an_invalid_sweep_says_what_the_commands_say_and_stalls_no_other() {
    let lab = Lab::new("invalid");
    lab.local_pool("local", json!({}));
    lab.local_pool("broken", json!({"pollInterval": "0s"}));
    let cases = [
        (json!({"task": {"script": null, "command": ["echo", "$(j)"]}}), "spec.task.command[1]: no parameter \"j\""),
        (json!({"parameters": [{"name": "a", "values": [[1]]}]}), "spec.parameters[0].values[0]: is a list"),
        (json!({"parameters": [{"name": "a", "range": {"from": 2, "to": 1}}]}), "spec.parameters[0].range"),
        (json!({"parameters": [{"name": "PATH", "values": [1]}]}), "spec.parameters[0].name"),
    ];
    for (number, (patch, words)) in cases.into_iter().enumerate() {
        let sweep = lab.named_sweep(&format!("bad-{number}"), 1, "true", patch);
        let message = lab.message_when(&sweep, "Invalid");
        assert_says(&message, words);
        let stored = lab.get(&sweep);
        assert_eq!(
            [&stored["status"]["phase"], &condition(&stored["status"], "Stalled")["status"]],
            ["Invalid", "True"]
        );
        let offline = feed(Command::new(SWEEPGRID).args(["expand", "-f", "-"]), &stored.to_string());
        assert_says(text(&offline.stderr), &message);
    }
    lab.until_says("backendpool/broken", "Invalid", "spec.pollInterval");
    lab.succeeded(&lab.sweep(2, "true", json!({})));
    lab.succeeded(&lab.named_sweep("bad-0", 1, "true", json!({})));
}

#[test]
fn a_wrong_key_host_key_queue_or_setup_shows_on_the_pool_and_fails_no_task() {
    let lab = Lab::on("wrong", &[Oar]);
    let file = |name| fs::read_to_string(state().join("oar/ssh").join(name)).unwrap();
    let other_host_key = format!("[127.0.0.1]:2222 {}", file("client_key.pub").lines().next().unwrap());
    lab.secret("key", json!({"ssh-privatekey": file("host_key")}));
    lab.secret("host-key", json!({"known_hosts": other_host_key}));
    let login = |secret| json!({"ssh": {"secretRef": {"name": secret}}});
    let cases = [
        ("key", login("key"), "LoginRefused", "Permission denied (publickey)"),
        ("host-key", login("host-key"), "HostKeyRejected", "Host key verification failed"),
        ("secret", login("absent"), "BadSecret", "Secret \"absent\" does not exist"),
        ("dir", json!({"workDir": "/etc/sweepgrid"}), "WorkDirFailed", "Permission denied"),
        ("queue", json!({"oar": {"queue": "nosuch"}}), "SubmissionRefused", "queue nosuch does not exist"),
        ("setup", json!({"setup": "modul load gcc\ntrue"}), "SetupFailed", "modul: command not found"),
    ];
    cases.iter().for_each(|(name, patch, ..)| lab.oar_pool(name, patch.clone()));
    let sweep = lab.sweep(40, NOTE, json!({"task": {"retries": 0}}));
    for (name, _, reason, words) in cases {
        lab.until_says(&format!("backendpool/{name}"), reason, words);
    }
    assert_eq!(lab.get(&sweep)["status"]["tasks"]["failed"], 0);

    lab.patch("backendpool/setup", json!({"setup": "true"}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(40);
    assert_eq!(column(&lab.results(&sweep), "sweep_attempts"), [1; 40]);
    assert_eq!(oar::live_jobs(&lab), [""; 0]);
    let log = lab.operator_log();
    let shown = [log, lab.events(), lab.kubectl(&["get", "sweepgrid", "-o", "yaml"])].concat();
    assert!(!shown.contains(file("client_key").lines().nth(2).unwrap()));
}

#[test]
fn a_local_pool_needs_the_operators_flag() {
    let mut lab = Lab::new("flagless");
    lab.kill_operator();
    lab.flags.clear();
    lab.start_operator();
    lab.local_pool("local", json!({}));
    lab.until_says(&lab.sweep(1, NOTE, json!({})), "WaitingForPool", "--allow-local");
    lab.until_says("backendpool/local", "Invalid", "--allow-local");
    assert!(lab.scratch.runs().is_empty());
}
