//! Reads what a task has left in a directory, whatever modes it gave it, and puts it in an archive.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::fs::{File, Metadata};
use std::io::{self, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use crate::files::{create, remove_on_error, set_mode, with_path};
use crate::wire::archive::{self, Member};

pub const MOST_FILES: usize = 100_000;

pub struct Packer {
    /// The directory to pack, by a path that has no symbolic link in it.
    pub dir: PathBuf,
    /// The archive's members, by their paths below `dir`.
    members: BTreeMap<PathBuf, Member>,
    files: usize,
    /// The modes that files and folders had before we made them readable, by their inodes.
    modes: HashMap<u64, u32>,
}

impl Packer {
    /// `dir` must have been resolved before the task ran, since the task may put a link in its position.
    pub fn new(dir: &Path) -> Self {
        Self { dir: dir.into(), members: BTreeMap::new(), files: 0, modes: HashMap::new() }
    }

    /// Adds the permissions that we need to read an entry. After `chmod -R 644`, for example, no folder can be entered.
    fn make_readable(&mut self, real: &Path, entry: &Metadata) {
        let needed = if entry.is_dir() { 0o500 } else { 0o400 };
        if entry.mode() & needed != needed && set_mode(real, entry.mode() | needed).is_ok() {
            self.modes.insert(entry.ino(), entry.mode());
        }
    }

    /// Makes what is in a folder reachable.
    pub fn enter(&mut self, real: &Path) {
        if let Ok(entry) = real.metadata() {
            self.make_readable(real, &entry);
        }
    }

    pub fn names_in(&mut self, real: &Path) -> io::Result<Vec<OsString>> {
        self.enter(real);
        real.read_dir()?.map(|entry| Ok(entry?.file_name())).collect()
    }

    pub fn open(&mut self, real: &Path, entry: &Metadata) -> io::Result<File> {
        self.make_readable(real, entry);
        File::open(real)
    }

    /// Adds a folder, or a file that [`Self::open`] has opened.
    pub fn add(&mut self, path: &Path, entry: &Metadata) {
        let mode = self.modes.get(&entry.ino()).copied().unwrap_or(entry.mode()) & 0o777;
        let (is_folder, size) = (entry.is_dir(), if entry.is_dir() { 0 } else { entry.len() });
        let member = Member { path: path.as_os_str().as_bytes().into(), size, is_folder, mode };
        if self.members.insert(path.into(), member).is_none() && !is_folder {
            self.files += 1;
        }
    }

    pub fn files(&self) -> usize {
        self.files
    }

    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.members.keys()
    }

    /// Writes the archive, and returns its size. With no members it writes nothing, and returns 0.
    pub fn write(&self, to: &Path) -> io::Result<u64> {
        if self.members.is_empty() {
            return Ok(0);
        }
        remove_on_error(to, self.fill(to))
    }

    fn fill(&self, to: &Path) -> io::Result<u64> {
        let mut archive = create(to, 0o600)?;
        with_path(to, archive.write_all(&archive::header(self.members.values())))?;
        for (path, member) in self.members.iter().filter(|(_, member)| member.size > 0) {
            let copied =
                File::open(self.dir.join(path)).and_then(|file| io::copy(&mut file.take(member.size), &mut archive));
            if with_path(path, copied)? < member.size {
                return with_path(path, Err(io::Error::other("shrank after the task had ended")));
            }
        }
        with_path(to, archive.sync_data().and_then(|()| archive.metadata())).map(|archive| archive.len())
    }
}
