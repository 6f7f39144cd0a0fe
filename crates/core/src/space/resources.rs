//! What one task needs of its nodes.

use serde::{Deserialize, Serialize};

use super::Invalid;
use super::classes::variable_parts;
use crate::api::{self, Quantity, Scalar};

const MOST_CPUS: f64 = 4096.0;
const MOST_NODES: u32 = 4096;
/// The most CPUs of one task, on all of its nodes together.
const MOST_CPUS_IN_ALL: u32 = 100_000;
const MOST_GPUS: f64 = 64.0;
const MEMORY: std::ops::RangeInclusive<f64> = 1_048_576.0..=1e15;

/// The processes of a task that has several, as an MPI program does.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Ranks {
    pub count: u32,
    pub nodes: u32,
    /// The CPUs of one rank.
    pub cpu: u32,
}

impl Ranks {
    /// Each node has room for so many ranks, although the last ones may get one fewer.
    pub fn per_node(self) -> u32 {
        self.count.div_ceil(self.nodes)
    }
}

/// The amounts are those of all nodes together, and each node has an equal part.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: u32,
    /// The memory in bytes, or 0 to take whatever the site gives.
    pub memory: u64,
    pub gpu: u32,
    /// Set for a task that needs only a part of its one GPU: how many such tasks share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks_per_gpu: Option<u32>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ranks: Option<Ranks>,
}

impl Default for Resources {
    fn default() -> Self {
        Self { cpu: 1, memory: 0, gpu: 0, tasks_per_gpu: None, ranks: None }
    }
}

impl std::ops::Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let gpu = self.gpu + other.gpu;
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory, gpu, ..Self::default() }
    }
}

/// Parses an optional amount of memory into bytes, and refuses an implausible size.
pub fn bytes(field: &str, quantity: Option<&Quantity>) -> Result<Option<u64>, Invalid> {
    match quantity.map(Quantity::amount).transpose().map_err(|problem| Invalid::new(field, problem))? {
        Some(bytes) if !MEMORY.contains(&bytes) => {
            Err(Invalid::new(field, format!("is {bytes} bytes; give a size with its unit, such as 512Mi or 4Gi")))
        }
        bytes => Ok(bytes.map(|bytes| bytes.ceil() as u64)),
    }
}

/// The number of GPUs, and how many tasks share one.
fn gpus(given: Option<&Scalar>) -> Result<(u32, Option<u32>), Invalid> {
    let Some(Scalar(given)) = given else { return Ok((0, None)) };
    match given.as_f64().or_else(|| given.as_str()?.parse().ok()) {
        Some(count) if (0.0..=MOST_GPUS).contains(&count) && count.fract() == 0.0 => Ok((count as u32, None)),
        // The small term lets ten tasks of 0.1 fit.
        Some(part) if (1.0 / MOST_GPUS..1.0).contains(&part) => Ok((1, Some((1.0 / part + 1e-6) as u32))),
        _ => Err(Invalid::new(
            "spec.task.resources.gpu",
            format!("is {given:.40}; give a whole number up to {MOST_GPUS}, or a part of one GPU such as 0.25"),
        )),
    }
}

/// Parses `ranks` or `nodes`.
fn count(name: &str, given: Option<&Quantity>, most: u32) -> Result<Option<u32>, Invalid> {
    let refuse = |problem| Invalid::new(format!("spec.task.resources.{name}"), problem);
    match given.map(Quantity::amount).transpose().map_err(refuse)? {
        Some(count) if count.fract() != 0.0 || !(1.0..=f64::from(most)).contains(&count) => {
            Err(refuse(format!("is {count}; give a whole number from 1 to {most}")))
        }
        count => Ok(count.map(|count| count as u32)),
    }
}

impl Resources {
    /// What is the same for all tasks of a step. A resource that uses a parameter has its default here.
    pub fn new(given: &api::Resources) -> Result<Self, Invalid> {
        let [cpu, memory, gpu, ranks, nodes] = variable_parts(given).map(|part| part.is_none());
        Self::of_one_task(&api::Resources {
            cpu: given.cpu.clone().filter(|_| cpu),
            memory: given.memory.clone().filter(|_| memory),
            gpu: given.gpu.clone().filter(|_| gpu),
            // Neither means much without the other.
            ranks: given.ranks.clone().filter(|_| ranks && nodes),
            nodes: given.nodes.clone().filter(|_| ranks && nodes),
        })
    }

    pub(super) fn of_one_task(given: &api::Resources) -> Result<Self, Invalid> {
        let refuse = |problem| Invalid::new("spec.task.resources.cpu", problem);
        let cpu = given.cpu.as_ref().map_or(Ok(1.0), Quantity::amount).map_err(refuse)?.ceil();
        if !(1.0..=MOST_CPUS).contains(&cpu) {
            return Err(refuse(format!("is {cpu}; give from 1 to {MOST_CPUS} CPUs")));
        }
        let memory = bytes("spec.task.resources.memory", given.memory.as_ref())?.unwrap_or(0);
        let (gpu, tasks_per_gpu) = gpus(given.gpu.as_ref())?;
        let each = Self { cpu: cpu as u32, memory, gpu, tasks_per_gpu, ranks: None };
        let nodes = count("nodes", given.nodes.as_ref(), MOST_NODES)?;
        match count("ranks", given.ranks.as_ref(), MOST_CPUS_IN_ALL)?.or(nodes) {
            Some(count) => each.for_ranks(Ranks { count, nodes: nodes.unwrap_or(1), cpu: each.cpu }),
            None => Ok(each),
        }
    }

    /// What a task needs whose every rank needs this.
    fn for_ranks(self, ranks: Ranks) -> Result<Self, Invalid> {
        let refuse = |problem: String| Err(Invalid::new("spec.task.resources.ranks", problem));
        let (Ranks { count, nodes, .. }, per_node) = (ranks, ranks.per_node());
        if count < nodes {
            return refuse(format!(
                "is {count}, which is fewer than the {nodes} nodes; it counts the ranks of all nodes"
            ));
        }
        let (cpus, memory) = (self.cpu * per_node, self.memory as f64 * f64::from(per_node * nodes));
        if f64::from(cpus) > MOST_CPUS || cpus * nodes > MOST_CPUS_IN_ALL || memory > *MEMORY.end() {
            let limits = format!("{MOST_CPUS} CPUs on a node, {MOST_CPUS_IN_ALL} in all, and a petabyte of memory");
            return refuse(format!("is {count}, and a task may have {limits}; cpu and memory are those of one rank"));
        }
        let all = if count == 1 { self } else { self.times(per_node).times(nodes) };
        Ok(Self { ranks: Some(ranks), ..all })
    }

    pub fn nodes(self) -> u32 {
        self.ranks.map_or(1, |ranks| ranks.nodes)
    }

    /// The part that is on one node.
    pub fn per_node(self) -> Self {
        let nodes = self.nodes();
        let (cpu, memory, gpu) =
            (self.cpu.div_ceil(nodes), self.memory.div_ceil(nodes.into()), self.gpu.div_ceil(nodes));
        Self { cpu, memory, gpu, ranks: None, ..self }
    }

    /// The resources that `tasks` such tasks need to run side by side.
    pub fn times(self, tasks: u32) -> Self {
        let gpu = (self.gpu * tasks).div_ceil(self.tasks_per_gpu.unwrap_or(1));
        Self {
            cpu: self.cpu * tasks,
            memory: self.memory.saturating_mul(tasks.into()),
            gpu,
            tasks_per_gpu: None,
            ..self
        }
    }

    /// How many such tasks fit on so many GPUs. Any number do if they need none.
    pub fn fit_on_gpus(self, gpus: u32) -> u32 {
        gpus.checked_div(self.gpu).map_or(u32::MAX, |tasks| tasks.saturating_mul(self.tasks_per_gpu.unwrap_or(1)))
    }

    pub fn mebibytes(self) -> Option<u64> {
        (self.memory > 0).then(|| self.memory.div_ceil(1 << 20))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn of(given: Value) -> Result<Resources, String> {
        Resources::new(&serde_json::from_value(given).unwrap()).map_err(|invalid| invalid.to_string())
    }

    #[test]
    fn a_task_with_ranks_takes_room_for_as_many_on_each_node_as_the_fullest_has() {
        let all = of(json!({"nodes": 2, "ranks": 5, "cpu": 2, "memory": "1Gi", "gpu": 0.5})).unwrap();
        assert_eq!((all.cpu, all.memory >> 30, all.gpu, all.nodes()), (12, 6, 4, 2));
        assert_eq!(all.per_node(), Resources { cpu: 6, memory: 3 << 30, gpu: 2, ..Resources::default() });
        assert_eq!(of(json!({"nodes": 3})).unwrap().ranks, Some(Ranks { count: 3, nodes: 3, cpu: 1 }));
        assert_eq!(of(json!({"ranks": "4"})).unwrap().ranks, Some(Ranks { count: 4, nodes: 1, cpu: 1 }));
        assert_eq!(of(json!({"cpu": 4})).unwrap().ranks, None);
    }

    #[test]
    fn ranks_that_cannot_be_are_refused_by_field() {
        for (given, words) in [
            (json!({"nodes": 4, "ranks": 2}), "ranks: is 2, which is fewer than the 4 nodes"),
            (json!({"ranks": "1.5"}), "ranks: is 1.5; give a whole number"),
            (json!({"nodes": 0}), "nodes: is 0"),
            (json!({"ranks": 100_000, "cpu": 4096}), "those of one rank"),
            (json!({"ranks": 2000, "memory": "1000Ti"}), "memory: is"),
            (json!({"ranks": 2000, "memory": "1Ti"}), "a petabyte"),
        ] {
            assert!(of(given.clone()).unwrap_err().contains(words), "{:?}", of(given));
        }
    }
}
