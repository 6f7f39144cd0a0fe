//! What stands in for a Secret's value, in logs and messages.

pub const MASK: &str = "***";
/// A shorter value, such as `1` or `admin`, would be found all over a log.
pub const SHORTEST_MASKED: usize = 8;
