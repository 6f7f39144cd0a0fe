//! Tasks that fail, and jobs that end under them.

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, until};
use crate::lab::{Lab, column, condition};
use crate::oar;
use crate::system::System::Oar;

#[test]
fn a_failure_is_retried_and_one_that_stays_is_shown() {
    let lab = Lab::new("fails");
    lab.local_pool("local", json!({}));
    let script = format!(
        r#"{NOTE} case $i-$SWEEP_ATTEMPT in 2-1) exit 1 ;; 3-*) echo "diverged at step 9" >&2; exit 7 ;; esac"#
    );
    let sweep = lab.sweep(4, &script, json!({"task": {"retries": 2}}));
    let status = lab.ended(&sweep);

    assert_eq!(lab.scratch.runs(), [(1, 1), (2, 2), (3, 3), (4, 1)].into());
    let rows = lab.results(&sweep);
    assert_eq!(column(&rows, "sweep_state"), ["Succeeded", "Succeeded", "Failed", "Succeeded"]);
    assert_eq!(column(&rows, "sweep_attempts"), [1, 2, 3, 1]);
    let failure = json!({
        "task": rows[2]["sweep_task"], "parameters": {"i": "3"}, "pool": "local", "attempts": 3, "exitCode": 7,
        "alike": 1, "message": "exited with 7", "stderr": "diverged at step 9\n",
    });
    assert_eq!(status["failures"], json!([failure]));
    assert_eq!(["Ready", "Succeeded"].map(|kind| condition(&status, kind)["status"].clone()), ["True", "False"]);
}

#[test]
fn a_retry_goes_to_another_pool() {
    let lab = Lab::new("elsewhere");
    lab.local_pool("far", json!({"model": {"mode": "Fixed", "perJob": "0.5s", "base": "20s"}}));
    lab.local_pool("local", json!({}));
    lab.message_when("backendpool/far", "Ready");
    let sweep = lab.sweep(3, r#"[ "$SWEEP_POOL" = far ]"#, json!({}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "sweep_pool"), ["far"; 3]);
}

#[test]
fn a_job_removed_with_oardel_loses_no_task() {
    let lab = Lab::on("oardel", &[Oar]);
    lab.oar_pool("oar", json!({"limits": {"cpu": 4}}));
    let script = format!(r#"{NOTE} [ "$SWEEP_ATTEMPT" -gt 1 ] || [ $i -gt 4 ] || {{ {GATE} }}"#);
    let sweep = lab.sweep(12, &script, json!({"task": {"retries": 0, "expectedDuration": "1s"}}));
    until("four tasks run", || lab.scratch.runs().len() == 4);
    oar::command("oardel", &[&oar::live_jobs(&lab)[0]]);

    lab.succeeded(&sweep);
    assert_eq!(lab.scratch.runs(), (1..=12).map(|i| (i, if i <= 4 { 2 } else { 1 })).collect());
    assert_eq!(lab.scratch.living_tasks(), 0);
}

#[test]
fn a_job_that_oar_ends_at_its_walltime_loses_no_task() {
    let lab = Lab::on("walltime", &[Oar]);
    lab.oar_pool("oar", json!({"limits": {"cpu": 1, "walltime": "10s"}}));
    // The first attempt freezes the runner, which would otherwise end the job before OAR has to.
    let script = format!(r#"{NOTE} [ $i-$SWEEP_ATTEMPT != 2-1 ] || {{ kill -STOP $PPID; {GATE} }}"#);
    let sweep = lab.sweep(3, &script, json!({"task": {"retries": 0, "expectedDuration": "1s"}}));
    lab.succeeded(&sweep);
    assert_eq!(lab.scratch.runs(), [(1, 1), (2, 2), (3, 1)].into());
    assert_says(json!(oar::jobs(&lab)), r#""type":"WALLTIME""#);
}

#[test]
fn a_task_too_long_for_a_pool_goes_elsewhere_or_says_why_it_cannot_run() {
    let lab = Lab::on("long", &[Oar]);
    // A job that is late would otherwise get a spare beside it.
    lab.oar_pool("oar", json!({"limits": {"walltime": "6s", "jobs": 1}}));
    let known = lab.named_sweep("known", 1, "true", json!({"task": {"expectedDuration": "1m"}}));
    lab.until_says(&known, "WaitingForPool", "limits.walltime is 6s");

    let sweep = lab.sweep(1, &format!(r#"{NOTE} [ "$SWEEP_POOL" = local ] || {{ {GATE} }}"#), json!({}));
    assert_says(&lab.ended(&sweep)["failures"][0]["message"], "needs more than a walltime of 6s");
    assert_eq!(lab.scratch.runs()[&1], 2);
    assert_eq!(oar::jobs(&lab).len(), 2);

    lab.local_pool("local", json!({}));
    lab.succeeded(&known);
    lab.patch(&sweep, json!({"task": {"retries": 2}}));
    lab.succeeded(&sweep);
}

#[test]
fn failures_stop_a_sweep_and_the_rest_is_skipped() {
    let lab = Lab::new("stops");
    lab.local_pool("local", json!({"limits": {"cpu": 1}}));
    let script = format!("[ $i -le 3 ] || {{ {GATE} }}; false");
    let sweep = lab.sweep(25, &script, json!({"maxFailures": "8%", "task": {"retries": 0}}));
    let status = lab.ended(&sweep);
    assert_eq!([&status["tasks"]["failed"], &status["tasks"]["skipped"]], [3, 22]);
    assert_eq!(condition(&status, "Stalled")["message"], "3 failed, and spec.maxFailures allows 2");
    assert_eq!(lab.results(&sweep)[24]["sweep_state"], "Skipped");
    assert_eq!(lab.scratch.living_tasks(), 0);
}
