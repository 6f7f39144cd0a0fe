//! Shows the progress of a `run` on stderr: as a bar on a terminal, and otherwise as an occasional line.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::words;
use crate::status::SweepSummary;
use crate::time::Time;

/// The least time between two lines of progress, when stderr is not a terminal.
pub const LINE_GAP: Duration = Duration::from_secs(10);

pub struct Display {
    bar: ProgressBar,
    printed: HashSet<String>,
    last_line: String,
    last_line_at: Instant,
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed_precise} [{bar:24}] {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(1).with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(500));
        Self { bar, printed: HashSet::new(), last_line: String::new(), last_line_at: Instant::now() }
    }

    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// Prints a line, unless it has been printed before.
    pub fn tell(&mut self, line: String) {
        if !self.printed.contains(&line) {
            self.bar.suspend(|| stderr_line!("{line}"));
            self.printed.insert(line);
        }
    }

    pub fn show(&mut self, view: &SweepSummary) {
        let tasks = view.tasks;
        let mut line = words::counts(tasks);
        if view.pools.len() > 1 {
            let each: Vec<_> = view.pools.iter().map(|pool| format!("{} {}", pool.name, pool.succeeded)).collect();
            line += &format!(" ({})", each.join(", "));
        }
        let now = Time::of(std::time::SystemTime::now());
        if let Some(finish) = view.finish {
            let seconds_left = (finish - now).as_secs();
            if seconds_left >= 1.0 {
                line += &format!(", about {} left", crate::api::Duration::from_seconds(seconds_left.round()));
            }
        }
        if let Some(spending) = view.spending {
            line += &format!(", {}", words::spending(spending));
        }
        if let Some(lateness) = view.lateness {
            self.tell(format!("warning: {lateness}"));
        }
        if self.bar.is_hidden() && line != self.last_line && self.last_line_at.elapsed() >= LINE_GAP {
            stderr_line!("{line}");
            self.last_line.clone_from(&line);
            self.last_line_at = Instant::now();
        }
        self.bar.set_length(tasks.total.unsigned_abs());
        self.bar.set_position((tasks.succeeded + tasks.failed + tasks.skipped).unsigned_abs());
        self.bar.set_message(line);
    }

    /// Removes the bar, and prints these lines and the final counts.
    pub fn finish(self, lines: &[String]) {
        self.bar.finish_and_clear();
        for line in lines {
            stderr_line!("{line}");
        }
        stderr_line!("{} in {:.1?}", self.bar.message(), self.bar.elapsed());
    }
}
