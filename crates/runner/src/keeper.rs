//! Hands over what a pod's runner had not sent when it was killed: the ends of its tasks, and what they printed.
//!
//! The keeper runs in a container of its own, which shares the work directory and outlives a kill for memory.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::time::Duration;

use crate::files::{children, optional, remove, replace, with_path};
use crate::relay::Relay;
use crate::signals;
use crate::wire::layout::{JobFile, LIVE_EXTENSION};

/// The file that the runner keeps locked while it lives.
const RUNNER_LOCK: &str = "runner.lock";
/// Exists while the runner has something to hand over, and holds the offset from which its log is unsent.
const UNSENT: &str = "unsent";
const LOOK_EVERY: Duration = Duration::from_millis(200);

/// Takes the runner's lock. The file gets its name only once it is locked.
pub fn lock(dir: &Path) -> io::Result<File> {
    let new = dir.join(RUNNER_LOCK).with_extension("new");
    let file = with_path(&new, File::create(&new))?;
    file.lock()?;
    fs::rename(new, dir.join(RUNNER_LOCK))?;
    Ok(file)
}

pub fn note_unsent_log(dir: &Path, offset: u64) -> io::Result<()> {
    replace(&dir.join(UNSENT), offset.to_string().as_bytes())
}

pub fn note_all_sent(dir: &Path) -> io::Result<()> {
    remove(&dir.join(UNSENT))
}

/// Adds the output of the attempts that were running to the log, whose last line may be torn.
fn complete_log(dir: &Path, log: &Path) -> io::Result<()> {
    let mut log = File::options().create(true).append(true).open(log)?;
    log.write_all(b"\n")?;
    for live in children(dir).iter().filter(|path| path.extension().is_some_and(|it| it == LIVE_EXTENSION)) {
        log.write_all(&fs::read(live)?)?;
    }
    Ok(())
}

pub fn run(dir: &Path, job: u32) -> io::Result<()> {
    let relay = Relay::from_env(dir, job)?;
    signals::install_handlers();
    let lock = dir.join(RUNNER_LOCK);
    // If no runner comes, the operator deletes the pod.
    while !lock.exists() {
        if signals::stop_requested() {
            return Ok(());
        }
        std::thread::sleep(LOOK_EVERY);
    }
    File::open(lock)?.lock()?;
    let unsent = dir.join(UNSENT);
    let Some(offset) = optional(&unsent, fs::read_to_string(&unsent))? else { return Ok(()) };
    complete_log(dir, &relay.file(JobFile::Log))?;
    relay.hand_over(offset.parse().map_err(io::Error::other)?)
}
