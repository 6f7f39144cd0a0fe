//! The sites of a namespace's pools: whether each can be talked to, and when it is next tried, polled or sent messages.

mod poller;
mod site;

use std::collections::BTreeMap;

pub use poller::PollNeed;
pub use site::{Connection, Site};

use crate::fault::Fault;
use crate::names::{PoolName, SiteId};
use crate::time::Time;

#[derive(Debug, Default)]
pub struct Sites {
    by_id: BTreeMap<SiteId, Site>,
}

impl Sites {
    pub fn get(&self, id: &SiteId) -> Option<&Site> {
        self.by_id.get(id)
    }

    pub fn get_mut(&mut self, id: &SiteId) -> Option<&mut Site> {
        self.by_id.get_mut(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (&SiteId, &Site)> {
        self.by_id.iter()
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&SiteId, &mut Site)> {
        self.by_id.iter_mut()
    }

    pub fn contains(&self, id: &SiteId) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn is_open(&self, id: &SiteId) -> bool {
        self.get(id).is_some_and(Site::is_open)
    }

    /// Adds a site, or has it opened again because its address or credentials have changed.
    pub fn set(&mut self, id: SiteId, pool: PoolName) {
        self.by_id.entry(id).or_insert_with(|| Site::new(pool)).learn_address();
    }

    /// Adds the site that a restored intent names, unless it is known.
    pub fn add_from_intent(&mut self, id: SiteId, pool: PoolName) {
        self.by_id.entry(id).or_insert_with(|| Site::new(pool));
    }

    /// Has the sites of a pool that have failed tried again at once.
    pub fn retry_failed(&mut self, pool: &PoolName) {
        for site in self.by_id.values_mut().filter(|site| site.pool() == pool && site.any_fault().is_some()) {
            site.reopen();
        }
    }

    /// Closes a site after a call to it has failed.
    pub fn call_failed(&mut self, id: &SiteId, fault: Fault, now: Time) {
        if let Some(site) = self.get_mut(id) {
            site.call_failed(fault, now);
        }
    }

    /// Takes the answer to leaving or abandoning a site.
    pub fn left(&mut self, id: &SiteId, result: Result<(), Fault>, now: Time) {
        match (result, self.by_id.get_mut(id)) {
            (Ok(()), _) => {
                self.by_id.remove(id);
            }
            (Err(fault), Some(site)) => site.close(fault, now),
            (Err(_), None) => {}
        }
    }
}
