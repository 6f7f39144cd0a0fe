//! What the runner gives a task, and what it makes of its end.

use serde_json::json;

use crate::common::{GATE, NOTE, Scratch, assert_says, stdout, text};
use crate::run;

#[test]
fn each_attempt_has_a_fresh_directory_and_knows_who_it_is() {
    let script = r#"[ "$(pwd)" = "$SWEEP_DIR" ]; [ -z "$(ls -A)" ]; touch litter; [ "$SWEEP_ATTEMPT" = 2 ]
        echo "{\"key\": \"$SWEEP_TASK\", \"pool\": \"$SWEEP_POOL\", \"i\": [$i]}" >"$SWEEP_RESULT""#;
    let row = &run(&Scratch::new(), 1, script, json!({})).1[0];
    assert_eq!(
        json!([row["key"], row["pool"], row["i"], row["result_i"]]),
        json!([row["sweep_task"], "here", "1", [1]])
    );
}

#[test]
fn a_script_is_run_by_its_first_line_and_never_substituted() {
    let script = "#!/usr/bin/awk -f\nBEGIN { print \"text=$(i) \" ENVIRON[\"i\"] > ENVIRON[\"SWEEP_RESULT\"] }";
    assert_eq!(run(&Scratch::new(), 1, script, json!({})).1[0]["text"], "$(i) 1");
}

#[test]
fn a_task_can_run_its_own_file_while_other_slots_start_theirs() {
    let files = json!([{"path": "tool", "executable": true, "content": "#!/bin/sh\n"}]);
    let task = json!({"script": null, "command": ["./tool"], "files": files, "retries": 0});
    let (output, rows) = run(&Scratch::new(), 3000, "", json!({"task": task}));
    stdout(output);
    assert_eq!(rows.iter().filter(|row| row["sweep_attempts"] == 1).count(), 3000);
}

#[test]
fn a_timeout_ends_the_whole_process_group_even_if_it_ignores_sigterm() {
    let scratch = Scratch::new();
    let script = format!("trap '' TERM; ({GATE}) & {GATE}");
    let (output, _) = run(&scratch, 1, &script, json!({"task": {"runTimeout": "1s", "retries": 0}}));
    assert_says(text(&output.stderr), "ran longer than spec.task.runTimeout");
    assert_eq!(scratch.living_tasks(), 0);
}

#[test]
fn what_a_task_leaves_running_ends_with_it() {
    let scratch = Scratch::new();
    stdout(run(&scratch, 2, &format!("({GATE}) & mkdir d; chmod 0 d; yes | head -c 9000000"), json!({})).0);
    assert_eq!(scratch.living_tasks(), 0);
}

#[test]
fn a_killed_runner_takes_its_tasks_with_it_and_they_use_no_retry() {
    let scratch = Scratch::new();
    let script = format!("{NOTE} [ $SWEEP_ATTEMPT = 3 ] || {{ sleep 0.2; kill -KILL $PPID; {GATE} }}");
    stdout(run(&scratch, 1, &script, json!({"task": {"retries": 0}})).0);
    assert_eq!((scratch.runs(), scratch.living_tasks()), ([(1, 3)].into(), 0));
}

#[test]
fn each_way_to_fail_is_told_apart() {
    let command = |command| json!({"task": {"script": null, "command": [command]}});
    for (script, patch, code, words) in [
        ("", command("no-such-program"), 127, "cannot run no-such-program"),
        ("", command("$(env.NOT_SET)"), 126, "NOT_SET is not set here"),
        ("kill -SEGV $$", json!({}), 139, "killed by signal 11"),
        (r#"echo 42 >"$SWEEP_RESULT""#, json!({}), 0, "SWEEP_RESULT has no name=value on line 1"),
    ] {
        let (output, rows) = run(&Scratch::new(), 1, script, patch);
        assert_says(text(&output.stderr), words);
        assert_eq!(json!([rows[0]["sweep_state"], rows[0]["sweep_exit_code"]]), json!(["Failed", code]));
    }
}

#[test]
fn a_process_that_leaves_its_group_outlives_neither_a_failed_attempt_nor_the_job() {
    let scratch = Scratch::new();
    let script = r#"if [ "$SWEEP_ATTEMPT" = 1 ]; then timeout 600 flock "$SCRATCH/lock" sleep 600; fi
        flock -n "$SCRATCH/lock" true; setsid sleep 600 >/dev/null 2>&1 & sleep 0.2"#;
    let (output, rows) = run(&scratch, 1, script, json!({"task": {"runTimeout": "3s"}}));
    assert!(output.status.success() && rows[0]["sweep_attempts"] == 2, "{rows:?}");
    assert_eq!(scratch.living_tasks(), 0);
}

#[test]
fn a_task_that_ends_between_a_schedulers_wakening_and_its_signal_has_not_succeeded() {
    let scratch = Scratch::new();
    let script = r#"if [ "$SWEEP_ATTEMPT" = 1 ]; then
        kill -CONT $PPID; sleep 0.5; setsid sh -c "sleep 0.5; kill -TERM $PPID" >/dev/null 2>&1 & sleep 0.2
    fi"#;
    let (output, rows) = run(&scratch, 1, script, json!({"task": {"retries": 0}}));
    assert!(output.status.success() && rows[0]["sweep_attempts"] == 2, "{rows:?}");
}

#[test]
fn a_task_that_dies_of_a_schedulers_signal_before_its_runner_hears_it_uses_no_retry() {
    for signal in ["HUP", "TERM", "USR1", "USR2", "XCPU"] {
        // The signal reaches the runner only once the task is dead.
        let script = format!(
            r#"if [ "$SWEEP_ATTEMPT" = 1 ]; then
                ulimit -c 0; mkfifo "$SCRATCH/alive"
                setsid env -i sh -c "cd /; cat '$SCRATCH/alive'; kill -{signal} $PPID" >/dev/null 2>&1 &
                exec 9>"$SCRATCH/alive"; kill -{signal} $$
            fi"#
        );
        let (output, rows) = run(&Scratch::new(), 1, &script, json!({"task": {"retries": 0}}));
        assert!(output.status.success() && rows[0]["sweep_attempts"] == 2, "{signal}: {rows:?}");
    }
}
