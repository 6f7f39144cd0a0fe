//! A task's key: a hash of what decides its result.
//!
//! Results are stored by key, so the bytes that are hashed can never change. A later field joins as a tagged
//! part that is left out when the field is unset.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};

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

/// Every part carries its length, so that no two inputs give the same bytes.
fn part(bytes: &mut Vec<u8>, tag: &str, content: impl AsRef<[u8]>) {
    for field in [tag.as_bytes(), content.as_ref()] {
        bytes.extend((field.len() as u64).to_le_bytes());
        bytes.extend(field);
    }
}

fn template(bytes: &mut Vec<u8>, template: &Template) {
    for piece in template {
        match piece {
            Piece::Text(text) => part(bytes, "text", text),
            Piece::Parameter(name) => part(bytes, "parameter", name),
            Piece::Variable(name) => part(bytes, "variable", name),
        }
    }
}

/// Makes the keys of one step.
pub struct KeyMaker<'a> {
    /// A hash of all that its tasks have in common.
    pub step: [u8; 32],
    /// The parameters by name, each with its place in a point.
    sorted: Vec<(&'a str, usize)>,
    scratch: Vec<u8>,
}

impl<'a> KeyMaker<'a> {
    pub fn new(step: &str, recipe: &Recipe, image: Option<&str>, revision: &str, names: &'a [String]) -> Self {
        let mut bytes = Vec::new();
        part(&mut bytes, "step", step);
        match &recipe.program {
            Program::Script(script) => part(&mut bytes, "script", script),
            Program::Command(args) => args.iter().for_each(|arg| {
                part(&mut bytes, "arg", "");
                template(&mut bytes, arg);
            }),
        }
        for (name, value) in &recipe.env {
            part(&mut bytes, "env", name);
            template(&mut bytes, value);
        }
        if !revision.is_empty() {
            part(&mut bytes, "revision", revision);
        }
        image.into_iter().for_each(|image| part(&mut bytes, "image", image));
        for file in &recipe.files {
            part(&mut bytes, if file.executable { "executable" } else { "file" }, &file.path);
            part(&mut bytes, "content", &file.content);
        }
        recipe.item_paths.iter().for_each(|path| part(&mut bytes, "stored", path));
        for (tag, given) in
            recipe.outputs.iter().map(|glob| ("output", glob)).chain(recipe.working_dir.iter().map(|dir| ("cwd", dir)))
        {
            part(&mut bytes, tag, "");
            template(&mut bytes, given);
        }
        let mut sorted: Vec<_> = names.iter().map(String::as_str).zip(0..).collect();
        sorted.sort_unstable();
        Self { step: blake3::derive_key("sweepgrid task key 1", &bytes), sorted, scratch: bytes }
    }

    /// `items` are the names of its stored files, and `inputs` a digest of its inputs from each earlier step.
    pub fn key<'b>(
        &mut self,
        point: &[impl AsRef<str>],
        items: impl Iterator<Item = &'b str>,
        inputs: impl Iterator<Item = &'b [u8]>,
    ) -> TaskKey {
        self.scratch.clear();
        self.sorted.iter().for_each(|&(name, place)| part(&mut self.scratch, name, point[place].as_ref()));
        // No parameter has a space in its name.
        items.for_each(|item| part(&mut self.scratch, "stored item", item));
        inputs.for_each(|digest| part(&mut self.scratch, "earlier tasks", digest));
        let hash = blake3::keyed_hash(&self.step, &self.scratch);
        TaskKey(std::array::from_fn(|at| hash.as_bytes()[at]))
    }
}
