//! Checks an object against its CRD's schema, as the API server would, with a remedy for each mistake.

use std::sync::LazyLock;

use regex::Regex;
use serde_json::{Value, json};

use crate::api::{BackendPool, Sweep, schema_of};
use crate::space::{Invalid, closest};

static SWEEP: LazyLock<Value> = LazyLock::new(schema_of::<Sweep>);
static POOL: LazyLock<Value> = LazyLock::new(schema_of::<BackendPool>);

/// Checks a Sweep or a BackendPool. Also drops its null fields, and the status of an object saved from a cluster.
pub fn check(object: &mut Value) -> Result<(), Invalid> {
    let mut schema = if object["kind"] == "Sweep" { SWEEP.clone() } else { POOL.clone() };
    let name = |most| {
        let description = "Lower-case letters, digits and dashes.";
        let pattern = "^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$";
        json!({"type": "string", "maxLength": most, "pattern": pattern, "description": description})
    };
    schema["required"] = json!(["metadata", "spec"]);
    schema["properties"]["kind"] = json!({"type": "string"});
    schema["properties"]["apiVersion"] = json!({"type": "string", "enum": ["sweepgrid.dev/v1alpha1"]});
    schema["properties"]["metadata"] = json!({
        "type": "object",
        "required": ["name"],
        "x-kubernetes-preserve-unknown-fields": true,
        "properties": {"name": name(253), "namespace": name(63)},
    });
    if let Some(fields) = object.as_object_mut() {
        fields.remove("status");
    }
    walk("", object, &schema)
}

fn check_type(value: &Value, schema: &Value) -> Result<(), String> {
    let (fits, wanted) = match schema["type"].as_str() {
        Some("object") => (value.is_object(), "a map of fields"),
        Some("array") => (value.is_array(), "a list, such as [a, b]"),
        Some("string") => (value.is_string(), "text"),
        Some("integer") => (value.is_i64(), "a whole number"),
        Some("boolean") => (value.is_boolean(), "true or false"),
        _ if schema["x-kubernetes-int-or-string"] == true => {
            (value.is_string() || value.is_i64(), "text or a whole number")
        }
        _ => return Ok(()),
    };
    match value {
        _ if fits => Ok(()),
        Value::Number(_) | Value::Bool(_) if schema["pattern"].is_string() => Err(pattern_mismatch(value, schema)),
        Value::Number(_) | Value::Bool(_) if wanted.starts_with("text") => {
            Err(format!("must be {wanted}; quote it: \"{value}\""))
        }
        Value::Object(_) if wanted.starts_with("text") => {
            Err(format!("must be {wanted}, and is a map; quote text that holds \": \""))
        }
        _ => Err(format!("must be {wanted}")),
    }
}

fn pattern_mismatch(value: &Value, schema: &Value) -> String {
    let description = schema["description"].as_str().map(|text| text.replace('\n', " "));
    let remedy =
        description.unwrap_or_else(|| format!("It must match {}.", schema["pattern"].as_str().unwrap_or_default()));
    format!("{:.80} does not have the right form. {remedy}", value.to_string())
}

fn check_bounds(value: &Value, schema: &Value) -> Result<(), String> {
    let (measure, least, most, unit) = match value {
        Value::String(text) => (Some(text.chars().count() as f64), "minLength", "maxLength", " characters"),
        Value::Array(items) => (Some(items.len() as f64), "minItems", "maxItems", " items"),
        Value::Object(fields) => (Some(fields.len() as f64), "minProperties", "maxProperties", " entries"),
        _ => (value.as_f64(), "minimum", "maximum", ""),
    };
    let verb = if unit.is_empty() { "is" } else { "has" };
    match (measure, schema[least].as_f64(), schema[most].as_f64()) {
        (Some(0.0), Some(1.0), _) if !unit.is_empty() => Err("is empty; give at least one, or leave it out".into()),
        (Some(measure), Some(least), _) if measure < least => {
            Err(format!("{verb} {measure}{unit}; give at least {least}"))
        }
        (Some(measure), _, Some(most)) if measure > most => Err(format!("{verb} {measure}{unit}; give at most {most}")),
        _ => Ok(()),
    }
}

fn check_choice(value: &Value, schema: &Value) -> Result<(), String> {
    if let Some(choices) = schema["enum"].as_array().filter(|choices| !choices.contains(value)) {
        return Err(format!(
            "is {value}; write {}",
            choices.iter().filter_map(Value::as_str).collect::<Vec<_>>().join(" or ")
        ));
    }
    let pattern = schema["pattern"].as_str().and_then(|pattern| Regex::new(pattern).ok());
    if pattern.zip(value.as_str()).is_some_and(|(pattern, text)| !pattern.is_match(text)) {
        return Err(pattern_mismatch(value, schema));
    }
    let set = value.as_array().filter(|_| schema["x-kubernetes-list-type"] == "set").map_or(&[][..], Vec::as_slice);
    let repeat = set.iter().enumerate().find(|(index, item)| set[..*index].contains(item));
    match repeat {
        Some((_, item)) => Err(format!("has {item} twice; remove one")),
        None => Ok(()),
    }
}

fn walk(path: &str, value: &mut Value, schema: &Value) -> Result<(), Invalid> {
    for check in [check_type, check_bounds, check_choice] {
        check(value, schema).map_err(|problem| Invalid::new(path, problem))?;
    }
    let field = |name: &str| if path.is_empty() { name.to_string() } else { format!("{path}.{name}") };
    match value {
        Value::Array(items) if schema["type"] == "array" => {
            for (index, item) in items.iter_mut().enumerate() {
                walk(&format!("{path}[{index}]"), item, &schema["items"])?;
            }
            Ok(())
        }
        Value::Object(fields) if schema["type"] == "object" => {
            let known: Vec<_> =
                schema["properties"].as_object().into_iter().flatten().map(|(name, _)| name.as_str()).collect();
            let open =
                schema["x-kubernetes-preserve-unknown-fields"] == true || schema["additionalProperties"].is_object();
            if let Some(unknown) = fields.keys().find(|name| !open && !known.contains(&name.as_str())) {
                let hint = match closest(unknown, known.iter().copied()) {
                    Some(likely) => format!("did you mean {likely:?}?"),
                    None if known.is_empty() => "remove it".into(),
                    None => format!("the fields here are {}", known.join(", ")),
                };
                return Err(Invalid::new(field(unknown), format!("is not a field; {hint}")));
            }
            fields.retain(|_, value| !value.is_null());
            let mut required = schema["required"].as_array().into_iter().flatten().filter_map(Value::as_str);
            if let Some(missing) = required.find(|name| !fields.contains_key(*name)) {
                return Err(Invalid::new(field(missing), "is missing; add it"));
            }
            let field_schema = |name: &str| schema["properties"].get(name).unwrap_or(&schema["additionalProperties"]);
            fields.iter_mut().try_for_each(|(name, value)| walk(&field(name), value, field_schema(name)))
        }
        _ => Ok(()),
    }
}
