//! `sweepgrid check`, with and without a cluster.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::common::{assert_says, entries, merged, text};
use crate::lab::Lab;
use crate::system::System::{self, Arc, GridEngine, Hosts, HtCondor, Kubernetes, Oar, Pbs, Slurm};
use crate::system::{HOSTS, command};
use crate::together::each;

/// The step that failed, and what was said of it.
fn check(lab: &Lab, pool: &str, more: &[&str]) -> Option<(String, String)> {
    let output = lab.command(&[&["check", pool, "-o", "json"], more].concat()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{}", text(&output.stderr)));
    let steps = report["steps"].as_array().unwrap();
    let failed = steps.iter().find(|step| step["result"] == "failed");
    assert_eq!((output.status.code(), &report["ok"]), (Some(failed.is_some().into()), &json!(failed.is_none())));
    failed.inspect(|step| assert_says(text(&output.stderr), step["remedy"].as_str().unwrap()));
    failed.map(|step| (step["step"].as_str().unwrap().into(), step["message"].as_str().unwrap().into()))
}

fn a_sound_pool_passes_and_nothing_is_left(system: System) {
    let lab = system.lab("checked");
    system.add_pool(&lab, json!({"setup": "true"}));
    assert_eq!(check(&lab, system.name(), &[]), None);
    assert_eq!(lab.kubectl(&["get", "sweeps"]), "");
    system.assert_nothing_is_left(&lab);
}

each!(a_sound_pool_passes_and_nothing_is_left:
    oar Oar, slurm Slurm, gridengine GridEngine,
    #[ignore = "needs the part pbs"] pbs Pbs, htcondor HtCondor, arc Arc,
    kubernetes Kubernetes, hosts Hosts);

/// The runner, with the mark of another processor.
fn foreign_runner(lab: &Lab) -> String {
    let (path, mut bytes) = (lab.scratch.path("foreign"), fs::read(env!("CARGO_BIN_EXE_sweepgrid-runner")).unwrap());
    bytes[18] = 21;
    fs::write(&path, bytes).unwrap();
    fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
    path.display().to_string()
}

fn each_step_names_its_fault(in_cluster: bool) {
    let lab = Slurm.lab(if in_cluster { "steps" } else { "steps-offline" });
    let stranger = lab.scratch.path("stranger").display().to_string();
    command("ssh-keygen", &["-q", "-t", "ed25519", "-N", "", "-f", &stranger]);
    let ([secret, pool], link) = Slurm.manifests(&lab, json!({"setup": "true"}));
    let wrong_host = format!("[127.0.0.1]:{} {}", link.port, fs::read_to_string(format!("{stranger}.pub")).unwrap());
    for (keys, spec, step, words) in [
        (json!({}), json!({"suspend": true}), "spec", "suspended"),
        (json!({}), json!({"ssh": {"port": 9}}), "connection", "Connection refused"),
        (json!({"known_hosts": wrong_host}), json!({}), "host key", "Host key verification failed"),
        (json!({"ssh-privatekey": fs::read_to_string(&stranger).unwrap()}), json!({}), "login", "Permission denied"),
        (json!({}), json!({"runnerPath": foreign_runner(&lab)}), "runner", "another architecture"),
        (json!({}), json!({"slurm": {"partition": "nowhere"}}), "scheduler", "invalid partition"),
        (json!({}), json!({"setup": "module load nothing"}), "setup", "module: command not found"),
        (json!({}), json!({"slurm": {"extraArgs": ["--begin=now+1hour"]}}), "job", "no job ran within 30s (BeginTime)"),
        (json!({}), json!({"workDir": "/proc/none"}), "work directory", "cannot make the work directory"),
    ] {
        let items = [merged(secret.clone(), json!({"stringData": keys})), merged(pool.clone(), json!({"spec": spec}))];
        let (list, mut more) = (json!({"apiVersion": "v1", "kind": "List", "items": items}), vec![]);
        more.extend(if step == "job" { &["--timeout", "30s"][..] } else { &[] });
        if in_cluster {
            lab.apply_all(&items);
        } else {
            fs::write(lab.scratch.path("pool.json"), list.to_string()).unwrap();
            more.extend(["-f", "pool.json"]);
        }
        let (failed, message) = check(&lab, "slurm", &more).expect(step);
        assert_eq!(failed, step, "{message}");
        assert_says(message, words);
    }
    assert!(in_cluster || entries(&Slurm.work_dirs(&lab)[0]).is_empty());
}

#[test]
fn each_step_names_its_fault_in_a_cluster() {
    each_step_names_its_fault(true);
}

#[test]
fn each_step_names_its_fault_from_a_file() {
    each_step_names_its_fault(false);
}

#[test]
fn one_host_that_does_not_answer_fails_the_check() {
    let lab = Hosts.lab("partly");
    Hosts.add_pool(&lab, json!({"hosts": {"names": [HOSTS[0], "127.0.0.13"]}}));
    let (step, message) = check(&lab, "hosts", &[]).unwrap();
    assert_eq!(step, "connection");
    assert_says(message, "ssh to 127.0.0.13");
}
