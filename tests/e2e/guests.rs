//! What only a kernel of its own can show: real NFS, and another architecture.

use std::process::Command;

use serde_json::json;

use crate::common::{NOTE, assert_says, stdout, text};
use crate::lab::{column, state};
use crate::system::System::{Arm, Nfs};

#[test]
#[ignore = "needs the part nfs, which hack/test --all starts"]
fn short_jobs_on_real_nfs_run_once_and_bring_their_outputs() {
    let lab = Nfs.lab("short");
    Nfs.add_pool(&lab, json!({}));
    lab.sweepgrid(&["check", "nfs"]);
    let script = format!(r#"{NOTE} echo "$i" >out; echo "on=$(stat -f -c %T .)" >"$SWEEP_RESULT""#);
    let sweep = lab.sweep(4, &script, json!({"task": {"outputs": ["out"]}, "placement": {"tasksPerJob": 1}}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
    assert_eq!(column(&lab.results(&sweep), "on"), ["nfs"; 4]);
}

#[test]
#[ignore = "needs the part nfs, which hack/test --all starts"]
fn what_a_purge_on_the_nfs_server_has_removed_is_staged_again() {
    crate::slurm::mends_a_purge(Nfs, "/srv/home".as_ref());
}

#[test]
#[ignore = "needs the part arm, which hack/test --all starts"]
fn a_machine_with_no_runner_is_told_how_to_get_one_and_runs_tasks_with_it() {
    let lab = Arm.lab("tasks");
    Arm.add_pool(&lab, json!({}));
    let checked = lab.command(&["check", "arm"]).output().unwrap();
    assert_says(text(&checked.stderr), "run hack/runner aarch64-unknown-linux-gnu runner-aarch64");

    let runner = std::fs::File::open(state().join("arm/runner")).unwrap();
    stdout(Command::new("at-arm").arg("cat >/tmp/runner && chmod +x /tmp/runner").stdin(runner).output().unwrap());
    lab.patch("backendpool/arm", json!({"runnerPath": "/tmp/runner"}));
    let sweep = lab.sweep(4, r#"echo "on=$(uname -m)" >"$SWEEP_RESULT""#, json!({}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "on"), ["aarch64"; 4]);
}
