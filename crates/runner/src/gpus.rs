//! Gives each attempt its own share of the job's GPUs.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use crate::files::{children, create, with_path};
use crate::sys::lock;
use crate::wire::job_spec::JobSpec;

const CUDA: &str = "CUDA_VISIBLE_DEVICES";
const ROCR: &str = "ROCR_VISIBLE_DEVICES";
/// The variables in which schedulers list a job's devices.
pub const VARIABLES: [&str; 3] = [CUDA, ROCR, "ZE_AFFINITY_MASK"];
/// What Slurm, users and HTCondor put in such a variable to say that there is no device.
const NO_DEVICE: [&str; 3] = ["NoDevFiles", "-1", "10000"];

/// How many devices with this prefix and a number can be opened. A cgroup keeps a job from those of other jobs.
fn count_devices(dir: &str, prefix: &str) -> usize {
    let is_device = |path: &PathBuf| {
        let number = path.file_name().and_then(|name| name.to_str()?.strip_prefix(prefix)?.parse::<u32>().ok());
        number.is_some() && File::open(path).is_ok()
    };
    children(Path::new(dir)).into_iter().filter(is_device).count()
}

pub fn has_amd_driver() -> bool {
    File::open("/dev/kfd").is_ok() && count_devices("/dev", "nvidia") == 0
}

/// Counts the GPUs that this job can use, and returns the variable that selects among them.
fn find_devices() -> (&'static str, usize) {
    if has_amd_driver() {
        return (ROCR, count_devices("/dev/dri", "renderD"));
    }
    // NVIDIA's device files may not exist until its library is first used, and WSL has none.
    let Ok(listing) = Command::new("nvidia-smi").arg("-L").stdin(Stdio::null()).output() else {
        return (CUDA, count_devices("/dev", "nvidia"));
    };
    (CUDA, String::from_utf8_lossy(&listing.stdout).lines().filter(|line| line.starts_with("GPU ")).count())
}

/// The variable that lists a job's GPUs, and those GPUs. `needed` is how many the job, or its machine, is to have.
fn devices_of_job(needed: usize, has_scheduler: bool) -> io::Result<(&'static str, Vec<String>)> {
    let listed = |name: &&'static str| Some((*name, std::env::var(name).ok().filter(|list| !list.is_empty())?));
    if let Some((variable, list)) = VARIABLES.iter().find_map(listed) {
        let devices = list.split(',').map(str::trim).filter(|device| !NO_DEVICE.contains(device));
        let devices: Vec<_> = devices.map(String::from).collect();
        if devices.len() < needed {
            return Err(io::Error::other(format!("{needed} GPUs are needed, and {variable} is {list:?}")));
        }
        return Ok((variable, devices));
    }
    // A job that is confined to its devices, as under OAR and Kubernetes, is told nothing and counts them from 0.
    let (variable, found) = find_devices();
    if found < needed {
        return Err(io::Error::other(format!(
            "{needed} GPUs are needed, and the job has {found}; check the pool's limits.gpuPerJob and its options for \
             the scheduler, or list the devices in {variable} in its setup"
        )));
    }
    if found > needed && has_scheduler {
        return Err(io::Error::other(format!(
            "the job sees {found} GPUs, and the scheduler has not said which {needed} are its own; list those in \
             {variable} in the pool's setup"
        )));
    }
    Ok((variable, (0..needed).map(|device| device.to_string()).collect()))
}

pub struct Gpus {
    variable: &'static str,
    devices: Vec<String>,
    per_task: usize,
    /// How many tasks share one device.
    tasks_per_gpu: usize,
    /// The devices that this job's tasks have locked, for as long as any of them runs.
    in_use: Mutex<Vec<Weak<LockedDevices>>>,
    /// Where the jobs of a machine with no scheduler lock its devices.
    locks: Option<PathBuf>,
}

/// The GPUs of one attempt. Dropping this value releases them.
pub struct GpuAllocation {
    pub variable: &'static str,
    pub devices: String,
    _locked: Option<Arc<LockedDevices>>,
}

struct LockedDevices {
    devices: String,
    _locks: Vec<File>,
}

impl Gpus {
    /// Fails unless the job has the GPUs that it asked for.
    pub fn of(job_spec: &JobSpec, locks: &Path) -> io::Result<Option<Self>> {
        if job_spec.gpus == 0 {
            return Ok(None);
        }
        let tasks_per_gpu = job_spec.tasks_per_gpu.unwrap_or(1);
        let count = job_spec.machine_gpus.unwrap_or((job_spec.gpus * job_spec.slots).div_ceil(tasks_per_gpu));
        let (variable, devices) = devices_of_job(count as usize, job_spec.machine_gpus.is_none())?;
        Ok(Some(Self {
            variable,
            devices,
            per_task: job_spec.gpus as usize,
            tasks_per_gpu: tasks_per_gpu as usize,
            in_use: Mutex::default(),
            locks: job_spec.machine_gpus.map(|_| locks.into()),
        }))
    }

    pub fn take(&self, slot: u32) -> io::Result<GpuAllocation> {
        let Some(dir) = &self.locks else {
            let devices = self.devices[slot as usize / self.tasks_per_gpu * self.per_task..][..self.per_task].join(",");
            return Ok(GpuAllocation { variable: self.variable, devices, _locked: None });
        };
        // Whoever holds this lock chooses alone, so two tasks cannot each take half of what both need.
        let chooser = create(&dir.join("turn"), 0o600)?;
        with_path(dir, chooser.lock())?;
        loop {
            if let Some(locked) = self.share_or_lock(dir)? {
                return Ok(GpuAllocation {
                    variable: self.variable,
                    devices: locked.devices.clone(),
                    _locked: Some(locked),
                });
            }
            std::thread::sleep(Duration::from_millis(100));
        }
    }

    /// Joins tasks of this job on a device that has room, or else locks free devices. `None` if too few are free.
    fn share_or_lock(&self, dir: &Path) -> io::Result<Option<Arc<LockedDevices>>> {
        let mut in_use = lock(&self.in_use);
        in_use.retain(|locked| locked.strong_count() > 0);
        let with_room = in_use.iter().find(|locked| locked.strong_count() < self.tasks_per_gpu);
        if let Some(shared) = with_room.and_then(Weak::upgrade) {
            return Ok(Some(shared));
        }
        let (mut devices, mut locks) = (Vec::new(), Vec::new());
        for (number, device) in self.devices.iter().enumerate() {
            let lock = create(&dir.join(number.to_string()), 0o600)?;
            if locks.len() < self.per_task && lock.try_lock().is_ok() {
                devices.push(device.clone());
                locks.push(lock);
            }
        }
        if locks.len() < self.per_task {
            return Ok(None);
        }
        let locked = Arc::new(LockedDevices { devices: devices.join(","), _locks: locks });
        in_use.push(Arc::downgrade(&locked));
        Ok(Some(locked))
    }
}
