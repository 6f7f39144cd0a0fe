//! The races between a job and the operator, for the job and for its pack. Making a link is atomic, on NFS too.

use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use crate::files::{exists, optional, with_path};
use crate::sys::now_ms;
use crate::wire::call::{Claim, Take};
use crate::wire::layout::JobFile;

const REVOKED: &str = "revoked";

/// NFS may report an error for a link that it did make, so the link itself says who won.
fn take(path: &Path, owner: &str) -> io::Result<bool> {
    let made = symlink(owner, path);
    match path.read_link() {
        Ok(winner) => Ok(winner == Path::new(owner)),
        Err(error) => with_path(path, made.and(Err(error))),
    }
}

/// Says whether this runner has won `link`, which is [`JobFile::Claim`] or [`JobFile::Load`].
pub fn take_for_runner(shard: &Path, job: u32, link: JobFile) -> io::Result<bool> {
    take(&shard.join(link.of(job)), &format!("runner-{}-{}", std::process::id(), now_ms()))
}

/// Whether the operator has a link, after trying for it if `attempt` is set. `None` if nobody has.
fn revoked(path: &Path, attempt: bool) -> io::Result<Option<bool>> {
    match optional(path, path.read_link())? {
        None if attempt => take(path, REVOKED).map(Some),
        owner => Ok(owner.map(|owner| owner == Path::new(REVOKED))),
    }
}

/// Who has the job, after trying to take back what is wanted.
pub fn look(shard: &Path, job: u32, wanted: Take) -> io::Result<Claim> {
    let file = |kind: JobFile| shard.join(kind.of(job));
    if !exists(&file(JobFile::Pack))? {
        return Ok(Claim::Missing);
    }
    Ok(match revoked(&file(JobFile::Claim), wanted == Take::Job)? {
        Some(true) => Claim::Revoked,
        Some(false) => Claim::Runner,
        None if revoked(&file(JobFile::Load), wanted == Take::Tasks)? == Some(true) => Claim::Emptied,
        None => Claim::Nobody,
    })
}
