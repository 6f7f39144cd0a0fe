//! Plain hosts, with the logins, disks and containers that real ones have.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::common::{GATE, NOTE, noise, until};
use crate::lab::{Lab, column, state, testbed};
use crate::system::System::Hosts;
use crate::system::{HOSTS, command};

const POOL: &str = "backendpool/hosts";

#[test]
fn a_reboot_loses_no_task_and_the_other_host_goes_on_meanwhile() {
    let lab = Lab::alone_on("rebooted", &[Hosts]);
    Hosts.add_pool(&lab, json!({}));
    let sweep = lab.sweep(40, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0, "expectedDuration": "1m"}}));
    until("both hosts are full", || lab.scratch.runs().len() == 4);
    testbed(&["kill", "host1"]);
    lab.until_says(POOL, "Unreachable", "it takes work, but not on 1 of 2 hosts: ssh to 127.0.0.11");
    lab.scratch.touch("gate");
    let held = lab.status_when(&sweep, "has only the dead host's left", |status| {
        status["tasks"]["pending"] == 0 && status["tasks"]["succeeded"].as_u64() >= Some(30)
    });
    let repeated = lab.scratch.runs().values().any(|runs| *runs > 1);
    testbed(&["up", "hosts"]);
    assert!(held["phase"] == "Running" && !repeated);
    lab.succeeded(&sweep);
    assert_eq!(lab.scratch.runs().values().filter(|runs| **runs == 2).count(), 2);
    Hosts.assert_nothing_is_left(&lab);
}

#[test]
fn a_login_shell_may_be_csh_or_print_text() {
    for user in ["cshuser", "chatty"] {
        let lab = Hosts.lab(user);
        Hosts.add_pool(&lab, json!({"ssh": {"user": user}, "setup": "export SET='a!b'"}));
        let sweep = lab.sweep(
            2,
            r#"echo "seen=$(id -un) $SET" >"$SWEEP_RESULT"; echo x >out"#,
            json!({"task": {"outputs": ["out"]}}),
        );
        lab.succeeded(&sweep);
        assert_eq!(column(&lab.results(&sweep), "seen"), vec![format!("{user} a!b"); 2]);
        lab.delete(POOL);
        assert_eq!(command("at-host1", &["ls", &format!("/home/{user}/{}", lab.name)]), "");
    }
}

#[test]
fn a_full_disk_is_the_pools_fault_wherever_it_strikes() {
    let lab = Hosts.lab("full");
    let filler =
        |size: &str| command("at-host2", &["sh", "-c", &format!("head -c {size} /dev/zero >/small/filler || :")]);
    let says_full = |reason| lab.until_says(POOL, reason, "No space left on device");
    filler("11M");
    Hosts.add_pool(&lab, json!({"hosts": {"names": [HOSTS[1]]}, "workDir": format!("/small/{}", lab.name)}));
    says_full("WorkDirFailed");
    // That leaves room for the runner, and not for the data.
    let runner = Path::new(env!("OUT_DIR")).join("runner").metadata().unwrap().len();
    filler(&((9 << 20) + (500 << 10) - runner).to_string());

    fs::write(lab.scratch.path("data"), noise(2 << 20)).unwrap();
    lab.sweepgrid(&["upload", "data", "data"]);
    let task = json!({"retries": 0, "files": [{"path": "data", "stored": "data"}], "outputs": ["out"]});
    let sweep = lab.sweep(1, &format!("{NOTE} {GATE} head -c 300000 data >out"), json!({"task": task}));
    says_full("FilesFailed");
    filler("0");

    until("it runs", || !lab.scratch.runs().is_empty());
    filler("11M");
    lab.scratch.touch("gate");
    lab.until_says(POOL, "DiskFull", "free some space");
    filler("0");
    lab.succeeded(&sweep);
    lab.sweepgrid(&["download", &lab.name]);
    assert!(fs::read(lab.scratch.path(&lab.name).join("i=1/out")).unwrap() == noise(300_000));
}

#[test]
fn apptainer_runs_the_image_and_leaves_every_value_as_it_is() {
    let lab = Hosts.lab("apptainer");
    let shared = lab.scratch.path("shared");
    fs::create_dir(&shared).unwrap();
    fs::write(shared.join("file"), "bound").unwrap();
    Hosts.add_pool(&lab, json!({"apptainer": {"binds": [format!("{}:/data:ro", shared.display())]}}));
    let value = "a 'b' \"$(id)\" `c` $HOME\n\\é";
    let script = r#"printf %s "$(cat /etc/image-name /data/file in linked)|$1|$v" >out"#;
    let task = json!({"script": null, "command": ["sh", "-c", script.replace("$(", "$$("), "-", "$(v)"], "outputs": ["out"], "retries": 0,
        "files": [{"path": "in", "content": "in"}, {"path": "linked", "site": "/etc/debian_version"}], "image": "/no/such.sif"});
    let sweep = lab.sweep(1, "", json!({"parameters": [{"name": "v", "values": [value]}], "task": task}));
    lab.status_when(POOL, "names the image", |status| {
        status["conditions"].to_string().contains("spec.task.image: Apptainer cannot run it")
    });

    let linked = command("at-host1", &["cat", "/etc/debian_version"]);
    // The second is built once on the host, as one from a registry is.
    let sif = state().join("hosts/busybox.sif").display().to_string();
    let archive = lab.scratch.path("busybox.tar");
    fs::copy(state().join("hosts/busybox.tar"), &archive).unwrap();
    for image in [sif, format!("docker-archive:{}", archive.display())] {
        lab.patch(&sweep, json!({"task": {"image": image}}));
        lab.succeeded(&sweep);
        lab.sweepgrid(&["download", &lab.name]);
        let out = command("sh", &["-c", "cat \"$0\"/v=*/out", lab.scratch.path(&lab.name).to_str().unwrap()]);
        assert_eq!(out, format!("busybox\nboundin{}|{value}|{value}", linked.trim()));
    }
}

#[test]
fn a_host_that_is_taken_out_and_put_back_while_it_works_serves_again() {
    let lab = Hosts.lab("reverted");
    let only = |host: usize| json!({"hosts": {"names": [HOSTS[host]]}});
    Hosts.add_pool(&lab, only(0));
    let sweep = lab.sweep(8, &format!("{NOTE} {GATE}"), json!({}));
    until("it is full", || lab.scratch.runs().len() == 2);
    for host in [1, 0] {
        lab.patch(POOL, only(host));
        lab.message_when(POOL, "Ready");
    }
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(8);
}
