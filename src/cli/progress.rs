//! Shows the progress of a `run` on stderr: as a bar on a terminal, and otherwise as an occasional line.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use super::output::{harmless, words};
use crate::api::Phase;
use crate::dispatch::RunStatus;
use crate::status::{SweepSummary, to_digits};
use crate::time::Time;

/// The least time between two lines of progress, when stderr is not a terminal.
pub const LINE_GAP: Duration = Duration::from_secs(10);

pub struct Display {
    bar: ProgressBar,
    printed: HashSet<String>,
    last_line: String,
    last_line_at: Instant,
    is_hidden: bool,
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed_precise} [{bar:24}] {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(1).with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(500));
        Self { bar, printed: HashSet::new(), last_line: String::new(), last_line_at: Instant::now(), is_hidden: false }
    }

    pub fn bar(&self) -> ProgressBar {
        self.bar.clone()
    }

    /// From now on only what is told is printed.
    pub fn hide(&mut self) {
        self.bar.finish_and_clear();
        self.bar.set_draw_target(ProgressDrawTarget::hidden());
        self.is_hidden = true;
    }

    pub fn is_hidden(&self) -> bool {
        self.is_hidden
    }

    /// Prints a line, unless it has been printed before.
    pub fn tell(&mut self, line: String) {
        if !self.printed.contains(&line) {
            self.bar.suspend(|| stderr_line!("{line}"));
            self.printed.insert(line);
        }
    }

    /// Shows how far an operator has got.
    pub fn show_status(&mut self, status: &RunStatus) {
        if !status.over && status.phase != Phase::Pending && !status.message.is_empty() {
            self.tell(harmless(&status.message).to_string());
        }
        let RunStatus { tasks, search, finish, .. } = status.clone();
        self.show(&SweepSummary { tasks, search, finish, ..SweepSummary::default() });
    }

    pub fn show(&mut self, view: &SweepSummary) {
        let tasks = view.tasks;
        let mut line = words::counts(tasks);
        if view.pools.len() > 1 {
            let each: Vec<_> = view.pools.iter().map(|pool| format!("{} {}", pool.name, pool.succeeded)).collect();
            line += &format!(" ({})", each.join(", "));
        }
        if let Some((search, best)) = view.search.as_ref().and_then(|search| Some((search, search.best.as_ref()?))) {
            line += &format!(", best {} {:?}", harmless(&search.column), to_digits(best.score, 4));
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
        if self.bar.is_hidden() && !self.is_hidden && line != self.last_line && self.last_line_at.elapsed() >= LINE_GAP
        {
            stderr_line!("{line}");
            self.last_line.clone_from(&line);
            self.last_line_at = Instant::now();
        }
        self.bar.set_length(tasks.total.unsigned_abs());
        self.bar.set_position((tasks.with_result() + tasks.failed + tasks.skipped).unsigned_abs());
        self.bar.set_message(line);
    }

    /// Removes the bar, and prints these lines and the final counts.
    pub fn finish(self, lines: &[String]) {
        self.bar.finish_and_clear();
        for line in lines {
            stderr_line!("{line}");
        }
        if !self.is_hidden {
            stderr_line!("{} in {:.1?}", self.bar.message(), self.bar.elapsed());
        }
    }
}
