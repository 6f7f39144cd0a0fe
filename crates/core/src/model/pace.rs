//! How much slower than usual a job's node has been, by what its runner has measured.

use crate::time::{Span, Time};

/// A node counts as slowed when it is so many times slower than its pool's best. Less may be an error of measurement.
const LEAST_FACTOR: f64 = 1.5;
/// A slowdown is expected to go on for so many times as long as it has lasted.
const PERSISTENCE: f64 = 4.0;
const MOST_READINGS: usize = 64;

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Slowdown {
    /// How many times as long work takes.
    pub factor: f64,
    pub lasted: Span,
}

impl Slowdown {
    pub const NONE: Self = Self { factor: 1.0, lasted: Span::ZERO };

    pub fn is_slowed(self) -> bool {
        self.factor > 1.0
    }

    /// For how much longer the slowdown is expected to last.
    pub fn goes_on_for(self) -> Span {
        PERSISTENCE * self.lasted
    }

    /// How long work will take that would need `usual` at the usual pace. So a hiccup changes little for a long task.
    pub fn stretch(self, usual: Span) -> Span {
        (usual * self.factor).min(usual + self.goes_on_for() * (1.0 - 1.0 / self.factor))
    }

    /// The one of two slowdowns that holds up `usual` work more.
    pub fn worse(self, other: Self, usual: Span) -> Self {
        if other.stretch(usual) > self.stretch(usual) { other } else { self }
    }
}

/// The rates that one job has reported, each with the time from which it held. The first also holds for the time before.
#[derive(Debug, Default)]
pub struct PaceLog(Vec<(Time, f64)>);

fn factor(usual_rate: f64, rate: f64) -> f64 {
    Some(usual_rate / rate).filter(|factor| *factor >= LEAST_FACTOR).unwrap_or(1.0)
}

impl PaceLog {
    pub fn note(&mut self, since: Time, rate: f64) {
        self.0.drain(..(self.0.len() + 1).saturating_sub(MOST_READINGS));
        self.0.push((self.0.last().map_or(since, |(last, _)| since.max(*last)), rate));
    }

    /// `None` if the job has reported nothing.
    pub fn slowdown(&self, usual_rate: f64, now: Time) -> Option<Slowdown> {
        let (_, latest) = self.0.last()?;
        let slowed_since = self.0.iter().rev().take_while(|(_, rate)| factor(usual_rate, *rate) > 1.0).last();
        let slowdown = |(since, _): &(Time, f64)| Slowdown { factor: usual_rate / latest, lasted: now - *since };
        Some(slowed_since.map_or(Slowdown::NONE, slowdown))
    }

    /// How long the work that was done between two times would have taken at the usual pace.
    pub fn work_between(&self, usual_rate: f64, from: Time, mut to: Time) -> Span {
        let mut work = Span::ZERO;
        for (index, (since, rate)) in self.0.iter().enumerate().rev() {
            let start = if index == 0 { from } else { since.max(from).min(to) };
            work += (to - start) / factor(usual_rate, *rate);
            to = start;
        }
        (work + (to - from)).max(Span::ZERO)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn log(readings: &[(f64, f64)]) -> PaceLog {
        let mut log = PaceLog::default();
        readings.iter().for_each(|(since, rate)| log.note(Time::from_secs(*since), *rate));
        log
    }

    #[test]
    fn slowed_time_counts_for_less_and_a_small_difference_for_nothing() {
        let work =
            |readings| log(readings).work_between(100.0, Time::from_secs(10.0), Time::from_secs(110.0)).as_secs();
        assert_eq!(work(&[]), 100.0);
        assert_eq!(work(&[(12.0, 80.0)]), 100.0);
        assert_eq!(work(&[(12.0, 50.0)]), 50.0);
        assert_eq!(work(&[(0.0, 100.0), (30.0, 10.0), (90.0, 100.0), (200.0, 10.0)]), 46.0);
    }

    #[test]
    fn a_hiccup_barely_delays_a_long_task_and_a_lasting_slowdown_counts_in_full() {
        let slowed = log(&[(0.0, 100.0), (1000.0, 20.0), (1005.0, 10.0)]);
        let hour =
            |now| slowed.slowdown(100.0, Time::from_secs(now)).unwrap().stretch(Span::from_secs(3600.0)).as_secs();
        assert_eq!([hour(1010.0), hour(100_000.0)], [3636.0, 36_000.0]);
    }
}
