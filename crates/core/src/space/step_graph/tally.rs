//! Counts some of the inputs of each group of a [`Need`], such as those that have succeeded.

use std::collections::HashMap;

use roaring::RoaringBitmap;

use super::Need;

/// Only a group that is partly counted takes memory. Most workflows have a group for each task, with one input in it.
#[derive(Debug, Default)]
pub struct Tally {
    /// The groups all of whose inputs have been counted.
    whole: RoaringBitmap,
    partial: HashMap<u32, u32>,
}

impl Tally {
    /// Counts one more input of a group. No input may be counted twice.
    pub fn add(&mut self, need: &Need, group: u32) {
        let count = self.partial.remove(&group).unwrap_or(0) + 1;
        if count == need.group_size(group) {
            self.whole.insert(group);
        } else {
            self.partial.insert(group, count);
        }
    }

    pub fn count(&self, need: &Need, group: u32) -> u32 {
        if self.whole.contains(group) { need.group_size(group) } else { self.partial.get(&group).copied().unwrap_or(0) }
    }

    /// How many inputs of a group have not been counted.
    pub fn lacking(&self, need: &Need, group: u32) -> u32 {
        need.group_size(group) - self.count(need, group)
    }
}
