//! The commands that need no cluster.

#![expect(clippy::unwrap_used, reason = "a helper of tests fails as a test does")]

mod believable;
#[path = "../common/mod.rs"]
mod common;
mod directory;
mod edits;
mod fields;
mod files;
#[path = "../common/flows.rs"]
mod flows;
mod formats;
mod generators;
mod install;
mod keeping;
mod limits;
mod manual;
mod migration;
mod misread;
mod output;
mod parameters;
mod placement;
mod project;
mod report;
mod run;
mod search;
mod seeing;
mod structure;
mod tasks;
mod transfers;
mod unruly;
mod workflows;

use std::process::{Command, Output};

use common::{SWEEPGRID, Scratch, object};
use serde_json::Value;

/// The command, in the scratch directory, where `run` keeps its store.
fn sweepgrid(scratch: &Scratch, args: &[&str]) -> Command {
    let mut command = Command::new(SWEEPGRID);
    command.args(args).current_dir(scratch.path("")).env("HOME", scratch.path(""));
    command
}

/// The same with at most 256 MiB of memory, for it and for each process that it starts.
fn capped(scratch: &Scratch, args: &[&str]) -> Command {
    let mut command = Command::new("prlimit");
    command
        .args(["--data=268435456", SWEEPGRID])
        .args(args)
        .current_dir(scratch.path(""))
        .env("HOME", scratch.path(""));
    command.env("TOKIO_WORKER_THREADS", "2");
    command
}

/// Writes sweep.yaml, with a pool of four CPUs.
fn write_sweep(scratch: &Scratch, count: u32, script: &str, patch: Value) {
    let pool = object("BackendPool", "here", serde_json::json!({"local": {}, "limits": {"cpu": 4}}));
    let sweep = object("Sweep", "test", scratch.spec(count, script, patch));
    std::fs::write(scratch.path("sweep.yaml"), format!("{sweep}\n---\n{pool}")).unwrap();
}

fn run_command(scratch: &Scratch) -> Command {
    sweepgrid(scratch, &["run", "-f", "sweep.yaml", "-o", "json"])
}

/// Runs a Sweep, and returns its rows too.
fn run(scratch: &Scratch, count: u32, script: &str, patch: Value) -> (Output, Vec<Value>) {
    write_sweep(scratch, count, script, patch);
    let output = run_command(scratch).output().unwrap();
    let rows = serde_json::from_slice(&output.stdout).unwrap_or_default();
    (output, rows)
}
