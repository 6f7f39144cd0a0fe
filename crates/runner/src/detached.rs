//! Jobs on a machine with no scheduler. A job's id is `SHARD-DIRECTORY/NUMBER`, and it lives while its lock is held.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Duration;

use crate::files::{optional, with_path};
use crate::signals::{self, Signal};
use crate::wire::layout::{JOB_SCRIPT, JobFile};

pub fn launch(shard: &Path, jobs: u32) -> io::Result<()> {
    for job in 0..jobs {
        let path = shard.join(JobFile::Lock.of(job));
        let mut lock = with_path(&path, File::options().read(true).write(true).create_new(true).open(&path))?;
        with_path(&path, lock.lock())?;
        let mut command = Command::new("sh");
        command.arg(shard.join(JOB_SCRIPT)).arg(job.to_string());
        command.stdin(lock.try_clone()?).stdout(Stdio::null()).stderr(Stdio::null());
        // SAFETY: setsid(2) is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                let _ = rustix::process::setsid();
                Ok(())
            })
        };
        let child = with_path(Path::new("sh"), command.spawn())?;
        write!(lock, "{}", child.id())?;
    }
    Ok(())
}

fn lock_of(id: &str) -> PathBuf {
    Path::new(id).with_extension(JobFile::Lock.extension())
}

fn alive(id: &str) -> io::Result<bool> {
    let path = lock_of(id);
    match optional(&path, File::open(&path))?.map(|lock| lock.try_lock_shared()) {
        None | Some(Ok(())) => Ok(false),
        Some(Err(TryLockError::WouldBlock)) => Ok(true),
        Some(Err(TryLockError::Error(error))) => with_path(&path, Err(error)),
    }
}

pub fn print_states(ids: &[&str]) -> io::Result<()> {
    for id in ids {
        println!("{}", if alive(id)? { "running" } else { "ended" });
    }
    Ok(())
}

/// How long ago a job was first asked to end. The first call records the request, and returns `None`.
fn time_since_first_request(id: &str) -> Option<Duration> {
    let marker = lock_of(id).with_extension("asked");
    if File::create_new(&marker).is_ok() {
        return None;
    }
    marker.metadata().ok()?.modified().ok()?.elapsed().ok()
}

pub fn terminate(ids: &[&str]) -> io::Result<()> {
    for id in ids {
        let Some(leader) = fs::read_to_string(lock_of(id)).ok().and_then(|pid| pid.parse::<u32>().ok()) else {
            continue;
        };
        // The number may be a stranger's by now, or belong to another process namespace.
        let command_line = fs::read(format!("/proc/{leader}/cmdline")).unwrap_or_default();
        let shard = Path::new(id).parent().unwrap_or(Path::new(id)).to_string_lossy();
        if alive(id)? && String::from_utf8_lossy(&command_line).contains(shard.as_ref()) {
            // A request may come again at once if its answer was lost, so only a late one escalates to SIGKILL.
            let overdue = time_since_first_request(id).is_some_and(|time| time > 3 * crate::slots::GRACE);
            signals::send_to_group(leader, if overdue { Signal::KILL } else { Signal::TERM });
        }
    }
    Ok(())
}
