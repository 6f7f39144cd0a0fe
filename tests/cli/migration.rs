//! What the first release stored of input that is now refused.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::common::{Scratch, assert_says, stdout, text};
use crate::sweepgrid;

const FIXTURE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1-refused");

fn with_old_store() -> Scratch {
    let scratch = Scratch::new();
    assert!(Command::new("cp").arg("-r").arg(format!("{FIXTURE}/.")).arg(scratch.path("")).status().unwrap().success());
    scratch
}

#[track_caller]
fn prints(scratch: &Scratch, line: &str) -> String {
    stdout(sweepgrid(scratch, &line.split(' ').collect::<Vec<_>>()).args(["--store", "store"]).output().unwrap())
}

/// Later releases add columns, so only those that were printed then are compared.
#[track_caller]
fn assert_table_as_it_was(scratch: &Scratch, name: &str, table: &str) {
    let old = fs::read_to_string(scratch.path(&format!("{name}.csv"))).unwrap();
    assert_eq!(table.lines().count(), old.lines().count(), "{table}");
    for (now, then) in table.lines().zip(old.lines()) {
        assert!(now.starts_with(then), "{now} was {then}");
    }
}

#[test]
fn every_command_opens_a_stored_sweep_with_the_same_rows_and_keys() {
    let scratch = with_old_store();
    for (name, logs, outputs, failed) in [("spec", 2, 1, 1), ("tables", 6, 6, 0), ("written", 3, 3, 0)] {
        assert_table_as_it_was(&scratch, name, &prints(&scratch, &format!("results {name}")));
        assert_eq!(prints(&scratch, &format!("logs {name}")).matches("made\n").count(), logs);
        prints(&scratch, &format!("download {name} --dir got-{name}"));
        let files = walkdir::WalkDir::new(scratch.path(&format!("got-{name}"))).into_iter();
        assert_eq!(files.filter(|file| file.as_ref().unwrap().file_name() == "out").count(), outputs);
        assert_says(prints(&scratch, &format!("report {name}")), "Succeeded");

        // This stores the definition anew, in today's format.
        let retried: Value = serde_json::from_str(&prints(&scratch, &format!("retry {name} -o json"))).unwrap();
        assert_eq!(retried, json!({"reopened": failed}));
        assert_eq!(
            prints(&scratch, &format!("results {name}")).matches("Succeeded").count(),
            outputs + usize::from(name == "written")
        );
    }
}

#[test]
fn the_manifest_that_was_run_still_opens_its_results() {
    let scratch = with_old_store();
    for name in ["spec", "tables", "written"] {
        assert_table_as_it_was(&scratch, name, &prints(&scratch, &format!("results {name} -f sweeps.yaml")));
        for verb in ["retry", "logs", "download", "report"] {
            prints(&scratch, &format!("{verb} {name} -f sweeps.yaml"));
        }
    }
}

#[test]
fn a_manifest_that_is_mended_as_its_refusals_say_reuses_every_success() {
    let scratch = with_old_store();
    let refused =
        sweepgrid(&scratch, &["run", "-f", "sweeps.yaml", "--sweep", "tables", "--store", "store"]).output().unwrap();
    assert_eq!(refused.status.code(), Some(2), "{}", text(&refused.stderr));

    let mut manifests = fs::read_to_string(scratch.path("sweeps.yaml")).unwrap();
    for (from, to) in [
        ("3.10,", "3.1,"),
        ("- zip:", "- allowShellNames: true\n      zip:"),
        ("false]", "'false']"),
        ("RANDOM < most && python", "string(RANDOM) < most && string(python)"),
        ("{csv:", "{allRows: true, csv:"),
        ("{stored:", "{allRows: true, encoding: windows-1252, stored:"),
        ("{configMapKeyRef:", "{encoding: utf-16be, configMapKeyRef:"),
        ("table: {step:", "allowShellNames: true\n      table: {allRows: true, encoding: windows-1252, step:"),
    ] {
        manifests = manifests.replace(from, to);
    }
    fs::write(scratch.path("sweeps.yaml"), manifests).unwrap();
    for name in ["tables", "written"] {
        assert_table_as_it_was(&scratch, name, &prints(&scratch, &format!("run -f sweeps.yaml --sweep {name}")));
    }
    assert_eq!(prints(&scratch, "results spec -f sweeps.yaml").matches("Succeeded").count(), 1);
}
