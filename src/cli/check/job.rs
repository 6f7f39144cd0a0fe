//! The Sweep of a check. Its one job asks for what real jobs would, so that it is refused where they would be.

use serde_json::{Value, json};

use crate::api::{BackendPoolSpec, Limits, SweepSpec, Task};
use crate::space::{Resources, steps};

/// The image for a `kubernetes` pool that has no image of its own.
const SMALL_IMAGE: &str = "busybox:stable";
/// Little enough for any node. Some sites refuse a job for naming memory at all.
const MEMORY_PER_CPU: u64 = 64 << 20;

/// The most demanding of the tasks in `sweeps` that may go to the pool `name`.
fn largest_task(name: &str, pool: &BackendPoolSpec, sweeps: &[SweepSpec]) -> Option<(Task, Resources)> {
    let mut tasks = Vec::new();
    for sweep in sweeps {
        for step in steps(sweep) {
            let named = step.pools.as_ref().or(sweep.pools.as_ref());
            let resources = Resources::new(&step.task.resources.clone().unwrap_or_default()).ok();
            if named.map_or(pool.explicit_only != Some(true), |pools| pools.iter().any(|pool| pool == name)) {
                tasks.extend(resources.map(|resources| (step.task, resources)));
            }
        }
    }
    tasks.into_iter().max_by_key(|(_, resources)| (resources.nodes(), resources.gpu, resources.memory, resources.cpu))
}

/// What to take a task to need when no Sweep is given: some of everything that the pool offers.
fn typical_task(pool: &BackendPoolSpec) -> Resources {
    let offers_memory = pool.oar.as_ref().is_none_or(|oar| oar.memory_per_core.is_some())
        && pool.grid_engine.as_ref().is_none_or(|options| options.memory_resource.is_some());
    let offers_gpus = pool.limits.as_ref().is_some_and(|limits| limits.gpu.or(limits.gpu_per_job).is_some());
    let memory = if offers_memory { MEMORY_PER_CPU } else { 0 };
    Resources { memory, gpu: offers_gpus.into(), ..Resources::default() }
}

/// What a job asks for that has as many such tasks as the pool's limits allow.
fn full_job(pool: &BackendPoolSpec, task: Resources) -> Resources {
    let Limits { cpu, cpu_per_job, gpu, gpu_per_job, .. } = pool.limits.clone().unwrap_or_default();
    let fit = |per_job: Option<i32>, total: Option<i32>, need: u32| {
        per_job.map_or(1, |most| most.min(total.unwrap_or(most)).unsigned_abs()).checked_div(need).unwrap_or(u32::MAX)
    };
    // Where memory comes with cores, a job's memory cannot be had apart from its CPUs.
    let has_memory_per_core = pool.oar.as_ref().is_some_and(|oar| oar.memory_per_core.is_some())
        || pool.slurm.as_ref().is_some_and(|slurm| slurm.memory_per_core.is_some());
    let asks_a_scheduler = pool.local.is_none() && pool.hosts.is_none() && pool.workers.is_none();
    let slots = fit(cpu_per_job, cpu, task.cpu).min(fit(gpu_per_job, gpu, task.gpu));
    let job = task.times(if asks_a_scheduler { slots.max(1) } else { 1 });
    if has_memory_per_core { Resources { memory: task.memory, ..job } } else { job }
}

/// The spec of the check of the pool `name`. `sweeps` are the Sweeps that were given beside the pool.
pub fn spec(name: &str, pool: &BackendPoolSpec, sweeps: &[SweepSpec], image: Option<&str>) -> Value {
    let (task, resources) = largest_task(name, pool, sweeps).unwrap_or_else(|| (Task::default(), typical_task(pool)));
    // A task with ranks is tried as it is, which also shows whether its nodes can reach one another.
    let Resources { cpu, memory, gpu, ranks, .. } = resources.ranks.map_or(full_job(pool, resources), |ranks| {
        let (node, on_node) = (resources.per_node(), ranks.per_node());
        Resources { cpu: ranks.cpu, memory: node.memory / u64::from(on_node), gpu: node.gpu / on_node, ..resources }
    });
    let mut asked = json!({"cpu": cpu, "memory": (memory > 0).then(|| memory.to_string()), "gpu": gpu});
    if let Some(ranks) = ranks {
        (asked["ranks"], asked["nodes"]) = (ranks.count.into(), ranks.nodes.into());
        if resources.gpu > 0 {
            // A rank may have a fraction of one.
            asked["gpu"] = json!(task.resources.as_ref().map(|given| &given.gpu));
        }
    }
    let lacks_image = pool.kubernetes.as_ref().is_some_and(|kubernetes| kubernetes.image.is_none());
    json!({
        "parameters": [{"name": "check", "values": [fastrand::u32(..)]}],
        "task": {
            "script": "true",
            "retries": 0,
            "image": image.or(task.image.as_deref()).or(lacks_image.then_some(SMALL_IMAGE)),
            "resources": asked,
            "expectedDuration": task.expected_duration,
            "runTimeout": task.run_timeout,
            "maxResumes": task.max_resumes,
        },
        "pools": [name],
        "placement": {"tasksPerJob": 1},
        "onDelete": "DeleteResults",
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_job_is_as_large_as_a_real_one_of_the_most_demanding_step() {
        let pool = json!({"slurm": {}, "limits": {"cpuPerJob": 16, "gpuPerJob": 2}});
        let pool = serde_json::from_value(pool).unwrap();
        let asked = |sweeps: Value| {
            spec("p", &pool, &serde_json::from_value::<Vec<_>>(sweeps).unwrap(), None)["task"]["resources"].take()
        };
        assert_eq!(asked(json!([])), json!({"cpu": 2, "memory": (128 << 20).to_string(), "gpu": 2}));
        let steps = json!([
            {"name": "small", "script": "x"},
            {"name": "large", "script": "x", "resources": {"cpu": 5, "memory": "1Mi"}},
            {"name": "elsewhere", "script": "x", "resources": {"gpu": 1}, "pools": ["q"]},
        ]);
        assert_eq!(
            asked(json!([{"parameters": [], "steps": steps}])),
            json!({"cpu": 15, "memory": "3145728", "gpu": 0})
        );
    }
}
