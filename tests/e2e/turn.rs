//! Decides which tests run side by side. All may be started at once, so that one which waits keeps no other from its system.

use std::sync::{Condvar, Mutex, PoisonError};

use crate::parts::need;
use crate::system::System;

/// Most tests share a system, on a quarter of its cores each. One that needs it all, or breaks it, has it alone.
const QUARTERS: u32 = 4;
/// The tests mostly wait, so two real cores carry several.
const MOST_TESTS: u32 = 6;

struct Use {
    tests: u32,
    quarters: [u32; System::COUNT],
    /// Tests that wait to have a system alone. They go first, since they cannot overlap later either.
    waiting: [u32; System::COUNT],
}

static USE: Mutex<Use> = Mutex::new(Use { tests: 0, quarters: [0; System::COUNT], waiting: [0; System::COUNT] });
static FREED: Condvar = Condvar::new();

pub struct Turn {
    systems: Vec<System>,
    quarters: u32,
}

impl Turn {
    /// With no systems, it is part of a test that has its turn already.
    pub fn take(systems: &[System], alone: bool) -> Self {
        need(&systems.iter().map(|system| system.name()).chain(["kube"]).collect::<Vec<_>>());
        let turn = Self { systems: systems.into(), quarters: if alone { QUARTERS } else { 1 } };
        let mut used = USE.lock().unwrap_or_else(PoisonError::into_inner);
        turn.places().for_each(|system| used.waiting[system] += u32::from(alone));
        let blocked = |used: &mut Use| {
            let taken = |system: usize| {
                used.quarters[system] + turn.quarters > QUARTERS || (!alone && used.waiting[system] > 0)
            };
            turn.places().any(|system| taken(system) || used.tests >= MOST_TESTS + u32::from(alone))
        };
        let mut used = FREED.wait_while(used, blocked).unwrap_or_else(PoisonError::into_inner);
        for system in turn.places() {
            used.waiting[system] -= u32::from(alone);
            used.quarters[system] += turn.quarters;
        }
        used.tests += u32::from(!systems.is_empty());
        turn
    }

    fn places(&self) -> impl Iterator<Item = usize> {
        self.systems.iter().map(|system| *system as usize)
    }

    pub fn includes(&self, system: System) -> bool {
        self.systems.contains(&system)
    }

    /// The systems that the test may have broken.
    pub fn alone_on(&self) -> &[System] {
        if self.quarters == QUARTERS { &self.systems } else { &[] }
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let mut used = USE.lock().unwrap_or_else(PoisonError::into_inner);
        self.places().for_each(|system| used.quarters[system] -= self.quarters);
        used.tests -= u32::from(!self.systems.is_empty());
        FREED.notify_all();
    }
}
