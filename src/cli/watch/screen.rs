//! Redraws the bars on a terminal, and elsewhere prints the lines that have changed.

use std::collections::{HashMap, HashSet};

use console::{Term, truncate_str};

use super::frame;
use crate::cli::output::{Style, words};
use crate::dispatch::RunStatus;
use crate::time::Time;

/// Shows a Sweep's progress. Failed writes are ignored, because a caller that reads nothing still needs the exit
/// status.
pub struct Screen {
    term: Term,
    name: String,
    /// How many lines the bars have taken.
    drawn: usize,
    /// The counts that were last printed, by label.
    printed: HashMap<String, String>,
    /// The causes of the failures that have been printed.
    printed_failures: HashSet<(Option<String>, String)>,
}

impl Screen {
    pub fn new(name: &str, style: Style) -> Self {
        Self {
            term: if style == Style::Json { Term::buffered_stderr() } else { Term::buffered_stdout() },
            name: name.into(),
            drawn: 0,
            printed: HashMap::new(),
            printed_failures: HashSet::new(),
        }
    }

    pub fn show(&mut self, run_status: &RunStatus) {
        let now = Time::of(std::time::SystemTime::now());
        let rows = frame::rows(&self.name, run_status, now);
        let new = run_status.failures.iter().filter(|failure| self.printed_failures.insert(words::cause(failure)));
        let mut lines: Vec<_> = new.flat_map(words::failure).collect();
        if self.term.is_term() && std::env::var_os("TERM").is_none_or(|kind| kind != "dumb") {
            // A line that wrapped, or scrolled out of sight, could not be cleared.
            let (height, width) = self.term.size();
            let fit = |bar: &String| truncate_str(bar, usize::from(width).max(2) - 1, "…").into_owned();
            let bars: Vec<_> = frame::bars(&rows).iter().take(usize::from(height).max(2) - 1).map(fit).collect();
            let _ = self.term.clear_last_lines(self.drawn);
            self.drawn = bars.len();
            lines.extend(bars);
        } else {
            self.printed.retain(|label, _| rows.iter().any(|row| row.label == *label));
            for frame::Row { label, counts, aside, .. } in rows {
                if self.printed.insert(label.clone(), counts.clone()).as_ref() != Some(&counts) {
                    lines.push(format!("{label}: {counts}{aside}"));
                }
            }
        }
        let _ = lines.iter().try_for_each(|line| self.term.write_line(line)).and_then(|()| self.term.flush());
    }
}
