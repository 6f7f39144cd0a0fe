//! Takes snapshots of what `local` names, and pins a spec to them, so that nothing below the command line reads a user's
//! disk.

pub mod changes;
mod hashes;
mod left_out;
mod scripts;
mod sending;
pub mod walk;
pub mod written;

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hashes::Hashes;
use k8s_openapi::ByteString;
pub use left_out::{LeftOut, Rules};
use walk::Found;

use crate::api::{File, Parameter, SweepSpec, Table};
use crate::space::{
    Inputs, Invalid, Space, StoredFile, Upload, fill_template, parse_template, sheet, snapshot_path, snapshot_version,
};
use crate::wire::recipe::Piece;

/// One version of what one `local` names.
struct Snapshot {
    /// The text of `local`.
    local: String,
    upload: Arc<Upload>,
    /// Where each of the upload's files is on this machine. A file that stands for an empty folder is nowhere.
    sources: Vec<Option<PathBuf>>,
}

/// What a Sweep takes from this machine.
#[derive(Default)]
pub struct Local {
    /// By the name of the upload.
    snapshots: BTreeMap<String, Snapshot>,
    /// The snapshots as uploads, the tables, and the scripts beside the manifest.
    pub inputs: Inputs,
    /// What was left out of folders that a user may miss, by path.
    left_out: BTreeMap<String, LeftOut>,
    /// Whether any snapshot is of a folder.
    has_folder: bool,
}

/// Splits a `stored` that has come from a `local` into the snapshot's name and the text of that `local`.
fn split_pinned(stored: &str) -> Option<(&str, &str)> {
    stored.split_once('/').filter(|(name, _)| snapshot_version(name).is_some())
}

/// Each entry of `files` in a spec, with the path of its field.
fn file_entries(spec: &mut SweepSpec) -> impl Iterator<Item = (String, &mut File)> {
    let steps = spec.steps.iter_mut().flatten().enumerate().map(|(at, step)| (format!("steps[{at}]"), &mut step.task));
    let single = spec.task.iter_mut().map(|task| ("task".into(), task));
    let tasks = single.chain(spec.step_defaults.iter_mut().map(|task| ("stepDefaults".into(), task))).chain(steps);
    tasks.flat_map(|(owner, task)| {
        let files = task.files.iter_mut().flatten().enumerate();
        files.map(move |(at, file)| (format!("spec.{owner}.files[{at}].local"), file))
    })
}

/// Each table among some entries of `parameters`, with the path of its field.
fn tables<'a>(field: &str, entries: &'a mut [Parameter]) -> Vec<(String, &'a mut Table)> {
    let mut all = Vec::new();
    for (at, Parameter { table, zip, concat, .. }) in entries.iter_mut().enumerate() {
        all.extend(table.iter_mut().map(|table| (format!("{field}[{at}].table.local"), table)));
        for (name, within) in [("zip", zip), ("concat", concat)] {
            all.extend(tables(&format!("{field}[{at}].{name}"), within.as_deref_mut().unwrap_or_default()));
        }
    }
    all
}

/// The place of a `local` path on this machine.
fn resolve(dir: &Path, local: &str) -> PathBuf {
    match (Path::new(local).strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => dir.join(local),
    }
}

/// Replaces each `local` of a spec with `stored`.
pub struct Pinner<'a> {
    /// The folder of the manifest.
    dir: &'a Path,
    rules: Rules,
    /// For the text of each `local`, its snapshot of the last run, if files that have been added since are to be ignored.
    earlier: BTreeMap<String, Arc<Upload>>,
    hashes: Hashes,
    local: Local,
}

impl<'a> Pinner<'a> {
    pub fn new(dir: &'a Path, rules: Rules) -> Self {
        Self { dir, rules, earlier: BTreeMap::new(), hashes: Hashes::default(), local: Local::default() }
    }

    /// Ignores the files that a folder has gained since this spec was run. No task has seen them, so its results stand.
    pub fn ignore_files_added_since(&mut self, spec: &SweepSpec, inputs: &Inputs) {
        for (_, file) in file_entries(&mut spec.clone()) {
            if let Some((name, local)) = file.stored.as_deref().and_then(split_pinned)
                && !local.contains("$(")
            {
                self.earlier.extend(inputs.uploads.get(name).map(|upload| (local.into(), Arc::clone(upload))));
            }
        }
    }

    /// `known` has the ConfigMaps, on which the Sweep's points may depend.
    pub fn pin(mut self, spec: &mut SweepSpec, mut known: Inputs) -> Result<Local, Invalid> {
        for (field, table) in tables("spec.parameters", &mut spec.parameters) {
            if table.stored.is_none()
                && let Some(local) = table.local.take()
            {
                table.stored = Some(self.pin_table(&local).map_err(|problem| Invalid::new(field, problem))?);
            }
        }
        known.extend(self.local.inputs.clone());
        let varies = |file: &File| file.local.as_ref().is_some_and(|local| local.contains("$("));
        let needs_points = file_entries(spec).any(|(_, file)| varies(file));
        let space = if needs_points { Space::new(spec, &known)? } else { Space::default() };
        for (field, file) in file_entries(spec) {
            let Some(local) = file.local.take() else { continue };
            let template = parse_template(&field, &local, &space.names)?;
            let paths = match &template[..] {
                [Piece::Text(text)] => [text.clone()].into(),
                _ => fill_template(&template, &space).collect(),
            };
            file.stored = Some(self.pin_files(&local, &paths).map_err(|problem| Invalid::new(field, problem))?);
        }
        self.hashes.save();
        self.local.inputs.scripts = scripts::of_steps(spec, self.dir);
        Ok(self.local)
    }

    fn pin_table(&mut self, local: &str) -> Result<String, String> {
        let path = resolve(self.dir, local);
        let found = path.metadata().map_err(|error| format!("{}: {error}", path.display()))?;
        if !found.is_file() {
            return Err(format!("{local:?} is no file; name the table's file"));
        }
        sheet::check_size(found.len())?;
        let stored = self.pin_files(local, &[local.into()].into())?;
        let bytes = std::fs::read(&path).map_err(|error| format!("{}: {error}", path.display()))?;
        self.local.inputs.tables.insert(stored.clone(), ByteString(bytes));
        // A new row must not change the folder that holds the table, which would make every task run again.
        self.rules.leave_out(&path, LeftOut::Table);
        Ok(stored)
    }

    /// Takes one snapshot of all the `paths` that `local` stands for, and returns the text for `stored`.
    fn pin_files(&mut self, local: &str, paths: &BTreeSet<String>) -> Result<String, String> {
        let mut files = BTreeMap::new();
        for path in paths {
            if path.is_empty() {
                return Err(format!("{local:?} is empty at some point; give each point a path"));
            }
            let Found { files: within, left_out, is_folder } = walk::files(&resolve(self.dir, path), &self.rules)?;
            let top = snapshot_path(path);
            let below = |relative: &str| [&*top, relative].join("/").trim_matches('/').to_string();
            if within.is_empty() && !top.is_empty() {
                return Err(format!("{path:?} holds no file to send"));
            }
            files.extend(within.into_iter().map(|(relative, source)| (below(&relative), source)));
            self.local.left_out.extend(left_out.into_iter().map(|(relative, why)| (below(&relative), why)));
            self.local.has_folder |= is_folder;
            walk::check_count(files.len())?;
        }
        if let Some(earlier) = self.earlier.get(local) {
            files.retain(|path, _| earlier.files.binary_search_by(|file| file.path.cmp(path)).is_ok());
        }
        let (mut upload, mut sources) = (Upload::default(), Vec::new());
        for (path, source) in files {
            let empty = StoredFile { path, size: 0, executable: false, chunks: Vec::new() };
            upload.files.push(match &source {
                Some(source) => {
                    self.hashes.describe(source, empty).map_err(|error| format!("{}: {error}", source.display()))?
                }
                None => empty,
            });
            sources.push(source);
        }
        let (name, upload) = (upload.snapshot_name(), Arc::new(upload));
        self.local.inputs.uploads.insert(name.clone(), Arc::clone(&upload));
        self.local.snapshots.insert(name.clone(), Snapshot { local: local.into(), upload, sources });
        Ok(format!("{name}/{local}"))
    }
}
