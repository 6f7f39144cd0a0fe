//! The tasks that a job has yet to start. The real runner and the simulated one share these rules.

use std::collections::VecDeque;
use std::ops::Range;

use super::journal::Entry;

pub struct Backlog<T> {
    waiting: VecDeque<(u32, T)>,
    /// Every place before this one has been received or given up.
    unseen: u32,
    /// Every place before this one has been started or given up.
    unstarted: u32,
    /// How many tasks have been started.
    pub started: u32,
}

impl<T> Backlog<T> {
    pub fn new(pack: impl IntoIterator<Item = T>) -> Self {
        let waiting: VecDeque<_> = (0..).zip(pack).collect();
        Self { unseen: waiting.len() as u32, waiting, unstarted: 0, started: 0 }
    }

    /// Queues a task. Earlier places that never arrived are given up, and the journal's entry for them is returned.
    pub fn add(&mut self, position: u32, task: T) -> Option<Entry> {
        if position < self.unseen {
            return None;
        }
        let missed = if position > self.unseen { self.skip(self.unseen..position) } else { None };
        self.waiting.push_back((position, task));
        self.unseen = position + 1;
        missed
    }

    /// Gives up these positions. Returns the journal's entry which says so, unless they were given up already.
    pub fn skip(&mut self, positions: Range<u32>) -> Option<Entry> {
        let positions = positions.start.min(self.unseen).max(self.unstarted)..positions.end;
        let before = self.waiting.len();
        self.waiting.retain(|(position, _)| !positions.contains(position));
        let changed = self.waiting.len() < before || positions.end > self.unseen;
        self.unseen = self.unseen.max(positions.end);
        changed.then_some(Entry::Close(positions))
    }

    pub fn received(&self) -> u32 {
        self.unseen
    }

    pub fn peek(&self) -> Option<&T> {
        self.waiting.front().map(|(_, task)| task)
    }

    pub fn start(&mut self) -> Option<(u32, T)> {
        let (position, task) = self.waiting.pop_front()?;
        self.unstarted = position + 1;
        self.started += 1;
        Some((position, task))
    }

    /// Whether no task waits, and none will come.
    pub fn is_spent(&self) -> bool {
        self.waiting.is_empty() && self.unseen == u32::MAX
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_is_started_once_or_given_up_and_never_both() {
        let mut backlog = Backlog::new(["a", "b"]);
        assert_eq!(backlog.start(), Some((0, "a")));
        assert_eq!(backlog.skip(0..4), Some(Entry::Close(1..4)));
        assert_eq!(
            [backlog.skip(0..4), backlog.add(3, "late"), backlog.add(4, "c"), backlog.add(4, "c")],
            [None, None, None, None]
        );
        assert_eq!(backlog.add(7, "d"), Some(Entry::Close(5..7)));
        assert_eq!(backlog.skip(9..u32::MAX), Some(Entry::Close(8..u32::MAX)));
        assert_eq!([backlog.start(), backlog.start(), backlog.start()], [Some((4, "c")), Some((7, "d")), None]);
        assert!(backlog.is_spent());
    }
}
