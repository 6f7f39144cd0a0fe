//! Queues events by their times. Events with equal times come out in the order in which they were added.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

#[derive(Clone)]
struct Item<T> {
    at: f64,
    serial: u64,
    event: T,
}

/// The order is reversed, because the heap gives its greatest item first.
impl<T> Ord for Item<T> {
    fn cmp(&self, other: &Self) -> Ordering {
        other.at.total_cmp(&self.at).then(other.serial.cmp(&self.serial))
    }
}

impl<T> PartialOrd for Item<T> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl<T> PartialEq for Item<T> {
    fn eq(&self, other: &Self) -> bool {
        self.serial == other.serial
    }
}

impl<T> Eq for Item<T> {}

#[derive(Clone)]
pub struct EventQueue<T> {
    items: BinaryHeap<Item<T>>,
    added: u64,
}

impl<T> Default for EventQueue<T> {
    fn default() -> Self {
        Self { items: BinaryHeap::new(), added: 0 }
    }
}

impl<T> EventQueue<T> {
    /// An event that is due at infinity never happens.
    pub fn add(&mut self, at: f64, event: T) {
        self.added += 1;
        if at.is_finite() {
            self.items.push(Item { at, serial: self.added, event });
        }
    }

    pub fn next_time(&self) -> f64 {
        self.items.peek().map_or(f64::INFINITY, |item| item.at)
    }

    /// Removes the next event and returns it with its time, if it is due by `time`.
    pub fn pop_by(&mut self, time: f64) -> Option<(f64, T)> {
        if self.next_time() <= time { self.items.pop().map(|item| (item.at, item.event)) } else { None }
    }
}
