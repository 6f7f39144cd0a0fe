//! Tells each task its own share of the job, so that it behaves as it would in a job of its own.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;

use crate::command::Variables;
use crate::files::with_path;
use crate::wire::job_spec::{JobSpec, RanksSpec};

const OPENMP: &str = "OMP_NUM_THREADS";
/// Each of these tells some library how many threads to start. Without it, the library takes all CPUs that it sees.
const THREAD_COUNTS: [&str; 11] = [
    OPENMP,
    "MKL_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "NUMEXPR_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
    "POLARS_MAX_THREADS",
    "JULIA_NUM_THREADS",
    "GOMAXPROCS",
    "PYTHON_CPU_COUNT",
];
/// HTCondor also sets these to the CPUs of the whole job. They are corrected, but never added.
const SET_BY_HTCONDOR: [&str; 5] =
    ["OMP_THREAD_LIMIT", "CUBACORES", "ROOT_MAX_THREADS", "TF_NUM_THREADS", "TF_LOOP_PARALLEL_ITERATIONS"];
/// Each MPI launcher would bind its ranks to the first cores, whatever else runs there.
const NO_BINDING: [(&str, &str); 3] = [
    ("OMPI_MCA_hwloc_base_binding_policy", "none"),
    ("PRTE_MCA_hwloc_default_binding_policy", "none"),
    ("I_MPI_PIN", "off"),
];
/// The names under which OAR gives the file that has a line for each core of the job.
const OAR_NODE_FILES: [&str; 4] = ["OAR_NODEFILE", "OAR_NODE_FILE", "OAR_FILE_NODES", "OAR_RESOURCE_FILE"];

pub fn inherited(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// The size of a job.
#[derive(Debug, Clone, Copy)]
pub struct JobSize {
    /// The CPUs that the scheduler has given the job, if it says so.
    pub cpus: Option<u32>,
    /// How many tasks run at once.
    pub slots: u32,
}

/// The variables that every task of the job gets. A task's own `env` overrides them. `work` is the job's directory,
/// and `of_ranks` are the variables for tasks that have ranks.
pub fn variables(job_spec: &JobSpec, size: JobSize, work: &Path, of_ranks: &Variables) -> io::Result<Variables> {
    let mut variables = thread_counts(job_spec, size);
    let shares_job = size.slots > 1 || job_spec.machine_gpus.is_some();
    // Open MPI binds a rank to one core, however many CPUs the rank has. Nor need the job have its nodes to itself.
    if shares_job || job_spec.ranks.is_some() {
        let unset = NO_BINDING.into_iter().filter(|(name, _)| inherited(name).is_none());
        variables.extend(unset.map(|(name, value)| (name.into(), value.into())));
    }
    if shares_job {
        variables.extend(slurm_share(job_spec, size.slots));
        variables.extend(oar_share(job_spec, work)?);
        variables.extend(grid_engine_share(job_spec, work)?);
        variables.extend(pbs_share(job_spec, work)?);
    }
    // The job has asked for one Slurm task with all of its CPUs, so `srun -n 2` may be refused unless it overcommits. But a
    // Slurm that does not set SLURM_TRES_PER_TASK, as before 23.11, then gives each rank of an exact step a single core.
    let may_overcommit = size.slots == 1 || inherited("SLURM_TRES_PER_TASK").is_some();
    if inherited("SLURM_JOB_ID").is_some() && may_overcommit && job_spec.ranks.is_none() {
        variables.push(("SLURM_OVERCOMMIT".into(), "1".into()));
    }
    variables.retain(|(name, _)| of_ranks.iter().all(|(other, _)| other != name));
    variables.extend_from_slice(of_ranks);
    let is_the_users = |name: &String| {
        job_spec.share.pool_variables.contains(name)
            || job_spec.parameters.contains(name)
            || job_spec.recipe.env.iter().any(|(own, _)| own == name)
    };
    variables.retain(|(name, _)| !is_the_users(name));
    Ok(variables)
}

fn thread_counts(job_spec: &JobSpec, size: JobSize) -> Variables {
    // A count of the whole job's CPUs comes from the scheduler, or from a `setup` that was copied from a job script.
    // Any other count is the user's choice.
    let whole_job =
        [size.cpus, Some(job_spec.share.slot_cpus * job_spec.slots)].map(|cpus| cpus.map(|n| n.to_string()));
    let has_scheduler = job_spec.machine_gpus.is_none();
    let is_for_whole_job = |name: &str| has_scheduler && inherited(name).is_some_and(|n| whole_job.contains(&Some(n)));

    // Several libraries obey OMP_NUM_THREADS only while their own variable is unset.
    let user_sets_openmp = job_spec.recipe.env.iter().any(|(name, _)| name == OPENMP)
        || job_spec.parameters.iter().chain(&job_spec.share.pool_variables).any(|name| name == OPENMP)
        || (inherited(OPENMP).is_some() && !is_for_whole_job(OPENMP));
    let missing = THREAD_COUNTS.into_iter().filter(|name| !user_sets_openmp && inherited(name).is_none());
    let too_large = THREAD_COUNTS.into_iter().chain(SET_BY_HTCONDOR).filter(|name| is_for_whole_job(name));
    missing.chain(too_large).map(|name| (name.into(), job_spec.share.task_cpus.to_string().into())).collect()
}

/// The CPUs that a task has asked for on the job's first node.
fn cpus_on_node(job_spec: &JobSpec) -> u32 {
    job_spec.share.task_cpus * job_spec.ranks.as_ref().map_or(1, RanksSpec::on_first_node)
}

/// Under Slurm, makes `srun` in a task take only the task's share. Otherwise each step would wait for the whole job.
fn slurm_share(job_spec: &JobSpec, slots: u32) -> Variables {
    if inherited("SLURM_CPUS_PER_TASK").or(inherited("SLURM_JOB_ID")).is_none() {
        return Vec::new();
    }
    let cpus = job_spec.share.task_cpus;
    let mut variables = vec![("SLURM_EXACT", "1".into()), ("SLURM_TRES_PER_TASK", format!("cpu={cpus}"))];
    variables.extend(["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"].map(|name| (name, cpus.to_string())));
    let on_node = cpus_on_node(job_spec).to_string();
    variables.extend(["SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE"].map(|name| (name, on_node.clone())));
    // Memory that is given for each CPU is divided already. With 0, a step shares the job's memory with all others.
    if inherited("SLURM_MEM_PER_CPU").is_none() {
        let whole = inherited("SLURM_MEM_PER_NODE").and_then(|mebibytes| mebibytes.parse::<u64>().ok());
        variables.push(("SLURM_MEM_PER_NODE", (whole.unwrap_or(0) / u64::from(slots)).to_string()));
    }
    if job_spec.gpus > 0 {
        variables.push(("SLURM_GRES", format!("gpu:{}", job_spec.gpus)));
        variables.push(("SLURM_GPUS_ON_NODE", job_spec.gpus.to_string()));
    } else {
        variables.push(("SLURM_GRES", "none".into()));
    }
    variables.into_iter().map(|(name, value)| (name.into(), value.into())).collect()
}

/// Writes a copy of the node file that a variable names, with a line for each of a task's own CPUs.
fn own_node_file(variable: &str, job_spec: &JobSpec, work: &Path) -> io::Result<Option<OsString>> {
    let Some(cores) = inherited(variable).and_then(|path| fs::read_to_string(path).ok()) else { return Ok(None) };
    let own: String = cores.split_inclusive('\n').take(cpus_on_node(job_spec) as usize).collect();
    let path = work.join("nodes");
    with_path(&path, fs::write(&path, own))?;
    Ok(Some(path.into()))
}

fn oar_share(job_spec: &JobSpec, work: &Path) -> io::Result<Variables> {
    let file = own_node_file(OAR_NODE_FILES[0], job_spec, work)?;
    Ok(file.iter().flat_map(|file| OAR_NODE_FILES.map(|name| (name.into(), file.clone()))).collect())
}

fn pbs_share(job_spec: &JobSpec, work: &Path) -> io::Result<Variables> {
    let Some(file) = own_node_file("PBS_NODEFILE", job_spec, work)? else { return Ok(Vec::new()) };
    Ok(vec![("PBS_NODEFILE".into(), file), ("NCPUS".into(), job_spec.share.task_cpus.to_string().into())])
}

/// Under Grid Engine, gives tasks their own number of slots, and a file of hosts that says the same.
fn grid_engine_share(job_spec: &JobSpec, work: &Path) -> io::Result<Variables> {
    let Some(hosts) = inherited("PE_HOSTFILE").and_then(|path| fs::read_to_string(path).ok()) else {
        return Ok(Vec::new());
    };
    let slots = cpus_on_node(job_spec).to_string();
    // A line has a host, its slots, its queue and its binding.
    let mut fields: Vec<_> = hosts.lines().next().unwrap_or_default().split_whitespace().collect();
    if let Some(field) = fields.get_mut(1) {
        *field = &slots;
    }
    let path = work.join("pe_hostfile");
    with_path(&path, fs::write(&path, fields.join(" ") + "\n"))?;
    Ok(vec![("PE_HOSTFILE".into(), path.into()), ("NSLOTS".into(), slots.into())])
}
