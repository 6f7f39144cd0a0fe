//! The stored files and folders at a site. Each comes in pieces and stays as the one stream that it came as, from which
//! tasks get their copies. So no call has more to do than to write its piece.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::files::{children, create, exists, optional, remove, remove_on_error, with_path};
use crate::wire::layout;

/// An item that nothing has asked for in this time is removed.
const KEPT_UNUSED: Duration = Duration::from_secs(7 * 86_400);
const USED: &str = "used";
const PART: &str = "part";
const LOCK: &str = "lock";
const SHARED: &str = "shared";

pub struct Items(pub PathBuf);

impl Items {
    /// The path of an item that is not a stream, which is an image that Apptainer has built.
    pub fn path(&self, item: &str) -> PathBuf {
        self.0.join(item)
    }

    pub fn stream(&self, item: &str) -> PathBuf {
        self.0.join(layout::stream(item))
    }

    /// The directory for the copies of an item's large files that tasks share.
    pub fn shared(&self, item: &str) -> PathBuf {
        self.beside(item, SHARED)
    }

    fn beside(&self, item: &str, extension: &str) -> PathBuf {
        self.path(item).with_added_extension(extension)
    }

    pub fn note_use(&self, item: &str) -> io::Result<()> {
        create(&self.beside(item, USED), 0o600)?.set_modified(SystemTime::now())
    }

    /// How many bytes of an item have come, or `None` if the item is whole.
    pub fn received_bytes(&self, item: &str) -> io::Result<Option<u64>> {
        self.note_use(item)?;
        let part = self.beside(item, PART);
        let length = optional(&part, part.metadata())?.map_or(0, |part| part.len());
        Ok((!exists(&self.stream(item))?).then_some(length))
    }

    pub fn write_chunk(&self, item: &str, offset: u64, bytes: &[u8], last: bool) -> io::Result<()> {
        // An earlier call that was given up for lost may still be writing. Some filesystems have no locks.
        let lock = create(&self.beside(item, LOCK), 0o600)?;
        let _ = lock.lock();
        let part = self.beside(item, PART);
        match self.received_bytes(item)? {
            None => return Ok(()),
            Some(length) if length < offset => {
                return with_path(&part, Err(io::Error::other("has lost what was sent before")));
            }
            Some(_) => {}
        }
        let write = || {
            let file = File::options().write(true).create(true).truncate(false).open(&part)?;
            file.write_all_at(bytes, offset)?;
            file.sync_data()
        };
        let finished = with_path(&part, write()).and_then(|()| if last { self.keep(item, &part) } else { Ok(()) });
        // What does not fit must not keep the disk full for everyone else.
        remove_on_error(&part, finished)
    }

    /// Moves a complete file into place as the item's stream.
    pub fn keep(&self, item: &str, stream: &Path) -> io::Result<()> {
        self.note_use(item)?;
        with_path(stream, fs::rename(stream, self.stream(item)))
    }

    pub fn discard(&self, item: &str) {
        let _ = remove(&self.stream(item));
    }

    pub fn remove_unused(&self) {
        let old = |path: &PathBuf| {
            let age = path.metadata().and_then(|marker| marker.modified()).ok().and_then(|time| time.elapsed().ok());
            path.extension().is_some_and(|extension| extension == USED) && age.is_some_and(|age| age > KEPT_UNUSED)
        };
        for marker in children(&self.0).into_iter().filter(old) {
            let item = marker.file_stem().unwrap_or_default().to_string_lossy();
            let beside = [SHARED, PART, LOCK, USED].map(|extension| self.beside(&item, extension));
            // The marker goes last, so that a removal which fails is tried again.
            for path in [self.stream(&item), self.path(&item)].iter().chain(&beside) {
                if remove(path).is_err() {
                    break;
                }
            }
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
        items.write_chunk("f-1", 0, b"first ", false).unwrap();
        assert_eq!(items.received_bytes("f-1").unwrap(), Some(6));
        assert!(items.write_chunk("f-1", 7, b"econd", true).is_err());
        items.write_chunk("f-1", 6, b"second", true).unwrap();
        assert_eq!(
            (items.received_bytes("f-1").unwrap(), fs::read(items.stream("f-1")).unwrap()),
            (None, b"first second".into())
        );

        create(&items.shared("f-1").join("0"), 0o444).unwrap();
        items.remove_unused();
        assert!(items.stream("f-1").exists());
        File::open(items.beside("f-1", USED)).unwrap().set_modified(SystemTime::now() - 2 * KEPT_UNUSED).unwrap();
        items.remove_unused();
        assert_eq!(items.0.read_dir().unwrap().count(), 0);
    }
}
