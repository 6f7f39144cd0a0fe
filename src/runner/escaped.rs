//! Ends the processes that have left their task's process group, as `timeout` and daemons do. They are known by a
//! variable that they have inherited.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::signals::{self, Signal};
use crate::suspects::ProcessList;

/// Whether a process comes from the task with this directory, or from any task in it.
pub fn is_of(pid: u32, dir: &Path) -> bool {
    let names_it = |variable: &[u8]| {
        let rest = variable.strip_prefix(b"SWEEP_DIR=").and_then(|path| path.strip_prefix(dir.as_os_str().as_bytes()));
        rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
    };
    fs::read(format!("/proc/{pid}/environ")).unwrap_or_default().split(|byte| *byte == 0).any(names_it)
}

/// Kills the processes of the task with this directory, or of every task in it. Says whether they are gone. It reads
/// all of /proc, so it is too slow to call after every task.
pub fn kill(dir: &Path) -> bool {
    // A process may fork while we look.
    for _ in 0..100 {
        let mut found = false;
        for pid in ProcessList::now().ids().filter(|pid| is_of(*pid, dir)) {
            signals::send_to_process(pid, Signal::KILL);
            found = true;
        }
        if !found {
            return true;
        }
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    false
}
