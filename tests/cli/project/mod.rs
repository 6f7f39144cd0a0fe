//! A user's project folder, and the commands that are typed in it.

mod cleaning;
mod mending;
mod needs;
mod one_liners;
mod patterns;
mod preparing;
mod snapshots;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::common::{SWEEPGRID, Scratch, feed, merged, object, text, until};
use crate::flows::newly_begun;

const RUN: &str = "sweepgrid run -f sweep.yaml";

struct Project {
    scratch: Scratch,
    dir: PathBuf,
}

impl Project {
    /// The folder starts as these shell lines leave it.
    fn new(lines: &str) -> Self {
        let scratch = Scratch::new();
        let project = Self { dir: scratch.path("project"), scratch };
        fs::create_dir(&project.dir).unwrap();
        project.says(lines);
        project
    }

    /// Writes sweep.yaml, with a pool of four CPUs. Each task notes that it has begun.
    fn sweep(&self, count: u32, script: &str, patch: Value) {
        self.sweep_on(json!({}), count, script, patch);
    }

    fn sweep_on(&self, pool: Value, count: u32, script: &str, patch: Value) {
        let pool = object("BackendPool", "here", merged(json!({"local": {}, "limits": {"cpu": 4}}), pool));
        let script = format!("{}\n{script}", crate::common::NOTE);
        let spec = merged(self.scratch.spec(count, &script, json!({"task": {"retries": 0}})), patch);
        fs::write(self.dir.join("sweep.yaml"), format!("{}\n---\n{pool}", object("Sweep", "test", spec))).unwrap();
    }

    fn shell(&self, lines: &str) -> Command {
        let path = format!("{}:/usr/bin:/bin", Path::new(SWEEPGRID).parent().unwrap().display());
        let mut shell = Command::new("bash");
        shell.args(["-ec", lines]).current_dir(&self.dir).env("PATH", path).env("SHELL", "/bin/sh");
        shell.env("HOME", self.scratch.path("")).env("SCRATCH", self.scratch.path(""));
        shell
    }

    /// All that some shell lines print. They must end with this status.
    #[track_caller]
    fn exits(&self, status: i32, lines: &str) -> String {
        let output = feed(&mut self.shell(&format!("exec 2>&1; {lines}")), "");
        assert_eq!(output.status.code(), Some(status), "{}", text(&output.stdout));
        text(&output.stdout)
    }

    #[track_caller]
    fn says(&self, lines: &str) -> String {
        self.exits(0, lines)
    }

    /// Runs the Sweep after some shell lines, checks which tasks begin, and returns what was said.
    #[track_caller]
    fn runs_after(&self, lines: &str, tasks: &str) -> String {
        let said = self.says(&format!("{lines}\n{RUN}"));
        assert_eq!(newly_begun(&self.scratch), tasks, "{said}");
        said
    }

    /// One column of the stored table, with commas between its cells.
    #[track_caller]
    fn column(&self, name: &str) -> String {
        let rows: Vec<Value> =
            serde_json::from_str(&self.says("sweepgrid results -f sweep.yaml -o json 2>/dev/null")).unwrap();
        let cell = |row: &Value| row[name].as_str().map_or_else(|| row[name].to_string(), String::from);
        rows.iter().map(cell).collect::<Vec<_>>().join(",")
    }

    /// Starts one command, whose output goes to a file outside the folder.
    fn start(&self, command: &str, log: &str) -> Child {
        let log = File::create(self.scratch.path(log)).unwrap();
        let mut shell = self.shell(&format!("exec {command}"));
        shell.stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap()
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.scratch.path(name)).unwrap()
    }

    #[track_caller]
    fn until_begun(&self, count: usize) {
        until("the tasks have begun", || self.scratch.runs().len() == count);
    }
}

fn with_folder() -> Value {
    json!({"task": {"files": [{"local": "."}]}})
}

/// Tasks that are each worth a CPU of their own.
fn long(patch: Value) -> Value {
    merged(json!({"task": {"expectedDuration": "1m"}}), patch)
}
