//! Counts what really happened in the virtual pools, so that the engine's own records can be checked against it.

use std::collections::HashMap;

use crate::space::TaskKey;
use crate::wire::journal::Ending;

/// Is told when each attempt starts and stops.
pub trait AttemptObserver {
    fn started(&mut self, job: usize, position: u32, key: TaskKey);
    /// `ending` is `None` if the attempt's job was killed.
    fn stopped(&mut self, job: usize, key: TaskKey, ending: Option<Ending>);
}

#[derive(Debug, Clone, Default)]
pub struct Truth {
    pub starts: u64,
    /// Starts of a task that was running or had succeeded.
    pub repeats: u64,
    pub most_running: usize,
    /// Attempts that were running when they were ordered to end.
    pub cancelled: u64,
    /// Attempts that were running on a VM when we terminated it.
    pub cut_off: usize,
    running: usize,
    /// How many attempts of each task are running or have succeeded.
    alive: HashMap<TaskKey, u32>,
}

impl AttemptObserver for Truth {
    fn started(&mut self, _: usize, _: u32, key: TaskKey) {
        let alive = self.alive.entry(key).or_default();
        if *alive > 0 {
            self.repeats += 1;
        }
        *alive += 1;
        self.starts += 1;
        self.running += 1;
        self.most_running = self.most_running.max(self.running);
    }

    fn stopped(&mut self, _: usize, key: TaskKey, ending: Option<Ending>) {
        self.running -= 1;
        if ending == Some(Ending::Interrupted) {
            self.cancelled += 1;
        }
        if !ending.is_some_and(Ending::gives_result)
            && let Some(alive) = self.alive.get_mut(&key)
        {
            *alive -= 1;
        }
    }
}
