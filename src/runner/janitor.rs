//! Removes the empty directories that tasks leave, beside the slots: a removal waits for a disk or a file server, and
//! for a short task that wait would be a large part of its time.

use std::fs;
use std::path::PathBuf;
use std::sync::mpsc::{self, SyncSender};
use std::thread::{self, JoinHandle};

/// Handed over at once, since waking a thread costs about as much as a removal.
const BATCH: usize = 32;

pub struct Janitor {
    empty: Vec<PathBuf>,
    batches: Option<(SyncSender<Vec<PathBuf>>, JoinHandle<()>)>,
}

fn remove_all(dirs: Vec<PathBuf>) {
    dirs.into_iter().for_each(|dir| _ = fs::remove_dir(dir));
}

impl Janitor {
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
            let thread = thread::Builder::new().spawn(|| received.into_iter().for_each(remove_all));
            self.batches = thread.ok().map(|thread| (batches, thread));
        }
        let batch = std::mem::take(&mut self.empty);
        match &self.batches {
            Some((batches, _)) => _ = batches.send(batch),
            None => remove_all(batch),
        }
    }
}

impl Drop for Janitor {
    fn drop(&mut self) {
        remove_all(std::mem::take(&mut self.empty));
        if let Some((batches, thread)) = self.batches.take() {
            drop(batches);
            let _ = thread.join();
        }
    }
}
