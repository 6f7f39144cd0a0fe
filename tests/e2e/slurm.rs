//! What is Slurm's own.

use std::path::Path;

use serde_json::json;

use crate::common::{GATE, NOTE, until};
use crate::lab::{Lab, column, state, testbed};
use crate::system::System::Slurm;
use crate::system::{System, command};

#[test]
fn its_options_reach_sbatch_and_a_request_that_can_never_start_is_reported() {
    let lab = Slurm.lab("never");
    let options = json!({"partition": "short", "account": "lab", "constraint": "fast", "extraArgs": ["--comment=a b"]});
    Slurm.add_pool(&lab, json!({"slurm": options}));
    let script = r#"echo "seen=$(squeue -h -j "$SLURM_JOB_ID" -o '%P %a %f %k %l')" >"$SWEEP_RESULT""#;
    let sweep = lab.sweep(1, script, json!({}));
    lab.until_says("backendpool/slurm", "CannotStart", "(PartitionTimeLimit); set spec.limits.walltime");
    lab.patch("backendpool/slurm", json!({"limits": {"walltime": "1m"}}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "seen"), ["short lab fast a b 1:00"]);

    lab.patch(&sweep, json!({"task": {"revision": "2", "resources": {"memory": "1Ti"}}}));
    lab.until_says("backendpool/slurm", "SubmissionRefused", "Memory specification can not be satisfied");
}

#[test]
fn mending_a_pool_replaces_the_jobs_that_it_has_left_waiting() {
    let lab = Slurm.lab("mended");
    Slurm.add_pool(&lab, json!({"slurm": {"extraArgs": ["--begin=now+1hour"]}}));
    let sweep = lab.sweep(2, NOTE, json!({}));
    lab.status_when("backendpool/slurm", "waits", |status| status["waitReason"] == "BeginTime");
    lab.patch("backendpool/slurm", json!({"slurm": {"extraArgs": null}}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(2);
}

#[test]
fn a_task_that_answers_a_preemption_by_exiting_with_0_has_not_succeeded() {
    let lab = Slurm.lab("polite");
    Slurm.add_pool(&lab, json!({}));
    let script =
        format!(r#"trap 'sleep 0.02; exit 0' TERM; {NOTE} if [ "$SWEEP_ATTEMPT" = 1 ]; then sleep 600 & wait; fi"#);
    let sweep = lab.sweep(1, &script, json!({"task": {"retries": 0}}));
    until("it runs", || !lab.scratch.runs().is_empty());
    Slurm.kill_jobs(&lab);
    lab.succeeded(&sweep);
    assert_eq!(lab.results(&sweep)[0]["sweep_attempts"], 2);
}

#[test]
fn jobs_that_squeue_has_forgotten_are_read_from_their_journals() {
    let mut lab = Slurm.lab("forgotten");
    Slurm.add_pool(&lab, json!({}));
    let sweep = lab.sweep(4, &format!("{NOTE} {GATE}"), json!({"placement": {"tasksPerJob": 2}}));
    until("all run", || lab.scratch.runs().len() == 4);
    lab.kill_operator();
    lab.scratch.touch("gate");
    until("Slurm has forgotten them", || !command("squeue", &["--states=all", "--format=%j"]).contains(&lab.name));
    lab.start_operator();
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
}

#[test]
fn while_the_controller_is_down_jobs_are_fed_and_no_task_is_freed() {
    let lab = Lab::alone_on("headless", &[Slurm]);
    Slurm.add_pool(&lab, json!({}));
    let sweep = lab.sweep(40, &format!("{NOTE} {GATE}"), json!({"task": {"expectedDuration": "10m"}}));
    until("four run", || lab.scratch.runs().len() == 4);
    command("scontrol", &["shutdown", "slurmctld"]);
    // A call that the shutdown cuts short says "Connection reset by peer" first.
    lab.until_says("backendpool/slurm", "SchedulerFailed", "Unable to contact slurm controller");
    lab.scratch.touch("gate");
    until("all have run", || lab.scratch.runs().len() == 40);
    testbed(&["up", "slurm"]);
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(40);
}

#[test]
fn tasks_whose_job_keeps_dying_are_separated_so_that_only_the_one_at_fault_fails() {
    let lab = Slurm.lab("separated");
    Slurm.add_pool(&lab, json!({"limits": {"cpuPerJob": 4}, "setup": "export JOB=$$ JOB_CPUS=$SLURM_CPUS_ON_NODE"}));
    // Task 2 kills a job that it shares, once all the others there have started. Those in other jobs succeed.
    let script = r#"
        [ "$JOB_CPUS" != 1 ] || exit $((i == 2))
        here=$SCRATCH/job-$SLURM_JOB_ID; mkdir -p "$here"; touch "$here/$i"
        until [ "$(ls "$here" | wc -l)" -ge "$JOB_CPUS" ]; do sleep 0.1; done
        [ "$i" != 2 ] || kill -KILL "$JOB"
        [ ! -e "$here/2" ] || sleep 600"#;
    let sweep = lab.sweep(4, script, json!({"task": {"retries": 0, "expectedDuration": "10m"}}));
    lab.ended(&sweep);
    let rows = lab.results(&sweep);
    assert_eq!(column(&rows, "sweep_state"), ["Succeeded", "Failed", "Succeeded", "Succeeded"]);
    assert_eq!(rows[1]["sweep_attempts"], 3, "two jobs die under it, and then it is alone");
}

/// `homes` is where the filesystem's server has the home directories.
pub fn mends_a_purge(system: System, homes: &Path) {
    let lab = system.lab("purged");
    system.add_pool(&lab, json!({"limits": {"jobs": 1}}));
    lab.message_when(&system.pool(), "Ready");
    std::fs::write(lab.scratch.path("data"), "7").unwrap();
    lab.sweepgrid(&["upload", "data", "data"]);
    let task = json!({"files": [{"path": "data", "stored": "data"}], "retries": 0});
    let script = format!(r#"{NOTE} echo "read=$(cat data)" >"$SWEEP_RESULT"; {GATE}"#);
    let sweep = lab.sweep(3, &script, json!({"task": task, "placement": {"tasksPerJob": 1}}));
    until("one runs", || lab.scratch.runs().len() == 1);
    let purge = format!("cd {}/sweeper/{}/* && rm runner-* .items/*", homes.display(), lab.name);
    command(&format!("at-{}", system.name()), &["sh", "-c", &purge]);
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(3);
    assert_eq!(column(&lab.results(&sweep), "read"), [7; 3]);
}

#[test]
fn what_a_purge_has_removed_is_staged_again() {
    mends_a_purge(Slurm, &state().join("slurm/home"));
}
