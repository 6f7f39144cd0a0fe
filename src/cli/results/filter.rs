//! `--where`: conditions on the columns of the results table.

use std::cmp::Ordering;
use std::str::FromStr;

use rust_decimal::Decimal;

use crate::cli::BadInput;
use crate::cli::output::{harmless, plain};
use crate::store::Cell;

/// A sign comes before any sign that it starts with, so that the longest is found first.
const SIGNS: [&str; 6] = ["!=", "<=", ">=", "=", "<", ">"];

/// A number for comparisons. The decimal tells apart numbers that a float cannot, such as two seeds of 64 bits.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub struct Number(f64, Option<Decimal>);

fn decimal(text: &str) -> Option<Decimal> {
    Decimal::from_str_exact(text).or_else(|_| Decimal::from_scientific(text)).ok()
}

impl Number {
    pub fn new(text: &str) -> Option<Self> {
        text.parse().ok().filter(|number: &f64| !number.is_nan()).map(|number| Self(number, decimal(text)))
    }
}

/// Whether a value is the `wanted` one. The user may write a number as it is in the manifest, such as 0.50, although
/// the task gets 0.5.
fn same(value: &str, wanted: &str) -> bool {
    value == wanted
        || (!wanted.starts_with('0') || wanted.starts_with("0."))
            && decimal(wanted).is_some_and(|number| number.normalize().to_string() == value)
}

/// Returns the index of a column that a flag names.
pub fn column_index(flag: &str, name: &str, columns: &[String]) -> Result<usize, BadInput> {
    let unknown =
        || BadInput(format!("{flag}: there is no column {name:?}; the columns are {}", harmless(&columns.join(", "))));
    columns.iter().position(|column| column == name).ok_or_else(unknown)
}

#[derive(Clone)]
pub struct Condition {
    column: String,
    sign: &'static str,
    value: String,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (column, rest) = text.split_at(text.find(['!', '<', '=', '>']).unwrap_or(text.len()));
        let found = SIGNS.into_iter().find(|sign| rest.starts_with(sign));
        let sign = found.ok_or("write it like zeta=0.5, with one of = != < <= > >=")?;
        // Spaces around the sign are layout only if they are on both sides.
        let value = if column.ends_with(' ') { rest[sign.len()..].trim() } else { &rest[sign.len()..] };
        if sign.starts_with(['<', '>']) && Number::new(value).is_none() {
            return Err(format!("{sign} compares numbers, and {value:?} is not one"));
        }
        Ok(Self { column: column.trim().into(), sign, value: value.into() })
    }
}

impl Condition {
    fn holds(&self, cell: &Cell) -> bool {
        self.holds_for_text(&plain(cell), cell.as_deref().is_some_and(|json| json.get().starts_with('"')))
    }

    fn holds_for_text(&self, text: &str, is_text: bool) -> bool {
        let order = Number::new(text).zip(Number::new(&self.value)).and_then(|(ours, given)| ours.partial_cmp(&given));
        let equal = || same(text, &self.value) || (!is_text && order == Some(Ordering::Equal));
        match self.sign {
            "=" => equal(),
            "!=" => !equal(),
            "<" => order.is_some_and(Ordering::is_lt),
            "<=" => order.is_some_and(Ordering::is_le),
            ">" => order.is_some_and(Ordering::is_gt),
            _ => order.is_some_and(Ordering::is_ge),
        }
    }
}

/// A list of conditions, each with the index of its column.
pub struct Filter(Vec<(usize, Condition)>);

impl Filter {
    pub fn new(conditions: Vec<Condition>, columns: &[String]) -> Result<Self, BadInput> {
        let mut indexed = Vec::new();
        for condition in conditions {
            indexed.push((column_index("--where", &condition.column, columns)?, condition));
        }
        Ok(Self(indexed))
    }

    pub fn matches(&self, row: &[Cell]) -> bool {
        self.all_hold(|index, condition| condition.holds(&row[index]))
    }

    /// Whether a point meets the conditions. Its values are text, as a task gets them.
    pub fn matches_point(&self, values: &[impl AsRef<str>]) -> bool {
        self.all_hold(|index, condition| condition.holds_for_text(values[index].as_ref(), true))
    }

    /// Whether all the conditions hold. Of several `=` conditions on one column, only one needs to hold.
    fn all_hold(&self, holds: impl Fn(usize, &Condition) -> bool) -> bool {
        let equals_any =
            |index: usize| self.0.iter().any(|(other, one)| *other == index && one.sign == "=" && holds(index, one));
        self.0.iter().all(|(index, one)| if one.sign == "=" { equals_any(*index) } else { holds(*index, one) })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::value::RawValue;

    use super::*;

    #[test]
    fn a_number_matches_in_any_spelling_and_a_padded_one_only_in_its_own() {
        let cases = [("0.5", "0.50"), ("0.0001", "1e-4"), ("007", "007"), ("7", "007"), ("007", "7")];
        assert_eq!(cases.map(|(value, wanted)| same(value, wanted)), [true, true, true, false, false]);
    }

    #[test]
    fn each_sign_compares_as_it_reads() {
        for (json, condition, holds) in [
            ("1.10", "a=1.1", true),
            (r#""1.10""#, "a=1.1", false),
            (r#""10""#, "a > 9", true),
            ("9007199254740993", "a>9007199254740992", true),
            ("1e-3", "a<=0.001", true),
            ("1e-3", "a<0.001", false),
            ("2", "a>=2", true),
            (r#""NaN""#, "a<1", false),
            ("null", "a<1", false),
            ("null", "a=", true),
            (r#""x=y""#, "a!=x=y", false),
        ] {
            let cell = RawValue::from_string(json.into()).ok();
            assert_eq!(condition.parse::<Condition>().unwrap().holds(&cell), holds, "{json} {condition}");
        }
    }
}
