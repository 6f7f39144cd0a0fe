//! What decides a task's result and is not in its key: scripts beside the manifest, and data at a site. Each success
//! records their state, and counts only while that state lasts.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Invalid, Plan, TaskKey, template};
use crate::wire::pack::digest_of_stamps;

/// The most paths at a site that one step may name. Each is looked at whenever the Sweep is expanded.
const MOST_SITE_PATHS: usize = 100_000;

pub(super) fn hash_of(value: &impl Serialize) -> u64 {
    let hash = blake3::hash(&serde_json::to_vec(value).unwrap_or_default());
    u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at]))
}

/// The scripts that one step's command runs from where they lie.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scripts {
    /// The hash of each script, by its path relative to the manifest.
    pub files: BTreeMap<String, String>,
    pub digest: u64,
    /// The digest when the Sweep first met the scripts. A success with none on record is taken to have had this one.
    pub first: u64,
}

impl Scripts {
    pub fn new(files: BTreeMap<String, String>) -> Self {
        let digest = hash_of(&files);
        Self { files, digest, first: digest }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct SiteStamp {
    /// A number that changes when the data does.
    pub stamp: u64,
    /// False if the last look has not found the data. Its successes then count as they did before.
    pub is_there: bool,
}

/// What each pool, by name, was last seen to have at each path.
pub type SiteData = BTreeMap<String, BTreeMap<String, SiteStamp>>;

/// The tasks that a user has chosen to run again, each with the number of its last attempt that no longer counts.
pub type Reopened = BTreeMap<TaskKey, u32>;

impl Plan {
    fn site_paths_of(&self, index: u32) -> impl Iterator<Item = String> {
        self.recipe.site_files.iter().map(move |file| template::fill_at(&file.target, &self.space, index))
    }

    /// The paths at a site that any task of the step links to.
    pub fn site_paths(&self) -> Result<BTreeSet<String>, Invalid> {
        let mut paths = BTreeSet::new();
        for path in self.recipe.site_files.iter().flat_map(|file| template::fill(&file.target, &self.space)) {
            if !path.starts_with('/') && !path.starts_with("~/") {
                let problem = format!("site: {path:?} must start with / or ~/; for a file on your machine, use local");
                return Err(Invalid::new("spec.task.files", problem));
            } else if paths.insert(path) && paths.len() > MOST_SITE_PATHS {
                let problem = format!("name over {MOST_SITE_PATHS} paths at the site; link their folder");
                return Err(Invalid::new("spec.task.files", problem));
            }
        }
        Ok(paths)
    }

    fn site_stamp_at(&self, pool: &str, path: &str) -> Option<SiteStamp> {
        self.site_data.get(pool)?.get(path).copied()
    }

    /// The first path that the task `index` links to and that a pool is not known to have.
    pub fn missing_site_path(&self, pool: &str, index: u32) -> Option<String> {
        self.site_paths_of(index).find(|path| !self.site_stamp_at(pool, path).is_some_and(|seen| seen.is_there))
    }

    /// Whether the task `index` links to data that no one pool is known to have.
    pub(super) fn is_stranded(&self, index: u32) -> bool {
        !self.recipe.site_files.is_empty()
            && self.site_data.keys().all(|pool| self.missing_site_path(pool, index).is_some())
    }

    /// A digest of the state that a task's data was last seen in at a pool. `None` if it links to none.
    pub fn site_stamp(&self, pool: &str, task: TaskKey) -> Option<u64> {
        if self.recipe.site_files.is_empty() {
            return None;
        }
        let paths = self.site_paths_of(self.tasks.index(task)?);
        Some(digest_of_stamps(paths.map(|path| Some(self.site_stamp_at(pool, &path)?.stamp))))
    }

    pub fn scripts_digest(&self) -> Option<u64> {
        self.scripts.as_ref().map(|scripts| scripts.digest)
    }

    /// Whether the step's scripts differ from those that an attempt had `then`.
    pub fn scripts_have_changed(&self, then: Option<u64>) -> bool {
        self.scripts.as_ref().is_some_and(|scripts| then.unwrap_or(scripts.first) != scripts.digest)
    }

    /// Whether a user has chosen to run a task again since this attempt of it.
    pub fn is_reopened(&self, task: TaskKey, attempt: u32) -> bool {
        self.reopened.get(&task).is_some_and(|last| attempt <= *last)
    }

    /// Whether both plans have seen the same of all that their keys leave out.
    pub fn watches_alike(&self, other: &Self) -> bool {
        self.scripts == other.scripts
            && self.site_data == other.site_data
            && self.reopened == other.reopened
            && self.search().map(|it| &it.given) == other.search().map(|it| &it.given)
            && self.common_items().map(|item| &item.name).eq(other.common_items().map(|item| &item.name))
    }
}
