//! Lists the files that a `local` path stands for.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};

use ignore::{DirEntry, WalkBuilder};

use super::{LeftOut, Rules, written};
use crate::cli::download::{RECORDS, downloaded_paths};
use crate::cli::upload::MOST_FILES;
use crate::space::FOLDER_MARK;

#[derive(Default)]
pub struct Found {
    /// Each file by its path below the root, which is empty if the root is that file. A [`FOLDER_MARK`] has no source.
    pub files: BTreeMap<String, Option<PathBuf>>,
    pub left_out: BTreeMap<String, LeftOut>,
    pub is_folder: bool,
}

pub fn check_count(files: usize) -> Result<(), String> {
    if files > MOST_FILES {
        return Err(format!("names over {MOST_FILES} files; list what tasks do not need in .gitignore, or use site"));
    }
    Ok(())
}

/// What a walk leaves out as it goes.
struct Sieve {
    rules: Rules,
    left_out: Vec<(PathBuf, LeftOut)>,
}

impl Sieve {
    fn enter(&mut self, folder: &Path) {
        for path in downloaded_paths(folder) {
            self.rules.leave_out(&path, LeftOut::Ours);
        }
    }

    fn admits(&mut self, entry: &DirEntry) -> bool {
        let Some(kind) = entry.file_type().filter(|kind| kind.is_dir() || kind.is_file()) else { return false };
        let by_target = || {
            let target = entry.path_is_symlink().then(|| entry.path().canonicalize().ok()).flatten()?;
            self.rules.judge(&target, kind.is_dir()).filter(|why| *why == LeftOut::Credentials)
        };
        if let Some(why) = self.rules.judge(entry.path(), kind.is_dir()).or_else(by_target) {
            self.left_out.push((entry.path().into(), why));
            return false;
        }
        if kind.is_dir() {
            self.enter(entry.path());
        }
        true
    }
}

fn relative(root: &Path, path: &Path) -> Result<String, String> {
    let text = path.strip_prefix(root).ok().and_then(Path::to_str);
    text.map(String::from).ok_or_else(|| format!("{}: its name is not UTF-8; rename it", path.display()))
}

fn walk(root: &Path, rules: &Rules, follows_git: bool) -> Result<Found, String> {
    let sieve = Arc::new(Mutex::new(Sieve { rules: rules.clone(), left_out: Vec::new() }));
    let shared = Arc::clone(&sieve);
    sieve.lock().unwrap_or_else(PoisonError::into_inner).enter(root);
    // Outside a repository, a `.gitignore` further up belongs to something else.
    let in_repository = root.ancestors().any(|folder| folder.join(".git").exists());
    let mut builder = WalkBuilder::new(root);
    builder.standard_filters(false).follow_links(true).git_ignore(follows_git).git_exclude(follows_git);
    builder.require_git(in_repository).parents(in_repository);
    builder.filter_entry(move |entry| shared.lock().unwrap_or_else(PoisonError::into_inner).admits(entry));

    let (mut files, mut folders) = (Vec::new(), BTreeSet::new());
    for entry in builder.build() {
        match entry {
            Ok(entry) if entry.file_type().is_some_and(|kind| kind.is_dir()) => drop(folders.insert(entry.into_path())),
            Ok(entry) => files.push(entry.into_path()),
            // A link that leads nowhere, such as an editor's lock.
            Err(error) if error.io_error().is_some_and(|error| error.kind() == ErrorKind::NotFound) => {}
            Err(error) => return Err(error.to_string()),
        }
        check_count(files.len())?;
    }
    let mut left_out = std::mem::take(&mut sieve.lock().unwrap_or_else(PoisonError::into_inner).left_out);
    // This is asked last, by when a `tee` that was started beside us has opened its file.
    let ours = written::paths(root);
    left_out.extend(files.extract_if(.., |file| ours.contains(file)).map(|file| (file, LeftOut::Ours)));

    let filled: HashSet<_> = files.iter().chain(&folders).filter_map(|path| path.parent()).collect();
    let is_in_download =
        |folder: &Path| folder.ancestors().take_while(|it| *it != root).any(|it| it.join(RECORDS).is_dir());
    let mut found = Found { is_folder: true, ..Found::default() };
    for folder in folders.iter().filter(|it| *it != root && !filled.contains(it.as_path()) && !is_in_download(it)) {
        found.files.insert(relative(root, &folder.join(FOLDER_MARK))?, None);
    }
    for (path, why) in &left_out {
        found.left_out.extend(relative(root, path).map(|path| (path, *why)));
    }
    for file in files {
        found.files.insert(relative(root, &file)?, Some(file));
    }
    Ok(found)
}

/// A file that is named outright is always taken. So is a folder, even if `.gitignore` covers all that is in it.
pub fn files(root: &Path, rules: &Rules) -> Result<Found, String> {
    let root = &root.canonicalize().map_err(|error| format!("{}: {error}", root.display()))?;
    if root.is_file() {
        return Ok(Found { files: [(String::new(), Some(root.clone()))].into(), ..Found::default() });
    } else if !root.is_dir() {
        return Err(format!("{}: is neither a file nor a folder", root.display()));
    }
    let found = walk(root, rules, true)?;
    let is_hidden = |path: &String| path.rsplit('/').next().is_some_and(|name| name.starts_with('.'));
    let is_project = std::env::current_dir().is_ok_and(|here| here.starts_with(root));
    if !is_project && found.files.keys().all(is_hidden) { walk(root, rules, false) } else { Ok(found) }
}
