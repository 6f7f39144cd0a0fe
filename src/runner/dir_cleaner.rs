//! Removes the empty directories that tasks leave, on a thread of its own. A removal waits for a disk or a file
//! server, and for a short task that wait would be a large part of its time.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

/// How many directories the thread gets at once, since waking a thread costs about as much as a removal.
const BATCH: usize = 32;

pub struct DirCleaner {
    empty: Vec<PathBuf>,
    /// Empty directories, each of which is to become the next one beside it. That takes one operation in place of two.
    spares: Vec<PathBuf>,
    /// The channel to the thread, and the thread, which starts with the first full batch.
    batches: Option<(SyncSender<Vec<PathBuf>>, JoinHandle<()>)>,
}

fn remove_all(dirs: Vec<PathBuf>) {
    for dir in dirs {
        let _ = fs::remove_dir(dir);
    }
}

impl DirCleaner {
    pub fn new() -> Self {
        Self { empty: Vec::new(), spares: Vec::new(), batches: None }
    }

    /// Keeps an empty directory for [`Self::create_dir`], unless its task has changed who may use it.
    pub fn keep_spare(&mut self, dir: PathBuf) {
        let mode = |dir: &Path| dir.symlink_metadata().ok().map(|found| found.mode());
        if mode(&dir) == dir.parent().and_then(mode) {
            self.spares.push(dir);
        } else {
            self.remove_empty(dir);
        }
    }

    /// Makes a directory, from a spare one if there is one. A directory that has content is never replaced.
    pub fn create_dir(&mut self, dir: &Path) -> io::Result<()> {
        if let Some(position) = self.spares.iter().position(|spare| spare.parent() == dir.parent()) {
            let spare = self.spares.swap_remove(position);
            if fs::rename(&spare, dir).is_ok() {
                return Ok(());
            }
            self.remove_empty(spare);
        }
        fs::create_dir(dir)
    }

    pub fn remove_empty(&mut self, dir: PathBuf) {
        self.empty.push(dir);
        if self.empty.len() < BATCH {
            return;
        }
        if self.batches.is_none() {
            let (batches, received) = mpsc::sync_channel(1);
            let thread = thread::Builder::new().spawn(|| {
                for batch in received {
                    remove_all(batch);
                }
            });
            self.batches = thread.ok().map(|thread| (batches, thread));
        }
        let batch = std::mem::take(&mut self.empty);
        match &self.batches {
            Some((batches, _)) => {
                let _ = batches.send(batch);
            }
            None => remove_all(batch),
        }
    }
}

impl Drop for DirCleaner {
    fn drop(&mut self) {
        self.empty.append(&mut self.spares);
        remove_all(std::mem::take(&mut self.empty));
        if let Some((batches, thread)) = self.batches.take() {
            drop(batches);
            let _ = thread.join();
        }
    }
}
