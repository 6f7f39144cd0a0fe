//! What a task is given and what it leaves: `upload`, `download`, and their limits.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Output;

use serde_json::json;

use crate::common::{Scratch, assert_says, entries, noise, text};
use crate::{run, sweepgrid};

#[track_caller]
fn says(scratch: &Scratch, args: &[&str], code: i32, words: &str) {
    let Output { status, stderr, .. } = sweepgrid(scratch, args).output().unwrap();
    assert_says(text(&stderr), words);
    assert_eq!(status.code(), Some(code));
}

#[test]
fn an_upload_sends_only_what_the_store_lacks() {
    let scratch = Scratch::new();
    let mut bytes = noise(9 << 20);
    let mut upload = |words| {
        fs::write(scratch.path("data"), &bytes).unwrap();
        says(&scratch, &["upload", "data", "data", "--store", ".sweepgrid/store"], 0, words);
        bytes[0] ^= 1;
    };
    upload("9.00 MiB of new data was sent");
    upload("4.00 MiB of new data was sent");
    let chunks = scratch.path(".sweepgrid/store/namespaces/default/uploads/data/chunks");
    assert_eq!(entries(&chunks).len(), 3);
    says(&scratch, &["upload", "--delete", "data", "--store", ".sweepgrid/store"], 0, "");
    assert!(!chunks.exists());
    let (output, _) = run(&scratch, 1, "true", json!({"task": {"files": [{"path": "in", "stored": "data"}]}}));
    assert_eq!(output.status.code(), Some(2));
    assert_says(text(&output.stderr), "spec.task.files[0].stored: there is no upload \"data\"");
}

#[test]
fn a_bad_upload_is_refused_by_its_cause() {
    let scratch = Scratch::new();
    fs::create_dir_all(scratch.path("empty")).unwrap();
    fs::create_dir_all(scratch.path("looped")).unwrap();
    std::os::unix::fs::symlink(".", scratch.path("looped/again")).unwrap();
    for (name, path, words) in [
        ("a/b", "runs", "cannot name an upload"),
        ("a", "absent", "No such file"),
        ("a", "empty", "holds no file"),
        ("a", "looped", "loop"),
        ("a", "/dev/null", "neither a file nor a folder"),
    ] {
        says(&scratch, &["upload", name, path, "--store", "store"], 2, words);
    }
    says(&scratch, &["upload", "a", "runs", "--store", "gs://bucket"], 2, "s3://BUCKET/PREFIX");
}

#[test]
fn a_download_is_filtered_by_parameter_and_fetches_nothing_twice() {
    let scratch = Scratch::new();
    let parameters = json!([{"name": "i", "values": [0.5, 2]}, {"name": "p", "values": ["a/b", "*", "c"]}]);
    let script = r#"printf %s "$p" >"run-${p#*/}"; chmod +x run-*; : >run-other"#;
    let (_, rows) =
        run(&scratch, 1, script, json!({"parameters": parameters, "task": {"outputs": ["run-$(p)"], "retries": 0}}));
    assert_eq!(rows.iter().filter(|row| row["sweep_state"] == "Failed").count(), 2);
    let download =
        |more: &[&str], code, words| says(&scratch, &[&["download", "-f", "sweep.yaml"], more].concat(), code, words);
    download(&["--where", "i=0.50", "--where", "p=*", "--where", "p=d"], 0, "test has the files of 1 task (");
    let folder = scratch.path("test/i=0.5/p=*");
    assert_eq!(entries(&folder), [folder.join("run-*")]);
    assert_eq!(folder.join("run-*").metadata().unwrap().permissions().mode() & 0o100, 0o100);
    download(&[], 0, "the files of 4 tasks");
    download(&[], 0, "; 0 B of new data was fetched");
    download(&["--where", "i<0.6", "--where", "i!=0.4", "--where", "p=*"], 0, "test has the files of 1 task (");
    download(&["--where", "q=1"], 2, "no column \"q\"; the columns are i, p");
    download(&["--where", "i=7"], 1, "none of them fits");
}

#[test]
fn an_output_that_is_missing_or_outside_fails_the_task_and_the_others_are_kept() {
    for (script, glob, words) in [
        ("true", "*.csv", "nothing in the task's directory matches the output \"*.csv\""),
        ("ln -s \"$SCRATCH/runs\" out", "out", "the output \"out\" leaves the task's directory by a link"),
        ("ln -s \"$SCRATCH\" out", "out/runs", "leaves the task's directory by a link"),
        ("true", "$(env.SCRATCH)/runs", "is outside of the task's directory"),
    ] {
        let scratch = Scratch::new();
        let (output, _) =
            run(&scratch, 1, &format!("echo kept >log; {script}"), json!({"task": {"outputs": [glob, "log"]}}));
        assert_says(text(&output.stderr), words);
        says(&scratch, &["download", "-f", "sweep.yaml", "--failed", "-d", "got"], 0, "the files of 1 task (");
        assert_eq!(entries(&scratch.path("got/i=1")), [scratch.path("got/i=1/log")]);
    }
}

#[test]
fn a_task_may_write_a_stored_file_and_the_next_gets_it_whole() {
    let scratch = Scratch::new();
    fs::write(scratch.path("data"), "whole").unwrap();
    says(&scratch, &["upload", "data", "data", "--store", ".sweepgrid/store"], 0, "");
    let script = r#"echo "seen=$(cat in)" >"$SWEEP_RESULT"; echo torn >in"#;
    let (_, rows) = run(&scratch, 8, script, json!({"task": {"files": [{"path": "in", "stored": "data"}]}}));
    assert!(rows.len() == 8 && rows.iter().all(|row| row["seen"] == "whole" && row["sweep_attempts"] == 1), "{rows:?}");
}

#[test]
fn a_working_directory_at_the_site_leaves_files_and_outputs_where_they_are() {
    let scratch = Scratch::new();
    let script = r#"[ -e runs ]; "$SWEEP_DIR/bin/say" >"$SWEEP_DIR/out""#;
    let files = json!([{"path": "bin/say", "content": "#!/bin/sh\necho said", "executable": true}]);
    let task = |dir| json!({"task": {"workingDir": dir, "files": files, "outputs": ["out"]}});
    assert!(run(&scratch, 1, script, task("$(env.SCRATCH)")).0.status.success());
    assert_says(
        text(&run(&scratch, 1, script, task("/no/$(i)")).0.stderr),
        "workingDir: there is no directory /no/1 here",
    );
}

#[test]
fn a_task_that_no_machine_has_room_for_says_so() {
    let (output, _) = run(&Scratch::new(), 1, "true", json!({"task": {"resources": {"memory": "100Ti"}}}));
    assert_says(text(&output.stderr), "104857600Mi of memory, and no machine that answers has that much");
}

#[test]
fn a_log_keeps_its_head_and_its_tail_within_its_cap() {
    let scratch = Scratch::new();
    run(&scratch, 1, "echo head; yes | head -c 10000000; echo tail", json!({}));
    let shard = &entries(&scratch.path(".sweepgrid/store/namespaces/default/sweeps/test/logs"))[0];
    let log = text(&fs::read(&entries(shard)[0]).unwrap());
    assert!(
        log.len() < 2 * 65_536 && ["head", "[9934474 bytes left out]", "tail"].iter().all(|part| log.contains(part))
    );
}
