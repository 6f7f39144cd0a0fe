//! Unpacks one task's archive into its folder, and resumes where an earlier download stopped.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bytes::Bytes;

use super::record::{Record, hash};
use crate::cli::meter::Meter;
use crate::record::ArchiveRef;
use crate::store::Download;
use crate::wire::archive;

const MOST_NAME_BYTES: usize = 200;

/// Returns the folder name `name=value`. Characters that a file name cannot hold are escaped as in a URL, and a long
/// name is shortened and ends with a hash of the value.
fn folder_name(name: &str, value: &str) -> String {
    let plain =
        |c: char| if c.is_ascii_control() || "/%\\".contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
    let full_name = format!("{name}={}", value.chars().map(plain).collect::<String>());
    match full_name.floor_char_boundary(MOST_NAME_BYTES) {
        end if end < full_name.len() => {
            format!("{}%{:.16}", &full_name[..end], blake3::hash(value.as_bytes()).to_hex().as_str())
        }
        _ => full_name,
    }
}

/// Returns the path of a task's folder, relative to the download's root.
pub fn folder_of(download: &Download) -> PathBuf {
    let names = download.point.iter().map(|(name, value)| folder_name(name, value));
    download.step.iter().cloned().chain(names).collect()
}

/// The totals of a download of one folder or of many.
#[derive(Default)]
pub struct Tally {
    /// How many bytes of the archives were fetched.
    pub fetched: u64,
    /// The new names of the user's files that were renamed, because an output has the same path.
    pub moved_aside: Vec<PathBuf>,
}

/// The download of one task's folder.
pub struct Folder<'a, F> {
    root: &'a Path,
    /// The task's folder, relative to `root`.
    relative: PathBuf,
    archive_ref: &'a ArchiveRef,
    archive_size: u64,
    fetch: F,
    /// The bytes that were fetched last.
    chunk: Bytes,
    /// The offset of `chunk` in the archive.
    chunk_offset: u64,
    /// The folders that are known to exist.
    made: HashSet<PathBuf>,
    tally: Tally,
}

impl<'a, F: AsyncFn(u64) -> anyhow::Result<Bytes>> Folder<'a, F> {
    /// `archive` is the archive's reference and its size. `fetch` returns some of the archive's bytes, from an offset
    /// on.
    pub fn new(root: &'a Path, relative: PathBuf, archive: &'a (ArchiveRef, u64), fetch: F) -> Self {
        let (archive_ref, archive_size) = archive;
        Self {
            root,
            relative,
            archive_ref,
            archive_size: *archive_size,
            fetch,
            chunk: Bytes::new(),
            chunk_offset: 0,
            made: HashSet::new(),
            tally: Tally::default(),
        }
    }

    /// Returns some of the archive's bytes, from `offset` on.
    async fn read(&mut self, offset: u64) -> anyhow::Result<Bytes> {
        if !(self.chunk_offset..self.chunk_offset + self.chunk.len() as u64).contains(&offset) {
            ensure!(offset < self.archive_size, "the archive is cut short");
            self.chunk = (self.fetch)(offset).await?;
            self.chunk_offset = offset;
            self.tally.fetched += self.chunk.len() as u64;
        }
        Ok(self.chunk.slice((offset - self.chunk_offset) as usize..))
    }

    /// Reads or creates the folder's record. If the folder holds the files of another archive, they are removed, but
    /// only once this archive's header has been read.
    async fn record(&mut self) -> anyhow::Result<Record> {
        let earlier = match Record::read(self.root, &self.relative) {
            Some(known) if known.archive() == self.archive_ref => return Ok(known),
            other => other,
        };
        let mut header = Vec::new();
        let length = loop {
            header.extend(self.read(header.len() as u64).await?);
            if let Some((_, length)) = archive::read_header(&header)? {
                break length;
            }
        };
        if let Some(earlier) = earlier {
            earlier.clear()?;
        }
        Ok(Record::create(self.root, &self.relative, self.archive_ref, &header[..length])?)
    }

    /// Gives whatever is at a path another name, as `cp --backup=numbered` would.
    fn move_aside(&mut self, path: &Path) -> io::Result<()> {
        let name = path.file_name().unwrap_or_default().as_bytes();
        let short = path.with_file_name(OsStr::from_bytes(&name[..name.len().min(MOST_NAME_BYTES)]));
        let mut names = (1_u32..).map(|number| short.with_added_extension(format!("~{number}~")));
        if path.symlink_metadata().is_ok()
            && let Some(free) = names.find(|name| name.symlink_metadata().is_err())
        {
            fs::rename(path, &free)?;
            self.tally.moved_aside.push(free);
        }
        Ok(())
    }

    /// Creates a folder within the task's folder, and its parents. A link at that path is moved aside, not followed.
    fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        if self.made.contains(path) {
            return Ok(());
        } else if path == self.root.join(&self.relative) {
            fs::create_dir_all(path)?;
        } else {
            if let Some(parent) = path.parent() {
                self.make_folder(parent, 0o777)?;
            }
            if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                self.move_aside(path)?;
                DirBuilder::new().mode(mode | 0o700).create(path)?;
            }
        }
        self.made.insert(path.into());
        Ok(())
    }

    /// Unpacks the member at `position`, whose content begins at the offset `start`. A file gets its name only when it
    /// is complete.
    async fn unpack(&mut self, record: &Record, position: usize, start: u64, meter: &Meter) -> anyhow::Result<()> {
        let member = &record.members[position];
        let path = record.path(position);
        let part = record.part(start);
        if member.is_folder {
            return Ok(self.make_folder(&path, member.mode)?);
        } else if record.is_intact(position) {
            meter.add(member.size);
            return Ok(());
        }
        let mut file = File::options().append(true).create(true).mode(member.mode | 0o600).open(&part)?;
        let mut length = file.metadata()?.len();
        meter.add(length);
        while length < member.size {
            let bytes = self.read(start + length).await?;
            let bytes = &bytes[..bytes.len().min((member.size - length) as usize)];
            file.write_all(bytes)?;
            length += bytes.len() as u64;
            meter.add(bytes.len() as u64);
        }
        let content = hash(&part)?;
        if let Some(parent) = path.parent() {
            self.make_folder(parent, 0o777)?;
        }
        let same_size = path.symlink_metadata().is_ok_and(|found| found.is_file() && found.len() == member.size);
        if !(same_size && hash(&path).is_ok_and(|found| found == content)) {
            self.move_aside(&path)?;
        }
        record.note(position, &part, content)?;
        fs::rename(part, path)?;
        if member.mode & 0o200 == 0 {
            file.set_permissions(Permissions::from_mode(file.metadata()?.mode() & !0o222))?;
        }
        Ok(())
    }

    pub async fn fill(mut self, meter: &Meter) -> anyhow::Result<Tally> {
        let record = self.record().await.with_context(|| self.root.join(&self.relative).display().to_string())?;
        let mut start = record.start;
        meter.add(start);
        for (position, member) in record.members.iter().enumerate() {
            self.unpack(&record, position, start, meter)
                .await
                .with_context(|| record.path(position).display().to_string())?;
            start += member.size;
        }
        Ok(self.tally)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::wire::archive::Member;

    #[test]
    fn any_value_makes_one_name_of_its_own() {
        assert_eq!(folder_name("p", "../a b\n50%é"), "p=..%2Fa b%0A50%25é");
        let [first, second] = ["a", "b"].map(|end| folder_name("p", &("é".repeat(300) + end)));
        assert!(first != second && first.len() < 255);
    }

    /// Fetches the archive of an attempt a byte at a time, until it has taken so many bytes of the files' contents.
    async fn get(root: &Path, position: u32, files: &[(&str, &str)], budget: u64) -> Option<Tally> {
        let members: Vec<_> = files.iter().map(|(name, text)| Member::file(*name, text.len() as u64, false)).collect();
        let header = archive::header(&members);
        let stream: Vec<_> = header.iter().copied().chain(files.iter().flat_map(|(_, text)| text.bytes())).collect();
        let archive =
            (ArchiveRef { shard: "s".into(), job: 0, position, artifact: Default::default() }, stream.len() as u64);
        let content_bytes = Cell::new(0);
        let fetch = async |offset: u64| {
            content_bytes.set(content_bytes.get() + u64::from(offset >= header.len() as u64));
            ensure!(content_bytes.get() <= budget, "cut");
            Ok(Bytes::copy_from_slice(&stream[offset as usize..][..1]))
        };
        Folder::new(root, "p=1".into(), &archive, fetch).fill(&Meter::new(0)).await.ok()
    }

    fn listing(root: &Path) -> String {
        let all = walkdir::WalkDir::new(root.join("p=1")).min_depth(1).sort_by_file_name().into_iter().flatten();
        let show = |path: &Path| {
            let name = path.strip_prefix(root.join("p=1")).unwrap().display();
            fs::read_to_string(path).map_or(format!("{name}/"), |text| format!("{name}:{text}"))
        };
        all.map(|entry| show(entry.path())).collect::<Vec<_>>().join(" ")
    }

    #[tokio::test]
    async fn a_download_resumes_within_a_file_and_a_new_result_replaces_the_old() {
        let root = tempfile::tempdir().unwrap();
        let root = root.path();
        assert!(get(root, 0, &[("a", "older")], 3).await.is_none() && listing(root).is_empty());
        for (budget, finishes) in [(3, false), (2, true), (0, true)] {
            assert_eq!(get(root, 1, &[("a", "first")], budget).await.is_some(), finishes);
        }
        assert_eq!(listing(root), "a:first");
        for (position, name, left) in [(2, "a", "a:again"), (3, "a/b/c", "a/ a/b/ a/b/c:again"), (4, "a", "a:again")] {
            assert!(get(root, position, &[(name, "again")], 5).await.unwrap().moved_aside.is_empty());
            assert_eq!(listing(root), left);
        }
    }

    #[tokio::test]
    async fn a_file_that_the_user_made_or_edited_is_never_removed() {
        let root = tempfile::tempdir().unwrap();
        let (root, dir) = (root.path(), root.path().join("p=1"));
        get(root, 0, &[("d/old", "1"), ("edited", "1"), ("touched", "1")], 9).await.unwrap();
        for (name, text) in [("d/notes", "n"), ("edited", "2"), ("new", "u"), ("touched", "1")] {
            fs::write(dir.join(name), text).unwrap();
            File::open(dir.join(name)).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
        }
        assert_eq!(get(root, 1, &[("new", "3")], 9).await.unwrap().moved_aside, [dir.join("new.~1~")]);
        assert_eq!(listing(root), "d/ d/notes:n edited:2 new:3 new.~1~:u");
    }
}
