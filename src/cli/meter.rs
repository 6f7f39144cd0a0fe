//! Shows on stderr how a transfer is going.

use std::sync::Mutex;
use std::time::Instant;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::progress::LINE_GAP;

/// Shows how many bytes have been transferred: as a bar on a terminal, and otherwise as an occasional line.
pub struct Meter {
    bar: ProgressBar,
    last_printed: Mutex<Instant>,
}

impl Meter {
    pub fn new(total: u64) -> Self {
        let style = ProgressStyle::with_template("[{bar:24}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
        Self { bar, last_printed: Mutex::new(Instant::now()) }
    }

    pub fn add(&self, bytes: u64) {
        self.bar.inc(bytes);
        if let Ok(mut last_printed) = self.last_printed.lock()
            && self.bar.is_hidden()
            && last_printed.elapsed() >= LINE_GAP
        {
            stderr_line!("{} of {}", HumanBytes(self.bar.position()), HumanBytes(self.bar.length().unwrap_or(0)));
            *last_printed = Instant::now();
        }
    }
}
