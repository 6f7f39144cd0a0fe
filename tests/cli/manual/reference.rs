//! Writes docs/reference/fields.md from the CRDs.

use std::collections::{HashMap, VecDeque};
use std::fs;

use serde_json::{Value, json};

use super::{ROOT, anchor};

const RENEW: &str = "SWEEPGRID_RENEW=1 cargo test --test cli reference";
const KINDS: [&str; 4] = ["Sweep", "BackendPool", "Shard", "Worker"];
/// An object with more fields has a table of its own.
const MOST_INLINE: usize = 5;

fn words(schema: &Value) -> String {
    let description = schema["description"].as_str().unwrap_or_default();
    description.split_whitespace().collect::<Vec<_>>().join(" ").replace('|', "\\|")
}

fn fields(schema: &Value) -> impl Iterator<Item = (&String, &Value)> {
    schema["properties"].as_object().into_iter().flatten()
}

fn kind_of(schema: &Value) -> String {
    let choices = schema["enum"].as_array().into_iter().flatten().filter_map(Value::as_str);
    let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
    let pattern = schema["pattern"].as_str().unwrap_or_default();
    match (schema["type"].as_str(), schema["minimum"].as_f64(), schema["maximum"].as_f64()) {
        _ if !choices.is_empty() => choices.join(", "),
        _ if pattern.contains("Ki") || pattern.contains("KMG") => "quantity".into(),
        _ if schema["x-kubernetes-int-or-string"] == true => "string or integer".into(),
        (Some("string"), ..) if pattern.contains("ms|") => "duration".into(),
        (Some("string"), ..) if schema["format"] == "date-time" => "time".into(),
        (Some("array"), ..) => format!("list of {}", kind_of(&schema["items"])),
        (Some("object"), ..) if schema["additionalProperties"].is_object() => {
            format!("map of {}", kind_of(&schema["additionalProperties"]))
        }
        (Some(kind), Some(least), Some(most)) => format!("{kind}, {least} to {most}"),
        (Some(kind), Some(least), None) => format!("{kind}, from {least}"),
        (Some(kind), ..) => kind.into(),
        (None, ..) => "scalar".into(),
    }
}

#[derive(Default)]
struct Reference<'a> {
    text: String,
    /// The tables still to write, by their headings.
    tables: VecDeque<(String, &'a Value)>,
    /// Where each object was first described, by its fields and their meanings: a path, and the heading above it.
    described: HashMap<Vec<(&'a String, String)>, (String, String)>,
}

impl<'a> Reference<'a> {
    fn rows(&mut self, heading: &str, prefix: &str, object: &'a Value) {
        let is_required = |name| object["required"].as_array().is_some_and(|names| names.contains(&json!(name)));
        let mut all: Vec<_> = fields(object).collect();
        // Of `task` and `stepDefaults`, which are alike, the first gets the table.
        all.sort_by_key(|(name, _)| (!is_required(*name), *name != "task"));
        for (name, field) in all {
            let (inner, mark) = if field["type"] == "array" { (&field["items"], "[]") } else { (field, "") };
            let (path, shape) = (format!("{prefix}{name}{mark}"), fields(inner).map(|(name, it)| (name, words(it))));
            let (shape, whole) = (shape.collect::<Vec<_>>(), format!("{heading}.{path}"));
            let (earlier, is_large) = (self.described.get(&shape).cloned(), shape.len() > MOST_INLINE);
            let kind = match &earlier {
                Some((path, heading)) => format!("{}, as [`{path}`](#{})", kind_of(field), anchor(heading)),
                None if is_large => format!("[{}](#{})", kind_of(field), anchor(&whole)),
                None => kind_of(field),
            };
            let required = if is_required(name) { ", required" } else { "" };
            self.text += &format!("| `{prefix}{name}` | {kind}{required} | {} |\n", words(field));
            if earlier.is_some() || shape.is_empty() {
                continue;
            }
            let short = whole.split_once(' ').unwrap().1.to_string();
            let place = (short, if is_large { whole.clone() } else { heading.into() });
            // Where an object is nested in itself, the CRD has it again without its descriptions.
            let bare = shape.iter().map(|(name, _)| (*name, String::new())).collect();
            self.described.extend([(shape, place.clone()), (bare, place)]);
            if is_large {
                self.tables.push_back((whole, inner));
            } else {
                self.rows(heading, &format!("{path}."), inner);
            }
        }
    }

    fn kind(&mut self, kind: &str, schema: &'a Value) {
        self.text += &format!("\n## {kind}\n\n{}\n", words(schema));
        for (part, object) in fields(schema) {
            self.tables.push_back((format!("{kind} {part}"), object));
            while let Some((heading, object)) = self.tables.pop_front() {
                self.text += &format!("\n### {heading}\n\n| Field | Type | Meaning |\n|---|---|---|\n");
                self.rows(&heading, "", object);
            }
        }
    }
}

fn reference() -> String {
    let mut crds = sweepgrid::api::crds();
    crds.sort_by_key(|crd| KINDS.iter().position(|kind| *kind == crd.spec.names.kind).unwrap());
    let schemas: Vec<_> = crds.iter().map(|crd| json!(crd.spec.versions[0].schema)).collect();
    let kinds = KINDS.map(|kind| format!("[{kind}](#{})", anchor(kind))).join(", ");
    let text = format!(
        "# Field reference\n\n<!-- Generated from the CRDs by: {RENEW} -->\n\n\
         Every field of `sweepgrid.dev/v1alpha1`, as `kubectl explain` has it: {kinds}.\n\
         A duration is written as `0.74s`, `20m` or `1h30m`, and a quantity as `2`, `500m` or `4Gi`.\n\
         A scalar is a string, a number or a boolean.\n"
    );
    let mut reference = Reference { text, ..Reference::default() };
    KINDS.iter().zip(&schemas).for_each(|(kind, schema)| reference.kind(kind, &schema["openAPIV3Schema"]));
    reference.text
}

#[test]
fn the_field_reference_is_current() {
    let (path, current) = (format!("{ROOT}/docs/reference/fields.md"), reference());
    if std::env::var_os("SWEEPGRID_RENEW").is_some() {
        fs::write(&path, &current).unwrap();
    }
    assert!(
        fs::read_to_string(path).is_ok_and(|text| text == current),
        "docs/reference/fields.md is stale; run: {RENEW}"
    );
}
