//! Turns each parameter value into the one text that tasks get.

use serde_json::Value;

use super::{Invalid, check_text};
use crate::api::Scalar;

/// The longest value, in bytes. Linux refuses an argument or a variable of over 128 KiB, and this limit leaves room for
/// the text around the value.
pub const LONGEST: usize = 64 * 1024;

pub fn text(field: &str, value: &Scalar) -> Result<String, Invalid> {
    let not_scalar = |what: &str| {
        Invalid::new(
            field,
            format!("is {what}; a value is a string, a number or a boolean, so quote it if you mean text"),
        )
    };
    match &value.0 {
        Value::String(text) if text.len() > LONGEST => Err(Invalid::new(
            field,
            format!("is {} bytes long, and the limit is {LONGEST}; pass a path instead", text.len()),
        )),
        Value::String(text) => check_text(field, text).map(|()| text.clone()),
        Value::Bool(flag) => Ok(flag.to_string()),
        // Rust prints the shortest digits that give the same float, and never an exponent. Adding 0 turns -0 into 0.
        Value::Number(number) => Ok(match number.as_f64().filter(|_| number.is_f64()) {
            Some(float) => (float + 0.0).to_string(),
            None => number.to_string(),
        }),
        Value::Null => Err(not_scalar("null")),
        Value::Array(_) => Err(not_scalar("a list")),
        Value::Object(_) => Err(not_scalar("a map")),
    }
}

/// Whether a list has both booleans and strings. kubectl turns an unquoted `no` or `on` into a boolean, and such a mix
/// is the only sign that it has done so.
pub fn mixes_booleans_and_text(values: &[Scalar]) -> bool {
    values.iter().any(|value| value.0.is_boolean()) && values.iter().any(|value| value.0.is_string())
}

pub fn texts(field: &str, values: &[Scalar]) -> Result<Vec<String>, Invalid> {
    if mixes_booleans_and_text(values)
        && let Some((position, Scalar(flag))) = values.iter().enumerate().find(|(_, value)| value.0.is_boolean())
    {
        let words = if *flag == true { "y, yes or on" } else { "n, no or off" };
        let problem = format!(
            "is the boolean {flag} in a list with text, which is what kubectl makes of an unquoted {words}; quote the \
             word that you mean, such as \"{flag}\""
        );
        return Err(Invalid::new(format!("{field}[{position}]"), problem));
    }
    values.iter().enumerate().map(|(position, value)| text(&format!("{field}[{position}]"), value)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn of(json: &str) -> Result<String, Invalid> {
        text("v", &Scalar(serde_json::from_str(json).unwrap()))
    }

    #[test]
    fn a_number_has_one_spelling() {
        let cases = [("1e-4", "0.0001"), ("1.0", "1"), ("20200219", "20200219"), ("-0.0", "0"), ("0.10", "0.1")];
        let more = [
            ("9007199254740993", "9007199254740993"),
            ("1e21", "1000000000000000000000"),
            ("true", "true"),
            (r#""1.0""#, "1.0"),
        ];
        for (json, expected) in cases.into_iter().chain(more) {
            assert_eq!(of(json).unwrap(), expected);
        }
    }

    #[test]
    fn null_lists_maps_and_nul_are_refused() {
        for (json, word) in [("null", "null"), ("[1]", "a list"), ("{}", "a map"), (r#""a\u0000""#, "NUL")] {
            assert!(of(json).unwrap_err().problem.contains(word));
        }
    }
}
