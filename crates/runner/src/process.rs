//! Waits for a task's first process, and says how the task ended.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::sync::Mutex;
use std::thread;
use std::time::Duration;

use wait4::ResUse;

use crate::capture::Capture;
use crate::guard::Guard;
use crate::signals;
use crate::slots::Slots;
use crate::suspects::Suspect;
use crate::sys::{lock, millis};
use crate::wire::journal::{Ending, Usage};

#[derive(Clone, Copy)]
pub struct Supervisor<'a> {
    pub slots: &'a Mutex<Slots>,
    pub guard: &'a Guard,
}

impl Supervisor<'_> {
    /// Waits for the task's first process. If we have signalled it, its own status says nothing.
    pub fn wait(self, child: Child, position: u32, capture: &mut Capture<'_>) -> io::Result<(Ending, Usage)> {
        let group = child.id();
        self.guard.add(group);
        lock(self.slots).started(group, position);
        let status = capture.read_until_exit(child);
        let stopped_for = lock(self.slots).ended(group);
        let ResUse { status, rusage } = status?;
        let ending = match (stopped_for, status.code()) {
            (Some(ending), _) => ending,
            (None, Some(code)) => Ending::Exit(code),
            (None, None) => Ending::Signal(status.signal().unwrap_or(0)),
        };
        Ok((ending, Usage { cpu_ms: millis(rusage.utime + rusage.stime), peak_memory: rusage.maxrss }))
    }

    /// Drops the processes that are in the group of a task that is still running.
    pub fn rule_out_running_tasks(self, suspects: &mut Vec<Suspect>) {
        if !suspects.is_empty() {
            let slots = lock(self.slots);
            suspects.retain(|suspect| !slots.is_running(suspect.group));
        }
    }

    /// Why the whole job is ending, if it is.
    pub fn halted(self) -> Option<Ending> {
        lock(self.slots).halted()
    }

    /// Tells the guard that nothing is left of a task's process group.
    pub fn forget(self, group: u32) {
        self.guard.remove(group);
    }

    /// A scheduler ends a job by signalling each of its processes in turn, and a task may come before us.
    /// So we wait a moment before we call its death its own failure. A shell reports the signal as 128 + n.
    pub fn killed_with_job(self, ending: Ending) -> Option<Ending> {
        if !matches!(ending, Ending::Exit(_) | Ending::Signal(_)) {
            return None;
        }
        signals::handle_pending();
        // Slurm wakes every process before it signals any, so that is a warning which no task can outrun.
        while signals::continued_within(Duration::from_secs(5)) && !signals::stop_requested() {
            thread::sleep(Duration::from_millis(20));
        }
        match ending {
            // A task may answer the signal by saving its state, and exit with any status.
            _ if signals::stop_requested() => return Some(Ending::Interrupted),
            Ending::Signal(signal) if signals::ends_jobs(signal) => {}
            Ending::Exit(code) if signals::ends_jobs(code - 128) => {}
            _ => return None,
        }
        thread::sleep(Duration::from_secs(1));
        self.halted()
    }
}
