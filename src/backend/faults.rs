//! Makes faults of what a site has said.

use crate::fault::{Fault, FaultKind};
use crate::text::clip;
use crate::wire::call::Reply;

/// The end of what a command said, on one line.
pub fn last_words(text: &str) -> String {
    let lines: Vec<_> = text.lines().map(str::trim).filter(|line| !line.is_empty()).collect();
    clip(&lines[lines.len().saturating_sub(6)..].join(" "), 700)
}

pub fn says_full(words: &str) -> bool {
    ["No space left", "uota exceeded"].iter().any(|phrase| words.contains(phrase))
}

pub fn unexpected(reply: Option<Reply>) -> Fault {
    match reply {
        Some(Reply::Failed(why)) if says_full(&why) => {
            Fault::new(FaultKind::FilesFailed, format!("{why}; free some space, or change spec.workDir"))
        }
        Some(Reply::Failed(why)) => Fault::new(FaultKind::FilesFailed, why),
        _ => {
            Fault::new(FaultKind::RunnerFailed, "the runner at the site gave an answer that does not fit the question")
        }
    }
}
