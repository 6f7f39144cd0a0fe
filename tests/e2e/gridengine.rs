//! What is particular to Grid Engine.

use serde_json::json;

use crate::common::{GATE, NOTE, until};
use crate::lab::column;
use crate::system::System::GridEngine;

#[test]
fn a_task_has_its_own_slots_and_the_job_the_memory_of_all_its_tasks() {
    let lab = GridEngine.lab("slots");
    GridEngine.add_pool(&lab, json!({"limits": {"cpu": 4, "cpuPerJob": 4}}));
    let script =
        r#"echo "saw=$NSLOTS $(cut -d ' ' -f 2 "$PE_HOSTFILE") $OMP_NUM_THREADS $(ulimit -v)" >"$SWEEP_RESULT""#;
    let task = json!({"resources": {"cpu": 2, "memory": "100Mi"}, "expectedDuration": "1m"});
    let sweep = lab.sweep(2, script, json!({"task": task}));
    lab.succeeded(&sweep);
    assert_eq!(column(&lab.results(&sweep), "saw"), ["2 2 2 204800"; 2]);
}

#[test]
fn a_setup_that_ends_with_99_or_100_fails_like_any_other_and_leaves_no_job() {
    let lab = GridEngine.lab("statuses");
    GridEngine.add_pool(&lab, json!({"setup": "sh -c 'exit 99'"}));
    lab.sweep(1, NOTE, json!({}));
    lab.until_says(&GridEngine.pool(), "SetupFailed", "status 99");
    lab.patch(&GridEngine.pool(), json!({"setup": "sh -c 'exit 100'"}));
    lab.until_says(&GridEngine.pool(), "SetupFailed", "status 100");
    lab.delete(&format!("sweep/{}", lab.name));
    GridEngine.assert_nothing_is_left(&lab);
}

#[test]
fn a_job_in_error_and_one_that_no_queue_can_run_are_given_up_with_the_cause() {
    let lab = GridEngine.lab("eqw");
    GridEngine.add_pool(&lab, json!({"gridEngine": {"extraArgs": ["-i", "/no/such/input"]}}));
    let sweep = lab.sweep(1, NOTE, json!({"task": {"retries": 0, "resources": {"cpu": 2, "memory": "200Mi"}}}));
    lab.until_says(&GridEngine.pool(), "JobsFail", "/no/such/input");
    lab.patch(&GridEngine.pool(), json!({"gridEngine": {"extraArgs": null, "parallelEnvironment": "mpi4"}}));
    lab.until_says(&GridEngine.pool(), "SubmissionRefused", "no suitable queues");
    lab.patch(&GridEngine.pool(), json!({"gridEngine": {"parallelEnvironment": "smp", "memoryResource": "mem_free"}}));
    lab.succeeded(&sweep);
    lab.scratch.assert_each_ran_once(1);
    GridEngine.assert_nothing_is_left(&lab);
}

#[test]
fn a_warning_of_the_end_uses_no_retry_even_if_the_task_exits_with_0() {
    let lab = GridEngine.lab("warned");
    GridEngine.add_pool(&lab, json!({"gridEngine": {"extraArgs": ["-notify"]}}));
    let script = format!(r#"trap 'exit 0' TERM; {NOTE} if [ "$SWEEP_ATTEMPT" = 1 ]; then {{ {GATE} }} & wait; fi"#);
    let sweep = lab.sweep(1, &script, json!({"task": {"retries": 0}}));
    until("it runs", || !lab.scratch.runs().is_empty());
    GridEngine.kill_jobs(&lab);
    lab.succeeded(&sweep);
    assert_eq!(lab.results(&sweep)[0]["sweep_attempts"], 2);
}
