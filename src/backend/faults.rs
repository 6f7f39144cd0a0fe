//! Turns what a site has printed or replied into faults.

use crate::fault::{Fault, FaultKind};
use crate::text::clip;
use crate::wire::call::Reply;

/// The last few lines of a command's output, joined into one line of bounded length.
pub fn last_lines(text: &str) -> String {
    clip(&ending_of(text, " "), 700)
}

/// The last few lines that are not blank.
pub fn ending_of(text: &str, separator: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    lines[lines.len().saturating_sub(6)..].join(separator)
}

pub fn says_disk_is_full(text: &str) -> bool {
    // "uota" matches both "Quota exceeded" and "Disk quota exceeded".
    text.contains("No space left") || text.contains("uota exceeded")
}

/// The fault for a reply of the runner that is a failure, is missing, or does not fit its request.
pub fn unexpected(reply: Option<Reply>) -> Fault {
    match reply {
        Some(Reply::Failed(why)) if says_disk_is_full(&why) => {
            Fault::new(FaultKind::FilesFailed, format!("{why}; free some space, or change spec.workDir"))
        }
        Some(Reply::Failed(why)) => Fault::new(FaultKind::FilesFailed, why),
        _ => Fault::new(FaultKind::RunnerFailed, "the runner at the site has given an unexpected answer"),
    }
}
