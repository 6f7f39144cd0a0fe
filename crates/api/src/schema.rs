//! The schema against which a command checks a manifest.

use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use schemars::{JsonSchema, Schema};
use serde_json::Value;

/// The schema of a kind, with the same types and bounds as its CRD has. Making the CRD takes ten times as long, which
/// would be most of the time of a short command.
pub fn schema_of<K: JsonSchema>() -> Value {
    let settings = SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
    settings.with_transform(RecursiveTransform(list_choices)).into_generator().into_root_schema_for::<K>().to_value()
}

/// An enum has an alternative for each of its variants, and a CRD has one list of their names.
fn list_choices(schema: &mut Schema) {
    let mut choices = Vec::new();
    add_choices(schema.as_value(), &mut choices);
    if !choices.is_empty() {
        schema.insert("type".into(), "string".into());
        schema.insert("enum".into(), choices.into());
    }
}

fn add_choices(schema: &Value, choices: &mut Vec<Value>) {
    for alternative in ["oneOf", "anyOf"].iter().filter_map(|key| schema[key].as_array()).flatten() {
        choices.extend(alternative["enum"].as_array().into_iter().flatten().filter(|it| it.is_string()).cloned());
        add_choices(alternative, choices);
    }
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;
    use serde_json::json;

    use super::*;
    use crate::{BackendPool, Sweep};

    /// Every rule of a schema, as a line with its path. A null is no value, and is dropped before any check.
    fn rules(path: &str, schema: &Value, lines: &mut Vec<String>) {
        for (key, value) in schema.as_object().into_iter().flatten() {
            match (key.as_str(), value) {
                ("nullable" | "oneOf" | "anyOf", _) => {}
                ("description", _) if schema["pattern"].is_null() => {}
                ("properties", Value::Object(fields)) => {
                    fields.iter().for_each(|(name, field)| rules(&format!("{path}.{name}"), field, lines));
                }
                ("items" | "additionalProperties", Value::Object(_)) => rules(&format!("{path}[]"), value, lines),
                ("enum" | "required", Value::Array(names)) => {
                    let mut names: Vec<_> = names.iter().filter_map(Value::as_str).collect();
                    if key == "required" {
                        names.sort_unstable();
                    }
                    lines.push(format!("{path} {key} {names:?}"));
                }
                (_, Value::Number(number)) => lines.push(format!("{path} {key} {:?}", number.as_f64())),
                _ => lines.push(format!("{path} {key} {value}")),
            }
        }
    }

    fn assert_agrees<K: JsonSchema + CustomResourceExt>() {
        let of_crd = json!(K::crd())["spec"]["versions"][0]["schema"]["openAPIV3Schema"].take();
        let [ours, theirs] = [schema_of::<K>(), of_crd].map(|schema| {
            let mut lines = Vec::new();
            rules("spec", &schema["properties"]["spec"], &mut lines);
            lines
        });
        let lacking: Vec<_> = theirs.iter().filter(|line| !ours.contains(line)).collect();
        let extra: Vec<_> = ours.iter().filter(|line| !theirs.contains(line)).collect();
        assert!(ours.len() > 100 && lacking.is_empty() && extra.is_empty(), "lacks {lacking:#?}, and adds {extra:#?}");
    }

    #[test]
    fn it_has_the_rules_of_the_crd() {
        assert_agrees::<Sweep>();
        assert_agrees::<BackendPool>();
    }
}
