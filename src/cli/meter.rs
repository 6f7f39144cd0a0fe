//! Shows on stderr how a transfer is going.

use std::sync::Mutex;
use std::time::Instant;

use indicatif::{HumanBytes, ProgressBar, ProgressFinish, ProgressStyle};

use super::progress::LINE_GAP;

/// The bytes of a transfer: a bar on a terminal, and a line now and then elsewhere.
pub struct Meter {
    bar: ProgressBar,
    told: Mutex<Instant>,
}

impl Meter {
    pub fn new(total: u64) -> Self {
        let style = ProgressStyle::with_template("[{bar:24}] {bytes}/{total_bytes}, {bytes_per_sec}, {eta} left")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total).with_style(style.progress_chars("=> ")).with_finish(ProgressFinish::AndClear);
        Self { bar, told: Mutex::new(Instant::now()) }
    }

    pub fn add(&self, bytes: u64) {
        self.bar.inc(bytes);
        if let Ok(mut told) = self.told.lock()
            && self.bar.is_hidden()
            && told.elapsed() >= LINE_GAP
        {
            stderr_line!("{} of {}", HumanBytes(self.bar.position()), HumanBytes(self.bar.length().unwrap_or(0)));
            *told = Instant::now();
        }
    }
}
