//! The variables that make `$SWEEP_LAUNCHER`, `mpirun` and `srun` start exactly a task's ranks, on its own nodes.

use std::ffi::OsString;
use std::fs;
use std::io;
use std::path::Path;

use super::{HOSTFILE, LAUNCHER, Node, REMOTE_SHELL};
use crate::command::Variables;
use crate::files::with_path;
use crate::share::inherited;
use crate::wire::job_spec::{JobSpec, RanksSpec};

// Each list has the names of Open MPI 4 and Open MPI 5, or of MPICH and Intel MPI.
const DEFAULT_HOSTFILE: [&str; 4] =
    ["OMPI_MCA_orte_default_hostfile", "PRTE_MCA_prte_default_hostfile", "HYDRA_HOST_FILE", "I_MPI_HYDRA_HOST_FILE"];
const REMOTE_SHELL_PROGRAM: [&str; 4] =
    ["OMPI_MCA_plm_rsh_agent", "PRTE_MCA_plm_ssh_agent", "HYDRA_LAUNCHER_EXEC", "I_MPI_HYDRA_BOOTSTRAP_EXEC"];
const HYDRA_METHOD: [&str; 2] = ["HYDRA_LAUNCHER", "I_MPI_HYDRA_BOOTSTRAP"];
/// Only the first node can reach the others through our remote shell.
const NO_TREE_SPAWN: [&str; 2] = ["OMPI_MCA_plm_rsh_no_tree_spawn", "PRTE_MCA_plm_ssh_no_tree_spawn"];
/// Our remote shell is `sh`, whatever the user's login shell is.
const SAME_SHELL: [&str; 2] = ["OMPI_MCA_plm_rsh_assume_same_shell", "PRTE_MCA_plm_ssh_assume_same_shell"];
const SESSION_DIR: [&str; 2] = ["OMPI_MCA_orte_tmpdir_base", "PRTE_MCA_prte_tmpdir_base"];

fn each<const N: usize>(names: [&str; N], value: impl Into<OsString>) -> [(String, OsString); N] {
    let value = value.into();
    names.map(|name| (name.into(), value.clone()))
}

/// `folder` is the job's folder for ranks.
pub fn for_job(job_spec: &JobSpec, spec: &RanksSpec, nodes: &[Node], folder: &Path) -> io::Result<Variables> {
    let hostfile = folder.join(HOSTFILE);
    let mut variables = Vec::from(each(DEFAULT_HOSTFILE, &hostfile));
    variables.extend(each(["SWEEP_HOSTFILE"], &hostfile));
    variables.extend(each(["SWEEP_LAUNCHER"], folder.join(LAUNCHER)));
    variables.extend(each(["SWEEP_RANKS"], spec.count.to_string()));
    variables.extend(each(["SWEEP_NODES"], spec.nodes.to_string()));
    if nodes.len() == 1 {
        variables.extend(each(HYDRA_METHOD, "fork"));
    } else if !spec.access.starts_ranks {
        variables.extend(each(REMOTE_SHELL_PROGRAM, folder.join(REMOTE_SHELL)));
        variables.extend(each(HYDRA_METHOD, "rsh"));
        variables.extend(each(NO_TREE_SPAWN, "1"));
        variables.extend(each(SAME_SHELL, "0"));
    }
    if inherited("SLURM_JOB_ID").is_some() {
        variables.extend(of_slurm(job_spec, spec, nodes));
    }
    // Open MPI reads these files itself, and would start a rank for each CPU of the job.
    if inherited("PE_HOSTFILE").is_some() {
        let queue = inherited("QUEUE").unwrap_or_default();
        let line = |Node { name, ranks }: &Node| format!("{name} {ranks} {queue}@{name} UNDEFINED\n");
        let path = folder.join("pe_hostfile");
        with_path(&path, fs::write(&path, nodes.iter().map(line).collect::<String>()))?;
        variables.extend(each(["PE_HOSTFILE"], path));
        variables.extend(each(["NSLOTS"], spec.count.to_string()));
    }
    if inherited("PBS_NODEFILE").is_some() {
        let lines = |Node { name, ranks }: &Node| format!("{name}\n").repeat(*ranks as usize);
        let path = folder.join("pbs_nodefile");
        with_path(&path, fs::write(&path, nodes.iter().map(lines).collect::<String>()))?;
        variables.extend(each(["PBS_NODEFILE"], path));
        variables.extend(each(["NCPUS"], job_spec.share.task_cpus.to_string()));
    }
    Ok(variables)
}

/// Makes the job look like one that was submitted with `--ntasks` for one task's ranks.
fn of_slurm(job_spec: &JobSpec, spec: &RanksSpec, nodes: &[Node]) -> Variables {
    let by_node: Vec<_> = nodes.iter().map(|node| node.ranks.to_string()).collect();
    // Where memory comes with CPUs, a rank needs all that the job has asked for it.
    let for_memory = inherited("SLURM_MEM_PER_CPU").and(inherited("SLURM_CPUS_PER_TASK"));
    let cpus = for_memory.unwrap_or(job_spec.share.task_cpus.to_string());
    let mut variables = Vec::from(each(["SLURM_NTASKS", "SLURM_NPROCS"], spec.count.to_string()));
    variables.extend(each(["SLURM_NTASKS_PER_NODE"], spec.on_first_node().to_string()));
    variables.extend(each(["SLURM_TASKS_PER_NODE"], by_node.join(",")));
    variables.extend(each(["SLURM_TRES_PER_TASK"], format!("cpu={cpus}")));
    variables.extend(each(["SLURM_CPUS_PER_TASK", "SRUN_CPUS_PER_TASK"], cpus));
    // A pool's --export=NONE would also keep the parameters from the ranks.
    variables.extend(each(["SLURM_EXPORT_ENV"], "ALL"));
    variables
}

/// A session that Open MPI has left behind can make a later one fail, so each attempt has a folder of its own.
pub fn for_attempt(session_dir: &Path) -> Variables {
    each(SESSION_DIR, session_dir).into()
}
