//! Gives a job the open files that its slots need, and its tasks the limit that the user had.

use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A slot has two pipes and two long logs, and more while it starts a process or copies a file.
const FOR_EACH_SLOT: u64 = 10;
const FOR_THE_JOB: u64 = 32;

pub struct OpenFiles {
    /// The limits that the job started with, if it has raised them.
    original: Option<Rlimit>,
}

/// How many slots fit under a limit on open files. `None` is no limit.
fn slots_within(limit: Option<u64>) -> u32 {
    let slots = limit.unwrap_or(u64::MAX).saturating_sub(FOR_THE_JOB) / FOR_EACH_SLOT;
    u32::try_from(slots).unwrap_or(u32::MAX)
}

impl OpenFiles {
    /// Returns how many of the slots can be had. The limit is raised only if it must be, since giving it back to each
    /// task takes the slower way of starting a process.
    pub fn provide_for(slots: u32) -> (Self, u32) {
        let original = getrlimit(Resource::Nofile);
        if slots_within(original.current) >= slots {
            return (Self { original: None }, slots);
        }
        let highest = Rlimit { current: original.maximum, ..original };
        let raised = highest != original && setrlimit(Resource::Nofile, highest).is_ok();
        let limit = if raised { highest.current } else { original.current };
        (Self { original: raised.then_some(original) }, slots_within(limit).clamp(1, slots))
    }

    pub fn restore_in(&self, command: &mut Command) {
        if let Some(limits) = self.original {
            // SAFETY: setrlimit(2) is safe between fork and exec.
            unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limits)?)) };
        }
    }
}
