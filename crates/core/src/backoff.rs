//! How long to wait before trying again something that keeps failing.

use crate::time::Span;

/// A pause that doubles with each failure in a row, up to a limit.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    first: Span,
    longest: Span,
}

impl Backoff {
    pub const fn from_secs(first: f64, longest: f64) -> Self {
        Self { first: Span::from_secs(first), longest: Span::from_secs(longest) }
    }

    /// The pause after a failure that follows `earlier_failures` others in a row.
    pub fn pause(self, earlier_failures: u32) -> Span {
        let doublings = i32::try_from(earlier_failures).unwrap_or(i32::MAX);
        (self.first * 2_f64.powi(doublings)).min(self.longest)
    }

    pub fn longest(self) -> Span {
        self.longest
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_pause_doubles_up_to_its_limit() {
        let pauses = [0, 1, 2, 3, u32::MAX].map(|failures| Backoff::from_secs(5.0, 30.0).pause(failures).as_secs());
        assert_eq!(pauses, [5.0, 10.0, 20.0, 30.0, 30.0]);
    }
}
