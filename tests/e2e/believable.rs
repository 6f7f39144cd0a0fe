//! A row that says Succeeded can be believed, and nothing that a task made is lost, whatever runs it.

use std::fmt::Write;
use std::fs;

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, assert_says, entries, object, stdout, text, until};
use crate::lab::{Lab, column, condition};
use crate::system::System::{self, Arc, GridEngine, Hosts, HtCondor, Kubernetes, Local, Oar, Pbs, Slurm};
use crate::system::{IMAGE, command};
use crate::together::each;

const TOKEN: &str = "made-up-token-123";

fn prints(lab: &Lab, args: &[&str]) -> String {
    stdout(lab.command(args).output().unwrap())
}

fn files_are_a_tasks_own_and_all_that_it_made_comes_back(system: System) {
    let lab = system.lab("own");
    system.add_pool(&lab, json!({}));
    lab.message_when(&system.pool(), "Ready");
    fs::create_dir(lab.scratch.path("project")).unwrap();
    for name in ["edited", "untouched"] {
        fs::write(lab.scratch.path("project").join(name), "given\n").unwrap();
    }
    lab.sweepgrid(&["upload", "project", "project"]);
    let metadata = json!({"name": "keys", "labels": {"sweepgrid.dev/task-env": "true"}});
    lab.apply(&json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"k": TOKEN}}));
    let script = r#"[ "$(realpath project/edited)" = "$(pwd -P)/project/edited" ]; echo $i >>project/edited
        echo "$SWEEP_ATTEMPT" >>"$SWEEP_CHECKPOINT_DIR/seen"; [ "$SWEEP_ATTEMPT" = 2 ]
        seq 100000; echo "token $TOKEN" >&2; echo "$TOKEN" >leak; mkdir deep; echo made $i >deep/file
        echo "seen=$(tr -d '\n' <"$SWEEP_CHECKPOINT_DIR/seen")" >"$SWEEP_RESULT""#;
    let env = json!([{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "k"}}}]);
    let task = json!({"files": [{"path": "project", "stored": "project"}], "env": env});
    // A third quick failure would make their node count as broken.
    let sweep = lab.sweep(2, script, json!({"task": task}));
    lab.succeeded(&sweep);

    assert_eq!(column(&lab.results(&sweep), "seen"), [12; 2], "the second attempt has the first one's checkpoint");
    lab.sweepgrid(&["download", &lab.name, "--dir", "got"]);
    let lines = (1..=100_000).fold(String::new(), |mut lines, line| (_ = writeln!(lines, "{line}"), lines).1);
    for task in 1..=2 {
        let read = |path: &str| fs::read_to_string(lab.scratch.path(&format!("got/i={task}/{path}"))).ok();
        assert_eq!(
            ["project/edited", "deep/file", "project/untouched", "leak"].map(read),
            [Some(format!("given\n{task}\n")), Some(format!("made {task}\n")), None, None]
        );
        assert!(prints(&lab, &["logs", &lab.name, "--where", &format!("i={task}")]) == format!("{lines}token ***\n"));
    }
    let search = std::process::Command::new("grep").args(["-rl", TOKEN, &lab.store]).output().unwrap();
    assert_eq!(text(&search.stdout), "");
}

each!(files_are_a_tasks_own_and_all_that_it_made_comes_back:
    oar Oar, slurm Slurm, gridengine GridEngine,
    #[ignore = "needs the part pbs"] pbs Pbs, htcondor HtCondor, arc Arc,
    kubernetes Kubernetes, hosts Hosts, local Local);

fn a_program_that_exits_with_0_when_its_job_is_ended_has_not_succeeded(system: System) {
    let lab = system.lab("polite-exit");
    system.add_pool(&lab, json!({}));
    let script = format!(
        r#"echo "whole=$SWEEP_ATTEMPT" >"$SWEEP_RESULT"; trap 'exit 0' TERM INT USR2; {NOTE}
        if [ "$SWEEP_ATTEMPT" = 1 ]; then sleep 600 & wait || :; fi"#
    );
    let sweep = lab.sweep(2, &script, json!({"task": {"retries": 0, "expectedDuration": "1m"}}));
    until("both run", || lab.scratch.runs().len() == 2);
    system.kill_jobs(&lab);
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "whole"), [2, 2]);
}

each!(a_program_that_exits_with_0_when_its_job_is_ended_has_not_succeeded:
    oar Oar, slurm Slurm, htcondor HtCondor, kubernetes Kubernetes);

#[test]
fn run_repeats_exactly_the_tasks_of_the_pool_whose_setup_was_edited() {
    let lab = Lab::on("edited-setup", &[Slurm, HtCondor]);
    // The first tasks wait until both pools have some.
    let script = format!(
        r#"{NOTE} touch "$SCRATCH/on-$SWEEP_POOL"
        until [ -e "$SCRATCH/on-slurm" ] && [ -e "$SCRATCH/on-htcondor" ]; do sleep 0.2; done
        echo "solver=$SOLVER" >"$SWEEP_RESULT""#
    );
    // That wait makes one pool look slow, and a task that is moved runs twice.
    let placement = json!({"tasksPerJob": 2, "moveSlowTasks": false});
    let spec = lab.scratch.spec(12, &script, json!({"task": {"expectedDuration": "1m"}, "placement": placement}));
    let (slurm, _link) = Slurm.manifests(&lab, json!({"setup": "export SOLVER=s1"}));
    let (htcondor, _link) = HtCondor.manifests(&lab, json!({"setup": "export SOLVER=h1"}));
    let all = json!({"apiVersion": "v1", "kind": "List", "items": [slurm[0], slurm[1], htcondor[0], htcondor[1], object("Sweep", &lab.name, spec)]});
    let run = |manifests: String| -> Vec<Value> {
        fs::write(lab.scratch.path("all.yaml"), manifests).unwrap();
        serde_json::from_str(&prints(&lab, &["run", "-f", "all.yaml", "-o", "json"])).unwrap()
    };
    let before = run(all.to_string());
    let after = run(all.to_string().replace("SOLVER=s1", "SOLVER=s2"));

    let runs = |row: &Value| if row["sweep_pool"] == "slurm" { 2 } else { 1 };
    assert_eq!(lab.scratch.runs(), (1..).zip(before.iter().map(runs)).collect());
    assert!(before.iter().zip(&after).all(|(old, new)| old["sweep_pool"] == "slurm" || old == new));
    assert!(after.iter().all(|row| row["solver"] == if row["sweep_pool"] == "slurm" { "s2" } else { "h1" }));
}

#[test]
fn a_sweep_that_has_ended_says_that_it_is_stale_and_runs_again_only_when_asked() {
    let mut lab = Lab::new("stale");
    lab.local_pool("local", json!({"setup": "export SOLVER=v1"}));
    let sweep = lab.sweep(3, &format!(r#"{NOTE} echo "solver=$SOLVER" >"$SWEEP_RESULT""#), json!({}));
    lab.succeeded(&sweep);
    let edit = |lab: &Lab, version: &str, stale: Value| {
        lab.patch("backendpool/local", json!({"setup": format!("export SOLVER={version}")}));
        lab.status_when(&sweep, &format!("has {stale} stale"), |status| status["stale"] == stale)
    };
    let shows = |lab: &Lab, version: &str, runs: u32| {
        until(&format!("the table has {version}"), || column(&lab.results(&sweep), "solver") == [version; 3]);
        lab.status_when(&sweep, "is current", |status| status["phase"] == "Succeeded" && status["stale"].is_null());
        assert_eq!(lab.scratch.runs(), (1..=3).map(|task| (task, runs)).collect());
    };
    let status = edit(&lab, "v2", json!(3));
    assert_says(&condition(&status, "Ready")["message"], "AnySetup");
    edit(&lab, "v1", Value::Null);
    edit(&lab, "v2", json!(3));
    lab.kill_operator();
    lab.start_operator();
    lab.succeeded(&lab.named_sweep("later", 1, "true", json!({})));
    assert_eq!(lab.succeeded(&sweep)["stale"], 3);
    lab.scratch.assert_each_ran_once(3);

    lab.sweepgrid(&["retry", &lab.name]);
    shows(&lab, "v2", 2);
    edit(&lab, "v3", json!(3));
    lab.patch(&sweep, json!({"maxParallel": 2}));
    shows(&lab, "v3", 3);
}

#[test]
fn the_operator_makes_an_output_again_that_a_download_finds_damaged() {
    let lab = Lab::new("repaired");
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(1, &format!("{NOTE} seq 1000 >out"), json!({"task": {"outputs": ["out"]}}));
    lab.succeeded(&sweep);
    let outputs = lab.scratch.path(&format!("store/namespaces/{0}/sweeps/{0}/outputs", lab.name));
    let stored = entries(&entries(&outputs)[0]).remove(0);
    fs::write(&stored, fs::read(&stored).unwrap().into_iter().rev().collect::<Vec<_>>()).unwrap();

    let download = || lab.command(&["download", &lab.name, "--dir", "got"]).output().unwrap();
    assert_says(text(&download().stderr), "missing or damaged");
    until("the output is there again", || download().status.success());
    assert_eq!(fs::read_to_string(lab.scratch.path("got/i=1/out")).unwrap().lines().count(), 1000);
    assert_eq!(lab.scratch.runs(), [(1, 2)].into());
}

#[test]
fn a_tag_that_moves_under_a_sweep_does_not_mix_two_images_in_its_table() {
    let lab = Kubernetes.lab("moved-tag");
    let tag = format!("localhost/{}:1", lab.name);
    let point_at = |image| command("at-node", &["ctr", "-n", "k8s.io", "images", "tag", "--force", image, &tag]);
    point_at(IMAGE);
    Kubernetes.add_pool(&lab, json!({"limits": {"cpu": 1, "cpuPerJob": 1}}));
    let script = format!("{NOTE} [ $i = 1 ] || {{ {GATE} }}");
    let sweep = lab.sweep(4, &script, json!({"task": {"image": tag}, "placement": {"tasksPerJob": 1}}));
    until("the second task runs", || lab.scratch.runs().len() == 2);
    until("the first is stored", || lab.results(&sweep)[0]["sweep_state"] == "Succeeded");
    let first = lab.results(&sweep)[0]["sweep_image"].clone();
    assert_says(&first, "sha256:");
    point_at("localhost/pause:1");
    lab.scratch.touch("gate");

    // With no registry to ask for the first image by its digest, the rest cannot run in it.
    assert_says(&lab.ended(&sweep)["failures"][0]["message"], "to run all in the new one, change spec.task.revision");
    assert_eq!(column(&lab.results(&sweep), "sweep_image"), [first.clone(), first.clone(), Value::Null, Value::Null]);
    lab.patch(&sweep, json!({"task": {"revision": "2"}}));
    lab.succeeded(&sweep);
    let images = column(&lab.results(&sweep), "sweep_image");
    assert!(images.iter().all(|image| image.is_string() && *image == images[0] && *image != first), "{images:?}");
}

#[test]
fn unnamed_files_and_long_logs_stop_being_kept_before_the_store_is_full() {
    let mut lab = Lab::new("tight");
    lab.kill_operator();
    lab.prelude = Some(format!("mkdir -p {0}; mount -t tmpfs -o size=24m tmpfs {0}", lab.store));
    lab.start_operator();
    lab.local_pool("local", json!({"limits": {"cpu": 30}}));
    // The tasks end together, so that their files are written to the store at the same time.
    let work = r#"head -c 1000000 /dev/urandom | tee made; echo "square=$((i * i))" >"$SWEEP_RESULT""#;
    let sweep = lab.sweep(30, &format!("{NOTE} {GATE} {work}"), json!({}));
    until("all tasks run", || lab.scratch.runs().len() == 30);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    // Of the 6 MiB that extras leave free, the ends of the logs and the outcomes take a little over 2.
    let disk = rustix::fs::statvfs(format!("{}/root{}", lab.operator_process().display(), lab.store)).unwrap();
    assert!(disk.f_bavail * disk.f_frsize > 3 << 20, "only {} blocks are free", disk.f_bavail);
    let rows = lab.results(&sweep);
    assert_eq!(column(&rows, "square"), (1..=30).map(|i| i * i).collect::<Vec<_>>());
    assert_says(json!(column(&rows, "sweep_left_out")), "the store");
}
