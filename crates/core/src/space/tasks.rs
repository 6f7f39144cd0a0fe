//! The tasks of a step, which can be looked up by index and by key. The table takes 21 bytes per task.

use super::TaskKey;

/// The average number of keys in a bucket. Keys are hashes, so their first bytes spread them evenly over the buckets.
const BUCKET: usize = 4;

/// The keys of a step's tasks. A task has the same index as its point.
#[derive(Debug, PartialEq, Eq)]
pub struct Tasks {
    keys: Vec<TaskKey>,
    /// The tasks' indexes, sorted by key.
    by_key: Vec<u32>,
    /// The offset in `by_key` at which each bucket starts, followed by the end of the last bucket.
    starts: Vec<u32>,
}

fn bucket(key: TaskKey, buckets: usize) -> usize {
    let head = u32::from_be_bytes(std::array::from_fn(|at| key.as_bytes()[at]));
    ((u64::from(head) * buckets as u64) >> 32) as usize
}

impl Default for Tasks {
    fn default() -> Self {
        Self::new(Vec::new())
    }
}

impl Tasks {
    pub(super) fn new(keys: Vec<TaskKey>) -> Self {
        let buckets = keys.len() / BUCKET + 1;
        let mut starts = vec![0; buckets + 1];
        let mut by_key = vec![0; keys.len()];
        for key in &keys {
            starts[bucket(*key, buckets)] += 1;
        }
        for position in 1..=buckets {
            starts[position] += starts[position - 1];
        }
        // `starts` now holds the end of each bucket. Filling a bucket from its end moves that offset to its start.
        for (index, key) in (0..).zip(&keys) {
            let start: &mut u32 = &mut starts[bucket(*key, buckets)];
            *start -= 1;
            by_key[*start as usize] = index;
        }
        for ends in starts.windows(2) {
            by_key[ends[0] as usize..ends[1] as usize].sort_unstable_by_key(|index: &u32| keys[*index as usize]);
        }
        Self { keys, by_key, starts }
    }

    pub fn count(&self) -> u32 {
        self.keys.len() as u32
    }

    pub fn key(&self, index: u32) -> TaskKey {
        self.keys[index as usize]
    }

    pub fn index(&self, key: TaskKey) -> Option<u32> {
        let bucket = bucket(key, self.starts.len() - 1);
        let near = &self.by_key[self.starts[bucket] as usize..self.starts[bucket + 1] as usize];
        near.iter().copied().find(|index| self.key(*index) == key)
    }

    /// A hash of the set of tasks, which does not depend on their order.
    pub fn digest(&self) -> String {
        let mut hasher = blake3::Hasher::new();
        for indexes in self.by_key.chunks(1024) {
            hasher.update(
                &indexes.iter().map(|index| self.keys[*index as usize].as_bytes()).collect::<Vec<_>>().concat(),
            );
        }
        hasher.finalize().to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_leads_back_to_its_task_and_the_digest_is_of_the_sorted_keys() {
        let mut random = fastrand::Rng::with_seed(1);
        let key = |number: u128| format!("{number:x}").parse::<TaskKey>().unwrap();
        for count in [0, 1, 5, 3000] {
            let mut keys: Vec<_> = (0..count).map(|_| key(random.u128(..))).chain([key(u128::MAX)]).collect();
            let tasks = Tasks::new(keys.clone());
            assert!((0..=count).all(|index| tasks.index(tasks.key(index)) == Some(index)));
            assert_eq!(tasks.index(key(0)), None);
            keys.sort();
            let sorted = keys.iter().map(TaskKey::as_bytes).collect::<Vec<_>>().concat();
            assert_eq!(tasks.digest(), blake3::hash(&sorted).to_string());
        }
    }
}
