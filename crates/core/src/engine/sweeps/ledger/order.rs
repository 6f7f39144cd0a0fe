//! The order in which a step's fresh tasks start.

use roaring::RoaringBitmap;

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
