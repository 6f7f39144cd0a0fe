//! Raises this process's limit on open files. Commands that the process runs on this machine keep the original limit.

use std::sync::OnceLock;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// The soft limit that the process started with, once it has been raised.
static ORIGINAL: OnceLock<u64> = OnceLock::new();

/// Raises the soft limit on open files to the hard limit. Each site takes several pipes, and the usual soft limit can
/// be as low as 256.
pub fn raise_open_file_limit() {
    if let Rlimit { current: Some(soft), maximum: Some(hard) } = getrlimit(Resource::Nofile)
        && soft < hard
        && setrlimit(Resource::Nofile, Rlimit { current: Some(hard), maximum: Some(hard) }).is_ok()
    {
        let _ = ORIGINAL.set(soft);
    }
}

/// Prefixes a line of shell, so that it runs under the limit on open files that this process started with.
pub(super) fn with_own_limit(line: &str) -> String {
    ORIGINAL.get().map_or_else(|| line.into(), |soft| format!("ulimit -S -n {soft}; {line}"))
}
