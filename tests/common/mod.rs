//! What the command-line and end-to-end tests share.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

pub const SWEEPGRID: &str = env!("CARGO_BIN_EXE_sweepgrid");
/// Script lines: note that this attempt ran, and wait for the test to open the gate.
pub const NOTE: &str = r#"echo "$i" >>"$SCRATCH/runs";"#;
pub const GATE: &str = r#"until [ -e "$SCRATCH/gate" ] || [ ! -d "$SCRATCH" ]; do sleep 0.5; done;"#;

/// Waits for a condition. The limit only keeps a broken test from hanging.
#[track_caller]
pub fn until(what: &str, condition: impl FnMut() -> bool) {
    until_within(Duration::from_secs(360), what, condition);
}

#[track_caller]
pub fn until_within(limit: Duration, what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < limit, "gave up waiting until {what}");
        std::thread::sleep((start.elapsed() / 10).clamp(Duration::from_millis(20), Duration::from_millis(700)));
    }
}

pub fn feed(command: &mut Command, stdin: &str) -> Output {
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let _ = child.stdin.take().unwrap().write_all(stdin.as_bytes());
    child.wait_with_output().unwrap()
}

pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
pub fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}: {}", output.status, text(&output.stderr));
    text(&output.stdout)
}

#[track_caller]
pub fn assert_says(said: impl ToString, words: &str) {
    let said = said.to_string();
    assert!(said.contains(words), "{words:?} is not in: {said}");
}

/// A JSON merge patch.
pub fn merged(mut base: Value, patch: Value) -> Value {
    let (Some(fields), Some(changes)) = (base.as_object_mut(), patch.as_object()) else { return patch };
    for (name, change) in changes {
        let old = fields.remove(name).unwrap_or_default();
        fields.extend((!change.is_null()).then(|| (name.clone(), merged(old, change.clone()))));
    }
    base
}

pub fn object(kind: &str, name: &str, spec: Value) -> Value {
    json!({"apiVersion": "sweepgrid.dev/v1alpha1", "kind": kind, "metadata": {"name": name}, "spec": spec})
}

/// Bytes of every value, which do not compress.
pub fn noise(length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    blake3::Hasher::new().finalize_xof().fill(&mut bytes);
    bytes
}

pub fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().map(|entry| entry.unwrap().path()).collect()
}

/// A directory that tasks can write to on every pool, and in which they leave the evidence of having run.
pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        let scratch = Self(tempfile::Builder::new().prefix("sweepgrid-test-").tempdir_in("/tmp").unwrap());
        fs::write(scratch.path("runs"), "").unwrap();
        for path in [scratch.path(""), scratch.path("runs")] {
            fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
        }
        scratch
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn touch(&self, name: &str) {
        fs::write(self.path(name), "").unwrap();
    }

    /// A Sweep's spec that runs a script for i from 1 to `count`.
    pub fn spec(&self, count: u32, script: &str, patch: Value) -> Value {
        let task = json!({"script": script, "env": [{"name": "SCRATCH", "value": self.0.path()}]});
        merged(json!({"parameters": [{"name": "i", "range": {"from": 1, "to": count}}], "task": task}), patch)
    }

    /// How often each task has begun.
    pub fn runs(&self) -> BTreeMap<u32, u32> {
        let mut runs = BTreeMap::new();
        for line in fs::read_to_string(self.path("runs")).unwrap().lines() {
            *runs.entry(line.parse().unwrap()).or_default() += 1;
        }
        runs
    }

    #[track_caller]
    pub fn assert_each_ran_once(&self, count: u32) {
        assert_eq!(self.runs(), (1..=count).map(|task| (task, 1)).collect());
    }

    /// The processes of tasks that are still alive.
    pub fn living_tasks(&self) -> usize {
        let mark = format!("SCRATCH={}\0", self.0.path().display());
        let marked = |process: &&PathBuf| fs::read(process.join("environ")).is_ok_and(|env| text(&env).contains(&mark));
        entries(Path::new("/proc")).iter().filter(marked).count()
    }
}
