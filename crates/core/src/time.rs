//! Instants and spans of time. Both are seconds in an `f64`, which is also how the store keeps them.

use std::cmp::Ordering;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Div, Mul, Sub};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

/// An instant, counted from the Unix epoch, or in a simulation from its start.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(f64);

/// A length of time. Unlike `std::time::Duration` it can be negative or infinite, as estimates are.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Span(f64);

impl Time {
    /// Earlier than anything that has happened.
    pub const LONG_AGO: Self = Self(f64::MIN);

    pub const fn from_secs(seconds: f64) -> Self {
        Self(seconds)
    }

    /// The time by a reading of the system's clock.
    pub fn of(clock: SystemTime) -> Self {
        Self(clock.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64())
    }

    pub const fn as_secs(self) -> f64 {
        self.0
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn total_cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }

    pub fn round_to_millis(self) -> Self {
        Self((self.0 * 1000.0).round() / 1000.0)
    }
}

impl Span {
    pub const ZERO: Self = Self(0.0);
    pub const FOREVER: Self = Self(f64::INFINITY);

    pub const fn from_secs(seconds: f64) -> Self {
        Self(seconds)
    }

    pub const fn from_millis(millis: u64) -> Self {
        Self(millis as f64 / 1000.0)
    }

    pub const fn as_secs(self) -> f64 {
        self.0
    }

    /// Rounds down. A negative span gives 0.
    pub const fn as_millis(self) -> u64 {
        (self.0 * 1000.0) as u64
    }

    pub const fn is_finite(self) -> bool {
        self.0.is_finite()
    }

    pub fn min(self, other: Self) -> Self {
        Self(self.0.min(other.0))
    }

    pub fn max(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }

    pub fn clamp(self, shortest: Self, longest: Self) -> Self {
        Self(self.0.clamp(shortest.0, longest.0))
    }

    pub fn abs(self) -> Self {
        Self(self.0.abs())
    }

    pub fn total_cmp(&self, other: &Self) -> Ordering {
        self.0.total_cmp(&other.0)
    }

    pub fn round_up_to_secs(self) -> Self {
        Self(self.0.ceil())
    }

    pub fn round_to_millis(self) -> Self {
        Self((self.0 * 1000.0).round() / 1000.0)
    }
}

impl Sub for Time {
    type Output = Span;

    fn sub(self, earlier: Self) -> Span {
        Span(self.0 - earlier.0)
    }
}

impl Add<Span> for Time {
    type Output = Self;

    fn add(self, span: Span) -> Self {
        Self(self.0 + span.0)
    }
}

impl Sub<Span> for Time {
    type Output = Self;

    fn sub(self, span: Span) -> Self {
        Self(self.0 - span.0)
    }
}

impl Add for Span {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl AddAssign for Span {
    fn add_assign(&mut self, other: Self) {
        self.0 += other.0;
    }
}

impl Sub for Span {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<f64> for Span {
    type Output = Self;

    fn mul(self, factor: f64) -> Self {
        Self(self.0 * factor)
    }
}

impl Mul<Span> for f64 {
    type Output = Span;

    fn mul(self, span: Span) -> Span {
        Span(self * span.0)
    }
}

impl Div<f64> for Span {
    type Output = Self;

    fn div(self, divisor: f64) -> Self {
        Self(self.0 / divisor)
    }
}

impl Div for Span {
    type Output = f64;

    fn div(self, other: Self) -> f64 {
        self.0 / other.0
    }
}

impl Sum for Span {
    fn sum<I: Iterator<Item = Self>>(spans: I) -> Self {
        Self(spans.map(Self::as_secs).sum())
    }
}
