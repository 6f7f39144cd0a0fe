//! Runs jobs on Slurm, through `sbatch`, `squeue` and `scancel`. No accounting database is needed.

mod answers;
mod request;

use std::collections::HashMap;
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobVariables;
use super::scheduler::{
    Argv, JobStatus, SSH_TO_NODE, Scheduler, SubmitAnswer, parse_indexes, shared_files_capabilities, to_argv,
    walltime_text,
};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::BackendPoolSpec;
use crate::engine::{Capabilities, Grant, Memory, PoolParams, Spanning};
use crate::fault::Fault;
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::remote::quote;
use crate::space::Invalid;
use crate::wire::call::{Environment, Ran};
use crate::wire::job_spec::NodeAccess;
use crate::wire::layout::JOB_SCRIPT;

pub struct Slurm;

/// The user's variables that would filter what squeue lists or scancel ends, or change what sbatch does.
const VARIABLES_TO_UNSET: &str = "SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_USERS \
    SQUEUE_FORMAT2 SBATCH_WAIT SBATCH_ARRAY_INX SBATCH_CLUSTERS SCANCEL_ACCOUNT SCANCEL_INTERACTIVE SCANCEL_NAME \
    SCANCEL_PARTITION SCANCEL_QOS SCANCEL_STATE SCANCEL_USER SCANCEL_WCKEY";
/// All of Slurm's commands take their cluster from this variable.
const CLUSTER_VARIABLE: &str = "SLURM_CLUSTERS";
/// These phrases in an error of sbatch mean that the exchange broke off, so the controller may have queued the job.
const BROKEN_EXCHANGE: &str = "timed out|Zero Bytes|Unable to contact|Communication|Connection|not connected|Broken pipe|\
    send failure|receive failure|Unexpected m|message length|Header lengths|Protocol authentication";

/// Lists the jobs that an id stands for. squeue may print several members of an array as one id, such as `4_[2-9%2]`.
fn expand_ids(id: &str) -> Vec<JobId> {
    let Some((array, rest)) = id.split_once("_[") else { return vec![id.into()] };
    let indexes = rest.split([']', '%']).next().unwrap_or_default();
    parse_indexes(indexes).map(|index| format!("{array}_{index}").into()).collect()
}

fn squeue<'a>(more: impl IntoIterator<Item = &'a str>) -> Argv {
    to_argv(["squeue", "--me", "--all", "--noheader", "--array", "--states=all"].into_iter().chain(more))
}

impl Kind for Slurm {
    fn name(&self) -> &'static str {
        "slurm"
    }

    fn is_named_in(&self, spec: &BackendPoolSpec) -> bool {
        spec.slurm.is_some()
    }

    fn capabilities(&self) -> Capabilities {
        shared_files_capabilities(Line { per_job: 0.1, base: 3.0 })
    }

    fn cluster(&self, spec: &BackendPoolSpec) -> Option<String> {
        spec.slurm.as_ref()?.cluster.clone()
    }

    fn check(&self, spec: &BackendPoolSpec, params: &mut PoolParams) -> Result<(), Invalid> {
        let options = spec.slurm.clone().unwrap_or_default();
        params.memory = request::memory_per_cpu(&options)?.map_or(Memory::Requested, Memory::PerCpu);
        params.spanning = Spanning::Freely;
        request::check(&options)
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, params)?))
    }
}

impl Scheduler for Slurm {
    fn environment(&self, cluster: Option<&str>) -> Environment {
        Environment {
            // SBATCH_CLUSTERS alone would send jobs to a cluster that squeue and scancel do not look at.
            copy: vec![("SBATCH_CLUSTERS".into(), CLUSTER_VARIABLE.into())],
            unset: VARIABLES_TO_UNSET.split_whitespace().map(String::from).collect(),
            set: cluster.map(|cluster| (CLUSTER_VARIABLE.into(), cluster.into())).into_iter().collect(),
        }
    }

    fn probe_commands(&self, _: &Paths) -> Vec<Argv> {
        vec![to_argv(["scontrol", "show", "config"])]
    }

    fn largest_array(&self, probe_output: &str) -> Option<u32> {
        let text = probe_output.to_lowercase();
        let setting = |name: &str| {
            let after = text.split_once(name)?.1.trim_start_matches([' ', '=']);
            after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
        };
        let limit = ["maxarraysize", "max_array_tasks"].into_iter().filter_map(setting).min()?;
        // A single job is not submitted as an array, so it passes even where arrays are switched off.
        Some(limit.max(1))
    }

    fn job_variables(&self, intent: &Intent) -> JobVariables {
        let number = if intent.packs.len() > 1 { "$SLURM_ARRAY_TASK_ID" } else { "0" };
        // A prolog runs within the walltime, but before the script. Slurm has given the job's end since version 23.02.
        let whole_minutes = intent.walltime.map(|walltime| (walltime.as_secs() / 60.0).ceil() * 60.0);
        let started =
            whole_minutes.map(|seconds| format!("${{SLURM_JOB_END_TIME:+$((SLURM_JOB_END_TIME - {seconds}))}}"));
        JobVariables {
            number: number.into(),
            walltime: walltime_text(intent),
            node: "$SLURMD_NODENAME",
            cpus: "$SLURM_CPUS_ON_NODE",
            started: started.unwrap_or_default(),
        }
    }

    fn node_access(&self, _: &Bundle<'_>) -> NodeAccess {
        // The step takes nothing from the steps of the ranks.
        let srun = r#"srun --overlap --nodes=1 --ntasks=1 --ntasks-per-node=1 --cpus-per-task=1 --mem=0 --gres=none \
            --mpi=none --unbuffered --nodelist="$1" "$2""#;
        NodeAccess {
            list: r#"echo "$SLURMD_NODENAME"; [ "$SLURM_JOB_NUM_NODES" = 1 ] || scontrol show hostnames"#.into(),
            remote_shells: vec![srun.into(), SSH_TO_NODE.into()],
            starts_ranks: true,
        }
    }

    fn submit_command(&self, paths: &Paths, bundle: &Bundle<'_>) -> Argv {
        let dir = paths.shard(&bundle.intent.shard);
        let wrap = format!("exec sh {}", quote(&format!("{dir}/{JOB_SCRIPT}")));
        request::sbatch(bundle, dir, wrap)
    }

    fn dry_run_command(&self, paths: &Paths, bundle: &Bundle<'_>) -> Option<Argv> {
        let mut argv = request::sbatch(bundle, paths.dir.clone(), "true".into());
        argv.insert(1, "--test-only".into());
        Some(argv)
    }

    fn parse_dry_run(&self, ran: &Ran) -> Option<(u32, Argv)> {
        let (cpus, node) = answers::planned_allocation(&ran.stderr)?;
        Some((cpus, to_argv(["scontrol", "show", "node", node])))
    }

    fn parse_node(&self, stdout: &str) -> Option<Grant> {
        answers::node_size(stdout)
    }

    fn remedy(&self, refusal: &str) -> Option<&'static str> {
        answers::remedy(refusal)
    }

    fn parse_submit(&self, intent: &Intent, ran: &Ran) -> SubmitAnswer {
        // With --parsable, sbatch prints `ID` or `ID;CLUSTER`.
        let id = ran.stdout.lines().rev().find_map(|line| line.trim().split(';').next()?.parse::<u64>().ok());
        let exchange_broke = BROKEN_EXCHANGE.split('|').any(|phrase| ran.stderr.contains(phrase));
        match (ran.code, id, intent.packs.len()) {
            (Some(0), Some(id), 1) => SubmitAnswer::Accepted(vec![id.to_string().into()]),
            (Some(0), Some(id), jobs) => {
                SubmitAnswer::Accepted((0..jobs).map(|job| format!("{id}_{job}").into()).collect())
            }
            (Some(1), None, _) if exchange_broke => SubmitAnswer::Unclear,
            (Some(1), None, _) if answers::is_over_job_limit(&ran.stderr) => SubmitAnswer::TooMany,
            (Some(1), None, _) if ran.stderr.contains(answers::TOO_FEW_CPUS) => SubmitAnswer::TooSmall,
            (Some(1), None, _) => SubmitAnswer::Refused,
            _ => SubmitAnswer::Unclear,
        }
    }

    /// A job that Slurm has forgotten is not found here. We still follow it, by its claim and its journal.
    fn find_command(&self, _: &Paths, intent: &Intent, _: &str) -> Argv {
        squeue(["--format=%i", "--name", &intent.shard])
    }

    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let mut ids = vec![None; intent.packs.len()];
        // Some versions of squeue name the cluster first, even with --noheader.
        let lines = stdout.lines().filter(|line| !line.starts_with("CLUSTER:"));
        for id in lines.flat_map(str::split_whitespace).flat_map(expand_ids) {
            let index = match id.split_once('_') {
                Some((_, index)) => index.parse::<usize>().ok(),
                None => Some(0),
            };
            match index {
                Some(index) if index < ids.len() && id.starts_with(|c: char| c.is_ascii_digit()) => {
                    ids[index] = Some(id)
                }
                _ => return Err(format!("{id} is no job of ours")),
            }
        }
        Ok(ids)
    }

    /// Lists all of the user's jobs, because squeue fails if it is given a single id and has forgotten that job.
    fn status_command(&self, _: &Paths, _: &[JobId]) -> Argv {
        squeue(["--format=%i|%T|%r|%P"])
    }

    fn parse_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        let mut states = HashMap::new();
        for line in stdout.lines() {
            let fields: Vec<_> = line.trim().splitn(4, '|').collect();
            let [id, state, reason, ..] = fields[..] else { continue };
            let partitions = fields.get(3).copied().unwrap_or_default();
            for id in expand_ids(id) {
                states.insert(id, answers::job_status(state, reason, partitions));
            }
        }
        Ok(states)
    }

    fn cancel_command(&self, _: &Paths, ids: &[JobId]) -> Argv {
        to_argv(["scancel"].into_iter().chain(ids.iter().map(|id| &**id)))
    }
}

#[cfg(test)]
mod tests {
    use super::super::scheduler::tests::{intent, ran};
    use super::*;
    use crate::engine::SchedulerState;

    #[test]
    fn a_timeout_is_no_refusal() {
        for (code, stdout, stderr, expected) in [
            (Some(0), "12;cluster\n", "sbatch: a warning", SubmitAnswer::Accepted(vec!["12_0".into(), "12_1".into()])),
            (Some(1), "", "Batch job submission failed: Invalid partition name specified", SubmitAnswer::Refused),
            (
                Some(1),
                "",
                "Batch job submission failed: Socket timed out on send/recv operation",
                SubmitAnswer::Unclear,
            ),
            (Some(0), "", "", SubmitAnswer::Unclear),
            (None, "", "", SubmitAnswer::Unclear),
        ] {
            assert_eq!(Slurm.parse_submit(&intent(), &ran(code, stdout, stderr)), expected, "{stderr}");
        }
    }

    #[test]
    fn a_broken_exchange_is_no_refusal() {
        for error in [
            "Connection reset by peer",
            "Transport endpoint is not connected",
            "Broken pipe",
            "Zero Bytes were transmitted or received",
            "Unable to contact slurm controller (shutdown failure)",
            "Communication connection failure",
            "Message send failure",
            "Message receive failure",
            "Unexpected message received",
            "Unexpected missing socket error",
            "Insane message length",
            "Header lengths are longer than data received",
            "Protocol authentication error",
        ] {
            let stderr = format!("sbatch: error: Batch job submission failed: {error}");
            assert_eq!(Slurm.parse_submit(&intent(), &ran(Some(1), "", &stderr)), SubmitAnswer::Unclear, "{error}");
        }
    }

    #[test]
    fn only_a_permanent_reason_for_waiting_is_a_fault() {
        let listed = "1_[0-1,4%2]|PENDING|QOSMaxJobsPerUserLimit\n2|PENDING|QOSMaxMemoryPerJob\n3|COMPLETING|None\n4|PREEMPTED|None";
        let states = Slurm.parse_states(&[], listed).unwrap();
        let read = |id: &str| (states[&id.into()].state == SchedulerState::Ended, states[&id.into()].fault.is_some());
        assert_eq!(["1_4", "2", "3", "4"].map(read), [(false, false), (false, true), (false, false), (true, false)]);
    }

    #[test]
    fn an_array_is_no_larger_than_either_setting() {
        let config = "MaxArraySize            = 1001\nSchedulerParameters     = bf_continue,max_array_tasks=50\n";
        assert_eq!([config, "MaxArraySize = 0", ""].map(|text| Slurm.largest_array(text)), [Some(50), Some(1), None]);
    }
}
