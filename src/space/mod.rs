//! From a Sweep's spec to its tasks: points, templates and keys. Pure.

mod derived;
mod entry;
mod env;
mod files;
mod filter;
mod flow;
#[cfg(test)]
mod fuzz;
mod inputs;
mod kept;
mod key;
mod plan;
mod points;
mod range;
mod recipe;
mod resources;
mod sample;
mod shape;
pub mod sheet;
mod shell_names;
mod spaced;
mod tables;
mod tasks;
mod template;
#[cfg(test)]
mod tests;
mod upload;
mod value;

use entry::Entry;
pub use env::{SecretUse, check_env, secret_uses};
pub use filter::Filter;
pub use flow::{Flow, MAIN, Need, Step, Unfolding, locate, steps};
pub use inputs::{ConfigMaps, Inputs, config_data, config_map_refs};
pub use key::TaskKey;
pub use plan::{FailureLimit, Plan, Policy};
pub use points::Space;
pub use resources::{Resources, bytes};
pub use sheet::Sheet;
pub use shell_names::{is_shell_name, reads_underscore};
pub use tables::table_uploads;
pub use tasks::Tasks;
pub use upload::{Digest, Item, Part, Span, StoredFile, Upload, check_upload_name};
pub use value::mixes_booleans_and_text;

use crate::api;

/// A field that cannot be run as it stands.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    pub field: String,
    /// What is wrong, and the remedy.
    pub problem: String,
    /// The spec is sound, and something that it names is not there yet.
    pub awaited: bool,
}

impl Invalid {
    pub fn new(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { field: field.into(), problem: problem.into(), awaited: false }
    }

    pub fn awaited(field: impl Into<String>, problem: impl Into<String>) -> Self {
        Self { awaited: true, ..Self::new(field, problem) }
    }
}

/// The seconds of an optional duration, which must be at least `least`.
pub fn seconds(field: &str, duration: Option<&api::Duration>, least: f64) -> Result<Option<f64>, Invalid> {
    match duration.map(api::Duration::seconds).transpose() {
        Ok(Some(seconds)) if seconds < least => Err(Invalid::new(
            field,
            format!("too short; give at least {}, or leave it out", api::Duration::from_seconds(least)),
        )),
        other => other.map_err(|problem| Invalid::new(field, problem)),
    }
}

/// The known name that `wrong` is most likely a slip for.
pub fn closest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong.to_lowercase(), &name.to_lowercase());
    known.into_iter().min_by_key(|name| distance(name)).filter(|name| distance(name) <= 1 + wrong.len() / 5)
}

/// Refuses the one character that no argument or variable can hold.
pub fn check_text(field: &str, text: &str) -> Result<(), Invalid> {
    if text.contains('\0') {
        return Err(Invalid::new(field, "holds a NUL character, which cannot be passed to a process; remove it"));
    }
    Ok(())
}
