//! Which sites have files of a step: the stored files that all its tasks need, and its checkpoints.

use std::collections::{BTreeMap, BTreeSet};

use crate::names::SiteId;
use crate::time::Time;

#[derive(Debug, Clone, Copy, PartialEq)]
enum Staging {
    Underway { since: Time },
    Done,
}

#[derive(Debug, Default)]
pub struct FilesAtSites {
    /// How far each site is with the files that all tasks need.
    staging: BTreeMap<SiteId, Staging>,
    /// The sites that may have checkpoints or kept outputs of the step.
    visited: BTreeSet<SiteId>,
    /// The sites where checkpoints and kept outputs are being removed.
    tidying: BTreeSet<SiteId>,
}

impl FilesAtSites {
    pub fn is_staged(&self, site: &SiteId) -> bool {
        self.staging.get(site) == Some(&Staging::Done)
    }

    /// When the staging call that is under way at a site was made.
    pub fn staging_since(&self, site: &SiteId) -> Option<Time> {
        match self.staging.get(site)? {
            Staging::Underway { since } => Some(*since),
            Staging::Done => None,
        }
    }

    pub fn needs_staging(&self, site: &SiteId) -> bool {
        !self.staging.contains_key(site)
    }

    pub fn start_staging(&mut self, site: SiteId, now: Time) {
        self.staging.insert(site, Staging::Underway { since: now });
    }

    /// A staging call has returned. Unless it was `complete`, another is due.
    pub fn end_staging(&mut self, site: &SiteId, complete: bool) {
        if complete {
            self.staging.insert(site.clone(), Staging::Done);
        } else {
            self.staging.remove(site);
        }
    }

    /// Has the files checked again at one site, which may have lost them while it was closed.
    pub fn forget_staged(&mut self, site: &SiteId) {
        if self.is_staged(site) {
            self.staging.remove(site);
        }
    }

    pub(super) fn forget_all_staged(&mut self) {
        self.staging.retain(|_, staging| *staging != Staging::Done);
    }

    pub fn visited(&self) -> impl Iterator<Item = &SiteId> {
        self.visited.iter()
    }

    pub fn visit(&mut self, site: SiteId) {
        self.visited.insert(site);
    }

    /// Gives up on tidying a site that is closed. Opening it removes the files of every step that is over.
    pub fn skip_tidying(&mut self, site: &SiteId) {
        self.visited.remove(site);
    }

    pub fn start_tidying(&mut self, site: SiteId) {
        self.visited.remove(&site);
        self.tidying.insert(site);
    }

    pub fn end_tidying(&mut self, site: &SiteId) {
        self.tidying.remove(site);
    }

    pub fn is_tidying(&self, site: &SiteId) -> bool {
        self.tidying.contains(site)
    }

    pub fn is_tidying_anywhere(&self) -> bool {
        !self.tidying.is_empty()
    }
}
