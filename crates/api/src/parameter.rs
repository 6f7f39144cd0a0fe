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
/// One entry of the parameter space. Give exactly one of `values`, `range`, `spaced`, `zip`, `concat`, `table` and
/// `sample`.
pub struct Parameter {
    /// The name of the parameter that `values`, `range` or `spaced` defines. It consists of letters, digits and
    /// underscores, and does not start with a digit. A task gets the value in the environment variable of this name,
    /// and as `$(name)` in `command`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 63), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: Option<String>,
    /// The values of the parameter, as a list of strings, numbers or booleans. A string reaches the task byte for byte,
    /// and a number is written in plain decimal. Quote any value whose spelling matters, such as "010", "1.10" or "no".
    /// One list may not mix booleans and strings.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100_000), extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Option<Vec<Scalar>>,
    /// Gives the parameter the numbers from `from` to `to`, in equal steps. Unlike Python's `range`, it includes both
    /// ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<Range>,
    /// Gives the parameter `count` numbers from `from` to `to`, on a linear or a logarithmic scale, like NumPy's
    /// `linspace` and `geomspace`. Each number has 12 significant digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub spaced: Option<Spaced>,
    /// Pairs up the values of several entries, like Python's `zip`. The entries must have the same length. `zip` and
    /// `concat` can be nested at most two deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "too_deep")]
    pub zip: Option<Vec<Parameter>>,
    /// Lists the points of several entries one after another, like Python's `itertools.chain`. The entries must all
    /// define the same parameter names. `zip` and `concat` can be nested at most two deep.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(schema_with = "too_deep")]
    pub concat: Option<Vec<Parameter>>,
    /// Reads a table, such as a CSV file. The header names the parameters, each row is one point, and the cells stay
    /// text. Give exactly one of `local`, `csv`, `configMapKeyRef`, `stored` and `step`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Table>,
    /// Draws `count` points from the ranges of several parameters at once. The points are the same on every machine and
    /// in every release of sweepgrid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sample: Option<Sample>,
    /// If true, this entry may use parameter names that a shell sets itself, such as `RANDOM` or `SECONDS`. The value
    /// of such a parameter reaches the task as `$(name)` in `command`, but does not reach a shell script as a variable.
    /// The default is false.
    #[serde(rename = "allowShellNames", skip_serializing_if = "Option::is_none")]
    pub allow_shell_names: Option<bool>,
}

impl Parameter {
    /// How many levels of `zip` and `concat` may enclose an entry. There is a limit because a CRD's schema cannot be
    /// recursive.
    pub const MOST_DEPTH: usize = 2;
    /// The error message for an entry that is nested deeper than [`Self::MOST_DEPTH`].
    pub const TOO_DEEP: &str = "is nested 3 deep, and the limit for zip and concat is 2; flatten it, or use a table";
}

/// Numbers from `from` to `to`, in exact decimal steps.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Range {
    /// The first number of the range.
    pub from: Scalar,
    /// The end of the range. It is included if a step lands on it, and the numbers never go past it.
    pub to: Scalar,
    /// The difference between one number and the next, which is added in exact decimal arithmetic. A negative step
    /// counts down. The default is 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub step: Option<Scalar>,
    /// Pads each number with zeros, so that it has at least this many digits before the decimal point. With `width: 3`,
    /// 7 becomes `007`.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 1, max = 64))]
    pub width: Option<i32>,
}

/// `count` numbers from `from` to `to`, each to 12 significant digits.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Spaced {
    /// The first number of the series.
    pub from: Scalar,
    /// The last number of the series.
    pub to: Scalar,
    /// How many numbers the series has. With a count of 1, the only number is `from`.
    #[schemars(range(min = 1))]
    pub count: i64,
    /// How the numbers are spread between `from` and `to`. `Linear`, the default, spreads them evenly. `Log` spreads
    /// their logarithms evenly, and needs both ends to be above 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
}

/// How the numbers are spread between `from` and `to`. `Linear`, the default, spreads them evenly. `Log` spreads their
/// logarithms evenly, and needs both ends to be above 0.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Scale {
    /// The numbers are spread evenly.
    #[default]
    Linear,
    /// The logarithms of the numbers are spread evenly. Both ends must be above 0.
    Log,
}

/// A table, with exactly one of `local`, `csv`, `configMapKeyRef`, `stored` and `step`. Its cells stay text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    /// Reads the table from a file on your machine, relative to the manifest. `sweepgrid run` and `sweepgrid apply` send
    /// the file, and kubectl cannot.
    #[serde(skip_serializing_if = "Option::is_none")]
    // Tables nest so deeply that the API server would find any rule but a constant too costly.
    #[schemars(length(min = 1, max = 4000), extend("x-kubernetes-validations" = [{
        "rule": "false",
        "message": "names a file on your machine, which kubectl does not send; use `sweepgrid apply -f FILE`",
    }]))]
    pub local: Option<String>,
    /// The text of the table, written directly in the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub csv: Option<String>,
    /// Reads the table from a key of a ConfigMap, in its `data` or `binaryData`. A change to that value counts as an
    /// edit of the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_map_key_ref: Option<KeyRef>,
    /// Reads the table from a file that `sweepgrid upload` has stored. Give the name of the upload, or `NAME/PATH` for
    /// a file in an uploaded folder. Uploading the file again counts as an edit of the Sweep.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 4096))]
    pub stored: Option<String>,
    /// The name of the workflow step that writes the table, to the file that `output` names. Steps that run over the
    /// table's columns get their tasks when the writing step has ended.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 40))]
    pub step: Option<String>,
    /// The path of the file that `step` writes the table to, relative to the task's directory.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1024))]
    pub output: Option<String>,
    /// The one character that separates the cells, such as "," or "\t". A space means that the columns are aligned with
    /// spaces. By default sweepgrid detects the delimiter.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(pattern(r"^[\t !#-/:-@\[-`{-~]$"))]
    pub delimiter: Option<String>,
    /// The names of the columns. Give them only if the file has no header.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 1000), extend("x-kubernetes-list-type" = "atomic"))]
    #[schemars(inner(length(min = 1, max = 63), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$")))]
    pub columns: Option<Vec<String>>,
    /// The encoding of the file, such as `windows-1252` or `shift_jis`. It is needed only if the file is not UTF-8 and
    /// does not start with a byte order mark (BOM).
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 40))]
    pub encoding: Option<String>,
    /// If true, every row of the table is a point, even a row that looks like totals or units. The default is false,
    /// and a table with such a row is then refused.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub all_rows: Option<bool>,
}

/// `count` points, each with a value from every range.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    /// How the points are chosen. `Sobol` fills the space evenly, and does so best when `count` is a power of two.
    /// `LatinHypercube` cuts each range into `count` equal parts, and puts one point in each part. `Random` draws every
    /// point independently.
    pub method: SampleMethod,
    /// How many points to draw. If you raise the count later, `Sobol` and `Random` keep the earlier points, and
    /// `LatinHypercube` changes them all.
    #[schemars(range(min = 1))]
    pub count: i64,
    /// The seed of the sample. Each seed gives different points. The default is 0, with which `Sobol` is the plain,
    /// unscrambled sequence of Joe and Kuo.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 9_007_199_254_740_991_i64))]
    pub seed: Option<i64>,
    /// The parameters to sample. Each has either `from` and `to`, or `values`. The order of this list does not change
    /// the points.
    #[schemars(length(min = 1, max = 1000), extend("x-kubernetes-list-type" = "atomic"))]
    pub ranges: Vec<SampleRange>,
}

/// How the points are chosen. `Sobol` fills the space evenly, and does so best when `count` is a power of two.
/// `LatinHypercube` cuts each range into `count` equal parts, and puts one point in each part. `Random` draws every
/// point independently.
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
    /// The name of the parameter. It consists of letters, digits and underscores, and does not start with a digit.
    #[schemars(length(min = 1, max = 63), pattern(r"^[A-Za-z_][A-Za-z0-9_]*$"))]
    pub name: String,
    /// The lower end of the range that the parameter is drawn from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub from: Option<Scalar>,
    /// The upper end of the range that the parameter is drawn from.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<Scalar>,
    /// How the numbers are spread between `from` and `to`. `Linear`, the default, spreads them evenly. `Log` spreads
    /// their logarithms evenly, and needs both ends to be above 0.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scale: Option<Scale>,
    /// If true, the parameter takes whole numbers, and both ends of the range can be drawn. By default it takes numbers
    /// with 12 significant digits.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub integer: Option<bool>,
    /// Strings, numbers or booleans that the parameter is drawn from, in place of `from` and `to`. All of the values
    /// are equally likely.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(length(min = 1, max = 100_000), extend("x-kubernetes-list-type" = "atomic"))]
    pub values: Option<Vec<Scalar>>,
}

/// The schema of `zip` and `concat` at the deepest level. The fields stay in the schema so that the API server refuses
/// them with a reason. Without them it would silently drop the entries.
fn too_deep(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
        "x-kubernetes-validations": [{"rule": "false", "message": Parameter::TOO_DEEP}],
    })
}

fn drop_descriptions(schema: &mut Value) {
    match schema {
        Value::Object(fields) => {
            fields.remove("description");
            for field in fields.values_mut() {
                drop_descriptions(field);
            }
        }
        Value::Array(items) => {
            for item in items {
                drop_descriptions(item);
            }
        }
        _ => {}
    }
}

/// The schema of `spec.parameters`. Only its first level has descriptions, which keeps the CRD small.
pub(super) fn parameters(generator: &mut SchemaGenerator) -> Schema {
    let described = Parameter::json_schema(generator).to_value();
    let mut bare = described.clone();
    drop_descriptions(&mut bare);
    let with_nested = |outer: &Value, inner: Value| {
        let mut outer = outer.clone();
        for field in ["zip", "concat"] {
            let list = &mut outer["properties"][field];
            let description = list.get("description").cloned();
            *list = json!({"type": "array", "items": inner, "minItems": 1, "maxItems": 1000, "x-kubernetes-list-type": "atomic"});
            if let Some(description) = description {
                list["description"] = description;
            }
        }
        outer
    };
    let mut nested = bare.clone();
    for _ in 1..Parameter::MOST_DEPTH {
        nested = with_nested(&bare, nested);
    }
    json_schema!({"type": "array", "items": with_nested(&described, nested), "minItems": 1, "maxItems": 64, "x-kubernetes-list-type": "atomic"})
}
