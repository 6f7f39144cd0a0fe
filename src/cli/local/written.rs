//! Remembers the files that our commands have written in a project's folder, so that they never join its snapshot.
//!
//! The record is a file of paths, relative to the folder that holds it, each with how the file began when we last saw it.
//! A file that no longer begins so has become the user's. Only a folder that has been sent has a record.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Our folder in a project, which also holds the default store.
pub const OUR_FOLDER: &str = ".sweepgrid";
const RECORD: &str = "written";
const MOST_HASHED: u64 = 1 << 20;

/// The length and the hash of a file's start.
type Start = (u64, String);

fn start_of(file: &Path, most: u64) -> Option<Start> {
    let mut hasher = blake3::Hasher::new();
    hasher.update_reader(File::open(file).ok()?.take(most)).ok()?;
    Some((hasher.count(), hasher.finalize().to_hex()[..16].into()))
}

fn record_in(folder: &Path) -> PathBuf {
    folder.join(OUR_FOLDER).join(RECORD)
}

/// The folders at and above the current directory and `place` that have a record.
fn projects(place: &Path) -> HashSet<PathBuf> {
    let here = std::env::current_dir().unwrap_or_default();
    here.ancestors().chain(place.ancestors()).filter(|folder| record_in(folder).is_file()).map(PathBuf::from).collect()
}

/// The files in a project's record that are still ours.
fn recorded(project: &Path) -> HashMap<PathBuf, Start> {
    let lines = fs::read_to_string(record_in(project)).unwrap_or_default();
    let entries = lines.lines().flat_map(serde_json::from_str::<(PathBuf, Start)>);
    let mut last: HashMap<_, _> = entries.map(|(path, start)| (project.join(path), start)).collect();
    last.retain(|path, start| path.is_file() && start_of(path, start.0).as_ref() == Some(start));
    last
}

/// The files that this process's stdout and stderr go to, also through `tee` or any other reader of a pipe.
fn own_outputs() -> HashSet<PathBuf> {
    let mut outputs: Vec<_> =
        ["1", "2"].iter().flat_map(|fd| fs::read_link(Path::new("/proc/self/fd").join(fd))).collect();
    let mut seen = HashSet::new();
    while let Some(output) = outputs.pop() {
        if !seen.insert(output.clone()) || !output.to_string_lossy().starts_with("pipe:") {
            continue;
        }
        let descriptors =
            fs::read_dir("/proc").into_iter().flatten().flatten().map(|process| process.path().join("fd"));
        for reader in descriptors.filter(|it| fs::read_link(it.join("0")).is_ok_and(|stdin| stdin == output)) {
            let open = fs::read_dir(reader).into_iter().flatten().flatten();
            let for_writing = open.filter(|link| link.metadata().is_ok_and(|link| link.mode() & 0o200 != 0));
            outputs.extend(for_writing.flat_map(|link| fs::read_link(link.path())));
        }
    }
    seen.retain(|output| output.is_absolute() && output.is_file());
    seen
}

/// Adds a file to the record of each project around it. One that cannot be written costs at worst a rerun, which names
/// the file.
pub fn note(file: &Path) {
    let Ok(file) = file.canonicalize() else { return };
    let Some(start) = start_of(&file, MOST_HASHED) else { return };
    for project in &projects(&file) {
        if let Ok(line) = serde_json::to_string(&(file.strip_prefix(project).unwrap_or(&file), &start)) {
            let _ = File::options().append(true).open(record_in(project)).and_then(|mut it| writeln!(it, "{line}"));
        }
    }
}

/// Notes where this process's output goes, if it runs in a project.
pub fn note_own_outputs() {
    if !projects(Path::new("")).is_empty() {
        own_outputs().iter().for_each(|file| note(file));
    }
}

/// Makes the current directory a project, and drops what its record no longer needs.
pub fn start_record() {
    let Ok(here) = std::env::current_dir() else { return };
    let _ = fs::create_dir_all(OUR_FOLDER).and_then(|()| fs::write(Path::new(OUR_FOLDER).join(".gitignore"), "*\n"));
    let line = |(file, start): (PathBuf, Start)| {
        serde_json::to_string(&(file.strip_prefix(&here).unwrap_or(&file), start)).map(|line| line + "\n")
    };
    let (lines, draft) = (recorded(&here).into_iter().flat_map(line).collect::<String>(), std::process::id());
    let draft = record_in(&here).with_extension(draft.to_string());
    let _ = fs::write(&draft, lines).and_then(|()| fs::rename(&draft, record_in(&here)));
    note_own_outputs();
}

/// All files that we have written or are writing, as far as is known at `root`.
pub fn paths(root: &Path) -> HashSet<PathBuf> {
    projects(root).iter().flat_map(|project| recorded(project).into_keys()).chain(own_outputs()).collect()
}
