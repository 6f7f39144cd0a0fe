//! The signals that the runner receives, and those that it sends to tasks.

use std::mem::MaybeUninit;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::Duration;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group, test_kill_process_group};

use crate::sys::{millis, now_ms};

/// The signals that ask a process to end. Grid Engine warns of a job's end with the last three.
const ASK_TO_END: [Signal; 6] = [Signal::HUP, Signal::INT, Signal::TERM, Signal::USR1, Signal::USR2, Signal::XCPU];

static STOP_REQUESTED: AtomicBool = AtomicBool::new(false);
/// When the last SIGCONT came, in Unix milliseconds.
static LAST_CONTINUED_MS: AtomicU64 = AtomicU64::new(0);

/// Records the signals that ask a process to end, instead of dying of them. Children get the default actions back.
pub fn install_handlers() {
    // Registering fails only for a signal that does not exist.
    for signal in ASK_TO_END {
        let record_stop = || STOP_REQUESTED.store(true, Ordering::Relaxed);
        // SAFETY: the handler only stores to an atomic.
        let _ = unsafe { signal_hook_registry::register(signal.as_raw(), record_stop) };
    }
    let record_continue = || LAST_CONTINUED_MS.store(now_ms(), Ordering::Relaxed);
    // SAFETY: the handler only reads the clock, and stores to an atomic.
    let _ = unsafe { signal_hook_registry::register(Signal::CONT.as_raw(), record_continue) };
}

/// Handles on this thread the signals that have been sent to us, and that wait for a thread which has yet to get a CPU.
pub fn handle_pending() {
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each set is written before it is read, and the thread's mask ends as it began.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_BLOCK, all.as_ptr(), before.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), std::ptr::null_mut());
    }
}

/// Whether a signal has asked us to end.
pub fn stop_requested() -> bool {
    STOP_REQUESTED.load(Ordering::Relaxed)
}

/// Whether SIGCONT has come in the last `time`.
pub fn continued_within(time: Duration) -> bool {
    now_ms().abs_diff(LAST_CONTINUED_MS.load(Ordering::Relaxed)) < millis(time)
}

/// Whether a signal is one with which schedulers end jobs.
pub fn ends_jobs(signal: i32) -> bool {
    signal == Signal::KILL.as_raw() || ASK_TO_END.map(Signal::as_raw).contains(&signal)
}

/// Refuses 0 and 1, because to kill(2) the group 0 is our own, and the group 1 is every process.
fn target(id: u32) -> Option<Pid> {
    match i32::try_from(id) {
        Ok(id @ 2..) => Pid::from_raw(id),
        _ => None,
    }
}

pub fn send_to_process(pid: u32, signal: Signal) {
    if let Some(pid) = target(pid) {
        let _ = kill_process(pid, signal);
    }
}

pub fn send_to_group(leader: u32, signal: Signal) {
    if let Some(leader) = target(leader) {
        let _ = kill_process_group(leader, signal);
    }
}

pub fn group_exists(leader: u32) -> bool {
    target(leader).is_some_and(|leader| test_kill_process_group(leader).is_ok())
}
