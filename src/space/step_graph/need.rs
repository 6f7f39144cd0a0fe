//! Which tasks of an earlier step each task takes as inputs. A task takes the earlier tasks that agree with it on the
//! parameters that both steps have.

use std::sync::Arc;

use roaring::RoaringBitmap;

use crate::space::derived::Groups;
use crate::space::{Plan, Space};

const LEFT_OUT: u32 = u32::MAX;

/// The task indexes of every group, stored end to end in one list.
#[derive(Debug)]
struct GroupMembers {
    starts: Vec<u32>,
    indexes: Vec<u32>,
}

impl GroupMembers {
    fn new(group_of: &[u32], groups: u32) -> Self {
        let mut indexes: Vec<_> = (0..group_of.len() as u32).collect();
        indexes.sort_by_key(|index| group_of[*index as usize]);
        let start = |group| indexes.partition_point(|index| group_of[*index as usize] < group) as u32;
        Self { starts: (0..=groups).map(start).collect(), indexes }
    }

    fn of(&self, group: u32) -> &[u32] {
        &self.indexes[self.starts[group as usize] as usize..self.starts[group as usize + 1] as usize]
    }
}

/// A step's dependency on one earlier step. Tasks that take the same inputs form a group together with those inputs.
#[derive(Debug)]
pub struct Need {
    pub earlier: Arc<Plan>,
    /// True if a task may have several inputs from the earlier step, each in a folder of its own.
    pub gathers: bool,
    /// True if the step runs without the inputs that failed or were skipped.
    pub tolerant: bool,
    group_of_task: Vec<u32>,
    group_of_earlier_task: Vec<u32>,
    /// The step's own tasks in each group.
    takers: GroupMembers,
    /// The earlier step's tasks in each group.
    inputs: GroupMembers,
    /// For each group, a hash of the keys of its inputs.
    digests: Vec<[u8; 32]>,
}

impl Need {
    /// `lost` is given only for a step that tolerates failures. It holds the earlier tasks that failed or were skipped,
    /// which are left out of the inputs.
    pub fn new(space: &Space, earlier: Arc<Plan>, lost: Option<&RoaringBitmap>) -> Self {
        let shared: Vec<_> = space.names.iter().filter(|name| earlier.space.names.contains(name)).cloned().collect();
        let mut groups = Groups::default();
        let group_of_task: Vec<_> = groups.of(space, &shared).collect();
        let mut group_of_earlier_task: Vec<_> = groups.of(&earlier.space, &shared).collect();
        if let Some(lost) = lost {
            for index in lost {
                group_of_earlier_task[index as usize] = LEFT_OUT;
            }
        }
        let takers = GroupMembers::new(&group_of_task, groups.count());
        let inputs = GroupMembers::new(&group_of_earlier_task, groups.count());
        let gathers = shared.len() < earlier.space.names.len();
        let digest = |group| {
            let mut keys: Vec<_> = inputs.of(group).iter().map(|index| earlier.tasks.key(*index)).collect();
            keys.sort_unstable();
            let mut hasher = blake3::Hasher::new();
            hasher.update(&[gathers.into()]);
            for key in &keys {
                hasher.update(key.as_bytes());
            }
            hasher.finalize().into()
        };
        let digests = (0..groups.count()).map(digest).collect();
        Self {
            earlier,
            gathers,
            tolerant: lost.is_some(),
            group_of_task,
            group_of_earlier_task,
            takers,
            inputs,
            digests,
        }
    }

    pub fn groups(&self) -> u32 {
        self.digests.len() as u32
    }

    /// The group of the step's own task `index`.
    pub fn group(&self, index: u32) -> u32 {
        self.group_of_task[index as usize]
    }

    /// The group of the earlier step's task `index`, or `None` if that task is left out.
    pub fn group_of_input(&self, index: u32) -> Option<u32> {
        Some(self.group_of_earlier_task[index as usize]).filter(|group| *group != LEFT_OUT)
    }

    /// The earlier step's tasks in `group`, in the order of their points.
    pub fn inputs(&self, group: u32) -> &[u32] {
        self.inputs.of(group)
    }

    /// The step's own tasks in `group`.
    pub fn takers(&self, group: u32) -> &[u32] {
        self.takers.of(group)
    }

    pub(in crate::space) fn digest(&self, index: u32) -> &[u8] {
        &self.digests[self.group(index) as usize]
    }

    /// The two paths at which a task finds its inputs: the folder of output files, and the CSV file of results.
    pub fn paths(&self) -> [String; 2] {
        [format!("{INPUTS}/{}", self.earlier.step), format!("{INPUTS}/{}.csv", self.earlier.step)]
    }
}

pub const INPUTS: &str = "inputs";
