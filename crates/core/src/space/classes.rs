//! Sorts a step's tasks into classes, if they differ in the resources that they need or in the pools that have their data.
//! A job runs tasks of one class.

use std::collections::{BTreeMap, HashMap};

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use roaring::RoaringBitmap;

use super::watched::hash_of;
use super::{Invalid, Plan, Policy, Resources, template};
use crate::api::{self, Quantity, Scalar, Task};
use crate::wire::recipe::Template;

/// With more sizes than this, tasks whose memory is within a factor of √2 ask for the most that any of them needs.
const MOST_EXACT_SIZES: usize = 16;
/// Each class is planned by itself in every cycle.
const MOST_CLASSES: usize = 256;

#[derive(Debug, Clone)]
pub struct TaskClass {
    /// The same for as long as the class has the same resources and pools.
    pub id: u64,
    /// The step's policy, with the resources of this class.
    pub policy: Policy,
    /// The indexes of the tasks.
    pub tasks: RoaringBitmap,
}

const PARTS: [&str; 5] = ["cpu", "memory", "gpu", "ranks", "nodes"];

/// The text of each of the [`PARTS`], if it uses a parameter.
pub(super) fn variable_parts(given: &api::Resources) -> [Option<&str>; 5] {
    let [cpu, memory, ranks, nodes] = [&given.cpu, &given.memory, &given.ranks, &given.nodes].map(|it| match it {
        Some(Quantity(IntOrString::String(text))) => Some(text.as_str()),
        _ => None,
    });
    let gpu = given.gpu.as_ref().and_then(|gpu| gpu.0.as_str());
    [cpu, memory, gpu, ranks, nodes].map(|text| text.filter(|it| it.contains("$(")))
}

/// The template of each of the [`PARTS`].
pub(super) fn templates(task: &Task, parameters: &[String]) -> Result<Vec<Option<Template>>, Invalid> {
    let parts = task.resources.as_ref().map(variable_parts).unwrap_or_default();
    let parse = |(name, text): (&str, Option<&str>)| {
        text.map(|text| template::parse_early(&format!("spec.task.resources.{name}"), text, parameters)).transpose()
    };
    PARTS.into_iter().zip(parts).map(parse).collect()
}

/// The indexes of the tasks that ask for each size.
fn sizes(
    plan: &Plan,
    task: &Task,
    templates: &[Option<Template>],
) -> Result<BTreeMap<Resources, RoaringBitmap>, Invalid> {
    let mut parsed = HashMap::new();
    let mut sizes = BTreeMap::<_, RoaringBitmap>::new();
    for index in 0..plan.space.count() {
        let fill = |at: usize| Some(template::fill_at(templates[at].as_ref()?, &plan.space, index).trim().to_string());
        let texts = [0, 1, 2, 3, 4].map(fill);
        if !parsed.contains_key(&texts) {
            let ([cpu, memory, gpu, ranks, nodes], given) = (texts.clone(), task.resources.clone().unwrap_or_default());
            let quantity = |text| Quantity(IntOrString::String(text));
            let filled = api::Resources {
                cpu: cpu.map(quantity).or(given.cpu),
                memory: memory.map(quantity).or(given.memory),
                gpu: gpu.map(|text| Scalar(text.into())).or(given.gpu),
                ranks: ranks.map(quantity).or(given.ranks),
                nodes: nodes.map(quantity).or(given.nodes),
            };
            let at_point = |mut invalid: Invalid| {
                invalid.problem = format!("at point {}: {}", index + 1, invalid.problem);
                invalid
            };
            parsed.insert(texts.clone(), Resources::of_one_task(&filled).map_err(at_point)?);
        }
        sizes.entry(parsed[&texts]).or_default().insert(index);
    }
    Ok(sizes)
}

fn merge_near_sizes(sizes: BTreeMap<Resources, RoaringBitmap>) -> BTreeMap<Resources, RoaringBitmap> {
    let mut merged = BTreeMap::<_, (Resources, RoaringBitmap)>::new();
    // The sizes come by rising memory, so the last of each band is its largest.
    for (size, tasks) in sizes {
        let band = u128::from(size.memory).pow(2).next_power_of_two();
        let (largest, all) = merged.entry((Resources { memory: 0, ..size }, band)).or_default();
        *largest = size;
        *all |= tasks;
    }
    merged.into_values().collect()
}

/// The classes of a step, the largest tasks first. There are none if its tasks are alike and link to no data.
pub(super) fn of(plan: &Plan, task: &Task) -> Result<Vec<TaskClass>, Invalid> {
    let templates = templates(task, &plan.space.names)?;
    if templates.iter().all(Option::is_none) && plan.recipe.site_files.is_empty() {
        return Ok(Vec::new());
    }
    let mut sizes = sizes(plan, task, &templates)?;
    if sizes.len() > MOST_EXACT_SIZES {
        sizes = merge_near_sizes(sizes);
    }
    let mut classes = Vec::new();
    for (resources, tasks) in sizes.into_iter().rev() {
        let mut by_pools = BTreeMap::<Vec<_>, RoaringBitmap>::new();
        for index in tasks {
            let pools = plan.site_data.keys().filter(|pool| plan.missing_site_path(pool, index).is_none());
            by_pools.entry(pools.collect()).or_default().insert(index);
        }
        for (pools, tasks) in by_pools {
            let policy = Policy { resources, ..plan.policy.clone() };
            classes.push(TaskClass { id: hash_of(&(resources, pools)), policy, tasks });
        }
    }
    if classes.len() > MOST_CLASSES {
        let problem =
            format!("gives {} kinds of task, and the limit is {MOST_CLASSES}; use fewer sizes", classes.len());
        return Err(Invalid::new("spec.task.resources", problem));
    }
    Ok(classes)
}

impl Plan {
    pub fn class(&self, id: Option<u64>) -> Option<&TaskClass> {
        self.classes.iter().find(|class| Some(class.id) == id)
    }

    pub fn class_of(&self, index: u32) -> Option<&TaskClass> {
        self.classes.iter().find(|class| class.tasks.contains(index))
    }

    /// What the task `index` asks for.
    pub fn resources_of(&self, index: u32) -> Resources {
        self.class_of(index).map_or(self.policy.resources, |class| class.policy.resources)
    }
}
