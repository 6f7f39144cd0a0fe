//! Appends to a job's journal and log, for all of its slots.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::files::with_path;
use crate::sys::lock;
use crate::wire::journal::Entry;
use crate::wire::layout::JobFile;
use crate::wire::log;
use crate::wire::pack::PackedTask;

struct Appender {
    path: PathBuf,
    file: File,
    writing: Mutex<()>,
    unsynced: AtomicBool,
}

impl Appender {
    fn open(path: PathBuf) -> io::Result<Self> {
        let file = with_path(&path, File::options().append(true).create(true).open(&path))?;
        Ok(Self { path, file, writing: Mutex::new(()), unsynced: AtomicBool::new(false) })
    }

    fn append(&self, bytes: &[u8]) -> io::Result<()> {
        let _writing = lock(&self.writing);
        let written = (&self.file).write_all(bytes);
        self.unsynced.store(true, Ordering::Release);
        with_path(&self.path, written)
    }

    fn sync(&self) -> io::Result<()> {
        if self.unsynced.swap(false, Ordering::Acquire) { with_path(&self.path, self.file.sync_data()) } else { Ok(()) }
    }
}

pub struct Journal {
    entries: Appender,
    log: Appender,
}

impl Journal {
    pub fn open(shard: &Path, job: u32) -> io::Result<Self> {
        let open = |kind: JobFile| Appender::open(shard.join(kind.of(job)));
        Ok(Self { entries: open(JobFile::Journal)?, log: open(JobFile::Log)? })
    }

    pub fn record(&self, entry: &Entry) -> io::Result<()> {
        self.entries.append(&entry.encode())
    }

    pub fn log(&self, task: &PackedTask, output: &[Vec<u8>; 2]) -> io::Result<()> {
        if output.iter().all(Vec::is_empty) {
            return Ok(());
        }
        self.log_as(&task.key, task.attempt, output)
    }

    pub fn log_as(&self, task: &str, attempt: u32, output: &[Vec<u8>; 2]) -> io::Result<()> {
        self.log.append(&log::encode(task, attempt, output))
    }

    /// Until this is called, a network filesystem may keep what we wrote on this node.
    pub fn sync(&self) -> io::Result<()> {
        self.log.sync().and(self.entries.sync())
    }
}
