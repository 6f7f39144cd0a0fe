//! The small value types that the kinds share.

use std::borrow::Cow;
use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

/// A Go-style duration, such as `0.74s`, `20m` or `1h30m`. It is kept as text and parsed on use, so that a bad duration
/// breaks only the object that holds it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Duration(pub String);

const UNITS: [(&str, f64); 4] = [("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
const TEN_YEARS: f64 = 87_600.0 * 3600.0;

impl Duration {
    /// The length in seconds, or why the text is not a duration.
    pub fn seconds(&self) -> Result<f64, String> {
        let bad = || format!("{:?} is not a duration; write it like 90s, 20m or 1h30m", self.0);
        let mut rest = self.0.as_str();
        let mut total = 0.0;
        loop {
            let (number, tail) = rest.split_at(rest.find(|c: char| !c.is_ascii_digit() && c != '.').ok_or_else(bad)?);
            let (unit, scale) = UNITS.iter().find(|(unit, _)| tail.starts_with(unit)).ok_or_else(bad)?;
            total += number.parse::<f64>().map_err(|_| bad())? * scale;
            rest = &tail[unit.len()..];
            if total > TEN_YEARS {
                return Err(format!("{} is over ten years; give a shorter time", self.0));
            } else if rest.is_empty() {
                return Ok(total);
            }
        }
    }

    /// Writes a number of seconds as a duration, rounded to about three digits.
    pub fn from_seconds(seconds: f64) -> Self {
        let whole = seconds.round() as u64;
        Self(match seconds {
            ..1.0 => format!("{}s", (seconds * 1000.0).round() / 1000.0),
            ..100.0 => format!("{}s", (seconds * 100.0).round() / 100.0),
            _ => [(whole / 3600, "h"), (whole / 60 % 60, "m"), (whole % 60, "s")]
                .iter()
                .filter(|(count, _)| *count > 0)
                .map(|(count, unit)| format!("{count}{unit}"))
                .collect(),
        })
    }
}

impl fmt::Display for Duration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl JsonSchema for Duration {
    fn schema_name() -> Cow<'static, str> {
        "Duration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "maxLength": 32, "pattern": r"^([0-9]+(\.[0-9]+)?(ms|s|m|h))+$"})
    }
}

/// A Kubernetes quantity, such as `2`, `500m` or `4Gi`. A fraction must be quoted.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Quantity(pub IntOrString);

impl Quantity {
    /// The amount as a plain number, or why the text is not a quantity.
    pub fn amount(&self) -> Result<f64, String> {
        let text = match &self.0 {
            IntOrString::Int(number) => return Ok(f64::from(*number)),
            IntOrString::String(text) => text,
        };
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let power =
            |units: [&str; 5], base: f64| units.iter().position(|known| *known == unit).map(|at| base.powi(at as i32));
        let scale = power(["", "k", "M", "G", "T"], 1000.0).or_else(|| power(["", "Ki", "Mi", "Gi", "Ti"], 1024.0));
        let scale = if unit == "m" { Some(0.001) } else { scale };
        match (number.parse::<f64>(), scale) {
            (Ok(number), Some(scale)) => Ok(number * scale),
            _ => Err(format!("{text:?} is not a quantity; write it like 2 or 4Gi")),
        }
    }
}

impl JsonSchema for Quantity {
    fn schema_name() -> Cow<'static, str> {
        "Quantity".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let pattern = r"^[0-9]{1,18}(\.[0-9]{1,9})?(m|k|[MGT]|[KMGT]i)?$";
        json_schema!({"x-kubernetes-int-or-string": true, "pattern": pattern, "minimum": 0, "maximum": i32::MAX})
    }
}

/// A string, a number or a boolean. A CRD's schema cannot express that choice, so the operator checks the type.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Scalar(pub serde_json::Value);

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-preserve-unknown-fields": true})
    }
}

/// One item of a command.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Argument {
    /// A whole number, which the program gets in decimal.
    Integer(i64),
    /// A text, in which `$(name)` and `$(env.NAME)` are replaced.
    Text(String),
}

impl JsonSchema for Argument {
    fn schema_name() -> Cow<'static, str> {
        "Argument".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"x-kubernetes-int-or-string": true})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_are_read_as_go_reads_them() {
        for (text, seconds) in [("0.74s", 0.74), ("20m", 1200.0), ("1h30m", 5400.0), ("250ms", 0.25), ("0s", 0.0)] {
            assert_eq!(Duration(text.into()).seconds(), Ok(seconds));
        }
        for text in ["", "10", "s", "1d", "-1s", "1.2.3s", "1h 30m", "99999999h"] {
            assert!(Duration(text.into()).seconds().is_err(), "{text}");
        }
    }

    #[test]
    fn quantities_are_read_as_kubernetes_reads_them() {
        let amount = |text: &str| Quantity(IntOrString::String(text.into())).amount().ok();
        assert_eq!(["2", "500m", "1.5Ki", "3G"].map(amount), [2.0, 0.5, 1536.0, 3e9].map(Some));
        assert_eq!(["4GB", "Gi", ""].map(amount), [None; 3]);
    }

    #[test]
    fn durations_are_written_short() {
        for (seconds, text) in [(0.0, "0s"), (0.0123, "0.012s"), (3.441, "3.44s"), (351.4, "5m51s"), (7200.0, "2h")] {
            assert_eq!(Duration::from_seconds(seconds).0, text);
        }
    }
}
