//! Runs a shard's submit command at most once, and keeps its answer for whoever asks later.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;
use std::time::{Duration, Instant};

use crate::files::{exists, replace, with_path};
use crate::frontend_commands;
use crate::wire::call::{Environment, Reply, decode_replies, encode_replies};

const LOCK: &str = "submit.lock";
const LOCK_TIMEOUT: Duration = Duration::from_secs(30);
/// The file that the first call of `submit` or `seal` makes. It holds the reply that any later call gets.
const MARKER: &str = "submit.marker";
/// Where no lock shows whether the submit command still runs, it is given this long to end.
const LONGEST_SUBMISSION: Duration = Duration::from_secs(600);

struct Lock {
    file: File,
    /// Some cluster filesystems have no locks.
    is_held: bool,
}

fn still_submitting() -> io::Error {
    io::Error::other("the command that submits this shard has not ended yet")
}

/// Locks a shard's submission, if the filesystem can.
fn lock(shard: &Path) -> io::Result<Lock> {
    let path = shard.join(LOCK);
    let file = with_path(&path, File::options().read(true).append(true).create(true).open(&path))?;
    let asked = Instant::now();
    loop {
        match file.try_lock() {
            Err(TryLockError::WouldBlock) if asked.elapsed() > LOCK_TIMEOUT => return Err(still_submitting()),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            tried => return Ok(Lock { file, is_held: tried.is_ok() }),
        }
    }
}

/// Sets the marker to `reply` and returns `None`, or returns what an earlier call set.
fn mark(shard: &Path, reply: Reply) -> io::Result<Option<Reply>> {
    let path = shard.join(MARKER);
    match File::create_new(&path) {
        Ok(mut file) => with_path(&path, file.write_all(&encode_replies(&[reply]))).map(|()| None),
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            let earlier =
                decode_replies(&with_path(&path, fs::read(&path))?).ok().and_then(|mut replies| replies.pop());
            Ok(Some(earlier.unwrap_or(Reply::Unrecorded)))
        }
        Err(error) => with_path(&path, Err(error)),
    }
}

pub fn submit(shard: &Path, argv: &[String], environment: &Environment) -> io::Result<Reply> {
    let lock = lock(shard)?;
    if let Some(earlier) = mark(shard, Reply::Unrecorded)? {
        return Ok(earlier);
    }
    // The command gets the lock as its stdin, and so holds it to its end even if we are killed.
    let reply = Reply::Ran(frontend_commands::run(argv, environment, lock.file.try_clone()?.into())?);
    let _ = replace(&shard.join(MARKER), &encode_replies(std::slice::from_ref(&reply)));
    Ok(reply)
}

/// Forbids any later submission. Returns [`Reply::Ran`] if the submit command's output is on record, [`Reply::Unsubmitted`] if
/// the command has never started, and [`Reply::Unrecorded`] if only the scheduler can know.
pub fn seal(shard: &Path) -> io::Result<Reply> {
    // With no directory, either staging never happened or someone removed it; only the scheduler knows.
    // Making it shuts out a staging that is still on its way.
    let verdict = if exists(shard)? { Reply::Unsubmitted } else { Reply::Unrecorded };
    with_path(shard, fs::create_dir_all(shard))?;
    seal_under(&lock(shard)?, shard, verdict)
}

fn seal_under(lock: &Lock, shard: &Path, verdict: Reply) -> io::Result<Reply> {
    let Some(earlier) = mark(shard, verdict.clone())? else { return Ok(verdict) };
    // A job that is queued after the scheduler has been asked for it would run tasks that have gone elsewhere. Most
    // jobs would lose the race for their claim, but those of HTCondor have none.
    if earlier == Reply::Unrecorded && !lock.is_held {
        let age = shard.join(MARKER).metadata()?.modified()?.elapsed().unwrap_or_default();
        if age < LONGEST_SUBMISSION {
            return Err(still_submitting());
        }
    }
    Ok(earlier)
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn without_locks_a_submission_that_may_still_run_is_not_sealed() {
        let dir = tempfile::tempdir().unwrap();
        let shard = dir.path();
        let seal = |is_held| seal_under(&Lock { is_held, ..lock(shard).unwrap() }, shard, Reply::Unsubmitted).ok();
        mark(shard, Reply::Unrecorded).unwrap();
        assert_eq!((seal(false), seal(true)), (None, Some(Reply::Unrecorded)));

        File::open(shard.join(MARKER)).unwrap().set_modified(SystemTime::now() - LONGEST_SUBMISSION).unwrap();
        assert_eq!(seal(false), Some(Reply::Unrecorded));
    }
}
