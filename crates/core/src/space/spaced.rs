//! Numbers between two ends, to 12 significant digits.
//!
//! Task keys are computed from the text of these numbers, so that text must never change. The arithmetic therefore uses
//! only IEEE 754's four basic operations and the libm crate, and never the platform's math library.

use super::{Invalid, value};
use crate::api::{Scalar, Scale, Spaced};

/// Writes `number` times 10^`shift` in plain decimal, to 12 significant digits.
pub fn twelve_digits(number: f64, shift: i32) -> String {
    let scientific = format!("{:.11e}", number.abs());
    let (mantissa, exponent) = scientific.split_once('e').unwrap_or_default();
    let digits = mantissa.replace('.', "");
    let digits = digits.trim_end_matches('0');
    let whole = exponent.parse().unwrap_or(0) + shift + 1;
    let sign = if number < 0.0 { "-" } else { "" };
    let places = whole.unsigned_abs() as usize;
    match whole {
        _ if digits.is_empty() => "0".into(),
        ..=0 => format!("{sign}0.{}{digits}", "0".repeat(places)),
        _ if places >= digits.len() => format!("{sign}{digits:0<places$}"),
        _ => format!("{sign}{}.{}", &digits[..places], &digits[places..]),
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Span {
    pub from: f64,
    pub to: f64,
    pub scale: Scale,
}

impl Span {
    pub fn new(field: &str, from: &Scalar, to: &Scalar, scale: Option<Scale>) -> Result<Self, Invalid> {
        let scale = scale.unwrap_or_default();
        let end = |name: &str, end: &Scalar| {
            let field = format!("{field}.{name}");
            let text = value::text(&field, end)?;
            match text.parse::<f64>().ok().filter(|number| *number == 0.0 || (1e-300..=1e300).contains(&number.abs())) {
                Some(..=0.0) if scale == Scale::Log => {
                    Err(Invalid::new(field, format!("is {text:.40}, which has no logarithm; give a number above 0")))
                }
                Some(number) => Ok(number),
                None => Err(Invalid::new(
                    field,
                    format!(
                        "{text:.40?} is not a number in the supported range; give 0, or a magnitude from 1e-300 to 1e300"
                    ),
                )),
            }
        };
        Ok(Self { from: end("from", from)?, to: end("to", to)?, scale })
    }

    /// The number that lies `fraction` of the way from `from` to `to`.
    pub fn at(&self, fraction: f64) -> f64 {
        let between = |from: f64, to: f64| from + (to - from) * fraction;
        match self.scale {
            _ if fraction == 0.0 => self.from,
            _ if fraction == 1.0 => self.to,
            Scale::Linear => between(self.from, self.to),
            Scale::Log => libm::pow(10.0, between(libm::log10(self.from), libm::log10(self.to))),
        }
    }

    /// How far `number` lies on the way from `from` to `to`, from 0 to 1.
    pub fn fraction_of(&self, number: f64) -> f64 {
        let scaled = |number| if self.scale == Scale::Log { libm::log10(number) } else { number };
        let width = scaled(self.to) - scaled(self.from);
        if width == 0.0 { 0.5 } else { ((scaled(number) - scaled(self.from)) / width).clamp(0.0, 1.0) }
    }

    /// Whether two numbers that are `fraction` of the span apart are sure to differ in their first 12 digits.
    pub fn resolves(&self, fraction: f64) -> bool {
        let relative = match self.scale {
            Scale::Linear => (self.to - self.from) / self.from.abs().max(self.to.abs()),
            Scale::Log => libm::log10(self.to) - libm::log10(self.from),
        };
        relative.abs() * fraction > 1e-10
    }

    /// Both ends as whole multiples of one power of ten, and the exponent of that power. Returns `None` if multiplying
    /// an end by an index could overflow.
    fn whole(&self) -> Option<(i128, i128, i32)> {
        let parts = |number: f64| {
            let text = format!("{number:e}");
            let (mantissa, exponent) = text.split_once('e')?;
            let decimals = mantissa.split_once('.').map_or(0, |(_, decimals)| decimals.len() as i32);
            Some((mantissa.replace('.', "").parse::<i128>().ok()?, exponent.parse::<i32>().ok()? - decimals))
        };
        let from = parts(self.from)?;
        let to = parts(self.to)?;
        let shift = from.1.min(to.1);
        let scaled = |(digits, exponent): (i128, i32)| {
            let whole = digits.checked_mul(10_i128.checked_pow(exponent.abs_diff(shift))?)?;
            (whole.unsigned_abs() < 1 << 94).then_some(whole)
        };
        Some((scaled(from)?, scaled(to)?, shift))
    }
}

#[derive(Debug, Clone)]
pub struct Spacing {
    span: Span,
    /// The ends as integers, from [`Span::whole`]. With floats, the series from -0.3 to 0.1 would miss 0.
    whole: Option<(i128, i128, i32)>,
    pub count: u64,
}

impl Spacing {
    pub fn new(field: &str, spaced: &Spaced) -> Result<Self, Invalid> {
        let span = Span::new(field, &spaced.from, &spaced.to, spaced.scale)?;
        let whole = span.whole().filter(|_| span.scale == Scale::Linear);
        Ok(Self { span, whole, count: spaced.count.unsigned_abs() })
    }

    pub fn is_distinct(&self) -> bool {
        self.span.resolves(1.0 / self.count as f64)
    }

    pub fn get(&self, index: u32) -> String {
        let index = i128::from(index);
        let steps = i128::from(self.count.max(2) - 1);
        match self.whole {
            Some((from, to, shift)) => {
                twelve_digits((from * (steps - index) + to * index) as f64 / steps as f64, shift)
            }
            None => twelve_digits(self.span.at(index as f64 / steps as f64), 0),
        }
    }
}
