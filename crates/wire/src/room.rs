//! How much of a disk may go to what nobody asked to keep: unnamed files, and long logs.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A quarter of a disk stays free for outputs and journals, but no more than this.
const MOST_RESERVED: u64 = 2 << 30;

/// Why something is left out when the Sweep has kept all that it may.
pub const TOTAL_REACHED: &str = "the Sweep has reached spec.maxKept";

/// How many bytes a disk of `size` bytes can spare when `free` are free. A disk that reports no size sets no limit.
pub fn can_spare(size: u64, free: u64) -> u64 {
    if size == 0 { u64::MAX } else { free.saturating_sub((size / 4).min(MOST_RESERVED)) }
}

/// The bytes of the writes to one disk that are under way. The disk still reports those bytes as free, so writers
/// that only asked the disk would all be promised the same space.
#[derive(Debug, Default)]
pub struct Reservations(Mutex<u64>);

/// Space for one write. Drop it when the write has ended.
#[derive(Debug)]
pub struct Reservation<'a> {
    all: &'a Reservations,
    bytes: u64,
}

impl Reservations {
    fn lock(&self) -> MutexGuard<'_, u64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Reserves `bytes`, if they fit in what the disk can spare beside the other writes. The disk is asked under the
    /// lock, so that every other write is counted either by the disk or here.
    pub fn reserve(&self, bytes: u64, spare: impl FnOnce() -> u64) -> Option<Reservation<'_>> {
        let mut reserved = self.lock();
        *reserved = reserved.checked_add(bytes).filter(|total| *total <= spare())?;
        Some(Reservation { all: self, bytes })
    }

    pub fn reserved(&self) -> u64 {
        *self.lock()
    }
}

impl Drop for Reservation<'_> {
    fn drop(&mut self) {
        *self.all.lock() -= self.bytes;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn writes_under_way_are_not_promised_the_same_space() {
        let all = Reservations::default();
        let first = all.reserve(6, || 10).unwrap();
        assert!(all.reserve(6, || 10).is_none());
        assert!(all.reserve(4, || 10).is_some());
        drop(first);
        assert_eq!(all.reserved(), 0);
        assert!(all.reserve(6, || 4).is_none());
    }
}
