//! Answers the requests of one call on a frontend.

use std::collections::{HashMap, HashSet};
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;

use crate::claim::Links;
use crate::files::{
    children, create, open_fresh, optional, probe, read_from, read_part, remove, remove_tree, with_path,
};
use crate::items::Items;
use crate::wire::call::{Call, Claim, Environment, Inspection, JOURNAL_BUDGET, Reply, Request, Take};
use crate::wire::layout::{CHECKPOINTS, ITEMS, JobFile, LIVE_EXTENSION, NO_FAULT, handed_tag, sweep_of, tagged};
use crate::{frontend_commands, machine, site_data, submit, sys};

/// How many bytes of a failed job's console are sent to the operator.
const FAULT_TAIL: u64 = 1000;
/// The folder of the site that holds the shards, which is the site's directory itself.
const SHARDS: &str = ".";

pub fn answer(Call { site, environment, requests }: Call) -> Vec<Reply> {
    let mut agent = Agent {
        site: Path::new(&site),
        environment: &environment,
        budget: JOURNAL_BUDGET,
        links: Links::default(),
        listings: HashMap::new(),
    };
    let reply = |request| agent.answer(request).unwrap_or_else(|error| Reply::Failed(error.to_string()));
    requests.into_iter().map(reply).collect()
}

struct Agent<'a> {
    site: &'a Path,
    environment: &'a Environment,
    /// How many more bytes of journals this call may return.
    budget: usize,
    links: Links,
    /// The folders that this call has listed.
    listings: HashMap<PathBuf, HashSet<PathBuf>>,
}

/// Refuses a name that could reach outside its folder, or a hidden file.
fn plain_name(name: &str) -> io::Result<&str> {
    let odd = name.is_empty() || name.starts_with('.') || name.contains('/');
    if odd { Err(io::Error::other(format!("{name:?} is not a plain name"))) } else { Ok(name) }
}

impl Agent<'_> {
    fn is_listed(&mut self, path: &Path) -> bool {
        let dir = path.parent().unwrap_or(path);
        self.listings.entry(dir.into()).or_insert_with(|| children(dir).into_iter().collect()).contains(path)
    }

    fn shard(&self, name: &str) -> io::Result<PathBuf> {
        Ok(self.site.join(plain_name(name)?))
    }

    /// The directories and handed items in a folder of the site whose names pass a test.
    fn paths(&self, folder: &str, test: impl Fn(&str) -> bool) -> io::Result<Vec<String>> {
        let (dir, mut paths) = (self.site.join(folder), Vec::new());
        for entry in optional(&dir, fs::read_dir(&dir))?.into_iter().flatten() {
            let entry = entry?;
            let (name, is_dir) = (entry.file_name().to_string_lossy().into_owned(), entry.file_type()?.is_dir());
            if plain_name(&name).is_ok() && (is_dir || tagged(&name).is_some()) && test(&name) {
                paths.push(format!("{folder}/{name}"));
            }
        }
        Ok(paths)
    }

    /// Tries every path, and returns the first error.
    fn clear_all(&self, paths: &[String]) -> io::Result<()> {
        let mut outcome = Ok(());
        for path in paths {
            let cleared = self.clear(path);
            outcome = outcome.and(cleared);
        }
        outcome
    }

    fn clear(&self, path: &str) -> io::Result<()> {
        match path.split_once('/') {
            Some((folder @ (SHARDS | CHECKPOINTS | ITEMS), name)) => {
                remove(&self.site.join(folder).join(plain_name(name)?))
            }
            _ => Err(io::Error::other(format!("{path:?} is not ours to remove"))),
        }
    }

    fn items(&self) -> Items {
        Items(self.site.join(ITEMS))
    }

    fn answer(&mut self, request: Request) -> io::Result<Reply> {
        let done = |result: io::Result<()>| result.map(|()| Reply::Done);
        match request {
            Request::Shell { line, stdin } => frontend_commands::run_shell(&line, &stdin).map(Reply::Ran),
            Request::Verify { file, size } => done(verify(&self.site.join(plain_name(&file)?), size)),
            Request::Facts => {
                let cpus =
                    std::thread::available_parallelism().map_or(1, |cpus| cpus.get().try_into().unwrap_or(u32::MAX));
                Ok(Reply::Facts { now_ms: sys::now_ms(), cpus, memory: machine::memory() })
            }
            Request::Stage { shard, files } => done(stage(&self.shard(&shard)?, &files)),
            Request::Submit { shard, argv } => submit::submit(&self.shard(&shard)?, &argv, self.environment),
            Request::Seal { shard } => submit::seal(&self.shard(&shard)?),
            Request::Run { argv } => frontend_commands::run(&argv, self.environment, Stdio::null()).map(Reply::Ran),
            Request::Post { shard, job, take, messages } => {
                post(&self.shard(&shard)?, &mut self.links, job, take, &messages).map(Reply::Posted)
            }
            Request::Inspect { shard, job, offset } => self.inspect(&self.shard(&shard)?, job, offset),
            Request::Read { shard, file, offset, most } => {
                let path = self.shard(&shard)?.join(plain_name(&file)?);
                // A look for a live file that is yet to be made would hide it while a shared filesystem remembers that.
                if path.extension().is_some_and(|it| it == LIVE_EXTENSION) && !self.is_listed(&path) {
                    return Ok(Reply::Bytes(Vec::new()));
                }
                read_part(&path, offset, most).map(Reply::Bytes)
            }
            Request::Discard { shard, file } => done(remove(&self.shard(&shard)?.join(plain_name(&file)?))),
            Request::Keep { shard, file, item } => {
                done(self.items().keep(plain_name(&item)?, &self.shard(&shard)?.join(plain_name(&file)?)))
            }
            Request::Remove { shard } => done(remove_tree(&self.shard(&shard)?)),
            Request::Strays { keep } => {
                self.paths(SHARDS, |name| !keep.iter().any(|kept| kept == name)).map(Reply::Paths)
            }
            Request::Tidy { sweeps, others } => {
                self.items().remove_unused();
                // The steps of a Sweep may not all be known yet when a site is opened.
                let listed = |step: &str| sweeps.iter().any(|sweep| sweep_of(sweep) == sweep_of(step)) != others;
                let tags: Vec<_> = sweeps.iter().map(|sweep| handed_tag(sweep)).collect();
                let handed = |item: &str| {
                    tagged(item).is_some_and(|rest| tags.iter().any(|tag| rest.starts_with(tag)) != others)
                };
                Ok(Reply::Paths([self.paths(CHECKPOINTS, listed)?, self.paths(ITEMS, handed)?].concat()))
            }
            Request::Clear { paths } => done(self.clear_all(&paths)),
            Request::DropCheckpoint { sweep, name } => {
                done(remove(&self.site.join(CHECKPOINTS).join(plain_name(&sweep)?).join(plain_name(&name)?)))
            }
            Request::Stock { item } => self.items().received_bytes(plain_name(&item)?).map(Reply::Stock),
            Request::Stamp { paths } => Ok(Reply::Stamps(
                paths.iter().map(|path| site_data::stamp(&site_data::resolve(path.as_ref()))).collect(),
            )),
            Request::Copy { item, offset, source, source_offset, length, last } => {
                let bytes = read_part(&self.items().stream(plain_name(&source)?), source_offset, length)?;
                if (bytes.len() as u64) < length {
                    self.items().discard(&source);
                    return Err(io::Error::other(format!("the earlier version {source} has been cut short")));
                }
                done(self.items().write_chunk(plain_name(&item)?, offset, &bytes, last))
            }
            Request::Supply { item, offset, bytes, last } => {
                done(self.items().write_chunk(plain_name(&item)?, offset, &bytes, last))
            }
        }
    }

    fn inspect(&mut self, shard: &Path, job: u32, offset: u64) -> io::Result<Reply> {
        let file = |kind: JobFile| shard.join(kind.of(job));
        let journal_path = file(JobFile::Journal);
        let opened = open_fresh(&journal_path)?;
        let mut journal = match &opened {
            Some(opened) => with_path(&journal_path, read_from(opened, offset, self.budget as u64 + 1))?,
            None => Vec::new(),
        };
        // Only the runner that has the claim writes the journal. NFS may hide the claim itself for another minute.
        let has_begun = opened.is_some() && (offset > 0 || !journal.is_empty());
        let claim = if has_begun { Claim::Runner } else { self.links.look(shard, job, Take::Nothing)? };
        let more = journal.len() > self.budget;
        journal.truncate(self.budget);
        self.budget -= journal.len();
        let (mut fault, mut node) = (String::new(), String::new());
        if let Some(failed_on) = failed_node(&file(JobFile::Fault))? {
            fault = tail(&file(JobFile::Console))?;
            node = failed_on;
            if fault.is_empty() {
                fault = probe(shard).map_or_else(|error| error.to_string(), |()| "it printed nothing".into());
            }
        }
        Ok(Reply::Inspected(Inspection { claim, journal, more, fault, node }))
    }
}

/// The node that a job's fault file names, if the job has failed. On a full disk the name is empty.
fn failed_node(path: &Path) -> io::Result<Option<String>> {
    let Some(file) = optional(path, fs::File::open(path))? else { return Ok(None) };
    let bytes = with_path(path, read_from(&file, 0, FAULT_TAIL))?;
    Ok((bytes != NO_FAULT).then(|| String::from_utf8_lossy(&bytes).trim().into()))
}

fn verify(path: &Path, size: u64) -> io::Result<()> {
    // Opening a file makes NFS ask its server, whereas its attributes alone may come from a cache.
    if with_path(path, fs::File::open(path).and_then(|file| file.metadata()))?.len() == size {
        Ok(())
    } else {
        with_path(path, Err(io::Error::other("has been cut short")))
    }
}

fn post(shard: &Path, links: &mut Links, job: u32, take: Take, messages: &[u8]) -> io::Result<Claim> {
    let has_begun = shard.join(JobFile::Journal.of(job)).metadata().is_ok_and(|journal| journal.len() > 0);
    let claim = if has_begun { Claim::Runner } else { links.look(shard, job, take)? };
    if !messages.is_empty() && !matches!(claim, Claim::PackMissing | Claim::Revoked) {
        let path = shard.join(JobFile::Inbox.of(job));
        let mut inbox = with_path(&path, fs::File::options().append(true).open(&path))?;
        // The first newline ends whatever an earlier write left torn.
        with_path(&path, inbox.write_all(&[b"\n", messages].concat()).and_then(|()| inbox.sync_data()))?;
    }
    Ok(claim)
}

fn stage(shard: &Path, files: &[(String, Vec<u8>)]) -> io::Result<()> {
    with_path(shard, DirBuilder::new().mode(0o700).create(shard))?;
    for (name, bytes) in files {
        let path = shard.join(name);
        let mut file = create(&path, 0o600)?;
        if !bytes.is_empty() {
            with_path(&path, file.write_all(bytes))?;
            // NFS reports a full quota only when the data is flushed.
            with_path(&path, file.sync_data())?;
        }
    }
    Ok(())
}

fn tail(console: &Path) -> io::Result<String> {
    let Some(file) = open_fresh(console)? else { return Ok(String::new()) };
    let start = with_path(console, file.metadata())?.len().saturating_sub(FAULT_TAIL);
    let bytes = with_path(console, read_from(&file, start, FAULT_TAIL))?;
    Ok(String::from_utf8_lossy(&bytes).trim().to_string())
}
