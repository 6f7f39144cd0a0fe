//! The fields of a pool.

use std::fs;
use std::io::Write;

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, until};
use crate::lab::{Lab, column, state};
use crate::oar;
use crate::system::System::{Oar, Slurm};

#[test]
fn oar_options_setup_and_env_reach_the_job() {
    let lab = Lab::on("options", &[Oar]);
    let options = json!({
        "queue": "besteffort", "types": ["besteffort"], "project": "waves", "properties": "network_address != 'node1'",
        "extraArgs": ["--signal", "10"],
    });
    let env = json!([{"name": "SITE", "value": "it's $x"}, {"name": "WHO", "value": "pool"}]);
    let limits = json!({"cpuPerJob": 2, "walltime": "20m"});
    lab.oar_pool("oar", json!({"oar": options, "env": env, "setup": "export MADE=\"from $SITE\"", "limits": limits}));
    let task = json!({
        "script": null,
        "command": ["sh", "-c", r#"printf 'made=%s\nwho=%s\n' "$1" "$WHO" >"$SWEEP_RESULT""#, "sh", "$(env.MADE)"],
        "env": [{"name": "WHO", "value": "task $(i)"}],
    });
    let sweep = lab.sweep(2, "", json!({"task": task}));
    lab.succeeded(&sweep);

    let row = &lab.results(&sweep)[1];
    assert_eq!([&row["made"], &row["who"]], ["from it's $x", "task 2"]);
    let job = oar::jobs(&lab).into_values().next().unwrap();
    assert_eq!(json!([job["queue"], job["types"], job["project"]]), json!(["besteffort", ["besteffort"], "waves"]));
    assert_says(&job["properties"], "network_address != 'node1'");
    assert_says(&job["initial_request"], "--signal 10");
    assert_says(&job["wanted_resources"], "core=2,walltime=0:20:0");
}

#[test]
fn a_site_is_reached_through_a_jump_host_whose_key_is_checked_too() {
    let lab = Lab::on("jump", &[Oar]);
    // The one sshd stands for both, under two names.
    lab.oar_pool("oar", json!({"ssh": {"jumpHosts": ["localhost:2222"]}}));
    lab.until_says("backendpool/oar", "HostKeyRejected", "[localhost]:2222");
    let known = fs::read_to_string(state().join("oar/ssh/known_hosts")).unwrap();
    lab.secret("ssh", json!({"known_hosts": known.replace("127.0.0.1", "localhost") + &known}));
    lab.succeeded(&lab.sweep(2, "true", json!({})));
}

#[test]
fn all_calls_to_a_site_share_one_connection() {
    let lab = Slurm.lab("multiplexed");
    let link = Slurm.add_pool(&lab, json!({}));
    lab.succeeded(&lab.sweep(2, "true", json!({})));
    assert_eq!(link.connections(), 1);
}

#[test]
fn a_key_is_accepted_by_its_certificate() {
    let lab = Lab::on("certified", &[Oar]);
    let (key, authority) = (lab.scratch.path("key"), lab.scratch.path("authority"));
    let keygen = |args: &[&str]| oar::command("ssh-keygen", &[&["-q"], args].concat());
    let [key, authority] = [&key, &authority].map(|path| path.to_str().unwrap());
    [key, authority].iter().for_each(|path| _ = keygen(&["-t", "ed25519", "-N", "", "-f", path]));
    keygen(&["-s", authority, "-I", "test", "-n", "sweeper", key]);
    let read = |path: &str| fs::read_to_string(path).unwrap();
    let authorized = state().join("oar/ssh/client_key.pub");
    let trusted = format!("cert-authority {}", read(&format!("{authority}.pub")));
    // Other tests log in meanwhile, so the file must never be empty.
    fs::File::options().append(true).open(authorized).unwrap().write_all(trusted.as_bytes()).unwrap();

    lab.secret("ssh", json!({"ssh-privatekey": read(key), "ssh-certificate": read(&format!("{key}-cert.pub"))}));
    lab.oar_pool("oar", json!({}));
    assert_eq!(lab.message_when("backendpool/oar", "Ready"), "it takes work");
}

#[test]
fn limits_hold_across_sweeps() {
    let lab = Lab::on("limited", &[Oar]);
    lab.oar_pool("oar", json!({"limits": {"cpu": 8, "cpuPerJob": 1, "jobs": 2}}));
    let patch = json!({"task": {"expectedDuration": "1m"}});
    let sweeps = ["a", "b", "c"].map(|name| lab.named_sweep(&format!("{}-{name}", lab.name), 2, GATE, patch.clone()));
    lab.status_when("backendpool/oar", "is full", |status| status["jobs"]["running"] == 2);
    // A queued job of one Sweep may be withdrawn in favour of another Sweep. No other job ends before the gate opens.
    until("OAR holds only two jobs", || oar::live_jobs(&lab).len() == 2);
    lab.scratch.touch("gate");
    sweeps.iter().for_each(|sweep| _ = lab.succeeded(sweep));
}

#[test]
fn explicit_and_suspended_pools_take_no_work_unasked() {
    let lab = Lab::new("choosy");
    lab.local_pool("explicit", json!({"explicitOnly": true}));
    lab.local_pool("resting", json!({"suspend": true}));
    let (any, named) =
        (lab.sweep(4, NOTE, json!({})), lab.named_sweep("named", 4, "true", json!({"pools": ["explicit"]})));
    lab.succeeded(&named);
    assert_eq!(lab.message_when(&any, "WaitingForPool"), "pool resting: the pool is suspended");
    lab.patch("backendpool/resting", json!({"suspend": false}));
    lab.succeeded(&any);
    assert_eq!(column(&lab.results(&any), "sweep_pool"), ["resting"; 4]);
}

#[test]
fn a_fixed_model_is_kept_and_decides_the_placement() {
    let lab = Lab::new("modelled");
    for (name, base) in [("far", "1h"), ("near", "1s")] {
        lab.local_pool(name, json!({"model": {"mode": "Fixed", "perJob": "0.5s", "base": base}}));
        lab.message_when(&format!("backendpool/{name}"), "Ready");
    }
    let sweep = lab.sweep(20, "true", json!({"task": {"expectedDuration": "1s"}}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "sweep_pool"), ["near"; 20]);
    let model = &lab.get("backendpool/near")["status"]["model"];
    assert_eq!([&model["perJob"], &model["base"]], ["0.5s", "1s"]);
}

#[test]
fn jobs_use_the_runner_that_a_pool_names() {
    let lab = Lab::new("runner");
    let runner = lab.scratch.path("own-runner");
    lab.local_pool("local", json!({"runnerPath": runner}));
    lab.until_says("backendpool/local", "RunnerFailed", "own-runner is not an executable file");
    std::os::unix::fs::symlink(env!("CARGO_BIN_EXE_sweepgrid-runner"), &runner).unwrap();
    let sweep = lab.sweep(1, r#"echo "runner=$(readlink /proc/$PPID/exe)" >"$SWEEP_RESULT""#, json!({}));
    until("the Sweep has run", || lab.get(&sweep)["status"]["phase"] == "Succeeded");
    assert_eq!(lab.results(&sweep)[0]["runner"], json!(runner.canonicalize().unwrap()));
}
