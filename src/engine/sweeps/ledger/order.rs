//! The order in which a step's fresh tasks start.

use roaring::RoaringBitmap;

/// The fractional part of the golden ratio. Its multiples fill an interval evenly, however few are taken.
const GOLDEN: f64 = 0.618_033_988_749_895;

/// The indexes below `tasks`, in an order in which any stretch is a fair sample of the whole.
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

/// An order other than that of the indexes.
#[derive(Debug)]
pub struct Order {
    task_at: Vec<u32>,
    rank_of: Vec<u32>,
    fresh_ranks: RoaringBitmap,
}

impl Order {
    /// `tasks` has each index once.
    pub fn new(tasks: Vec<u32>, fresh: &RoaringBitmap) -> Self {
        let mut rank_of = vec![0; tasks.len()];
        for (rank, task) in (0..).zip(&tasks) {
            rank_of[*task as usize] = rank;
        }
        let fresh_ranks = (0..).zip(&tasks).filter(|(_, task)| fresh.contains(**task)).map(|(rank, _)| rank).collect();
        Self { task_at: tasks, rank_of, fresh_ranks }
    }

    pub fn set_fresh(&mut self, task: u32, is_fresh: bool) {
        let rank = self.rank_of[task as usize];
        if is_fresh {
            self.fresh_ranks.insert(rank);
        } else {
            self.fresh_ranks.remove(rank);
        }
    }

    pub fn fresh(&self) -> impl DoubleEndedIterator<Item = u32> {
        self.fresh_ranks.iter().map(|rank| self.task_at[rank as usize])
    }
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
