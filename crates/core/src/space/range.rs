//! A range of numbers in exact decimal steps. A number is computed from its index, so the range is never held as a
//! list.

use rust_decimal::Decimal;

use super::{Invalid, value};
use crate::api::{Range, Scalar};

/// A `range` entry. Its numbers are held as whole multiples of 10^-scale, so that no step is rounded.
#[derive(Debug, Clone)]
pub struct Steps {
    from: i128,
    step: i128,
    scale: usize,
    width: usize,
    pub count: u128,
}

fn number(field: &str, value: &Scalar) -> Result<Decimal, Invalid> {
    let text = value::text(field, value)?;
    let parsed = Decimal::from_str_exact(&text).or_else(|error| match text.contains(['e', 'E']) {
        true => Decimal::from_scientific(&text),
        false => Err(error),
    });
    parsed.map_err(|_| {
        Invalid::new(field, format!("{text:?} is not a number of at most 28 digits; give one, or list the values"))
    })
}

impl Steps {
    pub fn new(field: &str, range: &Range) -> Result<Self, Invalid> {
        let from = number(&format!("{field}.from"), &range.from)?;
        let to = number(&format!("{field}.to"), &range.to)?;
        let step_field = format!("{field}.step");
        let step = range.step.as_ref().map_or(Ok(Decimal::ONE), |step| number(&step_field, step))?;
        if step.is_zero() {
            return Err(Invalid::new(step_field, "is 0; give a positive step, or a negative one to descend"));
        }
        if from != to && (to > from) != step.is_sign_positive() {
            let remedy =
                format!("a step of {step} never gets from {from} to {to}; use step: {}, or swap the ends", -step);
            return Err(Invalid::new(step_field, remedy));
        }
        let scale = from.scale().max(to.scale()).max(step.scale());
        let whole = |number: Decimal| {
            let whole = number
                .mantissa()
                .checked_mul(10_i128.pow(scale - number.scale()))
                .filter(|whole| whole.abs() < i128::MAX / 2);
            whole.ok_or_else(|| Invalid::new(field, "the step is too fine for numbers this large; use a coarser one"))
        };
        let from = whole(from)?;
        let to = whole(to)?;
        let step = whole(step)?;
        let width = range.width.unwrap_or(0).unsigned_abs() as usize;
        Ok(Self { from, step, scale: scale as usize, width, count: ((to - from) / step).unsigned_abs() + 1 })
    }

    /// The least and the greatest number, or the nearest floats.
    pub fn ends(&self) -> (f64, f64) {
        let last = self.from + self.step * (self.count - 1) as i128;
        let float = |whole: i128| format!("{whole}e-{}", self.scale).parse().unwrap_or(f64::NAN);
        (float(self.from.min(last)), float(self.from.max(last)))
    }

    pub fn get(&self, index: u32) -> String {
        let number = self.from + self.step * i128::from(index);
        let digits = format!("{:01$}", number.unsigned_abs(), self.scale + self.width.max(1));
        let (whole, fraction) = digits.split_at(digits.len() - self.scale);
        let fraction = fraction.trim_end_matches('0');
        format!("{}{whole}{}{fraction}", if number < 0 { "-" } else { "" }, if fraction.is_empty() { "" } else { "." })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn values(range: Value) -> Result<String, String> {
        let steps = Steps::new("r", &serde_json::from_value(range).unwrap()).map_err(|invalid| invalid.to_string())?;
        Ok((0..steps.count as u32).map(|index| steps.get(index)).collect::<Vec<_>>().join(" "))
    }

    #[test]
    fn steps_are_exact_and_include_both_ends() {
        for (range, expected) in [
            (json!({"from": 1, "to": 3}), "1 2 3"),
            (json!({"from": 0, "to": 0.3, "step": 0.1}), "0 0.1 0.2 0.3"),
            (json!({"from": 1, "to": -1, "step": -0.5}), "1 0.5 0 -0.5 -1"),
            (json!({"from": 1, "to": 10, "step": 4}), "1 5 9"),
            (json!({"from": 5, "to": 5, "step": -1}), "5"),
            (json!({"from": -1, "to": 100, "step": 50.5, "width": 3}), "-001 049.5 100"),
            (json!({"from": "1e-4", "to": "0.0002", "step": 1e-4}), "0.0001 0.0002"),
            (json!({"from": 9007199254740993_i64, "to": 9007199254740994_i64}), "9007199254740993 9007199254740994"),
        ] {
            assert_eq!(values(range).unwrap(), expected);
        }
    }

    #[test]
    fn a_range_that_never_arrives_names_the_remedy() {
        let error = values(json!({"from": 5, "to": 1})).unwrap_err();
        assert_eq!(error, "r.step: a step of 1 never gets from 5 to 1; use step: -1, or swap the ends");
        assert!(values(json!({"from": 1, "to": 5, "step": 0})).unwrap_err().starts_with("r.step: is 0"));
        assert!(values(json!({"from": "a", "to": 5})).unwrap_err().starts_with("r.from: \"a\" is not a number"));
        assert!(values(json!({"from": 1e27, "to": 2e27, "step": 1e-27})).unwrap_err().contains("too fine"));
    }
}
