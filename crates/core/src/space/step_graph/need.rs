//! Which tasks of an earlier step each task takes as inputs. A task takes the earlier tasks that agree with it on the
//! parameters that both steps have.

use std::collections::HashMap;
use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::space::derived::Groups;
use crate::space::{Plan, Space};

const LEFT_OUT: u32 = u32::MAX;

/// A list of numbers. The two lists that most workflows have take no memory.
#[derive(Debug, Clone)]
enum Numbers {
    /// Each number is its own position.
    Positions,
    Zeros,
    Listed(Vec<u32>),
}

impl Numbers {
    fn new(list: Vec<u32>) -> Self {
        if (0..).zip(&list).all(|(position, number)| position == *number) {
            Self::Positions
        } else if list.iter().all(|number| *number == 0) {
            Self::Zeros
        } else {
            Self::Listed(list)
        }
    }

    fn at(&self, position: u32) -> u32 {
        match self {
            Self::Positions => position,
            Self::Zeros => 0,
            Self::Listed(list) => list[position as usize],
        }
    }
}

/// How the tasks of one step are divided into groups.
#[derive(Debug, Clone)]
struct Grouping {
    group_of_task: Numbers,
    /// The task indexes of every group, end to end.
    indexes: Numbers,
    /// The position in `indexes` at which each group starts, followed by the end of the last group.
    starts: Numbers,
}

impl Grouping {
    fn new(group_of: Vec<u32>, groups: u32) -> Self {
        let mut indexes: Vec<_> = (0..group_of.len() as u32).collect();
        indexes.sort_by_key(|index| group_of[*index as usize]);
        let start = |group| indexes.partition_point(|index| group_of[*index as usize] < group) as u32;
        let starts = Numbers::new((0..=groups).map(start).collect());
        Self { group_of_task: Numbers::new(group_of), indexes: Numbers::new(indexes), starts }
    }

    fn members(&self, group: u32) -> impl ExactSizeIterator<Item = u32> + Clone {
        (self.starts.at(group)..self.starts.at(group + 1)).map(|position| self.indexes.at(position))
    }
}

/// Whether `space` has the points of `earlier` in the same order, and no point twice. Each task is then a group with
/// the earlier task of its index, which spares the large table that [`Groups`] would need.
fn is_one_to_one(space: &Space, earlier: &Plan) -> bool {
    // Equal points would have equal keys.
    let is_unique = |index| earlier.tasks.index(earlier.tasks.key(index)) == Some(index);
    space.names == earlier.space.names
        && space.count() == earlier.space.count()
        && (0..space.count()).all(|index| space.point(index) == earlier.space.point(index) && is_unique(index))
}

/// The group of each task, the group of each earlier task, and the number of groups.
fn number_groups(space: &Space, earlier: &Plan, shared: &[String]) -> (Vec<u32>, Vec<u32>, u32) {
    if is_one_to_one(space, earlier) {
        return ((0..space.count()).collect(), (0..space.count()).collect(), space.count());
    }
    let mut groups = Groups::default();
    (groups.of(space, shared).collect(), groups.of(&earlier.space, shared).collect(), groups.count())
}

/// A step's dependency on one earlier step. Tasks that take the same inputs form a group together with those inputs.
#[derive(Debug, Clone)]
pub struct Need {
    pub earlier: Arc<Plan>,
    /// True if a task may have several inputs from the earlier step, each in a folder of its own.
    pub gathers: bool,
    /// True if the step runs without the inputs that failed or were skipped.
    pub tolerant: bool,
    groups: u32,
    /// The step's own tasks.
    takers: Grouping,
    /// The earlier step's tasks.
    inputs: Grouping,
}

impl Need {
    /// `lost` is given only for a step that tolerates failures. It holds the earlier tasks that failed or were skipped,
    /// which are left out of the inputs.
    pub fn new(space: &Space, earlier: Arc<Plan>, lost: Option<&RoaringBitmap>) -> Self {
        let shared: Vec<_> = space.names.iter().filter(|name| earlier.space.names.contains(name)).cloned().collect();
        let (group_of_task, mut group_of_earlier_task, groups) = number_groups(space, &earlier, &shared);
        if let Some(lost) = lost {
            for index in lost {
                group_of_earlier_task[index as usize] = LEFT_OUT;
            }
        }
        let takers = Grouping::new(group_of_task, groups);
        let inputs = Grouping::new(group_of_earlier_task, groups);
        let gathers = shared.len() < earlier.space.names.len();
        Self { earlier, gathers, tolerant: lost.is_some(), groups, takers, inputs }
    }

    pub fn groups(&self) -> u32 {
        self.groups
    }

    /// The group of the step's own task `index`.
    pub fn group(&self, index: u32) -> u32 {
        self.takers.group_of_task.at(index)
    }

    /// The group of the earlier step's task `index`, or `None` if that task is left out.
    pub fn group_of_input(&self, index: u32) -> Option<u32> {
        Some(self.inputs.group_of_task.at(index)).filter(|group| *group != LEFT_OUT)
    }

    /// The earlier step's tasks in `group`, in the order of their points.
    pub fn inputs(&self, group: u32) -> impl ExactSizeIterator<Item = u32> + Clone {
        self.inputs.members(group)
    }

    /// How many of the earlier step's tasks are in `group`.
    pub fn group_size(&self, group: u32) -> u32 {
        self.inputs(group).len() as u32
    }

    /// The step's own tasks in `group`.
    pub fn takers(&self, group: u32) -> impl ExactSizeIterator<Item = u32> {
        self.takers.members(group)
    }

    /// A hash of the keys of a group's inputs.
    fn digest(&self, group: u32) -> [u8; 32] {
        let mut keys: Vec<_> = self.inputs(group).map(|index| self.earlier.tasks.key(index)).collect();
        keys.sort_unstable();
        let mut hasher = blake3::Hasher::new();
        hasher.update(&[self.gathers.into()]);
        for key in &keys {
            hasher.update(key.as_bytes());
        }
        hasher.finalize().into()
    }

    /// A function from the index of one of the step's own tasks to a hash of the keys of its inputs. It keeps a hash
    /// only if several tasks share it and it covers several inputs, since any other is cheap to make when it is wanted.
    pub(in crate::space) fn digests(&self) -> impl Fn(u32) -> [u8; 32] {
        let is_kept = |group: &u32| self.takers(*group).len() > 1 && self.inputs(*group).len() > 1;
        let kept: HashMap<_, _> = (0..self.groups).filter(is_kept).map(|group| (group, self.digest(group))).collect();
        move |index| {
            let group = self.group(index);
            kept.get(&group).copied().unwrap_or_else(|| self.digest(group))
        }
    }

    /// The two paths at which a task finds its inputs: the folder of output files, and the CSV file of results.
    pub fn paths(&self) -> [String; 2] {
        [format!("{INPUTS}/{}", self.earlier.step), format!("{INPUTS}/{}.csv", self.earlier.step)]
    }
}

pub const INPUTS: &str = "inputs";
