//! When work is placed again. Placing is the costly part of the cycle, and the others run after every event.

use super::state::{State, StepRef};
use crate::time::{Span, Time};

/// While anything is unfinished, the engine looks at the clock this often, or as often as it polls if that is rarer.
pub const TICK: Span = Span::from_secs(1.0);
/// Placing costs about a microsecond for each CPU in our running jobs, and pauses this long for each afterwards.
const PAUSE_PER_CPU: Span = Span::from_secs(50e-6);
/// A shorter pause saves too little to be worth the delay.
const SHORTEST_PAUSE: Span = Span::from_secs(0.1);

#[derive(Debug, Default)]
pub struct Pacing {
    last_placed: Option<Time>,
    /// Whether anything that placement depends on has changed since it last ran.
    changed: bool,
    /// For how long after placing the engine does not place again, whatever changes.
    pause: Span,
}

impl Pacing {
    /// Has work placed again as soon as the pause is over.
    pub fn note_change(&mut self) {
        self.changed = true;
    }

    pub fn pause(&self) -> Span {
        self.pause
    }

    /// The end of the pause, unless it is over.
    pub fn paused_until(&self, now: Time) -> Option<Time> {
        self.last_placed.map(|placed| placed + self.pause).filter(|until| now < *until)
    }

    pub fn is_due(&self, interval: Span, now: Time) -> bool {
        self.changed || self.last_placed.is_none_or(|placed| now - placed >= interval)
    }

    pub fn placed(&mut self, running_cpus: u32, now: Time) {
        let pause = f64::from(running_cpus) * PAUSE_PER_CPU;
        self.pause = if pause < SHORTEST_PAUSE { Span::ZERO } else { pause };
        self.last_placed = Some(now);
        self.changed = false;
    }
}

/// How often work is placed while nothing changes: as often as the quickest pool is polled, or each tick while a step is
/// only starting.
pub fn interval(state: &State) -> Span {
    let is_starting =
        |step: StepRef<'_>| step.wants_work() && step.shards.len() <= 1 && !step.ledger().has_any_success();
    if state.steps().any(is_starting) {
        return TICK;
    }
    let quickest = state.pools.iter().filter_map(|pool| pool.queue().poll_period()).min_by(Span::total_cmp);
    quickest.map_or(TICK, |period| period.max(TICK))
}

/// How soon the next cycle is needed even if no event comes. `None` if everything has settled.
pub fn next_cycle(state: &State, interval: Span) -> Option<Span> {
    if state.shards.has_outcomes_to_store() || state.sites.iter().any(|(_, site)| site.fault().is_some()) {
        Some(TICK)
    } else if state.steps().any(|step| !step.shards.is_empty() || step.wants_work()) {
        Some(interval)
    } else {
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::testing::at;

    #[test]
    fn a_change_is_placed_at_once_unless_the_last_placement_was_large() {
        let mut pacing = Pacing::default();
        pacing.placed(100, at(0.0));
        assert!(!pacing.is_due(TICK, at(0.5)) && pacing.is_due(TICK, at(1.0)));
        pacing.note_change();
        assert!(pacing.is_due(TICK, at(0.0)) && pacing.paused_until(at(0.0)).is_none());
        pacing.placed(100_000, at(10.0));
        pacing.note_change();
        assert_eq!(pacing.paused_until(at(11.0)), Some(at(15.0)));
    }
}
