//! Decides which tests run side by side. All may be started at once, so that one which waits keeps no other from its system.

use std::cmp::Reverse;
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Instant;

use crate::parts::{announce, need_later};
use crate::system::System;

/// Most tests share a system, on a quarter of its cores each. One that needs it all, or breaks it, has it alone.
const QUARTERS: u32 = 4;
/// The tests mostly wait, so two real cores carry several.
const MOST_TESTS: usize = 8;

#[derive(Clone, PartialEq)]
struct Claim {
    systems: Vec<System>,
    /// Of each of the systems.
    quarters: u32,
}

impl Claim {
    fn is_alone(&self) -> bool {
        self.quarters == QUARTERS
    }

    fn shares_a_system_with(&self, other: &Self) -> bool {
        self.systems.iter().any(|system| other.systems.contains(system))
    }

    /// Tests that have systems alone go first, and of those the ones with the most, since the least can run beside
    /// them. Others with several systems follow, which take longest. Then come those of OAR and of the cloud, whose queues
    /// are the longest and so decide when the run ends.
    fn priority(&self) -> (bool, usize, bool) {
        let has_long_queue = self.systems.iter().any(|system| matches!(system, System::Oar | System::Ec2));
        (self.is_alone(), self.systems.len(), has_long_queue)
    }
}

struct Queue {
    running: Vec<Claim>,
    /// By falling priority.
    waiting: Vec<Claim>,
}

impl Queue {
    fn has_room_for(&self, claim: &Claim) -> bool {
        let quarters_in_use = |system| -> u32 {
            self.running.iter().filter(|other| other.systems.contains(system)).map(|other| other.quarters).sum()
        };
        self.running.len() < MOST_TESTS + usize::from(claim.is_alone())
            && claim.systems.iter().all(|system| quarters_in_use(system) + claim.quarters <= QUARTERS)
    }

    /// A test that waits to have a system alone would wait for ever if others kept starting on it.
    fn is_held_back(&self, claim: &Claim) -> bool {
        let goes_first = |other: &Claim| other.is_alone() && other.priority() > claim.priority();
        self.waiting.iter().any(|other| goes_first(other) && other.shares_a_system_with(claim))
    }

    /// The place in `waiting` of the claim to grant now.
    fn next(&self) -> Option<usize> {
        self.waiting.iter().position(|claim| self.has_room_for(claim) && !self.is_held_back(claim))
    }
}

static QUEUE: Mutex<Queue> = Mutex::new(Queue { running: vec![], waiting: vec![] });
static CHANGED: Condvar = Condvar::new();

pub struct Turn {
    claim: Claim,
    started: Instant,
}

impl Turn {
    /// With no systems it does not wait, since it may be part of a test that has its turn already.
    pub fn take(systems: &[System], alone: bool) -> Self {
        need_later(&systems.iter().map(|system| system.name()).chain(["kube"]).collect::<Vec<_>>());
        let claim = Claim { systems: systems.into(), quarters: if alone { QUARTERS } else { 1 } };
        if !systems.is_empty() {
            wait_for(&claim);
        }
        announce("start");
        Self { claim, started: Instant::now() }
    }

    pub fn includes(&self, system: System) -> bool {
        self.claim.systems.contains(&system)
    }

    /// The systems that the test may have broken.
    pub fn alone_on(&self) -> &[System] {
        if self.claim.is_alone() { &self.claim.systems } else { &[] }
    }
}

/// Equal claims are interchangeable, so whichever of their tests wakes first is granted one.
fn wait_for(claim: &Claim) {
    let mut queue = QUEUE.lock().unwrap_or_else(PoisonError::into_inner);
    queue.waiting.push(claim.clone());
    queue.waiting.sort_by_key(|claim| Reverse(claim.priority()));
    loop {
        if let Some(place) = queue.next().filter(|place| queue.waiting[*place] == *claim) {
            let granted = queue.waiting.remove(place);
            queue.running.push(granted);
            CHANGED.notify_all();
            return;
        }
        queue = CHANGED.wait(queue).unwrap_or_else(PoisonError::into_inner);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        announce(&format!("took {} s:", self.started.elapsed().as_secs()));
        let mut queue = QUEUE.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(place) = queue.running.iter().position(|claim| *claim == self.claim) {
            queue.running.remove(place);
        }
        CHANGED.notify_all();
    }
}
