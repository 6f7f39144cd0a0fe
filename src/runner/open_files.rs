//! Gives a job the open files that its slots need, and its tasks the limit that the user had.

use std::ffi::c_ulong;
use std::os::unix::process::CommandExt;
use std::process::Command;

use crate::sys;

/// A slot has two pipes and two long logs, and more while it starts a process or copies a file.
const FOR_EACH_SLOT: c_ulong = 10;
const FOR_THE_JOB: c_ulong = 32;

pub struct OpenFiles {
    /// The limits that the job started with, if it has raised them.
    original: Option<[c_ulong; 2]>,
}

impl OpenFiles {
    /// Returns how many of the slots can be had. The limit is raised only if it must be, since giving it back to each
    /// task takes the slower way of starting a process.
    pub fn provide_for(slots: u32) -> (Self, u32) {
        let allows = |limit: c_ulong| u32::try_from(limit.saturating_sub(FOR_THE_JOB) / FOR_EACH_SLOT).unwrap_or(slots);
        let Some([soft, hard]) = sys::open_file_limits().filter(|[soft, _]| allows(*soft) < slots) else {
            return (Self { original: None }, slots);
        };
        let raised = hard > soft && sys::set_open_file_limits([hard, hard]).is_ok();
        let possible = allows(if raised { hard } else { soft });
        (Self { original: raised.then_some([soft, hard]) }, possible.clamp(1, slots))
    }

    pub fn restore_in(&self, command: &mut Command) {
        if let Some(limits) = self.original {
            // SAFETY: setrlimit(2) is safe between fork and exec.
            unsafe { command.pre_exec(move || sys::set_open_file_limits(limits)) };
        }
    }
}
