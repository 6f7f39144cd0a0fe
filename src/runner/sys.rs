//! The few system calls that `std` does not offer.

use std::ffi::{CString, c_char, c_int, c_short, c_ulong};
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, SystemTime};

const SIGHUP: c_int = 1;
const SIGINT: c_int = 2;
pub const SIGKILL: c_int = 9;
pub const SIGTERM: c_int = 15;
const SIGCONT: c_int = 18;
const ENFILE: c_int = 23;
const EMFILE: c_int = 24;
const POLLIN: c_short = 1;
const RLIMIT_NOFILE: c_int = 7;
const FICLONE: c_ulong = 0x4004_9409;
const IN_NONBLOCK_CLOEXEC: c_int = 0o4000 | 0o2_000_000;
pub const IN_MODIFY: u32 = 2;

#[repr(C)]
struct PollFd {
    fd: c_int,
    events: c_short,
    revents: c_short,
}

unsafe extern "C" {
    safe fn kill(pid: c_int, signal: c_int) -> c_int;
    safe fn inotify_init1(flags: c_int) -> c_int;
    fn inotify_add_watch(fd: c_int, path: *const c_char, mask: u32) -> c_int;
    fn ioctl(fd: c_int, request: c_ulong, ...) -> c_int;
    fn statvfs(path: *const c_char, answer: *mut [c_ulong; 32]) -> c_int;
    fn getrlimit(resource: c_int, limits: *mut [c_ulong; 2]) -> c_int;
    fn setrlimit(resource: c_int, limits: *const [c_ulong; 2]) -> c_int;
    fn memmem(bytes: *const u8, length: usize, wanted: *const u8, wanted_length: usize) -> *const u8;
    pub safe fn setsid() -> c_int;
    fn signal(signal: c_int, handler: extern "C" fn(c_int)) -> usize;
    fn poll(fds: *mut PollFd, count: c_ulong, timeout_ms: c_int) -> c_int;
}

static SIGNALLED: AtomicBool = AtomicBool::new(false);
/// When the last SIGCONT came, in milliseconds.
static WOKEN: AtomicU64 = AtomicU64::new(0);

/// Notes the signals that ask a process to end, instead of dying of them. Children get the defaults back.
pub fn catch_signals() {
    extern "C" fn note(_: c_int) {
        SIGNALLED.store(true, Ordering::Relaxed);
    }
    for number in [SIGHUP, SIGINT, SIGTERM] {
        // SAFETY: the handler only stores to an atomic.
        unsafe { signal(number, note) };
    }
    extern "C" fn wake(_: c_int) {
        WOKEN.store(now_ms(), Ordering::Relaxed);
    }
    // SAFETY: the handler only reads the clock, and stores to an atomic.
    unsafe { signal(SIGCONT, wake) };
}

pub fn signalled() -> bool {
    SIGNALLED.load(Ordering::Relaxed)
}

pub fn woken_within(time: Duration) -> bool {
    now_ms().abs_diff(WOKEN.load(Ordering::Relaxed)) < millis(time)
}

/// Whether a signal is one with which schedulers end jobs.
pub fn ends_jobs(signal: c_int) -> bool {
    [SIGHUP, SIGINT, SIGKILL, SIGTERM].contains(&signal)
}

pub fn signal_process(pid: u32, signal: c_int) {
    if let Ok(pid @ 2..) = c_int::try_from(pid) {
        kill(pid, signal);
    }
}

/// Makes `to` a copy that shares its blocks with `from` until either is written. Few filesystems can.
pub fn reflink(from: &File, to: &File) -> bool {
    // SAFETY: this request takes a descriptor, and both are open.
    unsafe { ioctl(to.as_raw_fd(), FICLONE, from.as_raw_fd()) == 0 }
}

/// The size of the filesystem that a path is on and how much of it we may still use, in bytes.
#[allow(clippy::useless_conversion, reason = "c_ulong is narrower on some architectures")]
pub fn disk_space(path: &Path) -> Option<(u64, u64)> {
    let (path, mut answer) = (CString::new(path.as_os_str().as_bytes()).ok()?, [0; 32]);
    // SAFETY: the array is larger than the structure, whose first five fields have this type.
    let known = unsafe { statvfs(path.as_ptr(), &mut answer) } == 0;
    let [_, block, blocks, _, available, ..] = answer.map(u64::from);
    known.then_some((block.saturating_mul(blocks), block.saturating_mul(available)))
}

/// The soft and the hard limit.
pub fn open_file_limits() -> Option<[c_ulong; 2]> {
    let mut limits = [0; 2];
    // SAFETY: the array has the layout of the structure.
    (unsafe { getrlimit(RLIMIT_NOFILE, &mut limits) } == 0).then_some(limits)
}

pub fn set_open_file_limits(limits: [c_ulong; 2]) -> io::Result<()> {
    // SAFETY: the array has the layout of the structure.
    if unsafe { setrlimit(RLIMIT_NOFILE, &limits) } == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// A queue of inotify's events, which never blocks.
pub fn inotify() -> Option<File> {
    let fd = inotify_init1(IN_NONBLOCK_CLOEXEC);
    // SAFETY: the descriptor is new, and nothing else owns it.
    (fd >= 0).then(|| unsafe { File::from_raw_fd(fd) })
}

/// Has writes to a file reported. Returns the number by which events name it.
pub fn watch_writes(events: &File, path: &Path) -> Option<i32> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: the path ends with a NUL.
    Some(unsafe { inotify_add_watch(events.as_raw_fd(), path.as_ptr(), IN_MODIFY) }).filter(|watch| *watch >= 0)
}

/// Where `wanted` first is in `bytes`, in linear time.
pub fn find(bytes: &[u8], wanted: &[u8]) -> Option<usize> {
    // SAFETY: each pointer comes with its own length.
    let found = unsafe { memmem(bytes.as_ptr(), bytes.len(), wanted.as_ptr(), wanted.len()) };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

/// Whether the machine is out of processes, memory or open files, which is no fault of the task that was to start.
pub fn is_shortage(error: &io::Error) -> bool {
    let out_of_files = matches!(error.raw_os_error(), Some(ENFILE | EMFILE));
    out_of_files || matches!(error.kind(), io::ErrorKind::WouldBlock | io::ErrorKind::OutOfMemory)
}

pub fn group_exists(leader: u32) -> bool {
    matches!(c_int::try_from(leader), Ok(leader @ 2..) if kill(-leader, 0) == 0)
}

pub fn signal_group(leader: u32, signal: c_int) {
    // To kill(2), -1 means every process and 0 our own group.
    if let Ok(leader @ 2..) = c_int::try_from(leader) {
        kill(-leader, signal);
    }
}

/// Waits until a read of one of these would not block, and says of which. An absent one is never ready.
pub fn readable(fds: [Option<RawFd>; 2], timeout: Duration) -> [bool; 2] {
    let mut fds = fds.map(|fd| PollFd { fd: fd.unwrap_or(-1), events: POLLIN, revents: 0 });
    // SAFETY: the pointer and the count describe the array above.
    unsafe { poll(fds.as_mut_ptr(), 2, c_int::try_from(timeout.as_millis()).unwrap_or(c_int::MAX)) };
    fds.map(|fd| fd.revents != 0)
}

pub fn millis(duration: Duration) -> u64 {
    u64::try_from(duration.as_millis()).unwrap_or(u64::MAX)
}

pub fn now_ms() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().map_or(0, millis)
}

/// A panic aborts the runner, so a poisoned lock is never met.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
