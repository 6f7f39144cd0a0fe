//! Works out from ssh's error output why it has failed.

use crate::fault::{Fault, FaultKind};
use crate::text::clip;

/// Turns ssh's error output into a fault. The message quotes ssh without its warning banners, and adds a remedy.
pub fn diagnose(host: &str, stderr: &str) -> Fault {
    let noise = [
        "@",
        "IT IS POSSIBLE",
        "Someone could",
        "It is also possible",
        "Please contact",
        "Add correct",
        "Offending",
        "remove with",
        "ssh-keygen",
    ];
    let lines = stderr
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !noise.iter().any(|noise| line.starts_with(noise)));
    let lines: Vec<_> = lines.collect();
    let words = clip(&lines[lines.len().saturating_sub(5)..].join(" "), 600);
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
    let (kind, remedy) = if said(&["Host key verification failed"]) {
        (FaultKind::HostKeyRejected, " Put the right host key in known_hosts.")
    } else if said(&["Permission denied (", "Too many authentication failures"]) {
        (FaultKind::LoginRefused, " Check spec.ssh.user and the private key, which must have no passphrase.")
    } else {
        (FaultKind::Unreachable, "")
    };
    Fault::new(
        kind,
        format!("ssh to {host}: {}{remedy}", if words.is_empty() { "the connection was lost" } else { &words }),
    )
}
