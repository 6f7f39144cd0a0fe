//! What one task needs of a node.

use serde::{Deserialize, Serialize};

use super::Invalid;
use crate::api::{self, Quantity};

const MOST_CPUS: f64 = 4096.0;
const MEMORY: std::ops::RangeInclusive<f64> = 1_048_576.0..=1e15;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu: u32,
    /// The memory in bytes, or 0 to take whatever the site gives.
    pub memory: u64,
    pub gpu: u32,
}

impl Default for Resources {
    fn default() -> Self {
        Self { cpu: 1, memory: 0, gpu: 0 }
    }
}

impl std::ops::Add for Resources {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory, gpu: self.gpu + other.gpu }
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

impl Resources {
    pub fn new(given: &api::Resources) -> Result<Self, Invalid> {
        let refuse = |problem| Invalid::new("spec.task.resources.cpu", problem);
        let cpu = given.cpu.as_ref().map_or(Ok(1.0), Quantity::amount).map_err(refuse)?.ceil();
        if !(1.0..=MOST_CPUS).contains(&cpu) {
            return Err(refuse(format!("is {cpu}; give from 1 to {MOST_CPUS} CPUs")));
        }
        let memory = bytes("spec.task.resources.memory", given.memory.as_ref())?.unwrap_or(0);
        Ok(Self { cpu: cpu as u32, memory, gpu: given.gpu.map_or(0, i32::unsigned_abs) })
    }

    /// The resources that `tasks` such tasks need to run side by side.
    pub fn times(self, tasks: u32) -> Self {
        Self { cpu: self.cpu * tasks, memory: self.memory * u64::from(tasks), gpu: self.gpu * tasks }
    }

    pub fn mebibytes(self) -> Option<u64> {
        (self.memory > 0).then(|| self.memory.div_ceil(1 << 20))
    }
}
