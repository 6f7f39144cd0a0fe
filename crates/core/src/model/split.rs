//! Splits tasks over jobs so that the last one ends soonest.

use crate::time::Span;

/// The finish time is found to within this share of itself.
const PRECISION: f64 = 1e-4;
/// The search stops at a finish time as short as this.
const SHORTEST: Span = Span::from_secs(1e-6);

/// A job, running or possible: after `ready` it runs `slots` tasks at a time, each for `run_time`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Lane {
    pub ready: Span,
    pub slots: u32,
    pub run_time: Span,
    /// The most tasks that the lane can take.
    pub most: u64,
}

impl Lane {
    pub fn new(ready: Span, slots: u32, run_time: Span) -> Self {
        Self { ready, slots, run_time, most: u64::MAX }
    }

    /// How many tasks the lane would have ended by `time`.
    pub fn done_by(&self, time: Span) -> u64 {
        (((time - self.ready) / self.run_time) as u64).saturating_mul(self.slots.into()).min(self.most)
    }

    /// How many tasks the lane would have started by `time`.
    pub fn started_by(&self, time: Span) -> u64 {
        self.done_by(time + self.run_time)
    }

    /// When the lane would end its last task, if it were given `tasks` tasks.
    pub fn end(&self, tasks: u64) -> Span {
        self.ready + tasks.div_ceil(self.slots.into()) as f64 * self.run_time
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Split {
    /// When the last task ends.
    pub finish: Span,
    /// How many tasks each lane gets.
    pub shares: Vec<u64>,
}

/// A time by which all the tasks that the lanes can take would certainly be done.
fn upper_bound(lanes: &[Lane], tasks: u64) -> Span {
    let usable = || lanes.iter().filter(|lane| lane.ready.is_finite());
    let end_alone = |lane: &Lane| lane.end(tasks.min(lane.most)) + lane.run_time;
    let by_one_lane = usable().filter(|lane| lane.most >= tasks).map(end_alone).min_by(Span::total_cmp);
    by_one_lane.unwrap_or_else(|| usable().map(end_alone).fold(Span::ZERO, Span::max))
}

/// Finds by bisection the earliest time by which the lanes together would have done the tasks. Among lanes that would
/// end together, the earlier in the list gets the work. Tasks that no lane can take are left out.
pub fn split(lanes: &[Lane], tasks: u64) -> Split {
    let mut too_early = Span::ZERO;
    let mut finish = upper_bound(lanes, tasks);
    let mut useful = if tasks > 0 { lanes.to_vec() } else { Vec::new() };
    while finish - too_early > finish * PRECISION && finish > SHORTEST {
        let middle = if too_early > Span::ZERO { (too_early + finish) / 2.0 } else { finish / 4.0 };
        let done = useful.iter().map(|lane| lane.done_by(middle)).fold(0, u64::saturating_add);
        if done >= tasks {
            finish = middle;
            useful.retain(|lane| lane.ready + lane.run_time <= finish);
        } else {
            too_early = middle;
        }
    }
    let mut shares: Vec<_> = lanes.iter().map(|lane| lane.done_by(too_early)).collect();
    let mut left = tasks.saturating_sub(shares.iter().sum());
    for (share, lane) in shares.iter_mut().zip(lanes) {
        let more = left.min(lane.done_by(finish) - *share);
        *share += more;
        left -= more;
    }
    Split { finish, shares }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn lane(ready: f64, slots: u32, run_time: f64) -> Lane {
        Lane::new(Span::from_secs(ready), slots, Span::from_secs(run_time))
    }

    #[test]
    fn a_slow_starter_gets_work_only_when_there_is_enough() {
        let lanes = [lane(0.0, 2, 1.0), lane(10.0, 8, 1.0)];
        assert_eq!(split(&lanes, 20).shares, [20, 0]);
        assert_eq!(split(&lanes, 120).shares, [40, 80]);
    }

    proptest! {
        #![proptest_config(crate::model::seeded())]

        #[test]
        fn no_move_of_a_task_ends_the_work_sooner(
            lanes in prop::collection::vec((0.0..100.0, 1..9_u32, 0.01..50.0), 1..8),
            tasks in 1..5000_u64,
        ) {
            let lanes: Vec<_> = lanes.into_iter().map(|(ready, slots, run_time)| lane(ready, slots, run_time)).collect();
            let Split { finish, shares } = split(&lanes, tasks);
            prop_assert_eq!(shares.iter().sum::<u64>(), tasks);
            for (lane, share) in lanes.iter().zip(shares) {
                prop_assert!(share == 0 || lane.end(share) <= finish * 1.001);
                prop_assert!(lane.end(share + 1) >= finish * 0.999);
            }
        }
    }
}
