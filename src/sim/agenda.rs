//! Events in the order of their times, and of their making if those are equal.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

#[derive(Clone)]
struct Item<T> {
    at: f64,
    serial: u64,
    event: T,
}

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
pub struct Agenda<T> {
    items: BinaryHeap<Item<T>>,
    made: u64,
}

impl<T> Default for Agenda<T> {
    fn default() -> Self {
        Self { items: BinaryHeap::new(), made: 0 }
    }
}

impl<T> Agenda<T> {
    /// What is due at infinity never happens.
    pub fn add(&mut self, at: f64, event: T) {
        self.made += 1;
        self.items.extend(at.is_finite().then_some(Item { at, serial: self.made, event }));
    }

    pub fn next_time(&self) -> f64 {
        self.items.peek().map_or(f64::INFINITY, |item| item.at)
    }

    /// The next event, if it is due by then.
    pub fn pop_by(&mut self, time: f64) -> Option<(f64, T)> {
        (self.next_time() <= time).then(|| self.items.pop()).flatten().map(|item| (item.at, item.event))
    }
}
