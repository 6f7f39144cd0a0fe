//! Sends a Sweep's snapshots to the store, and says how much that is.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::{Context, bail};
use indicatif::HumanBytes;

use super::changes::{listed, shown};
use super::{Local, Snapshot, written};
use crate::cli::upload::{Destination, send};
use crate::space::snapshot_path;
use crate::text::counted;

/// From this size or this many files on, a snapshot's largest parts are named.
const MANY_BYTES: u64 = 50 << 20;
const MANY_FILES: usize = 5000;
const PARTS_SHOWN: usize = 3;

impl Snapshot {
    /// Names the largest files and folders at the top of a large snapshot.
    fn largest_parts(&self) -> Option<String> {
        let is_large = self.upload.size() >= MANY_BYTES;
        if self.upload.files.len() < if is_large { 2 } else { MANY_FILES } {
            return None;
        }
        let depth = snapshot_path(&self.local).split_terminator('/').count();
        let mut parts = BTreeMap::<_, (u64, u64)>::new();
        for file in &self.upload.files {
            let (bytes, files) =
                parts.entry(file.path.split_inclusive('/').take(depth + 1).collect::<String>()).or_default();
            *bytes += file.size;
            *files += 1;
        }
        let mut parts = Vec::from_iter(parts);
        parts.sort_by_key(|(_, (bytes, files))| Reverse(if is_large { *bytes } else { *files }));
        let part = |(path, (bytes, files)): &(String, _)| {
            format!("{} ({}, {})", shown(path), counted(files, "file"), HumanBytes(*bytes))
        };
        let largest: Vec<_> = parts.iter().take(PARTS_SHOWN).map(part).collect();
        Some(format!(
            "the largest parts of {:?} are {}; list what tasks do not need in .gitignore",
            self.local,
            largest.join(", ")
        ))
    }

    /// Sends the files of which the store lacks any part. Returns how many bytes that was.
    async fn send(&self, name: &str, destination: &Destination) -> anyhow::Result<u64> {
        let known = destination.chunks(name).await?;
        let files =
            self.upload.files.iter().zip(&self.sources).filter_map(|(file, source)| Some((file, source.clone()?)));
        let missing: Vec<_> =
            files.filter(|(file, _)| file.chunks.iter().any(|chunk| !known.contains(chunk))).collect();
        let mut read: Vec<_> = missing.iter().map(|(file, source)| ((*file).clone(), source.clone())).collect();
        let sent = send(destination, name, known, &mut read).await?;
        if let Some(((_, source), _)) = missing.iter().zip(&read).find(|((before, _), (now, _))| *before != now) {
            bail!("{} changed while it was read", source.display());
        }
        destination.commit(name, &self.upload).await?;
        Ok(sent)
    }
}

impl Local {
    pub fn has_snapshots(&self) -> bool {
        !self.snapshots.is_empty()
    }

    /// Sends the snapshots without a word, and returns how many bytes of them were new.
    pub async fn send_quietly(&self, destination: &Destination) -> anyhow::Result<u64> {
        let mut sent = 0;
        for (name, snapshot) in &self.snapshots {
            sent += snapshot.send(name, destination).await.context("cannot send the files; run it again to resume")?;
        }
        Ok(sent)
    }

    pub async fn send(&self, destination: &Destination) -> anyhow::Result<()> {
        if !self.has_snapshots() {
            return Ok(());
        } else if self.has_folder {
            written::start_record();
        }
        self.snapshots.values().filter_map(|it| it.largest_parts()).for_each(|line| stderr_line!("{line}"));
        let sent = self.send_quietly(destination).await?;
        let files = counted(self.snapshots.values().flat_map(|it| it.sources.iter().flatten()).count(), "file");
        let size = HumanBytes(self.snapshots.values().map(|it| it.upload.size()).sum());
        stderr_line!("the Sweep takes {files} ({size}) from this machine; {} of new data was sent", HumanBytes(sent));
        let is_sent =
            |path: &String| self.snapshots.values().any(|it| it.upload.files.iter().any(|file| file.path == *path));
        let missed = self
            .left_out
            .iter()
            .filter(|(path, why)| why.words().is_some() && (**why == super::LeftOut::Table || !is_sent(path)));
        let missed: Vec<_> =
            missed.filter_map(|(path, why)| Some(format!("{} ({})", shown(path), why.words()?))).collect();
        if !missed.is_empty() {
            stderr_line!("tasks do not get {}, unless an entry of files names it", listed(&missed));
        }
        Ok(())
    }
}
