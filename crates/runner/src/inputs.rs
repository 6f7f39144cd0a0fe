//! Puts a task's files and inputs in its directory as ordinary files and folders, and remembers how it left them.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File, Metadata};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::{remove, remove_on_error, with_path};
use crate::shared::{SharedFile, Sharing};
use crate::spawn_lock;
use crate::wire::archive::{self, Member};
use crate::wire::layout::{EXECUTABLE_ITEM, FOLDER_ITEM};
use crate::wire::recipe::{InlineFile, TOP};

/// A file of at least this size is shared, and not copied for each task.
const SHARED_FROM: u64 = 32 << 20;
/// If a folder's files below [`SHARED_FROM`] add up to more than this, [`SHARED_FROM_IN_LARGE_FOLDER`] applies.
const MOST_COPIED: u64 = 256 << 20;
/// The size from which files are shared in a folder that would cost too much to copy.
const SHARED_FROM_IN_LARGE_FOLDER: u64 = 64 << 10;
/// gzip, bzip2 and xz refuse to unpack a file that has other links.
const PACKED: [&str; 6] = ["gz", "tgz", "bz2", "tbz2", "xz", "txz"];
/// The most that a task gets in copies of large files, where a link is known or likely to be in its way.
const MOST_COPIED_LARGE: u64 = 1 << 30;
/// No process starts while a file is open for writing, so a large one is written in pieces.
const PIECE: u64 = 8 << 20;
/// How far back files are dated, so that a write changes their time even on a filesystem that keeps whole seconds.
pub const BACKDATED: Duration = Duration::from_secs(2);

/// The content of one file, within an item's stream.
pub struct Source<'a> {
    pub stream: &'a File,
    pub offset: u64,
    pub size: u64,
}

fn open_to_write(path: &Path, mode: u32) -> io::Result<File> {
    File::options().write(true).create(true).truncate(false).mode(mode).open(path)
}

fn set_time(file: &File, modified: SystemTime) -> io::Result<Metadata> {
    file.set_modified(modified)?;
    file.metadata()
}

impl Source<'_> {
    pub fn copy_to(&self, path: &Path, mode: u32, modified: SystemTime) -> io::Result<Metadata> {
        let (mut stream, mut done) = (self.stream, 0);
        with_path(path, stream.seek(SeekFrom::Start(self.offset)))?;
        loop {
            let piece = PIECE.min(self.size - done);
            let finished = spawn_lock::writing(|| {
                let mut file = open_to_write(path, mode)?;
                file.seek(SeekFrom::Start(done))?;
                if io::copy(&mut stream.take(piece), &mut file)? < piece {
                    return Err(ErrorKind::UnexpectedEof.into());
                }
                if done + piece < self.size {
                    return Ok(None);
                }
                set_time(&file, modified).map(Some)
            });
            match with_path(path, finished)? {
                Some(made) => return Ok(made),
                None => done += piece,
            }
        }
    }
}

/// The members of a folder's stream, and where their contents start.
fn read_members(stream: &File) -> io::Result<(Vec<Member>, u64)> {
    let (mut stream, mut header, mut line) = (BufReader::new(stream), Vec::new(), 0);
    while !archive::ends_header(&header[line..]) {
        line = header.len();
        if stream.read_until(b'\n', &mut header)? == 0 {
            break;
        }
    }
    let read = archive::read_header(&header).ok().flatten();
    read.map(|(members, start)| (members, start as u64)).ok_or(ErrorKind::UnexpectedEof.into())
}

/// Enough of a file to tell that it has been written or replaced.
#[derive(PartialEq, Eq)]
struct Stamp {
    inode: u64,
    size: u64,
    modified: (i64, i64),
}

impl From<&Metadata> for Stamp {
    fn from(file: &Metadata) -> Self {
        Self { inode: file.ino(), size: file.len(), modified: (file.mtime(), file.mtime_nsec()) }
    }
}

enum InputKind {
    Folder,
    /// A file from the spec or a ConfigMap.
    Inline(Stamp),
    /// A file from an upload or an earlier step.
    Stored(Stamp),
    /// A link to data at the site.
    Link,
}

/// The files and folders that the runner has put in a directory, by their paths relative to that directory.
pub struct InputFiles {
    dir: PathBuf,
    modified: SystemTime,
    entries: HashMap<PathBuf, InputKind>,
    shared: Vec<(PathBuf, SharedFile)>,
    prefers_copies: bool,
    copied_large: u64,
}

impl InputFiles {
    pub fn new(dir: &Path) -> Self {
        Self {
            dir: dir.into(),
            modified: SystemTime::now() - BACKDATED,
            entries: HashMap::new(),
            shared: Vec::new(),
            prefers_copies: false,
            copied_large: 0,
        }
    }

    /// Copies large files where they would be linked. An earlier attempt may have failed because a file was read-only,
    /// or had other links.
    pub fn prefer_copies(&mut self) {
        self.prefers_copies = true;
    }

    fn takes_copy(&mut self, path: &Path, size: u64) -> bool {
        let is_packed = path.extension().is_some_and(|found| PACKED.iter().any(|packed| found == *packed));
        let takes = (is_packed || self.prefers_copies) && self.copied_large + size <= MOST_COPIED_LARGE;
        if takes {
            self.copied_large += size;
        }
        takes
    }

    /// Makes a folder and those above it, each with one call.
    fn make_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        if self.is_link(path) {
            return Err(io::Error::other(format!("{path:?} links to data at the site, so nothing can be put into it")));
        } else if path.as_os_str().is_empty() || self.entries.contains_key(path) {
            return Ok(());
        }
        self.make_parent(path)?;
        let whole = self.dir.join(path);
        with_path(&whole, DirBuilder::new().mode(mode | 0o700).create(&whole))?;
        self.entries.insert(path.into(), InputKind::Folder);
        Ok(())
    }

    fn make_parent(&mut self, path: &Path) -> io::Result<()> {
        path.parent().map_or(Ok(()), |parent| self.make_folder(parent, 0o777))
    }

    /// Makes the folders above a path, and removes what a folder without a path of its own has put there.
    fn make_room(&mut self, path: &Path) -> io::Result<()> {
        if self.entries.contains_key(path) {
            self.entries.retain(|known, _| !known.starts_with(path));
            remove(&self.dir.join(path))?;
        }
        self.make_parent(path)
    }

    pub fn add_link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.make_room(path)?;
        with_path(path, symlink(target, self.dir.join(path)))?;
        self.entries.insert(path.into(), InputKind::Link);
        Ok(())
    }

    pub fn add_inline(&mut self, InlineFile { path, executable, content }: &InlineFile) -> io::Result<()> {
        self.make_room(path.as_ref())?;
        let whole = self.dir.join(path);
        let made = spawn_lock::writing(|| {
            let mut file = open_to_write(&whole, if *executable { 0o777 } else { 0o666 })?;
            file.write_all(content)?;
            set_time(&file, self.modified)
        });
        self.entries.insert(path.into(), InputKind::Inline(Stamp::from(&with_path(&whole, made)?)));
        Ok(())
    }

    /// Puts an item at a path. Without `sharing` even its large files are copied. A stream that is damaged gives the
    /// error `UnexpectedEof`.
    pub fn add_item(&mut self, path: &Path, item: &str, stream: &File, sharing: Option<&Sharing>) -> io::Result<()> {
        let path = if path == TOP { Path::new("") } else { path };
        let (members, mut offset) = if item.starts_with(FOLDER_ITEM) {
            self.make_room(path)?;
            self.make_folder(path, 0o777)?;
            read_members(stream)?
        } else {
            (vec![Member::file("", stream.metadata()?.len(), item.starts_with(EXECUTABLE_ITEM))], 0)
        };
        let small: u64 = members.iter().map(|member| member.size).filter(|size| *size < SHARED_FROM).sum();
        let shared_from = if small > MOST_COPIED { SHARED_FROM_IN_LARGE_FOLDER } else { SHARED_FROM };
        for Member { path: within, size, is_folder, mode } in members {
            let path = if within.is_empty() { path.into() } else { path.join(OsStr::from_bytes(&within)) };
            if is_folder {
                self.make_folder(&path, mode)?;
                continue;
            }
            self.make_room(&path)?;
            let (source, mode) = (Source { stream, offset, size }, mode | 0o600);
            let made = match sharing {
                Some(sharing) if size >= shared_from => self.large_file(&path, item, &source, mode, sharing)?,
                _ => source.copy_to(&self.dir.join(&path), mode, self.modified)?,
            };
            self.entries.insert(path, InputKind::Stored(Stamp::from(&made)));
            offset += size;
        }
        Ok(())
    }

    /// Makes a reflink if the filesystem can, else a hard link to the shared copy, else a copy.
    fn large_file(
        &mut self,
        path: &Path,
        item: &str,
        source: &Source<'_>,
        mode: u32,
        sharing: &Sharing,
    ) -> io::Result<Metadata> {
        let (whole, modified) = (self.dir.join(path), self.modified);
        let reflink = |from: &File| {
            let cloned = spawn_lock::writing(|| {
                let file = open_to_write(&whole, mode)?;
                rustix::fs::ioctl_ficlone(&file, from)?;
                set_time(&file, modified)
            });
            remove_on_error(&whole, cloned).ok()
        };
        // Only a file that is a whole stream can be cloned straight from it.
        let alone = !item.starts_with(FOLDER_ITEM);
        if alone && let Some(made) = reflink(source.stream) {
            return Ok(made);
        }
        if !self.takes_copy(path, source.size)
            && let Some(shared) = sharing.copy_of(item, source, mode)?
        {
            if !alone && let Some(made) = shared.open().ok().and_then(|copy| reflink(&copy)) {
                return Ok(made);
            }
            if sharing.link(&shared, &whole) {
                self.shared.push((path.into(), shared));
                return with_path(&whole, fs::metadata(&whole));
            }
        }
        source.copy_to(&whole, mode, modified)
    }

    /// Whether what is at a path now is what was put there.
    pub fn is_unchanged(&self, path: &Path, now: &Metadata) -> bool {
        match self.entries.get(path) {
            Some(InputKind::Folder) => now.is_dir(),
            Some(InputKind::Inline(stamp) | InputKind::Stored(stamp)) => *stamp == Stamp::from(now),
            Some(InputKind::Link) => now.is_symlink(),
            None => false,
        }
    }

    pub fn is_link(&self, path: &Path) -> bool {
        matches!(self.entries.get(path), Some(InputKind::Link)) && self.dir.join(path).is_symlink()
    }

    pub fn is_inline(&self, path: &Path) -> bool {
        matches!(self.entries.get(path), Some(InputKind::Inline(_)))
    }

    /// A shared file that this task or another has changed. All are looked at, so that each such copy is retired.
    pub fn changed_shared_file(&self, sharing: &Sharing) -> Option<&Path> {
        let changed: Vec<_> = self.shared.iter().filter(|(_, file)| sharing.was_changed(file)).collect();
        changed.first().map(|(path, _)| path.as_path())
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::FileExt;

    use super::*;
    use crate::files::set_mode;
    use crate::items::Items;

    struct Site {
        dir: tempfile::TempDir,
        sharing: Sharing,
    }

    impl Site {
        fn with(item: &str, stream: &[u8]) -> Self {
            let dir = tempfile::tempdir().unwrap();
            let items = Items(dir.path().join("items"));
            items.write_chunk(item, 0, stream, true).unwrap();
            Self { dir, sharing: Sharing::new(items) }
        }

        fn prepare_dir(&self, task: &str, item: &str) -> io::Result<(InputFiles, PathBuf)> {
            let (dir, stream) = (self.dir.path().join(task), Items(self.dir.path().join("items")).stream(item));
            fs::create_dir(&dir)?;
            let mut inputs = InputFiles::new(&dir);
            inputs.add_item("in/it".as_ref(), item, &File::open(stream)?, Some(&self.sharing))?;
            Ok((inputs, dir.join("in/it")))
        }
    }

    #[test]
    fn a_write_to_a_large_file_reaches_no_other_task_unnoticed_even_if_its_time_is_set_back() {
        let member = Member::file("deep/big", SHARED_FROM, false);
        let site = Site::with("d-1", &[archive::header([&member]), vec![7; SHARED_FROM as usize]].concat());
        let [(reader, read), (_, written)] = ["reader", "writer"].map(|task| site.prepare_dir(task, "d-1").unwrap());
        assert_eq!(reader.changed_shared_file(&site.sharing), None);

        let written = written.join("deep/big");
        set_mode(&written, 0o644).unwrap();
        let file = File::options().write(true).open(&written).unwrap();
        let modified = file.metadata().unwrap().modified().unwrap();
        file.write_all_at(&[9], 0).and_then(|()| file.set_modified(modified)).unwrap();
        // With reflinks the reader's file is its own.
        let reached = fs::read(read.join("deep/big")).unwrap()[0] == 9;
        assert_eq!(reader.changed_shared_file(&site.sharing), reached.then_some("in/it/deep/big".as_ref()));

        let later = site.prepare_dir("later", "d-1").unwrap().1.join("deep/big");
        assert_eq!((fs::read(&later).unwrap()[0], later.metadata().unwrap().nlink()), (7, 1));
    }

    #[test]
    fn a_stream_that_is_cut_short_is_known_for_damaged() {
        let stream = [archive::header([&Member::file("a", 9, false)]), b"short".to_vec()].concat();
        for length in [10, stream.len()] {
            let failed = Site::with("d-1", &stream[..length]).prepare_dir("task", "d-1").err();
            assert_eq!(failed.map(|error| error.kind()), Some(ErrorKind::UnexpectedEof));
        }
    }

    #[test]
    fn a_file_can_be_run_at_once_while_other_slots_start_processes() {
        let site = &Site::with("x-1", b"#!/bin/sh\n");
        let run_slot = |slot| {
            for task in 0..100 {
                let (_, program) = site.prepare_dir(&format!("{slot}-{task}"), "x-1").unwrap();
                assert!(spawn_lock::spawn(&mut std::process::Command::new(program)).unwrap().wait().unwrap().success());
            }
        };
        std::thread::scope(|scope| {
            for slot in 0..16 {
                scope.spawn(move || run_slot(slot));
            }
        });
    }
}
