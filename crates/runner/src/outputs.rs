//! Finds the outputs that a task names in its directory. Nothing outside can be reached, and a folder is taken whole or
//! is a problem.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crate::glob::{self, GlobByte, NamePattern};
use crate::inputs::InputFiles;
use crate::packing::{MOST_FILES, Packer};

pub struct OutputCollector<'a> {
    pub packer: Packer,
    inputs: &'a InputFiles,
    /// Where the stored files and the inputs are.
    items: &'a [String],
    /// The current pattern names stored files or inputs outright. Any other pattern skips the unchanged ones.
    takes_inputs: bool,
    /// The first thing that is wrong. What else was found is kept all the same.
    pub problem: Option<String>,
}

fn text(pattern: &[GlobByte]) -> Vec<u8> {
    pattern.iter().map(|byte| byte.byte()).collect()
}

impl<'a> OutputCollector<'a> {
    pub fn new(dir: &Path, inputs: &'a InputFiles, items: &'a [String]) -> Self {
        Self { packer: Packer::new(dir), inputs, items, takes_inputs: false, problem: None }
    }

    pub fn fail(&mut self, problem: String) {
        self.problem.get_or_insert(problem);
    }

    pub fn add_matches(&mut self, pattern: &[GlobByte], must_match: bool) {
        let shown = String::from_utf8_lossy(&text(pattern)).into_owned();
        let parts = pattern.split(|byte| byte.byte() == b'/').filter(|part| !part.is_empty() && text(part) != b".");
        let parts: Vec<_> = parts.collect();
        let plain = parts.iter().take_while(|part| !glob::has_wildcard(part));
        let start: PathBuf = plain.map(|part| OsStr::from_bytes(&text(part)).to_owned()).collect();
        let all_plain = !parts.is_empty() && start.iter().count() == parts.len();
        // A file in a whole project's folder may be left from an earlier run of the program, and so is never taken.
        let is_named = |item: &String| start.starts_with(item) || (all_plain && Path::new(item).starts_with(&start));
        self.takes_inputs = self.items.iter().any(is_named);
        if shown.starts_with('/') || parts.iter().any(|part| text(part) == b"..") {
            self.fail(format!("the output {shown:?} is outside of the task's directory"));
        } else if !self.descend(Path::new(""), &parts) && must_match {
            self.fail(format!("nothing in the task's directory matches the output {shown:?}"));
        }
    }

    /// Where a path really is, unless that is nowhere or outside.
    fn resolve(&mut self, path: &Path) -> Option<PathBuf> {
        if self.inputs.is_link(path) {
            return None;
        }
        let real = self.packer.dir.join(path).canonicalize().ok()?;
        if !real.starts_with(&self.packer.dir) {
            self.fail(format!("the output {path:?} leaves the task's directory by a link"));
            return None;
        }
        Some(real)
    }

    fn names_in(&mut self, path: &Path, real: &Path) -> Vec<OsString> {
        self.packer.names_in(real).unwrap_or_else(|error| {
            self.fail(format!("the folder {path:?} cannot be read: {error}"));
            Vec::new()
        })
    }

    /// Takes what matches `parts` below `path`, and says whether anything matched.
    fn descend(&mut self, path: &Path, parts: &[&[GlobByte]]) -> bool {
        let Some((part, rest)) = parts.split_first() else { return self.take(path, false) };
        if !self.packer.dir.join(path).is_dir() {
            return false;
        }
        let Some(here) = self.resolve(path) else { return false };
        self.packer.enter(&here);
        let is_real_dir = |name: &OsString| here.join(name).symlink_metadata().is_ok_and(|entry| entry.is_dir());
        let next: Vec<(PathBuf, &[&[GlobByte]])> = match part {
            [GlobByte::Syntax(b'*'), GlobByte::Syntax(b'*')] => {
                let below = self.names_in(path, &here).into_iter().filter(|name| !rest.is_empty() && is_real_dir(name));
                let below = below.filter(|name| !name.as_bytes().starts_with(b"."));
                below.map(|name| (path.join(name), parts)).chain([(path.into(), rest)]).collect()
            }
            _ if !glob::has_wildcard(part) => vec![(path.join(OsStr::from_bytes(&text(part))), rest)],
            _ => {
                let pattern = NamePattern::new(part);
                let names = self.names_in(path, &here).into_iter().filter(|name| pattern.matches(name.as_bytes()));
                names.map(|name| (path.join(name), rest)).collect()
            }
        };
        let mut found = false;
        for (path, parts) in next {
            found |= self.descend(&path, parts);
        }
        found
    }

    /// Takes a file, or a folder with all that is in it, and says whether it did. With `in_folder`, an entry
    /// that cannot be taken is a problem.
    fn take(&mut self, path: &Path, in_folder: bool) -> bool {
        let found = self.resolve(path).and_then(|real| Some((real.metadata().ok()?, real)));
        let Some((entry, real)) = found.filter(|(entry, _)| entry.is_dir() || entry.is_file()) else {
            if in_folder && !self.inputs.is_link(path) {
                self.fail(format!("the output {path:?} is a broken link, a pipe or a socket; have the task remove it"));
            }
            return false;
        };
        let is_unchanged_input = self.inputs.is_unchanged(path, &entry) && !self.inputs.is_inline(path);
        let passed_over = is_unchanged_input && !self.takes_inputs;
        if entry.is_dir() {
            return self.take_folder(path, &real, passed_over);
        } else if passed_over {
            return false;
        }
        match self.packer.open(&real, &entry) {
            Ok(_) => self.packer.add(path, &entry),
            Err(error) => self.fail(format!("the output {path:?} cannot be read: {error}")),
        }
        true
    }

    fn take_folder(&mut self, path: &Path, real: &Path, passed_over: bool) -> bool {
        let is_this = |above: &Path| self.packer.dir.join(above).canonicalize().is_ok_and(|above| above == real);
        if path.ancestors().skip(1).any(is_this) {
            self.fail(format!("the output {path:?} is a link to a folder that holds it; have the task remove it"));
            return true;
        }
        let mut taken = !passed_over;
        for name in self.names_in(path, real) {
            if self.packer.files() > MOST_FILES {
                break;
            }
            taken |= self.take(&path.join(name), true);
        }
        if taken
            && !path.as_os_str().is_empty()
            && let Ok(entry) = real.metadata()
        {
            self.packer.add(path, &entry);
        }
        taken
    }

    /// Records a problem if there are too many files. Call it after the last pattern.
    pub fn check_file_count(&mut self) {
        if self.packer.files() > MOST_FILES {
            self.fail(format!("it left over {MOST_FILES} output files; put them in an archive"));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;
    use crate::files::create;

    fn collect_outputs(pattern: &str) -> (String, Option<String>) {
        let outer = tempfile::tempdir().unwrap();
        let dir = outer.path().canonicalize().unwrap().join("task");
        for file in ["../secret", "a.csv", ".b.csv", "deep/er/c.csv", "deep/d.txt", "odd/e", "odder/f"] {
            create(&dir.join(file), 0o600).unwrap();
        }
        std::fs::create_dir(dir.join("deep/empty")).unwrap();
        let links = [("in", "a.csv"), ("out", "../secret"), ("up", ".."), ("odd/loop", "."), ("odder/broken", "gone")];
        for (link, target) in links {
            symlink(target, dir.join(link)).unwrap();
        }
        let (mut inputs, items) = (InputFiles::new(&dir), ["data/given.csv".to_string()]);
        inputs.add_item(items[0].as_ref(), "f-1", &tempfile::tempfile().unwrap(), None).unwrap();
        let mut collector = OutputCollector::new(&dir, &inputs, &items);
        collector.add_matches(&pattern.bytes().map(GlobByte::Syntax).collect::<Vec<_>>(), true);
        (collector.packer.paths().map(|path| path.to_str().unwrap()).collect::<Vec<_>>().join(" "), collector.problem)
    }

    #[test]
    fn patterns_find_files_and_whole_directories_and_given_files_only_by_name() {
        let deep = "deep deep/d.txt deep/empty deep/er deep/er/c.csv";
        for (pattern, found) in [
            ("*.csv", "a.csv"),
            ("./in", "in"),
            ("**/*.csv", "a.csv deep/er/c.csv"),
            ("deep/", deep),
            ("deep/**", deep),
            ("d*", deep),
            ("deep/empty", "deep/empty"),
            ("data", "data data/given.csv"),
        ] {
            assert_eq!(collect_outputs(pattern), (found.into(), None), "{pattern}");
        }
    }

    #[test]
    fn what_cannot_be_kept_of_a_folder_is_named() {
        assert!(collect_outputs("odd").1.unwrap().contains("\"odd/loop\" is a link to a folder that holds it"));
        assert!(collect_outputs("odder").1.unwrap().contains("\"odder/broken\" is a broken link"));
    }

    #[test]
    fn nothing_outside_is_ever_taken() {
        for (pattern, problem) in [
            ("../secret", "is outside"),
            ("deep/../../secret", "is outside"),
            ("/etc/passwd", "is outside"),
            ("out", "by a link"),
            ("up/secret", "by a link"),
            ("up/*", "by a link"),
            ("data/*.csv", "nothing in the task's directory matches"),
            ("missing", "nothing in the task's directory matches"),
        ] {
            let (found, said) = collect_outputs(pattern);
            assert!(found.is_empty() && said.as_ref().unwrap().contains(problem), "{pattern}: {found} {said:?}");
        }
    }
}
