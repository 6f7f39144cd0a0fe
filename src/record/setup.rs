//! What a pool adds to a task, and so can change its result.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::BackendPoolSpec;
use crate::names::PoolName;
use crate::space::Plan;

/// A hash of each of a pool's `setup`, `env` and default image, or 0 for one that is unset. Outcomes store it, so the way
/// in which it is made can never change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setup([u32; 3]);

/// The names of the three parts of a [`Setup`], as a user is told them.
const PARTS: [&str; 3] = ["setup", "env", "default image"];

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
        let mut script = pool.setup.as_deref().unwrap_or_default().trim().to_string();
        // A launcher that does not suit a program's library gives wrong results, so it counts as a part of the setup.
        script.extend(pool.launcher.iter().flat_map(|launcher| ["\0", launcher.trim()]));
        Self([&*script, &env, image.unwrap_or_default()].map(short_hash))
    }

    /// The setup as it affects one step. The pool's default image does not matter to a step that names its own.
    pub fn for_step(self, plan: &Plan) -> Self {
        let [script, env, image] = self.0;
        Self([script, env, if plan.policy.image.is_some() { 0 } else { image }])
    }

    /// An id for the image of a step's tasks, if they have one. It changes whenever every key of the step does.
    pub fn image_id(self, plan: &Plan) -> Option<u32> {
        let [.., default] = self.for_step(plan).0;
        (plan.policy.image.is_some() || default != 0).then(|| short_hash(&format!("{:x?} {default}", plan.recipe_key)))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|part| write!(f, "{part:08x}"))
    }
}

/// The setup that each pool has now.
pub type PoolSetups = BTreeMap<PoolName, Setup>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
struct KnownSetup {
    /// The pool's setup when the Sweep first met it. A success with no setup on record is taken to have had this one.
    first: Setup,
    current: Setup,
}

/// The setups by which a Sweep's successes are judged. A pool that is deleted keeps its last setup here. Otherwise the
/// successes from its earlier setups would count again.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setups(BTreeMap<PoolName, KnownSetup>);

impl Setups {
    /// Adds the pools that are new, and leaves the setups of the others as they are.
    pub fn add_new(&mut self, pools: &PoolSetups) {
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

    /// The name of the first part that has changed since a task of the step ran on `pool` with the setup `then`.
    pub fn difference(&self, plan: &Plan, pool: &PoolName, then: Option<Setup>) -> Option<&'static str> {
        let known = self.0.get(pool)?;
        let then = then.unwrap_or(known.first).for_step(plan);
        let now = known.current.for_step(plan);
        (0..PARTS.len()).find(|part| then.0[*part] != now.0[*part]).map(|part| PARTS[part])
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
}
