//! Removes the empty directories that tasks leave, on a thread of its own. A removal waits for a disk or a file
//! server, and for a short task that wait would be a large part of its time.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

/// How many directories the thread gets at once, since waking a thread costs about as much as a removal.
const BATCH: usize = 32;

pub struct DirCleaner {
    empty: Vec<PathBuf>,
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
        Self { empty: Vec::new(), batches: None }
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
        remove_all(std::mem::take(&mut self.empty));
        if let Some((batches, thread)) = self.batches.take() {
            drop(batches);
            let _ = thread.join();
        }
    }
}
