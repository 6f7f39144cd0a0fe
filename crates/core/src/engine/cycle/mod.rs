//! The work of the engine's cycle, with a file for each kind. A file also handles the events that answer its actions.
//! [`Engine::advance`](super::Engine::advance) calls them in order, apart from `loading`, which serves the loading of a Sweep.
//!
//! Only this part and `Engine` itself change several owners of state together.

pub mod collecting;
pub mod connections;
pub mod loading;
pub mod messages;
pub mod nodes;
mod observing;
pub mod ordering;
pub mod placing;
pub mod polling;
pub mod searching;
pub mod shards;
pub mod spending;
pub mod staging;
#[cfg(test)]
mod tests;
pub mod withdrawals;
pub mod workers;

use super::Action;
use crate::time::Time;

/// What one cycle asks for.
#[derive(Debug, Default)]
pub struct Output {
    actions: Vec<Action>,
    wake: Option<Time>,
}

impl Output {
    pub fn push(&mut self, action: Action) {
        self.actions.push(action);
    }

    /// Asks for another cycle no later than `time`.
    pub fn wake_by(&mut self, time: Time) {
        self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
    }

    pub fn finish(self) -> (Vec<Action>, Option<Time>) {
        (self.actions, self.wake)
    }
}
