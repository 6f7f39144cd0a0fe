//! What a release has left half done, every later one opens and finishes. tests/formats has a folder for each format.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::cloud::{Cloud, apply_printed};
use crate::common::{entries, feed, merged, object, stdout, until};
use crate::lab::{Lab, column, state};
use crate::system::System::{Ec2, Hosts, Kubernetes};
use crate::system::{HOSTS, command};

/// The namespace, and the pool's `workDir`.
const NAME: &str = "formats";

fn home(name: &str) -> PathBuf {
    state().join("hosts/host1/home/sweeper").join(name)
}

fn copy(from: &Path, to: &Path) {
    command("cp", &["-aT", from.to_str().unwrap(), to.to_str().unwrap()]);
}

fn add_secret(lab: &Lab) {
    let file = |name| fs::read_to_string(state().join("hosts/ssh").join(name)).unwrap();
    let data = json!({"ssh-privatekey": file("client_key"), "known_hosts": file("known_hosts")});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "ssh"}, "stringData": data}));
}

/// The tasks that have begun on the host.
fn begun() -> Vec<String> {
    fs::read_to_string(home("formats.runs")).unwrap_or_default().lines().map(String::from).collect()
}

/// They all have one namespace, and so take turns.
#[test]
fn what_each_format_left_half_done_is_finished_and_nothing_runs_again() {
    for format in ["1", "2"] {
        finish(&Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/formats").join(format));
    }
}

fn finish(fixture: &Path) {
    let mut lab = Lab::named(NAME, &[Hosts]);
    lab.kill_operator();
    lab.store += "-restored";
    copy(&fixture.join("store"), Path::new(&lab.store));
    copy(&fixture.join("site"), &home(NAME));
    copy(&fixture.join("runs"), &home("formats.runs"));
    command(
        "chown",
        &[
            "-hR",
            "--reference",
            home("").to_str().unwrap(),
            home(NAME).to_str().unwrap(),
            home("formats.runs").to_str().unwrap(),
        ],
    );
    fs::write(home("formats.gate"), "").unwrap();
    add_secret(&lab);
    for object in serde_json::from_slice::<Vec<Value>>(&fs::read(fixture.join("objects.json")).unwrap()).unwrap() {
        stdout(lab.try_kubectl(&["create", "--validate=strict", "-f", "-"], &object.to_string()));
        let (name, status) =
            (format!("{}/{}", object["kind"], object["metadata"]["name"]).replace('"', ""), &object["status"]);
        lab.kubectl(&[
            "patch",
            &name,
            "--subresource=status",
            "--type=merge",
            "-p",
            &json!({"status": status}).to_string(),
        ]);
    }
    lab.start_operator();

    let [plain, flow] = ["sweep/plain", "sweep/flow"].map(|sweep| (lab.succeeded(sweep), lab.results(sweep)).1);
    assert_eq!(column(&plain, "square"), (1..=60).map(|i| i * i).collect::<Vec<_>>());
    assert_eq!(column(&flow[4..], "said"), ["hello 1", "hello 2", "hello 3", "hello 4"]);
    assert_eq!((begun().len(), begun().into_iter().collect::<BTreeSet<_>>().len()), (68, 68));
    assert_eq!(stdout(lab.command(&["logs", "flow", "--step", "a", "--where", "i=1"]).output().unwrap()), "from a\n");
    lab.sweepgrid(&["download", "flow", "--step", "a", "--dir", "got"]);
    assert_eq!(fs::read_to_string(lab.scratch.path("got/a/i=4/out")).unwrap(), "hello 4\n");
    lab.kubectl(&["delete", "sweeps,backendpools", "--all"]);
    assert_eq!(entries(&home(NAME)), [] as [PathBuf; 0]);
}

/// The objects that only pods and workers have.
fn record_others(store: &Path) {
    let mut lab = Lab::named("others", &[Kubernetes, Ec2]);
    let _cloud = Cloud::new(&lab, "ec2-hosts", json!({}));
    apply_printed(&lab, "node");
    for pool in ["node", "ec2-hosts"] {
        let spec =
            json!({"parameters": [{"name": "i", "values": [1]}], "task": {"script": "sleep 600"}, "pools": [pool]});
        lab.apply(&object("Sweep", pool, spec));
        lab.status_when(&format!("sweep/{pool}"), "runs", |status| status["tasks"]["running"] == 1);
    }
    lab.kill_operator();
    copy(&Path::new(&lab.store).join("namespaces/others"), &store.join("namespaces/others"));
    lab.start_operator();
}

/// Some outcomes are stored, some only in journals, and some tasks are in no job yet.
#[test]
#[ignore = "it makes the fixture of a new format; docs/internals/contributing.md says how"]
fn record() {
    let to = PathBuf::from(std::env::var_os("SWEEPGRID_RECORD").expect("set SWEEPGRID_RECORD to the new folder"));
    let mut lab = Lab::named(NAME, &[Hosts]);
    add_secret(&lab);
    let ssh = json!({"port": 2225, "user": "sweeper", "secretRef": {"name": "ssh"}});
    let pool = json!({"hosts": {"names": [HOSTS[0]]}, "ssh": ssh, "workDir": NAME, "limits": {"cpuPerJob": 4}});
    lab.apply(&object("BackendPool", "host", pool));
    lab.message_when("backendpool/host", "Ready");
    fs::write(lab.scratch.path("word"), "hello").unwrap();
    lab.sweepgrid(&["upload", "word", "word"]);
    let script = |name: &str, free: u32, work: &str| {
        let is_free = format!("grep ^{name} ~/formats.runs | head -n {free} | grep -qx {name}$i");
        format!("echo {name}$i >>~/formats.runs; until {is_free} || [ -e ~/formats.gate ]; do sleep 0.2; done; {work}")
    };
    let sweep = |count: u32, patch| {
        merged(json!({"parameters": [{"name": "i", "range": {"from": 1, "to": count}}], "maxParallel": 2}), patch)
    };
    let task = json!({"script": script("plain", 8, r#"sleep 0.4; echo "square=$((i * i))" >"$SWEEP_RESULT""#)});
    lab.apply(&object("Sweep", "plain", sweep(60, json!({"task": task}))));
    let first = json!({"name": "a", "script": script("a", 2, r#"echo from a; echo "$(cat word) $i" >out"#), "maxParallel": 1,
        "files": [{"path": "word", "stored": "word"}], "outputs": ["out"]});
    let second = json!({"name": "b", "after": ["a"], "script": script("b", 4, r#"echo "said=$(cat inputs/a/out)" >"$SWEEP_RESULT""#)});
    lab.apply(&object("Sweep", "flow", sweep(4, json!({"steps": [first, second]}))));
    for (sweep, stored) in [("sweep/plain", 8), ("sweep/flow", 4)] {
        lab.status_when(sweep, "is half way", |status| {
            status["tasks"]["succeeded"] == stored && status["tasks"]["running"] != 0
        });
    }
    lab.kill_operator();
    fs::write(home("formats.gate"), "").unwrap();
    until("the jobs have ended", || Hosts.live_jobs(&lab).is_empty());

    fs::create_dir_all(&to).unwrap();
    copy(Path::new(&lab.store), &to.join("store"));
    copy(&home(NAME), &to.join("site"));
    copy(&home("formats.runs"), &to.join("runs"));
    // What is staged is staged again.
    let prune = "chmod -R u+w . && rm -r store/locks site/*/runner* site/*/.items && find . -type d -empty -delete";
    stdout(feed(std::process::Command::new("sh").args(["-c", prune]).current_dir(&to), ""));
    let listed: Value = serde_json::from_str(&lab.kubectl(&["get", "backendpools,sweeps", "-o", "json"])).unwrap();
    let given_anew = json!({"metadata": {"uid": null, "resourceVersion": null, "annotations": null}});
    let objects: Vec<_> =
        listed["items"].as_array().unwrap().iter().map(|object| merged(object.clone(), given_anew.clone())).collect();
    fs::write(to.join("objects.json"), format!("{:#}\n", json!(objects))).unwrap();
    lab.start_operator();
    drop(lab);
    record_others(&to.join("store"));
}
