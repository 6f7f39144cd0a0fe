//! The races between a job and the operator, for the job and for its pack. Making a link is atomic, on NFS too.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::files::{exists, optional, with_path};
use crate::sys::now_ms;
use crate::wire::call::{Claim, Take};
use crate::wire::layout::JobFile;

const REVOKED: &str = "revoked";

/// NFS may report an error for a link that it did make, so the link itself says who won.
pub fn take(path: &Path, owner: &str) -> io::Result<bool> {
    let made = symlink(owner, path);
    match path.read_link() {
        Ok(winner) => Ok(winner == Path::new(owner)),
        // This machine remembers the name as missing, but the server has somebody else's link.
        Err(_) if made.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::AlreadyExists) => Ok(false),
        Err(error) => with_path(path, made.and(Err(error))),
    }
}

/// Says whether this runner has won `link`, which is [`JobFile::Claim`] or [`JobFile::PackClaim`].
pub fn take_for_runner(shard: &Path, job: u32, link: JobFile) -> io::Result<bool> {
    take(&shard.join(link.of(job)), &format!("runner-{}-{}", std::process::id(), now_ms()))
}

/// The links of shards, as the operator sees them during one call.
///
/// A network filesystem would remember a link that we looked for before the runner made it as missing. So a link is read only
/// if its directory lists it, which also takes one listing for all of a shard's jobs.
#[derive(Default)]
pub struct Links {
    listed: HashMap<PathBuf, HashSet<OsString>>,
}

impl Links {
    fn is_listed(&mut self, shard: &Path, name: &str) -> io::Result<bool> {
        if !self.listed.contains_key(shard) {
            let entries = optional(shard, fs::read_dir(shard))?.into_iter().flatten();
            let names: io::Result<_> = entries.map(|entry| Ok(entry?.file_name())).collect();
            self.listed.insert(shard.into(), with_path(shard, names)?);
        }
        Ok(self.listed[shard].contains(OsStr::new(name)))
    }

    /// Whether the operator has a link, after trying for it if `attempt` is set. `None` if nobody has.
    fn revoked(&mut self, shard: &Path, name: &str, attempt: bool) -> io::Result<Option<bool>> {
        let path = shard.join(name);
        let owner = if self.is_listed(shard, name)? { optional(&path, path.read_link())? } else { None };
        match owner {
            None if attempt => {
                self.listed.entry(shard.into()).or_default().insert(name.into());
                take(&path, REVOKED).map(Some)
            }
            owner => Ok(owner.map(|owner| owner == Path::new(REVOKED))),
        }
    }

    /// Who has the job, after trying to take back what is wanted.
    pub fn look(&mut self, shard: &Path, job: u32, wanted: Take) -> io::Result<Claim> {
        if !exists(&shard.join(JobFile::Pack.of(job)))? {
            return Ok(Claim::PackMissing);
        }
        Ok(match self.revoked(shard, &JobFile::Claim.of(job), wanted == Take::Job)? {
            Some(true) => Claim::Revoked,
            Some(false) => Claim::Runner,
            None if self.revoked(shard, &JobFile::PackClaim.of(job), wanted == Take::Tasks)? == Some(true) => {
                Claim::Emptied
            }
            None => Claim::Nobody,
        })
    }
}
