//! What the slots of a job share: which task is next, and which are running.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use crate::clock;
use crate::signals::{self, Signal};
use crate::wire::backlog::Backlog;
use crate::wire::journal::Ending;
use crate::wire::pack::PackedTask;

/// The time from SIGTERM to SIGKILL.
pub const GRACE: Duration = Duration::from_secs(10);

struct Running {
    position: u32,
    started: Instant,
    /// Why we sent SIGTERM, and when SIGKILL follows.
    stopping: Option<(Ending, Instant)>,
}

impl Running {
    fn stop(&mut self, group: u32, why: Ending, grace: Duration) {
        if self.stopping.is_none() {
            signals::send_to_group(group, Signal::TERM);
            self.stopping = Some((why, clock::now() + grace));
        }
    }
}

pub struct Slots {
    pub backlog: Backlog<PackedTask>,
    /// How many slots have a task.
    pub busy: u32,
    /// When a task last ended.
    pub last_end: Instant,
    /// The positions of the tasks that the operator wants ended, each with the ending that it is to have.
    pub unwanted: HashMap<u32, Ending>,
    pub longest_run: Duration,
    /// Why the whole job is ending, and the grace that its tasks get.
    halt: Option<(Ending, Duration)>,
    running: HashMap<u32, Running>,
}

impl Slots {
    pub fn new(tasks: Vec<PackedTask>) -> Self {
        Self {
            backlog: Backlog::new(tasks),
            busy: 0,
            last_end: clock::now(),
            unwanted: HashMap::new(),
            longest_run: Duration::ZERO,
            halt: None,
            running: HashMap::new(),
        }
    }

    pub fn halt(&mut self, why: Ending, grace: Duration) {
        self.halt.get_or_insert((why, grace));
    }

    pub fn halted(&self) -> Option<Ending> {
        self.halt.map(|(why, _)| why)
    }

    pub fn started(&mut self, group: u32, position: u32) {
        self.running.insert(group, Running { position, started: clock::now(), stopping: None });
    }

    pub fn is_running(&self, group: u32) -> bool {
        self.running.contains_key(&group)
    }

    /// The first process of each running task.
    pub fn processes(&self) -> Vec<u32> {
        self.running.keys().copied().collect()
    }

    /// Returns why we ended the task, if we did.
    pub fn ended(&mut self, group: u32) -> Option<Ending> {
        let running = self.running.remove(&group)?;
        self.longest_run = self.longest_run.max(clock::since(running.started));
        running.stopping.map(|(why, _)| why)
    }

    /// Signals the tasks whose time is up.
    pub fn enforce(&mut self, timeout: Option<Duration>) {
        for (&group, running) in &mut self.running {
            if timeout.is_some_and(|timeout| clock::since(running.started) >= timeout) {
                running.stop(group, Ending::Timeout, GRACE);
            }
            if let Some(why) = self.unwanted.get(&running.position) {
                running.stop(group, *why, GRACE);
            }
            if let Some((why, grace)) = self.halt {
                running.stop(group, why, grace);
            }
            if running.stopping.is_some_and(|(_, kill_at)| clock::now() >= kill_at) {
                signals::send_to_group(group, Signal::KILL);
            }
        }
    }
}
