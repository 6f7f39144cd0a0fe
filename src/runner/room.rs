//! The room that a job has for what is kept without being asked for: unnamed files, and long logs.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::sys;
use crate::wire::room::{TOTAL_REACHED, can_spare};

pub const DISK_SHORT: &str = "the site's disk is nearly full";

pub struct Room {
    /// On the disk that it is kept on until it is fetched.
    dir: PathBuf,
    /// What was left of the Sweep's total when the job was made, less what the job has taken.
    left: AtomicU64,
}

impl Room {
    pub fn new(dir: &Path, bytes: u64) -> Self {
        Self { dir: dir.into(), left: bytes.into() }
    }

    /// The most that could be taken now, and why no more.
    pub fn most(&self) -> (u64, &'static str) {
        let total = (self.left.load(Ordering::Relaxed), TOTAL_REACHED);
        let disk = sys::disk_space(&self.dir).map(|(size, free)| (can_spare(size, free), DISK_SHORT));
        disk.filter(|disk| disk.0 < total.0).unwrap_or(total)
    }

    /// Says why not, if it cannot.
    pub fn take(&self, bytes: u64) -> Result<(), &'static str> {
        let (most, why) = self.most();
        if bytes > most {
            return Err(why);
        }
        let taken = self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
        taken.map(drop).map_err(|_| TOTAL_REACHED)
    }

    pub fn give_back(&self, bytes: u64) {
        self.left.fetch_add(bytes, Ordering::Relaxed);
    }
}
