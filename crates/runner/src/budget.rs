//! The disk space that a job may use for what is kept without being asked for: unnamed files, and long logs.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use crate::wire::room::{Reservation, Reservations, TOTAL_REACHED, can_spare};

pub const DISK_SHORT: &str = "the site's disk is nearly full";

pub struct DiskBudget {
    /// A directory on the disk where the files stay until they are fetched.
    dir: PathBuf,
    /// What was left of the Sweep's total when the job was made, less what the job has taken.
    left: AtomicU64,
    writing: Reservations,
}

impl DiskBudget {
    pub fn new(dir: &Path, bytes: u64) -> Self {
        Self { dir: dir.into(), left: bytes.into(), writing: Reservations::default() }
    }

    fn disk_can_spare(&self) -> u64 {
        let Ok(disk) = rustix::fs::statvfs(&self.dir) else { return u64::MAX };
        can_spare(disk.f_frsize.saturating_mul(disk.f_blocks), disk.f_frsize.saturating_mul(disk.f_bavail))
    }

    /// The most that could be taken now, and why no more.
    pub fn most(&self) -> (u64, &'static str) {
        let total = self.left.load(Ordering::Relaxed);
        let disk = self.disk_can_spare().saturating_sub(self.writing.reserved());
        if disk < total { (disk, DISK_SHORT) } else { (total, TOTAL_REACHED) }
    }

    /// Takes `bytes`, or says why it cannot. Hold the reservation until they are written.
    pub fn take(&self, bytes: u64) -> Result<Reservation<'_>, &'static str> {
        let taken = self.left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(bytes));
        taken.map_err(|_| TOTAL_REACHED)?;
        let Some(reservation) = self.writing.reserve(bytes, || self.disk_can_spare()) else {
            self.give_back(bytes);
            return Err(DISK_SHORT);
        };
        Ok(reservation)
    }

    pub fn give_back(&self, bytes: u64) {
        self.left.fetch_add(bytes, Ordering::Relaxed);
    }
}
