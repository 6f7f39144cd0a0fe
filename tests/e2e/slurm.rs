//! What is Slurm's own.

use serde_json::json;

use crate::common::{GATE, NOTE, until};
use crate::lab::{Lab, column, testbed};
use crate::system::System::Slurm;
use crate::system::command;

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
fn a_controller_that_is_down_pauses_the_pool_and_frees_no_task() {
    let lab = Lab::alone_on("headless", &[Slurm]);
    Slurm.add_pool(&lab, json!({}));
    let sweep = lab.sweep(8, &format!("{NOTE} {GATE}"), json!({}));
    until("four run", || lab.scratch.runs().len() == 4);
    command("scontrol", &["shutdown", "slurmctld"]);
    // A call that the shutdown cuts short says "Connection reset by peer" first.
    lab.until_says("backendpool/slurm", "SchedulerFailed", "Unable to contact slurm controller");
    lab.scratch.touch("gate");
    testbed(&["up", "slurm"]);
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(8);
}
