//! An order of tasks in which any stretch is a fair sample of the whole.

use std::ops::RangeInclusive;

/// The numbers of tasks for which a step has an order of its own. From fewer, nothing can be learnt in time. With more, the
/// order costs memory and gains little.
pub const ORDERED_TASKS: RangeInclusive<u64> = 32..=100_000;
/// The fractional part of the golden ratio. Its multiples fill an interval evenly, however few are taken.
const GOLDEN: f64 = 0.618_033_988_749_895;

/// The indexes below `tasks`, in that order.
pub fn spread(tasks: u32) -> Vec<u32> {
    // Task k starts at the turn that the k-th multiple has among all. Scrambling blocks of the indexes first keeps the
    // multiples from falling in step with a parameter that repeats every few points.
    let mut random = fastrand::Rng::with_seed(tasks.into());
    let mut order: Vec<_> = (0..tasks).collect();
    for block in order.chunks_mut(tasks.isqrt().max(1) as usize) {
        random.shuffle(block);
    }
    let mut turns: Vec<_> = (0..).zip(order).map(|(place, task)| ((f64::from(place) * GOLDEN).fract(), task)).collect();
    turns.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    turns.into_iter().map(|(_, task)| task).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn the_first_tenth_has_every_value_of_a_slow_and_of_a_quick_parameter() {
        let order = spread(1000);
        assert_eq!(order.iter().collect::<BTreeSet<_>>().len(), 1000);
        let values = |of: fn(&u32) -> u32| order[..100].iter().map(of).collect::<BTreeSet<_>>().len();
        assert_eq!([values(|task| task / 50), values(|task| task % 8), values(|task| task % 13)], [20, 8, 13]);
    }
}
