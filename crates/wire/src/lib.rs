//! The formats that the operator and the runner share. Pure, and needs only `std`.

pub mod archive;
pub mod backlog;
pub mod call;
pub mod frame;
pub mod inbox;
pub mod job_spec;
pub mod journal;
pub mod layout;
pub mod line;
pub mod log;
pub mod mask;
pub mod pack;
pub mod recipe;
pub mod relay;
pub mod room;

/// The version of every format in this module. A record or a trailing field can be added without changing it, so jobs
/// that an earlier release started are still read.
pub const VERSION: u32 = 1;
/// Rises whenever the operator comes to rely on something that an earlier runner does not do.
const RUNNER_VERSION: u32 = 2;

/// What `--version` makes the runner print. A site's runner is used only if it says this.
pub fn banner() -> String {
    format!("sweepgrid-runner format {RUNNER_VERSION}")
}
