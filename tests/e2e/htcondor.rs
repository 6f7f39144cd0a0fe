//! What is HTCondor's own.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, until};
use crate::lab::{Lab, column, testbed};
use crate::system::System::HtCondor;
use crate::system::command;

#[test]
fn requirements_rank_and_extra_commands_choose_the_machine() {
    let lab = HtCondor.lab("ranked");
    let home = HtCondor.work_dirs(&lab)[0].display().to_string();
    let script = format!(
        r#"[ ! -e {home} ]; echo "seen=$(sed -n 's/^Machine = "\(.*\)"/\1/p' "$_CONDOR_MACHINE_AD") $EXTRA" >"$SWEEP_RESULT""#
    );
    let on = |machine| format!("TARGET.Machine == \"{machine}.pool\"");
    HtCondor.add_pool(&lab, json!({"htcondor": {"extraCommands": ["environment = EXTRA=x"]}}));
    for (requirements, rank, machine) in
        [(Some(on("worker2")), on("worker1"), "worker2"), (Some(on("worker1")), on("worker2"), "worker1")]
    {
        lab.patch("backendpool/htcondor", json!({"htcondor": {"requirements": requirements, "rank": rank}}));
        let script = format!("{script}; grep '^Rank = ' \"$_CONDOR_JOB_AD\" | grep -qv {machine}");
        let sweep = lab.sweep(1, &script, json!({}));
        lab.succeeded(&sweep);
        assert_eq!(column(&lab.results(&sweep), "seen"), [format!("{machine}.pool x")]);
    }
}

#[test]
fn evicted_and_held_jobs_give_their_reasons_and_never_run_again() {
    let lab = HtCondor.lab("evicted");
    HtCondor.add_pool(&lab, json!({}));
    let sweep = lab.sweep(1, &format!("{NOTE} {GATE}"), json!({"task": {"retries": 0}}));
    for (attempt, program, more, words) in [
        (1, "condor_vacate_job", &[][..], "it was evicted"),
        (2, "condor_hold", &["-reason", "maintenance"], "it was held: maintenance"),
    ] {
        until("it runs", || lab.scratch.runs().get(&1) == Some(&attempt));
        command(program, &[more, &[&HtCondor.live_jobs(&lab)[0]]].concat());
        lab.status_when("backendpool/htcondor", words, |status| status["lastLoss"].to_string().contains(words));
    }
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    assert_eq!((lab.scratch.runs()[&1], &lab.results(&sweep)[0]["sweep_attempts"]), (3, &json!(3)));
    HtCondor.assert_nothing_is_left(&lab);
}

#[test]
fn a_job_that_is_held_before_it_runs_is_the_pools_fault_unless_a_person_holds_it() {
    let lab = HtCondor.lab("held");
    HtCondor.add_pool(&lab, json!({"htcondor": {"requirements": "TARGET.Cpus > 1000"}}));
    let sweep = lab.sweep(1, NOTE, json!({"task": {"retries": 0}}));
    until("it waits", || !HtCondor.live_jobs(&lab).is_empty());
    let job = HtCondor.live_jobs(&lab).remove(0);
    command("condor_hold", &["-reason", "no such project", &job]);
    let is_held = |status: &serde_json::Value| status["waitReason"].as_str().is_some_and(|why| why.starts_with("held"));
    lab.status_when("backendpool/htcondor", "waits", is_held);
    // This is the code of a hold by the site's policy.
    command("at-htcondor", &["condor_qedit", &job, "HoldReasonCode", "26"]);
    lab.until_says("backendpool/htcondor", "CannotStart", "no such project");
    lab.patch("backendpool/htcondor", json!({"htcondor": {"requirements": null}}));
    lab.succeeded(&sweep);
    assert_eq!(lab.results(&sweep)[0]["sweep_attempts"], 1);
}

#[test]
fn a_missing_output_fails_its_task_and_holds_no_job() {
    let lab = HtCondor.lab("missing");
    HtCondor.add_pool(&lab, json!({}));
    let sweep =
        lab.sweep(2, r#"if [ "$i" = 1 ]; then : >out; fi"#, json!({"task": {"outputs": ["out"], "retries": 0}}));
    let status = lab.ended(&sweep);
    assert_eq!((&status["tasks"]["succeeded"], &status["tasks"]["failed"]), (&json!(1), &json!(1)));
    assert_says(&status["failures"][0]["message"], "nothing in the task's directory matches the output");
    HtCondor.assert_nothing_is_left(&lab);
}

#[test]
fn running_jobs_outlive_a_crash_of_the_schedd() {
    let lab = Lab::alone_on("reconnected", &[HtCondor]);
    HtCondor.add_pool(&lab, json!({}));
    let sweep = lab.sweep(4, &format!("{NOTE} {GATE}"), json!({}));
    until("all run", || lab.scratch.runs().len() == 4);
    testbed(&["kill", "htcondor-front"]);
    lab.message_when("backendpool/htcondor", "SchedulerFailed");
    testbed(&["up", "htcondor"]);
    lab.message_when("backendpool/htcondor", "Ready");
    lab.scratch.touch("gate");
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(4);
}
