//! Turns a Sweep's spec into its tasks: points, templates and keys. Nothing in this module does I/O.

mod classes;
mod derived;
mod domain;
mod entry;
mod env;
mod files;
mod filter;
#[cfg(test)]
mod fuzz;
mod inputs;
mod kept;
mod key;
mod patterns;
mod plan;
mod points;
mod range;
mod recipe;
mod resources;
mod sample;
mod search;
mod shape;
pub mod sheet;
mod shell_names;
mod spaced;
mod step_graph;
mod tables;
mod tasks;
mod template;
mod terms;
#[cfg(test)]
mod tests;
mod trials;
mod upload;
mod value;
mod watched;

pub use classes::TaskClass;
pub use domain::Domain;
use entry::Entry;
pub use env::{SecretUse, check_env, secret_uses};
pub use filter::Filter;
pub use inputs::{ConfigMaps, Inputs, config_data, config_map_refs};
pub use key::TaskKey;
pub use patterns::Pattern;
pub use plan::{FailureLimit, Plan, Policy};
pub use points::Space;
pub use resources::Ranks;
pub use resources::{Resources, bytes};
pub use search::Search;
pub use sheet::Sheet;
pub use shell_names::{is_shell_name, reads_underscore};
pub use step_graph::{GraphBuilder, MAIN, Need, Step, StepGraph, Tally, locate, steps};
pub use tables::table_uploads;
pub use tasks::Tasks;
pub use template::{fill as fill_template, parse as parse_template};
pub use terms::{Deadline, Terms};
pub use trials::{Trial, Trials};
pub use upload::{
    ArchivePart, Digest, FOLDER_MARK, Item, Part, StoredFile, Upload, check_upload_name, is_folder_mark, snapshot_path,
    snapshot_version,
};
pub use value::mixes_booleans_and_text;
pub use watched::{Reopened, Scripts, SiteData, SiteStamp};

use crate::api;

/// Why a field of a spec cannot be run as it stands.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
pub struct Invalid {
    /// The path of the field, such as `spec.task.command[2]`.
    pub field: String,
    /// What is wrong with the field, and what the user can do about it.
    pub problem: String,
    /// True if the spec itself is valid, but names something that does not exist yet, such as a ConfigMap.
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

/// Parses an optional duration into seconds, and refuses a duration that is shorter than `least` seconds.
pub fn seconds(field: &str, duration: Option<&api::Duration>, least: f64) -> Result<Option<f64>, Invalid> {
    match duration.map(api::Duration::seconds).transpose() {
        Ok(Some(seconds)) if seconds < least => Err(Invalid::new(
            field,
            format!("too short; give at least {}, or leave it out", api::Duration::from_seconds(least)),
        )),
        other => other.map_err(|problem| Invalid::new(field, problem)),
    }
}

/// The name in `known` that `wrong` is most likely a misspelling of, if any is near enough.
pub fn closest<'a>(wrong: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let distance = |name: &str| strsim::damerau_levenshtein(&wrong.to_lowercase(), &name.to_lowercase());
    known.into_iter().min_by_key(|name| distance(name)).filter(|name| distance(name) <= 1 + wrong.len() / 5)
}

/// Refuses a text with a NUL character, which no argument or environment variable can hold.
pub fn check_text(field: &str, text: &str) -> Result<(), Invalid> {
    if text.contains('\0') {
        return Err(Invalid::new(field, "holds a NUL character, which cannot be passed to a process; remove it"));
    }
    Ok(())
}
