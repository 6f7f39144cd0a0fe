//! A task's checkpoint directory: what an attempt finds there, and whether it has got further.

use std::collections::BTreeSet;
use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::files::{at, is_empty, remove_tree};
use crate::furnish::Furnishing;
use crate::janitor::Janitor;
use crate::outputs::Harvest;
use crate::wire::journal;
use crate::wire::layout::Artifact;
use crate::wire::line::checksum;
use crate::wire::pack::PackedTask;
use crate::workshop::Workshop;

/// A file up to this size is judged by its content, since a task that is stuck may write the same again. A larger one is
/// judged by its time.
const MOST_READ: u64 = 1 << 20;

fn fingerprint(path: &Path, hasher: &mut DefaultHasher) {
    let Ok(entry) = path.symlink_metadata() else { return };
    if entry.is_dir() {
        let within: BTreeSet<_> = path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()).collect();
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
    shop: &'a Workshop<'a>,
    pub dir: PathBuf,
    name: String,
    /// Its fingerprint when the attempt began, unless it was empty.
    before: Option<u64>,
}

impl<'a> Checkpoint<'a> {
    /// Its name covers the setup and the inputs, which the task's key does not, so one made with others is not found.
    pub fn of(shop: &'a Workshop<'a>, task: &PackedTask) -> Self {
        let items = task.items.iter().take(shop.brief.recipe.item_paths.len());
        let causes = items.fold(shop.brief.setup.clone(), |causes, item| causes + " " + item);
        let name = format!("{}.{}", task.key, checksum(causes.as_bytes()));
        Self { shop, dir: shop.checkpoints.join(&name), name, before: None }
    }

    fn state(&self) -> Option<u64> {
        if is_empty(&self.dir) || !self.dir.is_dir() {
            return None;
        }
        let mut hasher = DefaultHasher::new();
        fingerprint(&self.dir, &mut hasher);
        Some(hasher.finish())
    }

    pub fn open(&mut self, task: &PackedTask) -> io::Result<()> {
        if task.attempt > 1 {
            // One that is named by the key alone is from before setups were recorded, and takes the first that it meets.
            let _ = fs::rename(self.shop.checkpoints.join(&task.key), &self.dir);
        }
        match fs::create_dir(&self.dir) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::AlreadyExists => self.before = self.state(),
            Err(_) => at(&self.dir, fs::create_dir_all(&self.dir))?,
        }
        if let Some(item) = task.items.get(self.shop.brief.recipe.item_paths.len()).filter(|_| self.before.is_none()) {
            // Half a checkpoint is worse than none.
            self.shop
                .place_item(&mut Furnishing::new(&self.dir), "".as_ref(), item, None)
                .inspect_err(|_| self.discard())?;
            self.before = self.state();
        }
        Ok(())
    }

    pub fn discard(&self) {
        let _ = remove_tree(&self.dir);
    }

    /// Sends the whole of it to the store, or nothing. Returns the size of its archive.
    fn send(&self, place: u32) -> Option<u64> {
        let (nothing_given, secrets) = (Furnishing::new(&self.dir), &self.shop.secrets);
        let mut harvest = Harvest::new(&self.dir, &nothing_given, &[]);
        harvest.gather(&[]);
        harvest.count();
        let is_secret = |path: &PathBuf| secrets.are_in_file(&self.dir.join(path)).unwrap_or(false);
        if harvest.problem.is_some() || harvest.packer.paths().any(is_secret) {
            return None;
        }
        let bytes = harvest.packer.write(&self.shop.artifact(Artifact::Checkpoint, place)).ok()?;
        self.shop.hand_in(Artifact::Checkpoint, place).ok().map(|()| bytes)
    }

    /// After a success the operator has it removed, since only the operator can say that the result is good.
    pub fn close(self, place: u32, succeeded: bool, janitor: &mut Janitor) -> Option<journal::Checkpoint> {
        if is_empty(&self.dir) && succeeded {
            janitor.remove_empty(self.dir);
            return None;
        }
        let brief = &self.shop.brief;
        let name = if brief.shared { self.name.clone() } else { String::new() };
        if succeeded {
            if !brief.shared {
                self.discard();
            }
            return Some(journal::Checkpoint { name, advanced: false, bytes: 0 });
        }
        let Some(now) = self.state() else {
            // The next attempt may need the same directory at once, so this is not left to the janitor.
            let _ = fs::remove_dir(&self.dir);
            return None;
        };
        let advanced = self.before != Some(now);
        let bytes = if advanced && brief.keeping.checkpoints { self.send(place).unwrap_or(0) } else { 0 };
        // Progress that the next attempt will not find is no progress.
        Some(journal::Checkpoint { name, advanced: advanced && (brief.shared || bytes > 0), bytes })
    }
}
