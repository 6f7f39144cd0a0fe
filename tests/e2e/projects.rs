//! A user's folder through the operator, and at sites.

use std::fs;

use serde_json::{Value, json};

use crate::common::{NOTE, assert_says, feed, object, stdout, text, until};
use crate::flows::newly_begun;
use crate::lab::{Lab, column};
use crate::system::System::{Hosts, Oar, Slurm};

fn write_project(lab: &Lab, value: &str, patch: Value) {
    let script = format!(r#"{NOTE} cat value "$SCRATCH/more" >"$SWEEP_RESULT""#);
    let patch = crate::common::merged(json!({"task": {"files": [{"local": "."}], "retries": 0}}), patch);
    let sweep = object("Sweep", &lab.name, lab.scratch.spec(2, &script, patch));
    fs::create_dir_all(lab.scratch.path("project")).unwrap();
    fs::write(lab.scratch.path("project/sweep.yaml"), sweep.to_string()).unwrap();
    fs::write(lab.scratch.path("project/value"), format!("v={value}\n")).unwrap();
    lab.scratch.touch("more");
}

#[test]
fn apply_pins_a_folder_which_kubectl_alone_refuses() {
    let lab = Lab::new("apply");
    lab.local_pool("here", json!({}));
    let (sweep, name) = (format!("sweep/{}", lab.name), lab.name.as_str());
    let prints = |args: &[&str]| stdout(lab.command(args).output().unwrap());
    write_project(&lab, "1", json!({}));
    let refusal = lab.try_kubectl(&["apply", "-f", lab.scratch.path("project/sweep.yaml").to_str().unwrap()], "");
    assert_says(text(&refusal.stderr), "use `sweepgrid apply -f FILE`");
    let table = lab.scratch.spec(1, "true", json!({"parameters": [{"table": {"local": "points.csv"}}]}));
    let refusal = lab.try_kubectl(&["apply", "-f", "-"], &object("Sweep", name, table).to_string());
    assert_says(text(&refusal.stderr), "use `sweepgrid apply -f FILE`");

    let pinned = prints(&["apply", "-f", "project/sweep.yaml", "--dry-run", "-o", "yaml"]);
    assert!(lab.get(&sweep).is_null());
    write_project(&lab, "2", json!({}));
    stdout(lab.try_kubectl(&["apply", "-f", "-"], &pinned));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "v"), [1, 1]);
    assert_says(lab.sweepgrid(&["apply", "-f", "project/sweep.yaml"]), "value");
    lab.succeeded(&sweep);
    assert_eq!((column(&lab.results(&sweep), "v"), &*newly_begun(&lab.scratch)), (vec![json!(2); 2], "1 1 2 2"));

    fs::write(lab.scratch.path("more"), "w=5").unwrap();
    lab.sweepgrid(&["retry", name, "--where", "i=2", "--succeeded"]);
    until("the new result has come", || column(&lab.results(&sweep), "w") == [json!(null), json!(5)]);
    assert_eq!(newly_begun(&lab.scratch), "2");
    let shell = feed(lab.command(&["shell", name, "--where", "i=1"]).env("SHELL", "sh"), "echo $i; cat value");
    assert_eq!(stdout(shell), "1\nv=2\n");

    lab.succeeded(&sweep);
    assert_says(prints(&["list"]), &format!("Sweep,{name},Succeeded,2,2,0"));
    lab.sweepgrid(&["gc", "--yes"]);
    assert_eq!(column(&lab.results(&sweep), "v"), [2, 2]);
}

#[test]
fn a_failed_prepare_is_said_by_the_sweep_and_a_mended_one_runs_on_oar_and_hosts() {
    let lab = Lab::on("prepare", &[Oar, Hosts]);
    let _links = [Oar, Hosts].map(|system| system.add_pool(&lab, json!({})));
    let sweep = format!("sweep/{}", lab.name);
    let apply = |pool: &str, prepare: &str| {
        write_project(&lab, "1", json!({"pools": [pool], "task": {"prepare": prepare}}));
        lab.sweepgrid(&["apply", "-f", "project/sweep.yaml"]);
    };
    apply("hosts", "echo no such wheel; exit 1");
    lab.until_says(&sweep, "WaitingForPool", "no such wheel");
    assert_eq!(lab.get(&sweep)["status"]["tasks"]["failed"], 0);
    lab.message_when(&Hosts.pool(), "Ready");
    for pool in ["hosts", "oar"] {
        apply(pool, &format!("echo built for {pool}"));
        lab.succeeded(&sweep);
        let log = stdout(lab.command(&["logs", &lab.name, "--prepare"]).output().unwrap());
        assert_says(log, &format!("built for {pool}"));
        assert_eq!(newly_begun(&lab.scratch), "1 2");
    }
}

#[test]
fn each_task_goes_to_the_pool_that_has_its_data() {
    let lab = Lab::on("site-data", &[Slurm]);
    lab.local_pool("here", json!({}));
    let _link = Slurm.add_pool(&lab, json!({}));
    let here = lab.scratch.path("home");
    fs::create_dir_all(&here).unwrap();
    fs::write(here.join(format!("{}-1", lab.name)), "v=1").unwrap();
    Slurm.run(&["sh", "-c", &format!("echo v=2 >~/{}-2", lab.name)]);
    let files = json!([{"site": format!("~/{}-$(i)", lab.name), "path": "mine"}]);
    let sweep = lab.sweep(2, r#"cp mine "$SWEEP_RESULT""#, json!({"task": {"files": files, "retries": 0}}));
    lab.succeeded(&sweep);
    let rows = lab.results(&sweep);
    assert_eq!(
        [column(&rows, "v"), column(&rows, "sweep_pool")],
        [[json!(1), json!(2)], [json!("here"), json!("slurm")]]
    );
    assert!(rows[1]["sweep_node"].as_str().unwrap().starts_with("node") && !rows[1]["sweep_job"].is_null(), "{rows:?}");
}
