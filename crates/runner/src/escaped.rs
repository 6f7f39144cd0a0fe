//! Ends the processes that have left their task's process group, as `timeout` and daemons do. They are known by a
//! variable that they have inherited.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::time::{Duration, Instant};

use crate::signals::{self, Signal};
use crate::suspects::ProcessList;

/// How long to wait for a process that is in the middle of an `exec`.
const LONGEST_EXEC: Duration = Duration::from_secs(5);

/// Whether a process has memory but no program in it yet.
fn is_in_exec(pid: u32) -> bool {
    let stat = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(|byte| *byte == b')').next().unwrap_or_default();
    let fields: Vec<_> = after_name.trim_ascii().split(|byte| *byte == b' ').collect();
    let (memory, start_of_code) = (fields.get(20), fields.get(23));
    memory.is_some_and(|bytes| *bytes != b"0") && start_of_code.is_some_and(|address| *address == b"0")
}

/// The variables of a process. An `exec` cuts their file short between two reads, and leaves it empty while it lasts.
fn environment(pid: u32) -> io::Result<Vec<u8>> {
    let (began, mut empty_reads) = (Instant::now(), 0);
    loop {
        let (mut file, mut bytes) = (File::open(format!("/proc/{pid}/environ"))?, vec![0; 64 << 10]);
        let length = file.read(&mut bytes)?;
        bytes.truncate(length);
        file.read_to_end(&mut bytes)?;
        if length == 0 && is_in_exec(pid) && began.elapsed() < LONGEST_EXEC {
            std::thread::sleep(Duration::from_millis(1));
        } else if length == 0 && empty_reads < 3 {
            empty_reads += 1;
        } else {
            return Ok(bytes);
        }
    }
}

/// Whether a process comes from the task with this directory, or from any task in it.
pub fn is_of(pid: u32, dir: &Path) -> bool {
    let names_it = |variable: &[u8]| {
        let rest = variable.strip_prefix(b"SWEEP_DIR=").and_then(|path| path.strip_prefix(dir.as_os_str().as_bytes()));
        rest.is_some_and(|rest| rest.is_empty() || rest[0] == b'/')
    };
    environment(pid).unwrap_or_default().split(|byte| *byte == 0).any(names_it)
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
        std::thread::sleep(Duration::from_millis(10));
    }
    false
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_process_is_known_at_every_moment_of_an_exec() {
        let again = r#"exec sh -c "$0" "$0""#;
        let mut child = Command::new("sh").args(["-c", again, again]).env("SWEEP_DIR", "/task/1").spawn().unwrap();
        let misses = (0..5000).filter(|_| !is_of(child.id(), "/task".as_ref())).count();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(misses, 0);
    }
}
