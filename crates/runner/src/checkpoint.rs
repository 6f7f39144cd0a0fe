//! A task's checkpoint directory: what an attempt finds there, and whether it has got further.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::context::JobContext;
use crate::files::{children, is_empty, remove_tree, with_path};
use crate::inputs::InputFiles;
use crate::outputs::OutputCollector;
use crate::site_data::Links;
use crate::spare_dirs::SpareDirs;
use crate::wire::journal;
use crate::wire::layout::Artifact;
use crate::wire::line::checksum;
use crate::wire::pack::PackedTask;

/// A file up to this size is judged by its content, since a task that is stuck may write the same again. A larger one
/// is judged by its time.
const MOST_READ: u64 = 1 << 20;

fn fingerprint(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entry) = path.symlink_metadata() else { return };
    if entry.is_dir() {
        let within: BTreeSet<_> = children(path).into_iter().collect();
        for path in within {
            path.hash(hasher);
            fingerprint(&path, hasher);
        }
    } else if entry.is_file() && entry.len() <= MOST_READ {
        fs::read(path).ok().hash(hasher);
    } else {
        (entry.len(), entry.modified().ok()).hash(hasher);
    }
}

pub struct Checkpoint<'a> {
    context: &'a JobContext<'a>,
    pub dir: PathBuf,
    name: String,
    /// The directory's fingerprint when the attempt began, unless it was empty.
    before: Option<u64>,
}

impl<'a> Checkpoint<'a> {
    /// The directory's name covers the pool's setup, the inputs and the linked data, which the task's key does not. So a task never
    /// finds a checkpoint that was made with another setup or other inputs.
    pub fn of(context: &'a JobContext<'a>, task: &PackedTask, links: &Links) -> Self {
        let items = task.items.iter().take(context.job_spec.recipe.item_paths.len());
        let causes = items.fold(context.job_spec.setup.clone(), |causes, item| causes + " " + item);
        let causes = links.stamps().fold(causes, |causes, stamp| format!("{causes} {stamp}"));
        let name = format!("{}.{}", task.key, checksum(causes.as_bytes()));
        Self { context, dir: context.checkpoints.join(&name), name, before: None }
    }

    fn state(&self) -> Option<u64> {
        if is_empty(&self.dir) || !self.dir.is_dir() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        fingerprint(&self.dir, &mut hasher);
        Some(hasher.finish())
    }

    pub fn open(&mut self, task: &PackedTask, spares: &mut SpareDirs) -> io::Result<()> {
        if task.attempt > 1 {
            // An earlier release named the directory by the key alone. The first attempt that finds such a one adopts
            // it.
            let _ = fs::rename(self.context.checkpoints.join(&task.key), &self.dir);
        }
        match spares.create_dir(&self.dir) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.before = self.state(),
            Err(_) => with_path(&self.dir, fs::create_dir_all(&self.dir))?,
        }
        let stored_checkpoint = task.items.get(self.context.job_spec.recipe.item_paths.len());
        if self.before.is_none()
            && let Some(item) = stored_checkpoint
        {
            if let Err(error) = self.context.copy_item(&mut InputFiles::new(&self.dir), "".as_ref(), item, None) {
                // Half a checkpoint is worse than none.
                self.discard();
                return Err(error);
            }
            self.before = self.state();
        }
        Ok(())
    }

    pub fn discard(&self) {
        let _ = remove_tree(&self.dir);
    }

    /// Sends the whole checkpoint to the store, or nothing. Returns the size of its archive.
    fn send(&self, position: u32) -> Option<u64> {
        let (no_inputs, secrets) = (InputFiles::new(&self.dir), &self.context.secrets);
        let mut collector = OutputCollector::new(&self.dir, &no_inputs, &[]);
        collector.add_matches(&[], true);
        collector.check_file_count();
        let is_secret = |path: &PathBuf| secrets.are_in_file(&self.dir.join(path)).unwrap_or(false);
        if collector.problem.is_some() || collector.packer.paths().any(is_secret) {
            return None;
        }
        let bytes = collector.packer.write(&self.context.artifact(Artifact::Checkpoint, position)).ok()?;
        self.context.deliver(Artifact::Checkpoint, position).ok()?;
        Some(bytes)
    }

    /// Describes the checkpoint for the journal. After a success at a site the directory stays until the operator
    /// removes it, since only the operator can say that the result is good.
    /// `spares` is given if no process of the task is left which could still use the directory.
    pub fn close(self, position: u32, succeeded: bool, spares: Option<&mut SpareDirs>) -> Option<journal::Checkpoint> {
        if succeeded && is_empty(&self.dir) {
            match spares {
                Some(spares) => spares.keep(self.dir),
                None => drop(fs::remove_dir(self.dir)),
            }
            return None;
        }
        let job_spec = &self.context.job_spec;
        let name = if job_spec.shared { self.name.clone() } else { String::new() };
        if succeeded {
            if !job_spec.shared {
                self.discard();
            }
            return Some(journal::Checkpoint { name, advanced: false, bytes: 0 });
        }
        let Some(now) = self.state() else {
            let _ = fs::remove_dir(&self.dir);
            return None;
        };
        let advanced = self.before != Some(now);
        let bytes = if advanced && job_spec.keeping.checkpoints { self.send(position).unwrap_or(0) } else { 0 };
        // Progress that the next attempt will not find is no progress.
        Some(journal::Checkpoint { name, advanced: advanced && (job_spec.shared || bytes > 0), bytes })
    }
}
