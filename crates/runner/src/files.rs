//! File operations whose errors name the path.

use std::fs::{self, File, Permissions};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::wire::line::Malformed;

/// Puts a path in front of an error's message.
pub fn with_path<T>(path: &Path, result: io::Result<T>) -> io::Result<T> {
    result.map_err(|error| io::Error::new(error.kind(), format!("{}: {error}", path.display())))
}

/// Turns "not found" into `None`. Any other error must not read as absence.
pub fn optional<T>(path: &Path, result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => with_path(path, other).map(Some),
    }
}

pub fn exists(path: &Path) -> io::Result<bool> {
    with_path(path, path.try_exists())
}

pub fn is_empty(dir: &Path) -> bool {
    fs::read_dir(dir).is_ok_and(|mut entries| entries.next().is_none())
}

/// The paths in a directory. What cannot be read is left out.
pub fn children(dir: &Path) -> Vec<PathBuf> {
    let Ok(entries) = fs::read_dir(dir) else { return Vec::new() };
    entries.flatten().map(|entry| entry.path()).collect()
}

pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    with_path(path, fs::set_permissions(path, Permissions::from_mode(mode)))
}

/// Opens a file that another machine may just have made. NFS remembers that a name is missing until it sees that the
/// directory has changed, and opening the directory makes it look.
pub fn open_fresh(path: &Path) -> io::Result<Option<File>> {
    if let Some(file) = optional(path, File::open(path))? {
        return Ok(Some(file));
    }
    drop(path.parent().map(File::open));
    optional(path, File::open(path))
}

/// At most `most` bytes of a file, from `offset` on.
pub fn read_from(mut file: &File, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.seek(SeekFrom::Start(offset))?;
    file.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// At most `most` bytes from `offset` on. A missing file is empty.
pub fn read_part(path: &Path, offset: u64, most: u64) -> io::Result<Vec<u8>> {
    match open_fresh(path)? {
        Some(file) => with_path(path, read_from(&file, offset, most)),
        None => Ok(Vec::new()),
    }
}

/// Replaces a file's content. A reader sees the old content or the new, never a part.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let draft = path.with_added_extension(std::process::id().to_string());
    with_path(path, fs::write(&draft, bytes).and_then(|()| fs::rename(&draft, path)))
}

/// Removes a directory, even if a task made parts of it read-only. Links are not followed.
pub fn remove_tree(dir: &Path) -> io::Result<()> {
    if fs::remove_dir(dir).or_else(|_| fs::remove_dir_all(dir)).is_ok() {
        return Ok(());
    }
    make_writable(dir);
    optional(dir, fs::remove_dir_all(dir)).map(drop)
}

fn make_writable(dir: &Path) {
    if dir.symlink_metadata().is_ok_and(|entry| entry.is_dir()) {
        let _ = set_mode(dir, 0o700);
        for path in children(dir) {
            make_writable(&path);
        }
    }
}

/// Whether an error says that a disk or a quota is full.
pub fn is_full(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded)
}

/// Tries a write of some size in a directory. NFS reports a full quota only when the data is flushed.
pub fn probe(dir: &Path) -> io::Result<()> {
    let path = dir.join(format!("probe-{}-{:?}", std::process::id(), std::thread::current().id()));
    let written =
        File::create(&path).and_then(|mut file| file.write_all(&[1; 64 << 10]).and_then(|()| file.sync_data()));
    let _ = fs::remove_file(&path);
    written
}

/// Makes a file and the directories above it.
pub fn create(path: &Path, mode: u32) -> io::Result<File> {
    let made = path.parent().map_or(Ok(()), fs::create_dir_all);
    with_path(path, made.and_then(|()| File::options().write(true).create(true).truncate(true).mode(mode).open(path)))
}

/// Removes a file, a link or a directory, if it is there.
pub fn remove(path: &Path) -> io::Result<()> {
    fs::remove_file(path).or_else(|_| remove_tree(path))
}

/// Passes on the result of writing a file, and removes the file if the write has failed.
pub fn remove_on_error<T>(path: &Path, result: io::Result<T>) -> io::Result<T> {
    if result.is_err() {
        let _ = remove(path);
    }
    result
}

pub fn read<T>(path: &Path, decode: fn(&[u8]) -> Result<T, Malformed>) -> io::Result<T> {
    with_path(path, fs::read(path).and_then(|bytes| decode(&bytes).map_err(io::Error::other)))
}
