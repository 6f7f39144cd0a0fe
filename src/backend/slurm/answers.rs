//! Interprets what Slurm says: why it has refused a job, why a job waits or has ended, and what a node has.

use crate::backend::scheduler::JobStatus;
use crate::engine::{Cause, Grant, SchedulerReason, SchedulerState};
use crate::fault::{Fault, FaultKind};

/// The states of a job that has ended badly. A job in a state that is not known here is taken to be alive.
const FAILED_STATES: [(&str, Cause); 8] = [
    ("BOOT_FAIL", Cause::Site),
    ("CANCELLED", Cause::Unknown),
    ("DEADLINE", Cause::Site),
    ("FAILED", Cause::Unknown),
    ("NODE_FAIL", Cause::Site),
    ("OUT_OF_MEMORY", Cause::Memory),
    ("PREEMPTED", Cause::Site),
    ("TIMEOUT", Cause::Walltime),
];
/// The reasons for which a pending job can never start, in any partition. `InvalidAccount` is not one, since Slurm 23.11
/// and 24.05 show it for healthy jobs where there is no accounting. Nor is a hold, which an administrator may lift.
const PERMANENT_REASONS: [&str; 4] =
    ["DependencyNeverSatisfied", "ReservationDeleted", "JobHoldMaxRequeue", "InvalidQOS"];
/// The reasons for which a pending job can never start in one partition.
const PARTITION_REASONS: [&str; 6] =
    ["PartitionConfig", "PartitionTimeLimit", "BadConstraints", "AccountNotAllowed", "QOSNotAllowed", "MaxMemPerLimit"];
pub const TOO_FEW_CPUS: &str = "QOSMinCpu";

/// Parts of Slurm's words in lower case, each with what to do about them. The first match counts.
const REMEDIES: [(&[&str], &str); 10] = [
    (&["qosmincpu"], "set spec.limits.cpuPerJob to at least the site's minimum"),
    (
        &["mem-per-cpu", "mem_per_cpu"],
        "set spec.slurm.memoryPerCore to what you would give to --mem-per-cpu, such as 2Gi",
    ),
    (&["no cluster", "--cluster"], "check spec.slurm.cluster"),
    (&["invalid account", "accountnotallowed", "--account"], "check spec.slurm.account"),
    (&["invalid qos", "invalidqos", "qosnotallowed"], "check spec.slurm.qos"),
    (&["invalid partition", "no partition"], "check spec.slurm.partition"),
    (&["timelimit", "maxwall", "time limit is", "time limit spec"], "set spec.limits.walltime to what the site allows"),
    (&["feature", "constraint"], "check spec.slurm.constraint"),
    (&["memory", "maxmem", "--mem"], "check the task's resources.memory, or set spec.slurm.memoryPerCore"),
    (
        &["gres", "gpu", "cpu", "processors", "node configuration", "partitionconfig"],
        "check spec.limits.cpuPerJob and gpuPerJob, spec.slurm.gpuType and the task's resources",
    ),
];

pub fn remedy(lower_case: &str) -> Option<&'static str> {
    REMEDIES.iter().find(|(parts, _)| parts.iter().any(|part| lower_case.contains(part))).map(|(_, remedy)| *remedy)
}

/// Whether a refusal is for the number of jobs: those of the user, the account or the QOS, or of the whole cluster.
pub fn is_over_job_limit(stderr: &str) -> bool {
    stderr.contains("SubmitJob") || stderr.contains("Resource temporarily unavailable")
}

fn never_starts(reason: &str, has_one_partition: bool) -> bool {
    let limit = reason.trim_end_matches("Limit");
    let is_limit_on_one_job = limit.ends_with("PerJob") || limit.ends_with("PerNode");
    let is_too_large = is_limit_on_one_job && (reason.starts_with("QOSMax") || reason.starts_with("AssocMax"));
    // For a list of partitions, Slurm shows the reason of whichever it has tried last. Each may have a QOS of its own.
    let rules_out_partition = PARTITION_REASONS.contains(&reason) || is_too_large || reason.starts_with("QOSMin");
    PERMANENT_REASONS.contains(&reason)
        || reason.ends_with("requeued held")
        || (rules_out_partition && has_one_partition)
}

/// Interprets the state, the reason and the partitions that squeue prints for a job.
pub fn job_status(state: &str, reason: &str, partitions: &str) -> JobStatus {
    if let Some(&(_, cause)) = FAILED_STATES.iter().find(|(name, _)| *name == state) {
        let reason = SchedulerReason { words: format!("Slurm ended it as {state}"), cause };
        return JobStatus { reason: Some(reason), ..SchedulerState::Ended.into() };
    }
    match state {
        "COMPLETED" => SchedulerState::Ended.into(),
        "SUSPENDED" | "STOPPED" => SchedulerState::Suspended.into(),
        "PENDING" if never_starts(reason, !partitions.contains(',')) => {
            let remedy =
                remedy(&reason.to_lowercase()).unwrap_or("check spec.slurm, spec.limits and the task's resources");
            let fault =
                Fault::new(FaultKind::CannotStart, format!("Slurm can never start our jobs ({reason}); {remedy}"));
            let too_small = SchedulerReason { words: reason.into(), cause: Cause::TooSmall };
            let reason = reason.starts_with(TOO_FEW_CPUS).then_some(too_small);
            JobStatus { fault: Some(fault), reason, ..SchedulerState::Alive.into() }
        }
        "PENDING" if reason != "None" => JobStatus { reason: Some(reason.into()), ..SchedulerState::Alive.into() },
        _ => SchedulerState::Alive.into(),
    }
}

/// Reads the CPUs and the node from `Job 3 to start at TIME using 8 processors on nodes NODE in partition NAME`.
pub fn planned_allocation(stderr: &str) -> Option<(u32, &str)> {
    let (cpus, rest) = stderr.split_once(" using ")?.1.split_once(" processors on nodes ")?;
    let node = rest.split_whitespace().next().filter(|node| !node.starts_with('-'))?;
    Some((cpus.parse().ok()?, node))
}

/// Reads what a job can have of a node from the output of `scontrol show node`.
pub fn node_size(text: &str) -> Option<Grant> {
    let value = |name: &str| text.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('='));
    let number = |name| value(name)?.parse::<u32>().ok();
    // An entry is such as `gpu:a100:4(S:0-1)`.
    let gpus_in = |entry: &str| entry.strip_prefix("gpu:")?.split('(').next()?.rsplit(':').next()?.parse::<u32>().ok();
    let mebibytes = number("RealMemory")?.saturating_sub(number("MemSpecLimit").unwrap_or(0));
    Some(Grant {
        cpus: number("CPUEfctv").or(number("CPUTot"))?,
        memory: u64::from(mebibytes) << 20,
        gpus: value("Gres").unwrap_or_default().split(',').filter_map(gpus_in).fold(0, u32::saturating_add),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_is_unable_to_start_only_when_that_is_sure() {
        for (reason, partitions, is_sure) in [
            ("PartitionTimeLimit", "short", true),
            ("PartitionTimeLimit", "main,short", false),
            ("QOSMaxMemoryPerJob", "main", true),
            ("QOSMaxMemoryPerJob", "main,big", false),
            ("DependencyNeverSatisfied", "main,big", true),
            ("QOSMaxJobsPerUserLimit", "main", false),
            ("InvalidAccount", "main", false),
            ("JobHeldAdmin", "main", false),
        ] {
            let status = job_status("PENDING", reason, partitions);
            assert_eq!(status.fault.is_some(), is_sure, "{reason} in {partitions}");
            assert_eq!(status.reason.is_none(), is_sure, "{reason} in {partitions}");
        }
    }

    #[test]
    fn a_remedy_names_the_field() {
        let policy = "Job violates accounting/QOS policy (job submit limit, user's size and/or time limits)";
        for (words, field) in [
            (format!("QOSMinCpuNotSatisfied {policy}"), "limits.cpuPerJob"),
            (format!("QOSMaxWallDurationPerJobLimit {policy}"), "limits.walltime"),
            ("Invalid account or account/partition combination specified".into(), "slurm.account"),
            ("--mem is not allowed in partition shared; use --mem-per-cpu".into(), "slurm.memoryPerCore"),
            ("Invalid generic resource (gres) specification".into(), "slurm.gpuType"),
        ] {
            assert!(remedy(&words.to_lowercase()).unwrap().contains(field), "{words}");
            assert!(!is_over_job_limit(&words));
        }
        assert!(is_over_job_limit(&format!("AssocMaxSubmitJobLimit {policy}")));
    }

    #[test]
    fn a_whole_node_is_read_from_a_dry_run_and_the_nodes_description() {
        let dry_run = "sbatch: Job 3 to start at 2026-12-31T15:41:53 using 8 processors on nodes n3 in partition whole";
        assert_eq!(planned_allocation(dry_run), Some((8, "n3")));
        let node = "NodeName=n3 CPUEfctv=8 CPUTot=10 Gres=gpu:a100:2(S:0,1),tmp:9 RealMemory=1100 MemSpecLimit=76";
        assert_eq!(node_size(node), Some(Grant { cpus: 8, memory: 1 << 30, gpus: 2 }));
    }
}
