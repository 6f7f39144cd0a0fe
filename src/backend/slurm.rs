//! Slurm, through `sbatch`, `squeue` and `scancel`. It needs no accounting database.

use std::collections::HashMap;
use std::sync::Arc;

use super::agent::Paths;
use super::frontend::Frontend;
use super::job_script::JobFacts;
use super::scheduler::{Answer, Argv, Scheduler, State, check_extras, indexes, walltime_text, words};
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

/// Options that we set, or that would make something other than one array of jobs here that run once.
const OUR_OPTIONS: &str = "--job-name --array --nodes --ntasks --cpus-per-task --time --chdir --output --error --wrap \
    --requeue --wait --clusters --test-only --hold -J -a -N -n -c -t -D -o -e -W -M -H";
/// Any other state is taken to be alive.
const ENDED: &str = "BOOT_FAIL CANCELLED COMPLETED DEADLINE FAILED NODE_FAIL OUT_OF_MEMORY PREEMPTED TIMEOUT";
/// Reasons for waiting that no time will mend.
const NEVER: &str = "PartitionConfig PartitionTimeLimit BadConstraints InvalidAccount InvalidQOS AccountNotAllowed \
    QOSNotAllowed MaxMemPerLimit DependencyNeverSatisfied ReservationDeleted JobHeldAdmin JobHoldMaxRequeue";
/// These words of sbatch tell of a broken exchange, so the controller may have the job all the same.
const DOUBTS: &str = "timed out|Zero Bytes|Unable to contact|Communication|Connection|not connected|Broken pipe|\
    send failure|receive failure|Unexpected m|message length|Header lengths|Protocol authentication";

fn listed(list: &str, word: &str) -> bool {
    list.split_whitespace().any(|known| known == word)
}

fn never_starts(reason: &str) -> bool {
    let per_job =
        reason.trim_end_matches("Limit").ends_with("PerJob") || reason.trim_end_matches("Limit").ends_with("PerNode");
    let capped = per_job && (reason.starts_with("QOSMax") || reason.starts_with("AssocMax"));
    listed(NEVER, reason) || capped || reason.starts_with("QOSMin") || reason.ends_with("requeued held")
}

fn state(word: &str, reason: &str) -> State {
    match word {
        "COMPLETED" => SchedulerState::Ended.into(),
        _ if listed(ENDED, word) => {
            let cause =
                SchedulerReason { words: format!("Slurm ended it as {word}"), out_of_memory: word == "OUT_OF_MEMORY" };
            State { cause: Some(cause), ..SchedulerState::Ended.into() }
        }
        "PENDING" if never_starts(reason) => {
            let time = reason.contains("Time") || reason.contains("Wall");
            let remedy = if time {
                "set spec.limits.walltime to what the site allows"
            } else {
                "check spec.slurm, spec.limits and the task's resources"
            };
            let fault =
                Fault::new(FaultKind::CannotStart, format!("Slurm can never start our jobs ({reason}); {remedy}"));
            State { fault: Some(fault), ..SchedulerState::Alive.into() }
        }
        "PENDING" if reason != "None" => State { cause: Some(reason.into()), ..SchedulerState::Alive.into() },
        _ => SchedulerState::Alive.into(),
    }
}

/// Members of an array may be folded, as in `4_[2-9%2]`.
fn unfold(id: &str) -> Vec<JobId> {
    let Some((array, folded)) = id.split_once("_[") else { return vec![id.into()] };
    indexes(folded.split([']', '%']).next().unwrap_or_default())
        .map(|index| format!("{array}_{index}").into())
        .collect()
}

fn squeue<'a>(more: impl IntoIterator<Item = &'a str>) -> Argv {
    words(["squeue", "--me", "--all", "--noheader", "--array", "--states=all"].into_iter().chain(more))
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
        let ours = |item: &str| {
            let option = if item.starts_with("--") { item.split(['=', ' ']).next() } else { item.get(..2) };
            option.is_some_and(|option| listed(OUR_OPTIONS, option))
        };
        check_extras("spec.slurm.extraArgs", extra_args.as_ref(), ours)
    }

    fn connect(&'static self, way: ConnectParams<'_>) -> Result<Arc<dyn JobManager>, Fault> {
        Ok(Arc::new(Frontend::new(self, way)?))
    }
}

impl Scheduler for Slurm {
    fn unset(&self) -> &'static str {
        "SQUEUE_ACCOUNT SQUEUE_LICENSES SQUEUE_NAMES SQUEUE_PARTITION SQUEUE_QOS SQUEUE_USERS SQUEUE_FORMAT2 SBATCH_WAIT \
         SBATCH_ARRAY_INX SCANCEL_ACCOUNT SCANCEL_INTERACTIVE SCANCEL_NAME SCANCEL_PARTITION SCANCEL_QOS SCANCEL_STATE"
    }

    fn probes(&self, _: &Paths) -> Vec<Argv> {
        vec![words(["scontrol", "show", "config"])]
    }

    fn largest_array(&self, probed: &str) -> Option<u32> {
        let text = probed.to_lowercase();
        let number = |name: &str| {
            let after = text.split_once(name)?.1.trim_start_matches([' ', '=']);
            after.split(|c: char| !c.is_ascii_digit()).next()?.parse::<u32>().ok()
        };
        // A lone job is no array, so it passes where arrays are switched off.
        number("maxarraysize").into_iter().chain(number("max_array_tasks")).min().map(|most| most.max(1))
    }

    fn job_facts(&self, intent: &Intent) -> JobFacts {
        let number = if intent.packs.len() > 1 { "$SLURM_ARRAY_TASK_ID" } else { "0" };
        JobFacts { number: number.into(), walltime: walltime_text(intent), node: "$SLURMD_NODENAME" }
    }

    fn submit(&self, paths: &Paths, Bundle { intent, pool, .. }: &Bundle<'_>) -> Argv {
        let api::Slurm { partition, account, qos, constraint, extra_args } = pool.slurm.clone().unwrap_or_default();
        let (dir, request, mut extra_args) =
            (paths.shard(&intent.shard), intent.request(), extra_args.unwrap_or_default());
        // Of two lists only the last would count.
        let excluded: Vec<_> = extra_args.extract_if(.., |arg| arg.starts_with("--exclude=")).collect();
        let excluded = excluded.iter().map(|arg| arg.trim_start_matches("--exclude=")).chain(intent.avoided());
        let options = [
            ("job-name", Some(intent.shard.to_string())),
            ("array", (intent.packs.len() > 1).then(|| format!("0-{}", intent.packs.len() - 1))),
            ("cpus-per-task", Some(request.cpu.to_string())),
            ("mem", request.mebibytes().map(|size| format!("{size}M"))),
            ("gres", (request.gpu > 0).then(|| format!("gpu:{}", request.gpu))),
            ("time", intent.walltime.map(|walltime| (walltime.as_secs() / 60.0).ceil().to_string())),
            ("exclude", excluded.map(String::from).reduce(|all, next| all + "," + &next)),
            ("partition", partition),
            ("account", account),
            ("qos", qos),
            ("constraint", constraint),
            ("wrap", Some(format!("exec sh {}", quote(&format!("{dir}/{JOB_SCRIPT}"))))),
            ("chdir", Some(dir)),
        ];
        let mut argv = words(["sbatch", "--parsable", "--no-requeue", "--nodes=1", "--ntasks=1", "--output=/dev/null"]);
        argv.extend(options.into_iter().filter_map(|(name, value)| Some(format!("--{name}={}", value?))));
        argv.extend(extra_args);
        argv
    }

    fn read_answer(&self, intent: &Intent, ran: &Ran) -> Answer {
        let id = ran.stdout.lines().rev().find_map(|line| line.trim().split(';').next()?.parse::<u64>().ok());
        match (ran.code, id, intent.packs.len()) {
            (Some(0), Some(id), 1) => Answer::Accepted(vec![id.to_string().into()]),
            (Some(0), Some(id), jobs) => Answer::Accepted((0..jobs).map(|job| format!("{id}_{job}").into()).collect()),
            (Some(1), None, _) if !DOUBTS.split('|').any(|doubt| ran.stderr.contains(doubt)) => Answer::Refused,
            _ => Answer::Unclear,
        }
    }

    /// A job that Slurm has forgotten is still followed, by its claim and its journal.
    fn find(&self, _: &Paths, intent: &Intent, _: &str) -> Argv {
        squeue(["--format=%i", "--name", &intent.shard])
    }

    fn read_found(&self, intent: &Intent, stdout: &str) -> Result<Vec<Option<JobId>>, String> {
        let mut ids = vec![None; intent.packs.len()];
        for id in stdout.split_whitespace().flat_map(unfold) {
            let index = id.split_once('_').map_or(Some(0), |(_, index)| index.parse::<usize>().ok());
            let slot =
                index.and_then(|index| ids.get_mut(index)).filter(|_| id.starts_with(|c: char| c.is_ascii_digit()));
            let slot = slot.ok_or_else(|| format!("{id} is no job of ours"))?;
            *slot = Some(id);
        }
        Ok(ids)
    }

    /// With ids, squeue fails if it has forgotten the only one.
    fn query(&self, _: &Paths, _: &[JobId]) -> Argv {
        squeue(["--format=%i|%T|%r"])
    }

    fn read_states(&self, _: &[JobId], stdout: &str) -> Result<HashMap<JobId, State>, String> {
        let mut states = HashMap::new();
        for line in stdout.lines() {
            if let [id, word, reason] = line.trim().splitn(3, '|').collect::<Vec<_>>()[..] {
                states.extend(unfold(id).into_iter().map(|id| (id, state(word, reason))));
            }
        }
        Ok(states)
    }

    fn cancel(&self, _: &Paths, ids: &[JobId]) -> Argv {
        words(["scancel"].into_iter().chain(ids.iter().map(|id| &**id)))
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
        let argv = with_bundle(pool, |paths, bundle| Slurm.submit(paths, bundle)).join(" ");
        let expected =
            "--array=0-1 --cpus-per-task=8 --mem=2048M --gres=gpu:2 --time=63 --exclude=n1,n7 --account=lab --qos=low";
        assert!(argv.contains(expected) && argv.ends_with("--nice"), "{argv}");
    }

    #[test]
    fn a_timeout_is_no_refusal() {
        for (code, stdout, stderr, expected) in [
            (Some(0), "12;cluster\n", "sbatch: a warning", Answer::Accepted(vec!["12_0".into(), "12_1".into()])),
            (Some(1), "", "Batch job submission failed: Invalid partition name specified", Answer::Refused),
            (Some(1), "", "Batch job submission failed: Socket timed out on send/recv operation", Answer::Unclear),
            (Some(0), "", "", Answer::Unclear),
            (None, "", "", Answer::Unclear),
        ] {
            assert_eq!(Slurm.read_answer(&intent(), &ran(code, stdout, stderr)), expected, "{stderr}");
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
            assert_eq!(Slurm.read_answer(&intent(), &ran(Some(1), "", &stderr)), Answer::Unclear, "{error}");
        }
    }

    #[test]
    fn only_a_reason_that_no_time_mends_is_a_fault() {
        let listed = "1_[0-1,4%2]|PENDING|QOSMaxJobsPerUserLimit\n2|PENDING|QOSMaxMemoryPerJob\n3|COMPLETING|None\n4|PREEMPTED|None";
        let states = Slurm.read_states(&[], listed).unwrap();
        let read =
            |id: &str| (states[&id.into()].standing == SchedulerState::Ended, states[&id.into()].fault.is_some());
        assert_eq!(["1_4", "2", "3", "4"].map(read), [(false, false), (false, true), (false, false), (true, false)]);
    }

    #[test]
    fn an_array_is_no_larger_than_either_setting() {
        let config = "MaxArraySize            = 1001\nSchedulerParameters     = bf_continue,max_array_tasks=50\n";
        assert_eq!([config, "MaxArraySize = 0", ""].map(|text| Slurm.largest_array(text)), [Some(50), Some(1), None]);
    }
}
