//! The state of each task by its index, with running counts. It takes four bytes a task.

use indexmap::IndexMap;
use roaring::RoaringBitmap;

use super::order::Order;
use crate::names::PoolName;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TaskState {
    /// The task can be placed.
    Pending,
    /// A job has the task, and has not started it.
    Queued,
    Running,
    /// The task has failed for good.
    Failed,
    Succeeded,
    /// The task had succeeded before the latest edit that changed the step's tasks.
    Reused,
    /// The task waits for its inputs.
    Blocked,
    /// An input of the task has failed, or been skipped.
    Skipped,
}

const STATES: usize = 8;

impl TaskState {
    pub(super) fn has_succeeded(self) -> bool {
        matches!(self, Self::Succeeded | Self::Reused)
    }

    pub(super) fn has_ended(self) -> bool {
        self.has_succeeded() || matches!(self, Self::Failed | Self::Skipped)
    }

    /// Whether a task in this state has been in a job, and so is counted on a pool.
    fn has_pool(self) -> bool {
        !matches!(self, Self::Pending | Self::Blocked | Self::Skipped)
    }
}

#[derive(Debug, Clone, Copy)]
struct Entry {
    state: TaskState,
    /// An index into `TaskStates::by_pool`, if the state has a pool.
    pool: u16,
}

#[derive(Debug, Default)]
pub struct TaskStates {
    entries: Vec<Entry>,
    /// How many tasks are in each state.
    counts: [u64; STATES],
    by_pool: IndexMap<PoolName, [u64; STATES]>,
    /// The pending tasks with no history.
    fresh: RoaringBitmap,
    /// The order of the fresh tasks, unless it is that of their indexes.
    order: Option<Order>,
    /// The pending tasks with a failed attempt or a checkpoint.
    to_retry: RoaringBitmap,
    /// The tasks that have ended since `take_ended` was last called. `None` if no later step wants to know.
    ended: Option<RoaringBitmap>,
    has_reversed_an_end: bool,
}

impl TaskStates {
    /// All tasks start as pending and fresh.
    pub fn new(tasks: u32, track_ends: bool) -> Self {
        let mut states = Self {
            entries: vec![Entry { state: TaskState::Pending, pool: 0 }; tasks as usize],
            ended: track_ends.then(RoaringBitmap::new),
            ..Self::default()
        };
        states.counts[TaskState::Pending as usize] = tasks.into();
        states.fresh.insert_range(0..tasks);
        states
    }

    pub fn get(&self, index: u32) -> TaskState {
        self.entries[index as usize].state
    }

    pub fn count(&self, state: TaskState) -> u64 {
        self.counts[state as usize]
    }

    pub fn count_on(&self, pool: &PoolName, state: TaskState) -> u64 {
        self.by_pool.get(pool).map_or(0, |counts| counts[state as usize])
    }

    pub fn pools(&self) -> impl Iterator<Item = &PoolName> {
        self.by_pool.keys()
    }

    pub fn fresh(&self) -> &RoaringBitmap {
        &self.fresh
    }

    pub fn order(&self) -> Option<&Order> {
        self.order.as_ref()
    }

    pub fn set_order(&mut self, tasks: Vec<u32>) {
        self.order = Some(Order::new(tasks, &self.fresh));
    }

    /// Each task that has succeeded, with its pool.
    pub fn successes(&self) -> impl Iterator<Item = (u32, &PoolName)> {
        let succeeded = (0..).zip(&self.entries).filter(|(_, entry)| entry.state.has_succeeded());
        succeeded.filter_map(|(index, entry)| Some((index, self.by_pool.get_index(entry.pool.into())?.0)))
    }

    pub fn to_retry(&self) -> &RoaringBitmap {
        &self.to_retry
    }

    pub fn tracks_ends(&self) -> bool {
        self.ended.is_some()
    }

    pub fn has_reversed_an_end(&self) -> bool {
        self.has_reversed_an_end
    }

    pub fn take_ended(&mut self, all: bool) -> RoaringBitmap {
        self.has_reversed_an_end = false;
        let Some(ended) = self.ended.as_mut().map(std::mem::take) else { return RoaringBitmap::new() };
        if all { (0..self.entries.len() as u32).filter(|index| self.get(*index).has_ended()).collect() } else { ended }
    }

    pub fn set_pending(&mut self, index: u32, has_history: bool) {
        self.replace(index, Entry { state: TaskState::Pending, pool: 0 });
        if has_history {
            self.to_retry.insert(index);
        } else {
            self.fresh.insert(index);
            if let Some(order) = &mut self.order {
                order.set_fresh(index, true);
            }
        }
    }

    pub fn set_blocked(&mut self, index: u32) {
        self.replace(index, Entry { state: TaskState::Blocked, pool: 0 });
    }

    pub fn set_skipped(&mut self, index: u32) {
        self.replace(index, Entry { state: TaskState::Skipped, pool: 0 });
    }

    pub fn set_on_pool(&mut self, index: u32, state: TaskState, pool: &PoolName) {
        let counts = self.by_pool.entry(pool.clone());
        let pool = counts.index() as u16;
        counts.or_default()[state as usize] += 1;
        self.replace(index, Entry { state, pool });
    }

    fn replace(&mut self, index: u32, new: Entry) {
        let old = std::mem::replace(&mut self.entries[index as usize], new);
        self.counts[old.state as usize] -= 1;
        self.counts[new.state as usize] += 1;
        if old.state.has_pool() {
            self.by_pool[usize::from(old.pool)][old.state as usize] -= 1;
        } else if old.state == TaskState::Pending {
            self.fresh.remove(index);
            self.to_retry.remove(index);
            if let Some(order) = &mut self.order {
                order.set_fresh(index, false);
            }
        }
        if let Some(ended) = &mut self.ended
            && new.state != old.state
        {
            self.has_reversed_an_end |= old.state.has_ended();
            if new.state.has_ended() {
                ended.insert(index);
            }
        }
    }
}
