//! Raises this process's limit on open files, and has the commands that it runs on this machine keep the user's own.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The soft limit that the process started with, once it has been raised.
static ORIGINAL: OnceLock<u64> = OnceLock::new();

/// Each site takes several pipes, and the usual soft limit is as low as 256.
pub fn raise_open_file_limit() {
    if let Rlimit { current: Some(soft), maximum: Some(hard) } = getrlimit(Resource::Nofile)
        && soft < hard
        && setrlimit(Resource::Nofile, Rlimit { current: Some(hard), maximum: Some(hard) }).is_ok()
    {
        let _ = ORIGINAL.set(soft);
    }
}

/// A line of shell that runs under the limit that the user had.
pub(super) fn with_own_limit(line: &str) -> String {
    ORIGINAL.get().map_or_else(|| line.into(), |soft| format!("ulimit -S -n {soft}; {line}"))
}
