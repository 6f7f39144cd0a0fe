//! The static runners that this build carries: its own architecture's, and those that `SWEEPGRID_RUNNERS` has added.

use std::sync::{LazyLock, OnceLock};

const BUILT: &[(&str, &[u8])] = &include!(concat!(env!("OUT_DIR"), "/runners.rs"));

pub struct Runner {
    /// As `uname -m` prints it.
    pub architecture: &'static str,
    /// The file is named by its content, so it is sent once per version and never changes under a running job.
    pub file: String,
    pub bytes: &'static [u8],
    checksum: OnceLock<String>,
}

impl Runner {
    /// The SHA-256 in hexadecimal, as `sha256sum` prints it.
    pub fn checksum(&self) -> &str {
        let digest = || ring::digest::digest(&ring::digest::SHA256, self.bytes);
        self.checksum.get_or_init(|| digest().as_ref().iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

pub fn runner_with_checksum(checksum: &str) -> Option<&'static Runner> {
    RUNNERS.iter().find(|runner| runner.checksum() == checksum)
}

/// On Linux, the first is of this build's own architecture. All of them are staged at each site, since its nodes need
/// not have the architecture of its frontend.
pub static RUNNERS: LazyLock<Vec<Runner>> = LazyLock::new(|| {
    let runner = |&(architecture, bytes): &(_, &'static [u8])| Runner {
        architecture,
        file: format!("runner-{:.12}", blake3::hash(bytes).to_hex().as_str()),
        bytes,
        checksum: OnceLock::new(),
    };
    BUILT.iter().map(runner).collect()
});

/// What to do about a machine of an architecture that has no runner here. `architecture` may be a shell's variable.
pub fn remedy_for(architecture: &str) -> String {
    format!(
        "this sweepgrid has no runner for {architecture}. In sweepgrid's source, run hack/runner \
         {architecture}-unknown-linux-gnu runner-{architecture}, and then SWEEPGRID_RUNNERS=runner-{architecture} cargo \
         install --locked --path ."
    )
}
