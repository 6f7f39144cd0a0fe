//! What a pool adds to a task, and so can change its result.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::api::BackendPoolSpec;
use crate::names::PoolName;
use crate::space::Plan;

/// A hash of each of a pool's `setup`, `env`, default image and `launcher`, or 0 for one that is unset. Outcomes store it,
/// so the way in which it is made can never change.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(from = "Vec<u32>", into = "Vec<u32>")]
pub struct Setup([u32; 4]);

/// The names of the parts of a [`Setup`], as a user is told them.
const PARTS: [&str; 4] = ["setup", "env", "default image", "launcher"];

/// Few pools have a launcher, so an unset one is not written.
impl From<Setup> for Vec<u32> {
    fn from(Setup(parts): Setup) -> Self {
        parts[..if parts[3] == 0 { 3 } else { 4 }].into()
    }
}

impl From<Vec<u32>> for Setup {
    fn from(parts: Vec<u32>) -> Self {
        Self(std::array::from_fn(|part| parts.get(part).copied().unwrap_or(0)))
    }
}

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
        let [script, launcher] = [&pool.setup, &pool.launcher].map(|text| text.as_deref().unwrap_or_default().trim());
        Self([script, &env, image.unwrap_or_default(), launcher].map(short_hash))
    }

    /// The setup as it affects one step. The pool's default image does not matter to a step that names its own, nor its
    /// launcher to a step without ranks.
    pub fn for_step(self, plan: &Plan) -> Self {
        let [script, env, image, launcher] = self.0;
        let image = if plan.policy.image.is_some() { 0 } else { image };
        Self([script, env, image, if plan.policy.resources.ranks.is_some() { launcher } else { 0 }])
    }

    /// An id for the image of a step's tasks, if they have one. It changes whenever every key of the step does.
    pub fn image_id(self, plan: &Plan) -> Option<u32> {
        let [_, _, default, _] = self.for_step(plan).0;
        (plan.policy.image.is_some() || default != 0).then(|| short_hash(&format!("{:x?} {default}", plan.recipe_key)))
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Vec::from(*self).iter().try_for_each(|part| write!(f, "{part:08x}"))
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
    use crate::space::{Inputs, StepGraph};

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
    fn a_launcher_is_stored_and_matters_only_to_tasks_with_ranks() {
        let launching = setup(json!({"launcher": "srun"}));
        assert_eq!(serde_json::from_value::<Setup>(json!(launching)).unwrap(), launching);
        assert_eq!(json!(Setup::default()), json!([0, 0, 0]));
        for (resources, matters) in [(json!({}), false), (json!({"ranks": 2}), true)] {
            let task = json!({"script": "true", "resources": resources});
            let spec = json!({"parameters": [{"name": "i", "values": [1]}], "task": task});
            let graph = StepGraph::new(&serde_json::from_value(spec).unwrap(), &Inputs::default()).unwrap();
            assert_eq!(launching.for_step(graph.plans().next().unwrap()) != Setup::default(), matters);
        }
    }
}
