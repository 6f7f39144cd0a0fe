//! Whether a stored success still counts: its pool's setup is the same, so are its inputs, and its outputs are whole.
//!
//! Nothing is ever struck from the store. A success is judged each time it is read, so one whose causes come back counts
//! again, and a revert costs nothing. The engine and the results table both judge by this module.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use roaring::RoaringBitmap;
use serde::{Deserialize, Serialize};

use super::{ArchiveRef, Outcome, PoolName};
use crate::api::BackendPoolSpec;
use crate::space::Plan;

/// What a pool adds to a task, and so can change its result: a hash of each of its `setup`, its `env` and its default
/// image, or 0 for one that is unset. Outcomes store it, so the way in which it is made can never change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup([u32; 3]);

const SETUP_PARTS: [&str; 3] = ["setup", "env", "default image"];

fn short_hash(text: &str) -> u32 {
    let hash = blake3::hash(text.as_bytes());
    if text.is_empty() { 0 } else { u32::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at])) }
}

impl Setup {
    pub fn of(pool: &BackendPoolSpec) -> Self {
        let variables = pool.env.iter().flatten().map(|it| (&it.name, it.value.as_deref().unwrap_or_default()));
        let env: String =
            BTreeMap::from_iter(variables).iter().map(|(name, value)| format!("{name}={value}\0")).collect();
        let image = pool.kubernetes.as_ref().and_then(|pods| pods.image.as_deref());
        Self([pool.setup.as_deref().unwrap_or_default().trim(), &env, image.unwrap_or_default()].map(short_hash))
    }

    /// As a step's tasks meet it. The default image is nothing to those that name their own.
    pub fn for_step(self, plan: &Plan) -> Self {
        let [script, env, image] = self.0;
        Self([script, env, if plan.policy.image.is_some() { 0 } else { image }])
    }

    /// Stands for the image of a step's tasks, if they have one. It changes with all that changes every key of the step.
    pub fn image_of(self, plan: &Plan) -> Option<u32> {
        let [.., default] = self.for_step(plan).0;
        (plan.policy.image.is_some() || default != 0).then(|| short_hash(&format!("{:x?} {default}", plan.recipe_key)))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| write!(f, "{part:08x}"))
    }
}

pub type PoolSetups = BTreeMap<PoolName, Setup>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct KnownSetup {
    /// It stands in for that of a success which has none on record.
    first: Setup,
    current: Setup,
}

/// The setups by which a Sweep's successes are judged. A pool that is deleted keeps its last, or the successes of its
/// earlier setups would count again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setups(BTreeMap<PoolName, KnownSetup>);

impl Setups {
    /// Adds the pools that are new, and changes none.
    pub fn meet(&mut self, pools: &PoolSetups) {
        for (name, setup) in pools {
            self.0.entry(name.clone()).or_insert(KnownSetup { first: *setup, current: *setup });
        }
    }

    /// Takes the setup that each pool has now.
    pub fn follow(&mut self, pools: &PoolSetups) {
        for (name, setup) in pools {
            self.0.entry(name.clone()).or_insert(KnownSetup { first: *setup, current: *setup }).current = *setup;
        }
    }

    pub fn is_behind(&self, pools: &PoolSetups) -> bool {
        pools.iter().any(|(name, setup)| self.0.get(name).is_some_and(|known| known.current != *setup))
    }
}

/// Why a success does not count. Of several reasons for one task, the first is given.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Void {
    Damaged,
    /// A task whose outputs it took has no success now, or another.
    Inputs,
    /// With the part that has changed.
    Setup(PoolName, &'static str),
}

/// What the store says of the causes of one step's successes, apart from the outcomes of earlier steps.
#[derive(Debug, Default)]
pub struct Causes {
    pub setups: Setups,
    /// A success counts whatever its setup. The setups then only choose among several of one task.
    pub any_setup: bool,
    /// The artifacts that have been found missing or damaged.
    pub damaged: BTreeSet<ArchiveRef>,
}

impl Causes {
    /// What has changed since a task of the step ran on a pool with this setup.
    pub fn difference(&self, plan: &Plan, pool: &PoolName, setup: Option<Setup>) -> Option<&'static str> {
        let known = self.setups.0.get(pool)?;
        let (then, now) = (setup.unwrap_or(known.first).for_step(plan), known.current.for_step(plan));
        (0..SETUP_PARTS.len()).find(|part| then.0[*part] != now.0[*part]).map(|part| SETUP_PARTS[part])
    }

    /// The same, if that keeps a success from counting.
    pub fn changed_setup(&self, plan: &Plan, pool: &PoolName, setup: Option<Setup>) -> Option<&'static str> {
        self.difference(plan, pool, setup).filter(|_| !self.any_setup)
    }

    /// Of two successes of a task that both count. The one from a setup that was reverted must not come back.
    pub fn prefers(&self, plan: &Plan, new: &Outcome, known: &Outcome) -> bool {
        let [is_current, was_current] = [new, known].map(|it| self.difference(plan, &it.pool, it.setup).is_none());
        if is_current == was_current { new.beats(known) } else { is_current }
    }

    /// `inputs` are those that the task would be given now.
    pub fn judge(&self, plan: &Plan, success: &Outcome, inputs: Inputs) -> Option<Void> {
        if let Some(part) = self.changed_setup(plan, &success.pool, success.setup) {
            Some(Void::Setup(success.pool.clone(), part))
        } else if !inputs.are_those_of(success) {
            Some(Void::Inputs)
        } else if !self.damaged.is_empty() && success.artifacts().any(|(archive, _)| self.damaged.contains(&archive)) {
            Some(Void::Damaged)
        } else {
            None
        }
    }
}

/// The successes of earlier steps that one task takes, or one group of tasks from one step.
#[derive(Debug, Clone, Copy, Default)]
pub struct Inputs {
    missing: u32,
    /// The sum of a hash of each, which can be made in any order.
    digest: u64,
    /// Some of them are from a release that records causes.
    recent: bool,
}

impl Inputs {
    /// What an attempt records of them.
    pub fn digest(self) -> Option<u64> {
        (self.digest != 0).then_some(self.digest)
    }

    pub fn are_all_there(self) -> bool {
        self.missing == 0
    }

    /// A success with no record of its inputs stands for as long as none of them has been made again.
    fn are_those_of(self, success: &Outcome) -> bool {
        self.are_all_there() && success.inputs.map_or(!self.recent, |digest| digest == self.digest)
    }
}

/// The inputs of all tasks of a step, for each earlier step by group.
#[derive(Debug, Default)]
pub struct Lineage(Vec<Vec<Inputs>>);

impl Lineage {
    /// With every input missing.
    pub fn new(plan: &Plan) -> Self {
        let groups = |need: &crate::space::Need| {
            (0..need.groups())
                .map(|group| Inputs { missing: need.inputs(group).len() as u32, ..Inputs::default() })
                .collect()
        };
        Self(plan.needs.iter().map(groups).collect())
    }

    /// Takes in, once, the success of the task with this index in the step that is needed in this place.
    pub fn add(&mut self, plan: &Plan, place: usize, index: u32, success: &Outcome) {
        let Some(group) = plan.needs[place].group_of_input(index) else { return };
        let Outcome { task, shard, job, attempt, .. } = success;
        let hash = blake3::hash(format!("{task} {shard} {job} {attempt}").as_bytes());
        let inputs = &mut self.0[place][group as usize];
        inputs.missing -= 1;
        inputs.digest = inputs.digest.wrapping_add(u64::from_le_bytes(std::array::from_fn(|at| hash.as_bytes()[at])));
        inputs.recent |= success.setup.is_some();
    }

    pub fn of(&self, plan: &Plan, index: u32) -> Inputs {
        let groups = plan.needs.iter().zip(&self.0).map(|(need, groups)| groups[need.group(index) as usize]);
        groups.fold(Inputs::default(), |all, more| Inputs {
            missing: all.missing + more.missing,
            digest: all.digest.wrapping_add(more.digest),
            recent: all.recent || more.recent,
        })
    }
}

/// The tasks of a step that have a success which does not count.
#[derive(Debug, Default)]
pub struct Voided(BTreeMap<Void, RoaringBitmap>);

impl Voided {
    pub fn add(&mut self, index: u32, why: Void) {
        self.0.entry(why).or_default().insert(index);
    }

    /// Of those that have not come to another end since.
    pub fn reruns(&self, is_open: impl Fn(u32) -> bool) -> Reruns {
        let mut counted = RoaringBitmap::new();
        let mut count =
            |tasks: &RoaringBitmap| tasks.iter().filter(|task| is_open(*task) && counted.insert(*task)).count();
        Reruns(
            self.0
                .iter()
                .map(|(why, tasks)| (why.clone(), count(tasks) as u64))
                .filter(|(_, count)| *count > 0)
                .collect(),
        )
    }
}

/// How many tasks run again, for each reason.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Reruns(BTreeMap<Void, u64>);

impl std::iter::Sum for Reruns {
    fn sum<I: Iterator<Item = Self>>(steps: I) -> Self {
        let mut all = Self::default();
        for step in steps {
            all.include(&step);
        }
        all
    }
}

impl Reruns {
    pub fn total(&self) -> u64 {
        self.0.values().sum()
    }

    pub fn include(&mut self, more: &Self) {
        for (why, count) in &more.0 {
            *self.0.entry(why.clone()).or_default() += count;
        }
    }

    /// A sentence for the user, in which `verb` says what becomes of the tasks, such as "run again".
    pub fn describe(&self, verb: &str) -> Option<String> {
        const MOST_REASONS: usize = 6;
        let reason = |(why, count): (&Void, &u64)| {
            let count = if self.0.len() > 1 { format!(" ({count})") } else { String::new() };
            match why {
                Void::Damaged => format!("their outputs are missing or damaged in the store{count}"),
                Void::Inputs => format!("they were made from a result of an earlier step that no longer counts{count}"),
                Void::Setup(pool, part) => format!("the {part} of pool {pool} has changed{count}"),
            }
        };
        let reasons: Vec<_> = self.0.iter().rev().take(MOST_REASONS).map(reason).collect();
        let by_setup = self.0.keys().any(|why| matches!(why, Void::Setup(..)));
        let remedy =
            if by_setup { "; to keep results from another setup, give the Sweep `reuse: AnySetup`" } else { "" };
        (self.total() > 0).then(|| format!("{} task(s) {verb}, since {}{remedy}", self.total(), reasons.join(", and ")))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn setup(pool: serde_json::Value) -> Setup {
        Setup::of(&serde_json::from_value(pool).unwrap())
    }

    #[test]
    fn a_setup_is_made_of_the_script_the_variables_and_the_default_image_and_never_changes() {
        let (a, b) = (json!({"name": "A", "value": "1"}), json!({"name": "B"}));
        let full = setup(json!({"setup": "module load x\n", "env": [a, b], "kubernetes": {"image": "i"}}));
        assert_eq!(full.to_string(), "a5a6ce9113a2c9a008bac0e9");
        assert_eq!(full, setup(json!({"setup": "module load x", "env": [b, a], "kubernetes": {"image": "i"}})));
        assert_eq!(setup(json!({"slurm": {}, "limits": {"cpu": 4}, "setup": "", "env": []})), Setup::default());
    }

    #[test]
    fn a_task_is_counted_once_and_the_remedy_is_named_only_for_a_setup() {
        let mut voided = Voided::default();
        voided.add(0, Void::Damaged);
        let said = voided.reruns(|_| true).describe("run again").unwrap();
        assert_eq!(said, "1 task(s) run again, since their outputs are missing or damaged in the store");
        (0..4).for_each(|index| voided.add(index, Void::Setup("lab".into(), "env")));
        let said = voided.reruns(|index| index != 3).describe("run again").unwrap();
        assert!(
            said.starts_with("3 task(s) run again, since the env of pool lab has changed (2), and their"),
            "{said}"
        );
        assert!(said.ends_with("`reuse: AnySetup`"));
        assert_eq!(voided.reruns(|_| false).describe("run again"), None);
    }
}
