//! Keeps the files that a task made or changed, when it names no outputs. Nothing here fails an attempt: what cannot be
//! kept is left out, with a note.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::budget::DiskBudget;
use crate::inputs::InputFiles;
use crate::packing::{MOST_FILES, Packer};
use crate::secrets::Secrets;

const MOST_BYTES: u64 = 2 << 30;
/// How many of the files that are left out a note names, for each reason.
const NAMED: usize = 3;
const NAME_CHARS: usize = 100;
const UNFINISHED: &str = "the script left a process behind that was still writing, and was killed";
const SECRET: &str = "a Secret's value is never stored";

pub struct UnnamedFiles<'a> {
    packer: Packer,
    inputs: &'a InputFiles,
    secrets: &'a Secrets,
    files: Vec<(PathBuf, Metadata)>,
    folders: Vec<(PathBuf, Metadata)>,
    /// For each reason, how many files it is for, and the first of them.
    left_out: BTreeMap<String, (usize, Vec<PathBuf>)>,
}

impl<'a> UnnamedFiles<'a> {
    /// Finds the new and changed files in a task's directory.
    pub fn find(dir: &Path, inputs: &'a InputFiles, secrets: &'a Secrets) -> Self {
        let mut found = Self {
            packer: Packer::new(dir),
            inputs,
            secrets,
            files: Vec::new(),
            folders: Vec::new(),
            left_out: BTreeMap::new(),
        };
        // The task may have put a link in place of its directory.
        if !dir.symlink_metadata().is_ok_and(|dir| dir.is_dir()) {
            return found;
        }
        let mut unread = vec![PathBuf::new()];
        while let Some(folder) = unread.pop() {
            match found.packer.names_in(&dir.join(&folder)) {
                Ok(names) => {
                    for name in names {
                        if let Some(subfolder) = found.consider(folder.join(name)) {
                            unread.push(subfolder);
                        }
                    }
                }
                Err(error) => found.leave_out(folder, &error.to_string()),
            }
        }
        found
    }

    fn leave_out(&mut self, path: PathBuf, why: &str) {
        let (count, named) = self.left_out.entry(why.into()).or_default();
        *count += 1;
        if named.len() < NAMED {
            named.push(path);
        }
    }

    /// Records one entry of a folder. Returns its path if it is a folder to look into.
    fn consider(&mut self, path: PathBuf) -> Option<PathBuf> {
        let (dir, whole) = (&self.packer.dir, self.packer.dir.join(&path));
        let mut entry = whole.symlink_metadata().ok()?;
        let mut real = path.clone();
        if self.inputs.is_link(&path) || path.ends_with("__pycache__") {
            return None;
        } else if entry.is_symlink() {
            let Some(target) = whole.canonicalize().ok().and_then(|real| Some(real.strip_prefix(dir).ok()?.into()))
            else {
                self.leave_out(path, "a link that leads outside, or nowhere, is not followed");
                return None;
            };
            real = target;
            entry = whole.metadata().ok()?;
            if entry.is_dir() {
                self.leave_out(path, "a folder is kept under its own name, and a link to it is not");
                return None;
            }
        }
        let is_new = !self.inputs.is_unchanged(&real, &entry);
        if self.secrets.held_by(path.as_os_str().as_bytes()).is_some() {
            self.leave_out(path, SECRET);
        } else if entry.is_dir() {
            if is_new {
                self.folders.push((path.clone(), entry));
            }
            return Some(path);
        } else if entry.is_file() && is_new {
            self.files.push((path, entry));
        }
        None
    }

    fn why_not(&mut self, path: &Path, entry: &Metadata) -> Option<String> {
        let whole = self.packer.dir.join(path);
        match self.packer.open(&whole, entry).and_then(|_| self.secrets.are_in_file(&whole)) {
            Ok(false) => None,
            Ok(true) => Some(SECRET.into()),
            Err(error) => Some(error.to_string()),
        }
    }

    /// Chooses the smallest first, so that one large file does not push out all the others. Returns their size.
    fn choose(&mut self, most_bytes: u64, why_no_more: &str, unfinished: &BTreeSet<PathBuf>) -> u64 {
        let (mut files, mut bytes) = (std::mem::take(&mut self.files), 0);
        files.sort_by(|(a, one), (b, other)| (one.len(), a).cmp(&(other.len(), b)));
        for (path, entry) in files {
            let why_not = if bytes + entry.len() > MOST_BYTES || self.packer.files() >= MOST_FILES {
                Some(format!("a task keeps {} GiB in {MOST_FILES} files unless it names its outputs", MOST_BYTES >> 30))
            } else if bytes + entry.len() > most_bytes {
                Some(why_no_more.into())
            } else {
                self.why_not(&path, &entry)
            };
            if let Some(why) = why_not {
                self.leave_out(path, &why);
                continue;
            }
            self.packer.add(&path, &entry);
            bytes += entry.len();
            if unfinished.contains(&self.packer.dir.join(&path)) {
                self.leave_out(path, UNFINISHED);
            }
        }
        if self.packer.files() > 0 {
            for (path, entry) in self.folders.iter().take(MOST_FILES) {
                self.packer.add(path, entry);
            }
        }
        bytes
    }

    /// Returns the size of the archive, or 0 if there is none, and a note for each reason why something is missing.
    /// `unfinished` are the files that a process had open when it was killed.
    pub fn keep(mut self, to: &Path, budget: &DiskBudget, unfinished: &BTreeSet<PathBuf>) -> (u64, Vec<String>) {
        if self.files.is_empty() {
            return (0, self.notes());
        }
        let (most_bytes, why_no_more) = budget.most();
        let bytes = self.choose(most_bytes, why_no_more, unfinished);
        let written = self.write(to, budget, bytes);
        match written {
            Ok(size) => (size, self.notes()),
            Err(why) => (0, vec![format!("all of its files, since {why}")]),
        }
    }

    /// Writes the archive, whose `bytes` count against the budget only if the write succeeds.
    fn write(&self, to: &Path, budget: &DiskBudget, bytes: u64) -> Result<u64, String> {
        let _reservation = budget.take(bytes)?;
        let written = self.packer.write(to);
        if written.is_err() {
            budget.give_back(bytes);
        }
        written.map_err(|error| error.to_string())
    }

    fn notes(&self) -> Vec<String> {
        let note = |(why, (count, named)): (&String, &(usize, Vec<PathBuf>))| {
            // A name is masked before it is cut, or the start of a value would be left.
            let name = |path: &PathBuf| format!("{:.NAME_CHARS$}", self.secrets.mask(&path.to_string_lossy()));
            let names = named.iter().map(name).collect::<Vec<_>>().join(", ");
            let more = if *count > NAMED { format!(" and {} more", count - NAMED) } else { String::new() };
            let part = if why == UNFINISHED { "perhaps the end of " } else { "" };
            format!("{part}{names}{more}, since {why}")
        };
        self.left_out.iter().map(note).collect()
    }
}
