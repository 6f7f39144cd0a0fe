//! Runs jobs on Slurm, through `sbatch`, `squeue` and `scancel`. No accounting database is needed.

use std::collections::HashMap;
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobVariables;
use super::scheduler::{Argv, JobStatus, Scheduler, SubmitAnswer, check_extras, parse_indexes, to_argv, walltime_text};
use super::{Bundle, ConnectParams, JobManager, Kind};
use crate::api::{self, BackendPoolSpec};
use crate::engine::{Allocation, Capabilities, Files, Journal, PoolParams, SchedulerReason, SchedulerState};
use crate::fault::{Fault, FaultKind};
use crate::model::Line;
use crate::names::JobId;
use crate::record::Intent;
use crate::remote::quote;
use crate::space::{Invalid, check_text};
use crate::time::Span;
use crate::wire::call::Ran;
use crate::wire::layout::JOB_SCRIPT;

pub struct Slurm;

/// The options that a pool may not give: we set them, or the result would not be one array on this cluster whose jobs
/// run once.
const RESERVED_OPTIONS: &str = "--job-name --array --nodes --ntasks --cpus-per-task --time --chdir --output --error --wrap \
    --requeue --wait --clusters --test-only --hold -J -a -N -n -c -t -D -o -e -W -M -H";
/// The states of a job that has ended. A job in any other state is taken to be alive.
const ENDED_STATES: &str = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT";
/// The reasons for which a pending job would wait for ever.
const PERMANENT_REASONS: &str = "PartitionConfig PartitionTimeLimit BadConstraints InvalidAccount InvalidQOS AccountNotAllowed \
    QOSNotAllowed MaxMemPerLimit DependencyNeverSatisfied ReservationDeleted JobHeldAdmin JobHoldMaxRequeue";
/// These phrases in an error of sbatch mean that the exchange broke off, so the controller may have queued the job.
const BROKEN_EXCHANGE: &str = "timed out|Zero Bytes|Unable to contact|Communication|Connection|not connected|Broken pipe|\
    send failure|receive failure|Unexpected m|message length|Header lengths|Protocol authentication";

fn is_listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn never_starts(reason: &str) -> bool {
    let limit = reason.trim_end_matches("Limit");
    let is_limit_on_one_job = limit.ends_with("PerJob") || limit.ends_with("PerNode");
    let is_too_large = is_limit_on_one_job && (reason.starts_with("QOSMax") || reason.starts_with("AssocMax"));
    let is_too_small = reason.starts_with("QOSMin");
    is_listed(PERMANENT_REASONS, reason) || is_too_large || is_too_small || reason.ends_with("requeued held")
}

/// Interprets the state and the reason that squeue prints for a job.
fn job_status(state: &str, reason: &str) -> JobStatus {
    match state {
        "COMPLETED" => SchedulerState::Ended.into(),
        _ if is_listed(ENDED_STATES, state) => {
            let reason = SchedulerReason {
                words: format!("Slurm ended it as {state}"),
                out_of_memory: state == "OUT_OF_MEMORY",
            };
            JobStatus { reason: Some(reason), ..SchedulerState::Ended.into() }
        }
        "PENDING" if never_starts(reason) => {
            let is_about_walltime = reason.contains("Time") || reason.contains("Wall");
            let remedy = if is_about_walltime {
                "set spec.limits.walltime to what the site allows"
            } else {
                "check spec.slurm, spec.limits and the task's resources"
            };
            let fault =
                Fault::new(FaultKind::CannotStart, format!("Slurm can never start our jobs ({reason}); {remedy}"));
            JobStatus { fault: Some(fault), ..SchedulerState::Alive.into() }
        }
        "PENDING" if reason != "None" => JobStatus { reason: Some(reason.into()), ..SchedulerState::Alive.into() },
        _ => SchedulerState::Alive.into(),
    }
}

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
        Capabilities {
            allocation: Allocation::Scheduler,
            journal: Journal::Live,
            files: Files::AtSite,
            needs_walltime: true,
            linger: Span::from_secs(90.0),
            file_lag: Span::from_secs(10.0),
            shortest_poll: Span::from_secs(2.0),
            longest_poll: Span::from_secs(30.0),
            guessed_delay: Line { per_job: 0.1, base: 3.0 },
        }
    }

    fn check(&self, spec: &BackendPoolSpec, _: &mut PoolParams) -> Result<(), Invalid> {
        let api::Slurm { partition, account, qos, constraint, extra_args } = spec.slurm.clone().unwrap_or_default();
        for (field, text) in [("partition", partition), ("account", account), ("qos", qos), ("constraint", constraint)]
        {
            check_text(&format!("spec.slurm.{field}"), &text.unwrap_or_default())?;
        }
        let is_reserved = |item: &str| {
            let option = if item.starts_with("--") { item.split(['=', ' ']).next() } else { item.get(..2) };
            option.is_some_and(|option| is_listed(RESERVED_OPTIONS, option))
        };
        check_extras("spec.slurm.extraArgs", extra_args.as_ref(), is_reserved)
    }

    fn connect(&'static self, params: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, params)?))
    }
}

impl Scheduler for Slurm {
    fn variables_to_unset(&self) -> &'static str {
        "SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_USERS SQUEUE_FORMAT2 SBATCH_WAIT \
         SBATCH_ARRAY_INX SCANCEL_ACCOUNT SCANCEL_INTERACTIVE SCANCEL_NAME SCANCEL_PARTITION SCANCEL_QOS SCANCEL_STATE"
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
        JobVariables { number: number.into(), walltime: walltime_text(intent), node: "$SLURMD_NODENAME" }
    }

    fn submit_command(&self, paths: &Paths, Bundle { intent, pool, .. }: &Bundle<'_>) -> Argv {
        let api::Slurm { partition, account, qos, constraint, extra_args } = pool.slurm.clone().unwrap_or_default();
        let dir = paths.shard(&intent.shard);
        let request = intent.request();
        let mut extra_args = extra_args.unwrap_or_default();
        // sbatch heeds only the last --exclude, so the pool's list of nodes is merged with ours.
        let pool_excludes: Vec<_> = extra_args.extract_if(.., |arg| arg.starts_with("--exclude=")).collect();
        let mut excluded: Vec<_> = pool_excludes.iter().map(|arg| arg.trim_start_matches("--exclude=")).collect();
        excluded.extend(intent.avoided());
        let options = [
            ("job-name", Some(intent.shard.to_string())),
            ("array", (intent.packs.len() > 1).then(|| format!("0-{}", intent.packs.len() - 1))),
            ("cpus-per-task", Some(request.cpu.to_string())),
            ("mem", request.mebibytes().map(|size| format!("{size}M"))),
            ("gres", (request.gpu > 0).then(|| format!("gpu:{}", request.gpu))),
            ("time", intent.walltime.map(|walltime| (walltime.as_secs() / 60.0).ceil().to_string())),
            ("exclude", (!excluded.is_empty()).then(|| excluded.join(","))),
            ("partition", partition),
            ("account", account),
            ("qos", qos),
            ("constraint", constraint),
            ("wrap", Some(format!("exec sh {}", quote(&format!("{dir}/{JOB_SCRIPT}"))))),
            ("chdir", Some(dir)),
        ];
        let mut argv =
            to_argv(["sbatch", "--parsable", "--no-requeue", "--nodes=1", "--ntasks=1", "--output=/dev/null"]);
        for (name, value) in options {
            if let Some(value) = value {
                argv.push(format!("--{name}={value}"));
            }
        }
        argv.extend(extra_args);
        argv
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
            (Some(1), None, _) if !exchange_broke => SubmitAnswer::Refused,
            _ => SubmitAnswer::Unclear,
        }
    }

    /// A job that Slurm has forgotten is not found here. We still follow it, by its claim and its journal.
    fn find_command(&self, _: &Paths, intent: &Intent, _: &str) -> Argv {
        squeue(["--format=%i", "--name", &intent.shard])
    }

    fn parse_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let mut ids = vec![None; intent.packs.len()];
        for id in stdout.split_whitespace().flat_map(expand_ids) {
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
        squeue(["--format=%i|%T|%r"])
    }

    fn parse_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, JobStatus>, String> {
        let mut states = HashMap::new();
        for line in stdout.lines() {
            let fields: Vec<_> = line.trim().splitn(3, '|').collect();
            let [id, state, reason] = fields[..] else { continue };
            for id in expand_ids(id) {
                states.insert(id, job_status(state, reason));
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
    use serde_json::json;

    use super::super::scheduler::tests::{intent, ran, with_bundle};
    use super::*;

    #[test]
    fn a_request_has_all_that_its_slots_need() {
        let pool = json!({"slurm": {"qos": "low", "account": "lab", "extraArgs": ["--exclude=n1", "--nice"]}});
        let argv = with_bundle(pool, |paths, bundle| Slurm.submit_command(paths, bundle)).join(" ");
        let expected =
            "--array=0-1 --cpus-per-task=8 --mem=2048M --gres=gpu:2 --time=63 --exclude=n1,n7 --account=lab --qos=low";
        assert!(argv.contains(expected) && argv.ends_with("--nice"), "{argv}");
    }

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
