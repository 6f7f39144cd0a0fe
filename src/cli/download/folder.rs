//! Unpacks one task's archive into its folder, and takes up where an earlier download stopped.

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

/// `name=value`, with what cannot be in a file's name written as in a URL.
fn level(name: &str, value: &str) -> String {
    let plain =
        |c: char| if c.is_ascii_control() || "/%\\".contains(c) { format!("%{:02X}", c as u8) } else { c.into() };
    let level = format!("{name}={}", value.chars().map(plain).collect::<String>());
    match level.floor_char_boundary(MOST_NAME_BYTES) {
        end if end < level.len() => {
            format!("{}%{:.16}", &level[..end], blake3::hash(value.as_bytes()).to_hex().as_str())
        }
        _ => level,
    }
}

/// A task's folder, below the download's.
pub fn folder_of(download: &Download) -> PathBuf {
    let levels = download.point.iter().map(|(name, value)| level(name, value));
    download.step.iter().cloned().chain(levels).collect()
}

/// What the download of one folder or of many came to.
#[derive(Default)]
pub struct Tally {
    /// Bytes of the archives.
    pub fetched: u64,
    /// The new names of the user's files that were in the way.
    pub moved_aside: Vec<PathBuf>,
}

pub struct Folder<'a, F> {
    root: &'a Path,
    below: PathBuf,
    archive: &'a (ArchiveRef, u64),
    fetch: F,
    /// What was last fetched, and from where.
    chunk: (u64, Bytes),
    /// Those of its folders that are known to be there.
    made: HashSet<PathBuf>,
    tally: Tally,
}

impl<'a, F: AsyncFn(u64) -> anyhow::Result<Bytes>> Folder<'a, F> {
    /// `fetch` gives some bytes of the archive from an offset on.
    pub fn new(root: &'a Path, below: PathBuf, archive: &'a (ArchiveRef, u64), fetch: F) -> Self {
        Self { root, below, archive, fetch, chunk: (0, Bytes::new()), made: HashSet::new(), tally: Tally::default() }
    }

    /// Some bytes from `offset` on.
    async fn read(&mut self, offset: u64) -> anyhow::Result<Bytes> {
        if !(self.chunk.0..self.chunk.0 + self.chunk.1.len() as u64).contains(&offset) {
            ensure!(offset < self.archive.1, "the archive is cut short");
            self.chunk = (offset, (self.fetch)(offset).await?);
            self.tally.fetched += self.chunk.1.len() as u64;
        }
        Ok(self.chunk.1.slice((offset - self.chunk.0) as usize..))
    }

    /// The files of any other archive that the folder held are removed, once this one is known to be readable.
    async fn record(&mut self) -> anyhow::Result<Record> {
        let earlier = match Record::read(self.root, &self.below) {
            Some(known) if *known.archive() == self.archive.0 => return Ok(known),
            other => other,
        };
        let mut header = Vec::new();
        let length = loop {
            header.extend(self.read(header.len() as u64).await?);
            if let Some((_, length)) = archive::read_header(&header)? {
                break length;
            }
        };
        earlier.map_or(Ok(()), Record::clear)?;
        Ok(Record::create(self.root, &self.below, &self.archive.0, &header[..length])?)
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

    /// Makes a folder within the task's, and those above it. A link that is in the way is not followed.
    fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        if self.made.contains(path) {
            return Ok(());
        } else if path == self.root.join(&self.below) {
            fs::create_dir_all(path)?;
        } else {
            path.parent().map_or(Ok(()), |parent| self.make_folder(parent, 0o777))?;
            if !path.symlink_metadata().is_ok_and(|found| found.is_dir()) {
                self.move_aside(path)?;
                DirBuilder::new().mode(mode | 0o700).create(path)?;
            }
        }
        self.made.insert(path.into());
        Ok(())
    }

    /// A file appears under its name only when it is whole.
    async fn unpack(&mut self, record: &Record, position: usize, start: u64, meter: &Meter) -> anyhow::Result<()> {
        let (member, path, part) = (&record.members[position], record.path(position), record.part(start));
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
        path.parent().map_or(Ok(()), |parent| self.make_folder(parent, 0o777))?;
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
        let record = self.record().await.with_context(|| self.root.join(&self.below).display().to_string())?;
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
        assert_eq!(level("p", "../a b\n50%é"), "p=..%2Fa b%0A50%25é");
        let [first, second] = ["a", "b"].map(|end| level("p", &("é".repeat(300) + end)));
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
