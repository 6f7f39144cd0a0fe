//! A task's key: a hash of everything that decides the task's result.
//!
//! Results are stored by key, so the bytes that are hashed must never change. A field that is added in a later release
//! must be hashed as a tagged part that is left out when the field is unset.

use std::fmt;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::api::Quantity;
use crate::wire::recipe::{Piece, Program, Recipe, Template};

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TaskKey([u8; 16]);

impl TaskKey {
    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", u128::from_be_bytes(self.0))
    }
}

impl fmt::Debug for TaskKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for TaskKey {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for TaskKey {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

impl std::str::FromStr for TaskKey {
    type Err = std::num::ParseIntError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        u128::from_str_radix(text, 16).map(|number| Self(number.to_be_bytes()))
    }
}

/// Appends a tag and its content. Each is preceded by its length, so that no two inputs give the same bytes.
fn push_part(bytes: &mut Vec<u8>, tag: &str, content: impl AsRef<[u8]>) {
    for field in [tag.as_bytes(), content.as_ref()] {
        bytes.extend((field.len() as u64).to_le_bytes());
        bytes.extend(field);
    }
}

fn push_template(bytes: &mut Vec<u8>, template: &Template) {
    for piece in template {
        match piece {
            Piece::Text(text) => push_part(bytes, "text", text),
            Piece::Parameter(name) => push_part(bytes, "parameter", name),
            Piece::Variable(name) => push_part(bytes, "variable", name),
        }
    }
}

/// Makes the keys of one step.
pub struct KeyMaker<'a> {
    /// A hash of everything that the step's tasks have in common.
    pub step: [u8; 32],
    /// The parameter names in sorted order, each with its position in a point.
    sorted: Vec<(&'a str, usize)>,
    scratch: Vec<u8>,
}

impl<'a> KeyMaker<'a> {
    pub fn new(
        step: &str,
        recipe: &Recipe,
        image: Option<&str>,
        revision: &str,
        ranks: Option<&Quantity>,
        names: &'a [String],
    ) -> Self {
        let mut bytes = Vec::new();
        push_part(&mut bytes, "step", step);
        match &recipe.program {
            Program::Script(script) => push_part(&mut bytes, "script", script),
            Program::Command(args) => {
                for arg in args {
                    push_part(&mut bytes, "arg", "");
                    push_template(&mut bytes, arg);
                }
            }
        }
        for (name, value) in &recipe.env {
            push_part(&mut bytes, "env", name);
            push_template(&mut bytes, value);
        }
        if !revision.is_empty() {
            push_part(&mut bytes, "revision", revision);
        }
        if let Some(image) = image {
            push_part(&mut bytes, "image", image);
        }
        for file in &recipe.files {
            push_part(&mut bytes, if file.executable { "executable" } else { "file" }, &file.path);
            push_part(&mut bytes, "content", &file.content);
        }
        for path in &recipe.item_paths {
            push_part(&mut bytes, "stored", path);
        }
        for glob in &recipe.outputs {
            push_part(&mut bytes, "output", "");
            push_template(&mut bytes, glob);
        }
        if let Some(dir) = &recipe.working_dir {
            push_part(&mut bytes, "cwd", "");
            push_template(&mut bytes, dir);
        }
        for glob in &recipe.optional_outputs {
            push_part(&mut bytes, "optional output", "");
            push_template(&mut bytes, glob);
        }
        for file in &recipe.site_files {
            push_part(&mut bytes, "site", &file.path);
            push_template(&mut bytes, &file.target);
        }
        if let Some(script) = &recipe.prepare {
            push_part(&mut bytes, "prepare", script);
        }
        // A program divides its work, and often its random numbers, by the number of its ranks.
        match ranks {
            Some(Quantity(IntOrString::Int(ranks))) => push_part(&mut bytes, "ranks", ranks.to_string()),
            Some(Quantity(IntOrString::String(ranks))) => push_part(&mut bytes, "ranks", ranks),
            None => {}
        }
        Self::for_step(blake3::derive_key("sweepgrid task key 1", &bytes), names)
    }

    /// A maker of more keys for the step with this hash.
    pub fn for_step(step: [u8; 32], names: &'a [String]) -> Self {
        let mut sorted: Vec<_> = names.iter().map(String::as_str).zip(0..).collect();
        sorted.sort_unstable();
        Self { step, sorted, scratch: Vec::new() }
    }

    /// The key of the task at `point`. `items` are the names of the task's stored files, and `inputs` has one digest of
    /// the task's inputs for each earlier step.
    pub fn key<'b>(
        &mut self,
        point: &[impl AsRef<str>],
        items: impl Iterator<Item = &'b str>,
        inputs: impl Iterator<Item = [u8; 32]>,
    ) -> TaskKey {
        self.scratch.clear();
        for &(name, position) in &self.sorted {
            push_part(&mut self.scratch, name, point[position].as_ref());
        }
        // These tags hold a space, so they cannot collide with the name of a parameter.
        for item in items {
            push_part(&mut self.scratch, "stored item", item);
        }
        for digest in inputs {
            push_part(&mut self.scratch, "earlier tasks", digest);
        }
        let hash = blake3::keyed_hash(&self.step, &self.scratch);
        TaskKey(std::array::from_fn(|at| hash.as_bytes()[at]))
    }
}
