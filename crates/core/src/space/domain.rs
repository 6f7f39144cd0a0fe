//! The values that one range of a sample or of a search can take.
//!
//! Task keys are computed from these values, so no change to this module may change what [`Domain::at`] gives.

use std::borrow::Cow;

use super::spaced::{Span, twelve_digits};
use super::{Invalid, value};
use crate::api::{SampleRange, Scale};

/// The largest end of an integer range. Up to this size, an `f64` tells neighbouring whole numbers apart with room to
/// spare.
const LARGEST_INTEGER: f64 = 1e15;

#[derive(Debug, Clone)]
pub enum Domain {
    Real(Span),
    /// Whole numbers. The span's upper end is one more than the largest number.
    Integer(Span),
    Choice(Vec<String>),
}

impl Domain {
    pub fn new(field: &str, range: &SampleRange) -> Result<Self, Invalid> {
        let span = match range {
            SampleRange { from: Some(from), to: Some(to), values: None, .. } => {
                Span::new(field, from, to, range.scale)?
            }
            SampleRange { from: None, to: None, scale: None, integer: None, values: Some(values), .. } => {
                return value::texts(&format!("{field}.values"), values).map(Self::Choice);
            }
            _ => {
                return Err(Invalid::new(
                    field,
                    "give from and to (perhaps with scale and integer), or else values alone",
                ));
            }
        };
        if span.from > span.to {
            Err(Invalid::new(field, format!("from ({}) is above to ({}); swap them", span.from, span.to)))
        } else if range.integer != Some(true) {
            Ok(Self::Real(span))
        } else if [span.from, span.to].iter().all(|end| end.fract() == 0.0 && end.abs() <= LARGEST_INTEGER) {
            Ok(Self::Integer(Span { to: span.to + 1.0, ..span }))
        } else {
            Err(Invalid::new(
                field,
                "has integer: true, so from and to must be whole numbers of at most 1e15; round them",
            ))
        }
    }

    /// The value that lies `fraction` of the way through the range.
    pub fn at(&self, fraction: f64) -> Cow<'_, str> {
        match self {
            Self::Real(span) => twelve_digits(span.at(fraction), 0).into(),
            Self::Integer(span) => {
                // A power that should be whole may fall just short of it.
                let number = span.at(fraction) * if span.scale == Scale::Log { 1.0 + 1e-14 } else { 1.0 };
                (number.floor().clamp(span.from, span.to - 1.0) as i64).to_string().into()
            }
            Self::Choice(values) => {
                Cow::Borrowed(&values[((fraction * values.len() as f64) as usize).min(values.len() - 1)])
            }
        }
    }

    /// How far through the range a value lies, or `None` if the range does not have it. A whole number or a listed value
    /// is placed in the middle of the fractions that give it.
    pub fn fraction_of(&self, value: &str) -> Option<f64> {
        match self {
            Self::Real(span) => {
                let [from, to] = [span.from, span.to].map(|end| twelve_digits(end, 0).parse().unwrap_or(end));
                let number = value.parse().ok().filter(|number| (from..=to).contains(number))?;
                Some(span.fraction_of(number))
            }
            Self::Integer(span) => {
                let number = value.parse::<i64>().ok()? as f64;
                let middle = || f64::midpoint(span.fraction_of(number), span.fraction_of(number + 1.0));
                (span.from..span.to).contains(&number).then(middle)
            }
            Self::Choice(values) => {
                Some((values.iter().position(|known| known == value)? as f64 + 0.5) / values.len() as f64)
            }
        }
    }

    /// How many values there are, unless they are real numbers.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Real(span) => (span.from == span.to).then_some(1),
            Self::Integer(span) => Some((span.to - span.from) as u64),
            Self::Choice(values) => Some(values.len() as u64),
        }
    }

    /// The value with this index, which must be below [`Self::size`].
    pub fn nth(&self, index: u64) -> Cow<'_, str> {
        match self {
            Self::Real(_) => self.at(0.0),
            Self::Integer(span) => (span.from as i64 + index as i64).to_string().into(),
            Self::Choice(values) => Cow::Borrowed(&values[index as usize]),
        }
    }
}
