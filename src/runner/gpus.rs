//! Gives each attempt its own share of the job's GPUs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crate::files::{create, with_path};
use crate::wire::job_spec::JobSpec;

/// The variables in which schedulers list a job's devices. If none of them is set, tasks get the first.
const VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"];

pub struct Gpus {
    variable: &'static str,
    devices: Vec<String>,
    per_task: usize,
    /// Where the jobs of a machine with no scheduler lock its devices.
    locks: Option<PathBuf>,
}

/// The GPUs of one attempt. Dropping this value releases them.
pub struct GpuAllocation {
    pub variable: &'static str,
    pub devices: String,
    _locks: Vec<File>,
}

impl Gpus {
    /// A job that is confined to its devices, as under OAR and Kubernetes, is told nothing and counts them from 0.
    pub fn of(job_spec: &JobSpec, locks: &Path) -> io::Result<Option<Self>> {
        if job_spec.gpus == 0 {
            return Ok(None);
        }
        let count = job_spec.machine_gpus.unwrap_or(job_spec.gpus * job_spec.slots);
        let listed = |name: &&'static str| Some((*name, std::env::var(name).ok().filter(|list| !list.is_empty())?));
        let (variable, devices) = match VARIABLES.iter().find_map(listed) {
            Some((variable, list)) => (variable, list.split(',').map(|device| device.trim().into()).collect()),
            None => (VARIABLES[0], (0..count).map(|device| device.to_string()).collect::<Vec<_>>()),
        };
        if devices.len() < count as usize {
            return Err(io::Error::other(format!(
                "{count} GPUs are needed, and {variable} is {:?}",
                devices.join(",")
            )));
        }
        Ok(Some(Self {
            variable,
            devices,
            per_task: job_spec.gpus as usize,
            locks: job_spec.machine_gpus.map(|_| locks.into()),
        }))
    }

    pub fn take(&self, slot: u32) -> io::Result<GpuAllocation> {
        let allocation =
            |devices: &[String], _locks| GpuAllocation { variable: self.variable, devices: devices.join(","), _locks };
        let Some(dir) = &self.locks else {
            return Ok(allocation(&self.devices[slot as usize * self.per_task..][..self.per_task], Vec::new()));
        };
        // Whoever holds this lock chooses alone, so two tasks cannot each take half of what both need.
        let chooser = create(&dir.join("turn"), 0o600)?;
        with_path(dir, chooser.lock())?;
        loop {
            let (mut devices, mut locks) = (Vec::new(), Vec::new());
            for (number, device) in self.devices.iter().enumerate() {
                let lock = create(&dir.join(number.to_string()), 0o600)?;
                if locks.len() < self.per_task && lock.try_lock().is_ok() {
                    devices.push(device.clone());
                    locks.push(lock);
                }
            }
            if locks.len() == self.per_task {
                return Ok(allocation(&devices, locks));
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }
}
