//! A test names the parts of the testbed that it needs, before it does anything else.
//!
//! hack/test runs the chosen tests twice. The first time they only write these names to a file, and it starts those parts.

use std::fs::File;
use std::io::Write;

/// Returns whether the parts are being asked for.
fn tell(parts: &[&str]) -> bool {
    let Some(path) = std::env::var_os("SWEEPGRID_TESTBED_ASKS") else { return false };
    let lines: String = parts.iter().map(|part| format!("{part}\n")).collect();
    File::options().append(true).open(path).unwrap().write_all(lines.as_bytes()).unwrap();
    true
}

/// For a test that goes on to make a `Lab`, which names its own parts.
pub fn also_need(parts: &[&str]) {
    tell(parts);
}

/// When the parts are being asked for, the test ends here.
pub fn need(parts: &[&str]) {
    if tell(parts) {
        std::panic::resume_unwind(Box::new(()));
    }
}
