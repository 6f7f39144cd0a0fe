//! A store that is full, damaged, or from a later release.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use serde_json::json;

use crate::common::{GATE, NOTE, assert_says, entries, text, until};
use crate::lab::{Lab, column};
use crate::system::System::Local;

const SQUARE: &str = r#"echo "square=$((i * i))" >"$SWEEP_RESULT""#;

#[track_caller]
fn assert_whole(lab: &Lab, sweep: &str, count: u32) {
    lab.succeeded(sweep);
    assert_eq!(column(&lab.results(sweep), "square"), (1..=count).map(|i| i * i).collect::<Vec<_>>());
    lab.scratch.assert_each_ran_once(count);
}

/// The first two tasks have their outcomes stored, and the others wait in jobs or for them.
fn half_way(lab: &Lab) -> String {
    lab.local_pool("local", json!({}));
    let sweep = lab.sweep(8, &format!("{NOTE} [ $i -le 2 ] || {GATE} {SQUARE}"), json!({"maxParallel": 2}));
    lab.status_when(&sweep, "is half way", |status| {
        status["tasks"]["succeeded"] == 2 && status["tasks"]["running"] == 2
    });
    sweep
}

fn newest(lab: &Lab, folder: &str) -> PathBuf {
    let folder = PathBuf::from(&lab.store).join("namespaces").join(&lab.name).join(folder.replace('*', &lab.name));
    if folder.is_dir() {
        entries(&folder).into_iter().max_by_key(|path| path.metadata().unwrap().modified().unwrap()).unwrap()
    } else {
        folder
    }
}

#[test]
fn a_full_store_is_named_and_loses_nothing() {
    let mut lab = Local.lab("full-store");
    lab.kill_operator();
    lab.prelude = Some(format!("mkdir -p {0}; mount -t tmpfs -o size=2m tmpfs {0}", lab.store));
    lab.start_operator();
    let sweep = half_way(&lab);
    let ballast = lab.operator_process().join("root").join(&lab.store[1..]).join("ballast");
    let mut file = fs::File::create(&ballast).unwrap();
    while file.write_all(&[1; 4096]).is_ok() {}
    lab.scratch.touch("gate");
    lab.until_says(&sweep, "StoreFailed", "No space left on device");
    file.set_len(0).unwrap();
    assert_whole(&lab, &sweep, 8);
}

fn holds_up_only_its_own_sweep(kind: &str, folder: &str) {
    let mut lab = Local.lab(&format!("damaged-{kind}"));
    let sweep = half_way(&lab);
    lab.kill_operator();
    let object = newest(&lab, folder);
    let backup = fs::read(&object).unwrap();
    fs::write(&object, &backup[..backup.len() - 1]).unwrap();
    lab.start_operator();
    lab.scratch.touch("gate");
    lab.until_says(&sweep, "StoreFailed", object.file_name().unwrap().to_str().unwrap());
    if kind != "intent" {
        assert_says(text(&lab.command(&["results", &lab.name]).output().unwrap().stderr), "is damaged");
    }
    // It needs all of the pool.
    lab.succeeded(&lab.named_sweep("other", 2, "true", json!({"task": {"resources": {"cpu": 4}}})));
    fs::write(&object, backup).unwrap();
    assert_whole(&lab, &sweep, 8);
}

#[test]
fn a_damaged_segment_holds_up_only_its_own_sweep() {
    holds_up_only_its_own_sweep("segment", "sweeps/*/outcomes");
}

#[test]
fn a_damaged_intent_holds_up_only_its_own_sweep() {
    holds_up_only_its_own_sweep("intent", "intents/*");
}

#[test]
fn a_damaged_definition_holds_up_only_its_own_sweep() {
    holds_up_only_its_own_sweep("definition", "sweeps/*/definition");
}

#[test]
fn an_intent_of_a_later_release_stops_its_namespace_and_is_left_untouched() {
    let mut lab = Local.lab("later");
    let sweep = half_way(&lab);
    let ended = lab.succeeded(&lab.named_sweep("ended", 1, "true", json!({})));
    lab.kill_operator();
    let intent = newest(&lab, "intents/*");
    let backup = fs::read_to_string(&intent).unwrap();
    let later = backup.replacen("sweepgrid 2", "sweepgrid 3", 1);
    fs::write(&intent, &later).unwrap();
    lab.start_operator();
    lab.until_says(&sweep, "StoreFailed", "has format 3, from a later release");
    assert_eq!((&lab.get(&sweep)["status"]["progress"], fs::read_to_string(&intent).unwrap()), (&json!("2/8"), later));
    lab.scratch.touch("gate");
    until("its jobs have gone on", || lab.scratch.living_tasks() == 0);
    fs::write(&intent, backup).unwrap();
    assert_whole(&lab, &sweep, 8);
    assert_eq!(lab.get("sweep/ended")["status"], ended);
}
