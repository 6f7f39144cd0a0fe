//! The large files that tasks share: one read-only copy at the site, to which each task's directory has a hard link.
//!
//! No mode stops root, or an owner who changes the mode. A copy that has been written is retired: every attempt that
//! had it is void, and from then on each task gets a copy of its own from the item's stream, which no task can reach.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};
use std::time::{Duration, SystemTime};

use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};

use crate::files::{create, exists, optional, remove, remove_on_error, set_mode, with_path};
use crate::inputs::{BACKDATED, Source};
use crate::items::Items;
use crate::sys::lock;
use crate::wire::layout::tagged;

/// The extension of the marker beside a shared copy which says that a task has written the copy.
const WRITTEN: &str = "written";
/// The extension of the marker which says that one task has had the file, so sharing it will pay.
const WANTED: &str = "wanted";
/// A task that goes on writing goes on making inotify events, so one look at the queue reads no more than this.
const MOST_EVENTS: usize = 64_000;

/// A shared copy as it was when a task was given it.
pub struct SharedFile {
    copy: PathBuf,
    size: u64,
    /// The copy's time is in whole seconds and in the past, so that any write changes it on any filesystem.
    modified: SystemTime,
    mode: u32,
    inode: Option<u64>,
}

impl SharedFile {
    pub fn open(&self) -> io::Result<File> {
        File::open(&self.copy)
    }

    /// The copy's inode, if the copy is unchanged. Only opening a file makes a network filesystem ask its server.
    fn inode_if_unchanged(&self) -> Option<u64> {
        let now = File::open(&self.copy).and_then(|file| file.metadata()).ok()?;
        let same = now.len() == self.size && now.modified().ok()? == self.modified;
        let usable = now.mode() & self.mode & 0o700 == self.mode & 0o700;
        Some(now.ino()).filter(|inode| same && usable && self.inode.is_none_or(|known| known == *inode))
    }

    fn make(&self, source: &Source<'_>) -> io::Result<()> {
        let draft = self.copy.with_extension(format!("{}-{:?}", std::process::id(), std::thread::current().id()));
        let made = source.copy_to(&draft, 0o600, self.modified).and_then(|_| {
            with_path(&draft, File::open(&draft).and_then(|file| file.sync_all()))?;
            set_mode(&draft, self.mode)?;
            with_path(&draft, fs::rename(&draft, &self.copy))
        });
        remove_on_error(&draft, made)
    }
}

/// Takes a shared copy out of use. The marker comes first, so that nobody makes the copy again.
fn retire(copy: &Path) {
    let _ = create(&copy.with_extension(WRITTEN), 0o600);
    let _ = remove(copy);
}

/// Sees the writes that are made on this machine, also those whose maker then sets the file's time back.
struct Watcher {
    events: OwnedFd,
    /// The path of each copy, by its watch descriptor.
    copies: HashMap<i32, PathBuf>,
}

impl Watcher {
    fn new() -> Option<Self> {
        let events = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).ok()?;
        Some(Self { events, copies: HashMap::new() })
    }

    fn watch(&mut self, copy: &Path) {
        if let Ok(watch) = inotify::add_watch(&self.events, copy, WatchFlags::MODIFY) {
            self.copies.insert(watch, copy.into());
        }
    }

    fn retire_written_copies(&mut self) {
        let mut buffer = [MaybeUninit::uninit(); 1024];
        let mut events = inotify::Reader::new(&self.events, &mut buffer);
        let mut count = 0;
        // Events that are in the buffer have left the queue, so stopping before it is empty would lose them.
        while count < MOST_EVENTS || !events.is_buffer_empty() {
            let Ok(event) = events.next() else { return };
            count += 1;
            if let Some(copy) = self.copies.remove(&event.wd())
                && event.events().contains(ReadFlags::MODIFY)
            {
                retire(&copy);
            }
        }
    }
}

pub struct Sharing {
    items: Items,
    watcher: OnceLock<Option<Mutex<Watcher>>>,
}

impl Sharing {
    pub fn new(items: Items) -> Self {
        Self { items, watcher: OnceLock::new() }
    }

    /// The site's copy of one large file of an item, which is made if there is none. `None` if it is not to be shared.
    pub fn copy_of(&self, item: &str, source: &Source<'_>, mode: u32) -> io::Result<Option<SharedFile>> {
        let copy = self.items.shared(item).join(source.offset.to_string());
        let lock = create(&copy.with_extension("lock"), 0o600)?;
        let _ = lock.lock();
        // What one step hands to the next often has a single taker, and a copy for sharing would outlast it.
        let first_taker = tagged(item).is_some() && File::create_new(copy.with_extension(WANTED)).is_ok();
        if first_taker || exists(&copy.with_extension(WRITTEN))? {
            return Ok(None);
        }
        let staged = source.stream.metadata()?.mtime().unsigned_abs();
        let modified = SystemTime::UNIX_EPOCH + Duration::from_secs(staged).saturating_sub(BACKDATED);
        let mut file = SharedFile { copy, size: source.size, modified, mode: mode & 0o555 | 0o400, inode: None };
        if optional(&file.copy, file.copy.symlink_metadata())?.is_none() {
            file.make(source)?;
        }
        file.inode = file.inode_if_unchanged();
        if file.inode.is_none() {
            retire(&file.copy);
            return Ok(None);
        }
        Ok(Some(file))
    }

    /// Links a shared copy to `path`, and says whether that worked. Not every filesystem has hard links.
    pub fn link(&self, file: &SharedFile, path: &Path) -> bool {
        if let Some(watcher) = self.watcher.get_or_init(|| Watcher::new().map(Mutex::new)) {
            lock(watcher).watch(&file.copy);
        }
        fs::hard_link(&file.copy, path).is_ok()
    }

    /// Retires the copies that have been written on this machine, so that jobs on other machines know of it too.
    pub fn notice_writes(&self) {
        if let Some(Some(watcher)) = self.watcher.get() {
            lock(watcher).retire_written_copies();
        }
    }

    /// Whether a copy has been changed since a task was given it.
    pub fn was_changed(&self, file: &SharedFile) -> bool {
        self.notice_writes();
        let changed = file.inode_if_unchanged().is_none();
        if changed {
            retire(&file.copy);
        }
        changed
    }
}
