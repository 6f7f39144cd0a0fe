//! Hands the empty directories of a slot's task on to its next task. One rename costs much less than a removal and a
//! creation, each of which waits for a disk or a file server.

use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// A spare keeps its task's name until it is used. After a longer time that task may be running again, in another slot,
/// and a rename would take its checkpoint away.
const LONGEST_KEPT: Duration = Duration::from_millis(250);

struct Spare {
    dir: PathBuf,
    since: Instant,
}

#[derive(Default)]
pub struct SpareDirs(Vec<Spare>);

impl SpareDirs {
    /// Takes an empty directory that no process uses. It is removed instead if its task has changed who may use it.
    pub fn keep(&mut self, dir: PathBuf) {
        let access = |dir: &Path| dir.symlink_metadata().ok().map(|found| (found.mode(), found.gid()));
        if access(&dir) == dir.parent().and_then(access) {
            self.0.push(Spare { dir, since: Instant::now() });
        } else {
            let _ = fs::remove_dir(dir);
        }
    }

    /// Makes a directory, from a spare one beside it if there is one. A directory that has content is never replaced.
    pub fn create_dir(&mut self, dir: &Path) -> io::Result<()> {
        if let Some(position) = self.0.iter().position(|spare| spare.dir.parent() == dir.parent()) {
            let spare = self.0.swap_remove(position);
            if spare.since.elapsed() < LONGEST_KEPT && fs::rename(&spare.dir, dir).is_ok() {
                return Ok(());
            }
            let _ = fs::remove_dir(spare.dir);
        }
        fs::create_dir(dir)
    }
}

impl Drop for SpareDirs {
    fn drop(&mut self) {
        for spare in &self.0 {
            let _ = fs::remove_dir(&spare.dir);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::files::{children, set_mode};

    #[test]
    fn a_spare_never_replaces_content_or_passes_on_a_changed_mode_and_none_is_left() {
        let root = tempfile::tempdir().unwrap();
        let parent = root.path().join("work");
        let [first, second, third] = ["first", "second", "third"].map(|name| parent.join(name));
        fs::create_dir_all(second.join("content")).unwrap();
        let mut spares = SpareDirs::default();

        spares.create_dir(&first).unwrap();
        spares.keep(first.clone());
        assert_eq!(spares.create_dir(&second).unwrap_err().kind(), io::ErrorKind::AlreadyExists);
        assert!(second.join("content").exists() && !first.exists());

        spares.create_dir(&first).unwrap();
        set_mode(&first, 0o500).unwrap();
        spares.keep(first);
        spares.create_dir(&third).unwrap();
        assert_eq!(third.metadata().unwrap().mode(), parent.metadata().unwrap().mode());

        spares.keep(third);
        drop(spares);
        assert_eq!(children(&parent), [second]);
    }
}
