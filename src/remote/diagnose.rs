//! Works out from ssh's error output why it has failed.

use crate::fault::{Fault, FaultKind};
use crate::text::clip;

/// The fault of a login at which the site has asked for more than a key, when nobody could be asked.
pub fn needs_second_factor(host: &str, words: &str) -> Fault {
    let message = format!(
        "ssh to {host} needs a second factor, such as a one-time code or a password ({}). Use `sweepgrid run` on a \
         terminal, which asks you for it, or through an open ControlMaster. The operator cannot ask: give it a \
         certificate that is renewed in the Secret's ssh-certificate",
        clip(words, 80)
    );
    Fault::new(FaultKind::SecondFactorNeeded, message)
}

/// The methods that the server still offered when it refused the login, such as `publickey,password`.
fn methods_left(stderr: &str) -> Option<&str> {
    Some(stderr.rsplit_once("Permission denied (")?.1.split_once(')')?.0)
}

/// Turns the error output of a session into a fault. The message quotes ssh without its warning banners, and adds a
/// remedy. `host` is `None` for a session on this machine.
pub fn diagnose(host: Option<&str>, stderr: &str) -> Fault {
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
    let Some(host) = host else {
        return Fault::new(FaultKind::RunnerFailed, format!("the runner on this machine has ended: {words}"));
    };
    let said = |phrases: &[&str]| phrases.iter().any(|phrase| stderr.contains(phrase));
    let methods = methods_left(stderr).unwrap_or_default();
    let offers_a_question = methods.contains("keyboard-interactive") || methods.contains("password");
    let (kind, remedy) = if said(&["Host key verification failed"]) {
        (FaultKind::HostKeyRejected, " Put the right host key in known_hosts.")
    } else if offers_a_question && !methods.contains("publickey") {
        return needs_second_factor(host, &format!("Permission denied: {methods}"));
    } else if offers_a_question {
        let remedy = " Check spec.ssh.user and the key. If the site wants a password or a code, use `sweepgrid run` on a terminal.";
        (FaultKind::LoginRefused, remedy)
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_blamed_only_if_the_server_still_wants_one() {
        for (methods, kind) in [
            ("keyboard-interactive", FaultKind::SecondFactorNeeded),
            ("gssapi-with-mic,password", FaultKind::SecondFactorNeeded),
            ("publickey", FaultKind::LoginRefused),
            ("publickey,keyboard-interactive", FaultKind::LoginRefused),
        ] {
            assert_eq!(diagnose(Some("h"), &format!("ada@h: Permission denied ({methods}).")).kind, kind, "{methods}");
        }
    }
}
