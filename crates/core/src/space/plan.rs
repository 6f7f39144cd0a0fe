//! A valid step, in the form that the engine runs.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;

use super::key::KeyMaker;
use super::watched::hash_of;
use super::{
    Inputs, Invalid, Item, Need, Pattern, Reopened, Resources, Scripts, SecretUse, SiteData, Space, TaskClass, Tasks,
    Terms, classes, patterns, recipe, seconds, secret_uses,
};
use crate::api::{Objective, Quantity, Step, SweepSpec};
use crate::time::Span;
use crate::wire::job_spec::Preparation;
use crate::wire::layout::PREPARED_ITEM;
use crate::wire::recipe::{Recipe, has_parameters};

#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum FailureLimit {
    /// Stop if the first tasks to end have all failed, or if every task has failed.
    #[default]
    Default,
    /// Stop when more than this many have failed.
    Most(u64),
    /// Stop when more than this percentage of the tasks have failed.
    Percent(f64),
}

impl FailureLimit {
    /// How many out of `tasks` tasks may fail, or `None` if the spec sets no limit.
    pub fn most(self, tasks: u64) -> Option<u64> {
        match self {
            Self::Default => None,
            Self::Most(most) => Some(most),
            // The small term keeps 29% of 100 from rounding down to 28.
            Self::Percent(percent) => Some((percent * tasks as f64 / 100.0 + 1e-9) as u64),
        }
    }
}

/// How a step's tasks are run. Of these settings, only the image and the number of ranks are part of the tasks' keys.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Policy {
    pub pools: Option<Vec<String>>,
    /// The most tasks of this step that may run at once.
    pub max_parallel: Option<u32>,
    /// The most tasks that may run at once, over all steps of the Sweep.
    pub max_overall: Option<u32>,
    /// How many tasks may fail, over all steps of the Sweep.
    pub failure_limit: FailureLimit,
    /// True if the step waits until each earlier step has ended completely.
    pub barrier: bool,
    pub retries: u32,
    /// `maxResumes` as the spec gives it. [`Self::max_resumes()`] applies the default.
    pub max_resumes: Option<u32>,
    /// True if the step names no outputs, and so keeps the files that its tasks create or change.
    pub keeps_files: bool,
    /// `maxKept` in bytes, as the spec gives it. [`Self::max_kept()`] applies the default.
    pub max_kept: Option<u64>,
    pub resources: Resources,
    pub image: Option<String>,
    /// The expected run time of a task.
    pub expected: Option<Span>,
    /// The longest run time of an attempt.
    pub timeout: Option<Span>,
    pub objective: Objective,
    pub tasks_per_job: Option<u32>,
    /// How long a job may wait in a queue.
    pub wait_timeout: Option<Span>,
    /// True if a late task may get a second copy.
    pub duplicates: bool,
    /// True if an attempt on a slow pool or node may be ended, and started again elsewhere.
    pub moves_slow_tasks: bool,
    /// The deadline and the budget, which are the whole Sweep's.
    pub terms: Terms,
}

const DEFAULT_RESUMES: u32 = 100;
const DEFAULT_KEPT: u64 = 20 << 30;

impl Policy {
    pub fn max_resumes(&self) -> u32 {
        self.max_resumes.unwrap_or(DEFAULT_RESUMES)
    }

    pub fn max_kept(&self) -> u64 {
        self.max_kept.unwrap_or(DEFAULT_KEPT)
    }

    pub fn selects(&self, pool: &str, explicit_only: bool) -> bool {
        self.pools.as_ref().map_or(!explicit_only, |names| names.iter().any(|wanted| wanted == pool))
    }
}

/// One step of a Sweep, with its points, its tasks' keys, and the recipe that the runner follows.
#[derive(Debug, Clone)]
pub struct Plan {
    pub step: String,
    /// The inputs from each earlier step. Their paths are in `recipe.item_paths` in this order, after the stored files.
    pub needs: Vec<Need>,
    pub space: Space,
    pub recipe: Recipe,
    /// A hash of everything that the keys of the step's tasks have in common.
    pub recipe_key: [u8; 32],
    pub tasks: Arc<Tasks>,
    pub policy: Policy,
    pub revision: String,
    pub secrets: Vec<SecretUse>,
    pub patterns: Vec<Pattern>,
    /// Empty if all tasks suit the same jobs. Otherwise `policy` has the resources of the smallest.
    pub classes: Vec<TaskClass>,
    pub(super) scripts: Option<Scripts>,
    pub(super) site_data: Arc<SiteData>,
    pub(super) reopened: Arc<Reopened>,
    /// For each stored file, the item of each task, or a single item if all tasks share it.
    items: Vec<Vec<Arc<Item>>>,
    /// The positions of the parameters in a point, sorted by name. Jobs get values in this order, so reordering
    /// `spec.parameters` changes nothing for them.
    by_name: Vec<usize>,
}

fn failure_limit(limit: Option<&IntOrString>) -> Result<FailureLimit, Invalid> {
    let limit = match limit {
        None => Some(FailureLimit::Default),
        Some(IntOrString::Int(count)) => u64::try_from(*count).ok().map(FailureLimit::Most),
        Some(IntOrString::String(text)) => {
            text.strip_suffix('%').and_then(|it| it.parse().ok()).map(FailureLimit::Percent)
        }
    };
    limit.ok_or_else(|| Invalid::new("spec.maxFailures", "give a count such as 10, or a percentage such as 5%"))
}

fn max_kept(given: Option<&Quantity>) -> Result<Option<u64>, Invalid> {
    let refuse = |problem| Invalid::new("spec.maxKept", problem);
    match given.map(Quantity::amount).transpose().map_err(refuse)? {
        Some(bytes) if bytes != 0.0 && bytes < 1024.0 => {
            Err(refuse(format!("is {bytes} bytes; give a size with its unit, such as 100Gi, or 0")))
        }
        bytes => Ok(bytes.map(|bytes| bytes as u64)),
    }
}

fn items_of(items: &[Vec<Arc<Item>>], index: u32) -> impl Iterator<Item = &Arc<Item>> {
    items.iter().filter_map(move |items| items.get(index as usize).or(items.first()))
}

impl Plan {
    /// The names of the uploads that the step's tasks use.
    pub(super) fn uploads(step: &Step, space: &Space) -> Result<BTreeSet<String>, Invalid> {
        let (_, stored) = recipe::recipe(step, Some(&space.names), &Inputs::lenient())?;
        let mut uploads = BTreeSet::new();
        for file in &stored {
            file.add_uploads(space, &mut uploads)?;
        }
        Ok(uploads)
    }

    pub(super) fn policy(spec: &SweepSpec, step: &Step, timeout_ms: Option<u64>) -> Result<Policy, Invalid> {
        let placement = spec.placement.clone().unwrap_or_default();
        let task = &step.task;
        // Trials that are stopped early would make a pool with a long one look slow.
        let stops_early = spec.search.as_ref().is_some_and(|search| search.stop_early.is_some());
        Ok(Policy {
            resources: Resources::new(&task.resources.clone().unwrap_or_default())?,
            image: task.image.clone(),
            objective: placement.objective.unwrap_or_default(),
            tasks_per_job: placement.tasks_per_job.map(i32::unsigned_abs),
            wait_timeout: seconds("spec.placement.waitTimeout", placement.wait_timeout.as_ref(), 1.0)?
                .map(Span::from_secs),
            duplicates: placement.duplicate_stragglers.unwrap_or(false),
            moves_slow_tasks: placement.move_slow_tasks.unwrap_or(task.retries != Some(0) && !stops_early),
            terms: Terms::new(&placement)?,
            barrier: placement.pipelining == Some(false),
            pools: step.pools.clone().or_else(|| spec.pools.clone()),
            max_parallel: step.max_parallel.into_iter().chain(spec.max_parallel).min().map(i32::unsigned_abs),
            max_overall: spec.max_parallel.map(i32::unsigned_abs),
            failure_limit: failure_limit(spec.max_failures.as_ref())?,
            retries: task.retries.map_or(1, i32::unsigned_abs),
            max_resumes: task.max_resumes.map(i32::unsigned_abs),
            keeps_files: task.outputs.is_none() && task.optional_outputs.is_none(),
            max_kept: max_kept(spec.max_kept.as_ref())?,
            expected: seconds("spec.task.expectedDuration", task.expected_duration.as_ref(), 0.001)?
                .map(Span::from_secs),
            timeout: timeout_ms.map(Span::from_millis),
        })
    }

    pub(super) fn new(
        spec: &SweepSpec,
        step: &Step,
        space: Space,
        needs: Vec<Need>,
        inputs: &Inputs,
    ) -> Result<Self, Invalid> {
        let (mut recipe, stored) = recipe::recipe(step, Some(&space.names), inputs)?;
        recipe.item_paths.extend(needs.iter().flat_map(Need::paths));
        let policy = Self::policy(spec, step, recipe.timeout_ms)?;
        let revision = step.task.revision.clone().unwrap_or_default();
        let items = stored.iter().map(|stored| stored.items(&space, inputs)).collect::<Result<Vec<_>, _>>()?;
        let ranks = step.task.resources.as_ref().and_then(|given| given.ranks.as_ref().or(given.nodes.as_ref()));
        let mut maker = KeyMaker::new(&step.name, &recipe, policy.image.as_deref(), &revision, ranks, &space.names);
        let recipe_key = maker.step;
        let digests: Vec<_> = needs.iter().map(Need::digests).collect();
        let key = |index| {
            let items = items_of(&items, index).map(|item| item.key());
            maker.key(&space.point(index), items, digests.iter().map(|digest| digest(index)))
        };
        let with_values = if space.trials().is_some() { 0 } else { space.count() };
        let tasks = Arc::new(Tasks::new((0..with_values).map(key).collect()));
        drop(digests);
        let mut by_name: Vec<_> = (0..space.names.len()).collect();
        by_name.sort_unstable_by_key(|&position| &space.names[position]);
        let secrets = secret_uses(&step.task);
        let mut plan = Self {
            step: step.name.clone(),
            patterns: patterns::of(&step.task)?,
            classes: Vec::new(),
            scripts: inputs.scripts.get(&step.name).cloned(),
            site_data: if recipe.site_files.is_empty() { Arc::default() } else { Arc::clone(&inputs.site_data) },
            reopened: Arc::clone(&inputs.reopened),
            needs,
            space,
            recipe,
            recipe_key,
            tasks,
            policy,
            revision,
            secrets,
            items,
            by_name,
        };
        if let Some(search) = plan.search() {
            plan.tasks = Arc::new(Tasks::new(plan.placeholder_keys(search)));
        }
        plan.site_paths()?;
        plan.classes = classes::of(&plan, &step.task)?;
        if let Some(smallest) = plan.classes.last() {
            plan.policy.resources = smallest.policy.resources;
        }
        Ok(plan)
    }

    /// What the step's `prepare` script is run on, if it has one. The name follows all that the script can see of the
    /// Sweep, so steps that differ in nothing else share what it builds.
    pub fn preparation(&self) -> Option<Preparation> {
        let Recipe { prepare, item_paths, files, env, .. } = &self.recipe;
        let script = prepare.as_ref()?;
        let common = item_paths.iter().zip(&self.items).filter(|(_, items)| items.len() == 1);
        let keys: Vec<_> = common.clone().map(|(path, items)| (path, items[0].key())).collect();
        let items = common.map(|(path, items)| (path.clone(), items[0].name.clone())).collect();
        let env = env.iter().filter(|(_, value)| !has_parameters(value)).cloned().collect();
        let seen = Recipe { files: files.clone(), env, prepare: Some(script.clone()), ..Recipe::default() };
        let seen = KeyMaker::new("", &seen, self.policy.image.as_deref(), &self.revision, None, &[]).step;
        Some(Preparation { name: format!("{PREPARED_ITEM}{:016x}", hash_of(&(seen, keys))), items })
    }

    /// The stored items of the task `index`, in the order of `recipe.item_paths`.
    pub fn items(&self, index: u32) -> impl Iterator<Item = &Arc<Item>> {
        items_of(&self.items, index)
    }

    /// The stored items that all tasks of the step share.
    pub fn common_items(&self) -> impl Iterator<Item = &Arc<Item>> {
        self.items.iter().filter(|items| items.len() == 1).flatten()
    }

    /// Whether a task has items of its own, which must be staged before it is sent.
    pub fn has_own_items(&self) -> bool {
        !self.needs.is_empty() || self.items.iter().any(|items| items.len() > 1)
    }

    /// About how many bytes each further task adds to a submission.
    pub fn own_bytes(&self) -> u64 {
        self.items.iter().filter(|items| items.len() > 1).map(|items| items[items.len() / 2].size).sum()
    }

    /// The parameter names, in the order in which a job gets their values.
    pub fn packed_names(&self) -> Vec<String> {
        self.by_name.iter().map(|&position| self.space.names[position].clone()).collect()
    }

    /// The values of the task `index`, in the order of [`Self::packed_names`].
    pub fn packed_values(&self, index: u32) -> Vec<String> {
        let mut point = self.space.point(index);
        self.by_name.iter().map(|&position| std::mem::take(&mut point[position]).into_owned()).collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn plan(edit: impl FnOnce(&mut Value)) -> Result<Arc<Plan>, Invalid> {
        let mut spec = json!({
            "parameters": [{"name": "a", "values": [1, 2]}, {"name": "b", "range": {"from": 1, "to": 50}}],
            "task": {"command": ["sim", "$(a)", 7], "env": [{"name": "X", "value": "$(b)"}, {"name": "Y"}]},
        });
        edit(&mut spec);
        let file = |path, chunk| json!({"path": path, "size": 1, "executable": false, "chunks": [chunk]});
        let uploads = json!({"u": {"files": [file("1", "a"), file("2", "b"), file("same", "a")]}});
        let inputs = json!({"config_maps": {"c": {"y": "eQ=="}}, "uploads": uploads});
        let graph = crate::space::StepGraph::new(
            &serde_json::from_value(spec).unwrap(),
            &serde_json::from_value(inputs).unwrap(),
        )?;
        Ok(graph.steps[0].plan.clone().unwrap())
    }

    fn digest(edit: impl FnOnce(&mut Value)) -> String {
        plan(edit).unwrap().tasks.digest()
    }

    #[test]
    fn keys_are_the_same_in_every_release() {
        assert_eq!(plan(|_| {}).unwrap().tasks.key(0).to_string(), "e44a981f7b309147eb41b47cea001478");
    }

    #[test]
    fn keys_ignore_order_and_how_tasks_are_run() {
        let same = digest(|spec| {
            spec["parameters"].as_array_mut().unwrap().reverse();
            spec["parameters"][1]["values"] = json!(["2", 1.0]);
            spec["task"]["env"].as_array_mut().unwrap().reverse();
            spec["task"]["retries"] = json!(5);
            spec["task"]["runTimeout"] = json!("1h");
            spec["task"]["expectedDuration"] = json!("1m");
            spec["pools"] = json!(["lab"]);
            spec["task"]["resources"] = json!({"cpu": 2, "memory": "1Gi"});
            let secret = json!({"name": "S", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}});
            spec["task"]["env"].as_array_mut().unwrap().push(secret);
        });
        assert_eq!(same, digest(|_| {}));
    }

    #[test]
    fn keys_follow_all_that_decides_a_result() {
        let digests = [
            digest(|_| {}),
            digest(|spec| spec["task"]["revision"] = json!("2")),
            digest(|spec| spec["task"]["command"] = json!(["sim", "$(a)7"])),
            digest(|spec| spec["task"]["command"] = json!(["sim", "$$(a)", 7])),
            digest(|spec| spec["task"]["env"][1]["value"] = json!("y")),
            digest(|spec| spec["task"] = json!({"script": "sim"})),
            digest(|spec| spec["parameters"][0]["values"] = json!([1, 3])),
            digest(|spec| spec["task"]["image"] = json!("python")),
            digest(|spec| spec["task"]["resources"] = json!({"ranks": 2})),
            digest(|spec| spec["task"]["outputs"] = json!(["x"])),
            digest(|spec| spec["task"]["workingDir"] = json!("x")),
            digest(|spec| spec["task"]["files"] = json!([{"path": "x", "content": "y"}])),
            digest(|spec| spec["task"]["files"] = json!([{"path": "x", "content": "z"}])),
            digest(|spec| spec["task"]["files"] = json!([{"path": "x", "content": "z", "executable": true}])),
            digest(|spec| spec["task"]["files"] = json!([{"path": "x", "stored": "u/1"}])),
            digest(|spec| spec["task"]["files"] = json!([{"path": "x", "stored": "u/$(a)"}])),
        ];
        assert_eq!(digests.iter().collect::<std::collections::HashSet<_>>().len(), digests.len());
    }

    #[test]
    fn keys_follow_contents_and_not_where_they_come_from() {
        let with = |field: &str, value: Value| digest(|spec| spec["task"][field] = json!([value]));
        let from = json!({"name": "c", "key": "y"});
        assert_eq!(
            with("files", json!({"path": "x", "configMapKeyRef": from})),
            with("files", json!({"path": "x", "content": "y"}))
        );
        assert_eq!(
            with("env", json!({"name": "E", "valueFrom": {"configMapKeyRef": from}})),
            with("env", json!({"name": "E", "value": "y"}))
        );
        assert_eq!(
            with("files", json!({"path": "x", "stored": "u/1"})),
            with("files", json!({"path": "x", "stored": "u/same"}))
        );
    }

    #[test]
    fn what_is_not_there_yet_is_waited_for() {
        for (source, words) in [
            (json!({"path": "x", "stored": "v"}), "there is no upload \"v\""),
            (json!({"path": "x", "stored": "u/$(b)"}), "has no \"3\""),
            (json!({"path": "x", "configMapKeyRef": {"name": "c", "key": "z"}}), "has no key \"z\""),
        ] {
            let invalid = plan(|spec| spec["task"]["files"] = json!([source])).unwrap_err();
            assert!(invalid.awaited && invalid.problem.contains(words), "{invalid}");
        }
    }

    #[test]
    fn a_percentage_of_failures_becomes_a_count() {
        for (limit, most) in [(json!("29%"), 29), (json!("0.5%"), 0), (json!(3), 3)] {
            assert_eq!(plan(|spec| spec["maxFailures"] = limit).unwrap().policy.failure_limit.most(100), Some(most));
        }
    }

    #[test]
    fn a_bad_task_is_refused_by_field() {
        for (task, field) in [
            (json!({}), "spec.task"),
            (json!({"script": "x", "outputs": ["a/../../b"]}), "spec.task.outputs[0]"),
            (json!({"script": "x", "files": [{"path": "../a", "content": ""}]}), "spec.task.files[0].path"),
            (
                json!({"script": "x", "files": [{"path": "a", "stored": "u"}, {"path": "a/b", "content": ""}]}),
                "spec.task.files[1].path",
            ),
            (json!({"script": "x", "files": [{"path": "a", "stored": "$(env.U)"}]}), "spec.task.files[0].stored"),
            (json!({"script": "x", "resources": {"memory": "512m"}}), "spec.task.resources.memory"),
            (json!({"script": "x", "resources": {"cpu": 0}}), "spec.task.resources.cpu"),
            (json!({"command": [""]}), "spec.task.command[0]"),
            (json!({"script": "x", "runTimeout": "0s"}), "spec.task.runTimeout"),
            (json!({"script": "x", "env": [{"name": "a"}]}), "spec.task.env[0].name"),
            (json!({"script": "x", "env": [{"name": "SWEEP_DIR"}]}), "spec.task.env[0].name"),
            (json!({"script": "x", "env": [{"name": "E", "value": "$(c)"}]}), "spec.task.env[0].value"),
        ] {
            assert_eq!(plan(|spec| spec["task"] = task).unwrap_err().field, field);
        }
    }
}
