//! The speeds of pools. A speed means something only beside those of other pools.

use serde::{Deserialize, Serialize};

use super::geometric_mean;
use crate::time::{Span, Time};

/// A pool that is thought slow may get no task that could show otherwise. So what is known of it is forgotten after this.
const MEMORY: Span = Span::from_secs(7.0 * 86_400.0);
/// A speed is stored anew when it has changed by this factor.
const LEAST_CHANGE: f64 = 1.05;

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Speed {
    pub value: f64,
    pub measured: Time,
}

impl Speed {
    /// The speed, unless it is too old to be believed.
    pub fn at(self, now: Time) -> Option<f64> {
        (now - self.measured < MEMORY).then_some(self.value)
    }

    /// Whether a newer measurement is worth a write.
    pub fn is_outdated_by(self, newer: Self) -> bool {
        (newer.value / self.value).ln().abs() > LEAST_CHANGE.ln() || newer.measured - self.measured > MEMORY / 7.0
    }
}

/// Brings `speeds` to the scale of `reference`, by the pools that both have. Without such a pool their geometric mean becomes
/// 1. A speed that is the only one says nothing, and is dropped.
pub fn rescale(speeds: &[Option<f64>], reference: &[Option<f64>]) -> Vec<Option<f64>> {
    let ratios = speeds.iter().zip(reference).filter_map(|(speed, known)| Some((*speed)? / (*known)?));
    let unit = geometric_mean(ratios).or(geometric_mean(speeds.iter().flatten().copied()));
    let unit = unit.filter(|_| speeds.iter().flatten().count() > 1);
    speeds.iter().map(|speed| Some((*speed)? / unit?)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pool_that_two_measurements_share_ties_their_scales_together() {
        assert_eq!(rescale(&[Some(8.0), Some(2.0), None], &[]), [Some(2.0), Some(0.5), None]);
        assert_eq!(rescale(&[None, Some(4.0), Some(1.0)], &[Some(9.0), Some(2.0), None]), [None, Some(2.0), Some(0.5)]);
        assert_eq!(rescale(&[Some(8.0), None], &[Some(1.0), Some(2.0)]), [None, None]);
    }
}
