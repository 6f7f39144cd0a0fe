//! The stored files and folders at a site. Each comes in pieces, and is read-only once it is whole.

use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::{at, create, exists, optional, remove};
use crate::wire::archive;
use crate::wire::layout::{EXECUTABLE_ITEM, FOLDER_ITEM};
use crate::{apart, sys};

/// An item that nothing has asked for in this time is removed.
const KEPT_UNUSED: Duration = Duration::from_secs(7 * 86_400);
const WATCHED: usize = 32;
const USED: &str = "used";
const PART: &str = "part";

pub struct Items(pub PathBuf);

/// The latest change to an item. Every attempt asks twice, so only the first entries of a folder are looked at.
pub fn last_written(item: &Path) -> io::Result<SystemTime> {
    let (mut paths, mut latest) = (vec![item.to_path_buf()], SystemTime::UNIX_EPOCH);
    for place in 0..WATCHED {
        let Some(path) = paths.get(place) else { break };
        let entry = path.symlink_metadata()?;
        latest = latest.max(entry.modified()?);
        if entry.is_dir() {
            paths.extend(path.read_dir()?.flatten().take(WATCHED - paths.len()).map(|entry| entry.path()));
        }
    }
    Ok(latest)
}

fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    at(path, fs::set_permissions(path, Permissions::from_mode(mode)))
}

fn seal_folders(dir: &Path) -> io::Result<()> {
    for entry in at(dir, dir.read_dir())?.flatten().filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        seal_folders(&entry.path())?;
    }
    set_mode(dir, 0o555)
}

fn unpack(stream: &Path, dir: &Path) -> io::Result<()> {
    let (mut stream, mut header, mut line) = (BufReader::new(File::open(stream)?), Vec::new(), 0);
    while !archive::ends_header(&header[line..]) {
        line = header.len();
        if stream.read_until(b'\n', &mut header)? == 0 {
            break;
        }
    }
    let (members, _) = archive::read_header(&header).map_err(io::Error::other)?.ok_or(io::ErrorKind::UnexpectedEof)?;
    fs::create_dir(dir)?;
    for member in members {
        let (path, mode) = (dir.join(OsStr::from_bytes(&member.path)), if member.executable { 0o555 } else { 0o444 });
        apart::writing(|| {
            let copied = io::copy(&mut stream.by_ref().take(member.size), &mut create(&path, mode)?)?;
            if copied < member.size { Err(io::ErrorKind::UnexpectedEof.into()) } else { Ok(()) }
        })?;
    }
    sys::sync_filesystem(&File::open(dir)?).and_then(|()| seal_folders(dir))
}

impl Items {
    pub fn path(&self, item: &str) -> PathBuf {
        self.0.join(item)
    }

    fn beside(&self, item: &str, extension: &str) -> PathBuf {
        self.path(item).with_added_extension(extension)
    }

    pub fn note_use(&self, item: &str) -> io::Result<()> {
        create(&self.beside(item, USED), 0o600)?.set_modified(SystemTime::now())
    }

    /// The bytes that have come, or `None` if it is whole.
    pub fn stock(&self, item: &str) -> io::Result<Option<u64>> {
        self.note_use(item)?;
        let part = self.beside(item, PART);
        let length = optional(&part, part.metadata())?.map_or(0, |part| part.len());
        Ok((!exists(&self.path(item))?).then_some(length))
    }

    pub fn supply(&self, item: &str, offset: u64, bytes: &[u8], last: bool, raw: bool) -> io::Result<()> {
        // An earlier call that was given up for lost may still be unpacking. Some filesystems have no locks.
        let (part, turn) = (self.beside(item, PART), create(&self.beside(item, "lock"), 0o600)?);
        let _ = turn.lock();
        match self.stock(item)? {
            None => return Ok(()),
            Some(length) if length < offset => {
                return at(&part, Err(io::Error::other("has lost what was sent before")));
            }
            Some(_) => {}
        }
        let written = apart::writing(|| {
            let file = File::options().write(true).create(true).truncate(false).open(&part)?;
            file.write_all_at(bytes, offset)?;
            file.sync_data()
        });
        let finished = at(&part, written).and_then(|()| match (last, raw) {
            (false, _) => Ok(()),
            (true, true) => at(&part, fs::rename(&part, self.path(item))),
            (true, false) => self.adopt(item, &part),
        });
        // What does not fit must not keep the disk full for everyone else.
        finished.inspect_err(|_| _ = remove(&part))
    }

    /// The same as if the stream had been supplied.
    pub fn keep(&self, item: &str, stream: &Path, raw: bool) -> io::Result<()> {
        self.note_use(item)?;
        if raw { at(stream, fs::rename(stream, self.path(item))) } else { self.adopt(item, stream) }
    }

    /// Turns an item's whole stream into the item.
    pub fn adopt(&self, item: &str, stream: &Path) -> io::Result<()> {
        at(&self.0, fs::create_dir_all(&self.0))?;
        if !item.starts_with(FOLDER_ITEM) {
            set_mode(stream, if item.starts_with(EXECUTABLE_ITEM) { 0o555 } else { 0o444 })?;
            return at(stream, fs::rename(stream, self.path(item)));
        }
        let draft = self.beside(item, "draft");
        remove(&draft)?;
        let unpacked = unpack(stream, &draft).and_then(|()| fs::rename(&draft, self.path(item)));
        at(&draft, unpacked).inspect_err(|_| _ = remove(&draft)).and_then(|()| remove(stream))
    }

    pub fn remove_unused(&self) {
        let old = |path: &PathBuf| {
            let age = path.metadata().and_then(|marker| marker.modified()).ok().and_then(|time| time.elapsed().ok());
            path.extension().is_some_and(|extension| extension == USED) && age.is_some_and(|age| age > KEPT_UNUSED)
        };
        for marker in self.0.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).filter(old) {
            let _ = ["", PART, "lock", USED].iter().try_for_each(|extension| remove(&marker.with_extension(extension)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_item_resumes_where_it_stopped_and_goes_when_it_has_long_been_unused() {
        let dir = tempfile::tempdir().unwrap();
        let items = Items(dir.path().join("items"));
        let member = archive::Member { path: "a/run".into(), size: 2, executable: true };
        let stream = [archive::header([&member]), b"ok".to_vec()].concat();
        items.supply("d-1", 0, &stream[..9], false, false).unwrap();
        assert_eq!(items.stock("d-1").unwrap(), Some(9));
        assert!(items.supply("d-1", 10, &stream[10..], true, false).is_err());
        items.supply("d-1", 9, &stream[9..], true, false).unwrap();
        let file = items.path("d-1").join("a/run");
        assert_eq!((items.stock("d-1").unwrap(), fs::read(&file).unwrap()), (None, b"ok".to_vec()));
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o700, 0o500);

        items.remove_unused();
        assert!(file.exists());
        File::open(items.beside("d-1", USED)).unwrap().set_modified(SystemTime::now() - 2 * KEPT_UNUSED).unwrap();
        items.remove_unused();
        assert_eq!(items.0.read_dir().unwrap().count(), 0);
    }

    #[test]
    fn an_item_can_be_run_at_once_while_other_slots_start_processes() {
        let (dir, program) = (tempfile::tempdir().unwrap(), b"#!/bin/sh\n");
        let items = Items(dir.path().into());
        let member = archive::Member { path: "run".into(), size: program.len() as u64, executable: true };
        let folder = [archive::header([&member]), program.into()].concat();
        let supply_and_run = |item: String, stream: &[u8], within: Option<&str>| {
            items.supply(&item, 0, stream, true, false).unwrap();
            let path = within.map_or(items.path(&item), |name| items.path(&item).join(name));
            assert!(apart::spawn(&mut std::process::Command::new(path)).unwrap().wait().unwrap().success());
            remove(&items.path(&item)).unwrap();
        };
        let fill_slot = |slot| {
            for task in 0..50 {
                supply_and_run(format!("{EXECUTABLE_ITEM}{slot}-{task}"), program, None);
                supply_and_run(format!("{FOLDER_ITEM}{slot}-{task}"), &folder, Some("run"));
            }
        };
        std::thread::scope(|scope| (0..16).for_each(|slot| _ = scope.spawn(move || fill_slot(slot))));
    }
}
