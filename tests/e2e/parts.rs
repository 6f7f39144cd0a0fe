//! A test names the parts of the testbed that it needs, before it does anything else.
//!
//! hack/test runs the chosen tests twice. The first time they only write these names to a file. It then starts those
//! parts, and skips the tests that need one which the host cannot run.

use std::fs::File;
use std::io::Write;

fn test_name() -> String {
    std::thread::current().name().unwrap_or_default().into()
}

/// Prints a word and the test's name at once. The harness holds back only what the printing macros write.
pub fn announce(word: &str) {
    let _ = std::io::stderr().write_all(format!("{word} {}\n", test_name()).as_bytes());
}

/// Returns whether the parts are being asked for.
fn tell(parts: &[&str]) -> bool {
    let Some(path) = std::env::var_os("SWEEPGRID_TESTBED_ASKS") else { return false };
    let lines: String = parts.iter().map(|part| format!("{part} {}\n", test_name())).collect();
    File::options().append(true).open(path).unwrap().write_all(lines.as_bytes()).unwrap();
    true
}

/// For a test that goes on to make a `Lab`, which names its own parts.
pub fn also_need(parts: &[&str]) {
    tell(parts);
}

/// For a test that has yet to wait for its turn. When the parts are being asked for, the test ends here.
pub fn need_later(parts: &[&str]) {
    if tell(parts) {
        std::panic::resume_unwind(Box::new(()));
    }
}

/// For a test that makes no `Lab`, and so starts at once. When the parts are being asked for, the test ends here.
pub fn need(parts: &[&str]) {
    need_later(parts);
    announce("start");
}
