//! The folder that holds a job's tasks: in its shard's directory, or on the node's own disk.

use std::fs::{self, DirBuilder};
use std::io;
use std::ops::Deref;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::command::fill;
use crate::files::{remove_tree, with_path};
use crate::wire::layout::JobFile;
use crate::wire::recipe::Template;

pub struct WorkDir {
    path: PathBuf,
    is_on_scratch: bool,
}

fn make_on_scratch(shard: &Path, job: u32, scratch: &Template) -> io::Result<PathBuf> {
    let scratch = PathBuf::from(fill(scratch, &Vec::new()).map_err(io::Error::other)?);
    if !scratch.is_absolute() {
        return Err(io::Error::other(format!("{scratch:?} is not an absolute path")));
    }
    let scratch = with_path(&scratch, fs::create_dir_all(&scratch).and_then(|()| scratch.canonicalize()))?;
    // Other users may write there, so the folder must be a new one.
    let shard = shard.file_name().unwrap_or_default().display();
    let path = scratch.join(format!("sweepgrid-{shard}-{job}-{}", std::process::id()));
    with_path(&path, DirBuilder::new().mode(0o700).create(&path))?;
    Ok(path)
}

impl WorkDir {
    pub fn make(shard: &Path, job: u32, scratch: Option<&Template>) -> io::Result<Self> {
        if let Some(scratch) = scratch {
            let made = make_on_scratch(shard, job, scratch);
            let path = made.map_err(|error| io::Error::new(error.kind(), format!("spec.scratch: {error}")))?;
            return Ok(Self { path, is_on_scratch: true });
        }
        let path = shard.join(JobFile::Work.of(job));
        with_path(&path, fs::create_dir(&path).or_else(|error| if path.is_dir() { Ok(()) } else { Err(error) }))?;
        Ok(Self { path, is_on_scratch: false })
    }

    pub fn is_on_scratch(&self) -> bool {
        self.is_on_scratch
    }
}

impl Deref for WorkDir {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

/// A folder in the shard's directory goes with the shard.
impl Drop for WorkDir {
    fn drop(&mut self) {
        if self.is_on_scratch {
            let _ = remove_tree(&self.path);
        }
    }
}
