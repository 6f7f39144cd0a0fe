//! Times, memory, submissions, and the empty Sweep.

use std::fs;
use std::path::Path;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::common::until_within;
use crate::lab::Lab;

pub fn seconds(work: impl FnOnce()) -> f64 {
    let start = Instant::now();
    work();
    start.elapsed().as_secs_f64()
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

/// Of a process, by its folder in /proc. Nothing if it has ended.
pub fn peak_mib(process: &Path) -> Option<f64> {
    let status = fs::read_to_string(process.join("status")).ok()?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?.trim().trim_end_matches(" kB");
    Some(kib.parse::<f64>().ok()? / 1024.0)
}

/// Without its children.
pub fn cpu_seconds(process: &Path) -> f64 {
    let stat = fs::read_to_string(process.join("stat")).unwrap();
    stat.rsplit(") ")
        .next()
        .unwrap()
        .split(' ')
        .skip(11)
        .take(2)
        .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
        .sum()
}

/// Runs a command with its output in a file. Returns its seconds, and its peak memory as of its last 10 ms.
pub fn watched(command: &mut Command, output: &Path) -> (f64, f64) {
    let mut peak = 0.0;
    let took = seconds(|| {
        let mut child = command.stdout(fs::File::create(output).unwrap()).stderr(Stdio::null()).spawn().unwrap();
        while let Some(now) = peak_mib(Path::new(&format!("/proc/{}", child.id()))) {
            peak = now;
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(child.wait().unwrap().success(), "{command:?}");
    });
    (took, peak)
}

/// The shards that a site has accepted, of those whose names start so.
pub fn submitted(lab: &Lab, start: &str) -> usize {
    let shard = format!("shard={start}");
    lab.operator_log().lines().filter(|line| line.contains(&shard) && line.contains("submission=Accepted")).count()
}

pub fn patiently(what: &str, condition: impl FnMut() -> bool) {
    until_within(Duration::from_secs(3600), what, condition);
}

pub fn empty_tasks(count: u32) -> Value {
    json!({"parameters": [{"name": "i", "range": {"from": 1, "to": count}}], "task": {"command": ["/bin/true"]}})
}
