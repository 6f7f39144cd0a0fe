//! Links a task to data that is at the site, and tells when that data has changed.

use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::fs::{Access, access};

use crate::command::{Variables, fill};
use crate::files::children;
use crate::inputs::InputFiles;
use crate::wire::job_spec::JobSpec;
use crate::wire::pack::PackedTask;
use crate::wire::recipe::{SiteFile, TOP};

/// Of a folder, only so many entries are looked at, those nearest to its top.
const MOST_ENTRIES: usize = 20_000;

/// The path with the home directory in place of `~`.
pub fn resolve(path: &Path) -> PathBuf {
    match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => path.into(),
    }
}

/// A hash of the size and the time of a file, or of the names, sizes and times in a folder. `None` if the path cannot be
/// read. Successes record it, so the way in which it is made can never change.
pub fn stamp(top: &Path) -> Option<u64> {
    access(top, Access::READ_OK).ok()?;
    // This is FNV-1a, since the standard library's hash may differ between releases.
    let mut hash = 0xcbf2_9ce4_8422_2325_u64;
    let mut paths = vec![top.to_path_buf()];
    let mut next = 0;
    while let Some(path) = paths.get(next).filter(|_| next < MOST_ENTRIES).cloned() {
        next += 1;
        let Ok(entry) = path.metadata() else { continue };
        let mut described = path.strip_prefix(top).ok()?.as_os_str().as_bytes().to_vec();
        if !entry.is_dir() {
            described.extend(format!("\0{} {} {}", entry.len(), entry.mtime(), entry.mtime_nsec()).bytes());
        } else if paths.len() < MOST_ENTRIES {
            let mut within = children(&path);
            within.sort();
            paths.extend(within);
        }
        for byte in described.into_iter().chain([0]) {
            hash = (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        }
    }
    Some(hash)
}

struct Link {
    /// Relative to the task's directory.
    path: PathBuf,
    target: PathBuf,
    /// The stamp of the target before the task began.
    stamp: Option<u64>,
}

/// The links of one attempt.
pub struct Links(Vec<Link>);

impl Links {
    pub fn of(job_spec: &JobSpec, task: &PackedTask) -> Self {
        let link = |SiteFile { path, target }: &SiteFile| {
            let values = job_spec.parameters.iter().cloned().zip(task.values.iter().map(Into::into));
            let target = resolve(fill(target, &Variables::from_iter(values)).unwrap_or_default().as_ref());
            let path = if path == TOP { target.file_name().unwrap_or_default().into() } else { path.into() };
            Link { path, stamp: stamp(&target), target }
        };
        Self(job_spec.recipe.site_files.iter().map(link).collect())
    }

    pub fn stamps(&self) -> impl Iterator<Item = u64> {
        self.0.iter().filter_map(|link| link.stamp)
    }

    pub fn make(&self, inputs: &mut InputFiles) -> io::Result<()> {
        for Link { path, target, stamp } in &self.0 {
            if stamp.is_none() {
                return Err(io::Error::other(format!("it links to {target:?}, which this node cannot read")));
            }
            inputs.add_link(path, target)?;
        }
        Ok(())
    }

    /// The first target that is no longer as it was before the task began.
    pub fn changed(&self) -> Option<&Path> {
        self.0.iter().find(|link| stamp(&link.target) != link.stamp).map(|link| link.target.as_path())
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, SystemTime};

    use super::*;
    use crate::files::create;

    #[test]
    fn a_stamp_follows_the_files_in_a_folder_and_is_the_same_in_every_release() {
        let dir = tempfile::tempdir().unwrap();
        let write = |name: &str, seconds| {
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
            create(&dir.path().join(name), 0o600).unwrap().set_modified(time).unwrap();
            stamp(dir.path()).unwrap()
        };
        let first = write("deep/a", 1);
        assert_eq!(first, 7_177_731_419_452_595_878);
        assert_ne!(write("deep/a", 2), first);
        assert_eq!(write("deep/a", 1), first);
        assert_ne!(write("deep/b", 1), first);
        assert_eq!(stamp(&dir.path().join("absent")), None);
    }
}
