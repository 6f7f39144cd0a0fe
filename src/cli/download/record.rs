//! Records what a download has put in one task's folder, so that the next download can tell those files from the user's
//! own.
//!
//! The record is a line that names the archive, the archive's header, and then a line for each file as it is written.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::record::ArchiveRef;
use crate::wire::archive::{self, Member};

/// The folder, within the download's root, that holds the records and the files that are still being fetched.
pub const RECORDS: &str = ".sweepgrid-download";

#[derive(Serialize, Deserialize)]
struct Label {
    #[serde(flatten)]
    archive: ArchiveRef,
    /// The task's folder, relative to the download's root. A record without this field has no lines for its files
    /// either.
    folder: Option<PathBuf>,
}

/// A file as the download wrote it. An unchanged modification time saves reading the file. The hash identifies the file
/// if its time has changed, as it does when the folder is copied.
#[derive(Serialize, Deserialize)]
struct Written {
    /// The file's index among the archive's members.
    member: usize,
    modified: (i64, i64),
    hash: String,
}

pub fn hash(path: &Path) -> io::Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_string())
}

pub struct Record {
    path: PathBuf,
    dir: PathBuf,
    label: Label,
    pub members: Vec<Member>,
    /// The offset in the archive at which the contents of the members start.
    pub start: u64,
    written: HashMap<usize, Written>,
}

impl Record {
    pub fn path_of(root: &Path, folder: &Path) -> PathBuf {
        root.join(RECORDS).join(&blake3::hash(folder.as_os_str().as_bytes()).to_hex()[..32])
    }

    /// Returns the folder that the record at `path` describes.
    pub fn folder_at(path: &Path) -> Option<PathBuf> {
        let file = BufReader::new(File::open(path).ok()?);
        let first_line = file.lines().next()?.ok()?;
        serde_json::from_str::<Label>(&first_line).ok()?.folder
    }

    pub fn read(root: &Path, folder: &Path) -> Option<Self> {
        let path = Self::path_of(root, folder);
        let bytes = fs::read(&path).ok()?;
        let (label, rest) = bytes.split_at(bytes.iter().position(|byte| *byte == b'\n')? + 1);
        let (members, start) = archive::read_header(rest).ok()??;
        let lines = rest[start..].split(|byte| *byte == b'\n').flat_map(serde_json::from_slice::<Written>);
        let label = serde_json::from_slice(label).ok()?;
        let written = lines.map(|file| (file.member, file)).collect();
        Some(Self { path, dir: root.join(folder), label, members, start: start as u64, written })
    }

    /// Creates the record of an archive of which no file has been written yet.
    pub fn create(root: &Path, folder: &Path, archive: &ArchiveRef, header: &[u8]) -> io::Result<Self> {
        let label = serde_json::to_vec(&Label { archive: archive.clone(), folder: Some(folder.into()) })?;
        fs::create_dir_all(root.join(RECORDS))?;
        fs::write(Self::path_of(root, folder), [&label, &b"\n"[..], header].concat())?;
        Self::read(root, folder).ok_or_else(|| io::Error::other("its record cannot be read back"))
    }

    pub fn archive(&self) -> &ArchiveRef {
        &self.label.archive
    }

    pub fn path(&self, member: usize) -> PathBuf {
        self.dir.join(OsStr::from_bytes(&self.members[member].path))
    }

    /// Returns the temporary path of the member that starts at `offset` in the archive, for use until it is complete.
    pub fn part(&self, offset: u64) -> PathBuf {
        self.path.with_extension(format!("{offset}.part"))
    }

    /// Whether a member's file is in the folder as it was written. An edited file counts as the user's own.
    pub fn is_intact(&self, member: usize) -> bool {
        let path = self.path(member);
        let Ok(file) = path.symlink_metadata() else { return false };
        let same = |written: &Written| {
            written.modified == (file.mtime(), file.mtime_nsec()) || hash(&path).is_ok_and(|now| now == written.hash)
        };
        file.is_file()
            && file.len() == self.members[member].size
            && self.written.get(&member).map_or(self.label.folder.is_none(), same)
    }

    /// Records a complete file. Call this before the file gets its name, so that it is never taken for the user's own.
    pub fn note(&self, member: usize, part: &Path, hash: String) -> io::Result<()> {
        let file = part.metadata()?;
        let line = serde_json::to_string(&Written { member, modified: (file.mtime(), file.mtime_nsec()), hash })?;
        // The first newline ends whatever an earlier write left torn.
        File::options().append(true).open(&self.path)?.write_all(format!("\n{line}").as_bytes())
    }

    /// Removes the files that are still ours, the folders that this leaves empty, and then the record.
    pub fn clear(self) -> io::Result<()> {
        let mut offset = self.start;
        for (index, member) in self.members.iter().enumerate() {
            if self.is_intact(index) {
                fs::remove_file(self.path(index))?;
            }
            let _ = fs::remove_file(self.part(offset));
            offset += member.size;
        }
        for index in (0..self.members.len()).rev() {
            let path = self.path(index);
            let folders = path.ancestors().skip(usize::from(!self.members[index].is_folder));
            // `remove_dir` fails on a folder that is not empty, which ends the loop.
            let _ = folders.take_while(|folder| *folder != self.dir).try_for_each(fs::remove_dir);
        }
        fs::remove_file(self.path)
    }
}
