//! The files that a task is given, and the outputs that it must produce.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::{Inputs, Invalid, Item, Space, check_upload_name, template};
use crate::api::{File, Task};
use crate::wire::archive::stays_inside;
use crate::wire::recipe::{InlineFile, Piece, Template};

/// The limit on a task's files from `content` and from ConfigMaps, which are sent with every submission.
const MOST_INLINE_BYTES: usize = 4 << 20;
const MOST_UPLOADS: usize = 10_000;

/// An entry of `files` whose content comes from an upload.
#[derive(Debug)]
pub struct Stored {
    field: String,
    pub path: String,
    name: Template,
    executable: Option<bool>,
}

fn check_path(field: &str, path: &str, others: &[File]) -> Result<(), Invalid> {
    if !stays_inside(path.as_bytes()) {
        return Err(Invalid::new(
            field,
            format!("{path:?} is not below the task's directory; write it like data/in.csv"),
        ));
    }
    let within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
    match others.iter().find(|other| within(path, &other.path) || within(&other.path, path)) {
        Some(other) => {
            Err(Invalid::new(field, format!("{path:?} overlaps the file {:?}; give each its own path", other.path)))
        }
        None => Ok(()),
    }
}

/// The task's inline files and its stored files. Both lists are sorted by path.
pub fn files(task: &Task, parameters: &[String], inputs: &Inputs) -> Result<(Vec<InlineFile>, Vec<Stored>), Invalid> {
    let all = task.files.as_deref().unwrap_or_default();
    let mut inline = Vec::new();
    let mut stored = Vec::new();
    for (position, File { path, content, config_map_key_ref, stored: name, executable }) in all.iter().enumerate() {
        let field = |part| format!("spec.task.files[{position}]{part}");
        check_path(&field(".path"), path, &all[..position])?;
        let content = match (content, config_map_key_ref, name) {
            (Some(text), None, None) => Some(text.as_bytes()),
            (None, Some(wanted), None) => inputs.config(&field(".configMapKeyRef"), wanted)?,
            (None, None, Some(name)) => {
                let field = field(".stored");
                let name = template::parse(&field, name, parameters)?;
                if name.iter().any(|piece| matches!(piece, Piece::Variable(_))) {
                    return Err(Invalid::new(
                        field,
                        "cannot use $(env.NAME), because the name is read before any site is chosen; use parameters only",
                    ));
                }
                stored.push(Stored { field, path: path.clone(), name, executable: *executable });
                None
            }
            _ => return Err(Invalid::new(field(""), "give exactly one of content, configMapKeyRef and stored")),
        };
        let executable = executable.unwrap_or(false);
        if let Some(content) = content {
            inline.push(InlineFile { path: path.clone(), executable, content: content.into() });
        }
    }
    if inline.iter().map(|file| file.content.len()).sum::<usize>() > MOST_INLINE_BYTES {
        let problem =
            format!("hold over {} MiB; put large ones in the store with `sweepgrid upload`", MOST_INLINE_BYTES >> 20);
        return Err(Invalid::new("spec.task.files", problem));
    }
    inline.sort_by(|a, b| a.path.cmp(&b.path));
    stored.sort_by(|a, b| a.path.cmp(&b.path));
    Ok((inline, stored))
}

/// The task's output patterns, sorted by their text. The runner checks them again with the parameters filled in.
pub fn outputs(task: &Task, parameters: &[String]) -> Result<Vec<Template>, Invalid> {
    let mut globs: Vec<_> = task.outputs.iter().flatten().enumerate().collect();
    globs.sort_by_key(|(_, glob)| *glob);
    let parse = |(position, glob): (usize, &String)| {
        let field = format!("spec.task.outputs[{position}]");
        if glob.starts_with('/') || glob.split('/').any(|part| part == "..") {
            return Err(Invalid::new(
                field,
                format!("{glob:?} leaves the task's directory; have the task write it to $SWEEP_DIR"),
            ));
        }
        template::parse(&field, glob, parameters)
    };
    globs.into_iter().map(parse).collect()
}

impl Stored {
    /// The `stored` name with each point's values filled in, or a single name if it uses no parameter.
    fn names<'a>(&'a self, space: &'a Space) -> impl Iterator<Item = String> {
        let varies = self.name.iter().any(|piece| matches!(piece, Piece::Parameter(_)));
        let count = if varies { space.count() } else { space.count().min(1) };
        (0..count).map(|index| {
            let point = space.point(index);
            let text = |piece: &'a Piece| match piece {
                Piece::Parameter(name) => {
                    space.names.iter().position(|known| known == name).map_or("", |at| &point[at])
                }
                Piece::Text(text) | Piece::Variable(text) => text,
            };
            self.name.iter().map(text).collect()
        })
    }

    /// Splits a `stored` name into the name of the upload and the path within the upload.
    fn split<'a>(&self, name: &'a str) -> Result<(&'a str, &'a str), Invalid> {
        let name = name.trim_end_matches('/');
        let (upload, path) = name.split_once('/').unwrap_or((name, ""));
        check_upload_name(upload).map_err(|problem| Invalid::new(&self.field, problem))?;
        Ok((upload, path))
    }

    pub fn add_uploads(&self, space: &Space, uploads: &mut BTreeSet<String>) -> Result<(), Invalid> {
        for name in self.names(space) {
            uploads.insert(self.split(&name)?.0.into());
            if uploads.len() > MOST_UPLOADS {
                return Err(Invalid::new(&self.field, format!("names over {MOST_UPLOADS} uploads; upload one folder")));
            }
        }
        Ok(())
    }

    /// The item for each point, or a single item if all points share it. With lenient inputs, the list is empty if an
    /// item is missing.
    pub fn items(&self, space: &Space, inputs: &Inputs) -> Result<Vec<Arc<Item>>, Invalid> {
        let mut known: HashMap<String, Arc<Item>> = HashMap::new();
        let mut items = Vec::new();
        for name in self.names(space) {
            if !known.contains_key(&name) {
                let (upload, path) = self.split(&name)?;
                let absent = format!("there is no upload {upload:?}; make it with: sweepgrid upload {upload} PATH");
                let found = inputs.uploads.get(upload).ok_or(absent);
                match found.and_then(|found| found.item(upload, path, self.executable)) {
                    Ok(item) => known.insert(name.clone(), Arc::new(item)),
                    Err(_) if inputs.lenient => return Ok(Vec::new()),
                    Err(problem) => return Err(Invalid::awaited(&self.field, problem)),
                };
            }
            items.push(Arc::clone(&known[&name]));
        }
        Ok(items)
    }
}
