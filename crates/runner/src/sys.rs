//! Small helpers for the clock, locks and the system's errors.

use std::io::{self, ErrorKind};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

use rustix::io::Errno;

/// Whether the machine is out of processes, memory or open files, which is no fault of the task that was to start.
pub fn is_shortage(error: &io::Error) -> bool {
    let out_of_files = matches!(Errno::from_io_error(error), Some(Errno::NFILE | Errno::MFILE));
    out_of_files || matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::OutOfMemory)
}

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}

/// Locks a mutex. A panic aborts the runner, so a poisoned lock is never met.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// glibc reserves 64 MiB of addresses for each thread's arena, and some schedulers count addresses as memory.
pub fn use_one_arena() {
    // SAFETY: `mallopt` takes no pointer.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1)
    };
}
