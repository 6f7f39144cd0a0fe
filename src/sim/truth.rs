//! What really happened in the virtual pools, which the engine's own records must agree with.

use std::collections::HashMap;

use crate::space::TaskKey;
use crate::wire::journal::Ending;

/// Is told of every attempt.
pub trait Witness {
    fn started(&mut self, job: usize, position: u32, key: TaskKey);
    /// With no ending, its job was killed under it.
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

impl Witness for Truth {
    fn started(&mut self, _: usize, _: u32, key: TaskKey) {
        let Self { starts, repeats, most_running, running, alive, .. } = self;
        let alive = alive.entry(key).or_default();
        (*starts, *repeats, *running, *alive) =
            (*starts + 1, *repeats + u64::from(*alive > 0), *running + 1, *alive + 1);
        *most_running = (*most_running).max(*running);
    }

    fn stopped(&mut self, _: usize, key: TaskKey, ending: Option<Ending>) {
        self.running -= 1;
        self.cancelled += u64::from(ending == Some(Ending::Interrupted));
        self.alive.entry(key).and_modify(|alive| *alive -= u32::from(ending != Some(Ending::Exit(0))));
    }
}
