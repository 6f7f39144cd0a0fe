//! A success is reused only while its causes stand, and a store is told from its ruins and its copies.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::common::{GATE, NOTE, Scratch, assert_says, entries, merged, object, stdout, text, until};
use crate::flows::{cells, flow, newly_begun, step};
use crate::workflows::{exits, plain, prints};
use crate::{run_command, sweepgrid, write_sweep};

const STORE: &str = ".sweepgrid/store";

pub fn write(scratch: &Scratch, spec: &Value, pools: &[(&str, Value)]) {
    let pool = |(name, patch): &(&str, Value)| {
        object("BackendPool", name, merged(json!({"local": {}, "limits": {"cpu": 2}}), patch.clone()))
    };
    let objects = [object("Sweep", "test", spec.clone())].into_iter().chain(pools.iter().map(pool));
    fs::write(scratch.path("sweep.yaml"), objects.map(|object| format!("---\n{object}\n")).collect::<String>())
        .unwrap();
}

fn solver(version: &str) -> Value {
    json!({"setup": format!("export SOLVER={version}")})
}

/// Step a runs on the pool `left` and b on `right`, and c takes what a has made.
fn two_pools(scratch: &Scratch, patch: Value) -> Value {
    let steps = [
        step("a", &[], "echo $SOLVER; echo $SOLVER >out; say $SOLVER", json!({"pools": ["left"], "outputs": ["out"]})),
        step("b", &[], "say $SOLVER", json!({"pools": ["right"]})),
        step("c", &["a"], "say $(cat inputs/a/out)", json!({"pools": ["right"]})),
    ];
    flow(scratch, 2, &steps, patch)
}

fn said(rows: &[Value]) -> [String; 3] {
    ["a", "b", "c"].map(|step| cells(rows, step, "said"))
}

fn files_below(dir: &Path) -> Vec<PathBuf> {
    let all = walkdir::WalkDir::new(dir).sort_by_file_name().into_iter().flatten();
    all.filter(|entry| entry.file_type().is_file()).map(walkdir::DirEntry::into_path).collect()
}

fn of_step(scratch: &Scratch, step: &str, folder: &str) -> PathBuf {
    scratch.path(&format!("{STORE}/namespaces/default/sweeps/test_{step}/{folder}"))
}

#[test]
fn an_edit_of_a_setup_repeats_its_pools_tasks_and_what_was_made_of_them_and_a_revert_costs_nothing() {
    let scratch = Scratch::new();
    let spec = two_pools(&scratch, json!({}));
    write(&scratch, &spec, &[("left", solver("v1")), ("right", solver("r"))]);
    exits(&scratch, 0);
    newly_begun(&scratch);

    write(&scratch, &spec, &[("left", solver("v2")), ("right", solver("r"))]);
    let why = "since the setup of pool left has changed (2), and they were made from a result";
    assert_says(
        prints(&scratch, &format!("plan -f sweep.yaml --store {STORE}")),
        &format!("4 tasks would run again, {why}"),
    );
    assert_eq!(prints(&scratch, "results -f sweep.yaml").matches("Pending").count(), 4);
    let (rows, told) = exits(&scratch, 0);
    assert_says(&told, &format!("4 tasks will run again, {why}"));
    assert_says(&told, "reuse: AnySetup");
    assert_eq!(
        (said(&rows), newly_begun(&scratch)),
        (["v2,v2", "r,r", "v2,v2"].map(String::from), "a1 a2 c1 c2".into())
    );

    write(&scratch, &spec, &[("left", solver("v1")), ("right", solver("r"))]);
    assert_eq!(
        (said(&exits(&scratch, 0).0), newly_begun(&scratch)),
        (["v1,v1", "r,r", "v1,v1"].map(String::from), "".into())
    );
    assert_eq!(prints(&scratch, "logs -f sweep.yaml --step a --where i=1"), "v1\n");
    prints(&scratch, "download -f sweep.yaml --step a");
    assert_eq!(fs::read_to_string(scratch.path("test/a/i=1/out")).unwrap(), "v1\n");
}

#[test]
fn a_variable_voids_a_success_and_limits_a_deleted_pool_and_any_setup_void_none() {
    let scratch = Scratch::new();
    let spec = |patch| flow(&scratch, 2, &[plain("a", &[], "say $SOLVER")], patch);
    let env = |version: &str| json!({"env": [{"name": "SOLVER", "value": version}]});
    for (patch, pool, shown, begun) in [
        (json!({}), ("here", env("v1")), "v1,v1", "a1 a2"),
        (json!({}), ("here", merged(env("v1"), json!({"limits": {"cpu": 1}}))), "v1,v1", ""),
        (json!({}), ("here", env("v2")), "v2,v2", "a1 a2"),
        (json!({}), ("there", env("v3")), "v2,v2", ""),
        (json!({"reuse": "AnySetup"}), ("here", env("v4")), "v2,v2", ""),
        (json!({"reuse": "SameSetup"}), ("here", env("v4")), "v4,v4", "a1 a2"),
        (json!({}), ("here", env("v1")), "v1,v1", ""),
        (json!({"reuse": "AnySetup"}), ("here", env("v1")), "v1,v1", ""),
        (json!({"reuse": "AnySetup"}), ("here", env("v2")), "v1,v1", ""),
    ] {
        write(&scratch, &spec(patch), &[pool]);
        assert_eq!((&*cells(&exits(&scratch, 0).0, "a", "said"), &*newly_begun(&scratch)), (shown, begun));
    }
}

/// Each task of a makes a number of its own, b takes it, and z gathers them all.
fn write_chain(scratch: &Scratch) {
    let steps = [
        step("a", &[], "echo $i-$$ >out; say $(cat out)", json!({"outputs": ["out"]})),
        plain("b", &["a"], "say $(cat inputs/a/out)"),
        step("z", &["a"], "say $(cat inputs/a/*/out | sort | paste -sd,)", json!({"over": []})),
    ];
    write(scratch, &flow(scratch, 3, &steps, json!({})), &[("here", json!({}))]);
}

#[track_caller]
fn assert_chain_agrees(rows: &[Value]) {
    assert_eq!(
        [cells(rows, "b", "said"), cells(rows, "z", "said")],
        [cells(rows, "a", "said"), cells(rows, "a", "said")]
    );
}

#[test]
fn what_was_made_from_a_result_that_is_gone_runs_again() {
    let scratch = Scratch::new();
    write_chain(&scratch);
    exits(&scratch, 0);
    newly_begun(&scratch);
    fs::remove_dir_all(of_step(&scratch, "a", "outcomes")).unwrap();
    assert_chain_agrees(&exits(&scratch, 0).0);
    assert_eq!(newly_begun(&scratch), "a1 a2 a3 b1 b2 b3 z");
}

fn flip_last_byte(path: &Path) {
    let mut bytes = fs::read(path).unwrap();
    *bytes.last_mut().unwrap() ^= 1;
    fs::write(path, bytes).unwrap();
}

#[test]
fn an_output_that_is_missing_cut_or_changed_is_made_again_with_what_took_it() {
    let harms: [fn(&Path); 3] =
        [|path| fs::remove_file(path).unwrap(), |path| fs::write(path, "sweepgrid").unwrap(), flip_last_byte];
    for harm in harms {
        let scratch = Scratch::new();
        write_chain(&scratch);
        exits(&scratch, 0);
        newly_begun(&scratch);
        harm(&files_below(&of_step(&scratch, "a", "outputs"))[0]);
        let (rows, told) = exits(&scratch, 0);
        assert_says(told, "their outputs are missing or damaged in the store (1)");
        assert_chain_agrees(&rows);
        let again = newly_begun(&scratch);
        assert_eq!(again, format!("a{0} b{0} z", &again[1..2]));
        prints(&scratch, "download -f sweep.yaml");
    }
}

#[test]
fn damage_that_only_reading_shows_is_repaired_after_a_download_or_when_a_step_needs_it() {
    for download in [true, false] {
        let scratch = Scratch::new();
        let first = step("a", &[], "head -c 65M /dev/zero >out", json!({"outputs": ["out"]}));
        write(&scratch, &flow(&scratch, 1, std::slice::from_ref(&first), json!({})), &[]);
        exits(&scratch, 0);
        flip_last_byte(&files_below(&of_step(&scratch, "a", "outputs"))[3]);
        if download {
            let output = sweepgrid(&scratch, &["download", "-f", "sweep.yaml"]).output().unwrap();
            assert_says(text(&output.stderr), "is missing or damaged. If its task succeeded, that is run again");
            assert_says(prints(&scratch, "results -f sweep.yaml"), "Pending");
        }
        let steps = [first, plain("b", &["a"], "say $(wc -c <inputs/a/out)")];
        write(&scratch, &flow(&scratch, 1, &steps, json!({})), &[]);
        assert_eq!(cells(&exits(&scratch, 0).0, "b", "said"), (65 << 20).to_string());
        assert_eq!(newly_begun(&scratch), "a1 a1 b1");
    }
}

#[test]
fn an_output_that_is_restored_before_the_next_run_counts_again() {
    let scratch = Scratch::new();
    write_chain(&scratch);
    exits(&scratch, 0);
    newly_begun(&scratch);
    let output = &files_below(&of_step(&scratch, "a", "outputs"))[0];
    flip_last_byte(output);
    assert!(!sweepgrid(&scratch, &["download", "-f", "sweep.yaml"]).status().unwrap().success());
    flip_last_byte(output);
    exits(&scratch, 0);
    assert_eq!(newly_begun(&scratch), "");
}

#[test]
fn a_damaged_journal_is_named_and_loses_no_task() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 4, &format!("{NOTE} {GATE}"), json!({"placement": {"tasksPerJob": 4}}));
    let mut first = run_command(&scratch).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("a task runs", || !scratch.runs().is_empty());
    first.kill().and_then(|()| first.wait()).unwrap();
    scratch.touch("gate");
    let is_journal = |path: &PathBuf| path.extension().is_some_and(|extension| extension == "journal");
    let journal = files_below(&scratch.path(".sweepgrid")).into_iter().find(is_journal).unwrap();
    until("the job has ended", || fs::read_to_string(&journal).unwrap().contains("finish"));
    let mut bytes = fs::read(&journal).unwrap();
    let at = text(&bytes).rfind("\nend").unwrap() + 2;
    bytes[at..at + 8].fill(0);
    fs::write(&journal, bytes).unwrap();

    let (rows, told) = exits(&scratch, 0);
    assert_says(told, "the journal of 1 job was damaged");
    assert_eq!((rows.len(), scratch.runs().values().sum::<u32>()), (4, 5));
}

#[test]
fn a_store_that_is_removed_under_a_run_in_whole_or_in_part_ends_it_with_an_error() {
    for (part, words) in [
        ("", "was removed or replaced"),
        ("namespaces/default/sweeps/test/outcomes", "a part of it was removed"),
        ("namespaces/default/sweeps/test/outputs", "a part of it was removed"),
    ] {
        let scratch = Scratch::new();
        write_sweep(&scratch, 4, &format!("{NOTE} echo >made; [ $i = 1 ] || {{ {GATE} }}"), json!({}));
        let run = run_command(&scratch).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        until("a result is stored", || {
            let results = sweepgrid(&scratch, &["results", "-f", "sweep.yaml"]).output().unwrap();
            text(&results.stdout).contains("Succeeded")
        });
        fs::rename(scratch.path(STORE).join(part), scratch.path("removed")).unwrap();
        scratch.touch("gate");
        let output = run.wait_with_output().unwrap();
        assert_says(text(&output.stderr), words);
        assert_eq!((output.status.code(), text(&output.stdout).contains("Succeeded")), (Some(1), false));
        assert_eq!(scratch.living_tasks(), 0);
    }
}

#[test]
fn a_copy_of_a_project_leaves_the_jobs_of_the_original_alone() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 2, &format!("{NOTE} {GATE}"), json!({}));
    let start = |folder: &str| {
        let mut run = sweepgrid(&scratch, &["run", "-f", "sweep.yaml", "--store", folder, "-o", "csv"]);
        run.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
    };
    let original = start("original");
    until("the original runs", || scratch.runs().len() == 2);
    // A file that is being replaced may vanish under it.
    until("it is copied", || {
        Command::new("cp").args(["-rT", "original", "copy"]).current_dir(scratch.path("")).status().unwrap().success()
    });
    let copy = start("copy");
    until("the copy runs too", || scratch.runs().values().sum::<u32>() == 4);
    assert_eq!(entries(&scratch.path(".sweepgrid")).len(), 2);
    scratch.touch("gate");
    for run in [original, copy] {
        assert_eq!(stdout(run.wait_with_output().unwrap()).matches("Succeeded,here,1,").count(), 2);
    }
}

#[test]
fn a_store_that_is_moved_takes_up_its_jobs() {
    let scratch = Scratch::new();
    write_sweep(&scratch, 2, &format!("{NOTE} {GATE}"), json!({}));
    let run = |folder: &str| sweepgrid(&scratch, &["run", "-f", "sweep.yaml", "--store", folder]);
    let mut first = run("before").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    until("both run", || scratch.runs().len() == 2);
    first.kill().and_then(|()| first.wait()).unwrap();
    // As a move to another filesystem does it.
    assert!(
        Command::new("cp").args(["-r", "before", "after"]).current_dir(scratch.path("")).status().unwrap().success()
    );
    fs::remove_dir_all(scratch.path("before")).unwrap();
    scratch.touch("gate");
    stdout(run("after").output().unwrap());
    scratch.assert_each_ran_once(2);
}

#[test]
fn a_run_moves_cleanly_to_an_upload_that_replaces_its_own() {
    let scratch = Scratch::new();
    let upload = |version: &str| {
        fs::create_dir_all(scratch.path("data")).unwrap();
        (1..=12).for_each(|i| fs::write(scratch.path(&format!("data/{i}")), format!("{version}{i}")).unwrap());
        prints(&scratch, &format!("upload data data --store {STORE}"));
    };
    upload("old");
    let script = format!(r#"{NOTE} {GATE} echo "seen=$(cat in)" >"$SWEEP_RESULT""#);
    let task = json!({"files": [{"path": "in", "stored": "data/$(i)"}]});
    write_sweep(&scratch, 12, &script, json!({"task": task, "placement": {"tasksPerJob": 1}}));
    let run = run_command(&scratch).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    until("a task runs", || !scratch.runs().is_empty());
    upload("new");
    scratch.touch("gate");
    let rows: Vec<Value> = serde_json::from_str(&stdout(run.wait_with_output().unwrap())).unwrap();
    assert!(rows.len() == 12 && (1..).zip(&rows).all(|(i, row)| row["seen"] == format!("new{i}")), "{rows:?}");
}
