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
use crate::wire::pack::{PackedTask, digest_of_stamps, stable_hash};
use crate::wire::recipe::{SiteFile, TOP, has_parameters};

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
    let mut all = Vec::new();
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
        all.extend(described.into_iter().chain([0]));
    }
    Some(stable_hash(all))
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
    fn new<'a>(files: impl Iterator<Item = &'a SiteFile>, parameters: &Variables) -> Self {
        let link = |SiteFile { path, target }: &SiteFile| {
            let target = resolve(fill(target, parameters).unwrap_or_default().as_ref());
            let path = if path == TOP { target.file_name().unwrap_or_default().into() } else { path.into() };
            Link { path, stamp: stamp(&target), target }
        };
        Self(files.map(link).collect())
    }

    pub fn of(job_spec: &JobSpec, task: &PackedTask) -> Self {
        let values = job_spec.parameters.iter().cloned().zip(task.values.iter().map(Into::into));
        Self::new(job_spec.recipe.site_files.iter(), &values.collect())
    }

    /// The links that all tasks have.
    pub fn common(job_spec: &JobSpec) -> Self {
        Self::new(job_spec.recipe.site_files.iter().filter(|file| !has_parameters(&file.target)), &Variables::new())
    }

    pub fn targets(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|link| link.target.as_path())
    }

    pub fn digest(&self) -> u64 {
        digest_of_stamps(self.0.iter().map(|link| link.stamp))
    }

    /// Why a task must not run: its success would be recorded as made from other data than it has.
    pub fn mismatch(&self, job_spec: &JobSpec, task: &PackedTask) -> Option<String> {
        task.site_data.filter(|seen| !job_spec.has_own_site_data && *seen != self.digest())?;
        let targets: Vec<_> = self.targets().collect();
        Some(format!(
            "the data at {targets:?} is not as the Sweep saw it at the login node; if it has been changed, run or \
             retry the Sweep again"
        ))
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
