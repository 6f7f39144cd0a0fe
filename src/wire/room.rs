//! How much of a disk may go to what nobody asked to keep: unnamed files, and long logs.

/// A quarter of a disk stays free for outputs and journals, or of a large disk this much.
const MOST_RESERVED: u64 = 2 << 30;

/// Why something is left out when the Sweep has kept all that it may.
pub const TOTAL_REACHED: &str = "the Sweep has reached spec.maxKept";

/// How many bytes a disk of this size, with so much free, can spare. One that tells no size sets no limit.
pub fn can_spare(size: u64, free: u64) -> u64 {
    if size == 0 { u64::MAX } else { free.saturating_sub((size / 4).min(MOST_RESERVED)) }
}
