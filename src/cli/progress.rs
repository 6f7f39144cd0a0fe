//! Shows on stderr how a `run` is going: a bar on a terminal, and a line now and then elsewhere.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::output::words;
use crate::api::Failure;
use crate::status::SweepSummary;
use crate::time::Time;

pub const LINE_GAP: Duration = Duration::from_secs(10);

pub struct Display {
    bar: ProgressBar,
    told: HashSet<String>,
    last_line: (String, Instant),
}

impl Display {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("{elapsed_precise} [{bar:24}] {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(1).with_style(style.progress_chars("=> "));
        bar.enable_steady_tick(Duration::from_millis(500));
        Self { bar, told: HashSet::new(), last_line: (String::new(), Instant::now()) }
    }

    /// Prints a line, unless it has been printed before.
    pub fn tell(&mut self, line: String) {
        if !self.told.contains(&line) {
            self.bar.suspend(|| stderr_line!("{line}"));
            self.told.insert(line);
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
        line.extend(view.finish.filter(|finish| (*finish - now).as_secs() >= 1.0).map(|finish| {
            format!(", about {} left", crate::api::Duration::from_seconds((finish - now).as_secs().round()))
        }));
        if self.bar.is_hidden() && line != self.last_line.0 && self.last_line.1.elapsed() >= LINE_GAP {
            stderr_line!("{line}");
            self.last_line = (line.clone(), Instant::now());
        }
        self.bar.set_length(tasks.total.unsigned_abs());
        self.bar.set_position((tasks.succeeded + tasks.failed + tasks.skipped).unsigned_abs());
        self.bar.set_message(line);
    }

    /// Replaces the bar with its last words, and the first failures.
    pub fn finish(self, failures: &[Failure]) {
        self.bar.finish_and_clear();
        failures.iter().flat_map(words::failure).for_each(|line| stderr_line!("{line}"));
        stderr_line!("{} in {:.1?}", self.bar.message(), self.bar.elapsed());
    }
}
