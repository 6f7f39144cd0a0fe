//! The success that counts for each task of a step, for the later steps that need it.

use std::collections::HashMap;
use std::sync::Arc;

use crate::names::ShardName;
use crate::record::{Origin, Success};

#[derive(Debug, Default)]
pub struct Successes {
    /// For each task by index, one more than the position of its success in `list`, or 0 if it has none.
    positions: Vec<u32>,
    list: Vec<Success>,
    /// The origin of the latest success of each job, which the job's next success can mostly share.
    origins: HashMap<(ShardName, u32), Arc<Origin>>,
}

impl Successes {
    pub fn new(tasks: u32) -> Self {
        Self { positions: vec![0; tasks as usize], ..Self::default() }
    }

    pub fn get(&self, index: u32) -> Option<&Success> {
        let position = self.positions.get(index as usize)?.checked_sub(1)?;
        Some(&self.list[position as usize])
    }

    /// Each success, with the index of its task.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &Success)> {
        (0..self.positions.len() as u32).filter_map(|index| Some((index, self.get(index)?)))
    }

    /// Sets the success of the task at `index`, and returns the one that it had.
    pub fn insert(&mut self, index: u32, mut success: Success) -> Option<Success> {
        let job = (success.origin.shard.clone(), success.origin.job);
        match self.origins.get(&job) {
            Some(latest) if *latest == success.origin => success.origin = Arc::clone(latest),
            _ => drop(self.origins.insert(job, Arc::clone(&success.origin))),
        }
        let position = &mut self.positions[index as usize];
        if *position > 0 {
            return Some(std::mem::replace(&mut self.list[*position as usize - 1], success));
        }
        self.list.push(success);
        *position = self.list.len() as u32;
        None
    }
}
