//! Nothing that a task made is lost: its files, its logs and its checkpoints. No Secret is kept with them.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_says, entries, object, stdout, text};
use crate::flows::{cells, flow, step};
use crate::workflows::{exits, plain, prints, write};
use crate::{run, run_command, sweepgrid};

/// The names below a folder, each folder with a slash.
fn listing(dir: &Path) -> String {
    let name = |entry: walkdir::DirEntry| {
        format!(
            "{}{}",
            entry.path().strip_prefix(dir).unwrap().display(),
            if entry.file_type().is_dir() { "/" } else { "" }
        )
    };
    walkdir::WalkDir::new(dir)
        .min_depth(1)
        .sort_by_file_name()
        .into_iter()
        .flatten()
        .map(name)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Returns what it says.
fn download(scratch: &Scratch) -> String {
    let output = sweepgrid(scratch, &["download", "-f", "sweep.yaml"]).output().unwrap();
    assert!(output.status.success(), "{}", text(&output.stderr));
    text(&output.stderr)
}

fn write_with_pool(scratch: &Scratch, spec: Value, pool: Value) {
    crate::believable::write(scratch, &spec, &[("here", pool)]);
}

#[test]
fn with_no_outputs_named_the_files_that_a_task_made_or_changed_are_kept_and_are_no_input() {
    let scratch = Scratch::new();
    let files = json!([{"path": "same", "content": "1"}, {"path": "edited", "content": "1"}]);
    let script = "printf 2 >edited; mkdir -p d/empty; echo x >d/.made; ln -s d/.made inside; ln -s /etc/passwd outside";
    let steps = [
        step("a", &[], script, json!({"files": files})),
        step("b", &["a"], "echo x >made; say $(find inputs/a | wc -l)", json!({"outputs": []})),
    ];
    write(&scratch, &flow(&scratch, 1, &steps, json!({})), &[]);
    let rows = exits(&scratch, 0).0;
    assert_eq!(cells(&rows, "b", "said"), "1");
    assert_eq!(rows[0]["sweep_left_out"], "outside, since a link that leads outside, or nowhere, is not followed");
    assert_says(download(&scratch), "a/i=1: left out: outside, since");
    assert_eq!(listing(&scratch.path("test/a/i=1")), "d/ d/.made d/empty/ edited inside");
    assert!(!scratch.path("test/b").exists());
}

#[test]
fn past_its_limit_a_task_keeps_its_smaller_files_and_says_what_is_left_out() {
    let scratch = Scratch::new();
    let (output, rows) = run(&scratch, 1, "truncate -s 3G huge; echo x >small", json!({}));
    assert_says(&rows[0]["sweep_left_out"], "huge, since a task keeps 2 GiB");
    assert_says(text(&output.stderr), "output of 1 task were not kept");
    assert_says(download(&scratch), "left out: huge");
    assert_eq!(listing(&scratch.path("test/i=1")), "small");
}

#[test]
fn a_sweep_keeps_no_more_than_its_total_of_files_and_of_logs_over_all_its_jobs_and_runs() {
    let scratch = Scratch::new();
    let (script, patch) =
        ("head -c 300K /dev/zero | tee made", json!({"maxKept": "1Mi", "placement": {"tasksPerJob": 1}}));
    for count in [6, 8] {
        let (output, rows) = run(&scratch, count, script, patch.clone());
        assert!(output.status.success());
        let lacking = |what: &str| rows.iter().filter(|row| row["sweep_left_out"].to_string().contains(what)).count();
        assert_eq!(
            [lacking("made") + lacking("all of its files"), lacking("middle of stdout")],
            [count as usize - 3; 2]
        );
        assert_says(text(&output.stderr), "the Sweep has reached spec.maxKept");
    }
    let stored = walkdir::WalkDir::new(scratch.path(".sweepgrid/store/namespaces/default/sweeps/test/outputs"));
    assert_eq!(stored.into_iter().flatten().filter(|entry| entry.file_type().is_file()).count(), 6);
}

#[test]
fn a_long_log_is_kept_whole_for_a_success_and_for_a_failure() {
    let scratch = Scratch::new();
    run(&scratch, 2, "seq 1000000; seq 20000 >&2; [ $i = 1 ]", json!({"task": {"retries": 0}}));
    for (stream, lines) in [("stdout", 1_000_000), ("stderr", 20_000)] {
        let expected: String = (1..=lines).map(|line| format!("{line}\n")).collect();
        for i in 1..=2 {
            assert!(prints(&scratch, &format!("logs -f sweep.yaml --where i={i} --stream {stream}")) == expected);
        }
    }
}

#[test]
fn a_folder_arrives_with_its_empty_folders_and_its_modes_or_its_attempt_fails() {
    let scratch = Scratch::new();
    let make =
        "mkdir -p out/empty out/shut; echo 1 >out/shut/in; echo 2 >out/key; chmod 400 out/key; chmod 644 out/shut";
    let steps = [
        step("a", &[], &format!("{make}; [ $i = 1 ] || mkfifo out/pipe"), json!({"outputs": ["out"]})),
        plain("b", &["a"], "cd inputs/a/out; [ -d empty ]; echo 3 >>key; say $(cat shut/in key)"),
    ];
    write(&scratch, &flow(&scratch, 2, &steps, json!({})), &[]);
    let (rows, told) = exits(&scratch, 1);
    assert_eq!(cells(&rows, "b", "said"), "1 2 3,null");
    assert_says(told, r#"the output "out/pipe" is a broken link, a pipe or a socket"#);
    download(&scratch);
    assert_eq!(listing(&scratch.path("test/a/i=1")), "out/ out/empty/ out/key out/shut/ out/shut/in");
    assert_eq!(scratch.path("test/a/i=1/out/key").metadata().unwrap().mode() & 0o777, 0o400);
}

#[test]
fn outputs_are_read_when_their_writers_have_ended() {
    let scratch = Scratch::new();
    let script = r#"#!/bin/bash
        case $i in
          1) seq 1000 > >(sleep 1; cat >out) ;;
          2) (sleep 6; seq 1000) >out & ;;
          3) exec 3>out; setsid sh -c 'sleep 2; seq 1000' >&3 2>&- & ;;
          4) seq 1000 >out; sleep 600 & ;;
          5) seq 1000 >out; sleep 600 >daemon.log & ;;
          6) seq 1000 >out; (sleep 2; echo late=1) >"$SWEEP_RESULT" & ;;
          7) sleep 600 >out & ;;
          8) : >out; sh -c 'for n in 1 2 3 4; do sleep 2; seq 250 >>out; done' & ;;
          9) while :; do echo >>out; sleep 1; done & ;;
          10) seq 1000 >out; (sleep 600; echo >>out) & ;;
        esac"#;
    let (output, rows) = run(&scratch, 10, script, json!({"task": {"outputs": ["out"], "retries": 0}}));
    assert_says(text(&output.stderr), r#"was still writing the output "out" after 30 s, and was killed"#);
    assert_eq!((&rows[5]["late"], &rows[6]["sweep_state"], scratch.living_tasks()), (&json!(1), &json!("Failed"), 0));
    download(&scratch);
    assert_eq!((&rows[8]["sweep_state"], &rows[3]["sweep_left_out"]), (&json!("Failed"), &Value::Null));
    assert_says(&rows[9]["sweep_left_out"], "the script left it at work");
    for i in (1..=6).chain([8]) {
        assert_eq!(fs::read_to_string(scratch.path(&format!("test/i={i}/out"))).unwrap().lines().count(), 1000, "{i}");
    }
}

#[test]
fn an_attempt_that_we_signalled_is_no_success_though_it_exits_with_0() {
    let scratch = Scratch::new();
    let script = r#"trap 'echo done=1 >"$SWEEP_RESULT"; exit 0' TERM; sleep 600 & wait"#;
    let cases = [
        (json!({"task": {"runTimeout": "2s", "retries": 0}}), json!({}), "ran longer than spec.task.runTimeout"),
        (json!({}), json!({"limits": {"walltime": "3s"}}), "needs more than a walltime of 3s"),
    ];
    for (patch, pool, words) in cases {
        write_with_pool(&scratch, scratch.spec(1, script, patch), pool);
        let (rows, told) = exits(&scratch, 1);
        assert_says(told, words);
        assert_eq!((&rows[0]["sweep_state"], &rows[0]["done"]), (&json!("Failed"), &Value::Null));
    }
}

#[test]
fn a_download_leaves_exactly_the_current_files_and_those_of_the_user() {
    let scratch = Scratch::new();
    run(&scratch, 2, "mkdir d; echo 1 >d/old; echo 1 >both", json!({}));
    download(&scratch);
    fs::write(scratch.path("test/i=1/notes"), "mine").unwrap();
    run(&scratch, 2, "[ $i = 2 ] || { echo 2 >d; echo 2 >both; }", json!({}));
    download(&scratch);
    assert_eq!([listing(&scratch.path("test/i=1")), listing(&scratch.path("test/i=2"))], ["both d notes", ""]);
    assert_eq!(fs::read_to_string(scratch.path("test/i=1/both")).unwrap(), "2\n");

    let parameters = json!([{"name": "i", "values": [1]}, {"name": "j", "values": [1]}]);
    run(&scratch, 1, "echo 3 >new", json!({"parameters": parameters}));
    download(&scratch);
    assert_eq!(listing(&scratch.path("test/i=1")), "j=1/ j=1/new notes");
}

/// Adds its attempt to its checkpoint, and fails until it finds two there.
const COUNTING: &str = r#"cd "$SWEEP_CHECKPOINT_DIR"; echo $SWEEP_ATTEMPT >>seen; [ $(wc -l <seen) -ge 2 ]
    echo "seen=$(paste -sd+ seen)" >"$SWEEP_RESULT""#;

#[test]
fn a_checkpoint_lasts_from_one_run_to_the_next_under_the_same_setup_and_goes_with_success() {
    let scratch = Scratch::new();
    let spec = flow(&scratch, 1, &[plain("a", &[], COUNTING)], json!({}));
    for (setup, code) in [("true", 1), ("true; true", 1), ("true; true", 0)] {
        write_with_pool(&scratch, spec.clone(), json!({"setup": setup}));
        let rows = exits(&scratch, code).0;
        assert_eq!(cells(&rows, "a", "seen"), if code == 0 { "2+3" } else { "null" });
    }
    assert_eq!(entries(&scratch.path(".sweepgrid")), [scratch.path(".sweepgrid/store")]);
}

#[test]
fn a_task_goes_back_to_the_pool_that_holds_its_checkpoint() {
    let scratch = Scratch::new();
    let other = object("BackendPool", "other", json!({"local": {}, "limits": {"cpu": 6}}));
    write(&scratch, &scratch.spec(2, COUNTING, json!({"task": {"retries": 1}})), &[other]);
    assert!(exits(&scratch, 0).0.iter().all(|row| row["seen"] == "1+2"));
}

#[test]
fn a_checkpoint_outlasts_a_result_that_is_refused() {
    let script = r#"cd "$SWEEP_CHECKPOINT_DIR"; if [ -e done ]; then echo found=1; else touch done; echo no; fi >"$SWEEP_RESULT""#;
    assert_eq!(run(&Scratch::new(), 1, script, json!({})).1[0]["found"], 1);
}

#[test]
fn a_task_that_gets_further_goes_on_through_walltimes_up_to_a_limit_that_can_be_raised() {
    let scratch = Scratch::new();
    let script = r#"cd "$SWEEP_CHECKPOINT_DIR"; if [ $i = 1 ]; then echo >>steps; else echo >steps; fi
        [ $(wc -l <steps) -ge 6 ] || sleep 600"#;
    let pool = json!({"limits": {"walltime": "3s"}});
    write_with_pool(&scratch, scratch.spec(2, script, json!({"task": {"maxResumes": 3, "retries": 0}})), pool.clone());
    let told = exits(&scratch, 1).1;
    assert_says(&told, "has gone on from its checkpoint 3 times, and is not done; raise spec.task.maxResumes");
    assert_says(&told, "needs more than a walltime of 3s");
    write_with_pool(&scratch, scratch.spec(1, script, json!({"task": {"retries": 0}})), pool);
    assert_eq!(exits(&scratch, 0).0[0]["sweep_state"], "Succeeded");
}

#[test]
fn a_secret_is_masked_in_logs_and_messages_fails_a_result_and_is_left_in_a_named_output() {
    const VALUE: &str = "it's-made-up-123";
    let scratch = Scratch::new();
    let labels = json!({"sweepgrid.dev/task-env": "true"});
    let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "keys", "labels": labels}, "stringData": {"k": VALUE}});
    let env = json!([{"name": "TOKEN", "valueFrom": {"secretKeyRef": {"name": "keys", "key": "k"}}}]);
    let script = r#"#!/bin/bash
        case $i in
          1) set -x; test "$TOKEN" = other ;;
          2) printf %s "${TOKEN::7}"; sleep 0.3; echo "${TOKEN:7}"; yes "$TOKEN" | head -100000 ;;
          3) echo "token=$TOKEN" >"$SWEEP_RESULT" ;;
          4) echo "$TOKEN" >leak; echo x >"$TOKEN"; echo x >fine ;;
        esac"#;
    write(
        &scratch,
        &scratch.spec(4, script, json!({"task": {"env": env, "retries": 0}})),
        std::slice::from_ref(&secret),
    );
    let (rows, told) = exits(&scratch, 1);
    assert_says(&told, "test '***' = other");
    assert_says(&told, r#"SWEEP_RESULT holds a value of the Secret "keys""#);
    assert!(prints(&scratch, "logs -f sweep.yaml --where i=2") == "***\n".repeat(100_001));
    assert_eq!(rows[3]["sweep_left_out"], "***, leak, since a Secret's value is never stored");
    download(&scratch);
    assert_eq!(listing(&scratch.path("test/i=4")), "fine");
    let search = std::process::Command::new("grep")
        .args(["-rla", "made-up", ".sweepgrid"])
        .current_dir(scratch.path(""))
        .output();
    assert_eq!((text(&search.unwrap().stdout), told.contains("made-up")), (String::new(), false));

    write(
        &scratch,
        &scratch.spec(1, r#"echo "$TOKEN" >out"#, json!({"task": {"env": env, "outputs": ["out"]}})),
        &[secret],
    );
    stdout(run_command(&scratch).output().unwrap());
    download(&scratch);
    assert_eq!(fs::read_to_string(scratch.path("test/i=1/out")).unwrap(), format!("{VALUE}\n"));
}

#[test]
fn what_an_attempt_has_printed_outlasts_a_job_that_is_killed_without_warning() {
    let scratch = Scratch::new();
    let script = r#"[ $SWEEP_ATTEMPT = 1 ] || exit 0; echo last words
        until [ -n "$(find "$HOME" -name '*.live')" ]; do sleep 0.2; done; kill -KILL $PPID; sleep 600"#;
    run(&scratch, 1, script, json!({}));
    assert_eq!(prints(&scratch, "logs -f sweep.yaml --attempt 1"), "last words\n");
}

#[test]
fn failed_attempts_of_all_runs_take_half_of_the_total_at_most_and_leave_room_for_the_success() {
    let scratch = Scratch::new();
    let script = r#"head -c 1000000 /dev/zero >made; [ "$SWEEP_ATTEMPT" = 5 ]"#;
    write(&scratch, &scratch.spec(1, script, json!({"maxKept": "3Mi"})), &[]);
    for code in [1, 1, 0] {
        exits(&scratch, code);
    }
    download(&scratch);
    assert_eq!(scratch.path("test/i=1/made").metadata().unwrap().len(), 1_000_000);
    let outputs = scratch.path(".sweepgrid/store/namespaces/default/sweeps/test/outputs");
    assert_eq!(entries(&outputs).iter().flat_map(|shard| entries(shard)).count(), 2);
}

#[test]
fn a_download_removes_the_files_of_a_success_that_no_longer_counts() {
    let scratch = Scratch::new();
    let spec = scratch.spec(2, "echo $V >out; [ $i$V != 22 ]", json!({}));
    for (version, code) in [(1, 0), (2, 1)] {
        write_with_pool(&scratch, spec.clone(), json!({"setup": format!("export V={version}")}));
        exits(&scratch, code);
        download(&scratch);
    }
    let read = |task| fs::read_to_string(scratch.path(&format!("test/i={task}/out"))).ok();
    assert_eq!([1, 2].map(read), [Some("2\n".into()), None]);
}
