//! HyperQueue as a peer. Neither Debian nor conda-forge has its `hq`, so it is measured only if that is on the PATH.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::common::{Scratch, stdout, until};
use crate::measure::seconds;

pub fn is_installed() -> bool {
    Command::new("hq").arg("--version").output().is_ok()
}

/// The seconds that so many empty tasks take on two CPUs, with its server and worker already up. It keeps neither
/// output nor a journal, which spares it work that we do.
pub fn seconds_for(tasks: u32) -> f64 {
    let scratch = Scratch::new();
    let hq = |line: &str| {
        let mut hq = Command::new("taskset");
        hq.args(["-c", "0,1", "hq", "--server-dir", "server"]).args(line.split(' ')).current_dir(scratch.path(""));
        hq
    };
    let start = |line| hq(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    let call = |line: &str| _ = stdout(hq(line).output().unwrap());

    let mut server = start("server start --host 127.0.0.1");
    until("its server answers", || hq("server info").output().unwrap().status.success());
    let mut worker = start("worker start --cpus 2");
    call("worker wait 1");
    let took = seconds(|| call(&format!("submit --array 1-{tasks} --stdout none --stderr none --wait /bin/true")));
    let jobs: Value = serde_json::from_str(&stdout(hq("--output-mode json job list --all").output().unwrap())).unwrap();
    call("server stop");
    server.wait().unwrap();
    worker.wait().unwrap();
    // The wait ends with 0 even if tasks have failed.
    assert_eq!(jobs[0]["task_stats"]["finished"], tasks, "{jobs}");
    took
}
