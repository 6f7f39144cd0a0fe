//! The entries of `spec.parameters`.

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{KeyRef, Scalar};

/// One entry, with exactly one of `values`, `range`, `spaced`, `zip`, `concat`, `table` and `sample`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
// CEL cannot see `values`, whose items have no one type.
#[schemars(extend("oneOf" = [
    {"required": ["name", "values"]}, {"required": ["name", "range"]}, {"required": ["name", "spaced"]},
    {"required": ["zip"]}, {"required": ["concat"]}, {"required": ["table"]}, {"required": ["sample"]},
]))]
pub struct Parameter {
    /// An identifier, for `values`, `range` and `spaced`. A task gets the value in the variable of this name, and as
    /// `$(name)` in `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: Option<String>,
    /// Strings, numbers or booleans. A string reaches the task byte for byte; a number is written in plain decimal.
    /// Quote anything whose spelling matters, such as "010", "1.10" or "no". A list may not mix booleans and text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100_000), extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Option<Vec<Scalar>>,
    /// Evenly stepped numbers, with both ends included.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
    /// So many numbers from one end to the other, on a linear or a logarithmic scale.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spaced: Option<Spaced>,
    /// Entries of one length, taken in step. `zip` and `concat` nest two deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "too_deep")]
    pub zip: Option<Vec<Parameter>>,
    /// Entries that give the same names, one after another. `zip` and `concat` nest two deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "too_deep")]
    pub concat: Option<Vec<Parameter>>,
    /// A point for each row of a table, whose header names the parameters.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    /// Points that are spread over several ranges at once. They are the same on every machine and in every release.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    /// Allow names that a shell sets itself, such as `RANDOM` or `SECONDS`, in this entry. Such a value reaches the task
    /// as `$(name)` in `command`, and does not reach a shell script as a variable. Default false.
    #[serde(rename = "allowShellNames", skip_serializing_if = "Option::is_none")]
    pub allow_shell_names: Option<bool>,
}

impl Parameter {
    /// How many of `zip` and `concat` may enclose an entry. A CRD's schema cannot be recursive.
    pub const MOST_DEPTH: usize = 2;
    /// What is said of one more.
    pub const TOO_DEEP: &str = "is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a table";
}

/// Numbers from `from` to `to`, in exact decimal steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Range {
    /// The first number.
    pub from: Scalar,
    /// The last number, if the steps land on it. They never pass it.
    pub to: Scalar,
    /// Default 1. Negative to descend.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Scalar>,
    /// Pad with zeros to at least this many digits before the decimal point.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub width: Option<i32>,
}

/// `count` numbers from `from` to `to`, each to 12 significant digits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spaced {
    /// The first number.
    pub from: Scalar,
    /// The last number.
    pub to: Scalar,
    /// How many numbers. One gives `from` alone.
    #[schemars(range(min = 1))]
    pub count: i64,
    /// `Linear` (default) for equal differences, or `Log` for equal ratios.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
}

/// How numbers are spread between two ends: `Linear` (default) for equal differences, or `Log` for equal ratios.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scale {
    /// Evenly.
    #[default]
    Linear,
    /// Evenly in their logarithms. Both ends are above 0.
    Log,
}

/// A table, with exactly one of `csv`, `configMapKeyRef`, `stored` and `step`. Its cells stay text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    /// The table's text.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<String>,
    /// A key of a ConfigMap, in `data` or `binaryData`. Editing it edits the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// An upload, or a file in one as `NAME/PATH`. Uploading it anew edits the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub stored: Option<String>,
    /// The step that writes it. Steps over its columns are expanded when that step has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 40))]
    pub step: Option<String>,
    /// With `step`, the file's path below that step's directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub output: Option<String>,
    /// The one character between cells, such as "," or "\t", or a space for aligned columns. Default: detected.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[\t !#-/:-@\[-`{-~]$"))]
    pub delimiter: Option<String>,
    /// The names of the columns, for a file with no header.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000), extend("x-kubernetes-list-type" = "atomic"))]
    #[schemars(inner(length(min = 1, max = 63), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$")))]
    pub columns: Option<Vec<String>>,
    /// The name of an encoding, such as `windows-1252` or `shift_jis`, for a file that is neither UTF-8 nor marked by a
    /// BOM.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 40))]
    pub encoding: Option<String>,
    /// Every row is meant as a point, even one that looks like a row of totals or of units. Default false: a table with
    /// such a row is refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_rows: Option<bool>,
}

/// `count` points, each with a value from every range.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// `Sobol`, `LatinHypercube` or `Random`.
    pub method: SampleMethod,
    /// How many points. Raising it keeps the earlier points of `Sobol` and `Random`.
    #[schemars(range(min = 1))]
    pub count: i64,
    /// Each seed gives other points. With 0, the default, `Sobol` is the plain sequence of Joe and Kuo.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 9_007_199_254_740_991_i64))]
    pub seed: Option<i64>,
    /// The parameters. Their order does not change the points.
    #[schemars(length(min = 1, max = 1000), extend("x-kubernetes-list-type" = "atomic"))]
    pub ranges: Vec<SampleRange>,
}

/// How a sample's points are chosen.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum SampleMethod {
    /// A sequence that fills the space evenly, best with a power of two as the count.
    Sobol,
    /// Each range is cut into `count` equal parts, and each part has one point.
    LatinHypercube,
    /// Independent draws.
    Random,
}

/// One parameter of a sample, with `from` and `to`, or with `values`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SampleRange {
    /// An identifier.
    #[schemars(length(min = 1, max = 63), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The lower end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Scalar>,
    /// The upper end.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Scalar>,
    /// `Linear` (default) or `Log`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
    /// Give whole numbers, with both ends included. Otherwise a number has 12 significant digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integer: Option<bool>,
    /// Strings, numbers or booleans to choose from, each as likely as another.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100_000), extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Option<Vec<Scalar>>,
}

/// The field stays in the schema at the last level, so that it is refused with a reason, and never pruned.
fn too_deep(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "x-kubernetes-validations": [{"rule": "false", "message": Parameter::TOO_DEEP}],
    })
}

fn drop_descriptions(schema: &mut Value) {
    if let Some(fields) = schema.as_object_mut() {
        fields.remove("description");
        fields.values_mut().for_each(drop_descriptions);
    }
    schema.as_array_mut().into_iter().flatten().for_each(drop_descriptions);
}

/// The schema of `spec.parameters`. Only its first level has descriptions, which keeps the CRD small.
pub(super) fn parameters(generator: &mut SchemaGenerator) -> Schema {
    let described = Parameter::json_schema(generator).to_value();
    let mut bare = described.clone();
    drop_descriptions(&mut bare);
    let around = |outer: &Value, inner: Value| {
        let mut outer = outer.clone();
        for field in ["zip", "concat"] {
            let list = &mut outer["properties"][field];
            let description = list.get("description").cloned();
            *list = json!({"type": "array", "items": inner, "minItems": 1, "maxItems": 1000, "x-kubernetes-list-type": "atomic"});
            description.into_iter().for_each(|description| list["description"] = description);
        }
        outer
    };
    let nested = (1..Parameter::MOST_DEPTH).fold(bare.clone(), |inner, _| around(&bare, inner));
    json_schema!({"type": "array", "items": around(&described, nested), "minItems": 1, "maxItems": 64, "x-kubernetes-list-type": "atomic"})
}
