//! Splits whole jobs over pools by their overhead alone, as the paper does.

use std::cmp::Ordering;

use super::Line;
use crate::api::Objective;

/// One pool's overhead and capacity, as the split sees them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Offer {
    pub line: Line,
    /// Our jobs that the pool already has.
    pub in_flight: u32,
    /// How many more jobs the pool may be given.
    pub room: u64,
}

/// The cost of a pool's nth job. For the mean, it is what the job adds to the sum of overheads, n·(A·n + B).
/// Otherwise it is the job's own overhead. Neither cost falls with n, so taking the cheapest jobs gives the
/// optimum.
fn nth_cost(objective: Objective, line: Line, n: f64) -> f64 {
    let weight = if objective == Objective::MeanOverhead { 2.0 * n - 1.0 } else { n };
    line.base + line.per_job * weight
}

/// How many of the offer's jobs cost at most `cost`.
fn jobs_within(objective: Objective, offer: &Offer, cost: f64) -> u64 {
    let mut low = 0;
    let mut high = offer.room;
    while low < high {
        let middle = low + (high - low).div_ceil(2);
        let cheap = nth_cost(objective, offer.line, f64::from(offer.in_flight) + middle as f64) <= cost;
        if cheap { low = middle } else { high = middle - 1 }
    }
    low
}

/// The best split of as many of the jobs as there is room for. When only overhead counts, finishing soonest means
/// minimizing the largest overhead. Minimizing the mean overhead gives the paper's equation 1.
pub fn share(objective: Objective, offers: &[Offer], jobs: u64) -> Vec<u64> {
    let offers: Vec<_> = offers.iter().map(|offer| Offer { room: offer.room.min(jobs), ..*offer }).collect();
    let within = |cost| offers.iter().map(move |offer| jobs_within(objective, offer, cost));
    let dearest =
        offers.iter().map(|offer| nth_cost(objective, offer.line, f64::from(offer.in_flight) + offer.room as f64));
    // Bisection finds the cost of the last job that is needed.
    let mut cheap = -1.0;
    let mut dear = dearest.fold(0.0, f64::max);
    for _ in 0..100 {
        let middle = f64::midpoint(cheap, dear);
        if within(middle).sum::<u64>() >= jobs { dear = middle } else { cheap = middle }
    }
    let mut shares: Vec<_> = within(cheap).collect();
    // Pools that cost the same share the rest evenly.
    let mut tied: Vec<_> = within(dear).zip(&shares).map(|(most, share)| most - share).zip(0..).collect();
    tied.sort_unstable();
    let mut left = jobs.saturating_sub(shares.iter().sum());
    for (served, &(room, pool)) in tied.iter().enumerate() {
        let unserved = (tied.len() - served) as u64;
        let more = left.div_ceil(unserved).min(room);
        shares[pool] += more;
        left -= more;
    }
    shares
}

/// The split of all the jobs. Past the pools' room, they go in waves that fill every pool.
pub fn share_in_waves(objective: Objective, offers: &[Offer], jobs: u64) -> Vec<u64> {
    let room = offers.iter().fold(0, |room: u64, offer| room.saturating_add(offer.room));
    let waves = jobs.checked_div(room).unwrap_or(0);
    let last = share(objective, offers, jobs - waves * room);
    offers.iter().zip(last).map(|(offer, share)| share + waves * offer.room).collect()
}

/// The paper's three phases for two pools, of which the larger is the one with the smaller A.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Phases {
    /// The number of jobs up to which the larger pool gets none.
    pub n0: Option<f64>,
    /// The number of jobs at which each pool gets half, or `None` if that never happens.
    pub n_half: Option<f64>,
    /// The limit of the larger pool's share as the number of jobs grows.
    pub delta_infinity: f64,
}

impl Phases {
    pub fn new(larger: Line, smaller: Line) -> Self {
        let head_start = (larger.base - smaller.base).max(0.0);
        let jobs_to_catch_up = |per_job: f64| {
            let jobs = if head_start == 0.0 { 0.0 } else { head_start / per_job };
            jobs.is_finite().then_some(jobs)
        };
        let mut delta_infinity = smaller.per_job / (larger.per_job + smaller.per_job);
        if delta_infinity.is_nan() {
            // Both pools have an A of 0, so the pool with the smaller B takes everything.
            delta_infinity = match larger.base.total_cmp(&smaller.base) {
                Ordering::Less => 1.0,
                Ordering::Equal => 0.5,
                Ordering::Greater => 0.0,
            };
        }
        Self {
            n0: jobs_to_catch_up(2.0 * smaller.per_job),
            n_half: jobs_to_catch_up(smaller.per_job - larger.per_job),
            delta_infinity,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::model::seeded;

    const TABLE_1: [Line; 3] =
        [Line { per_job: 3.44, base: 0.48 }, Line { per_job: 0.74, base: 8.25 }, Line { per_job: 0.24, base: 351.4 }];

    fn unlimited(lines: &[Line]) -> Vec<Offer> {
        lines.iter().map(|&line| Offer { line, in_flight: 0, room: u64::MAX }).collect()
    }

    #[test]
    fn two_pools_are_split_by_equation_1() {
        let [_, sophia, egee] = TABLE_1;
        for jobs in [100, 232, 686, 5000, 10_000_000] {
            let larger = (sophia.base - egee.base + 2.0 * sophia.per_job * jobs as f64)
                / (2.0 * (sophia.per_job + egee.per_job));
            assert_eq!(
                share(Objective::MeanOverhead, &unlimited(&[egee, sophia]), jobs)[0],
                larger.max(0.0).round() as u64
            );
        }
    }

    #[test]
    fn the_mean_and_the_largest_overhead_ask_for_different_splits() {
        let largest = |objective: Objective| {
            let shares = TABLE_1.iter().zip(share(objective, &unlimited(&TABLE_1), 396)).filter(|(_, jobs)| *jobs > 0);
            shares.map(|(line, jobs)| line.at(jobs as u32)).fold(0.0, f64::max).round()
        };
        assert_eq!([Objective::MeanOverhead, Objective::FinishSoonest].map(largest), [371.0, 248.0]);
    }

    #[test]
    fn equal_pools_get_equal_shares_and_full_ones_get_waves() {
        assert_eq!(share(Objective::MeanOverhead, &unlimited(&[Line::default(); 3]), 30), [10, 10, 10]);
        let limited = [(TABLE_1[0], 10), (TABLE_1[2], 30)].map(|(line, room)| Offer { line, in_flight: 0, room });
        assert_eq!(share_in_waves(Objective::MeanOverhead, &limited, 85), [25, 60]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_other_split_in_whole_jobs_does_better(
            offers in prop::collection::vec((0..40_u32, 0..60_u32, 0..4_u32, 0..25_u64), 3),
            jobs in 0..60_u64,
        ) {
            let line = |a, b| Line { per_job: f64::from(a) / 10.0, base: f64::from(b) };
            let offers: Vec<_> = offers.into_iter().map(|(a, b, in_flight, room)| Offer { line: line(a, b), in_flight, room }).collect();
            let jobs = jobs.min(offers.iter().map(|offer| offer.room).sum());
            let pairs = (0..=jobs).flat_map(|a| (0..=jobs - a).map(move |b| [a, b, jobs - a - b]));
            let all: Vec<_> = pairs.filter(|split| split.iter().zip(&offers).all(|(share, offer)| *share <= offer.room)).collect();
            for objective in [Objective::MeanOverhead, Objective::FinishSoonest] {
                let cost = |split: &[u64]| {
                    let loads = split.iter().zip(&offers).map(|(share, offer)| (*share, offer.in_flight + *share as u32, offer.line));
                    match objective {
                        Objective::MeanOverhead => loads.map(|(_, n, line)| f64::from(n) * line.at(n)).sum(),
                        Objective::FinishSoonest => loads.filter(|load| load.0 > 0).map(|(_, n, line)| line.at(n)).fold(0.0, f64::max),
                    }
                };
                let ours = share(objective, &offers, jobs);
                prop_assert!(all.iter().any(|split| split[..] == ours[..]), "{ours:?} is no split");
                prop_assert!(all.iter().all(|split| cost(split) >= cost(&ours) - 1e-9), "{ours:?} is not the best");
            }
        }
    }
}
