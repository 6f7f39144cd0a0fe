//! The files that a task is given, and the outputs that it must produce.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use super::upload::no_such_upload;
use super::{Inputs, Invalid, Item, Space, check_upload_name, template};
use crate::api::{File, Task};
use crate::wire::archive::stays_inside;
use crate::wire::recipe::{InlineFile, SiteFile, TOP, Template};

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

/// What a task's `files` give it. Each list is sorted by path.
#[derive(Default)]
pub struct Files {
    pub inline: Vec<InlineFile>,
    pub stored: Vec<Stored>,
    pub site: Vec<SiteFile>,
}

/// The path of an entry, or the name under which data at the site is linked.
fn own_path(file: &File) -> Option<&str> {
    file.path.as_deref().or_else(|| file.site.as_deref()?.trim_end_matches('/').rsplit('/').next())
}

/// Checks an entry's path against those of the entries before it.
fn check_path(field: &str, path: &str, others: &[File]) -> Result<(), Invalid> {
    if path == TOP {
        return Ok(());
    } else if !stays_inside(path.as_bytes()) {
        return Err(Invalid::new(
            field,
            format!("{path:?} is not below the task's directory; write it like data/in.csv"),
        ));
    }
    let within = |inner: &str, outer: &str| format!("{inner}/").starts_with(&format!("{outer}/"));
    let mut others = others.iter().filter_map(own_path);
    match others.find(|other| within(path, other) || within(other, path)) {
        Some(other) => {
            Err(Invalid::new(field, format!("{path:?} overlaps the file {other:?}; give each its own path")))
        }
        None => Ok(()),
    }
}

/// The error for a `local` that reaches the operator. The commands replace it with `stored` before that.
pub(super) fn unsent_local(field: String) -> Invalid {
    Invalid::new(field, "names files on your machine, which kubectl does not send; use `sweepgrid apply -f FILE`")
}

pub fn files(task: &Task, parameters: &[String], inputs: &Inputs) -> Result<Files, Invalid> {
    let all = task.files.as_deref().unwrap_or_default();
    let Files { mut inline, mut stored, mut site } = Files::default();
    for (position, file) in all.iter().enumerate() {
        let field = |part| format!("spec.task.files[{position}]{part}");
        let (path, executable) = (file.path.clone().unwrap_or(TOP.into()), file.executable);
        check_path(&field(".path"), own_path(file).unwrap_or(TOP), &all[..position])?;
        let content = match (&file.content, &file.config_map_key_ref, &file.stored, &file.local, &file.site) {
            (Some(_), None, None, None, None) | (None, Some(_), None, None, None) if path == TOP => {
                return Err(Invalid::new(field(".path"), "is missing; give the file's name"));
            }
            (Some(text), None, None, None, None) => Some(text.as_bytes()),
            (None, Some(wanted), None, None, None) => inputs.config(&field(".configMapKeyRef"), wanted)?,
            (None, None, Some(name), None, None) => {
                let field = field(".stored");
                let name = template::parse_early(&field, name, parameters)?;
                stored.push(Stored { field, path, name, executable });
                continue;
            }
            (None, None, None, Some(local), None) if inputs.lenient => {
                template::parse_early(&field(".local"), local, parameters)?;
                continue;
            }
            (None, None, None, Some(_), None) => return Err(unsent_local(field(".local"))),
            (None, None, None, None, Some(_)) if executable.is_some() => {
                return Err(Invalid::new(field(".executable"), "cannot change data at the site; remove it"));
            }
            (None, None, None, None, Some(target)) => {
                site.push(SiteFile { path, target: template::parse_early(&field(".site"), target, parameters)? });
                continue;
            }
            _ => {
                let problem = "give exactly one of local, site, content, configMapKeyRef and stored";
                return Err(Invalid::new(field(""), problem));
            }
        };
        if let Some(content) = content {
            inline.push(InlineFile { path, executable: executable.unwrap_or(false), content: content.into() });
        }
    }
    if inline.iter().map(|file| file.content.len()).sum::<usize>() > MOST_INLINE_BYTES {
        let problem =
            format!("hold over {} MiB; put large ones in the store with `sweepgrid upload`", MOST_INLINE_BYTES >> 20);
        return Err(Invalid::new("spec.task.files", problem));
    }
    inline.sort_by(|a, b| a.path.cmp(&b.path));
    // The entries without a path come first and keep their order, since a later file replaces an earlier one.
    stored.sort_by_key(|stored| (stored.path != TOP).then(|| stored.path.clone()));
    site.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(Files { inline, stored, site })
}

/// The patterns of the task's field `name`, sorted by their text. The runner checks them again with the parameters
/// filled in.
pub fn outputs(name: &str, globs: Option<&Vec<String>>, parameters: &[String]) -> Result<Vec<Template>, Invalid> {
    let mut globs: Vec<_> = globs.into_iter().flatten().enumerate().collect();
    globs.sort_by_key(|(_, glob)| *glob);
    let parse = |(position, glob): (usize, &String)| {
        let field = format!("spec.task.{name}[{position}]");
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
    /// Splits a `stored` name into the name of the upload and the path within the upload.
    fn split<'a>(&self, name: &'a str) -> Result<(&'a str, &'a str), Invalid> {
        let name = name.trim_end_matches('/');
        let (upload, path) = name.split_once('/').unwrap_or((name, ""));
        check_upload_name(upload).map_err(|problem| Invalid::new(&self.field, problem))?;
        Ok((upload, path))
    }

    pub fn add_uploads(&self, space: &Space, uploads: &mut BTreeSet<String>) -> Result<(), Invalid> {
        for name in template::fill(&self.name, space) {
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
        for name in template::fill(&self.name, space) {
            if !known.contains_key(&name) {
                let (upload, path) = self.split(&name)?;
                let found = inputs.uploads.get(upload).ok_or_else(|| no_such_upload(upload));
                let item = found.and_then(|found| found.item(upload, path, self.executable));
                let file_name = name.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
                match item.map(|item| if self.path == TOP { item.into_folder(file_name) } else { item }) {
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
