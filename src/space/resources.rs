//! What one task needs of a node.

use serde::{Deserialize, Serialize};

use super::Invalid;
use super::classes::variable_parts;
use crate::api::{self, Quantity, Scalar};

const MOST_CPUS: f64 = 4096.0;
const MOST_GPUS: f64 = 64.0;
const MEMORY: std::ops::RangeInclusive<f64> = 1_048_576.0..=1e15;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: u32,
    /// The memory in bytes, or 0 to take whatever the site gives.
    pub memory: u64,
    pub gpu: u32,
    /// Set for a task that needs only a part of its one GPU: how many such tasks share it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub tasks_per_gpu: Option<u32>,
}

impl Default for Resources {
    fn default() -> Self {
        Self { cpu: 1, memory: 0, gpu: 0, tasks_per_gpu: None }
    }
}

impl std::ops::Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let gpu = self.gpu + other.gpu;
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory, gpu, tasks_per_gpu: None }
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

impl Resources {
    /// What is the same for all tasks of a step. A resource that uses a parameter has its default here.
    pub fn new(given: &api::Resources) -> Result<Self, Invalid> {
        let [cpu, memory, gpu] = variable_parts(given).map(|part| part.is_none());
        Self::of_one_task(&api::Resources {
            cpu: given.cpu.clone().filter(|_| cpu),
            memory: given.memory.clone().filter(|_| memory),
            gpu: given.gpu.clone().filter(|_| gpu),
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
        Ok(Self { cpu: cpu as u32, memory, gpu, tasks_per_gpu })
    }

    /// The resources that `tasks` such tasks need to run side by side.
    pub fn times(self, tasks: u32) -> Self {
        let gpu = (self.gpu * tasks).div_ceil(self.tasks_per_gpu.unwrap_or(1));
        Self { cpu: self.cpu * tasks, memory: self.memory * u64::from(tasks), gpu, tasks_per_gpu: None }
    }

    /// How many such tasks fit on so many GPUs. Any number do if they need none.
    pub fn fit_on_gpus(self, gpus: u32) -> u32 {
        gpus.checked_div(self.gpu).map_or(u32::MAX, |tasks| tasks.saturating_mul(self.tasks_per_gpu.unwrap_or(1)))
    }

    pub fn mebibytes(self) -> Option<u64> {
        (self.memory > 0).then(|| self.memory.div_ceil(1 << 20))
    }
}
